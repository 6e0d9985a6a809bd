//! The Still type that a Rust type stands for, and how its values are held.

use std::fmt;
use std::sync::Arc;

use stillpoint_lang::ValueType;
use stillpoint_lang::mir::Element;

use crate::Error;

/// A Still type, without the layouts that only a loaded script can give it. It prints as source text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Unit,
    Int,
    Float,
    Bool,
    Str,
    Array(Box<Type>),
    Optional(Box<Type>),
    Function(Vec<Type>, Box<Type>),
    Host(Arc<str>),
    /// A struct or enum of the script's.
    Named(Arc<str>),
    /// Any type whose values are objects.
    AnyObject,
}

impl From<&ValueType> for Type {
    fn from(ty: &ValueType) -> Self {
        let boxed = |ty: &ValueType| Box::new(ty.into());
        match ty {
            ValueType::Unit => Self::Unit,
            ValueType::Int => Self::Int,
            ValueType::Float => Self::Float,
            ValueType::Bool => Self::Bool,
            ValueType::Str => Self::Str,
            ValueType::Array(element, _) => Self::Array(boxed(element)),
            ValueType::Optional(inner, _) => Self::Optional(boxed(inner)),
            ValueType::Function(params, result) => {
                Self::Function(params.iter().map(Self::from).collect(), boxed(result))
            }
            ValueType::Host(name) => Self::Host(name.clone()),
            ValueType::Other(name, _) => Self::Named(name.clone()),
        }
    }
}

impl Type {
    /// Everything unsafe at the boundary rests on this answer.
    pub fn admits(&self, found: &Self) -> bool {
        match (self, found) {
            (Self::AnyObject, Self::Named(name)) => &**name != "!",
            (Self::AnyObject, _) => matches!(found, Self::Str | Self::Array(_) | Self::Function(..) | Self::Host(_)),
            (Self::Array(ours), Self::Array(theirs)) | (Self::Optional(ours), Self::Optional(theirs)) => {
                ours.admits(theirs)
            }
            (Self::Function(ours, _), Self::Function(theirs, _)) => {
                ours.len() == theirs.len() && self.parts().zip(found.parts()).all(|(ours, theirs)| ours.admits(theirs))
            }
            _ => self == found,
        }
    }

    /// `what` is the thing whose type is `found`.
    pub fn require(&self, what: impl fmt::Display, found: &ValueType) -> Result<(), Error> {
        let found = found.into();
        if self.admits(&found) { Ok(()) } else { Err(self.mismatch(what, &found)) }
    }

    pub fn mismatch(&self, what: impl fmt::Display, found: &Self) -> Error {
        Error::WrongType { what: what.to_string(), expected: self.to_string(), found: found.to_string() }
    }

    /// The types directly inside this one.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let (params, last): (&[Self], _) = match self {
            Self::Array(inner) | Self::Optional(inner) => (&[], Some(&**inner)),
            Self::Function(params, result) => (params, Some(result)),
            _ => (&[], None),
        };
        params.iter().chain(last)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit => f.write_str("()"),
            Self::Int => f.write_str("int"),
            Self::Float => f.write_str("float"),
            Self::Bool => f.write_str("bool"),
            Self::Str => f.write_str("str"),
            Self::Array(element) => write!(f, "[{element}]"),
            Self::Optional(inner) if matches!(**inner, Self::Function(..)) => write!(f, "({inner})?"),
            Self::Optional(inner) => write!(f, "{inner}?"),
            Self::Function(params, result) => {
                write!(f, "fn({})", params.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))?;
                if **result == Self::Unit { Ok(()) } else { write!(f, " -> {result}") }
            }
            Self::Host(name) | Self::Named(name) => f.write_str(name),
            Self::AnyObject => f.write_str("_"),
        }
    }
}

/// What is inside an array or an optional.
#[inline]
pub fn inner(ty: &ValueType) -> &ValueType {
    match ty {
        ValueType::Array(inner, _) | ValueType::Optional(inner, _) => inner,
        _ => unreachable!("the type was checked"),
    }
}

/// How a value is held in registers, as the table in [`stillpoint_lang::mir`] says. It is a constant of each Rust type,
/// so a call's conversions compile to plain moves.
#[derive(Clone, Copy)]
pub struct Repr {
    /// What its one value, or its payload, is.
    pub word: Option<Element>,
    /// How many optionals are round that.
    pub layers: u64,
}

impl Repr {
    pub const OBJECT: Self = Self::plain(Element::Ref);

    pub const fn plain(word: Element) -> Self {
        Self { word: Some(word), layers: 0 }
    }

    #[inline]
    pub const fn is_reference(self) -> bool {
        matches!(self.word, Some(Element::Ref))
    }

    /// A null reference serves for one layer.
    #[inline]
    pub const fn has_tag(self) -> bool {
        self.layers > self.is_reference() as u64
    }

    /// What an array holds for it.
    #[inline]
    pub const fn element(self) -> Element {
        match self.word {
            _ if self.has_tag() => Element::Ref,
            Some(word) => word,
            None => Element::Bool,
        }
    }
}
