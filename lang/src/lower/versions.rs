//! Matches a new version's functions and types with those of earlier ones, by name.
//!
//! Invariant: a name never changes its type or signature, even if some version in between left it out, since objects
//! and frames of any version may be alive. The linker's keys are rewritten to the new version's ids once, here, so
//! that lowering never translates; names that are gone get ids past the end.

use std::sync::Arc;

use index_vec::{Idx, IndexVec};
use rustc_hash::FxHashMap;

use super::Linker;
use crate::typed::{AdtId, AdtKind, FnId, Type};
use crate::{Checked, Diagnostic, SourceKind, Span};

#[derive(Clone, Debug, Default)]
pub(super) struct Declarations {
    functions: IndexVec<FnId, Declaration>,
    adts: IndexVec<AdtId, Declaration>,
}

#[derive(Clone, Debug)]
struct Declaration {
    name: String,
    author: SourceKind,
    form: Form,
    generics: usize,
    /// A struct's fields or an enum's variants, each with its types; or a function's parameters and result.
    members: Vec<(Option<Arc<str>>, Vec<Type>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Function { diverges: bool },
    Struct,
    Enum,
    Opaque,
}

impl Declarations {
    fn of(checked: &Checked) -> Self {
        let author = |span: Span| checked.sources[span.file].kind;
        let functions = checked.functions.iter_enumerated().map(|(id, function)| {
            // The prelude is the same in every version, ids included, so start-up need not spell it out.
            let signature = (author(function.span) != SourceKind::Prelude).then(|| checked.signature(id));
            Declaration {
                name: match signature {
                    None => String::new(),
                    // At a prompt, another signature makes another function. Old closures go on calling the old one.
                    Some(signature) if checked.is_interactive => {
                        let ty = checked.type_name(&Type::Fn(Arc::new(signature.clone())), &function.generics);
                        format!("{}<{}>: {ty}", checked.function_name(id), function.generics.len())
                    }
                    Some(_) => checked.function_name(id),
                },
                author: author(function.span),
                form: Form::Function { diverges: function.diverges },
                generics: function.generics.len(),
                members: signature
                    .map(|s| (None, s.params.iter().chain([&s.result]).cloned().collect()))
                    .into_iter()
                    .collect(),
            }
        });
        let adts = checked.adts.iter_enumerated().map(|(id, adt)| {
            let (form, members) = match &adt.kind {
                AdtKind::Struct(fields) => {
                    (Form::Struct, fields.iter().map(|f| (Some(f.name.clone()), vec![f.ty.clone()])).collect())
                }
                AdtKind::Enum(variants) => {
                    (Form::Enum, variants.iter().map(|v| (Some(v.name.clone()), v.payload.clone())).collect())
                }
                AdtKind::Opaque => (Form::Opaque, Vec::new()),
            };
            let name = checked.type_name(&Type::Adt(id, Arc::default()), &[]);
            Declaration { name, author: author(adt.span), form, generics: adt.generics.len(), members }
        });
        Self { functions: functions.collect(), adts: adts.collect() }
    }
}

/// What the ids of the version before have become.
pub(super) struct Renumbering {
    pub functions: IndexVec<FnId, FnId>,
    adts: IndexVec<AdtId, AdtId>,
}

impl Renumbering {
    pub fn ty(&self, ty: &Type) -> Type {
        match ty.map_children(|child| self.ty(child)) {
            Type::Adt(id, args) => Type::Adt(self.adts[id], args),
            other => other,
        }
    }

    /// Appends the declarations that are gone to `new`, and gives the ids of those that differ.
    fn carry_over<I: Idx>(
        &self,
        old: IndexVec<I, Declaration>,
        ids: &IndexVec<I, I>,
        new: &mut IndexVec<I, Declaration>,
    ) -> Vec<I> {
        let mut changed = Vec::new();
        for (mut before, &id) in old.into_iter().zip(ids) {
            for ty in before.members.iter_mut().flat_map(|(_, types)| types) {
                *ty = self.ty(ty);
            }
            match new.get(id) {
                Some(now)
                    if (now.form, now.generics, &now.members) == (before.form, before.generics, &before.members) => {}
                Some(_) => changed.push(id),
                None => _ = new.push(before),
            }
        }
        changed
    }
}

fn new_ids<I: Idx>(old: &IndexVec<I, Declaration>, new: &IndexVec<I, Declaration>) -> IndexVec<I, I> {
    if old.is_empty() {
        return IndexVec::new();
    }
    fn key(declaration: &Declaration) -> (u8, &str) {
        (declaration.author as u8, &declaration.name)
    }
    let by_name: FxHashMap<_, I> = new.iter_enumerated().map(|(id, declaration)| (key(declaration), id)).collect();
    let mut gone = new.len() - 1;
    let mut past_the_end = || {
        gone += 1;
        I::from_usize(gone)
    };
    let renumber = |(id, declaration): (I, &Declaration)| match declaration.author {
        SourceKind::Prelude => id,
        _ => by_name.get(&key(declaration)).copied().unwrap_or_else(&mut past_the_end),
    };
    old.iter_enumerated().map(renumber).collect()
}

impl Linker {
    /// Makes `checked` the version that the tables speak of.
    pub(super) fn adopt(&mut self, checked: &Checked) -> Result<(), Vec<Diagnostic>> {
        let old = std::mem::replace(&mut self.declarations, Declarations::of(checked));
        let new = &mut self.declarations;
        let ids =
            Renumbering { functions: new_ids(&old.functions, &new.functions), adts: new_ids(&old.adts, &new.adts) };

        let mut errors = Vec::new();
        for id in ids.carry_over(old.adts, &ids.adts, &mut new.adts) {
            let message = format!("the type `{}` differs from the one that is loaded", new.adts[id].name);
            let help = "its values may still be in use: give the new type another name, or restart the script";
            errors.push(Diagnostic::new("changed-type", checked.adts[id].span, message).label("changed").help(help));
        }
        for id in ids.carry_over(old.functions, &ids.functions, &mut new.functions) {
            let message = format!("the signature of `{}` differs from the one that is loaded", new.functions[id].name);
            let help = "running code may still call it: give the new function another name, or restart the script";
            let span = checked.functions[id].span;
            errors.push(Diagnostic::new("changed-signature", span, message).label("changed").help(help));
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        self.instances = self.instances.drain().map(|(instance, id)| (instance.renumbered(&ids), id)).collect();
        self.layouts = self.layouts.drain().map(|((purpose, ty), id)| ((purpose, ids.ty(&ty)), id)).collect();
        Ok(())
    }
}
