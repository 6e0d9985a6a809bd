//! Turns written types and paths into what they name.

use std::sync::Arc;

use super::checker::Checker;
use super::names::{ConstId, Def, Namespace};
use super::suggest::{listing, plural, type_habit, value_habit};
use crate::diagnostics::Diagnostic;
use crate::source::{SourceId, Span};
use crate::syntax::ast::{self, Name, Segment, TypeKind};
use crate::typed::{AdtId, AdtKind, FnId, Type};

/// What a path in an expression or pattern names.
pub enum Target {
    Function(FnId, Vec<Type>),
    /// With the enum's type.
    Variant(Type, u32),
    Const(ConstId),
    /// The function of one of several `impl`s, where we cannot yet tell which.
    Undecided,
    /// Already reported.
    Error,
}

const PRIMITIVES: [(&str, Type); 4] =
    [("int", Type::Int), ("float", Type::Float), ("bool", Type::Bool), ("str", Type::Str)];

impl Checker<'_, '_> {
    pub fn resolve_type(&mut self, ty: &ast::Type<'_>) -> Type {
        match &ty.kind {
            TypeKind::Unit => Type::Unit,
            TypeKind::Name("_") if !self.frames.is_empty() => self.table.fresh(),
            TypeKind::Name(text) => self.named_type(None, &Name { text, span: ty.span }.into(), false),
            TypeKind::Path(path) => self.path_type(path, false),
            TypeKind::Array(element) => Type::array(self.resolve_type(element)),
            TypeKind::Optional(inner) => Type::optional(self.resolve_type(inner)),
            TypeKind::Fn(params, result) => Type::function(
                params.iter().map(|param| self.resolve_type(param)).collect(),
                result.as_ref().map_or(Type::Unit, |result| self.resolve_type(result)),
            ),
            TypeKind::Never => {
                self.bad_type(Diagnostic::new("bad-type", ty.span, "`!` can only be a function's result"))
            }
            TypeKind::Error => Type::Error,
        }
    }

    fn bad_type(&mut self, error: Diagnostic) -> Type {
        self.report(error);
        Type::Error
    }

