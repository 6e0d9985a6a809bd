//! A thread's compiled frames: activations, walking, unwinding and diverting.
//!
//! ```text
//! higher   Rust
//!          entry trampoline   <- Activation::entry
//!          compiled frames       each record holds its caller's frame pointer and return address
//!          stub               <- Stack::exit, or the next activation's `outer_exit`
//! lower    Rust
//! ```
//!
//! Invariant: only the running owner, or the operation that holds it, touches a `Stack`. Walks and unwinds stay between
//! a stub and an entry, so Rust frames need no frame pointer and are never skipped.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, ptr};

use stillpoint_stackmaps::{Frame, FrameRecord, LoadedFunction, Safepoint};

use crate::arch;
use crate::code::{self, function_at};
use crate::context::Context;
use crate::stub::Action;

/// How many frames an unwind passes between polls: about a microsecond's worth.
const FRAMES_BETWEEN_POLLS: usize = 32;
/// How many calls a thread's walks remember.
const RECENT_CALLS: usize = 32;

/// Compiled code was left by an unwind, and not by a return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unwound;

impl fmt::Display for Unwound {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("compiled code was unwound")
    }
}

impl std::error::Error for Unwound {}

/// One call from Rust into compiled code.
struct Activation {
    /// The trampoline's frame pointer, which it stores here.
    entry: Cell<*mut FrameRecord>,
    outer: *const Activation,
    outer_exit: *mut FrameRecord,
    depth: usize,
}

/// Where machine code goes on.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Landing {
    pub stack_pointer: usize,
    pub frame_pointer: usize,
    pub pc: usize,
}

#[derive(Default)]
#[repr(C)]
pub struct Stack {
    /// The frame of the stub by which the innermost activation last called Rust.
    pub exit: Cell<*mut FrameRecord>,
    activation: Cell<*const Activation>,
    landing: Cell<Landing>,
    /// The true return address into each diverted frame, by its frame pointer.
    diverted: RefCell<BTreeMap<*mut FrameRecord, usize>>,
    resuming: Cell<Option<Resuming>>,
    recent: Box<Recent>,
}

type Call = (usize, NonNull<LoadedFunction>, NonNull<Safepoint>);

/// The calls that walks have passed. Stacks repeat a few, and the process-wide table is slower.
#[derive(Default)]
struct Recent {
    /// The [`code::epoch`] when the last walk began.
    epoch: Cell<usize>,
    /// By a hash of the return address: that address, and its tables, which may since have been freed.
    calls: [Cell<Option<Call>>; RECENT_CALLS],
}

/// A frame on its way to its `resume` block.
struct Resuming {
    record: *mut FrameRecord,
    return_address: usize,
    /// Its call's integer and float results, unless that threw.
    results: Option<(u64, u64)>,
}

/// A diverted frame whose call has ended.
pub struct Resumed<'a> {
    /// The frame, with that call's map and state.
    pub frame: Frame<'a>,
    /// The call threw, and has a handler. There are no results then.
    pub thrown: bool,
    /// The first integer result of a plain stub, or of a function of the `tail` convention.
    pub integer: u64,
    /// The bits of its first floating-point result.
    pub float: u64,
}

/// # Safety
/// As for [`Thread::enter`](crate::Thread::enter).
#[inline]
pub unsafe fn enter(context: &Context, code: *const u8, argument: usize) -> Result<(), Unwound> {
    let stack = &context.stack;
    // Restored from these copies: reading the record back becomes one wide load, which stalls on the two stores.
    let (outer, outer_exit) = (stack.activation.get(), stack.exit.get());
    let activation = Activation { entry: Cell::new(ptr::null_mut()), outer, outer_exit, depth: stack.depth() + 1 };
    let published = context.published.load(Relaxed);
    context.published.store(0, Relaxed);
    stack.activation.set(&activation);
    // SAFETY: the caller vouches for the code, and an unwind lands in the trampoline at the latest.
    let is_unwound = unsafe { arch::enter(argument, code, context, activation.entry.as_ptr()) };
    stack.activation.set(outer);
    stack.exit.set(outer_exit);
    context.published.store(published, Relaxed);
    if is_unwound { Err(Unwound) } else { Ok(()) }
}

