//! A function's flow graph, and the searches for cycles that placement and verification share.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function};
use cranelift_codegen::loop_analysis::{Loop, LoopAnalysis};

pub(crate) struct Flow {
    pub cfg: ControlFlowGraph,
    pub loops: LoopAnalysis,
    /// The reachable blocks, in reverse postorder.
    pub order: Vec<Block>,
    pub dominators: DominatorTree,
}

impl Flow {
    pub fn new(func: &Function) -> Self {
        let cfg = ControlFlowGraph::with_function(func);
        let dominators = DominatorTree::with_function(func, &cfg);
        let mut loops = LoopAnalysis::new();
        loops.compute(func, &cfg, &dominators);
        Self { order: dominators.cfg_rpo().copied().collect(), cfg, loops, dominators }
    }

    /// The loops that hold `block`, innermost first.
    pub fn loops_around(&self, block: Block) -> impl Iterator<Item = Loop> {
        std::iter::successors(self.loops.innermost_loop(block), |&inner| self.loops.loop_parent(inner))
    }

    /// Whether a trip round `cycle` can avoid every block in `polled`.
    pub fn has_unpolled_trip(&self, cycle: Loop, polled: &EntitySet<Block>) -> bool {
        let header = self.loops.loop_header(cycle);
        let mut seen = rustc_hash::FxHashSet::default();
        let mut pending = vec![header];
        while let Some(block) = pending.pop() {
            if polled.contains(block) {
                continue;
            }
            for next in self.cfg.succ_iter(block) {
                if next == header {
                    return true;
                }
                if self.loops.is_in_loop(next, cycle) && seen.insert(next) {
                    pending.push(next);
                }
            }
        }
        false
    }

    /// Blocks whose polls would break every cycle, of any shape, that avoids `polled`. The back edges of loops whose
    /// headers are in `counted` do not count.
    pub fn unpolled_cycles(&self, polled: &EntitySet<Block>, counted: &EntitySet<Block>) -> Vec<Block> {
        #[derive(Clone, Copy, Default, PartialEq)]
        enum Visit {
            #[default]
            New,
            Open,
            Done,
        }
        let mut visits = SecondaryMap::<Block, Visit>::new();
        let mut found = Vec::new();
        for &root in &self.order {
            if polled.contains(root) || visits[root] != Visit::New {
                continue;
            }
            visits[root] = Visit::Open;
            let mut path = vec![(root, self.cfg.succ_iter(root))];
            while let Some((block, successors)) = path.last_mut() {
                let Some(next) = successors.next() else {
                    visits[*block] = Visit::Done;
                    path.pop();
                    continue;
                };
                if polled.contains(next) || counted.contains(next) && self.dominators.block_dominates(next, *block) {
                    continue;
                }
                match visits[next] {
                    Visit::New => {
                        visits[next] = Visit::Open;
                        path.push((next, self.cfg.succ_iter(next)));
                    }
                    Visit::Open => found.push(next),
                    Visit::Done => {}
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}
