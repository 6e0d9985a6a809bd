//! Bump allocation from the thread's buffer. The slow path has a poll's shape, so the fast one keeps its registers.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I64, I64X2};
use cranelift_codegen::ir::{self, InstBuilder};
use stillpoint_heap as heap;
use stillpoint_lang::mir::{LayoutId, Value};
use stillpoint_stackmaps::Offer;

use super::memory::element_size;
use super::{Catch, Lowering, Region};
use crate::abi::{self, Helper};
use crate::info::Purpose;

/// Arrays whose elements take more than this are zeroed faster by the engine.
const INLINE_ELEMENT_BYTES: i64 = 512;
/// Up to here, an array of a constant length is zeroed without a loop.
const UNROLLED_ELEMENT_BYTES: i64 = 128;
const VECTOR_BYTES: i64 = 16;

impl Lowering<'_> {
    pub(super) fn new_record(&mut self, layout: LayoutId, fields: &[Value], catch: Catch) -> ir::Value {
        self.needs.extend(self.program.layouts[layout].function);
        let slow = self.cold_block();
        let bytes = self.int(heap::record_bytes(fields.len()) as i64);
        let (object, _) = self.bump(bytes, slow);
        self.write_header(layout, object);
        let object = self.join_slow_path(object, slow, layout, None, catch);
        for (index, &field) in fields.iter().enumerate() {
            let word = self.as_word(field);
            self.store(Region::Field, word, object, heap::record_bytes(index));
        }
        object
    }

    pub(super) fn new_array(&mut self, layout: LayoutId, length: Value, catch: Catch) -> ir::Value {
        let (element, known, slow) = (self.element_of(layout), self.defs.int(length), self.cold_block());
        let (size, length) = (element_size(element), self.value(length));
        let array = if let Some(count) = known.filter(|count| (0..=UNROLLED_ELEMENT_BYTES / size).contains(count)) {
            let bytes = heap::ELEMENTS_OFFSET + ((count * size) as usize).next_multiple_of(heap::WORD);
            let total = self.int(bytes as i64);
            let (array, zeros) = (self.bump(total, slow).0, self.zeros());
            for end in (heap::ELEMENTS_OFFSET + 1..=bytes).rev().step_by(VECTOR_BYTES as usize) {
                self.store(Region::Element, zeros, array, end - VECTOR_BYTES as usize);
            }
            array
        } else {
            let is_small = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThanOrEqual, length, INLINE_ELEMENT_BYTES / size);
            self.require(is_small, slow);
            let elements = self.element_bytes(element, length);
            let padded = self.b.ins().iadd_imm_u(elements, (heap::ELEMENTS_OFFSET + heap::WORD - 1) as i64);
            let bytes = self.b.ins().band_imm_s(padded, -(heap::WORD as i64));
            let (array, end) = self.bump(bytes, slow);
            self.zero_elements(array, end);
            array
        };
        self.write_header(layout, array);
        self.store(Region::Length, length, array, heap::LENGTH_OFFSET);
        self.join_slow_path(array, slow, layout, Some(length), catch)
    }

    /// Gives the start and end of `bytes` of the buffer.
    fn bump(&mut self, bytes: ir::Value, slow: ir::Block) -> (ir::Value, ir::Value) {
        let thread = self.thread();
        let start = self.load(Region::Context, I64, thread, abi::TOP as usize);
        let end = self.b.ins().iadd(start, bytes);
        let limit = self.load(Region::Context, I64, thread, abi::LIMIT as usize);
        let fits = self.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, end, limit);
        self.require(fits, slow);
        self.store(Region::Context, end, thread, abi::TOP as usize);
        (start, end)
    }

    fn write_header(&mut self, layout: LayoutId, object: ir::Value) {
        let header = self.int(heap::new_header(layout.raw()) as i64);
        self.store(Region::Header, header, object, 0);
    }

    fn zeros(&mut self) -> ir::Value {
        let constant = self.b.func.dfg.constants.insert([0; VECTOR_BYTES as usize][..].into());
        self.b.ins().vconst(I64X2, constant)
    }

    /// Goes down from the end, so that a last store that is half too wide lands on the header, which is written next.
    fn zero_elements(&mut self, array: ir::Value, end: ir::Value) {
        let (body, done) = (self.next_block(), self.next_block());
        let above = self.b.append_block_param(body, I64);
        let elements = self.b.ins().iadd_imm_u(array, heap::ELEMENTS_OFFSET as i64);
        let zeros = self.zeros();
        self.b.ins().jump(body, &[end.into()]);

        self.b.switch_to_block(body);
        let source = self.site(Purpose::Internal);
        self.annotations.offer_poll(body, Offer::Counted, source, Vec::new());
        let address = self.b.ins().iadd_imm_s(above, -VECTOR_BYTES);
        self.store(Region::Element, zeros, address, 0);
        let more = self.b.ins().icmp(IntCC::UnsignedGreaterThan, address, elements);
        self.b.ins().brif(more, body, &[address.into()], done, &[]);
        self.b.switch_to_block(done);
    }

    /// Ends the fast path, which made `fast`, and gives the object of whichever path ran.
    fn join_slow_path(
        &mut self,
        fast: ir::Value,
        slow: ir::Block,
        layout: LayoutId,
        length: Option<ir::Value>,
        catch: Catch,
    ) -> ir::Value {
        let done = self.next_block();
        let object = self.b.append_block_param(done, I64);
        self.b.ins().jump(done, &[fast.into()]);

        self.b.switch_to_block(slow);
        let args = [self.int(layout.raw().into()), length.unwrap_or_else(|| self.int(0))];
        self.call_helper(if catch.is_some() { Helper::TryAllocate } else { Helper::Allocate }, &args);
        self.branch_on_error(catch);
        let allocated = self.load_context(I64, abi::RESULT);
        self.b.ins().jump(done, &[allocated.into()]);
        self.b.switch_to_block(done);
        object
    }
}
