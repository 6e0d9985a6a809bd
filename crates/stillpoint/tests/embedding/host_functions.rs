//! Calls out to the host, and back in.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier, Mutex, OnceLock, Weak};

use stillpoint::{Capability, Capture, Config, Engine, Error, Handle, HostType, Sink};

use crate::{Counter, counter, load, source, stressed, thrown};

#[test]
fn errors_and_panics_are_thrown_in_the_script() {
    for mut config in stressed() {
        config.host.function("parse", |text: &str| text.parse::<i64>());
        config.host.blocking("boom", |n: i64| -> i64 { panic!("at {n}") });
        let text =
            "fn caught() -> str { try { parse(\"x\"); \"\" } catch e { e.message } }\nfn go() -> int { boom(3) }";
        let engine = load(text, config);
        let caught = engine.function::<fn() -> String>("caught").unwrap();
        let Err(Error::Script(error)) = engine.function::<fn() -> i64>("go").unwrap().call(&engine) else { panic!() };
        assert_eq!(error.to_string(), "the host's `boom` panicked: at 3, in go (test.still:2:18)");
        assert_eq!(caught.call(&engine).unwrap(), "invalid digit found in string");
    }
}

#[test]
fn borrowed_arguments_survive_collections() {
    for mut config in stressed() {
        let join = |engine: &Engine, short: &str, long: &str, numbers: &[i64]| {
            (0..3).for_each(|_| drop((engine.handle("overwrite what has moved"), engine.collect_garbage())));
            format!("{short} {} {numbers:?}", long.matches("ab").count())
        };
        config.host.function("quick", join).blocking("slow", join);
        let text = r#"fn go() -> str {
            quick("x".repeat(3), "ab".repeat(30000), [1, 2]) + " " + slow("y".repeat(3), "ab".repeat(100), [3])
        }"#;
        let engine = load(text, config);
        assert_eq!(
            engine.function::<fn() -> String>("go").unwrap().call(&engine).unwrap(),
            "xxx 30000 [1, 2] yyy 100 [3]"
        );
    }
}

#[test]
fn calls_nest_both_ways_and_errors_keep_their_trace() {
    let text = r#"
        fn down(n: int, fails: bool) -> int {
            let kept = [n];
            if n == 0 && fails { throw "bottom"; }
            if n == 0 { 0 } else { via_host(n - 1, fails) + kept[0] }
        }
        fn twice(n: int) -> int { let base = [n]; apply(|m| m + base[0], 1) }"#;
    for mut config in stressed() {
        config.host.function("via_host", |engine: &Engine, n: i64, fails: bool| {
            engine.function::<fn(i64, bool) -> i64>("down")?.call(engine, n, fails)
        });
        config
            .host
            .blocking("apply", |engine: &Engine, f: Handle<fn(i64) -> i64>, n: i64| f.call(engine, f.call(engine, n)?));
        let engine = load(text, config);
        let down = engine.function::<fn(i64, bool) -> i64>("down").unwrap();
        let Err(Error::Script(error)) = down.call(&engine, 3, true) else { panic!() };
        assert_eq!(error.message, "bottom");
        assert_eq!(error.trace.frames.iter().map(|frame| frame.line).collect::<Vec<_>>(), [4, 5, 5, 5]);
        assert_eq!(down.call(&engine, 20, false).unwrap(), 210);
        assert_eq!(engine.function::<fn(i64) -> i64>("twice").unwrap().call(&engine, 10).unwrap(), 21);
    }
}

#[test]
fn endless_nesting_is_a_stack_overflow() {
    let mut config = Config::default();
    config.stack_size = 256 << 10;
    config.host.function("again", |engine: &Engine| engine.function::<fn()>("go")?.call(engine));
    let engine = load("fn go() { again(); }", config);
    assert_eq!(thrown(engine.function::<fn()>("go").unwrap().call(&engine)), "stack overflow");
}

#[test]
fn a_scripts_own_thread_calls_back_in_with_its_locks() {
    let mut config = Config::default();
    config.capabilities.push(Capability::Threads);
    config.host.function("apply", |engine: &Engine, f: Handle<fn() -> i64>| f.call(engine));
    let engine = load("fn go() -> int { let a = [7]; spawn(|| lock a { apply(|| lock a { a[0] }) }).join() }", config);
    assert_eq!(engine.function::<fn() -> i64>("go").unwrap().call(&engine).unwrap(), 7);
}

