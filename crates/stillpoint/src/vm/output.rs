//! A script's standard output and standard error.
//!
//! Invariant: a call's text is appended, or written, under one lock, so another thread's never splits it. That lock is
//! held through writes, which may block, so a running thread only ever tries it.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use stillpoint_interp::Thrown;

use super::context::{Cx, Rooted};
use super::text::QUICK_COPY_BYTES;
use super::{Halt, Vm};
use crate::config::{Config, Sink};

/// The capacity of a pipe.
const BUFFER_BYTES: usize = 64 << 10;

pub struct Output {
    buffer: Mutex<Vec<u8>>,
    /// Whether the buffer may hold something.
    is_dirty: AtomicBool,
    /// A terminal sees each text at once.
    is_buffered: bool,
    stdout: Sink,
    stderr: Sink,
}

impl Output {
    pub fn new(config: &Config) -> Self {
        Self {
            buffer: Mutex::default(),
            is_dirty: AtomicBool::new(false),
            is_buffered: !(matches!(config.stdout, Sink::Inherit) && io::stdout().is_terminal()),
            stdout: config.stdout.clone(),
            stderr: config.stderr.clone(),
        }
    }

    #[inline]
    pub fn is_dirty(&self) -> bool {
        self.is_dirty.load(Relaxed)
    }

    /// Whether there was room.
    #[inline]
    fn append(&self, buffer: &mut Vec<u8>, text: &str, end: &str) -> bool {
        let fits = self.is_buffered && buffer.len() + text.len() < BUFFER_BYTES;
        if fits {
            buffer.extend_from_slice(text.as_bytes());
            buffer.extend_from_slice(end.as_bytes());
            self.is_dirty.store(true, Relaxed);
        }
        fits
    }

    /// Writes what is buffered, and then `text` and `end`.
    fn drain(&self, buffer: &mut Vec<u8>, text: &str, end: &str) -> io::Result<()> {
        let is_long = text.len() >= BUFFER_BYTES;
        if !is_long {
            buffer.extend_from_slice(text.as_bytes());
            buffer.extend_from_slice(end.as_bytes());
        }
        let parts: &[&[u8]] = if is_long { &[buffer, text.as_bytes(), end.as_bytes()] } else { &[buffer] };
        let written = write(&self.stdout, io::stdout(), parts);
        buffer.clear();
        self.is_dirty.store(false, Relaxed);
        written
    }
}

fn write(sink: &Sink, mut inherited: impl Write, parts: &[&[u8]]) -> io::Result<()> {
    let write_to = |to: &mut dyn Write| parts.iter().try_for_each(|part| to.write_all(part)).and_then(|()| to.flush());
    match sink {
        Sink::Inherit => write_to(&mut inherited),
        Sink::Writer(writer) => write_to(&mut *writer.lock()),
    }
}

impl Vm {
    /// Writes what the script has printed. Not for a running thread.
    pub fn flush(&self) -> Result<(), Halt> {
        self.check_write(self.output.drain(&mut self.output.buffer.lock(), "", ""))
    }

    /// The same, unless another thread is in the middle of a write.
    pub fn flush_if_idle(&self) {
        if let Some(mut buffer) = self.output.is_dirty().then(|| self.output.buffer.try_lock()).flatten() {
            _ = self.check_write(self.output.drain(&mut buffer, "", ""));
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
        let (output, text) = (&vm.output, self.text(string));
        if text.len() <= QUICK_COPY_BYTES
            && output.buffer.try_lock().is_some_and(|mut buffer| output.append(&mut buffer, text, end))
        {
            return Ok(());
        }
        let written = self.with_texts_blocking([string], |[text]| {
            let buffer = &mut *output.buffer.lock();
            if output.append(buffer, text, end) { Ok(()) } else { vm.check_write(output.drain(buffer, text, end)) }
        });
        written.map_err(|halt| self.abandon(halt))
    }

    /// Standard output goes first, so that the two keep their order where they share a file.
    pub fn print_error(&mut self, string: Rooted) -> Result<(), Thrown> {
        let vm = self.vm;
        let written = self.with_texts_blocking([string], |[text]| {
            let buffer = &mut *vm.output.buffer.lock();
            let flushed = if buffer.is_empty() { Ok(()) } else { vm.output.drain(buffer, "", "") };
            // There is nowhere left to report that standard error has failed.
            _ = write(&vm.output.stderr, io::stderr().lock(), &[[text, "\n"].concat().as_bytes()]);
            vm.check_write(flushed)
        });
        written.map_err(|halt| self.abandon(halt))
    }
}
