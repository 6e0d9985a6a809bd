//! The code cache: compiles what a call needs, and frees what no frame can return to.
//!
//! Invariant: a function is loaded together with everything that it calls and that its generation lacks, so a direct
//! call never needs patching. After a reload every frame is deoptimised and a new generation starts empty, which leaves
//! old code reachable from frames alone: closures find their code through the current version's table.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use stillpoint_jit::abi::{Helper, Statics};
use stillpoint_jit::{Bundle, COMPILER_STACK_BYTES, Error, Imports, Job, Loaded};
use stillpoint_lang::mir::{self, Block, FuncId, NativeId, Ty, Value};
use stillpoint_runtime::{Registration, World};

use super::context::Local;
use super::version::Version;
use super::{Vm, helpers};
use crate::Event;

/// Code that was loaded together.
pub struct Unit {
    generation: u64,
    /// Dropped first, so that nothing finds the code once its memory is free.
    _registration: Registration,
    loaded: Loaded,
}

/// The compiled rest of an interpreted call.
pub struct CompiledLoop {
    pub code: usize,
    pub adapter: usize,
    /// The interpreter's values that it takes.
    pub params: Vec<Value>,
    /// Keeps the address in the key of [`Compiled::loops`] from being used again.
    _function: Arc<mir::Function>,
}

/// The parameters of a function, and its last result.
type Signature = (Vec<Ty>, Option<Ty>);

/// What the newest generation that has compiled anything has, apart from its functions.
#[derive(Default)]
struct Compiled {
    generation: u64,
    adapters: FxHashMap<Signature, usize>,
    loops: FxHashMap<(usize, Block), Arc<CompiledLoop>>,
}

#[derive(Default)]
pub struct CodeCache {
    /// Held while compiling, and so awaited only in a safe region.
    compiling: Mutex<Compiled>,
    units: Mutex<Vec<Unit>>,
    /// Of the current version.
    pub(super) generation: AtomicU64,
}

impl CodeCache {
    /// How many functions it holds, and their bytes.
    pub fn size(&self) -> (usize, usize) {
        size_of_units(&self.units.lock())
    }

    pub fn has_old_generations(&self) -> bool {
        let current = self.generation.load(Relaxed);
        self.units.lock().iter().any(|unit| unit.generation != current)
    }

    /// Gives a function from an address in code to that code's generation.
    pub fn generations(&self) -> impl Fn(usize) -> u64 + use<> {
        let mut starts: Vec<_> =
            self.units.lock().iter().map(|unit| (unit.loaded.map.range().start, unit.generation)).collect();
        starts.sort_unstable();
        move |address| starts[starts.partition_point(|&(start, _)| start <= address) - 1].1
    }
}

/// One request to compile. Either part may be there already.
struct Order<'a> {
    vm: &'a Vm,
    version: &'a Version,
    bundle: Bundle,
    adapter_for: Option<Signature>,
}

impl Imports for Version {
    fn helper(&self, helper: Helper) -> usize {
        helpers::address(helper)
    }

    fn float_native(&self, id: NativeId) -> usize {
        crate::natives::float_address(&self.program().natives[id].name)
    }

    fn function(&self, id: FuncId) -> usize {
        self.compiled[id].code.load(Acquire)
    }
}

impl Vm {
    fn job<'a>(&'a self, version: &'a Version) -> Job<'a> {
        let optimizer = version.optimizer.get_or_init(|| self.compiler.optimizer(version.program()));
        self.compiler.job(optimizer, Statics::At(&version.statics))
    }

    /// Makes sure that `roots` have code, and with `for_rust` that the first has an adapter. Not for a running thread.
    pub fn compile(&self, version: &Version, roots: &[FuncId], for_rust: bool) -> Result<(), Error> {
        let mut compiled = self.lock_generation(version);
        let job = self.job(version);
        let bundle =
            Bundle { functions: job.compile_all(roots, &|id| version.function(id) != 0)?, ..Bundle::default() };
        let function = &version.program().functions[roots[0]];
        let adapter_for = for_rust.then(|| signature(function, function.params()));
        let (_, adapter) = Order { vm: self, version, bundle, adapter_for }.load(&mut compiled)?;
        if let Some(adapter) = adapter {
            version.compiled[roots[0]].adapter.store(adapter, Release);
        }
        Ok(())
    }

