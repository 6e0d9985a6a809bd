//! The `stillpoint` command.

mod cli;
mod commands;
mod dumps;
mod logs;
mod options;
mod os;
mod output_file;
mod report;
mod session;
mod source_lines;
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
        Command::Ttsp(ttsp) => commands::ttsp::ttsp(&ttsp),
        Command::Profile(profile) => commands::profile::profile(&profile),
        Command::Attach(attach) => Ok(commands::attach::attach(&attach)),
        Command::Test(test) => commands::test::test(&test),
        Command::Repl(repl) => commands::repl::repl(&repl),
        Command::Completions { shell } => Ok(cli::print_completions(shell)),
    };
    status.unwrap_or_else(|error| report::error(&error))
}
