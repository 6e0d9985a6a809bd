//! The syntax tree. It borrows its names from the source text.
//!
//! Invariant: anything that generated code repeats thousands of times (operators, method calls, `else if`) is a list,
//! so the tree is only as deep as the text is nested.

use crate::source::Span;
use crate::typed::{ArithmeticOp, CompareOp, Constant};

#[derive(Clone, Copy, Debug)]
pub struct Name<'s> {
    pub text: &'s str,
    pub span: Span,
}

#[derive(Debug)]
pub enum Item<'s> {
    Function(Function<'s>),
    Adt(Adt<'s>),
    Impl(Impl<'s>),
    Const(Const<'s>),
    Import(Name<'s>),
    /// An item that did not parse. Uses of its name are not reported.
    Broken(Name<'s>),
}

#[derive(Clone, Copy, Debug)]
pub struct Attribute<'s> {
    pub name: Name<'s>,
    pub argument: Option<Name<'s>>,
}

#[derive(Debug)]
pub struct Function<'s> {
    pub attributes: Vec<Attribute<'s>>,
    pub name: Name<'s>,
    pub generics: Vec<Name<'s>>,
    /// A bare `self` has the type `Self`.
    pub params: Vec<Typed<'s>>,
    pub result: Option<Type<'s>>,
    pub body: FunctionBody<'s>,
    /// From `fn` to the end.
    pub span: Span,
}

#[derive(Debug)]
pub enum FunctionBody<'s> {
    Parsed(Box<Expr<'s>>),
    /// Left for later, or too damaged to check.
    Skipped,
    /// `fn f();`
    Absent,
}

/// A parameter or a field.
#[derive(Debug)]
pub struct Typed<'s> {
    pub name: Name<'s>,
    pub ty: Type<'s>,
}

#[derive(Debug)]
pub struct Adt<'s> {
    pub name: Name<'s>,
    pub generics: Vec<Name<'s>>,
    pub kind: AdtKind<'s>,
}

#[derive(Debug)]
pub enum AdtKind<'s> {
    Struct(Vec<Typed<'s>>),
    Enum(Vec<(Name<'s>, Vec<Type<'s>>)>),
    Opaque,
}

#[derive(Debug)]
pub struct Impl<'s> {
    pub generics: Vec<Name<'s>>,
    pub owner: Type<'s>,
    pub functions: Vec<Function<'s>>,
}

#[derive(Debug)]
pub struct Const<'s> {
    pub name: Name<'s>,
    pub ty: Type<'s>,
    pub value: Expr<'s>,
}

#[derive(Debug)]
pub struct Type<'s> {
    pub kind: TypeKind<'s>,
    pub span: Span,
}

#[derive(Debug)]
pub enum TypeKind<'s> {
    Unit,
    Never,
    /// One name without arguments, `_` included.
    Name(&'s str),
    Path(Path<'s>),
    Array(Box<Type<'s>>),
    Optional(Box<Type<'s>>),
    Fn(Vec<Type<'s>>, Option<Box<Type<'s>>>),
    Error,
}

/// Never empty.
pub type Path<'s> = Vec<Segment<'s>>;

#[derive(Debug)]
pub struct Segment<'s> {
    pub name: Name<'s>,
    pub args: Vec<Type<'s>>,
}

impl<'s> From<Name<'s>> for Segment<'s> {
    fn from(name: Name<'s>) -> Self {
        Segment { name, args: Vec::new() }
    }
}

#[derive(Debug)]
pub struct Expr<'s> {
    pub kind: ExprKind<'s>,
    pub span: Span,
}

type Child<'s> = Box<Expr<'s>>;

#[derive(Debug)]
pub enum ExprKind<'s> {
    Unit,
    Nil,
    Literal(Constant),
    /// Text and values, each with its number of decimals.
    Interpolated(Vec<(Expr<'s>, Option<u32>)>),
    Name(Name<'s>),
    Path(Path<'s>),
    Struct(Path<'s>, Vec<(Name<'s>, Expr<'s>)>),
    Array(Vec<Expr<'s>>),
    Repeat {
        element: Child<'s>,
        length: Child<'s>,
    },
    Closure(Box<Closure<'s>>),
    Postfix(Child<'s>, Vec<Link<'s>>),
    Negate(Child<'s>),
    Not(Child<'s>),
    /// Operators of one precedence.
    Binary(Child<'s>, Vec<Operation<'s>>),
    Assign {
        place: Child<'s>,
        op: Option<(ArithmeticOp, Span)>,
        value: Child<'s>,
    },
    Block(Vec<Statement<'s>>, Option<Child<'s>>),
    If(Vec<(Condition<'s>, Expr<'s>)>, Option<Child<'s>>),
    Match(Child<'s>, Vec<(Pattern<'s>, Expr<'s>)>),
    While(Box<Condition<'s>>, Child<'s>),
    Loop(Child<'s>),
    For(Box<For<'s>>),
    Break,
    Continue,
    Return(Option<Child<'s>>),
    Throw(Child<'s>),
    Try {
        body: Child<'s>,
        error: Name<'s>,
        handler: Child<'s>,
    },
    Lock {
        object: Child<'s>,
        body: Child<'s>,
    },
    Error,
}

#[derive(Debug)]
pub struct Closure<'s> {
    pub params: Vec<(Name<'s>, Option<Type<'s>>)>,
    pub result: Option<Type<'s>>,
    pub body: Expr<'s>,
}

/// One step of a postfix chain.
#[derive(Debug)]
pub struct Link<'s> {
    pub kind: LinkKind<'s>,
    pub span: Span,
}

#[derive(Debug)]
pub enum LinkKind<'s> {
    Call(Vec<Expr<'s>>),
    Method(Segment<'s>, Vec<Expr<'s>>),
    Field(Name<'s>),
    Index(Expr<'s>),
    Unwrap,
    Cast(Type<'s>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Arithmetic(ArithmeticOp),
    Compare(CompareOp),
    Coalesce,
    And,
    Or,
}

#[derive(Debug)]
pub struct Operation<'s> {
    pub op: Operator,
    pub span: Span,
    pub operand: Expr<'s>,
}

#[derive(Debug)]
pub struct Condition<'s> {
    /// The name after `let`.
    pub binding: Option<Name<'s>>,
    pub value: Expr<'s>,
}

#[derive(Debug)]
pub struct For<'s> {
    pub key: Option<Name<'s>>,
    pub value: Name<'s>,
    /// The collection, or the start of the range.
    pub source: Expr<'s>,
    /// The end of the range, and whether it is included.
    pub end: Option<(Expr<'s>, bool)>,
    pub body: Expr<'s>,
}

#[derive(Debug)]
pub enum Statement<'s> {
    Let { mutable: bool, name: Name<'s>, ty: Option<Box<Type<'s>>>, value: Expr<'s> },
    Expr { value: Expr<'s>, semicolon: Option<Span> },
}

#[derive(Debug)]
pub struct Pattern<'s> {
    pub kind: PatternKind<'s>,
    pub span: Span,
}

#[derive(Debug)]
pub enum PatternKind<'s> {
    Wildcard,
    Nil,
    Literal(Constant),
    /// A new name, a constant, or a variant with its payload.
    Path(Path<'s>, Option<Vec<Pattern<'s>>>),
    Or(Vec<Pattern<'s>>),
}
