//! What an operation does besides giving its result, and so how far it may move.

use rustc_hash::FxHashSet;
use stillpoint_lang::mir::{Binary, Effects, Field, Function, LayoutId, Op, PollKind, Program, Ty};

use super::defs::Defs;

/// Memory that may alias. Each Still type has a layout of its own, so two classes never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Field(Field),
    Elements(LayoutId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Its result depends on its operands alone.
    Pure,
    Reads(Class),
    Writes(Class),
    /// It may write anything, or make another thread's writes visible.
    Clobbers,
    /// It must stay, but leaves what has been read valid.
    Other,
}

pub fn effect(program: &Program, op: &Op) -> Effect {
    match *op {
        Op::Load { field, .. } if program.field(field).mutable => Effect::Reads(Class::Field(field)),
        Op::Get { layout, .. } if layout != LayoutId::STR => Effect::Reads(Class::Elements(layout)),
        Op::Store { field, .. } => Effect::Writes(Class::Field(field)),
        Op::Set { layout, .. } => Effect::Writes(Class::Elements(layout)),
        Op::Call { .. } | Op::CallClosure { .. } | Op::Lock(_) | Op::Atomic { .. } | Op::BlackBox(_) => {
            Effect::Clobbers
        }
        Op::CallNative { native, .. } => match program.natives[native].effects {
            Effects::Pure => Effect::Pure,
            Effects::Allocates => Effect::Other,
            Effects::Any => Effect::Clobbers,
        },
        Op::New { .. } | Op::NewArray { .. } | Op::Unlock | Op::Throw(_) | Op::Poll(_) | Op::Deoptimize => {
            Effect::Other
        }
        Op::Const(_)
        | Op::Unary(..)
        | Op::Binary(..)
        | Op::Compare(..)
        | Op::Select { .. }
        | Op::Splat(_)
        | Op::Pair(..)
        | Op::Lane(..)
        | Op::Narrow(_)
        | Op::LayoutOf(_)
        | Op::SyncWord(_)
        | Op::Length(_)
        | Op::Load { .. }
        | Op::Get { .. }
        | Op::StringWord { .. } => Effect::Pure,
    }
}

/// Whether running it twice, or not at all, shows only in its result.
pub fn only_reads(program: &Program, op: &Op) -> bool {
    matches!(effect(program, op), Effect::Pure | Effect::Reads(_))
}

/// Whether an operation that only reads is safe wherever its operands exist, in front of any branch.
///
/// An immutable field may be a variant's. Value numbering merges the narrowing to a variant with an earlier one to
/// non-null, so such a load stays where it is, unless it reads a capture of the running closure.
pub fn is_speculable(program: &Program, function: &Function, defs: &Defs, op: &Op) -> bool {
    match *op {
        Op::Binary(Binary::Div | Binary::Rem, _, divisor) => {
            function.values[divisor] == Ty::Float || defs.int(divisor).is_some_and(|int| int != 0 && int != -1)
        }
        Op::Load { field, object } => {
            program.field(field).mutable
                || program.layouts[field.layout].function == Some(function.id)
                    && function.params().first() == Some(&object)
        }
        Op::Narrow(_) | Op::Get { .. } | Op::StringWord { .. } => false,
        _ => true,
    }
}

/// Whether the collector may run during it.
pub fn may_collect(program: &Program, op: &Op) -> bool {
    match op {
        Op::Poll(kind) => *kind != PollKind::Counted,
        Op::Lock(_) | Op::Unlock | Op::Deoptimize => true,
        _ => op.may_throw(program),
    }
}

/// What some code may write.
#[derive(Clone, Default)]
pub struct Writes {
    everything: bool,
    classes: FxHashSet<Class>,
}

impl Writes {
    /// Past this the set is not kept, so that merging it up a deep nest stays cheap.
    const MAX_CLASSES: usize = 64;

    pub fn add(&mut self, effect: Effect) {
        match effect {
            Effect::Writes(class) if self.classes.len() < Self::MAX_CLASSES => self.classes.extend([class]),
            Effect::Writes(_) | Effect::Clobbers => self.everything = true,
            Effect::Pure | Effect::Reads(_) | Effect::Other => {}
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.everything |= other.everything;
        other.classes.iter().for_each(|&class| self.add(Effect::Writes(class)));
    }

    pub fn includes(&self, class: Class) -> bool {
        self.everything || self.classes.contains(&class)
    }

    /// Whether an operation gives the same result before and after the code.
    pub fn preserves(&self, effect: Effect) -> bool {
        match effect {
            Effect::Pure => true,
            Effect::Reads(class) => !self.includes(class),
            Effect::Writes(_) | Effect::Clobbers | Effect::Other => false,
        }
    }
}
