//! What compiled code expects of the thread that runs it, and of the engine that loads it.
//!
//! A script function gives its last result in a register, and an optional's tag in [`ThreadData::tag`]. One register
//! keeps returns the same in every calling convention, which is what lets a diverted return be picked up again.

use std::mem::offset_of;
use std::sync::atomic::AtomicUsize;

use stillpoint_heap::Mutator;
use stillpoint_lang::mir::{self, StaticId};

/// The start of the engine's data for one thread.
#[derive(Debug)]
#[repr(C)]
pub struct ThreadData {
    pub mutator: Mutator,
    /// What a helper that preserves every register gives back.
    pub result: usize,
    /// The first of two results.
    pub tag: u64,
    /// The error on its way to a handler, or null. Whoever catches it clears it.
    pub error: usize,
    /// For each layout id, the code of its closure's function, or null where that is not compiled.
    pub closures: *const AtomicUsize,
    /// The first free entry on the stack of locked objects.
    pub lock_top: *mut usize,
    /// The end of that stack's memory.
    pub lock_limit: *mut usize,
    /// The sync word of an object whose lock is biased to this thread.
    pub bias: u32,
}

/// The low bits of an object's sync word, for a lock that is not biased. The rest is then its hash, which stays.
pub mod sync {
    pub const HELD: u32 = 1;
    /// Set in every such word, and in no other.
    pub const SHARED: u32 = 2;
    /// The lock is held, and only the engine may release it.
    pub const SLOW: u32 = 4;
    pub const STATE: u32 = HELD | SHARED | SLOW;
}

const fn in_context(offset: usize) -> i32 {
    (stillpoint_runtime::offsets::LOCAL + offset) as i32
}

pub(crate) const TOP: i32 = in_context(offset_of!(ThreadData, mutator) + Mutator::TOP_OFFSET);
pub(crate) const LIMIT: i32 = in_context(offset_of!(ThreadData, mutator) + Mutator::LIMIT_OFFSET);
pub(crate) const RESULT: i32 = in_context(offset_of!(ThreadData, result));
pub(crate) const TAG: i32 = in_context(offset_of!(ThreadData, tag));
pub(crate) const ERROR: i32 = in_context(offset_of!(ThreadData, error));
pub(crate) const CLOSURES: i32 = in_context(offset_of!(ThreadData, closures));
pub(crate) const LOCK_TOP: i32 = in_context(offset_of!(ThreadData, lock_top));
pub(crate) const LOCK_LIMIT: i32 = in_context(offset_of!(ThreadData, lock_limit));
pub(crate) const BIAS: i32 = in_context(offset_of!(ThreadData, bias));
pub(crate) const STACK_LIMIT: i32 = stillpoint_runtime::offsets::STACK_LIMIT as i32;

/// A function of the engine's that compiled code calls.
///
/// One whose name starts with `Try` serves an instruction whose errors the caller catches: it leaves the error in
/// [`ThreadData::error`] and returns, where its twin unwinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Helper {
    Park,
    CheckStack,
    /// `(layout, length)`: leaves a zeroed object in `result`.
    Allocate,
    TryAllocate,
    /// `(object)`: the write barrier's slow path.
    Remember,
    /// `(object)`: takes the lock and pushes the object.
    Lock,
    /// `(object)`: releases the lock of an object that has been popped.
    Unlock,
    /// `(layout)`: leaves the code of the closure's function in `result`.
    CompileClosure,
    TryCompileClosure,
    /// `(fault, a, b)`.
    Throw,
    TryThrow,
    /// `(native, address of the arguments)`: gives the last result's bits.
    Native,
    TryNative,
    /// Finishes a diverted frame in the interpreter, and gives the last result's bits.
    Resume,
    /// Diverts the frame that calls it.
    Deoptimize,
}

impl Helper {
    pub(crate) const ALL: [Self; 15] = [
        Self::Park,
        Self::CheckStack,
        Self::Allocate,
        Self::TryAllocate,
        Self::Remember,
        Self::Lock,
        Self::Unlock,
        Self::CompileClosure,
        Self::TryCompileClosure,
        Self::Throw,
        Self::TryThrow,
        Self::Native,
        Self::TryNative,
        Self::Resume,
        Self::Deoptimize,
    ];

    /// Whether it leaves every register as it was. The rest follow the C convention and return a word.
    pub fn preserves_registers(self) -> bool {
        !matches!(self, Self::Throw | Self::TryThrow | Self::Native | Self::TryNative | Self::Resume | Self::Deoptimize)
    }

    pub(crate) fn params(self) -> usize {
        match self {
            Self::Park | Self::CheckStack | Self::Resume | Self::Deoptimize => 0,
            Self::Remember | Self::Lock | Self::Unlock | Self::CompileClosure | Self::TryCompileClosure => 1,
            Self::Allocate | Self::TryAllocate | Self::Native | Self::TryNative => 2,
            Self::Throw | Self::TryThrow => 3,
        }
    }

    /// As dumps show it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Park => "rt::park",
            Self::CheckStack => "rt::check_stack",
            Self::Allocate | Self::TryAllocate => "rt::allocate",
            Self::Remember => "rt::remember",
            Self::Lock => "rt::lock",
            Self::Unlock => "rt::unlock",
            Self::CompileClosure | Self::TryCompileClosure => "rt::compile_closure",
            Self::Throw => "rt::throw",
            Self::TryThrow => "rt::make_error",
            Self::Native | Self::TryNative => "rt::native",
            Self::Resume => "rt::resume_in_interpreter",
            Self::Deoptimize => "rt::deoptimize",
        }
    }
}

/// The first argument of [`Helper::Throw`]. The operands of the [`mir::Fault`] follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
pub enum FaultKind {
    IndexOutOfBounds,
    DivisionByZero,
    UnwrappedNil,
    NegativeLength,
    Message,
    Error,
}

impl FaultKind {
    /// A fault's kind and operands.
    pub fn of(fault: mir::Fault) -> (Self, [Option<mir::Value>; 2]) {
        match fault {
            mir::Fault::IndexOutOfBounds { index, length } => (Self::IndexOutOfBounds, [Some(index), Some(length)]),
            mir::Fault::DivisionByZero => (Self::DivisionByZero, [None; 2]),
            mir::Fault::UnwrappedNil => (Self::UnwrappedNil, [None; 2]),
            mir::Fault::NegativeLength(length) => (Self::NegativeLength, [Some(length), None]),
            mir::Fault::Message(message) => (Self::Message, [Some(message), None]),
            mir::Fault::Error(error) => (Self::Error, [Some(error), None]),
        }
    }
}

/// Where a program's static objects are.
#[derive(Clone, Copy, Debug)]
pub enum Statics<'a> {
    /// By [`StaticId`].
    At(&'a [usize]),
    /// Nowhere, as the code is only to be looked at.
    Placeholders,
}

impl Statics<'_> {
    pub(crate) fn address(self, id: StaticId) -> usize {
        match self {
            Self::At(addresses) => addresses[id.index()],
            Self::Placeholders => 0x7f00_0000_0000 + 16 * id.index(),
        }
    }
}
