//! `stillpoint attach`.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::live::Live;
use crate::support::{finish, is_emulated, run};
use crate::{Scratch, assert_mentions, items, json};

const SERVER: &str = r#"struct Kept { number: int }
fn version() -> str { "first" }
fn main() {
    let kept = [Kept { number: 1 }; 1234];
    eprintln("ready");
    while let line = read_line() { println("{line} {version()} {kept[black_box(0)].number}"); }
}"#;

fn serve(scratch: &Scratch, script: &str) -> Live {
    let live = Live::start(&["run", &scratch.write("a.still", script)]);
    live.err.until("ready");
    live
}

#[test]
fn it_shows_threads_heap_and_statistics_while_the_script_goes_on() {
    let scratch = Scratch::new();
    let mut live = serve(&scratch, SERVER);
    assert_mentions(&live.attach_until("threads", "reading input"), &["thread \"main\"", "a.still:6:"]);
    let dump = json(&live.attach(&["threads", "--format", "json"]).out);
    assert_eq!(dump["threads"][0]["frames"][0]["line"], 6);
    assert_eq!(live.attach(&["deadlocks"]).out, "no deadlocks\n");

    assert_mentions(&live.attach(&["gc"]).out, &["collected"]);
    let statistics = json(&live.attach(&["stats", "--format", "json"]).out);
    let collections = items(&statistics["operations"]).find(|totals| totals["operation"] == "gc-full").unwrap();
    assert_eq!((&collections["count"], &statistics["threads"]), (&1.into(), &1.into()));
    assert_mentions(&live.attach(&["stats"]).out, &["uptime", "thread-dump"]);

    let heap = json(&live.attach(&["heap", "--format", "json"]).out);
    let kept = items(&heap["types"]).find(|it| it["type"] == "Kept").unwrap();
    assert_eq!((&kept["objects"], &kept["bytes"]), (&1234.into(), &(1234 * 16).into()));
    assert_mentions(&live.attach(&["heap"]).out, &["1234  19744  Kept"]);

    live.say("still");
    live.out.until("still first 1");
}

