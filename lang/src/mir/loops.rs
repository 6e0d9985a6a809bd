//! The loops of a reducible flow graph, and how they nest.
//!
//! A loop is its header and the blocks that reach a back edge to it, so a block that only leaves, as by a throw, is
//! outside. Inner loops are found first and then skipped whole, which keeps deep nests near-linear.

use std::ops::Range;

use index_vec::{IndexVec, define_index_type, index_vec};

use super::{Block, FlowGraph, Function};

define_index_type! {
    /// A loop of one function. An inner loop's id is below its parent's.
    pub struct LoopId = u32;
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub header: Block,
    pub parent: Option<LoopId>,
    /// 1 for an outermost loop.
    pub depth: u32,
    pub is_innermost: bool,
    span: Range<u32>,
}

#[derive(Clone, Debug)]
pub struct Loops {
    loops: IndexVec<LoopId, Loop>,
    innermost: IndexVec<Block, Option<LoopId>>,
    order: Vec<Block>,
}

impl Loops {
    pub fn new(function: &Function, flow: &FlowGraph) -> Self {
        let innermost = index_vec![None; function.blocks.len()];
        let mut nest = Self { loops: IndexVec::new(), innermost, order: flow.order().to_vec() };
        nest.discover(flow);
        nest.arrange(flow);
        nest
    }

    /// Finds each loop's blocks, and leaves their number in `span.end`.
    fn discover(&mut self, flow: &FlowGraph) {
        // A union-find from each loop to the outermost one found so far that holds it.
        let mut outermost: IndexVec<LoopId, LoopId> = IndexVec::new();
        let mut work = Vec::new();
        for &header in flow.order().iter().rev() {
            work.extend(flow.predecessors(header).iter().filter(|&&from| flow.is_back_edge(from, header)));
            if work.is_empty() {
                continue;
            }
            let id = self.loops.push(Loop { header, parent: None, depth: 1, is_innermost: true, span: 0..1 });
            outermost.push(id);
            self.innermost[header] = Some(id);
            while let Some(block) = work.pop() {
                let Some(mut inner) = self.innermost[block] else {
                    self.innermost[block] = Some(id);
                    self.loops[id].span.end += 1;
                    work.extend_from_slice(flow.predecessors(block));
                    continue;
                };
                while outermost[inner] != inner {
                    outermost[inner] = outermost[outermost[inner]];
                    inner = outermost[inner];
                }
                if inner != id {
                    outermost[inner] = id;
                    self.loops[inner].parent = Some(id);
                    self.loops[id].is_innermost = false;
                    self.loops[id].span.end += self.loops[inner].span.end;
                    work.extend_from_slice(flow.predecessors(self.loops[inner].header));
                }
            }
        }
    }

    /// Gives each loop a contiguous span of the order.
    fn arrange(&mut self, flow: &FlowGraph) {
        let slot = |id: Option<LoopId>| id.map_or(0, |id| id.index() + 1);
        let mut next_free = vec![0; self.loops.len() + 1];
        for &block in flow.order() {
            if let Some(id) = self.headed_by(block) {
                let (parent, size) = (self.loops[id].parent, self.loops[id].span.end);
                let start = next_free[slot(parent)];
                next_free[slot(parent)] += size;
                next_free[slot(Some(id))] = start;
                self.loops[id].span = start..start + size;
                self.loops[id].depth = parent.map_or(1, |parent| self.loops[parent].depth + 1);
            }
            let next = &mut next_free[slot(self.innermost[block])];
            self.order[*next as usize] = block;
            *next += 1;
        }
    }

    /// Every loop, each before its parent.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = LoopId> + ExactSizeIterator + use<> {
        (0..self.loops.len()).map(LoopId::new)
    }

    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// The smallest loop that holds the block.
    pub fn innermost(&self, block: Block) -> Option<LoopId> {
        self.innermost.get(block).copied().flatten()
    }

    pub fn headed_by(&self, block: Block) -> Option<LoopId> {
        self.innermost(block).filter(|&id| self.loops[id].header == block)
    }

    /// How many loops hold the block.
    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |id| self.loops[id].depth)
    }

    /// A block that was added after the analysis is in no loop.
    pub fn contains(&self, id: LoopId, block: Block) -> bool {
        self.innermost(block).is_some_and(|inner| self.loops[id].span.contains(&self.loops[inner].span.start))
    }

    /// The loop's blocks, those of inner loops too, each after its forward predecessors.
    pub fn blocks(&self, id: LoopId) -> &[Block] {
        let span = &self.loops[id].span;
        &self.order[span.start as usize..span.end as usize]
    }

    /// The reachable blocks, each after its forward predecessors, with each loop's blocks together.
    pub fn order(&self) -> &[Block] {
        &self.order
    }
}

impl std::ops::Index<LoopId> for Loops {
    type Output = Loop;

    fn index(&self, id: LoopId) -> &Loop {
        &self.loops[id]
    }
}
