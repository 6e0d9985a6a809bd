//! `stillpoint ttsp`: asks for empty stops while a script runs, and reports how long they took and who was last.

mod page;
mod recorder;
mod summary;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use parking_lot::Mutex;
use stillpoint::{Config, CountedLoops, Error, Event, Poll, Sink};

use crate::options::{Format, duration};
use crate::output_file::{OutputFile, output_path};
use crate::report;
use crate::session::{Script, ScriptArgs, Session, SessionOptions, background};
use crate::source_lines::SourceLines;
use recorder::Recorder;
use summary::Summary;

/// Every sample is kept, for exact percentiles.
const MOST_SAMPLES: i64 = 10_000_000;
/// Where loops lack polls, the place where a thread stops is past the loop, so a thread this late is asked where it is.
const STALL: Duration = Duration::from_micros(50);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const PROGRESS_WIDTH: usize = 40;

#[derive(Args)]
pub struct Ttsp {
    #[command(flatten)]
    script: ScriptArgs,
    /// End the script after this many stops
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=MOST_SAMPLES))]
    samples: u32,
    /// How long the script runs between stops
    #[arg(long, value_name = "DURATION", default_value = "1ms", value_parser = duration)]
    interval: Duration,
    /// Also write a page with the distribution and a timeline
    #[arg(long, value_name = "FILE", value_parser = output_path)]
    html: Option<PathBuf>,
    #[command(flatten)]
    options: SessionOptions,
}

pub fn ttsp(ttsp: &Ttsp) -> Result<ExitCode, Error> {
    let script = Script::read(&ttsp.script)?;
    let (name, format) = (script.name(), ttsp.options.format);
    let page = ttsp.html.as_deref().map(OutputFile::create).transpose()?;
    let recorder = Arc::new(Mutex::new(Recorder::default()));
    let session = Session::start(script, &ttsp.options, |config| configure(config, format, recorder.clone()))?;

    let (wanted, interval, shared) = (ttsp.samples as usize, ttsp.interval, recorder.clone());
    // Not joined: its last stop may never come.
    background("ttsp", move || request_stops(session, &shared, wanted, interval))
        .map_err(report::cannot("start a thread"))?;
    let exit = session.run();
    let recording = recorder.lock().finish();
    show_progress("");

    let Some(summary) = Summary::new(recording, &SourceLines::of(session.engine())) else {
        report::message("the script ended before the first stop; give it more work, or shorten --interval");
        return Ok(exit.take(report::UNCAUGHT.into()));
    };
    let printed = report::result(&format.choose(|| summary.text(), || summary.json()));
    let written = page.map_or(Ok(()), |file| file.fill(|out| out.write_all(page::render(&name, &summary).as_bytes())));
    Ok(exit.take(written.map_or_else(|error| report::error(&error), |()| printed)))
}

fn configure(config: &mut Config, format: Format, recorder: Arc<Mutex<Recorder>>) {
    if format == Format::Json {
        config.stdout = Sink::new(io::stderr());
    }
    if config.counted_loops == CountedLoops::Omit || config.poll == Poll::None {
        config.late_after.get_or_insert(STALL);
    }
    let logs = config.observer.take();
    config.observer = Some(Arc::new(move |event: &Event| {
        recorder.lock().record(event);
        logs.iter().for_each(|logs| logs.observe(event));
    }));
}

fn request_stops(session: &Session, recorder: &Mutex<Recorder>, wanted: usize, interval: Duration) {
    recorder.lock().follow_this_thread();
    let mut shown = Instant::now();
    loop {
        std::thread::sleep(interval);
        session.engine().safepoint();
        // Held while drawing, so that no bar comes after the report.
        let recorder = recorder.lock();
        match recorder.count() {
            None => return,
            Some(count) if count >= wanted => break,
            Some(count) if shown.elapsed() >= PROGRESS_INTERVAL => {
                let done = PROGRESS_WIDTH * count / wanted;
                show_progress(&format!("{}{} {count}/{wanted}", "█".repeat(done), "░".repeat(PROGRESS_WIDTH - done)));
                shown = Instant::now();
            }
            Some(_) => {}
        }
    }
    session.have_enough();
}

/// Replaces the terminal's current line, and leaves the cursor at its start for whatever the script prints.
fn show_progress(line: &str) {
    if io::stderr().is_terminal() {
        report::note(&format!("{line:width$}\r", width = PROGRESS_WIDTH + 20));
    }
}
