//! A function made ready to be copied into callers, with what the cost model asks about it.

use index_vec::IndexVec;
use smallvec::SmallVec;
use stillpoint_lang::mir::{Block, FlowGraph, FrameState, Function, Inst, Loops, Op, PollKind, Program, Terminator};

use crate::opt::effects::only_reads;
use crate::opt::{cleanup, cost, edit};

/// The most code that an early exit may copy.
const MAX_EARLY_EXIT_SIZE: usize = 28;

pub struct Template {
    /// Simplified, with frame states, and with nothing inlined.
    pub function: Function,
    /// Each block's loop depth.
    pub depths: IndexVec<Block, u32>,
    /// Cold blocks count for half.
    pub size: usize,
    pub has_loops: bool,
    /// Whether it returns an object that it made, which may then not escape its caller.
    pub allocates: bool,
    pub calls_closure: bool,
    pub calls_itself: bool,
}

impl Template {
    pub fn new(mut function: Function) -> Self {
        cleanup::renumber_values(&mut function);
        let depths = depths(&function);
        let hot_ops =
            || function.blocks.iter().filter(|data| !data.cold).flat_map(|data| data.all_insts()).map(|inst| &inst.op);
        let allocates = !function.results.is_empty() && hot_ops().any(|op| matches!(op, Op::New { .. }));
        let calls_closure = hot_ops().any(|op| matches!(op, Op::CallClosure { .. }));
        let calls_itself = hot_ops().any(|op| matches!(op, Op::Call { callee, .. } if *callee == function.id));
        Self {
            size: function.blocks.iter().map(|data| cost::block_size(data) >> u8::from(data.cold)).sum(),
            has_loops: depths.iter().any(|&depth| depth > 0),
            allocates,
            calls_closure,
            calls_itself,
            depths,
            function,
        }
    }

    /// Where the function starts with a test, one side of which soon returns: that much of it, with a call of the
    /// whole function for the other side. The test only reads, so the callee can do it again.
    ///
    /// Half of a tree recursion's calls are base cases, and this spares them their frames.
    pub fn early_exit(&self, program: &Program) -> Option<Self> {
        let entry = &self.function.blocks[Function::ENTRY];
        let Terminator::Branch { then, otherwise, .. } = &entry.terminator else { return None };
        let (_, slow) = [(then, otherwise), (otherwise, then)].into_iter().find(|(quick, _)| {
            self.size_to_return(program, quick.target)
                .is_some_and(|size| size + cost::block_size(entry) <= MAX_EARLY_EXIT_SIZE)
        })?;
        if !entry.insts.iter().all(|inst| only_reads(program, &inst.op) || inst.op == Op::Poll(PollKind::Entry)) {
            return None;
        }

        let mut function = self.function.clone();
        let results = self.function.results.iter().map(|&ty| function.values.push(ty)).collect::<SmallVec<_>>();
        let call = edit::add_block(&mut function, Function::ENTRY, Terminator::Return(results.clone()));
        let op = Op::Call { callee: function.id, args: function.params().into() };
        // No frame of the callee exists yet, so the state has none.
        function.blocks[call].insts.push(Inst {
            op,
            results,
            origin: entry.origin,
            state: Some(Box::<FrameState>::default()),
        });
        let slow = function.blocks[Function::ENTRY].terminator.edges_mut().find(|edge| *edge == slow)?;
        *slow = edit::edge(call, []);
        cleanup::run(program, &mut function);
        Some(Self::new(function))
    }

    /// The size of the code from `block` on, if it goes straight to a return without a call.
    fn size_to_return(&self, program: &Program, block: Block) -> Option<usize> {
        let data = &self.function.blocks[block];
        let last = match &data.terminator {
            Terminator::Jump(edge) => &self.function.blocks[edge.target],
            _ => data,
        };
        let calls = data.insts.iter().chain(&last.insts).any(|inst| inst.op.runs_other_code(program));
        let size = cost::block_size(data) + if std::ptr::eq(data, last) { 0 } else { cost::block_size(last) };
        (matches!(last.terminator, Terminator::Return(_)) && !calls && !data.cold).then_some(size)
    }
}

pub fn depths(function: &Function) -> IndexVec<Block, u32> {
    let loops = Loops::new(function, &FlowGraph::new(function));
    function.blocks.indices().map(|block| loops.depth(block)).collect()
}
