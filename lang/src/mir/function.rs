//! Functions, blocks and source positions.

use std::sync::Arc;

use index_vec::{IndexVec, define_index_type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{FileId, FuncId, Inst, Terminator};

define_index_type! {
    /// An SSA value of one function.
    pub struct Value = u32;
    DEBUG_FORMAT = "v{}";
    DISPLAY_FORMAT = "v{}";
}

define_index_type! {
    /// A basic block of one function.
    pub struct Block = u32;
    DEBUG_FORMAT = "b{}";
    DISPLAY_FORMAT = "b{}";
}

define_index_type! {
    /// A call that was inlined into one function.
    pub struct InlineId = u32;
}

/// The machine type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Int,
    Float,
    Bool,
    /// A pointer to an object's header, or null. The collector may change it at any safepoint.
    Ref,
    /// Two `Int` lanes. Only the optimiser makes vectors, and none is part of a frame state.
    IntX2,
    /// Two `Float` lanes.
    FloatX2,
}

/// A place in a source file. Lines and columns count from 1, and columns are characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pos {
    pub file: FileId,
    pub line: u32,
    pub column: u32,
}

/// Where an instruction came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub pos: Pos,
    /// The inlined call that `pos` lies in, or `None` in the function's own body.
    pub inlined: Option<InlineId>,
}

/// A call whose callee's body was copied into the caller.
#[derive(Clone, Debug)]
pub struct InlinedCall {
    pub callee: FuncId,
    pub call: Origin,
}

/// Who wrote a function. Dumps and traces show the script's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Script,
    Prelude,
    /// Made for a type: its `==`, hash or printing, or a function's wrapper as a value.
    Compiler,
}

/// What `@inline` or `@noinline` asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InlineHint {
    #[default]
    None,
    Always,
    Never,
}

/// A basic block.
#[derive(Clone, Debug)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub insts: Vec<Inst>,
    pub terminator: Terminator,
    /// Where the terminator came from.
    pub origin: Origin,
    /// Rarely reached, so laid out apart.
    pub cold: bool,
}

/// One instance of a Still function or closure.
///
/// As the front end makes it (the *baseline*, which the interpreter runs), its flow graph is reducible, every block
/// is reachable, and a [`Poll`](super::Op::Poll) is the first instruction of the entry block and of each loop header.
#[derive(Clone, Debug)]
pub struct Function {
    pub id: FuncId,
    /// As users see it: `main`, `shapes::area`, `List<int>::push`, `main::{closure}`.
    pub name: Arc<str>,
    pub author: Author,
    pub hint: InlineHint,
    /// The function's name in the source.
    pub start: Pos,
    /// The end of its body.
    pub end: Pos,
    /// At most two. Where there are two, the first is an optional's tag.
    pub results: SmallVec<[Ty; 2]>,
    pub blocks: IndexVec<Block, BlockData>,
    pub values: IndexVec<Value, Ty>,
    /// The variables that references were bound to, for dumps.
    pub names: FxHashMap<Value, Arc<str>>,
    pub inlined: IndexVec<InlineId, InlinedCall>,
}

impl Function {
    /// The first block. Nothing jumps to it, and its parameters are the function's.
    pub const ENTRY: Block = Block::from_raw_unchecked(0);

    /// A closure's first parameter is the closure object.
    pub fn params(&self) -> &[Value] {
        &self.blocks[Self::ENTRY].params
    }

    /// The source frames that `origin` stands for, innermost first.
    pub fn frames_at(&self, origin: Origin) -> impl Iterator<Item = (FuncId, Pos)> {
        frames_at(self.id, &self.inlined, origin)
    }
}

/// [`Function::frames_at`], for whoever has kept only the function's id and its inlined calls.
#[inline]
pub fn frames_at(
    function: FuncId,
    inlined: &IndexVec<InlineId, InlinedCall>,
    origin: Origin,
) -> impl Iterator<Item = (FuncId, Pos)> {
    std::iter::successors(Some(origin), |origin| Some(inlined[origin.inlined?].call))
        .map(move |origin| (origin.inlined.map_or(function, |id| inlined[id].callee), origin.pos))
}
