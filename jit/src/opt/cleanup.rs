//! Tidies the flow graph after a pass: unreachable blocks, parameters that choose nothing, dead code, empty blocks
//! and straight lines of blocks.
//!
//! Invariant, kept until loops are chained: a loop's poll is the first instruction of its header. A loop poll
//! anywhere else belongs to a loop that has been folded away, and is dropped here.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{Block, Edge, FlowGraph, Function, Op, PollKind, Program, Terminator, Value};

use super::dead;
use super::edit::{self, Aliases};

/// Each round settles one more level of loop nesting.
const MAX_PARAMETER_ROUNDS: usize = 8;

/// Afterwards every block is reachable, and they are numbered in reverse postorder. Values keep their numbers.
pub fn run(program: &Program, function: &mut Function) {
    tidy(program, function, true);
}

/// The same, once a loop's poll may be in any of its blocks.
pub fn run_keeping_polls(program: &Program, function: &mut Function) {
    tidy(program, function, false);
}

fn tidy(program: &Program, function: &mut Function, drops_polls: bool) {
    let flow = FlowGraph::new(function);
    for (block, data) in function.blocks.iter_mut_enumerated() {
        if !flow.is_reachable(block) {
            (data.params, data.insts, data.terminator) = (Vec::new(), Vec::new(), Terminator::Unreachable);
        }
        let mut own = is_header(&flow, block);
        data.insts.retain(|inst| {
            !drops_polls
                || std::mem::take(&mut own)
                || !matches!(inst.op, Op::Poll(PollKind::BackEdge | PollKind::Counted))
        });
    }
    alias_trivial_params(function, &flow);
    dead::remove(program, function, &flow);
    join_straight_lines(function, &flow);
    skip_empty_blocks(function, &flow);
    renumber_blocks(function);
}

pub fn is_header(flow: &FlowGraph, block: Block) -> bool {
    flow.predecessors(block).last().is_some_and(|&from| flow.is_back_edge(from, block))
}

/// Replaces each parameter that only ever receives one value, or the same as another. It is then dead.
fn alias_trivial_params(function: &mut Function, flow: &FlowGraph) {
    let mut aliases = Aliases::new(function);
    let mut incoming: Vec<&[Value]> = Vec::new();
    // The parameters of one block that stay, by their first and last arguments.
    let mut seen: FxHashMap<[Value; 2], usize> = FxHashMap::default();
    for _ in 0..MAX_PARAMETER_ROUNDS {
        let (mut changed, mut open_header) = (false, false);
        for &block in flow.order().iter().filter(|&&block| !function.blocks[block].params.is_empty()) {
            incoming.clear();
            seen.clear();
            let edges = flow.predecessors(block).iter().flat_map(|&from| function.blocks[from].terminator.edges());
            incoming.extend(edges.filter(|edge| edge.target == block).map(|edge| &edge.args[..]));
            for (index, &param) in function.blocks[block].params.iter().enumerate() {
                if incoming.is_empty() || aliases.resolve(param) != param {
                    continue;
                }
                let first = [0, incoming.len() - 1].map(|edge| aliases.resolve(incoming[edge][index]));
                let mut others = incoming.iter().map(|args| aliases.resolve(args[index])).filter(|&arg| arg != param);
                if let Some(only) = others.next()
                    && others.all(|other| other == only)
                {
                    aliases.set(param, only);
                    changed = true;
                } else if let Some(&twin) = seen.get(&first)
                    && incoming.iter().all(|args| aliases.resolve(args[index]) == aliases.resolve(args[twin]))
                {
                    aliases.set(param, function.blocks[block].params[twin]);
                    changed = true;
                } else {
                    seen.insert(first, index);
                    open_header |= is_header(flow, block);
                }
            }
        }
        if !(changed && open_header) {
            break;
        }
    }
    aliases.apply(function);
}

