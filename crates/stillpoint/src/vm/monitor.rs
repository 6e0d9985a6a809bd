//! Monitors: the locks of objects that more than one thread has used. They live off the heap, since objects move.
//!
//! A monitor is a lock that lets newcomers barge, which keeps it busy while a woken waiter is still getting a core.
//! Its waiters park through the engine and not on a futex of its own, so that an interruption ends any wait.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use stillpoint_interp::Thrown;

use super::context::{Cx, Waiting, Waker};

const FREE: u32 = 0;
const HELD: u32 = 1;
/// Held, and its release must look in the queue.
const AWAITED: u32 = 2;
const NO_OWNER: u64 = u64::MAX;

/// How often a thread looks at a held lock before it parks. The pause between looks doubles each time.
const LOOKS: u32 = 7;
/// How often a thread looks for its notification before it parks: a few microseconds, about the cost of parking.
const LOOKS_FOR_NOTIFICATION: u32 = 200;

type Queue = VecDeque<Arc<Waker>>;

#[derive(Default)]
struct Queues {
    entry: Queue,
    conditions: [Queue; 2],
}

/// Aligned so that two locks never share a cache line.
#[derive(Default)]
#[repr(align(64))]
pub struct Monitor {
    state: AtomicU32,
    /// The id of the thread that holds it. Only that thread can find its own id here.
    owner: AtomicU64,
    /// How often the owner has taken it.
    count: AtomicUsize,
    /// The sync word that the object gets back: its hash, if it has one.
    pub displaced: AtomicU32,
    /// A root.
    pub object: AtomicUsize,
    queues: Mutex<Queues>,
}

impl Monitor {
    /// Sets up a monitor that no thread can find yet, as held `count` times by `owner`.
    pub fn reset(&self, object: usize, displaced: u32, owner: u64, count: usize) {
        self.state.store(if count == 0 { FREE } else { HELD }, Relaxed);
        self.owner.store(if count == 0 { NO_OWNER } else { owner }, Relaxed);
        self.count.store(count, Relaxed);
        self.displaced.store(displaced, Relaxed);
        self.object.store(object, Relaxed);
    }

    pub fn owner(&self) -> Option<u64> {
        Some(self.owner.load(Relaxed)).filter(|&owner| owner != NO_OWNER)
    }

    /// Whether `waker` still waits for a notification.
    pub fn awaits_notification(&self, waker: &Arc<Waker>) -> bool {
        self.queues.lock().conditions.iter().flatten().any(|queued| Arc::ptr_eq(queued, waker))
    }

    /// Takes it if that needs no wait.
    #[inline]
    pub fn try_enter(&self, thread: u64) -> bool {
        if self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok() {
            self.own(thread, 1);
        } else if self.owner.load(Relaxed) == thread {
            self.count.store(self.count.load(Relaxed) + 1, Relaxed);
        } else {
            return false;
        }
        true
    }

    fn own(&self, thread: u64, count: usize) {
        self.owner.store(thread, Relaxed);
        self.count.store(count, Relaxed);
    }

    /// A thread that was interrupted in [`Cx::wait_on`] no longer owns what its lock stack says, and releases nothing.
    #[inline]
    pub fn exit(&self, thread: u64) {
        if self.owner.load(Relaxed) == thread {
            let count = self.count.load(Relaxed) - 1;
            self.count.store(count, Relaxed);
            if count == 0 {
                self.release();
            }
        }
    }

    #[inline]
    fn release(&self) {
        self.owner.store(NO_OWNER, Relaxed);
        if self.state.swap(FREE, Release) == AWAITED {
            self.wake_next();
        }
    }

    fn wake_next(&self) {
        let next = self.queues.lock().entry.pop_front();
        if let Some(waker) = next {
            waker.is_woken.store(true, Release);
            waker.thread.unpark();
        }
    }

    /// Moves waiters to the lock's queue. Waking them now would only have them find the lock held by the caller.
    pub fn notify(&self, condition: usize, all: bool) {
        let Queues { entry, conditions } = &mut *self.queues.lock();
        let queue = &mut conditions[condition];
        if !queue.is_empty() {
            entry.extend(queue.drain(..if all { queue.len() } else { 1 }));
            self.state.store(AWAITED, Relaxed);
        }
    }

