//! Recognises a loop whose latch counts by one to a fixed bound, and values that change evenly with its trips.

use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{Binary, Compare, Edge, Function, LoopId, Op, Terminator, Unary, Value};

use super::Nest;
use crate::opt::defs::Defs;
use crate::opt::edit::{self, Emitter};

/// When the latch goes round again. Orders are reversed where the loop counts down.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Test {
    /// `next < bound`, as in `a..b`.
    Before,
    /// `next <= bound`. It never fails where the bound is the last integer.
    Through,
    /// `current != bound`, as in `a..=b`.
    Until,
}

#[derive(Clone, Copy)]
pub struct Counter {
    /// The header's parameter, and its place among them.
    pub current: Value,
    pub position: usize,
    pub start: Value,
    /// 1 or -1.
    pub step: i64,
    pub bound: Value,
    pub test: Test,
}

impl Counter {
    pub fn find(function: &Function, nest: &Nest, defs: &Defs, id: LoopId) -> Option<Self> {
        let header = nest.header(id);
        let Terminator::Branch { condition, then, otherwise } = &function.blocks[nest.latch(id)].terminator else {
            return None;
        };
        let back = if then.target == header { then } else { otherwise };
        let (op, a, b) = defs.relation(function, *condition, then.target == header)?;
        let starts = edit::args_to(function, nest.preheader(id), header);
        function.blocks[header].params.iter().zip(&back.args).enumerate().find_map(|(position, (&current, &next))| {
            let (base, step) = defs.split_offset(next);
            let (near, far) = if step == 1 { (a, b) } else { (b, a) };
            let (test, bound) = match op {
                Compare::Lt if near == next => (Test::Before, far),
                Compare::Le if near == next => (Test::Through, far),
                Compare::Ne if a == current || b == current => (Test::Until, if a == current { b } else { a }),
                _ => return None,
            };
            let counts = base == current && matches!(step, 1 | -1) && nest.is_invariant(id, defs, bound);
            counts.then(|| Self { current, position, start: starts[position], step, bound, test })
        })
    }

    /// The pair in the order in which the loop meets them.
    pub fn ordered(&self, earlier: Value, later: Value) -> (Value, Value) {
        if self.step == 1 { (earlier, later) } else { (later, earlier) }
    }

    /// The most trips there can be, given the least and the greatest values of the start and of the bound.
    pub fn max_trips(&self, start: (i64, i64), bound: (i64, i64)) -> Option<u64> {
        // Mirrored, so that the loop counts up.
        let upward = |(low, high): (i64, i64)| if self.step == 1 { (low, high) } else { (!high, !low) };
        let (start, bound) = (upward(start), upward(bound));
        let distance = i128::from(bound.1) - i128::from(start.0);
        let trips = match self.test {
            Test::Before if start.1 < i64::MAX => distance,
            Test::Through if start.1 < i64::MAX && bound.1 < i64::MAX => distance + 1,
            Test::Until if start.1 <= bound.0 => distance + 1,
            _ => return None,
        };
        u64::try_from(trips.max(1)).ok()
    }

    /// Gives the number of trips after the first, unsigned. Takes `failure` if the counter would wrap round.
    pub fn emit_span(&self, emitter: &mut Emitter, failure: &Edge) -> Value {
        let (low, high) = self.ordered(self.start, self.bound);
        emitter.guard_compare(if self.test == Test::Before { Compare::Lt } else { Compare::Le }, low, high, failure);
        if self.test == Test::Through {
            let end = emitter.int(if self.step == 1 { i64::MAX } else { i64::MIN });
            emitter.guard_compare(Compare::Ne, self.bound, end, failure);
        }
        let distance = emitter.binary(Binary::Sub, high, low);
        emitter.offset(distance, -i64::from(self.test == Test::Before))
    }
}

/// What a value gains on each trip, with wrapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stride {
    Known(i64),
    /// The same on each trip, but not a constant.
    Fixed,
}

/// The values of an innermost loop that are linear in its number of trips.
pub struct Strides(FxHashMap<Value, Stride>);

impl Strides {
    /// Starts from the header's parameters that gain a constant.
    pub fn new(function: &Function, nest: &Nest, defs: &Defs, id: LoopId) -> Self {
        let nexts = edit::args_to(function, nest.latch(id), nest.header(id));
        let params = function.blocks[nest.header(id)].params.iter().zip(nexts);
        let stepped = params.filter_map(|(&param, &next)| match defs.split_offset(next) {
            (base, step) if base == param && step != 0 => Some((param, Stride::Known(step))),
            _ => None,
        });
        Self(stepped.collect())
    }

    /// Takes in all of the loop's instructions.
    pub fn of_loop(function: &Function, nest: &Nest, defs: &Defs, id: LoopId) -> Self {
        let mut strides = Self::new(function, nest, defs, id);
        for inst in nest.loops.blocks(id).iter().flat_map(|&block| &function.blocks[block].insts) {
            if let [result] = inst.results[..] {
                strides.learn(defs, result, &inst.op, |value| nest.is_invariant(id, defs, value));
            }
        }
        strides
    }

    pub fn get(&self, value: Value) -> Option<Stride> {
        self.0.get(&value).copied()
    }

    /// Takes in one instruction, and tells whether its result is linear.
    pub fn learn(&mut self, defs: &Defs, result: Value, op: &Op, is_invariant: impl Fn(Value) -> bool) -> bool {
        use Stride::{Fixed, Known};
        let of = |value: Value| self.get(value).or_else(|| is_invariant(value).then_some(Known(0)));
        let scale = |stride: Stride, factor: Option<i64>| match (stride, factor) {
            (Known(step), Some(factor)) => Known(step.wrapping_mul(factor)),
            _ => Fixed,
        };
        let stride = match *op {
            Op::Unary(Unary::Neg, a) => self.get(a).map(|a| scale(a, Some(-1))),
            Op::Binary(op, a, b) if self.get(a).or(self.get(b)).is_some() => match (op, of(a), of(b)) {
                (Binary::Add, Some(Known(a)), Some(Known(b))) => Some(Known(a.wrapping_add(b))),
                (Binary::Sub, Some(Known(a)), Some(Known(b))) => Some(Known(a.wrapping_sub(b))),
                (Binary::Add | Binary::Sub, Some(_), Some(_)) => Some(Fixed),
                (Binary::Mul, Some(stride), Some(Known(0))) => Some(scale(stride, defs.int(b))),
                (Binary::Mul, Some(Known(0)), Some(stride)) => Some(scale(stride, defs.int(a))),
                (Binary::Shl, Some(stride), Some(Known(0))) => {
                    Some(scale(stride, defs.int(b).map(|by| 1 << (by & 63))))
                }
                _ => None,
            },
            _ => None,
        };
        self.0.extend(stride.map(|stride| (result, stride)));
        stride.is_some()
    }
}
