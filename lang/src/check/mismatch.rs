//! Explains a value that has the wrong type.

use super::checker::{Checker, Value};
use super::coerce::Why;
use crate::diagnostics::Diagnostic;
use crate::source::Span;
use crate::typed::{ExprId, ExprKind, Type};

impl Checker<'_, '_> {
    /// Reports that `value` is not a `wanted`, and marks it so that it is not reported again further out.
    #[cold]
    pub fn mismatch(&mut self, value: Value, wanted: &Type, why: Why) {
        let found = self.type_of(value.id);
        if !self.has_error(&found) && !self.has_error(wanted) {
            self.report(self.describe_mismatch(value, &found, wanted, why));
        }
        self.exprs[value.id].ty = Type::Error;
        self.incomplete = true;
    }

    fn describe_mismatch(&self, value: Value, found: &Type, wanted: &Type, why: Why) -> Diagnostic {
        let (expected, actual) = (self.show(wanted), self.show_value(value.id));
        let source = self.source_of(value.id);
        let valueless = matches!(self.exprs[source].kind, ExprKind::Block { tail: None, .. });
        let message = match why {
            Why::Result(Some(_)) if valueless => format!("this must give {expected}, but can end without a value"),
            Why::Result(Some(_)) => format!("the result must be {expected}, but this is {actual}"),
            Why::Argument(id) => format!("`{}` takes {expected}, but this is {actual}", self.program.function_name(id)),
            Why::Assigned(local) => {
                format!("`{}` holds {expected}, but this is {actual}", self.text(self.locals[local].name))
            }
            Why::Role(role) => format!("{role} must be {expected}, but this is {actual}"),
            Why::NoElse => format!("an `if` without `else` has no value, but this is {actual}"),
            _ => format!("expected {expected}, found {actual}"),
        };
        let span = if valueless { value.span.last_byte() } else { value.span };
        let mut error = Diagnostic::new("type-mismatch", span, message).label(format!("expected {expected}"));
        error = match why {
            Why::Result(Some(span)) | Why::Annotation(span) => error.related(span, "expected because of this"),
            Why::Result(None) if *wanted == Type::Unit => {
                error.help(format!("to drop the value, add `;`; to return it, declare `-> {}`", self.bare(found)))
            }
            Why::Argument(id) => self.declared_here(error, self.program.functions[id].span),
            Why::Member(span) => self.declared_here(error, span),
            Why::Assigned(local) => error.related(self.locals[local].name, format!("it became {expected} here")),
            Why::Sibling(span) if span != value.span => error.related(span, "expected because of this"),
            Why::NoElse => error.help("add an `else`, or drop the value with `;`"),
            _ => error,
        };
        if let unknown @ Type::Var(_) = self.table.core(wanted).0
            && !self.table.all(found, |part| part != unknown)
        {
            error = error.help("a type cannot contain itself, except through a struct or an enum");
        }
        self.with_origin(error, source).maybe_help(self.remedy(Value { id: source, ..value }, found, wanted))
    }

    /// The expression that gives `id` its value.
    fn source_of(&self, mut id: ExprId) -> ExprId {
        while let ExprKind::Block { tail: Some(tail), .. } = self.exprs[id].kind {
            id = tail;
        }
        id
    }

    pub fn show_value(&self, id: ExprId) -> String {
        match self.exprs[self.source_of(id)].kind {
            ExprKind::Nil => "`nil`".into(),
            _ => self.show(&self.exprs[id].ty),
        }
    }

    fn bare(&self, ty: &Type) -> String {
        self.show(ty).replace('`', "")
    }

    /// Points at a declaration, unless it is not the user's to read.
    pub fn declared_here(&self, error: Diagnostic, span: Span) -> Diagnostic {
        let readable = self.program.sources[span.file].kind == crate::SourceKind::Script;
        if readable { error.related(span, "declared here") } else { error }
    }

    /// Where `id` is a local, says where it got its type.
    pub fn with_origin(&self, error: Diagnostic, id: ExprId) -> Diagnostic {
        match self.exprs[id].kind {
            ExprKind::Local(local) if !self.text(self.locals[local].name).is_empty() => {
                let local = &self.locals[local];
                error.related(local.name, format!("`{}` became {} here", self.text(local.name), self.show(&local.ty)))
            }
            _ => error,
        }
    }

