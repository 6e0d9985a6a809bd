//! The queues of threads that wait for a shared lock or a notification. They live off the heap and are found by the
//! object's hash, since objects move, and each exists only while a thread is in it.
//!
//! Invariant: while a lock's queue is not empty, its word has [`SLOW`] set, or a thread that was woken from it is on its
//! way to set that again. So at most one wake-up is under way for each lock, and newcomers may barge meanwhile.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use stillpoint_heap::ObjRef;
use stillpoint_jit::abi::sync::{HELD, SLOW};
use stillpoint_runtime::{ThreadHandle, current_core};

use super::context::Local;
use super::locks::hash_in;

const SHARDS: usize = 16;

/// How other threads wake one that waits in a queue.
pub struct Waker {
    thread: ThreadHandle<Local>,
    pub is_woken: AtomicBool,
    woken_from: AtomicU64,
}

impl Waker {
    pub fn new(thread: ThreadHandle<Local>) -> Self {
        Self { thread, is_woken: AtomicBool::new(false), woken_from: AtomicU64::new(0) }
    }

    pub fn was_woken_from_this_core(&self) -> bool {
        self.woken_from.load(Relaxed) == current_core()
    }

    fn wake(&self) {
        self.woken_from.store(current_core(), Relaxed);
        self.is_woken.store(true, Release);
        self.thread.unpark();
    }
}

/// What a queue is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Awaited {
    Lock,
    /// One of the object's conditions, such as a channel's having room.
    Notification(u8),
}

struct Waiter {
    /// A root. It tells apart objects that have the same hash.
    object: usize,
    waker: Arc<Waker>,
}

type Shard = FxHashMap<(u32, Awaited), VecDeque<Waiter>>;

#[derive(Default)]
pub struct Queues([Mutex<Shard>; SHARDS]);

/// One object's queues, locked.
struct Locked<'a> {
    shard: MutexGuard<'a, Shard>,
    hash: u32,
    object: usize,
}

impl Locked<'_> {
    fn push(&mut self, awaited: Awaited, waker: Arc<Waker>) {
        self.shard.entry((self.hash, awaited)).or_default().push_back(Waiter { object: self.object, waker });
    }

    fn remove(&mut self, awaited: Awaited, is_wanted: impl Fn(&Arc<Waker>) -> bool) -> Option<Arc<Waker>> {
        let Entry::Occupied(mut queue) = self.shard.entry((self.hash, awaited)) else { return None };
        let place = queue.get().iter().position(|waiter| waiter.object == self.object && is_wanted(&waiter.waker))?;
        let waiter = queue.get_mut().remove(place)?;
        if queue.get().is_empty() {
            queue.remove();
        }
        Some(waiter.waker)
    }

    fn pop(&mut self, awaited: Awaited) -> Option<Arc<Waker>> {
        self.remove(awaited, |_| true)
    }
}

/// # Safety
/// Each method needs an object that is not stale, and whose lock is shared.
impl Queues {
    unsafe fn of(&self, object: ObjRef) -> Locked<'_> {
        // SAFETY: the caller's contract.
        let hash = hash_in(unsafe { object.sync_word() }.load(Relaxed));
        Locked { shard: self.0[hash as usize % SHARDS].lock(), hash, object: object.address() }
    }

    /// Takes the lock if it has become free, and says so. Otherwise joins its queue.
    pub unsafe fn take_or_join(&self, object: ObjRef, waker: &Arc<Waker>) -> bool {
        // SAFETY: the caller's contract.
        let (mut queues, word) = unsafe { (self.of(object), object.sync_word()) };
        // A release that this precedes takes the shard afterwards, and so finds the waiter.
        let was_free = word.fetch_or(HELD | SLOW, Acquire) & HELD == 0;
        if !was_free {
            queues.push(Awaited::Lock, waker.clone());
        }
        was_free
    }

    /// Frees a lock that the caller holds, however often, and wakes a thread that waits for it.
    pub unsafe fn release(&self, object: ObjRef) {
        // SAFETY: the caller's contract.
        if unsafe { object.sync_word() }.fetch_and(!(HELD | SLOW), Release) & SLOW != 0 {
            // SAFETY: the caller's contract.
            let next = unsafe { self.of(object) }.pop(Awaited::Lock);
            next.inspect(|waker| waker.wake());
        }
    }

    /// Joins the queue of a condition, and frees the lock, which the caller holds.
    pub unsafe fn release_and_join(&self, object: ObjRef, condition: u8, waker: &Arc<Waker>) {
        // SAFETY: the caller's contract.
        unsafe {
            self.of(object).push(Awaited::Notification(condition), waker.clone());
            self.release(object);
        }
    }

    /// Moves waiters to the lock's queue. Waking them now would only have them find the lock held by the caller.
    pub unsafe fn notify(&self, object: ObjRef, condition: u8, all: bool) {
        // SAFETY: the caller's contract.
        let (mut queues, word) = unsafe { (self.of(object), object.sync_word()) };
        while let Some(waker) = queues.pop(Awaited::Notification(condition)) {
            queues.push(Awaited::Lock, waker);
            word.fetch_or(SLOW, Relaxed);
            if !all {
                break;
            }
        }
    }

    /// Takes an interrupted thread out of its queue, or out of the lock's if a notification has moved it there. Another
    /// is woken from each, as this one may have been and will not act on it.
    pub unsafe fn withdraw(&self, object: ObjRef, awaited: Awaited, waker: &Arc<Waker>) {
        // SAFETY: the caller's contract.
        let mut queues = unsafe { self.of(object) };
        for awaited in [awaited, Awaited::Lock] {
            queues.remove(awaited, |queued| Arc::ptr_eq(queued, waker));
            queues.pop(awaited).inspect(|next| next.wake());
        }
    }

    pub unsafe fn has(&self, object: ObjRef, awaited: Awaited, waker: &Arc<Waker>) -> bool {
        // SAFETY: the caller's contract.
        let queues = unsafe { self.of(object) };
        let queue = queues.shard.get(&(queues.hash, awaited));
        queue.into_iter().flatten().any(|waiter| Arc::ptr_eq(&waiter.waker, waker))
    }

    pub fn roots(&self, visit: &mut dyn FnMut(*mut usize)) {
        for shard in &self.0 {
            shard.lock().values_mut().flatten().for_each(|waiter| visit(&raw mut waiter.object));
        }
    }
}
