//! Reads one compiled frame, and finds its caller.
//!
//! Both targets keep a frame record at the frame pointer: the caller's frame pointer, then the return address.
//! Rust frames may have none, so a walk starts where the thread left compiled code and ends where it entered.

use crate::{LoadedFunction, Location, Safepoint, SpOffset};

/// The two words that a frame pointer points at.
#[repr(C)]
#[derive(Debug)]
pub struct FrameRecord {
    /// The caller's frame pointer.
    pub caller: *mut FrameRecord,
    /// Where the caller goes on.
    pub return_address: usize,
}

/// A compiled frame that waits in a call.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub function: &'a LoadedFunction,
    pub safepoint: &'a Safepoint,
    record: *mut FrameRecord,
}

impl<'a> Frame<'a> {
    /// The frame of `function` whose frame pointer is `record`, and whose callee will return to `return_address`.
    ///
    /// # Safety
    /// There is such a frame, and it stays in that call for `'a`.
    ///
    /// # Panics
    /// Where the call has no map, which is a fault of the compiler.
    pub unsafe fn new(function: &'a LoadedFunction, record: *mut FrameRecord, return_address: usize) -> Self {
        let offset = function.offset_of(return_address);
        let Some(safepoint) = function.map.safepoint(offset) else {
            panic!("no stack map for {}+{:#x}", function.name, offset.0)
        };
        Self { function, safepoint, record }
    }

    /// The same, for a caller that already has the call's map.
    ///
    /// # Safety
    /// As for [`Self::new`], and `safepoint` is that map.
    #[inline]
    pub unsafe fn at(function: &'a LoadedFunction, safepoint: &'a Safepoint, record: *mut FrameRecord) -> Self {
        Self { function, safepoint, record }
    }

    /// The frame pointer, whose record leads to the caller.
    pub fn record(&self) -> *mut FrameRecord {
        self.record
    }

    /// The stack pointer between calls.
    pub fn stack_pointer(&self) -> usize {
        self.record as usize - self.function.map.frame_size as usize
    }

    /// The slots that hold live references. A collector that moves an object writes its new address there.
    pub fn roots(&self) -> impl Iterator<Item = *mut usize> + use<'a> {
        let frame = *self;
        self.safepoint.roots.iter().map(move |&offset| frame.slot(offset))
    }

    /// The frame state's values. The bytes above a narrow value are unspecified.
    pub fn state(&self) -> impl Iterator<Item = u64> + use<'a> {
        let frame = *self;
        self.safepoint.state.iter().map(move |location| match *location {
            // SAFETY: a map lists only aligned slots of its own frame, which `new`'s caller keeps in its call.
            Location::Stack(offset) => unsafe { frame.slot(offset).cast::<u64>().read_volatile() },
            Location::Constant(bits) => bits,
        })
    }

    fn slot(&self, offset: SpOffset) -> *mut usize {
        (self.stack_pointer() + offset.0 as usize) as *mut usize
    }
}
