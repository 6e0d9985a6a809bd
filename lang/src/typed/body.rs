//! A function's body, with every name resolved, every type known and every conversion explicit.
//!
//! Invariant: the tree's height is bounded by a small multiple of the parser's nesting limit. Chains of operators and
//! of `else if` are lists, and a long chain of method calls is cut up with temporaries.
//!
//! An expression of type `Never` may stand wherever any type is wanted. Other expressions may fail to finish too,
//! because an operand does. `??`, compound assignment and indexing a `List` or `Map` become simpler forms.

use std::sync::Arc;

use index_vec::{IndexVec, define_index_type};

use super::{FnId, Type, TypeArgs};
use crate::source::Span;

define_index_type! {
    pub struct ExprId = u32;
}

define_index_type! {
    /// A variable of a function or of any closure in it.
    pub struct LocalId = u32;
}

#[derive(Debug)]
pub struct Body {
    /// `self` is the first.
    pub params: Vec<LocalId>,
    pub root: ExprId,
    pub exprs: IndexVec<ExprId, Expr>,
    pub locals: IndexVec<LocalId, Local>,
}

#[derive(Debug)]
pub struct Local {
    /// Where it is declared, and so its name. Empty for a temporary.
    pub name: Span,
    pub ty: Type,
    /// Declared with `var`.
    pub mutable: bool,
    /// Used by a closure other than the one that declares it.
    pub captured: bool,
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    /// What a trace points at: for a method call, field, index or `!`, that part alone. A block's ends at its `}`.
    pub span: Span,
}

/// A literal, or the value of a `const`.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Constant {
    Int(i64),
    Float(f64),
    Bool(bool),
    Str(Arc<str>),
}

/// Operands are evaluated in the order in which they are listed.
#[derive(Debug)]
pub enum ExprKind {
    Unit,
    Constant(Constant),
    /// The outermost `nil` of the expression's type.
    Nil,
    /// Makes a `T` a `T?`: one layer.
    Wrap(ExprId),
    Local(LocalId),
    /// A named function as a value.
    Function(FnId, TypeArgs),
    Closure(Box<Closure>),

    /// A function or method; the receiver is the first argument.
    Call {
        function: FnId,
        type_args: TypeArgs,
        args: Vec<ExprId>,
    },
    CallValue {
        callee: ExprId,
        args: Vec<ExprId>,
    },

    /// Each field once, by index, in the order written.
    Struct(Vec<(u32, ExprId)>),
    Variant {
        index: u32,
        payload: Vec<ExprId>,
    },
    Array(Vec<ExprId>),
    Repeat {
        length: ExprId,
        element: ExprId,
    },
    /// An interpolated string, or strings joined by `+`. A part may have any type, and is printed as by `print`.
    Concat(Vec<Part>),

    Field {
        object: ExprId,
        index: u32,
    },
    /// An element of an array.
    Index {
        array: ExprId,
        index: ExprId,
    },
    /// Postfix `!`.
    Unwrap(ExprId),

    /// Of an `int` or a `float`.
    Negate(ExprId),
    /// Of an `int` or a `bool`.
    Not(ExprId),
    /// `int` to `float`, `float` to `int`, or `bool` to `int`.
    Cast(ExprId),
    /// Applies `rest` from left to right. All operands have the expression's type: `int`, `float` or `bool`.
    Arithmetic {
        first: ExprId,
        rest: Vec<Operation>,
    },
    /// Both sides have type `operands`: any for `==` and `!=`, otherwise `int`, `float` or `str`.
    Compare {
        op: CompareOp,
        operands: Type,
        left: ExprId,
        right: ExprId,
    },
    And(Vec<ExprId>),
    Or(Vec<ExprId>),

    /// Declares a local, which is in scope to the end of the enclosing block.
    Let {
        local: LocalId,
        value: ExprId,
    },
    SetLocal {
        local: LocalId,
        value: ExprId,
    },
    SetField {
        object: ExprId,
        index: u32,
        value: ExprId,
    },
    SetIndex {
        array: ExprId,
        index: ExprId,
        value: ExprId,
    },

    /// The statements' values are dropped. Without a tail the block is `()`, or `Never`.
    Block {
        statements: Vec<ExprId>,
        tail: Option<ExprId>,
    },
    /// `if … else if … else`. Without `otherwise` it is `()`, and the branches' values are dropped.
    If {
        branches: Vec<(Condition, ExprId)>,
        otherwise: Option<ExprId>,
    },
    /// The arms cover every case.
    Match {
        scrutinee: ExprId,
        arms: Vec<(Pattern, ExprId)>,
    },
    /// The value of any loop's body is dropped. `break` and `continue` in the condition belong to an enclosing loop.
    While {
        condition: Condition,
        body: ExprId,
    },
    Loop(ExprId),
    ForRange {
        local: LocalId,
        start: ExprId,
        end: ExprId,
        inclusive: bool,
        body: ExprId,
    },
    /// Over an array or a `List`, where `key` is the index, or over a `Map`, where `key` is always given.
    ForEach {
        key: Option<LocalId>,
        value: LocalId,
        collection: ExprId,
        body: ExprId,
    },
    Break,
    Continue,
    Return(ExprId),
    /// Of a `str` or an `Error`.
    Throw(ExprId),
    Try {
        body: ExprId,
        error: LocalId,
        handler: ExprId,
    },
    Lock {
        object: ExprId,
        body: ExprId,
    },
}

#[derive(Debug)]
pub struct Closure {
    pub params: Vec<LocalId>,
    /// The outer locals that it or a closure inside it uses, in order of first use.
    pub captures: Vec<LocalId>,
    pub body: ExprId,
}

#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub value: ExprId,
    /// The `N` of `:.N`, for a `float`.
    pub decimals: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub op: ArithmeticOp,
    /// The operator.
    pub span: Span,
    pub operand: ExprId,
}

/// A `float` takes the first five, a `bool` the last three, and an `int` all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArithmeticOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    UnsignedShr,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompareOp {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Clone, Copy, Debug)]
pub enum Condition {
    Bool(ExprId),
    /// `let local = optional`: takes off one layer.
    Let {
        local: LocalId,
        optional: ExprId,
    },
}

#[derive(Debug)]
pub enum Pattern {
    Wildcard,
    Bind(LocalId),
    /// Compares as `==` does.
    Constant(Constant),
    Nil,
    /// An optional that is not `nil`, and a pattern for what is one layer inside.
    Present(Box<Pattern>),
    Variant {
        index: u32,
        payload: Vec<Pattern>,
    },
    /// Each alternative binds the same locals.
    Or(Vec<Pattern>),
}
