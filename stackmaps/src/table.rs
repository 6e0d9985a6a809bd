//! What the runtime needs to know about compiled code: its OopMaps, handlers and polls.
//!
//! Invariant: every call that may stop has an entry, also where no reference is live, so a miss is a compiler bug.
//! Lookups search sorted arrays and never allocate, which lets a signal handler use them.

use std::any::Any;
use std::ops::Range;

use cranelift_codegen::ir::SourceLoc;

/// Bytes from a function's first instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodeOffset(pub u32);

/// Bytes above a frame's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpOffset(pub u32);

/// Why a poll is where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PollKind {
    /// Once on each trip round a loop.
    BackEdge,
    /// Between two strips of a counted loop.
    Strip,
    /// Before a return.
    Exit,
    /// At a function's start.
    Entry,
}

/// A poll in machine code.
#[derive(Clone, Debug)]
pub struct Poll {
    pub kind: PollKind,
    /// The load that faults, or the branch where polls are flags.
    pub offset: CodeOffset,
    /// Where a thread that faulted goes on.
    pub slow_path: CodeOffset,
    /// The return address of the slow path's call, which has the poll's OopMap.
    pub safepoint: CodeOffset,
    /// The front end's position.
    pub source: SourceLoc,
}

/// Where a value of a frame state is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// In a stack slot of eight bytes, of which the value fills the first.
    Stack(SpOffset),
    /// Nowhere: these are its bits.
    Constant(u64),
}

/// A call, during which the frame may be examined.
#[derive(Clone, Debug)]
pub struct Safepoint {
    pub return_address: CodeOffset,
    /// The OopMap: the slots that hold live references, each of which may be null.
    pub roots: Box<[SpOffset]>,
    /// Where an exception lands, if this is a `try_call`.
    pub handler: Option<CodeOffset>,
    /// The values that the front end asked to be able to read here, in its order.
    pub state: Box<[Location]>,
    /// The front end's position.
    pub source: SourceLoc,
}

/// The tables of one function.
#[derive(Clone, Debug, Default)]
pub struct FunctionMap {
    /// Bytes from the stack pointer up to the frame pointer.
    pub frame_size: u32,
    /// Sorted by return address.
    pub safepoints: Vec<Safepoint>,
    /// Sorted by offset.
    pub polls: Vec<Poll>,
    /// Sorted: the front end's position for the code from each offset to the next.
    pub sources: Vec<(CodeOffset, SourceLoc)>,
    /// A block that needs nothing but its frame, where a frame that was diverted goes on.
    pub resume: Option<CodeOffset>,
}

impl FunctionMap {
    /// The call that returns to `return_address`.
    pub fn safepoint(&self, return_address: CodeOffset) -> Option<&Safepoint> {
        let index = self.safepoints.binary_search_by_key(&return_address, |safepoint| safepoint.return_address);
        Some(&self.safepoints[index.ok()?])
    }

    /// The poll whose load is at `offset`.
    pub fn poll(&self, offset: CodeOffset) -> Option<&Poll> {
        Some(&self.polls[self.polls.binary_search_by_key(&offset, |poll| poll.offset).ok()?])
    }

    /// The front end's position for the instruction at `offset`.
    pub fn source(&self, offset: CodeOffset) -> SourceLoc {
        let after = self.sources.partition_point(|&(start, _)| start <= offset);
        after.checked_sub(1).map_or_else(SourceLoc::default, |index| self.sources[index].1)
    }

    /// The same, but an instruction that lost its position when Cranelift rewrote it takes the next one's, since Cranelift
    /// places it just before its first use. The prologue still has none.
    pub fn nearest_source(&self, offset: CodeOffset) -> SourceLoc {
        let Some(index) = self.sources.partition_point(|&(start, _)| start <= offset).checked_sub(1) else {
            return SourceLoc::default();
        };
        let known = |&(_, source): &(CodeOffset, SourceLoc)| (!source.is_default()).then_some(source);
        let Some(before) = self.sources[..=index].iter().rev().find_map(known) else { return SourceLoc::default() };
        self.sources[index..].iter().find_map(known).unwrap_or(before)
    }
}

/// A function at its final address.
pub struct LoadedFunction {
    /// For messages.
    pub name: String,
    /// The addresses of its code.
    pub code: Range<usize>,
    pub map: FunctionMap,
    /// Whatever the front end wants to find from a frame.
    pub data: Box<dyn Any + Send + Sync>,
}

impl LoadedFunction {
    /// The offset of an address inside this function.
    pub fn offset_of(&self, address: usize) -> CodeOffset {
        CodeOffset((address - self.code.start) as u32)
    }

    /// The address of an offset inside this function.
    pub fn address_of(&self, offset: CodeOffset) -> usize {
        self.code.start + offset.0 as usize
    }
}

/// Functions that were loaded together, searchable by address.
pub struct CodeMap {
    functions: Vec<LoadedFunction>,
}

impl CodeMap {
    /// The functions must not overlap.
    pub fn new(mut functions: Vec<LoadedFunction>) -> Self {
        functions.sort_by_key(|function| function.code.start);
        Self { functions }
    }

    /// In order of address.
    pub fn functions(&self) -> &[LoadedFunction] {
        &self.functions
    }

    /// From the first function's start to the last one's end.
    pub fn range(&self) -> Range<usize> {
        match (self.functions.first(), self.functions.last()) {
            (Some(first), Some(last)) => first.code.start..last.code.end,
            _ => 0..0,
        }
    }

    /// The function that holds the instruction at `address`. No function ends in a call, so a return address works too.
    pub fn function(&self, address: usize) -> Option<&LoadedFunction> {
        let index = self.functions.partition_point(|function| function.code.end <= address);
        self.functions.get(index).filter(|function| function.code.contains(&address))
    }
}
