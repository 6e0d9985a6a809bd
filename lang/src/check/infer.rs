//! Checks a whole body, again if need be, and fills in its types.
//!
//! Checking runs from top to bottom. Where it needs a type that only a later statement gives, as for `x.len()` in
//! `|x| x.len()`, it notes the place and goes on. If the type is known by the end, the body is checked again with
//! that lesson. Queueing the stuck expression instead would need a second, resumable form of every rule. Almost every
//! body takes one pass, and none takes more than `MAX_PASSES`.

use rustc_hash::{FxHashMap, FxHashSet};

use super::checker::{Binder, Checker, Frame};
use super::coerce::{Want, Why};
use super::exhaustive;
use super::history::Variable;
use crate::diagnostics::Diagnostic;
use crate::source::Span;
use crate::syntax::ast;
use crate::typed::{Body, Checked, ExprId, ExprKind, FnId, LocalId, Type, TypeArgs, type_too_large};

const MAX_PASSES: usize = 16;

#[derive(Default)]
pub struct Lessons {
    /// From earlier passes.
    learned: FxHashMap<Span, Type>,
    /// Where this pass needed to know more of a type.
    stuck: Vec<(Span, Type)>,
}

/// Checks `function`, whose syntax is given. One made of loose statements shows its last value instead of returning it,
/// and is given the `variables` that it inherits.
pub(super) fn check_function(
    program: &Checked,
    id: FnId,
    (syntax, body): (&ast::Function<'_>, &ast::Expr<'_>),
    variables: Option<&[Variable]>,
    errors: &mut Vec<Diagnostic>,
) -> Body {
    let function = &program.functions[id];
    let mut learned = FxHashMap::default();
    let mut passes = 0;
    loop {
        let mut checker = Checker::new(program, function.span.file, &function.generics, function.owner.as_ref());
        (checker.earlier_errors, checker.lessons.learned) = (errors.len(), learned);
        let result = if function.diverges { Type::Never } else { program.signature(id).result.clone() };
        let why = Why::Result(syntax.result.as_ref().map(|ty| ty.span));
        checker.frames.push(Frame::returning(Some((result.clone(), why))));
        let names = syntax.params.iter().map(|param| param.name);
        let params = checker.parameters(names.zip(program.signature(id).params.iter().cloned()).collect());
        checker.inherit(variables.unwrap_or(&[]));
        let root = if variables.is_some() { checker.printed(body) } else { checker.expect(body, &result, why) };
        passes += 1;
        if !checker.conclude() || passes == MAX_PASSES {
            if program.is_interactive && variables.is_some() {
                checker.require_known_variables(root);
            }
            return checker.finish(params, root, errors);
        }
        learned = checker.lessons.learned;
    }
}

