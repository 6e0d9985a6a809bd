//! Lowers the expressions of one instance of a function or closure.
//!
//! This recurses once for each level of the typed tree, whose height is bounded, so each case that needs many locals
//! has a function of its own to keep the frames small.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::assignments::Assignments;
use super::builder::{Builder, Val, Variables};
use super::layouts::inner;
use super::load::ClosureIdentity;
use crate::mir::{Binary, Compare, Fault, Ty, Unary, Value};
use crate::typed::{
    ArithmeticOp, Body, CompareOp, Constant, ExprId, ExprKind, FnId, LocalId, Operation, Part, Type, TypeArgs,
};

/// An array literal up to this length is allocated after its elements, so that its stores need no barrier. A longer one
/// is allocated first, so that they are not all live at once.
const SHORT_LITERAL: usize = 8;

/// How many parts one call joins. A longer chain becomes a tree of calls, so it copies each byte only a few times.
const PARTS_AT_ONCE: usize = 16;

pub(super) struct Lowering<'l, 'a> {
    pub b: Builder<'l, 'a>,
    pub function: FnId,
    pub body: &'a Body,
    pub type_args: TypeArgs,
    /// How many closures of each identity have been met.
    pub closures_seen: FxHashMap<ClosureIdentity, u32>,
    assignments: Rc<Assignments>,
}

impl<'l, 'a> Lowering<'l, 'a> {
    pub fn new(b: Builder<'l, 'a>, function: FnId, type_args: TypeArgs) -> Self {
        let (body, assignments) = (b.load.checked.body(function), b.load.assignments(function));
        Self { b, function, body, type_args, closures_seen: FxHashMap::default(), assignments }
    }

    pub fn concrete(&self, ty: &Type) -> Type {
        ty.substitute(&self.type_args)
    }

    pub fn ty(&self, expr: ExprId) -> Type {
        self.concrete(&self.body.exprs[expr].ty)
    }

    pub fn local_type(&self, local: LocalId) -> Type {
        self.concrete(&self.body.locals[local].ty)
    }

