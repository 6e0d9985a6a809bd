//! `stillpoint check`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use stillpoint::{Config, Engine};

use crate::options::read_script;
use crate::report;

#[derive(Args)]
pub struct Check {
    /// The scripts, which need no `main`; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

pub fn check(check: &Check) -> ExitCode {
    let config = Config::trusted();
    let errors =
        check.files.iter().filter_map(|file| read_script(file).and_then(|source| Engine::check(source, &config)).err());
    errors.fold(ExitCode::SUCCESS, |_, error| report::error(&error))
}
