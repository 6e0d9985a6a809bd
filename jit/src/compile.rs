//! Takes functions from baseline MIR to machine code, on as many threads as the work is worth.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{self, ExternalName, LibCall};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::{Context, FinalizedRelocTarget};
use parking_lot::{Condvar, Mutex};
use rustc_hash::{FxHashMap, FxHashSet};
use stillpoint_lang::mir::{self, FuncId, Program};
use stillpoint_stackmaps::{Finished, MethodPolls, Omitted, Plan, PollPass, PollStyle, StackCheck};

use crate::abi::{self, Helper, Statics};
use crate::info::FunctionInfo;
use crate::lower::{self, Callee, import_helper};
use crate::opt::{self, Optimized, Optimizer};
use crate::planted::PlantedFault;
use crate::target::Target;

/// A frame is allocated before the stack is checked, so it must fit in the room that is kept below the limit.
pub const MAX_FRAME_BYTES: u32 = 64 << 10;
/// Another thread is started whenever this many baseline instructions are waiting for each that runs.
const WORK_FOR_A_THREAD: usize = 150;
/// Cranelift's rewrite rules recurse.
pub const COMPILER_STACK_BYTES: usize = 8 << 20;

/// How to compile.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub target: Target,
    pub opt: opt::Options,
    pub poll_style: PollStyle,
    pub method_polls: MethodPolls,
    /// Keeps each function's MIR and Cranelift IR, for dumps.
    pub keep_listings: bool,
    #[doc(hidden)]
    pub planted_fault: Option<PlantedFault>,
}

/// Why a function has no machine code.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{0}` is too large to compile; split it into smaller functions")]
    TooLarge(Arc<str>),
    #[error("out of memory for code: {0}")]
    NoMemory(String),
}

/// Where a relocation leads.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Symbol {
    Callee(Callee),
    /// A function of the C library, for an operation that the processor lacks.
    Library(LibCall),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Relocation {
    pub offset: u32,
    pub kind: Reloc,
    pub symbol: Symbol,
    pub addend: i64,
}

/// Machine code that is not yet loaded.
#[derive(Debug)]
pub(crate) struct MachineCode {
    pub finished: Finished,
    pub relocations: Vec<Relocation>,
    /// Where its blocks start, if listings are kept.
    #[cfg_attr(not(feature = "disassembler"), expect(dead_code))]
    pub blocks: Vec<u32>,
}

/// What dumps show of a function besides its code.
#[derive(Debug)]
pub struct Listings {
    pub mir: mir::Function,
    /// An estimate of the longest that it runs without a poll, if there is a bound.
    pub longest_gap: Option<Duration>,
    /// Cranelift IR, before and after the poll pass.
    pub clif: [String; 2],
    pub(crate) omitted: Vec<Omitted>,
    /// The variables that references were bound to.
    pub(crate) names: FxHashMap<ir::Value, Arc<str>>,
}

/// A function's machine code and tables, not yet loaded.
#[derive(Debug)]
pub struct CompiledFunction {
    pub info: FunctionInfo,
    pub listings: Option<Listings>,
    /// How long it took to optimise and compile.
    pub time: Duration,
    pub(crate) code: MachineCode,
    /// The functions that it calls, or makes closures of.
    pub needs: Vec<FuncId>,
}

impl CompiledFunction {
    pub fn code_bytes(&self) -> usize {
        self.code.finished.code.len()
    }
}

/// Compiles for one target. It holds no program, so one serves every version of a script.
pub struct Compiler {
    pub(crate) options: Options,
    pub(crate) isa: OwnedTargetIsa,
}

/// Compiles the functions of one program.
pub struct Job<'a> {
    compiler: &'a Compiler,
    program: &'a Program,
    statics: Statics<'a>,
    optimizer: &'a Optimizer,
}

