//! A whole program: its functions, and the tables that their instructions index.

use std::sync::Arc;

use index_vec::{IndexVec, define_index_type};

use super::{Function, Ty};
use crate::SourceFile;

define_index_type! {
    /// A function. It keeps its id from one version of a script to the next.
    pub struct FuncId = u32;
}

define_index_type! {
    /// A kind of object, as its header names it. An enum's variants have consecutive ids.
    pub struct LayoutId = u32;
}

define_index_type! {
    /// A function that the engine provides.
    pub struct NativeId = u32;
}

define_index_type! {
    /// An object that is made before the program runs.
    pub struct StaticId = u32;
}

define_index_type! {
    /// A source file. It keeps its id from one version of a script to the next.
    pub struct FileId = u32;
}

/// The layouts that every program starts with, because natives make such objects.
impl LayoutId {
    /// `str`: an array of `Byte`.
    pub const STR: Self = Self::from_raw_unchecked(0);
    /// `[int]`.
    pub const INTS: Self = Self::from_raw_unchecked(1);
    /// `[str]`.
    pub const STRS: Self = Self::from_raw_unchecked(2);
    /// `Error`: its message, and its frames as an `[int]` that only the engine can read.
    pub const ERROR: Self = Self::from_raw_unchecked(3);
    /// `Resource`: one `Int` that stands for something of the engine's, which is dropped when the object dies.
    pub const RESOURCE: Self = Self::from_raw_unchecked(4);
}

/// What an array holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Int,
    Float,
    Ref,
    /// One byte.
    Bool,
    /// One byte of a string, read as an `Int`. Only a new string is written, a word at a time.
    Byte,
}

/// One word of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldLayout {
    pub name: Arc<str>,
    pub ty: Ty,
    pub mutable: bool,
}

/// What follows an object's header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A struct, a variant, a closure, a captured variable's cell or an optional's box: one word for each field.
    Record(Vec<FieldLayout>),
    /// A length, then the elements.
    Array(Element),
}

/// A kind of object. Each Still type has its own, so objects of two layouts never alias.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// As users see it: `Node`, `Expr::Num`, `[int]`.
    pub name: Arc<str>,
    pub shape: Shape,
    /// What calling such an object runs, where it is a closure.
    pub function: Option<FuncId>,
}

/// What a native may do besides giving a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effects {
    /// Nothing: it is brief, cannot stop or throw, and its result depends on its arguments alone.
    Pure,
    /// It may allocate, stop and throw, but neither reads nor writes anything mutable, and orders no memory.
    Allocates,
    Any,
}

/// A function that the engine provides, and finds by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Native {
    pub name: Arc<str>,
    pub params: Vec<Ty>,
    pub results: Vec<Ty>,
    pub effects: Effects,
}

/// An object that never moves or dies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Static {
    Str(Arc<str>),
    /// A variant without a payload, or a closure that captures nothing.
    Empty(LayoutId),
}

/// Baseline functions and their tables. A new version of the script replaces functions and files, and only appends
/// to the other tables.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub functions: IndexVec<FuncId, Arc<Function>>,
    pub layouts: IndexVec<LayoutId, Arc<Layout>>,
    pub natives: IndexVec<NativeId, Arc<Native>>,
    pub statics: IndexVec<StaticId, Static>,
    pub files: IndexVec<FileId, SourceFile>,
}
