//! The young collection: copies what is reachable out of eden and the survivor space.
//!
//! Objects from eden go to the other survivor space if the plan is to age them; everything else is promoted. The
//! stack holds slots, so objects land in depth-first order, and a referent is prefetched before it is needed. Cheney's
//! scan needs no stack, but lays a tree out by levels, which the program then pays for at each traversal.
//!
//! Invariant: each slot is pushed once, and whoever installs an object's forwarding address copies and scans it.
//! Others only store that address, so no ordering is needed until the workers are joined.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::prefetch::{LookBehind, prefetch_object, prefetch_stream};
use super::work::{Pace, Piece, Stack, Tracer, trace};
use crate::Roots;
use crate::heap::State;
use crate::mutator::Remembered;
use crate::object::{AGED, CARD_SHIFT, FORWARDED, MARKED, ObjRef, UNLOGGED, WORD, YOUNG};
use crate::shape::{Recent, Shape, Shapes, Slot, element_slots, fill};
use crate::space::{LargeSpace, Span};

/// What a worker takes from a destination at once.
pub(super) const CHUNK_BYTES: usize = 16 << 10;
/// Larger objects get memory of their own, so at most a sixteenth of a chunk is wasted.
const MAX_CHUNKED_BYTES: usize = CHUNK_BYTES / 16;

/// What a scavenge found.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub objects: usize,
    /// Bytes copied out of the survivor space.
    pub resurvived_bytes: usize,
    /// Roots, remembered objects and dirty cards.
    pub sources: usize,
    pub workers: usize,
}

/// Free memory that workers share.
struct Destination {
    top: AtomicUsize,
    end: usize,
}

impl Destination {
    fn new(free: Span) -> Self {
        Self { top: AtomicUsize::new(free.start), end: free.end }
    }

    fn take(&self, bytes: usize) -> Option<Span> {
        let start = self.top.try_update(Relaxed, Relaxed, |top| (top + bytes <= self.end).then_some(top + bytes));
        Some(Span::at(start.ok()?, bytes))
    }

    fn give_back(&self, unused: Span) {
        if self.top.compare_exchange(unused.end, unused.start, Relaxed, Relaxed).is_err() {
            // SAFETY: the worker took this memory and put no object in it.
            unsafe { fill(unused) };
        }
    }

    /// Cuts `bytes` from a worker's `chunk`, which is replaced when it runs out.
    #[inline(always)]
    fn allocate(&self, chunk: &mut Span, bytes: usize) -> Option<usize> {
        if bytes > chunk.len() {
            return self.allocate_slowly(chunk, bytes);
        }
        chunk.start += bytes;
        Some(chunk.start - bytes)
    }

    #[cold]
    fn allocate_slowly(&self, chunk: &mut Span, bytes: usize) -> Option<usize> {
        if bytes > MAX_CHUNKED_BYTES {
            return Some(self.take(bytes)?.start);
        }
        self.give_back(std::mem::take(chunk));
        *chunk = self.take(CHUNK_BYTES)?;
        self.allocate(chunk, bytes)
    }
}

/// The ranges that tell what a reference needs.
#[derive(Clone, Copy)]
struct Map {
    from: Span,
    eden: Span,
    /// Eden if its objects are to stay young, and otherwise empty.
    ageing: Span,
    to: Span,
    old: Span,
}

struct Shared<'a> {
    shapes: Shapes<'a>,
    map: Map,
    survivors: Destination,
    old: Destination,
}

/// A slot and the reference in it.
#[derive(Clone, Copy)]
struct Edge {
    slot: Slot,
    value: usize,
}

struct Scavenger<'a> {
    shared: &'a Shared<'a>,
    recent: Recent<'a>,
    map: Map,
    /// Where objects still go to the survivor space from. Empty once that is full.
    ageing: Span,
    survivor_chunk: Span,
    old_chunk: Span,
    stack: Stack,
    look_behind: LookBehind,
    findings: Findings,
}

#[derive(Default)]
struct Findings {
    tally: Tally,
    remembered: Remembered,
    has_overflowed: bool,
}

