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
use stillpoint::{Engine, Error, Export, Sink};

use crate::options::{EngineOptions, duration, read_script};
use crate::report;
use crate::text::counted;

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

pub fn test(options: &Test) -> Result<ExitCode, Error> {
    let (start, mut config, printed) = (Instant::now(), options.engine.config(), Tail::default());
    if !options.no_capture {
        (config.stdout, config.stderr) = (Sink::new(printed.clone()), Sink::new(printed.clone()));
    }
    let checked = |path: &PathBuf| read_script(path).and_then(|it| Engine::check(it.clone(), &config).map(|()| it));
    // Every file's errors are shown, and nothing runs if any has one.
    let sources: Vec<_> = options.files.iter().map(|path| checked(path).map_err(|it| report::error(&it))).collect();
    let sources: Vec<_> = match sources.into_iter().collect() {
        Ok(sources) => sources,
        Err(status) => return Ok(status),
    };

    let (mut passed, mut filtered, mut failures) = (0, 0, Vec::new());
    for source in sources {
        let file = source.name.clone();
        let original = Engine::load(source, config.clone())?;
        let all = original.exports().into_iter().filter(|export| export.name.starts_with("test_"));
        let (tests, others): (Vec<_>, Vec<_>) = all.partition(|test| test.name.contains(&options.filter));
        filtered += others.len();
        report::result(&format!("running {} in {file}\n", counted(tests.len(), "test")));
        for test in tests {
            report::result(&format!("test {} ... ", test.name));
            let errors = run(&original, &test, options.timeout);
            let output = printed.take();
            report::result(&format!("{}\n", verdict(errors.is_empty())));
            if errors.is_empty() {
                passed += 1;
            } else {
                let why: String = errors.iter().map(report::explanation).collect();
                failures.push(format!("---- {} ({file}) ----\n{output}{why}\n", test.name));
            }
        }
        report::result("\n");
    }
    let (failed, seconds) = (failures.len(), start.elapsed().as_secs_f64());
    let counts = format!("{passed} passed; {failed} failed; {filtered} filtered out; finished in {seconds:.2}s");
    let written = report::result(&format!("{}test result: {}. {counts}\n", failures.concat(), verdict(failed == 0)));
    Ok(if failed == 0 { written } else { report::UNCAUGHT.into() })
}

fn verdict(has_passed: bool) -> String {
    if has_passed { format!("{PASSED}ok{PASSED:#}") } else { format!("{FAILED}FAILED{FAILED:#}") }
}

/// Runs one test, and gives why it failed. Its threads have ended when this returns.
fn run(original: &Engine, test: &Export, timeout: Option<Duration>) -> Vec<Error> {
    if !test.is_runnable {
        return vec![Error::Host(format!("a test is a `fn()`, but this is a `{}`", test.signature))];
    }
    let engine = match original.sibling() {
        Ok(engine) => engine,
        Err(error) => return vec![error],
    };
    let outcome = engine.with_timeout(timeout.unwrap_or(Duration::MAX), || engine.run(&test.name));
    outcome.err().into_iter().chain(engine.take_unjoined_errors().into_iter().map(Error::Script)).collect()
}

/// The end of what has been written, so that a test that prints for ever does not fill memory.
#[derive(Clone, Default)]
struct Tail(Arc<Mutex<Vec<u8>>>);

impl Tail {
    /// What has been written since the last call, in whole lines.
    fn take(&self) -> String {
        let bytes = std::mem::take(&mut *self.0.lock());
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