fn join_straight_lines(function: &mut Function, flow: &FlowGraph) {
    for &block in flow.order() {
        while let Terminator::Jump(Edge { target, .. }) = function.blocks[block].terminator
            && flow.predecessors(target).len() == 1
            && function.blocks[target].params.is_empty()
        {
            let next = &mut function.blocks[target];
            let (insts, terminator) = (std::mem::take(&mut next.insts), edit::take_terminator(next));
            let (origin, cold) = (next.origin, next.cold);
            let data = &mut function.blocks[block];
            data.insts.extend(insts);
            (data.terminator, data.origin) = (terminator, origin);
            data.cold = block != Function::ENTRY && (data.cold || cold);
        }
    }
}

/// Sends edges past blocks that only jump on. `flow` may be from before blocks were joined.
fn skip_empty_blocks(function: &mut Function, flow: &FlowGraph) {
    let mut uses = index_vec![0usize; function.values.len()];
    function.blocks.iter().for_each(|data| data.for_each_operand(|&value| uses[value] += 1));
    let mut skipped: IndexVec<Block, bool> = index_vec![false; function.blocks.len()];
    for &block in flow.order().iter().rev() {
        let data = &function.blocks[block];
        let only_jumps = match &data.terminator {
            Terminator::Jump(edge) if data.insts.is_empty() && !is_header(flow, block) => {
                let passed_on = edge.args.iter().filter(|arg| data.params.contains(arg)).count();
                passed_on == data.params.iter().map(|&param| uses[param]).sum::<usize>()
            }
            _ => false,
        };
        let mut terminator = edit::take_terminator(&mut function.blocks[block]);
        let onward = |target: Block| match &function.blocks[target].terminator {
            Terminator::Jump(onward) if skipped[target] => Some(onward),
            _ => None,
        };
        for edge in terminator.edges_mut() {
            if let Some(onward) = onward(edge.target) {
                let params = &function.blocks[edge.target].params;
                let pass = |arg: &Value| params.iter().position(|param| param == arg).map_or(*arg, |at| edge.args[at]);
                *edge = edit::edge(onward.target, onward.args.iter().map(pass));
            }
        }
        match &mut terminator {
            Terminator::Switch { .. } => terminator.for_each_successor_mut(|target| {
                *target = onward(*target).filter(|edge| edge.args.is_empty()).map_or(*target, |edge| edge.target);
            }),
            Terminator::Branch { then, otherwise, .. } if then == otherwise => {
                terminator = Terminator::Jump(then.clone())
            }
            _ => {}
        }
        function.blocks[block].terminator = terminator;
        skipped[block] = only_jumps;
    }
}

fn renumber_blocks(function: &mut Function) {
    let flow = FlowGraph::new(function);
    let mut numbers = index_vec![Function::ENTRY; function.blocks.len()];
    for (number, &block) in flow.order().iter().enumerate() {
        numbers[block] = Block::new(number);
    }
    let mut old: IndexVec<Block, _> = std::mem::take(&mut function.blocks).into_iter().map(Some).collect();
    function.blocks = flow.order().iter().filter_map(|&block| old[block].take()).collect();
    for data in &mut function.blocks {
        data.terminator.for_each_successor_mut(|target| *target = numbers[*target]);
    }
}

/// Numbers the values that still exist from zero, in the order of their definitions.
pub fn renumber_values(function: &mut Function) {
    let types = std::mem::take(&mut function.values);
    let mut numbers = index_vec![None; types.len()];
    let mut define = |value: &mut Value| *value = *numbers[*value].insert(function.values.push(types[*value]));
    for data in &mut function.blocks {
        data.params.iter_mut().for_each(&mut define);
        data.all_insts_mut().flat_map(|inst| &mut inst.results).for_each(&mut define);
    }
    for data in &mut function.blocks {
        data.for_each_operand_mut(|value| *value = numbers[*value].expect("each operand is defined"));
    }
    function.names = function.names.drain().filter_map(|(value, name)| Some((numbers[value]?, name))).collect();
}
