//! A collection from start to finish.
//!
//! 1. Take each mutator's buffer and remembered objects, and note what it waits for.
//! 2. Empty eden, by [`scavenge`] or by [`tenure`].
//! 3. If a full collection is due: promote what is still young, [`mark`], grow the old generation, and [`compact`].
//! 4. Open a new eden, give back memory, and answer the waiting mutators.
//!
//! Invariant: eden is always less than half of the room that is left, so that all of it can be promoted. A full
//! collection therefore deals with one space only, at the price of handling young survivors twice.

mod compact;
mod crew;
mod mark;
mod prefetch;
mod prune;
mod scavenge;
mod sizing;
mod tenure;
mod work;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use compact::Target;
pub(crate) use crew::Crew;
pub(crate) use work::Pace;

use crate::heap::State;
use crate::mutator::Remembered;
use crate::object::LARGE_OBJECT_BYTES;
use crate::policy::Survival;
use crate::shape::Shapes;
use crate::space::{Eden, Span, YoungSpace};
use crate::stress::{RING_BYTES, Trial, poison};
use crate::{Cause, Heap, Kind, Report, Request, Roots};

/// A full collection may leave this fraction of the live bytes dead, to avoid moving what lies below them.
const LIVE_PER_DEAD: usize = 32;
/// Where space matters more, it may still leave this many bytes for each [`THOROUGH_LIVE_BYTES`], so that one dead
/// object at the bottom does not move gigabytes.
const THOROUGH_DEAD_BYTES: usize = 64 << 10;
const THOROUGH_LIVE_BYTES: usize = 64 << 20;

struct Collection<'a> {
    heap: &'a Heap,
    state: &'a mut State,
    shapes: Shapes<'a>,
    roots: &'a mut dyn Roots,
    trial: Option<Trial>,
    pace: Pace,
    demand: Demand,
    report: Report,
}

/// What the mutators were doing when the world stopped.
#[derive(Default)]
struct Demand {
    mutators: usize,
    allocating: usize,
    /// Bytes that they wait for.
    small_bytes: usize,
    large_bytes: usize,
}

impl Heap {
    /// Whether a collection since `request` was made has dealt with it, so that there is no need to stop the world.
    pub fn is_answered(&self, request: &Request) -> bool {
        request.collections.is_some_and(|then| then != self.collections())
    }

    /// Collects, unless the request [is answered](Self::is_answered).
    ///
    /// # Safety
    /// No other thread touches an object or a mutator meanwhile, but for the sync words of pinned objects and their
    /// contents that are not references. `roots` gives every mutator and every reference that will be used again.
    /// Every object is initialised, and every store of a reference has had its barrier.
    ///
    /// # Panics
    /// If verification finds a fault.
    pub unsafe fn collect(&self, request: Request, roots: &mut dyn Roots) -> Option<Report> {
        let started = Instant::now();
        let state = &mut *self.state.lock();
        if self.is_answered(&request) {
            return None;
        }
        let used_bytes = state.used_bytes();
        let trial = state.stressor.as_mut().map(|stressor| stressor.next_trial(used_bytes));
        let report = Report {
            kind: if trial.is_some_and(|trial| trial.is_full) { Kind::Full } else { request.kind },
            cause: request.cause,
            before_bytes: 0,
            after_bytes: 0,
            heap_bytes: 0,
            promoted_bytes: 0,
            objects_moved: 0,
            workers: 1,
            pause: Duration::ZERO,
        };
        let (shapes, pace) = (self.shapes.shapes(), trial.map_or_else(Pace::default, |trial| trial.pace));
        let collection =
            Collection { heap: self, state, shapes, roots, trial, pace, demand: Demand::default(), report };
        let report = collection.run();
        self.collections.fetch_add(1, Relaxed);
        Some(Report { pause: started.elapsed(), ..report })
    }
}

