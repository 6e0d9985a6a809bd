//! Turns a branch between two cheap values into a select, which cannot be mispredicted.
//!
//! Both arms then always run, so they may hold only a little arithmetic. Floats keep their branch: x86-64 has no
//! conditional move for them.

use rustc_hash::FxHashSet;
use stillpoint_lang::mir::{Binary, Block, Edge, FlowGraph, Function, LoopId, Loops, Op, Terminator, Ty, Unary};

use super::edit::{self, Emitter};

const MAX_ARM_INSTS: usize = 3;
/// A loop with a larger switch is taken for an interpreter.
const MAX_PLAIN_CASES: usize = 4;
const MAX_SELECTS: usize = 3;

pub fn run(function: &mut Function) -> bool {
    let flow = FlowGraph::new(function);
    let mut changed = false;
    let loops = Loops::new(function, &flow);
    // In an interpreter's loop a select would make each dispatch wait for the comparison, where a branch is guessed.
    let switches = flow.order().iter().filter(|&&block| matches!(&function.blocks[block].terminator, Terminator::Switch { cases, .. } if cases.len() > MAX_PLAIN_CASES));
    let dispatching: FxHashSet<LoopId> = switches.filter_map(|&block| loops.innermost(block)).collect();
    for &block in
        flow.order().iter().rev().filter(|&&block| loops.innermost(block).is_none_or(|id| !dispatching.contains(&id)))
    {
        let Terminator::Branch { condition, then, otherwise } = &function.blocks[block].terminator else { continue };
        let (condition, arms) = (*condition, [then, otherwise].map(|edge| arm(function, &flow, edge)));
        let [(_, then), (_, otherwise)] = &arms;
        let choices = || then.args.iter().zip(&otherwise.args).filter(|(a, b)| a != b);
        if then.target != otherwise.target
            || choices().count() > MAX_SELECTS
            || choices().any(|(&value, _)| function.values[value].lane() == Ty::Float)
        {
            continue;
        }
        for arm in arms.iter().filter_map(|arm| arm.0) {
            let insts = std::mem::take(&mut function.blocks[arm].insts);
            function.blocks[block].insts.extend(insts);
        }
        let mut emitter = Emitter { function, block };
        let choose = |(&then, &otherwise)| match then == otherwise {
            true => then,
            false => emitter.emit(Op::Select { condition, then, otherwise }, emitter.function.values[then]),
        };
        let onward = edit::jump(then.target, then.args.iter().zip(&otherwise.args).map(choose));
        emitter.finish(onward);
        changed = true;
    }
    changed
}

/// Follows an edge through a block that can run unconditionally, if it leads to one.
fn arm(function: &Function, flow: &FlowGraph, edge: &Edge) -> (Option<Block>, Edge) {
    let data = &function.blocks[edge.target];
    let is_cheap = |op: &Op| match *op {
        Op::Binary(op, a, _) => !matches!(op, Binary::Div | Binary::Rem) && function.values[a] != Ty::Float,
        Op::Unary(op, _) => !matches!(op, Unary::Sqrt | Unary::FloatToInt),
        Op::Const(_) | Op::Compare(..) | Op::Select { .. } => true,
        _ => false,
    };
    match &data.terminator {
        Terminator::Jump(onward)
            if flow.predecessors(edge.target).len() == 1
                && !data.cold
                && data.params.is_empty()
                && data.insts.len() <= MAX_ARM_INSTS
                && data.insts.iter().all(|inst| is_cheap(&inst.op)) =>
        {
            (Some(edge.target), onward.clone())
        }
        _ => (None, edge.clone()),
    }
}
