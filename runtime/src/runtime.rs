//! A set of threads that stop together, and the turn that their requesters take.
//!
//! Invariant: the list of threads changes only under the turn, and a thread waits for the turn only in a safe region.
//! So an operation sees a fixed list, and two requesters cannot wait for each other.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{FairMutex, FairMutexGuard};

use crate::context::{Context, Switch, stack_pointer};
use crate::election::{Election, Leader};
use crate::event::Observer;
use crate::os::{self, PollPage};
use crate::protocol::{Member, Rendezvous};
use crate::signals;
use crate::thread::{Attachment, Identity, Thread, ThreadHandle};
use crate::totals::{OperationTotals, Totals};

/// The stack that is kept below the limit, for the frame that crosses it, Rust, signals and operations.
const STACK_RESERVE: usize = 256 << 10;

/// How compiled polls are armed. It must agree with how they were compiled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PollMode {
    /// Polls are loads, and a null in one thread's poll word makes that thread's fault.
    #[default]
    Page,
    /// Polls are loads, and a stop makes all of them fault by protecting the poll page, as classic HotSpot does.
    GlobalPage,
    /// Polls are branches on the poll word. No fault handler is installed.
    Flag,
}

/// Whether a stop also interrupts the threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Suspend {
    /// Threads notice at their next poll.
    #[default]
    Cooperative,
    /// Each running thread also gets a signal, and runs on from there to a poll. This is slower, and is for comparison.
    Preemptive,
}

/// The settings of a [`Runtime`].
#[derive(Clone, Default)]
pub struct Config {
    /// How polls are armed.
    pub poll_mode: PollMode,
    /// Whether stops send signals.
    pub suspend: Suspend,
    /// The most stack that a thread may use below where it attached. The last 256 KiB of its own stack are kept
    /// back in any case, so on a smaller one every stack check fails.
    pub stack_size: Option<usize>,
    /// Told of each operation.
    pub observer: Option<Arc<dyn Observer>>,
    /// How long an operation waits before it tells the observer who is late.
    pub late_after: Option<Duration>,
}

/// A set of threads that stop together, each with data of type `L`. Clones share it.
///
/// Any thread may call any method, attached or not, running or not. Each call is a safepoint for the caller.
///
/// The child of a `fork` can use a runtime only if no other thread was attached. Otherwise `attach` fails, and the other
/// methods panic.
pub struct Runtime<L>(pub(crate) Arc<Shared<L>>);

pub(crate) struct Shared<L> {
    pub config: Config,
    pub poll_page: PollPage,
    pub rendezvous: Arc<Rendezvous>,
    pub totals: Totals,
    pub election: Election,
    /// Fair, so that neither a stream of stops nor a stream of new threads starves the other.
    turn: FairMutex<Turn<L>>,
    /// `os::forks()` when all the threads were last known to exist.
    forks: AtomicU32,
}

/// What only one requester at a time may use.
pub(crate) struct Turn<L> {
    pub threads: BTreeMap<u64, ThreadHandle<L>>,
    next_id: u64,
    /// When the last stop ended.
    pub released: Instant,
    /// How long the threads that it interrupted may run before the next.
    pub owed: Duration,
    /// When every thread last had a chance to run.
    pub last_open: Instant,
}

/// The turn, held by a thread that is in a safe region for as long.
pub(crate) struct HeldTurn<'a, L> {
    /// Dropped first, so that no other operation comes between the holder's own and its return.
    own_runtime: Option<Switch>,
    pub turn: FairMutexGuard<'a, Turn<L>>,
    /// These two wake threads, which may take the holder's core. So they are dropped after the turn.
    pub leader: Option<Leader<'a>>,
    pub waking: Option<Waking<'a>>,
    /// Dropped last, so that the turn is not held through another runtime's stop.
    _other_runtime: Option<Switch>,
}

/// Starts waking a stop's sleepers when dropped.
pub(crate) struct Waking<'a>(pub &'a Rendezvous);

impl Drop for Waking<'_> {
    fn drop(&mut self) {
        self.0.start_waking();
    }
}

impl<L> HeldTurn<'_, L> {
    /// Whether a thread other than the holder may be running.
    pub fn has_company(&self) -> bool {
        self.turn.threads.len() > usize::from(self.own_runtime.is_some())
    }
}

