//! Switches, and conditional branches turned so that the likely way falls through.
//!
//! Cranelift lays a branch's second target out first. With a loop's exit there, the code after the loop would land in
//! its middle: a jump on each trip, and the register allocator would take that code for part of the loop.

use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{self, InstBuilder, JumpTableData};
use cranelift_frontend::Switch;
use stillpoint_lang::mir::{Block, Compare, Const, Edge, Op, Ty, Value};

use super::Lowering;

/// A few comparisons are quicker than an indirect jump, and cheaper to mispredict.
const MAX_COMPARED_CASES: usize = 4;
const MAX_ENTRIES_PER_CASE: u64 = 12;

impl Lowering<'_> {
    pub(super) fn branch(&mut self, condition: Value, then: &Edge, otherwise: &Edge) {
        let likelihood = |block: Block| (!self.mir.blocks[block].cold, self.loops.depth(block));
        let goes_round = self.loops.headed_by(then.target).is_some_and(|id| self.loops.contains(id, self.block));
        let turned = !goes_round && likelihood(then.target) > likelihood(otherwise.target);
        let test = self.test(condition, turned);
        let (first, second) = if turned { (otherwise, then) } else { (then, otherwise) };
        let (first_args, second_args) = (self.edge_args(first), self.edge_args(second));
        self.b.ins().brif(test, self.blocks[first.target], &first_args, self.blocks[second.target], &second_args);
    }

    pub(super) fn switch(&mut self, value: Value, cases: &[(i64, Block)], default: Block) {
        let (lowered, default) = (self.value(value), self.blocks[default]);
        let (low, high) =
            cases.iter().fold((i64::MAX, i64::MIN), |(low, high), case| (low.min(case.0), high.max(case.0)));
        if cases.len() <= MAX_COMPARED_CASES {
            for &(case, target) in cases {
                let (matches, next) = (self.b.ins().icmp_imm_s(IntCC::Equal, lowered, case), self.next_block());
                self.b.ins().brif(matches, self.blocks[target], &[], next, &[]);
                self.b.switch_to_block(next);
            }
            self.b.ins().jump(default, &[]);
        } else if high.abs_diff(low) < MAX_ENTRIES_PER_CASE * cases.len() as u64 {
            let mut targets = vec![default; high.abs_diff(low) as usize + 1];
            cases.iter().for_each(|&(case, target)| targets[case.abs_diff(low) as usize] = self.blocks[target]);
            let index = self.b.ins().iadd_imm_s(lowered, low.wrapping_neg());
            // The table checks the low half of its index, and a layout has no more.
            if !matches!(self.defs.op(value), Some(Op::LayoutOf(_))) {
                let is_inside = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, index, targets.len() as i64);
                self.require(is_inside, default);
            }
            let targets: Vec<_> = targets.into_iter().map(|target| self.b.func.dfg.block_call(target, &[])).collect();
            let default = self.b.func.dfg.block_call(default, &[]);
            let (table, index) =
                (self.b.create_jump_table(JumpTableData::new(default, &targets)), self.b.ins().ireduce(I32, index));
            self.b.ins().br_table(index, table);
        } else {
            let mut switch = Switch::new();
            cases.iter().for_each(|&(case, target)| switch.set_entry(u128::from(case as u64), self.blocks[target]));
            switch.emit(&mut self.b, lowered, default);
        }
    }

    /// A value that is not zero where the condition holds, or where its `opposite` does.
    fn test(&mut self, condition: Value, opposite: bool) -> ir::Value {
        let Some(&Op::Compare(op, a, b)) = self.defs.op(condition) else {
            let value = self.value(condition);
            return if opposite { self.b.ins().icmp_imm_u(IntCC::Equal, value, 0) } else { value };
        };
        // The comparison is made again here, so that it fuses with the branch and its flags need no register.
        [a, b].into_iter().for_each(|operand| self.prepare(operand));
        let is_zero = matches!(self.defs.constant(b), Some(Const::Int(0) | Const::Null));
        if is_zero && op == if opposite { Compare::Eq } else { Compare::Ne } {
            return self.value(a);
        }
        self.compare(op, a, b, opposite)
    }

    pub(super) fn compare(&mut self, op: Compare, left: Value, right: Value, opposite: bool) -> ir::Value {
        fn turn<C: CondCode>(code: C, opposite: bool) -> C {
            if opposite { code.complement() } else { code }
        }
        let (a, b) = (self.value(left), self.value(right));
        let (int, float) = match op {
            Compare::Eq => (IntCC::Equal, FloatCC::Equal),
            Compare::Ne => (IntCC::NotEqual, FloatCC::NotEqual),
            Compare::Lt => (IntCC::SignedLessThan, FloatCC::LessThan),
            Compare::Le => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
            Compare::Below => (IntCC::UnsignedLessThan, FloatCC::LessThan),
        };
        let int = turn(int, opposite);
        match self.mir.values[left] {
            Ty::Float => self.b.ins().fcmp(turn(float, opposite), a, b),
            // Only the second operand can be an immediate.
            _ if self.defs.constant(left).is_some() => self.b.ins().icmp(int.swap_args(), b, a),
            _ => self.b.ins().icmp(int, a, b),
        }
    }
}
