//! Editing one edge of a branch.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, Function, Inst, InstBuilder, Value};

/// The `index`th destination of `branch`.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub branch: Inst,
    pub index: usize,
}

impl Edge {
    /// Every edge that leaves `block`.
    pub fn all_from(func: &Function, block: Block) -> impl Iterator<Item = Self> + use<> {
        let branch = func.layout.last_inst(block).expect("a block ends in a terminator");
        (0..destinations(func, branch).len()).map(move |index| Self { branch, index })
    }

    pub fn target(self, func: &Function) -> Block {
        destinations(func, self.branch)[self.index].block(&func.dfg.value_lists)
    }

    pub fn args(self, func: &Function) -> Vec<BlockArg> {
        destinations(func, self.branch)[self.index].args(&func.dfg.value_lists).collect()
    }

    pub fn is_only_one(self, func: &Function) -> bool {
        destinations(func, self.branch).len() == 1
    }

    pub fn set(self, func: &mut Function, target: Block, args: &[BlockArg]) {
        let dfg = &mut func.stencil.dfg;
        let call = dfg.block_call(target, args);
        dfg.insts[self.branch].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)[self.index] =
            call;
    }

    /// Puts a block on the edge, and gives the jump that leaves it. The results of a `try_call` pass through new
    /// parameters, each of which goes to `on_param` with the target's parameter that it feeds.
    pub fn split(self, func: &mut Function, mut on_param: impl FnMut(Value, Value)) -> Self {
        let from = func.layout.inst_block(self.branch).expect("the branch is in the function");
        let target = self.target(func);
        let block = func.dfg.make_block();
        func.layout.insert_block_after(block, from);
        if func.layout.is_cold(from) || func.layout.is_cold(target) {
            func.layout.set_cold(block);
        }
        let mut results = Vec::new();
        let mut args = self.args(func);
        for (index, arg) in args.iter_mut().enumerate().filter(|(_, arg)| arg.as_value().is_none()) {
            let fed = func.dfg.block_params(target)[index];
            let ty = func.dfg.value_type(fed);
            let param = func.dfg.append_block_param(block, ty);
            on_param(param, fed);
            results.push(std::mem::replace(arg, param.into()));
        }
        self.set(func, block, &results);
        let source = func.srcloc(self.branch);
        Self { branch: FuncCursor::new(func).with_srcloc(source).at_bottom(block).ins().jump(target, &args), index: 0 }
    }
}

fn destinations(func: &Function, branch: Inst) -> &[BlockCall] {
    func.dfg.insts[branch].branch_destination(&func.dfg.jump_tables, &func.dfg.exception_tables)
}
