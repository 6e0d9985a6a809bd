//! Moves what a loop does not change to its preheader.
//!
//! Each instruction goes straight to the outermost loop that it can leave. One that is safe only behind a branch
//! leaves only from a header, which runs whenever the preheader does; versioning lifts the others with their checks.

use index_vec::{IndexVec, index_vec};
use stillpoint_lang::mir::{Block, Function, Inst, LoopId, Op, Program};

use super::Nest;
use crate::opt::cost;
use crate::opt::defs::Defs;
use crate::opt::effects::{Effect, effect, is_speculable};

/// An operation that takes longer than this is hoisted only if each trip would have run it.
const MAX_SPECULATED_TIME: u64 = 3;

pub fn run(program: &Program, function: &mut Function) {
    let nest = Nest::new(function);
    let writes = nest.writes(program, function);
    let mut defs = Defs::new(function);
    // A value that is kept across a call is spilled, which costs as much as computing it again.
    let mut calls = index_vec![false; writes.len()];
    for &block in nest.flow.order() {
        if let Some(id) = nest.loops.innermost(block).filter(|_| !function.blocks[block].cold) {
            calls[id] |= function.blocks[block].all_insts().any(|inst| inst.op.runs_other_code(program));
        }
    }

    // That an instruction has not thrown may be what makes a later one safe.
    let throws = |id| function.blocks[nest.header(id)].insts.iter().any(|inst| inst.op.may_throw(program));
    let header_throws: IndexVec<LoopId, bool> = nest.loops.ids().map(throws).collect();

    let destination = |function: &Function, defs: &Defs, mut block: Block, inst: &Inst| {
        let effect = effect(program, &inst.op);
        let is_cheap = cost::time(program, &inst.op) <= MAX_SPECULATED_TIME;
        while let Some(id) = nest.loops.innermost(block) {
            let mut invariant = writes[id].preserves(effect);
            inst.op.for_each_operand(|&value| invariant &= nest.is_invariant(id, defs, value));
            let safe =
                block == nest.header(id) && !header_throws[id] || is_speculable(program, function, defs, &inst.op);
            let pays = match inst.op {
                Op::Const(_) => true,
                _ if function.blocks[block].cold && !function.blocks[nest.header(id)].cold => false,
                _ if nest.always_passes(id, block) => true,
                _ => is_cheap && nest.loops[id].is_innermost && !(calls[id] && effect == Effect::Pure),
            };
            if !(invariant && safe && pays) {
                break;
            }
            block = nest.preheader(id);
        }
        block
    };
    for &block in nest.loops.order().iter().filter(|&&block| nest.loops.innermost(block).is_some()) {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let home = destination(function, &defs, block, &inst);
            if home != block {
                inst.results.iter().for_each(|&result| defs.record(result, home, &inst.op));
            }
            function.blocks[home].insts.push(inst);
        }
    }
}
