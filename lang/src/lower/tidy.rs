//! Cleans a function that has just been built: drops unused values and empty blocks, finds the cold ones, and numbers
//! what is left densely, since each value is a slot in an interpreter's frame.

use index_vec::{IndexVec, index_vec};

use crate::mir::{Block, BlockData, Edge, FlowGraph, Function, Op, Terminator, Value};

pub(super) fn tidy(function: &mut Function) {
    drop_unused_values(function);
    skip_empty_blocks(function);
    let flow = FlowGraph::new(function);
    spread_coldness(function, &flow);
    renumber(function, flow.order());
}

fn is_pure(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Const(_)
            | Unary(..)
            | Binary(..)
            | Compare(..)
            | Select { .. }
            | Narrow(_)
            | LayoutOf(_)
            | SyncWord(_)
            | Load { .. }
            | Length(_)
            | Get { .. }
            | StringWord { .. }
    )
}

fn drop_unused_values(function: &mut Function) {
    // What each value needs if it is used, as linked lists in one vector.
    let mut first_need: IndexVec<Value, Option<u32>> = index_vec![None; function.values.len()];
    let mut needs: Vec<(Value, Option<u32>)> = Vec::new();
    let mut add_need = |user: Value, needed: Value| {
        needs.push((needed, first_need[user].replace(needs.len() as u32)));
    };
    let mut pending = function.params().to_vec();
    for block in &function.blocks {
        for inst in &block.insts {
            match is_pure(&inst.op) {
                true => inst.for_each_operand(|&operand| add_need(inst.results[0], operand)),
                false => inst.for_each_operand(|&operand| pending.push(operand)),
            }
        }
        match &block.terminator {
            Terminator::Jump(Edge { target, args }) => {
                function.blocks[*target].params.iter().zip(args).for_each(|(&param, &arg)| add_need(param, arg));
            }
            other => other.for_each_operand(|&operand| pending.push(operand)),
        }
        if let Terminator::Try { catch, .. } = block.terminator {
            pending.extend(&function.blocks[catch].params);
        }
    }
    let mut used: IndexVec<Value, bool> = index_vec![false; function.values.len()];
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut used[value], true) {
            let list = std::iter::successors(first_need[value], |&link| needs[link as usize].1);
            pending.extend(list.map(|link| needs[link as usize].0));
        }
    }

    for block in function.blocks.indices() {
        let mut terminator = std::mem::replace(&mut function.blocks[block].terminator, Terminator::Unreachable);
        if let Terminator::Jump(Edge { target, args }) = &mut terminator {
            let mut params = function.blocks[*target].params.iter();
            args.retain(|_| params.next().is_some_and(|&param| used[param]));
        }
        function.blocks[block].terminator = terminator;
    }
    for block in &mut function.blocks {
        block.params.retain(|&param| used[param]);
        block.insts.retain(|inst| !is_pure(&inst.op) || used[inst.results[0]]);
    }
}

/// The builder gives each way out of a branch or switch a block of its own.
fn skip_empty_blocks(function: &mut Function) {
    for block in function.blocks.indices() {
        let mut terminator = std::mem::replace(&mut function.blocks[block].terminator, Terminator::Unreachable);
        let onward = |block: Block| match &function.blocks[block] {
            BlockData { insts, terminator: Terminator::Jump(edge), cold: false, .. } if insts.is_empty() => Some(edge),
            _ => None,
        };
        match &mut terminator {
            Terminator::Branch { then, otherwise, .. } => {
                if let Some(edge) = onward(otherwise.target) {
                    *otherwise = edge.clone();
                }
                if let Some(edge) = onward(then.target).filter(|edge| edge.target != otherwise.target) {
                    *then = edge.clone();
                }
            }
            Terminator::Switch { cases, default, .. } => {
                for target in cases.iter_mut().map(|(_, target)| target).chain([default]) {
                    *target = onward(*target).filter(|edge| edge.args.is_empty()).map_or(*target, |edge| edge.target);
                }
            }
            _ => {}
        }
        function.blocks[block].terminator = terminator;
    }
}

/// A block is cold if all that follow it are, or all that precede it. Back edges keep loops warm.
fn spread_coldness(function: &mut Function, flow: &FlowGraph) {
    let blocks = &mut function.blocks;
    for &block in flow.order().iter().rev() {
        let successors = blocks[block].terminator.successors();
        blocks[block].cold |= !successors.is_empty() && successors.iter().all(|&next| blocks[next].cold);
    }
    blocks[Function::ENTRY].cold = false;
    for &block in &flow.order()[1..] {
        blocks[block].cold |= flow.predecessors(block).iter().all(|&before| blocks[before].cold);
    }
}

fn renumber(function: &mut Function, order: &[Block]) {
    let mut block_ids: IndexVec<Block, Block> = index_vec![Function::ENTRY; function.blocks.len()];
    let mut value_ids: IndexVec<Value, Option<Value>> = index_vec![None; function.values.len()];
    let mut types = IndexVec::new();
    let mut old: IndexVec<Block, _> = std::mem::take(&mut function.blocks).into_iter().map(Some).collect();
    for &block in order {
        let mut data = old[block].take().expect("the order has each block once");
        let mut define = |value: &mut Value| *value = *value_ids[*value].insert(types.push(function.values[*value]));
        data.params.iter_mut().for_each(&mut define);
        data.all_insts_mut().flat_map(|inst| &mut inst.results).for_each(define);
        data.for_each_operand_mut(|value| *value = value_ids[*value].expect("a definition precedes its uses"));
        block_ids[block] = function.blocks.push(data);
    }
    for block in &mut function.blocks {
        block.terminator.for_each_successor_mut(|target| *target = block_ids[*target]);
    }
    function.values = types;
    function.names = function.names.drain().filter_map(|(value, name)| Some((value_ids[value]?, name))).collect();
}
