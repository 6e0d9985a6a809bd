//! Applies the policy at the end of a collection: resizes the spaces, gives memory back, and answers waiting threads.
//!
//! Invariant: a thread is refused only by a full collection, and a refusal by the system just lowers the limit.

use std::sync::atomic::Ordering::Relaxed;

use super::Collection;
use super::crew::MAX_WORKERS;
use super::scavenge::CHUNK_BYTES;
use crate::heap::State;
use crate::mutator::{Answer, Wish};
use crate::object::{LARGE_OBJECT_BYTES, MARKED, WORD};
use crate::os::HUGE_PAGE;
use crate::space::{Eden, Extents, Span};
use crate::stress::RING_BYTES;
use crate::{Cause, Kind};

/// Addresses at the top of the old generation for the chunks that workers leave unfinished.
const SLACK_BYTES: usize = 2 * MAX_WORKERS * CHUNK_BYTES;

impl Collection<'_> {
    /// Bytes outside eden, with the large objects that are being prepared.
    pub(super) fn committed_bytes(&self) -> usize {
        self.state.retained_bytes() + self.heap.ordered_bytes.load(Relaxed)
    }

    /// What `committed_bytes` may reach: the maximum, or less if the old generation runs out of addresses first.
    pub(super) fn limit(&self) -> usize {
        let addresses = self.state.old.free().len().saturating_sub(SLACK_BYTES + self.state.young.survivors().len());
        self.state.policy.max_bytes().min(self.committed_bytes() + self.demand.large_bytes + addresses)
    }

    /// A heap starts with few addresses. When it first fills eden it gets more, which costs nothing if nothing is old.
    /// Returns whether that needs a full collection.
    pub(super) fn outgrow_first_addresses(&mut self) -> bool {
        let State { old, large, policy, eden, .. } = &mut *self.state;
        if self.report.cause != Cause::Allocation || !policy.has_outgrown(old.span().len(), large.bytes()) {
            return false;
        }
        let is_unused = old.used().is_empty() && !old.span().contains(eden.used().start);
        !(is_unused && old.resize(policy.old_capacities(0).0))
    }

    /// Tells the policy what is marked, and gets the addresses that the old generation will need.
    pub(super) fn grow_old(&mut self, small_bytes: usize) {
        let before = self.committed_bytes();
        let promised = self.heap.ordered_bytes.load(Relaxed) + self.demand.large_bytes;
        let (mut traced, mut untraced) = (0, promised.min(self.state.policy.max_bytes()));
        for large in self.state.large.objects() {
            // SAFETY: listed objects are in use.
            let (flags, shape) = unsafe { (large.object.flags().load(Relaxed), self.shapes.of(large.object)) };
            if flags & MARKED != 0 {
                *(if shape.has_refs() { &mut traced } else { &mut untraced }) += large.block.len();
            }
        }
        self.state.policy.marked(small_bytes + traced, untraced, before);

        let State { old, young, eden, policy, .. } = &mut *self.state;
        let (mut needed, mut wanted) = policy.old_capacities(traced + untraced);
        if self.report.cause != Cause::Allocation {
            // Nothing says that this heap will grow. Stress needs room for copies.
            let objects = if self.trial.is_some() { 16 * old.used().len() } else { 2 * small_bytes };
            needed = (objects + (traced + untraced) / 2 + policy.least_old_spare()).next_multiple_of(HUGE_PAGE);
            wanted = if policy.saves_addresses() { needed } else { 2 * needed };
        }
        let capacity = old.span().len();
        let is_denied = self.report.cause == Cause::SystemLimit;
        if !is_denied && (capacity >= needed || old.resize(wanted) || old.resize(needed)) {
            return;
        }
        // Addresses have run out. Objects need them more than eden and the cache do.
        policy.denied(capacity);
        young.resize(policy.eden_capacity());
        *eden = young.open_eden(0, 0);
        Extents::trim(&self.heap.extents, 0);
        while !is_denied && needed > capacity && !old.resize(needed) {
            needed = capacity + (needed - capacity) / 2 / HUGE_PAGE * HUGE_PAGE;
        }
    }

    /// Opens the next eden. The last one ended at `eden_end`, and went with `large_allocated` bytes of large objects.
    pub(super) fn reopen(&mut self, eden_end: usize, large_allocated: usize) {
        let is_full = self.report.kind == Kind::Full;
        if is_full {
            self.shrink_old();
        }
        let granted = self.answer_large_wishes();
        let (committed, limit) = (self.committed_bytes() + granted, self.limit());
        let has_waiters = self.demand.small_bytes > 0;
        let is_exhausted = is_full && self.state.policy.is_exhausted(committed, limit, has_waiters);
        let room = limit.saturating_sub(committed);
        let is_thrifty = is_full && matches!(self.report.cause, Cause::Explicit | Cause::SystemLimit);
        if is_thrifty {
            self.state.policy.stop_tenuring();
        }
        // Eden needs room for itself, for a copy of everything in it, and for the survivor space that stands idle.
        let young_bytes = self.open_eden(room / 5 * 2, eden_end, is_thrifty) / 2 * 5;
        self.answer_small_wishes(is_exhausted);

        let (eden_bytes, threshold) = (self.state.eden.size(), self.state.policy.full_threshold(limit));
        self.report.heap_bytes = (threshold.max(committed) + eden_bytes).min(limit.max(committed));
        // Large objects tend to be allocated at the rate at which they just were, and to fill as much of the next cycle.
        let (cached, spare) = match is_thrifty {
            true => (0, self.state.policy.min_bytes().saturating_sub(committed)),
            false => {
                let growth = threshold.saturating_sub(committed);
                let large_growth = self.state.policy.large_turnover.min(growth);
                (2 * large_allocated + large_growth + eden_bytes, growth - large_growth + eden_bytes)
            }
        };
        // What is kept for reuse must fit beside eden and all that it may turn into.
        let idle = room - young_bytes;
        let cached = Extents::trim(&self.heap.extents, granted + cached.min(idle)).saturating_sub(granted);
        if self.trial.is_none() {
            let spare = spare.min(idle.saturating_sub(cached));
            if self.state.old.holds_more_than(spare) {
                self.state.crew.cancel_prefaults();
                self.state.old.release_beyond(spare);
            }
            if self.state.old.uses_huge_pages() && self.has_spare_core() {
                let promoted = if is_full { 0 } else { self.report.promoted_bytes };
                let untouched = self.state.old.touch(self.state.policy.expected_promotion(promoted).min(spare));
                self.state.crew.prefault(untouched);
            }
        }
    }

    /// Whether the program is allocating, and leaves a core idle that could take its page faults.
    fn has_spare_core(&mut self) -> bool {
        self.report.cause == Cause::Allocation
            && self.demand.small_bytes > 0
            && self.demand.allocating < self.state.crew.size()
    }

    /// Gives up addresses where they are scarce.
    fn shrink_old(&mut self) {
        let old = &mut self.state.old;
        let least =
            (old.used().end - old.span().start + self.state.policy.least_old_spare()).next_multiple_of(HUGE_PAGE);
        let needed = self.state.policy.old_capacities(self.state.large.bytes() + self.demand.large_bytes).0;
        let kept = match self.report.cause {
            Cause::SystemLimit => least,
            _ if self.state.policy.saves_addresses() && self.trial.is_none() => needed.max(least),
            _ => return,
        };
        if kept < old.span().len() {
            old.resize(kept);
        }
    }

    /// Returns the bytes granted.
    fn answer_large_wishes(&mut self) -> usize {
        if self.demand.large_bytes == 0 {
            return 0;
        }
        let max_bytes = self.state.policy.max_bytes();
        let available = max_bytes.saturating_sub(self.committed_bytes() + self.state.policy.reserve(max_bytes));
        // A young collection would have become full if the wishes had come near the limit.
        let available = if self.report.kind == Kind::Full { available } else { usize::MAX };
        let mut granted = 0;
        self.roots.mutators(&mut |mutator| {
            if let Some(Wish { bytes: bytes @ LARGE_OBJECT_BYTES.., answer }) = &mut mutator.wish {
                *answer = if granted + *bytes <= available { Answer::Granted } else { Answer::Refused };
                granted += if *answer == Answer::Granted { *bytes } else { 0 };
            }
        });
        self.demand.large_bytes = granted;
        granted
    }

    fn answer_small_wishes(&mut self, is_exhausted: bool) {
        if self.demand.small_bytes == 0 {
            return;
        }
        let eden = &mut self.state.eden;
        let is_full = self.report.kind == Kind::Full;
        self.roots.mutators(&mut |mutator| {
            let Some(Wish { bytes: bytes @ ..LARGE_OBJECT_BYTES, .. }) = mutator.wish else { return };
            let answer = if is_exhausted || (is_full && bytes > eden.size()) {
                Answer::Refused
            } else if let Some(buffer) = eden.take(bytes, bytes) {
                mutator.set_buffer(buffer);
                Answer::Granted
            } else {
                Answer::Pending
            };
            mutator.wish = Some(Wish { bytes, answer });
        });
    }

    /// Returns how much memory eden may hold, which is at most `most`.
    fn open_eden(&mut self, most: usize, eden_end: usize, is_thrifty: bool) -> usize {
        let state = &mut *self.state;
        let nothing_is_young = state.young.survivors().is_empty() && state.large.young.is_empty();
        let (capacity, wanted) = (state.young.middle().len(), state.policy.eden_capacity());
        if nothing_is_young && (capacity < state.policy.eden_bytes() || capacity > 4 * wanted.max(HUGE_PAGE)) {
            state.crew.cancel_prefaults();
            state.young.resize(wanted);
        }

        let middle = state.young.middle();
        let fit = |bytes: usize| bytes.min(most).min(middle.len()) & !(WORD - 1);
        let (bytes, tenure_bytes) = match self.trial {
            Some(trial) => {
                let bytes = trial.eden_bytes + self.demand.small_bytes;
                (fit(bytes), trial.tenures.then_some(bytes))
            }
            None => (fit(state.policy.next_eden_bytes()), state.policy.tenure_step()),
        };
        let kept = fit(state.policy.kept_eden_bytes());
        let resident = if is_thrifty { kept.min(state.policy.min_bytes().max(HUGE_PAGE)) } else { kept };
        if self.trial.is_none() && state.young.holds_more_than(resident) {
            state.crew.cancel_prefaults();
            state.young.release_beyond(resident);
        }
        let is_big = state.policy.wants_huge_pages(bytes);
        if is_big || state.policy.wants_huge_pages(state.old.used().len() + tenure_bytes.unwrap_or(0)) {
            state.old.use_huge_pages();
        }
        if let Some(step) = tenure_bytes.filter(|_| nothing_is_young) {
            state.eden = Eden::new(Span::at(state.old.used().end, fit(step)));
            return kept.max(fit(step));
        }

        let (offset, untouched) = (eden_end.wrapping_sub(middle.start), state.young.untouched(bytes));
        let creeps = self.trial.is_some() && offset < RING_BYTES && offset + bytes <= middle.len();
        state.eden = state.young.open_eden(if creeps { offset } else { 0 }, bytes);
        if is_big {
            state.young.use_huge_pages();
            if self.has_spare_core() {
                self.state.crew.prefault(untouched);
            }
        }
        kept.max(bytes)
    }
}
