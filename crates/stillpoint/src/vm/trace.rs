//! A thread's calls as the script sees them: interpreted, compiled and inlined frames, in one order.

use std::collections::VecDeque;

use stillpoint_interp::{Frame, Stack};
use stillpoint_jit::{FunctionInfo, Purpose};
use stillpoint_lang::mir::{Author, FileId, FuncId, Pos, Program, Terminator};
use stillpoint_runtime::{Frames, StackFrame, Stopped};

use super::context::Local;
use crate::{Location, Trace};

/// A trace keeps this many frames from each end of the stack.
const FRAMES_AT_AN_END: usize = 500;

/// A place in a function.
pub type Spot = (FuncId, Pos);

/// Walks from the innermost frame outwards. It holds no borrow of the interpreter's stack, so its thread may poll.
pub struct Walk<'a> {
    compiled: Frames<'a>,
    /// The next of them, where it has been found to be further out than an interpreted frame.
    waiting: Option<StackFrame<'a>>,
    interpreted: usize,
}

impl<'a> Walk<'a> {
    pub fn new(compiled: Frames<'a>, stack: &Stack) -> Self {
        Self { compiled, waiting: None, interpreted: stack.frames().len() }
    }

    #[inline]
    pub fn next<'s>(&mut self, stack: &'s Stack) -> Option<Physical<'s>>
    where
        'a: 's,
    {
        let interpreted = self.interpreted.checked_sub(1).map(|index| &stack.frames()[index]);
        let is_inner = |depth: usize| interpreted.is_none_or(|frame| (frame.activations as usize) < depth);
        match self.waiting.take().or_else(|| self.compiled.next()) {
            Some(frame) if is_inner(frame.depth) => return Some(Physical::Compiled(frame)),
            outer => self.waiting = outer,
        }
        let frame = interpreted?;
        self.interpreted -= 1;
        Some(Physical::Interpreted(frame))
    }

    /// Passes one physical frame, and visits those of the script's own frames that it stands for. Gives whether it
    /// would catch an error, or `None` at the end.
    #[inline]
    pub fn step(&mut self, stack: &Stack, program: &Program, mut visit: impl FnMut(Spot)) -> Option<bool> {
        let frame = self.next(stack)?;
        Some(frame.visit(|spot| {
            if program.functions[spot.0].author == Author::Script {
                visit(spot);
            }
        }))
    }
}

/// A frame of either tier.
pub enum Physical<'a> {
    Compiled(StackFrame<'a>),
    Interpreted(&'a Frame),
}

impl Physical<'_> {
    /// Visits the calls that it stands for, innermost first, the library's included.
    #[inline]
    pub fn spots(&self, visit: impl FnMut(Spot)) {
        self.visit(visit);
    }

    /// The same, and gives whether it would catch an error.
    #[inline]
    fn visit(&self, mut visit: impl FnMut(Spot)) -> bool {
        match self {
            Self::Compiled(frame) => {
                let Some(info) = FunctionInfo::of(frame.function) else { return false };
                let site = info.site(frame.safepoint.source);
                if site.purpose != Purpose::Resumed {
                    info.frames(frame.safepoint.source).for_each(visit);
                }
                site.catches
            }
            Self::Interpreted(frame) => {
                visit((frame.code.function.id, frame.pos()));
                let block = &frame.code.function.blocks[frame.at.block];
                matches!(block.terminator, Terminator::Try { .. }) && frame.at.index as usize == block.insts.len()
            }
        }
    }
}

/// The two ends of a stack.
#[derive(Default)]
pub struct Spots {
    inner: Vec<Spot>,
    outer: VecDeque<Spot>,
    missing: usize,
    /// The walk ended before the stack did.
    pub is_cut: bool,
}

impl Spots {
    pub fn with_capacity(frames: usize) -> Self {
        Self { inner: Vec::with_capacity(frames), ..Self::default() }
    }

    /// Of a thread that is stopped.
    pub fn of(thread: &mut Stopped<Local>, program: &Program) -> Self {
        let (mut spots, frames) = (Self::default(), thread.frames());
        let stack = &thread.local().stack;
        let mut walk = Walk::new(frames, stack);
        while walk.step(stack, program, |spot| spots.push(spot)).is_some() {}
        spots
    }

    pub fn len(&self) -> usize {
        self.inner.len() + self.outer.len()
    }

    #[inline]
    pub fn push(&mut self, spot: Spot) {
        if self.inner.len() < FRAMES_AT_AN_END {
            return self.inner.push(spot);
        }
        if self.outer.len() == FRAMES_AT_AN_END {
            self.outer.pop_front();
            self.missing += 1;
        }
        self.outer.push_back(spot);
    }

    /// As an error keeps them: whether it is cut and the number that are missing, then two words for each.
    #[inline]
    pub fn write_words(&self, mut write: impl FnMut(usize, u64)) {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        write(0, pair(self.is_cut.into(), self.missing as u32));
        for (index, (id, pos)) in self.inner.iter().chain(&self.outer).enumerate() {
            write(1 + 2 * index, pair(id.raw(), pos.file.raw()));
            write(2 + 2 * index, pair(pos.line, pos.column));
        }
    }

    pub fn from_words(words: &[u64]) -> Self {
        let mut spots = Self::default();
        for &[first, second] in words[1..].as_chunks().0 {
            let pos = Pos { file: FileId::from_raw(first as u32), line: (second >> 32) as u32, column: second as u32 };
            spots.push((FuncId::from_raw((first >> 32) as u32), pos));
        }
        (spots.is_cut, spots.missing) = (words[0] >> 32 != 0, words[0] as u32 as usize);
        spots
    }

    pub fn innermost(&self) -> Option<Spot> {
        self.inner.first().copied()
    }

    pub fn trace(&self, program: &Program) -> Trace {
        let frames = self.inner.iter().chain(&self.outer).map(|&spot| locate(program, spot)).collect();
        Trace { frames, gap: (self.missing > 0).then_some((self.missing, self.inner.len())), is_cut: self.is_cut }
    }
}

pub fn locate(program: &Program, (function, pos): Spot) -> Location {
    let (function, file) = (program.functions[function].name.clone(), program.files[pos.file].name.clone());
    Location { function, file, line: pos.line, column: pos.column }
}

/// The innermost of `frames` that the script's author wrote, or else the outermost, which is a function of the library.
pub fn locate_innermost(program: &Program, frames: impl Iterator<Item = Spot>) -> Option<Location> {
    let frames: Vec<Spot> = frames.collect();
    let own = frames.iter().find(|spot| program.functions[spot.0].author == Author::Script);
    own.or(frames.last()).map(|&spot| locate(program, spot))
}
