//! What `attach` prints for each question, as text or as JSON.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};
use stillpoint::{Engine, LockedObject, ThreadDump, ThreadInfo};

use crate::options::Format;
use crate::statistics::{operations_json, operations_table};
use crate::text::{bytes, counted, nanoseconds, table, time};

pub fn threads(dump: &ThreadDump, format: Format) -> String {
    format.choose(|| dump.to_string(), || dump_json(dump))
}

/// The part of a dump that is about its cycles.
pub fn deadlocks(mut dump: ThreadDump, format: Format) -> String {
    let names: HashSet<_> = dump.deadlocks.iter().flatten().collect();
    dump.threads.retain(|thread| names.contains(&thread.name));
    let text = || if dump.deadlocks.is_empty() { "no deadlocks\n".into() } else { dump.to_string() };
    format.choose(text, || dump_json(&dump))
}

fn dump_json(dump: &ThreadDump) -> Value {
    let object = |object: &LockedObject| json!({ "type": *object.type_name, "address": object.address });
    let thread = |thread: &ThreadInfo| {
        let frames = thread.trace.frames.iter();
        let frames = frames.map(|at| json!({ "function": *at.function, "file": *at.file, "line": at.line }));
        json!({
            "name": *thread.name,
            "state": thread.state.to_string(),
            "frames": frames.collect::<Value>(),
            "frames_left_out": thread.trace.gap.map_or(0, |(count, _)| count),
            "holds": thread.holds.iter().map(object).collect::<Value>(),
        })
    };
    let cycles = dump.deadlocks.iter().map(|cycle| cycle.iter().map(|name| &**name).collect::<Value>());
    json!({ "threads": dump.threads.iter().map(thread).collect::<Value>(), "deadlocks": cycles.collect::<Value>() })
}

pub fn collect(engine: &Engine, format: Format) -> String {
    let before = engine.heap_used();
    engine.collect_garbage();
    let after = engine.heap_used();
    format.choose(
        || format!("collected: {} -> {}\n", bytes(before), bytes(after)),
        || json!({ "before_bytes": before, "after_bytes": after }),
    )
}

pub fn census(engine: &Engine, format: Format) -> String {
    let census = engine.heap_census();
    let row = |objects: usize, size: usize, name: &str| [objects.to_string(), size.to_string(), name.into()];
    let total = row(census.iter().map(|it| it.objects).sum(), census.iter().map(|it| it.bytes).sum(), "(all)");
    let rows = census.iter().map(|it| row(it.objects, it.bytes, &it.type_name));
    let types = census.iter().map(|it| json!({ "type": *it.type_name, "objects": it.objects, "bytes": it.bytes }));
    format.choose(
        || table([">objects", ">bytes", "type"], rows.chain([total])),
        || json!({ "types": types.collect::<Value>() }),
    )
}

pub fn statistics(engine: &Engine, uptime: Duration, format: Format) -> String {
    let figures = engine.statistics();
    let text = format!(
        "uptime   {}\nthreads  {}\nheap     {} of at most {}\ncode     {} in {}\n\n{}",
        time(uptime),
        figures.threads,
        bytes(figures.heap_used_bytes),
        bytes(figures.heap_max_bytes),
        bytes(figures.code_bytes),
        counted(figures.compiled_functions, "function"),
        operations_table(&figures.operations),
    );
    let json = json!({
        "uptime_ns": nanoseconds(uptime),
        "threads": figures.threads,
        "heap_used_bytes": figures.heap_used_bytes,
        "heap_max_bytes": figures.heap_max_bytes,
        "compiled_functions": figures.compiled_functions,
        "code_bytes": figures.code_bytes,
        "operations": operations_json(&figures.operations),
    });
    format.choose(|| text, || json)
}
