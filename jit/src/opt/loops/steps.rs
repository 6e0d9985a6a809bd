//! Makes each counter's step the last thing on its trip, so that its old and new values can share a register.
//!
//! Value numbering merges the step with an earlier `i + 1`, and folding turns `next + n` after the loop into
//! `i + (n + 1)`. Either keeps two registers live, and costs a move and a jump on each trip. This undoes both, so no
//! simplification may follow it.

use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{Binary, Block, Compare, Function, Op, Terminator, Ty, Value};

use super::Nest;
use crate::opt::defs::Defs;
use crate::opt::edit::{self, Emitter};

/// A counter's value after its step, which exists from the end of `latch` on.
#[derive(Clone, Copy)]
struct Stepped {
    latch: Block,
    next: Value,
    step: i64,
}

pub fn run(function: &mut Function) {
    let nest = Nest::new(function);
    let defs = Defs::new(function);
    let mut stepped: FxHashMap<Value, Stepped> = FxHashMap::default();
    for &block in nest.loops.order() {
        let rebase = |emitter: &mut Emitter, stepped: &FxHashMap<Value, Stepped>, value: &mut Value| {
            let (counter, offset) = defs.split_offset(*value);
            if let Some(&Stepped { latch, next, step }) = stepped.get(&counter)
                && nest.dominators.dominates(latch, block)
            {
                // Cranelift would fold an addition into the step's, and so use the old value after all.
                let back = emitter.int(step.wrapping_sub(offset));
                *value = if offset == step { next } else { emitter.binary(Binary::Sub, next, back) };
            }
        };
        let mut emitter = Emitter { function, block };
        for mut inst in std::mem::take(&mut emitter.function.blocks[block].insts) {
            // Nothing may come before a header's poll.
            if nest.loops.headed_by(block).is_none() || !matches!(inst.op, Op::Poll(_)) {
                inst.for_each_operand_mut(|value| rebase(&mut emitter, &stepped, value));
            }
            emitter.function.blocks[block].insts.push(inst);
        }

        let mut terminator = edit::take_terminator(&mut emitter.function.blocks[block]);
        for edge in terminator.edges().filter(|edge| nest.flow.is_back_edge(block, edge.target)) {
            for (param, &arg) in emitter.function.blocks[edge.target].params.clone().into_iter().zip(&edge.args) {
                let (base, step) = defs.split_offset(arg);
                if base == param && step != 0 {
                    stepped.insert(param, Stepped { latch: block, next: emitter.offset(param, step), step });
                }
            }
        }
        if let Terminator::Branch { condition, .. } = &mut terminator
            && let Some(&Op::Compare(op, a, b)) = defs.op(*condition)
        {
            let mut operands = [a, b];
            for (counter, bound) in [(0, 1), (1, 0)] {
                // `..=` tests its counter before the step. With both sides stepped, the test can come after it.
                if let Some(&Stepped { latch, next, step }) = stepped.get(&[a, b][counter])
                    && latch == block
                    && matches!(op, Compare::Eq | Compare::Ne)
                    && let Some(id) = nest.loops.headed_by(defs.block([a, b][counter]))
                    && nest.is_invariant(id, &defs, [a, b][bound])
                {
                    operands[counter] = next;
                    operands[bound] =
                        Emitter { function: emitter.function, block: nest.preheader(id) }.offset([a, b][bound], step);
                }
            }
            operands.iter_mut().for_each(|value| rebase(&mut emitter, &stepped, value));
            if operands != [a, b] {
                *condition = emitter.emit(Op::Compare(op, operands[0], operands[1]), Ty::Bool);
            }
        }
        terminator.for_each_operand_mut(|value| rebase(&mut emitter, &stepped, value));
        emitter.finish(terminator);
    }
}
