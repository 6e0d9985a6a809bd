//! An engine: one script, with its own heap, threads and code.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stillpoint_jit::COMPILER_STACK_BYTES;
use stillpoint_lang::mir::FuncId;
use stillpoint_lang::{Entry, Roots, SourceFile};
use stillpoint_runtime::safe_region;

use crate::script::Script;
use crate::vm::lease::Lease;
use crate::vm::threads::{Body, Failure};
use crate::vm::{Halt, Vm};
use crate::{Config, Error, ScriptError, ThreadDump, TypeCensus};

/// How often [`Engine::run_main`] writes buffered output, and looks whether every thread waits for ever.
const TICK: Duration = Duration::from_millis(50);

/// A script, ready to run, with its own heap, threads and code.
///
/// Any thread may use it: share it by reference or in an `Arc`. Dropping it ends the script's threads, waits for them,
/// and frees its memory and code, whatever functions and handles remain.
///
/// An engine cannot be used in the child of a `fork`, nor by its own observer, writers or host objects' destructors,
/// except to interrupt it. Its methods then give an error, or panic where they have no `Result`.
pub struct Engine {
    /// Dropped by hand: inside a safe region, and never in a forked child.
    pub(crate) vm: ManuallyDrop<Arc<Vm>>,
}

impl Engine {
    /// Checks a script whose [functions](Self::function) the host will call. It needs no `main`.
    pub fn load(source: SourceFile, config: Config) -> Result<Self, Error> {
        Self::with_entry(source, Entry::Library, Roots::All, config)
    }

    /// Checks a script for [`Self::run_main`], and loads only what its `main` can reach.
    pub fn new(source: SourceFile, config: Config) -> Result<Self, Error> {
        Self::with_entry(source, Entry::Main, Roots::Main, config)
    }

    /// Checks statements and an expression, as the body of a `main` that prints the value.
    pub fn for_expression(source: SourceFile, config: Config) -> Result<Self, Error> {
        Self::with_entry(source, Entry::Expression, Roots::Main, config)
    }

    fn with_entry(source: SourceFile, entry: Entry, roots: Roots, config: Config) -> Result<Self, Error> {
        // The caller may be a host function of another engine.
        safe_region(|| {
            let script = Script::new(source, entry, roots, &config)?;
            Ok(Self { vm: ManuallyDrop::new(Vm::new(config, script)?) })
        })
    }

    /// A new engine with this one's settings and its script as last loaded, which is not checked again. The two share
    /// no object, thread or code.
    pub fn sibling(&self) -> Result<Self, Error> {
        self.vm.check_caller()?;
        let script = self.vm.latest().script.clone();
        safe_region(|| Ok(Self { vm: ManuallyDrop::new(Vm::new(self.vm.config.clone(), script)?) }))
    }

    /// Reports every error in a file and its imports, and runs nothing. The file needs no `main`.
    pub fn check(source: SourceFile, config: &Config) -> Result<(), Error> {
        safe_region(|| Script::new(source, Entry::Library, Roots::All, config).map(drop))
    }

    pub(crate) fn vm(&self) -> &Vm {
        self.vm.check_caller().unwrap_or_else(|error| panic!("{error}"));
        &self.vm
    }

    /// Compiles a function that the host is about to call, on whatever stack the host has.
    pub(crate) fn prepare(&self, function: FuncId) -> Result<(), Error> {
        let (vm, version) = (&self.vm, self.vm.latest());
        if !version.tiering.compiles_everything() || version.compiled[function].has_adapter() {
            return Ok(());
        }
        let compile = || vm.compile(&version, &[function], true);
        Ok(safe_region(|| stacker::maybe_grow(COMPILER_STACK_BYTES / 2, COMPILER_STACK_BYTES, compile))?)
    }

    /// Runs `main` on a thread of its own, until it ends or the script is halted. Other threads of the script go on
    /// until the engine is dropped. Whatever was printed has been written when this returns.
    ///
    /// If nothing has run yet, an earlier [interrupt](Self::interrupt) ends it at once, so that none is lost while a
    /// program starts.
    pub fn run_main(&self) -> Result<(), Error> {
        let vm = &self.vm;
        vm.check_caller()?;
        let main = vm.latest().script.loaded.main.ok_or_else(|| Error::NoSuchFunction("main".into()))?;
        let lease = if vm.is_unused() { vm.lease.lock().clone() } else { vm.callers_lease() };
        self.run_as_main(main, lease)
    }

    pub(crate) fn run_as_main(&self, main: FuncId, lease: Arc<Lease>) -> Result<(), Error> {
        safe_region(|| self.vm.buffering_output(|| self.start_and_await(main, lease)))
    }