#[test]
fn it_names_the_threads_of_a_deadlock_and_no_others() {
    let script = r#"struct Fork { uses: int }
    fn dine(first: Fork, second: Fork, seated: Atomic) {
        lock first { seated.add(1); while seated.load() < 2 { sleep(1); } lock second {} }
    }
    fn main() {
        let a = Fork { uses: 0 }; let b = Fork { uses: 0 }; let seated = Atomic::new(0);
        spawn_named("one", || dine(a, b, seated));
        spawn_named("two", || dine(b, a, seated));
        eprintln("ready");
        read_line();
    }"#;
    let scratch = Scratch::new();
    let text = serve(&scratch, script).attach_until("deadlocks", r#"deadlock: "one", "two""#);
    assert_mentions(&text, &["held by \"one\"", "held by \"two\""]);
    assert!(!text.contains("thread \"main\""), "{text}");
}

#[test]
fn it_reloads_a_good_version_and_refuses_a_broken_one() {
    let scratch = Scratch::new();
    let mut live = serve(&scratch, SERVER);
    scratch.write("a.still", &SERVER.replace("\"first\"", "missing"));
    let refused = live.attach(&["reload"]);
    assert_eq!(refused.status, Some(2));
    assert_mentions(&refused.err, &["the old code keeps running", "missing"]);
    live.say("a");
    live.out.until("a first 1");

    scratch.write("a.still", &SERVER.replace("first", "second"));
    assert_eq!(live.attach(&["reload"]).status, Some(0));
    live.say("b");
    live.out.until("b second 1");
}

#[test]
fn an_expression_has_no_file_to_reload() {
    let live = Live::start(&["eval", "eprintln(\"ready\"); read_line()"]);
    live.err.until("ready");
    assert_mentions(&live.attach(&["reload"]).err, &["did not come from a file"]);
}

#[test]
fn it_gives_up_on_a_collection_that_cannot_start() {
    let live = Live::start(&["eval", "--poll", "none", "eprintln(\"ready\"); loop {}"]);
    live.err.until("ready");
    live.attach_until("threads", "reaches no poll");
    assert_mentions(&run(["attach", &live.pid(), "gc", "--timeout", "100ms"]).err, &["has not answered within 100ms"]);
    assert_mentions(&live.attach(&["stats"]).out, &["uptime"]);
}

#[test]
fn another_program_gets_a_clear_error_and_no_signal() {
    let other = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let (pid, mut other) = (other.id().to_string(), other);
    let ran = run(["attach", &pid, "threads"]);
    assert_eq!(ran.status, Some(2));
    assert_mentions(&ran.err, &["is not running a Stillpoint script"]);
    drop(other.stdin.take());
    assert_eq!(finish(other).status, Some(0));
    assert_mentions(&run(["attach", &u32::MAX.to_string(), "threads"]).err, &["there is no process"]);
}

#[test]
fn a_killed_script_leaves_no_socket() {
    let scratch = Scratch::new();
    let mut live = serve(&scratch, SERVER);
    let name = format!("@stillpoint/{}\n", live.pid());
    let is_listed = || String::from_utf8_lossy(&std::fs::read("/proc/net/unix").unwrap()).contains(&name);
    // The list is no snapshot, so a read may miss an entry while other tests' sockets come and go.
    assert!((0..100).any(|_| is_listed()));
    live.signal(libc::SIGKILL);
    assert_eq!(live.wait(), Err(libc::SIGKILL));
    assert!(!is_listed());
}

#[test]
#[ignore = "needs root, to run as two users"]
fn another_user_is_refused() {
    const NOBODY: u32 = 65534;
    assert!(!is_emulated());
    let scratch = Scratch::new();
    let live = serve(&scratch, SERVER);
    // That user may be unable to reach the build folder.
    let binary = tempfile::Builder::new().tempfile().unwrap().into_temp_path();
    std::fs::copy(env!("CARGO_BIN_EXE_stillpoint"), &binary).unwrap();
    let refused = Command::new(&binary).uid(NOBODY).args(["attach", &live.pid(), "gc"]).output().unwrap();
    assert_mentions(&String::from_utf8_lossy(&refused.stderr), &["belongs to another user"]);
    assert_mentions(&live.attach(&["stats"]).out, &["no thread has been stopped"]);
}

/// The kernel notes each page that is touched, which counts a walk of the heap without timing it.
#[test]
fn a_thread_dump_finds_locks_without_touching_the_rest_of_the_heap() {
    const HEAP_KIB: u64 = 6_000_000 * 24 / 1024;
    let script = r#"struct Link { next: Link?, number: int }
    fn main() {
        var list = Link { next: nil, number: 0 };
        for number in 1..6_000_000 { list = Link { next: list, number }; }
        lock list {
            spawn(|| lock list {});
            eprintln("ready");
            read_line();
        }
    }"#;
    let scratch = Scratch::new();
    let live = serve(&scratch, script);
    live.attach_until("threads", "waiting for the lock");
    let touched_kib = |question: &str, expected: &str| -> u64 {
        std::fs::write(format!("/proc/{}/clear_refs", live.pid()), "1").unwrap();
        assert_mentions(&live.attach(&[question]).out, &[expected]);
        // Only the largest mapping, which is the heap: an emulator touches much memory of its own.
        let usage = std::fs::read_to_string(format!("/proc/{}/smaps", live.pid())).unwrap();
        let sizes = |key: &'static str| {
            let values = usage.lines().filter_map(move |line| line.strip_prefix(key)?.strip_suffix("kB"));
            values.map(|kib| kib.trim().parse::<u64>().unwrap())
        };
        sizes("Rss:").zip(sizes("Referenced:")).max().unwrap().1
    };
    let (dump, census) = (touched_kib("threads", "holds the lock of Link"), touched_kib("heap", "6000000"));
    assert!(dump < HEAP_KIB / 2 && census > HEAP_KIB / 2, "a dump touched {dump} KiB, and a census {census} KiB");
}
