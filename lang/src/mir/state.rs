//! Frame states: what the interpreter needs to take over from optimised code.
//!
//! Held locks are not here. Each thread keeps them on a stack of its own, which both tiers share.

use std::sync::Arc;

use super::{Block, Function, LayoutId, Value};

/// An instruction of a baseline function. An index past the block's `insts` means its `Try`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    pub block: Block,
    pub index: u32,
}

/// Where a baseline value is to be found in optimised code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Value(Value),
    /// An index into [`FrameState::objects`].
    Object(u32),
}

/// An interpreter frame that waits for the instruction at `at` to finish.
#[derive(Clone, Debug)]
pub struct StateFrame {
    /// The version of the function that was compiled. A call under way finishes as it began.
    pub function: Arc<Function>,
    pub at: Point,
    /// The baseline values that are live after that instruction, on either edge of a `Try`, but for its results.
    pub values: Vec<(Value, Source)>,
}

/// An object that was never allocated. Its fields may refer to any object of the same state, in cycles too.
#[derive(Clone, Debug)]
pub struct VirtualObject {
    pub layout: LayoutId,
    pub fields: Vec<Source>,
}

/// The interpreter frames that one compiled frame stands for.
#[derive(Clone, Debug, Default)]
pub struct FrameState {
    /// Outermost first. Each but the last waits in a call that was inlined.
    pub frames: Vec<StateFrame>,
    pub objects: Vec<VirtualObject>,
}
