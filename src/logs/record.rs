//! Each event as a line of text and as JSON, side by side so that the two say the same.

use serde_json::{Map, Value, json};
use stillpoint::{Collection, Event, Location, Sighting, Stop};

use super::Topic;
use crate::text::{bytes, counted, nanoseconds, time};

pub struct Record {
    /// `None` for late threads, which have an option of their own.
    pub(super) topic: Option<Topic>,
    pub text: String,
    pub json: Value,
}

impl Record {
    pub fn of(event: &Event) -> Option<Self> {
        let record = |topic, text, json| Self { topic: Some(topic), text, json };
        Some(match event {
            Event::Stop(stop) => Self::stop(stop),
            Event::Collection(collection) => Self::collection(collection),
            Event::Late { operation, waited, threads } => Self {
                topic: None,
                text: format!(
                    "late: {operation} has waited {} for {}",
                    time(*waited),
                    threads.iter().map(sighting_text).collect::<Vec<_>>().join(" and ")
                ),
                json: json!({
                    "event": "late",
                    "operation": operation,
                    "waited_ns": nanoseconds(*waited),
                    "late": threads.iter().map(sighting_json).collect::<Value>(),
                }),
            },
            Event::Compiled { function, address, bytes: size, time: taken, is_loop } => record(
                Topic::Jit,
                format!(
                    "jit: compiled {}{function} in {}, {} at {address:#x}",
                    if *is_loop { "a running loop of " } else { "" },
                    time(*taken),
                    bytes(*size)
                ),
                json!({
                    "event": "jit",
                    "function": **function,
                    "loop": is_loop,
                    "address": address,
                    "code_bytes": size,
                    "compile_ns": nanoseconds(*taken),
                }),
            ),
            Event::CodeFlushed { functions, bytes: size } => record(
                Topic::Jit,
                format!("jit: freed {}, {}", counted(*functions, "function"), bytes(*size)),
                json!({ "event": "flush-code", "functions": functions, "code_bytes": size }),
            ),
            Event::Reloaded { file } => {
                record(Topic::Jit, format!("jit: reloaded {file}"), json!({ "event": "reload", "file": **file }))
            }
            Event::Deoptimized { thread, at, frames, objects } => {
                let mut json = json!({ "event": "deopt", "frames": frames, "objects": objects });
                json.as_object_mut()?.extend(place_json(thread, at.as_ref()));
                let (frames, objects) = (counted(*frames, "interpreted frame"), counted(*objects, "object"));
                let place = place_text(thread, at.as_ref());
                record(Topic::Deopt, format!("deopt: {place} goes on as {frames}, with {objects} rebuilt"), json)
            }
            Event::BiasRevoked { type_name, from, type_unbiased } => record(
                Topic::Lock,
                format!(
                    "lock: revoked the bias of a {type_name} from {from:?}{}",
                    if *type_unbiased { "; that type is no longer biased" } else { "" }
                ),
                json!({ "event": "lock", "type": **type_name, "from": **from, "type_unbiased": type_unbiased }),
            ),
            _ => return None,
        })
    }

    fn stop(stop: &Stop) -> Self {
        let Stop { operation, threads, awaited, .. } = *stop;
        let cleanup = stop.cleanup.iter().map(|(_, time)| *time).sum();
        let tasks = stop.cleanup.iter();
        let mut json = json!({
            "event": if stop.target.is_some() { "handshake" } else { "safepoint" },
            "operation": operation,
            "threads": threads,
            "awaited": awaited,
            "running_ns": nanoseconds(stop.running),
            "ttsp_ns": nanoseconds(stop.time_to_safepoint),
            "cleanup_ns": nanoseconds(cleanup),
            "cleanup": tasks.clone().map(|&(task, taken)| (task, nanoseconds(taken))).collect::<Value>(),
            "operation_ns": nanoseconds(stop.operation_time),
            "stopped_ns": nanoseconds(stop.stopped),
            "last": stop.last.as_ref().map(sighting_json),
        });
        let (topic, subject) = match &stop.target {
            Some(target) => {
                json["thread"] = json!(**target);
                (Topic::Handshake, format!("handshake {operation}: {target:?}"))
            }
            None => {
                let (threads, running) = (counted(threads, "thread"), time(stop.running));
                (Topic::Safepoint, format!("safepoint {operation}: {threads} ({awaited} awaited), ran {running}"))
            }
        };
        let tasks: Vec<_> = tasks.map(|&(task, taken)| format!("{task} {}", time(taken))).collect();
        let text = format!(
            "{subject}, ttsp {}{}, operation {}, stopped {}{}",
            time(stop.time_to_safepoint),
            if tasks.is_empty() { String::new() } else { format!(", cleanup ({})", tasks.join(", ")) },
            time(stop.operation_time),
            time(stop.stopped),
            stop.last.as_ref().map(|last| format!(", last {}", sighting_text(last))).unwrap_or_default(),
        );
        Self { topic: Some(topic), text, json }
    }

    fn collection(collection: &Collection) -> Self {
        let Collection { before_bytes, after_bytes, heap_bytes, promoted_bytes, objects_moved, workers, pause, .. } =
            *collection;
        let (kind, cause) = (collection.kind.name(), collection.cause.name());
        let [before, after, heap, promoted] = [before_bytes, after_bytes, heap_bytes, promoted_bytes].map(bytes);
        let (moved, crew) = (counted(objects_moved, "object"), counted(workers, "worker"));
        let text = format!(
            "gc {kind} ({cause}): {before} -> {after} of {heap}, moved {moved}, promoted {promoted}, {crew}, pause {}",
            time(pause)
        );
        let json = json!({
            "event": "gc",
            "kind": kind,
            "cause": cause,
            "before_bytes": before_bytes,
            "after_bytes": after_bytes,
            "heap_bytes": heap_bytes,
            "promoted_bytes": promoted_bytes,
            "objects_moved": objects_moved,
            "workers": workers,
            "pause_ns": nanoseconds(pause),
        });
        Self { topic: Some(Topic::Gc), text, json }
    }
}

fn place_text(thread: &str, at: Option<&Location>) -> String {
    format!("{thread:?}{}", at.map(|at| format!(" in {at}")).unwrap_or_default())
}

/// All but the thread are null for one that is outside the script's code.
pub fn place_json(thread: &str, at: Option<&Location>) -> Map<String, Value> {
    let fields = [
        ("thread", json!(thread)),
        ("function", json!(at.map(|at| &*at.function))),
        ("file", json!(at.map(|at| &*at.file))),
        ("line", json!(at.map(|at| at.line))),
    ];
    fields.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

fn sighting_text(sighting: &Sighting) -> String {
    place_text(&sighting.thread, sighting.at.as_ref())
}

fn sighting_json(sighting: &Sighting) -> Value {
    place_json(&sighting.thread, sighting.at.as_ref()).into()
}
