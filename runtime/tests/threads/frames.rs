//! Walking, unwinding and diverting compiled frames, and the stack limit.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData};
use cranelift_module::FuncId;
use stillpoint_runtime::{Config, Outcome, PollMode, Runtime, Thread, Unwound, plain_stub, preserving_stub};

use crate::compile::{Body, Code, Compiler};
use crate::{POLL_MODES, runtime, wait_until};

const DEEP: usize = 100_000;
/// What a handler adds to its frame's `n`.
const CAUGHT: usize = 1_000_000;

type Callback<'a> = &'a (dyn Fn(&Thread<Local<'a>>) -> Outcome + Sync);

/// Each resumed frame's `n`, and its call's integer result unless it threw.
type Resumed = Vec<(u64, Option<u64>)>;

/// What the test does at the bottom of the recursion, and what it saw.
struct Local<'a> {
    at_bottom: Callback<'a>,
    resumed: Resumed,
}

extern "C" fn bottom(thread: &Thread<Local<'_>>, a: usize, b: usize, c: usize) -> Outcome {
    assert_eq!([a, b, c], [0, 1, 2]);
    // SAFETY: the thread is running.
    (unsafe { (*thread.local()).at_bottom })(thread)
}

/// Goes on as the frame would have, but adds 10 where it would have added 1.
extern "C" fn interpret(thread: &Thread<Local<'_>>, _: usize, _: usize, _: usize) -> Outcome {
    // SAFETY: resume blocks call this first, on a running thread.
    let (resumed, local) = unsafe { (thread.take_resumed().unwrap(), &mut *thread.local()) };
    local.resumed.push((resumed.frame.state().next().unwrap(), (!resumed.thrown).then_some(resumed.integer)));
    Outcome::value(resumed.integer as usize + 10)
}

plain_stub!(bottom_stub = bottom);
plain_stub!(interpret_stub = interpret);

fn add_resume_block(body: &mut Body<'_>, stub: stillpoint_runtime::Stub, next: Block) {
    let resume = body.create_block();
    body.notes.resume_block(resume);
    body.switch_to_block(resume);
    let (_, result) = body.call_plain(stub, &[]);
    body.ins().return_(&[result]);
    body.switch_to_block(next);
}

/// `fn descend(n) { if n == 0 { bottom() } else { descend(n - 1) + 1 } }`, with enough arguments to put some on the stack.
fn descend(compiler: &mut Compiler) -> FuncId {
    compiler.function("descend", &[I64; 12], &[I64], |body, params| {
        let (n, deeper, last) = (params[0], body.create_block(), body.create_block());
        body.ins().brif(n, deeper, &[], last, &[]);
        body.switch_to_block(last);
        let args = [0, 1, 2].map(|constant| body.add(n, constant));
        let (call, result) = body.call_plain(bottom_stub, &args);
        body.notes.state(call, vec![n]);
        body.ins().return_(&[result]);
        add_resume_block(body, interpret_stub, deeper);
        let less = body.add(n, -1);
        let (call, results) = body.call(body.itself, &[less; 12]);
        body.notes.state(call, vec![n]);
        vec![body.add(results[0], 1)]
    })
}

/// `*cell = guard(*cell)`, where `fn guard(n) { try { descend(n) } catch { n + CAUGHT } }`.
fn guarded_descent(mut compiler: Compiler) -> Code {
    let descend = descend(&mut compiler);
    let guard = compiler.function("guard", &[I64], &[I64], |body, params| {
        let (n, handler) = (params[0], body.create_block());
        let (call, result) = body.try_call(descend, &[n; 12], handler);
        body.notes.state(call, vec![n]);
        body.ins().return_(&[result]);
        add_resume_block(body, interpret_stub, handler);
        vec![body.add(n, CAUGHT as i64)]
    });
    update_cell(compiler, guard)
}

fn update_cell(compiler: Compiler, function: FuncId) -> Code {
    compiler.entry("entry", |body, cell| {
        let n = body.ins().load(I64, MemFlagsData::trusted(), cell, 0);
        let (_, results) = body.call(function, &[n]);
        body.ins().store(MemFlagsData::trusted(), results[0], cell, 0);
    })
}

fn call<L>(code: &Code, thread: &Thread<L>, mut cell: usize) -> Result<usize, Unwound> {
    code.call(thread, &raw mut cell).map(|()| cell)
}

fn on_big_stack<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| {
        thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}

/// Descends `n` frames and calls `at_bottom`. Gives the result, and the frames that were resumed.
fn run(n: usize, at_bottom: impl Fn(&Thread<Local<'_>>) -> Outcome + Sync) -> (Result<usize, Unwound>, Resumed) {
    let code = guarded_descent(Compiler::new(PollMode::Page));
    on_big_stack(|| {
        let local = Local { at_bottom: &at_bottom, resumed: Vec::new() };
        // SAFETY: the thread is running.
        let finish =
            |thread: &Thread<Local<'_>>| (call(&code, thread, n), unsafe { (*thread.local()).resumed.clone() });
        runtime(PollMode::Page).attach("main", local).unwrap().run(finish)
    })
}

fn names<L>(thread: &Thread<L>) -> Vec<String> {
    // SAFETY: every caller is a stub's function, or is outside compiled code.
    unsafe { thread.frames() }.map(|frame| format!("{}@{}", frame.function.name, frame.depth)).collect()
}

fn divert_all<L>(thread: &Thread<L>) {
    // SAFETY: every caller is a stub's function.
    unsafe { thread.frames() }.filter(|frame| frame.function.map.resume.is_some()).for_each(|frame| frame.divert());
}

#[test]
fn a_throw_lands_in_the_nearest_handler_and_abandoning_passes_it() {
    assert_eq!(run(3, |_| Outcome::value(40)).0, Ok(43));
    assert_eq!(run(3, |_| Outcome::THROW).0, Ok(3 + CAUGHT));
    assert_eq!(run(3, |_| Outcome::ABANDON).0, Err(Unwound));
}

#[test]
fn activations_nest_and_a_throw_stays_in_its_own() {
    let mut compiler = Compiler::new(PollMode::Page);
    let descend = descend(&mut compiler);
    let unguarded = compiler.entry("inner", |body, n| _ = body.call(descend, &[n; 12]));
    let outer = ["descend@1", "descend@1", "guard@1", "entry@1"];
    let (result, _) = run(1, |thread| {
        if thread.depth() == 2 {
            assert_eq!(names(thread), [&["descend@2", "inner@2"], &outer[..]].concat());
            return Outcome::THROW;
        }
        assert_eq!(unguarded.call(thread, std::ptr::null::<()>()), Err(Unwound));
        assert_eq!(names(thread), outer);
        Outcome::value(5)
    });
    assert_eq!(result, Ok(6));
}

#[test]
fn diverted_frames_look_the_same_and_resume_with_their_state_and_results() {
    let (result, resumed) = run(2, |thread| {
        let before = names(thread);
        divert_all(thread);
        divert_all(thread);
        assert_eq!(names(thread), before);
        Outcome::value(5)
    });
    assert_eq!((result, resumed), (Ok(45), vec![(0, Some(5)), (1, Some(15)), (2, Some(25)), (2, Some(35))]));
}

#[test]
fn a_deep_stack_is_diverted_and_returns_or_throws() {
    let (result, resumed) = run(DEEP, |thread| {
        divert_all(thread);
        Outcome::value(0)
    });
    assert_eq!((result, resumed.len()), (Ok(10 * (DEEP + 2)), DEEP + 2));

    let (result, resumed) = run(DEEP, |thread| {
        divert_all(thread);
        Outcome::THROW
    });
    assert_eq!((result, resumed), (Ok(10), vec![(DEEP as u64, None)]));
}

#[test]
fn a_diverted_frame_gets_a_float_result() {
    extern "C" fn divert(thread: &Thread<()>, _: usize, _: usize, _: usize) -> Outcome {
        divert_all(thread);
        Outcome::RETURN
    }
    extern "C" fn float_result(thread: &Thread<()>, _: usize, _: usize, _: usize) -> Outcome {
        // SAFETY: the resume block calls this first.
        Outcome::value(unsafe { thread.take_resumed() }.unwrap().float as usize)
    }
    plain_stub!(divert_stub = divert);
    plain_stub!(float_stub = float_result);

    let mut compiler = Compiler::new(PollMode::Page);
    let half = compiler.function("half", &[], &[F64], |body, _| {
        body.call_plain(divert_stub, &[]);
        vec![body.ins().f64const(0.5)]
    });
    let caller = compiler.function("caller", &[I64], &[I64], |body, params| {
        let start = body.create_block();
        body.ins().jump(start, &[]);
        add_resume_block(body, float_stub, start);
        body.call(half, &[]);
        params.to_vec()
    });
    let code = update_cell(compiler, caller);
    let result = runtime(PollMode::Page).attach("main", ()).unwrap().run(|thread| call(&code, thread, 0));
    assert_eq!(result, Ok(0.5f64.to_bits() as usize));
}

#[test]
fn a_stop_during_a_long_unwind_may_divert_the_handler() {
    let (code, runtime) = (guarded_descent(Compiler::new(PollMode::Page)), runtime(PollMode::Page));
    let is_at_bottom = AtomicBool::new(false);
    let throw_once_armed = |thread: &Thread<Local<'_>>| {
        is_at_bottom.store(true, Relaxed);
        wait_until(|| thread.is_armed());
        Outcome::THROW
    };
    thread::scope(|scope| {
        let local = Local { at_bottom: &throw_once_armed, resumed: Vec::new() };
        let thrower = scope.spawn(|| runtime.attach("thrower", local).unwrap().run(|thread| call(&code, thread, 1000)));
        wait_until(|| is_at_bottom.load(Relaxed));
        runtime.stop_the_world("deoptimize", |world| {
            let frames: Vec<_> = world.thread(0).unwrap().frames().collect();
            assert_eq!(frames.len(), 1003, "the thread stopped before it had left any frame");
            frames[1001].divert();
        });
        assert_eq!(thrower.join().unwrap(), Ok(10));
    });
}

extern "C" fn check_stack(thread: &Thread<()>, _: usize, _: usize, _: usize) -> Outcome {
    thread.poll();
    if thread.is_out_of_stack() { Outcome::THROW } else { Outcome::RETURN }
}

preserving_stub!(check_stack_stub = check_stack);

/// `fn endless(n) { endless(n) + 1 }`, which reaches no exit poll.
fn endless(mode: PollMode) -> Code {
    let mut compiler = Compiler::new(mode);
    compiler.slow_path = check_stack_stub;
    let endless = compiler.function("endless", &[I64], &[I64], |body, params| {
        let (_, results) = body.call(body.itself, params);
        vec![body.add(results[0], 1)]
    });
    update_cell(compiler, endless)
}

#[test]
fn a_descent_that_never_returns_stops_and_then_overflows() {
    for mode in POLL_MODES {
        let (code, runtime) = (endless(mode), runtime(mode));
        runtime.attach("main", ()).unwrap().run(|thread| {
            thread::scope(|scope| {
                let stop = scope.spawn(|| runtime.stop_the_world("look", |world| world.thread(0).unwrap().depth()));
                wait_until(|| thread.is_armed());
                assert_eq!(call(&code, thread, 0), Err(Unwound));
                assert_eq!(stop.join().unwrap(), 1);
            });
        });
    }
}

#[test]
fn stacks_of_any_size_overflow_cleanly_armed_or_not() {
    let code = endless(PollMode::Page);
    for (own_size, stack_size) in [(64 << 10, None), (1 << 20, None), (8 << 20, Some(4096))] {
        let runtime = Runtime::new(Config { stack_size, ..Config::default() }).unwrap();
        let overflow = || {
            runtime.attach("deep", ()).unwrap().run(|thread| {
                assert_eq!(call(&code, thread, 0), Err(Unwound));
                thread.handle().request(1);
                assert_eq!(call(&code, thread, 0), Err(Unwound));
                assert!(names(thread).is_empty());
                assert_eq!(thread.is_out_of_stack(), own_size < 256 << 10);
            });
        };
        thread::scope(|scope| _ = thread::Builder::new().stack_size(own_size).spawn_scoped(scope, overflow).unwrap());
    }
}