    pub fn local_name(&self, local: LocalId) -> &'a str {
        self.b.load.checked.sources.text(self.body.locals[local].name)
    }

    /// The variables from outside `expr` that it assigns.
    pub fn assigned(&self, expr: ExprId) -> Variables {
        let mut outer: Vec<_> = self.assignments.within(expr).collect();
        outer.sort_unstable();
        outer.dedup();
        outer.retain(|&local| self.b.is_declared(local));
        outer.into()
    }

    /// Runs `lower` with `expr` as the source of what it emits.
    pub fn at<T>(&mut self, expr: ExprId, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.b.span, self.body.exprs[expr].span);
        let outcome = lower(self);
        self.b.span = outer;
        outcome
    }

    pub fn expr(&mut self, expr: ExprId) -> Option<Val> {
        let outer = std::mem::replace(&mut self.b.span, self.body.exprs[expr].span);
        let outcome = crate::stack::deeper(|| self.dispatch(expr));
        self.b.span = outer;
        outcome.filter(|_| self.body.exprs[expr].ty != Type::Never)
    }

    /// An expression that is one MIR value.
    pub fn single(&mut self, expr: ExprId) -> Option<Value> {
        Some(self.expr(expr)?[0])
    }

    pub fn each(&mut self, exprs: &[ExprId]) -> Option<Vec<Val>> {
        let mut values = Vec::with_capacity(exprs.len());
        for &expr in exprs {
            values.push(self.expr(expr)?);
        }
        Some(values)
    }

    fn dispatch(&mut self, id: ExprId) -> Option<Val> {
        match &self.body.exprs[id].kind {
            ExprKind::Unit => Some(Val::new()),
            ExprKind::Constant(constant) => one(self.b.literal(constant)),
            ExprKind::Nil => Some(self.b.nil(&self.ty(id))),
            ExprKind::Local(local) => Some(self.read_local(*local)),
            ExprKind::Function(function, type_args) => one(self.function_value(*function, type_args)),
            ExprKind::Closure(closure) => one(self.closure(id, closure)),
            ExprKind::Call { function, type_args, args } => self.call(*function, type_args, args),
            ExprKind::CallValue { callee, args } => self.call_value(id, *callee, args),
            ExprKind::Struct(fields) => self.struct_literal(id, fields),
            ExprKind::Variant { index, payload } => self.variant(id, *index, payload),
            ExprKind::Array(elements) => self.array_literal(id, elements),
            ExprKind::Repeat { length, element } => self.repeat(id, *length, *element),
            ExprKind::Concat(parts) => self.concat(parts),
            ExprKind::Wrap(operand)
            | ExprKind::Unwrap(operand)
            | ExprKind::Negate(operand)
            | ExprKind::Not(operand)
            | ExprKind::Cast(operand)
            | ExprKind::Throw(operand)
            | ExprKind::Return(operand)
            | ExprKind::Field { object: operand, .. }
            | ExprKind::Let { value: operand, .. }
            | ExprKind::SetLocal { value: operand, .. } => {
                let value = self.expr(*operand)?;
                self.apply(id, *operand, value)
            }
            ExprKind::Index { array, index } => self.element(*array, *index, None),
            ExprKind::SetIndex { array, index, value } => self.element(*array, *index, Some(*value)),
            ExprKind::SetField { object, index, value } => self.set_field(*object, *index, *value),
            ExprKind::Arithmetic { first, rest } => self.arithmetic(*first, rest),
            ExprKind::Compare { op, operands, left, right } => self.comparison(*op, operands, *left, *right),
            ExprKind::And(_) | ExprKind::Or(_) => self.logical(id),
            ExprKind::Block { statements, tail } => self.block(statements, *tail),
            ExprKind::If { branches, otherwise } => self.if_chain(id, branches, *otherwise),
            ExprKind::Match { scrutinee, arms } => self.match_arms(id, *scrutinee, arms),
            ExprKind::While { condition, body } => self.uncounted_loop(id, Some(*condition), *body),
            ExprKind::Loop(body) => self.uncounted_loop(id, None, *body),
            ExprKind::ForRange { local, start, end, inclusive, body } => {
                self.for_range(*local, *start, *end, *inclusive, *body)
            }
            ExprKind::ForEach { key, value, collection, body } => self.for_each(*key, *value, *collection, *body),
            ExprKind::Break => self.b.leave_loop(true),
            ExprKind::Continue => self.b.leave_loop(false),
            ExprKind::Try { body, error, handler } => self.try_catch(id, *body, *error, *handler),
            ExprKind::Lock { object, body } => self.lock(*object, *body),
        }
    }

    /// Finishes an expression whose one operand has been evaluated.
    fn apply(&mut self, id: ExprId, operand: ExprId, value: Val) -> Option<Val> {
        let ty = self.ty(operand);
        match self.body.exprs[id].kind {
            ExprKind::Wrap(_) => Some(self.b.wrap(value, &ty)),
            ExprKind::Unwrap(_) => {
                let present = self.b.is_present(&value);
                self.b.check(present, Fault::UnwrappedNil)?;
                Some(self.b.unwrap_present(value, &ty))
            }
            ExprKind::Negate(_) => one(self.b.unary(Unary::Neg, value[0])),
            ExprKind::Not(_) => one(self.b.unary(Unary::Not, value[0])),
            ExprKind::Cast(_) => match ty {
                _ if ty == self.ty(id) => Some(value),
                Type::Int => one(self.b.unary(Unary::IntToFloat, value[0])),
                Type::Float => one(self.b.unary(Unary::FloatToInt, value[0])),
                _ => one(self.b.unary(Unary::BoolToInt, value[0])),
            },
            ExprKind::Throw(_) if ty == Type::Str => self.b.throw(Fault::Message(value[0])),
            ExprKind::Throw(_) => self.b.throw(Fault::Error(value[0])),
            ExprKind::Return(_) => self.b.leave_function(value),
            ExprKind::Field { index, .. } => {
                let records = self.b.load.records(&ty);
                Some(self.b.read(&records[0], value[0], index as usize))
            }
            ExprKind::Let { local, .. } => {
                self.declare(local, value);
                Some(Val::new())
            }
            ExprKind::SetLocal { local, .. } => {
                self.write_local(local, value);
                Some(Val::new())
            }
            _ => unreachable!("it has one operand"),
        }
    }

    /// If so, the builder's variable is the cell.
    pub fn is_in_cell(&self, local: LocalId) -> bool {
        self.assignments.is_in_cell(local)
    }

    pub fn declare(&mut self, local: LocalId, mut value: Val) {
        if self.is_in_cell(local) {
            let cell = self.b.load.cell(&self.local_type(local));
            value = smallvec![self.b.make(&cell, &[value])];
        }
        self.b.declare(local, self.local_name(local), value);
    }

    fn read_local(&mut self, local: LocalId) -> Val {
        let value = self.b.variable(local);
        if !self.is_in_cell(local) {
            return value;
        }
        let cell = self.b.load.cell(&self.local_type(local));
        self.b.read(&cell, value[0], 0)
    }

    fn write_local(&mut self, local: LocalId, value: Val) {
        if !self.is_in_cell(local) {
            return self.b.assign(local, value);
        }
        let cell = self.b.load.cell(&self.local_type(local));
        self.b.write(&cell, self.b.variable(local)[0], 0, &value);
    }

    fn block(&mut self, statements: &[ExprId], tail: Option<ExprId>) -> Option<Val> {
        for &statement in statements {
            self.expr(statement)?;
        }
        match tail {
            Some(tail) => self.expr(tail),
            None => Some(Val::new()),
        }
    }

    fn struct_literal(&mut self, id: ExprId, fields: &[(u32, ExprId)]) -> Option<Val> {
        let mut members = vec![Val::new(); fields.len()];
        for &(index, value) in fields {
            members[index as usize] = self.expr(value)?;
        }
        let records = self.b.load.records(&self.ty(id));
        one(self.b.make(&records[0], &members))
    }

    fn variant(&mut self, id: ExprId, index: u32, payload: &[ExprId]) -> Option<Val> {
        let members = self.each(payload)?;
        let records = self.b.load.records(&self.ty(id));
        one(self.b.make(&records[index as usize], &members))
    }

    fn set_field(&mut self, object: ExprId, index: u32, value: ExprId) -> Option<Val> {
        let (reference, value) = (self.single(object)?, self.expr(value)?);
        let records = self.b.load.records(&self.ty(object));
        self.b.write(&records[0], reference, index as usize, &value);
        Some(Val::new())
    }

    /// Reads an array's element, or writes `value` to it.
    fn element(&mut self, array: ExprId, index: ExprId, value: Option<ExprId>) -> Option<Val> {
        let (reference, index) = (self.single(array)?, self.single(index)?);
        let value = match value {
            Some(value) => Some(self.expr(value)?),
            None => None,
        };
        let ty = self.ty(array);
        self.b.check_bounds(reference, index)?;
        let Some(value) = value else { return Some(self.b.get(inner(&ty), reference, index)) };
        self.b.set(inner(&ty), reference, index, &value);
        Some(Val::new())
    }

    fn array_literal(&mut self, id: ExprId, elements: &[ExprId]) -> Option<Val> {
        let early = if elements.len() <= SHORT_LITERAL { self.each(elements)? } else { Vec::new() };
        let ty = self.ty(id);
        let length = self.b.int(elements.len() as i64);
        let array = self.b.new_array(inner(&ty), length)?;
        let mut early = early.into_iter();
        for (index, &element) in (0..).zip(elements) {
            let value = early.next().or_else(|| self.expr(element))?;
            let index = self.b.int(index);
            self.b.set(inner(&ty), array, index, &value);
        }
        one(array)
    }

    /// Whether an array's slot is all zero bits when it holds this expression.
    pub fn is_zero_bits(&self, expr: ExprId) -> bool {
        match self.body.exprs[expr].kind {
            ExprKind::Constant(Constant::Float(x)) => x.to_bits() == 0,
            ExprKind::Constant(Constant::Int(0) | Constant::Bool(false)) | ExprKind::Nil | ExprKind::Unit => true,
            _ => false,
        }
    }

    fn concat(&mut self, parts: &[Part]) -> Option<Val> {
        // Each part on one level stands for a full call on the level below.
        let mut levels: Vec<Vec<Value>> = Vec::new();
        for part in parts {
            // A later part may change this one's value, so it is printed now.
            let value = self.expr(part.value)?;
            let mut piece = self.b.concat_part(value, &self.ty(part.value), part.decimals)?;
            for level in 0.. {
                levels.resize(levels.len().max(level + 1), Vec::new());
                levels[level].push(piece);
                if levels[level].len() < PARTS_AT_ONCE {
                    break;
                }
                piece = self.b.concat(&std::mem::take(&mut levels[level]));
            }
        }
        levels.reverse();
        one(self.b.concat(&levels.concat()))
    }

    fn arithmetic(&mut self, first: ExprId, rest: &[Operation]) -> Option<Val> {
        let mut result = self.single(first)?;
        for operation in rest {
            let operand = self.single(operation.operand)?;
            self.b.span = operation.span;
            result = self.b.arithmetic(operation.op, result, operand)?;
        }
        one(result)
    }

    fn comparison(&mut self, op: CompareOp, operands: &Type, left: ExprId, right: ExprId) -> Option<Val> {
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        one(self.b.comparison(op, &self.concrete(operands), left, right)?)
    }
}

