//! One run of a script, with its logs, its time limit, its signals and its answers to `attach`.
//!
//! Invariant: however the script ends, its output is written first, then the reason, and then the logs are closed. The
//! engine is never dropped: the process ends when `main` does, without waiting for the script's other threads.

mod answers;
pub mod inquiry;
mod service;
mod watch;

use std::ffi::{OsString, c_int};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, Instant};

use clap::Args;
use stillpoint::{Config, Engine, Error, SourceFile, ThreadDump};

use crate::dumps::DumpOptions;
use crate::logs::{LogOptions, Logs};
use crate::options::{EngineOptions, Format, duration, read_script};
use crate::os;
use crate::report::{self, cannot};

#[derive(Args)]
pub struct ScriptArgs {
    /// The script, or `-` for standard input, and then its own arguments
    #[arg(value_names = ["FILE", "ARG"], num_args = 1.., required = true, trailing_var_arg = true)]
    script: Vec<OsString>,
}

impl ScriptArgs {
    pub fn file(&self) -> &Path {
        self.script[0].as_ref()
    }
}

#[derive(Args)]
pub struct SessionOptions {
    /// End the script after this long, such as 500ms or 2s, and print where each thread was
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Swap in the script's functions whenever it or an import is saved
    #[arg(long)]
    watch: bool,
    /// The form of the command's report and of --dump-polls
    #[arg(long, default_value = "text")]
    pub format: Format,
    #[command(flatten)]
    logs: LogOptions,
    #[command(flatten)]
    dumps: DumpOptions,
    #[command(flatten)]
    engine: EngineOptions,
}

/// What is to be run.
pub struct Script {
    source: SourceFile,
    args: Vec<String>,
    /// Where a new version can be read.
    path: Option<PathBuf>,
    load: fn(SourceFile, Config) -> Result<Engine, Error>,
}

impl Script {
    pub fn read(words: &ScriptArgs) -> Result<Self, Error> {
        let path = words.file().to_owned();
        Ok(Self {
            source: read_script(&path)?,
            args: words.script[1..].iter().map(|arg| arg.to_string_lossy().into()).collect(),
            path: Some(path).filter(|path| path != "-" && path.is_file()),
            load: Engine::new,
        })
    }

    pub fn expression(text: String) -> Self {
        Self { source: SourceFile::new("<eval>", text), args: Vec::new(), path: None, load: Engine::for_expression }
    }

    pub fn name(&self) -> Arc<str> {
        self.source.name.clone()
    }
}

/// Why a script is ended from outside.
enum Ending {
    /// There are no threads to show while it is being checked.
    Timeout(Duration, Option<ThreadDump>),
    Signal(c_int),
    /// The command has what it came for.
    Enough,
}

/// How the process is to end.
#[derive(Clone, Copy)]
#[must_use]
pub enum Exit {
    Status(ExitCode),
    Signal(c_int),
}

impl Exit {
    /// For when nothing else is left to do. `later` is the status of what the command did after the script.
    pub fn take(self, later: ExitCode) -> ExitCode {
        match self {
            Self::Status(status) if status == ExitCode::SUCCESS => later,
            Self::Status(status) => status,
            Self::Signal(signal) => os::die_of(signal),
        }
    }
}

pub struct Session {
    /// Set once the script has been checked.
    engine: OnceLock<Engine>,
    path: Option<PathBuf>,
    start: Instant,
    logs: Arc<Logs>,
    /// The first reason stands.
    ending: OnceLock<Ending>,
    timeout_report: Once,
    /// Set once the output and the logs are complete.
    is_over: OnceLock<()>,
}

impl Session {
    /// Loads the script. Call it before starting any thread. `adjust` has the last word on the engine's settings.
    pub fn start(
        script: Script,
        options: &SessionOptions,
        adjust: impl FnOnce(&mut Config),
    ) -> Result<&'static Self, Error> {
        let Script { source, args, path, load } = script;
        let watched = options.watch.then(|| path.clone().ok_or_else(no_file)).transpose()?;
        let mut config = options.engine.config();
        config.args = args;
        let logs = Logs::open(&options.logs, &mut config)?;
        adjust(&mut config);
        let session: &Self = Box::leak(Box::new(Self {
            engine: OnceLock::new(),
            path,
            start: Instant::now(),
            logs,
            ending: OnceLock::new(),
            timeout_report: Once::new(),
            is_over: OnceLock::new(),
        }));
        let prepare = || {
            service::start(session, options.timeout).map_err(cannot("listen for signals"))?;
            let engine = load(source, config)?;
            let engine = session.engine.get_or_init(|| engine);
            if options.dumps.any() {
                report::note(&options.dumps.render(&engine.listing(&options.dumps.functions)?, options.format));
            }
            watched.map_or(Ok(()), |path| watch::start(session, path).map_err(cannot("watch the script")))
        };
        prepare().map(|()| session).inspect_err(|_| _ = session.logs.close(None))
    }

    pub fn engine(&self) -> &Engine {
        self.engine.wait()
    }

    /// Runs `main`, and reports how it ended.
    pub fn run(&self) -> Exit {
        let engine = self.engine();
        let outcome = engine.run_main();
        let unjoined = if matches!(outcome, Err(Error::Exit(_))) { Vec::new() } else { engine.take_unjoined_errors() };
        let statuses = unjoined.into_iter().map(|error| report::error(&error.into()));
        let ended_well = Exit::Status(statuses.fold(ExitCode::SUCCESS, |_, status| status));
        let exit = match (outcome, self.ending.get()) {
            (Ok(()), _) | (Err(Error::Interrupted), Some(Ending::Enough)) => ended_well,
            (Err(Error::Interrupted), Some(Ending::Timeout(..))) => Exit::Status(report::TIMED_OUT.into()),
            (Err(Error::Interrupted), Some(&Ending::Signal(signal))) => Exit::Signal(signal),
            (Err(error), _) => Exit::Status(report::error(&error)),
        };
        let closed = self.close(matches!(exit, Exit::Status(status) if status == report::TIMED_OUT.into()));
        match exit {
            Exit::Status(_) => Exit::Status(exit.take(closed)),
            Exit::Signal(_) => exit,
        }
    }

    /// Ends the script, as a success.
    pub fn have_enough(&self) {
        self.end(Ending::Enough);
    }

    pub fn is_over(&self) -> bool {
        self.is_over.get().is_some()
    }

    fn end(&self, ending: Ending) {
        self.ending.get_or_init(|| ending);
        self.engine.get().inspect(|engine| engine.interrupt());
    }

    /// Either the main thread or the service thread may get here first.
    fn close(&self, has_timed_out: bool) -> ExitCode {
        if let Some(Ending::Timeout(limit, dump)) = self.ending.get().filter(|_| has_timed_out) {
            let threads = dump.as_ref().map(|dump| format!("\n\n{dump}")).unwrap_or_default();
            let message =
                format!("timeout: the script did not end within {}{threads}", humantime::format_duration(*limit));
            self.timeout_report.call_once(|| report::message(message.trim_end()));
        }
        let status = report::status(self.logs.close(self.engine.get()));
        self.is_over.get_or_init(|| ());
        status
    }

    /// Reads the script's files again, and swaps them in. Gives what to tell the user.
    fn reload(&self) -> Result<String, Error> {
        let source = SourceFile::open(self.path.as_ref().ok_or_else(no_file)?)?;
        let message = format!("reloaded {}\n", source.name);
        self.engine().reload(source).map(|()| message)
    }
}

fn no_file() -> Error {
    Error::System("the script did not come from a file, so there is no new version to read".into())
}

/// Starts a thread that nobody joins.
pub fn background(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop)
}
