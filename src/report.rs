//! Results and errors as users see them, and the exit status that goes with each.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use stillpoint::{Error, ScriptError};

pub const UNCAUGHT: u8 = 1;
pub const USAGE: u8 = 2;
pub const TIMED_OUT: u8 = 124;

const ERROR: Style = AnsiColor::Red.on_default().bold();

/// Writes to standard error. If that fails, there is nowhere to say so.
pub fn note(text: &str) {
    _ = anstream::stderr().write_all(text.as_bytes());
}

/// Writes a command's result to standard output. A reader that has gone is no error.
pub fn result(text: &str) -> ExitCode {
    let mut stdout = anstream::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            error(&Error::System(format!("cannot write the result: {cause}")))
        }
        _ => ExitCode::SUCCESS,
    }
}

pub fn message(text: &str) {
    note(&format!("{ERROR}error{ERROR:#}: {text}\n"));
}

pub fn script_error(error: &ScriptError) {
    note(&error.report().replacen("error", &format!("{ERROR}error{ERROR:#}"), 1));
}

/// Reports the error, if there is one.
pub fn status(outcome: Result<(), Error>) -> ExitCode {
    outcome.map_or_else(|cause| error(&cause), |()| ExitCode::SUCCESS)
}

pub fn error(error: &Error) -> ExitCode {
    match error {
        Error::Exit(status) => return ExitCode::from(*status as u8),
        Error::Compile(diagnostics) => note(&format!("{}\n", diagnostics.render(true).trim_end())),
        Error::Script(error) => script_error(error),
        Error::Stuck(dump) => message(&format!("{error}\n\n{}", dump.to_string().trim_end())),
        _ => message(&error.to_string()),
    }
    let is_usage = matches!(error, Error::Read(_) | Error::Compile(_) | Error::Code(_) | Error::NoSuchFunction(_));
    ExitCode::from(if is_usage { USAGE } else { UNCAUGHT })
}
