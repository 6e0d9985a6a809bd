//! Types, as trees that compare and hash by structure.
//!
//! Invariant: no type has more than [`MAX_TYPE_SIZE`] parts, so walking one is cheap and shallow. Interning would make
//! comparison quicker still, but then checking a body on demand, and substituting, would need a mutable table.

use std::sync::Arc;

use super::AdtId;
use crate::{Diagnostic, Span};

/// The most parts that a type may have: `Map<str, [int]>` has four. Each line of a program can double a type's size.
pub const MAX_TYPE_SIZE: usize = 256;

pub(crate) fn type_too_large(span: Span) -> Diagnostic {
    Diagnostic::new("type-limit", span, format!("the type of this has more than {MAX_TYPE_SIZE} parts"))
        .help("wrap a part of it in a struct without type parameters")
}

/// The arguments of a generic type or function.
pub type TypeArgs = Arc<[Type]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Unit,
    Int,
    Float,
    Bool,
    Str,
    Array(Arc<Type>),
    Optional(Arc<Type>),
    Fn(Arc<Signature>),
    /// A struct, an enum or a host's type.
    Adt(AdtId, TypeArgs),
    /// An index into the `generics` of the enclosing function or type.
    Param(u32),
    /// The type of an expression that never finishes. It is never part of another type, nor a local's.
    Never,
    /// Still to be inferred. A checked program has none.
    Var(u32),
    /// Stands where an error was reported, and fits everything. A checked program has none.
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub params: Vec<Type>,
    pub result: Type,
}

impl Type {
    pub fn array(element: Type) -> Type {
        Type::Array(Arc::new(element))
    }

    pub fn optional(inner: Type) -> Type {
        Type::Optional(Arc::new(inner))
    }

    pub fn function(params: Vec<Type>, result: Type) -> Type {
        Type::Fn(Arc::new(Signature { params, result }))
    }

    /// The types directly inside this one.
    pub fn children(&self) -> impl Iterator<Item = &Type> {
        let (list, last): (&[Type], _) = match self {
            Type::Array(inner) | Type::Optional(inner) => (&[], Some(&**inner)),
            Type::Fn(signature) => (&signature.params, Some(&signature.result)),
            Type::Adt(_, args) => (args, None),
            _ => (&[], None),
        };
        list.iter().chain(last)
    }

    /// This type with `change` applied to each of its children.
    pub fn map_children(&self, mut change: impl FnMut(&Type) -> Type) -> Type {
        match self {
            Type::Array(element) => Type::array(change(element)),
            Type::Optional(inner) => Type::optional(change(inner)),
            Type::Fn(f) => Type::function(f.params.iter().map(&mut change).collect(), change(&f.result)),
            Type::Adt(id, args) if !args.is_empty() => Type::Adt(*id, args.iter().map(change).collect()),
            _ => self.clone(),
        }
    }

    /// Whether two types agree in everything but their children.
    pub fn same_constructor(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::Array(_), Type::Array(_)) | (Type::Optional(_), Type::Optional(_)) => true,
            (Type::Fn(a), Type::Fn(b)) => a.params.len() == b.params.len(),
            (Type::Adt(a, _), Type::Adt(b, _)) => a == b,
            _ => self == other,
        }
    }

    /// Whether `test` holds for this type or any part of it.
    pub fn contains(&self, test: &impl Fn(&Type) -> bool) -> bool {
        test(self) || self.children().any(|child| child.contains(test))
    }

    /// The number of parts. Whoever substitutes without bound checks it against [`MAX_TYPE_SIZE`].
    pub fn size(&self) -> usize {
        1 + self.children().map(Type::size).sum::<usize>()
    }

    /// This type with each `Param(i)` replaced by `args[i]`.
    pub fn substitute(&self, args: &[Type]) -> Type {
        match self {
            Type::Param(index) => args[*index as usize].clone(),
            _ if args.is_empty() => self.clone(),
            _ => self.map_children(|child| child.substitute(args)),
        }
    }
}
