//! Decides how big eden is, whether survivors age, when to collect everything, and when to give up.
//!
//! It is arithmetic on what collections found, and touches no memory. It counts work and never reads a clock, so a
//! busy machine does not change how much memory a program takes.

use crate::os::{self, HUGE_PAGE};
use crate::{MIN_HEAP_BYTES, Options};

const MIB: usize = 1 << 20;
const ADDRESS_SPACE_BYTES: usize = 1 << 47;

/// Small enough to stay in cache, and big enough that an empty collection costs under 2% of filling it.
const MIN_EDEN_BYTES: usize = MIB;
/// How big eden may get for each thread that allocates, however little is old. Two threads' worth is always allowed.
const EDEN_BYTES_PER_THREAD: usize = 32 * MIB;
/// Beyond that it may grow to this fraction of what the last full collection left.
const LIVE_PER_EDEN: usize = 4;
const MAX_EDEN_BYTES: usize = 1024 * MIB;
/// Eden aims at this multiple of the bytes that a collection copies, which keeps copying near 3% of the run time.
const EDEN_PER_WORK: usize = 64;
/// An eden up to this size stays in a shared cache, which is worth copying a larger share of it.
const CACHED_EDEN_BYTES: usize = 4 * MIB;
const CACHED_EDEN_PER_WORK: usize = 16;
/// The bytes of copying that a root, a remembered object or a dirty card is worth.
const WORK_PER_SOURCE: usize = 32;
const MAX_EDEN_GROWTH: usize = 8;
/// Memory that eden no longer needs goes back once this multiple of it has been allocated: touching it again is dear.
const EDEN_PATIENCE: usize = 32;
/// When this much of a full-sized eden survives, copying it costs more than tenuring the dead with the living.
const TENURE_PERCENT: usize = 75;
/// A small eden makes short lives look long, so of that nearly all must survive.
const SAMPLE_PERCENT: usize = 97;
/// Tenuring goes in steps that are still in cache when they are walked.
const TENURE_STEP_BYTES: usize = 4 * MIB;
/// The most to tenure before checking, on the smallest eden, that objects still survive.
const MAX_TENURE_RUN_BYTES: usize = 64 * MIB;
/// How many collections skip ageing when it first proves useless.
const AGEING_PAUSE: u32 = 4;

/// A scavenge that copies this many objects may be copying what only dead old ones hold.
const SUSPECT_OBJECTS: usize = 16 << 10;
/// Looking for those may trace this fraction of what was copied, which takes about as long as the copying.
const COPIED_PER_TRACED: usize = 4;
const MAX_TRACED_OBJECTS: usize = 256 << 10;
const PRUNING_PAUSE: u32 = 4;

/// The least that the old generation may grow between full collections.
const MIN_GROWTH_BYTES: usize = 64 * MIB;
/// A heap that a full collection leaves with less than this fraction free is out of memory: going on would thrash.
const LIMIT_PER_RESERVE: usize = 16;
const MIN_RESERVE_BYTES: usize = 8 << 10;
/// Old objects that died are looked for once this multiple of the heap has been allocated, even if none is promoted.
const FIRST_PATIENCE: usize = 64;

/// What a scavenge that allocation caused found.
pub(crate) struct Survival {
    pub eden_bytes: usize,
    pub eden_survived: usize,
    pub aged_bytes: usize,
    pub aged_survived: usize,
    pub objects: usize,
    pub sources: usize,
    /// The threads that allocated, or the cores if those are fewer.
    pub threads: usize,
}

/// The most that objects may take. The default is looked up late, as that reads files.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MaxBytes {
    chosen: Option<usize>,
}

impl MaxBytes {
    pub fn new(chosen: Option<usize>) -> Self {
        Self { chosen: chosen.map(|bytes| bytes.clamp(MIN_HEAP_BYTES, ADDRESS_SPACE_BYTES)) }
    }

    pub fn get(self) -> usize {
        self.chosen.unwrap_or_else(|| os::default_max_bytes().max(MIN_HEAP_BYTES))
    }

    /// The maximum, or a bound that costs nothing to find.
    fn bound(self) -> usize {
        self.chosen.unwrap_or(ADDRESS_SPACE_BYTES)
    }
}

/// Puts off something that has not paid, for twice as many turns each time.
#[derive(Debug, Default)]
struct Backoff {
    wait: u32,
    last_wait: u32,
}

impl Backoff {
    const MAX_WAIT: u32 = 64;

