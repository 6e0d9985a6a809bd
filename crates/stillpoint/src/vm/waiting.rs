//! Waiting for a lock or a notification: first by looking again after a pause, then asleep in a queue.
//!
//! Waiters park through the engine and not on a futex of their own, so that an interruption ends any wait.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use stillpoint_interp::Thrown;
use stillpoint_jit::abi::sync::{HELD, SHARED, SLOW};
use stillpoint_lang::mir::LayoutId;

use super::context::{Cx, Rooted, Waiting};
use super::locks::try_take;
use super::queues::{Awaited, Waker};

/// Each pause is twice as long as the one before. Together they are about what a sleep and a wake-up cost.
const FIRST_PAUSE: Duration = Duration::from_nanos(250);
const LOOKS: u32 = 6;
/// A channel's two: that it is not empty, and that it is not full.
const CONDITIONS: u8 = 2;
/// Each look at a lock takes the guarded data's cache line from the holder, so these start with a longer pause.
const LOOKS_SKIPPED_FOR_A_LOCK: u32 = 2;

impl Cx<'_> {
    /// Lets other threads work before one more look, after that many. False once sleeping would be better.
    pub fn pause(&mut self, looks: u32) -> bool {
        if looks >= LOOKS || self.local().shares_core {
            return false;
        }
        let end = Instant::now() + FIRST_PAUSE * (1 << looks);
        while Instant::now() < end {
            std::hint::spin_loop();
            self.thread.poll();
        }
        true
    }

    /// Takes a shared lock that another thread holds, and leaves `held` in its low bits.
    pub(super) fn take_contended(&mut self, object: Rooted, held: u32) -> Result<(), Thrown> {
        // Also while it spins, or a dump would take a channel on its lock stack to be held.
        self.while_waiting(Waiting::Object(object, Awaited::Lock), |cx| cx.spin_and_sleep(object, held))
    }

    fn spin_and_sleep(&mut self, object: Rooted, mut held: u32) -> Result<(), Thrown> {
        loop {
            let mut looks = LOOKS_SKIPPED_FOR_A_LOCK;
            while self.pause(looks) {
                if try_take(self.sync_word(object), held) {
                    return Ok(());
                }
                looks += 1;
            }
            let waker = self.waker();
            // SAFETY: it is rooted, and shared for good.
            if unsafe { self.vm.queues.take_or_join(self.get(object), &waker) } {
                return Ok(());
            }
            self.sleep_in_queue(object, Awaited::Lock, &waker)?;
            // Others may still be in the queue.
            held = HELD | SLOW;
            if try_take(self.sync_word(object), held) {
                return Ok(());
            }
        }
    }

    /// Releases a lock that this thread holds, waits for a notification, and takes the lock again.
    pub fn wait(&mut self, object: Rooted, condition: u8) -> Result<(), Thrown> {
        // Queues are found by it.
        self.identity_hash(object);
        let (waker, awaited) = (self.waker(), Awaited::Notification(condition));
        // SAFETY: it is rooted, and shared for good.
        unsafe { self.vm.queues.release_and_join(self.get(object), condition, &waker) };
        let outcome = self.sleep_in_queue(object, awaited, &waker).and_then(|()| {
            let is_taken = try_take(self.sync_word(object), HELD | SLOW);
            if is_taken { Ok(()) } else { self.take_contended(object, HELD | SLOW) }
        });
        outcome.inspect_err(|Thrown| {
            // SAFETY: as above.
            unsafe { self.vm.queues.withdraw(self.get(object), awaited, &waker) };
            self.disown(object);
        })
    }

    /// Notifies those that wait on an object whose lock this thread holds.
    pub fn notify(&mut self, object: Rooted, condition: u8, all: bool) {
        if self.sync_word(object).load(Relaxed) & SHARED != 0 {
            // SAFETY: it is rooted, and shared.
            unsafe { self.vm.queues.notify(self.get(object), condition, all) };
        }
    }

    /// Releases the lock that was taken last, for an interrupted thread. That may have been given a notification that it
    /// has not acted on, or have been about to give one, so everyone who waits for one looks again. No safepoint.
    pub fn abandon_lock(&mut self) {
        let object = *self.local().held_locks().last().expect("a lock is held");
        self.scope(|cx| {
            let object = cx.root_word(object);
            (0..CONDITIONS).for_each(|condition| cx.notify(object, condition, true));
        });
        self.unlock();
    }

    fn waker(&mut self) -> Arc<Waker> {
        let thread = self.thread;
        let new = || Arc::new(Waker::new(thread.handle()));
        let waker = self.local().waker.get_or_insert_with(new).clone();
        waker.is_woken.store(false, Relaxed);
        waker
    }

    fn sleep_in_queue(&mut self, object: Rooted, awaited: Awaited, waker: &Arc<Waker>) -> Result<(), Thrown> {
        self.wait_until(Waiting::Object(object, awaited), None, || waker.is_woken.load(Acquire)).inspect_err(
            |Thrown| {
                // SAFETY: it is rooted, and shared for good.
                unsafe { self.vm.queues.withdraw(self.get(object), awaited, waker) };
                // A wake-up may still be on its way to it.
                self.local().waker = None;
            },
        )?;
        self.local().shares_core = waker.was_woken_from_this_core();
        Ok(())
    }

    /// After an interrupted wait the thread no longer holds what its lock stack says. A string, which nobody can lock,
    /// stands in for the object there, so that each release finds nothing to do.
    fn disown(&mut self, object: Rooted) {
        let vm = self.vm;
        let nothing = vm.unlockable.get_or_init(|| vm.heap.immortal(LayoutId::STR.raw(), &[])).address();
        let address = self.get(object).address();
        self.local().held_locks().iter_mut().filter(|held| **held == address).for_each(|held| *held = nothing);
    }
}
