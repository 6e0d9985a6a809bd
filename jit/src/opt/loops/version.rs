//! Loop versioning: tests a loop's checks once, for its whole range, and runs a copy without them.
//!
//! Where a test fails, the original runs, so an error still comes on its own trip and after the earlier stores.
//! Deoptimising instead would save the copy, but leave a loop that breaks early in the interpreter for good.
//! Only checks that each trip passes are lifted: one under a condition may be meant to be out of range.

use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{
    Binary, Block, Compare, Const, Edge, Function, Inst, LoopId, Op, Program, Terminator, Ty, Unary, Value,
};

use super::Nest;
use super::counter::{Counter, Stride, Strides};
use crate::opt::defs::Defs;
use crate::opt::edit::{self, Emitter};
use crate::opt::effects::{Writes, effect, is_speculable};
use crate::opt::{cost, ssa};

/// The largest loop that is copied, for each check that the copy loses.
const SIZE_PER_CHECK: usize = 40;
const MAX_SIZE: usize = 200;
/// With trips and stride both below 2^31, an index cannot wrap between two ends that are in range.
const HALF_WORD: i64 = 1 << 31;

/// One step of the tests before the loop.
enum Step {
    /// An invariant instruction.
    Lift(Inst),
    /// An instruction whose result is linear, worked out for the first, the second and the last trip.
    Ends(Inst),
    Invariant {
        condition: Value,
        expected: bool,
    },
    Range {
        index: Value,
        stride: Stride,
        length: Value,
    },
}

struct Plan {
    counter: Option<Counter>,
    strides: Strides,
    steps: Vec<Step>,
    /// The blocks whose branch the copy loses, with the edge that it takes.
    decided: Vec<(Block, Edge)>,
}

pub fn run(program: &Program, function: &mut Function, budget: &mut usize) -> bool {
    let nest = Nest::new(function);
    let defs = Defs::new(function);
    let writes = nest.writes(program, function);
    let mut candidates = nest.hot_innermost(function);
    candidates.sort_by_key(|&id| std::cmp::Reverse(nest.loops[id].depth));
    let mut plans = Vec::new();
    for id in candidates {
        let size = cost::size_of(function, nest.loops.blocks(id));
        if size <= MAX_SIZE.min(*budget) && nest.can_copy(function, id) {
            let plan = plan(program, function, &nest, &defs, &writes[id], id);
            if size <= SIZE_PER_CHECK * plan.decided.len() {
                *budget -= size;
                plans.push((id, plan));
            }
        }
    }
    let changed = !plans.is_empty();
    plans.into_iter().for_each(|(id, plan)| apply(function, &nest, id, plan));
    if changed {
        ssa::repair(function);
    }
    changed
}

fn plan(program: &Program, function: &Function, nest: &Nest, defs: &Defs, writes: &Writes, id: LoopId) -> Plan {
    let counter = Counter::find(function, nest, defs, id);
    let mut plan =
        Plan { counter, strides: Strides::new(function, nest, defs, id), steps: Vec::new(), decided: Vec::new() };
    let mut lifted: Vec<Value> = Vec::new();
    for &block in nest.loops.blocks(id).iter().filter(|&&block| nest.always_passes(id, block)) {
        let data = &function.blocks[block];
        for inst in &data.insts {
            if inst.op.runs_other_code(program) {
                // Beside a call on each trip, the checks cost nothing.
                plan.decided.clear();
                return plan;
            }
            let [result] = inst.results[..] else { continue };
            let is_fixed = |value: Value| nest.is_invariant(id, defs, value) || lifted.contains(&value);
            let mut invariant = writes.preserves(effect(program, &inst.op));
            inst.op.for_each_operand(|&value| invariant &= is_fixed(value));
            let guardable = matches!(inst.op, Op::Get { .. } | Op::Narrow(_));
            if invariant && (guardable || is_speculable(program, function, defs, &inst.op)) {
                plan.steps.push(Step::Lift(inst.clone()));
                lifted.push(result);
            } else if counter.is_some() && plan.strides.learn(defs, result, &inst.op, is_fixed) {
                plan.steps.push(Step::Ends(inst.clone()));
            }
        }
        let Terminator::Branch { condition, then, otherwise } = &data.terminator else { continue };
        let (expected, usual) = match (function.blocks[then.target].cold, function.blocks[otherwise.target].cold) {
            (false, true) => (true, then),
            (true, false) => (false, otherwise),
            _ => continue,
        };
        let is_fixed = |value: Value| nest.is_invariant(id, defs, value) || lifted.contains(&value);
        let step = match defs.op(*condition) {
            _ if !nest.loops.contains(id, usual.target) => continue,
            _ if is_fixed(*condition) => Step::Invariant { condition: *condition, expected },
            Some(&Op::Compare(Compare::Below, index, length)) if expected && counter.is_some() && is_fixed(length) => {
                let Some(stride) = plan.strides.get(index) else { continue };
                Step::Range { index, stride, length }
            }
            _ => continue,
        };
        plan.steps.push(step);
        plan.decided.push((block, usual.clone()));
    }
    plan
}

