//! `--log`, `--trace`, `--perf-map` and the other options that record what the engine does.
//!
//! Invariant: an event is written, in one call, by the thread that caused it and after its stop has ended. A queue and
//! a writer thread would spare that thread a system call, but would grow without bound or lose lines in a crash.

mod record;
mod timeline;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::{ArgGroup, Args, ValueEnum};
use parking_lot::Mutex;
use serde_json::json;
use stillpoint::{Config, Engine, Error, Event, Observer};

use crate::options::{Format, duration};
use crate::output_file::{OutputFile, output_path};
use crate::report;
use crate::statistics::{operations_json, operations_table};
use crate::text::{inert, nanoseconds};
pub use record::place_json;
use timeline::Timeline;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Topic {
    /// each stop of all threads
    Safepoint,
    /// each stop of one thread
    Handshake,
    /// each collection
    Gc,
    /// code that is compiled, reloaded or freed
    Jit,
    /// each frame that goes on in the interpreter
    Deopt,
    /// each lock bias that is revoked
    Lock,
    /// all of these
    All,
}

#[derive(Args)]
#[command(next_help_heading = "Logs", group = ArgGroup::new("logged").multiple(true))]
pub struct LogOptions {
    /// Write a line for each event of these topics
    #[arg(long, value_name = "TOPIC,…", value_delimiter = ',', group = "logged")]
    log: Vec<Topic>,
    /// Write the log here [default: standard error]
    #[arg(long, value_name = "PATH", value_parser = output_path, requires = "logged")]
    log_file: Option<PathBuf>,
    /// The form of the log and of --safepoint-stats
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// At exit, print what each kind of stop has cost
    #[arg(long)]
    safepoint_stats: bool,
    /// Log the threads that keep a stop waiting this long, and where they are
    #[arg(long, value_name = "DURATION", value_parser = duration, group = "logged")]
    safepoint_timeout: Option<Duration>,
    /// Write a timeline of stops and collections, which Perfetto opens
    #[arg(long, value_name = "FILE", value_parser = output_path)]
    trace: Option<PathBuf>,
    /// Name the compiled functions in /tmp/perf-PID.map, for `perf`
    #[arg(long)]
    perf_map: bool,
}

pub struct Logs {
    topics: Vec<Topic>,
    format: Format,
    logs_late_threads: bool,
    prints_statistics: bool,
    start: Instant,
    /// `None` once closed.
    files: Mutex<Option<Files>>,
}

struct Files {
    log: Option<OutputFile>,
    timeline: Option<Timeline>,
    perf_map: Option<OutputFile>,
}

impl Logs {
    /// Makes the files, and has `config` report to them. It gets no observer where nothing needs one.
    pub fn open(options: &LogOptions, config: &mut Config) -> Result<Arc<Self>, Error> {
        let start = Instant::now();
        let perf_map = || OutputFile::replace(format!("/tmp/perf-{}.map", std::process::id()).as_ref());
        let files = Files {
            log: options.log_file.as_deref().map(OutputFile::create).transpose()?,
            timeline: options.trace.as_deref().map(|path| Timeline::create(path, start)).transpose()?,
            perf_map: options.perf_map.then(perf_map).transpose()?,
        };
        let logs = Arc::new(Self {
            topics: options.log.clone(),
            format: options.log_format,
            logs_late_threads: options.safepoint_timeout.is_some(),
            prints_statistics: options.safepoint_stats,
            start,
            files: Mutex::new(Some(files)),
        });
        config.late_after = options.safepoint_timeout;
        if !logs.topics.is_empty() || logs.logs_late_threads || options.trace.is_some() || options.perf_map {
            config.observer = Some(logs.clone());
        }
        Ok(logs)
    }

    /// Ends the files, and prints the statistics of `engine`, if the script was loaded. Only the first call does.
    pub fn close(&self, engine: Option<&Engine>) -> Result<(), Error> {
        let mut files = self.files.lock();
        let Some(Files { log, timeline, perf_map }) = files.take() else { return Ok(()) };
        let closed = [log, timeline.map(Timeline::end), perf_map].map(|file| file.map_or(Ok(()), OutputFile::close));
        if let Some(engine) = engine.filter(|_| self.prints_statistics) {
            let operations = engine.statistics().operations;
            let json = || json!({ "event": "stats", "operations": operations_json(&operations) });
            report::note(&self.format.choose(|| operations_table(&operations), json));
        }
        closed.into_iter().collect()
    }

    fn is_logged(&self, event: &Event) -> bool {
        let topic = match event {
            Event::Late { .. } => return self.logs_late_threads,
            Event::Stop(stop) if stop.target.is_some() => Topic::Handshake,
            Event::Stop(_) => Topic::Safepoint,
            Event::Collection(_) => Topic::Gc,
            Event::Compiled { .. } | Event::CodeFlushed { .. } | Event::Reloaded { .. } => Topic::Jit,
            Event::Deoptimized { .. } => Topic::Deopt,
            Event::BiasRevoked { .. } => Topic::Lock,
            _ => return false,
        };
        self.topics.contains(&topic) || self.topics.contains(&Topic::All)
    }

    fn line(&self, event: &Event) -> Option<String> {
        let time = self.start.elapsed();
        Some(match self.format {
            Format::Text => {
                format!("[{}.{:06}s] {}\n", time.as_secs(), time.subsec_micros(), inert(&record::text(event)?))
            }
            Format::Json => {
                let mut json = record::json(event)?;
                json["time_ns"] = nanoseconds(time).into();
                format!("{json}\n")
            }
        })
    }
}

impl Observer for Logs {
    fn observe(&self, event: &Event) {
        let Some(files) = &mut *self.files.lock() else { return };
        if self.is_logged(event)
            && let Some(line) = self.line(event)
        {
            match &mut files.log {
                Some(file) => file.append(&line),
                None => report::note(&line),
            }
        }
        if let Some(timeline) = &mut files.timeline
            && let Some(details) = record::json(event)
        {
            timeline.add(event, details);
        }
        if let (Some(file), Event::Compiled { function, address, bytes, .. }) = (&mut files.perf_map, event) {
            file.append(&format!("{address:x} {bytes:x} {function}\n"));
        }
    }
}
