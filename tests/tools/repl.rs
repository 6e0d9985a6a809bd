//! `stillpoint repl`, from a pipe and on a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::ptr;

use crate::assert_mentions;
use crate::support::{Ran, finish, run_with_input, stillpoint};

fn session(flags: &[&str], input: &str) -> Ran {
    run_with_input(["repl"].iter().chain(flags), input.as_bytes())
}

#[test]
fn everything_persists_and_nothing_runs_twice() {
    let input = r#"
var count = { println("once"); 1 }
let bump = || { count += 1; count };
bump(); count *= 10;
bump()
struct Point {
    x: int,
}
let points = [Point { x: count }];
enum Earlier { A } let maybe: float?? = 1.5; let unit = ();
impl Point { fn double(self) -> int { self.x * 2 } }
let count = "hidden";
let jobs: Channel<int> = Channel::new(1);
let worker = spawn(|| jobs.recv()! + points[0].double());
vm::gc()
jobs.send(100)
"{worker.join()} {count} {bump()} {maybe} {unit}"
1 +
  2
"#;
    for flags in [&[][..], &["--tier", "interp"], &["--gc-stress", "--verify-heap"]] {
        let ran = session(flags, input);
        assert_eq!(
            (ran.status, &*ran.out, &*ran.err),
            (Some(0), "once\n21\n142 hidden 22 1.5 ()\n3\n", ""),
            "{flags:?}"
        );
    }
}

#[test]
fn a_function_can_be_declared_again() {
    let ran = session(
        &[],
        "fn f() -> int { 1 }
fn main() { println(f()); }
let g = || f();
main()
fn f() -> int { 2 }
main(); g()
fn f() -> str { \"three\" }
main(); g()
struct S {} impl S { fn m(self) -> int { 4 } }
let s = S {};
struct S {} impl S { fn m(self) -> int { 5 } }
s.m()",
    );
    assert_eq!((&*ran.out, &*ran.err), ("1\n2\n2\nthree\n2\n5\n", ""));
}

#[test]
fn an_error_loses_nothing() {
    let ran = session(
        &[],
        "let a = 1;
fn half(n: int) -> int { 8 / n }
let a = oops;
let b = 2; let a = half(0); let c = 3;
c
a = 5
let list = List::new();
struct S { x: int }
struct S { y: int }
Channel::<int>::new(1).recv()
[a, b, half(2), S { x: 7 }.x]
println((",
    );
    assert_eq!((ran.status, &*ran.out), (Some(2), "[1, 2, 4, 7]\n"));
    assert_mentions(
        &ran.err,
        &[
            "cannot find `oops`",
            "division by zero",
            "1 | fn half(n: int) -> int { 8 / n }",
            "at half (<entry 2>:1:28)",
            "cannot find `c`",
            "cannot assign to `a`",
            "`list` needs a type",
            "the type `S` differs",
            "deadlock",
            "found the end of the file",
        ],
    );
}

#[test]
fn a_piped_session_has_the_status_of_its_first_error() {
    for (input, status) in [("1 / black_box(0)\noops\n7", 1), ("oops\n1 / black_box(0)\n7", 2), ("7", 0)] {
        let ran = session(&[], input);
        assert_eq!((ran.status, &*ran.out), (Some(status), "7\n"), "{input}");
    }
}

#[test]
fn an_entry_goes_on_while_anything_is_open() {
    let input = r#"["a (
// b \"

c", /* ] " /*
*/ ]
*/ "d"].
len()

1 + /* two
*/
2
@inline
fn f() -> int { 4 }
try { f() }
catch error { 0 }
"#;
    let ran = session(&[], input);
    assert_eq!((ran.status, &*ran.out, &*ran.err), (Some(0), "2\n3\n4\n", ""));
}

#[test]
fn exit_ends_the_session() {
    let ran = session(&[], "print(1)\nexit(7)\nprint(2)\n");
    assert_eq!((ran.status, &*ran.out), (Some(7), "1"));
}

#[test]
fn an_interrupt_ends_only_the_running_entry() {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: it writes two descriptors, which nothing else then owns.
    let (mut terminal, theirs) = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, ptr::null_mut(), ptr::null(), ptr::null()), 0);
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };
    let home = tempfile::tempdir().unwrap();
    let mut command = stillpoint();
    command.arg("repl").env("HOME", home.path()).env("TERM", "xterm");
    let child = command.stdin(theirs.try_clone().unwrap()).stdout(theirs).spawn().unwrap();
    drop(command);
    let mut keyboard = terminal.try_clone().unwrap();
    let mut await_text = |text: &str| {
        let (mut seen, mut byte) = (Vec::new(), [0]);
        while !seen.ends_with(text.as_bytes()) {
            terminal.read_exact(&mut byte).unwrap_or_else(|_| panic!("no {text:?} in {:?}", seen.escape_ascii()));
            seen.extend(byte);
        }
    };
    await_text("> ");
    keyboard.write_all(b"let c = Channel::<int>::new(1); let t = spawn(|| c.recv()! * 3); 100 + 11\r").unwrap();
    await_text("111");
    await_text("> ");
    keyboard.write_all(b"[oops,\r").unwrap();
    await_text(". ");
    keyboard.write_all(b"\x03").unwrap();
    await_text("> ");
    keyboard.write_all(b"println(200 + 22); loop {}\r").unwrap();
    await_text("222");
    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGINT) };
    await_text("> ");
    keyboard.write_all(b"c.send(111); t.join()\r").unwrap();
    await_text("333");
    await_text("> ");
    keyboard.write_all(b"\x04").unwrap();
    let ran = finish(child);
    assert_eq!(ran.status, Some(0));
    assert_mentions(&ran.err, &["interrupted"]);
    assert_mentions(&std::fs::read_to_string(home.path().join(".stillpoint_history")).unwrap(), &["t.join()"]);
}