fn apply(function: &mut Function, nest: &Nest, id: LoopId, plan: Plan) {
    let (preheader, header, blocks) = (nest.preheader(id), nest.header(id), nest.loops.blocks(id));
    let starts = edit::args_to(function, preheader, header).to_vec();
    let fast = edit::copy_blocks(function, blocks);
    for (block, usual) in plan.decided {
        function.blocks[fast[&block]].terminator = edit::jump(fast[&usual.target], usual.args);
    }
    let fallback = edit::add_block(function, header, edit::jump(header, starts.iter().copied()));
    blocks.iter().chain([&fallback]).for_each(|&block| function.blocks[block].cold = true);

    let params = function.blocks[header].params.clone();
    let mut tests = Tests {
        emitter: Emitter { function, block: preheader },
        failure: edit::edge(fallback, []),
        lifted: FxHashMap::default(),
        ends: FxHashMap::default(),
    };
    let has_ranges = plan.steps.iter().any(|step| matches!(step, Step::Range { .. }));
    let span = plan.counter.filter(|_| has_ranges).map(|counter| counter.emit_span(&mut tests.emitter, &tests.failure));
    for (&param, &start) in params.iter().zip(&starts) {
        if let (Some(span), Some(Stride::Known(step))) = (span, plan.strides.get(param)) {
            let step = tests.emitter.int(step);
            let gain = tests.emitter.binary(Binary::Mul, span, step);
            let [second, last] = [step, gain].map(|gain| tests.emitter.binary(Binary::Add, start, gain));
            tests.ends.insert(param, [start, second, last]);
        }
    }
    for step in plan.steps {
        match (step, span) {
            (Step::Lift(inst), _) => tests.lift(inst),
            (Step::Invariant { condition, expected }, _) => {
                tests.emitter.guard(tests.fixed(condition), expected, &tests.failure);
            }
            (Step::Ends(inst), Some(_)) => tests.work_out_ends(inst),
            (Step::Range { index, stride, length }, Some(span)) => tests.range(index, stride, length, span),
            (_, None) => {}
        }
    }
    let Tests { mut emitter, lifted, .. } = tests;
    let entry = edit::add_block(emitter.function, emitter.block, edit::jump(fast[&header], starts));
    emitter.finish(edit::jump(entry, lifted.values().copied()));
    // The copy must use the very values that were tested: read again, a field could have changed under a race. Its own
    // definitions give way to a parameter, so that the code after the loop gets them too.
    for &block in fast.values() {
        function.blocks[block].insts.retain(|inst| !inst.results.iter().any(|result| lifted.contains_key(result)));
    }
    function.blocks[entry].params = lifted.keys().copied().collect();
}

/// Writes the tests that choose the copy.
struct Tests<'a> {
    emitter: Emitter<'a>,
    failure: Edge,
    lifted: FxHashMap<Value, Value>,
    ends: FxHashMap<Value, [Value; 3]>,
}

impl Tests<'_> {
    fn fixed(&self, value: Value) -> Value {
        self.lifted.get(&value).copied().unwrap_or(value)
    }

    /// An access gets a check of its own, since the one that protected it may have been implied by another.
    fn lift(&mut self, mut inst: Inst) {
        inst.op.for_each_operand_mut(|value| *value = self.fixed(*value));
        match inst.op {
            Op::Get { array, index, .. } => {
                let length = self.emitter.emit(Op::Length(array), Ty::Int);
                self.emitter.guard_compare(Compare::Below, index, length, &self.failure);
            }
            Op::Narrow(object) => {
                let null = self.emitter.constant(Const::Null);
                self.emitter.guard_compare(Compare::Ne, object, null, &self.failure);
            }
            _ => {}
        }
        let value = edit::twin(self.emitter.function, inst.results[0]);
        self.lifted.insert(std::mem::replace(&mut inst.results[0], value), value);
        self.emitter.function.blocks[self.emitter.block].insts.push(inst);
    }

    fn work_out_ends(&mut self, inst: Inst) {
        let ends = [0, 1, 2].map(|end| {
            let mut op = inst.op.clone();
            op.for_each_operand_mut(|value| *value = self.ends.get(value).map_or(self.fixed(*value), |ends| ends[end]));
            self.emitter.emit(op, Ty::Int)
        });
        self.ends.insert(inst.results[0], ends);
    }

    fn range(&mut self, index: Value, stride: Stride, length: Value, span: Value) {
        let (length, [first, second, last]) = (self.fixed(length), self.ends[&index]);
        let Self { emitter, failure, .. } = self;
        emitter.guard_compare(Compare::Below, first, length, failure);
        emitter.guard_compare(Compare::Below, last, length, failure);
        match stride {
            Stride::Known(1) => emitter.guard_compare(Compare::Le, first, last, failure),
            Stride::Known(-1) => emitter.guard_compare(Compare::Le, last, first, failure),
            _ => {
                let stride = emitter.binary(Binary::Sub, second, first);
                let distance = emitter.emit(Op::Unary(Unary::Abs, stride), Ty::Int);
                let (either, limit) = (emitter.binary(Binary::Or, span, distance), emitter.int(HALF_WORD));
                emitter.guard_compare(Compare::Below, either, limit, failure);
            }
        }
    }
}
