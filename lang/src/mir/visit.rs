//! What instructions read and where terminators lead.
//!
//! Each visitor has a shared and a mutable form, made from one list so that the two cannot disagree.

use smallvec::{SmallVec, smallvec};

use super::{
    Atomic, Block, BlockData, Const, Edge, Effects, Element, Fault, Field, FieldLayout, FrameState, Inst, LayoutId, Op,
    Program, Shape, Source, Terminator, Ty, Value,
};

macro_rules! operand_visitors {
    ($name:ident, $($mutable:tt)?) => {
        impl Op {
            /// Visits the values that it reads.
            pub fn $name(&$($mutable)? self, mut visit: impl FnMut(&$($mutable)? Value)) {
                match self {
                    Op::Const(_) | Op::Unlock | Op::Poll(_) | Op::Deoptimize => {}
                    Op::Throw(Fault::DivisionByZero | Fault::UnwrappedNil) => {}
                    Op::Unary(_, a)
                    | Op::Splat(a)
                    | Op::Lane(a, _)
                    | Op::BlackBox(a)
                    | Op::Narrow(a)
                    | Op::LayoutOf(a)
                    | Op::SyncWord(a)
                    | Op::Length(a)
                    | Op::Lock(a)
                    | Op::NewArray { length: a, .. }
                    | Op::Load { object: a, .. }
                    | Op::Atomic { object: a, access: Atomic::Load, .. }
                    | Op::Throw(Fault::NegativeLength(a) | Fault::Message(a) | Fault::Error(a)) => visit(a),
                    Op::Binary(_, a, b)
                    | Op::Compare(_, a, b)
                    | Op::Pair(a, b)
                    | Op::Store { object: a, value: b, .. }
                    | Op::Get { array: a, index: b, .. }
                    | Op::StringWord { string: a, index: b }
                    | Op::Atomic { object: a, access: Atomic::Store(b) | Atomic::Add(b), .. }
                    | Op::Throw(Fault::IndexOutOfBounds { index: a, length: b }) => {
                        [a, b].into_iter().for_each(visit)
                    }
                    Op::Select { condition: a, then: b, otherwise: c }
                    | Op::Set { array: a, index: b, value: c, .. }
                    | Op::Atomic { object: a, access: Atomic::CompareSwap { old: b, new: c }, .. } => {
                        [a, b, c].into_iter().for_each(visit)
                    }
                    Op::New { fields: args, .. }
                    | Op::Call { args, .. }
                    | Op::CallClosure { args }
                    | Op::CallNative { args, .. } => args.into_iter().for_each(visit),
                }
            }
        }

        impl FrameState {
            /// Visits the values of the optimised function that it keeps alive.
            pub fn $name(&$($mutable)? self, mut visit: impl FnMut(&$($mutable)? Value)) {
                let Self { frames, objects } = self;
                let locals = frames.into_iter().flat_map(|frame| &$($mutable)? frame.values).map(|(_, source)| source);
                for source in locals.chain(objects.into_iter().flat_map(|object| &$($mutable)? object.fields)) {
                    if let Source::Value(value) = source {
                        visit(value);
                    }
                }
            }
        }

        impl Inst {
            /// Visits the operation's operands, then the state's.
            pub fn $name(&$($mutable)? self, mut visit: impl FnMut(&$($mutable)? Value)) {
                self.op.$name(&mut visit);
                if let Some(state) = &$($mutable)? self.state {
                    state.$name(visit);
                }
            }
        }

        impl Terminator {
            /// Visits every value that it reads, the arguments of edges and the operands of a `Try` included.
            pub fn $name(&$($mutable)? self, mut visit: impl FnMut(&$($mutable)? Value)) {
                match self {
                    Terminator::Jump(Edge { args, .. }) => args.into_iter().for_each(visit),
                    Terminator::Branch { condition, then: Edge { args: a, .. }, otherwise: Edge { args: b, .. } } => {
                        std::iter::once(condition).chain(a).chain(b).for_each(visit)
                    }
                    Terminator::Switch { value, .. } => visit(value),
                    Terminator::Try { inst, .. } => inst.$name(visit),
                    Terminator::Return(values) => values.into_iter().for_each(visit),
                    Terminator::Unreachable => {}
                }
            }
        }

        impl BlockData {
            /// Visits every value that its instructions and its terminator read.
            pub fn $name(&$($mutable)? self, mut visit: impl FnMut(&$($mutable)? Value)) {
                for inst in &$($mutable)? self.insts {
                    inst.$name(&mut visit);
                }
                self.terminator.$name(visit);
            }
        }
    };
}