impl<L> Clone for Runtime<L> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<L: Send> Runtime<L> {
    /// A runtime with no threads. Fails if the poll page cannot be mapped.
    pub fn new(config: Config) -> io::Result<Self> {
        if config.poll_mode != PollMode::Flag {
            signals::claim_faults();
        }
        let now = Instant::now();
        let turn = Turn { threads: BTreeMap::new(), next_id: 0, released: now, owed: Duration::ZERO, last_open: now };
        let rendezvous = Arc::new(Rendezvous::new());
        crate::code::survive_forks();
        let election = Election::default();
        let (turn, forks, totals) = (FairMutex::new(turn), os::forks().into(), Totals::default());
        Ok(Self(Arc::new(Shared { config, poll_page: PollPage::new()?, rendezvous, totals, election, turn, forks })))
    }

    /// Attaches the calling thread, in a safe region. Operations see `local` from now until the attachment is dropped.
    ///
    /// Unless polls are flags, this unblocks SIGSEGV and SIGURG, which the thread must not block again while it runs, and
    /// replaces an alternate signal stack that is too small.
    pub fn attach(&self, name: &str, local: L) -> io::Result<Attachment<L>> {
        let Shared { config, poll_page, rendezvous, .. } = &*self.0;
        let polls_fault = config.poll_mode != PollMode::Flag;
        if polls_fault {
            signals::prepare_thread()?;
        }
        let stack = os::stack()?;
        if !stack.contains(&stack_pointer()) {
            return Err(io::Error::other("the thread is not on its own stack, so the stack's limit is unknown"));
        }
        let own_limit = stack.start + STACK_RESERVE;
        let limit = config.stack_size.map_or(0, |size| stack_pointer().saturating_sub(size)).max(own_limit);
        let context = Context::new(Member::new(poll_page.address(), limit), rendezvous.clone(), stack.start);

        let turn = &mut self.try_take_turn()?.turn;
        let thread_key = os::thread_key();
        let identity = Identity { id: turn.next_id, name: name.into(), polls_fault, thread_key, is_gone: false.into() };
        turn.next_id += 1;
        let thread = ThreadHandle(Arc::new(Thread::new(context, local, identity)));
        turn.threads.insert(thread.id(), thread.clone());
        Ok(Attachment { thread, runtime: self.clone(), runs: Cell::new(0), not_send: PhantomData })
    }

    /// The threads that are attached now, in order of attachment.
    pub fn threads(&self) -> Vec<ThreadHandle<L>> {
        self.take_turn().turn.threads.values().cloned().collect()
    }

    /// What each kind of operation has cost so far. Unlike the other methods, this never waits for one.
    pub fn totals(&self) -> Vec<OperationTotals> {
        self.0.totals.read()
    }

    pub(crate) fn detach(&self, thread: &Thread<L>) -> io::Result<()> {
        let turn = &mut self.try_take_turn()?.turn;
        turn.threads.remove(&thread.id());
        thread.identity.is_gone.store(true, Relaxed);
        // SAFETY: we hold the turn.
        unsafe { self.0.rendezvous.remove(&thread.context.member) };
        Ok(())
    }

    pub(crate) fn take_turn(&self) -> HeldTurn<'_, L> {
        self.try_take_turn().unwrap_or_else(|error| panic!("{error}"))
    }

    /// Fails where waiting would never end.
    pub(crate) fn check_usable(&self) -> io::Result<()> {
        if IN_OPERATION.get() {
            return Err(io::Error::other("an operation or an observer called a runtime"));
        }
        let forks = os::forks();
        if forks != self.0.forks.load(Relaxed) {
            let is_ours = |thread: &ThreadHandle<L>| thread.0.identity.thread_key == os::thread_key();
            if !self.0.turn.try_lock().is_some_and(|turn| turn.threads.values().all(is_ours)) {
                return Err(io::Error::other("the process was forked, and this runtime's other threads are gone"));
            }
            self.0.forks.store(forks, Relaxed);
        }
        Ok(())
    }

    fn try_take_turn(&self) -> io::Result<HeldTurn<'_, L>> {
        self.check_usable()?;
        let away = Switch::to(None);
        let turn = self.0.turn.lock();
        let (own_runtime, _other_runtime) =
            if away.came_from(&self.0.rendezvous) { (Some(away), None) } else { (None, Some(away)) };
        Ok(HeldTurn { own_runtime, turn, leader: None, waking: None, _other_runtime })
    }
}

thread_local!(static IN_OPERATION: Cell<bool> = const { Cell::new(false) });

/// Calls the front end while some thread holds the turn, and catches its panic.
pub(crate) fn call_under_turn<R>(callback: impl FnOnce() -> R) -> std::thread::Result<R> {
    IN_OPERATION.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(callback));
    IN_OPERATION.set(false);
    result
}