    /// Takes the module, if any, off the front of `path`.
    fn split_module<'p, 's>(&self, path: &'p [Segment<'s>]) -> (Option<SourceId>, &'p [Segment<'s>]) {
        if let [first, _, ..] = path
            && first.args.is_empty()
            && let Some(Def::Module(module)) = self.view.lookup(None, Namespace::Types, first.name.text)
        {
            return (Some(module), &path[1..]);
        }
        (None, path)
    }

    /// The type that `path` names. Where `infer` is set, type arguments may be left out.
    pub fn path_type(&mut self, path: &[Segment<'_>], infer: bool) -> Type {
        let (module, path) = self.split_module(path);
        self.type_in_module(module, path, infer)
    }

    fn type_in_module(&mut self, module: Option<SourceId>, path: &[Segment<'_>], infer: bool) -> Type {
        let ty = self.named_type(module, &path[0], infer || path.len() > 1);
        match path.get(1) {
            Some(extra) if ty != Type::Error => {
                let message = format!("{} has no type called `{}` inside it", self.show(&ty), extra.name.text);
                self.bad_type(Diagnostic::new("unknown-type", extra.name.span, message))
            }
            _ => ty,
        }
    }

    fn named_type(&mut self, module: Option<SourceId>, segment: &Segment<'_>, infer: bool) -> Type {
        let Name { text, span } = segment.name;
        let bare = module.is_none();
        let ty = if let Some(index) = self.generics.iter().rposition(|name| bare && **name == *text) {
            Type::Param(index as u32)
        } else if let Some(owner) = self.owner.filter(|_| bare && text == "Self") {
            owner.clone()
        } else {
            match self.view.lookup(module, Namespace::Types, text) {
                Some(Def::Adt(id)) => return self.adt_type(id, segment, infer),
                Some(Def::Broken) => return Type::Error,
                Some(_) => {
                    let error = Diagnostic::new("unknown-type", span, format!("`{text}` is a module, not a type"));
                    return self.bad_type(error.maybe_help((!bare).then_some("each file imports what it uses")));
                }
                None => match PRIMITIVES.iter().find(|(name, _)| bare && *name == text) {
                    Some((_, ty)) => ty.clone(),
                    None => return self.bad_type(self.unknown_type(module, segment.name, infer)),
                },
            }
        };
        self.type_arguments(segment, 0, true);
        ty
    }

    fn adt_type(&mut self, id: AdtId, segment: &Segment<'_>, infer: bool) -> Type {
        match self.program.adts[id].generics.len() {
            0 if segment.args.is_empty() => Type::Adt(id, Arc::default()),
            count => Type::Adt(id, self.type_arguments(segment, count, infer).into()),
        }
    }

    /// The `count` type arguments of `segment`.
    pub fn type_arguments(&mut self, segment: &Segment<'_>, count: usize, infer: bool) -> Vec<Type> {
        let (Name { text, span }, given) = (segment.name, segment.args.len());
        if given == count {
            return segment.args.iter().map(|arg| self.resolve_type(arg)).collect();
        }
        if given == 0 && infer {
            return (0..count).map(|_| self.table.fresh()).collect();
        }
        let message = format!("`{text}` takes {}, but has {given}", plural(count, "type argument"));
        let example = (count > 0).then(|| format!("write it like `{text}<{}>`", vec!["int"; count].join(", ")));
        self.report(Diagnostic::new("type-arguments", span, message).maybe_help(example));
        vec![Type::Error; count]
    }

    #[cold]
    fn unknown_type(&self, module: Option<SourceId>, Name { text, span }: Name<'_>, in_path: bool) -> Diagnostic {
        let what = if in_path { "type or module" } else { "type" };
        let error =
            Diagnostic::new("unknown-type", span, format!("there is no {what} `{text}`{}", self.inside(module)));
        let others = PRIMITIVES.iter().map(|(name, _)| *name).chain(self.generics.iter().map(|name| &**name));
        let help = type_habit(text)
            .map(String::from)
            .or_else(|| self.found_in_import(Namespace::Types, text))
            .or_else(|| self.nearest(text, self.view.all(module, Namespace::Types).chain(others)))
            .or_else(|| match text {
                "_" => Some("types are inferred only inside a function's body".into()),
                _ if text.len() == 1 => {
                    Some(format!("to make it a type parameter, declare it: `fn f<{text}>`, `impl<{text}>`"))
                }
                _ if in_path && text.starts_with(char::is_lowercase) => Some(format!("is `import {text};` missing?")),
                _ => None,
            });
        error.label("not found").maybe_help(help)
    }

    fn inside(&self, module: Option<SourceId>) -> String {
        let name =
            |source: &crate::Source| if source.module.is_empty() { &source.file.name } else { &source.module }.clone();
        module.map_or(String::new(), |module| format!(" in `{}`", name(&self.program.sources[module])))
    }

    fn found_in_import(&self, namespace: Namespace, name: &str) -> Option<String> {
        let holds = |module: &&str| match self.view.lookup(None, Namespace::Types, module) {
            Some(Def::Module(file)) => self.view.lookup(Some(file), namespace, name).is_some(),
            _ => false,
        };
        let module = self.worth_searching().then(|| self.view.all(None, Namespace::Types).filter(holds).min())??;
        Some(format!("did you mean `{module}::{name}`?"))
    }

    /// What `path` names, where it is not a local.
    pub fn resolve_value(&mut self, path: &[Segment<'_>]) -> Target {
        let (module, path) = self.split_module(path);
        let (last, owner) = path.split_last().expect("a path has a segment");
        if !owner.is_empty() {
            let owner = self.type_in_module(module, owner, true);
            return self.associated(owner, last, path[0].name.span);
        }
        match self.view.lookup(module, Namespace::Values, last.name.text) {
            Some(Def::Function(id)) => self.instantiate(id, None, last),
            Some(Def::Const(id)) => {
                self.type_arguments(last, 0, true);
                Target::Const(id)
            }
            Some(_) => Target::Error,
            None => {
                self.report(self.unknown_value(module, last.name));
                Target::Error
            }
        }
    }

    /// `owner::name`: a variant, or a function of an `impl`.
    fn associated(&mut self, owner: Type, segment: &Segment<'_>, owner_span: Span) -> Target {
        let Name { text, span } = segment.name;
        let mut variants: &[_] = &[];
        if let Type::Adt(id, args) = &owner
            && let AdtKind::Enum(all) = &self.program.adts[*id].kind
        {
            if let Some(index) = self.view.member(*id, text) {
                if !segment.args.is_empty() {
                    let given = Type::Adt(*id, self.type_arguments(segment, args.len(), true).into());
                    self.table.unify(&owner, &given);
                }
                return Target::Variant(owner, index);
            }
            variants = all;
        }
        if let Some(target) = self.method_of(&owner, owner_span, segment) {
            return target;
        }
        if owner != Type::Error {
            let what = if variants.is_empty() { "function" } else { "variant or function" };
            let names = || variants.iter().map(|variant| &*variant.name);
            let help = self
                .nearest(text, names().chain(self.method_names(&owner)))
                .or_else(|| (!variants.is_empty()).then(|| format!("its variants are {}", listing(names()))));
            let message = format!("{} has no {what} `{text}`", self.show(&owner));
            self.report(Diagnostic::new("unknown-member", span, message).label("not found").maybe_help(help));
        }
        Target::Error
    }

    /// The function `segment` of the `impl` that fits `owner`, which is the type of the text at `place`.
    pub fn method_of(&mut self, owner: &Type, place: Span, segment: &Segment<'_>) -> Option<Target> {
        let candidates = self.program.names.methods(owner, segment.name.text);
        if candidates.len() > 1 {
            self.recall(owner, place);
        }
        let mut fitting = candidates.iter().filter(|&&id| self.view.sees_method(id) && self.impl_fits(id, owner));
        let &id = fitting.next()?;
        if fitting.next().is_none() {
            return Some(self.instantiate(id, Some(owner), segment));
        }
        self.note_stuck(owner, place);
        Some(if self.has_error(owner) { Target::Error } else { Target::Undecided })
    }

    pub fn impl_fits(&self, id: FnId, owner: &Type) -> bool {
        fn fits(checker: &Checker<'_, '_>, pattern: &Type, ty: &Type) -> bool {
            let ty = checker.table.shallow(ty);
            matches!((pattern, ty), (Type::Param(_) | Type::Error, _) | (_, Type::Var(_) | Type::Error))
                || pattern.same_constructor(ty)
                    && pattern.children().zip(ty.children()).all(|(p, t)| fits(checker, p, t))
        }
        self.program.functions[id].owner.as_ref().is_some_and(|pattern| fits(self, pattern, owner))
    }

    /// A use of a function, with type arguments that are as given or still to be inferred.
    fn instantiate(&mut self, id: FnId, owner: Option<&Type>, segment: &Segment<'_>) -> Target {
        let function = &self.program.functions[id];
        if let Some(needed) = function.needs.filter(|needed| !self.program.names.capabilities.contains(needed))
            && !self.view.is_prelude(self.view.file)
        {
            let message = format!("`{}` needs the capability `{}`", self.program.function_name(id), needed.name());
            self.report(Diagnostic::new("capability", segment.name.span, message).label("the host has not granted it"));
        }
        let mut args: Vec<_> = (0..function.impl_generics).map(|_| self.table.fresh()).collect();
        args.extend(self.type_arguments(segment, function.generics.len() - function.impl_generics, true));
        if let Some((owner, pattern)) = owner.zip(function.owner.as_ref())
            && !self.table.unify(owner, &pattern.substitute(&args))
        {
            let message = format!("{} does not fit the `impl` that has `{}`", self.show(owner), function.name);
            self.report(
                self.declared_here(Diagnostic::new("unknown-member", segment.name.span, message), function.span),
            );
            return Target::Error;
        }
        Target::Function(id, args)
    }

    #[cold]
    fn unknown_value(&self, module: Option<SourceId>, Name { text, span }: Name<'_>) -> Diagnostic {
        if let Some(Def::Adt(id)) = self.view.lookup(module, Namespace::Types, text) {
            let help = match &self.program.adts[id].kind {
                AdtKind::Enum(_) => format!("name a variant: `{text}::…`"),
                _ if self.view.is_barred_from(self.program.adts[id].span.file) => match text {
                    "Error" => "to raise one, write `throw \"message\"`".into(),
                    "Thread" => "start one with `spawn(|| …)`".into(),
                    _ => format!("make one with `{text}::new(…)`"),
                },
                _ => format!("make one with `{text} {{ field: value }}`"),
            };
            return Diagnostic::new("unknown-name", span, format!("`{text}` is a type, not a value")).help(help);
        }
        if let Some(Def::Module(_)) = self.view.lookup(module, Namespace::Types, text) {
            let error = Diagnostic::new("unknown-name", span, format!("`{text}` is a module, not a value"));
            return error.help(format!("its items are `{text}::name`"));
        }
        let message = format!("cannot find `{text}`{}", self.inside(module));
        let error = Diagnostic::new("unknown-name", span, message).label("not found");
        if !self.worth_searching() {
            return error;
        }
        if let Some(ended) = self.locals.iter().rev().find(|local| module.is_none() && self.text(local.name) == text)
            && text != "_"
        {
            return error.related(ended.name, "this one's scope has ended");
        }
        let locals = self.in_scope.keys().copied().filter(|_| module.is_none());
        let help = (self.member_of_self(text).or_else(|| self.variant_named(text)))
            .or_else(|| self.found_in_import(Namespace::Values, text))
            .or_else(|| value_habit(text).map(String::from))
            .or_else(|| self.nearest(text, locals.chain(self.view.all(module, Namespace::Values))));
        error.maybe_help(help)
    }

    fn member_of_self(&self, name: &str) -> Option<String> {
        let owner @ Type::Adt(id, _) = self.owner? else { return None };
        let is_field =
            matches!(self.program.adts[*id].kind, AdtKind::Struct(_)) && self.view.member(*id, name).is_some();
        match self.program.names.methods(owner, name).first() {
            Some(&method) if !self.program.functions[method].has_self => Some(format!("did you mean `Self::{name}`?")),
            method => (is_field || method.is_some()).then(|| format!("did you mean `self.{name}`?")),
        }
    }

    pub fn variant_named(&self, name: &str) -> Option<String> {
        let mut adts = self.program.adts.iter_enumerated();
        let (id, _) =
            adts.find(|(id, adt)| matches!(adt.kind, AdtKind::Enum(_)) && self.view.member(*id, name).is_some())?;
        Some(format!(
            "a variant needs its enum: `{}::{name}`",
            self.program.type_name(&Type::Adt(id, Arc::default()), &[])
        ))
    }
}
