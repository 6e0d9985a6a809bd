//! The prelude's `@intrinsic` functions, which become a few instructions at each call. The prelude says what they do.

use super::builder::{Builder, Val};
use super::expr::one;
use super::layouts::Repr;
use crate::mir::{Atomic, Binary, Compare, Field, LayoutId, Op, Ty, Unary, Value};
use crate::typed::Type;

impl Builder<'_, '_> {
    pub fn intrinsic(&mut self, name: &str, type_args: &[Type], args: &[Val]) -> Option<Val> {
        // None has more than one type parameter.
        let ty = type_args.first().unwrap_or(&Type::Unit);
        let arg = |index: usize| args[index][0];
        match name {
            "abs" => one(self.unary(Unary::Abs, arg(0))),
            "sqrt" => one(self.unary(Unary::Sqrt, arg(0))),
            "floor" => one(self.unary(Unary::Floor, arg(0))),
            "ceil" => one(self.unary(Unary::Ceil, arg(0))),
            "count_ones" => one(self.unary(Unary::CountOnes, arg(0))),
            "leading_zeros" => one(self.unary(Unary::LeadingZeros, arg(0))),
            "trailing_zeros" => one(self.unary(Unary::TrailingZeros, arg(0))),
            "_trunc" => one(self.unary(Unary::Trunc, arg(0))),
            "_swap_bytes" => one(self.unary(Unary::SwapBytes, arg(0))),
            "_float_bits" => one(self.unary(Unary::FloatBits, arg(0))),
            "min" => one(self.binary(Binary::Min, arg(0), arg(1))),
            "max" => one(self.binary(Binary::Max, arg(0), arg(1))),
            "_mul_high" => one(self.binary(Binary::MulHigh, arg(0), arg(1))),
            "_below" => one(self.compare(Compare::Below, arg(0), arg(1))),
            "_same" => one(self.compare(Compare::Eq, arg(0), arg(1))),
            "black_box" => Some(args[0].iter().map(|&part| self.value(Op::BlackBox(part), self.ty(part))).collect()),
            "_select" => {
                let select =
                    |(&then, &otherwise)| self.value(Op::Select { condition: arg(0), then, otherwise }, self.ty(then));
                Some(args[1].iter().zip(&args[2]).map(select).collect())
            }

            "_holds_references" => one(self.bool(Repr::of(ty).word() == Some(Ty::Ref))),
            "_may_hold_nan" => one(self.bool(self.load.may_hold_nan(ty))),
            "_is_plain" => one(self.bool(matches!(ty, Type::Int | Type::Float | Type::Bool | Type::Str))),
            "_hash_into" => one(self.hash_into(arg(0), args[1].clone(), ty)?),
            "_sync_word" => one(self.value(Op::SyncWord(arg(0)), Ty::Int)),
            "_quoted" => one(self.quoted(arg(0), ty)?),

            "len" => one(self.length(arg(0))),
            "byte" => {
                self.check_bounds(arg(0), arg(1))?;
                one(self.value(Op::Get { layout: LayoutId::STR, array: arg(0), index: arg(1) }, Ty::Int))
            }
            "_word" => one(self.value(Op::StringWord { string: arg(0), index: arg(1) }, Ty::Int)),
            "_blank_str" => one(self.value(Op::NewArray { layout: LayoutId::STR, length: arg(0) }, Ty::Ref)),
            "_blank" => one(self.new_array(ty, arg(0))?),
            "_slot" => self.get_slot(ty, arg(0), arg(1)),
            "_peek" => Some(self.get(ty, arg(0), arg(1))),

            "_atomic_load" => Some(self.atomic(ty, arg(0), Atomic::Load, &[Ty::Int])),
            "_atomic_add" => Some(self.atomic(ty, arg(0), Atomic::Add(arg(1)), &[Ty::Int])),
            "_atomic_compare_swap" => {
                Some(self.atomic(ty, arg(0), Atomic::CompareSwap { old: arg(1), new: arg(2) }, &[Ty::Bool]))
            }
            _ => self.intrinsic_without_result(name, ty, args).map(|()| Val::new()),
        }
    }

    fn intrinsic_without_result(&mut self, name: &str, ty: &Type, args: &[Val]) -> Option<()> {
        let arg = |index: usize| args[index][0];
        match name {
            "_cold" => self.mark_cold(),
            "_check_index" => self.check_index(arg(0), arg(1))?,
            "_show" => self.show(args[0].clone(), ty, arg(1))?,
            "_atomic_store" => _ = self.atomic(ty, arg(0), Atomic::Store(arg(1)), &[]),
            "_poke" => self.set(ty, arg(0), arg(1), &args[2]),
            "_put_word" => {
                self.effect(Op::Set {
                    layout: LayoutId::STR,
                    array: arg(0),
                    index: arg(1),
                    value: arg(2),
                    barrier: false,
                });
            }
            "_move" => {
                let word = self.get_word(ty, arg(2), arg(3));
                self.set_word(ty, arg(0), arg(1), word);
            }
            "_unset" if Repr::of(ty).word() == Some(Ty::Ref) => {
                let null = self.constant_of_bits(Ty::Ref, 0);
                self.set_word(ty, arg(0), arg(1), null);
            }
            "_unset" => {}
            _ => panic!("the prelude declares an unknown intrinsic, {name}"),
        }
        Some(())
    }

    fn atomic(&mut self, ty: &Type, object: Value, access: Atomic, results: &[Ty]) -> Val {
        let field = Field { layout: self.load.records(ty)[0].layout, index: 0 };
        self.emit(Op::Atomic { field, object, access }, results)
    }
}
