//! The typed tree: what checking gives, and lowering takes.
//!
//! Invariant: a [`Checked`] has no errors in any script's file. The prelude's signatures and bodies are parsed and checked only when
//! asked for, because a short script would otherwise spend most of its life on them.

mod body;
mod types;

use std::fmt::Write;
use std::sync::{Arc, OnceLock};

pub use body::*;
use index_vec::{IndexVec, define_index_type};
pub use types::*;

use crate::Capability;
use crate::check::Names;
use crate::mir::{Effects, InlineHint};
use crate::source::{SourceId, Sources, Span};

define_index_type! {
    /// A function or method of one checked program.
    pub struct FnId = u32;
}

define_index_type! {
    /// A struct, enum or host type of one checked program.
    pub struct AdtId = u32;
}

/// A program without errors: a script, the files that it imports, the host's declarations and the prelude.
#[derive(Debug)]
pub struct Checked {
    pub sources: Sources,
    /// The file that was given to `check`.
    pub root: SourceId,
    pub functions: IndexVec<FnId, Function>,
    pub adts: IndexVec<AdtId, Adt>,
    /// The root's `fn main()`, or the function made of an expression to evaluate.
    pub main: Option<FnId>,
    /// Whether it was made of a [`History`](crate::History), whose entries are files without a module.
    pub(crate) is_interactive: bool,
    pub(crate) names: Names,
}

#[derive(Debug)]
pub struct Function {
    /// Without qualifiers: see [`Checked::function_name`].
    pub name: Arc<str>,
    /// The name in the source. Its file says who wrote the function.
    pub span: Span,
    /// The type after `impl`, in terms of `generics`.
    pub owner: Option<Type>,
    /// The names of the type parameters: the `impl`'s, then the function's own.
    pub generics: Vec<Arc<str>>,
    /// Whether the first parameter is `self`.
    pub has_self: bool,
    /// Declared `-> !`, as `exit` is. The signature says `()`, and a call has type `Never`.
    pub diverges: bool,
    pub hint: InlineHint,
    pub implementation: Implementation,
    /// How many of `generics` are the `impl`'s.
    pub(crate) impl_generics: usize,
    pub(crate) needs: Option<Capability>,
    /// From `fn` to the end.
    pub(crate) text: Span,
    pub(crate) signature: OnceLock<Signature>,
    pub(crate) body: OnceLock<Box<Body>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Implementation {
    /// In Still. The span runs from `fn` to the closing brace.
    Source(Span),
    /// `@intrinsic`: lowering knows it by name.
    Intrinsic,
    /// `@native`: the engine knows it by name.
    Native(Effects),
}

#[derive(Debug)]
pub struct Adt {
    /// Without its module: see [`Checked::type_name`].
    pub name: Arc<str>,
    pub span: Span,
    pub generics: Vec<Arc<str>>,
    pub kind: AdtKind,
}

#[derive(Debug)]
pub enum AdtKind {
    Struct(Vec<Field>),
    Enum(Vec<Variant>),
    /// `@native struct Handle;`
    Opaque,
}

#[derive(Debug)]
pub struct Field {
    pub name: Arc<str>,
    pub span: Span,
    pub ty: Type,
}

#[derive(Debug)]
pub struct Variant {
    pub name: Arc<str>,
    pub span: Span,
    pub payload: Vec<Type>,
}

impl Checked {
    /// In terms of the function's `generics`.
    pub fn signature(&self, function: FnId) -> &Signature {
        self.functions[function].signature.get_or_init(|| crate::check::prelude_signature(self, function))
    }

    /// The body of a function that is [`Implementation::Source`].
    ///
    /// # Panics
    /// With the diagnostics, if it is the prelude's and has an error.
    pub fn body(&self, function: FnId) -> &Body {
        self.functions[function].body.get_or_init(|| Box::new(crate::check::prelude_body(self, function)))
    }

    /// A free function of the prelude, hidden or not, whatever scripts declare.
    pub fn prelude_function(&self, name: &str) -> Option<FnId> {
        self.names.prelude_function(name)
    }

    /// A type of the prelude, such as `List`, `Map` or `Error`, whatever scripts declare.
    pub fn prelude_adt(&self, name: &str) -> Option<AdtId> {
        self.names.prelude_adt(name)
    }

    /// The function `name`, hidden or not, from the `impl` that fits `owner`, and that `impl`'s type arguments.
    pub fn method(&self, owner: &Type, name: &str) -> Option<(FnId, TypeArgs)> {
        crate::check::find_method(self, owner, name)
    }

    /// The variants of `ty`, if it is an enum.
    pub(crate) fn variants(&self, ty: &Type) -> Option<&[Variant]> {
        let Type::Adt(id, _) = ty else { return None };
        if let AdtKind::Enum(variants) = &self.adts[*id].kind { Some(variants) } else { None }
    }

    /// What a variant of `ty` holds. Nothing, if `ty` is no enum.
    pub(crate) fn payload_types(&self, ty: &Type, index: u32) -> Vec<Type> {
        let (Type::Adt(_, args), Some(variants)) = (ty, self.variants(ty)) else { return Vec::new() };
        variants[index as usize].payload.iter().map(|ty| ty.substitute(args)).collect()
    }

    /// As users write it: `area`, `shapes::Square::new`, `List::push`, `[int]::sort`, `List<int>::sort`. Distinct
    /// within a file. An `impl` for all type arguments shows none.
    pub fn function_name(&self, function: FnId) -> String {
        let Function { name, span, owner, generics, .. } = &self.functions[function];
        match owner {
            None => self.qualified(*span, name),
            Some(Type::Adt(id, args)) if args.iter().zip(0..).all(|(arg, index)| *arg == Type::Param(index)) => {
                format!("{}::{name}", self.qualified(self.adts[*id].span, &self.adts[*id].name))
            }
            Some(owner) => format!("{}::{name}", self.type_name(owner, generics)),
        }
    }

    /// As users write it, with modules: `Map<str, shapes::Square>?`. `generics` names the type parameters.
    /// A script's type may have the same name as one of the prelude's.
    pub fn type_name(&self, ty: &Type, generics: &[Arc<str>]) -> String {
        let name = |ty| self.type_name(ty, generics);
        let list = |types: &[Type]| types.iter().map(|ty| self.type_name(ty, generics)).collect::<Vec<_>>().join(", ");
        match ty {
            Type::Unit => "()".into(),
            Type::Int => "int".into(),
            Type::Float => "float".into(),
            Type::Bool => "bool".into(),
            Type::Str => "str".into(),
            Type::Never => "!".into(),
            Type::Var(_) | Type::Error => "_".into(),
            Type::Param(index) => generics[*index as usize].to_string(),
            Type::Array(element) => format!("[{}]", name(element)),
            Type::Optional(inner) if matches!(**inner, Type::Fn(_)) => format!("({})?", name(inner)),
            Type::Optional(inner) => format!("{}?", name(inner)),
            Type::Fn(f) if f.result == Type::Unit => format!("fn({})", list(&f.params)),
            Type::Fn(f) => format!("fn({}) -> {}", list(&f.params), name(&f.result)),
            Type::Adt(id, args) => {
                let mut text = self.qualified(self.adts[*id].span, &self.adts[*id].name);
                if !args.is_empty() {
                    _ = write!(text, "<{}>", list(args));
                }
                text
            }
        }
    }

    fn qualified(&self, declared: Span, name: &str) -> String {
        match &*self.sources[declared.file].module {
            "" => name.into(),
            module => format!("{module}::{name}"),
        }
    }
}
