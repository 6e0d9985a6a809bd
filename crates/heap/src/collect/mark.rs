//! The first half of a full collection: marks what is reachable, once everything has been promoted.
//!
//! An object waits in a short queue between its prefetch and its scan, so several cache misses overlap. It is marked
//! when it is scanned, which takes one atomic update for all its words.
//!
//! Invariant: only the worker that marks an object scans it.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::work::{Item, Pace, Piece, Stack, Tracer, prefetch, trace};
use crate::Roots;
use crate::heap::State;
use crate::object::{MARKED, ObjRef};
use crate::shape::{Shapes, Slot};
use crate::space::{LargeSpace, Marks, REGION_BYTES, Span};

const QUEUE_LENGTH: usize = 16;

/// What marking found.
#[derive(Clone, Copy, Default)]
pub(super) struct Marked {
    /// Bytes of small objects.
    pub live_bytes: usize,
    pub workers: usize,
    has_overflowed: bool,
}

struct Marker<'a> {
    shapes: Shapes<'a>,
    marks: &'a Marks,
    old: Span,
    stack: Stack,
    live_bytes: usize,
}

/// Marks small objects in the side table, and large ones in their headers.
///
/// # Safety
/// The world is stopped, and no object is young.
pub(super) unsafe fn mark(state: &mut State, shapes: Shapes<'_>, roots: &mut dyn Roots, pace: Pace) -> Marked {
    let State { old, large, crew, .. } = state;
    old.marks.prepare(old.used().len());
    let start = || Marker { shapes, marks: &old.marks, old: old.span(), stack: Stack::new(pace), live_bytes: 0 };
    let mut lead = start();
    roots.strong(&mut |slot| _ = lead.visit(slot));
    let helped = Mutex::new(Marked::default());
    let workers = trace(&mut lead, crew, pace, start, |helper| {
        let mut helped = helped.lock();
        helped.live_bytes += helper.live_bytes;
        helped.has_overflowed |= helper.stack.has_overflowed;
    });
    let helped = helped.into_inner();
    lead.stack.has_overflowed |= helped.has_overflowed;
    while lead.stack.take_overflow() {
        lead.rescan(roots, old.used(), large);
    }
    Marked { live_bytes: lead.live_bytes + helped.live_bytes, workers, has_overflowed: false }
}

impl Marker<'_> {
    /// Queues the object that `slot` refers to, unless it is marked. Returns its offset if it is small, or else 0.
    #[inline(always)]
    fn visit(&mut self, slot: Slot) -> usize {
        // SAFETY: the slot is a root or lies in a live object, and nothing writes slots during marking.
        let value = unsafe { *slot };
        if !self.old.contains(value) {
            if let Some(object) = ObjRef::from_address(value) {
                self.visit_pinned(object);
            }
            return 0;
        }
        let offset = value - self.old.start;
        if !self.marks.is_marked(offset) {
            self.stack.push(value);
        }
        offset
    }

    #[inline(never)]
    fn visit_pinned(&mut self, object: ObjRef) {
        // SAFETY: a reference outside the old generation leads to a large or an immortal object.
        unsafe {
            let flags = object.flags();
            if flags.load(Relaxed) & MARKED == 0 && flags.fetch_or(MARKED, Relaxed) & MARKED == 0 {
                Piece::all(object).rev().for_each(|piece| self.stack.push(piece.item()));
            }
        }
    }

    #[inline(always)]
    fn mark_and_scan<const SHARED: bool>(&mut self, address: usize) {
        let offset = address - self.old.start;
        let mut furthest = 0;
        // SAFETY: only references to small old objects are pushed as addresses.
        unsafe {
            let object = ObjRef::new_unchecked(address);
            let shape = self.shapes.of(object);
            let bytes = shape.bytes_of(object);
            if !self.marks.mark::<SHARED>(offset, bytes) {
                return;
            }
            self.live_bytes += bytes;
            shape.for_each_slot(object, |slot| furthest = furthest.max(self.visit(slot)));
        }
        let (own, reached) = (offset / REGION_BYTES, furthest / REGION_BYTES);
        if reached > own && reached > self.marks.region(own).reach.load(Relaxed) {
            self.marks.region(own).reach.fetch_max(reached, Relaxed);
        }
    }

    #[inline(never)]
    fn scan(&mut self, piece: Piece) {
        piece.for_each_slot(self.shapes, |slot| _ = self.visit(slot));
    }

    /// Finds the work that was dropped, by scanning the roots and every marked object.
    #[cold]
    fn rescan(&mut self, roots: &mut dyn Roots, used: Span, large: &LargeSpace) {
        let (shapes, marks, base) = (self.shapes, self.marks, self.old.start);
        let mut finish = |slot| {
            self.visit(slot);
            self.advance::<false>(usize::MAX);
        };
        roots.strong(&mut finish);
        // SAFETY: the old generation is walkable, and listed large objects are in use.
        unsafe {
            shapes.walk(used, |object, shape| {
                if marks.is_marked(object.address() - base) {
                    shape.for_each_slot(object, &mut finish);
                }
            });
            for large in large.objects().filter(|large| large.object.flags().load(Relaxed) & MARKED != 0) {
                shapes.of(large.object).for_each_slot(large.object, &mut finish);
            }
        }
    }
}

impl Tracer for Marker<'_> {
    fn stack(&mut self) -> &mut Stack {
        &mut self.stack
    }

    #[inline(never)]
    fn advance<const SHARED: bool>(&mut self, mut items: usize) {
        let mut queue: [Item; QUEUE_LENGTH] = [0; QUEUE_LENGTH];
        let (mut added, mut taken) = (0, 0);
        loop {
            while added - taken < QUEUE_LENGTH
                && items > 0
                && let Some(item) = self.stack.pop()
            {
                items -= 1;
                if let Some(piece) = Piece::from_item(item) {
                    self.scan(piece);
                } else {
                    prefetch(item);
                    queue[added % QUEUE_LENGTH] = item;
                    added += 1;
                }
            }
            if added == taken {
                return;
            }
            self.mark_and_scan::<SHARED>(queue[taken % QUEUE_LENGTH]);
            taken += 1;
        }
    }
}
