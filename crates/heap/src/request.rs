//! What goes into a collection and what comes out.

use std::time::Duration;

use crate::{Mutator, ObjRef};

/// What the heap knows of threads. One collection may call each method several times.
pub trait Roots {
    /// Visits every mutator that has not been retired, once each.
    fn mutators(&mut self, visit: &mut dyn FnMut(&mut Mutator));

    /// Visits every word outside the heap that keeps an object alive. A word may be null, and may be visited twice.
    /// What `visit` leaves there must be there at the next call, and is an address only once the collection is over.
    fn strong(&mut self, visit: &mut dyn FnMut(*mut usize));

    /// Passes each weak reference to `update` exactly once, and replaces it by the answer: `None` if the object died.
    fn weak(&mut self, _update: &mut dyn FnMut(ObjRef) -> Option<ObjRef>) {}
}

/// How much of the heap a collection covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The young generation.
    Young,
    /// Everything.
    Full,
}

impl Kind {
    /// The word for logs.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Young => "young",
            Kind::Full => "full",
        }
    }
}

/// Why a collection was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The young generation was full.
    Allocation,
    /// The embedder asked.
    Explicit,
    /// The operating system refused memory.
    SystemLimit,
    /// The heap is under [`Stress`](crate::Stress).
    Stress,
}

impl Cause {
    /// The word for logs.
    pub fn name(self) -> &'static str {
        match self {
            Cause::Allocation => "allocation",
            Cause::Explicit => "explicit",
            Cause::SystemLimit => "system-limit",
            Cause::Stress => "stress",
        }
    }
}

/// A reason to collect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// The least that will do. The heap may make a young collection full.
    pub(crate) kind: Kind,
    pub(crate) cause: Cause,
    /// If any collection will do, how many there had been when it was made.
    pub(crate) collections: Option<u64>,
}

impl Request {
    /// An explicit young collection.
    pub fn young() -> Self {
        Self { kind: Kind::Young, cause: Cause::Explicit, collections: None }
    }

    /// An explicit full collection, which frees every dead object and gives back all the memory that it can.
    pub fn full() -> Self {
        Self { kind: Kind::Full, cause: Cause::Explicit, collections: None }
    }
}

/// What a collection did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Report {
    /// How much it covered.
    pub kind: Kind,
    /// Why it ran.
    pub cause: Cause,
    /// Bytes in use before.
    pub before_bytes: usize,
    /// Bytes in use after.
    pub after_bytes: usize,
    /// How far the heap may now grow before a full collection, the young generation included.
    pub heap_bytes: usize,
    /// Bytes that became old.
    pub promoted_bytes: usize,
    /// How many times an object was copied.
    pub objects_moved: usize,
    /// The most threads that took part in one phase.
    pub workers: usize,
    /// How long it took, verification included.
    pub pause: Duration,
}
