//! Each event as a line of text and as JSON. Only the form that is asked for is made, as a script's thread pays for it.

use std::time::Duration;

use serde_json::{Map, Value, json};
use stillpoint::{Collection, Event, Location, Sighting, Stop};

use crate::text::{bytes, counted, nanoseconds, time};

pub fn text(event: &Event) -> Option<String> {
    Some(match event {
        Event::Stop(stop) => stop_text(stop),
        Event::Collection(collection) => collection_text(collection),
        Event::Late { operation, waited, threads } => {
            let threads: Vec<_> = threads.iter().map(sighting_text).collect();
            format!("late: {operation} has waited {} for {}", time(*waited), threads.join(" and "))
        }
        Event::Compiled { function, address, bytes: size, time: taken, is_loop } => {
            let part = if *is_loop { "a running loop of " } else { "" };
            format!("jit: compiled {part}{function} in {}, {} at {address:#x}", time(*taken), bytes(*size))
        }
        Event::CodeFlushed { functions, bytes: size } => {
            format!("jit: freed {}, {}", counted(*functions, "function"), bytes(*size))
        }
        Event::Reloaded { file } => format!("jit: reloaded {file}"),
        Event::Deoptimized { thread, at, frames, objects } => {
            let (frames, objects) = (counted(*frames, "interpreted frame"), counted(*objects, "object"));
            format!("deopt: {} goes on as {frames}, with {objects} rebuilt", place_text(thread, at.as_ref()))
        }
        Event::BiasRevoked { type_name, from, type_unbiased } => {
            let rest = if *type_unbiased { "; that type is no longer biased" } else { "" };
            format!("lock: revoked the bias of a {type_name} from {from:?}{rest}")
        }
        _ => return None,
    })
}

pub fn json(event: &Event) -> Option<Value> {
    Some(match event {
        Event::Stop(stop) => stop_json(stop),
        Event::Collection(collection) => collection_json(collection),
        Event::Late { operation, waited, threads } => json!({
            "event": "late",
            "operation": operation,
            "waited_ns": nanoseconds(*waited),
            "late": threads.iter().map(sighting_json).collect::<Value>(),
        }),
        Event::Compiled { function, address, bytes, time, is_loop } => json!({
            "event": "jit",
            "function": **function,
            "loop": is_loop,
            "address": address,
            "code_bytes": bytes,
            "compile_ns": nanoseconds(*time),
        }),
        Event::CodeFlushed { functions, bytes } => {
            json!({ "event": "flush-code", "functions": functions, "code_bytes": bytes })
        }
        Event::Reloaded { file } => json!({ "event": "reload", "file": **file }),
        Event::Deoptimized { thread, at, frames, objects } => {
            let mut json = json!({ "event": "deopt", "frames": frames, "objects": objects });
            json.as_object_mut()?.extend(place_json(thread, at.as_ref()));
            json
        }
        Event::BiasRevoked { type_name, from, type_unbiased } => {
            json!({ "event": "lock", "type": **type_name, "from": **from, "type_unbiased": type_unbiased })
        }
        _ => return None,
    })
}

pub fn cleanup_time(stop: &Stop) -> Duration {
    stop.cleanup.iter().map(|(_, time)| *time).sum()
}

fn stop_kind(stop: &Stop) -> &'static str {
    if stop.target.is_some() { "handshake" } else { "safepoint" }
}

fn stop_text(stop: &Stop) -> String {
    let kind = stop_kind(stop);
    // An empty operation is named after its kind.
    let operation = if stop.operation == kind { "(empty)" } else { stop.operation };
    let subject = match &stop.target {
        Some(target) => format!("{target:?}"),
        None => format!("{} ({} awaited), ran {}", counted(stop.threads, "thread"), stop.awaited, time(stop.running)),
    };
    let tasks: Vec<_> = stop.cleanup.iter().map(|&(task, taken)| format!("{task} {}", time(taken))).collect();
    format!(
        "{kind} {operation}: {subject}, ttsp {}{}, operation {}, stopped {}{}",
        time(stop.time_to_safepoint),
        if tasks.is_empty() { String::new() } else { format!(", cleanup ({})", tasks.join(", ")) },
        time(stop.operation_time),
        time(stop.stopped),
        stop.last.as_ref().map(|last| format!(", last {}", sighting_text(last))).unwrap_or_default(),
    )
}

fn stop_json(stop: &Stop) -> Value {
    let mut json = json!({
        "event": stop_kind(stop),
        "operation": stop.operation,
        "threads": stop.threads,
        "awaited": stop.awaited,
        "running_ns": nanoseconds(stop.running),
        "ttsp_ns": nanoseconds(stop.time_to_safepoint),
        "cleanup_ns": nanoseconds(cleanup_time(stop)),
        "cleanup": stop.cleanup.iter().map(|&(task, taken)| (task, nanoseconds(taken))).collect::<Value>(),
        "operation_ns": nanoseconds(stop.operation_time),
        "stopped_ns": nanoseconds(stop.stopped),
        "last": stop.last.as_ref().map(sighting_json),
    });
    if let Some(target) = &stop.target {
        json["thread"] = json!(**target);
    }
    json
}

fn collection_text(collection: &Collection) -> String {
    let Collection { before_bytes, after_bytes, heap_bytes, promoted_bytes, .. } = *collection;
    let (kind, cause, pause) = (collection.kind.name(), collection.cause.name(), time(collection.pause));
    let [before, after, heap, promoted] = [before_bytes, after_bytes, heap_bytes, promoted_bytes].map(bytes);
    let (moved, crew) = (counted(collection.objects_moved, "object"), counted(collection.workers, "worker"));
    format!(
        "gc {kind} ({cause}): {before} -> {after} of {heap}, moved {moved}, promoted {promoted}, {crew}, pause {pause}"
    )
}

fn collection_json(collection: &Collection) -> Value {
    json!({
        "event": "gc",
        "kind": collection.kind.name(),
        "cause": collection.cause.name(),
        "before_bytes": collection.before_bytes,
        "after_bytes": collection.after_bytes,
        "heap_bytes": collection.heap_bytes,
        "promoted_bytes": collection.promoted_bytes,
        "objects_moved": collection.objects_moved,
        "workers": collection.workers,
        "pause_ns": nanoseconds(collection.pause),
    })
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
