//! Applies the loop policy: decides which counted loops poll, and how often.
//!
//! Inner loops are settled first, and each tells its parent how long it may run without a poll. A loop that is short
//! by its bounds needs none. One whose trips are cheap is cut into strips, with a poll between two strips, so a short
//! run of it pays for a minimum and one more test. One whose single trip may use up the budget, as with a loop of
//! unknown length inside, polls on each trip.
//!
//! A strip's bound is `min(bound, counter + length)`, and the original test follows it. That is right whatever the
//! sum gives: where it wraps, near the last integer, strips are one trip long.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{
    Binary, Block, Compare, Edge, Function, Inst, LoopId, Op, PollKind, Program, Terminator, Ty, Value,
};

use super::Nest;
use super::counter::{Counter, Stride, Strides, Test};
use crate::opt::CountedLoops;
use crate::opt::cost::{self, MICROSECOND};
use crate::opt::defs::Defs;
use crate::opt::edit::{self, Emitter};
use crate::opt::gaps::Unpolled;
use crate::opt::ranges::Intervals;

/// A shorter strip saves too few polls to pay for its own test.
const MIN_STRIP: u64 = 8;
/// Loops that run one after another divide the budget, but no further than this, as each strip ends in a misprediction.
const MAX_SHARES: u64 = 4;

enum Decision {
    Omit,
    Strips(Counter, u64),
    EachTrip(PollKind),
}

pub fn run(program: &Program, function: &mut Function, policy: CountedLoops, intervals: &Intervals) -> Unpolled {
    let nest = Nest::new(function);
    let defs = Defs::new(function);
    let mut siblings: FxHashMap<Option<LoopId>, u64> = FxHashMap::default();
    for id in nest.loops.ids().filter(|&id| !function.blocks[nest.header(id)].cold) {
        *siblings.entry(nest.loops[id].parent).or_default() += 1;
    }

    // How long a trip of each loop may take without a poll.
    let mut trip_times = own_times(program, function, &nest, &defs);
    let mut decisions = Vec::new();
    for id in nest.loops.ids() {
        let parent = nest.loops[id].parent;
        let shares = siblings.get(&parent).filter(|_| parent.is_some()).map_or(1, |&loops| loops.min(MAX_SHARES));
        let (trip, budget) = (trip_times[id], MICROSECOND / shares);
        let counter = Counter::find(function, &nest, &defs, id);
        let total = counter
            .and_then(|counter| intervals.max_trips(&defs, &counter))
            .map_or(u64::MAX, |trips| trips.saturating_mul(trip));
        let strip = 1 << (budget / trip).max(1).ilog2();
        let (decision, time) = match (policy, counter) {
            _ if function.blocks[nest.header(id)].insts[0].op != Op::Poll(PollKind::Counted) => {
                (Decision::EachTrip(PollKind::BackEdge), trip)
            }
            (CountedLoops::Omit, _) => (Decision::Omit, total),
            (CountedLoops::Poll, _) | (_, None) => (Decision::EachTrip(PollKind::BackEdge), trip),
            _ if total <= budget => (Decision::Omit, total),
            (_, Some(counter))
                if strip >= MIN_STRIP && counter.test != Test::Through && suits_strips(function, &nest, id) =>
            {
                (Decision::Strips(counter, strip), strip * trip)
            }
            _ => (Decision::EachTrip(PollKind::Strip), trip),
        };
        if let Some(parent) = parent {
            trip_times[parent] = trip_times[parent].saturating_add(time);
        }
        decisions.push((id, decision, time));
    }

    let mut unpolled = Unpolled::default();
    for (id, decision, time) in decisions {
        let header = nest.header(id);
        if let Decision::Strips(counter, length) = decision {
            cut(function, &nest, id, counter, length as i64);
        }
        if let Decision::EachTrip(kind) = decision {
            function.blocks[header].insts[0].op = Op::Poll(kind);
        } else {
            function.blocks[header].insts[0].state = None;
            unpolled.insert(header, time);
        }
    }
    unpolled
}

/// A cold loop is not worth the code, and a call on each trip polls anyway.
fn suits_strips(function: &Function, nest: &Nest, id: LoopId) -> bool {
    let calls = |&block: &Block| {
        let mut insts = function.blocks[block].all_insts();
        nest.always_passes(id, block) && insts.any(|inst| matches!(inst.op, Op::Call { .. } | Op::CallClosure { .. }))
    };
    !function.blocks[nest.header(id)].cold && !nest.loops.blocks(id).iter().any(calls)
}

