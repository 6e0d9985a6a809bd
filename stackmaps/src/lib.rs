//! Page-poll safepoints, stack maps and frame walking for Cranelift front ends.

mod frame;
mod table;

pub use frame::{Frame, FrameRecord};
pub use table::{CodeMap, CodeOffset, FunctionMap, LoadedFunction, Location, Poll, PollKind, Safepoint, SpOffset};
