//! `--timeout` and signals.

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::live::{Live, set_action};
use crate::support::is_emulated;
use crate::{Scratch, assert_mentions, json};

/// Options, a statement that never ends, and the state that a dump gives it.
const ENDLESS: [(&[&str], &str, &str); 7] = [
    (&[], "loop { try { loop {} } catch error {} }", "running"),
    (&["--tier", "interp"], "loop {}", "running"),
    (&["--poll", "none"], "loop { black_box(1); }", "running, and reaches no poll"),
    (&["--counted-loops", "omit"], "for i in 0..1 << 60 { black_box(i); }", "running, and reaches no poll"),
    (&[], "sleep(1 << 40);", "sleeping"),
    (&[], "read_line();", "reading input"),
    (&[], "spawn_named(\"other\", || sleep(1 << 40)).join();", "waiting to join \"other\""),
];

/// What it prints after `ready` stays in a buffer.
fn script(scratch: &Scratch, endless: &str) -> String {
    scratch.write("a.still", &format!("fn main() {{\n eprintln(\"ready\"); print(\"last words\");\n {endless}\n}}"))
}

#[test]
fn a_timeout_ends_any_script_and_says_where_it_was() {
    let check = |(options, endless, state): (&[&str], &str, &str)| {
        let scratch = Scratch::new();
        let (path, trace) = (script(&scratch, endless), scratch.path("trace"));
        // On a busy machine a short limit may pass before the script has got there.
        for limit in ["300ms", "3s", "30s"].into_iter().skip(is_emulated().into()) {
            let mut live = Live::start(&[&["run", "--timeout", limit, "--trace", &trace], options, &[&path]].concat());
            assert_eq!(live.wait(), Ok(124));
            let err = live.err.rest();
            assert_mentions(&err, &[&format!("did not end within {limit}")]);
            if err.contains(&format!("thread \"main\": {state}\n  at main ({path}:3:")) {
                assert_eq!(live.out.rest(), "last words\n");
                return assert!(json(&scratch.read("trace")).is_array());
            }
            eprintln!("{err}");
        }
        panic!("never saw {endless} as {state}");
    };
    ENDLESS.into_iter().for_each(check);
}

#[test]
fn a_script_that_ends_in_time_keeps_its_status() {
    assert_eq!(Live::start(&["eval", "--timeout", "1000y", "exit(3)"]).wait(), Ok(3));
}

#[test]
fn a_timeout_shows_the_other_threads_beside_one_that_cannot_stop() {
    let scratch = Scratch::new();
    let threads = r#"let hog = spawn_named("hog", || { for i in 0..1 << 60 { black_box(i); } });
        spawn_named("spinner", || { loop {} });
        hog.join();"#;
    let script = script(&scratch, threads);
    let states =
        [r#""main": waiting to join "hog""#, r#""hog": running, and reaches no poll"#, r#""spinner": running"#];
    // A thread that a busy machine keeps from its poll is rightly shown as late.
    let dumps = ["1s", "2s", "4s", "8s", "30s"].into_iter().map(|limit| {
        let mut live = Live::start(&["run", "--timeout", limit, "--counted-loops", "omit", &script]);
        assert_eq!(live.wait(), Ok(124));
        live.err.rest()
    });
    let is_whole = |dump: &str| states.iter().all(|state| dump.contains(&format!("{state}\n  at main")));
    assert!(dumps.inspect(|dump| eprintln!("{dump}")).any(|dump| is_whole(&dump)));
}

#[test]
fn a_timeout_does_not_wait_for_a_reader_that_has_stalled() {
    let (_reader, writer) = std::io::pipe().unwrap();
    let mut live = Live::with(&["eval", "--timeout", "500ms", "loop { println(\"more\"); }"], |command| {
        command.stderr(writer.try_clone().unwrap()).stdout(writer);
    });
    assert_eq!(live.wait(), Ok(124));
}

#[test]
fn a_signal_ends_any_script_once_its_output_and_logs_are_written() {
    for ((options, endless, state), signal) in ENDLESS.into_iter().zip([SIGINT, SIGTERM, SIGHUP].into_iter().cycle()) {
        let scratch = Scratch::new();
        let (path, trace) = (script(&scratch, endless), scratch.path("trace"));
        let mut live = Live::start(&[&["run", "--trace", &trace, "--safepoint-stats"], options, &[&path]].concat());
        live.err.until("ready");
        live.attach_until("threads", &format!("{state}\n  at main ({path}:3:"));
        live.signal(signal);
        assert_eq!(live.wait(), Err(signal));
        assert_eq!(live.out.rest(), "last words\n");
        assert_mentions(&live.err.rest(), &["stopped"]);
        assert!(json(&scratch.read("trace")).is_array());
    }
}

#[test]
fn sigquit_prints_a_dump_and_an_ignored_signal_does_nothing() {
    let scratch = Scratch::new();
    let script = script(&scratch, "println(read_line());");
    let mut live = Live::with(&["run", &script], |command| set_action(command, SIGHUP, libc::SIG_IGN));
    live.err.until("ready");
    live.signal(SIGHUP);
    for _ in 0..2 {
        live.signal(SIGQUIT);
        assert_mentions(&live.err.until("  at main"), &["thread \"main\""]);
    }
    live.say(", and more");
    assert_eq!(live.wait(), Ok(0));
    assert_eq!(live.out.rest(), "last words, and more\n");
}

#[test]
fn polls_that_fault_do_not_wake_the_service_thread() {
    let script = r#"let spins = Atomic::new(0);
        spawn(|| { loop { spins.add(1); } });
        for i in 0..100 { let before = spins.load(); while spins.load() == before { sleep(1); } vm::safepoint(); }
        eprintln("ready");
        read_line()"#;
    let live = Live::start(&["eval", script]);
    live.err.until("ready");
    let tasks = std::fs::read_dir(format!("/proc/{}/task", live.pid())).unwrap();
    let mut statuses = tasks.flat_map(|task| std::fs::read_to_string(task.unwrap().path().join("status")));
    let status = statuses.find(|status| status.starts_with("Name:\tservice\n")).unwrap();
    let sleeps = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:\t")).unwrap();
    // Starting a thread may wait a few times, for memory.
    assert!(sleeps.parse::<u32>().unwrap() < 30, "{status}");
}