    fn failed(&mut self, first_wait: u32) {
        self.last_wait = (2 * self.last_wait).clamp(first_wait, Self::MAX_WAIT);
        self.wait = self.last_wait;
    }

    /// Lets a turn pass, and returns whether it was one to try in.
    fn turn(&mut self) -> bool {
        let is_due = self.wait == 0;
        self.wait -= u32::from(!is_due);
        is_due
    }
}

#[derive(Debug)]
pub(crate) struct Policy {
    min_bytes: usize,
    max_bytes: MaxBytes,
    saves_addresses: bool,
    /// The most for eden, from what is known of the maximum and of the address space.
    eden_ceiling: usize,

    /// The size of eden that recent collections call for. It rises at once and decays slowly.
    demand: usize,
    threads: usize,
    /// The largest recent eden, and the bytes allocated since it was last that large.
    peak_eden: usize,
    allocated_since_peak: usize,
    ageing: Backoff,
    /// The last scavenge found more than a survivor space holds.
    is_overflowing: bool,
    /// The length of the current run of tenuring, or 0 if there is none, and what is left of it.
    tenure_run: usize,
    bytes_to_tenure: usize,
    /// How much of a small eden must survive for tenuring to start or go on.
    sample_percent: usize,
    /// A full collection found many objects dead, so eden is growing to its cap to see whether they can die in it.
    is_probing: bool,
    probing: Backoff,
    /// How many objects the next scavenge may trace first, to find dead old ones.
    pruning_budget: Option<usize>,
    largest_pruning_budget: usize,
    pruning: Backoff,

    live_bytes: usize,
    /// The bytes of old large objects that the last full collection freed.
    pub large_turnover: usize,
    /// The retained bytes at which the next full collection is due, if the limit allows.
    growth_target: usize,
    /// What must be free after a full collection, if it has been lowered to let a program report its failure.
    lowered_reserve: Option<usize>,
    allocated_since_full: usize,
    patience: usize,
}

impl Policy {
    pub fn new(options: &Options) -> Self {
        let max_bytes = MaxBytes::new(options.max_bytes);
        let min_bytes = options.min_bytes.map_or(0, |bytes| bytes.min(max_bytes.get()));
        Self {
            min_bytes,
            max_bytes,
            saves_addresses: os::address_space_is_limited(),
            eden_ceiling: MAX_EDEN_BYTES,
            demand: 0,
            threads: 1,
            peak_eden: 0,
            allocated_since_peak: 0,
            ageing: Backoff::default(),
            is_overflowing: false,
            tenure_run: 0,
            bytes_to_tenure: 0,
            sample_percent: SAMPLE_PERCENT,
            is_probing: false,
            probing: Backoff::default(),
            pruning_budget: None,
            largest_pruning_budget: 0,
            pruning: Backoff::default(),
            live_bytes: 0,
            large_turnover: 0,
            growth_target: min_bytes.max(MIN_GROWTH_BYTES),
            lowered_reserve: None,
            allocated_since_full: 0,
            patience: FIRST_PATIENCE,
        }
    }

    pub fn max_bytes(&self) -> usize {
        self.max_bytes.get()
    }

    pub fn min_bytes(&self) -> usize {
        self.min_bytes
    }

    pub fn saves_addresses(&self) -> bool {
        self.saves_addresses
    }

    /// The system refused addresses when the old generation had `old_capacity`.
    pub fn denied(&mut self, old_capacity: usize) {
        self.saves_addresses = true;
        self.eden_ceiling = (old_capacity / 16).clamp(MIN_EDEN_BYTES, MAX_EDEN_BYTES);
    }

    fn max_eden_bytes(&self) -> usize {
        let wanted = (self.threads.max(2) * EDEN_BYTES_PER_THREAD).max(self.live_bytes / LIVE_PER_EDEN);
        wanted.max(self.min_bytes / 4).min(self.eden_ceiling).min(self.max_bytes.bound() / 4)
    }

    /// The size of eden, if there is room.
    pub fn eden_bytes(&self) -> usize {
        // Powers of two keep it from changing, and giving memory back, at every collection.
        self.demand.max(self.min_bytes / 4).max(MIN_EDEN_BYTES).next_power_of_two().min(self.max_eden_bytes())
    }

    /// The addresses to reserve for eden. Most heaps never need many, and the rest should seldom have to ask again.
    pub fn eden_capacity(&self) -> usize {
        let is_modest = self.saves_addresses || self.kept_eden_bytes() <= HUGE_PAGE;
        if is_modest { self.eden_bytes() } else { self.max_eden_bytes().next_power_of_two() }
    }

