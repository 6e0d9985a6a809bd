//! A counting loop of one block in which the collector cannot run, but for its poll: what the passes that work on
//! several trips at once start from.

use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{Binary, Block, Function, Inst, LoopId, Op, Program, Ty, Value};

use super::Nest;
use super::counter::{Counter, Strides};
use crate::opt::defs::Defs;
use crate::opt::edit::{self, Emitter};
use crate::opt::effects::may_collect;

pub struct Simple {
    pub params: Vec<Value>,
    pub starts: Vec<Value>,
    pub nexts: Vec<Value>,
    pub poll: Inst,
    pub body: Vec<Inst>,
    pub counter: Counter,
    pub strides: Strides,
    pub header: Block,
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

impl Simple {
    pub fn find(program: &Program, function: &Function, nest: &Nest, defs: &Defs, id: LoopId) -> Option<Self> {
        let &[header] = nest.loops.blocks(id) else { return None };
        let (poll, body) = function.blocks[header].insts.split_first()?;
        if !matches!(poll.op, Op::Poll(_)) || body.iter().any(|inst| may_collect(program, &inst.op)) {
            return None;
        }
        Some(Self {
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

    /// The integer parameters that only gather a value by an operation whose order does not matter: their places,
    /// and the operation that joins two partial results.
    pub fn reductions(&self, function: &Function) -> Vec<(usize, Binary)> {
        let uses = |value: Value| {
            let mut count = self.nexts.iter().filter(|&&next| next == value).count();
            for inst in self.body.iter().chain([&self.poll]) {
                inst.for_each_operand(|&operand| count += usize::from(operand == value));
            }
            count
        };
        let reduction = |position: usize| {
            let (param, next) = (self.params[position], self.nexts[position]);
            let join = match self.body.iter().find(|inst| inst.results[..] == [next])?.op {
                Op::Binary(Binary::Sub, a, _) if a == param => Binary::Add,
                Op::Binary(op @ (Binary::Add | Binary::And | Binary::Or | Binary::Xor), a, b)
                    if a == param || b == param =>
                {
                    op
                }
                _ => return None,
            };
            let is_alone = uses(param) == 1 && uses(next) == 1;
            (function.values[param] == Ty::Int && self.strides.get(param).is_none() && is_alone)
                .then_some((position, join))
        };
        (0..self.params.len()).filter_map(reduction).collect()
    }

    /// Works out the linear values of the first trip.
    pub fn first_trip(&self, emitter: &mut Emitter) -> Trip {
        let mut first = Trip::new(&self.params, &self.starts);
        let is_linear = |inst: &&Inst| inst.results.iter().any(|&result| self.strides.get(result).is_some());
        self.body.iter().filter(is_linear).for_each(|inst| first.copy(emitter, inst));
        first
    }
}
