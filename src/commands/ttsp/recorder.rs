//! Keeps the stops that one thread asks for, and blames each on the last thread to arrive.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use stillpoint::{Event, Location, Sighting, Stop};

use crate::source_lines::whole_line;

pub struct Sample {
    pub start: Instant,
    pub time_to_safepoint: Duration,
    pub stopped: Duration,
}

/// A thread's name and line.
pub type Culprit = (Arc<str>, Option<Location>);

/// The stops that waited for one culprit.
#[derive(Clone, Copy, Default)]
pub struct Delays {
    pub count: usize,
    pub total: Duration,
    pub max: Duration,
}

#[derive(Default)]
pub struct Recording {
    pub samples: Vec<Sample>,
    /// How many of them found every thread in a safe region.
    pub idle: usize,
    pub late: BTreeMap<Culprit, Delays>,
    /// How long the last stop had waited, if it was still waiting at the end.
    pub unfinished: Option<Duration>,
}

#[derive(Default)]
pub struct Recorder {
    requester: Option<ThreadId>,
    recording: Recording,
    /// The start of the stop that is under way, and the threads that were seen while it waited.
    stall: Option<(Instant, Vec<Sighting>)>,
    is_finished: bool,
}

impl Recorder {
    /// Observers run on the thread that asked, which tells our stops from the script's own.
    pub fn follow_this_thread(&mut self) {
        self.requester = Some(thread::current().id());
    }

    /// `None` once finished.
    pub fn count(&self) -> Option<usize> {
        (!self.is_finished).then_some(self.recording.samples.len())
    }

    pub fn record(&mut self, event: &Event) {
        let is_ours = self.requester == Some(thread::current().id());
        match event {
            // Ours may be queued behind a collection that never gets its threads.
            Event::Late { waited, threads, .. } => self.stall = Some((Instant::now() - *waited, threads.clone())),
            // Before `main` starts there is nothing to stop.
            Event::Stop(stop) if is_ours && stop.threads > 0 => self.add(stop),
            Event::Stop(_) => self.stall = None,
            _ => {}
        }
    }

    pub fn finish(&mut self) -> Recording {
        if let Some((start, threads)) = self.stall.take() {
            let waited = start.elapsed();
            threads.iter().for_each(|thread| self.blame(thread, waited));
            self.recording.unfinished = Some(waited);
        }
        self.is_finished = true;
        std::mem::take(&mut self.recording)
    }

    fn add(&mut self, stop: &Stop) {
        let Stop { start, time_to_safepoint, stopped, .. } = *stop;
        self.recording.samples.push(Sample { start, time_to_safepoint, stopped });
        self.recording.idle += usize::from(stop.awaited == 0);
        let seen = self.stall.take().map(|(_, threads)| threads).unwrap_or_default();
        if let Some(last) = &stop.last {
            let while_late = seen.iter().find(|seen| seen.thread == last.thread && seen.at.is_some());
            self.blame(while_late.unwrap_or(last), time_to_safepoint);
        }
    }

    fn blame(&mut self, thread: &Sighting, delay: Duration) {
        let line = thread.stalling_loop.as_ref().or(thread.at.as_ref()).map(whole_line);
        let delays = self.recording.late.entry((thread.thread.clone(), line)).or_default();
        *delays = Delays { count: delays.count + 1, total: delays.total + delay, max: delays.max.max(delay) };
    }
}
