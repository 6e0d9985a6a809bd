//! What an engine tells its observer.

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use stillpoint_heap::Report as Collection;

use crate::Location;

/// Hears of events on the thread that caused them, never while the world is stopped. It cannot use the engine,
/// except to interrupt it.
pub trait Observer: Send + Sync {
    /// A panic in it is reported, and goes no further.
    fn observe(&self, event: &Event);
}

impl<F: Fn(&Event) + Send + Sync> Observer for F {
    fn observe(&self, event: &Event) {
        self(event);
    }
}

/// Something that an engine has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A stop of every thread, or a handshake with one, has ended.
    Stop(Stop),
    /// A stop has waited for [`Config::late_after`](crate::Config::late_after), and is still waiting for these threads.
    Late { operation: &'static str, waited: Duration, threads: Vec<Sighting> },
    /// A collection has ended.
    Collection(Collection),
    /// A function has been compiled. `is_loop` where it is the rest of an interpreted call.
    Compiled { function: Arc<str>, address: usize, bytes: usize, time: Duration, is_loop: bool },
    /// A compiled frame goes on as this many interpreted ones.
    Deoptimized { thread: Arc<str>, at: Option<Location>, frames: usize, objects: usize },
    /// Code that nothing could reach has been freed.
    CodeFlushed { functions: usize, bytes: usize },
    /// A new version of the script is in use.
    Reloaded { file: Arc<str> },
    /// A lock's bias was taken from its thread. With `type_unbiased`, no lock of that type is biased from now on.
    BiasRevoked { type_name: Arc<str>, from: Arc<str>, type_unbiased: bool },
}

/// A stop or a handshake.
#[derive(Clone, Debug)]
pub struct Stop {
    pub operation: &'static str,
    /// The one thread that a handshake stopped.
    pub target: Option<Arc<str>>,
    pub threads: usize,
    /// How many threads were running, and had to be waited for.
    pub awaited: usize,
    /// Just before the first poll was armed.
    pub start: Instant,
    /// How long the program ran since the stop before.
    pub running: Duration,
    /// From `start` until the thread that ran the operation knew that the last other thread had stopped.
    pub time_to_safepoint: Duration,
    pub cleanup: Vec<(&'static str, Duration)>,
    pub operation_time: Duration,
    /// From `start` until the threads were released.
    pub stopped: Duration,
    /// The last thread to arrive, if any was awaited.
    pub last: Option<Sighting>,
}

/// A thread, and where in the script it was.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub thread: Arc<str>,
    pub at: Option<Location>,
    /// For a late thread, the loop round that place, if the settings leave it without a poll.
    pub stalling_loop: Option<Location>,
}
