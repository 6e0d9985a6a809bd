//! `stillpoint profile`: samples a script's threads, and reports where their processor time went.

mod firefox;
mod tally;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, value_parser};
use stillpoint::{Error, StackSample};

use crate::options::duration;
use crate::output_file::{OutputFile, output_path};
use crate::report;
use crate::session::{Script, ScriptArgs, Session, SessionOptions};
use crate::source_lines::SourceLines;
use firefox::Firefox;
use tally::Tally;

/// Below the first, the samples would mostly measure their own signals. The second bounds the wait for the last sample.
const INTERVALS: [Duration; 2] = [Duration::from_micros(100), Duration::from_secs(1)];

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    script: ScriptArgs,
    /// The processor time that a thread uses between samples
    #[arg(long, value_name = "DURATION", default_value = "1ms", value_parser = interval)]
    interval: Duration,
    /// End the script once there are this many samples
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    samples: Option<u64>,
    /// Also write folded stacks, for flame graphs
    #[arg(long, value_name = "FILE", value_parser = output_path)]
    folded: Option<PathBuf>,
    /// Also write a profile that profiler.firefox.com opens
    #[arg(long, value_name = "FILE", value_parser = output_path)]
    firefox: Option<PathBuf>,
    #[command(flatten)]
    options: SessionOptions,
}

fn interval(text: &str) -> Result<Duration, String> {
    let [least, most] = INTERVALS;
    let allowed = Some(duration(text)?).filter(|interval| (least..=most).contains(interval));
    allowed.ok_or_else(|| format!("expected a time from {least:?} to {most:?}"))
}

pub fn profile(profile: &Profile) -> Result<ExitCode, Error> {
    let script = Script::read(&profile.script)?;
    let folded_file = profile.folded.as_deref().map(OutputFile::create).transpose()?;
    let firefox_file = profile.firefox.as_deref().map(OutputFile::create).transpose()?;
    let mut firefox = firefox_file.map(|file| (file, Firefox::new(&script.name(), profile.interval)));
    let mut tally = Tally::default();
    let session = Session::start(script, &profile.options, |_| {})?;

    let exit = std::thread::scope(|scope| {
        let keep = |sample: &StackSample| {
            tally.add(sample);
            firefox.iter_mut().for_each(|(_, firefox)| firefox.add(sample));
        };
        let sampler = std::thread::Builder::new().name("profiler".into());
        sampler.spawn_scoped(scope, || take_samples(session, profile, keep)).map(|_| session.run())
    });
    let exit = exit.map_err(report::cannot("start a thread"))?;

    let text = || tally.text(profile.interval, &SourceLines::of(session.engine()));
    report::note(&profile.options.format.choose(text, || tally.json(profile.interval)));
    let folded = folded_file.map_or(Ok(()), |file| file.fill(|out| tally.write_folded(out)));
    let firefox = firefox.map_or(Ok(()), |(file, firefox)| file.fill(|out| firefox.write(out)));
    Ok(exit.take(report::status(folded.and(firefox))))
}

fn take_samples(session: &Session, profile: &Profile, mut keep: impl FnMut(&StackSample)) {
    let (mut profiler, mut count) = (session.engine().profiler(profile.interval), 0);
    while !session.is_over() {
        let samples = profiler.round();
        samples.iter().for_each(&mut keep);
        count += samples.len();
        if profile.samples.is_some_and(|wanted| (count + profiler.pending()) as u64 >= wanted) {
            session.have_enough();
            break;
        }
    }
    profiler.finish().iter().for_each(keep);
}
