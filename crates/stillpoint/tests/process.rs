//! What an engine does to the process round it. These tests read or change process-wide state, so they take turns.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, mem, ptr, thread};

use parking_lot::Mutex;
use stillpoint::{Config, Engine, Error, Poll, SourceFile, Suspend};

static TURN: Mutex<()> = Mutex::new(());

fn load(text: &str, config: Config) -> Engine {
    Engine::load(SourceFile::new("test.still", text), config).unwrap()
}

/// Makes polls of this thread fault, and the stop's signals fly.
fn stop_a_loop(mut config: Config) {
    let (started, has_started) = std::sync::mpsc::channel();
    config.host.function("started", move || started.send(()).unwrap());
    let engine = &load("fn spin() { started(); loop {} }", config);
    thread::scope(|scope| {
        scope.spawn(move || {
            has_started.recv().unwrap();
            thread::sleep(Duration::from_millis(10));
            engine.safepoint();
            engine.interrupt();
        });
        assert!(matches!(engine.function::<fn()>("spin").unwrap().call(engine), Err(Error::Interrupted)));
    });
}

#[test]
fn a_thousand_engines_leave_memory_mappings_and_threads_flat() {
    let _turn = TURN.lock();
    let churn = |engines| {
        for number in 0..engines {
            let engine = load("fn go(n: int) -> int { n + 1 }", Config::trusted());
            assert_eq!(engine.function::<fn(i64) -> i64>("go").unwrap().call(&engine, number).unwrap(), number + 1);
            engine.handle("large".repeat(10_000)).unwrap();
            // Threads take much longer to compile, so only some engines have them.
            if number % 25 == 0 {
                engine.reload(SourceFile::new("test.still", "fn start() { spawn(|| sleep(100000000)); }")).unwrap();
                engine.with_timeout(Duration::from_secs(1000), || engine.run("start")).unwrap();
            }
        }
        // SAFETY: it only reads the allocator's counters.
        let allocated = unsafe { libc::mallinfo2() }.uordblks;
        let mappings = fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let pages: usize = fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap();
        [allocated, pages, mappings, fs::read_dir("/proc/self/task").unwrap().count()]
    };
    let (before, after) = (churn(30), churn(1000));
    println!("allocated bytes, resident pages, mappings and threads: {before:?}, then {after:?}");
    // The last engine's thread may still be ending, and the harness starts threads of its own. An emulator's resident
    // size is its own, and grows with the code that it has translated.
    let pages = if cfg!(target_arch = "x86_64") { 2000 } else { usize::MAX };
    for ((before, after), slack) in before.into_iter().zip(after).zip([500_000, pages, 35, 8]) {
        assert!(after.saturating_sub(before) <= slack, "{before} grew to {after}");
    }
}

#[test]
fn the_hosts_signal_handlers_keep_working() {
    static DELIVERED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        DELIVERED.fetch_add(1, Relaxed);
    }
    let _turn = TURN.lock();
    // Each round's handler comes after the engine of the round before, and before its own.
    for (round, signal) in [libc::SIGSEGV, libc::SIGURG, libc::SIGSEGV, libc::SIGURG].into_iter().enumerate() {
        // SAFETY: the handler has the type that the flag names, and only counts.
        unsafe {
            let action = libc::sigaction {
                sa_sigaction: count as *const () as usize,
                sa_flags: libc::SA_SIGINFO,
                ..mem::zeroed()
            };
            assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
        }
        let mut config = Config::default();
        config.suspend = Suspend::Preemptive;
        stop_a_loop(config);
        assert_eq!(DELIVERED.load(Relaxed), round, "a poll or a probe reached the host");
        // SAFETY: the signal has a handler.
        unsafe { libc::raise(signal) };
        assert_eq!(DELIVERED.load(Relaxed), round + 1);
    }
}

#[test]
fn a_thread_that_blocks_every_signal_can_be_stopped() {
    let _turn = TURN.lock();
    for poll in [Poll::Page, Poll::Flag] {
        // SAFETY: the set is filled before it is read.
        unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
        }
        let mut config = Config::default();
        config.poll = poll;
        stop_a_loop(config);
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "qemu cannot start threads in a forked child")]
fn a_forked_child_is_refused_its_parents_engine_and_can_make_its_own() {
    let _turn = TURN.lock();
    let text = "fn start() { spawn(|| sleep(100000000)); } fn pair() -> [int] { vm::gc(); [1, 2] }";
    let engine = load(text, Config::trusted());
    let (pair, handle) = (engine.function::<fn() -> Vec<i64>>("pair").unwrap(), engine.handle("text").unwrap());
    engine.run("start").unwrap();
    pair.call(&engine).unwrap();
    // SAFETY: the child leaves by `_exit`, and the parent waits for it.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let is_refused =
                matches!((pair.call(&engine), engine.run("start")), (Err(Error::Forked), Err(Error::Forked)));
            drop((handle, engine));
            let own = load(text, Config::trusted());
            let works =
                own.function::<fn() -> Vec<i64>>("pair").and_then(|pair| pair.call(&own)).is_ok_and(|it| it == [1, 2]);
            libc::_exit(c_int::from(!(is_refused && works)));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        assert_eq!(status, 0);
    }
    assert_eq!(pair.call(&engine).unwrap(), [1, 2]);
}
