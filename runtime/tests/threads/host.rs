//! Living in a host's process: its signal handlers, masks, alternate stacks and forks.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{env, mem, ptr, thread};

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData};
use stillpoint_runtime::{CodeAddress, Config, PollMode, Runtime, Suspend, register};
use stillpoint_stackmaps::CodeMap;

use crate::compile::{Code, Compiler};
use crate::{Finally, Spinner, runtime, spin_code, with_spinners, with_spinners_in};

const IN_CHILD: &str = "STILLPOINT_TEST_IN_CHILD";

/// Runs the calling test again in a process of its own, where it runs `scenario`.
fn in_child(scenario: impl FnOnce()) -> Output {
    if env::var_os(IN_CHILD).is_some() {
        // SAFETY: the call only reads the limit.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        scenario();
        println!("scenario ended");
        std::process::exit(0);
    }
    let runner = env::var(format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", env::consts::ARCH.to_uppercase()));
    let mut words: Vec<_> = runner.unwrap_or_default().split_whitespace().map(Into::into).collect();
    words.push(env::current_exe().unwrap());
    let test = thread::current().name().unwrap().to_owned();
    Command::new(&words[0])
        .args(&words[1..])
        .args(["--exact", "--nocapture", &test])
        .env(IN_CHILD, "1")
        .output()
        .unwrap()
}

fn passes_in_child(scenario: impl FnOnce()) {
    let output = in_child(scenario);
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stdout).contains("scenario ended"),
        "{output:?}"
    );
}

fn stop_by_faults() {
    with_spinners(PollMode::Page, 1, |runtime, spinners| stop_repeatedly(runtime, &spinners[0]));
}

fn stop_repeatedly(runtime: &Runtime<()>, spinner: &Spinner) {
    for _ in 0..10 {
        spinner.wait_for_progress();
        assert_eq!(runtime.stop_the_world("look", |world| world.threads().flat_map(|it| it.frames()).count()), 1);
    }
}

/// Takes the faults of one trip round `spin_code`'s loop, on the calling thread.
fn fault_once(code: &Code, once_armed: impl FnOnce()) {
    runtime(PollMode::Page).attach("main", ()).unwrap().run(|thread| {
        thread.handle().request(1);
        once_armed();
        code.call(thread, &Spinner { is_done: true.into(), ..Spinner::default() }).unwrap();
    });
}

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Installs `handler`, if any, and gives the one before.
fn swap_handler(signal: c_int, handler: Option<Handler>) -> usize {
    // SAFETY: zero bits are a valid action, and the flag matches the handler's type.
    unsafe {
        let mut old: libc::sigaction = mem::zeroed();
        let new = handler.map(|it| libc::sigaction { sa_sigaction: it as usize, sa_flags: libc::SA_SIGINFO, ..old });
        assert_eq!(libc::sigaction(signal, new.as_ref().map_or(ptr::null(), ptr::from_ref), &mut old), 0);
        old.sa_sigaction
    }
}

static REPAIRS: AtomicUsize = AtomicUsize::new(0);
static FORWARDS: AtomicUsize = AtomicUsize::new(0);
static FORWARD_TO: AtomicUsize = AtomicUsize::new(0);

/// A host's handler that makes the page readable, and forwards nothing.
extern "C" fn repair(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    REPAIRS.fetch_add(1, Relaxed);
    // SAFETY: the address is that of `touch_guarded_page`'s page.
    unsafe { region::protect((*info).si_addr(), 1, region::Protection::READ) }.unwrap();
}

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    FORWARDS.fetch_add(1, Relaxed);
    // SAFETY: it displaced the runtime's handler, which has this type.
    unsafe { mem::transmute::<usize, Handler>(FORWARD_TO.load(Relaxed))(signal, info, context) }
}

/// Faults on a thread that never met a runtime.
fn touch_guarded_page() {
    // SAFETY: the page is mapped, and `repair` makes it readable.
    let touch = || unsafe { region::alloc(1, region::Protection::NONE).unwrap().as_ptr::<u8>().read_volatile() };
    assert_eq!(thread::spawn(touch).join().unwrap(), 0);
}

