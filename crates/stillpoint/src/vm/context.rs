//! A thread's own data, and [`Cx`], the proof that the thread is running.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use stillpoint_heap::{Mutator, ObjRef};
use stillpoint_interp::{Stack, Thrown};
use stillpoint_jit::abi::ThreadData;
use stillpoint_lang::mir::Program;
use stillpoint_runtime::{Attachment, Thread, ThreadHandle};

use super::guests::{STACK_DRIFT_DIVISOR, stack_address};
use super::lease::Lease;
use super::locks::NO_BIAS;
use super::queues::{Awaited, Waker};
use super::roots::GlobalRoot;
use super::threads::ScriptThread;
use super::version::Version;
use super::{Halt, Vm};
use crate::{Error, Event, ScriptError};

/// The request to leave the script, if the thread's lease has ended.
pub const INTERRUPT: u32 = 1 << 0;
/// The request to deoptimise the frames of an older version, at the first place where that can be done.
pub const LEAVE_OLD_CODE: u32 = 1 << 1;
/// The request to walk the stack for the profiler.
pub const SAMPLE: u32 = 1 << 6;
/// The request to collect at every poll, for tests.
pub const STRESS_POLLS: u32 = 1 << 7;

/// What a thread that is in a safe region is waiting for.
#[derive(Clone, Default)]
pub enum Waiting {
    #[default]
    Nothing,
    Sleep,
    Input,
    Object(Rooted, Awaited),
    Join(Arc<ScriptThread>),
}

/// The engine's data for one attached thread.
#[repr(C)]
pub struct Local {
    /// First, where compiled code expects it.
    pub data: ThreadData,
    /// Valid whenever the thread is running.
    vm: *const Vm,
    pub stack: Stack,
    /// The references that Rust code on this thread has rooted.
    pub handles: Vec<usize>,
    /// The memory of the lock stack, which `data.lock_top` points into.
    pub locks: Box<[usize]>,
    pub waiting: Waiting,
    pub waker: Option<Arc<Waker>>,
    /// The thread that last woke this one was on the same core, where it cannot work while this one spins.
    pub shares_core: bool,
    pub lease: Arc<Lease>,
    /// The error that last left a host function's call back in, in case that function passes it on.
    pub escaped: Option<Box<(GlobalRoot, ScriptError)>>,
    /// Why the thread is unwinding, where that is no error that a script can catch.
    pub halting: Option<Halt>,
    /// A deoptimised frame has pushed its interpreter frames for whoever called it to run.
    pub handed_over: bool,
    /// For natives that build short texts.
    pub scratch: String,
    pub stressed_polls: u32,
}

// SAFETY: the pointers lead to the engine, to its current version and into `locks`, none of which is tied to a thread.
unsafe impl Send for Local {}

impl Local {
    #[inline]
    pub fn rooted(&self, rooted: Rooted) -> Option<ObjRef> {
        ObjRef::from_address(self.handles[rooted.0])
    }

    /// The objects whose locks the thread holds, once for each time that it took one, outermost first.
    #[inline]
    pub fn held_locks(&mut self) -> &mut [usize] {
        let held = (self.data.lock_top as usize - self.locks.as_ptr() as usize) / size_of::<usize>();
        // SAFETY: compiled code writes through `lock_top`, so the slice is made from that pointer, not from the box.
        unsafe { std::slice::from_raw_parts_mut(self.data.lock_top.sub(held), held) }
    }
}

/// An OS thread's attachment to an engine.
pub struct Attached {
    attachment: Attachment<Local>,
    vm: std::sync::Weak<Vm>,
    /// How many of the host's calls the thread is in.
    pub visits: Cell<u32>,
    /// Where on the stack a call may start, for the limit to suit it: up to `start_range` above `lowest_start`.
    pub lowest_start: usize,
    pub start_range: usize,
}

