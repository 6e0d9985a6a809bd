use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::channel;

use mlua::{Error, Function, HookTriggers, Lua, VmState};

use crate::Bench;

const ADD: &str = "function add(a, b) return a + b end";
const REST: &str = "
    function count(n) local f, sum = host_add, 0; for i = 1, n do sum = f(sum, 1) end; return sum end
    function length(text) return #text end
    function last(numbers) return numbers[#numbers] end
    function spin() started(); while true do end end";

pub fn run(bench: &Bench) {
    let (lua, (started, has_started)) = (Lua::new(), channel());
    let globals = lua.globals();
    globals.set("host_add", lua.create_function(|_, (a, b): (i64, i64)| Ok(a + b)).unwrap()).unwrap();
    globals
        .set("started", lua.create_function(move |_, ()| started.send(()).map_err(Error::external)).unwrap())
        .unwrap();
    lua.load([ADD, REST].concat()).exec().unwrap();
    let [add, count, length, last, spin] =
        ["add", "count", "length", "last", "spin"].map(|name| globals.get::<Function>(name).unwrap());

    bench.call_in(|a, b| add.call((a, b)).unwrap());
    bench.call_out("call out", |n| count.call(n).unwrap());
    bench.string(|text| length.call(text).unwrap());
    bench.array(|numbers| last.call(numbers).unwrap());
    bench.create(|| {
        let lua = Lua::new();
        lua.load(ADD).exec().unwrap();
        lua.globals().get::<Function>("add").unwrap().call((40, 2)).unwrap()
    });

    // LuaJIT's compiled loops run no hooks, so a script that can be interrupted must be interpreted.
    static IS_ASKED: AtomicBool = AtomicBool::new(false);
    lua.load("jit.off()").exec().unwrap();
    lua.set_hook(HookTriggers::new().every_nth_instruction(100), |_, _| {
        if IS_ASKED.swap(false, Relaxed) { Err(Error::runtime("interrupted")) } else { Ok(VmState::Continue) }
    })
    .unwrap();
    bench.interrupt(has_started, || IS_ASKED.store(true, Relaxed), || spin.call::<()>(()).is_err());
}
