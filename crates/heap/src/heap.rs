//! The heap itself: its options and its parts.
//!
//! One lock guards the spaces. Allocation takes it once for each buffer, and a collection holds it throughout. What
//! threads may do during a collection (define layouts, make immortal objects, prepare large blocks) has its own locks.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use crate::collect::Crew;
use crate::mutator::Remembered;
use crate::policy::{MaxBytes, Policy};
use crate::shape::ShapeTable;
use crate::space::{Eden, Extents, Immortals, LargeSpace, OldSpace, Span, YoungSpace};
use crate::stress::Stressor;
use crate::{Layout, Mutator, ObjRef, Stress};

/// A smaller [`Options::max_bytes`] is raised to this.
pub const MIN_HEAP_BYTES: usize = 1 << 20;

/// How a heap is sized and checked. The defaults need no tuning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The heap may use this much before it collects old objects or gives memory back.
    pub min_bytes: Option<usize>,
    /// The most that objects may take. By default half of the machine's memory, or three quarters of the container's.
    pub max_bytes: Option<usize>,
    /// The most threads in a collection, its caller included. By default one for each core, up to 16.
    pub workers: Option<usize>,
    /// Collections that are forced, to find bugs in the embedder.
    pub stress: Stress,
    /// Check every root and object before and after each collection, and panic at the first fault.
    pub verify: bool,
}

/// The operating system refused the memory for a new heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("out of memory")]
pub struct OutOfMemory;

/// A garbage-collected heap. Dropping it frees every object.
pub struct Heap {
    pub(crate) shapes: ShapeTable,
    pub(crate) immortals: Immortals,
    pub(crate) extents: Mutex<Extents>,
    /// Bytes of large objects that have been ordered and not yet adopted.
    pub(crate) ordered_bytes: AtomicUsize,
    pub(crate) collections: AtomicU64,
    pub(crate) verifies: bool,
    max_bytes: MaxBytes,
    pub(crate) state: Mutex<State>,
}

pub(crate) struct State {
    /// First, so that its threads end before the spaces go.
    pub crew: Crew,
    pub eden: Eden,
    pub young: YoungSpace,
    pub old: OldSpace,
    pub large: LargeSpace,
    /// What the last collection and retired mutators left.
    pub remembered: Remembered,
    pub policy: Policy,
    pub stressor: Option<Stressor>,
}

impl State {
    /// Bytes outside eden.
    pub fn retained_bytes(&self) -> usize {
        self.young.survivors().len() + self.old.used().len() + self.large.bytes()
    }

    pub fn used_bytes(&self) -> usize {
        self.eden.used().len() + self.retained_bytes()
    }
}

impl Heap {
    /// An empty heap. It touches no memory and starts no thread until it needs to.
    pub fn new(options: Options) -> Result<Self, OutOfMemory> {
        let policy = Policy::new(&options);
        let mut young = YoungSpace::new(policy.eden_capacity()).ok_or(OutOfMemory)?;
        let old = OldSpace::new(policy.least_old_spare()).ok_or(OutOfMemory)?;
        let stressor = Stressor::new(options.stress);
        let eden = young.open_eden(0, if stressor.is_some() { 0 } else { policy.eden_bytes() });
        let state = State {
            eden,
            young,
            old,
            large: LargeSpace::default(),
            remembered: Remembered::default(),
            policy,
            stressor,
            crew: Crew::new(options.workers),
        };
        Ok(Self {
            shapes: ShapeTable::default(),
            immortals: Immortals::default(),
            extents: Mutex::default(),
            ordered_bytes: AtomicUsize::new(0),
            collections: AtomicU64::new(0),
            verifies: options.verify,
            max_bytes: MaxBytes::new(options.max_bytes),
            state: Mutex::new(state),
        })
    }

    /// Defines the layout with the next id, at any time and from any thread. An id that is taken is left as it is.
    ///
    /// # Panics
    /// If `id` is past [`Self::layout_count`].
    pub fn define_layout(&self, id: u32, layout: &Layout) {
        self.shapes.define(id, layout);
    }

    /// How many layouts are defined.
    pub fn layout_count(&self) -> u32 {
        self.shapes.shapes().count() as u32
    }

    /// Makes an object that never moves and lives as long as the heap, at any time and from any thread.
    /// `contents` are the bytes of its fields or elements.
    ///
    /// # Panics
    /// If the layout is not defined, has references, or does not fit `contents`.
    pub fn immortal(&self, layout: u32, contents: &[u8]) -> ObjRef {
        self.immortals.add(layout, self.shape(layout), contents)
    }

    /// Takes over what a departing thread's mutator holds, and leaves it as new.
    ///
    /// # Safety
    /// No collection is running, and each one so far was shown the mutator.
    pub unsafe fn retire(&self, mutator: &mut Mutator) {
        let mut state = self.state.lock();
        state.eden.take_back(mutator);
        state.remembered.absorb(&mut mutator.remembered);
        *mutator = Mutator::default();
    }

    /// Bytes in objects, live or not, and in the buffers that threads hold. It waits for a collection under way.
    pub fn used_bytes(&self) -> usize {
        self.state.lock().used_bytes()
    }

    /// The most that objects may take.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes.get()
    }

    /// How many collections there have been.
    pub fn collections(&self) -> u64 {
        self.collections.load(Relaxed)
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        let extents = self.extents.get_mut();
        let free = |block: Span| extents.give(block);
        self.state.get_mut().large.objects().map(|large| large.block).for_each(free);
    }
}
