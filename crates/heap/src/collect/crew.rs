//! The threads that help a collection, and between collections take the page faults of a heap that is growing.
//! They start at the first job that is worth sharing.
//!
//! Invariant: a job is complete without any helper. So the caller never waits for one to wake, and a thread that the
//! system refuses costs only speed.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::os::{self, HUGE_PAGE};
use crate::space::Span;

pub(crate) const MAX_WORKERS: usize = 16;
const STACK_BYTES: usize = 256 << 10;
/// Waking a sleeper takes tens of microseconds, and most waits inside a collection are shorter than that.
const SPINS: usize = 2_000;

type Job = &'static (dyn Fn() + Sync);

pub(crate) struct Crew {
    /// How many workers are wanted, the caller included. `None` until the cores have been counted.
    size: Option<usize>,
    helpers: Vec<JoinHandle<()>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    board: Mutex<Board>,
    job_posted: Condvar,
    helper_left: Condvar,
}

#[derive(Default)]
struct Board {
    job: Option<Job>,
    /// Counts jobs, so that a helper does each one once.
    serial: u64,
    joined: usize,
    working: usize,
    /// Huge pages that the program will soon touch. The last goes first.
    prefaults: Vec<usize>,
    prefaulting: usize,
    is_dismissed: bool,
}

/// Waits for `is_ready`, spinning briefly before it sleeps.
pub(super) fn wait_until<T>(guard: &mut MutexGuard<'_, T>, changed: &Condvar, is_ready: impl Fn(&T) -> bool) {
    const SPINS_PER_LOOK: usize = 16;
    for _ in 0..SPINS / SPINS_PER_LOOK {
        if is_ready(guard) {
            return;
        }
        MutexGuard::unlocked(guard, || (0..SPINS_PER_LOOK).for_each(|_| std::hint::spin_loop()));
    }
    changed.wait_while(guard, |state| !is_ready(state));
}

impl Crew {
    pub fn new(size: Option<usize>) -> Self {
        Self { size, helpers: Vec::new(), shared: Arc::default() }
    }

    /// How many threads can work at once.
    pub fn size(&mut self) -> usize {
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        (*self.size.get_or_insert_with(cores)).clamp(1, MAX_WORKERS)
    }

    /// Runs `lead` here, and `help` on each helper that wakes before that is over. Returns how many threads took part.
    pub fn run(&mut self, lead: impl FnOnce(), help: &(dyn Fn() + Sync)) -> usize {
        self.hire();
        let shared = &*self.shared;
        {
            let mut board = shared.board.lock();
            // SAFETY: `Posted` withdraws the job and waits for those inside it before `help` goes out of scope.
            board.job = Some(unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Job>(help) });
            board.serial += 1;
            board.joined = 0;
        }
        let posted = Posted(shared);
        shared.job_posted.notify_all();
        let abort = AbortOnPanic;
        lead();
        drop((abort, posted));
        1 + shared.board.lock().joined
    }

    /// Has helpers fault in the huge pages that start in `span`. They go down from its end, to meet whoever is filling it.
    pub fn prefault(&mut self, span: Span) {
        let pages = (span.start.next_multiple_of(HUGE_PAGE)..span.end).step_by(HUGE_PAGE);
        if pages.len() > 0 {
            self.hire();
            if !self.helpers.is_empty() {
                self.shared.board.lock().prefaults.extend(pages);
                self.shared.job_posted.notify_one();
            }
        }
    }

    /// Drops the pages that no helper has started on, and waits for the rest, so that their mapping may change.
    pub fn cancel_prefaults(&mut self) {
        let mut board = self.shared.board.lock();
        board.prefaults.clear();
        wait_until(&mut board, &self.shared.helper_left, |board| board.prefaulting == 0);
    }

    fn hire(&mut self) {
        while self.helpers.len() + 1 < self.size() {
            let shared = Arc::clone(&self.shared);
            let builder = thread::Builder::new().name("stillpoint-gc".into()).stack_size(STACK_BYTES);
            // A thread that starts and then cannot map its signal stack aborts the process.
            match os::has_headroom().then(|| builder.spawn(move || shared.serve())) {
                Some(Ok(helper)) => self.helpers.push(helper),
                _ => self.size = Some(self.helpers.len() + 1),
            }
        }
    }
}

impl Shared {
    fn serve(&self) {
        let _abort = AbortOnPanic;
        let mut done = 0;
        let mut board = self.board.lock();
        while !board.is_dismissed {
            if let Some(job) = board.job.filter(|_| board.serial != done) {
                done = board.serial;
                board.joined += 1;
                board.working += 1;
                MutexGuard::unlocked(&mut board, job);
                board.working -= 1;
            } else if let Some(page) = board.prefaults.pop() {
                board.prefaulting += 1;
                MutexGuard::unlocked(&mut board, || os::populate(Span::at(page, HUGE_PAGE)));
                board.prefaulting -= 1;
            } else {
                self.job_posted.wait(&mut board);
                continue;
            }
            self.helper_left.notify_one();
        }
    }
}

struct Posted<'a>(&'a Shared);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        let mut board = self.0.board.lock();
        board.job = None;
        wait_until(&mut board, &self.0.helper_left, |board| board.working == 0);
    }
}

/// A worker panics only on a corrupt heap, and the others would wait for it for ever.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            std::process::abort();
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.shared.board.lock().is_dismissed = true;
        self.shared.job_posted.notify_all();
        for helper in self.helpers.drain(..) {
            helper.join().expect("a helper aborts if it panics");
        }
    }
}
