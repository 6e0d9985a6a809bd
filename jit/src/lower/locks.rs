//! The fast paths of locks. A lock that is biased to the thread is taken by pushing its object on the thread's lock
//! stack, with no atomic instruction. Others revoke the bias through a handshake, which cannot fall inside a fast path.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self, InstBuilder};
use stillpoint_heap::{SYNC_OFFSET, WORD};
use stillpoint_lang::mir::{Inst, Value};

use super::{Lowering, Region};
use crate::abi::{self, Helper};
use crate::info::Purpose;

impl Lowering<'_> {
    pub(super) fn lock(&mut self, inst: &Inst, object: Value) {
        let (object, slow, done) = (self.value(object), self.cold_block(), self.next_block());
        let thread = self.thread();
        let is_ours = self.compare_bias(IntCC::Equal, thread, object);
        self.require(is_ours, slow);
        let top = self.load(Region::Context, I64, thread, abi::LOCK_TOP as usize);
        let limit = self.load(Region::Context, I64, thread, abi::LOCK_LIMIT as usize);
        let has_room = self.b.ins().icmp(IntCC::NotEqual, top, limit);
        self.require(has_room, slow);
        self.store(Region::Locks, object, top, 0);
        let above = self.b.ins().iadd_imm_u(top, WORD as i64);
        self.store(Region::Context, above, thread, abi::LOCK_TOP as usize);
        self.b.ins().jump(done, &[]);

        self.b.switch_to_block(slow);
        self.with_state(inst, Purpose::Plain, |this| this.call_helper(Helper::Lock, &[object]));
        self.b.ins().jump(done, &[]);
        self.b.switch_to_block(done);
    }

    pub(super) fn unlock(&mut self) {
        let thread = self.thread();
        let above = self.load(Region::Context, I64, thread, abi::LOCK_TOP as usize);
        let top = self.b.ins().iadd_imm_s(above, -(WORD as i64));
        self.store(Region::Context, top, thread, abi::LOCK_TOP as usize);
        let object = self.load(Region::Locks, I64, top, 0);
        let is_shared = self.compare_bias(IntCC::NotEqual, thread, object);
        self.rarely(is_shared, |this| this.call_leaf(Helper::Unlock, &[object]));
    }

    fn compare_bias(&mut self, condition: IntCC, thread: ir::Value, object: ir::Value) -> ir::Value {
        let sync = self.load(Region::Header, I32, object, SYNC_OFFSET);
        let bias = self.load(Region::Context, I32, thread, abi::BIAS as usize);
        self.b.ins().icmp(condition, sync, bias)
    }
}
