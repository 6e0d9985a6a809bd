//! How scripts are started, how they meet files and streams, and how they end.

mod support;

use std::fs::File;
use std::io::Read;

use support::{Ran, finish, run, run_script, run_with_input, stillpoint};

/// Runs `body` as `main`, from a file, so that standard input is the script's.
fn run_main(body: &str, args: &[&str], input: &[u8]) -> Ran {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("fn main() {{ {body} }}")).unwrap();
    run_with_input([file.path().to_str().unwrap()].iter().chain(args), input)
}

#[test]
fn eval_prints_a_value() {
    assert_eq!(run(["eval", "-1 + 2 * 3"]).out, "5\n");
    assert_eq!(run(["eval", "let xs = [2, 1]; xs.sort(); xs"]).out, "[1, 2]\n");
    let wrong = run(["eval", "1 + true"]);
    assert!(wrong.status == Some(2) && wrong.err.contains("<eval>:1:"), "{wrong:?}");
}

#[test]
fn what_follows_the_file_is_the_scripts() {
    assert_eq!(run_main("println(args());", &["--help", "-x", "é"], b"").out, "[\"--help\", \"-x\", \"é\"]\n");
}

#[test]
fn wrong_usage_has_status_2() {
    for args in
        [&["run", "missing.still"][..], &["run", "examples"], &["rnu"], &["run", "--heap-max", "lots", "-"], &["run"]]
    {
        let ran = run(args);
        assert!(ran.status == Some(2) && ran.err.starts_with("error") && ran.out.is_empty(), "{args:?}: {ran:?}");
    }
}

#[test]
fn sizes_take_every_usual_form() {
    for size in ["10m", "10M", "10MB", "1g", "10485760"] {
        assert_eq!(run(["eval", "--heap-max", size, "--stack-size", size, "1"]).out, "1\n", "{size}");
    }
}

#[test]
fn check_reports_every_file_and_runs_none() {
    let [first, second] = ["tests/programs/reject_assign_fixed.still", "tests/programs/reject_mixed_numbers.still"];
    let ran = run(["check", first, "examples/hello.still", second]);
    assert!(
        ran.status == Some(2) && ran.out.is_empty() && ran.err.contains(first) && ran.err.contains(second),
        "{ran:?}"
    );
    assert_eq!(run_script(&["check"], "fn helper() {}").status, Some(0));
}

#[test]
fn an_uncaught_error_shows_its_line_and_folds_recursion() {
    let script = "@inline fn pick(xs: [int], i: int) -> int { xs[i] }\n\
                  fn down(n: int) -> int { if n == 0 { pick([1], 3) } else { down(n - 1) + 1 } }\n\
                  fn main() { down(5000); }";
    let [compiled, interpreted] = ["jit", "interp"].map(|tier| run_script(&["run", "--tier", tier], script));
    assert_eq!((compiled.status, &compiled.err), (Some(1), &interpreted.err));
    insta::assert_snapshot!(compiled.err);
}

#[test]
fn lines_of_input_are_clean_however_they_were_saved() {
    let echo = "while let line = read_line() { println([line]); }";
    for input in ["a\n\nb\n", "a\r\n\r\nb", "\u{feff}a\r\n\r\nb\r\n"] {
        assert_eq!(run_main(echo, &[], input.as_bytes()).out, "[\"a\"]\n[\"\"]\n[\"b\"]\n", "{input:?}");
    }
    assert_eq!(run_main(echo, &[], "\u{feff}".as_bytes()).out, "");
    let long = "x".repeat(300_000);
    assert_eq!(run_main("println(read_line()!.len());", &[], long.as_bytes()).out, "300000\n");
    let latin = run_main(echo, &[], b"a\ncaf\xe9\n");
    assert!(
        latin.status == Some(1) && latin.err.contains("standard input is not UTF-8: invalid byte 0xe9 on line 2"),
        "{latin:?}"
    );
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"ok\n\xff").unwrap();
    let path = file.path().to_str().unwrap();
    let read = |path| run_main("try { read_file(args()[0]); } catch e { println(e.message); }", &[path], b"").out;
    assert_eq!(read(path), format!("`{path}` is not UTF-8: invalid byte 0xff on line 2\n"));
    assert!(read("no/such/file").starts_with("cannot read `no/such/file`: No such file"));
    let endless = run(["eval", "--heap-max", "10m", "read_file(\"/dev/zero\")"]);
    assert!(endless.err.starts_with("error: out of memory"), "{endless:?}");
}

#[test]
fn a_closed_pipe_ends_the_script_quietly() {
    let mut child = stillpoint().args(["eval", "loop { println(\"more\"); }"]).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 5]).unwrap();
    let ran = finish(child);
    assert_eq!((ran.status, &*ran.err), (Some(0), ""));
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let ran = finish(stillpoint().args(["eval", "1"]).stdout(File::create("/dev/full").unwrap()).spawn().unwrap());
    assert!(ran.status == Some(1) && ran.err.contains("cannot write the script's output"), "{ran:?}");
}

