//! Chains of calls, fields, indexing, `!` and `as`.

use super::calls::Call;
use super::checker::{Checker, Value};
use super::coerce::{Want, Why};
use super::names::{Def, Head, Namespace};
use super::resolve::Target;
use super::suggest::{listing, member_habit, member_synonyms, value_habit};
use crate::diagnostics::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::{self, Link, LinkKind, Name, Segment};
use crate::typed::{AdtKind, ExprId, ExprKind, Type};

/// After this many links the value goes into a temporary, so that a long chain does not make a deep tree.
const LINKS_PER_TEMPORARY: usize = 4;

/// Something that `[]` works on.
pub struct Indexed {
    pub key: Type,
    pub element: Type,
    /// A `List` or `Map`, whose indexing is a call.
    pub collection: Option<Type>,
}

impl<'c, 's> Checker<'c, 's> {
    pub fn postfix(&mut self, base: &ast::Expr<'s>, links: &[Link<'s>], want: Want<'_>) -> ExprId {
        let height = links.len().min(LINKS_PER_TEMPORARY) as u32;
        self.depth += height;
        let want_at = |index: usize| if index + 1 == links.len() { want } else { Want::Any };
        let (mut id, done) = self.chain_start(base, links, want_at(0));
        let mut statements = Vec::new();
        for (index, link) in links.iter().enumerate().skip(done) {
            let span = if index == 0 { base.span } else { base.span.to(links[index - 1].span) };
            if index > 0 && index % LINKS_PER_TEMPORARY == 0 {
                let temporary = self.keep(id, &mut statements);
                id = self.read(temporary, span);
            }
            id = self.link(Value { id, span }, link, want_at(index));
        }
        self.depth -= height;
        self.sequence(statements, id, links.last().map_or(base.span, |last| base.span.to(last.span)))
    }

    /// Checks the base of a chain, with its first link if that calls an item by name. Gives the links that it used.
    fn chain_start(&mut self, base: &ast::Expr<'s>, links: &[Link<'s>], want: Want<'_>) -> (ExprId, usize) {
        let single;
        let path = match &base.kind {
            ast::ExprKind::Name(name) if !self.in_scope.contains_key(name.text) => {
                if let Some(error) = self.misused_name(*name, links) {
                    return (self.fail(error), links.len());
                }
                single = [Segment::from(*name)];
                &single[..]
            }
            ast::ExprKind::Path(path) => *path,
            _ => return (self.check(base, Want::Any), 0),
        };
        let target = self.resolve_value(path);
        match links.first() {
            Some(Link { kind: LinkKind::Call(args), span }) => {
                (self.call_target(target, base.span, Call { args, want, span: base.span.to(*span) }), 1)
            }
            _ => (self.target_value(target, base.span), 0),
        }
    }

    /// `println!(…)`, or `List.new()`.
    fn misused_name(&self, name: Name<'_>, links: &[Link<'_>]) -> Option<Diagnostic> {
        let text = name.text;
        match links {
            [
                bang @ Link { kind: LinkKind::Unwrap, .. },
                Link { kind: LinkKind::Call(_) | LinkKind::Index(_), .. },
                ..,
            ] => {
                let help = match text {
                    "print" | "println" | "eprintln" => format!("write `{text}(\"x = {{x}}\")`, without the `!`"),
                    "assert" => "remove the `!`".into(),
                    _ => value_habit(text)?.into(),
                };
                Some(Diagnostic::new("macro", name.span.to(bang.span), "there are no macros").help(help))
            }
            [Link { kind: LinkKind::Method(Segment { name: member, .. }, _) | LinkKind::Field(member), .. }, ..]
                if self.view.lookup(None, Namespace::Values, text).is_none() =>
            {
                let what = match self.view.lookup(None, Namespace::Types, text)? {
                    Def::Module(_) => "module",
                    _ => "type",
                };
                let error = Diagnostic::new("unknown-name", name.span, format!("`{text}` is a {what}, not a value"));
                Some(error.help(format!("write `{text}::{}`", member.text)))
            }
            _ => None,
        }
    }

    fn link(&mut self, object: Value, link: &Link<'s>, want: Want<'_>) -> ExprId {
        let span = link.span;
        match &link.kind {
            LinkKind::Call(args) => self.call_value(object, Call { args, want, span: object.span.to(span) }),
            LinkKind::Method(method, args) => self.method_call(object, method, Call { args, want, span }),
            LinkKind::Field(name) => self.field(object, *name),
            LinkKind::Index(key) => {
                let indexed = self.indexed(object);
                let key = self.key(key, &indexed);
                self.element(&indexed, object.id, key, span)
            }
            LinkKind::Unwrap => {
                let inner = self.inside_optional(object, "`!`");
                self.push(ExprKind::Unwrap(object.id), inner, span)
            }
            LinkKind::Cast(ty) => self.cast(object, ty),
        }
    }

    /// The outermost part of the type of a value that is about to be looked into.
    pub fn object_type(&mut self, object: Value) -> Type {
        let ty = self.value_type(object.id);
        self.known(&ty, object.span)
    }

    /// `T`, for an `optional` that is a `T?`, as `user` needs it to be.
    pub fn inside_optional(&mut self, optional: Value, user: &str) -> Type {
        let (ty, inner) = (self.value_type(optional.id), self.table.fresh());
        if self.table.unify(&ty, &Type::optional(inner.clone())) {
            return inner;
        }
        if !self.has_error(&ty) {
            let message = format!("{user} needs an optional, but this is {}", self.show(&ty));
            let error = Diagnostic::new("not-optional", optional.span, message).label("this is never `nil`");
            self.report(self.with_origin(error, optional.id));
        }
        Type::Error
    }

    /// The index and type of a field that this file may use.
    pub fn find_field(&self, ty: &Type, name: &str) -> Option<(u32, Type)> {
        let Type::Adt(id, args) = ty else { return None };
        let AdtKind::Struct(fields) = &self.program.adts[*id].kind else { return None };
        let index = self.view.member(*id, name)?;
        Some((index, fields[index as usize].ty.substitute(args)))
    }

    pub fn field(&mut self, object: Value, name: Name<'_>) -> ExprId {
        let ty = self.object_type(object);
        if let Some((index, field)) = self.find_field(&ty, name.text) {
            return self.push(ExprKind::Field { object: object.id, index }, field, name.span);
        }
        match ty {
            Type::Var(_) => self.unknown_result(name.span),
            Type::Error => self.poison(name.span),
            Type::Adt(id, _) if name.text == "trace" && self.is_prelude_type(id, "Error") => {
                self.call_hidden(&ty, "_trace", vec![object.id], Type::Str, name.span)
            }
            _ => self.fail(self.unknown_member(object, &ty, name, false)),
        }
    }

    /// Calls the prelude method that a piece of syntax stands for. It takes `owner`'s type arguments and no others.
    pub fn call_hidden(&mut self, owner: &Type, name: &str, args: Vec<ExprId>, result: Type, span: Span) -> ExprId {
        let (&[function], Type::Adt(_, type_args)) = (self.program.names.methods(owner, name), owner) else {
            panic!("the prelude's {} has no `{name}`", self.show(owner));
        };
        self.push(ExprKind::Call { function, type_args: type_args.clone(), args }, result, span)
    }

    fn method_call(&mut self, object: Value, method: &Segment<'s>, call: Call<'_, 's>) -> ExprId {
        let (ty, name) = (self.object_type(object), method.name);
        if matches!(ty, Type::Var(_) | Type::Error) {
            return self.abandon(call, ty != Type::Error);
        }
        let field = self.find_field(&ty, name.text).filter(|_| method.args.is_empty()).map(|(_, ty)| ty);
        let holds_function = field.as_ref().is_some_and(|ty| matches!(self.table.shallow(ty), Type::Fn(_)));
        let error = match if holds_function { None } else { self.method_of(&ty, object.span, method) } {
            Some(Target::Function(id, types)) if self.program.functions[id].has_self => {
                return self.call_function(id, types, Some(object.id), call);
            }
            Some(Target::Function(id, _)) if self.program.signature(id).result != Type::Error => {
                let path = self.program.function_name(id);
                let error = Diagnostic::new("not-a-method", name.span, format!("`{path}` does not take `self`"));
                self.declared_here(error.help(format!("call it as `{path}(…)`")), self.program.functions[id].span)
            }
            Some(target) => return self.abandon(call, matches!(target, Target::Undecided)),
            None if field.is_some() => {
                let id = self.field(object, name);
                return self.call_value(Value { id, span: name.span }, call);
            }
            None => self.unknown_member(object, &ty, name, true),
        };
        self.report(error);
        self.abandon(call, false)
    }

    /// The functions of `ty`'s `impl`s that this file may use.
    pub fn method_names(&self, ty: &Type) -> impl Iterator<Item = &'c str> {
        let methods = Head::of(ty).and_then(|head| self.program.names.methods.get(&head)).into_iter().flatten();
        let usable =
            methods.filter(move |(_, ids)| ids.iter().any(|&id| self.view.sees_method(id) && self.impl_fits(id, ty)));
        usable.map(|(name, _)| &**name)
    }

    fn field_names(&self, ty: &Type) -> Vec<&'c str> {
        match ty {
            Type::Adt(id, _) if self.is_prelude_type(*id, "Error") => vec!["message", "trace"],
            Type::Adt(id, _) if !self.view.is_barred_from(self.program.adts[*id].span.file) => {
                let AdtKind::Struct(fields) = &self.program.adts[*id].kind else { return Vec::new() };
                fields.iter().map(|field| &*field.name).collect()
            }
            _ => Vec::new(),
        }
    }

    #[cold]
    fn unknown_member(&self, object: Value, ty: &Type, Name { text, span }: Name<'_>, called: bool) -> Diagnostic {
        let message = format!("{} has no {} `{text}`", self.show(ty), if called { "method" } else { "field" });
        let error = Diagnostic::new("unknown-member", span, message).label("not found");
        if !self.worth_searching() {
            return error;
        }
        let core = self.table.core(ty).0;
        let (fields, methods) = (self.field_names(core), self.method_names(core).collect::<Vec<_>>());
        let written = |name: &str| {
            (fields.contains(&name).then(|| name.to_owned()))
                .or_else(|| methods.contains(&name).then(|| format!("{name}()")))
        };
        let help = match written(text) {
            Some(_) if matches!(ty, Type::Optional(_)) => Some(self.unwrap_help(object.span)),
            Some(member) => Some(format!("write `.{member}`")),
            None => (member_synonyms(text)
                .iter()
                .find_map(|name| written(name))
                .map(|ours| format!("write `.{ours}`")))
            .or_else(|| member_habit(text).filter(|_| called && fields.is_empty()).map(String::from))
            .or_else(|| self.other_impls(ty, text))
            .or_else(|| self.nearest(text, fields.iter().chain(&methods).copied()))
            .or_else(|| match ty {
                Type::Param(_) => Some("a type parameter can only be compared with `==`, hashed and printed".into()),
                _ if !called && !fields.is_empty() => Some(format!("its fields are {}", listing(&fields))),
                _ => None,
            }),
        };
        error.maybe_help(help)
    }

    /// Names the types that do have the method, as `[str]` has `join`.
    fn other_impls(&self, ty: &Type, name: &str) -> Option<String> {
        let visible = self.program.names.methods(ty, name).iter().filter(|&&id| self.view.sees_method(id));
        let functions = visible.map(|&id| &self.program.functions[id]);
        let owners: Vec<_> =
            functions.filter_map(|f| Some(self.program.type_name(f.owner.as_ref()?, &f.generics))).collect();
        (!owners.is_empty()).then(|| format!("it exists only for {}", listing(owners)))
    }

    pub fn indexed(&mut self, object: Value) -> Indexed {
        let ty = self.object_type(object);
        let (key, element, collection) = match &ty {
            Type::Array(element) => (Type::Int, Type::clone(element), None),
            Type::Adt(id, args) if self.is_prelude_type(*id, "List") => (Type::Int, args[0].clone(), Some(ty)),
            Type::Adt(id, args) if self.is_prelude_type(*id, "Map") => (args[0].clone(), args[1].clone(), Some(ty)),
            Type::Var(_) => (self.table.fresh(), self.table.fresh(), None),
            Type::Error => (Type::Error, Type::Error, None),
            _ => {
                let error =
                    Diagnostic::new("not-indexable", object.span, format!("{} cannot be indexed", self.show(&ty)));
                let help = match ty {
                    Type::Str => "use `s.byte(i)`, `s.slice(from, to)` or `s.chars()`".into(),
                    Type::Optional(_) => self.unwrap_help(object.span),
                    _ => "`[]` works on an array, a `List` or a `Map`".into(),
                };
                self.report(self.with_origin(error.help(help), object.id));
                (Type::Error, Type::Error, None)
            }
        };
        Indexed { key, element, collection }
    }

    pub fn key(&mut self, key: &ast::Expr<'s>, indexed: &Indexed) -> ExprId {
        self.expect(key, &indexed.key, Why::Role("this index"))
    }

    pub fn element(&mut self, indexed: &Indexed, object: ExprId, key: ExprId, span: Span) -> ExprId {
        match &indexed.collection {
            Some(owner) => self.call_hidden(owner, "_get", vec![object, key], indexed.element.clone(), span),
            None => self.push(ExprKind::Index { array: object, index: key }, indexed.element.clone(), span),
        }
    }

    fn cast(&mut self, value: Value, written: &ast::Type<'_>) -> ExprId {
        let (span, to) = (value.span.to(written.span), self.resolve_type(written));
        if self.diverges(value.id) {
            return value.id;
        }
        match (self.object_type(value), &to) {
            (Type::Int, Type::Int) | (Type::Float, Type::Float) => value.id,
            (Type::Int, Type::Float)
            | (Type::Float | Type::Bool, Type::Int)
            | (Type::Var(_) | Type::Error, _)
            | (_, Type::Error) => self.push(ExprKind::Cast(value.id), to, span),
            (from, _) => {
                let message = format!("`as` cannot turn {} into {}", self.show(&from), self.show(&to));
                let help = match from {
                    Type::Optional(_) => Some(self.unwrap_help(value.span)),
                    Type::Bool if to == Type::Float => Some("write `as int as float`".into()),
                    _ => self.remedy(value, &from, &to),
                };
                let help = help.unwrap_or_else(|| "it converts between `int` and `float`, and `bool` to `int`".into());
                self.report(Diagnostic::new("bad-cast", span, message).help(help));
                self.push(ExprKind::Cast(value.id), to, span)
            }
        }
    }
}
