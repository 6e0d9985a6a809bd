//! The meaning of arithmetic, shared by the interpreter and the constant folder.
//!
//! A value is 64 bits: an `Int` in two's complement, a `Float`'s bits, a `Bool` as 0 or 1, a `Ref`'s address.
//! `ty` is always the operands' type.

use super::{Binary, Compare, Ty, Unary};

#[inline(always)]
pub fn unary(op: Unary, ty: Ty, a: u64) -> u64 {
    let float = f64::from_bits(a);
    match op {
        Unary::Neg if ty == Ty::Float => (-float).to_bits(),
        Unary::Neg => a.wrapping_neg(),
        Unary::Not if ty == Ty::Bool => a ^ 1,
        Unary::Not => !a,
        Unary::Abs if ty == Ty::Float => float.abs().to_bits(),
        Unary::Abs => (a as i64).unsigned_abs(),
        Unary::CountOnes => a.count_ones().into(),
        Unary::LeadingZeros => a.leading_zeros().into(),
        Unary::TrailingZeros => a.trailing_zeros().into(),
        Unary::SwapBytes => a.swap_bytes(),
        Unary::Sqrt => float.sqrt().to_bits(),
        Unary::Floor => float.floor().to_bits(),
        Unary::Ceil => float.ceil().to_bits(),
        Unary::Trunc => float.trunc().to_bits(),
        Unary::IntToFloat => (a as i64 as f64).to_bits(),
        Unary::FloatToInt => float as i64 as u64,
        Unary::BoolToInt | Unary::FloatBits => a,
    }
}

/// # Panics
/// If an `Int` is divided by zero.
#[inline(always)]
pub fn binary(op: Binary, ty: Ty, a: u64, b: u64) -> u64 {
    let (x, y) = (f64::from_bits(a), f64::from_bits(b));
    match op {
        Binary::Add if ty == Ty::Float => (x + y).to_bits(),
        Binary::Sub if ty == Ty::Float => (x - y).to_bits(),
        Binary::Mul if ty == Ty::Float => (x * y).to_bits(),
        Binary::Div if ty == Ty::Float => (x / y).to_bits(),
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::MulHigh => ((u128::from(a) * u128::from(b)) >> 64) as u64,
        Binary::Div => (a as i64).wrapping_div(b as i64) as u64,
        Binary::Rem => (a as i64).wrapping_rem(b as i64) as u64,
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a.wrapping_shl(b as u32),
        Binary::Shr => (a as i64).wrapping_shr(b as u32) as u64,
        Binary::ShrUnsigned => a.wrapping_shr(b as u32),
        Binary::Min => (a as i64).min(b as i64) as u64,
        Binary::Max => (a as i64).max(b as i64) as u64,
    }
}

#[inline(always)]
pub fn compare(op: Compare, ty: Ty, a: u64, b: u64) -> bool {
    let (x, y) = (f64::from_bits(a), f64::from_bits(b));
    match op {
        Compare::Eq if ty == Ty::Float => x == y,
        Compare::Ne if ty == Ty::Float => x != y,
        Compare::Lt if ty == Ty::Float => x < y,
        Compare::Le if ty == Ty::Float => x <= y,
        Compare::Eq => a == b,
        Compare::Ne => a != b,
        Compare::Lt => (a as i64) < b as i64,
        Compare::Le => a as i64 <= b as i64,
        Compare::Below => a < b,
    }
}
