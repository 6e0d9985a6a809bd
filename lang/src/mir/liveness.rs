//! Which values are still needed at each place.
//!
//! Each value is followed back from its uses to its definition, so the work is the size of the answer. A bit set
//! for each block would be quadratic in a long function even where few values are live at once.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashSet;

use super::{Block, FlowGraph, Function, Inst, Point, Terminator, Value};

#[derive(Clone, Debug)]
pub struct Liveness {
    live_in: IndexVec<Block, Vec<Value>>,
}

impl Liveness {
    pub fn new(function: &Function) -> Self {
        let flow = FlowGraph::new(function);
        let mut home = index_vec![Function::ENTRY; function.values.len()];
        let mut uses = Vec::new();
        for &block in flow.order() {
            let data = &function.blocks[block];
            for &value in data.params.iter().chain(data.all_insts().flat_map(|inst| &inst.results)) {
                home[value] = block;
            }
            data.for_each_operand(|&value| uses.extend((home[value] != block).then_some((value, block))));
        }
        uses.sort_unstable();

        let mut live_in = index_vec![Vec::new(); function.blocks.len()];
        let mut work = Vec::new();
        for (value, user) in uses {
            work.push(user);
            while let Some(block) = work.pop() {
                if block != home[value] && live_in[block].last() != Some(&value) {
                    live_in[block].push(value);
                    work.extend_from_slice(flow.predecessors(block));
                }
            }
        }
        Self { live_in }
    }

    /// The values from other blocks that are live where this one starts, sorted. Its parameters are not among them.
    pub fn live_in(&self, block: Block) -> &[Value] {
        &self.live_in[block]
    }

    /// The values that are live after an instruction, on either edge of a `Try`, but for its own results. Sorted.
    pub fn live_after(&self, function: &Function, point: Point) -> Vec<Value> {
        let mut found = Vec::new();
        self.for_each_point(function, point.block, |index, _| index == point.index, |_, live| found = live);
        found
    }

    /// Gives [`Self::live_after`] for each instruction of a block that is `wanted`, last first, in one walk.
    pub fn for_each_point(
        &self,
        function: &Function,
        block: Block,
        mut wanted: impl FnMut(u32, &Inst) -> bool,
        mut visit: impl FnMut(u32, Vec<Value>),
    ) {
        let data = &function.blocks[block];
        let mut live = FxHashSet::default();
        data.terminator.for_each_successor(|&next| live.extend(self.live_in(next)));
        let mut index = data.insts.len() as u32;
        match data.terminator {
            Terminator::Try { .. } => index += 1,
            _ => data.terminator.for_each_operand(|&value| live.extend([value])),
        }
        for inst in data.all_insts().rev() {
            index -= 1;
            for result in &inst.results {
                live.remove(result);
            }
            if wanted(index, inst) {
                let mut sorted: Vec<Value> = live.iter().copied().collect();
                sorted.sort_unstable();
                visit(index, sorted);
            }
            inst.for_each_operand(|&value| live.extend([value]));
        }
    }
}
