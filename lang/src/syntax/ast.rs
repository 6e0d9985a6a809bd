//! The syntax tree. It lives in an arena, and borrows its names from the source text.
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

#[derive(Clone, Copy, Debug)]
pub enum Literal<'s> {
    Int(i64),
    Float(f64),
    Bool(bool),
    Str(&'s str),
}

impl From<Literal<'_>> for Constant {
    fn from(literal: Literal<'_>) -> Self {
        match literal {
            Literal::Int(value) => Constant::Int(value),
            Literal::Float(value) => Constant::Float(value),
            Literal::Bool(value) => Constant::Bool(value),
            Literal::Str(text) => Constant::Str(text.into()),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Item<'s> {
    Function(&'s Function<'s>),
    Adt(Adt<'s>),
    Impl(Impl<'s>),
    Const(&'s Const<'s>),
    Import(Name<'s>),
    /// An item that did not parse. Uses of its name are not reported.
    Broken(Name<'s>),
}

#[derive(Clone, Copy, Debug)]
pub struct Attribute<'s> {
    pub name: Name<'s>,
    pub argument: Option<Name<'s>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Function<'s> {
    pub attributes: &'s [Attribute<'s>],
    pub name: Name<'s>,
    pub generics: &'s [Name<'s>],
    pub has_self: bool,
    /// Whether the result is `!`.
    pub diverges: bool,
    /// A bare `self` has the type `Self`.
    pub params: &'s [Typed<'s>],
    pub result: Option<&'s Type<'s>>,
    pub body: FunctionBody<'s>,
    /// From `fn` to the end.
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum FunctionBody<'s> {
    Parsed(&'s Expr<'s>),
    /// Left for later, and so are the parameters and the result.
    Deferred,
    /// Too damaged to check.
    Broken,
    /// `fn f();`
    Absent,
}

/// A parameter or a field.
#[derive(Clone, Copy, Debug)]
pub struct Typed<'s> {
    pub name: Name<'s>,
    pub ty: Type<'s>,
}

#[derive(Clone, Copy, Debug)]
pub struct Adt<'s> {
    pub name: Name<'s>,
    pub generics: &'s [Name<'s>],
    pub kind: AdtKind<'s>,
}

#[derive(Clone, Copy, Debug)]
pub enum AdtKind<'s> {
    Struct(&'s [Typed<'s>]),
    Enum(&'s [(Name<'s>, &'s [Type<'s>])]),
    Opaque,
}

#[derive(Clone, Copy, Debug)]
pub struct Impl<'s> {
    pub generics: &'s [Name<'s>],
    pub owner: Type<'s>,
    pub functions: &'s [&'s Function<'s>],
}

#[derive(Clone, Copy, Debug)]
pub struct Const<'s> {
    pub name: Name<'s>,
    pub ty: Type<'s>,
    pub value: Expr<'s>,
}

#[derive(Clone, Copy, Debug)]
pub struct Type<'s> {
    pub kind: TypeKind<'s>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum TypeKind<'s> {
    Unit,
    Never,
    /// One name without arguments, `_` included.
    Name(&'s str),
    Path(Path<'s>),
    Array(&'s Type<'s>),
    Optional(&'s Type<'s>),
    Fn(&'s [Type<'s>], Option<&'s Type<'s>>),
    Error,
}

/// Never empty.
pub type Path<'s> = &'s [Segment<'s>];

#[derive(Clone, Copy, Debug)]
pub struct Segment<'s> {
    pub name: Name<'s>,
    pub args: &'s [Type<'s>],
}

impl<'s> From<Name<'s>> for Segment<'s> {
    fn from(name: Name<'s>) -> Self {
        Segment { name, args: &[] }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Expr<'s> {
    pub kind: ExprKind<'s>,
    pub span: Span,
}

type Child<'s> = &'s Expr<'s>;

#[derive(Clone, Copy, Debug)]
pub enum ExprKind<'s> {
    Unit,
    Nil,
    Literal(Literal<'s>),
    /// Text and values, each with its number of decimals.
    Interpolated(&'s [(Expr<'s>, Option<u32>)]),
    Name(Name<'s>),
    Path(Path<'s>),
    Struct(Path<'s>, &'s [(Name<'s>, Expr<'s>)]),
    Array(&'s [Expr<'s>]),
    Repeat {
        element: Child<'s>,
        length: Child<'s>,
    },
    Closure(&'s Closure<'s>),
    Postfix(Child<'s>, &'s [Link<'s>]),
    Negate(Child<'s>),
    Not(Child<'s>),
    /// Operators of one precedence.
    Binary(Child<'s>, &'s [Operation<'s>]),
    Assign {
        place: Child<'s>,
        op: Option<(ArithmeticOp, Span)>,
        value: Child<'s>,
    },
    Block(&'s [Statement<'s>], Option<Child<'s>>),
    If(&'s [(Condition<'s>, Expr<'s>)], Option<Child<'s>>),
    Match(Child<'s>, &'s [(Pattern<'s>, Expr<'s>)]),
    While(&'s Condition<'s>, Child<'s>),
    Loop(Child<'s>),
    For(&'s For<'s>),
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

#[derive(Clone, Copy, Debug)]
pub struct Closure<'s> {
    pub params: &'s [(Name<'s>, Option<Type<'s>>)],
    pub result: Option<Type<'s>>,
    pub body: Expr<'s>,
}

/// One step of a postfix chain.
#[derive(Clone, Copy, Debug)]
pub struct Link<'s> {
    pub kind: LinkKind<'s>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum LinkKind<'s> {
    Call(&'s [Expr<'s>]),
    Method(Segment<'s>, &'s [Expr<'s>]),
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

#[derive(Clone, Copy, Debug)]
pub struct Operation<'s> {
    pub op: Operator,
    pub span: Span,
    pub operand: Expr<'s>,
}

#[derive(Clone, Copy, Debug)]
pub struct Condition<'s> {
    /// The name after `let`.
    pub binding: Option<Name<'s>>,
    pub value: Expr<'s>,
}

#[derive(Clone, Copy, Debug)]
pub struct For<'s> {
    pub key: Option<Name<'s>>,
    pub value: Name<'s>,
    /// The collection, or the start of the range.
    pub source: Expr<'s>,
    /// The end of the range, and whether it is included.
    pub end: Option<(Expr<'s>, bool)>,
    pub body: Expr<'s>,
}

#[derive(Clone, Copy, Debug)]
pub enum Statement<'s> {
    Let { mutable: bool, name: Name<'s>, ty: Option<&'s Type<'s>>, value: Expr<'s> },
    Expr { value: Expr<'s>, semicolon: Option<Span> },
}

#[derive(Clone, Copy, Debug)]
pub struct Pattern<'s> {
    pub kind: PatternKind<'s>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum PatternKind<'s> {
    Wildcard,
    Unit,
    Nil,
    Literal(Literal<'s>),
    /// A new name, a constant, or a variant with its payload.
    Path(Path<'s>, Option<&'s [Pattern<'s>]>),
    Or(&'s [Pattern<'s>]),
}
