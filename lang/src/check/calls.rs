//! Calls, and the arguments of anything that takes them.

use super::checker::{Checker, Value};
use super::coerce::{Want, Why};
use super::limits::{MAX_PARAMETERS, too_many};
use super::resolve::Target;
use super::suggest::plural;
use crate::diagnostics::Diagnostic;
use crate::source::Span;
use crate::syntax::ast;
use crate::typed::{ExprId, ExprKind, FnId, Type};

/// An argument, and the type of its parameter or field.
pub type Slot<'a, 's> = (&'a ast::Expr<'s>, Type, Why);

/// The written part of a call.
#[derive(Clone, Copy)]
pub struct Call<'a, 's> {
    pub args: &'a [ast::Expr<'s>],
    pub want: Want<'a>,
    pub span: Span,
}

impl<'s> Checker<'_, 's> {
    /// Checks the arguments of something that gives `result`. The order in which they teach us its type parameters is:
    /// the wanted result; arguments with a shape; those for a bare `T`, the most optional first; closures.
    pub fn arguments(&mut self, slots: &[Slot<'_, 's>], result: &Type, want: Want<'_>) -> Vec<ExprId> {
        let hint = self.anticipate(result, want);
        let is_closure = |expr: &ast::Expr<'_>| matches!(expr.kind, ast::ExprKind::Closure(_));
        let mut ids = vec![ExprId::from_raw(0); slots.len()];
        let mut bare = Vec::new();
        for (index, (expr, ty, why)) in slots.iter().enumerate().filter(|(_, slot)| !is_closure(slot.0)) {
            ids[index] = if matches!(self.table.shallow(ty), Type::Var(_)) {
                let value = self.value(expr, self.hinted(ty, hint.as_ref()).map_or(Want::Any, Want::Like));
                bare.push((value, ty, *why));
                value.id
            } else {
                self.expect(expr, ty, *why)
            };
        }
        bare.sort_by_key(|(value, ..)| std::cmp::Reverse(self.table.core(&self.exprs[value.id].ty).1));
        for (value, ty, why) in bare {
            self.coerce(value, ty, why);
        }
        for (index, (expr, ty, why)) in slots.iter().enumerate().filter(|(_, slot)| is_closure(slot.0)) {
            let value = self.value(expr, Want::Like(self.hinted(ty, hint.as_ref()).unwrap_or(ty)));
            self.coerce(value, ty, *why);
            ids[index] = value.id;
        }
        ids
    }

    /// Learns what `want` implies for `result`. Where that is a bare `T`, which might be converted afterwards, it
    /// implies nothing for sure, and we give the variable and its likely type.
    fn anticipate(&mut self, result: &Type, want: Want<'_>) -> Option<(Type, Type)> {
        let (core, layers) = self.table.core(result);
        let wanted = want.ty()?;
        if let Type::Var(_) = core {
            return Some((core.clone(), self.table.peel(wanted, layers).0.clone()));
        }
        if core.children().next().is_some() && self.is_settled(wanted) {
            let (core, wanted) = (core.clone(), self.table.core(wanted).0.clone());
            self.table.unify(&core, &wanted);
        }
        None
    }

    fn hinted<'t>(&self, ty: &Type, hint: Option<&'t (Type, Type)>) -> Option<&'t Type> {
        hint.filter(|(var, _)| matches!(self.table.shallow(ty), ty @ Type::Var(_) if ty == var))
            .map(|(_, likely)| likely)
    }

    /// Checks arguments that have no parameters, for the errors inside them. `context` is `Error` after an error.
    pub fn check_loosely<'a>(&mut self, args: impl IntoIterator<Item = &'a ast::Expr<'s>>, context: &Type)
    where
        's: 'a,
    {
        for arg in args {
            self.check(arg, Want::Like(context));
        }
    }

    /// Ends a call whose callee is an error, or if `stuck`, is not known yet.
    pub fn abandon(&mut self, call: Call<'_, 's>, stuck: bool) -> ExprId {
        self.check_loosely(call.args, if stuck { &Type::Unit } else { &Type::Error });
        if stuck { self.unknown_result(call.span) } else { self.poison(call.span) }
    }

    /// Checks a call's arguments against `params`, unless there are too few or too many.
    fn pass(&mut self, call: Call<'_, 's>, params: Vec<Type>, result: &Type, why: Why, callee: Span) -> Vec<ExprId> {
        if params.len() == call.args.len() {
            let slots: Vec<_> = call.args.iter().zip(params).map(|(arg, ty)| (arg, ty, why)).collect();
            return self.arguments(&slots, result, call.want);
        }
        let (name, declared) = match why {
            Why::Argument(id) => (self.program.function_name(id), Some(self.program.functions[id].span)),
            Why::Member(span) => (self.text(span).into(), Some(span)),
            _ => (self.quote(callee), None),
        };
        let message = format!("`{name}` takes {}, but is given {}", plural(params.len(), "argument"), call.args.len());
        let types: Vec<_> = params.iter().map(|ty| self.show(ty)).collect();
        let mut error = Diagnostic::new("argument-count", call.span, message);
        error = match (&*name, call.args.len()) {
            ("print" | "println" | "eprintln", 0) => error.help("for an empty line, write `println(\"\")`"),
            ("print" | "println" | "eprintln", _) => error.help("put the values in one string: \"{a} and {b}\""),
            _ if params.is_empty() => error,
            _ => error.label(format!("expected {}", types.join(", "))),
        };
        self.report(declared.into_iter().fold(error, |error, span| self.declared_here(error, span)));
        self.check_loosely(call.args, &Type::Error);
        self.table.unify(result, &Type::Error);
        Vec::new()
    }

    pub fn call_target(&mut self, target: Target, callee: Span, call: Call<'_, 's>) -> ExprId {
        match target {
            Target::Function(id, type_args) => self.call_function(id, type_args, None, call),
            Target::Variant(ty, index) => {
                let why = self.variant_span(&ty, index).map_or(Why::Other, Why::Member);
                let payload = self.pass(call, self.program.payload_types(&ty, index), &ty, why, callee);
                self.push(ExprKind::Variant { index, payload }, ty, call.span)
            }
            Target::Const(_) => {
                let id = self.target_value(target, callee);
                self.call_value(Value { id, span: callee }, call)
            }
            Target::Undecided => self.abandon(call, true),
            Target::Error => self.abandon(call, false),
        }
    }

    pub fn call_function(
        &mut self,
        id: FnId,
        types: Vec<Type>,
        receiver: Option<ExprId>,
        call: Call<'_, 's>,
    ) -> ExprId {
        let (function, signature) = (&self.program.functions[id], self.program.signature(id));
        if signature.result == Type::Error {
            return self.abandon(call, false);
        }
        let params = signature.params.iter().skip(usize::from(receiver.is_some()));
        let params = params.map(|param| param.substitute(&types)).collect();
        let result = if function.diverges { Type::Never } else { signature.result.substitute(&types) };
        let mut args = self.pass(call, params, &result, Why::Argument(id), call.span);
        args.splice(..0, receiver);
        let type_args = if types.is_empty() { Default::default() } else { types.into() };
        self.push(ExprKind::Call { function: id, type_args, args }, result, call.span)
    }

    pub fn call_value(&mut self, callee: Value, call: Call<'_, 's>) -> ExprId {
        let ty = self.value_type(callee.id);
        match self.known(&ty, callee.span) {
            Type::Fn(signature) if signature.params.len() > MAX_PARAMETERS => {
                self.fail(too_many(call.span, "parameters", MAX_PARAMETERS))
            }
            Type::Fn(signature) => {
                let why = Why::Role("this argument");
                let args = self.pass(call, signature.params.clone(), &signature.result, why, callee.span);
                self.push(ExprKind::CallValue { callee: callee.id, args }, signature.result.clone(), call.span)
            }
            Type::Var(_) => {
                // The next pass takes this guess only if nothing better has been learned by then.
                let params = call.args.iter().map(|arg| self.check(arg, Want::Any)).collect::<Vec<_>>();
                let params = params.into_iter().map(|arg| self.value_type(arg)).collect();
                let result = self.unknown_result(call.span);
                self.guesses.push((ty, Type::function(params, self.type_of(result))));
                result
            }
            Type::Error => self.abandon(call, false),
            ty => {
                let error =
                    Diagnostic::new("not-callable", callee.span, format!("{} is not a function", self.show(&ty)));
                let help = matches!(self.table.core(&ty).0, Type::Fn(_)).then(|| self.unwrap_help(callee.span));
                self.report(self.with_origin(error.label("cannot be called").maybe_help(help), callee.id));
                self.abandon(call, false)
            }
        }
    }

    pub fn variant_span(&self, ty: &Type, index: u32) -> Option<Span> {
        Some(self.program.variants(ty)?[index as usize].span)
    }
}
