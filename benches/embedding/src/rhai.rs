use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::channel;

use rhai::{AST, Array, CallFnOptions, Dynamic, Engine, FuncArgs, Scope};

use crate::Bench;

const ADD: &str = "fn add(a, b) { a + b }";
const REST: &str = "
    fn count(n) { let sum = 0; for i in 0..n { sum = host_add(sum, 1); } sum }
    fn length(text) { text.bytes }
    fn last(numbers) { numbers[-1] }
    fn spin() { started(); loop {} }";

fn call(engine: &Engine, script: &AST, name: &str, args: impl FuncArgs) -> Option<i64> {
    engine.call_fn_with_options(CallFnOptions::new().eval_ast(false), &mut Scope::new(), script, name, args).ok()
}

pub fn run(bench: &Bench) {
    let (mut engine, (started, has_started)) = (Engine::new(), channel());
    engine.register_fn("host_add", |a: i64, b: i64| a + b).register_fn("started", move || started.send(()).unwrap());
    let script = &engine.compile([ADD, REST].concat()).unwrap();

    bench.call_in(|a, b| call(&engine, script, "add", (a, b)).unwrap());
    bench.call_out("call out", |n| call(&engine, script, "count", (n,)).unwrap());
    bench.string(|text| call(&engine, script, "length", (rhai::ImmutableString::from(text),)).unwrap());
    bench.array(|numbers| {
        call(&engine, script, "last", (numbers.iter().copied().map(Dynamic::from_int).collect::<Array>(),)).unwrap()
    });
    bench.create(|| {
        let engine = Engine::new();
        call(&engine, &engine.compile(ADD).unwrap(), "add", (40_i64, 2_i64)).unwrap()
    });

    static IS_ASKED: AtomicBool = AtomicBool::new(false);
    engine.on_progress(|_| IS_ASKED.swap(false, Relaxed).then_some(Dynamic::UNIT));
    bench.interrupt(has_started, || IS_ASKED.store(true, Relaxed), || call(&engine, script, "spin", ()).is_none());
}
