//! `stillpoint test`.

use crate::assert_mentions;
use crate::support::run_script;

const TESTS: &str = r#"
fn helper(n: int) { assert(n > 0); }
fn test_passes() { println("quiet"); spawn(|| { loop {} }); }
fn test_fails() { print("clue"); helper(0); }
fn test_exits() { exit(0); }
fn test_waits() { Channel::<int>::new(1).recv(); }
fn test_takes(n: int) {}
fn test_passes_too() {}
"#;

#[test]
fn each_failure_is_explained_and_the_rest_still_run() {
    let ran = run_script(&["test"], TESTS);
    assert_eq!(ran.status, Some(1));
    assert_mentions(
        &ran.out,
        &[
            "test test_passes ... ok\n",
            "test test_fails ... FAILED\n",
            "clue\nerror: assertion failed",
            "at helper (",
            "exited with status 0",
            "deadlock",
            "this is a `fn(int)`",
            "test result: FAILED. 2 passed; 4 failed; 0 filtered out",
        ],
    );
    assert!(!ran.out.contains("quiet"), "{}", ran.out);
}

#[test]
fn a_filter_chooses_tests() {
    let ran = run_script(&["test", "--filter", "passes", "--no-capture"], TESTS);
    assert_eq!(ran.status, Some(0));
    assert_mentions(&ran.out, &["quiet", "test result: ok. 2 passed; 0 failed; 4 filtered out"]);
}

#[test]
fn a_timeout_fails_a_test() {
    let ran = run_script(&["test", "--timeout", "50ms"], "fn test_spins() { loop {} }");
    assert_eq!(ran.status, Some(1));
    assert_mentions(&ran.out, &["error: timeout"]);
}

#[test]
fn only_the_end_of_long_output_is_shown() {
    let ran = run_script(&["test"], r#"fn test_chatters() { for i in 0..100000 { println(i); } throw "no"; }"#);
    assert_mentions(&ran.out, &["[earlier output is left out]", "99999\nerror: no"]);
    assert!(ran.out.len() < 70_000);
}

#[test]
fn a_compile_error_runs_nothing() {
    let ran = run_script(&["test"], "fn test_a() {} fn test_b() { oops }");
    assert_eq!((ran.status, &*ran.out), (Some(2), ""));
}
