//! Places constants. Each is made right where it is used, where it mostly becomes an immediate and takes no register.
//! One that needs instructions of its own is made before its loop instead, while registers are likely to last.

use cranelift_codegen::ir::immediates::Ieee64;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{self, InstBuilder};
use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{Block, Const, Dominators, FlowGraph, Function, LoopId, Loops, Op, Program, Static, Value};

use super::Lowering;
use crate::opt::Defs;

const MAX_FLOATS: usize = 8;
const MAX_WIDE_INTS: usize = 2;

/// The constants that innermost loops keep in registers.
#[derive(Default)]
pub(super) struct LoopConstants {
    /// By the block at whose end they are made.
    wanted: FxHashMap<Block, Vec<(LoopId, Value)>>,
    made: FxHashMap<(LoopId, Value), ir::Value>,
}

impl LoopConstants {
    pub fn new(program: &Program, function: &Function, flow: &FlowGraph, loops: &Loops, defs: &Defs) -> Self {
        let mut constants = Self::default();
        if loops.is_empty() {
            return constants;
        }
        let dominators = Dominators::new(flow);
        for id in loops.ids().filter(|&id| loops[id].is_innermost) {
            let hot = loops.blocks(id).iter().map(|&block| &function.blocks[block]).filter(|data| !data.cold);
            let ops: Vec<&Op> = hot.flat_map(|data| data.all_insts()).map(|inst| &inst.op).collect();
            if ops.iter().any(|op| op.runs_other_code(program) || matches!(op, Op::CallNative { .. })) {
                continue;
            }
            let (mut floats, mut ints) = (Vec::new(), Vec::new());
            for op in ops {
                op.for_each_operand(|&value| {
                    let (kept, most) = match defs.constant(value) {
                        Some(Const::Float(_)) => (&mut floats, MAX_FLOATS),
                        Some(Const::Int(int)) if i32::try_from(int).is_err() => (&mut ints, MAX_WIDE_INTS),
                        _ => return,
                    };
                    if kept.len() < most && !kept.contains(&value) {
                        kept.push(value);
                    }
                });
            }
            let before = dominators.parent(loops[id].header).expect("the entry heads no loop");
            constants.wanted.entry(before).or_default().extend(floats.into_iter().chain(ints).map(|value| (id, value)));
        }
        constants
    }
}

impl Lowering<'_> {
    pub(super) fn int(&mut self, value: i64) -> ir::Value {
        self.b.ins().iconst(I64, value)
    }

    /// Makes the constants of the loops that follow the current block.
    pub(super) fn make_loop_constants(&mut self) {
        for (id, value) in self.loop_constants.wanted.remove(&self.block).unwrap_or_default() {
            let lowered = self.constant(self.defs.constant(value).expect("only constants are listed"));
            self.loop_constants.made.insert((id, value), lowered);
        }
    }

    /// Makes an operand ready for the next instruction, if it is a constant.
    pub(super) fn prepare(&mut self, value: Value) {
        if let Some(constant) = self.defs.constant(value) {
            let kept = self.loops.innermost(self.block).and_then(|id| self.loop_constants.made.get(&(id, value)));
            self.values[value] = kept.copied().or_else(|| Some(self.constant(constant)));
        }
    }

    fn constant(&mut self, constant: Const) -> ir::Value {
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
}
