//! The two signal handlers: one turns a faulting poll into a jump to its slow path, and one notes where a thread is.
//!
//! Invariant: neither allocates, locks or parks, and each passes on whatever is not certainly ours. A thread parks in
//! ordinary code after the handler has gone; parking inside it would leave the roots in a signal frame.

use std::cell::OnceCell;
use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicUsize};

use crate::arch::Registers;
use crate::code::function_at;
use crate::context::Context;
use crate::os::{self, Action, Handler, Signal, SignalStack};

/// How many different handlers of the host's we can stand in front of.
const LINKS: usize = 8;
const VACANT: usize = usize::MAX;

/// The handlers that ours displaced. Each has an entry point of its own, so a host's handler that came after ours and
/// forwards to it reaches the handler before, and not itself again.
struct Chain {
    signal: Signal,
    entries: [Handler; LINKS],
    displaced: [(AtomicUsize, AtomicI32); LINKS],
}

macro_rules! chain {
    ($signal:expr, $on:ident) => {
        Chain {
            signal: $signal,
            entries: [$on::<0>, $on::<1>, $on::<2>, $on::<3>, $on::<4>, $on::<5>, $on::<6>, $on::<7>],
            displaced: [const { (AtomicUsize::new(VACANT), AtomicI32::new(0)) }; LINKS],
        }
    };
}

static FAULTS: Chain = chain!(Signal::Fault, on_fault);
static PROBES: Chain = chain!(Signal::Probe, on_probe);

impl Chain {
    fn claim(&self) {
        let action = self.signal.action();
        if self.entries.iter().any(|&entry| entry as usize == action.handler) {
            return;
        }
        let takes = |(handler, _): &(AtomicUsize, _)| {
            handler.compare_exchange(VACANT, action.handler, SeqCst, SeqCst).err().is_none_or(|it| it == action.handler)
        };
        // With no link left, polls and the newest handler still work, and the one before it is forgotten.
        let link = self.displaced.iter().position(takes).unwrap_or(LINKS - 1);
        let (handler, flags) = &self.displaced[link];
        handler.store(action.handler, SeqCst);
        flags.store(action.flags, SeqCst);
        self.signal.handle_with(self.entries[link], action);
    }

    /// # Safety
    /// The arguments are those of the running handler, which is entry `link`.
    unsafe fn forward(&self, link: usize, info: *mut libc::siginfo_t, context: *mut c_void) {
        let (handler, flags) = &self.displaced[link];
        let action = Action { handler: handler.load(SeqCst), flags: flags.load(SeqCst) };
        // SAFETY: `claim` recorded the action before it installed this entry.
        unsafe { self.signal.forward(action, info, context) }
    }
}

/// Puts our fault handler first, if it is not. Called before arming, as the host may have installed its own since.
/// A signal handler may call this.
pub fn claim_faults() {
    FAULTS.claim();
}

/// The same for probes.
pub fn claim_probes() {
    PROBES.claim();
}

/// Makes the calling thread able to take both signals.
pub fn prepare_thread() -> io::Result<()> {
    thread_local!(static STACK: OnceCell<SignalStack> = const { OnceCell::new() });
    os::unblock_signals();
    let prepare = |kept: &OnceCell<SignalStack>| {
        if kept.get().is_none()
            && let Some(stack) = SignalStack::replace_if_small()?
        {
            kept.get_or_init(|| stack);
        }
        Ok(())
    };
    STACK.try_with(prepare).map_err(io::Error::other)?
}

/// The slow path of the poll at `pc`, if there is one.
fn slow_path(pc: usize) -> Option<usize> {
    // SAFETY: the calling thread was executing at `pc`, so it has a frame of any function there.
    let function = unsafe { function_at(pc) }?;
    Some(function.address_of(function.map.poll(function.offset_of(pc))?.slow_path))
}

unsafe extern "C" fn on_fault<const LINK: usize>(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both structures. At a registered poll the pinned register holds the thread's context.
    unsafe {
        let registers = Registers::new(context);
        if let Some(address) = os::fault_address(&*info)
            && let Some(slow_path) = slow_path(registers.pc())
            && (address == 0 || address == (*(registers.pinned() as *const Context)).member.poll_page)
        {
            return registers.go_on_at(slow_path);
        }
        FAULTS.forward(LINK, info, context);
    }
}

unsafe extern "C" fn on_probe<const LINK: usize>(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both structures. Probes go only to attached threads, whose thread-local storage exists.
    unsafe {
        if !os::is_probe(&*info) {
            return PROBES.forward(LINK, info, context);
        }
        if let Some(thread) = Context::running() {
            let registers = Registers::new(context);
            thread.answer_probe(registers.pc(), registers.stack_pointer(), registers.frame_pointer());
        }
    }
}
