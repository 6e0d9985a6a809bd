//! Enters every item into its scope, and works out its types: first the names of types, then everything that uses them.

use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::checker::Checker;
use super::limits::{MAX_FIELDS, MAX_GENERICS, MAX_OVERLOADS, MAX_PARAMETERS, too_many};
use super::names::{Const, Def, HOST, Head, Namespace, PRELUDE, ROOT};
use super::suggest::duplicate;
use crate::Capability;
use crate::diagnostics::Diagnostic;
use crate::mir::{Effects, InlineHint};
use crate::source::{SourceId, SourceKind, Span};
use crate::syntax::ast::{self, FunctionBody, Item, Name};
use crate::typed::{Adt, AdtId, AdtKind, Checked, Field, FnId, Function, Implementation, Signature, Type, Variant};

pub struct Declarer<'a, 's> {
    pub program: &'a mut Checked,
    pub errors: &'a mut Vec<Diagnostic>,
    /// The functions whose bodies are to be checked now.
    pub bodies: Vec<(FnId, &'s ast::Function<'s>)>,
    /// The value of each constant.
    pub constants: Vec<&'s ast::Const<'s>>,
}

impl<'s> Declarer<'_, 's> {
    pub fn declare(&mut self, files: Vec<Vec<Item<'s>>>, modules: &FxHashMap<&str, Def>) {
        self.create_scopes();
        let functions = |item: &Item<'_>| match item {
            Item::Impl(block) => block.functions.len(),
            _ => usize::from(matches!(item, Item::Function(_))),
        };
        self.program.functions.reserve(1 + files.iter().flatten().map(functions).sum::<usize>());
        let first_adt = self.program.adts.next_idx();
        for item in files.iter().flatten() {
            match item {
                Item::Adt(adt) => self.adt_name(adt),
                Item::Import(name) => self.define(*name, Namespace::Types, modules[name.text]),
                Item::Broken(name) => {
                    self.define(*name, Namespace::Types, Def::Broken);
                    self.define(*name, Namespace::Values, Def::Broken);
                }
                _ => {}
            }
        }
        let mut next_adt = first_adt;
        for item in files.into_iter().flatten() {
            match item {
                Item::Adt(adt) => {
                    self.adt_members(next_adt, &adt);
                    next_adt += 1;
                }
                Item::Function(function) => {
                    let name = function.name;
                    let id = self.function(function, &[], None);
                    self.define(name, Namespace::Values, Def::Function(id));
                }
                Item::Impl(block) => self.impl_block(block),
                Item::Const(constant) => self.constant(constant),
                Item::Import(_) | Item::Broken(_) => {}
            }
        }
    }

    fn create_scopes(&mut self) {
        let names = &mut self.program.names;
        names.scopes.resize(3, Default::default());
        for (file, source) in self.program.sources.iter() {
            let scope = match source.kind {
                SourceKind::Prelude if source.module.is_empty() => PRELUDE,
                SourceKind::Host => HOST,
                SourceKind::Script if source.module.is_empty() => ROOT,
                _ => names.scopes.push(Default::default()),
            };
            names.file_scopes.push(scope);
            if source.kind == SourceKind::Prelude && scope != PRELUDE {
                names.scopes[PRELUDE][Namespace::Types as usize].insert(source.module.clone(), Def::Module(file));
            }
        }
    }

    fn kind(&self, span: Span) -> SourceKind {
        self.program.sources[span.file].kind
    }

    fn define(&mut self, name: Name<'_>, namespace: Namespace, def: Def) {
        let Checked { names, functions, adts, .. } = &mut *self.program;
        let key = match def {
            Def::Function(id) => functions[id].name.clone(),
            _ => name.text.into(),
        };
        match names.scopes[names.file_scopes[name.span.file]][namespace as usize].entry(key) {
            Entry::Vacant(entry) => _ = entry.insert(def),
            Entry::Occupied(mut entry) => {
                let first = match *entry.get() {
                    Def::Broken => return *entry.get_mut() = def,
                    earlier if earlier == def || def == Def::Broken => return,
                    Def::Function(id) => functions[id].span,
                    Def::Const(id) => names.consts[id].span,
                    Def::Adt(id) => adts[id].span,
                    Def::Module(_) => {
                        let message = format!("`{}` is already the name of an import", name.text);
                        return self.errors.push(Diagnostic::new("duplicate", name.span, message));
                    }
                };
                // Either may be meant, so uses of a type are not judged by the first.
                if namespace == Namespace::Types {
                    entry.insert(Def::Broken);
                }
                self.errors.push(duplicate("name", name, first));
            }
        }
    }

    /// Runs `resolve` with the names that a declaration can see.
    fn resolving<T>(
        &mut self,
        (file, generics, owner): (SourceId, &[Arc<str>], Option<&Type>),
        resolve: impl FnOnce(&mut Checker<'_, '_>) -> T,
    ) -> T {
        let mut checker = Checker::new(self.program, file, generics, owner);
        checker.earlier_errors = self.errors.len();
        let result = resolve(&mut checker);
        self.errors.append(&mut checker.errors);
        result
    }

    fn generics(&mut self, outer: &[Name<'_>], own: &[Name<'_>]) -> Vec<Arc<str>> {
        let all = || outer.iter().chain(own).take(MAX_GENERICS);
        if let Some(extra) = own.get(MAX_GENERICS.saturating_sub(outer.len())) {
            self.errors.push(too_many(extra.span, "type parameters", MAX_GENERICS));
        }
        for (index, name) in all().enumerate().skip(outer.len()) {
            if let Some(first) = all().take(index).find(|first| first.text == name.text) {
                self.errors.push(duplicate("type parameter", *name, first.span));
            }
        }
        all().map(|name| name.text.into()).collect()
    }

    fn adt_name(&mut self, adt: &ast::Adt<'_>) {
        let generics = self.generics(&[], adt.generics);
        let id = self.program.adts.push(Adt {
            name: adt.name.text.into(),
            span: adt.name.span,
            generics,
            kind: AdtKind::Opaque,
        });
        self.program.names.members.push(FxHashMap::default());
        self.define(adt.name, Namespace::Types, Def::Adt(id));
    }

    fn adt_members(&mut self, id: AdtId, adt: &ast::Adt<'_>) {
        let (span, generics) = (adt.name.span, self.program.adts[id].generics.clone());
        let own = Type::Adt(id, (0..generics.len() as u32).map(Type::Param).collect());
        let mut members = FxHashMap::default();
        let mut spans = Vec::new();
        let host_only = self.kind(span) == SourceKind::Script;
        let kind = self.resolving((span.file, &generics, Some(&own)), |checker| {
            // `None` for a duplicate, which is left out so that it is not also reported as missing.
            let mut member = |checker: &mut Checker<'_, '_>, what, name: Name<'_>| {
                if let Some(&first) = members.get(name.text) {
                    checker.report(duplicate(what, name, spans[first as usize]));
                    return None;
                }
                let text = Arc::<str>::from(name.text);
                members.insert(text.clone(), spans.len() as u32);
                spans.push(name.span);
                Some(text)
            };
            match &adt.kind {
                ast::AdtKind::Struct(fields) => {
                    checker.errors.extend((fields.len() > MAX_FIELDS).then(|| too_many(span, "fields", MAX_FIELDS)));
                    let field = |ast::Typed { name, ty }: &ast::Typed<'_>| {
                        Some(Field {
                            name: member(checker, "field", *name)?,
                            span: name.span,
                            ty: checker.resolve_type(ty),
                        })
                    };
                    AdtKind::Struct(fields.iter().filter_map(field).collect())
                }
                ast::AdtKind::Enum(variants) => {
                    let variant = |(name, types): &(Name<'_>, &[ast::Type<'_>])| {
                        checker
                            .errors
                            .extend((types.len() > MAX_FIELDS).then(|| too_many(name.span, "values", MAX_FIELDS)));
                        let payload = types.iter().map(|ty| checker.resolve_type(ty)).collect();
                        Some(Variant { name: member(checker, "variant", *name)?, span: name.span, payload })
                    };
                    AdtKind::Enum(variants.iter().filter_map(variant).collect())
                }
                ast::AdtKind::Opaque => {
                    let error = || Diagnostic::new("bad-attribute", span, "only a host can declare a `@native struct`");
                    checker.errors.extend(host_only.then(error));
                    AdtKind::Opaque
                }
            }
        });
        (self.program.adts[id].kind, self.program.names.members[id]) = (kind, members);
    }

    fn constant(&mut self, constant: &'s ast::Const<'s>) {
        let span = constant.name.span;
        let mut ty = self.resolving((span.file, &[], None), |checker| checker.resolve_type(&constant.ty));
        if !matches!(ty, Type::Int | Type::Float | Type::Bool | Type::Str | Type::Error) {
            let error =
                Diagnostic::new("bad-constant", constant.ty.span, "a constant is an `int`, `float`, `bool` or `str`");
            self.errors.push(error.help("for any other value, write a function that returns it"));
            ty = Type::Error;
        }
        let id = self.program.names.consts.push(Const { span, ty, value: None });
        self.define(constant.name, Namespace::Values, Def::Const(id));
        self.constants.push(constant);
    }

    fn impl_block(&mut self, block: ast::Impl<'s>) {
        let (span, generics) = (block.owner.span, self.generics(&[], block.generics));
        let mut owner = self.resolving((span.file, &generics, None), |checker| checker.resolve_type(&block.owner));
        let allowed = match &owner {
            Type::Error => true,
            _ if self.kind(span) == SourceKind::Prelude => true,
            Type::Adt(id, _) => self.kind(self.program.adts[*id].span) != SourceKind::Prelude,
            _ => false,
        };
        let sound = !owner.contains(&|part| *part == Type::Error);
        if !allowed {
            let message = format!("a script cannot add methods to `{}`", self.program.type_name(&owner, &generics));
            self.errors.push(Diagnostic::new("bad-impl", span, message).help("write a function that takes it"));
        } else if let Some(unused) =
            (0..generics.len()).find(|&index| sound && !owner.contains(&|part| *part == Type::Param(index as u32)))
        {
            let error = Diagnostic::new("bad-impl", block.generics[unused].span, "the `impl`'s type does not use this");
            self.errors.push(error.help("declare it on the functions that need it"));
        }
        if Head::of(&owner).is_none() {
            owner = Type::Error;
        }
        for &function in block.functions {
            let name = function.name;
            let id = self.function(function, block.generics, Some(&owner));
            self.method(id, name, &owner);
        }
    }

    fn method(&mut self, id: FnId, name: Name<'_>, owner: &Type) {
        let Some(head) = Head::of(owner) else { return };
        let Checked { names, functions, .. } = &mut *self.program;
        let same_name = names.methods.entry(head).or_default().entry(functions[id].name.clone()).or_default();
        let clash = |other: &&FnId| functions[**other].owner.as_ref().is_some_and(|other| overlap(owner, other));
        if let Some(&other) = same_name.iter().find(clash) {
            let first = functions[other].span;
            if self.kind(first) == self.kind(name.span) {
                self.errors.push(duplicate("function", name, first));
            }
        } else if same_name.len() == MAX_OVERLOADS {
            self.errors.push(too_many(name.span, "versions for different type arguments", MAX_OVERLOADS));
        } else {
            same_name.push(id);
        }
    }

    pub fn function(&mut self, syntax: &'s ast::Function<'s>, outer: &[Name<'_>], owner: Option<&Type>) -> FnId {
        let (span, generics) = (syntax.name.span, self.generics(outer, syntax.generics));
        let signature = match syntax.body {
            FunctionBody::Deferred => OnceLock::new(),
            _ => self.resolving((span.file, &generics, owner), |checker| signature(checker, syntax)).into(),
        };
        if syntax.params.len() > MAX_PARAMETERS {
            self.errors.push(too_many(span, "parameters", MAX_PARAMETERS));
        }
        let mut function = Function {
            name: syntax.name.text.into(),
            span,
            owner: owner.cloned(),
            impl_generics: outer.len().min(generics.len()),
            generics,
            has_self: syntax.has_self,
            signature,
            diverges: syntax.diverges,
            text: syntax.span,
            hint: InlineHint::None,
            implementation: Implementation::Source(syntax.span),
            needs: None,
            body: OnceLock::new(),
        };
        for attribute in syntax.attributes {
            self.attribute(*attribute, &mut function);
        }
        let in_still = matches!(function.implementation, Implementation::Source(_));
        let id = self.program.functions.push(function);
        match syntax.body {
            FunctionBody::Absent if in_still && syntax.attributes.iter().all(|given| given.name.text != "native") => {
                self.errors.push(Diagnostic::new("missing-body", span, format!("`{}` has no body", syntax.name.text)));
            }
            FunctionBody::Parsed(_) if in_still => self.bodies.push((id, syntax)),
            _ => {}
        }
        id
    }

    fn attribute(&mut self, ast::Attribute { name, argument }: ast::Attribute<'_>, function: &mut Function) {
        let capability = |name| Capability::ALL.into_iter().find(|capability| capability.name() == name);
        let error = |message: &str| Diagnostic::new("bad-attribute", name.span, message);
        match (self.kind(name.span), name.text, argument.map(|argument| argument.text)) {
            (_, "inline" | "noinline", None) if function.hint != InlineHint::None => {
                self.errors.push(error("this function already has `@inline` or `@noinline`"));
            }
            (_, "inline", None) => function.hint = InlineHint::Always,
            (_, "noinline", None) => function.hint = InlineHint::Never,
            (SourceKind::Prelude | SourceKind::Host, "native", None) => {
                function.implementation = Implementation::Native(Effects::Any);
            }
            (SourceKind::Prelude, "native", Some("pure")) => {
                function.implementation = Implementation::Native(Effects::Pure)
            }
            (SourceKind::Prelude, "native", Some("allocates")) => {
                function.implementation = Implementation::Native(Effects::Allocates);
            }
            (SourceKind::Prelude, "intrinsic", None) => function.implementation = Implementation::Intrinsic,
            (SourceKind::Prelude, "needs", Some(needed)) if capability(needed).is_some() => {
                function.needs = capability(needed);
            }
            _ => self.errors.push(error("unknown attribute").help("a script may write `@inline` or `@noinline`")),
        }
    }
}

