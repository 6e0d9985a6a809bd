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
use stillpoint_lang::mir::{Binary, Block, Compare, Edge, Function, LoopId, Op, PollKind, Terminator, Value};

use super::Nest;
use super::counter::{Counter, Stride, Strides, Test};
use crate::opt::CountedLoops;
use crate::opt::cost::{self, MICROSECOND};
use crate::opt::defs::Defs;
use crate::opt::edit::{self, Emitter};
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

pub fn run(function: &mut Function, policy: CountedLoops, intervals: &Intervals) {
    let nest = Nest::new(function);
    let defs = Defs::new(function);
    let is_counted =
        |function: &Function, id| function.blocks[nest.header(id)].insts[0].op == Op::Poll(PollKind::Counted);
    let mut siblings: FxHashMap<Option<LoopId>, u64> = FxHashMap::default();
    for id in nest.loops.ids().filter(|&id| !function.blocks[nest.header(id)].cold) {
        *siblings.entry(nest.loops[id].parent).or_default() += 1;
    }

    // How long a trip of each loop may take without a poll, and the same for the loops outside any other.
    let mut trip_times = own_times(function, &nest, &defs);
    let mut unpolled: FxHashMap<Option<LoopId>, u64> = FxHashMap::default();
    let mut decisions = Vec::new();
    for id in nest.loops.ids() {
        let parent = nest.loops[id].parent;
        trip_times[id] += unpolled.get(&Some(id)).unwrap_or(&0);
        let shares = if parent.is_some() { siblings.get(&parent).map_or(1, |&n| n.min(MAX_SHARES)) } else { 1 };
        let (trip, budget) = (trip_times[id], MICROSECOND / shares);
        let before = unpolled.entry(parent).or_default();
        if !is_counted(function, id) {
            *before += trip;
            continue;
        }
        let counter = Counter::find(function, &nest, &defs, id);
        let trips =
            counter.and_then(|c| c.max_trips(intervals.bounds(&defs, c.start), intervals.bounds(&defs, c.bound)));
        let total = trips.map_or(u64::MAX, |trips| trips.saturating_mul(trip));
        let strip = 1 << (budget / trip).max(1).ilog2();
        let (decision, time) = match (policy, counter) {
            (CountedLoops::Omit, _) => (Decision::Omit, 0),
            (CountedLoops::Poll, _) | (_, None) => (Decision::EachTrip(PollKind::BackEdge), trip),
            _ if total <= budget => (Decision::Omit, total),
            (_, Some(counter))
                if strip >= MIN_STRIP && counter.test != Test::Through && suits_strips(function, &nest, id) =>
            {
                (Decision::Strips(counter, strip), strip * trip)
            }
            _ => (Decision::EachTrip(PollKind::Strip), trip),
        };
        // A long row of loops that each end within their first strip would add up, so now and then one polls first.
        let polls_first = matches!(decision, Decision::Strips(..) | Decision::Omit) && *before + time > 4 * MICROSECOND;
        *before = if polls_first { MICROSECOND + time } else { *before + time };
        decisions.push((id, decision, polls_first));
    }

    for (id, decision, polls_first) in decisions {
        let header = nest.header(id);
        if polls_first {
            let starts = edit::args_to(function, nest.preheader(id), header).to_vec();
            emit_poll(&mut Emitter { function, block: nest.preheader(id) }, header, &starts);
        }
        match decision {
            Decision::EachTrip(kind) => function.blocks[header].insts[0].op = Op::Poll(kind),
            Decision::Omit => function.blocks[header].insts[0].state = None,
            Decision::Strips(counter, length) => {
                cut(function, &nest, id, counter, length as i64);
                function.blocks[header].insts[0].state = None;
            }
        }
    }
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
fn own_times(function: &Function, nest: &Nest, defs: &Defs) -> IndexVec<LoopId, u64> {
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
        let time = |op: &Op| {
            let scattered = match *op {
                Op::Get { array, index, .. } | Op::Set { array, index, .. } => {
                    varies(array) || varies(index) && !is_sequential(index)
                }
                Op::Load { object, .. } | Op::LayoutOf(object) | Op::Length(object) => varies(object),
                _ => false,
            };
            cost::time(op) + if scattered { cost::SCATTERED_ACCESS } else { 0 }
        };
        times[id] += 1 + function.blocks[block].all_insts().map(|inst| time(&inst.op)).sum::<u64>();
    }
    times
}

/// Adds a poll that resumes at the header, with `args` for its parameters.
fn emit_poll(emitter: &mut Emitter, header: Block, args: &[Value]) {
    let data = &emitter.function.blocks[header];
    let passed: FxHashMap<Value, Value> = data.params.iter().copied().zip(args.iter().copied()).collect();
    let mut poll = data.insts[0].clone();
    poll.op = Op::Poll(PollKind::Strip);
    poll.for_each_operand_mut(|value| *value = *passed.get(value).unwrap_or(value));
    emitter.function.blocks[emitter.block].insts.push(poll);
}

/// ```text
/// preheader:  jump strip(starts, bound of the first strip)
/// strip:      jump header
/// latch:      branch counter < strip's bound, header, ended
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

    // `..=` compares the counter before its step, which cannot overflow.
    let (compared, reach) =
        if counter.test == Test::Until { (counter.current, length - 1) } else { (nexts[counter.position], length) };
    let start_strip = |emitter: &mut Emitter, args: &[Value]| {
        let full = emitter.offset(args[counter.position], reach * counter.step);
        let bound = emitter.binary(if counter.step == 1 { Binary::Min } else { Binary::Max }, full, counter.bound);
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
    let (earlier, later) = counter.ordered(compared, strip_bound);
    let condition = emitter.compare(Compare::Lt, earlier, later);
    let then = Edge { target: header, args: nexts.into() };
    emitter.finish(Terminator::Branch { condition, then, otherwise: edit::edge(ended, []) });
}