impl Compiler {
    pub fn new(options: Options) -> Self {
        Self { isa: options.target.isa(options.keep_listings), options }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn optimizer(&self, program: &Program) -> Optimizer {
        Optimizer::new(program, self.options.opt)
    }

    pub fn job<'a>(&'a self, optimizer: &'a Optimizer, statics: Statics<'a>) -> Job<'a> {
        Job { compiler: self, program: optimizer.program(), statics, optimizer }
    }

    /// Compiles a function that has been through the poll pass.
    pub(crate) fn generate(&self, name: &Arc<str>, context: &mut Context, plan: &Plan) -> Result<MachineCode, Error> {
        use cranelift_codegen::CodegenError::{CodeTooLarge, ImplLimitExceeded};
        match context.compile(&*self.isa, &mut Default::default()) {
            Ok(_) => {}
            Err(error) if matches!(error.inner, CodeTooLarge | ImplLimitExceeded) => {
                return Err(Error::TooLarge(name.clone()));
            }
            Err(error) => panic!("Cranelift rejected {name}: {:?}\n{}", error.inner, error.func),
        }
        let compiled = context.compiled_code().expect("it has just been compiled");
        let finished = plan.finish(compiled, &*self.isa).unwrap_or_else(|error| panic!("in {name}: {error}"));
        if finished.map.frame_size > MAX_FRAME_BYTES {
            return Err(Error::TooLarge(name.clone()));
        }
        let relocations = compiled.buffer.relocs().iter().map(|reloc| {
            let symbol = match reloc.target {
                FinalizedRelocTarget::ExternalName(ExternalName::User(name)) => {
                    Symbol::Callee(Callee::named(&context.func.params.user_named_funcs()[name]))
                }
                FinalizedRelocTarget::ExternalName(ExternalName::LibCall(call)) => Symbol::Library(call),
                ref other => panic!("{name} has a relocation to {other:?}"),
            };
            Relocation { offset: reloc.offset, kind: reloc.kind, symbol, addend: reloc.addend }
        });
        Ok(MachineCode { relocations: relocations.collect(), finished, blocks: compiled.bb_starts.clone() })
    }
}

/// The functions of a [`Job::compile_all`] that are found but not finished.
#[derive(Default)]
struct Queue {
    waiting: Vec<FuncId>,
    waiting_work: usize,
    seen: FxHashSet<FuncId>,
    busy: usize,
    threads: usize,
    done: Vec<Result<CompiledFunction, Error>>,
}

struct Batch<'a> {
    queue: Mutex<Queue>,
    changed: Condvar,
    is_loaded: &'a (dyn Fn(FuncId) -> bool + Sync),
}

