//! What a front end tells the poll pass about one function.

use cranelift_codegen::ir::{Block, Inst, SourceLoc, Value};
use rustc_hash::FxHashMap;

/// What may happen during a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CallKind {
    /// The thread may stop in it, so it gets a map.
    #[default]
    MayStop,
    /// A function that has been through this pass. It polls before it returns or throws, so a loop that calls it on
    /// each trip needs no poll, and its caller needs a stack check.
    Polls,
    /// The thread cannot stop in it, so it gets no map and references stay in registers.
    Leaf,
}

/// Why a front end offers a place for a poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    /// Each trip round the innermost loop passes here.
    BackEdge,
    /// This lies between two strips of a counted loop, or in a long stretch of other work.
    Strip,
    /// The innermost loop is short enough to go without.
    Counted,
}

/// A position, and the values to keep readable there.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    pub source: SourceLoc,
    pub state: Vec<Value>,
}

/// Facts about a function that its Cranelift IR does not hold. Only the references are required.
///
/// Source locations must be below 2^31, as the pass uses the rest to find its instructions in the machine code.
#[derive(Clone, Debug, Default)]
pub struct Annotations {
    pub(crate) references: Vec<Value>,
    pub(crate) calls: FxHashMap<Inst, CallKind>,
    pub(crate) states: FxHashMap<Inst, Vec<Value>>,
    pub(crate) offers: FxHashMap<Block, (Offer, Place)>,
    pub(crate) entry: Place,
    pub(crate) inlined: Vec<SourceLoc>,
    pub(crate) resume: Option<Block>,
}

impl Annotations {
    /// Declares that `value` points at the start of an object that may move, or is null. A block parameter, a
    /// `select` or a rotation by 0 that receives a reference is one too, without being declared.
    pub fn reference(&mut self, value: Value) {
        self.references.push(value);
    }

    /// Says what `call` is, where that is not [`CallKind::MayStop`].
    pub fn call(&mut self, call: Inst, kind: CallKind) {
        self.calls.insert(call, kind);
    }

    /// Keeps `values`, of at most eight bytes each, readable through [`Frame::state`](crate::Frame::state) during `call`.
    pub fn state(&mut self, call: Inst, values: Vec<Value>) {
        self.states.insert(call, values);
    }

    /// Offers the start of `block` as the place for its loop's poll, with a frame state. A loop with no offer is polled
    /// in its header, with no state.
    pub fn offer_poll(&mut self, block: Block, offer: Offer, source: SourceLoc, state: Vec<Value>) {
        self.offers.insert(block, (offer, Place { source, state }));
    }

    /// Whether `block` has been offered. A block holds one offer.
    pub fn has_offer(&self, block: Block) -> bool {
        self.offers.contains_key(&block)
    }

    /// Gives the position and frame state of the stack check and the entry poll. The state may hold only parameters
    /// of the function, and constants.
    pub fn entry(&mut self, source: SourceLoc, state: Vec<Value>) {
        self.entry = Place { source, state };
    }

    /// Records that a call was inlined, and so has no poll for the callee's exit at `source`.
    pub fn inlined_call(&mut self, source: SourceLoc) {
        self.inlined.push(source);
    }

    /// Names the block where a diverted frame goes on. Nothing jumps to it, and it uses no value from another block,
    /// not even a constant, which Cranelift might hoist.
    pub fn resume_block(&mut self, block: Block) {
        self.resume = Some(block);
    }

    pub(crate) fn kind_of(&self, call: Inst) -> CallKind {
        self.calls.get(&call).copied().unwrap_or_default()
    }
}
