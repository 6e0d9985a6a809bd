//! Constants and pure operations.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::Ieee64;
use cranelift_codegen::ir::types::{F64, I8, I64};
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData};
use stillpoint_lang::mir::{Binary, Compare, Const, Static, Ty, Unary, Value};

use super::Lowering;

impl Lowering<'_> {
    pub(super) fn int(&mut self, value: i64) -> ir::Value {
        self.b.ins().iconst(I64, value)
    }

    pub(super) fn constant(&mut self, constant: Const) -> ir::Value {
        match constant {
            Const::Int(value) => self.int(value),
            Const::Float(bits) => self.b.ins().f64const(Ieee64::with_bits(bits)),
            Const::Bool(value) => self.b.ins().iconst(I8, i64::from(value)),
            Const::Null => self.int(0),
            Const::Static(id) => {
                if let Static::Empty(layout) = self.program.statics[id] {
                    self.needs.extend(self.program.layouts[layout].function);
                }
                self.int(self.statics.address(id) as i64)
            }
        }
    }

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

    pub(super) fn compare(&mut self, op: Compare, left: Value, right: Value) -> ir::Value {
        let (a, b) = (self.value(left), self.value(right));
        let (int, float) = match op {
            Compare::Eq => (IntCC::Equal, FloatCC::Equal),
            Compare::Ne => (IntCC::NotEqual, FloatCC::NotEqual),
            Compare::Lt => (IntCC::SignedLessThan, FloatCC::LessThan),
            Compare::Le => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
            Compare::Below => return self.b.ins().icmp(IntCC::UnsignedLessThan, a, b),
        };
        if self.mir.values[left] == Ty::Float { self.b.ins().fcmp(float, a, b) } else { self.b.ins().icmp(int, a, b) }
    }

    /// A value as the word that fields and natives hold.
    pub(super) fn as_word(&mut self, value: Value) -> ir::Value {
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