pub fn signature(checker: &mut Checker<'_, '_>, syntax: &ast::Function<'_>) -> Signature {
    let params = syntax.params.iter().enumerate().map(|(index, param)| parameter_type(checker, index, param)).collect();
    let result = syntax.result.filter(|_| !syntax.diverges);
    Signature { params, result: result.map_or(Type::Unit, |ty| checker.resolve_type(ty)) }
}

fn parameter_type(checker: &mut Checker<'_, '_>, index: usize, ast::Typed { name, ty }: &ast::Typed<'_>) -> Type {
    if name.text != "self" {
        return checker.resolve_type(ty);
    }
    let written = checker.owner.map_or(Type::Error, |_| checker.resolve_type(ty));
    let message = match checker.owner {
        Some(owner) if index == 0 && (written == *owner || written == Type::Error) => return owner.clone(),
        Some(_) if index == 0 => "`self` has the type of its `impl`",
        Some(_) => "`self` must be the first parameter",
        None => "only a function in an `impl` can take `self`",
    };
    checker.report(Diagnostic::new("bad-self", name.span, message));
    Type::Error
}

/// Whether one type might fit the `impl`s for both of these.
fn overlap(a: &Type, b: &Type) -> bool {
    matches!((a, b), (Type::Param(_), _) | (_, Type::Param(_)))
        || a.same_constructor(b) && a.children().zip(b.children()).all(|(a, b)| overlap(a, b))
}
