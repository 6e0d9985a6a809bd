//! Spreads the poll of a small loop over several trips, by chaining copies of its body behind one poll.
//!
//! This is for loops whose trips cannot be counted beforehand, so each copy keeps its own tests and ways out. A counter
//! of trips would need no copies, but costs as much as the poll that it saves.

use stillpoint_lang::mir::{Block, Function, Inst, LoopId, Op, PollKind, Program, Ty, Value};

use super::Nest;
use crate::opt::cost::{self, MICROSECOND};
use crate::opt::defs::Defs;
use crate::opt::{edit, ssa};

/// Beside this much code, a poll no longer shows.
const CHAIN_SIZE: usize = 64;
const MAX_TRIPS: usize = 8;
/// The most that one chain may add to the time between two polls.
const MAX_ADDED_TIME: u64 = MICROSECOND / 8;

/// Gives a bound on what it has added to the time between two polls.
pub fn run(program: &Program, function: &mut Function, budget: &mut usize) -> u64 {
    let nest = Nest::new(function);
    let mut loops = nest.hot_innermost(function);
    loops.sort_by_key(|&id| std::cmp::Reverse(nest.loops[id].depth));
    let defs = Defs::new(function);
    loops.retain(|&id| !waits_for_last_trip(function, &nest, &defs, id));
    let mut added_time = None;
    for id in loops {
        let Some(time) = time_between_polls(program, function, &nest, id) else { continue };
        let size = cost::size_of(function, nest.loops.blocks(id));
        let trips = (CHAIN_SIZE / size).clamp(1, MAX_TRIPS);
        let copies = (trips - 1).min((MAX_ADDED_TIME / time) as usize).min(*budget / size);
        if copies > 0 {
            *budget -= copies * size;
            *added_time.get_or_insert(0) += copies as u64 * time;
            chain(function, &nest, id, copies);
        }
    }
    added_time.inspect(|_| ssa::repair(function)).unwrap_or(0)
}

/// Whether each trip waits for a float, a link or an index that the one before has produced. A poll fits in that wait.
fn waits_for_last_trip(function: &Function, nest: &Nest, defs: &Defs, id: LoopId) -> bool {
    let header = nest.header(id);
    let is_slow = |(&param, &next): (&Value, &Value)| match defs.op(defs.root(next)) {
        Some(&(Op::Load { object: from, .. } | Op::Get { index: from, .. })) if defs.root(from) == param => true,
        _ => function.values[param] == Ty::Float,
    };
    function.blocks[header].params.iter().zip(edit::args_to(function, nest.latch(id), header)).any(is_slow)
}

/// The time of one trip, if the loop polls on each and can be copied. A call polls by itself.
fn time_between_polls(program: &Program, function: &Function, nest: &Nest, id: LoopId) -> Option<u64> {
    let mut insts = nest.loops.blocks(id).iter().flat_map(|&block| function.blocks[block].all_insts());
    let polls = is_poll(insts.next()?);
    let time = |op: &Op| match op {
        Op::Poll(_) | Op::Call { .. } | Op::CallClosure { .. } => None,
        Op::Get { .. } | Op::Set { .. } | Op::Load { .. } => Some(cost::SCATTERED_ACCESS),
        _ => Some(cost::time(program, op)),
    };
    let trip = insts.map(|inst| time(&inst.op)).sum::<Option<u64>>()?;
    (polls && trip > 0 && nest.can_copy(function, id)).then_some(trip)
}

fn is_poll(inst: &Inst) -> bool {
    matches!(inst.op, Op::Poll(PollKind::BackEdge | PollKind::Strip))
}

fn chain(function: &mut Function, nest: &Nest, id: LoopId, copies: usize) {
    let (header, latch) = (nest.header(id), nest.latch(id));
    let mut trips: Vec<(Block, Block)> = vec![(header, latch)];
    for _ in 0..copies {
        let copy = edit::copy_blocks(function, nest.loops.blocks(id));
        trips.push((copy[&header], copy[&latch]));
    }
    // Where the loop round it polls on each trip, a short run needs no poll of its own.
    let is_covered = nest.loops[id]
        .parent
        .is_some_and(|outer| function.blocks[nest.header(outer)].insts.first().is_some_and(is_poll));
    let polling = if is_covered { copies } else { 0 };
    for (trip, &(own_header, latch)) in trips.iter().enumerate() {
        if trip != polling {
            function.blocks[own_header].insts.remove(0);
        }
        edit::retarget(function, latch, own_header, trips[(trip + 1) % trips.len()].0);
    }
}