impl Vm {
    /// Attaches the calling thread, which is in a safe region except inside [`Attached::run`].
    pub fn attach(&self, name: &str, lease: Arc<Lease>) -> Result<Attached, Error> {
        let mut locks: Box<[usize]> = Box::new([0; 4]);
        let range = locks.as_mut_ptr_range();
        let local = Local {
            data: ThreadData {
                mutator: Mutator::default(),
                result: 0,
                tag: 0,
                error: 0,
                closures: std::ptr::null(),
                lock_top: range.start,
                lock_limit: range.end,
                bias: NO_BIAS,
            },
            vm: self,
            stack: Stack::default(),
            handles: Vec::new(),
            locks,
            waiting: Waiting::Nothing,
            waker: None,
            shares_core: false,
            lease: lease.clone(),
            escaped: None,
            halting: None,
            handed_over: false,
            scratch: String::new(),
            stressed_polls: 0,
        };
        let attachment = self.runtime.attach(name, local);
        let attachment = attachment.map_err(|error| Error::System(format!("cannot attach a thread: {error}")))?;
        let drift = self.config.stack_size / STACK_DRIFT_DIVISOR;
        let attached = Attached {
            attachment,
            vm: self.this.clone(),
            visits: Cell::new(0),
            lowest_start: stack_address().wrapping_sub(drift),
            start_range: 2 * drift,
        };
        self.threads.add_attached(attached.handle());
        attached.run(self, |cx| {
            cx.hold_lease(lease);
            cx.local().data.closures = cx.version().closures.as_ptr();
            cx.make_spare_error();
        });
        if self.config.poll_stress.is_some() {
            attached.handle().request(STRESS_POLLS);
        }
        Ok(attached)
    }
}

impl Attached {
    /// Runs `work` as a thread that stops wait for. `vm` is the engine that this is attached to.
    #[inline(always)]
    pub fn run<R>(&self, vm: &Vm, work: impl FnOnce(&mut Cx) -> R) -> R {
        assert!(vm.this.ptr_eq(&self.vm), "the thread is attached to another engine");
        // Any outer `Cx` is in a call that may stop.
        self.attachment.run(|thread| work(&mut Cx { thread, vm }))
    }

    pub fn handle(&self) -> &ThreadHandle<Local> {
        self.attachment.handle()
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if let Some(vm) = self.vm.upgrade() {
            self.run(&vm, |cx| {
                cx.give_up_bias();
                cx.local().waker = None;
                // SAFETY: the thread is running, and allocates and stores nothing after this.
                unsafe { vm.heap.retire(&mut cx.local().data.mutator) };
            });
            vm.threads.remove_attached(self.handle());
        }
    }
}

/// A reference that survives safepoints until the scope that rooted it ends.
#[derive(Clone, Copy, Debug)]
pub struct Rooted(usize);

impl Rooted {
    pub fn to_word(self) -> u64 {
        self.0 as u64
    }

    pub fn from_word(word: u64) -> Self {
        Self(word as usize)
    }
}

/// The running thread. A method that may stop takes `&mut self`, so no borrow of the thread's data, of the current
/// version or of a string's text can live across a safepoint.
pub struct Cx<'a> {
    pub thread: &'a Thread<Local>,
    pub vm: &'a Vm,
}

impl<'a> Cx<'a> {
    /// # Safety
    /// The calling thread is running as `thread`, its engine outlives `'a`, and no other `Cx` is in use meanwhile.
    #[inline]
    pub unsafe fn new(thread: &'a Thread<Local>) -> Self {
        // SAFETY: the caller's contract.
        Self { thread, vm: unsafe { &*(*thread.local()).vm } }
    }

    /// No safepoint.
    #[inline]
    pub fn local(&mut self) -> &mut Local {
        // SAFETY: while the thread runs its data is its own, and it cannot stop during this borrow.
        unsafe { &mut *self.thread.local() }
    }

    #[inline]
    pub fn local_ref(&self) -> &Local {
        // SAFETY: as for `local`.
        unsafe { &*self.thread.local() }
    }

    #[inline]
    pub fn version(&self) -> &Arc<Version> {
        // SAFETY: it is replaced only in a stop, which cannot happen during this borrow.
        unsafe { &*self.vm.version.get() }
    }

    #[inline]
    pub fn program(&self) -> &Program {
        self.version().program()
    }

