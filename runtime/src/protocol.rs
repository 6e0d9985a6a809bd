//! The state machine that stops and releases threads. It knows nothing of stacks, signals or code.
//!
//! Invariant: a running thread is on the *roster*, or the one requester whose turn it is awaits it.
//!
//! A stop takes the whole roster and leaves it closed. Threads on it that are in a safe region are merely struck off;
//! the others are armed and awaited. To run again a thread puts itself back. So a stop costs nothing for a thread that
//! has not run since the stop before, whether it sleeps or is still waiting for a core, and a release touches no
//! thread. HotSpot visits every thread at both ends instead, from a VM thread that has to be woken first.
//!
//! | From                  | Who       | When           | To                  | Ordering                                 |
//! |-----------------------|-----------|----------------|---------------------|------------------------------------------|
//! | running, listed       | owner     | it may block   | listed              | Release: publishes its frames            |
//! | listed                | owner     | it comes back  | running, listed     | Acquire: sees what a handshake did       |
//! | listed                | requester | a stop begins  | unlisted            | Acquire: sees its frames                 |
//! | running, listed       | requester | a stop begins  | running (awaited)   | Release: publishes the count; then arms  |
//! | any                   | requester | a handshake    | the same, held      | as the two rows above                    |
//! | running, and awaited  | owner     | it polls       | not running         | then counts itself in, with AcqRel       |
//! | unlisted              | owner     | roster is open | listed              | Acquire on the roster: sees moved roots  |
//! | held                  | requester | handshake ends | not held            | Release; wakes the owner                 |
//!
//! Each edge is one atomic update of the state word, so a return that races with a stop has one winner.
//!
//! Two such updates would be most of a short call from a host, so a thread that makes many becomes *resident*. Its word
//! then says that it runs, and it comes and goes by storing `is_out` and looking whether the word has changed. A requester
//! changes the word, fences every thread of the process, and reads `is_out`: so the requester sees the store, or the owner
//! sees the change. Whichever of them then ends the residence accounts for the thread.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use crate::sync::{
    AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Futex, current_core, fence, heavy_fence, light_fence,
    spin_until, yield_now,
};

// The bits of `Member::state`.
const RUNNING: u32 = 1;
const LISTED: u32 = 2;
const HELD: u32 = 4;
const SLEEPS_WHILE_HELD: u32 = 8;
/// Only beside `RUNNING`, and cleared with it.
const RESIDENT: u32 = 16;
const UNDISTURBED_RESIDENT: u32 = RUNNING | LISTED | RESIDENT;

fn is_awaited(state: u32) -> bool {
    state & RUNNING != 0 && state | RESIDENT != UNDISTURBED_RESIDENT
}

/// The stack limit of an armed thread, which every stack pointer is below.
const TRIPPED: usize = usize::MAX;
/// The roster while the world is stopped.
const CLOSED: *mut Member = ptr::dangling_mut();

// `Rendezvous::awaited` counts in steps of two above a flag, and so does `Rendezvous::gate`.
const STEP: u32 = 2;
const SLEEPING: u32 = 1;

// The values of `Rendezvous::answer`.
const NO_ANSWER: u32 = 0;
const ALL_ARRIVED: u32 = 1;
const JOB_DONE: u32 = 2;

/// How long a requester spins for threads that each have a core: a few faults' time.
const ARRIVAL_SPIN: Duration = Duration::from_micros(10);
/// How long a parked thread spins for the release: about what a sleep and a wake would cost.
const RELEASE_SPIN: Duration = Duration::from_micros(20);
/// How long the thread that ran a job waits for its requester to wake.
const RETURN_SPIN: Duration = Duration::from_micros(50);