impl Stack {
    #[inline]
    pub fn depth(&self) -> usize {
        // SAFETY: `enter` unlinks an activation before it drops it.
        unsafe { self.activation.get().as_ref() }.map_or(0, |activation| activation.depth)
    }

    /// # Safety
    /// The innermost activation, if any, waits in a stub for as long as the frames are used.
    pub unsafe fn frames(&self) -> Frames<'_> {
        // SAFETY: so every activation is still linked.
        let activation = unsafe { self.activation.get().as_ref() };
        let epoch = code::epoch();
        if self.recent.epoch.replace(epoch) != epoch {
            self.recent.calls.iter().for_each(|call| call.set(None));
        }
        Frames { stack: self, activation, callee: self.exit.get() }
    }

    /// # Safety
    /// As for `frames`.
    pub unsafe fn innermost_return_address(&self) -> Option<usize> {
        // SAFETY: with an activation, the exit frame is a live stub's.
        (self.depth() != 0).then(|| self.return_address(unsafe { &*self.exit.get() }))
    }

    /// The exit frame's return address and caller, unless `stack_pointer` shows that its stub has returned.
    /// For a signal handler on the owner.
    pub fn last_stub_call(&self, stack_pointer: usize) -> Option<(usize, usize)> {
        let exit = self.exit.get();
        // SAFETY: it is null or in the thread's own stack, which can be read even where the frame is dead.
        let record = (exit as usize >= stack_pointer).then(|| unsafe { exit.read_volatile() })?;
        Some((record.return_address, record.caller as usize))
    }

    /// # Safety
    /// The frame that was resumed has not returned.
    pub unsafe fn take_resumed(&self) -> Option<Resumed<'_>> {
        let Resuming { record, return_address, results } = self.resuming.take()?;
        // SAFETY: the frame is there, and its `resume` block has left the slots of the old call alone.
        let frame = unsafe { Frame::new(function_of(return_address), record, return_address) };
        let (integer, float) = results.unwrap_or_default();
        Some(Resumed { frame, thrown: results.is_none(), integer, float })
    }

    /// Where `callee` would return to if its caller were not diverted.
    #[inline]
    fn return_address(&self, callee: &FrameRecord) -> usize {
        if callee.return_address == diverted_return() {
            self.diverted.borrow()[&callee.caller]
        } else {
            callee.return_address
        }
    }

    /// Ends the diversion of the frame at `record`.
    ///
    /// # Safety
    /// There is such a frame, and it is diverted.
    unsafe fn resume(&self, record: *mut FrameRecord, results: Option<(u64, u64)>) -> Landing {
        let return_address = self.diverted.borrow_mut().remove(&record).expect("the frame was diverted");
        self.resuming.set(Some(Resuming { record, return_address, results }));
        // SAFETY: the frame is of that function.
        let function = unsafe { function_of(return_address) };
        let resume = function.map.resume.expect("`divert` found a resume block");
        landing(record, function.map.frame_size as usize, function.address_of(resume))
    }
}

fn diverted_return() -> usize {
    arch::diverted_return as *const () as usize
}

fn landing(record: *mut FrameRecord, frame_size: usize, pc: usize) -> Landing {
    Landing { stack_pointer: record as usize - frame_size, frame_pointer: record as usize, pc }
}

/// # Safety
/// A frame waits for a return to this address, and does for `'a`.
unsafe fn function_of<'a>(return_address: usize) -> &'a LoadedFunction {
    // SAFETY: code stays registered while it has a frame.
    unsafe { function_at(return_address) }.unwrap_or_else(|| panic!("no registered code at {return_address:#x}"))
}

/// Called by `arch::diverted_return`, when the callee of the diverted frame at `record` has returned.
pub unsafe extern "C" fn land_diverted(
    context: &Context,
    record: *mut FrameRecord,
    integer: u64,
    float: u64,
) -> *const Landing {
    let stack = &context.stack;
    // SAFETY: only a diverted frame's callee returns there.
    stack.landing.set(unsafe { stack.resume(record, Some((integer, float))) });
    stack.landing.as_ptr()
}