    /// The spare addresses that the old generation needs to go on at all.
    pub fn least_old_spare(&self) -> usize {
        self.capped(3 * self.eden_bytes() + 3 * MIB)
    }

    /// The addresses that the old generation needs to reach the next full collection, and how many to ask for if it
    /// has fewer. Growing may move it, which costs a pass over every object.
    pub fn old_capacities(&self, large_bytes: usize) -> (usize, usize) {
        let eden_bytes = if self.saves_addresses { self.eden_bytes() } else { self.max_eden_bytes() };
        let needed = self.growth_target.saturating_sub(large_bytes) + 3 * eden_bytes;
        (self.capped(needed), self.capped(if self.saves_addresses { needed } else { 8 * needed }))
    }

    /// Whether an old generation of this capacity holds back a program that allocates, when it need not.
    pub fn has_outgrown(&self, old_capacity: usize, large_bytes: usize) -> bool {
        !self.saves_addresses && old_capacity < self.old_capacities(large_bytes).0 / 2
    }

    fn capped(&self, capacity: usize) -> usize {
        // Twice the maximum, as stress keeps two copies of everything.
        capacity.min(2 * self.max_bytes.bound() + HUGE_PAGE).next_multiple_of(HUGE_PAGE)
    }

    /// Huge pages make faults and misses rarer, but each costs 2 MiB and about 100 µs.
    pub fn wants_huge_pages(&self, bytes: usize) -> bool {
        bytes >= 2 * HUGE_PAGE && self.max_bytes() >= 32 * HUGE_PAGE
    }

    /// Whether the next scavenge should keep eden's survivors young.
    pub fn ages(&self) -> bool {
        self.ageing.wait == 0 && !self.is_overflowing
    }

    /// How much to allocate straight into the old generation next, if anything.
    pub fn tenure_step(&self) -> Option<usize> {
        (self.bytes_to_tenure > 0).then(|| self.bytes_to_tenure.min(TENURE_STEP_BYTES))
    }

    /// How much to allocate before the next scavenge.
    pub fn next_eden_bytes(&self) -> usize {
        if self.tenure_run > 0 { self.eden_bytes().min(MIN_EDEN_BYTES) } else { self.eden_bytes() }
    }

    /// How much of eden's memory is worth keeping.
    pub fn kept_eden_bytes(&self) -> usize {
        self.peak_eden.max(self.eden_bytes())
    }

    /// How much of the old generation the program is about to fill, if it goes on promoting `promoted` bytes a cycle.
    pub fn expected_promotion(&self, promoted: usize) -> usize {
        if self.tenure_run > 0 { self.tenure_run.min(8 * TENURE_STEP_BYTES) } else { promoted.min(self.eden_bytes()) }
    }

    pub fn allocated(&mut self, bytes: usize) {
        self.allocated_since_full += bytes;
        self.allocated_since_peak += bytes;
        if self.next_eden_bytes() >= self.peak_eden || self.allocated_since_peak > EDEN_PATIENCE * self.peak_eden {
            (self.peak_eden, self.allocated_since_peak) = (self.next_eden_bytes(), 0);
        }
    }

    pub fn tenured(&mut self, bytes: usize) {
        self.bytes_to_tenure = self.bytes_to_tenure.saturating_sub(bytes.next_multiple_of(MIB).max(MIB));
    }

    pub fn stop_tenuring(&mut self) {
        (self.tenure_run, self.bytes_to_tenure, self.sample_percent) = (0, 0, SAMPLE_PERCENT);
    }

    pub fn pruning_budget(&mut self) -> Option<usize> {
        // A much larger budget is a new question, and can come only a few times.
        let budget = self.pruning_budget.take()?;
        let is_due = self.pruning.turn() || budget / COPIED_PER_TRACED > self.largest_pruning_budget;
        is_due.then(|| {
            self.largest_pruning_budget = budget.max(self.largest_pruning_budget);
            budget
        })
    }

    /// `traced` is the number of live objects, where dead old ones were found too.
    pub fn pruned(&mut self, traced: Option<usize>) {
        match traced {
            Some(traced) => {
                self.pruning = Backoff::default();
                self.pruning_budget = Some((2 * traced).min(MAX_TRACED_OBJECTS));
            }
            None => self.pruning.failed(PRUNING_PAUSE),
        }
    }

