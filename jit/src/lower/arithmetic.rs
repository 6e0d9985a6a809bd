//! Pure operations.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I8, I32, I64};
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData};
use stillpoint_lang::mir::{Binary, Const, Op, Ty, Unary, Value};

use super::Lowering;
use crate::opt::reciprocal;

impl Lowering<'_> {
    pub(super) fn unary(&mut self, op: Unary, operand: Value) -> ir::Value {
        let (ty, a) = (self.mir.values[operand].lane(), self.value(operand));
        let ins = self.b.ins();
        match (op, ty) {
            (Unary::Neg, Ty::Float) => ins.fneg(a),
            (Unary::Neg, _) => ins.ineg(a),
            (Unary::Not, Ty::Bool) => ins.icmp_imm_u(IntCC::Equal, a, 0),
            (Unary::Not, _) => ins.bnot(a),
            (Unary::Abs, Ty::Float) => ins.fabs(a),
            (Unary::Abs, _) => ins.iabs(a),
            (Unary::CountOnes, _) => ins.popcnt(a),
            (Unary::LeadingZeros, _) => ins.clz(a),
            (Unary::TrailingZeros, _) => ins.ctz(a),
            (Unary::SwapBytes, _) => ins.bswap(a),
            (Unary::Sqrt, _) => ins.sqrt(a),
            (Unary::Floor, _) => ins.floor(a),
            (Unary::Ceil, _) => ins.ceil(a),
            (Unary::Trunc, _) => ins.trunc(a),
            (Unary::IntToFloat, _) => ins.fcvt_from_sint(F64, a),
            (Unary::FloatToInt, _) => ins.fcvt_to_sint_sat(I64, a),
            (Unary::BoolToInt, _) => ins.uextend(I64, a),
            (Unary::FloatBits, _) => ins.bitcast(I64, MemFlagsData::new(), a),
        }
    }

    pub(super) fn binary(&mut self, op: Binary, left: Value, right: Value) -> ir::Value {
        let (is_float, a, b) = (self.mir.values[left].lane() == Ty::Float, self.value(left), self.value(right));
        if let Some(cheaper) = self.defs.int(right).and_then(|constant| self.with_constant(op, a, constant)) {
            return cheaper;
        }
        if matches!(op, Binary::Or | Binary::Xor)
            && let Some((rotated, count)) = self.as_rotation(left, right).or(self.as_rotation(right, left))
        {
            self.prepare(rotated);
            let rotated = self.value(rotated);
            return self.b.ins().rotl_imm_u(rotated, count);
        }
        let ins = self.b.ins();
        match op {
            Binary::Add if is_float => ins.fadd(a, b),
            Binary::Sub if is_float => ins.fsub(a, b),
            Binary::Mul if is_float => ins.fmul(a, b),
            Binary::Div if is_float => ins.fdiv(a, b),
            Binary::Add => ins.iadd(a, b),
            Binary::Sub => ins.isub(a, b),
            Binary::Mul => ins.imul(a, b),
            Binary::MulHigh => ins.umulhi(a, b),
            Binary::Div => ins.sdiv(a, b),
            Binary::Rem => ins.srem(a, b),
            Binary::And => ins.band(a, b),
            Binary::Or => ins.bor(a, b),
            Binary::Xor => ins.bxor(a, b),
            Binary::Shl => ins.ishl(a, b),
            Binary::Shr => ins.sshr(a, b),
            Binary::ShrUnsigned => ins.ushr(a, b),
            Binary::Min => ins.smin(a, b),
            Binary::Max => ins.smax(a, b),
        }
    }

    /// A cheaper form of an operation on an `Int` and a constant, if there is one.
    fn with_constant(&mut self, op: Binary, a: ir::Value, constant: i64) -> Option<ir::Value> {
        let size = constant.unsigned_abs();
        match op {
            Binary::Mul if constant > 0 && size.is_power_of_two() => {
                Some(self.b.ins().ishl_imm_u(a, i64::from(size.ilog2())))
            }
            // Too wide for an immediate, but a 32-bit move clears the rest.
            Binary::And if constant == u32::MAX.into() => {
                let low_half = self.b.ins().ireduce(I32, a);
                Some(self.b.ins().uextend(I64, low_half))
            }
            Binary::Div if size > 1 => {
                let quotient = self.quotient(a, size);
                Some(if constant < 0 { self.b.ins().ineg(quotient) } else { quotient })
            }
            Binary::Rem if size > 1 => {
                let quotient = self.quotient(a, size);
                let multiple = self.with_constant(Binary::Mul, quotient, size as i64);
                let multiple = multiple.unwrap_or_else(|| self.b.ins().imul_imm_s(quotient, size as i64));
                Some(self.b.ins().isub(a, multiple))
            }
            _ => None,
        }
    }

    /// Divides a signed number by `divisor`, which is above 1, rounding toward zero.
    fn quotient(&mut self, a: ir::Value, divisor: u64) -> ir::Value {
        if divisor.is_power_of_two() {
            let shift = i64::from(divisor.ilog2());
            let sign = if shift == 1 { a } else { self.b.ins().sshr_imm_u(a, 63) };
            let bias = self.b.ins().ushr_imm_u(sign, 64 - shift);
            let biased = self.b.ins().iadd(a, bias);
            return self.b.ins().sshr_imm_u(biased, shift);
        }
        // The factor's top bit is set, so as a signed number it is short by 2^64, which adding `a` makes up.
        let (factor, shift) = reciprocal(divisor);
        let factor = self.int(factor as i64);
        let short = self.b.ins().smulhi(a, factor);
        let high = self.b.ins().iadd(short, a);
        let (floor, is_negative) = (self.b.ins().sshr_imm_u(high, i64::from(shift)), self.b.ins().ushr_imm_u(a, 63));
        self.b.ins().iadd(floor, is_negative)
    }

    /// Where the operands are one `Int` shifted both ways by counts that make 64: that value, and the count to the left.
    fn as_rotation(&self, left: Value, right: Value) -> Option<(Value, i64)> {
        let (&Op::Binary(Binary::Shl, a, up), &Op::Binary(Binary::ShrUnsigned, b, down)) =
            (self.defs.op(left)?, self.defs.op(right)?)
        else {
            return None;
        };
        let (up, down) = (self.defs.int(up)? & 63, self.defs.int(down)? & 63);
        (a == b && up + down == 64 && self.mir.values[a] == Ty::Int).then_some((a, up))
    }

    /// A value as the word that fields and natives hold.
    pub(super) fn as_word(&mut self, value: Value) -> ir::Value {
        if let Some(Const::Bool(bool)) = self.defs.constant(value) {
            return self.int(bool.into());
        }
        let lowered = self.value(value);
        if self.mir.values[value] == Ty::Bool { self.b.ins().uextend(I64, lowered) } else { lowered }
    }

    pub(super) fn word_as(&mut self, word: ir::Value, ty: Ty) -> ir::Value {
        match ty {
            Ty::Float => self.b.ins().bitcast(F64, MemFlagsData::new(), word),
            Ty::Bool => self.b.ins().ireduce(I8, word),
            _ => word,
        }
    }
}
