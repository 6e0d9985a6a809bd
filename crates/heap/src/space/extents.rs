//! The pages that large objects have left, kept for the next ones: best fit, with neighbours merged.
//!
//! A mapping for each object would cost two system calls and a page fault for each page, several times what zeroing
//! used memory costs. Invariant: the lock, which a collection needs, is never held over a system call or while a
//! block is zeroed.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::{Mutex, MutexGuard};

use super::Span;
use crate::os::{self, HUGE_PAGE};

/// The least that is mapped at once. Smaller holes are not unmapped either: a process may have only so many mappings.
const MIN_MAPPING_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug)]
struct Extent {
    span: Span,
    /// It may be resident, and hold anything. Otherwise it reads as zeros.
    is_dirty: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Extents {
    by_start: BTreeMap<usize, Extent>,
    /// Length and start.
    by_length: BTreeSet<(usize, usize)>,
    dirty_bytes: usize,
    mapped_bytes: usize,
}

impl Extents {
    /// Finds `bytes` of zeros, a multiple of the page size.
    pub fn take_zeroed(this: &Mutex<Self>, bytes: usize) -> Option<Span> {
        let cached = this.lock().take(bytes);
        let Extent { span, is_dirty } = match cached {
            Some(extent) => extent,
            None => Extent { span: Self::map(this, bytes)?, is_dirty: false },
        };
        if is_dirty {
            // SAFETY: the extent is mapped and has just left the free list.
            unsafe { span.set_bytes(0) };
        } else {
            // The first touch of a huge page can take milliseconds, which a running thread would add to a stop.
            // In pieces, since each keeps other threads from changing their mappings.
            for start in (span.start..span.end).step_by(HUGE_PAGE) {
                os::populate(Span { start, end: span.end.min(start + HUGE_PAGE) });
            }
        }
        Some(span)
    }

    fn take(&mut self, bytes: usize) -> Option<Extent> {
        let &(_, start) = self.by_length.range((bytes, 0)..).next()?;
        let extent = self.remove(start);
        Some(self.cut(extent, bytes))
    }

    /// Returns the first `bytes` of an extent, and lists the rest.
    fn cut(&mut self, Extent { span, is_dirty }: Extent, bytes: usize) -> Extent {
        if span.len() > bytes {
            self.insert(Extent { span: Span { start: span.start + bytes, end: span.end }, is_dirty });
        }
        Extent { span: Span::at(span.start, bytes), is_dirty }
    }

    fn map(this: &Mutex<Self>, bytes: usize) -> Option<Span> {
        let Self { dirty_bytes, mapped_bytes, .. } = *this.lock();
        // What is cached did not fit, so it should not add to the peak.
        Self::trim(this, dirty_bytes.saturating_sub(bytes));
        // The rest of a huge page is resident too, so round up to one only if that is little, or soon used.
        let rounds_up = match bytes {
            ..HUGE_PAGE => mapped_bytes >= 16 * HUGE_PAGE,
            _ => bytes.next_multiple_of(HUGE_PAGE) - bytes < bytes / 16,
        };
        let span =
            os::map(bytes.next_multiple_of(if rounds_up { HUGE_PAGE } else { MIN_MAPPING_BYTES })).or_else(|| {
                Self::trim(this, 0);
                os::map(bytes)
            })?;
        os::advise_huge_pages(span, true);
        let mut this = this.lock();
        this.mapped_bytes += span.len();
        Some(this.cut(Extent { span, is_dirty: false }, bytes).span)
    }

    /// Takes back a block that came from [`Self::take_zeroed`].
    pub fn give(&mut self, mut span: Span) {
        if let Some((&start, before)) = self.by_start.range(..span.start).next_back()
            && before.span.end == span.start
        {
            span.start = self.remove(start).span.start;
        }
        if self.by_start.contains_key(&span.end) {
            span.end = self.remove(span.end).span.end;
        }
        self.insert(Extent { span, is_dirty: true });
    }

    /// Gives memory back to the system, smallest extents first, until at most `kept` bytes are resident.
    /// Returns how many are.
    pub fn trim(this: &Mutex<Self>, kept: usize) -> usize {
        let mut this = this.lock();
        let mut next = (0, 0);
        while this.dirty_bytes > kept
            && let Some(&(length, start)) = this.by_length.range(next..).next()
        {
            next = (length, start + 1);
            if !this.by_start[&start].is_dirty {
                continue;
            }
            let span = this.remove(start).span;
            if length >= MIN_MAPPING_BYTES {
                this.mapped_bytes -= length;
                // SAFETY: the extent was free, and is now on no list.
                MutexGuard::unlocked(&mut this, || unsafe { os::unmap(span) });
            } else {
                // SAFETY: as above.
                let is_zero = MutexGuard::unlocked(&mut this, || unsafe { os::discard(span) });
                this.insert(Extent { span, is_dirty: !is_zero });
            }
        }
        this.dirty_bytes
    }

    fn insert(&mut self, extent: Extent) {
        self.dirty_bytes += if extent.is_dirty { extent.span.len() } else { 0 };
        self.by_length.insert((extent.span.len(), extent.span.start));
        self.by_start.insert(extent.span.start, extent);
    }

    fn remove(&mut self, start: usize) -> Extent {
        let extent = self.by_start.remove(&start).expect("both indexes list every extent");
        self.by_length.remove(&(extent.span.len(), start));
        self.dirty_bytes -= if extent.is_dirty { extent.span.len() } else { 0 };
        extent
    }
}

impl Drop for Extents {
    fn drop(&mut self) {
        for extent in self.by_start.values() {
            // SAFETY: the extent is free, and the heap is going away.
            unsafe { os::unmap(extent.span) };
        }
    }
}
