//! The old generation's memory: one range that fills from the bottom.
//!
//! Invariant: there is always address space to promote the whole young generation, so a young collection cannot fail.
//! We do not reserve the maximum size up front, which `ulimit -v` and many heaps in one process would not allow.
//! A full collection rewrites every reference anyway, so it may let the kernel move the range in order to grow it.

use super::{MarkTables, Span};
use crate::os::Mapping;

#[derive(Debug)]
pub(crate) struct OldSpace {
    mapping: Mapping,
    pub tables: MarkTables,
    /// It starts at the bottom of the mapping, except under stress.
    used: Span,
    /// How many bytes of the mapping may be resident.
    touched: usize,
}

impl OldSpace {
    pub fn new(capacity: usize) -> Option<Self> {
        let mapping = Mapping::new(capacity)?;
        let (tables, used) = (MarkTables::new(mapping.span().len())?, Span::at(mapping.span().start, 0));
        Some(Self { mapping, tables, used, touched: 0 })
    }

    /// The whole mapping. Offsets in [`MarkTables`] count from its start.
    pub fn span(&self) -> Span {
        self.mapping.span()
    }

    /// Objects and fillers, end to end.
    pub fn used(&self) -> Span {
        self.used
    }

    pub fn free(&self) -> Span {
        Span { start: self.used.end, end: self.span().end }
    }

    pub fn set_used(&mut self, used: Span) {
        self.used = used;
        self.touched = self.touched.max(used.end - self.span().start);
    }

    pub fn extend_to(&mut self, end: usize) {
        self.set_used(Span { start: self.used.start, end });
    }

    /// Changes the capacity, if the system allows. Growing may move every object without updating any reference.
    pub fn resize(&mut self, capacity: usize) -> bool {
        let before = self.span();
        assert!(before.start + capacity >= self.used.end);
        let resized = self.tables.resize(capacity) && self.mapping.resize(capacity);
        if !resized {
            self.tables.resize(before.len());
        }
        self.used = Span::at(self.span().start + (self.used.start - before.start), self.used.len());
        self.touched = self.touched.min(self.span().len());
        resized
    }

    /// The part of the next `bytes` that has no memory yet, which from now on counts as having some.
    pub fn touch(&mut self, bytes: usize) -> Span {
        let base = self.span().start;
        let wanted = self.used.end - base + bytes.min(self.free().len());
        let untouched = Span { start: base + self.touched.min(wanted), end: base + wanted };
        self.touched = self.touched.max(wanted);
        untouched
    }

    /// Whether memory may be resident more than `spare` bytes past the last object.
    pub fn holds_more_than(&self, spare: usize) -> bool {
        self.used.end + spare < self.span().start + self.touched
    }

    /// Gives back that memory.
    pub fn release_beyond(&mut self, spare: usize) {
        let (base, start) = (self.span().start, self.used.end + spare);
        // SAFETY: no object lies there.
        unsafe { self.mapping.release(Span { start, end: base + self.touched }) };
        self.touched = self.touched.min(start - base);
    }

    pub fn uses_huge_pages(&self) -> bool {
        self.mapping.is_huge()
    }

    pub fn use_huge_pages(&mut self) {
        self.mapping.use_huge_pages();
    }
}
