//! What can go wrong, as the host sees it.

use std::fmt::{self, Write};
use std::sync::Arc;

use stillpoint_lang::{Diagnostics, ReadError};

/// Why a script did not load, or a call did not return.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A source file could not be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The script has mistakes.
    #[error("{}", .0.render(false))]
    Compile(Diagnostics),
    /// A function could not be made into machine code.
    #[error(transparent)]
    Code(#[from] stillpoint_jit::Error),
    /// The script threw an error, and did not catch it.
    #[error(transparent)]
    Script(#[from] ScriptError),
    /// The script was stopped from outside.
    #[error("interrupted")]
    Interrupted,
    /// The call was still running at its deadline.
    #[error("the deadline has passed")]
    DeadlineExceeded,
    /// The script called `exit`.
    #[error("the script exited with status {0}")]
    Exit(i32),
    /// Every thread of the script waits for another of them.
    #[error("deadlock: every thread waits for ever")]
    Stuck(crate::ThreadDump),
    /// The script has no function of this name, or it has type parameters.
    #[error("the script has no function `{0}`")]
    NoSuchFunction(String),
    /// A function or an object has another type than the host asked for.
    #[error("{what} has the type `{found}`, but `{expected}` was expected")]
    WrongType {
        /// The function's name, or "the object".
        what: String,
        /// The type that was needed, where `_` is any object.
        expected: String,
        /// The type that it has.
        found: String,
    },
    /// A function or a handle was used with an engine that it does not come from.
    #[error("the function or handle belongs to another engine")]
    WrongEngine,
    /// The host has defined or asked for something that cannot be.
    #[error("{0}")]
    Host(String),
    /// The engine was made before `fork`, and this is the child.
    #[error("an engine cannot be used after a fork: make a new one in the child")]
    Forked,
    /// The operating system refused memory, a thread or a write.
    #[error("{0}")]
    System(String),
}

impl From<Diagnostics> for Error {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::Compile(diagnostics)
    }
}

/// A place in a script.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    /// The function's name.
    pub function: Arc<str>,
    /// The source file's name.
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: u32,
    /// In characters, counted from 1.
    pub column: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}:{}:{})", self.function, self.file, self.line, self.column)
    }
}

/// The calls that a thread was in, innermost first, inlined ones included. Its text folds recursion.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    /// Innermost first.
    pub frames: Vec<Location>,
    /// How many frames of a very deep stack were left out, and the index in `frames` where they were.
    pub gap: Option<(usize, usize)>,
    /// Whether outer frames are missing. An error that is thrown towards a handler records only the frames near it.
    pub is_cut: bool,
}

/// The longest cycle of calls that is folded.
const LONGEST_CYCLE: usize = 8;
/// Fewer repeats than this are shown in full.
const FEWEST_FOLDED: usize = 3;
/// At most this many lines are shown from each end.
const LINES_AT_AN_END: usize = 40;

impl Trace {
    /// Each line, with the number of frames that it stands for.
    fn lines(&self) -> Vec<(String, usize)> {
        let (missing, at) = self.gap.unwrap_or((0, self.frames.len()));
        let mut lines = fold(&self.frames[..at]);
        lines.extend((missing > 0).then(|| (more_frames(missing), missing)));
        lines.extend(fold(&self.frames[at..]));
        if lines.len() > 2 * LINES_AT_AN_END + 1 {
            let middle = LINES_AT_AN_END..lines.len() - LINES_AT_AN_END;
            let frames = lines[middle.clone()].iter().map(|line| line.1).sum();
            lines.splice(middle, [(more_frames(frames), frames)]);
        }
        lines.extend(self.is_cut.then(|| ("... and outer frames".into(), 0)));
        lines
    }
}

fn more_frames(count: usize) -> String {
    format!("... {count} more frames")
}

fn fold(mut frames: &[Location]) -> Vec<(String, usize)> {
    let mut lines = Vec::new();
    while !frames.is_empty() {
        let repeats =
            |length: usize| frames.chunks_exact(length).skip(1).take_while(|chunk| *chunk == &frames[..length]).count();
        let cycle = (1..=LONGEST_CYCLE).map(|length| (length, repeats(length))).find(|cycle| cycle.1 >= FEWEST_FOLDED);
        let (length, repeats) = cycle.unwrap_or((1, 0));
        lines.extend(frames[..length].iter().map(|frame| (format!("at {frame}"), 1)));
        if repeats > 0 {
            let what = if length == 1 { "that frame".into() } else { format!("those {length} frames") };
            lines.push((format!("... {what} {repeats} more times"), length * repeats));
        }
        frames = &frames[length * (repeats + 1)..];
    }
    lines
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().iter().try_for_each(|(line, _)| writeln!(f, "  {line}"))
    }
}

/// An error that a script threw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScriptError {
    /// What was thrown.
    pub message: String,
    /// Where.
    pub trace: Trace,
    /// The thread that it ended, where that is one which the script spawned.
    pub thread: Option<Arc<str>>,
    /// The text of the line that threw.
    pub source_line: Option<String>,
}

/// How much of a long source line is shown on each side of the error.
const CONTEXT_CHARACTERS: usize = 80;

impl ScriptError {
    /// The message, the source line and the trace, in the form of a compile error.
    pub fn report(&self) -> String {
        let mut text = match &self.thread {
            Some(thread) => format!("error in thread `{thread}`: {}\n", self.message),
            None => format!("error: {}\n", self.message),
        };
        if let Some((at, line)) = self.trace.frames.first().zip(self.source_line.as_ref()) {
            let column = at.column as usize - 1;
            let skipped = column.saturating_sub(CONTEXT_CHARACTERS);
            let shown: String = line.chars().skip(skipped).take(2 * CONTEXT_CHARACTERS).collect();
            let indent: String =
                shown.chars().take(column - skipped).map(|c| if c == '\t' { c } else { ' ' }).collect();
            let (number, margin) = (at.line, " ".repeat(at.line.ilog10() as usize + 1));
            _ = writeln!(text, "{margin}--> {}:{number}:{}\n{margin} |", at.file, at.column);
            _ = writeln!(text, "{number} | {shown}\n{margin} | {indent}^");
        }
        text + &self.trace.to_string()
    }
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.trace.frames.first().map_or(Ok(()), |at| write!(f, ", in {at}"))
    }
}

impl std::error::Error for ScriptError {}
