//! The second half of a full collection: slides live objects down, in order, and updates every reference.
//!
//! New addresses follow from the marks alone, so one pass both updates and moves, and regions can be done by any
//! thread. The regions at the bottom that are almost all live stay where they are, and are not even read unless they
//! refer to something that moves. Copying to a second space would be as quick, but would double the peak memory.
//!
//! Invariant: regions are claimed in order, and a worker overwrites memory only after its objects have left. It waits
//! only for earlier regions, so some worker can always go on.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::prefetch::prefetch_stream;
use super::work::{Pace, Piece};
use crate::Roots;
use crate::heap::State;
use crate::object::{MARKED, ObjRef, WORD};
use crate::shape::{Shapes, Slot, fill};
use crate::space::{BLOCK_BYTES, LargeSpace, Marks, REGION_BYTES, Span};

/// Marks a root that has been updated, as it may be visited again.
const UPDATED: usize = 1;
/// The bytes of objects that count as one item of a trace, in deciding whether to wake helpers.
const BYTES_PER_ITEM: usize = 128;

/// Where the live objects go.
#[derive(Clone, Copy)]
pub(super) enum Target {
    /// The bottom, which may keep up to this many bytes of dead objects if that saves moving live ones.
    Bottom { dead_bytes: usize },
    /// This offset, which must not overlap them. Every object moves.
    Offset(usize),
}

/// What compaction did.
pub(super) struct Compacted {
    pub objects_moved: usize,
    pub workers: usize,
}

/// Everything here but `marked` and `base` is an offset into the old generation.
struct Compactor<'a> {
    shapes: Shapes<'a>,
    marks: Marks<'a>,
    large: &'a LargeSpace,
    /// Where the old generation was when it was marked, and so where references point.
    marked: Span,
    base: usize,
    used: Span,
    /// Objects that start before this region boundary keep their offsets.
    settled: usize,
    next_region: AtomicUsize,
    next_piece: AtomicUsize,
    objects_moved: AtomicUsize,
}

/// # Safety
/// The world has been stopped since the old generation, which then lay at `marked`, was marked. Dead large objects
/// have not been swept.
pub(super) unsafe fn compact(
    state: &mut State,
    shapes: Shapes<'_>,
    roots: &mut dyn Roots,
    marked: Span,
    target: Target,
    pace: Pace,
) -> Compacted {
    let State { old, large, crew, .. } = state;
    let base = old.span().start;
    let used = Span::at(old.used().start - base, old.used().len());
    let (start, settled) = match target {
        Target::Bottom { dead_bytes } if used.start == 0 => (0, dense_prefix(old.tables.marks(), used.end, dead_bytes)),
        Target::Bottom { .. } => (0, 0),
        Target::Offset(offset) => (offset, 0),
    };
    let end = assign_destinations(
        old.tables.marks(),
        Span { start: used.start.max(settled), end: used.end },
        start + settled,
    );
    let compactor = Compactor {
        shapes,
        marks: old.tables.marks(),
        large,
        marked,
        base,
        used,
        settled,
        next_region: AtomicUsize::new(used.start / REGION_BYTES),
        next_piece: AtomicUsize::new(0),
        objects_moved: AtomicUsize::new(0),
    };
    compactor.update_roots(roots);
    let workers = if (end - start + large.bytes()) / BYTES_PER_ITEM > pace.solo_items {
        crew.run(|| compactor.work(), &|| compactor.work())
    } else {
        compactor.work();
        1
    };
    let objects_moved = compactor.objects_moved.into_inner();
    old.tables.clear(used);
    old.set_used(Span { start: base + start, end: base + end });
    Compacted { objects_moved, workers }
}

fn live_bytes_in_block(marks: Marks<'_>, offset: usize) -> usize {
    marks.block(offset).live.load(Relaxed).count_ones() as usize * WORD
}

/// The end of the last region from the bottom that is mostly live and has at most `dead_bytes` dead up to it.
fn dense_prefix(marks: Marks<'_>, used: usize, dead_bytes: usize) -> usize {
    let (mut prefix, mut dead) = (0, 0);
    for end in (REGION_BYTES..=used).step_by(REGION_BYTES) {
        let blocks = (end - REGION_BYTES..end).step_by(BLOCK_BYTES);
        let live: usize = blocks.map(|offset| live_bytes_in_block(marks, offset)).sum();
        dead += REGION_BYTES - live;
        if dead > dead_bytes {
            break;
        }
        prefix = if live > REGION_BYTES / 2 { end } else { prefix };
    }
    prefix
}

/// Packs the live words of `moving` from `destination` on, and returns where they end.
fn assign_destinations(marks: Marks<'_>, moving: Span, mut destination: usize) -> usize {
    for block in moving.start / BLOCK_BYTES..=moving.end / BLOCK_BYTES {
        marks.block(block * BLOCK_BYTES).destination.store(destination, Relaxed);
        destination += live_bytes_in_block(marks, block * BLOCK_BYTES);
    }
    destination
}

