//! What the runtime tells a front end about its operations.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::code::CodeAddress;

/// Hears of operations, on the requester's thread and in their order. It must not call the runtime.
pub trait Observer: Send + Sync {
    /// An operation has ended, and its threads are running again.
    fn on_event(&self, event: &Event);

    /// An operation has waited for [`Config::late_after`](crate::Config::late_after), and is still waiting.
    fn on_late(&self, _report: &LateReport) {}
}

/// Which threads an operation stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// All of them.
    Safepoint,
    /// One.
    Handshake {
        /// That thread's id.
        id: u64,
        /// Its name.
        name: Arc<str>,
    },
}

/// One stop or handshake.
#[derive(Clone, Debug)]
pub struct Event {
    /// Which threads it stopped.
    pub kind: EventKind,
    /// The name that the requester gave it.
    pub operation: &'static str,
    /// How many threads were attached.
    pub threads: usize,
    /// How many were running, and had to be waited for.
    pub awaited: usize,
    /// Just before the first poll was armed.
    pub start: Instant,
    /// From the end of the stop before to `start`.
    pub running: Duration,
    /// From `start` until the thread that ran the operation knew that the last other thread had stopped.
    pub time_to_safepoint: Duration,
    /// The time of each [clean-up task](crate::World::cleanup).
    pub cleanup: Vec<(&'static str, Duration)>,
    /// The operation's own time, without those tasks.
    pub operation_time: Duration,
    /// From `start` until the threads were free to go on. Waking those that slept comes after.
    pub stopped: Duration,
    /// The last thread to arrive, if any was awaited.
    pub last: Option<Sighting>,
}

/// The threads that an operation is still waiting for.
#[derive(Clone, Debug)]
pub struct LateReport {
    /// The name that the requester gave it.
    pub operation: &'static str,
    /// How long it has waited.
    pub waited: Duration,
    /// Each with the instruction that it was executing.
    pub threads: Vec<Sighting>,
}

/// A thread, and where it was.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// The thread's id.
    pub id: u64,
    /// Its name.
    pub name: Arc<str>,
    /// Where it was.
    pub position: Position,
}

/// Where a thread was.
#[derive(Clone, Debug)]
pub enum Position {
    /// In compiled code: the call that it stopped in, or the instruction that a late thread was at.
    Compiled(CodeAddress),
    /// In Rust code that had [published](crate::Thread::publish) this word.
    Published(usize),
    /// In other Rust code.
    Unknown,
}
