//! A thread dump that comes back even where a thread never polls.
//!
//! A stop cannot be called off, so another thread asks for it. If it does not come, each late thread is found by a
//! signal. The stop then holds up every handshake too, so where one is likely to stall, the threads that are not running
//! are looked at before it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use stillpoint_lang::mir::Author;
use stillpoint_runtime::ThreadHandle;

use super::Vm;
use super::context::{Local, SAMPLE};
use super::inspect::Snapshot;
use super::profile::Place;
use super::trace::Spots;
use crate::{CountedLoops, Poll, ThreadDump, ThreadInfo, ThreadState};

/// How long a stop may take where loops have no polls, and where only a busy machine can delay it.
const SHORT_PATIENCE: Duration = Duration::from_millis(250);
const LONG_PATIENCE: Duration = Duration::from_secs(5);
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
        // Behind a stalled stop, each new attempt would only leave one more thread waiting.
        if self.is_glancing.swap(true, Relaxed) {
            drop(sender);
        } else if std::thread::Builder::new().name("dump".into()).spawn(move || vm.try_to_dump(&sender)).is_err() {
            self.is_glancing.store(false, Relaxed);
        }
        let mut snapshots = Vec::new();
        loop {
            match progress.recv_timeout(if self.may_stall() { SHORT_PATIENCE } else { LONG_PATIENCE }) {
                Ok(Progress::Thread(snapshot)) => snapshots.push(snapshot),
                Ok(Progress::Whole(dump)) => return dump,
                Err(_) => return self.dump_without_stop(snapshots),
            }
        }
    }

    fn try_to_dump(&self, progress: &Sender<Progress>) {
        // A send fails once the caller has lost patience.
        for thread in self.attached_threads().iter().filter(|thread| self.may_stall() && !thread.is_running()) {
            let look = self
                .runtime
                .handshake("thread-dump", thread, |thread| self.snapshot(thread, Some(self.latest().program())));
            _ = look.map(|snapshot| progress.send(Progress::Thread(snapshot)));
        }
        let dump = self.dump_threads();
        self.is_glancing.store(false, Relaxed);
        _ = progress.send(Progress::Whole(dump));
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