/// Empties eden and the survivor space, keeping up to `survivor_bytes` of eden's objects young. Large young objects
/// that are reachable are left marked.
///
/// # Safety
/// The world is stopped, the buffers are retired, and `state.remembered` has everything that mutators remembered.
pub(super) unsafe fn scavenge(
    state: &mut State,
    shapes: Shapes<'_>,
    roots: &mut dyn Roots,
    survivor_bytes: usize,
    pace: Pace,
) -> Tally {
    let (from, to) = state.young.sides();
    let eden = state.young.middle();
    let map =
        Map { from, eden, ageing: if survivor_bytes > 0 { eden } else { Span::default() }, to, old: state.old.span() };
    let survivors = Destination::new(Span::at(to.start, survivor_bytes.min(to.len())));
    let shared = Shared { shapes, map, survivors, old: Destination::new(state.old.free()) };

    let mut lead = Scavenger::new(&shared, pace);
    lead.push_remembered(std::mem::take(&mut state.remembered));
    roots.strong(&mut |slot| lead.visit_root(slot));
    let helped = Mutex::new(Findings::default());
    let start = || Scavenger::new(&shared, pace);
    let workers = trace(&mut lead, &mut state.crew, pace, start, |helper| helper.hand_over(&mut helped.lock()));
    let mut findings = helped.into_inner();
    lead.stack.has_overflowed |= findings.has_overflowed;
    while lead.stack.take_overflow() {
        lead.rescan(state.old.used().start, &state.large);
    }
    lead.hand_over(&mut findings);

    roots.weak(&mut |object| map.survivor(object));
    state.remembered = findings.remembered;
    state.young.set_survivors(Span { start: to.start, end: shared.survivors.top.into_inner() });
    state.old.extend_to(shared.old.top.into_inner());
    Tally { workers, ..findings.tally }
}

impl Map {
    /// Where an object is after the trace, if it is alive.
    fn survivor(self, object: ObjRef) -> Option<ObjRef> {
        // SAFETY: nothing has been freed yet, and the weak reference was valid when the collection began.
        let header = unsafe { object.header() }.load(Relaxed);
        if self.from.contains(object.address()) {
            ObjRef::from_address(forwarding_address(header)?)
        } else {
            (header as u8 & (YOUNG | MARKED) != YOUNG).then_some(object)
        }
    }
}

#[inline(always)]
fn forwarding_address(header: u64) -> Option<usize> {
    (header as u8 & FORWARDED != 0).then(|| header as usize - FORWARDED as usize)
}

/// Copies a whole object. Most are a few words, where two overlapping moves beat both a loop and a call.
///
/// # Safety
/// Both ranges are valid, and they do not overlap.
#[inline(always)]
unsafe fn copy_object(from: usize, to: usize, bytes: usize) {
    // SAFETY: each part lies within `bytes`.
    let part = |at: usize, length| unsafe { ((to + at) as *mut u8).copy_from_nonoverlapping((from + at) as _, length) };
    match bytes {
        16..=32 => [0, bytes - 16].into_iter().for_each(|at| part(at, 16)),
        33..=64 => [0, bytes - 32].into_iter().for_each(|at| part(at, 32)),
        _ => part(0, bytes),
    }
}

impl<'a> Scavenger<'a> {
    fn new(shared: &'a Shared<'a>, pace: Pace) -> Self {
        Self {
            shared,
            recent: Recent::new(shared.shapes),
            map: shared.map,
            ageing: shared.map.ageing,
            survivor_chunk: Span::default(),
            old_chunk: Span::default(),
            stack: Stack::new(pace),
            look_behind: LookBehind::default(),
            findings: Findings::default(),
        }
    }

    fn give_back_chunks(&mut self) {
        self.shared.survivors.give_back(std::mem::take(&mut self.survivor_chunk));
        self.shared.old.give_back(std::mem::take(&mut self.old_chunk));
    }

    fn hand_over(mut self, total: &mut Findings) {
        self.give_back_chunks();
        total.tally.objects += self.findings.tally.objects;
        total.tally.resurvived_bytes += self.findings.tally.resurvived_bytes;
        total.tally.sources += self.findings.tally.sources;
        total.remembered.absorb(&mut self.findings.remembered);
        total.has_overflowed |= self.stack.has_overflowed;
    }

    fn push_remembered(&mut self, remembered: Remembered) {
        self.stack.has_overflowed |= remembered.is_incomplete;
        self.findings.tally.sources += remembered.objects.len();
        for &object in remembered.objects.iter().rev() {
            // SAFETY: old objects stay where they are between full collections.
            let flags = unsafe { object.flags() };
            // The flag also weeds out objects that were listed twice.
            if flags.load(Relaxed) & UNLOGGED == 0 {
                flags.store(flags.load(Relaxed) | UNLOGGED, Relaxed);
                self.push_pieces(object);
            }
        }
    }

    fn push_pieces(&mut self, object: ObjRef) {
        // SAFETY: the object is old or large, so it is not being moved.
        unsafe { Piece::all(object) }.rev().for_each(|piece| self.stack.push(piece.item()));
    }

    fn visit_root(&mut self, slot: Slot) {
        self.findings.tally.sources += 1;
        // SAFETY: `Roots` gives valid slots.
        let value = unsafe { *slot };
        if !self.map.from.contains(value) {
            self.visit_unmoving(value);
        } else if let Some(next) = self.evacuate::<false>(Edge { slot, value }) {
            self.push(next);
        }
    }