    /// Roots a reference or null. No safepoint.
    #[inline]
    pub fn root_word(&mut self, word: usize) -> Rooted {
        let handles = &mut self.local().handles;
        handles.push(word);
        Rooted(handles.len() - 1)
    }

    /// No safepoint.
    #[inline]
    pub fn root(&mut self, object: ObjRef) -> Rooted {
        self.root_word(object.address())
    }

    #[inline]
    pub fn get_optional(&self, rooted: Rooted) -> Option<ObjRef> {
        self.local_ref().rooted(rooted)
    }

    #[inline]
    pub fn get(&self, rooted: Rooted) -> ObjRef {
        self.get_optional(rooted).expect("the root is not null")
    }

    /// The reference or null that [`Rooted::to_word`] stands for.
    #[inline]
    pub fn rooted_word(&self, root: u64) -> u64 {
        self.local_ref().handles[root as usize] as u64
    }

    /// Drops whatever `work` roots.
    #[inline]
    pub fn scope<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.local().handles.len();
        let result = work(self);
        self.local().handles.truncate(outer);
        result
    }

    /// Stops if asked to, and serves the thread's requests.
    #[inline]
    pub fn poll(&mut self) -> Result<(), Thrown> {
        if self.thread.is_armed() { self.answer_poll() } else { Ok(()) }
    }

    /// The slow path of every poll.
    #[cold]
    pub fn answer_poll(&mut self) -> Result<(), Thrown> {
        self.thread.poll();
        if self.thread.requests() & STRESS_POLLS != 0 {
            self.stress_poll();
        }
        self.serve_requests()
    }

    pub fn serve_requests(&mut self) -> Result<(), Thrown> {
        self.complete_samples();
        let requests = self.thread.requests();
        if requests & LEAVE_OLD_CODE != 0 {
            self.leave_old_code();
        }
        if requests & INTERRUPT != 0 {
            // Cleared first: a halt that is set after the look below requests it again.
            self.thread.clear_requests(INTERRUPT);
            let halt = {
                let _every_thread_has_been_asked = self.vm.lease.lock();
                self.local_ref().lease.ended().cloned()
            };
            if let Some(halt) = halt {
                // Whatever a host function does with the error, the script's next poll ends it again.
                self.thread.handle().request(INTERRUPT);
                return Err(self.abandon(halt));
            }
        }
        Ok(())
    }

    /// No safepoint.
    pub fn hold_lease(&mut self, lease: Arc<Lease>) {
        if lease.ended().is_some() {
            self.thread.handle().request(INTERRUPT);
        }
        self.local().lease = lease;
    }

    /// Starts an unwind that no script can catch. No safepoint.
    pub fn abandon(&mut self, reason: Halt) -> Thrown {
        let local = self.local();
        (local.halting, local.data.error) = (Some(reason), 0);
        Thrown
    }

    /// Runs `work`, which touches no object that can move, while the thread counts as stopped.
    #[inline]
    pub fn safe_region<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let result = self.thread.safe_region(work);
        self.complete_samples();
        result
    }

    /// Runs `work` while a dump shows the thread as `waiting`.
    pub fn while_waiting<R>(&mut self, waiting: Waiting, work: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.local().waiting, waiting);
        let result = work(self);
        self.local().waiting = outer;
        result
    }

    /// Sleeps until `is_done` or the deadline, unless interrupted. Whoever makes `is_done` true unparks the thread.
    pub fn wait_until(
        &mut self,
        waiting: Waiting,
        deadline: Option<Instant>,
        mut is_done: impl FnMut() -> bool,
    ) -> Result<(), Thrown> {
        self.while_waiting(waiting, |cx| {
            while !is_done() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
                match deadline {
                    Some(_) => cx.thread.park(deadline),
                    None => cx.vm.threads.wait_for_others(|| cx.thread.park(None)),
                }
                cx.serve_requests()?;
            }
            Ok(())
        })
    }

    pub fn emit(&mut self, event: impl FnOnce() -> Event) {
        let vm = self.vm;
        if vm.config.observer.is_some() {
            self.safe_region(|| vm.emit(event));
        }
    }
}
