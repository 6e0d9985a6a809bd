//! A script's standard output and standard error.
//!
//! Invariant: a call's text is appended, or written, under one lock, so another thread's never splits it. That lock is
//! held through writes, which may block, so a running thread only ever tries it.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;

use parking_lot::Mutex;
use stillpoint_interp::Thrown;

use super::context::{Cx, Rooted};
use super::text::QUICK_COPY_BYTES;
use super::threads::PATIENCE;
use super::{Halt, Vm};
use crate::Error;
use crate::config::{Config, Sink};

/// The capacity of a pipe.
const BUFFER_BYTES: usize = 64 << 10;

pub struct Output {
    buffer: Mutex<Vec<u8>>,
    /// Whether the buffer may hold something.
    is_dirty: AtomicBool,
    /// Only while [`Vm::buffering_output`].
    is_buffered: AtomicBool,
    stdout: Sink,
    stderr: Sink,
}

impl Output {
    pub fn new(config: &Config) -> Self {
        Self {
            buffer: Mutex::default(),
            is_dirty: AtomicBool::new(false),
            is_buffered: AtomicBool::new(false),
            stdout: config.stdout.clone(),
            stderr: config.stderr.clone(),
        }
    }

    fn is_dirty(&self) -> bool {
        self.is_dirty.load(Relaxed)
    }

    /// Buffers a short text if that needs no wait, and says whether it did.
    #[inline]
    pub fn try_print(&self, text: &str, newline: bool) -> bool {
        text.len() <= QUICK_COPY_BYTES
            && self.buffer.try_lock().is_some_and(|mut buffer| self.append(&mut buffer, text, newline))
    }

    /// Whether there was room.
    #[inline]
    fn append(&self, buffer: &mut Vec<u8>, text: &str, newline: bool) -> bool {
        let fits = self.is_buffered.load(Relaxed) && buffer.len() + text.len() < BUFFER_BYTES;
        if fits {
            buffer.extend_from_slice(text.as_bytes());
            if newline {
                buffer.push(b'\n');
            }
            self.is_dirty.store(true, Relaxed);
        }
        fits
    }
}

impl Vm {
    /// Gathers what is printed during `work`, which flushes now and then, and writes the rest at its end. A terminal
    /// sees each text at once, and so does a host whose own functions may print in between. Not for a running thread.
    pub fn buffering_output(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let output = &self.output;
        let is_terminal = matches!(output.stdout, Sink::Inherit) && io::stdout().is_terminal();
        output.is_buffered.store(!is_terminal && self.config.host.is_empty(), Relaxed);
        let outcome = work();
        output.is_buffered.store(false, Relaxed);
        if matches!(outcome, Err(Error::Interrupted | Error::DeadlineExceeded)) {
            self.flush_aside(PATIENCE);
        } else if let Err(Halt::Failed(message)) = self.flush() {
            return Err(Error::System(message));
        }
        outcome
    }

    fn flush(&self) -> Result<(), Halt> {
        self.drain(&mut self.output.buffer.lock(), "", "")
    }

    /// Starts to write what the script has printed, unless a write is under way.
    pub fn start_flush(&self) {
        if !self.output.buffer.is_locked() {
            self.flush_aside(Duration::ZERO);
        }
    }

    /// Flushes on another thread, so that a reader that has stalled cannot keep the host from ending the script.
    fn flush_aside(&self, patience: Duration) {
        if self.output.is_dirty() {
            let (vm, (done, is_done)) = (self.this.clone(), mpsc::channel::<()>());
            let flush = move || drop((vm.upgrade().map(|vm| vm.flush()), done));
            match std::thread::Builder::new().name("output".into()).spawn(flush) {
                Ok(_) => _ = is_done.recv_timeout(patience),
                Err(_) => self.flush_if_idle(),
            }
        }
    }

    /// Writes what the script has printed, unless another thread is in the middle of a write.
    pub fn flush_if_idle(&self) {
        if let Some(mut buffer) = self.output.is_dirty().then(|| self.output.buffer.try_lock()).flatten() {
            _ = self.drain(&mut buffer, "", "");
        }
    }

    /// Writes what is buffered, and then `text` and `end`.
    fn drain(&self, buffer: &mut Vec<u8>, text: &str, end: &str) -> Result<(), Halt> {
        let is_long = text.len() >= BUFFER_BYTES;
        if !is_long {
            buffer.extend_from_slice(text.as_bytes());
            buffer.extend_from_slice(end.as_bytes());
        }
        let parts: &[&[u8]] = if is_long { &[buffer, text.as_bytes(), end.as_bytes()] } else { &[buffer] };
        let written =
            if buffer.is_empty() && !is_long { Ok(()) } else { self.write(&self.output.stdout, io::stdout(), parts) };
        buffer.clear();
        self.output.is_dirty.store(false, Relaxed);
        self.check_write(written)
    }

    fn write(&self, sink: &Sink, mut inherited: impl Write, parts: &[&[u8]]) -> io::Result<()> {
        let write_to =
            |to: &mut dyn Write| parts.iter().try_for_each(|part| to.write_all(part)).and_then(|()| to.flush());
        match sink {
            Sink::Inherit => write_to(&mut inherited),
            Sink::Writer(writer) => {
                self.call_back(|| write_to(&mut *writer.lock())).unwrap_or_else(|| Err(io::Error::other("it panicked")))
            }
        }
    }

    /// Output that cannot be written ends the script: quietly where the reader has gone, as in `script | head`.
    fn check_write(&self, written: io::Result<()>) -> Result<(), Halt> {
        let halt = |error: io::Error| match error.kind() {
            io::ErrorKind::BrokenPipe => Halt::Exit(0),
            _ => Halt::Failed(format!("cannot write the script's output: {error}")),
        };
        written.map_err(halt).inspect_err(|halt| self.halt(halt.clone()))
    }
}

impl Cx<'_> {
    pub fn print(&mut self, string: Rooted, newline: bool) -> Result<(), Thrown> {
        let (vm, end) = (self.vm, if newline { "\n" } else { "" });
        let output = &vm.output;
        let written = self.with_texts_blocking([string], |[text]| {
            vm.threads.in_system(|| {
                let buffer = &mut *output.buffer.lock();
                if output.append(buffer, text, newline) { Ok(()) } else { vm.drain(buffer, text, end) }
            })
        });
        written.map_err(|halt| self.abandon(halt))
    }

    /// Standard output goes first, so that the two keep their order where they share a file.
    pub fn print_error(&mut self, string: Rooted) -> Result<(), Thrown> {
        let vm = self.vm;
        let written = self.with_texts_blocking([string], |[text]| {
            vm.threads.in_system(|| {
                let buffer = &mut *vm.output.buffer.lock();
                let flushed = vm.drain(buffer, "", "");
                // There is nowhere left to report that standard error has failed.
                _ = vm.write(&vm.output.stderr, io::stderr().lock(), &[[text, "\n"].concat().as_bytes()]);
                flushed
            })
        });
        written.map_err(|halt| self.abandon(halt))
    }
}
