//! One version of the script, with the objects, natives and code that its ids stand for.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, OnceLock};

use index_vec::IndexVec;
use stillpoint_heap::{self as heap, Heap};
use stillpoint_interp::Code;
use stillpoint_jit::opt::Optimizer;
use stillpoint_lang::mir::{Element, FuncId, Layout, LayoutId, NativeId, Program, Shape, Static, Ty};

use super::tiering::Tiering;
use crate::natives::{self, Native};
use crate::script::Script;
use crate::{Config, Error};

/// Where a compiled function is entered. Both are zero until it is compiled.
#[derive(Default)]
pub struct Entry {
    pub code: AtomicUsize,
    /// Zero until Rust first calls the function.
    pub adapter: AtomicUsize,
}

impl Entry {
    pub fn has_adapter(&self) -> bool {
        self.adapter.load(Relaxed) != 0
    }
}

pub struct Version {
    /// Counts reloads. Code belongs to one generation, and calls only code of the same.
    pub generation: u64,
    pub script: Script,
    /// By `StaticId`.
    pub statics: Vec<usize>,
    pub natives: IndexVec<NativeId, Arc<Native>>,
    pub interpreted: IndexVec<FuncId, Arc<Code>>,
    pub compiled: IndexVec<FuncId, Entry>,
    pub tiering: Tiering,
    /// Kept, with what it has learnt of the program, from the first compilation on.
    pub optimizer: OnceLock<Optimizer>,
    /// By layout, for compiled code: the code of a closure's function, or zero.
    pub closures: Box<[AtomicUsize]>,
    /// How often the bias of a lock of each layout has been revoked.
    pub revocations: IndexVec<LayoutId, AtomicU8>,
}

impl Version {
    /// Defines the layouts and makes the statics that `previous` did not have.
    pub fn new(script: Script, previous: Option<&Self>, heap: &Heap, config: &Config) -> Result<Self, Error> {
        let program = script.program();
        for (id, layout) in program.layouts.iter_enumerated().skip(heap.layout_count() as usize) {
            heap.define_layout(id.raw(), &heap_layout(layout));
        }
        let mut statics = previous.map_or_else(Vec::new, |previous| previous.statics.clone());
        statics.extend(program.statics.iter().skip(statics.len()).map(|object| match object {
            Static::Str(text) => heap.immortal(LayoutId::STR.raw(), text.as_bytes()).address(),
            Static::Empty(layout) => heap.immortal(layout.raw(), &[]).address(),
        }));
        let mut natives = previous.map_or_else(IndexVec::new, |previous| previous.natives.clone());
        natives.extend(
            program.natives.iter().skip(natives.len()).map(|native| Arc::new(natives::resolve(native, &script))),
        );
        Ok(Self {
            generation: previous.map_or(0, |previous| previous.generation + 1),
            statics,
            natives,
            interpreted: program.functions.iter().map(|function| Arc::new(Code::new(function.clone()))).collect(),
            compiled: program.functions.iter().map(|_| Entry::default()).collect(),
            closures: program.layouts.iter().map(|_| AtomicUsize::new(0)).collect(),
            revocations: program.layouts.iter().map(|_| AtomicU8::new(0)).collect(),
            optimizer: OnceLock::new(),
            tiering: Tiering::new(config, &script),
            script,
        })
    }

    #[inline]
    pub fn program(&self) -> &Program {
        self.script.program()
    }
}

fn heap_layout(layout: &Layout) -> heap::Layout {
    match &layout.shape {
        Shape::Record(fields) => heap::Layout::Record(fields.iter().map(|field| field.ty == Ty::Ref).collect()),
        Shape::Array(Element::Bool | Element::Byte) => heap::Layout::Array(heap::Element::Byte),
        Shape::Array(Element::Int | Element::Float) => heap::Layout::Array(heap::Element::Word),
        Shape::Array(Element::Ref) => heap::Layout::Array(heap::Element::Ref),
    }
}