operand_visitors!(for_each_operand,);
operand_visitors!(for_each_operand_mut, mut);

macro_rules! successor_visitors {
    ($successors:ident, $edges:ident, $insts:ident, $($mutable:tt)?) => {
        impl Terminator {
            /// Visits the blocks that it leads to, once for each way there.
            pub fn $successors(&$($mutable)? self, mut visit: impl FnMut(&$($mutable)? Block)) {
                match self {
                    Terminator::Jump(Edge { target, .. }) => visit(target),
                    Terminator::Branch { then: Edge { target: a, .. }, otherwise: Edge { target: b, .. }, .. }
                    | Terminator::Try { ok: a, catch: b, .. } => [a, b].into_iter().for_each(visit),
                    Terminator::Switch { cases, default, .. } => {
                        cases.into_iter().map(|(_, block)| block).chain([default]).for_each(visit)
                    }
                    Terminator::Return(_) | Terminator::Unreachable => {}
                }
            }

            /// The edges that can carry arguments: those of a jump or a branch.
            pub fn $edges(&$($mutable)? self) -> impl Iterator<Item = &$($mutable)? Edge> {
                let edges = match self {
                    Terminator::Jump(edge) => [Some(edge), None],
                    Terminator::Branch { then, otherwise, .. } => [Some(then), Some(otherwise)],
                    _ => [None, None],
                };
                edges.into_iter().flatten()
            }
        }

        impl BlockData {
            /// Its instructions, then that of its `Try`.
            pub fn $insts(&$($mutable)? self) -> impl DoubleEndedIterator<Item = &$($mutable)? Inst> {
                let tried = match &$($mutable)? self.terminator {
                    Terminator::Try { inst, .. } => Some(&$($mutable)? **inst),
                    _ => None,
                };
                (&$($mutable)? self.insts).into_iter().chain(tried)
            }
        }
    };
}

successor_visitors!(for_each_successor, edges, all_insts,);
successor_visitors!(for_each_successor_mut, edges_mut, all_insts_mut, mut);

impl Terminator {
    /// The blocks that it leads to, once for each way there.
    pub fn successors(&self) -> SmallVec<[Block; 2]> {
        let mut blocks = smallvec![];
        self.for_each_successor(|&block| blocks.push(block));
        blocks
    }
}

impl Op {
    /// Whether it can raise an error that a `Try` in the same function would catch.
    pub fn may_throw(&self, program: &Program) -> bool {
        match self {
            Op::New { .. } | Op::NewArray { .. } | Op::Call { .. } | Op::CallClosure { .. } | Op::Throw(_) => true,
            Op::CallNative { native, .. } => program.natives[*native].effects != Effects::Pure,
            _ => false,
        }
    }

    /// Whether other code may run before it ends, or it may wait: the calls and locks that carry a frame state.
    pub fn runs_other_code(&self, program: &Program) -> bool {
        match self {
            Op::Call { .. } | Op::CallClosure { .. } | Op::Lock(_) => true,
            Op::CallNative { native, .. } => program.natives[*native].effects == Effects::Any,
            _ => false,
        }
    }
}

impl Const {
    pub fn ty(self) -> Ty {
        match self {
            Const::Int(_) => Ty::Int,
            Const::Float(_) => Ty::Float,
            Const::Bool(_) => Ty::Bool,
            Const::Null | Const::Static(_) => Ty::Ref,
        }
    }
}

impl Element {
    /// The type of an element once it is read.
    pub fn ty(self) -> Ty {
        match self {
            Element::Int | Element::Byte => Ty::Int,
            Element::Float => Ty::Float,
            Element::Ref => Ty::Ref,
            Element::Bool => Ty::Bool,
        }
    }
}

impl Ty {
    /// A vector's lanes' type, and any other type itself.
    pub fn lane(self) -> Ty {
        match self {
            Ty::IntX2 => Ty::Int,
            Ty::FloatX2 => Ty::Float,
            scalar => scalar,
        }
    }
}

impl Program {
    /// A record's fields. An array has none.
    pub fn fields(&self, layout: LayoutId) -> &[FieldLayout] {
        match &self.layouts[layout].shape {
            Shape::Record(fields) => fields,
            Shape::Array(_) => &[],
        }
    }

    pub fn field(&self, field: Field) -> &FieldLayout {
        &self.fields(field.layout)[field.index as usize]
    }

    /// What an array holds, or `None` for a record.
    pub fn element(&self, layout: LayoutId) -> Option<Element> {
        match self.layouts[layout].shape {
            Shape::Array(element) => Some(element),
            Shape::Record(_) => None,
        }
    }
}
