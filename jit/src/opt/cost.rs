//! Estimates of code size, which is start-up time, and of running time, which is time to safepoint.

use stillpoint_lang::mir::{Binary, Block, BlockData, Effects, Function, Op, Program, Terminator, Unary};

/// About how many Cranelift instructions a block becomes.
pub fn block_size(data: &BlockData) -> usize {
    let ending = match &data.terminator {
        Terminator::Switch { cases, .. } => 2 + cases.len(),
        Terminator::Branch { .. } | Terminator::Try { .. } => 1,
        Terminator::Jump(_) | Terminator::Return(_) | Terminator::Unreachable => 0,
    };
    ending + insts_size(data)
}

/// The same, but for its terminator.
pub fn insts_size(data: &BlockData) -> usize {
    let op_size = |op: &Op| match op {
        Op::Const(_) | Op::Narrow(_) => 0,
        Op::New { fields, .. } => 6 + fields.len(),
        Op::NewArray { .. } | Op::Lock(_) | Op::Unlock => 12,
        Op::Store { barrier: true, .. } | Op::Set { barrier: true, .. } => 5,
        Op::Call { args, .. } | Op::CallClosure { args } | Op::CallNative { args, .. } => 4 + args.len(),
        Op::Poll(_) | Op::Throw(_) => 2,
        _ => 1,
    };
    data.all_insts().map(|inst| op_size(&inst.op)).sum()
}

pub fn size_of(function: &Function, blocks: &[Block]) -> usize {
    blocks.iter().map(|&block| block_size(&function.blocks[block])).sum()
}

pub fn size(function: &Function) -> usize {
    function.blocks.iter().map(block_size).sum()
}

/// A microsecond, in the unit of [`time`].
pub const MICROSECOND: u64 = 8192;

/// What a read or write at an unpredictable address adds, for the cache misses among them.
pub const SCATTERED_ACCESS: u64 = 24;

/// What one adds whose address the trip before had to read, so that no two misses overlap.
pub const CHASED_ACCESS: u64 = 200;

/// About how long an operation runs without a poll, in half cycles. A callee polls for itself.
pub fn time(program: &Program, op: &Op) -> u64 {
    match op {
        Op::Const(_) | Op::Narrow(_) | Op::Poll(_) => 0,
        Op::Binary(Binary::Div | Binary::Rem, ..) | Op::Unary(Unary::Sqrt, _) => 20,
        Op::Binary(Binary::Mul | Binary::MulHigh, ..) => 3,
        Op::New { fields, .. } => 12 + 2 * fields.len() as u64,
        Op::Atomic { .. } | Op::Lock(_) | Op::Unlock | Op::Call { .. } | Op::CallClosure { .. } => 60,
        Op::CallNative { native, .. } if program.natives[*native].effects == Effects::Pure => 150,
        Op::CallNative { .. } | Op::NewArray { .. } | Op::Throw(_) => MICROSECOND / 8,
        _ => 1,
    }
}