/// The time of each loop's own blocks, without its inner loops.
fn own_times(program: &Program, function: &Function, nest: &Nest, defs: &Defs) -> IndexVec<LoopId, u64> {
    let mut times = index_vec![0; nest.loops.ids().len()];
    let strides: IndexVec<LoopId, Option<Strides>> = nest
        .loops
        .ids()
        .map(|id| nest.loops[id].is_innermost.then(|| Strides::of_loop(function, nest, defs, id)))
        .collect();
    for &block in nest.flow.order() {
        let Some(id) = nest.loops.innermost(block) else { continue };
        let varies = |value: Value| !nest.is_invariant(id, defs, value);
        let is_sequential =
            |index| matches!(strides[id].as_ref().and_then(|all| all.get(index)), Some(Stride::Known(-8..=8)));
        let is_carried = |value: Value| {
            let value = defs.root(value);
            defs.op(value).is_none()
                && defs.block(value) == nest.header(id)
                && strides[id].as_ref().is_some_and(|all| all.get(value).is_none())
        };
        let time = |op: &Op| {
            let waiting = match *op {
                Op::Get { index: from, .. } | Op::Load { object: from, .. } if is_carried(from) => cost::CHASED_ACCESS,
                Op::Get { array, index, .. } | Op::Set { array, index, .. }
                    if varies(array) || varies(index) && !is_sequential(index) =>
                {
                    cost::SCATTERED_ACCESS
                }
                Op::Load { object, .. } | Op::LayoutOf(object) | Op::Length(object) if varies(object) => {
                    cost::SCATTERED_ACCESS
                }
                _ => 0,
            };
            cost::time(program, op) + waiting
        };
        times[id] += 1 + function.blocks[block].all_insts().map(|inst| time(&inst.op)).sum::<u64>();
    }
    times
}

/// Adds a poll that resumes at the header, with `args` for its parameters.
fn emit_poll(emitter: &mut Emitter, header: Block, args: &[Value]) {
    let data = &emitter.function.blocks[header];
    let mut poll = Inst { op: Op::Poll(PollKind::Strip), ..data.insts[0].clone() };
    edit::substitute(&mut poll, &data.params, args);
    emitter.function.blocks[emitter.block].insts.push(poll);
}

fn emit_strip_bound(emitter: &mut Emitter, counter: &Counter, first: Value, length: i64) -> Value {
    if counter.test != Test::Until {
        let full = emitter.offset(first, length * counter.step);
        return emitter.binary(if counter.step == 1 { Binary::Min } else { Binary::Max }, full, counter.bound);
    }
    // `..=` stops on equality, so its strips count the trips that remain, unsigned.
    let (low, high) = counter.ordered(first, counter.bound);
    let (remaining, most) = (emitter.binary(Binary::Sub, high, low), emitter.int(length));
    let condition = emitter.compare(Compare::Below, remaining, most);
    let otherwise = emitter.offset(first, (length - 1) * counter.step);
    emitter.emit(Op::Select { condition, then: counter.bound, otherwise }, Ty::Int)
}

/// ```text
/// preheader:  jump strip(starts, bound of the first strip)
/// strip:      jump header
/// latch:      branch before the strip's bound, header, ended
/// ended:      the latch's own branch, to `between` or out
/// between:    poll; jump strip(nexts, bound of the next strip)
/// ```
fn cut(function: &mut Function, nest: &Nest, id: LoopId, counter: Counter, length: i64) {
    let (preheader, header, latch) = (nest.preheader(id), nest.header(id), nest.latch(id));
    let starts = edit::args_to(function, preheader, header).to_vec();
    let nexts = edit::args_to(function, latch, header).to_vec();
    let strip = edit::add_forwarder(function, header);
    let strip_bound = edit::twin(function, counter.bound);
    function.blocks[strip].params.push(strip_bound);

    let start_strip = |emitter: &mut Emitter, args: &[Value]| {
        let bound = emit_strip_bound(emitter, &counter, args[counter.position], length);
        emitter.finish(edit::jump(strip, args.iter().copied().chain([bound])));
    };
    start_strip(&mut Emitter { function, block: preheader }, &starts);
    let between = edit::add_block(function, header, Terminator::Unreachable);
    let mut emitter = Emitter { function, block: between };
    emit_poll(&mut emitter, header, &nexts);
    start_strip(&mut emitter, &nexts);

    let mut own_test = edit::take_terminator(&mut function.blocks[latch]);
    own_test.edges_mut().filter(|edge| edge.target == header).for_each(|edge| *edge = edit::edge(between, []));
    let ended = edit::add_block(function, latch, own_test);
    let mut emitter = Emitter { function, block: latch };
    let (earlier, later) = counter.ordered(nexts[counter.position], strip_bound);
    let condition = match counter.test {
        Test::Until => emitter.compare(Compare::Ne, counter.current, strip_bound),
        _ => emitter.compare(Compare::Lt, earlier, later),
    };
    let then = Edge { target: header, args: nexts.into() };
    emitter.finish(Terminator::Branch { condition, then, otherwise: edit::edge(ended, []) });
}