/// Called by `arch::unwind`, when a stub's function has asked for an unwind. Searching only now means that no
/// safepoint can divert the chosen frame before the jump.
pub unsafe extern "C" fn land_unwind(context: &Context, action: Action) -> *const Landing {
    let stack = &context.stack;
    // SAFETY: the stub is still there, so its activation is too.
    let (activation, frames) = unsafe { (&*stack.activation.get(), stack.frames()) };
    let own_frames = frames.take_while(|frame| frame.depth == activation.depth);
    let mut target = landing(activation.entry.get(), arch::ENTRY_FRAME_SIZE, arch::unwound_entry as *const () as usize);
    if action == Action::Throw {
        for (passed, frame) in own_frames.enumerate() {
            if let Some(handler) = frame.safepoint.handler {
                target = if frame.is_diverted() {
                    // SAFETY: just checked.
                    unsafe { stack.resume(frame.record(), None) }
                } else {
                    landing(frame.record(), frame.function.map.frame_size as usize, frame.function.address_of(handler))
                };
                break;
            }
            if passed % FRAMES_BETWEEN_POLLS == FRAMES_BETWEEN_POLLS - 1 {
                context.poll();
            }
        }
    }
    let mut diverted = stack.diverted.borrow_mut();
    if diverted.first_key_value().is_some_and(|(&record, _)| (record as usize) < target.frame_pointer) {
        *diverted = diverted.split_off(&(target.frame_pointer as *mut FrameRecord));
    }
    stack.landing.set(target);
    stack.landing.as_ptr()
}

/// A compiled frame of a thread that is not executing it.
#[derive(Clone, Copy)]
pub struct StackFrame<'a> {
    /// Its function, map and slots.
    pub frame: Frame<'a>,
    /// Which activation it is in: what [`Thread::depth`](crate::Thread::depth) gives in a function that it calls.
    pub depth: usize,
    callee: *mut FrameRecord,
    stack: &'a Stack,
}

impl<'a> Deref for StackFrame<'a> {
    type Target = Frame<'a>;

    #[inline]
    fn deref(&self) -> &Frame<'a> {
        &self.frame
    }
}

impl StackFrame<'_> {
    /// Makes the frame go on at its function's `resume` block when its call returns, or throws to its handler.
    /// Until then, walks see it as before. Diverting it again changes nothing.
    ///
    /// # Panics
    /// If the function has no such block.
    pub fn divert(&self) {
        assert!(self.function.map.resume.is_some(), "{} has no resume block", self.function.name);
        if !self.is_diverted() {
            // SAFETY: the callee's record is live, and its owner reads it only when it returns.
            let original = unsafe { (&raw mut (*self.callee).return_address).replace(diverted_return()) };
            self.stack.diverted.borrow_mut().insert(self.record(), original);
        }
    }

    /// Whether [`divert`](Self::divert) has been called.
    pub fn is_diverted(&self) -> bool {
        // SAFETY: the callee's record is live.
        unsafe { (*self.callee).return_address == diverted_return() }
    }
}

/// The compiled frames of one thread, innermost first.
pub struct Frames<'a> {
    stack: &'a Stack,
    activation: Option<&'a Activation>,
    /// The record that leads to the next frame.
    callee: *mut FrameRecord,
}

impl<'a> Iterator for Frames<'a> {
    type Item = StackFrame<'a>;

    #[inline]
    fn next(&mut self) -> Option<StackFrame<'a>> {
        // SAFETY: `Stack::frames` was promised that the frames stay, and records chain from each exit to its entry.
        unsafe {
            let mut activation = self.activation?;
            while (*self.callee).caller == activation.entry.get() {
                self.callee = activation.outer_exit;
                self.activation = activation.outer.as_ref();
                activation = self.activation?;
            }
            let callee = self.callee;
            let return_address = self.stack.return_address(&*callee);
            let hash = return_address ^ return_address >> 5 ^ return_address >> 10;
            let recent = &self.stack.recent.calls[hash % RECENT_CALLS];
            self.callee = (*callee).caller;
            // This frame's code was there when the walk began, and the epoch showed that it had replaced no other.
            let frame = match recent.get() {
                Some((address, function, safepoint)) if address == return_address => {
                    Frame::at(function.as_ref(), safepoint.as_ref(), self.callee)
                }
                _ => {
                    let frame = Frame::new(function_of(return_address), self.callee, return_address);
                    recent.set(Some((return_address, frame.function.into(), frame.safepoint.into())));
                    frame
                }
            };
            Some(StackFrame { frame, depth: activation.depth, callee, stack: self.stack })
        }
    }
}
