//! The runtime's part of a thread, which the pinned register points at, and the thread's moves in and out of running.
//!
//! Invariant: an OS thread runs in at most one runtime at a time, the one that `RUNNING` names. Whatever may block
//! first leaves it, so that runtimes never wait for one another.

use std::cell::Cell;
use std::mem::offset_of;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Instant;

use crate::os::{Futex, ThreadId};
use crate::protocol::{Member, Rendezvous};
use crate::stack::Stack;

/// Where generated code finds things, in bytes from the pinned register.
pub mod offsets {
    use super::{Context, offset_of};

    /// The word that a poll loads, and then loads through or branches on.
    pub const POLL_WORD: usize = offset_of!(Context, member.poll_word);
    const _: () = assert!(POLL_WORD == stillpoint_stackmaps::POLL_WORD as usize, "the poll pass reads it there");
    /// A function whose stack pointer is below this word, as unsigned numbers, must call its stack check.
    pub const STACK_LIMIT: usize = offset_of!(Context, member.stack_limit);
    /// The front end's own data for the thread.
    pub const LOCAL: usize = size_of::<Context>();
}

/// Where stubs store their frame pointer.
pub const EXIT: usize = offset_of!(Context, stack.exit);
/// The word that stubs clear on their way back to compiled code.
pub const PUBLISHED: usize = offset_of!(Context, published);

/// The stack that a thread must have left to run another's operation.
const OPERATION_STACK: usize = 192 << 10;

// The values of `Context::parker`.
const NO_TOKEN: u32 = 0;
const TOKEN: u32 = 1;
const PARKED: u32 = 2;

thread_local!(static RUNNING: Cell<*const Context> = const { Cell::new(ptr::null()) });

/// Aligned so that no two threads share a cache line, or a pair that is fetched together.
#[repr(C, align(128))]
pub struct Context {
    pub member: Member,
    pub rendezvous: Arc<Rendezvous>,
    pub stack: Stack,
    /// Where Rust code says that the thread is, or zero.
    pub published: AtomicUsize,
    /// The lowest usable address of the thread's stack.
    pub stack_end: usize,
    pub os_thread: ThreadId,
    parker: Futex,
    /// Where the last probe found the thread.
    pub probed_pc: AtomicUsize,
    /// The requests that the next probe makes, once it has filled `sample`.
    pub sample_requests: AtomicU32,
    /// The words of a [`Sample`](crate::Sample), in order. The first is zero while there is none.
    pub sample: [AtomicUsize; 5],
}

impl Context {
    pub fn new(member: Member, rendezvous: Arc<Rendezvous>, stack_end: usize) -> Self {
        Self {
            member,
            rendezvous,
            stack: Stack::default(),
            published: AtomicUsize::new(0),
            stack_end,
            os_thread: ThreadId::current(),
            parker: Futex::default(),
            probed_pc: AtomicUsize::new(0),
            sample_requests: AtomicU32::new(0),
            sample: Default::default(),
        }
    }

    /// The context that the calling thread is running in.
    ///
    /// # Safety
    /// `'a` ends before the caller returns.
    #[inline]
    pub unsafe fn running<'a>() -> Option<&'a Self> {
        // SAFETY: whoever set it is further up this stack, and borrows the context until it sets it back.
        unsafe { RUNNING.get().as_ref() }
    }

    /// # Safety
    /// `member` is part of a context.
    pub unsafe fn of(member: &Member) -> &Self {
        // SAFETY: it is the first field.
        unsafe { &*ptr::from_ref(member).cast() }
    }

    #[inline]
    fn enter(&self) {
        self.rendezvous.enter(&self.member);
        RUNNING.set(self);
    }

    #[inline]
    fn leave(&self) {
        RUNNING.set(ptr::null());
        self.rendezvous.leave(&self.member);
    }

    #[inline]
    pub fn poll(&self) {
        if self.member.is_armed() {
            self.answer_poll();
        }
    }

    #[cold]
    pub fn answer_poll(&self) {
        // Another's operation, or a probe, must not take this thread to be running.
        if ptr::eq(RUNNING.get(), self) {
            RUNNING.set(ptr::null());
            self.rendezvous.park(&self.member, stack_pointer().saturating_sub(self.stack_end) >= OPERATION_STACK);
            RUNNING.set(self);
        }
    }

    /// Called by the signal handler, on the thread itself.
    pub fn answer_probe(&self, pc: usize, stack_pointer: usize, frame_pointer: usize) {
        self.probed_pc.store(pc, Relaxed);
        let requests = self.sample_requests.swap(0, Relaxed);
        if requests != 0 && self.sample[0].load(Acquire) == 0 {
            let (return_address, caller) = self.stack.last_stub_call(stack_pointer).unwrap_or_default();
            for (word, value) in self.sample[1..].iter().zip([stack_pointer, frame_pointer, return_address, caller]) {
                word.store(value, Relaxed);
            }
            self.sample[0].store(pc, Release);
            self.member.request(requests);
        }
    }

    pub fn park(&self, deadline: Option<Instant>) {
        let _away = Switch::to(None);
        if self.member.requests() == 0 && self.parker.compare_exchange(NO_TOKEN, PARKED, Relaxed, Relaxed).is_ok() {
            while self.parker.load(Relaxed) == PARKED && deadline.is_none_or(|deadline| Instant::now() < deadline) {
                self.parker.wait(PARKED, deadline);
            }
        }
        self.parker.swap(NO_TOKEN, Acquire);
    }

    pub fn is_parked(&self) -> bool {
        self.parker.load(Relaxed) == PARKED
    }

    pub fn unpark(&self) {
        if self.parker.swap(TOKEN, Release) == PARKED {
            self.parker.wake_one();
        }
    }
}

/// Runs `work` in a safe region of whichever runtime the calling thread is running in, if any.
/// See [`Thread::safe_region`](crate::Thread::safe_region).
#[inline]
pub fn safe_region<R>(work: impl FnOnce() -> R) -> R {
    let _away = Switch::to(None);
    work()
}

/// Close enough to the stack pointer.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let marker = 0u8;
    &raw const marker as usize
}

/// Moves the calling thread into a context, or out of all, and back when dropped. Switches must nest.
pub struct Switch {
    from: *const Context,
    to: *const Context,
}

impl Switch {
    #[inline]
    pub fn to(target: Option<&Context>) -> Self {
        let (from, to) = (RUNNING.get(), target.map_or(ptr::null(), ptr::from_ref));
        Self::go(from, to);
        Self { from, to }
    }

    /// Whether the thread was running in this runtime.
    pub fn came_from(&self, rendezvous: &Rendezvous) -> bool {
        // SAFETY: an outer switch borrows the context.
        unsafe { self.from.as_ref() }.is_some_and(|from| ptr::eq(&*from.rendezvous, rendezvous))
    }

    #[inline(always)]
    fn go(from: *const Context, to: *const Context) {
        // SAFETY: each is null, or is borrowed by the caller of this switch or of an outer one.
        match unsafe { (from.as_ref(), to.as_ref()) } {
            (None, None) => {}
            (None, Some(entering)) => entering.enter(),
            (Some(leaving), None) => leaving.leave(),
            (Some(leaving), Some(entering)) => {
                std::hint::cold_path();
                if from != to {
                    leaving.leave();
                    entering.enter();
                }
            }
        }
    }
}

impl Drop for Switch {
    #[inline]
    fn drop(&mut self) {
        debug_assert_eq!(RUNNING.get(), self.to, "switches nest");
        Self::go(self.to, self.from);
    }
}
