//! Instructions and terminators.

use smallvec::SmallVec;

use super::{Block, FrameState, FuncId, LayoutId, NativeId, Origin, StaticId, Value};

/// The operands of a call, an allocation or an edge.
pub type Values = SmallVec<[Value; 4]>;

/// An operation and the values that it defines.
#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    pub results: SmallVec<[Value; 2]>,
    pub origin: Origin,
    /// How the interpreter would go on from here. The optimiser gives one to each poll, each `Lock` and each call
    /// of a function, a closure or a native with [`Effects::Any`](super::Effects::Any). A baseline has none.
    pub state: Option<Box<FrameState>>,
}

/// A constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Const {
    Int(i64),
    /// The float's bits.
    Float(u64),
    Bool(bool),
    Null,
    /// An object that is made before the program runs, and never moves or dies.
    Static(StaticId),
}

/// An operation on one value, whose type selects the variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Neg,
    /// Flips an `Int`'s bits, or a `Bool`.
    Not,
    Abs,
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    SwapBytes,
    Sqrt,
    Floor,
    Ceil,
    /// Rounds toward zero.
    Trunc,
    IntToFloat,
    /// Truncates and saturates; NaN gives 0.
    FloatToInt,
    BoolToInt,
    /// A float's bits as an `Int`.
    FloatBits,
}

/// An operation on two values of one type, which is also the result's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// The high 64 bits of the unsigned product.
    MulHigh,
    /// An `Int` divisor is neither 0 nor -1: earlier branches see to both, so this must stay behind them.
    Div,
    /// `Int` only, with the same rule as `Div`.
    Rem,
    And,
    Or,
    Xor,
    /// Shifts use the count's low six bits. A vector's count is an `Int`.
    Shl,
    Shr,
    ShrUnsigned,
    /// `Int` only.
    Min,
    /// `Int` only.
    Max,
}

/// A comparison. `Ref`s and `Bool`s have only `Eq` and `Ne`; only `Ne` holds for NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
    /// Unsigned `<`, the bounds check.
    Below,
}

/// A field of objects that have one layout. Two fields never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub layout: LayoutId,
    pub index: u32,
}

/// A sequentially consistent access to an `Int` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Load,
    Store(Value),
    /// Gives the old value.
    Add(Value),
    /// Gives whether it swapped.
    CompareSwap {
        old: Value,
        new: Value,
    },
}

/// What a [`Op::Throw`] raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    IndexOutOfBounds {
        index: Value,
        length: Value,
    },
    DivisionByZero,
    UnwrappedNil,
    NegativeLength(Value),
    /// A new error with this string as its message.
    Message(Value),
    /// A caught error, again.
    Error(Value),
}

/// Why a [`Op::Poll`] is where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PollKind {
    /// The function's start. It becomes the stack check, and the entry poll where those are asked for.
    Entry,
    /// Once on each trip of a `while` or `loop`.
    BackEdge,
    /// Once on each trip of a `for`. One that the optimiser leaves has no state and is omitted from machine code.
    Counted,
    /// Between two strips of a counted loop.
    Strip,
}

/// What an instruction does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const(Const),
    Unary(Unary, Value),
    Binary(Binary, Value, Value),
    Compare(Compare, Value, Value),
    Select {
        condition: Value,
        then: Value,
        otherwise: Value,
    },
    /// A vector with this value in both lanes.
    Splat(Value),
    /// A vector of these two lanes.
    Pair(Value, Value),
    Lane(Value, u8),
    /// The same value, opaque to the optimiser.
    BlackBox(Value),

    /// The same reference, which the branches before it have shown to be non-null, or of one variant. It stays
    /// behind them, so `Load`, `Length` and `LayoutOf` are safe wherever their operand exists.
    Narrow(Value),
    /// An object's [`LayoutId`] as an `Int`.
    LayoutOf(Value),
    /// Some value that the sync word of an object's header has had. Only an identity hash, which is final, is of use.
    SyncWord(Value),
    /// A new object with all its fields. Throws when memory is full.
    New {
        layout: LayoutId,
        fields: Values,
    },
    /// A new array of zero bits. An earlier branch shows that the length is not negative. Throws when memory is full.
    NewArray {
        layout: LayoutId,
        length: Value,
    },
    Load {
        field: Field,
        object: Value,
    },
    /// `barrier` starts as whether the value is a `Ref`; the optimiser clears it where it can.
    Store {
        field: Field,
        object: Value,
        value: Value,
        barrier: bool,
    },
    /// The length of an array or a string, which is below 2^48.
    Length(Value),
    /// An element; or two as a vector, or eight `Bool`s as an `Int`. Unchecked, so it must stay behind its bounds check.
    Get {
        layout: LayoutId,
        array: Value,
        index: Value,
    },
    /// Unchecked too. In a string, which nothing has read yet, it stores a whole `Int` at a byte that starts a word.
    Set {
        layout: LayoutId,
        array: Value,
        index: Value,
        value: Value,
        barrier: bool,
    },
    /// Bytes `8 * index..8 * index + 8` of a string, little-endian, with zeros after its end. Unchecked: the first
    /// of them is inside the string.
    StringWord {
        string: Value,
        index: Value,
    },
    Atomic {
        field: Field,
        object: Value,
        access: Atomic,
    },
    /// Takes an object's re-entrant lock. It may wait, but throws nothing that a script can catch.
    Lock(Value),
    /// Releases the lock that this thread took last.
    Unlock,

    Call {
        callee: FuncId,
        args: Values,
    },
    /// Calls the function of `args[0]`'s layout, with all of `args`.
    CallClosure {
        args: Values,
    },
    CallNative {
        native: NativeId,
        args: Values,
    },
    /// Always throws. What follows it is [`Terminator::Unreachable`].
    Throw(Fault),
    /// A place where the thread can stop with a frame state.
    Poll(PollKind),
    /// Goes on in the interpreter, after the poll that the state names. Only the optimiser makes it, and what follows
    /// it is [`Terminator::Unreachable`].
    Deoptimize,
}

/// A jump, with the values of its target's parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub target: Block,
    pub args: Values,
}

/// How a block ends.
#[derive(Clone, Debug)]
pub enum Terminator {
    Jump(Edge),
    Branch {
        condition: Value,
        then: Edge,
        otherwise: Edge,
    },
    /// Chooses by an `Int`. The cases differ, and no target has parameters.
    Switch {
        value: Value,
        cases: Vec<(i64, Block)>,
        default: Block,
    },
    /// Runs an instruction whose errors this function catches; those of any other leave the function.
    ///
    /// This block is the only predecessor of both targets. `ok` has no parameters, and the instruction's results exist
    /// from there on. `catch` has one parameter, the error.
    Try {
        inst: Box<Inst>,
        ok: Block,
        catch: Block,
    },
    Return(SmallVec<[Value; 2]>),
    Unreachable,
}
