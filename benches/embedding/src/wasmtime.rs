use std::sync::mpsc::{Sender, channel};

use wasmtime::{Config, Engine, Instance, Linker, Module, Store};

use crate::Bench;

const ADD: &str = r#"(func (export "add") (param i64 i64) (result i64) (i64.add (local.get 0) (local.get 1)))"#;
const REST: &str = r#"
    (import "host" "add" (func $host_add (param i64 i64) (result i64)))
    (import "host" "started" (func $started))
    (memory (export "memory") 128)
    (func (export "count") (param $n i64) (result i64) (local $sum i64)
        (loop $again
            (local.set $sum (call $host_add (local.get $sum) (i64.const 1)))
            (br_if $again (i64.ne (local.tee $n (i64.sub (local.get $n) (i64.const 1))) (i64.const 0))))
        (local.get $sum))
    (func (export "length") (param i32 i32) (result i64) (i64.extend_i32_u (local.get 1)))
    (func (export "last") (param i32 i32) (result i64)
        (i64.load (i32.add (local.get 0) (i32.shl (i32.sub (local.get 1) (i32.const 1)) (i32.const 3)))))
    (func (export "spin") (call $started) (loop $again (br $again)))"#;

fn instantiate(engine: &Engine, started: Sender<()>) -> (Store<()>, Instance) {
    let (mut linker, mut store) = (Linker::new(engine), Store::new(engine, ()));
    linker.func_wrap("host", "add", |a: i64, b: i64| a + b).unwrap();
    linker.func_wrap("host", "started", move || started.send(()).unwrap()).unwrap();
    let module = Module::new(engine, format!("(module {REST} {ADD})")).unwrap();
    let instance = linker.instantiate(&mut store, &module).unwrap();
    (store, instance)
}

pub fn run(bench: &Bench) {
    let (started, has_started) = channel();
    let (mut store, instance) = instantiate(&Engine::default(), started.clone());
    let add = instance.get_typed_func::<(i64, i64), i64>(&mut store, "add").unwrap();
    bench.call_in(|a, b| add.call(&mut store, (a, b)).unwrap());
    let count = instance.get_typed_func::<i64, i64>(&mut store, "count").unwrap();
    bench.call_out("call out", |n| count.call(&mut store, n).unwrap());

    // Strings and arrays go to a fixed place, so Wasmtime pays for no allocation.
    let memory = instance.get_memory(&mut store, "memory").unwrap();
    let [length, last] =
        ["length", "last"].map(|name| instance.get_typed_func::<(u32, u32), i64>(&mut store, name).unwrap());
    bench.string(|text| {
        memory.write(&mut store, 0, text.as_bytes()).unwrap();
        length.call(&mut store, (0, text.len() as u32)).unwrap()
    });
    bench.array(|numbers| {
        let words = memory.data_mut(&mut store).as_chunks_mut().0;
        words.iter_mut().zip(numbers).for_each(|(word, number)| *word = number.to_le_bytes());
        last.call(&mut store, (0, numbers.len() as u32)).unwrap()
    });
    bench.create(|| {
        let engine = Engine::default();
        let (module, mut store) = (Module::new(&engine, format!("(module {ADD})")).unwrap(), Store::new(&engine, ()));
        let instance = Instance::new(&mut store, &module, &[]).unwrap();
        instance.get_typed_func::<(i64, i64), i64>(&mut store, "add").unwrap().call(&mut store, (40, 2)).unwrap()
    });

    // Only this engine pays for the checks that let it be interrupted.
    let engine = Engine::new(Config::new().epoch_interruption(true)).unwrap();
    let (mut store, instance) = instantiate(&engine, started);
    let spin = instance.get_typed_func::<(), ()>(&mut store, "spin").unwrap();
    bench.interrupt(
        has_started,
        || engine.increment_epoch(),
        || {
            store.set_epoch_deadline(1);
            spin.call(&mut store, ()).is_err()
        },
    );
}
