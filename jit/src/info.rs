//! What a place in machine code means in the script. A Cranelift source location is an index into a function's sites.

use std::sync::Arc;

use cranelift_codegen::ir::SourceLoc;
use index_vec::IndexVec;
use stillpoint_lang::mir::{self, FrameState, FuncId, InlineId, InlinedCall, NativeId, Origin, Pos, Ty, Value};
use stillpoint_stackmaps::LoadedFunction;

/// What the instructions of a site are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Plain,
    Native(NativeId),
    /// A copy of a value, which reaches machine code as a rotation by 0.
    Copy,
    /// A return, and its poll. A frame that stops here runs no more of its code.
    Return,
    /// The end of a loop that was entered in the middle. The loop round it is hot too, and wants code of its own.
    OuterLoop,
    /// The frame has gone on in the interpreter, and is waiting for the result.
    Resumed,
    /// A loop of the compiler's own, which is no part of the script.
    Internal,
}

/// A place in a compiled function.
#[derive(Clone, Debug)]
pub struct Site {
    pub origin: Origin,
    pub purpose: Purpose,
    /// Whether the function catches what is thrown here.
    pub catches: bool,
    pub state: Option<Box<SiteState>>,
}

/// How the interpreter goes on from a site.
#[derive(Clone, Debug)]
pub struct SiteState {
    pub frames: FrameState,
    /// The values that `frames` needs, sorted, which is the order of the safepoint's state.
    pub values: Vec<(Value, Ty)>,
}

/// What the engine can find from a compiled frame.
#[derive(Debug)]
pub struct FunctionInfo {
    pub id: FuncId,
    pub name: Arc<str>,
    /// It is the rest of an interpreted call, from one of its loops.
    pub is_loop: bool,
    pub(crate) sites: Vec<Site>,
    pub(crate) inlined: IndexVec<InlineId, InlinedCall>,
}

impl FunctionInfo {
    /// `None` for an adapter, which is no function of the script's.
    #[inline]
    pub fn of(function: &LoadedFunction) -> Option<&Self> {
        function.data.downcast_ref()
    }

    /// Code that has no location, such as the prologue, counts as the function's start.
    #[inline]
    pub fn site(&self, source: SourceLoc) -> &Site {
        self.sites.get(source.bits() as usize).unwrap_or(&self.sites[0])
    }

    /// The script's frames at `source`, innermost first.
    #[inline]
    pub fn frames(&self, source: SourceLoc) -> impl Iterator<Item = (FuncId, Pos)> {
        mir::frames_at(self.id, &self.inlined, self.site(source).origin)
    }
}
