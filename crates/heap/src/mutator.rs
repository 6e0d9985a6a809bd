//! A thread's share of the heap: its allocation buffer, the old objects that it has written to, and what it waits for.
//!
//! Invariant: an old object that refers to a young one has `UNLOGGED` clear and is on some list, or else a list has
//! been marked incomplete. We remember objects and not cards, so that a young collection never looks at a table the
//! size of the old generation.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use crate::layout::{Element, array_bytes};
use crate::object::{ELEMENTS_OFFSET, ObjRef, UNLOGGED, new_header};
use crate::shape::fill;
use crate::space::Span;

/// One for each thread that allocates or stores references, and for one heap only. Every collection must be shown
/// it, until [`Heap::retire`](crate::Heap::retire).
#[derive(Debug, Default)]
#[repr(C)]
pub struct Mutator {
    pub(crate) top: usize,
    pub(crate) limit: usize,
    pub(crate) wish: Option<Wish>,
    /// The size of the last buffer. It doubles at each refill and shrinks at each collection.
    pub(crate) buffer_bytes: usize,
    /// The system refused this thread's last large object, and a full collection has been asked for.
    pub(crate) was_denied: bool,
    pub(crate) remembered: Remembered,
}

/// An allocation that waits for a collection. Each collection answers it afresh until the thread comes back, so
/// other threads can neither take its memory nor make it fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wish {
    pub bytes: usize,
    pub answer: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Pending,
    Granted,
    Refused,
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
    #[inline]
    pub unsafe fn remember(&mut self, object: ObjRef) {
        // SAFETY: the caller's contract.
        unsafe { self.remembered.add(object) }
    }

    /// Where the elements of the next array from this buffer would lie: a whole number of words, with any contents.
    /// An array of bytes can be written there before its length is known, and then made by [`Self::claim_bytes`].
    #[inline]
    pub fn spare_bytes(&mut self) -> Option<&mut [u8]> {
        let length = (self.limit - self.top).checked_sub(ELEMENTS_OFFSET)?;
        // SAFETY: the rest of the buffer is mapped, is this thread's alone, and holds no object.
        Some(unsafe { std::slice::from_raw_parts_mut((self.top + ELEMENTS_OFFSET) as *mut u8, length) })
    }

    /// Makes an array of the first `length` of the spare bytes.
    ///
    /// # Safety
    /// [`Self::spare_bytes`] gave at least that many, with no allocation or safepoint since, and they are padded to a
    /// word with zeros. The layout is an array of bytes, and the object is not large.
    #[inline]
    pub unsafe fn claim_bytes(&mut self, layout: u32, length: usize) -> ObjRef {
        let address = self.top;
        self.top += array_bytes(Element::Byte, length);
        // SAFETY: those bytes have just been cut from the thread's own buffer.
        unsafe {
            (address as *mut [u64; 2]).write([new_header(layout), length as u64]);
            ObjRef::new_unchecked(address)
        }
    }

    /// Swaps the buffer for `buffer`, and leaves what was unused of the old one walkable.
    pub(crate) fn set_buffer(&mut self, buffer: Span) {
        // SAFETY: the rest of the buffer is this thread's alone, and holds no object.
        unsafe { fill(self.unused()) };
        (self.top, self.limit) = (buffer.start, buffer.end);
    }

    pub(crate) fn unused(&self) -> Span {
        Span { start: self.top, end: self.limit }
    }
}

/// Old objects that may refer to young ones.
#[derive(Debug, Default)]
pub(crate) struct Remembered {
    pub objects: Vec<ObjRef>,
    /// There was no memory to list one, so the next collection must scan the whole old generation.
    pub is_incomplete: bool,
}

impl Remembered {
    /// # Safety
    /// `object` is live and old.
    #[inline]
    pub unsafe fn add(&mut self, object: ObjRef) {
        // Racing threads store the same byte and both list the object, which is cheaper than an atomic update.
        // SAFETY: the caller's contract.
        let flags = unsafe { object.flags() };
        flags.store(flags.load(Relaxed) & !UNLOGGED, Relaxed);
        match self.objects.try_reserve(1) {
            Ok(()) => self.objects.push(object),
            Err(_) => self.is_incomplete = true,
        }
    }

    /// Moves everything here from `other`.
    pub fn absorb(&mut self, other: &mut Remembered) {
        self.is_incomplete |= std::mem::take(&mut other.is_incomplete);
        if other.objects.len() > self.objects.len() {
            std::mem::swap(&mut self.objects, &mut other.objects);
        }
        self.is_incomplete |= self.objects.try_reserve(other.objects.len()).is_err();
        if !self.is_incomplete {
            self.objects.append(&mut other.objects);
        }
        other.objects.clear();
    }
}