#[test]
fn buffered_output_appears_while_the_script_runs() {
    let mut child = stillpoint().args(["eval", "println(\"ready\"); loop {}"]).spawn().unwrap();
    let mut line = [0; 6];
    child.stdout.take().unwrap().read_exact(&mut line).unwrap();
    child.kill().unwrap();
    assert_eq!((&line, finish(child).status), (b"ready\n", None));
}

#[test]
fn lines_of_several_threads_never_mix() {
    let body = "let say = |text: str| || { for i in 0..300 { println(text.repeat(1 + i * i)); } };\
                for thread in [spawn(say(\"a\")), spawn(say(\"b\"))] { thread.join(); }";
    let out = run_main(body, &[], b"").out;
    assert_eq!(
        out.lines().filter(|line| line.trim_matches('a').is_empty() || line.trim_matches('b').is_empty()).count(),
        600
    );
}

#[test]
fn exit_on_another_thread_ends_a_waiting_main() {
    let ran = run_main("spawn(|| { print(\"bye\"); exit(9); }); sleep(1 << 60);", &[], b"");
    assert_eq!((ran.status, &*ran.out), (Some(9), "bye"));
}

#[test]
fn a_program_that_waits_for_ever_says_so() {
    let ran = run_main("let c: Channel<int> = Channel::new(1); spawn_named(\"reader\", || c.recv()).join();", &[], b"");
    assert!(ran.status == Some(1) && ran.err.starts_with("error: deadlock"), "{ran:?}");
    assert!(
        ran.err.contains("\"main\": waiting to join \"reader\"")
            && ran.err.contains("\"reader\": waiting on Channel<int>"),
        "{ran:?}"
    );
}

#[test]
fn without_polls_there_are_no_threads() {
    let ran = run(["eval", "--poll", "none", "spawn(|| 1).join()"]);
    assert!(ran.status == Some(1) && ran.err.contains("--poll none"), "{ran:?}");
}

#[test]
fn a_hundred_thousand_frames_fit_in_either_tier() {
    let script = "fn depth(n: int) -> int { if n == 0 { vm::gc(); 0 } else { 1 + depth(n - 1) } } fn main() { println(depth(100_000)); }";
    for tier in ["jit", "interp"] {
        assert_eq!(run_script(&["run", "--tier", tier], script).out, "100000\n");
    }
}

#[test]
fn a_long_script_compiles_only_what_is_hot() {
    let cold: String =
        (0..600).map(|n| format!("@noinline fn cold{n}(x: int) -> int {{ x * {n} + x / 3 - 1 }}\n")).collect();
    let calls: String = (0..600).map(|n| format!("sum += cold{n}(3);")).collect();
    let script = format!(
        "{cold} @noinline fn called(x: int) -> int {{ x & 1 }}
        @noinline fn looping(n: int) -> int {{ var sum = 0; for i in 0..n {{ sum += i; }} sum }}
        fn twice(n: int) -> int {{ if n == 0 {{ called(1) }} else {{ called(twice(n - 1) * twice(n - 1)) }} }}
        fn main() {{ var sum = 0; {calls} println([sum, twice(12), looping(5000)]); }}"
    );
    let ran = run_script(&["run", "--log", "jit"], &script);
    assert_eq!(ran.out, "[539100, 1, 12497500]\n");
    assert!(ran.err.contains("called") && ran.err.contains("looping") && !ran.err.contains("cold"), "{}", ran.err);
}

#[test]
fn a_slow_reader_does_not_make_a_finished_program_look_stuck() {
    // More than a pipe holds, so that writing it blocks until `main` has ended.
    let script = "for i in 0..120 { println(\"x\".repeat(999)); } sleep(200);";
    let child = stillpoint().args(["eval", script]).spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_secs(1));
    let ran = finish(child);
    assert_eq!((ran.status, ran.out.len(), &*ran.err), (Some(0), 120_000, ""));
}

#[test]
fn a_function_that_is_too_large_to_compile_stays_interpreted() {
    let values: String = (0..9000).map(|n| format!("let v{n} = black_box({n});")).collect();
    let sum: String = (0..9000).map(|n| format!("+ black_box(v{n})")).collect();
    let body = format!("var s = 0; for i in 0..5000 {{ s += black_box(1); }} {values} s {sum}");
    let script = format!("fn main() {{ let held = [0]; println(lock held {{ try {{ {body} }} catch e {{ -1 }} }}); }}");
    assert_eq!(run_script(&["run", "--opt", "0"], &script).out, "40500500\n");
}

#[test]
fn an_option_that_would_do_nothing_says_what_it_needs() {
    for (args, needed) in [(["compile", "--fn", "main"], "--dump-asm"), (["run", "--log-file", "/dev/null"], "--log <")]
    {
        let ran = run_script(&args, "fn main() {}");
        assert!(ran.status == Some(2) && ran.err.contains(needed), "{ran:?}");
    }
}

#[test]
fn an_option_before_the_command_is_not_blamed_on_a_file() {
    let ran = run(["--timeout", "1m", "eval", "1"]);
    assert!(ran.status == Some(2) && ran.err.contains("`stillpoint eval [OPTIONS]"), "{ran:?}");
}