impl Builder<'_, '_> {
    fn arithmetic(&mut self, op: ArithmeticOp, a: Value, b: Value) -> Option<Value> {
        let op = Binary::from(op);
        match (op, self.ty(a)) {
            (Binary::Div | Binary::Rem, Ty::Int) => self.divide(op, a, b),
            (Binary::Rem, _) => Some(self.call_prelude("_fmod", &[], &[a, b])?[0]),
            _ => Some(self.binary(op, a, b)),
        }
    }

    fn comparison(&mut self, op: CompareOp, ty: &Type, left: Val, right: Val) -> Option<Value> {
        let (a, b, strict) = match op {
            CompareOp::Eq | CompareOp::Ne => return self.equality(op == CompareOp::Eq, ty, left, right),
            CompareOp::Lt | CompareOp::Le => (left[0], right[0], op == CompareOp::Lt),
            CompareOp::Gt | CompareOp::Ge => (right[0], left[0], op == CompareOp::Gt),
        };
        Some(match (ty, strict) {
            (Type::Str, true) => self.call_prelude("_str_less", &[], &[a, b])?[0],
            (Type::Str, false) => {
                let greater = self.call_prelude("_str_less", &[], &[b, a])?[0];
                self.unary(Unary::Not, greater)
            }
            (_, true) => self.compare(Compare::Lt, a, b),
            (_, false) => self.compare(Compare::Le, a, b),
        })
    }
}

pub(super) fn one(value: Value) -> Option<Val> {
    Some(smallvec![value])
}
