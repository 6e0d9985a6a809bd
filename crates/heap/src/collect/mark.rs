//! The first half of a full collection: marks what is reachable, once everything has been promoted.
//!
//! Copying leaves most objects in depth-first order, so one that lies near the last is scanned at once. Any other
//! waits in a short queue after its prefetch, so that several cache misses overlap. An object is marked when it is
//! scanned, which takes one atomic update for all its words.
//!
//! Invariant: only the worker that marks an object scans it.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::prefetch::{LookBehind, prefetch_object, prefetch_stream};
use super::work::{Item, Pace, Piece, Stack, Tracer, trace};
use crate::Roots;
use crate::heap::State;
use crate::object::{MARKED, ObjRef};
use crate::shape::{Recent, Shape, Shapes, Slot};
use crate::space::{LargeSpace, Marks, REGION_BYTES, Span};

const QUEUE_LENGTH: usize = 16;
/// An object within this many bytes of the last one is taken to be in cache, or on its way.
const NEAR_BYTES: usize = 2 << 10;
/// Going straight on along a list leaves an item behind for each node. Past this many, all go through the queue.
const DEEP_STACK: usize = 64 << 10;

/// What marking found.
#[derive(Clone, Copy, Default)]
pub(super) struct Marked {
    /// Bytes of small objects.
    pub live_bytes: usize,
    pub workers: usize,
    has_overflowed: bool,
}

struct Marker<'a> {
    recent: Recent<'a>,
    marks: Marks<'a>,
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
    old.tables.prepare(old.used().len());
    let start = || Marker {
        recent: Recent::new(shapes),
        marks: old.tables.marks(),
        old: old.span(),
        stack: Stack::new(pace),
        live_bytes: 0,
    };
    let mut lead = start();
    roots.strong(&mut |slot| lead.visit(slot));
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
    Marked { live_bytes: lead.live_bytes + helped.live_bytes, workers, ..helped }
}

impl Marker<'_> {
    /// Queues the object that `slot` refers to, unless it is marked.
    #[inline(always)]
    fn visit(&mut self, slot: Slot) {
        if let Some(address) = self.small_referent(slot)
            && !self.marks.is_marked(address - self.old.start)
        {
            self.stack.push(address);
        }
    }

    /// The small object that `slot` refers to. A large one is dealt with here.
    #[inline(always)]
    fn small_referent(&mut self, slot: Slot) -> Option<usize> {
        // SAFETY: the slot is a root or lies in a live object, and nothing writes slots during marking.
        let value = unsafe { *slot };
        if self.old.contains(value) {
            return Some(value);
        }
        self.visit_pinned(ObjRef::from_address(value)?);
        None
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

    /// Marks and scans a small object, unless that has been done. Its first referent is returned and not pushed.
    #[inline(always)]
    fn mark_and_scan<const SHARED: bool>(&mut self, address: usize) -> Option<usize> {
        // SAFETY: only references to small old objects are pushed as addresses.
        unsafe {
            let object = ObjRef::new_unchecked(address);
            let header = object.header().load(Relaxed);
            if let Some(shape) = self.recent.record(header) {
                self.mark_and_scan_as::<SHARED>(object, shape)
            } else {
                let shape = self.recent.look_up(header);
                self.mark_and_scan_as::<SHARED>(object, shape)
            }
        }
    }

    /// # Safety
    /// `object` is small and has that shape.
    #[inline(always)]
    unsafe fn mark_and_scan_as<const SHARED: bool>(&mut self, object: ObjRef, shape: Shape) -> Option<usize> {
        let offset = object.address() - self.old.start;
        // SAFETY: the caller's contract.
        let bytes = unsafe { shape.bytes_of(object) };
        if !self.marks.mark::<SHARED>(offset, bytes) {
            return None;
        }
        self.live_bytes += bytes;
        let region_end = self.old.start + (offset | (REGION_BYTES - 1));
        let mut first = None;
        // SAFETY: the caller's contract.
        unsafe {
            shape.for_each_slot(
                object,
                #[inline(always)]
                |slot| {
                    let Some(address) = self.small_referent(slot) else { return };
                    if address > region_end {
                        self.marks.note_reach(offset, address - self.old.start);
                    }
                    if let Some(later) = first.replace(address) {
                        self.stack.push(later);
                    }
                },
            )
        };
        first
    }

    #[inline(never)]
    fn scan(&mut self, piece: Piece) {
        piece.for_each_slot(self.recent.shapes, |slot| self.visit(slot));
    }

    /// Finds the work that was dropped, by scanning the roots and every marked object.
    #[cold]
    fn rescan(&mut self, roots: &mut dyn Roots, used: Span, large: &LargeSpace) {
        let (shapes, marks, base) = (self.recent.shapes, self.marks, self.old.start);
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
        let near_bytes = if self.stack.len() < DEEP_STACK { NEAR_BYTES } else { 0 };
        let mut queue: [Item; QUEUE_LENGTH] = [0; QUEUE_LENGTH];
        let (mut added, mut taken) = (0, 0);
        let (mut last, mut next, mut look_behind) = (0_usize, None, LookBehind::default());
        loop {
            if items == 0
                && let Some(item) = next.take()
            {
                self.stack.push(item);
            }
            let address = match next.take().or_else(|| if items > 0 { self.stack.pop() } else { None }) {
                Some(item) => {
                    items -= 1;
                    if let Some(piece) = Piece::from_item(item) {
                        self.scan(piece);
                        continue;
                    } else if item.wrapping_sub(last).wrapping_add(near_bytes) < 2 * near_bytes {
                        prefetch_stream(item);
                        item
                    } else if self.marks.is_marked(item - self.old.start) {
                        continue;
                    } else {
                        prefetch_object(item);
                        let oldest = std::mem::replace(&mut queue[added % QUEUE_LENGTH], item);
                        added += 1;
                        if added - taken <= QUEUE_LENGTH {
                            continue;
                        }
                        taken += 1;
                        oldest
                    }
                }
                None if taken == added => return,
                None => {
                    taken += 1;
                    queue[(taken - 1) % QUEUE_LENGTH]
                }
            };
            (last, next) = (address, self.mark_and_scan::<SHARED>(address));
            if let Some(referent) = next {
                look_behind.follow(address, referent);
            }
        }
    }
}
