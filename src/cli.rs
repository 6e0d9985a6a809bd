//! The command line's grammar.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::commands::attach::Attach;
use crate::commands::check::Check;
use crate::commands::compile::Compile;
use crate::commands::profile::Profile;
use crate::commands::repl::Repl;
use crate::commands::run::{Eval, Run};
use crate::commands::test::Test;
use crate::commands::ttsp::Ttsp;

/// Runs Still scripts as native code, and shows their safepoints.
#[derive(Parser)]
#[command(name = "stillpoint", version, after_help = "`stillpoint FILE` is short for `stillpoint run FILE`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Building every command's options would cost a one-line script a noticeable part of its time.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Compile a script and run it
    Run(Run),
    /// Print one expression's value
    Eval(Eval),
    /// Report every error, and run nothing
    Check(Check),
    /// Compile every function, and run nothing
    Compile(Compile),
    /// Run a script while asking for safepoints; report how long they took, and who was late
    Ttsp(Ttsp),
    /// Run a script under a sampling profiler that has no safepoint bias
    Profile(Profile),
    /// Ask a running script about its threads or its heap, or reload it
    Attach(Attach),
    /// Run each `fn test_*()`
    Test(Test),
    /// Evaluate lines as you type them
    Repl(Repl),
    /// Print a completion script for a shell
    Completions { shell: Shell },
}

pub fn parse() -> Command {
    let mut args: Vec<OsString> = std::env::args_os().collect();
    let is_shorthand = args.get(1).is_some_and(starts_a_run);
    if is_shorthand {
        args.insert(1, "run".into());
    }
    let command = Cli::parse_from(args).command;
    if let Command::Run(run) = &command
        && let file = run.script.file()
        && is_shorthand
        && file.to_str().is_some_and(Command::has_subcommand)
        && !file.exists()
    {
        let message = format!("options go after the command: `stillpoint {} [OPTIONS] …`", file.display());
        Cli::command().error(ErrorKind::InvalidSubcommand, message).exit();
    }
    command
}

/// Whether the first argument is a file or an option of `run`. A misspelt command is neither, and gets a suggestion.
fn starts_a_run(first: &OsString) -> bool {
    match &*first.to_string_lossy() {
        "help" | "-h" | "--help" | "-V" | "--version" => false,
        word if Command::has_subcommand(word) => false,
        word => word.starts_with('-') || word.contains(['.', '/']) || Path::new(first).exists(),
    }
}

pub fn print_completions(shell: Shell) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "stillpoint", &mut script);
    crate::report::result(&String::from_utf8_lossy(&script))
}
