//! The places where objects live. None of them knows how to trace.

mod eden;
mod extents;
mod immortal;
mod large;
mod marks;
mod old;
mod young;

pub(crate) use eden::Eden;
pub(crate) use extents::Extents;
pub(crate) use immortal::Immortals;
pub(crate) use large::{LargeObject, LargeSpace};
pub(crate) use marks::{BLOCK_BYTES, MarkTables, Marks, REGION_BYTES};
pub(crate) use old::OldSpace;
pub(crate) use young::YoungSpace;

/// A range of addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    #[inline(always)]
    pub fn at(start: usize, bytes: usize) -> Self {
        Self { start, end: start + bytes }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.end - self.start
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    #[inline(always)]
    pub fn contains(self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.len()
    }

    /// # Safety
    /// The memory is mapped, and nothing needs its contents.
    pub unsafe fn set_bytes(self, value: u8) {
        // SAFETY: the caller's contract.
        unsafe { (self.start as *mut u8).write_bytes(value, self.len()) }
    }
}