impl<'s> Checker<'_, 's> {
    pub fn parameters(&mut self, params: Vec<(ast::Name<'s>, Type)>) -> Vec<LocalId> {
        let first = self.locals.next_idx();
        let declare = |(name, ty): (ast::Name<'s>, Type)| {
            if let Some(&earlier) = self.in_scope.get(name.text).filter(|&&earlier| earlier >= first) {
                self.report(super::suggest::duplicate("parameter", name, self.locals[earlier].name));
            }
            self.declare(name, ty, Binder::Parameter)
        };
        params.into_iter().map(declare).collect()
    }

    fn printed(&mut self, body: &ast::Expr<'s>) -> ExprId {
        let value = self.check(body, Want::Any);
        match (self.type_of(value), self.program.prelude_function("println")) {
            (Type::Unit | Type::Never, _) | (_, None) => value,
            (ty, Some(function)) => {
                let call = ExprKind::Call { function, type_args: [ty].into(), args: vec![value] };
                self.push(call, Type::Unit, body.span)
            }
        }
    }

    /// Applies what an earlier pass learned of `ty`, the type of the text at `place`.
    pub fn recall(&mut self, ty: &Type, place: Span) {
        if let Some(learned) = self.lessons.learned.get(&place) {
            let learned = self.table.import(learned);
            self.table.unify(ty, &learned);
        }
    }

    pub fn note_stuck(&mut self, ty: &Type, place: Span) {
        self.lessons.stuck.push((place, ty.clone()));
    }

    /// The outermost part of `ty`, for a rule that cannot go on without it. If that is still a `Var`, the pass is stuck.
    pub fn known(&mut self, ty: &Type, place: Span) -> Type {
        if let Type::Var(_) = self.table.shallow(ty) {
            self.recall(ty, place);
        }
        let ty = self.table.shallow(ty).clone();
        if let Type::Var(_) = ty {
            self.note_stuck(&ty, place);
        }
        ty
    }

    /// Ends a pass, and says whether another would know more.
    pub fn conclude(&mut self) -> bool {
        // Guesses come last, as what they teach may be wrong.
        self.settle_conversions(false);
        self.learn() || {
            for (unknown, guess) in std::mem::take(&mut self.guesses) {
                self.table.unify(&unknown, &guess);
            }
            self.settle_conversions(true);
            self.learn()
        }
    }

    fn learn(&mut self) -> bool {
        let mut progress = false;
        for (place, ty) in &self.lessons.stuck {
            let Some(ty) = self.table.resolve(ty, &Type::Var(0)) else { continue };
            if known_parts(&ty) > self.lessons.learned.get(place).map_or(0, known_parts) {
                self.lessons.learned.insert(*place, ty);
                progress = true;
            }
        }
        progress
    }

    /// Gives the body with every type filled in. A type that nothing determines, such as that of a lone `nil`, cannot
    /// matter, and becomes `()`.
    pub fn finish(mut self, params: Vec<LocalId>, root: ExprId, errors: &mut Vec<Diagnostic>) -> Body {
        if self.errors.is_empty() && !self.incomplete {
            self.report_unknown_types();
        }
        let mut too_large = None;
        let mut fill = |ty: &mut Type, span: Span| {
            if matches!(ty, Type::Var(_)) || ty.children().next().is_some() {
                *ty = self.table.resolve(ty, &Type::Unit).unwrap_or_else(|| {
                    too_large.get_or_insert(span);
                    Type::Error
                });
            }
        };
        for local in &mut self.locals {
            fill(&mut local.ty, local.name);
        }
        for expr in &mut self.exprs {
            fill(&mut expr.ty, expr.span);
            match &mut expr.kind {
                ExprKind::Compare { operands, .. } => fill(operands, expr.span),
                ExprKind::Call { type_args, .. } | ExprKind::Function(_, type_args) if !type_args.is_empty() => {
                    TypeArgs::make_mut(type_args).iter_mut().for_each(|arg| fill(arg, expr.span));
                }
                _ => {}
            }
        }
        // A type that is too large to walk is treated as an error, so one must be reported.
        if self.incomplete && errors.is_empty() && self.errors.is_empty() {
            too_large.get_or_insert(self.exprs[root].span);
        }
        if let Some(span) = too_large {
            self.report_once(type_too_large(span));
        }
        if self.lessons.stuck.is_empty() {
            for expr in &self.exprs {
                if let ExprKind::Match { scrutinee, arms } = &expr.kind {
                    errors.extend(exhaustive::check(self.program, &self.exprs[*scrutinee].ty, arms, expr.span));
                }
            }
        }
        errors.append(&mut self.errors);
        self.exprs.shrink_to_fit();
        Body { params, root, exprs: self.exprs, locals: self.locals }
    }

    /// Only the first place is reported, as the others may follow from it.
    fn report_unknown_types(&mut self) {
        let Some((place, ty)) = self.lessons.stuck.first() else { return };
        let mut unknown = FxHashSet::default();
        self.table.all(ty, |part| {
            unknown.extend(matches!(part, Type::Var(_)).then(|| part.clone()));
            true
        });
        let mut error = Diagnostic::new("cannot-infer", *place, "the type of this must be known here")
            .label(if unknown.contains(self.table.shallow(ty)) { "type unknown".into() } else { self.show(ty) });
        let mut named = self.locals.iter().filter(|local| local.name.start < local.name.end);
        error = match named.find(|local| !self.table.all(&local.ty, |part| !unknown.contains(part))) {
            Some(local) => error.related(local.name, format!("give `{}` a type", self.text(local.name))),
            None => error.help("put it in a variable with a type: `let x: T = …;`"),
        };
        self.report(error);
    }
}

fn known_parts(ty: &Type) -> usize {
    usize::from(!matches!(ty, Type::Var(_))) + ty.children().map(known_parts).sum::<usize>()
}
