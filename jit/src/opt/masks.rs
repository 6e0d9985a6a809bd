//! Removes masks that clear only bits which nothing looks at, as in 32-bit arithmetic that masks every step.
//!
//! A mask also tells range analysis how small its result is, so this comes after the passes that use ranges.

use index_vec::{IndexVec, index_vec};
use stillpoint_lang::mir::{Binary, Function, Op, Ty, Unary, Value};

use super::defs::Defs;
use super::edit::Aliases;

const ALL: u64 = u64::MAX;

/// Blocks must be in reverse postorder, so that going backward meets every use before its definition.
pub fn run(function: &mut Function) -> bool {
    let (defs, mut aliases) = (Defs::new(function), Aliases::new(function));
    let mut needed: IndexVec<Value, u64> = index_vec![0; function.values.len()];
    for data in function.blocks.iter().rev() {
        data.terminator.for_each_operand(|&value| needed[value] = ALL);
        for inst in data.insts.iter().rev() {
            let bits = match inst.results[..] {
                [result] if function.values[result] == Ty::Int => needed[result],
                _ => ALL,
            };
            let constant = |value| defs.int(value).map(|int| int as u64);
            let (first, second) = match inst.op {
                Op::Binary(Binary::And, a, b) if let Some(mask) = constant(b) => {
                    if bits & !mask == 0 {
                        aliases.set(inst.results[0], a);
                    }
                    (bits & mask, ALL)
                }
                Op::Binary(Binary::And | Binary::Or | Binary::Xor, ..) | Op::Unary(Unary::Not, _) => (bits, bits),
                // Carries run only upward.
                Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..) => {
                    (ALL.unbounded_shr(bits.leading_zeros()), ALL.unbounded_shr(bits.leading_zeros()))
                }
                Op::Binary(Binary::Shl, _, b) if let Some(count) = constant(b) => (bits >> (count & 63), ALL),
                _ => (ALL, ALL),
            };
            let mut each = [first, second].into_iter();
            inst.for_each_operand(|&value| needed[value] |= each.next().unwrap_or(ALL));
        }
    }
    aliases.apply(function)
}
