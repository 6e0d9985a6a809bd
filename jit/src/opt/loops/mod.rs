//! Loop passes, and the shape that they all start from.

mod bytes;
pub mod chain;
pub mod counter;
pub mod hoist;
pub mod recurrences;
pub mod rotate;
mod simple;
pub mod steps;
pub mod strips;
pub mod unroll;
mod vector;
pub mod version;
pub mod widen;

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;
use stillpoint_lang::mir::{Block, Dominators, FlowGraph, Function, LoopId, Loops, Program, Terminator, Value};

use super::cleanup::is_header;
use super::defs::Defs;
use super::edit;
use super::effects::{Writes, effect};

/// A function's loops, each with one *preheader* that only jumps to its header, and one edge back, from its *latch*.
pub struct Nest {
    pub flow: FlowGraph,
    pub dominators: Dominators,
    pub loops: Loops,
}

impl Nest {
    /// Adds the blocks that this shape needs. Clean-up takes them away again if they stay empty.
    pub fn new(function: &mut Function) -> Self {
        let mut flow = FlowGraph::new(function);
        let blocks = function.blocks.len();
        for &header in flow.order().iter().filter(|&&block| is_header(&flow, block)) {
            let (latches, entries): (SmallVec<[Block; 4]>, _) =
                flow.predecessors(header).iter().copied().partition(|&from| flow.is_back_edge(from, header));
            for (sources, may_branch) in [(entries, false), (latches, true)] {
                let fits = match function.blocks[sources[0]].terminator {
                    Terminator::Jump(_) => true,
                    Terminator::Branch { .. } => may_branch,
                    _ => false,
                };
                if let [from] = sources[..]
                    && !fits
                {
                    // With no parameters of its own, it does not hide what the arguments are.
                    let onward = edit::jump(header, edit::args_to(function, from, header).iter().copied());
                    let between = edit::add_block(function, header, onward);
                    edit::retarget(function, from, header, between);
                    function.blocks[from]
                        .terminator
                        .edges_mut()
                        .filter(|edge| edge.target == between)
                        .for_each(|edge| edge.args.clear());
                } else if sources.len() > 1 {
                    let forwarder = edit::add_forwarder(function, header);
                    sources.iter().for_each(|&from| edit::retarget(function, from, header, forwarder));
                }
            }
        }
        if function.blocks.len() != blocks {
            flow = FlowGraph::new(function);
        }
        Self { dominators: Dominators::new(&flow), loops: Loops::new(function, &flow), flow }
    }

    pub fn header(&self, id: LoopId) -> Block {
        self.loops[id].header
    }

    pub fn preheader(&self, id: LoopId) -> Block {
        self.flow.predecessors(self.header(id))[0]
    }

    pub fn latch(&self, id: LoopId) -> Block {
        self.flow.predecessors(self.header(id))[1]
    }

    /// The innermost loops that are not cold.
    pub fn hot_innermost(&self, function: &Function) -> Vec<LoopId> {
        self.loops.ids().filter(|&id| self.loops[id].is_innermost && !function.blocks[self.header(id)].cold).collect()
    }

    pub fn is_invariant(&self, id: LoopId, defs: &Defs, value: Value) -> bool {
        !self.loops.contains(id, defs.block(value))
    }

    /// Whether each trip that goes round again passes a block of the loop.
    pub fn always_passes(&self, id: LoopId, block: Block) -> bool {
        self.dominators.dominates(block, self.latch(id))
    }

    /// A `Try` is not copied, as its targets can have no second predecessor.
    pub fn can_copy(&self, function: &Function, id: LoopId) -> bool {
        self.loops.blocks(id).iter().all(|&block| !matches!(function.blocks[block].terminator, Terminator::Try { .. }))
    }

    /// What each loop may write, inner loops included.
    pub fn writes(&self, program: &Program, function: &Function) -> IndexVec<LoopId, Writes> {
        let mut writes = index_vec![Writes::default(); self.loops.ids().len()];
        for &block in self.flow.order() {
            if let Some(id) = self.loops.innermost(block) {
                function.blocks[block].all_insts().for_each(|inst| writes[id].add(effect(program, &inst.op)));
            }
        }
        for id in self.loops.ids() {
            if let Some(parent) = self.loops[id].parent {
                let inner = writes[id].clone();
                writes[parent].merge(&inner);
            }
        }
        writes
    }
}

/// Blocks must be in reverse postorder.
pub fn has_loops(function: &Function) -> bool {
    function
        .blocks
        .iter_enumerated()
        .any(|(block, data)| data.terminator.successors().iter().any(|&next| next <= block))
}
