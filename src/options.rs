//! The options that several commands share, and the engine's settings that they stand for.

use std::io;
use std::path::Path;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum, value_parser};
use serde_json::Value;
use stillpoint::{Config, CountedLoops, Error, MethodPolls, Poll, SourceFile, Stress, Suspend, Tier};

/// Below this the engine's own frames would not fit.
const SMALLEST_STACK: usize = 64 << 10;

/// Parses one of some words, each with its value and its help.
pub fn choice<T: Copy + Send + Sync + 'static>(
    choices: &'static [(&str, T, &str)],
) -> impl TypedValueParser<Value = T> {
    let words = PossibleValuesParser::new(choices.iter().map(|&(word, _, help)| PossibleValue::new(word).help(help)));
    words.map(|word| choices.iter().find(|choice| choice.0 == word).expect("it is one of the words").1)
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// Makes a report in this form alone. JSON is one line.
    pub fn choose(self, text: impl FnOnce() -> String, json: impl FnOnce() -> Value) -> String {
        match self {
            Self::Text => text(),
            Self::Json => format!("{}\n", json()),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Code")]
pub struct CodeOptions {
    /// What a poll is
    #[arg(long, value_name = "MODE", default_value = "page", value_parser = choice(&[
        ("page", Poll::Page, "a load that faults when its thread's poll word is null"),
        ("global-page", Poll::GlobalPage, "a load that faults when the poll page is protected, as in classic HotSpot"),
        ("flag", Poll::Flag, "a branch; it raises no signal, which suits debuggers"),
        ("none", Poll::None, "nothing, for measuring overhead; `spawn` is then an error"),
    ]))]
    poll: Poll,
    /// How `for` loops poll
    #[arg(long, value_name = "POLICY", default_value = "strip", value_parser = choice(&[
        ("strip", CountedLoops::Strip, "between strips of about a microsecond"),
        ("omit", CountedLoops::Omit, "never, as in classic HotSpot"),
        ("poll", CountedLoops::Poll, "on every trip, like other loops"),
    ]))]
    counted_loops: CountedLoops,
    /// Where functions poll
    #[arg(long, value_name = "PLACE", default_value = "exit", value_parser = choice(&[
        ("exit", MethodPolls::Exit, "before each return, as in HotSpot"),
        ("entry", MethodPolls::Entry, "at their start, as in Zing"),
    ]))]
    method_polls: MethodPolls,
    /// How much to optimise
    #[arg(long, value_name = "0|1", default_value_t = 1, value_parser = value_parser!(u8).range(0..=1))]
    opt: u8,
    /// Inline no calls
    #[arg(long)]
    no_inline: bool,
}

impl CodeOptions {
    pub fn config(&self) -> Config {
        let mut config = Config::trusted();
        config.poll = self.poll;
        config.counted_loops = self.counted_loops;
        config.method_polls = self.method_polls;
        config.optimize = self.opt > 0;
        config.inline = !self.no_inline;
        config
    }
}

#[derive(Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineOptions {
    /// What runs the script
    #[arg(long, default_value = "auto", value_parser = choice(&[
        ("auto", Tier::Auto, "native code; in a long script, only once a function is hot"),
        ("jit", Tier::Jit, "native code for everything, compiled before the script starts"),
        ("interp", Tier::Interp, "the interpreter"),
    ]))]
    tier: Tier,
    /// How threads are stopped
    #[arg(long, value_name = "WAY", default_value = "cooperative", value_parser = choice(&[
        ("cooperative", Suspend::Cooperative, "each notices at its next poll"),
        ("preemptive", Suspend::Preemptive, "each also gets a signal, for comparison"),
    ]))]
    suspend: Suspend,
    /// Let the heap grow to this before old objects are collected, such as 64m
    #[arg(long, value_name = "SIZE", value_parser = size)]
    heap_min: Option<usize>,
    /// The most that objects may take [default: half of the machine's memory]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    heap_max: Option<usize>,
    /// Each thread's stack [default: 32m]
    #[arg(long, value_name = "SIZE", value_parser = stack_size)]
    stack_size: Option<usize>,
    /// Collect at every allocation, move every object, and poison where it was; with a seed, force young and full
    /// collections at random instead
    #[arg(long, value_name = "SEED", num_args = 0..=1, require_equals = true)]
    gc_stress: Option<Option<u64>>,
    /// Check every root and object around each collection
    #[arg(long)]
    verify_heap: bool,
    #[command(flatten)]
    code: CodeOptions,
}

impl EngineOptions {
    pub fn config(&self) -> Config {
        let mut config = self.code.config();
        config.tier = self.tier;
        config.suspend = self.suspend;
        config.heap_min = self.heap_min;
        config.heap_max = self.heap_max;
        config.stack_size = self.stack_size.unwrap_or(config.stack_size);
        config.gc_stress =
            self.gc_stress.map_or(Stress::Off, |seed| seed.map_or(Stress::Always, |seed| Stress::Random { seed }));
        config.verify_heap = self.verify_heap;
        config
    }
}

/// `10m`, `10M`, `10MB` and `10MiB` all count in powers of 1024, as a JVM's options do.
fn size(text: &str) -> Result<usize, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    bytes
        .map(|bytes| bytes as usize)
        .map_err(|_| "expected a size such as `512k`, `10m`, `1g` or a number of bytes".into())
}

fn stack_size(text: &str) -> Result<usize, String> {
    Some(size(text)?)
        .filter(|&bytes| bytes >= SMALLEST_STACK)
        .ok_or_else(|| format!("a stack needs at least {}k", SMALLEST_STACK >> 10))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "expected a time above zero, with its unit, such as `100us`, `500ms` or `2s`".into())
}

/// Reads a script, from standard input where the path is `-`.
pub fn read_script(path: &Path) -> Result<SourceFile, Error> {
    Ok(if path == "-" { SourceFile::read("<stdin>", io::stdin()) } else { SourceFile::open(path) }?)
}
