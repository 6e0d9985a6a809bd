//! `--log`, `--safepoint-stats`, `--safepoint-timeout`, `--trace` and `--perf-map`.

use serde_json::Value;

use crate::live::Live;
use crate::support::{run, run_script};
use crate::{Scratch, assert_mentions, items, json, number};

/// Causes an event of every topic.
const BUSY: &str = r#"struct Cell { value: int }
fn main() {
    let cell = Cell { value: 0 };
    lock cell { cell.value += 1; }
    let spins = Atomic::new(0);
    let spinner = spawn_named("spin\n\"ner", || {
        lock cell { cell.value += 1; }
        loop { spins.add(1); }
    });
    while spins.load() == 0 { sleep(1); }
    vm::safepoint();
    spinner.handshake();
    vm::gc();
    vm::deoptimize();
    println(cell.value);
}"#;

fn events(args: &[&str], script: &str) -> Vec<Value> {
    let ran = run_script(&[&["run", "--log-format", "json"], args].concat(), script);
    assert_eq!(ran.status, Some(0), "{ran:?}");
    ran.err.lines().map(json).collect()
}

fn find<'a>(events: &'a [Value], key: &str, value: &str) -> &'a Value {
    events.iter().find(|event| event[key] == value).unwrap_or_else(|| panic!("no {key} {value} in {events:#?}"))
}

#[test]
fn a_stop_accounts_for_its_time_and_names_the_last_thread() {
    let events = events(&["--log", "all"], BUSY);
    let stop = find(&events, "operation", "safepoint");
    assert_eq!((&stop["event"], number(&stop["threads"])), (&"safepoint".into(), 2));
    assert_eq!((&stop["last"]["thread"], number(&stop["last"]["line"])), (&"spin\n\"ner".into(), 8));
    for stop in events.iter().filter(|event| event.get("ttsp_ns").is_some()) {
        let parts: u64 = ["ttsp_ns", "cleanup_ns", "operation_ns"].map(|key| number(&stop[key])).iter().sum();
        assert!(parts <= number(&stop["stopped_ns"]) && stop["running_ns"].is_u64(), "{stop}");
    }
    let gc = find(&events, "event", "gc");
    assert_eq!((&gc["kind"], &gc["cause"]), (&"full".into(), &"explicit".into()));
    assert!(number(&gc["after_bytes"]) <= number(&gc["before_bytes"]).min(number(&gc["heap_bytes"])));
    assert!(number(&gc["pause_ns"]) <= number(&find(&events, "operation", "gc-full")["stopped_ns"]));
}

#[test]
fn a_topic_logs_its_own_events_and_no_others() {
    for topic in ["safepoint", "handshake", "gc", "jit", "deopt", "lock"] {
        let events = events(&["--log", topic], BUSY);
        let is_own = |event: &Value| event["event"] == topic || topic == "jit" && event["event"] == "flush-code";
        assert!(!events.is_empty() && events.iter().all(is_own), "{topic}: {events:#?}");
    }
    assert_eq!(events(&[], BUSY), [Value::Null; 0]);
}

