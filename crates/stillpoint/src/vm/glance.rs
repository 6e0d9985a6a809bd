//! A thread dump that comes back even where a thread never polls.
//!
//! A stop cannot be called off, so another thread asks for it. If it does not come, each late thread is found by a
//! signal. The stop then holds up every handshake too, so where one is likely to stall, the threads that wait or poll
//! are looked at before it, one by one.

use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use stillpoint_lang::mir::Author;
use stillpoint_runtime::{Stopped, ThreadHandle};

use super::Vm;
use super::context::{Local, SAMPLE};
use super::inspect::Snapshot;
use super::profile::Place;
use super::trace::Spots;
use crate::{CountedLoops, Poll, ThreadDump, ThreadInfo, ThreadState};

/// How long a stop may take where loops have no polls, and where only a busy machine can delay it.
const SHORT_PATIENCE: Duration = Duration::from_millis(250);
const LONG_PATIENCE: Duration = Duration::from_secs(5);
/// A running thread that has not polled this long after a signal is not asked for a handshake.
const POLLING_TIME: Duration = Duration::from_millis(20);
/// How long late threads get to answer a signal, and how often it is sent.
const SIGNAL_PATIENCE: Duration = Duration::from_secs(1);
const SIGNAL_INTERVAL: Duration = Duration::from_millis(1);

enum Progress {
    Thread(Snapshot),
    Whole(ThreadDump),
}

impl Vm {
    /// Whether compiled loops may lack polls.
    pub fn may_stall(&self) -> bool {
        self.config.poll == Poll::None || self.config.counted_loops == CountedLoops::Omit
    }

    /// Not for a running thread.
    pub fn glance_at_threads(&self) -> ThreadDump {
        let (sender, progress) = mpsc::channel();
        let vm = self.this.upgrade().expect("the engine is in use");
        let patience = if self.may_stall() { SHORT_PATIENCE } else { LONG_PATIENCE };
        // Without that thread the channel closes, and the signals are all that there is.
        _ = std::thread::Builder::new().name("dump".into()).spawn(move || vm.try_to_dump(&sender, patience));
        let mut snapshots = Vec::new();
        loop {
            match progress.recv_timeout(patience) {
                Ok(Progress::Thread(snapshot)) => snapshots.push(snapshot),
                Ok(Progress::Whole(dump)) => return dump,
                Err(_) => return self.dump_without_stop(snapshots),
            }
        }
    }

    /// Its sends fail once the caller has lost patience.
    fn try_to_dump(&self, progress: &Sender<Progress>, patience: Duration) {
        // Behind a stalled stop, each new attempt would only leave one more thread waiting.
        let Some(_one_at_a_time) = self.glancing.try_lock_for(patience) else { return };
        let look_at = |thread: &ThreadHandle<Local>| {
            let snapshot = |thread: &mut Stopped<Local>| self.snapshot(thread, Some(self.latest().program()));
            if let Ok(snapshot) = self.runtime.handshake("thread-dump", thread, snapshot) {
                _ = progress.send(Progress::Thread(snapshot));
            }
        };
        if self.may_stall() {
            let (running, waiting): (Vec<_>, Vec<_>) =
                self.attached_threads().into_iter().partition(|thread| thread.sample(SAMPLE));
            waiting.iter().for_each(look_at);
            std::thread::sleep(POLLING_TIME);
            // A thread takes its own sample when it polls.
            running.iter().filter(|thread| thread.take_sample().is_none()).for_each(look_at);
        }
        _ = progress.send(Progress::Whole(self.dump_threads()));
    }

    fn attached_threads(&self) -> Vec<ThreadHandle<Local>> {
        let mut threads = Vec::new();
        self.threads.for_each_attached(|thread| threads.push(thread.clone()));
        threads.sort_by_key(ThreadHandle::id);
        threads
    }

    fn dump_without_stop(&self, mut snapshots: Vec<Snapshot>) -> ThreadDump {
        snapshots.retain(|snapshot| !snapshot.thread.is_running());
        let seen: FxHashSet<u64> = snapshots.iter().map(|snapshot| snapshot.thread.id()).collect();
        let mut dump = self.describe(snapshots);
        let start = Instant::now();
        for thread in self.attached_threads().iter().filter(|thread| !seen.contains(&thread.id())) {
            let mut place = None;
            // A sample from an earlier look would be stale.
            thread.take_sample();
            while place.is_none() && start.elapsed() < SIGNAL_PATIENCE && thread.sample(SAMPLE) {
                std::thread::sleep(SIGNAL_INTERVAL);
                place = thread.take_sample().and_then(Place::of);
            }
            let (version, mut spots) = (self.latest(), Spots::default());
            let program = version.program();
            let frames = place.iter().flat_map(Place::spots);
            frames.filter(|spot| program.functions[spot.0].author == Author::Script).for_each(|spot| spots.push(spot));
            dump.threads.push(ThreadInfo {
                name: thread.name().into(),
                state: if thread.is_running() { ThreadState::Late } else { ThreadState::Unseen },
                trace: spots.trace(program),
                holds: Vec::new(),
            });
        }
        dump
    }
}
