//! Moves a loop's first test to its end, behind a copy that guards the entry. A trip then takes one branch, and what
//! is hoisted from the body runs only if the body does.
//!
//! The poll moves past the test to the new header, with the same state. The test only reads, so an interpreter that
//! takes over there can do it again.

use stillpoint_lang::mir::{Block, Function, LoopId, Op, PollKind, Program, Terminator};

use super::Nest;
use super::counter::Counter;
use crate::opt::defs::Defs;
use crate::opt::effects::only_reads;
use crate::opt::{cost, edit, ssa};

/// The most code that is copied for one loop.
const MAX_TEST_SIZE: usize = 20;

pub fn run(program: &Program, function: &mut Function) {
    let nest = Nest::new(function);
    let defs = Defs::new(function);
    let unrotated = nest.loops.ids().filter(|&id| Counter::find(function, &nest, &defs, id).is_none());
    let plans: Vec<_> = unrotated.filter_map(|id| Some((id, find_test(program, function, &nest, id)?))).collect();
    for (id, (test, body)) in &plans {
        let (header, last) = (test[0], test[test.len() - 1]);
        let poll = function.blocks[header].insts.remove(0);
        let new_header = edit::add_forwarder(function, *body);
        function.blocks[new_header].insts.push(poll);
        edit::retarget(function, last, *body, new_header);
        let guard = edit::copy_blocks(function, test)[&header];
        edit::retarget(function, nest.preheader(*id), header, guard);
    }
    if !plans.is_empty() {
        ssa::repair(function);
    }
}

/// The blocks from the header to the first ordinary way out, past any checks that throw, and the block after them.
fn find_test(program: &Program, function: &Function, nest: &Nest, id: LoopId) -> Option<(Vec<Block>, Block)> {
    let mut test = vec![nest.header(id)];
    loop {
        let block = test[test.len() - 1];
        let data = &function.blocks[block];
        let Terminator::Branch { then, otherwise, .. } = &data.terminator else { return None };
        let (inside, outside) =
            if nest.loops.contains(id, then.target) { (then, otherwise) } else { (otherwise, then) };
        let after_poll = &data.insts[usize::from(test.len() == 1)..];
        if nest.loops.contains(id, outside.target)
            || block == nest.latch(id)
            || cost::size_of(function, &test) > MAX_TEST_SIZE
            || !after_poll.iter().all(|inst| only_reads(program, &inst.op))
        {
            return None;
        }
        let is_check = function.blocks[outside.target].cold && !data.cold;
        // A `for` loop's own test comes first, even where only a throw follows the loop.
        if !is_check || function.blocks[test[0]].insts[0].op == Op::Poll(PollKind::Counted) {
            return Some((test, inside.target));
        }
        test.push(inside.target);
    }
}
