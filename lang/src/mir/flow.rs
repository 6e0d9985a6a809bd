//! The flow graph and its dominator tree.
//!
//! Invariant: MIR is reducible, so a block's dominator is the common ancestor of its forward predecessors and one
//! pass finds it. Ancestors are found through skip pointers: climbing a step at a time is quadratic on a long
//! `else if` chain. Nothing here recurses.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::{Block, Function};

const UNREACHED: u32 = u32::MAX;

/// The reachable blocks, in order, and their predecessors.
#[derive(Clone, Debug)]
pub struct FlowGraph {
    order: Vec<Block>,
    position: IndexVec<Block, u32>,
    predecessors: IndexVec<Block, SmallVec<[Block; 4]>>,
}

impl FlowGraph {
    pub fn new(function: &Function) -> Self {
        let mut seen = index_vec![false; function.blocks.len()];
        let mut order = Vec::with_capacity(function.blocks.len());
        let mut stack = vec![(Function::ENTRY, false)];
        while let Some((block, finished)) = stack.pop() {
            if finished {
                order.push(block);
            } else if !std::mem::replace(&mut seen[block], true) {
                stack.push((block, true));
                function.blocks[block].terminator.for_each_successor(|&next| stack.push((next, false)));
            }
        }
        order.reverse();

        let mut position = index_vec![UNREACHED; function.blocks.len()];
        let mut predecessors = index_vec![SmallVec::new(); function.blocks.len()];
        for (index, &block) in order.iter().enumerate() {
            position[block] = index as u32;
            function.blocks[block].terminator.for_each_successor(|&next| predecessors[next].push(block));
        }
        Self { order, position, predecessors }
    }

    /// Reverse postorder: each reachable block comes after its predecessors, back edges aside.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.position[block] != UNREACHED
    }

    /// The reachable blocks that lead here, in order, once for each way.
    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.predecessors[block]
    }

    /// Whether an edge between two reachable blocks closes a loop.
    pub fn is_back_edge(&self, from: Block, to: Block) -> bool {
        self.position[to] <= self.position[from]
    }
}

#[derive(Clone, Copy, Debug)]
struct Node {
    parent: Block,
    /// An ancestor, placed so that any depth is reached in logarithmically many steps.
    skip: Block,
    depth: u32,
    /// The subtree's range in the preorder.
    start: u32,
    size: u32,
}

/// Which reachable blocks lie on every path to which others.
#[derive(Clone, Debug)]
pub struct Dominators {
    nodes: IndexVec<Block, Node>,
    preorder: Vec<Block>,
}

impl Dominators {
    pub fn new(flow: &FlowGraph) -> Self {
        let root = Node { parent: Function::ENTRY, skip: Function::ENTRY, depth: 0, start: 0, size: 1 };
        let mut tree = Self { nodes: index_vec![root; flow.position.len()], preorder: flow.order.clone() };
        for &block in &flow.order[1..] {
            let forward = flow.predecessors(block).iter().copied().filter(|&from| !flow.is_back_edge(from, block));
            let parent = forward.reduce(|a, b| tree.common(a, b)).expect("a reachable block has a forward edge");
            let near = tree.nodes[parent];
            let far = tree.nodes[near.skip];
            let even = near.depth - far.depth == far.depth - tree.nodes[far.skip].depth;
            tree.nodes[block] =
                Node { parent, skip: if even { far.skip } else { parent }, depth: near.depth + 1, ..root };
        }
        for &block in flow.order[1..].iter().rev() {
            let Node { parent, size, .. } = tree.nodes[block];
            tree.nodes[parent].size += size;
        }
        let mut next_child = index_vec![1; flow.position.len()];
        for &block in &flow.order[1..] {
            let Node { parent, size, .. } = tree.nodes[block];
            let start = next_child[parent];
            next_child[parent] += size;
            next_child[block] = start + 1;
            tree.nodes[block].start = start;
            tree.preorder[start as usize] = block;
        }
        tree
    }

    /// The immediate dominator. The entry has none.
    pub fn parent(&self, block: Block) -> Option<Block> {
        (block != Function::ENTRY).then(|| self.nodes[block].parent)
    }

    /// How many blocks strictly dominate it.
    pub fn depth(&self, block: Block) -> u32 {
        self.nodes[block].depth
    }

    /// Whether every path to `inner` passes `outer`. A block dominates itself.
    pub fn dominates(&self, outer: Block, inner: Block) -> bool {
        let outer = self.nodes[outer];
        self.nodes[inner].start.wrapping_sub(outer.start) < outer.size
    }

    /// The tree in preorder. As in [`FlowGraph::order`], a block comes after its forward predecessors.
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    /// The deepest block that dominates both.
    pub fn common(&self, mut a: Block, mut b: Block) -> Block {
        if self.depth(a) < self.depth(b) {
            (a, b) = (b, a);
        }
        while self.depth(a) > self.depth(b) {
            let node = self.nodes[a];
            a = if self.depth(node.skip) >= self.depth(b) { node.skip } else { node.parent };
        }
        while a != b {
            let (x, y) = (self.nodes[a], self.nodes[b]);
            (a, b) = if x.skip == y.skip { (x.parent, y.parent) } else { (x.skip, y.skip) };
        }
        a
    }
}
