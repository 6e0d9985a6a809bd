//! The young generation's memory.
//!
//! ```text
//! | lower survivors | eden                     | upper survivors |
//! ```
//!
//! Invariant: at most one survivor space holds objects. With eden in the middle, what a collection must empty is one
//! range, so one comparison tells whether a reference needs work. Two equal halves would do that too, but would
//! push twice as much memory through the cache.

use super::{Eden, Span};
use crate::os::{HUGE_PAGE, Mapping};

/// Eden's capacity over a survivor space's.
const SURVIVOR_RATIO: usize = 2;

#[derive(Debug)]
pub(crate) struct YoungSpace {
    mapping: Mapping,
    survivor_capacity: usize,
    survivors: Span,
    /// How far into eden, and into either survivor space, memory may be resident.
    touched_eden: usize,
    touched_survivors: usize,
}

/// The bytes of a survivor space and of the whole. Parts are whole huge pages, so that releasing the end of one never
/// reaches into the next.
fn geometry(eden_capacity: usize) -> (usize, usize) {
    let survivor_capacity = eden_capacity.div_ceil(SURVIVOR_RATIO).next_multiple_of(HUGE_PAGE);
    (survivor_capacity, eden_capacity.next_multiple_of(HUGE_PAGE) + 2 * survivor_capacity)
}

impl YoungSpace {
    pub fn new(eden_capacity: usize) -> Option<Self> {
        let (survivor_capacity, bytes) = geometry(eden_capacity);
        let mapping = Mapping::new(bytes)?;
        let survivors = Span::at(mapping.span().start, 0);
        Some(Self { mapping, survivor_capacity, survivors, touched_eden: 0, touched_survivors: 0 })
    }

    /// Changes eden's capacity, if the system allows. There must be no young object.
    pub fn resize(&mut self, eden_capacity: usize) {
        assert!(self.survivors.is_empty());
        let (survivor_capacity, bytes) = geometry(eden_capacity);
        if bytes != self.mapping.span().len() {
            self.release_beyond(0);
            if self.mapping.resize(bytes) {
                self.survivor_capacity = survivor_capacity;
                self.survivors = Span::at(self.mapping.span().start, 0);
            }
        }
    }

    /// Where eden may lie.
    pub fn middle(&self) -> Span {
        let whole = self.mapping.span();
        Span { start: whole.start + self.survivor_capacity, end: whole.end - self.survivor_capacity }
    }

    /// The objects that survived the last collection and are still young.
    pub fn survivors(&self) -> Span {
        self.survivors
    }

    /// How many survivors an eden of `eden_bytes` may leave young.
    pub fn survivor_limit(eden_bytes: usize) -> usize {
        eden_bytes / SURVIVOR_RATIO
    }

    /// The part of an eden of `bytes` that has no memory yet.
    pub fn untouched(&self, bytes: usize) -> Span {
        Span { start: self.middle().start + self.touched_eden.min(bytes), end: self.middle().start + bytes }
    }

    /// The range that a collection empties, and the one that it may fill.
    pub fn sides(&self) -> (Span, Span) {
        let (whole, middle) = (self.mapping.span(), self.middle());
        let bytes = self.survivor_capacity;
        if self.survivors.start == whole.start {
            (Span { start: whole.start, end: middle.end }, Span::at(middle.end, bytes))
        } else {
            (Span { start: middle.start, end: whole.end }, Span::at(whole.start, bytes))
        }
    }

    pub fn set_survivors(&mut self, survivors: Span) {
        self.survivors = survivors;
        self.touched_survivors = self.touched_survivors.max(survivors.len());
    }

    pub fn open_eden(&mut self, offset: usize, bytes: usize) -> Eden {
        assert!(offset + bytes <= self.middle().len());
        self.touched_eden = self.touched_eden.max(offset + bytes);
        Eden::new(Span::at(self.middle().start + offset, bytes))
    }

    /// Whether more memory may be resident than an eden of `bytes` needs.
    pub fn holds_more_than(&self, bytes: usize) -> bool {
        self.touched_eden > bytes || self.touched_survivors > self.survivors.len().max(Self::survivor_limit(bytes))
    }

    /// Gives back the memory that an eden of `bytes` does not need. Eden must be empty.
    pub fn release_beyond(&mut self, bytes: usize) {
        let (whole, middle) = (self.mapping.span(), self.middle());
        let release = |start: usize, kept: usize, touched: usize| {
            // SAFETY: eden is empty, survivors are kept, and each part ends on a boundary of the largest pages.
            kept < touched && unsafe { self.mapping.release(Span { start: start + kept, end: start + touched }) }
        };
        let kept = self.survivors.len().max(Self::survivor_limit(bytes));
        release(middle.start, bytes, self.touched_eden);
        release(whole.start, kept, self.touched_survivors);
        release(middle.end, kept, self.touched_survivors);
        self.touched_eden = self.touched_eden.min(bytes);
        self.touched_survivors = self.touched_survivors.min(kept);
    }

    pub fn use_huge_pages(&mut self) {
        self.mapping.use_huge_pages();
    }
}
