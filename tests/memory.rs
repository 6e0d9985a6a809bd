//! What scripts see of the heap's limits and policy.

mod support;

use serde_json::Value;
use support::Ran;

const LIST: &str = "
    struct Node { next: Node?, value: int }
    fn build(n: int) -> Node? {
        var head: Node? = nil;
        for value in 0..n { head = Node { next: head, value }; }
        head
    }
    fn length(list: Node?) -> int {
        var n = 0;
        var at = list;
        while let node = at { n += 1; at = node.next; }
        n
    }
    fn fails(work: fn()) -> bool {
        try { work(); false } catch error { error.message.starts_with(\"out of memory\") }
    }
";

/// Fills the heap in several ways, and checks after each that it is usable again.
const HOARDER: &str = "
    fn main() {
        let ways = [
            || { black_box(build(1 << 40)); },
            || { let all = List::new(); loop { all.push([0; 100]); } },
            || { let all = List::new(); loop { all.push([0; 100_000]); } },
            || { var text = \"x\"; loop { text = text + text; } },
            || { let map = Map::new(); for i in 0..1 << 40 { map[\"key {i}\"] = i; } },
        ];
        for way in ways { println(\"{fails(way)} {length(build(100_000))}\"); }
    }
";

fn run(flags: &[&str], main: &str) -> Ran {
    let ran = support::run_script(&[&["run"], flags].concat(), &format!("{LIST}{main}"));
    assert_eq!(ran.status, Some(0), "{ran:?}");
    ran
}

/// Runs with `--log gc`, and also gives each collection's record.
fn run_logged(flags: &[&str], main: &str) -> (String, Vec<Value>) {
    let ran = run(&[flags, &["--log", "gc", "--log-format", "json"]].concat(), main);
    (ran.out, ran.err.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn short_lists_run_in_a_small_heap_on_young_collections_alone() {
    let main = "fn main() { var n = 0; for _ in 0..5_000 { n += length(build(1_000)); } println(n); }";
    let (out, log) = run_logged(&["--heap-max", "10m"], main);
    assert_eq!(out, "5000000\n");
    assert!(log.len() > 20);
    for record in log {
        assert!(record["kind"] == "young" && record["before_bytes"].as_u64().unwrap() < 3 << 20, "{record}");
    }
}

#[test]
fn a_full_heap_throws_after_few_full_collections_and_the_script_goes_on() {
    for tier in ["jit", "interp"] {
        let (out, log) = run_logged(&["--heap-max", "10m", "--tier", tier], HOARDER);
        assert_eq!(out, "true 100000\n".repeat(5));
        assert!(log.iter().filter(|record| record["kind"] == "full").count() <= 5 * 4, "{log:#?}");
        assert!(log.iter().all(|record| record["before_bytes"].as_u64().unwrap() <= 10 << 20));
    }
}

#[test]
fn the_handler_runs_while_the_data_is_still_held() {
    let main = r#"fn main() {
        var head: Node? = nil;
        for round in 0..20 {
            try { loop { head = Node { next: head, value: 0 }; } } catch error {
                if round == 0 { println("{error.message}: {error.trace.contains(word())} {length(build(1_000))}"); }
            }
        }
        head = nil;
        println(length(build(100_000)));
    }
    fn word() -> str { "main" }"#;
    assert_eq!(run(&["--heap-max", "10m"], main).out, "out of memory: true 1000\n100000\n");
}

#[test]
fn threads_that_fill_the_heap_together_all_recover() {
    let main = "fn main() {
        let threads = [spawn(|| fails(|| { black_box(build(1 << 40)); })); 8];
        var failed = 0;
        for thread in threads { failed += thread.join() as int; }
        println(\"{failed} {length(build(100_000))}\");
    }";
    assert_eq!(run(&["--heap-max", "16m"], main).out, "8 100000\n");
}

#[test]
fn absurd_lengths_throw_at_once() {
    let main = "fn main() {
        for n in [1 << 42, 1 << 60, (1 << 61) + 1, 0x7fffffffffffffff] {
            let node: Node? = nil;
            let ways = [|| { black_box([0; n]); }, || { black_box([true; n]); }, || { black_box([node; n]); }, || { black_box(\"ab\".repeat(n)); }];
            for way in ways { assert(fails(way)); }
        }
    }";
    for tier in ["jit", "interp"] {
        assert_eq!(run_logged(&["--tier", tier], main).1, [] as [Value; 0]);
    }
}

#[test]
fn heap_used_follows_the_live_data() {
    let main = "fn main() {
        let list = build(500_000);
        vm::gc();
        let held = vm::heap_used();
        println(length(list));
        vm::gc();
        println(\"{held / 100_000} {vm::heap_used() / 100_000}\");
    }";
    assert_eq!(run(&[], main).out, "500000\n120 0\n");
}

#[test]
fn a_limit_on_address_space_is_out_of_memory_too() {
    // An emulator needs the addresses for itself.
    if support::is_emulated() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("hoarder.still");
    std::fs::write(&script, format!("{LIST}{HOARDER}")).unwrap();
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -v 500000 && exec "$0" run "$1""#, env!("CARGO_BIN_EXE_stillpoint")]).arg(script);
    let output = shell.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "true 100000\n".repeat(5), "{output:?}");
}

#[test]
fn a_lock_that_another_thread_awaits_may_be_held_across_a_collection() {
    let script = r#"struct Tally { count: int }
    fn main() {
        let tally = Tally { count: 0 };
        let waiter = lock tally {
            let waiter = spawn(|| lock tally { tally.count += 1; tally.count });
            while !vm::dump_threads().contains("waiting for the lock") { sleep(1); }
            eprintln("contended");
            for i in 0..100_000 { tally.count += black_box([1; 100])[i % 100]; }
            eprintln("letting go");
            waiter
        };
        println(waiter.join());
    }"#;
    for tier in ["jit", "interp"] {
        let ran = support::run_script(&["run", "--tier", tier, "--heap-max", "10m", "--log", "gc"], script);
        let mut while_held =
            ran.err.lines().skip_while(|&line| line != "contended").take_while(|&line| line != "letting go");
        assert!(ran.out == "100001\n" && while_held.any(|line| line.contains("(allocation)")), "{ran:?}");
    }
}