// Every unsafe block below rests on the contract of `Heap::collect`, which alone makes a `Collection`.
impl Collection<'_> {
    fn run(mut self) -> Report {
        self.gather();
        self.report.before_bytes = self.state.used_bytes();
        self.verify("before");
        if self.trial.is_some_and(|trial| trial.loses_remembered) {
            self.state.remembered = Remembered { objects: Vec::new(), is_incomplete: true };
        }

        if self.outgrow_first_addresses() {
            self.report.kind = Kind::Full;
        }
        let eden = self.state.eden.used();
        let large_allocated = self.state.large.young.iter().map(|large| large.block.len()).sum::<usize>();
        self.state.policy.allocated(eden.len() + large_allocated);
        if eden.start == self.state.old.used().end && self.state.old.span().contains(eden.start) {
            self.tenure();
        } else {
            self.scavenge_eden();
        }
        let wanted = self.committed_bytes() + self.demand.large_bytes;
        let limit = self.limit();
        // The next eden must hold at least one wish.
        let is_cramped = wanted + 3 * self.demand.small_bytes.min(LARGE_OBJECT_BYTES) > limit;
        if self.report.kind == Kind::Full || is_cramped || self.state.policy.is_full_due(wanted, limit) {
            self.collect_everything();
        }

        self.verify("after");
        self.report.after_bytes = self.state.used_bytes();
        self.reopen(eden.end, large_allocated);
        self.report
    }

    fn gather(&mut self) {
        let Self { state, demand, .. } = self;
        self.roots.mutators(&mut |mutator| {
            demand.mutators += 1;
            demand.allocating += usize::from(mutator.limit != 0 || mutator.wish.is_some());
            match mutator.wish.map_or(0, |wish| wish.bytes) {
                bytes @ ..LARGE_OBJECT_BYTES => demand.small_bytes += bytes,
                bytes => demand.large_bytes += bytes,
            }
            state.eden.take_back(mutator);
            mutator.buffer_bytes /= 4;
            state.remembered.absorb(&mut mutator.remembered);
        });
    }

    fn verify(&mut self, when: &str) {
        // SAFETY: the world is stopped and the buffers are retired.
        let verdict = self.heap.verifies.then(|| unsafe { self.heap.find_fault(self.state, self.roots) });
        if let Some(Err(fault)) = verdict {
            panic!("heap verification failed {when} collection {}: {fault}", self.heap.collections() + 1);
        }
    }

    fn tenure(&mut self) {
        let bytes = self.state.eden.used().len();
        // SAFETY: `gather` has run, and the caller has checked where eden lies.
        unsafe { tenure::tenure(self.state, self.shapes) };
        self.state.policy.tenured(bytes);
        self.report.promoted_bytes += bytes;
        self.finish_young(false);
    }

    fn scavenge_eden(&mut self) {
        let State { eden, young, old, policy, .. } = &*self.state;
        // The young generation can be remapped only while it is empty.
        let can_age = self.report.kind == Kind::Young && policy.eden_bytes() <= young.middle().len();
        let ages =
            can_age && self.trial.map_or(self.report.cause == Cause::Explicit || policy.ages(), |trial| trial.ages);
        let (eden_bytes, aged_bytes, old_bytes) = (eden.used().len(), young.survivors().len(), old.used().len());
        let survivor_bytes = if ages { YoungSpace::survivor_limit(eden.size()).max(scavenge::CHUNK_BYTES) } else { 0 };
        let traced = self.prune();
        let tally = self.scavenge(survivor_bytes);
        if self.report.cause == Cause::Allocation {
            let copied = self.state.young.survivors().len() + self.state.old.used().len() - old_bytes;
            let threads = self.demand.allocating;
            self.state.policy.scavenged(&Survival {
                eden_bytes,
                eden_survived: copied - tally.resurvived_bytes,
                aged_bytes,
                aged_survived: tally.resurvived_bytes,
                objects: tally.objects,
                sources: tally.sources + self.demand.mutators + traced,
                threads: if threads > 2 { threads.min(self.state.crew.size()) } else { threads },
            });
        }
    }

    /// Returns how many objects it traced, if that paid.
    fn prune(&mut self) -> usize {
        let State { remembered, policy, .. } = &mut *self.state;
        if remembered.objects.is_empty() {
            return 0;
        }
        let Some(budget) = self.trial.map_or_else(|| policy.pruning_budget(), |trial| trial.pruning_budget) else {
            return 0;
        };
        // SAFETY: `gather` has run.
        let traced = unsafe { prune::prune(&remembered.objects, self.shapes, self.roots, budget) };
        policy.pruned(traced);
        traced.unwrap_or(0)
    }

    fn scavenge(&mut self, survivor_bytes: usize) -> scavenge::Tally {
        let vacated = [self.state.eden.used(), self.state.young.survivors()];
        let old_bytes = self.state.old.used().len();
        // SAFETY: `gather` has run.
        let tally = unsafe { scavenge::scavenge(self.state, self.shapes, self.roots, survivor_bytes, self.pace) };
        if self.trial.is_some() {
            // SAFETY: everything live has been copied out.
            vacated.into_iter().for_each(|span| unsafe { poison(span) });
        }
        self.report.promoted_bytes += self.state.old.used().len() - old_bytes;
        self.count(tally.objects, tally.workers);
        self.finish_young(survivor_bytes > 0);
        tally
    }

    fn finish_young(&mut self, ages: bool) {
        self.state.eden = Eden::new(Span::at(self.state.young.middle().start, 0));
        let (heap, poisons) = (self.heap, self.trial.is_some());
        self.report.promoted_bytes += self.state.large.sweep_young(ages, |block| heap.free_large(block, poisons));
    }

    fn count(&mut self, objects_moved: usize, workers: usize) {
        self.report.objects_moved += objects_moved;
        self.report.workers = self.report.workers.max(workers);
    }

    fn collect_everything(&mut self) {
        self.report.kind = Kind::Full;
        self.state.crew.cancel_prefaults();
        let State { young, large, remembered, .. } = &*self.state;
        if !young.survivors().is_empty()
            || !large.young.is_empty()
            || !remembered.objects.is_empty()
            || remembered.is_incomplete
        {
            self.scavenge(0);
        }
        // SAFETY: the world is stopped, and everything has just been promoted.
        let marked = unsafe { mark::mark(self.state, self.shapes, self.roots, self.pace) };
        let marked_span = self.state.old.span();
        self.grow_old(marked.live_bytes);

        let source = self.state.old.used();
        let target = self.target(marked.live_bytes);
        // SAFETY: nothing has changed since marking but the place of the old generation.
        let compacted =
            unsafe { compact::compact(self.state, self.shapes, self.roots, marked_span, target, self.pace) };
        self.count(compacted.objects_moved, compacted.workers.max(marked.workers));
        let (heap, poisons) = (self.heap, self.trial.is_some());
        let large_bytes = self.state.large.bytes();
        self.state.large.sweep_old(|block| heap.free_large(block, poisons));
        self.state.policy.large_turnover = large_bytes - self.state.large.bytes();
        if poisons {
            let used = self.state.old.used();
            let start = if used.start > source.start { source.start } else { source.start.max(used.end) };
            // SAFETY: the objects now lie wholly above that range or wholly below it.
            unsafe { poison(Span { start, end: source.end }) };
        }
    }

    fn target(&self, live_bytes: usize) -> Target {
        let (whole, used) = (self.state.old.span(), self.state.old.used());
        if self.trial.is_some_and(|trial| trial.moves_everything) {
            let has_room_above = self.state.old.free().len() > 3 * live_bytes + whole.len() / 2;
            if used.start - whole.start < live_bytes.max(RING_BYTES) && has_room_above {
                return Target::Offset(used.end - whole.start);
            }
        }
        let is_routine = matches!(self.report.cause, Cause::Allocation | Cause::Stress);
        let has_room = self.committed_bytes() + self.demand.large_bytes < self.limit() / 4 * 3;
        let thorough = live_bytes / THOROUGH_LIVE_BYTES * THOROUGH_DEAD_BYTES;
        Target::Bottom { dead_bytes: if is_routine && has_room { live_bytes / LIVE_PER_DEAD } else { thorough } }
    }
}

impl Heap {
    fn free_large(&self, block: Span, poisons: bool) {
        if poisons {
            // SAFETY: the object is dead.
            unsafe { poison(block) };
        }
        self.extents.lock().give(block);
    }
}
