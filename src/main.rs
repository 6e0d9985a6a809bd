//! The `stillpoint` command.

mod cli;
mod commands;
mod dumps;
mod logs;
mod options;
mod output_file;
mod report;
mod statistics;
mod text;

use std::process::ExitCode;

use cli::Command;

fn main() -> ExitCode {
    let status = match cli::parse() {
        Command::Run(run) => commands::run::run(run),
        Command::Eval(eval) => commands::run::eval(eval),
        Command::Check(check) => Ok(commands::check::check(&check)),
        Command::Compile(compile) => commands::compile::compile(&compile),
        Command::Completions { shell } => Ok(cli::print_completions(shell)),
    };
    status.unwrap_or_else(|error| report::error(&error))
}
