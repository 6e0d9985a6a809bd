//! The embedding API, as a host uses it.

mod engines;
mod host_functions;
mod stopping;
mod values;

use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use stillpoint::{Config, Engine, Error, HostType, PollStress, SourceFile, Stress, Tier};

struct Counter(AtomicI64);

impl HostType for Counter {
    const NAME: &str = "Counter";
}

fn counter(start: i64) -> Arc<Counter> {
    Arc::new(Counter(start.into()))
}

fn source(text: &str) -> SourceFile {
    SourceFile::new("test.still", text)
}

#[track_caller]
fn load(text: &str, config: Config) -> Engine {
    Engine::load(source(text), config).unwrap_or_else(|error| panic!("{error}"))
}

/// Each tier, with every object moved at every allocation and at each of a thread's first polls.
fn stressed() -> [Config; 2] {
    [Tier::Jit, Tier::Interp].map(|tier| {
        let mut config = Config::default();
        (config.tier, config.gc_stress, config.verify_heap) = (tier, Stress::Always, true);
        config.poll_stress = Some(PollStress { polls: 100, deoptimize_at: None });
        config
    })
}

#[track_caller]
fn thrown<T: std::fmt::Debug>(outcome: Result<T, Error>) -> String {
    match outcome {
        Err(Error::Script(error)) => error.message,
        other => panic!("nothing was thrown: {other:?}"),
    }
}
