//! One engine's shared state, and the parts that join the heap, the runtime and the two tiers.
//!
//! Rules for all code here that runs on an attached thread:
//!
//! - A raw [`ObjRef`] is stale after any method that takes `&mut Cx`, unless that method says
//!   that it is no safepoint. Root it first.
//! - No mutex of the engine's is held across a safepoint, and none that is held for long is awaited outside a safe
//!   region. The holder might be parked, and its waiter would then never reach a poll.
//! - Work that grows with its input polls as it goes, or runs in a safe region.

pub mod code;
pub mod context;
mod deopt;
mod execute;
mod glance;
mod guests;
mod helpers;
pub mod inspect;
pub mod lease;
mod locks;
mod memory;
mod observe;
pub mod output;
pub mod poll_stress;
pub mod profile;
mod queues;
mod reload;
pub mod roots;
pub mod steady;
pub mod text;
pub mod threads;
mod throw;
mod tiering;
pub mod trace;
pub mod version;
mod waiting;

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Condvar, Mutex};
use stillpoint_heap::{Heap, ObjRef};
use stillpoint_jit::Compiler;
use stillpoint_runtime::{PollMode, Runtime};

use crate::config::{Config, Poll};
use crate::script::Script;
use crate::{Error, Event};
use code::CodeCache;
use context::Local;
use lease::Lease;
use output::Output;
use roots::{GlobalRoot, Resources, RootTable};
use version::Version;

/// Why threads are to leave the script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    Interrupted,
    DeadlineExceeded,
    Exit(i32),
    /// The system refused something that the script cannot go on without.
    Failed(String),
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Interrupted => Self::Interrupted,
            Halt::DeadlineExceeded => Self::DeadlineExceeded,
            Halt::Exit(status) => Self::Exit(status),
            Halt::Failed(message) => Self::System(message),
        }
    }
}

pub struct Vm {
    pub config: Config,
    pub runtime: Runtime<Local>,
    pub heap: Heap,
    pub compiler: Compiler,
    /// Replaced only while the world is stopped, so a running thread reads it freely.
    version: UnsafeCell<Arc<Version>>,
    /// The same, for threads that are not running.
    published_version: Mutex<Arc<Version>>,
    /// Held through a whole reload, and awaited in a safe region.
    reloading: Mutex<()>,
    pub code: CodeCache,
    pub roots: Arc<RootTable>,
    pub resources: Resources,
    /// The cell of each variable that a [`crate::Repl`] keeps, by slot.
    pub variables: Mutex<rustc_hash::FxHashMap<i64, GlobalRoot>>,
    /// What is thrown where there is no memory even for an error.
    spare_error: OnceLock<GlobalRoot>,
    biases: locks::Biases,
    queues: queues::Queues,
    /// What stands on a lock stack for a lock that an interruption has taken away.
    unlockable: OnceLock<ObjRef>,
    pub threads: threads::Threads,
    pub output: Output,
    sampling: profile::Sampling,
    /// Held by the thread that waits for the stop of a dump, which may never come.
    glancing: Mutex<()>,
    pub hash_seed: u64,
    /// The addresses of the strings of one ASCII character, which are never allocated again.
    characters: OnceLock<[usize; 128]>,
    /// What a halt ends.
    pub lease: Mutex<Arc<Lease>>,
    /// Goes with `lease`. Notified when any lease ends, and when a thread ends.
    pub progress: Condvar,
    deadlines: lease::Deadlines,
    guests: guests::Guests,
    /// Set once the engine is dropped, after which no call begins.
    is_closed: AtomicBool,
    pub process: guests::Process,
    pub this: Weak<Vm>,
}

// SAFETY: `version` is written only while no thread that may read it is running. Every other field is `Sync`.
unsafe impl Sync for Vm {}

impl Vm {
    pub fn new(config: Config, script: Script) -> Result<Arc<Self>, Error> {
        let system = |error: &dyn std::fmt::Display| Error::System(format!("cannot start the engine: {error}"));
        let mut options = stillpoint_heap::Options::default();
        (options.min_bytes, options.max_bytes) = (config.heap_min, config.heap_max);
        (options.stress, options.verify) = (config.gc_stress, config.verify_heap);
        let heap = Heap::new(options).map_err(|error| system(&error))?;
        let version = Arc::new(Version::new(script, None, &heap, &config)?);

        let forwarder = config.observer.is_some().then(|| Arc::new(observe::Forwarder::default()));
        let runtime = Runtime::new(stillpoint_runtime::Config {
            poll_mode: match config.poll {
                Poll::Page => PollMode::Page,
                Poll::GlobalPage => PollMode::GlobalPage,
                Poll::Flag | Poll::None => PollMode::Flag,
            },
            suspend: config.suspend,
            stack_size: Some(config.stack_size),
            observer: forwarder.clone().map(|forwarder| forwarder as _),
            late_after: config.late_after,
        });
        let runtime = runtime.map_err(|error| system(&error))?;
        let vm = Arc::new_cyclic(|this| Self {
            runtime,
            heap,
            compiler: Compiler::new(config.compiler_options()),
            version: UnsafeCell::new(version.clone()),
            published_version: Mutex::new(version),
            reloading: Mutex::new(()),
            code: CodeCache::default(),
            roots: Arc::default(),
            resources: Resources::default(),
            variables: Mutex::default(),
            spare_error: OnceLock::new(),
            biases: locks::Biases::default(),
            queues: queues::Queues::default(),
            unlockable: OnceLock::new(),
            threads: threads::Threads::default(),
            output: Output::new(&config),
            characters: OnceLock::new(),
            sampling: profile::Sampling::default(),
            glancing: Mutex::new(()),
            hash_seed: fastrand::u64(..),
            lease: Mutex::default(),
            deadlines: lease::Deadlines::default(),
            guests: guests::Guests::default(),
            is_closed: AtomicBool::new(false),
            process: guests::Process::default(),
            progress: Condvar::new(),
            this: this.clone(),
            config,
        });
        if let Some(forwarder) = forwarder {
            forwarder.serve(&vm);
        }
        Ok(vm)
    }

    /// The newest version of the script, for any thread.
    pub fn latest(&self) -> Arc<Version> {
        self.published_version.lock().clone()
    }

    /// Tells the observer, if there is one. It may block, so a running thread uses [`context::Cx::emit`].
    pub fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(observer) = &self.config.observer {
            self.call_back(|| observer.observe(&event()));
        }
    }

    /// Whether no thread has attached yet. The first makes the spare error.
    pub fn is_unused(&self) -> bool {
        self.spare_error.get().is_none()
    }
}
