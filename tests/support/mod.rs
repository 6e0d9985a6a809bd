//! Runs the `stillpoint` binary as a user would.

#![allow(dead_code, reason = "each test file uses its own part")]

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Only a hang takes this long, also under an emulator on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// How a run ended. The status is `None` after a signal.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

pub fn project_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Whether the tests are code of another architecture.
pub fn is_emulated() -> bool {
    emulator().is_some()
}

fn emulator() -> Option<String> {
    std::env::var("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER").ok().filter(|_| cfg!(target_arch = "aarch64"))
}

/// The binary, behind the emulator if there is one, with every stream piped.
pub fn stillpoint() -> Command {
    let emulator = emulator().unwrap_or_default();
    let mut words = emulator.split_whitespace().chain([env!("CARGO_BIN_EXE_stillpoint")]);
    let mut command = Command::new(words.next().unwrap());
    command
        .args(words)
        .current_dir(project_path(""))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub fn run(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Ran {
    run_with_input(args, b"")
}

pub fn run_with_input(args: impl IntoIterator<Item = impl AsRef<OsStr>>, input: &[u8]) -> Ran {
    let mut child = stillpoint().args(args).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        // The script need not read it all.
        scope.spawn(move || stdin.write_all(input));
        finish(child)
    })
}

/// Runs `script` from standard input, after `args`.
pub fn run_script(args: &[&str], script: &str) -> Ran {
    run_with_input(args.iter().chain(&["-"]), script.as_bytes())
}

/// Waits for a child, and reads whichever of its streams have not been taken.
pub fn finish(mut child: Child) -> Ran {
    fn read(stream: Option<impl Read>) -> String {
        let mut bytes = Vec::new();
        stream.map(|mut stream| stream.read_to_end(&mut bytes).unwrap());
        String::from_utf8_lossy(&bytes).into()
    }
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    std::thread::scope(|scope| {
        let (out, err, start) = (scope.spawn(|| read(stdout)), scope.spawn(|| read(stderr)), Instant::now());
        while child.try_wait().unwrap().is_none() {
            if start.elapsed() > PATIENCE {
                child.kill().unwrap();
                panic!("it hangs, after printing:\n{}\n{}", out.join().unwrap(), err.join().unwrap());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ran { status: child.wait().unwrap().code(), out: out.join().unwrap(), err: err.join().unwrap() }
    })
}