    /// For an interrupted waiter, which may have been given a notification that it will not act on.
    fn pass_on_notification(&self, condition: usize) {
        if let Some(next) = self.queues.lock().conditions[condition].pop_front() {
            next.is_woken.store(true, Release);
            next.thread.unpark();
        }
    }

    /// Takes an interrupted thread out of the queues, and passes on a wake-up that it may have been given.
    fn withdraw(&self, waker: &Arc<Waker>) {
        let Queues { entry, conditions } = &mut *self.queues.lock();
        conditions.iter_mut().chain([&mut *entry]).for_each(|queue| queue.retain(|queued| !Arc::ptr_eq(queued, waker)));
        if let Some(next) = entry.pop_front() {
            next.is_woken.store(true, Release);
            next.thread.unpark();
        }
    }
}

impl Cx<'_> {
    fn waker(&mut self) -> Arc<Waker> {
        let thread = self.thread;
        let new = || Arc::new(Waker { thread: thread.handle(), is_woken: AtomicBool::new(false) });
        let waker = self.local().waker.get_or_insert_with(new).clone();
        waker.is_woken.store(false, Relaxed);
        waker
    }

    /// Takes a monitor that another thread holds.
    pub(super) fn enter_contended(&mut self, monitor: &Monitor, index: u32) -> Result<(), Thrown> {
        self.while_waiting(Waiting::Lock(index), |cx| cx.acquire(monitor, index, HELD, 1))
    }

    /// Releases a monitor that this thread holds, waits for a notification, and takes it again as often as before.
    pub(super) fn wait_on(&mut self, monitor: &Monitor, index: u32, condition: usize) -> Result<(), Thrown> {
        let (waker, count) = (self.waker(), monitor.count.load(Relaxed));
        monitor.queues.lock().conditions[condition].push_back(waker.clone());
        monitor.release();
        self.while_waiting(Waiting::Condition(index), |cx| {
            cx.safe_region(|| {
                (0..LOOKS_FOR_NOTIFICATION)
                    .take_while(|_| !waker.is_woken.load(Relaxed))
                    .for_each(|_| std::hint::spin_loop());
            });
            cx.await_wake(monitor, &waker, Waiting::Condition(index))
                .and_then(|()| cx.while_waiting(Waiting::Lock(index), |cx| cx.acquire(monitor, index, AWAITED, count)))
                .inspect_err(|Thrown| monitor.pass_on_notification(condition))
        })
    }

    /// A monitor that some thread says it waits for is not deflated.
    fn while_waiting<R>(&mut self, waiting: Waiting, work: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.local().waiting, waiting);
        let result = work(self);
        self.local().waiting = outer;
        result
    }

    /// A thread that has been in the queue takes the lock as [`AWAITED`], since others may still be there.
    fn acquire(&mut self, monitor: &Monitor, index: u32, mut held: u32, count: usize) -> Result<(), Thrown> {
        'taking: loop {
            for look in 0..LOOKS {
                if monitor.state.load(Relaxed) == FREE
                    && monitor.state.compare_exchange(FREE, held, Acquire, Relaxed).is_ok()
                {
                    break 'taking;
                }
                (0..1 << look).for_each(|_| std::hint::spin_loop());
                self.thread.poll();
            }
            let waker = self.waker();
            {
                let mut queues = monitor.queues.lock();
                if monitor.state.swap(AWAITED, Acquire) == FREE {
                    break;
                }
                queues.entry.push_back(waker.clone());
            }
            self.await_wake(monitor, &waker, Waiting::Lock(index))?;
            held = AWAITED;
        }
        monitor.own(self.thread.id(), count);
        Ok(())
    }

    fn await_wake(&mut self, monitor: &Monitor, waker: &Arc<Waker>, waiting: Waiting) -> Result<(), Thrown> {
        self.wait_until(waiting, None, || waker.is_woken.load(Acquire)).inspect_err(|Thrown| {
            monitor.withdraw(waker);
            // A wake-up may still be on its way to it.
            self.local().waker = None;
        })
    }
}
