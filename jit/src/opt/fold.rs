//! Algebra on one operation at a time.
//!
//! Cranelift does much of this again. The rules here are those that decide branches, or that give later passes one
//! form to look for: a constant operand is on the right, and subtracting a constant is adding one. A float rule must
//! keep every bit of the result.

use stillpoint_lang::mir::{Binary, Compare, Const, Op, Static, Ty, Unary, Value, eval};

use super::defs::opposite;
use super::simplify::Simplifier;

/// A number's or a boolean's 64 bits, as [`eval`] takes them.
pub fn bits(constant: Const) -> Option<u64> {
    match constant {
        Const::Int(int) => Some(int as u64),
        Const::Float(bits) => Some(bits),
        Const::Bool(bool) => Some(bool.into()),
        Const::Null | Const::Static(_) => None,
    }
}

fn from_bits(ty: Ty, bits: u64) -> Const {
    match ty {
        Ty::Float => Const::Float(bits),
        Ty::Bool => Const::Bool(bits != 0),
        _ => Const::Int(bits as i64),
    }
}

/// Works out arithmetic whose operands are all `known`.
pub fn evaluate(op: &Op, known: impl Fn(Value) -> Option<Const>) -> Option<Const> {
    match *op {
        Op::Const(constant) => Some(constant),
        Op::Unary(op, a) => {
            let a = known(a)?;
            let ty = match op {
                Unary::IntToFloat => Ty::Float,
                Unary::FloatToInt | Unary::BoolToInt | Unary::FloatBits => Ty::Int,
                _ => a.ty(),
            };
            Some(from_bits(ty, eval::unary(op, a.ty(), bits(a)?)))
        }
        Op::Binary(op, a, b) => {
            let (a, b) = (known(a)?, known(b)?);
            // Such a division is behind a branch that is never taken.
            if matches!(op, Binary::Div | Binary::Rem) && b == Const::Int(0) {
                return None;
            }
            Some(from_bits(a.ty(), eval::binary(op, a.ty(), bits(a)?, bits(b)?)))
        }
        Op::Compare(op, a, b) => Some(Const::Bool(match (known(a)?, known(b)?) {
            (a @ Const::Null, b) | (b, a @ Const::Null) => (a == b) == (op == Compare::Eq),
            (a, b) => eval::compare(op, a.ty(), bits(a)?, bits(b)?),
        })),
        _ => None,
    }
}

