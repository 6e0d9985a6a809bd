//! `stillpoint run` and `stillpoint eval`.

use std::process::ExitCode;

use clap::Args;
use stillpoint::Error;

use crate::session::{Script, ScriptArgs, Session, SessionOptions};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub script: ScriptArgs,
    #[command(flatten)]
    options: SessionOptions,
}

#[derive(Args)]
pub struct Eval {
    /// An expression, perhaps after some statements
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: String,
    #[command(flatten)]
    options: SessionOptions,
}

pub fn run(run: Run) -> Result<ExitCode, Error> {
    execute(Script::read(&run.script)?, &run.options)
}

pub fn eval(eval: Eval) -> Result<ExitCode, Error> {
    execute(Script::expression(eval.expression), &eval.options)
}

fn execute(script: Script, options: &SessionOptions) -> Result<ExitCode, Error> {
    Ok(Session::start(script, options, |_| {})?.run().take(ExitCode::SUCCESS))
}
