//! The fast paths of locks. A lock that is biased to the thread is taken by pushing its object on the thread's lock
//! stack, with no atomic instruction. Others revoke the bias through a handshake, which cannot fall inside a fast path.
//! A shared lock also takes one compare-and-swap each way.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self, InstBuilder};
use stillpoint_heap::{SYNC_OFFSET, WORD};
use stillpoint_lang::mir::{Inst, Value};

use super::{Lowering, Region};
use crate::abi::sync::{HELD, SHARED, STATE};
use crate::abi::{self, Helper};
use crate::info::Purpose;

impl Lowering<'_> {
    pub(super) fn lock(&mut self, inst: &Inst, object: Value) {
        let (object, slow, done) = (self.value(object), self.cold_block(), self.next_block());
        let thread = self.thread();
        let top = self.load(Region::Context, I64, thread, abi::LOCK_TOP as usize);
        let limit = self.load(Region::Context, I64, thread, abi::LOCK_LIMIT as usize);
        let has_room = self.b.ins().icmp(IntCC::NotEqual, top, limit);
        self.require(has_room, slow);
        self.unless_biased(thread, object, |this, sync| {
            let is_taken = this.change_state(IntCC::Equal, object, sync, SHARED);
            this.require(is_taken, slow);
        });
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
        self.unless_biased(thread, object, |this, sync| {
            let has_failed = this.change_state(IntCC::NotEqual, object, sync, SHARED | HELD);
            this.rarely(has_failed, |this| this.call_leaf(Helper::Unlock, &[object]));
        });
    }

    /// `emit` is given the sync word.
    fn unless_biased(&mut self, thread: ir::Value, object: ir::Value, emit: impl FnOnce(&mut Self, ir::Value)) {
        let sync = self.load(Region::Header, I32, object, SYNC_OFFSET);
        let bias = self.load(Region::Context, I32, thread, abi::BIAS as usize);
        let differs = self.b.ins().icmp(IntCC::NotEqual, sync, bias);
        self.rarely(differs, |this| emit(this, sync));
    }

    /// Flips [`HELD`] if the word's state is `from`, and compares what it found with what it expected.
    fn change_state(&mut self, condition: IntCC, object: ir::Value, sync: ir::Value, from: u32) -> ir::Value {
        let hash = self.b.ins().band_imm_u(sync, i64::from(!STATE));
        let [old, new] = [from, from ^ HELD].map(|state| self.b.ins().bor_imm_u(hash, i64::from(state)));
        let (address, flags) = (self.b.ins().iadd_imm_u(object, SYNC_OFFSET as i64), self.flags(Region::Header));
        let found = self.b.ins().atomic_cas(flags.with_aligned(), address, old, new);
        self.b.ins().icmp(condition, found, old)
    }
}
