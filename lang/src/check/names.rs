//! What each name means in each file.
//!
//! As in Rust, values and types have separate names. A file's own items hide the host's, which hide the prelude's.

use std::sync::Arc;

use index_vec::{IndexVec, define_index_type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::source::{SourceId, Span};
use crate::typed::{AdtId, Checked, Constant, FnId, Type, TypeArgs};
use crate::{Capability, SourceKind};

define_index_type! {
    pub struct ConstId = u32;
}

define_index_type! {
    pub struct ScopeId = u32;
}

pub const PRELUDE: ScopeId = ScopeId::from_raw_unchecked(0);
pub const HOST: ScopeId = ScopeId::from_raw_unchecked(1);
/// The root file's, which all the entries of a history share.
pub const ROOT: ScopeId = ScopeId::from_raw_unchecked(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Def {
    Function(FnId),
    Const(ConstId),
    Adt(AdtId),
    Module(SourceId),
    /// Something whose declaration had an error.
    Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namespace {
    Values,
    /// Modules are here too.
    Types,
}

pub type Scope = [FxHashMap<Arc<str>, Def>; 2];

/// The outermost part of a type, by which `impl`s are filed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Head {
    Int,
    Float,
    Bool,
    Str,
    Array,
    Adt(AdtId),
}

impl Head {
    pub fn of(ty: &Type) -> Option<Head> {
        Some(match ty {
            Type::Int => Head::Int,
            Type::Float => Head::Float,
            Type::Bool => Head::Bool,
            Type::Str => Head::Str,
            Type::Array(_) => Head::Array,
            Type::Adt(id, _) => Head::Adt(*id),
            _ => return None,
        })
    }
}

#[derive(Debug)]
pub struct Const {
    pub span: Span,
    pub ty: Type,
    /// `None` until it is evaluated. If that fails, `ty` becomes `Error`.
    pub value: Option<Constant>,
}

#[derive(Debug, Default)]
pub struct Names {
    pub scopes: IndexVec<ScopeId, Scope>,
    pub file_scopes: IndexVec<SourceId, ScopeId>,
    /// Several functions share a name where their `impl`s are for different type arguments.
    pub methods: FxHashMap<Head, FxHashMap<Arc<str>, SmallVec<[FnId; 1]>>>,
    /// The index of each field or variant.
    pub members: IndexVec<AdtId, FxHashMap<Arc<str>, u32>>,
    pub consts: IndexVec<ConstId, Const>,
    pub capabilities: Vec<Capability>,
    pub root_has_items: bool,
}

impl Names {
    fn get(&self, scope: ScopeId, namespace: Namespace, name: &str) -> Option<Def> {
        self.scopes[scope][namespace as usize].get(name).copied()
    }

    pub fn prelude_function(&self, name: &str) -> Option<FnId> {
        match self.get(PRELUDE, Namespace::Values, name)? {
            Def::Function(id) => Some(id),
            _ => None,
        }
    }

    pub fn prelude_adt(&self, name: &str) -> Option<AdtId> {
        match self.get(PRELUDE, Namespace::Types, name)? {
            Def::Adt(id) => Some(id),
            _ => None,
        }
    }

    pub fn methods(&self, owner: &Type, name: &str) -> &[FnId] {
        Head::of(owner).and_then(|head| self.methods.get(&head)?.get(name)).map_or(&[], |found| found)
    }
}

/// The names that one file can see.
#[derive(Clone, Copy)]
pub struct View<'c> {
    pub program: &'c Checked,
    pub file: SourceId,
}

impl<'c> View<'c> {
    pub fn is_prelude(self, file: SourceId) -> bool {
        self.program.sources[file].kind == SourceKind::Prelude
    }

    /// Whether what `file` keeps to itself is out of reach.
    pub fn is_barred_from(self, file: SourceId) -> bool {
        self.is_prelude(file) && !self.is_prelude(self.file)
    }

    /// The scopes to search, for a bare name or for one in `module`, each with whether its `_` names are hidden.
    fn scopes(self, module: Option<SourceId>) -> impl Iterator<Item = (ScopeId, bool)> {
        let file = module.unwrap_or(self.file);
        let outside = !self.is_prelude(self.file);
        let own = (self.program.names.file_scopes[file], self.is_barred_from(file));
        let host = (module.is_none() && outside).then_some((HOST, false));
        [Some(own), host, module.is_none().then_some((PRELUDE, outside))].into_iter().flatten()
    }

    pub fn lookup(self, module: Option<SourceId>, namespace: Namespace, name: &str) -> Option<Def> {
        let mut visible = self.scopes(module).filter(|&(_, hides)| !(hides && name.starts_with('_')));
        visible.find_map(|(scope, _)| self.program.names.get(scope, namespace, name))
    }

    /// Names to suggest.
    pub fn all(self, module: Option<SourceId>, namespace: Namespace) -> impl Iterator<Item = &'c str> {
        self.scopes(module).flat_map(move |(scope, hides)| {
            let names = self.program.names.scopes[scope][namespace as usize].keys().map(|name| &**name);
            names.filter(move |name| !(hides && name.starts_with('_')))
        })
    }

    pub fn sees_method(self, function: FnId) -> bool {
        let function = &self.program.functions[function];
        !(function.name.starts_with('_') && self.is_barred_from(function.span.file))
    }

    /// The index of a field or variant.
    pub fn member(self, adt: AdtId, name: &str) -> Option<u32> {
        let public = || name == "message" && Some(adt) == self.program.prelude_adt("Error");
        let visible = !self.is_barred_from(self.program.adts[adt].span.file) || public();
        self.program.names.members[adt].get(name).copied().filter(|_| visible)
    }
}

pub fn find_method(program: &Checked, owner: &Type, name: &str) -> Option<(FnId, TypeArgs)> {
    program.names.methods(owner, name).iter().find_map(|&id| {
        let function = &program.functions[id];
        let mut args = vec![None; function.generics.len()];
        bind(function.owner.as_ref()?, owner, &mut args).then(|| (id, args.into_iter().map_while(|arg| arg).collect()))
    })
}

/// Finds the `args` that make `pattern` equal to `ty`.
fn bind(pattern: &Type, ty: &Type, args: &mut [Option<Type>]) -> bool {
    match pattern {
        Type::Param(index) => args[*index as usize].get_or_insert_with(|| ty.clone()) == ty,
        _ => pattern.same_constructor(ty) && pattern.children().zip(ty.children()).all(|(p, t)| bind(p, t, args)),
    }
}
