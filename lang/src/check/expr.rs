//! Checks an expression: the dispatch, and the rules for names, literals and closures.

use rustc_hash::FxHashMap;

use super::checker::{Binder, Checker, Frame, Value};
use super::coerce::{Branches, Want, Why};
use super::limits::{MAX_FIELDS, MAX_PARAMETERS, too_many};
use super::names::ConstId;
use super::resolve::Target;
use super::suggest::{duplicate, listing};
use crate::diagnostics::Diagnostic;
use crate::source::Span;
use crate::stack::deeper;
use crate::syntax::ast::{self, ExprKind as Syntax, Name, Segment};
use crate::syntax::{MAX_NESTING, too_deep};
use crate::typed::{AdtKind, Closure, Constant, ExprId, ExprKind, Implementation, Part, Type};

/// The height of the typed tree. It is more than the parser counts, as `if` and its block are one level there.
const MAX_DEPTH: u32 = 3 * MAX_NESTING;

impl Constant {
    pub fn ty(&self) -> Type {
        match self {
            Constant::Int(_) => Type::Int,
            Constant::Float(_) => Type::Float,
            Constant::Bool(_) => Type::Bool,
            Constant::Str(_) => Type::Str,
        }
    }
}

impl<'s> Checker<'_, 's> {
    /// Gives the typed form of `expr`. It is the caller's job to convert it to what it wants.
    pub fn check(&mut self, expr: &ast::Expr<'s>, want: Want<'_>) -> ExprId {
        if self.depth >= MAX_DEPTH {
            self.report_once(too_deep(expr.span));
            return self.poison(expr.span);
        }
        self.depth += 1;
        let id = deeper(|| self.dispatch(expr, want));
        self.depth -= 1;
        id
    }

    fn dispatch(&mut self, expr: &ast::Expr<'s>, want: Want<'_>) -> ExprId {
        let span = expr.span;
        match &expr.kind {
            Syntax::Unit => self.push(ExprKind::Unit, Type::Unit, span),
            Syntax::Nil => self.nil(span),
            Syntax::Literal(value) => self.literal((*value).into(), span),
            Syntax::Interpolated(parts) => self.interpolated(parts, span),
            Syntax::Name(name) => self.name(*name),
            Syntax::Path(path) => self.path(path, span),
            Syntax::Struct(path, fields) => self.struct_literal(path, fields, want, span),
            Syntax::Array(elements) => self.array(elements, None, want, span),
            Syntax::Repeat { element, length } => self.array(std::slice::from_ref(*element), Some(length), want, span),
            Syntax::Closure(closure) => self.closure(closure, want, span),
            Syntax::Postfix(base, links) => self.postfix(base, links, want),
            Syntax::Negate(operand) => self.prefix(operand, true, span),
            Syntax::Not(operand) => self.prefix(operand, false, span),
            Syntax::Binary(first, rest) => self.binary(first, rest, want, span),
            Syntax::Assign { place, op, value } => self.assign(place, *op, value, span),
            Syntax::Block(statements, tail) => self.block(statements, *tail, want, span),
            Syntax::If(branches, Some(otherwise)) => self.if_else(branches, otherwise, want, span),
            Syntax::If(branches, None) => self.if_alone(branches, want, span),
            Syntax::Match(scrutinee, arms) => self.match_arms(scrutinee, arms, want, span),
            Syntax::While(condition, body) => self.while_loop(condition, body, span),
            Syntax::Loop(body) => self.endless_loop(body, span),
            Syntax::For(for_loop) => self.for_loop(for_loop, span),
            Syntax::Break => self.jump(true, span),
            Syntax::Continue => self.jump(false, span),
            Syntax::Return(value) => self.return_value(*value, span),
            Syntax::Throw(value) => self.throw(value, span),
            Syntax::Try { body, error, handler } => self.try_catch(body, *error, handler, want, span),
            Syntax::Lock { object, body } => self.lock(object, body, want, span),
            Syntax::Error => self.poison(span),
        }
    }

    fn literal(&mut self, value: Constant, span: Span) -> ExprId {
        let ty = value.ty();
        self.push(ExprKind::Constant(value), ty, span)
    }

    fn nil(&mut self, span: Span) -> ExprId {
        let ty = Type::optional(self.table.fresh());
        self.push(ExprKind::Nil, ty, span)
    }

    fn interpolated(&mut self, parts: &[(ast::Expr<'s>, Option<u32>)], span: Span) -> ExprId {
        let part = |(value, decimals): &(ast::Expr<'s>, Option<u32>)| {
            let value = match decimals {
                Some(_) => self.expect(value, &Type::Float, Why::Role("a value with `:.N`")),
                None => self.check(value, Want::Any),
            };
            Part { value, decimals: *decimals }
        };
        let parts = parts.iter().map(part).collect();
        self.push(ExprKind::Concat(parts), Type::Str, span)
    }

    fn name(&mut self, name: Name<'s>) -> ExprId {
        match self.use_local(name.text) {
            Some(local) => self.read(local, name.span),
            None => self.path(&[name.into()], name.span),
        }
    }

    fn path(&mut self, path: &[Segment<'s>], span: Span) -> ExprId {
        let target = self.resolve_value(path);
        self.target_value(target, span)
    }

    /// A function, variant or constant that is not being called.
    pub fn target_value(&mut self, target: Target, span: Span) -> ExprId {
        match target {
            Target::Function(id, type_args) => {
                let (function, signature) = (&self.program.functions[id], self.program.signature(id));
                let params = signature.params.iter().map(|param| param.substitute(&type_args)).collect();
                let result = signature.result.substitute(&type_args);
                let type_args = type_args.into();
                if matches!(function.implementation, Implementation::Source(_)) {
                    return self.push(ExprKind::Function(id, type_args), Type::function(params, result), span);
                }
                self.forwarding_closure(params, result, span, |args| ExprKind::Call { function: id, type_args, args })
            }
            Target::Variant(ty, index) => match self.program.payload_types(&ty, index) {
                params if params.is_empty() => self.push(ExprKind::Variant { index, payload: Vec::new() }, ty, span),
                params if params.len() > MAX_PARAMETERS => self.fail(too_many(span, "parameters", MAX_PARAMETERS)),
                params => self.forwarding_closure(params, ty, span, |payload| ExprKind::Variant { index, payload }),
            },
            Target::Const(id) => match self.constant(id, span) {
                Some(value) => self.literal(value, span),
                None => self.poison(span),
            },
            Target::Undecided => self.unknown_result(span),
            Target::Error => self.poison(span),
        }
    }

    pub fn constant(&mut self, id: ConstId, span: Span) -> Option<Constant> {
        let constant = &self.program.names.consts[id];
        if constant.value.is_none() && constant.ty != Type::Error {
            self.awaited.push((id, span));
        }
        constant.value.clone()
    }

    /// Stands for an expression that this pass is stuck on.
    pub fn unknown_result(&mut self, span: Span) -> ExprId {
        let ty = self.table.fresh();
        self.push(ExprKind::Unit, ty, span)
    }

    /// `|a, b| make(a, b)`, for something that can be called but has no body of its own.
    fn forwarding_closure(
        &mut self,
        types: Vec<Type>,
        result: Type,
        span: Span,
        make: impl FnOnce(Vec<ExprId>) -> ExprKind,
    ) -> ExprId {
        let params: Vec<_> =
            types.iter().map(|ty| self.new_local(span.after(), ty.clone(), Binder::Parameter)).collect();
        let args = params.iter().map(|&param| self.read(param, span)).collect();
        let body = self.push(make(args), result.clone(), span);
        let closure = Closure { params, captures: Vec::new(), body };
        self.push(ExprKind::Closure(Box::new(closure)), Type::function(types, result), span)
    }

    fn struct_literal(
        &mut self,
        path: &[Segment<'s>],
        given: &[(Name<'s>, ast::Expr<'s>)],
        want: Want<'_>,
        span: Span,
    ) -> ExprId {
        let head = path[0].name.span.to(path[path.len() - 1].name.span);
        let ty = self.path_type(path, true);
        let declared = match &ty {
            Type::Adt(id, args) if !self.view.is_barred_from(self.program.adts[*id].span.file) => {
                if let AdtKind::Struct(fields) = &self.program.adts[*id].kind {
                    Some((*id, fields, args))
                } else {
                    None
                }
            }
            _ => None,
        };
        let Some((adt, fields, type_args)) = declared else {
            if ty != Type::Error {
                let message = format!("{} cannot be made with a struct literal", self.show(&ty));
                self.report(Diagnostic::new("not-a-struct", head, message));
            }
            self.check_loosely(given.iter().map(|(_, value)| value), &Type::Error);
            return self.poison(span);
        };
        let mut seen = FxHashMap::default();
        let (mut indices, mut slots, mut all_known) = (Vec::new(), Vec::new(), true);
        for (name, value) in given {
            let Some(index) = self.view.member(adt, name.text) else {
                let unset = fields.iter().zip(0..).filter(|(_, index)| !seen.contains_key(index));
                let help = self.nearest(name.text, unset.map(|(field, _)| &*field.name));
                let help =
                    help.unwrap_or_else(|| format!("its fields are {}", listing(fields.iter().map(|f| &f.name))));
                let message = format!("{} has no field `{}`", self.show(&ty), name.text);
                self.report(Diagnostic::new("unknown-member", name.span, message).label("not found").help(help));
                self.check_loosely([value], &Type::Error);
                all_known = false;
                continue;
            };
            if let Some(first) = seen.insert(index, name.span) {
                self.report(duplicate("field", *name, first));
            }
            let field = &fields[index as usize];
            indices.push(index);
            slots.push((value, field.ty.substitute(type_args), Why::Member(field.span)));
        }
        if all_known && seen.len() < fields.len() {
            let missing = fields.iter().zip(0..).filter(|(_, index)| !seen.contains_key(index));
            let missing = listing(missing.map(|(field, _)| &field.name));
            let error = Diagnostic::new("missing-field", head, format!("this {} lacks {missing}", self.show(&ty)));
            self.report(error.label("every field needs a value"));
        }
        let values = self.arguments(&slots, &ty, want);
        self.push(ExprKind::Struct(indices.into_iter().zip(values).collect()), ty.clone(), span)
    }

    /// `[a, b]`, or with a `length` and one element, `[a; length]`.
    fn array(
        &mut self,
        elements: &[ast::Expr<'s>],
        length: Option<&ast::Expr<'s>>,
        want: Want<'_>,
        span: Span,
    ) -> ExprId {
        let length = length.map(|length| self.expect(length, &Type::Int, Why::Role("an array's length")));
        let wanted = match self.wanted_core(want) {
            Some(Type::Array(element)) => Type::clone(&element),
            Some(Type::Error) => Type::Error,
            _ => self.table.fresh(),
        };
        let why = match want {
            Want::Exactly(_, why @ Why::Annotation(_)) => why,
            _ => Why::Role("an element"),
        };
        let mut branches = Branches::new(self, Want::Exactly(&wanted, why));
        let ids: Vec<_> = elements.iter().map(|element| branches.check(self, element)).collect();
        let element = match branches.finish_at_least(self, Some(&wanted)) {
            Type::Never => wanted,
            element => element,
        };
        let kind = match length {
            Some(length) => ExprKind::Repeat { length, element: ids[0] },
            None => ExprKind::Array(ids),
        };
        self.push(kind, Type::array(element), span)
    }

    fn closure(&mut self, closure: &ast::Closure<'s>, want: Want<'_>, span: Span) -> ExprId {
        let (wanted, unknown) = match self.wanted_core(want) {
            Some(Type::Fn(wanted)) if wanted.params.len() == closure.params.len() => (Some(wanted), None),
            Some(Type::Error) => (None, Some(Type::Error)),
            _ => (None, None),
        };
        if closure.params.len() > MAX_PARAMETERS {
            return self.fail(too_many(span, "parameters", MAX_PARAMETERS));
        }
        let mut types = Vec::new();
        for (index, (_, annotation)) in closure.params.iter().enumerate() {
            types.push(match (annotation, &wanted) {
                (Some(annotation), _) => self.resolve_type(annotation),
                (None, Some(wanted)) => wanted.params[index].clone(),
                (None, None) => unknown.clone().unwrap_or_else(|| self.table.fresh()),
            });
        }
        let hint = wanted.map(|wanted| wanted.result.clone());
        let declared = match &closure.result {
            Some(annotation) => Some((self.resolve_type(annotation), Why::Result(Some(annotation.span)))),
            None => hint.clone().filter(|ty| self.is_settled(ty)).map(|ty| (ty, Why::Role("this closure's result"))),
        };
        self.frames.push(Frame::returning(declared.clone()));
        let (params, body) = self.scoped(|checker| {
            let params = checker.parameters(closure.params.iter().map(|(name, _)| *name).zip(types.clone()).collect());
            let body = match &declared {
                Some((ty, why)) => Value { id: checker.expect(&closure.body, ty, *why), span },
                None => checker.value(&closure.body, Want::Any),
            };
            (params, body)
        });
        let Frame { mut returned, captures, .. } = self.frames.pop().expect("the closure's frame was pushed");
        returned.push(body);
        let result = match declared.map_or_else(|| self.join(&returned, hint.as_ref()), |(ty, _)| ty) {
            Type::Never => self.table.fresh(),
            result => result,
        };
        if captures.len() > MAX_FIELDS {
            self.report_once(too_many(span, "captured variables", MAX_FIELDS));
        }
        let closure = Closure { params, captures, body: body.id };
        self.push(ExprKind::Closure(Box::new(closure)), Type::function(types, result), span)
    }
}
