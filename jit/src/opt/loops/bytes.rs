//! Makes eight trips of a simple loop over `bool` arrays at once, with a byte of an `Int` for each.
//!
//! It takes loops that fill, copy, combine or count elements, all at one index, so no trip depends on another.

use rustc_hash::FxHashSet;
use stillpoint_lang::mir::{Binary, Element, Function, Inst, Op, Program, Ty, Unary, Value};

use super::counter::Stride;
use super::simple::{Simple, Trip};
use crate::opt::edit::Emitter;

pub const TRIPS: usize = 8;
/// `true` in each byte.
const ALL_TRUE: i64 = 0x0101_0101_0101_0101;

pub fn suits(program: &Program, function: &Function, simple: &Simple, is_invariant: impl Fn(Value) -> bool) -> bool {
    let is_linear = |value: Value| simple.strides.get(value).is_some();
    let sums: Vec<usize> =
        simple.reductions(function).into_iter().filter(|&(_, join)| join == Binary::Add).map(|sum| sum.0).collect();
    if !simple.params.iter().enumerate().all(|(position, &param)| is_linear(param) || sums.contains(&position)) {
        return false;
    }
    let (mut packed, mut counts) = (FxHashSet::<Value>::default(), FxHashSet::<Value>::default());
    let mut only_index = None;
    for inst in &simple.body {
        let is_packed =
            |value: Value| packed.contains(&value) || is_invariant(value) && function.values[value] == Ty::Bool;
        let mut is_whole = |layout, array, index| {
            program.element(layout) == Some(Element::Bool)
                && is_invariant(array)
                && simple.strides.get(index) == Some(Stride::Known(1))
                && *only_index.get_or_insert(index) == index
        };
        let is_sum = |param: Value| sums.iter().any(|&sum| simple.params[sum] == param);
        match inst.op {
            Op::Set { layout, array, index, value, .. } if is_whole(layout, array, index) && is_packed(value) => {}
            Op::Get { layout, array, index } if is_whole(layout, array, index) => packed.extend(&inst.results),
            Op::Unary(Unary::Not, a) if is_packed(a) => packed.extend(&inst.results),
            Op::Binary(_, a, b) if is_packed(a) && is_packed(b) => packed.extend(&inst.results),
            Op::Unary(Unary::BoolToInt, a) if is_packed(a) => counts.extend(&inst.results),
            Op::Binary(Binary::Add, a, b) if is_sum(a) && counts.contains(&b) || is_sum(b) && counts.contains(&a) => {}
            // The latch's test, which the wide loop has no use for.
            Op::Compare(_, a, b) if [a, b].iter().all(|&value| is_linear(value) || is_invariant(value)) => {}
            _ if inst.results.iter().any(|&result| is_linear(result)) => {}
            _ => return false,
        }
    }
    only_index.is_some()
}

/// Makes the trips from these parameters, and gives the next.
pub fn emit(emitter: &mut Emitter, simple: &Simple, values: &[Value]) -> Vec<Value> {
    let mut trip = Trip::new(&simple.params, values);
    let all_true = emitter.int(ALL_TRUE);
    for inst in &simple.body {
        let word = |emitter: &mut Emitter, value: Value| match trip.get(value) {
            packed if emitter.function.values[packed] == Ty::Int => packed,
            invariant => {
                let bit = emitter.emit(Op::Unary(Unary::BoolToInt, invariant), Ty::Int);
                emitter.binary(Binary::Mul, bit, all_true)
            }
        };
        let op = match inst.op {
            Op::Set { layout, array, index, value, barrier } => {
                let op = Op::Set { layout, array, index: trip.get(index), value: word(emitter, value), barrier };
                emitter.function.blocks[emitter.block].insts.push(Inst { op, ..inst.clone() });
                continue;
            }
            Op::Get { layout, array, index } => Op::Get { layout, array, index: trip.get(index) },
            Op::Unary(Unary::Not, a) => Op::Binary(Binary::Xor, word(emitter, a), all_true),
            Op::Unary(Unary::BoolToInt, a) => Op::Unary(Unary::CountOnes, word(emitter, a)),
            Op::Binary(op, a, b) if emitter.function.values[a] == Ty::Bool => {
                Op::Binary(op, word(emitter, a), word(emitter, b))
            }
            _ => {
                trip.copy(emitter, inst);
                continue;
            }
        };
        trip.0.insert(inst.results[0], emitter.emit(op, Ty::Int));
    }
    let next = |(&param, &next): (&Value, &Value)| match simple.strides.get(param) {
        Some(Stride::Known(step)) => emitter.offset(trip.get(param), step.wrapping_mul(TRIPS as i64)),
        _ => trip.get(next),
    };
    simple.params.iter().zip(&simple.nexts).map(next).collect()
}
