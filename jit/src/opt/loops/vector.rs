//! Makes two trips of a simple loop at once, in 128-bit vectors.
//!
//! Each instruction runs in one of three ways: in a vector; once for each lane; or, where it depends on the trip
//! before, for one lane after the other at the end. A float sum is of the last kind, so it keeps its order and its
//! bits, while the products that it adds still come in vectors. An integer sum may be reordered, and has a lane each.

use rustc_hash::{FxHashMap, FxHashSet};
use stillpoint_lang::mir::{Binary, Compare, Edge, Element, Function, Inst, LayoutId, Op, Program, Ty, Unary, Value};

use super::counter::Stride;
use super::simple::{Simple, Trip};
use crate::opt::cost;
use crate::opt::edit::Emitter;
use crate::opt::effects::only_reads;

const MAX_BODY: usize = 60;
/// A load this close behind a store is wrong at a distance of 1, and at the others waits for the store to finish.
const MIN_DISTANCE: i64 = 16;
/// Each costs a test before the loop.
const MAX_OVERLAPS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Vector,
    EachLane,
    InOrder,
}

#[derive(Clone, Copy)]
struct Access {
    layout: LayoutId,
    array: Value,
    index: Value,
    writes: bool,
}

pub struct Plan {
    /// How many pairs of trips one round makes.
    pub pairs: usize,
    ways: Vec<Way>,
    /// The places of the parameters that are reduced in lanes, with the operation that joins the lanes.
    reductions: Vec<(usize, Binary)>,
    /// Accesses, the earlier first, that might touch one element in two trips.
    overlaps: Vec<[Access; 2]>,
}

fn vector_of(ty: Ty) -> Ty {
    if ty == Ty::Float { Ty::FloatX2 } else { Ty::IntX2 }
}

/// Whether both targets have one quick instruction for it.
fn has_vector_form(function: &Function, op: &Op, is_invariant: impl Fn(Value) -> bool) -> bool {
    match *op {
        Op::Unary(op, a) => matches!(
            (op, function.values[a]),
            (Unary::Neg | Unary::Abs | Unary::Sqrt, Ty::Float) | (Unary::Neg | Unary::Not, Ty::Int)
        ),
        Op::Binary(op, a, b) => match (op, function.values[a]) {
            (_, Ty::Float) | (Binary::Add | Binary::Sub | Binary::And | Binary::Or | Binary::Xor, Ty::Int) => true,
            (Binary::Shl | Binary::ShrUnsigned, Ty::Int) => is_invariant(b),
            _ => false,
        },
        _ => false,
    }
}

impl Plan {
    /// `None` where vectors would be wrong, or no quicker.
    pub fn new(
        program: &Program,
        function: &Function,
        simple: &Simple,
        is_invariant: impl Fn(Value) -> bool,
    ) -> Option<Self> {
        if simple.body.len() > MAX_BODY {
            return None;
        }
        let reductions = simple.reductions(function);
        let mut made: FxHashMap<Value, Way> = FxHashMap::default();
        for (position, &param) in simple.params.iter().enumerate() {
            let unreduced = if simple.strides.get(param).is_some() { Way::EachLane } else { Way::InOrder };
            made.insert(param, if reductions.iter().any(|r| r.0 == position) { Way::Vector } else { unreduced });
        }

        let (mut ways, mut accesses, mut converted) = (Vec::new(), Vec::new(), FxHashSet::default());
        let mut saved = 0;
        for inst in &simple.body {
            let mut operands = Vec::new();
            inst.op.for_each_operand(|&value| operands.extend(made.get(&value).map(|&way| (value, way))));
            let takes = |way: Way| operands.iter().any(|operand| operand.1 == way);
            let access = match inst.op {
                Op::Get { layout, array, index } => Some(Access { layout, array, index, writes: false }),
                Op::Set { layout, array, index, .. } => Some(Access { layout, array, index, writes: true }),
                _ => None,
            };
            let is_wide = access.is_some_and(|access| {
                is_invariant(access.array)
                    && simple.strides.get(access.index) == Some(Stride::Known(1))
                    && matches!(program.element(access.layout), Some(Element::Int | Element::Float))
            });
            let is_slow = cost::time(program, &inst.op) > 10;
            let way = match () {
                _ if takes(Way::InOrder) => Way::InOrder,
                _ if is_wide
                    || (takes(Way::Vector) || is_slow) && has_vector_form(function, &inst.op, &is_invariant) =>
                {
                    Way::Vector
                }
                _ => Way::EachLane,
            };
            if way != Way::Vector && !only_reads(program, &inst.op) {
                return None;
            }
            let crosses = |&&(value, from): &&(Value, Way)| {
                (from == Way::Vector) != (way == Way::Vector)
                    && access.is_none_or(|access| !is_wide || access.index != value)
            };
            converted.extend(operands.iter().filter(crosses).map(|operand| operand.0));
            saved += if way == Way::Vector { cost::time(program, &inst.op) } else { 0 };
            accesses.extend(access.map(|access| (access, way)));
            made.extend(inst.results.iter().map(|&result| (result, way)));
            ways.push(way);
        }

        if reductions.iter().any(|&(position, _)| made[&simple.nexts[position]] != Way::Vector) {
            return None;
        }

        let mut overlaps = Vec::new();
        for (count, &(later, later_way)) in accesses.iter().enumerate() {
            for &(earlier, way) in &accesses[..count] {
                if earlier.layout == later.layout && (earlier.writes || later.writes) {
                    if way != Way::Vector || later_way != Way::Vector {
                        return None;
                    }
                    overlaps.extend((earlier.index != later.index).then_some([earlier, later]));
                }
            }
        }
        let pairs = match simple.body.len() {
            0..=8 => 4,
            9..=20 => 2,
            _ => 1,
        };
        (saved > 2 * converted.len() as u64 && overlaps.len() <= MAX_OVERLAPS).then_some(Self {
            pairs,
            ways,
            reductions,
            overlaps,
        })
    }

