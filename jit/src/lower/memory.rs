//! Loads and stores of fields, elements and the thread's context, and the write barrier.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    self, AliasRegionData, AtomicRmwOp, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind,
};
use stillpoint_heap as heap;
use stillpoint_lang::mir::{Atomic, Element, Field, LayoutId, Ty, Value};

use super::Lowering;
use crate::abi::Helper;
use crate::target::{Architecture, machine_type};

/// Memory that Cranelift may take to be apart from all other. MIR has already used the finer, type-based regions.
#[derive(Clone, Copy, Debug)]
pub(super) enum Region {
    Context,
    Header,
    Length,
    Field,
    Element,
    Cards,
    Locks,
    Scratch,
    Opaque,
}

impl Lowering<'_> {
    pub(super) fn flags(&mut self, region: Region) -> MemFlagsData {
        const NAMES: [&str; 9] =
            ["thread", "header", "length", "field", "element", "cards", "locks", "scratch", "opaque"];
        let data = AliasRegionData { user_id: region as u32, description: NAMES[region as usize].into() };
        let region = self.b.func.dfg.alias_regions.insert(data);
        // Not `aligned`: a vector of elements is aligned to eight bytes only.
        MemFlagsData::new().with_notrap().with_alias_region(Some(region))
    }

    pub(super) fn load(&mut self, region: Region, ty: ir::Type, base: ir::Value, offset: usize) -> ir::Value {
        let flags = self.flags(region);
        self.b.ins().load(ty, flags, base, offset as i32)
    }

    pub(super) fn store(&mut self, region: Region, value: ir::Value, base: ir::Value, offset: usize) {
        let flags = self.flags(region);
        self.b.ins().store(flags, value, base, offset as i32);
    }

    pub(super) fn thread(&mut self) -> ir::Value {
        self.b.ins().get_pinned_reg(I64)
    }

    pub(super) fn load_context(&mut self, ty: ir::Type, offset: i32) -> ir::Value {
        let thread = self.thread();
        self.load(Region::Context, ty, thread, offset as usize)
    }

    pub(super) fn store_context(&mut self, value: ir::Value, offset: i32) {
        let thread = self.thread();
        self.store(Region::Context, value, thread, offset as usize);
    }

    /// At least `bytes` of the frame, for the current instruction alone.
    pub(super) fn scratch_address(&mut self, bytes: u32) -> ir::Value {
        let empty = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 3);
        let slot = *self.native_args.get_or_insert_with(|| self.b.create_sized_stack_slot(empty));
        let size = &mut self.b.func.sized_stack_slots[slot].size;
        *size = bytes.next_multiple_of(8).max(*size).max(8);
        self.b.ins().stack_addr(I64, slot, 0)
    }

    pub(super) fn layout_of(&mut self, object: ir::Value) -> ir::Value {
        let flags = self.flags(Region::Header);
        let low_half = self.b.ins().uload32(flags, object, 0);
        self.b.ins().ushr_imm_u(low_half, i64::from(heap::LAYOUT_SHIFT))
    }

    pub(super) fn sync_word_of(&mut self, object: Value) -> ir::Value {
        let (object, flags) = (self.value(object), self.flags(Region::Header));
        self.b.ins().uload32(flags, object, heap::SYNC_OFFSET as i32)
    }

    pub(super) fn length(&mut self, array: Value) -> ir::Value {
        self.load(Region::Length, I64, self.value(array), heap::LENGTH_OFFSET)
    }

    pub(super) fn load_field(&mut self, field: Field, object: Value) -> ir::Value {
        let ty = machine_type(self.program.field(field).ty);
        self.load(Region::Field, ty, self.value(object), field_offset(field))
    }

    pub(super) fn store_field(&mut self, field: Field, object: Value, value: Value, barrier: bool) {
        let (object, word) = (self.value(object), self.value(value));
        self.publish(Region::Field, self.mir.values[value], word, object, field_offset(field));
        if barrier {
            let flags = self.object_flags(object);
            self.remember_if_unlogged(object, flags);
        }
    }

    pub(super) fn get(&mut self, layout: LayoutId, array: Value, index: Value, ty: Ty) -> ir::Value {
        let element = self.element_of(layout);
        let (address, offset) = self.element_address(element, array, index);
        if element == Element::Byte {
            let flags = self.flags(Region::Element);
            return self.b.ins().uload8(I64, flags, address, offset);
        }
        self.load(Region::Element, machine_type(ty), address, offset as usize)
    }

    pub(super) fn set(&mut self, layout: LayoutId, array: Value, index: Value, value: Value, barrier: bool) {
        let (address, offset) = self.element_address(self.element_of(layout), array, index);
        self.publish(Region::Element, self.mir.values[value], self.value(value), address, offset as usize);
        if !barrier {
            return;
        }
        let (array, index) = (self.value(array), self.value(index));
        let flags = self.object_flags(array);
        let is_old = self.b.ins().band_imm_u(flags, i64::from(heap::UNLOGGED | heap::CARDED));
        self.rarely(is_old, |this| {
            let is_carded = this.b.ins().band_imm_u(flags, i64::from(heap::CARDED));
            this.rarely(is_carded, |this| {
                let card = this.b.ins().ushr_imm_u(index, i64::from(heap::CARD_SHIFT));
                let address = this.b.ins().isub(array, card);
                let (memory, dirty) = (this.flags(Region::Cards), this.int(1));
                this.b.ins().istore8(memory, dirty, address, heap::CARDS_OFFSET as i32);
            });
            this.remember_if_unlogged(array, flags);
        });
    }

    pub(super) fn string_word(&mut self, string: Value, index: Value) -> ir::Value {
        let (address, offset) = self.element_address(Element::Int, string, index);
        self.load(Region::Element, I64, address, offset as usize)
    }

    pub(super) fn atomic(&mut self, field: Field, object: Value, access: Atomic) -> Option<ir::Value> {
        let (object, flags) = (self.value(object), self.flags(Region::Field).with_aligned());
        let address = self.b.ins().iadd_imm_u(object, field_offset(field) as i64);
        match access {
            Atomic::Load => Some(self.b.ins().atomic_load(I64, flags, address)),
            Atomic::Store(value) => {
                // On x86-64 an exchange is several times cheaper than the store and `mfence` of `atomic_store`.
                let value = self.value(value);
                match self.architecture {
                    Architecture::X86_64 => _ = self.b.ins().atomic_rmw(I64, flags, AtomicRmwOp::Xchg, address, value),
                    Architecture::Aarch64 => _ = self.b.ins().atomic_store(flags, value, address),
                }
                None
            }
            Atomic::Add(value) => {
                let value = self.value(value);
                Some(self.b.ins().atomic_rmw(I64, flags, AtomicRmwOp::Add, address, value))
            }
            Atomic::CompareSwap { old, new } => {
                let (old, new) = (self.value(old), self.value(new));
                let found = self.b.ins().atomic_cas(flags, address, old, new);
                Some(self.b.ins().icmp(IntCC::Equal, found, old))
            }
        }
    }

    /// A store that another thread may read. On aarch64 that of a reference is a release, so whoever follows the
    /// reference finds the object initialised, and an array filled. x86-64 orders stores by itself.
    fn publish(&mut self, region: Region, ty: Ty, value: ir::Value, base: ir::Value, offset: usize) {
        if ty == Ty::Ref && self.architecture == Architecture::Aarch64 {
            let (address, flags) = (self.b.ins().iadd_imm_u(base, offset as i64), self.flags(region).with_aligned());
            self.b.ins().atomic_store(flags, value, address);
        } else {
            self.store(region, value, base, offset);
        }
    }

    fn object_flags(&mut self, object: ir::Value) -> ir::Value {
        self.load(Region::Header, ir::types::I8, object, heap::FLAGS_OFFSET)
    }

    fn remember_if_unlogged(&mut self, object: ir::Value, flags: ir::Value) {
        let is_unlogged = self.b.ins().band_imm_u(flags, i64::from(heap::UNLOGGED));
        self.rarely(is_unlogged, |this| this.call_leaf(Helper::Remember, &[object]));
    }

    pub(super) fn element_of(&self, layout: LayoutId) -> Element {
        self.program.element(layout).expect("it is an array's layout")
    }

    /// The element's address, as a base and an offset. A small constant in the index goes into the offset.
    fn element_address(&mut self, element: Element, array: Value, index: Value) -> (ir::Value, i32) {
        let size = element_size(element) as i32;
        let (variable, constant) = match self.defs.int(index) {
            Some(constant) => (None, constant),
            None => (Some(self.defs.split_offset(index).0), self.defs.split_offset(index).1),
        };
        let (variable, constant) = i16::try_from(constant).map_or((Some(index), 0), |small| (variable, small));
        let (mut base, offset) = (self.value(array), heap::ELEMENTS_OFFSET as i32 + size * i32::from(constant));
        if let Some(variable) = variable {
            self.prepare(variable);
            let bytes = self.element_bytes(element, self.value(variable));
            base = self.b.ins().iadd(base, bytes);
        }
        (base, offset)
    }

    pub(super) fn element_bytes(&mut self, element: Element, count: ir::Value) -> ir::Value {
        if element_size(element) == 1 { count } else { self.b.ins().ishl_imm_u(count, 3) }
    }
}

pub(super) fn element_size(element: Element) -> i64 {
    if matches!(element, Element::Bool | Element::Byte) { 1 } else { heap::WORD as i64 }
}

fn field_offset(field: Field) -> usize {
    heap::record_bytes(field.index as usize)
}