    /// The code for a call of `function` that is at the loop `header`. Not for a running thread.
    pub fn compile_loop(
        &self,
        version: &Version,
        function: &Arc<mir::Function>,
        header: Block,
    ) -> Result<Arc<CompiledLoop>, Error> {
        let key = (Arc::as_ptr(function) as usize, header);
        if let Some(known) = self.lock_generation(version).loops.get(&key) {
            return Ok(known.clone());
        }
        on_compiler_stack(|| {
            let mut compiled = self.lock_generation(version);
            let job = self.job(version);
            let (code, params) = job.compile_loop(function, header)?;
            let functions = job.compile_all(&code.needs, &|id| version.function(id) != 0)?;
            let bundle = Bundle { functions, loops: vec![code], adapters: Vec::new() };
            let order = Order { vm: self, version, bundle, adapter_for: Some(signature(function, &params)) };
            let (Some(code), Some(adapter)) = order.load(&mut compiled)? else { unreachable!("both were ordered") };
            let known = Arc::new(CompiledLoop { code, adapter, params, _function: function.clone() });
            Ok(compiled.loops.entry(key).or_insert(known).clone())
        })
    }

    fn lock_generation(&self, version: &Version) -> parking_lot::MutexGuard<'_, Compiled> {
        let mut compiled = self.code.compiling.lock();
        if compiled.generation != version.generation {
            *compiled = Compiled { generation: version.generation, ..Compiled::default() };
        }
        compiled
    }

    /// Takes the code of old generations that no thread has a frame in.
    pub fn take_unreachable_code(&self, world: &mut World<Local>) -> Vec<Unit> {
        let generation_at = self.code.generations();
        let mut in_use = FxHashSet::from_iter([self.code.generation.load(Relaxed)]);
        for thread in world.threads() {
            in_use.extend(thread.frames().map(|frame| generation_at(frame.function.code.start)));
        }
        self.code.units.lock().extract_if(.., |unit| !in_use.contains(&unit.generation)).collect()
    }

    /// Not for a running thread, or a stop.
    pub fn free_code(&self, units: Vec<Unit>) {
        if !units.is_empty() {
            let (functions, bytes) = size_of_units(&units);
            drop(units);
            self.emit(|| Event::CodeFlushed { functions, bytes });
        }
    }

    /// Frees the code that nothing can reach, from any thread.
    pub fn flush_code(&self) {
        let units = self.runtime.stop_the_world("flush-code", |world| self.take_unreachable_code(world));
        stillpoint_runtime::safe_region(|| self.free_code(units));
    }
}

impl Order<'_> {
    /// Loads and publishes the code, and gives the addresses of the loop and the adapter.
    fn load(self, compiled: &mut Compiled) -> Result<(Option<usize>, Option<usize>), Error> {
        let Self { vm, version, mut bundle, adapter_for } = self;
        if let Some((params, result)) =
            adapter_for.as_ref().filter(|&signature| !compiled.adapters.contains_key(signature))
        {
            bundle.adapters.push(vm.compiler.adapter(params, result.as_slice())?);
        }
        let (callable, is_new_adapter) = (bundle.functions.len(), !bundle.adapters.is_empty());
        let functions: Vec<_> = (bundle.functions.iter().chain(&bundle.loops))
            .map(|function| (function.info.id, function.info.name.clone(), function.code_bytes(), function.time))
            .collect();
        let mut entries = Vec::new();
        if !functions.is_empty() || is_new_adapter {
            let loaded = vm.compiler.load(bundle, version)?;
            entries.clone_from(&loaded.entries);
            // SAFETY: the poll pass made these tables for this code, and a unit is dropped only when no frame is in it.
            let _registration = unsafe { stillpoint_runtime::register(loaded.map.clone()) };
            vm.code.units.lock().push(Unit { generation: version.generation, _registration, loaded });
        }
        for (index, ((id, function, bytes, time), &address)) in functions.into_iter().zip(&entries).enumerate() {
            if index < callable {
                version.compiled[id].code.store(address, Release);
            }
            vm.emit(|| Event::Compiled { function, address, bytes, time, is_loop: index >= callable });
        }
        for (layout, entry) in version.program().layouts.iter().zip(&version.closures) {
            entry.store(layout.function.map_or(0, |function| version.function(function)), Release);
        }
        let adapter = adapter_for
            .map(|signature| *compiled.adapters.entry(signature).or_insert_with(|| entries[entries.len() - 1]));
        let has_loop = entries.len() > callable + usize::from(is_new_adapter);
        Ok((has_loop.then(|| entries[callable]), adapter))
    }
}

fn size_of_units(units: &[Unit]) -> (usize, usize) {
    let maps = units.iter().map(|unit| &unit.loaded.map);
    (maps.clone().map(|map| map.functions().len()).sum(), maps.map(|map| map.range().len()).sum())
}

fn signature(function: &mir::Function, params: &[Value]) -> Signature {
    (params.iter().map(|&param| function.values[param]).collect(), function.results.last().copied())
}

/// Runs `work` where it has stack enough, since a script may be nearly out of its own.
pub fn on_compiler_stack<R: Send, E: From<Error> + Send>(work: impl FnOnce() -> Result<R, E> + Send) -> Result<R, E> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("compiler".into()).stack_size(COMPILER_STACK_BYTES);
        let thread = builder.spawn_scoped(scope, work).map_err(|error| Error::NoMemory(error.to_string()))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
