//! `stillpoint run` and `stillpoint eval`.

use std::ffi::OsString;
use std::mem::ManuallyDrop;
use std::process::ExitCode;

use clap::Args;
use stillpoint::{Config, Engine, Error, SourceFile};

use crate::dumps::DumpOptions;
use crate::logs::{LogOptions, Logs};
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
    #[command(flatten)]
    logs: LogOptions,
}

pub fn run(run: Run) -> Result<ExitCode, Error> {
    let mut config = run.options.engine.config();
    config.args = run.script[1..].iter().map(|arg| arg.to_string_lossy().into()).collect();
    let source = read_script(run.script[0].as_ref())?;
    logged(config, |config| Engine::new(source, config), &run.options)
}

pub fn eval(eval: Eval) -> Result<ExitCode, Error> {
    let source = SourceFile::new("<eval>", eval.expression);
    logged(eval.options.engine.config(), |config| Engine::for_expression(source, config), &eval.options)
}

fn logged(
    mut config: Config,
    load: impl FnOnce(Config) -> Result<Engine, Error>,
    options: &RunOptions,
) -> Result<ExitCode, Error> {
    let logs = Logs::open(&options.logs, &mut config)?;
    // The process ends when `main` does, without waiting for the script's other threads.
    let engine = load(config).map(ManuallyDrop::new).inspect_err(|_| _ = logs.close(None))?;
    let outcome = execute(&engine, options);
    logs.close(Some(&engine)).and(outcome)
}

fn execute(engine: &Engine, options: &RunOptions) -> Result<ExitCode, Error> {
    if options.dumps.any() {
        report::note(&options.dumps.render(&engine.listing(&options.dumps.functions)?, options.format));
    }
    let outcome = engine.run_main();
    let unjoined = if matches!(outcome, Err(Error::Exit(_))) { Vec::new() } else { engine.take_unjoined_errors() };
    unjoined.iter().for_each(report::script_error);
    outcome.map(|()| if unjoined.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(report::UNCAUGHT) })
}