    pub fn scavenged(&mut self, found: &Survival) {
        if found.objects >= SUSPECT_OBJECTS {
            let budget = (found.objects / COPIED_PER_TRACED).min(MAX_TRACED_OBJECTS);
            self.pruning_budget = self.pruning_budget.max(Some(budget));
        }
        let eden_before = self.eden_bytes();
        self.threads = found.threads;
        self.eden_ceiling = self.eden_ceiling.min(self.max_bytes() / 4);

        self.ageing.turn();
        self.is_overflowing = found.eden_survived > found.eden_bytes / 2;
        if found.aged_survived > found.aged_bytes / 4 * 3 && found.aged_survived > found.eden_bytes / 32 {
            self.ageing.failed(AGEING_PAUSE);
        } else if found.aged_bytes > 0 {
            self.ageing = Backoff::default();
        }

        // An eden that large objects used up says little.
        let percent = 100 * found.eden_survived / found.eden_bytes.max(self.next_eden_bytes() / 2);
        let is_full_sized = found.eden_bytes > self.max_eden_bytes() / 2;
        let mostly_survived = percent >= if is_full_sized { TENURE_PERCENT } else { self.sample_percent };
        if mostly_survived && (is_full_sized || !self.is_probing) {
            if is_full_sized {
                self.sample_percent = SAMPLE_PERCENT * percent.min(100) / 100;
            }
            if std::mem::take(&mut self.is_probing) {
                self.probing.failed(2);
            }
            self.tenure_run = (2 * self.tenure_run).clamp(2 * MIN_EDEN_BYTES, MAX_TENURE_RUN_BYTES);
            self.bytes_to_tenure = self.tenure_run;
            return;
        }
        if !mostly_survived && std::mem::take(&mut self.is_probing) {
            self.probing = Backoff::default();
        }
        self.stop_tenuring();
        let work = found.eden_survived + found.aged_survived + found.sources * WORK_PER_SOURCE;
        let most = if work * CACHED_EDEN_PER_WORK <= CACHED_EDEN_BYTES { CACHED_EDEN_BYTES } else { usize::MAX };
        let demand = (work * EDEN_PER_WORK).min(most).min(eden_before * MAX_EDEN_GROWTH).max(self.demand / 4 * 3);
        self.demand = demand.min(self.max_eden_bytes());
    }

    /// What must stay free below `limit`.
    pub fn reserve(&self, limit: usize) -> usize {
        self.lowered_reserve.unwrap_or(limit / LIMIT_PER_RESERVE)
    }

    /// The retained bytes at which a full collection is due. At least half of the reserve is allocated between two.
    pub fn full_threshold(&self, limit: usize) -> usize {
        self.growth_target.min(limit.saturating_sub(self.reserve(limit) / 2))
    }

    pub fn is_full_due(&self, retained: usize, limit: usize) -> bool {
        let may_be_stale =
            retained > self.min_bytes.max(MIN_GROWTH_BYTES / 2) && self.allocated_since_full / self.patience > retained;
        may_be_stale || retained > self.full_threshold(limit)
    }

    /// Takes in what a full collection found: `traced` and `untraced` live bytes, out of `before`.
    pub fn marked(&mut self, traced: usize, untraced: usize, before: usize) {
        let live = traced + untraced;
        let was_in_vain = self.allocated_since_full / self.patience > before && live > before / 2;
        self.patience = if was_in_vain { self.patience.saturating_mul(4) } else { FIRST_PATIENCE };
        self.allocated_since_full = 0;
        let mostly_died = before.saturating_sub(live) > before.saturating_sub(self.live_bytes) / 2;
        if self.tenure_run > 0 && mostly_died && self.probing.turn() {
            self.is_probing = true;
            self.stop_tenuring();
        }
        self.live_bytes = live;
        // The next one costs as much as is traced, so that is what buys room to grow.
        self.growth_target = self.min_bytes.max(live + MIN_GROWTH_BYTES.max(traced + untraced / 4));
    }

    /// Whether waiting allocations must fail, after a full collection. Each failure lowers the reserve, so that the
    /// program can handle it, and the reserve comes back once the program has let go of something.
    pub fn is_exhausted(&mut self, retained: usize, limit: usize, has_waiters: bool) -> bool {
        let free = limit.saturating_sub(retained);
        if free >= limit / LIMIT_PER_RESERVE {
            self.lowered_reserve = None;
        }
        let is_exhausted = has_waiters && free < self.reserve(limit);
        if is_exhausted {
            self.lowered_reserve = Some((free / 2).max(MIN_RESERVE_BYTES));
        }
        is_exhausted
    }
}
