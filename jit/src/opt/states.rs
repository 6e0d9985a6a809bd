//! Copies a baseline function and gives it frame states, for a call or for entry in the middle of a loop.
//!
//! From here on a state is an ordinary use of its values, so no pass needs to know the baseline.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use stillpoint_lang::mir::{
    Block, Const, FlowGraph, FrameState, Function, Inst, Liveness, Loops, Op, Point, PollKind, Program, Source,
    StateFrame, Terminator, Ty, Value,
};

use super::defs::Defs;
use super::edit::{self, Emitter};

pub fn attach(program: &Program, baseline: &Arc<Function>) -> Function {
    let mut function = Function::clone(baseline);
    let liveness = Liveness::new(baseline);
    let needs_state = |_, inst: &Inst| matches!(inst.op, Op::Poll(_)) || inst.op.runs_other_code(program);
    for (block, data) in function.blocks.iter_mut_enumerated() {
        if !data.all_insts().any(|inst| needs_state(0, inst)) {
            continue;
        }
        let mut insts: Vec<&mut Inst> = data.all_insts_mut().collect();
        liveness.for_each_point(baseline, block, needs_state, |index, live| {
            let values = live.into_iter().map(|value| (value, Source::Value(value))).collect();
            let frame = StateFrame { function: baseline.clone(), at: Point { block, index }, values };
            insts[index as usize].state = Some(Box::new(FrameState { frames: vec![frame], objects: Vec::new() }));
        });
    }
    function
}

/// Makes a function with states start at `header`, and gives the baseline values that its parameters stand for.
///
/// A jump to the header of an enclosing loop goes back to the interpreter. Compiling it would give that loop two
/// entries, and the interpreter comes back there if it is hot.
pub fn enter_at(function: &mut Function, header: Block) -> Vec<Value> {
    let loops = Loops::new(function, &FlowGraph::new(function));
    let defs = Defs::new(function);
    // A loop whose body always leaves it has its poll, but is no cycle.
    let around = loops.headed_by(header).map_or(loops.innermost(header), |own| loops[own].parent);
    for outer in std::iter::successors(around, |&id| loops[id].parent) {
        // Its parameters get new names, since the entry takes the old ones.
        let old = function.blocks[loops[outer].header].params.clone();
        let new: Vec<Value> = old.iter().map(|&param| edit::twin(function, param)).collect();
        let data = &mut function.blocks[loops[outer].header];
        data.insts.truncate(1);
        data.insts[0].op = Op::Deoptimize;
        data.terminator = Terminator::Unreachable;
        edit::substitute(&mut data.insts[0], &old, &new);
        data.params = new;
    }

    let mut poll = function.blocks[header].insts[0].clone();
    let mut live = Vec::new();
    poll.for_each_operand(|&value| live.push(value));
    // A value from before the loop becomes a parameter under its own name, but a constant is made again.
    let is_remade = |value: Value| defs.block(value) == header || defs.constant(value).is_some();
    let params: Vec<Value> = live.iter().map(|&v| if is_remade(v) { edit::twin(function, v) } else { v }).collect();
    let param_of: FxHashMap<Value, Value> = live.iter().copied().zip(params.iter().copied()).collect();
    edit::substitute(&mut poll, &live, &params);

    let entry = &mut function.blocks[Function::ENTRY];
    entry.params = params;
    entry.origin = poll.origin;
    entry.insts = vec![Inst { op: Op::Poll(PollKind::Entry), ..poll }];
    let constants = live.iter().filter_map(|&value| Some((value, defs.constant(value)?)));
    entry.insts.extend(constants.map(|(value, constant)| edit::inst(Op::Const(constant), value, entry.origin)));

    let header_params = function.blocks[header].params.clone();
    let mut emitter = Emitter { function, block: Function::ENTRY };
    let mut arg = |param: Value| {
        param_of.get(&param).copied().unwrap_or_else(|| emitter.constant(zero(emitter.function.values[param])))
    };
    let onward = edit::jump(header, header_params.into_iter().map(&mut arg));
    emitter.finish(onward);
    live
}

fn zero(ty: Ty) -> Const {
    match ty.lane() {
        Ty::Float => Const::Float(0),
        Ty::Bool => Const::Bool(false),
        Ty::Ref => Const::Null,
        _ => Const::Int(0),
    }
}
