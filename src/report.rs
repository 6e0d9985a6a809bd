//! Results and errors as users see them, and the exit status that goes with each.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use stillpoint::Error;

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
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => error(&cannot("write the result")(cause)),
        _ => ExitCode::SUCCESS,
    }
}

fn headed(text: &str) -> String {
    format!("{ERROR}error{ERROR:#}: {text}\n")
}

pub fn message(text: &str) {
    note(&headed(text));
}

/// Reports the error, if there is one.
pub fn status(outcome: Result<(), Error>) -> ExitCode {
    outcome.map_or_else(|cause| error(&cause), |()| ExitCode::SUCCESS)
}

/// In whole lines, with terminal colours.
pub fn explanation(error: &Error) -> String {
    match error {
        Error::Compile(diagnostics) => format!("{}\n", diagnostics.render(true).trim_end()),
        Error::Script(error) => error.report().replacen("error", &format!("{ERROR}error{ERROR:#}"), 1),
        Error::Stuck(dump) => headed(&format!("{error}\n\n{}", dump.to_string().trim_end())),
        Error::DeadlineExceeded => headed("timeout: it did not end in time"),
        _ => headed(&error.to_string()),
    }
}

pub fn error(error: &Error) -> ExitCode {
    if let Error::Exit(status) = error {
        return ExitCode::from(*status as u8);
    }
    note(&explanation(error));
    let is_usage = matches!(error, Error::Read(_) | Error::Compile(_) | Error::Code(_) | Error::NoSuchFunction(_));
    ExitCode::from(if is_usage { USAGE } else { UNCAUGHT })
}

/// Words the system's refusal to do `what`.
pub fn cannot<E: Display>(what: &str) -> impl Fn(E) -> Error {
    move |cause| Error::System(format!("cannot {what}: {cause}"))
}
