//! Blocks, branches, loops and the ways out of them.

use super::checker::{Binder, Checker, Value};
use super::coerce::{Branches, Want, Why};
use crate::diagnostics::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::{self, Name, Statement};
use crate::typed::{AdtKind, Condition, ExprId, ExprKind, Type};

type Branch<'s> = (ast::Condition<'s>, ast::Expr<'s>);

impl<'s> Checker<'_, 's> {
    pub fn block(
        &mut self,
        written: &[Statement<'s>],
        tail: Option<&ast::Expr<'s>>,
        want: Want<'_>,
        span: Span,
    ) -> ExprId {
        self.scoped(|checker| {
            let mut statements = Vec::with_capacity(written.len() + 1);
            // What the block is if it has no tail.
            let mut ty = Type::Unit;
            for statement in written {
                let (id, value, expr) = checker.statement(statement);
                if checker.diverges(value) {
                    ty = Type::Never;
                } else if matches!(expr.kind, ast::ExprKind::Error) && ty == Type::Unit {
                    ty = Type::Error;
                }
                statements.push(id);
            }
            let mut tail = tail.map(|tail| checker.check(tail, want));
            let dropped = matches!(want, Want::Nothing);
            match (tail.map(|tail| checker.type_of(tail)), statements.last()) {
                (Some(last), _) if !dropped || matches!(last, Type::Never | Type::Error) => ty = last,
                (Some(_), _) => statements.extend(tail.take()),
                (None, Some(&last)) if checker.type_of(last) == Type::Error => ty = Type::Error,
                (None, _) => {}
            }
            checker.push(ExprKind::Block { statements, tail }, ty, span)
        })
    }

    /// Gives the statement, the value in it, and that value's syntax.
    fn statement<'a>(&mut self, statement: &'a Statement<'s>) -> (ExprId, ExprId, &'a ast::Expr<'s>) {
        match statement {
            Statement::Expr { value, .. } => {
                let id = self.check(value, Want::Nothing);
                (id, id, value)
            }
            Statement::Let { mutable, name, ty, value: written } => {
                let (value, ty) = match ty {
                    Some(annotation) => {
                        let ty = self.resolve_type(annotation);
                        (self.expect(written, &ty, Why::Annotation(annotation.span)), ty)
                    }
                    None => {
                        let value = self.check(written, Want::Any);
                        (value, self.value_type(value))
                    }
                };
                let local = self.declare(*name, ty, if *mutable { Binder::Var } else { Binder::Let });
                (self.push(ExprKind::Let { local, value }, Type::Unit, name.span), value, written)
            }
        }
    }

    /// Declares the name after `let`, if there is one, in the current scope.
    fn condition(&mut self, condition: &ast::Condition<'s>, keyword: &str) -> Condition {
        let Some(name) = condition.binding else {
            return Condition::Bool(self.expect(&condition.value, &Type::Bool, Why::Role("a condition")));
        };
        let optional = self.value(&condition.value, Want::Any);
        let inner = self.inside_optional(optional, keyword);
        Condition::Let { local: self.declare(name, inner, Binder::Pattern), optional: optional.id }
    }

    fn branches(&mut self, written: &[Branch<'s>], values: &mut Branches<'_>) -> Vec<(Condition, ExprId)> {
        let branch = |(condition, body): &Branch<'s>| {
            self.scoped(|checker| (checker.condition(condition, "`if let`"), values.check(checker, body)))
        };
        written.iter().map(branch).collect()
    }

    pub fn if_else(&mut self, written: &[Branch<'s>], otherwise: &ast::Expr<'s>, want: Want<'_>, span: Span) -> ExprId {
        let mut values = Branches::new(self, want);
        let branches = self.branches(written, &mut values);
        let otherwise = Some(values.check(self, otherwise));
        let ty = values.finish(self);
        self.push(ExprKind::If { branches, otherwise }, ty, span)
    }

    pub fn if_alone(&mut self, written: &[Branch<'s>], want: Want<'_>, span: Span) -> ExprId {
        let needed = match want {
            Want::Exactly(ty, why) if !matches!(self.table.core(ty).0, Type::Unit | Type::Var(_)) => Some((ty, why)),
            _ => None,
        };
        let dropped = needed.is_some() || matches!(want, Want::Nothing);
        let mut values =
            Branches::new(self, if dropped { Want::Nothing } else { Want::Exactly(&Type::Unit, Why::NoElse) });
        let branches = self.branches(written, &mut values);
        match needed {
            Some((ty, _)) if self.has_error(ty) => return self.poison(span),
            Some((ty, why)) => return self.missing_else(ty, why, span),
            None if dropped => {
                written.iter().zip(&branches).for_each(|((_, body), (_, id))| self.lost_value(body, *id))
            }
            None => {}
        }
        self.push(ExprKind::If { branches, otherwise: None }, Type::Unit, span)
    }

    #[cold]
    fn missing_else(&mut self, ty: &Type, why: Why, span: Span) -> ExprId {
        let message = format!("this `if` must give {}, but has no `else`", self.show(ty));
        let mut error = Diagnostic::new("missing-else", span, message).label("no value when the condition is false");
        if let Why::Result(Some(cause)) | Why::Annotation(cause) = why {
            error = error.related(cause, "expected because of this");
        }
        self.fail(error.help("add an `else`, or give a value after the `if`"))
    }

    /// Reports `if c { 1 }` in the middle of a block, where a `return` was surely meant.
    fn lost_value(&mut self, written: &ast::Expr<'s>, block: ExprId) {
        use ast::ExprKind::*;
        if let Block(_, Some(tail)) = &written.kind
            && matches!(tail.kind, Literal(_) | Nil | Name(_) | Path(_) | Negate(_) | Binary(..) | Interpolated(_))
            && let ExprKind::Block { statements, tail: None } = &self.exprs[block].kind
            && statements.last().is_some_and(|&last| self.type_of(last) != Type::Unit)
        {
            let error = Diagnostic::new("unused-value", tail.span, "this value goes nowhere");
            self.report(
                error.help("only the last expression of a function is its result; to leave early, write `return`"),
            );
        }
    }

    /// Gives the body, and whether it has a `break`.
    fn loop_body(&mut self, body: &ast::Expr<'s>) -> (ExprId, bool) {
        self.frame().loops.push(false);
        let body = self.check(body, Want::Nothing);
        (body, self.frame().loops.pop() == Some(true))
    }

    pub fn while_loop(&mut self, condition: &ast::Condition<'s>, body: &ast::Expr<'s>, span: Span) -> ExprId {
        let kind = self.scoped(|checker| {
            let condition = checker.condition(condition, "`while let`");
            ExprKind::While { condition, body: checker.loop_body(body).0 }
        });
        self.push(kind, Type::Unit, span)
    }

    pub fn endless_loop(&mut self, body: &ast::Expr<'s>, span: Span) -> ExprId {
        let (body, breaks) = self.loop_body(body);
        self.push(ExprKind::Loop(body), if breaks { Type::Unit } else { Type::Never }, span)
    }

    pub fn for_loop(&mut self, written: &ast::For<'s>, span: Span) -> ExprId {
        let kind = self.scoped(|checker| match &written.end {
            Some((end, inclusive)) => {
                let [start, end] =
                    [&written.source, end].map(|end| checker.expect(end, &Type::Int, Why::Role("a bound")));
                if let Some(key) = written.key {
                    checker.report(Diagnostic::new("loop-variables", key.span, "a range gives one variable, not two"));
                    checker.declare(key, Type::Int, Binder::Loop);
                }
                let local = checker.declare(written.value, Type::Int, Binder::Loop);
                ExprKind::ForRange {
                    local,
                    start,
                    end,
                    inclusive: *inclusive,
                    body: checker.loop_body(&written.body).0,
                }
            }
            None => {
                let collection = checker.value(&written.source, Want::Any);
                let (key_type, value_type) = checker.entry_types(collection, written);
                let key = written.key.map(|key| checker.declare(key, key_type, Binder::Loop));
                let value = checker.declare(written.value, value_type, Binder::Loop);
                ExprKind::ForEach { key, value, collection: collection.id, body: checker.loop_body(&written.body).0 }
            }
        });
        self.push(kind, Type::Unit, span)
    }

    fn entry_types(&mut self, collection: Value, written: &ast::For<'s>) -> (Type, Type) {
        let error = match self.object_type(collection) {
            Type::Array(element) => return (Type::Int, Type::clone(&element)),
            Type::Adt(id, args) if self.is_prelude_type(id, "List") => return (Type::Int, args[0].clone()),
            Type::Adt(id, args) if self.is_prelude_type(id, "Map") => {
                if written.key.is_some() {
                    return (args[0].clone(), args[1].clone());
                }
                Diagnostic::new("loop-variables", written.value.span, "a loop over a `Map` has two variables")
                    .help("write `for key, value in map`, or loop over `map.keys()`")
            }
            Type::Var(_) => return (self.table.fresh(), self.table.fresh()),
            Type::Error => return (Type::Error, Type::Error),
            ty => {
                let x = self.quote(collection.span);
                let help = match ty {
                    Type::Str => format!("loop over `{x}.chars()`"),
                    Type::Int => format!("to count, write `0..{x}`"),
                    Type::Optional(_) => self.unwrap_help(collection.span),
                    Type::Adt(id, _) if self.is_prelude_type(id, "Channel") => {
                        format!("write `while let x = {x}.recv()`")
                    }
                    _ => "`for` takes a range, an array, a `List` or a `Map`".into(),
                };
                Diagnostic::new("not-iterable", collection.span, format!("cannot loop over {}", self.show(&ty)))
                    .help(help)
            }
        };
        self.report(error);
        (Type::Error, Type::Error)
    }

    pub fn jump(&mut self, is_break: bool, span: Span) -> ExprId {
        let Some(breaks) = self.frame().loops.last_mut() else {
            let in_closure = self.frames.iter().any(|frame| !frame.loops.is_empty());
            let error = Diagnostic::new("outside-loop", span, format!("`{}` is not inside a loop", self.text(span)));
            return self.fail(error.maybe_help(in_closure.then_some("a closure cannot leave a loop around it")));
        };
        *breaks |= is_break;
        self.push(if is_break { ExprKind::Break } else { ExprKind::Continue }, Type::Never, span)
    }

    pub fn return_value(&mut self, value: Option<&ast::Expr<'s>>, span: Span) -> ExprId {
        let unit = ast::Expr { kind: ast::ExprKind::Unit, span };
        let value = value.unwrap_or(&unit);
        let id = match self.frame().result.clone() {
            Some((ty, why)) => self.expect(value, &ty, why),
            None => {
                let value = self.value(value, Want::Any);
                self.frame().returned.push(value);
                value.id
            }
        };
        self.push(ExprKind::Return(id), Type::Never, span)
    }

    pub fn throw(&mut self, value: &ast::Expr<'s>, span: Span) -> ExprId {
        let value = self.value(value, Want::Any);
        if self.diverges(value.id) {
            return value.id;
        }
        match self.object_type(value) {
            Type::Str | Type::Error => {}
            unknown @ Type::Var(_) => self.guesses.push((unknown, Type::Str)),
            ty if ty == self.error_type() => {}
            ty => {
                let message = format!("`throw` takes `str` or `Error`, but this is {}", self.show(&ty));
                let help = format!("to print it, write \"{{{}}}\"", self.quote(value.span));
                self.report(Diagnostic::new("type-mismatch", value.span, message).label("expected `str`").help(help));
            }
        }
        self.push(ExprKind::Throw(value.id), Type::Never, span)
    }

    pub fn try_catch(
        &mut self,
        body: &ast::Expr<'s>,
        error: Name<'s>,
        handler: &ast::Expr<'s>,
        want: Want<'_>,
        span: Span,
    ) -> ExprId {
        let mut values = Branches::new(self, want);
        let body = values.check(self, body);
        let kind = self.scoped(|checker| {
            let error = checker.declare(error, checker.error_type(), Binder::Pattern);
            ExprKind::Try { body, error, handler: values.check(checker, handler) }
        });
        let ty = values.finish(self);
        self.push(kind, ty, span)
    }

    pub fn lock(&mut self, object: &ast::Expr<'s>, body: &ast::Expr<'s>, want: Want<'_>, span: Span) -> ExprId {
        let object = self.value(object, Want::Any);
        match self.object_type(object) {
            Type::Array(_) | Type::Var(_) | Type::Error => {}
            Type::Adt(id, _) if matches!(self.program.adts[id].kind, AdtKind::Struct(_)) => {}
            ty => {
                let help = match ty {
                    Type::Optional(_) => self.unwrap_help(object.span),
                    _ => "only a struct, an array or a collection has one; keep the value in a struct".into(),
                };
                let error = Diagnostic::new("not-lockable", object.span, format!("{} has no lock", self.show(&ty)));
                self.report(self.with_origin(error.help(help), object.id));
            }
        }
        let mut values = Branches::new(self, want);
        let body = values.check(self, body);
        let ty = values.finish(self);
        self.push(ExprKind::Lock { object: object.id, body }, ty, span)
    }
}