    fn start_and_await(&self, main: FuncId, lease: Arc<Lease>) -> Result<(), Error> {
        let vm = &self.vm;
        self.prepare(main)?;
        let thread = vm.start_thread(Some("main"), Body::Main(main), lease.clone()).map_err(Error::System)?;
        loop {
            vm.progress.wait_while_for(&mut vm.lease.lock(), |_| lease.ended().is_none() && !thread.is_done(), TICK);
            match (thread.is_done(), lease.ended(), thread.failure.get()) {
                (_, Some(halt), _) | (true, _, Some(Failure::Halt(halt))) => return Err(halt.clone().into()),
                (true, None, Some(Failure::Error { described, .. })) => return Err(described.clone().into()),
                (true, None, None) => return Ok(()),
                (false, None, _) => {}
            }
            vm.start_flush();
            if let Some(dump) = vm.dump_if_stuck().filter(|_| !thread.is_done()) {
                return Err(Error::Stuck(dump));
            }
        }
    }

    /// The errors that have ended the script's threads and that nobody has joined. Each is given once.
    pub fn take_unjoined_errors(&self) -> Vec<ScriptError> {
        self.vm().threads.take_unjoined()
    }

    /// Ends every call that is under way with [`Error::Interrupted`], and every thread that the script has started,
    /// whether it runs, sleeps, waits or reads. Scripts cannot catch this, and their locks are released.
    ///
    /// It does not wait for them. Calls that begin afterwards run as usual.
    pub fn interrupt(&self) {
        if self.vm.process.is_current() {
            self.vm.halt(Halt::Interrupted);
        }
    }

    /// Runs `work`, and gives its result. Once `deadline` has passed, the calls that `work` makes of this engine on this
    /// thread end with [`Error::DeadlineExceeded`], and so do the threads that they started. Other calls go on.
    ///
    /// Scopes may nest, also inside a host function, and the earliest deadline counts. For an
    /// [interrupt](Self::interrupt), the whole scope is one call.
    pub fn with_deadline<R, E: From<Error>>(
        &self,
        deadline: Instant,
        work: impl FnOnce() -> Result<R, E>,
    ) -> Result<R, E> {
        self.vm.check_caller()?;
        self.vm.with_deadline(deadline, work)?
    }

    /// [`Self::with_deadline`], for a deadline that is `limit` from now.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use stillpoint::{Config, Engine, Error, SourceFile};
    /// let engine = Engine::load(SourceFile::new("spin.still", "fn spin() { loop {} }"), Config::default())?;
    /// let spin = engine.function::<fn()>("spin")?;
    /// let outcome = engine.with_timeout(Duration::from_millis(10), || spin.call(&engine));
    /// assert!(matches!(outcome, Err(Error::DeadlineExceeded)));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn with_timeout<R, E: From<Error>>(
        &self,
        limit: Duration,
        work: impl FnOnce() -> Result<R, E>,
    ) -> Result<R, E> {
        match Instant::now().checked_add(limit) {
            Some(deadline) => self.with_deadline(deadline, work),
            None => work(),
        }
    }

    /// Swaps in a new version of the script. Once this returns, every call of a changed function runs the new body. A
    /// version that does not compile, or that changes a type or a signature, is an error and changes nothing.
    pub fn reload(&self, source: SourceFile) -> Result<(), Error> {
        self.vm.check_caller()?;
        self.vm.reload(source)
    }

    /// Stops every thread for an empty operation, and gives the time to safepoint.
    pub fn safepoint(&self) -> Duration {
        self.vm().safepoint()
    }

    /// Runs a full collection.
    pub fn collect_garbage(&self) {
        self.vm().collect_all();
    }

    /// The bytes that objects take, dead ones that have not been collected included.
    pub fn heap_used(&self) -> usize {
        self.vm().heap.used_bytes()
    }

    /// The live objects by type, largest first.
    pub fn heap_census(&self) -> Vec<TypeCensus> {
        self.vm().census()
    }

    /// What every thread of the script is doing.
    pub fn dump_threads(&self) -> ThreadDump {
        self.vm().dump_threads()
    }

    /// Sends every compiled frame to the interpreter.
    pub fn deoptimize(&self) {
        self.vm().deoptimize();
    }

    /// Frees the code that nothing can reach.
    pub fn flush_code(&self) {
        self.vm().flush_code();
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if !self.vm.process.is_current() {
            return;
        }
        // SAFETY: the field is not used again.
        let vm = unsafe { ManuallyDrop::take(&mut self.vm) };
        safe_region(move || {
            vm.close();
            // One of the script's threads, in a host function, cannot wait for itself. The last to end frees the rest.
            if vm.attachment_in_use().is_none() {
                vm.await_threads();
            }
        });
    }
}
