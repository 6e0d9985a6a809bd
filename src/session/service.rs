//! The one thread that every run has beside the script's. It sleeps until a signal, an `attach` or the time limit.
//!
//! Invariant: it never waits without a limit for the script or for a stream, so it can always end the process. The script's
//! threads block its signals, so that those never interrupt them.

use std::ffi::c_int;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::{Ending, Session, background, inquiry};
use crate::{os, report};

/// How long an ending may be held up, by a reader of the script's output that has stalled or by a long compilation.
const GRACE: Duration = Duration::from_secs(2);

pub fn start(session: &'static Session, timeout: Option<Duration>) -> io::Result<()> {
    let endings = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !os::is_ignored(signal));
    let signals = os::Signals::divert(endings.chain([SIGQUIT]).collect())?;
    // A script must run even where another process has taken the name, or a sandbox allows no sockets.
    let listener = inquiry::listen().ok();
    let deadline = timeout.and_then(|limit| session.start.checked_add(limit));
    let service = Service { session, stage: Stage::Running(timeout.unwrap_or_default()), deadline, repeated: None };
    background("service", move || service.serve(&signals, listener.as_ref()))
}

#[derive(Clone, Copy)]
enum Stage {
    /// With the time limit, if there is a deadline.
    Running(Duration),
    /// The main thread has until the deadline. There is no signal after a timeout.
    Ending(Option<c_int>),
    /// The script has ended, and the command is writing its report.
    Reporting,
}

struct Service {
    session: &'static Session,
    stage: Stage,
    deadline: Option<Instant>,
    /// A signal that came during the ending. It cuts the command's report short, but not before the deadline.
    repeated: Option<c_int>,
}

impl Service {
    fn serve(mut self, signals: &os::Signals, listener: Option<&UnixListener>) {
        signals.take_on_this_thread();
        loop {
            let inputs = [Some(signals.input.as_fd()), listener.map(AsFd::as_fd)];
            let [has_signal, has_caller] = os::wait_for_input(inputs, self.deadline);
            if has_signal && let Ok(signal) = signals.next() {
                self.on_signal(signal);
            }
            if has_caller && let Some(listener) = listener {
                inquiry::accept(self.session, listener);
            }
            if self.deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                self.on_deadline();
            }
        }
    }

    fn on_signal(&mut self, signal: c_int) {
        let session = self.session;
        match self.stage {
            // With no memory for a thread there is no dump, and the script goes on.
            _ if signal == SIGQUIT => {
                _ = background("dump", || report::note(&format!("{}\n", session.engine().glance_at_threads())));
            }
            Stage::Running(_) => self.end(Ending::Signal(signal), Some(signal)),
            // Supervisors often signal both a process and its group.
            Stage::Ending(_) => self.repeated = Some(signal),
            Stage::Reporting => os::die_of(signal),
        }
    }

    fn on_deadline(&mut self) {
        match self.stage {
            Stage::Running(limit) if !self.session.is_over() => {
                let dump = self.session.engine.get().map(|engine| engine.glance_at_threads());
                self.end(Ending::Timeout(limit, dump), None);
            }
            Stage::Ending(signal) if !self.session.is_over() => self.force(signal),
            _ => match self.repeated {
                Some(signal) => os::die_of(signal),
                None => self.stage = Stage::Reporting,
            },
        }
    }

    fn end(&mut self, ending: Ending, signal: Option<c_int>) {
        let has_engine = self.session.engine.get().is_some();
        self.session.end(ending);
        if !has_engine {
            self.force(signal);
        }
        (self.stage, self.deadline) = (Stage::Ending(signal), Some(Instant::now() + GRACE));
    }

    /// Does without the main thread, and without the last words too if standard error is what has stalled.
    fn force(&self, signal: Option<c_int>) -> ! {
        let (session, (done, finished)) = (self.session, mpsc::channel());
        _ = background("last words", move || _ = done.send(session.close(signal.is_none())));
        _ = finished.recv_timeout(GRACE);
        match signal {
            Some(signal) => os::die_of(signal),
            None => std::process::exit(report::TIMED_OUT.into()),
        }
    }
}