/// One thread's part of the protocol.
#[repr(C)]
pub struct Member {
    /// The poll page's address, or null when armed.
    pub poll_word: AtomicUsize,
    /// `real_stack_limit`, or `TRIPPED` when armed.
    pub stack_limit: AtomicUsize,
    state: Futex,
    /// Whether it is in a safe region. Only the owner writes it.
    is_out: AtomicBool,
    /// The front end's sticky requests.
    requests: AtomicU32,
    /// The next on the roster.
    next: AtomicPtr<Member>,
    /// The core that it last resumed on. Only a hint.
    core: AtomicU64,
    pub poll_page: usize,
    pub real_stack_limit: usize,
}

impl Member {
    /// A thread in a safe region.
    pub fn new(poll_page: usize, real_stack_limit: usize) -> Self {
        Self {
            poll_word: AtomicUsize::new(poll_page),
            stack_limit: AtomicUsize::new(real_stack_limit),
            state: Futex::default(),
            is_out: AtomicBool::new(true),
            requests: AtomicU32::new(0),
            next: AtomicPtr::new(ptr::null_mut()),
            core: AtomicU64::new(0),
            poll_page,
            real_stack_limit,
        }
    }

    /// Reads the limit and not the poll word, which a stop by page protection leaves alone.
    #[inline]
    pub fn is_armed(&self) -> bool {
        self.stack_limit.load(Relaxed) == TRIPPED
    }

    pub fn is_running(&self) -> bool {
        self.state.load(Relaxed) & RUNNING != 0 && !self.is_out.load(Relaxed)
    }

    pub fn is_awaited(&self) -> bool {
        is_awaited(self.state.load(Relaxed))
    }

    /// For the owner, while it runs. It stays resident until an operation asks for it.
    ///
    /// # Safety
    /// [`heavy_fence`] works in this process.
    pub unsafe fn become_resident(&self) {
        _ = self.state.compare_exchange(RUNNING | LISTED, UNDISTURBED_RESIDENT, Relaxed, Relaxed);
    }

    /// For the owner. Returns whether that was all it had to do.
    #[inline]
    fn announce(&self, is_out: bool) -> bool {
        self.is_out.store(is_out, Release);
        light_fence();
        self.state.load(Relaxed) == UNDISTURBED_RESIDENT
    }

    /// Clears `RUNNING`, and returns whether the caller must account for an awaited thread.
    #[inline]
    fn stop_running(&self) -> bool {
        is_awaited(self.state.fetch_and(!(RUNNING | RESIDENT), AcqRel))
    }

    /// For a requester that has asked for a resident, and fenced. Returns whether the thread need not be awaited.
    fn evict(&self) -> bool {
        // If it has come back since, it has seen the change and does not run.
        self.is_out.load(Acquire) && self.stop_running()
    }

    #[inline]
    pub fn requests(&self) -> u32 {
        self.requests.load(Acquire)
    }

    pub fn request(&self, bits: u32) {
        self.requests.fetch_or(bits, Release);
        self.arm(Arming::PollWord);
    }

    /// For the owner. Returns which of `bits` were set.
    pub fn clear_requests(&self, bits: u32) -> u32 {
        let before = self.requests.fetch_and(!bits, Acquire);
        self.disarm();
        before & bits
    }

    /// Follows the write of its reason. The fence pairs with `disarm`'s: either that sees the reason, or these stores
    /// come after its own.
    fn arm(&self, arming: Arming) {
        fence(SeqCst);
        if arming == Arming::PollWord {
            self.poll_word.store(0, Relaxed);
        }
        self.stack_limit.store(TRIPPED, Relaxed);
    }

    /// Only the owner disarms, and only if no reason is left.
    fn disarm(&self) {
        self.poll_word.store(self.poll_page, Relaxed);
        self.stack_limit.store(self.real_stack_limit, Relaxed);
        fence(SeqCst);
        if self.is_awaited() || self.requests.load(Relaxed) != 0 {
            self.arm(Arming::PollWord);
        }
    }
}

/// How a stop reaches compiled polls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arming {
    PollWord,
    /// The caller protects the poll page.
    Page,
}

