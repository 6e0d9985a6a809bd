//! Puts a faster loop in front of a small one without branches: it makes several trips at a time, in vectors where
//! they pay, and leaves the last few to the original.
//!
//! The original always gets at least one trip, so the code after the loop needs no second source for its values.
//! This runs inside strips, after the loop policy, so that no vector is live at a poll between them.

use stillpoint_lang::mir::{Binary, Compare, Edge, Function, Program, Terminator, Value};

use super::simple::{Simple, Trip};
use super::{Nest, bytes, vector};
use crate::opt::cost;
use crate::opt::defs::Defs;
use crate::opt::edit::{self, Emitter};
use crate::opt::ranges::Intervals;

/// A loop that is known to be shorter is left alone.
const MIN_TRIPS: u64 = 16;
const MAX_SCALAR_SIZE: usize = 14;
const SCALAR_TRIPS: usize = 4;
const WORDS_OF_BYTES: usize = 2;

enum Plan {
    Scalars,
    Bytes,
    Vectors(vector::Plan),
}

impl Plan {
    /// How many copies of the body a round has, and how many trips each makes.
    fn shape(&self) -> (usize, usize) {
        match self {
            Plan::Scalars => (SCALAR_TRIPS, 1),
            Plan::Bytes => (WORDS_OF_BYTES, bytes::TRIPS),
            Plan::Vectors(plan) => (plan.pairs, 2),
        }
    }
}

pub fn run(program: &Program, function: &mut Function, intervals: &Intervals, budget: &mut usize) {
    let nest = Nest::new(function);
    let defs = Defs::new(function);

    for id in nest.hot_innermost(function) {
        let Some(simple) = Simple::find(program, function, &nest, &defs, id) else { continue };
        if intervals.max_trips(&defs, &simple.counter).is_some_and(|trips| trips < MIN_TRIPS) {
            continue;
        }
        let size = cost::block_size(&function.blocks[simple.header]);
        let is_invariant = |value| nest.is_invariant(id, &defs, value);
        let plan = match vector::Plan::new(program, function, &simple, is_invariant) {
            Some(plan) => Plan::Vectors(plan),
            None if bytes::suits(program, function, &simple, is_invariant) => Plan::Bytes,
            None if size <= MAX_SCALAR_SIZE && is_quick(program, &simple) => Plan::Scalars,
            None => continue,
        };
        if let Some(left) = budget.checked_sub(plan.shape().0 * size) {
            *budget = left;
            widen(&mut Emitter { function, block: nest.preheader(id) }, &simple, plan);
        }
    }
}

/// Whether the loop's own counting is a fair part of its time.
fn is_quick(program: &Program, simple: &Simple) -> bool {
    simple.body.iter().map(|inst| cost::time(program, &inst.op)).sum::<u64>() <= MAX_SCALAR_SIZE as u64
}

fn widen(emitter: &mut Emitter, simple: &Simple, plan: Plan) {
    let Simple { counter, header, .. } = *simple;
    let (copies, trips_each) = plan.shape();
    let trips = (copies * trips_each) as i64;
    let rest = edit::add_forwarder(emitter.function, header);
    let skip = edit::edge(rest, simple.starts.iter().copied());
    let span = counter.emit_span(emitter, &skip);
    let least = emitter.int(trips);
    let is_short = emitter.compare(Compare::Below, span, least);
    emitter.guard(is_short, false, &skip);
    // The last value of the counter from which a whole round still leaves a trip.
    let reach = emitter.offset(span, -trips);
    let stop = emitter.binary(if counter.step == 1 { Binary::Add } else { Binary::Sub }, counter.start, reach);
    let starts = match &plan {
        Plan::Vectors(plan) => plan.enter(emitter, simple, &skip),
        Plan::Scalars | Plan::Bytes => simple.starts.clone(),
    };

    let wide = edit::add_block(emitter.function, header, Terminator::Unreachable);
    let mut values: Vec<Value> = starts.iter().map(|&start| edit::twin(emitter.function, start)).collect();
    emitter.function.blocks[wide].params = values.clone();
    emitter.finish(edit::jump(wide, starts));
    emitter.block = wide;
    Trip::new(&simple.params, &values).copy(emitter, &simple.poll);
    for _ in 0..copies {
        values = match &plan {
            Plan::Scalars => emit_trip(emitter, simple, &values),
            Plan::Bytes => bytes::emit(emitter, simple, &values),
            Plan::Vectors(plan) => plan.emit_pair(emitter, simple, &values),
        };
    }
    let (earlier, later) = counter.ordered(values[counter.position], stop);
    let condition = emitter.compare(Compare::Le, earlier, later);
    emitter.guard(condition, false, &Edge { target: wide, args: values.iter().copied().collect() });
    if let Plan::Vectors(plan) = &plan {
        plan.leave(emitter, &mut values);
    }
    emitter.finish(edit::jump(rest, values));
}

/// Gives the next trip's parameters.
fn emit_trip(emitter: &mut Emitter, simple: &Simple, values: &[Value]) -> Vec<Value> {
    let mut trip = Trip::new(&simple.params, values);
    simple.body.iter().for_each(|inst| trip.copy(emitter, inst));
    simple.nexts.iter().map(|&next| trip.get(next)).collect()
}
