//! Works out which values are references, and which are pointers into the middle of objects.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, InstructionData, Opcode, Value};

pub(crate) struct Pointers {
    pub references: EntitySet<Value>,
    /// Made from a reference by arithmetic. No map can describe one.
    pub derived: EntitySet<Value>,
}

/// The bits of `value`, where it is a constant.
pub(crate) fn constant_bits(func: &Function, value: Value) -> Option<u64> {
    match func.dfg.insts[func.dfg.value_def(value).inst()?] {
        InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => Some(imm.bits() as u64),
        InstructionData::UnaryIeee64 { imm, .. } => Some(imm.bits()),
        _ => None,
    }
}

impl Pointers {
    pub fn new(func: &Function, order: &[Block], declared: &[Value]) -> Self {
        let mut pointers = Self { references: EntitySet::new(), derived: EntitySet::new() };
        // A constant is null or an object that never moves.
        pointers.references.extend(declared.iter().copied().filter(|&value| constant_bits(func, value).is_none()));
        while pointers.propagate(func, order) {}
        pointers
    }

    /// One sweep. Only a block parameter can reach uses that it has already passed, so it says whether one changed.
    fn propagate(&mut self, func: &Function, order: &[Block]) -> bool {
        let dfg = &func.dfg;
        let mut changed = false;
        for inst in order.iter().flat_map(|&block| func.layout.block_insts(block)) {
            match (dfg.insts[inst].opcode(), dfg.inst_args(inst)) {
                (Opcode::Select | Opcode::SelectSpectreGuard, &[_, a, b]) => {
                    self.inherit(dfg.first_result(inst), a);
                    self.inherit(dfg.first_result(inst), b);
                }
                // The one way to ask Cranelift for a copy.
                (Opcode::Rotr | Opcode::Rotl, &[a, count]) if constant_bits(func, count) == Some(0) => {
                    self.inherit(dfg.first_result(inst), a);
                }
                (Opcode::Iadd, &[a, b]) if self.points(a) || self.points(b) => self.derive(dfg.first_result(inst)),
                (Opcode::Isub, &[a, b]) if self.points(a) && !self.points(b) => self.derive(dfg.first_result(inst)),
                _ => {}
            }
            for edge in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
                let params = dfg.block_params(edge.block(&dfg.value_lists));
                for (arg, &param) in edge.args(&dfg.value_lists).zip(params) {
                    changed |= arg.as_value().is_some_and(|arg| self.inherit(param, arg));
                }
            }
        }
        changed
    }

    fn points(&self, value: Value) -> bool {
        self.references.contains(value) || self.derived.contains(value)
    }

    fn derive(&mut self, value: Value) {
        if !self.references.contains(value) {
            self.derived.insert(value);
        }
    }

    fn inherit(&mut self, value: Value, from: Value) -> bool {
        (self.references.contains(from) && self.references.insert(value))
            | (self.derived.contains(from) && self.derived.insert(value))
    }
}
