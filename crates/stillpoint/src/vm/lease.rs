//! Ending calls from outside: interrupts, `exit` and deadlines.
//!
//! Each thread in the script holds a lease, which the threads that it spawns share. A halt ends the engine's lease, and
//! the next call from the host starts a new one, so nothing has to wait for old calls to unwind before the engine is
//! used again. A deadline is a lease within the caller's.
//!
//! Invariant: a thread whose lease has ended has [`INTERRUPT`] requested. So a call that finds its thread unarmed
//! looks at no lease.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::context::INTERRUPT;
use super::{Halt, Vm};
use crate::Error;

/// Permission to run the script.
#[derive(Default)]
pub struct Lease {
    ended: OnceLock<Halt>,
    outer: Option<Arc<Lease>>,
}

impl Lease {
    pub fn within(outer: Arc<Self>) -> Arc<Self> {
        Arc::new(Self { ended: OnceLock::new(), outer: Some(outer) })
    }

    /// Why it has ended, if it has. The widest reason counts.
    pub fn ended(&self) -> Option<&Halt> {
        std::iter::successors(Some(self), |lease| lease.outer.as_deref()).filter_map(|lease| lease.ended.get()).last()
    }
}

impl Vm {
    /// Makes every thread that is in the script leave it, by an error that it cannot catch. The first reason stands.
    pub fn halt(&self, reason: Halt) {
        let lease = self.lease.lock();
        self.end(&lease, &lease, reason);
    }

    /// Likewise, for the threads that hold `lease`.
    pub fn revoke(&self, lease: &Lease, reason: Halt) {
        self.end(&self.lease.lock(), lease, reason);
    }

    /// Halts the script for good, and ends the timer's thread.
    pub fn close(&self) {
        // The two locks that are taken next publish it.
        self.is_closed.store(true, Relaxed);
        self.halt(Halt::Interrupted);
        self.stop_keeping_time();
    }

    /// A thread reads its lease under the same lock, so none sees the end before all have been asked to look.
    fn end(&self, _lock: &MutexGuard<Arc<Lease>>, lease: &Lease, reason: Halt) {
        lease.ended.get_or_init(|| reason);
        self.progress.notify_all();
        self.threads.for_each_attached(|thread| thread.request(INTERRUPT));
    }

    /// The lease for a call that begins now.
    pub fn fresh_lease(&self) -> Arc<Lease> {
        let mut lease = self.lease.lock();
        if lease.ended().is_some() && !self.is_closed.load(Relaxed) {
            *lease = Arc::default();
        }
        lease.clone()
    }
}

/// The leases that end at some time, and the thread that ends them. It starts with the first.
#[derive(Default)]
pub struct Deadlines {
    state: Mutex<Timer>,
    changed: Condvar,
}

#[derive(Default)]
struct Timer {
    pending: BTreeMap<(Instant, usize), Arc<Lease>>,
    /// It stays when its deadline is cancelled, so that a stream of short calls seldom wakes the thread.
    wakes_at: Option<Instant>,
    /// Taken to tell the thread to end.
    thread: Option<JoinHandle<()>>,
}

impl Vm {
    /// Not for a running thread.
    pub fn set_deadline(&self, at: Instant, lease: &Arc<Lease>) -> Result<(), Error> {
        if at <= Instant::now() {
            self.revoke(lease, Halt::DeadlineExceeded);
            return Ok(());
        }
        let mut timer = self.deadlines.state.lock();
        if self.is_closed.load(Relaxed) {
            return Err(Error::Interrupted);
        }
        if timer.thread.is_none() {
            let vm = self.this.upgrade().expect("the engine is in use");
            let spawned = std::thread::Builder::new().name("deadlines".into()).spawn(move || vm.keep_time());
            timer.thread = Some(spawned.map_err(|error| Error::System(format!("cannot start a timer: {error}")))?);
        }
        timer.pending.insert((at, Arc::as_ptr(lease) as usize), lease.clone());
        if timer.wakes_at.is_none_or(|planned| at < planned) {
            timer.wakes_at = Some(at);
            self.deadlines.changed.notify_one();
        }
        Ok(())
    }

    /// Cancels a deadline, unless a thread that was spawned under it may still run.
    pub fn release_deadline(&self, at: Instant, lease: &Arc<Lease>) {
        const CALLER_AND_TIMER: usize = 2;
        if Arc::strong_count(lease) <= CALLER_AND_TIMER {
            self.deadlines.state.lock().pending.remove(&(at, Arc::as_ptr(lease) as usize));
        }
    }

    fn stop_keeping_time(&self) {
        let thread = self.deadlines.state.lock().thread.take();
        self.deadlines.changed.notify_one();
        if let Some(thread) = thread {
            thread.join().expect("the timer does not panic");
        }
    }

    fn keep_time(&self) {
        let Deadlines { state, changed } = &self.deadlines;
        let mut timer = state.lock();
        while timer.thread.is_some() {
            let now = Instant::now();
            match timer.wakes_at {
                None => changed.wait(&mut timer),
                Some(at) if now < at => _ = changed.wait_until(&mut timer, at),
                Some(_) => {
                    for (_, lease) in timer.pending.extract_if(..=(now, usize::MAX), |_, _| true) {
                        self.revoke(&lease, Halt::DeadlineExceeded);
                    }
                    timer.wakes_at = timer.pending.first_key_value().map(|(&(at, _), _)| at);
                }
            }
        }
    }
}