impl Job<'_> {
    /// Compiles `roots` and whatever they need, apart from what `is_loaded`, in order of id.
    pub fn compile_all(
        &self,
        roots: &[FuncId],
        is_loaded: &(dyn Fn(FuncId) -> bool + Sync),
    ) -> Result<Vec<CompiledFunction>, Error> {
        let batch =
            Batch { queue: Mutex::new(Queue { threads: 1, ..Queue::default() }), changed: Condvar::new(), is_loaded };
        self.enqueue(&batch, roots);
        std::thread::scope(|scope| self.work(&batch, scope));
        let mut functions = batch.queue.into_inner().done.into_iter().collect::<Result<Vec<_>, _>>()?;
        functions.sort_by_key(|function| function.info.id);
        Ok(functions)
    }

    /// Compiles the rest of a call that is at the poll of the loop `header`. The parameters are the values given.
    pub fn compile_loop(
        &self,
        function: &Arc<mir::Function>,
        header: mir::Block,
    ) -> Result<(CompiledFunction, Vec<mir::Value>), Error> {
        let start = Instant::now();
        let (optimized, params) = self.optimizer.optimize_loop(function, header);
        let mut compiled = self.compile(optimized, start, &mut Context::new(), |_| {})?;
        compiled.info.is_loop = true;
        Ok((compiled, params))
    }

    fn enqueue(&self, batch: &Batch, functions: &[FuncId]) {
        let mut queue = batch.queue.lock();
        for &id in functions {
            if queue.seen.insert(id) && !(batch.is_loaded)(id) {
                queue.waiting.push(id);
                queue.waiting_work += self.program.functions[id].values.len();
                batch.changed.notify_one();
            }
        }
    }

    fn recruit<'scope>(&'scope self, batch: &'scope Batch, scope: &'scope std::thread::Scope<'scope, '_>) {
        let mut queue = batch.queue.lock();
        if queue.waiting_work >= WORK_FOR_A_THREAD * queue.threads && queue.threads < cores() {
            let thread = std::thread::Builder::new().name("compiler".into()).stack_size(COMPILER_STACK_BYTES);
            // Where the system refuses a thread, those that there are do the work.
            queue.threads += usize::from(thread.spawn_scoped(scope, move || self.work(batch, scope)).is_ok());
        }
    }

    fn work<'scope>(&'scope self, batch: &'scope Batch, scope: &'scope std::thread::Scope<'scope, '_>) {
        /// Lets the other threads finish when this one panics.
        struct Busy<'a>(&'a Batch<'a>);
        impl Drop for Busy<'_> {
            fn drop(&mut self) {
                self.0.queue.lock().busy -= 1;
                self.0.changed.notify_all();
            }
        }

        let mut context = Context::new();
        loop {
            let mut queue = batch.queue.lock();
            batch.changed.wait_while(&mut queue, |queue| queue.waiting.is_empty() && queue.busy > 0);
            let Some(id) = queue.waiting.pop() else { return };
            queue.waiting_work -= self.program.functions[id].values.len();
            queue.busy += 1;
            drop(queue);

            let _busy = Busy(batch);
            let start = Instant::now();
            let compiled = self.compile(self.optimizer.optimize(id), start, &mut context, |needs| {
                self.enqueue(batch, needs);
                self.recruit(batch, scope);
            });
            batch.queue.lock().done.push(compiled);
        }
    }

    /// `found` hears of the callees before the slow part begins.
    fn compile(
        &self,
        Optimized { function: mut mir, longest_gap }: Optimized,
        start: Instant,
        context: &mut Context,
        found: impl FnOnce(&[FuncId]),
    ) -> Result<CompiledFunction, Error> {
        let options = &self.compiler.options;
        options.planted_fault.inspect(|fault| fault.spoil_mir(&mut mir));
        let lower::Lowered { mut func, annotations, info, references, needs } =
            lower::lower(self.program, &mir, self.statics, self.compiler);
        found(&needs);
        let before = options.keep_listings.then(|| func.to_string());
        let pass = PollPass {
            park: import_helper(&mut func, Helper::Park),
            style: options.poll_style,
            method_polls: options.method_polls,
            stack_check: Some(StackCheck {
                limit_offset: abi::STACK_LIMIT,
                slow_path: import_helper(&mut func, Helper::CheckStack),
            }),
        };
        let plan = pass.run(&mut func, annotations).unwrap_or_else(|error| panic!("in {}: {error}\n{func}", mir.name));
        let clif = before.map(|before| [before, func.to_string()]);
        context.clear();
        context.func = func;
        let mut code = self.compiler.generate(&mir.name, context, &plan)?;
        crate::copies::simplify(&mut code.finished, &info, options.target.architecture());
        options.planted_fault.inspect(|fault| fault.spoil_map(&mut code.finished.map));
        let listings = clif.map(|clif| {
            let names =
                references.iter().rev().filter_map(|(lowered, value)| Some((*lowered, mir.names.get(value)?.clone())));
            Listings { names: names.collect(), omitted: plan.omitted().to_vec(), clif, mir, longest_gap }
        });
        Ok(CompiledFunction { info, listings, time: start.elapsed(), code, needs })
    }
}

fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}
