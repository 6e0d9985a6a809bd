//! `match` and its patterns.

use rustc_hash::FxHashMap;

use super::checker::{Binder, Checker};
use super::coerce::{Branches, Want};
use super::names::{Def, Namespace};
use super::resolve::Target;
use super::suggest::{duplicate, plural};
use crate::diagnostics::Diagnostic;
use crate::source::Span;
use crate::stack::deeper;
use crate::syntax::ast::{self, Name, PatternKind, Segment};
use crate::typed::{AdtKind, Constant, ExprId, ExprKind, LocalId, Pattern, Type};

/// The names of one arm.
#[derive(Default)]
struct Bindings<'s> {
    /// Alternatives share these.
    locals: FxHashMap<&'s str, LocalId>,
    /// Those that are bound so far, counting only the first of any alternatives.
    bound: Vec<Name<'s>>,
}

impl<'s> Checker<'_, 's> {
    pub fn match_arms(
        &mut self,
        scrutinee: &ast::Expr<'s>,
        written: &[(ast::Pattern<'s>, ast::Expr<'s>)],
        want: Want<'_>,
        span: Span,
    ) -> ExprId {
        let head = span.to(scrutinee.span);
        let scrutinee = self.value(scrutinee, Want::Any);
        let ty = self.value_type(scrutinee.id);
        let mut values = Branches::new(self, want);
        let mut arms = Vec::with_capacity(written.len());
        for (pattern, body) in written {
            let mut bindings = Bindings::default();
            // A pattern with an error covers everything, so that the cases it meant are not reported as missing.
            let pattern = self.pattern(pattern, &ty, head, &mut bindings).unwrap_or(Pattern::Wildcard);
            self.distinct(&mut bindings.bound);
            let body = self.scoped(|checker| {
                bindings.locals.iter().for_each(|(name, local)| checker.bring_into_scope(name, *local));
                values.check(checker, body)
            });
            arms.push((pattern, body));
        }
        let result = values.finish(self);
        if self.diverges(scrutinee.id) {
            return scrutinee.id;
        }
        self.push(ExprKind::Match { scrutinee: scrutinee.id, arms }, result, head)
    }

    /// Sorts `names`, and reports any that repeat.
    fn distinct(&mut self, names: &mut Vec<Name<'s>>) {
        names.sort_by_key(|name| name.text);
        names.dedup_by(|again, first| {
            again.text == first.text && {
                self.report(duplicate("name", *again, first.span));
                true
            }
        });
    }

    /// `None` if it has an error, or its type is not known yet.
    fn pattern(
        &mut self,
        pattern: &ast::Pattern<'s>,
        ty: &Type,
        head: Span,
        names: &mut Bindings<'s>,
    ) -> Option<Pattern> {
        let span = pattern.span;
        match &pattern.kind {
            PatternKind::Wildcard => Some(Pattern::Wildcard),
            PatternKind::Unit => Some(present(Pattern::Wildcard, self.look_through(ty, &Type::Unit, span, head)?)),
            PatternKind::Nil => {
                let optional = Type::optional(self.table.fresh());
                self.fits(ty, &optional, span, head).then_some(Pattern::Nil)
            }
            PatternKind::Literal(value) => self.constant_pattern((*value).into(), ty, span, head),
            PatternKind::Or(alternatives) => self.alternatives(alternatives, ty, head, names),
            PatternKind::Path(path, None) if matches!(&path[..], [only] if self.is_new_name(only)) => {
                self.binding(path[0].name, ty, names)
            }
            PatternKind::Path(path, payload) => match self.resolve_value(path) {
                Target::Const(id) if payload.is_none() => {
                    let value = self.constant(id, span)?;
                    self.constant_pattern(value, ty, span, head)
                }
                Target::Variant(owner, index) => {
                    self.variant_pattern((&owner, index), payload.unwrap_or(&[]), ty, (span, head), names)
                }
                target => {
                    if !matches!(target, Target::Error) {
                        self.report(Diagnostic::new("bad-pattern", span, "this is neither a variant nor a constant"));
                    }
                    self.bind_loosely(payload.unwrap_or(&[]), head, names)
                }
            },
        }
    }

    fn is_new_name(&self, segment: &Segment<'_>) -> bool {
        let found = self.view.lookup(None, Namespace::Values, segment.name.text);
        segment.args.is_empty() && !matches!(found, Some(Def::Const(_) | Def::Broken))
    }

    /// Declares the names in the payload of a pattern that has an error.
    fn bind_loosely(&mut self, payload: &[ast::Pattern<'s>], head: Span, names: &mut Bindings<'s>) -> Option<Pattern> {
        self.incomplete = true;
        for pattern in payload {
            deeper(|| self.pattern(pattern, &Type::Error, head, names));
        }
        None
    }

    fn binding(&mut self, name: Name<'s>, ty: &Type, names: &mut Bindings<'s>) -> Option<Pattern> {
        let Name { text, span } = name;
        let (core, layers) = self.table.core(ty);
        let meant = match core {
            Type::Adt(id, _)
                if matches!(self.program.adts[*id].kind, AdtKind::Enum(_)) && self.view.member(*id, text).is_some() =>
            {
                Some(format!("for the variant, write `{}::{text}`", self.program.adts[*id].name))
            }
            _ => (layers > 0 && matches!(text, "None" | "null")).then(|| "the absent value is `nil`".into()),
        };
        if let Some(help) = meant {
            let error =
                Diagnostic::new("bad-pattern", span, format!("`{text}` here is a new name, which matches anything"));
            self.report(error.help(help));
            return None;
        }
        names.bound.push(name);
        let Some(&local) = names.locals.get(text) else {
            let local = self.new_local(span, ty.clone(), Binder::Pattern);
            names.locals.insert(text, local);
            return Some(Pattern::Bind(local));
        };
        let earlier = self.locals[local].ty.clone();
        if !self.table.unify(&earlier, ty) {
            let error =
                Diagnostic::new("type-mismatch", span, format!("`{text}` must have one type in every alternative"));
            self.report(error.label(self.show(ty)).related(self.locals[local].name, self.show(&earlier)));
        }
        Some(Pattern::Bind(local))
    }

    fn alternatives(
        &mut self,
        all: &[ast::Pattern<'s>],
        ty: &Type,
        head: Span,
        names: &mut Bindings<'s>,
    ) -> Option<Pattern> {
        let mut outer = std::mem::take(&mut names.bound);
        let mut first: Option<Vec<Name<'s>>> = None;
        let mut patterns = Vec::with_capacity(all.len());
        let mut sound = true;
        for alternative in all {
            let pattern = deeper(|| self.pattern(alternative, ty, head, names));
            let mut bound = std::mem::take(&mut names.bound);
            self.distinct(&mut bound);
            sound &= pattern.is_some();
            patterns.extend(pattern);
            let Some(first) = &first else {
                first = Some(bound);
                continue;
            };
            let absent = |from: &[Name<'s>], other: &[Name<'s>]| {
                from.iter().find(|name| other.binary_search_by_key(&name.text, |name| name.text).is_err()).copied()
            };
            let odd = absent(first, &bound).map(|name| (name, alternative.span));
            if let Some((name, lacking)) = odd.or_else(|| Some((absent(&bound, first)?, all[0].span))).filter(|_| sound)
            {
                let message = format!("every alternative must bind `{}`", name.text);
                let error = Diagnostic::new("bad-pattern", lacking, message).label("this one does not");
                self.report(error.related(name.span, "bound here"));
                sound = false;
            }
        }
        outer.extend(first.into_iter().flatten());
        names.bound = outer;
        sound.then_some(Pattern::Or(patterns))
    }

    /// Whether a pattern of type `own` can match a `ty`.
    fn fits(&mut self, ty: &Type, own: &Type, span: Span, head: Span) -> bool {
        let fits = self.table.unify(ty, own);
        if !fits && !self.has_error(ty) {
            let own = if self.text(span) == "nil" { "`nil`".into() } else { self.show(own) };
            let message = format!("this pattern is {own}, but the value is {}", self.show(ty));
            let error = Diagnostic::new("type-mismatch", span, message).label(format!("expected {}", self.show(ty)));
            self.report(error.related(head, "in this `match`"));
        }
        fits && !self.has_error(ty)
    }

    /// The layers of optional to look through, for a pattern of type `own` to match a `ty`.
    fn look_through(&mut self, ty: &Type, own: &Type, span: Span, head: Span) -> Option<usize> {
        if matches!(self.table.shallow(ty), Type::Var(_)) && matches!(self.known(ty, span), Type::Var(_)) {
            // It may yet turn out to be an optional.
            self.guesses.push((ty.clone(), own.clone()));
            return None;
        }
        let (core, layers) = self.table.core(ty);
        self.fits(&core.clone(), own, span, head).then_some(layers)
    }

    fn constant_pattern(&mut self, value: Constant, ty: &Type, span: Span, head: Span) -> Option<Pattern> {
        let layers = self.look_through(ty, &value.ty(), span, head)?;
        Some(present(Pattern::Constant(value), layers))
    }

    fn variant_pattern(
        &mut self,
        (owner, index): (&Type, u32),
        payload: &[ast::Pattern<'s>],
        ty: &Type,
        (span, head): (Span, Span),
        names: &mut Bindings<'s>,
    ) -> Option<Pattern> {
        let layers = self.look_through(ty, owner, span, head);
        let types = self.program.payload_types(owner, index);
        if types.len() != payload.len() {
            let message =
                format!("this variant holds {}, but the pattern has {}", plural(types.len(), "value"), payload.len());
            let help = (types.len() > payload.len()).then_some("write `_` for each value that you do not need");
            let error = Diagnostic::new("argument-count", span, message).maybe_help(help);
            self.report(self.declared_here(error, self.variant_span(owner, index)?));
            return self.bind_loosely(payload, head, names);
        }
        let payload: Vec<_> =
            payload.iter().zip(&types).map(|(inner, ty)| deeper(|| self.pattern(inner, ty, head, names))).collect();
        Some(present(Pattern::Variant { index, payload: payload.into_iter().collect::<Option<_>>()? }, layers?))
    }
}

fn present(pattern: Pattern, layers: usize) -> Pattern {
    (0..layers).fold(pattern, |inner, _| Pattern::Present(Box::new(inner)))
}
