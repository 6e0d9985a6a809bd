//! An engine: one script, with its own heap, threads and code.

use std::sync::Arc;
use std::time::Duration;

use stillpoint_lang::mir::FuncId;
use stillpoint_lang::{Entry, Roots, SourceFile, ValueType};

use crate::script::Script;
use crate::vm::threads::{Body, Failure};
use crate::vm::{Halt, Vm};
use crate::{Config, Error, ScriptError, ThreadDump, TypeCensus};

/// How often [`Engine::run_main`] writes buffered output, and looks whether every thread waits for ever.
const TICK: Duration = Duration::from_millis(50);

/// A script, ready to run. Any thread may use it. Dropping it ends the script's threads and frees its memory.
pub struct Engine {
    pub(crate) vm: Arc<Vm>,
}

/// A function of the script that the host can call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Export {
    /// `area`, or `Square::new` for a method.
    pub name: Arc<str>,
    /// Whether it is a `fn()`, which [`Engine::run`] takes.
    pub is_runnable: bool,
}

impl Engine {
    /// Checks a script whose functions the host will call. It needs no `main`.
    pub fn load(source: SourceFile, config: Config) -> Result<Self, Error> {
        Self::with_entry(source, Entry::Library, Roots::All, config)
    }

    /// The functions and methods of the script's own file that have no type parameters, in source order.
    pub fn exports(&self) -> Vec<Export> {
        let export = |it: &stillpoint_lang::Export| Export {
            name: it.name.clone(),
            is_runnable: it.params.is_empty() && it.result == ValueType::Unit,
        };
        self.vm.latest().script.loaded.functions.iter().map(export).collect()
    }

    /// Runs a `fn()` as [`Self::run_main`] runs `main`.
    pub fn run(&self, name: &str) -> Result<(), Error> {
        let is_wanted =
            |it: &&stillpoint_lang::Export| *it.name == *name && it.params.is_empty() && it.result == ValueType::Unit;
        let id = self.vm.latest().script.loaded.functions.iter().find(is_wanted).map(|it| it.id);
        self.run_as_main(id.ok_or_else(|| Error::NoSuchFunction(name.into()))?)
    }

    /// Checks a script that has a `main`.
    pub fn new(source: SourceFile, config: Config) -> Result<Self, Error> {
        Self::with_entry(source, Entry::Main, Roots::Main, config)
    }

    /// Checks statements and an expression, as the body of a `main` that prints the value.
    pub fn for_expression(source: SourceFile, config: Config) -> Result<Self, Error> {
        Self::with_entry(source, Entry::Expression, Roots::Main, config)
    }

    fn with_entry(source: SourceFile, entry: Entry, roots: Roots, config: Config) -> Result<Self, Error> {
        Ok(Self { vm: Vm::new(config.clone(), Script::new(source, entry, roots, &config)?)? })
    }

    /// Reports every error in a file and its imports, and runs nothing. The file needs no `main`.
    pub fn check(source: SourceFile, config: &Config) -> Result<(), Error> {
        Script::new(source, Entry::Library, Roots::All, config).map(drop)
    }

    /// Runs `main` on a thread of its own, until it ends or the script is halted. Other threads of the script go on
    /// until the engine is dropped. Whatever was printed has been written when this returns.
    pub fn run_main(&self) -> Result<(), Error> {
        let main = self.vm.latest().script.loaded.main;
        self.run_as_main(main.ok_or_else(|| Error::NoSuchFunction("main".into()))?)
    }

    fn run_as_main(&self, main: FuncId) -> Result<(), Error> {
        let (vm, version) = (&self.vm, self.vm.latest());
        if version.tiering.compiles_everything() {
            vm.compile(&version, &[main], true)?;
        }
        drop(version);
        let thread = vm.start_thread(Some("main"), Body::Main(main)).map_err(Error::System)?;
        let outcome = loop {
            let mut halt = vm.halt.lock();
            vm.progress.wait_while_for(&mut halt, |halt| halt.is_none() && !thread.is_done(), TICK);
            match (halt.clone(), thread.failure.get()) {
                (Some(halt), _) => break Err(halt.into()),
                _ if !thread.is_done() => drop(halt),
                (None, Some(Failure::Halt(halt))) => break Err(halt.clone().into()),
                (None, Some(Failure::Error { described, .. })) => break Err(described.clone().into()),
                (None, None) => break Ok(()),
            }
            vm.flush_if_idle();
            if let Some(dump) = vm.dump_if_stuck() {
                break Err(Error::Stuck(dump));
            }
        };
        match vm.flush() {
            Err(Halt::Failed(message)) => Err(Error::System(message)),
            _ => outcome,
        }
    }

    /// The errors that have ended the script's threads and that nobody has joined. Each is given once.
    pub fn take_unjoined_errors(&self) -> Vec<ScriptError> {
        self.vm.threads.take_unjoined()
    }

    /// Ends the script on every thread, whether it runs, sleeps, waits or reads. Scripts cannot catch this.
    pub fn interrupt(&self) {
        self.vm.halt(Halt::Interrupted);
    }

    /// Swaps in a new version of the script. Once this returns, every call of a changed function runs the new body. A
    /// version that does not compile, or that changes a type or a signature, is an error and changes nothing.
    pub fn reload(&self, source: SourceFile) -> Result<(), Error> {
        self.vm.reload(source)
    }

    /// Stops every thread for an empty operation, and gives the time to safepoint.
    pub fn safepoint(&self) -> Duration {
        self.vm.safepoint()
    }

    /// Runs a full collection.
    pub fn collect_garbage(&self) {
        self.vm.collect_all();
    }

    /// The bytes that objects take, dead ones that have not been collected included.
    pub fn heap_used(&self) -> usize {
        self.vm.heap.used_bytes()
    }

    /// The live objects by type, largest first.
    pub fn heap_census(&self) -> Vec<TypeCensus> {
        self.vm.census()
    }

    /// What every thread of the script is doing.
    pub fn dump_threads(&self) -> ThreadDump {
        self.vm.dump_threads()
    }

    /// Sends every compiled frame to the interpreter.
    pub fn deoptimize(&self) {
        self.vm.deoptimize();
    }

    /// Frees the code that nothing can reach.
    pub fn flush_code(&self) {
        self.vm.flush_code();
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let vm = &self.vm;
        stillpoint_runtime::safe_region(|| {
            vm.halt(Halt::Interrupted);
            vm.progress.wait_while(&mut vm.halt.lock(), |_| vm.threads.alive() > 0);
            // Nobody is left to hear that it failed.
            _ = vm.flush();
        });
    }
}
