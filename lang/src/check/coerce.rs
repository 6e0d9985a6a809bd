//! Fits a value to the type that its place wants, and finds the common type of several values.
//!
//! The only conversion is from `T` to `T?`, and only at the outside of a type.

use super::checker::{Checker, Value};
use crate::source::Span;
use crate::syntax::ast;
use crate::typed::{Expr, ExprId, ExprKind, FnId, LocalId, Type};

/// What an expression's place says about its type.
#[derive(Clone, Copy)]
pub enum Want<'t> {
    Any,
    /// Probably this type, give or take optionals. The caller checks.
    Like(&'t Type),
    /// This type. It is passed down to branches, so that an error points at the one that is wrong.
    Exactly(&'t Type, Why),
    /// The value is dropped, so branches need not agree.
    Nothing,
}

impl<'t> Want<'t> {
    pub fn ty(self) -> Option<&'t Type> {
        match self {
            Want::Like(ty) | Want::Exactly(ty, _) => Some(ty),
            Want::Any | Want::Nothing => None,
        }
    }
}

/// Why a type is wanted, for the error if it is not there.
#[derive(Clone, Copy)]
pub enum Why {
    /// With the declared result type, if there is one.
    Result(Option<Span>),
    Annotation(Span),
    Argument(FnId),
    /// With the field's or variant's declaration.
    Member(Span),
    Assigned(LocalId),
    /// With a branch, element or operand that has the wanted type.
    Sibling(Span),
    NoElse,
    /// With what the value is, as in "a condition".
    Role(&'static str),
    Other,
}

impl<'s> Checker<'_, 's> {
    /// Checks `expr` and converts it to `ty`.
    pub fn expect(&mut self, expr: &ast::Expr<'s>, ty: &Type, why: Why) -> ExprId {
        let id = self.check(expr, Want::Exactly(ty, why));
        self.coerce(Value { id, span: blamed(expr) }, ty, why);
        id
    }

    pub fn value(&mut self, expr: &ast::Expr<'s>, want: Want<'_>) -> Value {
        Value { id: self.check(expr, want), span: blamed(expr) }
    }

    /// The wanted type without its optionals, which is what a literal or closure is to be.
    pub fn wanted_core(&self, want: Want<'_>) -> Option<Type> {
        want.ty().map(|ty| self.table.core(ty).0.clone())
    }

    /// Whether enough of `ty` is known that each branch can be converted to it on its own.
    pub fn is_settled(&self, ty: &Type) -> bool {
        !matches!(self.table.core(ty).0, Type::Var(_))
    }

    /// Converts `value` to `ty`, in place, or reports that it cannot be.
    pub fn coerce(&mut self, value: Value, ty: &Type, why: Why) {
        if matches!((self.type_of(value.id), self.table.shallow(ty)), (Type::Var(_), Type::Optional(_))) {
            self.postponed.push((value, ty.clone(), why));
        } else {
            self.coerce_now(value, ty, why);
        }
    }

    fn coerce_now(&mut self, value: Value, ty: &Type, why: Why) {
        let found = self.type_of(value.id);
        if found == Type::Never {
            return;
        }
        let missing = match self.table.core(&found) {
            (Type::Var(_) | Type::Error, _) => 0,
            (_, layers) => self.table.core(ty).1.saturating_sub(layers),
        };
        let inner = self.table.peel(ty, missing).0.clone();
        if !self.table.unify(&found, &inner) {
            return self.mismatch(value, ty, why);
        }
        for _ in 0..missing {
            let Expr { ty, span, .. } = &self.exprs[value.id];
            let moved = self.exprs.next_idx();
            let wrapped = Expr { kind: ExprKind::Wrap(moved), ty: Type::optional(ty.clone()), span: *span };
            let inner = std::mem::replace(&mut self.exprs[value.id], wrapped);
            self.exprs.push(inner);
        }
    }

