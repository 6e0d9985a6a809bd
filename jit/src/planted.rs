//! Bugs that a test can put in the compiler, to show that it would find them.

use stillpoint_lang::mir::{self, Binary, Op};
use stillpoint_stackmaps::FunctionMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlantedFault {
    /// `>>` loses the sign.
    Miscompile,
    /// Each poll's OopMap lacks a root.
    MissingRoot,
}

impl PlantedFault {
    pub(crate) fn spoil_mir(self, function: &mut mir::Function) {
        for inst in function.blocks.iter_mut().flat_map(|block| &mut block.insts) {
            if let (Self::Miscompile, Op::Binary(op @ Binary::Shr, ..)) = (self, &mut inst.op) {
                *op = Binary::ShrUnsigned;
            }
        }
    }

    pub(crate) fn spoil_map(self, map: &mut FunctionMap) {
        for safepoint in &mut map.safepoints {
            if self == Self::MissingRoot && map.polls.iter().any(|poll| poll.safepoint == safepoint.return_address) {
                safepoint.roots = safepoint.roots.iter().skip(1).copied().collect();
            }
        }
    }
}
