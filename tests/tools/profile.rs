//! `stillpoint profile`. Each run ends after a number of samples, so no test depends on the machine's speed.

use crate::support::{run, run_script};
use crate::{Scratch, assert_mentions, items, json, number};

/// Chains of calls and their samples.
struct Folded(Vec<(String, u64)>);

impl Folded {
    fn of(options: &[&str], samples: &str, script: &str) -> Self {
        let scratch = Scratch::new();
        let args = ["profile", "--interval", "200us", "--samples", samples, "--folded", &scratch.path("folded")];
        let ran = run_script(&[&args, options].concat(), script);
        assert_eq!(ran.status, Some(0), "{ran:?}");
        Self::parse(&scratch.read("folded"))
    }

    fn parse(text: &str) -> Self {
        let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
        Self(lines.map(|(chain, count)| (chain.into(), count.parse().unwrap())).collect())
    }

    /// Of the samples whose chain ends with `calls`.
    #[track_caller]
    fn assert_percent(&self, calls: &str, expected: std::ops::RangeInclusive<f64>) {
        let sum = |end: &str| self.0.iter().filter(|it| it.0.ends_with(end)).map(|it| it.1).sum::<u64>() as f64;
        let percent = 100.0 * sum(calls) / sum("");
        assert!(expected.contains(&percent), "{calls} has {percent:.1}% of {:#?}", self.0);
    }
}

/// The same chain of dependent multiplications, nine times as long in `hot` as in `cold`. Only `cold` has a poll.
fn split(trips: u32) -> String {
    format!(
        "@inline fn hot(seed: int, trips: int) -> int {{ var x = seed; for i in 0..9 * trips {{ x = x * x + i; }} x }}
        @noinline fn cold(seed: int, trips: int) -> int {{ var x = seed; for i in 0..trips {{ x = x * x + i; }} x }}
        @noinline fn work(seed: int, trips: int) -> int {{ cold(hot(seed, trips), trips) }}
        fn main() {{ var x = 1; loop {{ x = black_box(work(x, black_box({trips}))); }} }}"
    )
}

#[test]
fn inlined_code_without_a_poll_gets_its_share() {
    // With this many samples, three points are six standard deviations.
    let folded = Folded::of(&["--counted-loops", "omit"], "4000", &split(2000));
    folded.assert_percent("main;work;hot", 87.0..=93.0);
    folded.assert_percent("main;work;cold", 7.0..=13.0);
}

#[test]
fn many_samples_between_two_polls_all_count() {
    Folded::of(&["--counted-loops", "omit"], "4000", &split(200_000)).assert_percent("work;hot", 87.0..=93.0);
}

#[test]
fn a_frame_that_came_later_is_not_taken_for_a_caller() {
    for (options, chain) in [(["--method-polls", "entry"], "main;work;cold"), (["--poll", "none"], "unknown];cold")] {
        let folded = Folded::of(&[&options[..], &["--counted-loops", "omit"]].concat(), "1000", &split(2000));
        folded.assert_percent(chain, 4.0..=16.0);
        folded.assert_percent("cold;cold", 0.0..=0.0);
        folded.assert_percent("work;work;cold", 0.0..=0.0);
    }
}

#[test]
fn the_interpreter_is_charged_to_the_function_that_it_runs() {
    Folded::of(&["--tier", "interp"], "1500", &split(100)).assert_percent("main;work;hot", 84.0..=95.0);
}

#[test]
fn a_native_is_charged_to_its_call_also_inside_a_safe_region() {
    for (tier, size) in [("jit", 100), ("jit", 100_000), ("interp", 2000), ("interp", 100_000)] {
        let script = format!(
            "@noinline fn shout(text: str) -> int {{ text.to_upper().len() }}
            fn main() {{ let text = \"éa\".repeat({size}); loop {{ black_box(shout(text)); }} }}"
        );
        let folded = Folded::of(&["--tier", tier], "300", &script);
        folded.assert_percent("main;shout;str::to_upper;[native str_upper]", 50.0..=100.0);
    }
}

#[test]
fn collection_is_named_and_waiting_is_left_out() {
    let script = "struct Link { next: Link? }
    fn nap() { sleep(1 << 40); }
    fn listen() { read_file(args()[0]); }
    fn main() {
        spawn(nap); spawn(listen);
        let links = [Link { next: nil }; 20_000];
        loop { vm::gc(); black_box(links); }
    }";
    let scratch = Scratch::new();
    let (pipe, folded) = (scratch.path("pipe"), scratch.path("folded"));
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    run([
        "profile",
        "--samples=400",
        "--interval=200us",
        "--folded",
        &folded,
        &scratch.write("a.still", script),
        &pipe,
    ]);
    let folded = Folded::parse(&scratch.read("folded"));
    folded.assert_percent("[gc]", 40.0..=100.0);
    folded.assert_percent("[native sleep]", 0.0..=2.0);
    folded.assert_percent("[native read_file]", 0.0..=2.0);
}

#[test]
fn a_deep_stack_keeps_its_inner_end_and_recursion_counts_once() {
    let script = "@noinline fn down(n: int) -> int { if n == 0 { loop {} } black_box(down(n - 1)) }
    fn main() { down(5000); }";
    let report = json(&run_script(&["profile", "--samples", "100", "--format", "json"], script).err);
    let total = |name: &str| number(&items(&report["functions"]).find(|it| it["function"] == name).unwrap()["total"]);
    assert!((80..=number(&report["samples"])).contains(&total("down")) && total("[callers unknown]") >= 80, "{report}");
}

#[test]
fn the_table_and_the_firefox_profile_have_the_same_samples() {
    let scratch = Scratch::new();
    let script = "fn spin() {\n loop {}\n}\nfn main() { spawn_named(\"spinner\", spin).join(); }";
    let ran = run_script(&["profile", "--samples", "100", "--firefox", &scratch.path("profile")], script);
    let profile = json(&scratch.read("profile"));
    let samples: u64 = items(&profile["threads"]).map(|thread| number(&thread["samples"]["length"])).sum();
    assert_mentions(&ran.err, &[&format!("{samples} samples of 1.00 ms"), "<stdin>:2  loop {}"]);
    let spinner = items(&profile["threads"]).find(|thread| thread["name"] == "spinner").unwrap();
    assert!(items(&spinner["stringArray"]).any(|name| name == "spin"), "{spinner}");
}

#[test]
fn the_tables_name_a_file_without_its_folder() {
    let scratch = Scratch::new();
    let ran = crate::support::run(["profile", "--samples", "20", &scratch.write("a.still", "fn main() { loop {} }")]);
    assert_mentions(&ran.err, &["  a.still\n", "  a.still:1  fn main"]);
    assert!(!ran.err.contains('/'), "{}", ran.err);
}
