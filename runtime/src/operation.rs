//! Stops and handshakes: one path that asks, waits, runs the operation, releases and reports.
//!
//! Invariant: the release is part of the job that runs the operation, so it happens on whichever thread ran that, also
//! after a panic.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fmt, panic, thread};

use crate::code::CodeAddress;
use crate::context::Context;
use crate::event::{Event, EventKind, LateReport, Position, Sighting};
use crate::protocol::{Arming, Member};
use crate::runtime::{HeldTurn, PollMode, Runtime, Suspend, Turn, Waking, call_under_turn};
use crate::signals;
use crate::stack::Frames;
use crate::sync::spin_until;
use crate::thread::{Thread, ThreadHandle};

/// Threads that a stop interrupted run for as long as it took, up to this, before the next.
const SHORTEST_RUN: Duration = Duration::from_micros(20);
/// A gap between stops that is long enough for sleeping threads to wake and run.
const WAKING_TIME: Duration = Duration::from_micros(200);
/// How long stops may keep a thread out before they must leave such a gap.
const LONGEST_SHUT_OUT: Duration = Duration::from_millis(2);
/// How long late threads get to say where they are. One may need a core first.
const PROBE_TIME: Duration = Duration::from_millis(100);

/// The thread had detached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gone;

impl fmt::Display for Gone {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the thread has ended")
    }
}

impl std::error::Error for Gone {}

/// Every attached thread, the requester included, while none can run.
pub struct World<'a, L> {
    threads: &'a BTreeMap<u64, ThreadHandle<L>>,
    event: &'a mut Event,
}

impl<L> World<'_, L> {
    /// In order of attachment.
    pub fn threads(&mut self) -> impl ExactSizeIterator<Item = Stopped<'_, L>> {
        self.threads.values().map(|thread| Stopped::new(thread, self.event.time_to_safepoint))
    }

    /// The thread with this id, if it is attached.
    pub fn thread(&mut self, id: u64) -> Option<Stopped<'_, L>> {
        Some(Stopped::new(self.threads.get(&id)?, self.event.time_to_safepoint))
    }

    /// How long the threads took to stop.
    pub fn time_to_safepoint(&self) -> Duration {
        self.event.time_to_safepoint
    }

    /// Changes the name in the event, for an operation that decides what it is once the world has stopped.
    pub fn rename(&mut self, operation: &'static str) {
        self.event.operation = operation;
    }

    /// Runs housekeeping, which the event lists apart from the operation.
    pub fn cleanup<R>(&mut self, name: &'static str, task: impl FnOnce(&mut Self) -> R) -> R {
        let start = Instant::now();
        let result = task(self);
        self.event.cleanup.push((name, start.elapsed()));
        result
    }
}

/// One thread, while it cannot run.
pub struct Stopped<'a, L> {
    thread: &'a ThreadHandle<L>,
    time_to_safepoint: Duration,
    exclusive: PhantomData<(&'a mut L, *const ())>,
}

impl<'a, L> Stopped<'a, L> {
    fn new(thread: &'a ThreadHandle<L>, time_to_safepoint: Duration) -> Self {
        Self { thread, time_to_safepoint, exclusive: PhantomData }
    }

    /// Gives its id and name.
    pub fn handle(&self) -> &'a ThreadHandle<L> {
        self.thread
    }

    /// The front end's data.
    pub fn local(&mut self) -> &mut L {
        // SAFETY: the owner is at a safepoint, and this is the only `Stopped` for it.
        unsafe { &mut *self.thread.0.local() }
    }

    /// Its compiled frames, innermost first.
    pub fn frames(&self) -> Frames<'a> {
        // SAFETY: compiled code reaches a safepoint only through a stub, and the thread stays at this one for `'a`.
        unsafe { self.thread.0.context.stack.frames() }
    }

    /// See [`Thread::depth`].
    pub fn depth(&self) -> usize {
        self.thread.0.depth()
    }

    /// How long the operation waited for its threads.
    pub fn time_to_safepoint(&self) -> Duration {
        self.time_to_safepoint
    }
}

