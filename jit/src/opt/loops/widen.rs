//! Puts a faster loop in front of a small one without branches: it makes several trips at a time, in vectors where
//! they pay, and leaves the last few to the original.
//!
//! The original always gets at least one trip, so the code after the loop needs no second source for its values.
//! This runs inside strips, after the loop policy, so that no vector is live at a poll between them.

use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{Binary, Block, Compare, Edge, Function, Inst, LoopId, Op, Program, Terminator, Value};

use super::Nest;
use super::counter::{Counter, Strides};
use super::vector;
use crate::opt::cost;
use crate::opt::defs::Defs;
use crate::opt::edit::{self, Emitter};
use crate::opt::effects::may_collect;
use crate::opt::ranges::Intervals;

/// A loop that is known to be shorter is left alone.
const MIN_TRIPS: u64 = 16;
const MAX_SCALAR_SIZE: usize = 14;
const SCALAR_TRIPS: usize = 4;

/// A loop of one block.
pub struct Simple {
    pub params: Vec<Value>,
    pub starts: Vec<Value>,
    pub nexts: Vec<Value>,
    pub poll: Inst,
    pub body: Vec<Inst>,
    pub counter: Counter,
    pub strides: Strides,
    header: Block,
}

/// Maps the original's values to those of one trip.
#[derive(Clone, Default)]
pub struct Trip(pub FxHashMap<Value, Value>);

impl Trip {
    pub fn new(params: &[Value], args: &[Value]) -> Self {
        Self(params.iter().copied().zip(args.iter().copied()).collect())
    }

    pub fn get(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }

    pub fn copy(&mut self, emitter: &mut Emitter, inst: &Inst) {
        let mut inst = inst.clone();
        inst.for_each_operand_mut(|value| *value = self.get(*value));
        for result in &mut inst.results {
            let fresh = edit::twin(emitter.function, *result);
            self.0.insert(std::mem::replace(result, fresh), fresh);
        }
        emitter.function.blocks[emitter.block].insts.push(inst);
    }
}

pub fn run(program: &Program, function: &mut Function, intervals: &Intervals, budget: &mut usize) {
    let nest = Nest::new(function);
    let defs = Defs::new(function);

    for id in nest.hot_innermost(function) {
        let Some(simple) = simple(program, function, &nest, &defs, id) else { continue };
        if intervals.max_trips(&defs, &simple.counter).is_some_and(|trips| trips < MIN_TRIPS) {
            continue;
        }
        let size = cost::block_size(&function.blocks[simple.header]);
        let plan = vector::Plan::new(program, function, &simple, |value| nest.is_invariant(id, &defs, value));
        let copies = plan.as_ref().map_or(SCALAR_TRIPS, |plan| plan.pairs);
        if (plan.is_some() || size <= MAX_SCALAR_SIZE && is_quick(program, &simple)) && copies * size <= *budget {
            *budget -= copies * size;
            widen(&mut Emitter { function, block: nest.preheader(id) }, &simple, plan);
        }
    }
}

/// Whether the loop's own counting is a fair part of its time.
fn is_quick(program: &Program, simple: &Simple) -> bool {
    simple.body.iter().map(|inst| cost::time(program, &inst.op)).sum::<u64>() <= MAX_SCALAR_SIZE as u64
}

fn simple(program: &Program, function: &Function, nest: &Nest, defs: &Defs, id: LoopId) -> Option<Simple> {
    let &[header] = nest.loops.blocks(id) else { return None };
    let (poll, body) = function.blocks[header].insts.split_first()?;
    if !matches!(poll.op, Op::Poll(_)) || body.iter().any(|inst| may_collect(program, &inst.op)) {
        return None;
    }
    Some(Simple {
        counter: Counter::find(function, nest, defs, id)?,
        strides: Strides::of_loop(function, nest, defs, id),
        params: function.blocks[header].params.clone(),
        starts: edit::args_to(function, nest.preheader(id), header).to_vec(),
        nexts: edit::args_to(function, header, header).to_vec(),
        poll: poll.clone(),
        body: body.to_vec(),
        header,
    })
}

fn widen(emitter: &mut Emitter, simple: &Simple, plan: Option<vector::Plan>) {
    let Simple { counter, header, .. } = *simple;
    let trips = plan.as_ref().map_or(SCALAR_TRIPS, |plan| 2 * plan.pairs) as i64;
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
        Some(plan) => plan.enter(emitter, simple, &skip),
        None => simple.starts.clone(),
    };

    let wide = edit::add_block(emitter.function, header, Terminator::Unreachable);
    let mut values: Vec<Value> = starts.iter().map(|&start| edit::twin(emitter.function, start)).collect();
    emitter.function.blocks[wide].params = values.clone();
    emitter.finish(edit::jump(wide, starts));
    emitter.block = wide;
    Trip::new(&simple.params, &values).copy(emitter, &simple.poll);
    match &plan {
        Some(plan) => (0..plan.pairs).for_each(|_| values = plan.emit_pair(emitter, simple, &values)),
        None => (0..SCALAR_TRIPS).for_each(|_| values = emit_trip(emitter, simple, &values)),
    }
    let (earlier, later) = counter.ordered(values[counter.position], stop);
    let condition = emitter.compare(Compare::Le, earlier, later);
    emitter.guard(condition, false, &Edge { target: wide, args: values.iter().copied().collect() });
    if let Some(plan) = &plan {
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
