//! Removes instructions and parameters whose values nothing needs.
//!
//! Marking starts from effects, so a cycle of values that feed only each other goes too. A frame state is a use.

use index_vec::{IndexVec, index_vec};
use stillpoint_lang::mir::{Block, FlowGraph, Function, Inst, Op, Program, Terminator, Value};

use super::effects::only_reads;

#[derive(Clone, Copy)]
enum Definition<'a> {
    /// By something that stays whether or not the value is used.
    Fixed,
    Param(Block, usize),
    Inst(&'a Inst),
}

/// An unused array stays: its length alone can make it throw.
fn is_removable(program: &Program, inst: &Inst) -> bool {
    only_reads(program, &inst.op) || matches!(inst.op, Op::New { .. })
}

/// Unreachable blocks must be empty.
pub fn remove(program: &Program, function: &mut Function, flow: &FlowGraph) {
    let live = mark(program, function, flow);
    for &block in flow.order() {
        let mut terminator = super::edit::take_terminator(&mut function.blocks[block]);
        for edge in terminator.edges_mut() {
            let mut params = function.blocks[edge.target].params.iter();
            edge.args.retain(|_| params.next().is_some_and(|&param| live[param]));
        }
        function.blocks[block].terminator = terminator;
    }
    for data in &mut function.blocks {
        data.params.retain(|&param| live[param]);
        data.insts.retain(|inst| inst.results.iter().any(|&result| live[result]) || !is_removable(program, inst));
    }
}

fn mark(program: &Program, function: &Function, flow: &FlowGraph) -> IndexVec<Value, bool> {
    let mut definitions = index_vec![Definition::Fixed; function.values.len()];
    let mut work = function.params().to_vec();
    for (block, data) in function.blocks.iter_enumerated() {
        for (index, &param) in data.params.iter().enumerate() {
            definitions[param] = Definition::Param(block, index);
        }
        for inst in &data.insts {
            if is_removable(program, inst) {
                inst.results.iter().for_each(|&result| definitions[result] = Definition::Inst(inst));
            } else {
                inst.for_each_operand(|&value| work.push(value));
            }
        }
        match &data.terminator {
            Terminator::Jump(_) => {}
            Terminator::Branch { condition, .. } => work.push(*condition),
            other => other.for_each_operand(|&value| work.push(value)),
        }
        if let Terminator::Try { catch, .. } = data.terminator {
            work.extend(&function.blocks[catch].params);
        }
    }

    let mut live = index_vec![false; function.values.len()];
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut live[value], true) {
            continue;
        }
        match definitions[value] {
            Definition::Fixed => {}
            Definition::Inst(inst) => inst.for_each_operand(|&value| work.push(value)),
            Definition::Param(block, index) => {
                let edges = flow.predecessors(block).iter().flat_map(|&from| function.blocks[from].terminator.edges());
                work.extend(edges.filter(|edge| edge.target == block).map(|edge| edge.args[index]));
            }
        }
    }
    live
}
