//! The threads that a script starts, and the list of all that are attached.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use stillpoint_heap::ObjRef;
use stillpoint_interp::Thrown;
use stillpoint_lang::mir::{FuncId, LayoutId};
use stillpoint_runtime::ThreadHandle;

use super::context::{Cx, Local, Waiting};
use super::lease::Lease;
use super::roots::GlobalRoot;
use super::{Halt, Vm};
use crate::ScriptError;

/// What a thread's stack has beyond the script's share, for the engine, signals and the frames of leaf functions.
const STACK_RESERVE: usize = 512 << 10;

/// How long the host waits for a read or a write of a script that it has stopped.
pub const PATIENCE: Duration = Duration::from_millis(200);

/// What a thread runs.
pub enum Body {
    Main(FuncId),
    Closure(GlobalRoot),
}

/// Why a thread did not return.
pub enum Failure {
    Error { object: GlobalRoot, described: ScriptError },
    Halt(Halt),
}

/// A thread that the engine started.
pub struct ScriptThread {
    pub name: Arc<str>,
    /// Set once it is attached, or has failed to attach.
    attached: OnceLock<Option<ThreadHandle<Local>>>,
    pub failure: OnceLock<Failure>,
    /// Set under the lock of `joiners`.
    is_done: AtomicBool,
    joiners: Mutex<Vec<ThreadHandle<Local>>>,
}

impl ScriptThread {
    pub fn is_done(&self) -> bool {
        self.is_done.load(Acquire)
    }

    /// Waits until the thread has attached. Not for a running thread.
    pub fn handle(&self) -> Option<&ThreadHandle<Local>> {
        self.attached.wait().as_ref()
    }

    /// `None` until it has attached.
    pub fn id(&self) -> Option<u64> {
        Some(self.attached.get()?.as_ref()?.id())
    }
}

#[derive(Default)]
pub struct Threads {
    /// The runtime has such a list, but only for whoever can wait for a stop to end.
    attached: Mutex<FxHashMap<u64, ThreadHandle<Local>>>,
    /// How many the engine has started, and how many of those have not ended.
    started: AtomicUsize,
    alive: AtomicUsize,
    /// How many threads are parked with no deadline.
    waiting: AtomicUsize,
    /// How many are in a read or a write that nothing can interrupt.
    in_system: AtomicUsize,
    /// Those that ended with an error that nobody has joined, by address, with the order of their start.
    unjoined: Mutex<FxHashMap<usize, (usize, Arc<ScriptThread>)>>,
}

impl Threads {
    pub fn add_attached(&self, thread: &ThreadHandle<Local>) {
        self.attached.lock().insert(thread.id(), thread.clone());
    }

    pub fn remove_attached(&self, thread: &ThreadHandle<Local>) {
        self.attached.lock().remove(&thread.id());
    }

    pub fn for_each_attached(&self, visit: impl FnMut(&ThreadHandle<Local>)) {
        self.attached.lock().values().for_each(visit);
    }

    pub fn alive(&self) -> usize {
        self.alive.load(Acquire)
    }

    pub fn wait_for_others(&self, park: impl FnOnce()) {
        self.waiting.fetch_add(1, Relaxed);
        park();
        self.waiting.fetch_sub(1, Relaxed);
    }

    /// Runs a read or a write that may never end, such as that of a pipe.
    pub fn in_system<R>(&self, work: impl FnOnce() -> R) -> R {
        self.in_system.fetch_add(1, Relaxed);
        let result = work();
        self.in_system.fetch_sub(1, Relaxed);
        result
    }

    pub fn waiting_for_others(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    /// The errors that have ended threads and that nobody has joined, each given once.
    pub fn take_unjoined(&self) -> Vec<ScriptError> {
        let mut threads: Vec<_> = self.unjoined.lock().drain().map(|(_, thread)| thread).collect();
        threads.sort_by_key(|&(number, _)| number);
        let error = |(_, thread): (usize, Arc<ScriptThread>)| match thread.failure.get()? {
            Failure::Error { described, .. } => {
                Some(ScriptError { thread: Some(thread.name.clone()), ..described.clone() })
            }
            Failure::Halt(_) => None,
        };
        threads.into_iter().filter_map(error).collect()
    }
}

impl Vm {
    /// Starts a thread, or says why not. Not for a running thread.
    pub fn start_thread(&self, name: Option<&str>, body: Body, lease: Arc<Lease>) -> Result<Arc<ScriptThread>, String> {
        let number = self.threads.started.fetch_add(1, Relaxed);
        let thread = Arc::new(ScriptThread {
            name: name.map_or_else(|| format!("thread-{number}").into(), Arc::from),
            attached: OnceLock::new(),
            failure: OnceLock::new(),
            is_done: AtomicBool::new(false),
            joiners: Mutex::default(),
        });
        let is_main = matches!(body, Body::Main(_));
        let most = self.config.max_threads;
        let started = if self.threads.alive.fetch_add(1, Relaxed) >= most && !is_main {
            Err(format!("cannot start a thread: the limit is {most}"))
        } else {
            let (vm, own) = (self.this.upgrade().expect("the engine is in use"), thread.clone());
            let stack_size = self.config.stack_size.saturating_add(STACK_RESERVE);
            let builder = std::thread::Builder::new().name(thread.name.replace('\0', " ")).stack_size(stack_size);
            let spawned = builder.spawn(move || {
                // A panic here is a fault of the engine's. Whoever awaits this thread or its locks would hang.
                let run = std::panic::AssertUnwindSafe(|| vm.run_thread(&own, number, body, lease));
                std::panic::catch_unwind(run).unwrap_or_else(|_| std::process::abort());
            });
            spawned.map_err(|error| format!("out of memory: cannot start a thread: {error}"))
        };
        started.map(|_| thread).inspect_err(|_| self.count_out())
    }

