//! `stillpoint test`.
//!
//! Each test gets an engine of its own, so that no thread, lock or `exit` of one can reach the next.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use clap::Args;
use parking_lot::Mutex;
use stillpoint::{Config, Engine, Error, Sink, SourceFile};

use crate::options::{EngineOptions, duration, read_script};
use crate::report;

const PASSED: Style = AnsiColor::Green.on_default();
const FAILED: Style = AnsiColor::Red.on_default().bold();

/// How much of the end of a test's output is kept, in bytes.
const OUTPUT_KEPT: usize = 64 << 10;

#[derive(Args)]
pub struct Test {
    /// The scripts, which need no `main`; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Run only the tests whose names contain this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    filter: String,
    /// Fail a test that takes longer than this, such as 500ms or 2s
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Show what tests print as they run, and not only for those that fail
    #[arg(long)]
    no_capture: bool,
    #[command(flatten)]
    engine: EngineOptions,
}

pub fn test(options: &Test) -> ExitCode {
    let (start, config) = (Instant::now(), options.engine.config());
    let found = options.files.iter().map(|path| {
        let source = read_script(path)?;
        let mut tests = Engine::load(source.clone(), config.clone())?.exports();
        tests.retain(|export| export.name.starts_with("test_"));
        Ok((source, tests))
    });
    // Every file's errors are shown, and nothing runs if any has one.
    let files: Vec<_> = found.map(|file: Result<_, Error>| file.map_err(|error| report::error(&error))).collect();
    let files: Vec<_> = match files.into_iter().collect() {
        Ok(files) => files,
        Err(status) => return status,
    };

    let (mut passed, mut filtered, mut failures) = (0, 0, Vec::new());
    for (source, all) in &files {
        let tests: Vec<_> = all.iter().filter(|test| test.name.contains(&options.filter)).collect();
        filtered += all.len() - tests.len();
        let plural = if tests.len() == 1 { "" } else { "s" };
        report::result(&format!("running {} test{plural} in {}\n", tests.len(), source.name));
        for test in tests {
            report::result(&format!("test {} ... ", test.name));
            let outcome = match test.is_runnable {
                true => run(source, &test.name, config.clone(), options),
                false => Err(format!("error: a test is a `fn()`, but this is a `{}`\n", test.signature)),
            };
            report::result(&format!("{}\n", verdict(outcome.is_ok())));
            match outcome {
                Ok(()) => passed += 1,
                Err(why) => failures.push(format!("---- {} ({}) ----\n{why}\n", test.name, source.name)),
            }
        }
        report::result("\n");
    }
    let (failed, seconds) = (failures.len(), start.elapsed().as_secs_f64());
    let counts = format!("{passed} passed; {failed} failed; {filtered} filtered out; finished in {seconds:.2}s");
    let written = report::result(&format!("{}test result: {}. {counts}\n", failures.concat(), verdict(failed == 0)));
    if failed == 0 { written } else { report::UNCAUGHT.into() }
}

fn verdict(has_passed: bool) -> String {
    if has_passed { format!("{PASSED}ok{PASSED:#}") } else { format!("{FAILED}FAILED{FAILED:#}") }
}

/// Runs one test. If it fails, gives what it printed and why.
fn run(source: &SourceFile, name: &str, mut config: Config, options: &Test) -> Result<(), String> {
    let printed = Tail::default();
    if !options.no_capture {
        (config.stdout, config.stderr) = (Sink::new(printed.clone()), Sink::new(printed.clone()));
    }
    let engine = Engine::load(source.clone(), config).map_err(|error| describe(&error))?;
    let outcome = engine.with_timeout(options.timeout.unwrap_or(Duration::MAX), || engine.run(name));
    let unjoined = engine.take_unjoined_errors().into_iter().map(Error::Script);
    let why: String = outcome.err().into_iter().chain(unjoined).map(|error| describe(&error)).collect();
    drop(engine);
    if why.is_empty() { Ok(()) } else { Err(printed.text() + &why) }
}

fn describe(error: &Error) -> String {
    match error {
        Error::Script(error) => error.report(),
        Error::Stuck(dump) => format!("error: {error}\n\n{}\n", dump.to_string().trim_end()),
        Error::DeadlineExceeded => "error: timeout: the test did not end in time\n".into(),
        _ => format!("error: {error}\n"),
    }
}

/// The end of what has been written, so that a test that prints for ever does not fill memory.
#[derive(Clone, Default)]
struct Tail(Arc<Mutex<Vec<u8>>>);

impl Tail {
    /// In whole lines.
    fn text(&self) -> String {
        let bytes = self.0.lock();
        let skipped = bytes.len().saturating_sub(OUTPUT_KEPT);
        let text = String::from_utf8_lossy(&bytes[skipped..]);
        let start = if skipped > 0 { "[earlier output is left out]\n" } else { "" };
        let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        format!("{start}{text}{end}")
    }
}

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut kept = self.0.lock();
        let excess = kept.len().saturating_sub(2 * OUTPUT_KEPT);
        if excess > 2 * OUTPUT_KEPT {
            kept.drain(..excess);
        }
        kept.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