impl Compactor<'_> {
    /// What a reference or null becomes.
    #[inline(always)]
    fn forward(&self, value: usize) -> usize {
        if !self.marked.contains(value) {
            return value;
        }
        let offset = value - self.marked.start;
        self.base + if offset < self.settled { offset } else { self.marks.destination(offset) }
    }

    #[inline(always)]
    fn update(&self, slot: Slot) {
        // SAFETY: the slot lies in a live object, in a region or a piece that this worker has claimed.
        unsafe {
            if self.marked.contains(*slot) {
                *slot = self.forward(*slot)
            }
        }
    }

    fn update_roots(&self, roots: &mut dyn Roots) {
        roots.weak(&mut |object| {
            let address = object.address();
            let is_live = if self.marked.contains(address) {
                self.marks.is_marked(address - self.marked.start)
            } else {
                // SAFETY: the object is immortal, or large and not yet swept.
                unsafe { object.flags() }.load(Relaxed) & MARKED != 0
            };
            ObjRef::from_address(self.forward(address)).filter(|_| is_live)
        });
        // SAFETY: `Roots` gives valid slots.
        roots.strong(&mut |slot| unsafe {
            if *slot & UPDATED == 0 && self.marked.contains(*slot) {
                *slot = self.forward(*slot) | UPDATED;
            }
        });
        // SAFETY: as above.
        roots.strong(&mut |slot| unsafe { *slot &= !UPDATED });
    }

    fn work(&self) {
        let mut first_occupied = self.used.start.max(self.settled) / REGION_BYTES;
        loop {
            let index = self.next_region.fetch_add(1, Relaxed);
            if index * REGION_BYTES >= self.used.end {
                break;
            } else if index * REGION_BYTES < self.settled {
                self.tidy(index);
            } else {
                self.slide(index, &mut first_occupied);
            }
        }
        self.update_large_objects();
    }

    /// The part of a region where its own objects may start.
    fn starts_in(&self, index: usize) -> Span {
        let end = self.used.end.min((index + 1) * REGION_BYTES);
        let overhang_end = self.marks.region(index).overhang_end.load(Relaxed);
        Span { start: (index * REGION_BYTES).max(self.used.start).max(overhang_end).min(end), end }
    }

    fn addresses(&self, offsets: Span) -> Span {
        Span::at(self.base + offsets.start, offsets.len())
    }

    /// Updates the objects that start in `run`, which goes to `destination`. Returns how many they are and the offset
    /// where they end.
    #[inline(always)]
    fn update_run(&self, run: Span, destination: usize) -> (usize, usize) {
        let mut objects = 0;
        // Most references stay within their run, which moves as one.
        let own = Span::at(self.marked.start + run.start, run.len());
        let shift = (self.base + destination).wrapping_sub(own.start);
        // SAFETY: a run of marked words that begins at an object is live objects, end to end.
        let end = unsafe {
            self.shapes.walk(
                self.addresses(run),
                #[inline(always)]
                |object, shape| {
                    prefetch_stream(object.address());
                    objects += 1;
                    shape.for_each_slot(
                        object,
                        #[inline(always)]
                        |slot| {
                            if own.contains(*slot) { *slot = (*slot).wrapping_add(shift) } else { self.update(slot) }
                        },
                    );
                },
            )
        };
        (objects, end - self.base)
    }

    /// Deals with a region that stays: its dead objects become fillers, as their references are about to dangle.
    fn tidy(&self, index: usize) {
        let reach = self.marks.region(index).reach.load(Relaxed);
        let needs_update = self.base != self.marked.start || reach * REGION_BYTES >= self.settled;
        let starts = self.starts_in(index);
        let mut gap_start = starts.start;
        // SAFETY: the words between two runs are dead.
        let fill_gap = |start, end| unsafe { fill(self.addresses(Span { start, end })) };
        self.marks.for_each_run(starts, |run| {
            fill_gap(std::mem::replace(&mut gap_start, run.end), run.start);
            if needs_update {
                self.update_run(run, run.start);
            }
        });
        fill_gap(gap_start, starts.end);
    }

    /// Updates and moves a region's objects. All regions before `first_occupied` are known to be vacated.
    fn slide(&self, index: usize, first_occupied: &mut usize) {
        let starts = self.starts_in(index);
        // Only the last object can reach beyond the region.
        let overhang_end = self.marks.region(index + 1).overhang_end.load(Relaxed);
        let source = Span {
            start: starts.start,
            end: if starts.is_empty() { starts.end } else { starts.end.max(overhang_end) },
        };
        let needed = index.min(self.marks.destination(source.end) / REGION_BYTES + 1);
        let mut has_room = || {
            while *first_occupied < needed && self.marks.region(*first_occupied).is_vacated.load(Acquire) {
                *first_occupied += 1;
            }
            *first_occupied >= needed
        };
        let move_run = |run: Span, destination: usize| {
            if destination != run.start {
                // SAFETY: the destination is dead, vacated, or part of this region that has already moved.
                unsafe { ((self.base + destination) as *mut u8).copy_from((self.base + run.start) as _, run.len()) };
            }
        };
        let can_move_now = has_room();
        let mut objects_moved = 0;
        self.marks.for_each_run(starts, |run| {
            let destination = self.marks.destination(run.start);
            let (objects, end) = self.update_run(run, destination);
            objects_moved += if destination == run.start { 0 } else { objects };
            if can_move_now {
                move_run(Span { start: run.start, end }, destination);
            }
        });
        if !can_move_now {
            while !has_room() {
                std::thread::yield_now();
            }
            self.marks.for_each_run(source, |run| move_run(run, self.marks.destination(run.start)));
        }
        self.marks.region(index).is_vacated.store(true, Release);
        self.objects_moved.fetch_add(objects_moved, Relaxed);
    }

    fn update_large_objects(&self) {
        // SAFETY: listed objects are in use, and each piece is claimed by one worker.
        unsafe {
            let is_live = |object: &ObjRef| object.flags().load(Relaxed) & MARKED != 0;
            let live = self.large.objects().map(|large| large.object).filter(is_live);
            let mut pieces = live.flat_map(|object| Piece::all(object));
            let mut passed = 0;
            loop {
                let claimed = self.next_piece.fetch_add(1, Relaxed);
                let Some(piece) = pieces.nth(claimed - passed) else { return };
                passed = claimed + 1;
                piece.for_each_slot(self.shapes, |slot| self.update(slot));
            }
        }
    }
}