/// An operation, with the release that ends it.
pub type Job<'a> = &'a mut (dyn FnMut() + Send);

/// Where the threads of one runtime meet. Requesters must take turns.
pub struct Rendezvous {
    /// A stack of the threads that have run since the last stop, or `CLOSED`. Owners push; only a requester removes.
    roster: AtomicPtr<Member>,
    /// Threads yet to arrive, and whether the requester sleeps. Early arrivals take it below zero.
    awaited: AtomicU32,
    /// What a sleeping requester waits for.
    answer: Futex,
    /// The requester's `Job`, for the last thread to arrive.
    job: AtomicPtr<()>,
    last_arrival: AtomicPtr<Member>,
    /// Counts releases, and says whether a thread sleeps until the next.
    gate: Futex,
    /// Threads sleep at a gate that has opened. Whoever clears this wakes them all.
    has_sleepers: AtomicBool,
    /// Threads that a stop has turned away and that have not run since.
    turned_away: AtomicU32,
    /// The cores that two of the requester and its awaited threads are on. Nobody spins there.
    shared_cores: AtomicU64,
    requester_core: AtomicU64,
}

/// The owner's side.
impl Rendezvous {
    /// Enters a safe region.
    #[inline]
    pub fn leave(&self, member: &Member) {
        if !member.announce(true) {
            self.leave_atomically(member);
        }
    }

    /// Leaves a safe region, once nothing holds the thread.
    #[inline]
    pub fn enter(&self, member: &Member) {
        if !member.announce(false) {
            self.enter_atomically(member);
        }
    }

    #[cold]
    fn leave_atomically(&self, member: &Member) {
        if member.stop_running() {
            // It may hold a lock that it is about to release and that the job needs.
            self.arrive(member, false);
        }
    }

    #[cold]
    fn enter_atomically(&self, member: &Member) {
        if member.state.compare_exchange(LISTED, LISTED | RUNNING, Acquire, Relaxed).is_err() {
            // A resident that has been asked to stop, and has not been evicted, is still awaited.
            self.leave_atomically(member);
            self.enter_slowly(member);
        }
    }

    /// Answers a poll that was armed.
    pub fn park(&self, member: &Member, may_run_job: bool) {
        if member.is_awaited() {
            member.stop_running();
            self.arrive(member, may_run_job);
            self.enter_slowly(member);
        } else {
            member.disarm();
        }
    }