#[test]
fn a_handler_installed_before_ours_gets_its_faults_and_no_poll() {
    passes_in_child(|| {
        swap_handler(libc::SIGSEGV, Some(repair));
        stop_by_faults();
        touch_guarded_page();
        assert_eq!(REPAIRS.load(Relaxed), 1);
    });
}

#[test]
fn a_handler_installed_after_ours_gets_its_faults_and_no_poll() {
    passes_in_child(|| {
        with_spinners(PollMode::Page, 1, |runtime, spinners| {
            swap_handler(libc::SIGSEGV, Some(repair));
            stop_repeatedly(runtime, &spinners[0]);
        });
        touch_guarded_page();
        assert_eq!(REPAIRS.load(Relaxed), 1);
    });
}

#[test]
fn a_later_handler_that_forwards_to_ours_reaches_the_earlier_one() {
    passes_in_child(|| {
        swap_handler(libc::SIGSEGV, Some(repair));
        stop_by_faults();
        FORWARD_TO.store(swap_handler(libc::SIGSEGV, Some(forward)), Relaxed);
        stop_by_faults();
        touch_guarded_page();
        assert_eq!((FORWARDS.load(Relaxed), REPAIRS.load(Relaxed)), (1, 1));
    });
}

#[test]
fn polls_and_the_newest_handler_work_after_many_handlers() {
    extern "C" fn outdated<const STATUS: c_int>(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        std::process::exit(STATUS);
    }
    passes_in_child(|| {
        let code = spin_code(Compiler::new(PollMode::Page));
        let first: [Handler; 5] = [outdated::<1>, outdated::<2>, outdated::<3>, outdated::<4>, outdated::<5>];
        for handler in first.into_iter().chain([outdated::<6>, outdated::<7>, outdated::<8>, outdated::<9>, repair]) {
            swap_handler(libc::SIGSEGV, Some(handler));
            fault_once(&code, || {});
        }
        touch_guarded_page();
        assert_eq!(REPAIRS.load(Relaxed), 1);
    });
}

#[test]
fn a_poll_may_reach_us_through_a_hosts_handler() {
    passes_in_child(|| {
        let install = || FORWARD_TO.store(swap_handler(libc::SIGSEGV, Some(forward)), Relaxed);
        fault_once(&spin_code(Compiler::new(PollMode::Page)), install);
        // The loop's poll and the exit's. The second would be fatal if the first had left SIGSEGV blocked.
        assert_eq!(FORWARDS.load(Relaxed), 2);
    });
}

#[test]
fn the_hosts_sigurg_handler_gets_its_signals_and_no_probe() {
    extern "C" fn count(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        FORWARDS.fetch_add(1, Relaxed);
    }
    passes_in_child(|| {
        swap_handler(libc::SIGURG, Some(count));
        let runtime = Runtime::new(Config { suspend: Suspend::Preemptive, ..Config::default() }).unwrap();
        let code = spin_code(Compiler::new(PollMode::Page));
        with_spinners_in(&runtime, &code, 1, |spinners| stop_repeatedly(&runtime, &spinners[0]));
        assert_ne!(swap_handler(libc::SIGURG, None), count as Handler as usize);
        // SAFETY: the signal has a handler.
        unsafe { libc::raise(libc::SIGURG) };
        assert_eq!(FORWARDS.load(Relaxed), 1);
    });
}

#[test]
fn a_null_load_in_compiled_code_is_not_taken_for_a_poll() {
    let output = in_child(|| {
        let code = Compiler::new(PollMode::Page).entry("crash", |body, null| {
            body.ins().atomic_load(I64, MemFlagsData::new(), null);
        });
        runtime(PollMode::Page).attach("main", ()).unwrap().run(|thread| {
            thread.handle().request(1);
            code.call(thread, ptr::null::<()>()).unwrap();
        });
    });
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV), "{output:?}");
}

#[test]
fn rusts_own_overflow_message_still_appears() {
    fn overflow(depth: u64) -> u64 {
        if black_box(true) { black_box([overflow(depth + 1); 64])[0] } else { depth }
    }
    let output = in_child(|| _ = runtime(PollMode::Page).attach("main", ()).unwrap().run(|_| overflow(0)));
    assert!(String::from_utf8_lossy(&output.stderr).contains("has overflowed its stack"), "{output:?}");
}

