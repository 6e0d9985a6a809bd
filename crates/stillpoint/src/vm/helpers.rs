//! The functions that compiled code calls, each behind a stub of the runtime's.

use std::sync::atomic::Ordering::Acquire;

use stillpoint_heap::ObjRef;
use stillpoint_interp::Thrown;
use stillpoint_jit::FunctionInfo;
use stillpoint_jit::abi::{FaultKind, Helper};
use stillpoint_lang::mir::{LayoutId, NativeId};
use stillpoint_runtime::{Outcome, Thread, plain_stub, preserving_stub};

use super::context::{Cx, Local};

/// What becomes of an error that the calling instruction could catch.
#[derive(Clone, Copy, PartialEq)]
enum Errors {
    Unwind,
    /// The caller looks for it in the thread's data.
    Return,
}

/// Defines the stubs, and [`address`]. A helper's function takes the thread and three words, and gives a word.
macro_rules! helpers {
    ($($helper:ident => $stub:ident($function:ident, $errors:ident),)*) => {
        pub fn address(helper: Helper) -> usize {
            match helper {
                $(Helper::$helper => {
                    unsafe extern "C" fn call(thread: &Thread<Local>, a: usize, b: usize, c: usize) -> Outcome {
                        // SAFETY: compiled code runs only inside `Cx::enter`, and passes the words that `abi` lists.
                        unsafe {
                            let cx = &mut Cx::new(thread);
                            let result = $function(cx, [a, b, c]);
                            outcome(cx, result, Errors::$errors)
                        }
                    }
                    $stub!(stub = call);
                    stub as *const () as usize
                })*
            }
        }
    };
}

helpers! {
    Park => preserving_stub(park, Unwind),
    CheckStack => preserving_stub(check_stack, Unwind),
    Allocate => preserving_stub(allocate, Unwind),
    TryAllocate => preserving_stub(allocate, Return),
    Remember => preserving_stub(remember, Unwind),
    Lock => preserving_stub(lock, Unwind),
    Unlock => preserving_stub(unlock, Unwind),
    CompileClosure => preserving_stub(compile_closure, Unwind),
    TryCompileClosure => preserving_stub(compile_closure, Return),
    Throw => plain_stub(throw, Unwind),
    TryThrow => plain_stub(throw, Return),
    Native => plain_stub(native, Unwind),
    TryNative => plain_stub(native, Return),
    Resume => plain_stub(resume, Unwind),
    Deoptimize => plain_stub(deoptimize, Unwind),
}

type Words = [usize; 3];
type Word = Result<usize, Thrown>;

#[inline]
fn outcome(cx: &mut Cx, result: Word, errors: Errors) -> Outcome {
    match result {
        Ok(word) => Outcome::value(word),
        Err(Thrown) if cx.local().halting.is_some() => Outcome::ABANDON,
        Err(Thrown) if errors == Errors::Return => Outcome::RETURN,
        Err(Thrown) => Outcome::THROW,
    }
}

fn object(word: usize) -> ObjRef {
    ObjRef::from_address(word).expect("compiled code passes an object")
}

fn park(cx: &mut Cx, _: Words) -> Word {
    cx.answer_poll().map(|()| 0)
}

/// Arming a thread trips its stack limit too, because a deep descent passes no exit poll.
fn check_stack(cx: &mut Cx, _: Words) -> Word {
    // An error at a loop's entry would skip the handlers of the call that it continues. The reserve has room for it.
    let enters_loop = || {
        // SAFETY: the thread is running, and came here by a stub.
        let caller = unsafe { cx.thread.frames() }.next();
        caller.and_then(|frame| FunctionInfo::of(frame.function)).is_some_and(|info| info.is_loop)
    };
    if cx.thread.is_out_of_stack() && !enters_loop() {
        Err(cx.throw_stack_overflow())
    } else {
        cx.answer_poll().map(|()| 0)
    }
}

fn allocate(cx: &mut Cx, [layout, length, _]: Words) -> Word {
    cx.local().data.result = cx.allocate(LayoutId::from_usize(layout), length)?.address();
    Ok(0)
}

/// # Safety
/// The word is an object whose flags asked for this, with no safepoint since.
unsafe fn remember(cx: &mut Cx, [word, ..]: Words) -> Word {
    // SAFETY: the caller's contract.
    unsafe { cx.local().data.mutator.remember(object(word)) };
    Ok(0)
}

fn lock(cx: &mut Cx, [word, ..]: Words) -> Word {
    cx.lock(object(word)).map(|()| 0)
}

fn unlock(cx: &mut Cx, [word, ..]: Words) -> Word {
    cx.release(object(word));
    Ok(0)
}

fn compile_closure(cx: &mut Cx, [layout, ..]: Words) -> Word {
    let function = cx.program().layouts[layout].function.expect("it is a closure");
    loop {
        match cx.version().compiled[function].code.load(Acquire) {
            0 => cx.compile(function, false).map_err(|error| cx.throw(&error.to_string()))?,
            code => {
                cx.local().data.result = code;
                return Ok(0);
            }
        }
    }
}

/// # Safety
/// The first word is a [`FaultKind`].
unsafe fn throw(cx: &mut Cx, [kind, a, b]: Words) -> Word {
    // SAFETY: the caller's contract, and the enum is a `usize`.
    Err(cx.throw_fault(unsafe { std::mem::transmute::<usize, FaultKind>(kind) }, [a as u64, b as u64]))
}

/// # Safety
/// The second word points at the native's arguments.
#[inline]
unsafe fn native(cx: &mut Cx, [id, args, _]: Words) -> Word {
    // SAFETY: the caller's contract.
    let results = unsafe { cx.call_native(NativeId::from_raw_unchecked(id as u32), args as *mut u64) }?;
    cx.local().data.tag = results.tag;
    Ok(results.last as usize)
}

/// # Safety
/// The caller is a resume block.
unsafe fn resume(cx: &mut Cx, _: Words) -> Word {
    // SAFETY: the caller's contract.
    let results = unsafe { cx.resume_in_interpreter() }?;
    cx.local().data.tag = results.tag;
    Ok(results.last as usize)
}

/// # Safety
/// The caller is compiled code with a frame state here.
unsafe fn deoptimize(cx: &mut Cx, _: Words) -> Word {
    // SAFETY: the caller's contract.
    unsafe { cx.thread.frames() }.next().expect("compiled code has called").divert();
    Ok(0)
}