    #[inline(always)]
    fn push(&mut self, edge: Edge) {
        prefetch_object(edge.value);
        self.stack.push(edge.slot as usize);
    }

    /// Queues whatever the reference in `slot` needs, and returns whether its object may stay young.
    #[inline(always)]
    fn visit(&mut self, slot: Slot) -> bool {
        // SAFETY: the slot lies in an object that this worker alone is scanning.
        self.classify(Edge { slot, value: unsafe { *slot } }, Self::push)
    }

    /// Calls `defer` if the edge leads to from-space, and returns whether its object may stay young.
    #[inline(always)]
    fn classify(&mut self, edge: Edge, defer: impl FnOnce(&mut Self, Edge)) -> bool {
        if !self.map.from.contains(edge.value) {
            return self.visit_unmoving(edge.value);
        }
        defer(self, edge);
        self.map.ageing.contains(edge.value)
    }

    #[inline(always)]
    fn visit_unmoving(&mut self, value: usize) -> bool {
        match ObjRef::from_address(value) {
            Some(object) if !self.map.old.contains(value) => self.map.to.contains(value) || self.visit_pinned(object),
            _ => false,
        }
    }

    #[inline(never)]
    fn visit_pinned(&mut self, object: ObjRef) -> bool {
        // SAFETY: a reference outside the moving spaces leads to a large or an immortal object.
        let flags = unsafe { object.flags() };
        let before = flags.load(Relaxed);
        if before & YOUNG == 0 {
            return false;
        }
        let stays_young = before & AGED == 0 && !self.map.ageing.is_empty();
        let marked = before | MARKED | if stays_young { 0 } else { UNLOGGED };
        if before & MARKED == 0 && flags.compare_exchange(before, marked, Relaxed, Relaxed).is_ok() {
            self.push_pieces(object);
        }
        stays_young
    }

    /// Points an edge at the copy of its object, which it makes if need be. The copy's first edge into from-space is
    /// returned and not pushed, which keeps memory out of the chain from one object to the next.
    #[inline(always)]
    fn evacuate<const SHARED: bool>(&mut self, edge: Edge) -> Option<Edge> {
        // SAFETY: a reference into from-space leads to an object, of which only the header ever changes, and this
        // worker alone holds the slot.
        unsafe {
            let object = ObjRef::new_unchecked(edge.value);
            let header = object.header().load(Relaxed);
            if let Some(copy) = forwarding_address(header) {
                *edge.slot = copy;
                None
            } else if let Some(shape) = self.recent.record(header) {
                self.copy::<SHARED>(edge.slot, object, header, shape)
            } else {
                let shape = self.recent.look_up(header);
                self.copy::<SHARED>(edge.slot, object, header, shape)
            }
        }
    }

    /// # Safety
    /// `slot` is this worker's, and refers to `object` in from-space, which had that header and has that shape.
    #[inline(always)]
    unsafe fn copy<const SHARED: bool>(
        &mut self,
        slot: Slot,
        object: ObjRef,
        header: u64,
        shape: Shape,
    ) -> Option<Edge> {
        let address = object.address();
        // Objects that were allocated together are usually reached together.
        prefetch_stream(address);
        // SAFETY: the caller's contract. `target` is `bytes` of this worker's own, in another space, and becomes an
        // object of the same shape, which is old if it has the flag.
        unsafe {
            let bytes = shape.bytes_of(object);
            let (target, flags) = self.place(address, bytes);
            copy_object(address, target, bytes);
            let forwarded = target as u64 | u64::from(FORWARDED);
            if !SHARED {
                object.header().store(forwarded, Relaxed);
            } else if let Err(winner) = object.header().compare_exchange(header, forwarded, Relaxed, Relaxed) {
                fill(Span::at(target, bytes));
                *slot = winner as usize - FORWARDED as usize;
                return None;
            }
            *slot = target;
            let copy = ObjRef::new_unchecked(target);
            copy.header().store(header | u64::from(flags), Relaxed);
            self.findings.tally.objects += 1;

            let (mut first, mut refers_to_young) = (None, false);
            // Reading the original does not wait for the stores above.
            shape.for_each_slot(
                object,
                #[inline(always)]
                |original| {
                    let edge = Edge { slot: (original as usize - address + target) as Slot, value: *original };
                    refers_to_young |= self.classify(edge, |this, edge| {
                        first.replace(edge).into_iter().for_each(|later| this.push(later))
                    });
                },
            );
            if flags != 0 && refers_to_young {
                self.findings.remembered.add(copy);
            }
            first
        }
    }

