//! Measures the longest way through a function without a poll, and adds polls to keep it within a budget.
//!
//! The loop policy bounds each loop. What is left are long straight code and rows of loops that each end within their
//! first strip. A poll that is added here has no state, so like an allocation it is no place to deoptimise.

use index_vec::index_vec;
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use stillpoint_lang::mir::{Block, FlowGraph, Function, Inst, Loops, Op, PollKind, Program};

use super::cost::{self, MICROSECOND};

/// The longest that a function may run without a poll.
pub const BUDGET: u64 = 3 * MICROSECOND;

/// For the header of each loop that does not poll, how long all of its trips may take. `u64::MAX` is without end.
pub type Unpolled = FxHashMap<Block, u64>;

/// Gives the longest time. Polls are added only if `enforce` is set.
pub fn run(program: &Program, function: &mut Function, unpolled: &Unpolled, enforce: bool) -> u64 {
    let flow = FlowGraph::new(function);
    let loops = Loops::new(function, &flow);
    let budget = if enforce { BUDGET } else { u64::MAX };
    let poll = |origin| Inst { op: Op::Poll(PollKind::Strip), results: smallvec![], origin, state: None };
    let mut at_end = index_vec![0u64; function.blocks.len()];
    let mut longest = 0;
    let mut rest = loops.order();
    while let [block, ..] = *rest {
        let mut since = flow.predecessors(block).iter().map(|&from| at_end[from]).max().unwrap_or(0);
        if let Some(&time) = unpolled.get(&block) {
            // The loop counts as one step, with the loops inside it.
            if since.saturating_add(time) > budget {
                let preheader = &mut function.blocks[flow.predecessors(block)[0]];
                preheader.insts.push(poll(preheader.origin));
                since = 0;
            }
            let inside;
            (inside, rest) = rest.split_at(loops.blocks(loops.headed_by(block).expect("it is a header")).len());
            inside.iter().for_each(|&block| at_end[block] = since.saturating_add(time));
            longest = longest.max(at_end[block]);
            continue;
        }
        let data = &mut function.blocks[block];
        let mut added = Vec::new();
        for (index, inst) in data.all_insts().enumerate() {
            let time = cost::time(program, &inst.op);
            if since.saturating_add(time) > budget {
                added.push((index, poll(inst.origin)));
                since = 0;
            }
            since = since.saturating_add(time);
            longest = longest.max(since);
            if matches!(inst.op, Op::Poll(_) | Op::Call { .. } | Op::CallClosure { .. }) {
                since = 0;
            }
        }
        added.into_iter().rev().for_each(|(index, poll)| data.insts.insert(index, poll));
        at_end[block] = since;
        rest = &rest[1..];
    }
    debug_assert!(longest <= budget, "{} may run for {longest} units without a poll", function.name);
    longest
}
