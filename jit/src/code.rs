//! Loads machine code into executable memory.
//!
//! Functions that are compiled together share one mapping, which is never writable once it is executable and is freed
//! whole. They reach anything outside it through a jump at its end. One range reserved for all of an engine's code
//! would save that jump on calls of helpers, at the price of address space and an allocator of our own.

use std::sync::Arc;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::CallConv;
use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, ModuleError, ModuleReloc, ModuleRelocTarget};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{FuncId, NativeId};
use stillpoint_stackmaps::{CodeMap, LoadedFunction};

use crate::abi::Helper;
use crate::adapter::Adapter;
use crate::compile::{CompiledFunction, Compiler, Error, MachineCode, Symbol};
use crate::lower::Callee;

/// A cache line, so that a function's loops lie the same way in every run.
const FUNCTION_ALIGNMENT: usize = 64;
/// The size of a far jump, ours or the one that `cranelift-jit` reserves for each call on aarch64.
const JUMP_BYTES: usize = 24;

/// What to load together.
#[derive(Default)]
pub struct Bundle {
    /// Calls of these functions' ids lead to them.
    pub functions: Vec<CompiledFunction>,
    /// Entered only through [`Loaded::entries`].
    pub loops: Vec<CompiledFunction>,
    pub adapters: Vec<Adapter>,
}

/// Where the things are that a bundle calls but does not hold.
pub trait Imports {
    fn helper(&self, helper: Helper) -> usize;
    fn function(&self, id: FuncId) -> usize;
    /// A pure native that takes and gives only floats, as a C function.
    fn float_native(&self, id: NativeId) -> usize;
}

/// Executable code. It must be registered with the runtime before it runs, and dropped only once no frame is in it.
pub struct Loaded {
    pub map: Arc<CodeMap>,
    /// The addresses of the bundle's functions, then of its loops, then of its adapters.
    pub entries: Vec<usize>,
    /// The mutex only makes it `Sync`.
    module: Mutex<Option<JITModule>>,
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if let Some(module) = self.module.get_mut().take() {
            // SAFETY: running the code is unsafe, and whoever did so has promised that it is over.
            unsafe { module.free_memory() }
        }
    }
}

struct Piece {
    name: String,
    callee: Option<Callee>,
    code: MachineCode,
    data: Box<dyn std::any::Any + Send + Sync>,
}

impl Compiler {
    pub fn load(&self, bundle: Bundle, imports: &dyn Imports) -> Result<Loaded, Error> {
        let piece = |function: CompiledFunction, is_callable: bool| Piece {
            name: function.info.name.to_string(),
            callee: is_callable.then_some(Callee::Function(function.info.id)),
            code: function.code,
            data: Box::new(function.info),
        };
        let mut pieces: Vec<Piece> = bundle.functions.into_iter().map(|function| piece(function, true)).collect();
        pieces.extend(bundle.loops.into_iter().map(|function| piece(function, false)));
        let adapter = |Adapter(code)| Piece { name: "adapter".into(), callee: None, code, data: Box::new(()) };
        pieces.extend(bundle.adapters.into_iter().map(adapter));

        let room = |code: &MachineCode| {
            code.finished.code.len() + FUNCTION_ALIGNMENT + 2 * JUMP_BYTES * code.relocations.len()
        };
        // The arena grows by whole pieces rounded up to pages. What it does not use is never touched.
        let bytes: usize = pieces.iter().map(|piece| room(&piece.code)).sum();
        let memory = ArenaMemoryProvider::new_with_size(2 * (bytes + region::page::size()));
        let mut builder = JITBuilder::with_isa(self.isa.clone(), cranelift_module::default_libcall_names());
        builder.memory_provider(Box::new(memory.map_err(|error| Error::NoMemory(error.to_string()))?));
        let mut module = JITModule::new(builder);
        let linked = self.link(&mut module, &pieces, imports);
        let mut loaded =
            Loaded { map: Arc::new(CodeMap::new(Vec::new())), entries: Vec::new(), module: Mutex::new(Some(module)) };
        loaded.entries = linked.map_err(|error| Error::NoMemory(error.to_string()))?;

        let functions = pieces.into_iter().zip(&loaded.entries).map(|(Piece { name, code, data, .. }, &start)| {
            LoadedFunction { name, code: start..start + code.finished.code.len(), map: code.finished.map, data }
        });
        loaded.map = Arc::new(CodeMap::new(functions.collect()));
        Ok(loaded)
    }

    fn link(
        &self,
        module: &mut JITModule,
        pieces: &[Piece],
        imports: &dyn Imports,
    ) -> Result<Vec<usize>, Box<ModuleError>> {
        // The module only places bytes, so it needs no real signatures.
        let signature = Signature::new(CallConv::SystemV);
        let mut ids = Vec::new();
        let mut callees = FxHashMap::default();
        for (index, piece) in pieces.iter().enumerate() {
            ids.push(module.declare_function(&format!("{} #{index}", piece.name), Linkage::Local, &signature)?);
            callees.extend(piece.callee.map(|callee| (callee, ids[index])));
        }
        let mut outside = Vec::new();
        for (piece, &id) in pieces.iter().zip(&ids) {
            let mut relocations = Vec::new();
            for relocation in &piece.code.relocations {
                let name = match relocation.symbol {
                    Symbol::Library(call) => ModuleRelocTarget::LibCall(call),
                    Symbol::Callee(callee) => match callees.get(&callee) {
                        Some(&id) => id.into(),
                        None => {
                            debug_assert!(matches!(relocation.kind, Reloc::X86CallPCRel4 | Reloc::Arm64Call));
                            let id = module.declare_anonymous_function(&signature)?;
                            callees.insert(callee, id);
                            outside.push((callee, id));
                            id.into()
                        }
                    },
                };
                relocations.push(ModuleReloc {
                    offset: relocation.offset,
                    kind: relocation.kind,
                    name,
                    addend: relocation.addend,
                });
            }
            module.define_function_bytes(id, FUNCTION_ALIGNMENT as u64, &piece.code.finished.code, &relocations)?;
        }
        for (callee, id) in outside {
            let address = match callee {
                Callee::Function(function) => imports.function(function),
                Callee::Helper(helper) => imports.helper(helper),
                Callee::Native(native) => imports.float_native(native),
            };
            module.define_function_bytes(id, 8, &self.options.target.architecture().far_jump(address), &[])?;
        }
        module.finalize_definitions()?;
        Ok(ids.into_iter().map(|id| module.get_finalized_function(id) as usize).collect())
    }
}