    fn run_thread(&self, thread: &Arc<ScriptThread>, number: usize, body: Body, lease: Arc<Lease>) {
        let attached = self.attach(&thread.name, lease);
        thread.attached.get_or_init(|| attached.as_ref().ok().map(|attached| attached.handle().clone()));
        let is_main = matches!(body, Body::Main(_));
        let failure = match &attached {
            Ok(attached) => self.as_own_thread(attached, || {
                attached.run(self, |cx| cx.run_body(body).err().map(|Thrown| cx.take_failure()))
            }),
            Err(error) => Some(Failure::Halt(Halt::Failed(error.to_string()))),
        };
        if let Some(failure) = failure {
            match &failure {
                Failure::Halt(reason @ Halt::Failed(_)) => self.halt(reason.clone()),
                Failure::Error { .. } if !is_main => {
                    self.threads.unjoined.lock().insert(Arc::as_ptr(thread) as usize, (number, thread.clone()));
                }
                _ => {}
            }
            thread.failure.get_or_init(|| failure);
        }
        let mut joiners = thread.joiners.lock();
        thread.is_done.store(true, Release);
        joiners.drain(..).for_each(|joiner| joiner.unpark());
        drop(joiners);
        if is_main {
            // The program's end must not wait for this thread to detach, which waits for any stop that is under way.
            self.announce_progress();
        }
        drop(attached);
        self.count_out();
    }

    /// Waits for the threads of a halted script to end, but not for long where only reads and writes hold them up.
    pub fn await_threads(&self) {
        let threads = &self.threads;
        while self.progress.wait_while_for(&mut self.lease.lock(), |_| threads.alive() > 0, PATIENCE).timed_out()
            && threads.alive() > threads.in_system.load(Relaxed)
        {}
    }

    fn count_out(&self) {
        if self.threads.alive.fetch_sub(1, Release) == 1 {
            self.announce_progress();
        }
    }

    fn announce_progress(&self) {
        let _waiter_is_asleep_or_yet_to_look = self.lease.lock();
        self.progress.notify_all();
    }
}

impl Cx<'_> {
    fn run_body(&mut self, body: Body) -> Result<(), Thrown> {
        self.poll()?;
        let (function, args) = match body {
            Body::Main(function) => (function, None),
            Body::Closure(root) => {
                let closure = root.get(self).expect("it is this engine's");
                // SAFETY: it was read from its root just now.
                let layout = LayoutId::from_raw(unsafe { closure.layout() });
                (self.program().layouts[layout].function.expect("it is a closure"), Some(closure.address() as u64))
            }
        };
        // SAFETY: `main` takes nothing, and a `fn()` takes only its closure.
        unsafe { self.call_function(function, args.as_slice()) }.map(drop)
    }

    fn take_failure(&mut self) -> Failure {
        match self.take_thrown() {
            Ok(error) => self.scope(|cx| {
                let (object, error) = (GlobalRoot::new(cx, error), cx.root(error));
                Failure::Error { object, described: cx.describe_error(error) }
            }),
            Err(halt) => Failure::Halt(halt),
        }
    }

    /// Waits for a thread to end, and throws its error.
    pub fn join(&mut self, thread: &Arc<ScriptThread>) -> Result<(), Thrown> {
        {
            let mut joiners = thread.joiners.lock();
            joiners.extend((!thread.is_done()).then(|| self.thread.handle()));
        }
        self.wait_until(Waiting::Join(thread.clone()), None, || thread.is_done())?;
        match thread.failure.get() {
            None => Ok(()),
            Some(Failure::Halt(halt)) => Err(self.abandon(halt.clone())),
            Some(Failure::Error { object, .. }) => {
                self.vm.threads.unjoined.lock().remove(&(Arc::as_ptr(thread) as usize));
                let error: Option<ObjRef> = object.get(self);
                Err(self.throw_made(error))
            }
        }
    }
}
