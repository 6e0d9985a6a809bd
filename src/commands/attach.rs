//! `stillpoint attach`.

use std::process::ExitCode;
use std::time::Duration;

use clap::Args;

use crate::options::{Format, duration};
use crate::report;
use crate::session::inquiry::{self, Question};

#[derive(Args)]
pub struct Attach {
    /// A process of yours that is running a script
    pid: u32,
    question: Question,
    /// The form of the answer
    #[arg(long, default_value = "text")]
    format: Format,
    /// How long to wait for it
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    timeout: Duration,
}

pub fn attach(attach: &Attach) -> ExitCode {
    match inquiry::ask(attach.pid, attach.question, attach.format, attach.timeout) {
        Ok(answer) => report::result(&answer),
        Err(message) => {
            report::message(&message);
            report::USAGE.into()
        }
    }
}