#[test]
fn flag_polls_install_no_handler() {
    passes_in_child(|| {
        let handlers = || [libc::SIGSEGV, libc::SIGURG].map(|signal| swap_handler(signal, None));
        let before = handlers();
        with_spinners(PollMode::Flag, 1, |runtime, spinners| stop_repeatedly(runtime, &spinners[0]));
        assert_eq!(handlers(), before);
    });
}

/// Stops a thread by faults, after `prepare` has run on it.
fn stop_prepared_thread(prepare: impl FnOnce() + Send) {
    let (runtime, code, spinner) =
        (runtime(PollMode::Page), spin_code(Compiler::new(PollMode::Page)), Spinner::default());
    thread::scope(|scope| {
        let _end = Finally(|| spinner.is_done.store(true, Relaxed));
        scope.spawn(|| {
            prepare();
            spinner.spin(&runtime, "host", (), &code);
        });
        stop_repeatedly(&runtime, &spinner);
    });
}

#[test]
fn a_thread_with_every_signal_blocked_can_be_stopped() {
    // SAFETY: the set is filled before it is used.
    stop_prepared_thread(|| unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        assert_eq!(libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut()), 0);
    });
}

#[test]
fn threads_with_no_a_tiny_or_a_large_alternate_stack_can_be_stopped() {
    for (size, flags, is_used) in [(0, libc::SS_DISABLE, false), (libc::MINSIGSTKSZ, 0, false), (1 << 20, 0, true)] {
        let mut memory = vec![0u8; size];
        stop_prepared_thread(|| {
            let stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: flags, ss_size: size };
            // SAFETY: the memory outlives the thread.
            assert_eq!(unsafe { libc::sigaltstack(&stack, ptr::null_mut()) }, 0);
        });
        assert_eq!(memory.iter().any(|&byte| byte != 0), is_used, "with {size} bytes");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_alternate_stack_that_disarms_itself_is_armed_again_after_a_poll() {
    const SS_AUTODISARM: c_int = 1 << 31;
    let mut memory = vec![0u8; 1 << 20];
    let mut stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: SS_AUTODISARM, ss_size: memory.len() };
    let code = spin_code(Compiler::new(PollMode::Page));
    // SAFETY: the stack is disabled before its memory is freed.
    unsafe {
        assert_eq!(libc::sigaltstack(&stack, ptr::null_mut()), 0);
        fault_once(&code, || {});
        libc::sigaltstack(&libc::stack_t { ss_flags: libc::SS_DISABLE, ..stack }, &mut stack);
    }
    assert!(stack.ss_size == memory.len() && memory.iter().any(|&byte| byte != 0));
}

fn succeeds_in_fork(work: impl FnOnce() -> bool) -> bool {
    let mut status = 0;
    // SAFETY: no other thread holds a lock that the child takes.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(c_int::from(!work())),
            child => libc::waitpid(child, &mut status, 0) == child && status == 0,
        }
    }
}

#[test]
fn a_forked_child_can_register_code_whatever_other_threads_were_doing() {
    passes_in_child(|| {
        let code = spin_code(Compiler::new(PollMode::Page));
        let (start, is_done) = (code.registration.map().range().start, AtomicBool::new(false));
        // SAFETY: the map has no code.
        let register_nothing = || drop(unsafe { register(Arc::new(CodeMap::new(Vec::new()))) });
        thread::scope(|scope| {
            let _end = Finally(|| is_done.store(true, Relaxed));
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    assert!((0..10).all(|_| CodeAddress::find(start).is_some()));
                    register_nothing();
                }
            });
            for _ in 0..20 {
                assert!(succeeds_in_fork(|| {
                    register_nothing();
                    CodeAddress::find(start).is_some()
                }));
            }
        });
    });
}

#[test]
fn a_forked_child_works_alone_and_fails_clearly_where_threads_are_gone() {
    passes_in_child(|| {
        let alone = runtime(PollMode::Page);
        let _attachment = alone.attach("main", ()).unwrap();
        assert!(succeeds_in_fork(|| alone.stop_the_world("count", |world| world.threads().len()) == 1));
        with_spinners(PollMode::Page, 1, |runtime, _| {
            let is_refused = || runtime.attach("child", ()).is_err_and(|error| error.to_string().contains("forked"));
            assert!(succeeds_in_fork(is_refused));
        });
    });
}
