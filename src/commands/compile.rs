//! `stillpoint compile`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use stillpoint::{Architecture, Error, Listing, Target};

use crate::dumps::DumpOptions;
use crate::options::{CodeOptions, Format, choice, read_script};
use crate::report;

#[derive(Args)]
pub struct Compile {
    /// The script; `-` is standard input
    file: PathBuf,
    /// Compile for a common processor of this kind [default: this machine]
    #[arg(long, value_parser = choice(&[
        ("x86_64", Architecture::X86_64, "x86-64-v3"),
        ("aarch64", Architecture::Aarch64, "ARMv8.1"),
    ]))]
    target: Option<Architecture>,
    /// The form of --dump-polls
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    dumps: DumpOptions,
    #[command(flatten)]
    code: CodeOptions,
}

pub fn compile(compile: &Compile) -> Result<ExitCode, Error> {
    let target = compile.target.map_or(Target::Host, Target::Generic);
    let listing =
        Listing::compile(read_script(&compile.file)?, &compile.code.config(), target, &compile.dumps.functions)?;
    Ok(report::result(&compile.dumps.render(&listing, compile.format)))
}