impl Simplifier<'_> {
    /// Gives the value that the operation equals, or else puts it in its usual form.
    pub fn fold(&mut self, op: &mut Op) -> Option<Value> {
        if let Some(constant) = evaluate(op, |value| self.defs.constant(value)) {
            return Some(self.constant(constant));
        }
        self.order_operands(op);
        match *op {
            Op::Unary(unary, a) => self.fold_unary(unary, a),
            Op::Binary(binary, a, b) if self.function.values[a] == Ty::Float => self.fold_float(binary, a, b),
            Op::Binary(binary, a, b) => self.fold_binary(binary, a, b),
            Op::Compare(compare, a, b) if self.function.values[a] != Ty::Float => self.fold_compare(compare, a, b),
            Op::Select { condition, then, otherwise } => self.fold_select(condition, then, otherwise),
            Op::Narrow(object) => self.defs.is_non_null(object).then_some(object),
            Op::LayoutOf(object) => self.defs.layout(self.program, object).map(|id| self.int(id.index() as i64)),
            Op::Length(array) => match self.defs.op(array) {
                Some(&Op::NewArray { length, .. }) => Some(length),
                _ => self.text(array).map(|text| text.len() as i64).map(|length| self.int(length)),
            },
            Op::Get { array, index, .. } => {
                let byte = *self.text(array)?.get(usize::try_from(self.defs.int(index)?).ok()?)?;
                Some(self.int(byte.into()))
            }
            Op::StringWord { string, index } => {
                let bytes = self.text(string)?.chunks(8).nth(usize::try_from(self.defs.int(index)?).ok()?)?;
                Some(self.int(bytes.iter().rev().fold(0, |word, &byte| word << 8 | i64::from(byte))))
            }
            Op::Load { field, object } => match self.defs.op(object)? {
                Op::New { layout, fields } if *layout == field.layout && !self.program.field(field).mutable => {
                    Some(fields[field.index as usize])
                }
                _ => None,
            },
            _ => {
                self.fold_call(op);
                None
            }
        }
    }

    /// Makes the call of a known closure direct.
    pub fn fold_call(&self, op: &mut Op) {
        if let Op::CallClosure { args } = op
            && let Some(layout) = self.defs.layout(self.program, args[0])
            && let Some(callee) = self.program.layouts[layout].function
        {
            *op = Op::Call { callee, args: std::mem::take(args) };
        }
    }

    fn int(&mut self, int: i64) -> Value {
        self.constant(Const::Int(int))
    }

    fn text(&self, value: Value) -> Option<&[u8]> {
        match self.defs.constant(value)? {
            Const::Static(id) if let Static::Str(text) = &self.program.statics[id] => Some(text.as_bytes()),
            _ => None,
        }
    }

    fn not(&mut self, condition: Value) -> Value {
        self.emit(Op::Unary(Unary::Not, condition), Ty::Bool)
    }

    fn with_int(&mut self, op: Binary, a: Value, b: i64) -> Value {
        let b = self.int(b);
        self.emit(Op::Binary(op, a, b), Ty::Int)
    }

    fn order_operands(&self, op: &mut Op) {
        use Binary::{Add, And, Max, Min, Mul, MulHigh, Or, Xor};
        if let Op::Binary(Add | Mul | MulHigh | And | Or | Xor | Min | Max, a, b)
        | Op::Compare(Compare::Eq | Compare::Ne, a, b) = op
        {
            let rank = |value: Value| (self.defs.constant(value).is_some(), value);
            // Which of two NaNs comes out depends on their order, so floats trade places only with a constant.
            let may_swap = self.function.values[*a].lane() != Ty::Float || rank(*a).0;
            if may_swap && rank(*a) > rank(*b) {
                std::mem::swap(a, b);
            }
        }
    }

    fn fold_unary(&mut self, op: Unary, a: Value) -> Option<Value> {
        match (op, self.defs.op(a)?) {
            (Unary::Not, &Op::Unary(Unary::Not, inner)) | (Unary::Neg, &Op::Unary(Unary::Neg, inner)) => Some(inner),
            (Unary::Not, &Op::Compare(compare, x, y)) if self.function.values[x] != Ty::Float => {
                let (compare, x, y) = opposite(compare, x, y)?;
                Some(self.emit(Op::Compare(compare, x, y), Ty::Bool))
            }
            _ => None,
        }
    }

    fn fold_float(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        let Const::Float(bits) = self.defs.constant(b)? else { return None };
        let constant = f64::from_bits(bits);
        let is_power_of_two = bits << 12 == 0 && constant.is_normal();
        match op {
            Binary::Mul if constant == 2.0 => Some(self.emit(Op::Binary(Binary::Add, a, a), Ty::Float)),
            Binary::Div if is_power_of_two && constant.recip().is_normal() => {
                let factor = self.constant(Const::Float(constant.recip().to_bits()));
                Some(self.emit(Op::Binary(Binary::Mul, a, factor), Ty::Float))
            }
            _ => None,
        }
    }

    fn fold_binary(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::{Add, And, Div, Max, Min, Mul, Or, Rem, Shl, Shr, ShrUnsigned, Sub, Xor};
        let ty = self.function.values[a];
        if ty != ty.lane() {
            return None;
        }
        let Some(constant) = self.defs.constant(b) else {
            return match op {
                And | Or | Min | Max if a == b => Some(a),
                Xor if a == b => Some(self.constant(from_bits(ty, 0))),
                Add | Sub => self.fold_sum(op, a, b),
                _ => None,
            };
        };
        match (op, constant) {
            (Add | Sub | Or | Xor | Shl | Shr | ShrUnsigned, Const::Int(0))
            | (Mul | Div, Const::Int(1))
            | (And, Const::Int(-1) | Const::Bool(true))
            | (Or | Xor, Const::Bool(false)) => Some(a),
            (Mul | And, Const::Int(0)) | (And, Const::Bool(false)) | (Or, Const::Bool(true)) => Some(b),
            (Xor, Const::Bool(true)) => Some(self.not(a)),
            (Rem, Const::Int(1)) => Some(self.int(0)),
            (Sub, Const::Int(int)) => Some(self.with_int(Add, a, int.wrapping_neg())),
            (Add | Mul | And | Or | Xor, Const::Int(outer)) => match *self.defs.op(a)? {
                Op::Binary(same, x, inner) if same == op => {
                    let both = eval::binary(op, Ty::Int, self.defs.int(inner)? as u64, outer as u64);
                    Some(self.with_int(op, x, both as i64))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Cancels terms, and moves constants to the outside, where they merge and fit into an address.
    fn fold_sum(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::{Add, Sub};
        match (op, self.defs.op(a), self.defs.op(b)) {
            (Sub, ..) if a == b => return Some(self.int(0)),
            (Sub, Some(&Op::Binary(Add, x, y)), _) if x == b || y == b => return Some(if x == b { y } else { x }),
            (Add, Some(&Op::Binary(Sub, x, y)), _) if y == b => return Some(x),
            (Add, _, Some(&Op::Binary(Sub, x, y))) if y == a => return Some(x),
            _ => {}
        }
        let ((x, by_x), (y, by_y)) = (self.defs.split_offset(a), self.defs.split_offset(b));
        ((x, y) != (a, b)).then(|| {
            let rest = self.emit(Op::Binary(op, x, y), Ty::Int);
            self.with_int(Add, rest, eval::binary(op, Ty::Int, by_x as u64, by_y as u64) as i64)
        })
    }

    fn fold_compare(&mut self, op: Compare, a: Value, b: Value) -> Option<Value> {
        if self.defs.root(a) == self.defs.root(b) {
            return Some(self.constant(Const::Bool(matches!(op, Compare::Eq | Compare::Le))));
        }
        let is_equality = matches!(op, Compare::Eq | Compare::Ne);
        if self.defs.is_allocation(a) && self.defs.is_allocation(b) {
            return Some(self.constant(Const::Bool(op == Compare::Ne)));
        }
        let int = match self.defs.constant(b)? {
            Const::Null => return self.defs.is_non_null(a).then(|| self.constant(Const::Bool(op == Compare::Ne))),
            Const::Bool(bool) => return Some(if bool == (op == Compare::Eq) { a } else { self.not(a) }),
            Const::Int(int) => int,
            _ => return None,
        };
        let (condition, then, otherwise) = match *self.defs.op(a)? {
            Op::Unary(Unary::BoolToInt, condition) => (condition, 1, 0),
            Op::Select { condition, then, otherwise } => (condition, self.defs.int(then)?, self.defs.int(otherwise)?),
            // A remainder by a power of two is zero where the low bits are, whatever the sign.
            Op::Binary(Binary::Rem, x, divisor) if is_equality && int == 0 => {
                let divisor = self.defs.int(divisor).filter(|&divisor| divisor > 0 && divisor.count_ones() == 1)?;
                let low_bits = self.with_int(Binary::And, x, divisor - 1);
                return Some(self.emit(Op::Compare(op, low_bits, b), Ty::Bool));
            }
            _ => return None,
        };
        let holds = |arm: i64| eval::compare(op, Ty::Int, arm as u64, int as u64);
        Some(match (holds(then), holds(otherwise)) {
            (true, false) => condition,
            (false, true) => self.not(condition),
            (both, _) => self.constant(Const::Bool(both)),
        })
    }

    fn fold_select(&mut self, condition: Value, then: Value, otherwise: Value) -> Option<Value> {
        if let Some(holds) = self.outcome(condition).or((then == otherwise).then_some(true)) {
            return Some(if holds { then } else { otherwise });
        }
        match (self.defs.constant(then), self.defs.constant(otherwise)) {
            (Some(Const::Bool(true)), _) => {
                return Some(self.emit(Op::Binary(Binary::Or, condition, otherwise), Ty::Bool));
            }
            (_, Some(Const::Bool(false))) => {
                return Some(self.emit(Op::Binary(Binary::And, condition, then), Ty::Bool));
            }
            (Some(Const::Int(1)), Some(Const::Int(0))) => {
                return Some(self.emit(Op::Unary(Unary::BoolToInt, condition), Ty::Int));
            }
            (Some(Const::Int(0)), Some(Const::Int(1))) => {
                let opposite = self.not(condition);
                return Some(self.emit(Op::Unary(Unary::BoolToInt, opposite), Ty::Int));
            }
            _ => {}
        }
        if let Some((Compare::Lt | Compare::Le, less, more)) = self.defs.relation(self.function, condition, true)
            && ((then, otherwise) == (less, more) || (then, otherwise) == (more, less))
        {
            let op = if then == less { Binary::Min } else { Binary::Max };
            return Some(self.emit(Op::Binary(op, less, more), Ty::Int));
        }
        // Counting where a condition holds needs no choice.
        let (base, counted) = match (self.defs.split_offset(then), self.defs.split_offset(otherwise)) {
            (sum, _) if sum == (otherwise, 1) => (otherwise, condition),
            (_, sum) if sum == (then, 1) => (then, self.not(condition)),
            _ => return None,
        };
        let count = self.emit(Op::Unary(Unary::BoolToInt, counted), Ty::Int);
        Some(self.emit(Op::Binary(Binary::Add, base, count), Ty::Int))
    }
}
