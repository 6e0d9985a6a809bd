//! Where and how each value is defined.

use index_vec::{IndexVec, index_vec};
use stillpoint_lang::mir::{
    Binary, Block, Compare, Const, Function, LayoutId, Op, Program, Static, Terminator, Ty, Unary, Value,
};

/// A snapshot: of a value that is made later it knows only what [`Defs::record`] is told.
pub struct Defs {
    defs: IndexVec<Value, (Block, Option<Op>)>,
}

impl Defs {
    pub fn new(function: &Function) -> Self {
        let mut defs = Self::empty(function);
        for (block, data) in function.blocks.iter_enumerated() {
            for &param in &data.params {
                defs.defs[param].0 = block;
            }
            for inst in &data.insts {
                inst.results.iter().for_each(|&result| defs.record(result, block, &inst.op));
            }
            if let Terminator::Try { inst, ok, .. } = &data.terminator {
                inst.results.iter().for_each(|&result| defs.record(result, *ok, &inst.op));
            }
        }
        defs
    }

    pub fn empty(function: &Function) -> Self {
        Self { defs: index_vec![(Function::ENTRY, None); function.values.len()] }
    }

    pub fn record(&mut self, value: Value, block: Block, op: &Op) {
        if self.defs.len() <= value.index() {
            self.defs.resize(value.index() + 1, (Function::ENTRY, None));
        }
        self.defs[value] = (block, Some(op.clone()));
    }

    pub fn block(&self, value: Value) -> Block {
        self.defs[value].0
    }

    /// `None` for a parameter.
    pub fn op(&self, value: Value) -> Option<&Op> {
        self.defs.get(value)?.1.as_ref()
    }

    pub fn constant(&self, value: Value) -> Option<Const> {
        match self.op(value)? {
            Op::Const(constant) => Some(*constant),
            _ => None,
        }
    }

    pub fn int(&self, value: Value) -> Option<i64> {
        match self.constant(value)? {
            Const::Int(int) => Some(int),
            _ => None,
        }
    }

    /// The value as another plus a constant, which is 0 where it is no such sum.
    pub fn split_offset(&self, value: Value) -> (Value, i64) {
        match self.op(value) {
            Some(&Op::Binary(Binary::Add, base, by)) if let Some(by) = self.int(by) => (base, by),
            _ => (value, 0),
        }
    }

    /// The reference that a value is a narrowing of, or the value itself.
    pub fn root(&self, mut value: Value) -> Value {
        while let Some(&Op::Narrow(inner)) = self.op(value) {
            value = inner;
        }
        value
    }

    pub fn is_allocation(&self, value: Value) -> bool {
        matches!(self.op(self.root(value)), Some(Op::New { .. } | Op::NewArray { .. }))
    }

    pub fn is_non_null(&self, value: Value) -> bool {
        matches!(
            self.op(value),
            Some(Op::Narrow(_) | Op::New { .. } | Op::NewArray { .. } | Op::Const(Const::Static(_)))
        )
    }

    /// The layout of an object that this function makes or names.
    pub fn layout(&self, program: &Program, value: Value) -> Option<LayoutId> {
        match *self.op(self.root(value))? {
            Op::New { layout, .. } | Op::NewArray { layout, .. } => Some(layout),
            Op::Const(Const::Static(id)) => match program.statics[id] {
                Static::Str(_) => Some(LayoutId::STR),
                Static::Empty(layout) => Some(layout),
            },
            _ => None,
        }
    }

    /// What it says of two `Int`s that `condition` is `holds`. Only `Below` has no opposite, and then says nothing.
    pub fn relation(&self, function: &Function, condition: Value, holds: bool) -> Option<(Compare, Value, Value)> {
        match *self.op(condition)? {
            Op::Unary(Unary::Not, inner) if !matches!(self.op(inner), Some(Op::Unary(..))) => {
                self.relation(function, inner, !holds)
            }
            Op::Compare(op, a, b) if function.values[a] == Ty::Int => {
                if holds {
                    Some((op, a, b))
                } else {
                    opposite(op, a, b)
                }
            }
            _ => None,
        }
    }
}

/// The comparison that holds where this one does not. For floats that is so of `Eq` and `Ne` alone.
pub fn opposite(op: Compare, a: Value, b: Value) -> Option<(Compare, Value, Value)> {
    match op {
        Compare::Eq => Some((Compare::Ne, a, b)),
        Compare::Ne => Some((Compare::Eq, a, b)),
        Compare::Lt => Some((Compare::Le, b, a)),
        Compare::Le => Some((Compare::Lt, b, a)),
        Compare::Below => None,
    }
}
