//! A script that runs while a test talks to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crate::support::{self, PATIENCE, Ran};

pub struct Lines(Receiver<String>);

impl Lines {
    fn of(stream: Option<impl Read + Send + 'static>) -> Self {
        let (sender, lines) = mpsc::channel();
        if let Some(stream) = stream {
            std::thread::spawn(move || {
                BufReader::new(stream).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
            });
        }
        Self(lines)
    }

    /// The lines up to the next that contains `text`.
    #[track_caller]
    pub fn until(&self, text: &str) -> String {
        let mut seen = String::new();
        while !seen.contains(text) {
            let Ok(line) = self.0.recv_timeout(PATIENCE) else { panic!("no {text:?} after:\n{seen}") };
            seen += &format!("{line}\n");
        }
        seen
    }

    /// For once the process has ended.
    pub fn rest(&self) -> String {
        self.0.iter().map(|line| line + "\n").collect()
    }
}

pub struct Live {
    child: Child,
    pub out: Lines,
    pub err: Lines,
}

impl Live {
    pub fn start(args: &[&str]) -> Self {
        Self::with(args, |_| {})
    }

    pub fn with(args: &[&str], adjust: impl FnOnce(&mut Command)) -> Self {
        let mut command = support::stillpoint();
        // The tests may be a shell's background job, which ignores these.
        set_action(&mut command, libc::SIGINT, libc::SIG_DFL);
        set_action(&mut command, libc::SIGHUP, libc::SIG_DFL);
        adjust(command.args(args));
        let mut child = command.spawn().unwrap();
        Self { out: Lines::of(child.stdout.take()), err: Lines::of(child.stderr.take()), child }
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: the call has no preconditions, and the id is still our child's, which has not been waited for.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    pub fn say(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn attach(&self, words: &[&str]) -> Ran {
        support::run(["attach", &self.pid(), "--timeout", "5m"].iter().chain(words))
    }

    /// Asks until the answer contains `text`, for a state that the script is on its way to.
    pub fn attach_until(&self, question: &str, text: &str) -> String {
        let start = Instant::now();
        loop {
            let ran = self.attach(&[question]);
            assert!(ran.status == Some(0) && start.elapsed() < PATIENCE, "no {text:?} in {ran:?}");
            if ran.out.contains(text) {
                return ran.out;
            }
        }
    }

    /// The exit status, or else the signal that ended it.
    pub fn wait(&mut self) -> Result<i32, i32> {
        let start = Instant::now();
        loop {
            match self.child.try_wait().unwrap() {
                Some(status) => return status.code().ok_or_else(|| status.signal().unwrap()),
                None => assert!(start.elapsed() < PATIENCE, "it hangs"),
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn set_action(command: &mut Command, signal: i32, action: libc::sighandler_t) {
    // SAFETY: `signal` may be called between fork and exec, and the tests pass only the default or to ignore.
    unsafe { command.pre_exec(move || Ok(_ = libc::signal(signal, action))) };
}
