//! An interpreter for Still's MIR: the oracle for the optimiser, and the landing place for deoptimisation.
//!
//! It runs baseline MIR just as the front end made it, so that it shares no mistake with the optimiser, and it shares
//! the heap, threads and natives with compiled code through a [`Host`]. Its frames are data on a [`Stack`] and not Rust
//! frames, which lets a thread stop between any two instructions and lets compiled frames be turned into them.

mod run;
mod stack;

use std::sync::Arc;

use stillpoint_heap::{Mutator, ObjRef};
use stillpoint_lang::mir::{Block, Fault, FuncId, LayoutId, NativeId, Program, StaticId};

pub use run::{TRIPS_BETWEEN_REPORTS, run};
pub use stack::{Code, Frame, Stack};

/// The bits of a function's results: an optional's tag, and the last result. Either may be absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Results {
    pub tag: u64,
    pub last: u64,
}

/// An error is on its way. The host holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thrown;

/// How a call went on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Called {
    Returned(Results),
    /// It has frames on the stack, which the interpreter is to run.
    Pushed,
}

/// The thread that the interpreter runs on.
///
/// # Safety
/// Whenever a method lets objects move, it updates the [`Stack::roots`]. The objects and statics that it gives have the
/// layouts of [`Host::program`], whose MIR is verified, and no method pops a frame that it has not pushed.
pub unsafe trait Host {
    fn stack(&mut self) -> &mut Stack;
    fn mutator(&mut self) -> &mut Mutator;
    fn program(&self) -> &Program;
    fn static_object(&self, id: StaticId) -> ObjRef;

    /// Stops here if the thread is asked to. It comes before every instruction.
    fn poll(&mut self) -> Result<(), Thrown>;
    /// A zeroed object.
    fn allocate(&mut self, layout: LayoutId, length: usize) -> Result<ObjRef, Thrown>;
    fn lock(&mut self, object: ObjRef) -> Result<(), Thrown>;
    fn unlock(&mut self);
    fn call(&mut self, callee: FuncId, args: &[u64]) -> Result<Called, Thrown>;
    fn call_native(&mut self, native: NativeId, args: &mut [u64]) -> Result<Results, Thrown>;

    /// The top frame is at the loop `header`, after `trips` trips round its loops. The host may pop it and run the rest
    /// of its call in some other way; otherwise it gives `None`.
    fn replace_loop(&mut self, code: &Arc<Code>, header: Block, trips: u32) -> Option<Result<Called, Thrown>>;

    /// Raises `fault`, whose operands are in the top frame.
    fn throw(&mut self, fault: Fault) -> Thrown;
    /// Takes the error that is on its way, unless scripts cannot catch it.
    fn catch(&mut self) -> Option<ObjRef>;
}