    /// The text at `span` as an operand in a suggestion, or `x` if it is too long to repeat.
    pub fn quote(&self, span: Span) -> String {
        match self.text(span) {
            text if text.len() > 40 || text.contains(char::is_control) => "x".into(),
            text if text.contains(' ') && !text.starts_with(['"', '(']) => format!("({text})"),
            text => text.into(),
        }
    }

    pub fn unwrap_help(&self, span: Span) -> String {
        let x = self.quote(span);
        format!("this may be `nil`: write `{x}!` to insist, `{x} ?? other` for a default, or test it with `if let`")
    }

    /// How to make a `wanted` of `value`.
    pub fn remedy(&self, value: Value, found: &Type, wanted: &Type) -> Option<String> {
        let x = self.quote(value.span);
        let kind = &self.exprs[value.id].kind;
        let fits = |ty: &Type| self.table.could_unify(self.table.core(ty).0, self.table.core(wanted).0);
        Some(match (kind, found, self.table.core(wanted).0) {
            (ExprKind::Nil, ..) => format!("only an optional can be `nil`; that type is `{}?`", self.bare(wanted)),
            (ExprKind::SetLocal { .. } | ExprKind::SetField { .. } | ExprKind::SetIndex { .. }, _, Type::Bool) => {
                "to compare, write `==`".into()
            }
            (ExprKind::Block { statements, tail: None }, ..) => match &self.exprs[*statements.last()?] {
                last if matches!(last.kind, ExprKind::While { .. }) => LOOP_HELP.into(),
                last if last.ty != Type::Unit && fits(&last.ty) => "remove the `;` after the last expression".into(),
                _ => return None,
            },
            (ExprKind::While { .. }, ..) => LOOP_HELP.into(),
            (ExprKind::ForRange { .. } | ExprKind::ForEach { .. } | ExprKind::Loop(_), ..) => {
                "this loop can end; give a value after it".into()
            }
            (_, Type::Optional(_), _) if fits(found) => self.unwrap_help(value.span),
            (_, Type::Optional(_), Type::Bool) => format!("to test an optional, write `{x} != nil` or use `if let`"),
            (ExprKind::Constant(_), Type::Int, Type::Float) if x.parse::<i64>().is_ok() => format!("write `{x}.0`"),
            (ExprKind::Constant(_), Type::Int | Type::Str, Type::Int | Type::Float | Type::Bool)
                if !x.starts_with(char::is_alphabetic) =>
            {
                return None;
            }
            (_, Type::Int, Type::Float) => format!("numbers never convert by themselves; write `{x} as float`"),
            (_, Type::Float, Type::Int) => format!("to drop the fraction, write `{x} as int`"),
            (_, Type::Bool, Type::Int) => format!("for 0 or 1, write `{x} as int`"),
            (_, Type::Int, Type::Bool) => format!("compare it: `{x} != 0`"),
            (_, Type::Int | Type::Float | Type::Bool, Type::Str) => format!("to print it, write \"{{{x}}}\""),
            (_, Type::Str, Type::Int) => format!("to parse it, write `{x}.to_int()!`"),
            (_, Type::Str, Type::Float) => format!("to parse it, write `{x}.to_float()!`"),
            (_, Type::Fn(f), _) if fits(&f.result) => format!("to call it, write `{x}(…)`"),
            (_, _, Type::Fn(f)) if f.params.is_empty() => format!("to pass code that runs later, write `|| {x}`"),
            (_, Type::Adt(id, _), Type::Array(_)) if self.is_prelude_type(*id, "List") => {
                format!("a `List` is not an array; `{x}.to_array()` copies it into one")
            }
            (_, Type::Adt(id, _), Type::Str) if self.is_prelude_type(*id, "Error") => format!("write `{x}.message`"),
            (_, Type::Array(_), Type::Adt(id, _)) if self.is_prelude_type(*id, "List") => {
                "an array is not a `List`; start from `List::new()` and `push`".into()
            }
            (_, Type::Array(a), Type::Array(b))
                if self.table.could_unify(self.table.core(a).0, self.table.core(b).0) =>
            {
                format!("arrays are shared, so they never convert; declare this one as {}", self.show(wanted))
            }
            _ if self.show(found) == self.show(wanted) => "these are two different types with the same name".into(),
            _ => return None,
        })
    }
}

const LOOP_HELP: &str = "a `while` is taken to end; a `loop` without `break` never does";