#[test]
fn a_blocking_function_holds_up_no_collection() {
    let (mut config, barrier) = (Config::default(), Arc::new(Barrier::new(2)));
    let inside = barrier.clone();
    config.host.blocking("pause", move || (0..2).for_each(|_| _ = inside.wait()));
    let engine = load("fn go(n: int) -> int { let kept = [n; n]; pause(); kept[2] }", config);
    std::thread::scope(|scope| {
        let call = scope.spawn(|| engine.function::<fn(i64) -> i64>("go")?.call(&engine, 5));
        barrier.wait();
        engine.collect_garbage();
        barrier.wait();
        assert_eq!(call.join().unwrap().unwrap(), 5);
    });
}

#[test]
fn host_objects_have_methods_and_are_dropped_when_dead() {
    for mut config in stressed() {
        config.host.function("Counter::new", counter).function("add", |a: i64, b: i64| a + b);
        config.host.function("Counter::add", |counter: &Counter, n: i64| counter.0.fetch_add(n, Relaxed) + n);
        let engine = load("fn go(given: Counter) -> Counter { Counter::new(add(given.add(2), 100)) }", config);
        let given = counter(5);
        let made = engine.function::<fn(Arc<Counter>) -> Arc<Counter>>("go").unwrap().call(&engine, &given).unwrap();
        assert_eq!([&given, &made].map(|it| it.0.load(Relaxed)), [7, 107]);
        engine.collect_garbage();
        assert_eq!([&given, &made].map(Arc::strong_count), [1, 1]);
    }
}

#[test]
fn a_destructor_cannot_use_the_engine_and_its_panic_is_contained() {
    struct Rude(Weak<Engine>, Arc<OnceLock<Result<(), Error>>>);
    impl HostType for Rude {
        const NAME: &str = "Rude";
    }
    impl Drop for Rude {
        fn drop(&mut self) {
            self.1.set(self.0.upgrade().unwrap().handle("text").map(drop)).unwrap();
            panic!("from a destructor");
        }
    }
    let mut config = Config::default();
    config.capabilities.push(Capability::Vm);
    config.host.object::<Rude>();
    let (engine, seen) = (Arc::new(load("fn take(rude: Rude) {} fn collect() { vm::gc(); }", config)), Arc::default());
    let rude = Arc::new(Rude(Arc::downgrade(&engine), Arc::clone(&seen)));
    engine.function::<fn(Arc<Rude>)>("take").unwrap().call(&engine, rude).unwrap();
    engine.function::<fn()>("collect").unwrap().call(&engine).unwrap();
    assert!(matches!(seen.get(), Some(Err(Error::Host(_)))));
}

#[test]
fn bad_definitions_are_refused() {
    struct Impostor;
    impl HostType for Impostor {
        const NAME: &str = "int";
    }
    let refusal = |define: fn(&mut Config)| {
        let mut config = Config::default();
        define(&mut config);
        Engine::load(source(""), config).unwrap_err()
    };
    assert!(matches!(refusal(|config| _ = config.host.function("f(); fn g", || ())), Error::Host(_)));
    assert!(matches!(refusal(|config| _ = config.host.function("_print", || ())), Error::Host(_)));
    assert!(matches!(refusal(|config| _ = config.host.function("f", |_: Handle| ())), Error::Host(_)));
    assert!(matches!(refusal(|config| _ = config.host.function("f", || ()).function("f", || 1)), Error::Compile(_)));
    let impostor = refusal(|config| _ = config.host.object::<Impostor>().function("f", |n: i64| n));
    assert!(matches!(impostor, Error::WrongType { .. }));
}

#[test]
fn what_a_script_prints_is_written_before_the_host_goes_on() {
    let (mut config, printed, seen) = (Config::default(), Capture::default(), Arc::new(Mutex::new(Vec::new())));
    config.stdout = Sink::new(printed.clone());
    let (so_far, log) = (printed.clone(), seen.clone());
    config.host.function("look", move || log.lock().unwrap().push(so_far.take()));
    let engine = load("fn main() { print(1); look(); print(2); }", config);
    engine.run_main().unwrap();
    engine.function::<fn()>("main").unwrap().call(&engine).unwrap();
    assert_eq!(*seen.lock().unwrap(), ["1", "21"]);
    assert_eq!(printed.take(), "2");
}
