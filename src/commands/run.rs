//! `stillpoint run` and `stillpoint eval`.

use std::ffi::OsString;
use std::mem::ManuallyDrop;
use std::process::ExitCode;

use clap::Args;
use stillpoint::{Engine, Error, SourceFile};

use crate::dumps::DumpOptions;
use crate::options::{EngineOptions, Format, read_script};
use crate::report;

#[derive(Args)]
pub struct Run {
    /// The script, or `-` for standard input, and then its own arguments
    #[arg(value_names = ["FILE", "ARG"], num_args = 1.., required = true, trailing_var_arg = true)]
    script: Vec<OsString>,
    #[command(flatten)]
    options: RunOptions,
}

#[derive(Args)]
pub struct Eval {
    /// An expression, perhaps after some statements
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: String,
    #[command(flatten)]
    options: RunOptions,
}

#[derive(Args)]
struct RunOptions {
    /// The form of --dump-polls
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    dumps: DumpOptions,
    #[command(flatten)]
    engine: EngineOptions,
}

pub fn run(run: Run) -> Result<ExitCode, Error> {
    let mut config = run.options.engine.config();
    config.args = run.script[1..].iter().map(|arg| arg.to_string_lossy().into()).collect();
    execute(Engine::new(read_script(run.script[0].as_ref())?, config)?, &run.options)
}

pub fn eval(eval: Eval) -> Result<ExitCode, Error> {
    execute(
        Engine::for_expression(SourceFile::new("<eval>", eval.expression), eval.options.engine.config())?,
        &eval.options,
    )
}

fn execute(engine: Engine, options: &RunOptions) -> Result<ExitCode, Error> {
    // The process ends when `main` does, without waiting for the script's other threads.
    let engine = ManuallyDrop::new(engine);
    if options.dumps.any() {
        report::note(&options.dumps.render(&engine.listing(&options.dumps.functions)?, options.format));
    }
    let outcome = engine.run_main();
    let unjoined = if matches!(outcome, Err(Error::Exit(_))) { Vec::new() } else { engine.take_unjoined_errors() };
    unjoined.iter().for_each(report::script_error);
    outcome.map(|()| if unjoined.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(report::UNCAUGHT) })
}
