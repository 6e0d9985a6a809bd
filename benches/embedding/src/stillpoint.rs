use std::sync::mpsc::channel;
use std::time::Duration;

use stillpoint::{Config, Engine, SourceFile};

use crate::Bench;

const ADD: &str = "fn add(a: int, b: int) -> int { a + b }";
const REST: &str = "
    fn count(n: int) -> int { var sum = 0; for i in 0..n { sum = host_add(sum, 1); } sum }
    fn count_blocking(n: int) -> int { var sum = 0; for i in 0..n { sum = blocking_add(sum, 1); } sum }
    fn length(text: str) -> int { text.len() }
    fn last(numbers: [int]) -> int { numbers[numbers.len() - 1] }
    fn spin() { started(); loop {} }";

pub fn run(bench: &Bench) {
    let (mut config, (started, has_started)) = (Config::default(), channel());
    config.host.function("host_add", |a: i64, b: i64| a + b).blocking("blocking_add", |a: i64, b: i64| a + b);
    config.host.function("started", move || started.send(()).unwrap());
    let engine = &Engine::load(SourceFile::new("bench.still", [ADD, REST].concat()), config).unwrap();

    let add = engine.function::<fn(i64, i64) -> i64>("add").unwrap();
    bench.call_in(|a, b| add.call(engine, a, b).unwrap());
    bench.time("call in, with a deadline", 1, 42, || {
        engine.with_timeout(Duration::from_secs(10), || add.call(engine, 40, 2)).unwrap()
    });
    for (name, function) in [("call out", "count"), ("call out, blocking", "count_blocking")] {
        let count = engine.function::<fn(i64) -> i64>(function).unwrap();
        bench.call_out(name, |n| count.call(engine, n).unwrap());
    }
    let length = engine.function::<fn(String) -> i64>("length").unwrap();
    bench.string(|text| length.call(engine, text).unwrap());
    let last = engine.function::<fn(Vec<i64>) -> i64>("last").unwrap();
    bench.array(|numbers| last.call(engine, numbers).unwrap());
    bench.create(|| {
        let engine = Engine::load(SourceFile::new("add.still", ADD), Config::default()).unwrap();
        engine.function::<fn(i64, i64) -> i64>("add").unwrap().call(&engine, 40, 2).unwrap()
    });
    let spin = engine.function::<fn()>("spin").unwrap();
    bench.interrupt(has_started, || engine.interrupt(), || spin.call(engine).is_err());
}