    /// Takes `skip` where two accesses are too close. Gives the first round's parameters.
    pub fn enter(&self, emitter: &mut Emitter, simple: &Simple, skip: &Edge) -> Vec<Value> {
        let first = simple.first_trip(emitter);
        for [earlier, later] in &self.overlaps {
            let distance = emitter.binary(Binary::Sub, first.get(later.index), first.get(earlier.index));
            let (gap, least) = (emitter.offset(distance, -1), emitter.int(MIN_DISTANCE - 1));
            let is_close = emitter.compare(Compare::Below, gap, least);
            let is_same = emitter.compare(Compare::Eq, earlier.array, later.array);
            let clash = emitter.binary(Binary::And, is_close, is_same);
            emitter.guard(clash, false, skip);
        }
        let mut starts = simple.starts.clone();
        for &(position, join) in &self.reductions {
            let neutral = emitter.int(-i64::from(join == Binary::And));
            starts[position] = emitter.emit(Op::Pair(starts[position], neutral), Ty::IntX2);
        }
        starts
    }

    /// Makes two trips from these parameters, and gives the next.
    pub fn emit_pair(&self, emitter: &mut Emitter, simple: &Simple, values: &[Value]) -> Vec<Value> {
        let mut pair = Pair { emitter, lanes: Default::default(), vectors: FxHashMap::default() };
        let is_reduced = |position: usize| self.reductions.iter().any(|reduction| reduction.0 == position);
        for (position, (&param, &value)) in simple.params.iter().zip(values).enumerate() {
            if is_reduced(position) {
                pair.vectors.insert(param, value);
                continue;
            }
            pair.lanes[0].0.insert(param, value);
            if let Some(Stride::Known(step)) = simple.strides.get(param) {
                pair.lanes[1].0.insert(param, pair.emitter.offset(value, step));
            }
        }
        for (inst, way) in simple.body.iter().zip(&self.ways) {
            match way {
                Way::Vector => pair.vector(inst),
                Way::EachLane => (0..2).for_each(|lane| pair.scalar(inst, lane)),
                Way::InOrder => {}
            }
        }
        let mut nexts = Vec::new();
        for lane in 0..2 {
            pair.lanes[lane].0.extend(simple.params.iter().copied().zip(nexts));
            simple
                .body
                .iter()
                .zip(&self.ways)
                .filter(|(_, way)| **way == Way::InOrder)
                .for_each(|(inst, _)| pair.scalar(inst, lane));
            let next = |(position, &next): (usize, &Value)| {
                if is_reduced(position) { pair.vectors[&next] } else { pair.lane(next, lane) }
            };
            nexts = simple.nexts.iter().enumerate().map(next).collect();
        }
        nexts
    }

    /// Joins the lanes of each reduction.
    pub fn leave(&self, emitter: &mut Emitter, values: &mut [Value]) {
        for &(position, join) in &self.reductions {
            let [a, b] = [0, 1].map(|lane| emitter.emit(Op::Lane(values[position], lane), Ty::Int));
            values[position] = emitter.binary(join, a, b);
        }
    }
}

/// Two trips under way. A value is converted between lanes and a vector when it is first needed in the other form.
struct Pair<'a, 'b> {
    emitter: &'a mut Emitter<'b>,
    lanes: [Trip; 2],
    vectors: FxHashMap<Value, Value>,
}

impl Pair<'_, '_> {
    fn lane(&mut self, value: Value, lane: usize) -> Value {
        if let Some(&vector) = self.vectors.get(&value)
            && !self.lanes[lane].0.contains_key(&value)
        {
            let scalar = self.emitter.emit(Op::Lane(vector, lane as u8), self.emitter.function.values[value]);
            self.lanes[lane].0.insert(value, scalar);
        }
        self.lanes[lane].get(value)
    }

    fn both(&mut self, value: Value) -> Value {
        if let Some(&vector) = self.vectors.get(&value) {
            return vector;
        }
        let [a, b] = [0, 1].map(|lane| self.lanes[lane].get(value));
        self.emitter
            .emit(if a == b { Op::Splat(a) } else { Op::Pair(a, b) }, vector_of(self.emitter.function.values[a]))
    }

    fn scalar(&mut self, inst: &Inst, lane: usize) {
        inst.op.for_each_operand(|&value| _ = self.lane(value, lane));
        self.lanes[lane].copy(self.emitter, inst);
    }

    fn vector(&mut self, inst: &Inst) {
        let mut inst = inst.clone();
        match &mut inst.op {
            Op::Get { index, .. } => *index = self.lanes[0].get(*index),
            Op::Set { index, value, .. } => (*index, *value) = (self.lanes[0].get(*index), self.both(*value)),
            Op::Binary(Binary::Shl | Binary::ShrUnsigned, shifted, _) => *shifted = self.both(*shifted),
            op => op.for_each_operand_mut(|value| *value = self.both(*value)),
        }
        let function = &mut *self.emitter.function;
        for result in &mut inst.results {
            let vector = function.values.push(vector_of(function.values[*result]));
            self.vectors.insert(std::mem::replace(result, vector), vector);
        }
        function.blocks[self.emitter.block].insts.push(inst);
    }
}
