//! `--trace`: events in the JSON trace format, which Perfetto opens.
//!
//! Each event is appended as it happens. Only the closing bracket waits for the end, and Perfetto does without it, so the
//! trace of a crash opens too. It would not if the array were inside an object.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use stillpoint::{Error, Event};

use super::record::cleanup_time;
use crate::output_file::OutputFile;

/// Operations take turns, so the slices of one track never overlap.
#[derive(Clone, Copy)]
enum Track {
    Safepoints = 1,
    Handshakes,
    Collections,
    Events,
}

const TRACKS: [(Track, &str); 4] = [
    (Track::Safepoints, "safepoints"),
    (Track::Handshakes, "handshakes"),
    (Track::Collections, "collections"),
    (Track::Events, "code and locks"),
];

thread_local! {
    /// When the operation of this thread's last stop ended. A collection is reported by the thread that asked for its
    /// stop, but other threads' stops may come between the two events.
    static OPERATION_END: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub struct Timeline {
    file: OutputFile,
    origin: Instant,
}

impl Timeline {
    pub fn create(path: &Path, origin: Instant) -> Result<Self, Error> {
        let mut timeline = Self { file: OutputFile::create(path)?, origin };
        let process = json!({ "ph": "M", "name": "process_name", "pid": 1, "args": { "name": "stillpoint" } });
        timeline.file.append(&format!("[\n{process}"));
        let name = |(track, name): (Track, &str)| json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": track as u8, "args": { "name": name } });
        timeline.append(&TRACKS.map(name));
        Ok(timeline)
    }

    /// `details` is the event as the log has it.
    pub fn add(&mut self, event: &Event, details: Value) {
        match event {
            Event::Stop(stop) => {
                let track = if stop.target.is_some() { Track::Handshakes } else { Track::Safepoints };
                let arrived = stop.start + stop.time_to_safepoint;
                let cleanup = cleanup_time(stop);
                OPERATION_END.set(Some(arrived + stop.operation_time + cleanup));
                self.append(&[
                    self.slice(track, stop.operation, stop.start, stop.stopped, details),
                    self.slice(track, "time to safepoint", stop.start, stop.time_to_safepoint, json!({})),
                    self.slice(track, "operation", arrived, stop.operation_time + cleanup, json!({})),
                ]);
            }
            Event::Collection(collection) => {
                let end = OPERATION_END.get().unwrap_or_else(Instant::now);
                let (start, name) = (end - collection.pause, format!("{} collection", collection.kind.name()));
                let heap = |at: Instant, bytes: usize| json!({ "ph": "C", "name": "heap", "pid": 1, "ts": self.stamp(at), "args": { "bytes": bytes } });
                self.append(&[
                    self.slice(Track::Collections, &name, start, collection.pause, details),
                    heap(start, collection.before_bytes),
                    heap(end, collection.after_bytes),
                ]);
            }
            _ => {
                let (name, now, track) = (&details["event"], self.stamp(Instant::now()), Track::Events as u8);
                self.append(&[json!({ "ph": "i", "name": name, "pid": 1, "tid": track, "ts": now, "args": details })]);
            }
        }
    }

    pub fn end(mut self) -> OutputFile {
        self.file.append("\n]\n");
        self.file
    }

    fn slice(&self, track: Track, name: &str, start: Instant, length: Duration, details: Value) -> Value {
        let (track, start, length) = (track as u8, self.stamp(start), microseconds(length));
        json!({ "ph": "X", "name": name, "pid": 1, "tid": track, "ts": start, "dur": length, "args": details })
    }

    fn stamp(&self, at: Instant) -> f64 {
        microseconds(at - self.origin)
    }

    fn append(&mut self, entries: &[Value]) {
        self.file.append(&entries.iter().map(|entry| format!(",\n{entry}")).collect::<String>());
    }
}

fn microseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1000.0
}
