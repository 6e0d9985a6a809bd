//! The mechanics of inlining: copies a callee's blocks in place of a call.
//!
//! Each call is first made the last instruction of its block, so that inlining one moves no other.

use stillpoint_lang::mir::{
    Block, BlockData, Compare, Const, FuncId, Function, InlineId, InlinedCall, Inst, LayoutId, Op, Origin, PollKind,
    Program, Terminator, Ty,
};

use crate::opt::edit::{self, Emitter};

/// The call that ends a block, if one does.
pub fn call_at(function: &Function, block: Block) -> Option<&Inst> {
    function.blocks[block].all_insts().next_back().filter(|inst| is_call(inst))
}

fn is_call(inst: &Inst) -> bool {
    matches!(inst.op, Op::Call { .. } | Op::CallClosure { .. })
}

/// Ends a block after each of its calls. Under a `handler`, whatever may throw becomes a `Try` that leads there.
/// The new blocks go at the end of the function.
pub fn split(program: &Program, function: &mut Function, mut block: Block, handler: Option<Block>) {
    let ends_block = |inst: &Inst| is_call(inst) || handler.is_some() && inst.op.may_throw(program);
    if !function.blocks[block].insts.iter().any(ends_block) {
        return;
    }
    let terminator = edit::take_terminator(&mut function.blocks[block]);
    for inst in std::mem::take(&mut function.blocks[block].insts) {
        if !ends_block(&inst) {
            function.blocks[block].insts.push(inst);
            continue;
        }
        let next = edit::add_block(function, block, Terminator::Unreachable);
        function.blocks[block].terminator = match handler {
            Some(handler) => Terminator::Try { inst: Box::new(inst), ok: next, catch: add_landing(function, handler) },
            None => {
                function.blocks[block].insts.push(inst);
                edit::jump(next, [])
            }
        };
        block = next;
    }
    function.blocks[block].terminator = terminator;
}

fn add_landing(function: &mut Function, handler: Block) -> Block {
    let landing = edit::add_forwarder(function, handler);
    function.blocks[landing].cold = true;
    landing
}

/// Takes the call from the end of a block. Gives it, a block that receives its results, and its handler.
fn take_call(function: &mut Function, block: Block) -> (Inst, Block, Option<Block>) {
    let (call, onward, handler) = match edit::take_terminator(&mut function.blocks[block]) {
        Terminator::Try { inst, ok, catch } => (*inst, edit::jump(ok, []), Some(catch)),
        onward => (function.blocks[block].insts.pop().expect("the block ends in a call"), onward, None),
    };
    let after = edit::add_block(function, block, onward);
    function.blocks[after].params = call.results.to_vec();
    (call, after, handler)
}

/// Replaces the call that ends `block`. `made` is told of each new block, and of the callee's that it came from.
pub fn inline(
    program: &Program,
    function: &mut Function,
    block: Block,
    callee: &Function,
    mut made: impl FnMut(Block, Block),
) {
    let (call, after, handler) = take_call(function, block);
    made(after, Function::ENTRY);
    let Op::Call { args, .. } = &call.op else { unreachable!("only direct calls are inlined") };
    let (first_block, first_value) = (function.blocks.len(), function.values.len());
    function.values.extend(callee.values.iter().copied());
    function.names.extend(callee.names.iter().map(|(&value, name)| (value + first_value, name.clone())));
    let copier = Copier {
        call: &call,
        first_value,
        id: function.inlined.push(InlinedCall { callee: callee.id, call: call.origin }),
    };

    let cold = function.blocks[block].cold;
    function.blocks[block].terminator = edit::jump(Block::new(first_block), args.iter().copied());
    for data in &callee.blocks {
        let mut data = copier.block(data);
        data.cold |= cold;
        data.terminator.for_each_successor_mut(|target| *target += first_block);
        if let Terminator::Return(values) = &data.terminator {
            data.terminator = edit::jump(after, values.iter().copied());
        }
        function.blocks.push(data);
    }
    for source in callee.blocks.indices() {
        let first_piece = function.blocks.len();
        split(program, function, source + first_block, handler);
        (first_piece..function.blocks.len())
            .map(Block::new)
            .chain([source + first_block])
            .for_each(|new| made(new, source));
    }
}

struct Copier<'a> {
    call: &'a Inst,
    first_value: usize,
    id: InlineId,
}

impl Copier<'_> {
    fn block(&self, data: &BlockData) -> BlockData {
        let insts = data.insts.iter().filter(|inst| inst.op != Op::Poll(PollKind::Entry)).cloned().collect();
        let params = data.params.iter().map(|&param| param + self.first_value).collect();
        let origin = Origin { inlined: Some(self.id), ..data.origin };
        let mut data = BlockData { params, insts, terminator: data.terminator.clone(), origin, cold: data.cold };
        data.for_each_operand_mut(|value| *value += self.first_value);
        for inst in data.all_insts_mut() {
            inst.results.iter_mut().for_each(|result| *result += self.first_value);
            inst.origin.inlined = Some(self.id);
            if let Some(state) = &mut inst.state {
                if state.frames.is_empty() {
                    inst.origin = self.call.origin;
                }
                // A template has no virtual objects, so the caller's keep their indices.
                let mut nested = self.call.state.clone().expect("a call has a state");
                nested.frames.append(&mut state.frames);
                *state = nested;
            }
        }
        data
    }
}

/// Tests for each of `targets` before the closure call that ends `block`, and calls it directly. Gives the blocks
/// that end in those calls. The call as it was stays behind them, cold, for closures of a later version.
pub fn guard_closure(
    program: &Program,
    function: &mut Function,
    block: Block,
    targets: &[(LayoutId, FuncId)],
) -> Vec<Block> {
    let (call, after, handler) = take_call(function, block);
    let Op::CallClosure { args } = &call.op else { unreachable!("the block ends in a closure call") };
    let add_call = |function: &mut Function, block: Block, op: Op| {
        let results = call.results.iter().map(|&result| edit::twin(function, result)).collect();
        let inst = Inst { op, results, ..call.clone() };
        function.blocks[block].terminator = edit::jump(after, inst.results.iter().copied());
        function.blocks[block].insts.push(inst);
        split(program, function, block, handler);
    };
    let mut emitter = Emitter { function, block };
    let layout = emitter.emit(Op::LayoutOf(args[0]), Ty::Int);
    let mut direct = Vec::new();
    for &(expected, callee) in targets {
        let expected = emitter.constant(Const::Int(expected.index() as i64));
        let condition = emitter.compare(Compare::Eq, layout, expected);
        let matched = edit::add_block(emitter.function, block, Terminator::Unreachable);
        emitter.guard(condition, false, &edit::edge(matched, []));
        let mut args = args.clone();
        args[0] = Emitter { function: emitter.function, block: matched }.emit(Op::Narrow(args[0]), Ty::Ref);
        add_call(emitter.function, matched, Op::Call { callee, args });
        direct.push(matched);
    }
    emitter.function.blocks[emitter.block].cold = true;
    add_call(emitter.function, emitter.block, call.op.clone());
    direct
}