    #[cold]
    fn arrive(&self, member: &Member, may_run_job: bool) {
        self.last_arrival.store(ptr::from_ref(member).cast_mut(), Relaxed);
        if self.awaited.fetch_sub(STEP, AcqRel) != STEP | SLEEPING {
            return;
        }
        if !may_run_job {
            return self.give_answer(ALL_ARRIVED);
        }
        // Waking the requester takes longer than most jobs, and every thread would wait for it.
        // SAFETY: the requester keeps the job alive, and leaves it alone, until it has an answer.
        unsafe { (*self.job.load(Relaxed).cast::<Job<'_>>())() };
        self.give_answer(JOB_DONE);
        // The requester gave up its core for us, and would wait whole time slices behind the threads that we wake.
        spin_until(RETURN_SPIN, || {
            let is_back = self.answer.load(Relaxed) != JOB_DONE;
            if !is_back && self.requester_core.load(Relaxed) == current_core() {
                yield_now();
            }
            is_back
        });
        self.wake_sleepers();
    }

    fn give_answer(&self, answer: u32) {
        self.answer.store(answer, Release);
        self.answer.wake_one();
    }

    fn wake_sleepers(&self) {
        if self.has_sleepers.swap(false, Acquire) {
            self.gate.wake_all();
        }
    }

    #[cold]
    fn enter_slowly(&self, member: &Member) {
        let mut was_turned_away = false;
        while let Err(state) = member.state.compare_exchange(LISTED, LISTED | RUNNING, Acquire, Acquire) {
            if state & HELD != 0 {
                self.wait_for_release(&member.state, state, SLEEPS_WHILE_HELD);
                continue;
            }
            member.state.fetch_or(LISTED, Relaxed);
            loop {
                let gate = self.gate.load(Acquire);
                if self.enlist(member) {
                    break;
                }
                if !std::mem::replace(&mut was_turned_away, true) {
                    self.turned_away.fetch_add(1, Relaxed);
                }
                if self.wait_for_release(&self.gate, gate, SLEEPING) {
                    self.wake_sleepers();
                }
            }
        }
        if was_turned_away {
            self.turned_away.fetch_sub(1, Relaxed);
        }
        member.core.store(current_core(), Relaxed);
        member.disarm();
    }

    fn enlist(&self, member: &Member) -> bool {
        let push = |first| {
            member.next.store(first, Relaxed);
            (first != CLOSED).then_some(ptr::from_ref(member).cast_mut())
        };
        self.roster.fetch_update(AcqRel, Relaxed, push).is_ok()
    }

    /// Waits for `word` to differ from `seen` by more than `sleep_bit`, or less long. Says whether the thread slept.
    fn wait_for_release(&self, word: &Futex, seen: u32, sleep_bit: u32) -> bool {
        let (sleeping, core) = (seen | sleep_bit, current_core());
        let has_changed = || word.load(Relaxed) | sleep_bit != sleeping;
        spin_until(RELEASE_SPIN, || has_changed() || self.shared_cores.load(Relaxed) & core != 0);
        let sleeps = word.compare_exchange(seen, sleeping, Relaxed, Relaxed).err().is_none_or(|now| now == sleeping);
        if sleeps {
            word.wait(sleeping, None);
        }
        sleeps
    }
}

/// Returns how many of these residents, which have been asked to stop, need not be awaited.
fn evict(residents: &[&Member]) -> u32 {
    if !residents.is_empty() {
        heavy_fence();
    }
    residents.iter().filter(|member| member.evict()).count() as u32
}

/// The requester's side. Each `unsafe` method needs the turn, and members that live until they are removed.
impl Rendezvous {
    pub fn new() -> Self {
        Self {
            roster: AtomicPtr::new(ptr::null_mut()),
            awaited: AtomicU32::new(0),
            answer: Futex::default(),
            job: AtomicPtr::new(ptr::null_mut()),
            last_arrival: AtomicPtr::new(ptr::null_mut()),
            gate: Futex::default(),
            has_sleepers: AtomicBool::new(false),
            turned_away: AtomicU32::new(0),
            shared_cores: AtomicU64::new(0),
            requester_core: AtomicU64::new(0),
        }
    }

    /// Begins a stop, and returns how many threads it must wait for.
    pub unsafe fn ask_all(&self, arming: Arming, mut on_asked: impl FnMut(&Member)) -> u32 {
        let (mut asked, mut cores, mut shared) = (0, self.reset(), 0);
        let mut residents = Vec::new();
        let mut next = self.roster.swap(CLOSED, AcqRel);
        // SAFETY: a member leaves the roster before it is freed, which needs the turn.
        while let Some(member) = unsafe { next.as_ref() } {
            // Once it is struck off, its owner may write the link.
            next = member.next.load(Relaxed);
            let state = member.state.fetch_sub(LISTED, AcqRel);
            if state & RUNNING != 0 {
                residents.extend((state & RESIDENT != 0).then_some(member));
                member.arm(arming);
                on_asked(member);
                asked += 1;
                let core = member.core.load(Relaxed);
                (cores, shared) = (cores | core, shared | cores & core);
            }
        }
        self.shared_cores.store(shared, Relaxed);
        asked - evict(&residents)
    }

    /// Ends a stop, from its job. Threads that have gone to sleep are woken afterwards.
    pub unsafe fn release_all(&self) {
        self.roster.store(ptr::null_mut(), Release);
        let next = (self.gate.load(Relaxed) & !SLEEPING).wrapping_add(STEP);
        if self.gate.swap(next, Release) & SLEEPING != 0 {
            // A store would do, but loom does not order one against a concurrent swap.
            self.has_sleepers.swap(true, Release);
        }
    }

    /// Begins a handshake, and returns how many threads it must wait for.
    pub unsafe fn ask_one(&self, member: &Member) -> u32 {
        let own_core = self.reset();
        let state = member.state.fetch_or(HELD, AcqRel);
        if state & RUNNING == 0 {
            return 0;
        }
        member.arm(Arming::PollWord);
        self.shared_cores.store(own_core & member.core.load(Relaxed), Relaxed);
        1 - evict((state & RESIDENT != 0).then_some(member).as_slice())
    }

    /// Ends a handshake.
    pub unsafe fn release_one(&self, member: &Member) {
        if member.state.fetch_and(!(HELD | SLEEPS_WHILE_HELD), Release) & SLEEPS_WHILE_HELD != 0 {
            member.state.wake_one();
        }
    }

    /// Has `job` run, here or on the last thread to arrive, once `asked` threads have. Calls `on_late` if that has not
    /// happened by the deadline. Neither closure may unwind. Returns whether the caller must `start_waking`.
    #[must_use]
    pub unsafe fn run_when_arrived(
        &self,
        asked: u32,
        mut job: Job<'_>,
        mut deadline: Option<Instant>,
        on_late: impl Fn(),
    ) -> bool {
        self.job.store((&raw mut job).cast(), Relaxed);
        self.awaited.fetch_add(asked * STEP, AcqRel);
        let may_spin = self.shared_cores.load(Relaxed) == 0;
        let have_arrived = may_spin && spin_until(ARRIVAL_SPIN, || self.awaited.load(Acquire) == 0)
            || self.awaited.fetch_or(SLEEPING, AcqRel) == 0;
        if !have_arrived {
            loop {
                match self.answer.load(Acquire) {
                    JOB_DONE => {
                        self.answer.store(NO_ANSWER, Relaxed);
                        return false;
                    }
                    ALL_ARRIVED => break,
                    _ if deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() => on_late(),
                    _ => self.answer.wait(NO_ANSWER, deadline),
                }
            }
        }
        job();
        self.has_sleepers.load(Relaxed)
    }

    /// Wakes one sleeper, which wakes the rest. They would cost the requester a microsecond each, and then its core.
    /// Needs no turn.
    pub fn start_waking(&self) {
        self.gate.wake_one();
    }

    /// Forgets a member that will not run again.
    pub unsafe fn remove(&self, member: &Member) {
        if member.state.load(Relaxed) & LISTED == 0 {
            return;
        }
        let (target, after) = (ptr::from_ref(member).cast_mut(), member.next.load(Relaxed));
        if let Err(mut earlier) = self.roster.compare_exchange(target, after, AcqRel, Acquire) {
            // SAFETY: the member is further down the roster, whose links only the holder of the turn changes.
            unsafe {
                while (*earlier).next.load(Relaxed) != target {
                    earlier = (*earlier).next.load(Relaxed);
                }
                (*earlier).next.store(after, Relaxed);
            }
        }
    }

    /// For a job: the thread that it waited for longest, or null.
    pub fn last_arrival(&self) -> *const Member {
        self.last_arrival.load(Relaxed)
    }

    /// Whether some thread has not run since a stop turned it away.
    pub fn has_turned_away(&self) -> bool {
        self.turned_away.load(Relaxed) != 0
    }

    /// Returns the caller's core.
    fn reset(&self) -> u64 {
        self.awaited.store(0, Relaxed);
        self.answer.store(NO_ANSWER, Relaxed);
        self.last_arrival.store(ptr::null_mut(), Relaxed);
        self.shared_cores.store(0, Relaxed);
        let core = current_core();
        self.requester_core.store(core, Relaxed);
        core
    }
}
