//! `compile` and its dumps, for both targets.

mod support;

use serde_json::{Value, json};
use support::{run, run_script};

const TARGETS: [&str; 2] = ["x86_64", "aarch64"];
const EXAMPLE: &str = "examples/polls.still";

fn dump(args: &[&str]) -> String {
    let ran = run(["compile", EXAMPLE].iter().chain(args));
    assert_eq!((ran.status, &*ran.err), (Some(0), ""));
    ran.out
}

/// The kinds of a function's polls, and the reasons for those that it omits, each sorted.
fn decisions(args: &[&str], script: &str) -> (Vec<String>, Vec<String>) {
    let ran = run_script(&[&["compile", "--dump-polls", "--format", "json", "--fn", "f"], args].concat(), script);
    let dump: Value = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}"));
    let sorted = |list: &str, key: &str| {
        let mut words: Vec<String> =
            dump["functions"][0][list].as_array().unwrap().iter().map(|it| it[key].as_str().unwrap().into()).collect();
        words.sort();
        words.dedup();
        words
    };
    (sorted("polls", "kind"), sorted("omitted", "reason"))
}

#[track_caller]
fn assert_decisions(args: &[&str], script: &str, polls: &[&str], omitted: &[&str]) {
    let (found_polls, found_omitted) = decisions(args, script);
    assert_eq!(found_polls, polls);
    assert_eq!(found_omitted, omitted);
}

#[test]
fn assembly_is_pinned() {
    for target in TARGETS {
        insta::assert_snapshot!(target, dump(&["--dump-asm", "--target", target, "--fn", "total", "--fn", "mix"]));
    }
}

/// Across every script that the project has, so that no shape of code gets a poll of another form.
#[test]
fn each_poll_is_a_load_with_no_branch() {
    let folders =
        ["examples", "tests/programs"].map(|folder| std::fs::read_dir(support::project_path(folder)).unwrap());
    let scripts = folders.into_iter().flatten().map(|entry| entry.unwrap().path().display().to_string());
    let scripts =
        scripts.filter(|path| path.ends_with(".still") && (path.contains("thread_") || path.contains("examples")));
    let mut polls = 0;
    for script in scripts.take(if support::is_emulated() { 4 } else { usize::MAX }) {
        for (target, load) in TARGETS.into_iter().zip([["test", "dword"], ["ldr", "wzr,"]]) {
            for line in run(["compile", "--dump-asm", "--target", target, &script]).out.lines() {
                if line.contains("; poll") && !line.contains(" | ") {
                    assert!(line.split_whitespace().skip(1).take(2).eq(load), "{script}: {line}");
                    polls += 1;
                }
            }
        }
    }
    assert!(polls > 10);
}

#[test]
fn flag_polls_are_branches_and_none_has_no_polls() {
    let flags = dump(&["--dump-asm", "--target", "aarch64", "--poll", "flag"]);
    assert!(
        flags.contains("; poll")
            && flags.lines().filter(|line| line.contains("; poll")).all(|line| line.contains(" cb"))
    );
    assert!(!dump(&["--dump-asm", "--poll", "none"]).contains("; poll"));
}

#[test]
fn polls_come_as_json() {
    let mut dump: Value =
        serde_json::from_str(&dump(&["--dump-polls", "--format", "json", "--target", "aarch64", "--fn", "total"]))
            .unwrap();
    let function = &mut dump["functions"][0];
    assert!(function["polls"][0]["offset"].take().as_u64() < function["polls"][1]["offset"].take().as_u64());
    let polls = json!([
        { "kind": "back-edge", "line": 15, "offset": null, "live_refs": 1 },
        { "kind": "exit", "line": 20, "offset": null, "live_refs": 0 },
    ]);
    assert_eq!((&function["name"], &function["polls"]), (&json!("total"), &polls));
    assert_eq!(function["omitted"], json!([{ "kind": "exit", "line": 9, "reason": "inlined" }]));
    assert_eq!(dump["target"], "aarch64");
}

#[test]
fn counted_loops_follow_the_policy() {
    let script = "fn f(n: int) -> int { var x = 1; for i in 0..n { x = x * 31 + i; } x }";
    assert_decisions(&[], script, &["exit", "strip"], &["counted"]);
    assert_decisions(&["--opt", "0"], script, &["exit", "strip"], &["counted"]);
    assert_decisions(&["--counted-loops", "omit"], script, &["exit"], &["counted"]);
    assert_decisions(&["--counted-loops", "poll"], script, &["back-edge", "exit"], &[]);
    assert_decisions(&["--counted-loops", "omit", "--method-polls", "entry"], script, &["entry"], &["counted"]);
}

#[test]
fn an_inlined_loop_keeps_its_poll() {
    let script =
        "@inline fn spin(x: int) -> int { var y = x; while y != 0 { y ^= y << 7; } y } fn f(x: int) -> int { spin(x) }";
    assert_decisions(&[], script, &["back-edge", "exit"], &["inlined"]);
    assert_decisions(&["--no-inline"], script, &["exit"], &[]);
}

#[test]
fn a_call_covers_a_loop_only_if_every_trip_makes_it_and_it_polls() {
    let with = |body: &str| {
        format!("@noinline fn g(x: int) -> int {{ x - 1 }} fn f(n: int) {{ var x = n; while x != 0 {{ {body} }} }}")
    };
    assert_decisions(&[], &with("x = g(x);"), &["exit"], &["covered"]);
    assert_decisions(&[], &with("if x > 9 { x = g(x); }"), &["back-edge", "exit"], &[]);
    assert_decisions(&[], &with("x = (x as float).sin() as int;"), &["back-edge", "exit"], &[]);
}

#[test]
fn the_other_dumps_show_the_stages() {
    let clif = dump(&["--dump-clif", "--fn", "total"]);
    let (before, after) = clif.split_once("after the poll pass").unwrap();
    assert!(!before.contains("stack_map") && after.contains("stack_map"), "{clif}");
    assert!(dump(&["--dump-mir", "--fn", "total"]).contains("total"));
}

#[test]
fn run_dumps_to_standard_error() {
    let ran = run(["run", "--dump-asm", EXAMPLE]);
    assert_eq!(ran.out, "42\n29824\n");
    assert!(ran.err.contains("fn total") && ran.err.contains("; poll back-edge") && !ran.err.contains('\x1b'));
}

#[test]
fn an_unknown_function_is_wrong_usage() {
    let ran = run(["compile", "--dump-asm", "--fn", "totl", EXAMPLE]);
    assert_eq!((ran.status, &*ran.err), (Some(2), "error: the script has no function `totl`\n"));
}
