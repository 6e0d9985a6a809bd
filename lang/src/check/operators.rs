//! Prefix and binary operators, and assignment.

use super::checker::{Binder, Checker, Value};
use super::coerce::{Branches, Want, Why};
use super::resolve::Target;
use crate::diagnostics::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::{self, Link, LinkKind, Name, Operator};
use crate::typed::{ArithmeticOp, CompareOp, Condition, ExprId, ExprKind, Operation, Part, Type};

/// A compound assignment's operator, or `None` for a plain `=`.
type Compound = Option<(ArithmeticOp, Span)>;

fn accepts(op: ArithmeticOp, ty: &Type) -> bool {
    use ArithmeticOp::*;
    match ty {
        Type::Int | Type::Var(_) | Type::Error => true,
        Type::Float => matches!(op, Add | Sub | Mul | Div | Rem),
        Type::Bool => matches!(op, And | Or | Xor),
        Type::Str => op == Add,
        _ => false,
    }
}

impl<'s> Checker<'_, 's> {
    pub fn prefix(&mut self, operand: &ast::Expr<'s>, negate: bool, span: Span) -> ExprId {
        let operand = self.value(operand, Want::Any);
        if self.diverges(operand.id) {
            return operand.id;
        }
        let ty = self.object_type(operand);
        let kind = match (&ty, negate) {
            (Type::Int | Type::Float | Type::Var(_) | Type::Error, true) => ExprKind::Negate(operand.id),
            (Type::Int | Type::Bool | Type::Var(_) | Type::Error, false) => ExprKind::Not(operand.id),
            _ => {
                return self.bad_operand(Span { end: span.start + 1, ..span }, if negate { "-" } else { "!" }, operand);
            }
        };
        self.push(kind, ty, span)
    }

    pub fn binary(&mut self, first: &ast::Expr<'s>, rest: &[ast::Operation<'s>], want: Want<'_>, span: Span) -> ExprId {
        let operands = || std::iter::once(first).chain(rest.iter().map(|operation| &operation.operand));
        match rest[0].op {
            Operator::Compare(op) => self.compare(first, op, &rest[0], span),
            Operator::Coalesce => self.coalesce(operands().take(rest.len()), &rest[rest.len() - 1].operand, want, span),
            Operator::And | Operator::Or => {
                let and = rest[0].op == Operator::And;
                let why = Why::Role(if and { "each side of `&&`" } else { "each side of `||`" });
                let operands = operands().map(|operand| self.expect(operand, &Type::Bool, why)).collect();
                self.push(if and { ExprKind::And(operands) } else { ExprKind::Or(operands) }, Type::Bool, span)
            }
            Operator::Arithmetic(_) => {
                let first = self.value(first, Want::Any);
                let steps = rest.iter().filter_map(|ast::Operation { op, span, operand }| match op {
                    Operator::Arithmetic(op) => Some((*op, *span, operand)),
                    _ => None,
                });
                self.arithmetic(first, steps, span)
            }
        }
    }

    fn arithmetic<'a>(
        &mut self,
        first: Value,
        steps: impl Iterator<Item = (ArithmeticOp, Span, &'a ast::Expr<'s>)>,
        span: Span,
    ) -> ExprId
    where
        's: 'a,
    {
        let mut ty = self.value_type(first.id);
        let (mut left, mut rest) = (first, Vec::with_capacity(steps.size_hint().1.unwrap_or(0)));
        for (op, span, operand) in steps {
            let right = self.value(operand, Want::Any);
            if !self.same_operands(&ty, left, span, right) || self.type_of(right.id) == Type::Error {
                ty = Type::Error;
            }
            rest.push(Operation { op, span, operand: right.id });
            left.span = left.span.to(operand.span);
        }
        let ty = self.known(&ty, span);
        if let Some(bad) = rest.iter().find(|operation| !accepts(operation.op, &ty)) {
            self.exprs[first.id].ty = ty;
            return self.bad_operand(bad.span, self.text(bad.span), first);
        }
        if ty == Type::Str {
            let values = std::iter::once(first.id).chain(rest.iter().map(|operation| operation.operand));
            return self.push(ExprKind::Concat(values.map(|value| Part { value, decimals: None }).collect()), ty, span);
        }
        self.push(ExprKind::Arithmetic { first: first.id, rest }, ty, span)
    }

    /// Makes `right` a `ty`, as `left` is, or reports that the operator at `op` cannot mix them.
    fn same_operands(&mut self, ty: &Type, left: Value, op: Span, right: Value) -> bool {
        let other = self.type_of(right.id);
        if other == Type::Never || self.table.unify(ty, &other) {
            return true;
        }
        let ty = self.table.shallow(ty);
        if !self.has_error(ty) && !self.has_error(&other) {
            let (a, b) = (self.show(ty), self.show_value(right.id));
            let help = match (ty, &other) {
                (Type::Optional(_), _) => Some(self.unwrap_help(left.span)),
                (_, Type::Optional(_)) => Some(self.unwrap_help(right.span)),
                (Type::Str, Type::Int) if self.text(op).starts_with('*') => Some("write `s.repeat(n)`".into()),
                (Type::Int, Type::Float) | (_, Type::Str) => self.remedy(left, ty, &other),
                _ => self.remedy(right, &other, ty),
            };
            let error = Diagnostic::new("type-mismatch", op, format!("`{}` cannot mix {a} and {b}", self.text(op)));
            self.report(error.related(left.span, a).related(right.span, b).maybe_help(help));
        }
        false
    }

    #[cold]
    fn bad_operand(&mut self, op: Span, symbol: &str, operand: Value) -> ExprId {
        let ty = self.type_of(operand.id);
        if self.has_error(&ty) {
            return self.poison(op);
        }
        let help = match ty {
            Type::Optional(_) if symbol == "!" => Some("to test an optional, compare it with `nil`".into()),
            Type::Optional(_) => Some(self.unwrap_help(operand.span)),
            Type::Param(_) => Some("a type parameter allows only `==`, `hash` and printing; pass a function".into()),
            Type::Float if symbol == "^" => Some("for a power, write `x.pow(y)`".into()),
            _ => None,
        };
        let error = Diagnostic::new("bad-operand", op, format!("`{symbol}` does not work on {}", self.show(&ty)));
        self.fail(error.related(operand.span, self.show(&ty)).maybe_help(help))
    }

    fn compare(&mut self, left: &ast::Expr<'s>, op: CompareOp, right: &ast::Operation<'s>, span: Span) -> ExprId {
        let (symbol, left) = (right.span, self.value(left, Want::Any));
        let mut operands = self.value_type(left.id);
        let right = self.value(&right.operand, Want::Like(&operands));
        let other = self.value_type(right.id);
        if matches!(op, CompareOp::Eq | CompareOp::Ne) {
            let cores = (self.table.core(&operands).0.clone(), self.table.core(&other).0.clone());
            if !self.table.could_unify(&cores.0, &cores.1) {
                self.same_operands(&operands, left, symbol, right);
            } else if !self.diverges(left.id) || !self.diverges(right.id) {
                operands = self.join(&[left, right], None);
            }
        } else if self.same_operands(&operands, left, symbol, right)
            && !matches!(self.known(&operands, span), Type::Int | Type::Float | Type::Str | Type::Var(_) | Type::Error)
        {
            self.bad_operand(symbol, self.text(symbol), if self.diverges(left.id) { right } else { left });
        }
        self.push(ExprKind::Compare { op, operands, left: left.id, right: right.id }, Type::Bool, span)
    }

    /// `a ?? b ?? c` is `if let x = a { x } else if let y = b { y } else { c }`.
    fn coalesce<'a>(
        &mut self,
        options: impl Iterator<Item = &'a ast::Expr<'s>>,
        fallback: &ast::Expr<'s>,
        want: Want<'_>,
        span: Span,
    ) -> ExprId
    where
        's: 'a,
    {
        let mut values = Branches::new(self, want.ty().map_or(Want::Any, Want::Like));
        let mut branches = Vec::new();
        for option in options {
            let optional = self.value(option, Want::Any);
            let inner = self.inside_optional(optional, "`??`");
            let local = self.new_local(option.span.after(), inner, Binder::Let);
            let id = self.read(local, option.span);
            branches
                .push((Condition::Let { local, optional: optional.id }, values.add(self, Value { id, ..optional })));
        }
        let otherwise = Some(values.check(self, fallback));
        let ty = values.finish(self);
        self.push(ExprKind::If { branches, otherwise }, ty, span)
    }

    pub fn assign(&mut self, place: &ast::Expr<'s>, op: Compound, value: &ast::Expr<'s>, span: Span) -> ExprId {
        // A compound assignment adds a block and an operator between us and the value.
        self.depth += 2;
        let id = match &place.kind {
            ast::ExprKind::Name(name) => self.assign_local(*name, op, value, span),
            ast::ExprKind::Postfix(base, links) => self.assign_through(base, links, op, value),
            ast::ExprKind::Error => None,
            _ => self.not_a_place(place.span),
        };
        self.depth -= 2;
        id.unwrap_or_else(|| {
            self.check_loosely([value], &Type::Error);
            self.incomplete = true;
            self.push(ExprKind::Unit, Type::Unit, span)
        })
    }

    fn not_a_place(&mut self, span: Span) -> Option<ExprId> {
        let error = Diagnostic::new("not-assignable", span, "this cannot be assigned to");
        self.report(error.help("assign to a `var`, a field or an element; to compare, write `==`"));
        None
    }

    /// The value to store in a place of type `ty`. For a compound assignment, `old` reads the place.
    fn stored(
        &mut self,
        (ty, why, place): (&Type, Why, Span),
        op: Compound,
        value: &ast::Expr<'s>,
        old: impl FnOnce(&mut Self) -> ExprId,
    ) -> ExprId {
        let Some((op, symbol)) = op else { return self.expect(value, ty, why) };
        let old = Value { id: old(self), span: place };
        self.arithmetic(old, std::iter::once((op, symbol, value)), place.to(value.span))
    }

    fn assign_local(&mut self, name: Name<'s>, op: Compound, value: &ast::Expr<'s>, span: Span) -> Option<ExprId> {
        let Name { text, span: place } = name;
        if text == "_" && op.is_none() {
            let statements = vec![self.check(value, Want::Any)];
            return Some(self.push(ExprKind::Block { statements, tail: None }, Type::Unit, span));
        }
        let Some(local) = self.use_local(text) else {
            if !matches!(self.resolve_value(&[name.into()]), Target::Error) {
                let error = Diagnostic::new("assign-fixed", place, format!("`{text}` is not a variable"));
                self.report(error.help("constants and functions never change, and there are no global variables"));
            } else if let Some(error) = self.errors.last_mut().filter(|error| error.span == place && op.is_none()) {
                error.help.push(format!("to declare it, write `let {text} = …` or `var {text} = …`"));
                self.declare(name, Type::Error, Binder::Var);
            }
            return None;
        };
        let copy = || format!("to change it, copy it first: `var {text} = {text};`");
        let fixed = match self.origins[local].0 {
            Binder::Var => None,
            Binder::Let => Some(("declared with `let`", format!("declare it with `var {text}`"))),
            Binder::Parameter => Some(("a parameter", copy())),
            Binder::Loop => Some(("a loop variable", "to step by hand, use a `var` and `while`".into())),
            Binder::Pattern => Some(("bound by a pattern", copy())),
        };
        if let Some((what, help)) = fixed {
            let error = Diagnostic::new("assign-fixed", place, format!("cannot assign to `{text}`, which is fixed"));
            self.report(error.label("assigned here").related(self.locals[local].name, what).help(help));
        }
        let ty = self.locals[local].ty.clone();
        let value = self.stored((&ty, Why::Assigned(local), place), op, value, |checker| checker.read(local, place));
        Some(self.push(ExprKind::SetLocal { local, value }, Type::Unit, span))
    }

    /// Assigns to the field or element at the end of a chain.
    fn assign_through(
        &mut self,
        base: &ast::Expr<'s>,
        links: &[Link<'s>],
        op: Compound,
        value: &ast::Expr<'s>,
    ) -> Option<ExprId> {
        let (Link { kind, span }, leading) = links.split_last()?;
        let (span, place) = (*span, base.span.to(*span));
        if !matches!(kind, LinkKind::Field(_) | LinkKind::Index(_)) {
            return self.not_a_place(place);
        }
        let id = self.postfix(base, leading, Want::Any);
        let object = Value { id, span: leading.last().map_or(base.span, |last| base.span.to(last.span)) };
        let mut statements = Vec::new();
        // Gives an operand twice, for the read and the write of a compound assignment, while evaluating it once.
        let mut share = |checker: &mut Self, id: ExprId| match op {
            None => (id, id),
            Some(_) => {
                let temporary = checker.keep(id, &mut statements);
                (checker.read(temporary, span), checker.read(temporary, span))
            }
        };
        let why = Why::Role("the assigned value");
        let store = match kind {
            LinkKind::Index(key) => {
                let indexed = self.indexed(object);
                let (read_array, array) = share(self, object.id);
                let key = self.key(key, &indexed);
                let (read_index, index) = share(self, key);
                let old = |checker: &mut Self| checker.element(&indexed, read_array, read_index, span);
                let value = self.stored((&indexed.element, why, place), op, value, old);
                match &indexed.collection {
                    Some(owner) => self.call_hidden(owner, "_set", vec![array, index, value], Type::Unit, span),
                    None => self.push(ExprKind::SetIndex { array, index, value }, Type::Unit, span),
                }
            }
            LinkKind::Field(name) => {
                let owner = self.object_type(object);
                if matches!(owner, Type::Adt(id, _) if self.view.is_barred_from(self.program.adts[id].span.file)) {
                    let message = format!("the fields of {} cannot be assigned", self.show(&owner));
                    self.report(Diagnostic::new("assign-fixed", place, message));
                    return None;
                }
                let (index, ty) = self.find_field(&owner, name.text).unwrap_or_else(|| {
                    let missing = self.field(object, *name);
                    (0, self.type_of(missing))
                });
                let (read, object) = share(self, object.id);
                let old = |checker: &mut Self| checker.push(ExprKind::Field { object: read, index }, ty.clone(), span);
                let value = self.stored((&ty, why, place), op, value, old);
                self.push(ExprKind::SetField { object, index, value }, Type::Unit, span)
            }
            _ => return None,
        };
        Some(self.sequence(statements, store, place))
    }
}