    /// Makes the postponed conversions whose source is now known. To `guess` is to take the others to need none.
    pub fn settle_conversions(&mut self, guess: bool) {
        for (value, ty, why) in std::mem::take(&mut self.postponed) {
            if guess { self.coerce_now(value, &ty, why) } else { self.coerce(value, &ty, why) }
        }
    }

    /// Converts `values` to one type: that with the most layers of optional, among theirs and `floor`.
    pub fn join(&mut self, values: &[Value], floor: Option<&Type>) -> Type {
        let finishing = || values.iter().filter(|value| !self.diverges(value.id));
        let layers = |ty: &Type| self.table.core(ty).1;
        let Some(widest) = finishing().rev().max_by_key(|value| layers(&self.exprs[value.id].ty)) else {
            return Type::Never;
        };
        let model = finishing().find(|value| self.is_settled(&self.exprs[value.id].ty)).unwrap_or(widest).span;
        let mut ty = self.type_of(widest.id);
        if let Some(floor) = floor.filter(|floor| layers(floor) > layers(&ty)) {
            ty = floor.clone();
        }
        let errors = self.errors.len();
        for &value in values {
            self.coerce(value, &ty, Why::Sibling(model));
            // The odd one out may be the first, and then all the others would be reported.
            if self.errors.len() > errors {
                return Type::Error;
            }
        }
        if values.iter().any(|value| self.type_of(value.id) == Type::Error) { Type::Error } else { ty }
    }
}

/// Where the value of `expr` is written: for a block, its tail.
fn blamed(mut expr: &ast::Expr<'_>) -> Span {
    while let ast::ExprKind::Block(_, Some(tail)) = &expr.kind {
        expr = tail;
    }
    expr.span
}

/// The branches of an `if`, `match`, `try` or `??`, or the elements of an array, as they are checked one by one.
pub struct Branches<'t> {
    want: Want<'t>,
    values: Vec<Value>,
    /// The type of the first branch that had a telling one.
    model: Option<Type>,
}

impl<'t> Branches<'t> {
    pub fn new(checker: &Checker<'_, '_>, want: Want<'t>) -> Self {
        let want = match want {
            Want::Exactly(ty, _) if !checker.is_settled(ty) => Want::Like(ty),
            want => want,
        };
        Self { want, values: Vec::new(), model: None }
    }

    pub fn check<'s>(&mut self, checker: &mut Checker<'_, 's>, expr: &ast::Expr<'s>) -> ExprId {
        let want = match (self.want, &self.model) {
            (Want::Any | Want::Like(_), Some(model)) => Want::Like(model),
            (want, _) => want,
        };
        let value = checker.value(expr, want);
        self.add(checker, value)
    }

    pub fn add(&mut self, checker: &mut Checker<'_, '_>, mut value: Value) -> ExprId {
        let ty = checker.type_of(value.id);
        match self.want {
            Want::Exactly(ty, why) => checker.coerce(value, ty, why),
            Want::Nothing if !matches!(ty, Type::Unit | Type::Never | Type::Error) => {
                let dropped = ExprKind::Block { statements: vec![value.id], tail: None };
                value.id = checker.push(dropped, Type::Unit, value.span);
            }
            _ if self.model.is_none() && ty != Type::Never && checker.is_settled(&ty) => self.model = Some(ty),
            _ => {}
        }
        self.values.push(value);
        value.id
    }

    /// The type that all the branches now have.
    pub fn finish(self, checker: &mut Checker<'_, '_>) -> Type {
        self.finish_at_least(checker, None)
    }

    /// Likewise, with at least the optionals of `floor`.
    pub fn finish_at_least(self, checker: &mut Checker<'_, '_>, floor: Option<&Type>) -> Type {
        match self.want {
            _ if self.values.iter().all(|value| checker.diverges(value.id)) => Type::Never,
            Want::Exactly(ty, _) => ty.clone(),
            Want::Nothing if self.values.iter().any(|value| checker.type_of(value.id) == Type::Error) => Type::Error,
            Want::Nothing => Type::Unit,
            Want::Any | Want::Like(_) => checker.join(&self.values, floor),
        }
    }
}
