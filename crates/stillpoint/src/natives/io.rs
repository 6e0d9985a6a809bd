//! Files, standard input, the environment and time. Whatever may block does so in a safe region.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stillpoint_heap::ObjRef;

use super::strings::without_mark;
use super::{Args, Outcome, give, give_optional};
use crate::vm::Halt;
use crate::vm::context::{Cx, Waiting};
use crate::vm::steady::Steady;

/// How long a wait for input goes on before it looks for an interruption.
const INPUT_PATIENCE_MS: i32 = 20;
/// A line of this many bytes is validated in about a microsecond.
const QUICK_LINE_BYTES: usize = 1024;

pub fn args(cx: &mut Cx, _: Args) -> Outcome {
    let args = &cx.vm.config.args;
    give(cx.new_strings(args.len(), |cx, index| cx.new_string(&args[index]))?)
}

pub fn env(cx: &mut Cx, args: Args) -> Outcome {
    let value = cx.with_texts_blocking([args.object(0)], |[name]| {
        std::env::var_os(name)
            .map(|value| value.into_string().map_err(|_| format!("the variable `{name}` is not UTF-8")))
    });
    let value = value.transpose().map_err(|message| cx.throw(&message))?;
    give_optional(value.map(|value| cx.new_string_from(value)).transpose()?)
}

pub fn read_file(cx: &mut Cx, args: Args) -> Outcome {
    let (vm, most) = (cx.vm, cx.vm.heap.max_bytes());
    let text = cx.with_texts_blocking([args.object(0)], |[path]| {
        let mut bytes = Vec::new();
        let read = vm.threads.in_system(|| {
            let file = File::open(path)?;
            let size = file.metadata()?.len();
            bytes.try_reserve_exact(if size <= most as u64 { size as usize } else { usize::MAX })?;
            file.take(most as u64).read_to_end(&mut bytes)
        });
        match read {
            Err(error) if error.kind() != io::ErrorKind::OutOfMemory => Err(format!("cannot read `{path}`: {error}")),
            Ok(length) if length < most => decode(bytes, &format!("`{path}`"), 1),
            _ => Err(format!("out of memory: `{path}` is too large to read")),
        }
    });
    let text = text.map_err(|message| cx.throw(&message))?;
    let string = cx.new_string(without_mark(&text))?;
    give(cx.discard(text.len(), text, string))
}

fn decode(bytes: Vec<u8>, what: &str, first_line: usize) -> Result<String, String> {
    String::from_utf8(bytes).map_err(|error| {
        let (good, bad) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
        let line = first_line + memchr::memchr_iter(b'\n', good).count();
        format!("{what} is not UTF-8: invalid byte {:#04x} on line {line}", bad[0])
    })
}

pub fn write_file(cx: &mut Cx, args: Args) -> Outcome {
    let vm = cx.vm;
    let written = cx.with_texts_blocking([args.object(0), args.object(1)], |[path, text]| {
        let written = vm.threads.in_system(|| {
            // The path may be the script's own output.
            vm.flush_if_idle();
            std::fs::write(path, text)
        });
        written.map_err(|error| format!("cannot write `{path}`: {error}"))
    });
    give(written.map_err(|message| cx.throw(&message))?)
}

/// Standard input, which every engine of the process shares.
struct Input {
    reader: BufReader<io::Stdin>,
    /// What has been read of the next line.
    line: Vec<u8>,
    lines_read: usize,
}

static INPUT: LazyLock<Mutex<Input>> = LazyLock::new(|| {
    // Reads this large pass by the standard library's own buffer, so the descriptor says whether more has come.
    Mutex::new(Input { reader: BufReader::with_capacity(64 << 10, io::stdin()), line: Vec::new(), lines_read: 0 })
});

enum Progress {
    Line(String),
    End,
    NotYet,
}

impl Input {
    fn read_some(&mut self, most: usize, before_waiting: impl FnOnce()) -> Result<Progress, String> {
        if self.reader.buffer().is_empty() {
            before_waiting();
            let mut input = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 };
            // SAFETY: it points at one descriptor's record.
            if unsafe { libc::poll(&mut input, 1, INPUT_PATIENCE_MS) } <= 0 {
                return Ok(Progress::NotYet);
            }
        }
        let available = match self.reader.fill_buf() {
            Err(error) if matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock) => {
                return Ok(Progress::NotYet);
            }
            read => read.map_err(|error| format!("cannot read standard input: {error}"))?,
        };
        let end = memchr::memchr(b'\n', available);
        let taken = end.map_or(available.len(), |end| end + 1);
        if self.line.len() + taken > most || self.line.try_reserve(taken).is_err() {
            self.line = Vec::new();
            return Err("out of memory: a line of standard input is too long".into());
        }
        self.line.extend_from_slice(&available[..taken]);
        self.reader.consume(taken);
        if end.is_none() && taken > 0 {
            return Ok(Progress::NotYet);
        }
        self.lines_read += 1;
        let mut text = decode(std::mem::take(&mut self.line), "standard input", self.lines_read)?;
        if self.lines_read == 1 {
            text = without_mark(&text).into();
        }
        let Some(length) = text.lines().next().map(str::len) else { return Ok(Progress::End) };
        text.truncate(length);
        Ok(Progress::Line(text))
    }
}

/// The next line, if it is short, valid and already in the buffer.
pub fn buffered_line(steady: &mut Steady) -> Option<ObjRef> {
    // The first line may start with a byte-order mark.
    let mut input = INPUT.try_lock().filter(|input| input.line.is_empty() && input.lines_read > 0)?;
    let available = input.reader.buffer();
    let end = memchr::memchr(b'\n', &available[..available.len().min(QUICK_LINE_BYTES)])?;
    let line = available[..end].strip_suffix(b"\r").unwrap_or(&available[..end]);
    // SAFETY: ASCII is UTF-8. Testing for it is several times quicker than validating a short text.
    let line = if line.is_ascii() { unsafe { str::from_utf8_unchecked(line) } } else { str::from_utf8(line).ok()? };
    let string = steady.write(|pen| pen.push(line))?;
    input.reader.consume(end + 1);
    input.lines_read += 1;
    Some(string)
}

pub fn read_line(cx: &mut Cx, _: Args) -> Outcome {
    let vm = cx.vm;
    loop {
        let progress = cx.while_waiting(Waiting::Input, |cx| {
            // A prompt must be seen before its answer is awaited.
            cx.safe_region(|| INPUT.lock().read_some(vm.heap.max_bytes(), || vm.flush_if_idle()))
        });
        match progress.map_err(|message| cx.throw(&message))? {
            Progress::Line(line) => return give(cx.new_string_from(line)?),
            Progress::End => return give(()),
            Progress::NotYet => cx.poll()?,
        }
    }
}

pub fn now_ns(_: &mut Cx, _: Args) -> Outcome {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    give(START.elapsed().as_nanos() as i64)
}

pub fn sleep(cx: &mut Cx, args: Args) -> Outcome {
    let deadline = Instant::now().checked_add(Duration::from_millis(args.int(0).max(0) as u64));
    give(cx.wait_until(Waiting::Sleep, deadline, || false)?)
}

pub fn exit(cx: &mut Cx, args: Args) -> Outcome {
    let (vm, reason) = (cx.vm, Halt::Exit(args.int(0) as i32));
    cx.safe_region(|| vm.halt(reason.clone()));
    Err(cx.abandon(reason))
}
