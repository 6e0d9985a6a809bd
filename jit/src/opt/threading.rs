//! Jump threading: an edge that decides its target's branch gets a copy of the target that goes straight on.
//!
//! This undoes the joins of `&&` and `||`, and those where an inlined function returns an optional or a variant that
//! its caller takes apart, and those between two tests of one condition. Loop headers are never copied, which keeps the flow graph reducible.

use smallvec::SmallVec;
use stillpoint_lang::mir::{
    Block, BlockData, Compare, Const, Dominators, Edge, FlowGraph, Function, Op, Program, Terminator, Value,
};

use super::cleanup::is_header;
use super::defs::Defs;
use super::{cost, edit, fold, ssa};

/// The largest block that is copied for each edge.
const MAX_SIZE: usize = 10;
/// How many blocks up an earlier test of the same condition is looked for.
const MAX_LOOKBACK: usize = 6;

pub fn run(program: &Program, function: &mut Function) -> bool {
    let flow = FlowGraph::new(function);
    let is_candidate = |block: Block| {
        let data = &function.blocks[block];
        flow.predecessors(block).len() > 1
            && !is_header(&flow, block)
            && matches!(data.terminator, Terminator::Branch { .. } | Terminator::Switch { .. })
            && data.insts.iter().all(|inst| inst.state.is_none())
            && cost::insts_size(data) <= MAX_SIZE
    };
    let candidates: Vec<Block> = flow.order().iter().copied().filter(|&block| is_candidate(block)).collect();
    if candidates.is_empty() {
        return false;
    }
    let defs = Defs::new(function);
    let dominators = Dominators::new(&flow);
    let mut changed = false;
    for block in candidates {
        for from in edit::sources(&flow, block) {
            let repeated = tested_before(function, &flow, &dominators, from, block);
            let mut terminator = edit::take_terminator(&mut function.blocks[from]);
            for edge in terminator.edges_mut().filter(|edge| edge.target == block) {
                let data = &function.blocks[block];
                let onward =
                    repeated.clone().or_else(|| decide(program, &defs, data, &edge.args)).map(Terminator::Jump);
                if let Some(terminator) = onward.or_else(|| branches_on_comparison(&defs, data, &edge.args)) {
                    let (params, insts) = (data.params.clone(), data.insts.clone());
                    let cold = data.cold || function.blocks[from].cold;

                    edge.target =
                        function.blocks.push(BlockData { params, insts, terminator, origin: data.origin, cold });
                    changed = true;
                }
            }
            function.blocks[from].terminator = terminator;
        }
    }
    if changed {
        ssa::repair(function);
    }
    changed
}

/// The block's branch, if that is all it has and these arguments make it test a comparison, with which it can fuse.
fn branches_on_comparison(defs: &Defs, data: &BlockData, args: &[Value]) -> Option<Terminator> {
    let Terminator::Branch { condition, .. } = data.terminator else { return None };
    let passed = args[data.params.iter().position(|&param| param == condition)?];
    (data.insts.is_empty() && matches!(defs.op(passed), Some(Op::Compare(..)))).then(|| data.terminator.clone())
}

/// The edge by which `block` is left when it is entered from `from`, if the way there has just tested its condition.
fn tested_before(
    function: &Function,
    flow: &FlowGraph,
    dominators: &Dominators,
    from: Block,
    block: Block,
) -> Option<Edge> {
    let Terminator::Branch { condition, then, otherwise } = &function.blocks[block].terminator else { return None };
    let above = std::iter::successors(Some(from), |&inner| dominators.parent(inner)).take(MAX_LOOKBACK);
    let only_ways = above.filter_map(|inner| Some((<[Block; 1]>::try_from(flow.predecessors(inner)).ok()?[0], inner)));
    [(from, block)].into_iter().chain(only_ways).find_map(|(source, target)| {
        match &function.blocks[source].terminator {
            Terminator::Branch { condition: same, then: yes, otherwise: no }
                if same == condition && yes.target != no.target =>
            {
                [(yes, then), (no, otherwise)]
                    .into_iter()
                    .find(|(taken, _)| taken.target == target)
                    .map(|(_, onward)| onward.clone())
            }
            _ => None,
        }
    })
}

/// The edge by which a block is left when it is given these arguments.
fn decide(program: &Program, defs: &Defs, data: &BlockData, args: &[Value]) -> Option<Edge> {
    let passed = |value: Value| {
        data.params.iter().position(|&param| param == defs.root(value)).map_or(value, |index| args[index])
    };
    let mut computed = SmallVec::<[(Value, Const); 8]>::new();
    let lookup = |computed: &[(Value, Const)], value: Value| {
        computed.iter().find(|entry| entry.0 == value).map(|entry| entry.1).or_else(|| defs.constant(passed(value)))
    };
    for inst in &data.insts {
        let result = match inst.op {
            Op::LayoutOf(object) => defs.layout(program, passed(object)).map(|id| Const::Int(id.index() as i64)),
            Op::Compare(op, object, null)
                if defs.constant(null) == Some(Const::Null) && defs.is_non_null(passed(object)) =>
            {
                Some(Const::Bool(op == Compare::Ne))
            }
            _ => fold::evaluate(&inst.op, |value| lookup(&computed, value)),
        };
        computed.extend(result.map(|constant| (inst.results[0], constant)));
    }
    match &data.terminator {
        Terminator::Branch { condition, then, otherwise } => {
            Some(if lookup(&computed, *condition)? == Const::Bool(true) { then.clone() } else { otherwise.clone() })
        }
        Terminator::Switch { value, cases, default } => {
            let known = lookup(&computed, *value)?;
            Some(edit::edge(cases.iter().find(|case| Const::Int(case.0) == known).map_or(*default, |case| case.1), []))
        }
        _ => None,
    }
}
