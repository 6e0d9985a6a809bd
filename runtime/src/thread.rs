//! The three views of an attached thread: its attachment, itself while it runs, and a handle for others.

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, offset_of};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use crate::context::{Context, Switch, offsets, stack_pointer};
use crate::runtime::Runtime;
use crate::stack::{Frames, Resumed, Unwound};
use crate::{os, signals};

/// The atomic instructions of this many runs cost more than the fence that a resident thread costs the next stop.
const RUNS_FOR_RESIDENCE: u32 = 1024;

/// An attached thread, as its own code sees it while it runs. The pinned register points at this.
///
/// A *safepoint* is any call of [`poll`](Self::poll), [`safe_region`](Self::safe_region), [`park`](Self::park) or
/// [`enter`](Self::enter), any call of a method of any [`Runtime`], and running in another attachment. An operation may
/// then read and change the thread's frames and its `L`.
#[repr(C)]
pub struct Thread<L> {
    pub(crate) context: Context,
    /// Dropped when the thread detaches, as handles may outlive that.
    local: UnsafeCell<ManuallyDrop<L>>,
    pub(crate) identity: Identity,
}

/// What any thread may read.
pub(crate) struct Identity {
    pub id: u64,
    pub name: Arc<str>,
    pub polls_fault: bool,
    pub thread_key: usize,
    /// Set by the holder of the turn.
    pub is_gone: AtomicBool,
}

/// Where a thread was when [`ThreadHandle::sample`] interrupted it.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// The instruction that it was about to execute, in compiled code or not.
    pub pc: usize,
    /// Frames whose records lie below this address were called after the sample.
    pub stack_pointer: usize,
    /// In compiled code: the frame's own record, or its caller's during the prologue and the epilogue.
    pub frame_pointer: usize,
    /// Where `pc` is in Rust code that a stub called: the stub's return address, and its caller's frame pointer.
    /// Elsewhere it is `None` or means nothing.
    pub call: Option<(usize, usize)>,
}

impl<L> Thread<L> {
    pub(crate) fn new(context: Context, local: L, identity: Identity) -> Self {
        const { assert!(offset_of!(Self, local) == offsets::LOCAL, "thread-local data is aligned to over 128 bytes") };
        Self { context, local: UnsafeCell::new(ManuallyDrop::new(local)), identity }
    }

    /// The front end's data. A reference made from it must not be used across a safepoint.
    #[inline]
    pub fn local(&self) -> *mut L {
        self.local.get().cast()
    }

    /// Stops here if an operation is waiting. One load and a branch.
    #[inline]
    pub fn poll(&self) {
        self.context.poll();
    }

    /// Whether an operation is waiting or a request is set, for code that must prepare before it polls.
    #[inline]
    pub fn is_armed(&self) -> bool {
        self.context.member.is_armed()
    }

    /// Runs `work` while the thread counts as stopped, so it must touch neither the heap nor the thread's `L`.
    #[inline]
    pub fn safe_region<R>(&self, work: impl FnOnce() -> R) -> R {
        crate::safe_region(work)
    }

    /// Sleeps in a safe region until [`ThreadHandle::unpark`] or the deadline, or not at all while a request is set.
    /// An `unpark` that came first is not lost.
    pub fn park(&self, deadline: Option<Instant>) {
        self.context.park(deadline);
    }

    /// The bits that [`ThreadHandle::request`] has set.
    #[inline]
    pub fn requests(&self) -> u32 {
        self.context.member.requests()
    }

    /// Clears these requests, and returns those of them that were set.
    pub fn clear_requests(&self, bits: u32) -> u32 {
        self.context.member.clear_requests(bits)
    }

    /// Says where Rust code such as an interpreter is, for [`Position::Published`](crate::Position::Published).
    /// Zero withdraws it, and so does going into compiled code, for as long as that lasts.
    #[inline]
    pub fn publish(&self, word: usize) {
        self.context.published.store(word, Relaxed);
    }

    /// Whether the caller's frame is below the thread's real stack limit, armed or not.
    #[inline]
    pub fn is_out_of_stack(&self) -> bool {
        stack_pointer() < self.context.member.real_stack_limit
    }

    /// Calls compiled code, as a new activation.
    ///
    /// # Safety
    /// The thread is running, and `code` is a registered System V function of one word. It need keep no callee-saved
    /// register. It and what it calls keep frame pointers, leave the pinned register alone,
    /// do not sign return addresses, and reach safepoints only by stubs.
    #[inline]
    pub unsafe fn enter(&self, code: *const u8, argument: usize) -> Result<(), Unwound> {
        // SAFETY: the caller's promises are the same.
        unsafe { crate::stack::enter(&self.context, code, argument) }
    }

    /// How many calls of [`enter`](Self::enter) are in progress.
    pub fn depth(&self) -> usize {
        self.context.stack.depth()
    }