    /// Finds room for a copy of the object at `address`, and the flags that it will have there.
    #[inline(always)]
    fn place(&mut self, address: usize, bytes: usize) -> (usize, u8) {
        if self.ageing.contains(address) {
            match self.shared.survivors.allocate(&mut self.survivor_chunk, bytes) {
                Some(target) => return (target, 0),
                None => self.ageing = Span::default(),
            }
        }
        if !self.map.eden.contains(address) {
            self.findings.tally.resurvived_bytes += bytes;
        }
        let target = self.shared.old.allocate(&mut self.old_chunk, bytes);
        (target.expect("the old generation has addresses for every young object"), UNLOGGED)
    }

    /// Scans part of an object that is not being copied, and remembers it if it is old and still needs that.
    #[inline(never)]
    fn scan(&mut self, piece: Piece) {
        let object = piece.object;
        let mut refers_to_young = false;
        match piece.elements() {
            Some(elements) => refers_to_young = self.scan_cards(object, elements),
            None => piece.for_each_slot(self.shared.shapes, |slot| refers_to_young |= self.visit(slot)),
        }
        // SAFETY: pieces are made of live objects, and one with the flag is old.
        unsafe {
            if refers_to_young && object.flags().load(Relaxed) & UNLOGGED != 0 {
                self.findings.remembered.add(object);
            }
        }
    }

    /// Scans a piece's elements that are under dirty cards, and cleans the cards that lead to nothing young.
    fn scan_cards(&mut self, array: ObjRef, elements: Range<usize>) -> bool {
        let cards = elements.start >> CARD_SHIFT..elements.end.div_ceil(1 << CARD_SHIFT);
        let mut any_young = false;
        for group in cards.step_by(WORD).rev() {
            // SAFETY: cards run downwards and are padded to whole words, and a piece starts at a word of them.
            let mut dirty = unsafe { array.card(group + WORD - 1).as_ptr().cast::<u64>().read() };
            while dirty != 0 {
                let card = group + WORD - 1 - dirty.trailing_zeros() as usize / 8;
                dirty &= dirty - 1;
                let covered = card << CARD_SHIFT..elements.end.min((card + 1) << CARD_SHIFT);
                let young = element_slots(array, covered).fold(false, |young, slot| young | self.visit(slot));
                // SAFETY: as above.
                unsafe { array.card(card) }.store(u8::from(young), Relaxed);
                any_young |= young;
                self.findings.tally.sources += 1;
            }
        }
        any_young
    }

    /// Finds the work that was dropped, by scanning every object that has been reached or is old.
    #[cold]
    fn rescan(&mut self, old_start: usize, large: &LargeSpace) {
        self.give_back_chunks();
        let old = Span { start: old_start, end: self.shared.old.top.load(Relaxed) };
        let survivors = Span { start: self.map.to.start, end: self.shared.survivors.top.load(Relaxed) };
        // SAFETY: with the chunks given back both ranges are walkable, and later copies land beyond them. Listed
        // large objects are in use.
        unsafe {
            self.shared.shapes.walk(old, |object, _| self.rescan_object(object, true));
            self.shared.shapes.walk(survivors, |object, _| self.rescan_object(object, false));
            for large in large.objects() {
                let flags = large.object.flags().load(Relaxed);
                if flags & (YOUNG | MARKED) != YOUNG {
                    large.object.cards().set_bytes(1);
                    self.rescan_object(large.object, flags & YOUNG == 0);
                }
            }
        }
    }

    /// # Safety
    /// `object` is live and not in from-space.
    unsafe fn rescan_object(&mut self, object: ObjRef, is_old: bool) {
        // SAFETY: the caller's contract.
        unsafe {
            object.flags().fetch_or(if is_old { UNLOGGED } else { 0 }, Relaxed);
            for piece in Piece::all(object) {
                self.scan(piece);
                self.advance::<false>(usize::MAX);
            }
        }
    }
}

impl Tracer for Scavenger<'_> {
    fn stack(&mut self) -> &mut Stack {
        &mut self.stack
    }

    #[inline(never)]
    fn advance<const SHARED: bool>(&mut self, mut items: usize) {
        while items > 0
            && let Some(item) = self.stack.pop()
        {
            items -= 1;
            if let Some(piece) = Piece::from_item(item) {
                self.scan(piece);
                continue;
            }
            // SAFETY: any other item is a slot that refers to from-space, and this worker alone holds it.
            let mut edge = Edge { slot: item as Slot, value: unsafe { *(item as Slot) } };
            while let Some(next) = self.evacuate::<SHARED>(edge) {
                if items == 0 {
                    return self.push(next);
                }
                self.look_behind.follow(edge.value, next.value);
                (edge, items) = (next, items - 1);
            }
        }
    }
}
