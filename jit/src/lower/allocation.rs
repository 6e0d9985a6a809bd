//! Bump allocation from the thread's buffer. The slow path has a poll's shape, so the fast one keeps its registers.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I64, I64X2};
use cranelift_codegen::ir::{self, BlockArg, InstBuilder};
use smallvec::SmallVec;
use stillpoint_heap as heap;
use stillpoint_lang::mir::{Inst, LayoutId, Op, Value};
use stillpoint_stackmaps::Offer;

use super::memory::element_size;
use super::{Catch, Lowering, Region};
use crate::abi::{self, Helper};
use crate::info::Purpose;
use crate::opt::only_reads;

/// Arrays whose elements take more than this are zeroed faster by the engine.
const INLINE_ELEMENT_BYTES: i64 = 512;
/// Up to here, an array of a constant length is zeroed without a loop.
const UNROLLED_ELEMENT_BYTES: i64 = 128;
const VECTOR_BYTES: i64 = 16;
/// Merged records have their fields in registers all at once, and their stores in the code twice.
const MAX_MERGED: usize = 4;
const MAX_MERGED_FIELDS: usize = 6;

impl Lowering<'_> {
    pub(super) fn new_record(&mut self, layout: LayoutId, fields: &[Value], catch: Catch) -> ir::Value {
        self.needs.extend(self.program.layouts[layout].function);
        let slow = self.cold_block();
        let bytes = self.int(heap::record_bytes(fields.len()) as i64);
        let (object, _) = self.bump(bytes, slow);
        self.write_header(layout, object);
        let object = self.join_slow_path(object, slow, layout, None, catch);
        self.write_fields(object, fields);
        object
    }

    /// Where `insts` start with several records, makes them with one bump, and tells how many instructions that took.
    ///
    /// The slow path makes and fills them one by one, since a collection may make the first old before the last exists.
    pub(super) fn merge_allocations(&mut self, insts: &[Inst]) -> Option<usize> {
        let insts = &insts[..self.mergeable(insts)?];
        let mut records = Vec::new();
        for inst in insts {
            match &inst.op {
                Op::New { layout, fields } => records.push((inst, *layout, fields)),
                _ => self.inst(inst, None),
            }
        }
        records.iter().flat_map(|record| record.2).for_each(|&field| self.prepare(field));
        let (slow, done) = (self.cold_block(), self.next_block());
        let results: Vec<Value> = records.iter().map(|record| record.0.results[0]).collect();
        let go_on = |this: &mut Self| {
            let objects: Vec<BlockArg> = results.iter().map(|&result| this.value(result).into()).collect();
            this.b.ins().jump(done, &objects);
        };

        self.origin = insts[0].origin;
        self.enter_site(Purpose::Plain);
        let bytes = self.int(records.iter().map(|record| heap::record_bytes(record.2.len()) as i64).sum());
        let (start, mut offset) = (self.bump(bytes, slow).0, 0);
        for &(inst, layout, fields) in &records {
            self.needs.extend(self.program.layouts[layout].function);
            let object = if offset == 0 { start } else { self.b.ins().iadd_imm_u(start, offset) };
            self.values[inst.results[0]] = Some(object);
            self.write_header(layout, object);
            self.write_fields(object, fields);
            offset += heap::record_bytes(fields.len()) as i64;
        }
        go_on(self);

        self.b.switch_to_block(slow);
        for &(inst, layout, fields) in &records {
            self.origin = inst.origin;
            self.enter_site(Purpose::Plain);
            let object = self.allocate_slowly(layout, None, None);
            self.define(inst.results[0], object);
            self.write_fields(object, fields);
        }
        go_on(self);

        self.b.switch_to_block(done);
        for result in results {
            let object = self.b.append_block_param(done, I64);
            self.define(result, object);
        }
        Some(insts.len())
    }

    /// How many instructions lead to the last of several records, with nothing between that could not come first.
    fn mergeable(&self, insts: &[Inst]) -> Option<usize> {
        let (mut records, mut end) = (SmallVec::<[Value; MAX_MERGED]>::new(), None);
        for (index, inst) in insts.iter().enumerate() {
            let mut uses_record = false;
            inst.op.for_each_operand(|operand| uses_record |= records.contains(operand));
            match &inst.op {
                Op::New { fields, .. } if fields.len() <= MAX_MERGED_FIELDS && records.len() < MAX_MERGED => {
                    records.push(inst.results[0]);
                    end = (records.len() > 1).then_some(index + 1);
                }
                op if !records.is_empty() && !uses_record && only_reads(self.program, op) => {}
                _ => break,
            }
        }
        end
    }

    fn write_fields(&mut self, object: ir::Value, fields: &[Value]) {
        for (index, &field) in fields.iter().enumerate() {
            let word = self.as_word(field);
            self.store(Region::Field, word, object, heap::record_bytes(index));
        }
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
        let allocated = self.allocate_slowly(layout, length, catch);
        self.b.ins().jump(done, &[allocated.into()]);
        self.b.switch_to_block(done);
        object
    }

    fn allocate_slowly(&mut self, layout: LayoutId, length: Option<ir::Value>, catch: Catch) -> ir::Value {
        let args = [self.int(layout.raw().into()), length.unwrap_or_else(|| self.int(0))];
        self.call_helper(if catch.is_some() { Helper::TryAllocate } else { Helper::Allocate }, &args);
        self.branch_on_error(catch);
        self.load_context(I64, abi::RESULT)
    }
}