/// An operation may run on the last thread to arrive, which saves waking the requester. It must not call a runtime, run
/// an attachment or wait for a stopped thread.
///
/// No other operation begins before a requester that was running is running again, so
/// references that the operation returns are still good. A panic releases the threads, and goes on in the requester.
impl<L: Send> Runtime<L> {
    /// Stops every thread, runs `operation`, and releases them.
    pub fn stop_the_world<R: Send>(
        &self,
        name: &'static str,
        operation: impl FnOnce(&mut World<'_, L>) -> R + Send,
    ) -> R {
        self.stop(&mut self.take_turn(), name, operation)
    }

    /// The same, unless `is_needed` says no once earlier operations have ended. Of several threads that find the heap
    /// full, only the first then collects. `is_needed` may be asked twice, and in a safe region.
    pub fn stop_the_world_if<R: Send>(
        &self,
        name: &'static str,
        is_needed: impl Fn() -> bool,
        operation: impl FnOnce(&mut World<'_, L>) -> R + Send,
    ) -> Option<R> {
        self.check_usable().unwrap_or_else(|error| panic!("{error}"));
        let leader = self.0.election.lead_or_wait(&self.0.rendezvous);
        if leader.is_none() && !is_needed() {
            return None;
        }
        let mut held = self.take_turn();
        held.leader = leader;
        is_needed().then(|| self.stop(&mut held, name, operation))
    }

    /// Stops one thread, which may be the caller, and runs `operation`. The others go on, but none can stop the world.
    ///
    /// # Panics
    /// If the thread belongs to another runtime.
    pub fn handshake<R: Send>(
        &self,
        name: &'static str,
        thread: &ThreadHandle<L>,
        operation: impl FnOnce(&mut Stopped<'_, L>) -> R + Send,
    ) -> Result<R, Gone> {
        assert!(Arc::ptr_eq(&thread.0.context.rendezvous, &self.0.rendezvous), "the thread belongs to another runtime");
        let mut held = self.take_turn();
        if thread.0.identity.is_gone.load(Relaxed) {
            return Err(Gone);
        }
        let on_one = |world: &mut World<'_, L>| operation(&mut Stopped::new(thread, world.time_to_safepoint()));
        Ok(self.operate(&mut held, name, Some(thread), on_one))
    }

    fn stop<'a, R: Send>(
        &'a self,
        held: &mut HeldTurn<'a, L>,
        name: &'static str,
        operation: impl FnOnce(&mut World<'_, L>) -> R + Send,
    ) -> R {
        self.let_others_run(&mut held.turn);
        self.operate(held, name, None, operation)
    }

    /// Back-to-back stops would close the roster again before anyone had got on it.
    fn let_others_run(&self, turn: &mut Turn<L>) {
        spin_until(turn.owed, || turn.released.elapsed() >= turn.owed);
        let now = Instant::now();
        if now - turn.released >= WAKING_TIME || !self.0.rendezvous.has_turned_away() {
            turn.last_open = now;
        } else if now - turn.last_open >= LONGEST_SHUT_OUT {
            thread::sleep(WAKING_TIME - (now - turn.released));
            turn.last_open = Instant::now();
        }
    }

    fn operate<'a, R: Send>(
        &'a self,
        held: &mut HeldTurn<'a, L>,
        name: &'static str,
        target: Option<&ThreadHandle<L>>,
        operation: impl FnOnce(&mut World<'_, L>) -> R + Send,
    ) -> R {
        let config = &self.0.config;
        if config.poll_mode != PollMode::Flag && held.has_company() {
            signals::claim_faults();
        }
        if config.suspend == Suspend::Preemptive {
            signals::claim_probes();
        }
        let threads = &held.turn.threads;
        let kind = target.map_or(EventKind::Safepoint, |thread| EventKind::Handshake {
            id: thread.id(),
            name: thread.0.identity.name.clone(),
        });

        let start = Instant::now();
        // SAFETY: we hold the turn.
        let awaited = unsafe { self.ask(target) };
        let mut event = Event {
            kind,
            operation: name,
            threads: threads.len(),
            awaited: awaited as usize,
            start,
            running: start - held.turn.released,
            time_to_safepoint: Duration::ZERO,
            cleanup: Vec::new(),
            operation_time: Duration::ZERO,
            stopped: Duration::ZERO,
            last: None,
        };
        let (mut operation, mut result) = (Some(operation), None);
        let mut job = || {
            event.time_to_safepoint = start.elapsed();
            if config.observer.is_some() {
                event.last = self.last_arrival();
            }
            let world = &mut World { threads, event: &mut event };
            result = operation.take().map(|operation| call_under_turn(|| operation(world)));
            let cleanup: Duration = event.cleanup.iter().map(|(_, time)| *time).sum();
            event.operation_time = (start.elapsed() - event.time_to_safepoint).saturating_sub(cleanup);
            // SAFETY: the requester holds the turn until the job is done.
            unsafe { self.release(target) };
            event.stopped = start.elapsed();
        };
        // A panic cannot leave while other threads may run the job. Its hook has already reported it.
        let on_late = || drop(call_under_turn(|| self.report_late(name, start, threads)));
        let deadline = config.late_after.and_then(|limit| start.checked_add(limit));
        // SAFETY: we hold the turn, and both closures catch panics.
        let must_wake = unsafe { self.0.rendezvous.run_when_arrived(awaited, &mut job, deadline, on_late) };
        held.waking = must_wake.then(|| Waking(&self.0.rendezvous));

        if target.is_none() {
            held.turn.released = start + event.stopped;
            held.turn.owed = if awaited == 0 { Duration::ZERO } else { event.stopped.min(SHORTEST_RUN) };
        }
        self.0.totals.add(&event);
        if let Some(observer) = &config.observer {
            // No thread sleeps on while an observer writes its log.
            (held.leader, held.waking) = (None, None);
            call_under_turn(|| observer.on_event(&event)).unwrap_or_else(|payload| panic::resume_unwind(payload));
        }
        result.expect("the job has run").unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// # Safety
    /// The caller holds the turn.
    unsafe fn ask(&self, target: Option<&ThreadHandle<L>>) -> u32 {
        let shared = &*self.0;
        let preempt = |member: &Member| {
            if shared.config.suspend == Suspend::Preemptive {
                // SAFETY: every member of this rendezvous is part of a context.
                unsafe { Context::of(member) }.os_thread.probe();
            }
        };
        // SAFETY: the caller holds the turn.
        unsafe {
            if let Some(thread) = target {
                let awaited = shared.rendezvous.ask_one(&thread.0.context.member);
                if awaited != 0 {
                    preempt(&thread.0.context.member);
                }
                awaited
            } else if shared.config.poll_mode == PollMode::GlobalPage {
                let awaited = shared.rendezvous.ask_all(Arming::Page, preempt);
                self.set_page_readable(false);
                awaited
            } else {
                shared.rendezvous.ask_all(Arming::PollWord, preempt)
            }
        }
    }

    /// # Safety
    /// This ends the `ask` of the same target, all of whose threads have arrived.
    unsafe fn release(&self, target: Option<&ThreadHandle<L>>) {
        if target.is_none() && self.0.config.poll_mode == PollMode::GlobalPage {
            self.set_page_readable(true);
        }
        // SAFETY: the requester still holds the turn.
        unsafe {
            match target {
                Some(thread) => self.0.rendezvous.release_one(&thread.0.context.member),
                None => self.0.rendezvous.release_all(),
            }
        }
    }

    fn set_page_readable(&self, readable: bool) {
        if let Err(error) = self.0.poll_page.set_readable(readable) {
            // A stop that is half done can be neither finished nor undone.
            eprintln!("cannot change the poll page's protection: {error}");
            std::process::abort();
        }
    }

    /// For a job.
    fn last_arrival(&self) -> Option<Sighting> {
        // SAFETY: a member is the first field of its thread, which is stopped until the job releases it.
        unsafe {
            let thread = self.0.rendezvous.last_arrival().cast::<Thread<L>>().as_ref()?;
            let call =
                || thread.context.stack.innermost_return_address().and_then(|after| CodeAddress::find(after - 1));
            Some(sighting(thread, published(thread).or_else(|| call().map(Position::Compiled))))
        }
    }

    fn report_late(&self, operation: &'static str, start: Instant, threads: &BTreeMap<u64, ThreadHandle<L>>) {
        let Some(observer) = &self.0.config.observer else { return };
        let waited = start.elapsed();
        let late: Vec<_> = threads.values().map(|it| &*it.0).filter(|it| it.context.member.is_awaited()).collect();
        signals::claim_probes();
        for thread in &late {
            thread.context.probed_pc.store(0, Relaxed);
            thread.context.os_thread.probe();
        }
        let pc = |thread: &Thread<L>| thread.context.probed_pc.load(Relaxed);
        while late.iter().any(|thread| pc(thread) == 0 && thread.context.member.is_awaited())
            && start.elapsed() < waited + PROBE_TIME
        {
            thread::sleep(WAKING_TIME);
        }
        let position = |thread| CodeAddress::find(pc(thread)).map(Position::Compiled).or_else(|| published(thread));
        let threads: Vec<_> = late.into_iter().map(|thread| sighting(thread, position(thread))).collect();
        if !threads.is_empty() {
            observer.on_late(&LateReport { operation, waited, threads });
        }
    }
}

fn published<L>(thread: &Thread<L>) -> Option<Position> {
    Some(thread.context.published.load(Relaxed)).filter(|&word| word != 0).map(Position::Published)
}

fn sighting<L>(thread: &Thread<L>, position: Option<Position>) -> Sighting {
    Sighting { id: thread.id(), name: thread.identity.name.clone(), position: position.unwrap_or(Position::Unknown) }
}
