//! Defaults, limits, reloads and threads, and engines beside one another.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use stillpoint::{Capability, Config, Engine, Error, Event, Handle};

use crate::{Counter, counter, load, source, thrown};

#[test]
fn a_script_reaches_only_what_it_is_granted() {
    for (capability, call) in [
        (Capability::Files, r#"read_file("a")"#),
        (Capability::Files, r#"write_file("a", "b")"#),
        (Capability::Env, r#"env("a")"#),
        (Capability::Stdin, "read_line()"),
        (Capability::Exit, "exit(1)"),
        (Capability::Threads, "spawn(|| 1)"),
        (Capability::Vm, "vm::gc()"),
    ] {
        let (text, mut config) = (format!("fn f() {{ {call}; }}"), Config::default());
        let refusal = Engine::check(source(&text), &config).unwrap_err().to_string();
        assert!(refusal.contains(capability.name()), "{refusal}");
        config.capabilities.push(capability);
        Engine::check(source(&text), &config).unwrap();
    }
    for text in ["import other;", r#"fn f() { _read_file("a"); }"#, "@native fn _exit(status: int);"] {
        assert!(matches!(Engine::load(source(text), Config::default()), Err(Error::Compile(_))), "{text}");
    }
}

#[test]
fn each_limit_is_an_error_after_which_the_engine_goes_on() {
    let mut config = Config::trusted();
    (config.heap_max, config.stack_size, config.max_threads) = (Some(4 << 20), 128 << 10, 3);
    let text = "fn hoard() { let xs = List::new(); loop { xs.push([0; 100]); } }
                fn fork() { loop { spawn(|| sleep(100000000)); } }
                @noinline fn depth(n: int) -> int { if n == 0 { 0 } else { black_box(depth(n - 1)) + 1 } }";
    let engine = load(text, config);
    let call = |name| thrown(engine.function::<fn()>(name).unwrap().call(&engine));
    assert_eq!(call("hoard"), "out of memory");
    assert_eq!(call("fork"), "cannot start a thread: the limit is 3");
    let depth = engine.function::<fn(i64) -> i64>("depth").unwrap();
    assert_eq!(thrown(depth.call(&engine, 20_000)), "stack overflow");

    // The limit counts from the call, wherever the thread first called from.
    #[inline(never)]
    fn deeper<R>(work: impl FnOnce() -> R) -> R {
        let ballast = std::hint::black_box([0u8; 256 << 10]);
        (work(), std::hint::black_box(&ballast)).0
    }
    assert_eq!(deeper(|| depth.call(&engine, 100)).unwrap(), 100);
    assert_eq!(thrown(depth.call(&engine, 20_000)), "stack overflow");
}

#[test]
fn a_typed_function_follows_reloads_and_the_observer_hears_of_them() {
    let (mut config, (tell, told)) = (Config::default(), channel());
    config.observer = Some(Arc::new(move |event: &Event| tell.send(event.clone()).unwrap()));
    config.host.function("swap", |engine: &Engine, text: String| engine.reload(source(&text)));
    let version = |n| {
        format!("fn get() -> int {{ {n} }} fn both(next: str) -> int {{ let a = get(); swap(next); a * 10 + get() }}")
    };
    let engine = load(&version(1), config);
    let (get, both) =
        (engine.function::<fn() -> i64>("get").unwrap(), engine.function::<fn(String) -> i64>("both").unwrap());
    assert_eq!(both.call(&engine, version(2)).unwrap(), 12);
    engine.reload(source(&version(3))).unwrap();
    assert!(matches!(engine.reload(source("fn get() -> str { \"\" }")), Err(Error::Compile(_))));
    assert_eq!(get.call(&engine).unwrap(), 3);
    engine.reload(source("")).unwrap();
    assert_eq!(get.call(&engine).unwrap(), 3);

    assert_eq!(told.try_iter().filter(|event| matches!(event, Event::Reloaded { .. })).count(), 3);
    assert!(engine.statistics().operations.iter().any(|totals| totals.operation == "reload" && totals.count == 3));
}

#[test]
fn many_threads_call_through_collections_and_reloads() {
    let version = |n| format!(r#"fn tag(text: str, n: int) -> [str] {{ [text + "{{n}}"; {n}] }}"#);
    let engine = load(&version(1), Config::default());
    let tag = engine.function::<fn(String, i64) -> Vec<String>>("tag").unwrap();
    let (calls, is_done) = (AtomicI64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let call = || {
            while !is_done.load(Relaxed) {
                let n = calls.fetch_add(1, Relaxed);
                assert_eq!(tag.call(&engine, "n=", n).unwrap().pop(), Some(format!("n={n}")));
                thread::yield_now();
            }
        };
        let callers = [(); 4].map(|()| scope.spawn(call));
        for round in 1..=10 {
            let enough = calls.load(Relaxed) + 20;
            while calls.load(Relaxed) < enough && !callers.iter().any(|caller| caller.is_finished()) {
                engine.collect_garbage();
            }
            engine.reload(source(&version(round))).unwrap();
        }
        is_done.store(true, Relaxed);
    });
}

#[test]
fn a_host_thread_detaches_when_it_ends() {
    let (mut config, attached) = (Config::default(), Arc::new(Mutex::new(0)));
    let seen = attached.clone();
    config.observer = Some(Arc::new(move |event: &Event| {
        if let Event::Stop(stop) = event {
            *seen.lock().unwrap() = stop.threads;
        }
    }));
    let engine = load("fn f() {}", config);
    let f = engine.function::<fn()>("f").unwrap();
    f.call(&engine).unwrap();
    thread::scope(|scope| (0..20).for_each(|_| scope.spawn(|| f.call(&engine)).join().unwrap().unwrap()));
    engine.safepoint();
    assert_eq!(*attached.lock().unwrap(), 1);
}

#[test]
fn dropping_an_engine_frees_what_it_holds_whatever_still_names_it() {
    let (mut config, captured, passed) = (Config::default(), counter(0), counter(0));
    let held = captured.clone();
    config.host.function("read", move |_: &Counter| held.0.load(Relaxed));
    let engine = load("fn keep(c: Counter) -> [Counter] { read(c); [c] }", config);
    let keep = engine.function::<fn(Arc<Counter>) -> Handle>("keep").unwrap();
    let handle = keep.call(&engine, &passed).unwrap();
    assert_eq!([&captured, &passed].map(Arc::strong_count), [2, 2]);
    drop(engine);
    assert_eq!([&captured, &passed].map(Arc::strong_count), [1, 1]);
    assert_eq!(handle.type_name(), "[Counter]");
}

#[test]
fn a_scripts_thread_may_drop_its_own_engine() {
    let (mut config, (give, given), (done, is_done)) = (Config::trusted(), channel::<Engine>(), channel::<()>());
    let given = Mutex::new(given);
    config.host.blocking("let_go", move || drop((given.lock().unwrap().recv(), &done)));
    let engine = load("fn start() { spawn(|| { let_go(); loop {} }); }", config);
    engine.function::<fn()>("start").unwrap().call(&engine).unwrap();
    give.send(engine).unwrap();
    assert!(is_done.recv().is_err(), "the closure is dropped with the engine");
}

#[test]
fn a_hundred_engines_live_at_once() {
    let engines: Vec<_> = (0..100).map(|n| load(&format!("fn id() -> [int] {{ [{n}] }}"), Config::default())).collect();
    for _ in 0..2 {
        for (n, engine) in (0..).zip(&engines) {
            assert_eq!(engine.function::<fn() -> Vec<i64>>("id").unwrap().call(engine).unwrap(), [n]);
            engine.collect_garbage();
        }
    }
}

/// A quick host function that waits holds up every stop of its own engine, which makes any coupling a hang.
#[test]
fn engines_never_pause_one_another() {
    let (mut config, barrier) = (Config::default(), Arc::new(Barrier::new(2)));
    let (inside, (late, is_late)) = (barrier.clone(), channel());
    config.host.function("hold", move || (0..2).for_each(|_| _ = inside.wait()));
    config.late_after = Some(std::time::Duration::ZERO);
    config.observer =
        Some(Arc::new(move |event: &Event| _ = matches!(event, Event::Late { .. }).then(|| late.send(()))));
    let held = Arc::new(load("fn go() { hold(); }", config));

    let (mut config, inner) = (Config::default(), held.clone());
    config.host.function("enter_other", move || inner.function::<fn()>("go")?.call(&inner));
    let free =
        load("fn go(n: int) -> int { let kept = [n; n]; enter_other(); kept[1] } fn one() -> [int] { [1] }", config);
    thread::scope(|scope| {
        let through_both = scope.spawn(|| free.function::<fn(i64) -> i64>("go")?.call(&free, 4));
        barrier.wait();
        scope.spawn(|| held.collect_garbage());
        is_late.recv().unwrap();
        free.collect_garbage();
        assert_eq!(free.function::<fn() -> Vec<i64>>("one").unwrap().call(&free).unwrap(), [1]);
        barrier.wait();
        assert_eq!(through_both.join().unwrap().unwrap(), 4);
    });
}

#[test]
fn a_sibling_has_the_latest_script_and_outlives_the_original() {
    let original = load("fn words() -> [str] { [\"old\"] }", Config::default());
    original.reload(source("fn words() -> [str] { [\"new\"] }")).unwrap();
    let (sibling, foreign) = (original.sibling().unwrap(), original.handle("text").unwrap());
    drop(original);
    assert!(matches!(foreign.get(&sibling), Err(Error::WrongEngine)));
    assert_eq!(sibling.function::<fn() -> Vec<String>>("words").unwrap().call(&sibling).unwrap(), ["new"]);
}
