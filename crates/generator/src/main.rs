//! `cargo run --release -p stillpoint-generator -- --count 100000`

use std::io;
use std::process::ExitCode;

use clap::Parser;
use stillpoint_generator::{Fault, Judge, generate, serve};

/// How many programs pass between reports of progress.
const REPORT_EVERY: u64 = 5000;

/// Runs random programs interpreted and compiled, and prints a shrunk form of each on which the two differ.
#[derive(Parser)]
struct Options {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to try
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// Stop after this many failures
    #[arg(long, default_value_t = 3)]
    max_failures: u64,
    /// Print the first seed's program, and run nothing
    #[arg(long)]
    print: bool,
    /// Put a bug in the compiler, to see that it is found
    #[arg(long, value_name = "FAULT")]
    plant: Option<Fault>,
    #[arg(long, hide = true)]
    worker: bool,
}

fn run(options: &Options) -> io::Result<ExitCode> {
    let mut judge = Judge::new(std::env::current_exe()?, options.plant);
    let (mut tried, mut failures) = (0, 0);
    while tried < options.count && failures < options.max_failures {
        if let Some(failure) = judge.try_seed(options.seed.wrapping_add(tried))? {
            eprintln!("seed {}: {:?}; shrinking", failure.seed, failure.verdict);
            println!("{}", judge.shrink(failure));
            failures += 1;
        }
        tried += 1;
        if tried % REPORT_EVERY == 0 && tried < options.count {
            eprintln!("{tried} programs so far");
        }
    }
    eprintln!("programs: {tried}, failures: {failures}");
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn main() -> io::Result<ExitCode> {
    let options = Options::parse();
    if options.worker {
        serve(options.plant)?;
    } else if options.print {
        print!("{}", generate(options.seed).source());
    } else {
        return run(&options);
    }
    Ok(ExitCode::SUCCESS)
}