    /// The thread's own compiled frames, innermost first. The thread may poll during the walk.
    ///
    /// # Safety
    /// The thread is running, and came here from compiled code, if at all, by a stub. The frames are not used after that
    /// stub's function has returned.
    pub unsafe fn frames(&self) -> Frames<'_> {
        // SAFETY: a stub has published the exit frame, and the frames above it wait for this call.
        unsafe { self.context.stack.frames() }
    }

    /// The diverted frame that has just reached its `resume` block, as it was in the call that it was diverted from.
    ///
    /// # Safety
    /// The caller is the function of the first stub that the block calls. It reads the frame and the results before any
    /// safepoint, as no map covers them.
    pub unsafe fn take_resumed(&self) -> Option<Resumed<'_>> {
        // SAFETY: the frame is still there, below the stub's.
        unsafe { self.context.stack.take_resumed() }
    }

    /// A number that no other thread of this runtime has had, counted from 0 in order of attachment.
    pub fn id(&self) -> u64 {
        self.identity.id
    }

    /// The name that it was attached with.
    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// A handle for other threads.
    pub fn handle(&self) -> ThreadHandle<L> {
        // SAFETY: every thread is made inside an `Arc`, which this borrow shows to be alive.
        unsafe {
            Arc::increment_strong_count(self);
            ThreadHandle(Arc::from_raw(self))
        }
    }
}

/// Names a thread from any other, also after it has gone.
pub struct ThreadHandle<L>(pub(crate) Arc<Thread<L>>);

// SAFETY: a handle reaches only atomics and constants. The rest needs the thread to be held, and then `L` is lent out.
unsafe impl<L: Send> Send for ThreadHandle<L> {}
// SAFETY: as above.
unsafe impl<L: Send> Sync for ThreadHandle<L> {}

impl<L> Clone for ThreadHandle<L> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<L> ThreadHandle<L> {
    /// See [`Thread::id`].
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// See [`Thread::name`].
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// Whether it was outside a safe region a moment ago.
    pub fn is_running(&self) -> bool {
        self.0.context.member.is_running()
    }

    /// Ends the thread's current or next [`Thread::park`].
    pub fn unpark(&self) {
        self.0.context.unpark();
    }

    /// Sets bits, whose meaning is the front end's. Until the thread clears them, each of its polls takes the slow path
    /// and it cannot park. A signal handler may call this.
    pub fn request(&self, bits: u32) {
        self.claim_faults();
        self.0.context.member.request(bits);
        self.unpark();
    }

    /// Interrupts a running thread with SIGURG to note its program counter, and then requests `bits`, so that it can
    /// [take the sample](Self::take_sample) and walk its stack at its next poll. Returns false for a thread in a safe
    /// region, which is left alone.
    pub fn sample(&self, bits: u32) -> bool {
        let is_running = self.is_running();
        if is_running {
            self.claim_faults();
            signals::claim_probes();
            self.0.context.sample_requests.fetch_or(bits, Relaxed);
            self.0.context.os_thread.probe();
        }
        is_running
    }

    /// The sample that is waiting, if any. Until it is taken, by any thread, no other is made. A thread that takes its own
    /// clears the request first.
    pub fn take_sample(&self) -> Option<Sample> {
        let [pc, rest @ ..] = &self.0.context.sample;
        let taken = Some(pc.load(Acquire)).filter(|&pc| pc != 0)?;
        let [stack_pointer, frame_pointer, return_address, caller] = rest.each_ref().map(|word| word.load(Relaxed));
        pc.compare_exchange(taken, 0, Release, Relaxed).ok()?;
        let call = (return_address != 0).then_some((return_address, caller));
        Some(Sample { pc: taken, stack_pointer, frame_pointer, call })
    }

    /// Whether it was in [`Thread::park`] a moment ago.
    pub fn is_parked(&self) -> bool {
        self.0.context.is_parked()
    }

    /// How much the OS thread has used, unless it has ended.
    pub fn processor_time(&self) -> Option<Duration> {
        self.0.context.os_thread.processor_time()
    }

    /// Whether the OS thread is on a core or waiting for one, rather than blocked.
    pub fn wants_processor(&self) -> bool {
        self.0.context.os_thread.is_runnable()
    }

    fn claim_faults(&self) {
        if self.0.identity.polls_fault {
            signals::claim_faults();
        }
    }
}

/// Keeps the calling OS thread attached to a runtime. It is in a safe region except inside [`run`](Self::run).
pub struct Attachment<L: Send> {
    pub(crate) thread: ThreadHandle<L>,
    pub(crate) runtime: Runtime<L>,
    pub(crate) runs: Cell<u32>,
    pub(crate) not_send: PhantomData<*const ()>,
}

impl<L: Send> Attachment<L> {
    /// Runs `work` as a running thread, which operations wait for. Calls may nest. Meanwhile the thread is in a safe
    /// region for any other attachment that it was running in.
    ///
    /// From every 1,024th run until the next stop, coming and going take no atomic instruction. That stop pays for it with
    /// one `membarrier`.
    #[inline]
    pub fn run<R>(&self, work: impl FnOnce(&Thread<L>) -> R) -> R {
        let thread = &*self.thread.0;
        let _running = Switch::to(Some(&thread.context));
        self.runs.set(self.runs.get().wrapping_add(1));
        if self.runs.get().is_multiple_of(RUNS_FOR_RESIDENCE) {
            self.become_resident();
        }
        work(thread)
    }

    #[cold]
    fn become_resident(&self) {
        if os::has_heavy_fence() {
            // SAFETY: just checked.
            unsafe { self.thread.0.context.member.become_resident() };
        }
    }

    /// A handle for other threads.
    pub fn handle(&self) -> &ThreadHandle<L> {
        &self.thread
    }
}

impl<L: Send> Drop for Attachment<L> {
    fn drop(&mut self) {
        if self.runtime.detach(&self.thread.0).is_ok() {
            // SAFETY: no operation can find the thread now, and `run` cannot be called again.
            unsafe { self.thread.0.local().drop_in_place() };
        }
    }
}