#[test]
fn a_name_cannot_start_a_line_of_the_text_log() {
    let ran = run_script(&["run", "--log", "all"], BUSY);
    assert_mentions(&ran.err, &["safepoint gc-full: 2 threads", r#"last "spin\n\"ner" in"#, "gc full (explicit)"]);
    assert!(ran.err.lines().all(|line| line.starts_with('[')), "{}", ran.err);
}

#[test]
fn the_log_the_trace_and_the_statistics_agree_however_the_script_ends() {
    let endings =
        [("", 0), ("exit(7);", 7), ("throw \"no\";", 1), ("let c: Channel<int> = Channel::new(1); c.recv();", 1)];
    for (ending, status) in endings {
        let scratch = Scratch::new();
        let (log, trace) = (scratch.path("log"), scratch.path("trace"));
        let args =
            ["run", "--log", "gc", "--log-file", &log, "--trace", &trace, "--safepoint-stats", "--log-format=json"];
        let ran = run_script(&args, &format!("fn main() {{ for i in 0..5 {{ vm::gc(); }} {ending} }}"));
        assert_eq!(ran.status, Some(status), "{ran:?}");
        assert_eq!(scratch.read("log").lines().map(json).filter(|line| line["event"] == "gc").count(), 5);

        let statistics = json(ran.err.lines().last().unwrap());
        let totals = items(&statistics["operations"]).find(|totals| totals["operation"] == "gc-full").unwrap();
        assert_eq!(totals["count"], 5);

        let trace = json(&scratch.read("trace"));
        let slices = |name: &str| items(&trace).filter(|it| it["name"] == name).collect::<Vec<_>>();
        let (stops, collections) = (slices("gc-full"), slices("full collection"));
        assert_eq!((stops.len(), collections.len()), (5, 5));
        let stopped: u64 = stops.iter().map(|stop| number(&stop["args"]["stopped_ns"])).sum();
        assert_eq!(stopped, number(&totals["stopped_ns"]["total"]));
        let span = |slice: &Value| ["ts", "dur"].map(|key| (slice[key].as_f64().unwrap() * 1000.0).round());
        for ([start, length], [inner_start, inner_length]) in
            stops.into_iter().map(span).zip(collections.into_iter().map(span))
        {
            assert!(start <= inner_start && inner_start + inner_length <= start + length);
        }
    }
}

#[test]
fn the_trace_is_closed_after_a_compile_error() {
    let scratch = Scratch::new();
    assert_eq!(run_script(&["run", "--trace", &scratch.path("trace")], "fn main() { 1 + }").status, Some(2));
    assert!(json(&scratch.read("trace")).is_array());
}

#[test]
fn the_log_outlives_a_kill() {
    let scratch = Scratch::new();
    let script = scratch.write("a.still", r#"fn main() { vm::gc(); eprintln("ready"); read_line(); }"#);
    let mut live = Live::start(&["run", "--log", "gc", "--log-file", &scratch.path("log"), &script]);
    live.err.until("ready");
    live.signal(libc::SIGKILL);
    assert_eq!(live.wait(), Err(libc::SIGKILL));
    assert_mentions(&scratch.read("log"), &["gc full"]);
}

#[test]
fn a_late_thread_is_named_while_it_is_still_late() {
    let scratch = Scratch::new();
    let script = "fn main() {
        let spins = Atomic::new(0);
        spawn_named(\"hog\", || { for i in 0..1 << 60 { spins.store(i); } });
        while spins.load() == 0 { sleep(1); }
        vm::safepoint();
    }";
    let script = scratch.write("a.still", script);
    let live = Live::start(&["run", "--counted-loops=omit", "--safepoint-timeout=1ms", "--log-format=json", &script]);
    let late = json(&live.err.until("late"));
    assert_eq!((&late["operation"], &late["late"][0]["thread"]), (&"safepoint".into(), &"hog".into()));
    assert!(number(&late["waited_ns"]) >= 1_000_000);
}

#[test]
fn the_perf_map_has_each_compiled_function() {
    let mut live = Live::start(&["eval", "--perf-map", "--log", "jit", "--log-format", "json", "1"]);
    assert_eq!(live.wait(), Ok(0));
    let path = format!("/tmp/perf-{}.map", live.pid());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    let line = |it: Value| {
        format!("{:x} {:x} {}\n", number(&it["address"]), number(&it["code_bytes"]), it["function"].as_str().unwrap())
    };
    assert_eq!(map, live.err.rest().lines().map(json).map(line).collect::<String>());
    assert_mentions(&map, &[" main\n"]);
}

#[test]
fn a_file_that_cannot_be_written_is_an_error() {
    let scratch = Scratch::new();
    let ran = run(["eval", "--trace", &scratch.path("no/such"), "1"]);
    assert_eq!((ran.status, &*ran.out), (Some(1), ""));
    let ran = run(["eval", "--log", "jit", "--log-file", "/dev/full", "1"]);
    assert_eq!((ran.status, &*ran.out), (Some(1), "1\n"));
    assert_mentions(&ran.err, &["cannot write `/dev/full`"]);
}

#[test]
fn a_forgotten_value_does_not_empty_the_script() {
    let scratch = Scratch::new();
    let script = scratch.write("a.still", "fn main() {}");
    assert_eq!(run(["run", "--trace", &script, &script]).status, Some(2));
    assert_eq!(scratch.read("a.still"), "fn main() {}");
}
