//! A thread's share of the heap: its allocation buffer and the old objects that it has written to.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use crate::object::{ObjRef, UNLOGGED};

/// One for each thread that allocates or stores references.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Mutator {
    top: usize,
    limit: usize,
    remembered: Vec<ObjRef>,
}

impl Mutator {
    /// Where generated code finds the address of the buffer's first free byte.
    pub const TOP_OFFSET: usize = offset_of!(Mutator, top);
    /// Where generated code finds the address of the buffer's end.
    pub const LIMIT_OFFSET: usize = offset_of!(Mutator, limit);

    /// The write barrier's slow path. It never blocks or collects.
    ///
    /// # Safety
    /// `object` is a live object of this mutator's heap, and was seen to be [`UNLOGGED`] since the last safepoint.
    pub unsafe fn remember(&mut self, object: ObjRef) {
        // SAFETY: the caller's contract.
        let flags = unsafe { object.flags() };
        flags.store(flags.load(Relaxed) & !UNLOGGED, Relaxed);
        self.remembered.push(object);
    }
}
