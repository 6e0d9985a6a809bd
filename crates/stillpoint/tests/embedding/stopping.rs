//! Interrupts and deadlines, and the engine's use afterwards.

use std::io::Write;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use stillpoint::{Config, Engine, Error, Handle, Poll, Sink, Tier};

use crate::load;

const SOON: Duration = Duration::from_millis(20);
const NEVER: Duration = Duration::from_secs(100_000);

const SCRIPT: &str = r#"
    fn state() -> Atomic { Atomic::new(0) }
    fn spin(state: Atomic) { started(); lock state { loop { try { loop {} } catch e {} } } }
    fn nap(state: Atomic) { started(); sleep(100000000); }
    fn receive(state: Atomic) { let c: Channel<int> = Channel::new(1); started(); c.recv(); }
    fn join(state: Atomic) { spawn(|| spin(state)).join(); }
    fn nested(state: Atomic) { loop { swallow(|| spin(state)); } }
    fn detach(state: Atomic) { spawn(|| spin(state)); }
    fn await_flag(state: Atomic) { started(); while state.load() == 0 {} }
    fn raise_flag(state: Atomic) { lock state { state.store(1); } }
    fn limited() -> str { try { briefly(|| { loop {} }); "" } catch e { e.message } }
    fn leave() { exit(3); }
    fn main() { loop {} }"#;

struct Rig {
    engine: Engine,
    state: Handle,
}

/// The receiver hears when the script has got going.
fn rig(mut config: Config) -> (Rig, Receiver<()>) {
    let (started, has_started) = channel();
    config.host.function("started", move || _ = started.send(()));
    config.host.function("swallow", |engine: &Engine, f: Handle<fn()>| _ = f.call(engine));
    config.host.function("briefly", |engine: &Engine, f: Handle<fn()>| engine.with_timeout(SOON, || f.call(engine)));
    let engine = load(SCRIPT, config);
    let state = engine.function::<fn() -> Handle>("state").unwrap().call(&engine).unwrap();
    (Rig { engine, state }, has_started)
}

impl Rig {
    fn call(&self, name: &str) -> Result<(), Error> {
        self.engine.function::<fn(Handle)>(name)?.call(&self.engine, &self.state)
    }
}

#[test]
fn an_interrupt_ends_every_kind_of_wait_and_the_engine_goes_on() {
    for (tier, poll) in
        [(Tier::Jit, Poll::Page), (Tier::Jit, Poll::GlobalPage), (Tier::Jit, Poll::Flag), (Tier::Interp, Poll::Page)]
    {
        let mut config = Config::trusted();
        (config.tier, config.poll) = (tier, poll);
        let (rig, has_started) = rig(config);
        for name in ["spin", "nap", "receive", "join", "nested"] {
            thread::scope(|scope| {
                let call = scope.spawn(|| (rig.call(name), rig.call("raise_flag")));
                has_started.recv().unwrap();
                rig.engine.interrupt();
                assert!(matches!(call.join().unwrap(), (Err(Error::Interrupted), Ok(()))), "{name}");
            });
            rig.call("raise_flag").unwrap();
        }
    }
}

/// A receiver with a deadline is first in the queue, and its deadline falls about when the channel is closed or sent to.
#[test]
fn an_interrupted_receiver_leaves_no_other_asleep() {
    let script = "
        fn make() -> Channel<int> { Channel::new(1) }
        fn receive(channel: Channel<int>) { while let _ = channel.recv() {} }
        fn finish(channel: Channel<int>) { channel.send(1); channel.send(2); channel.close(); }";
    for tier in [Tier::Jit, Tier::Interp] {
        let mut config = Config::trusted();
        config.tier = tier;
        let engine = &load(script, config);
        let [receive, finish] = ["receive", "finish"].map(|name| engine.function::<fn(Handle)>(name).unwrap());
        for round in 0..200 {
            let channel = &engine.function::<fn() -> Handle>("make").unwrap().call(engine).unwrap();
            let deadline = Instant::now() + Duration::from_millis(1);
            thread::scope(|scope| {
                scope.spawn(|| engine.with_deadline(deadline, || receive.call(engine, channel)));
                let patient = scope.spawn(|| receive.call(engine, channel));
                thread::sleep((deadline + Duration::from_micros(round % 50 * 2)).duration_since(Instant::now()));
                finish.call(engine, channel).unwrap();
                patient.join().unwrap().unwrap();
            });
        }
    }
}

#[test]
fn a_deadline_ends_its_own_call_and_no_other() {
    let (rig, has_started) = rig(Config::trusted());
    thread::scope(|scope| {
        let bystander = scope.spawn(|| rig.engine.with_timeout(NEVER, || rig.call("await_flag")));
        has_started.recv().unwrap();
        for name in ["spin", "nap", "receive", "join", "nested"] {
            assert!(matches!(rig.engine.with_timeout(SOON, || rig.call(name)), Err(Error::DeadlineExceeded)), "{name}");
        }
        assert!(matches!(rig.engine.with_timeout(SOON, || rig.engine.run_main()), Err(Error::DeadlineExceeded)));
        rig.call("raise_flag").unwrap();
        bystander.join().unwrap().unwrap();
    });
}

#[test]
fn a_thread_that_outlives_its_call_still_ends_at_the_deadline() {
    let (rig, _) = rig(Config::trusted());
    rig.engine.function::<fn(Handle)>("detach").unwrap();
    // On a busy machine the call itself may be late, and then so is its thread.
    let outcome = rig.engine.with_timeout(10 * SOON, || rig.call("detach"));
    assert!(matches!(outcome, Ok(()) | Err(Error::DeadlineExceeded)));
    while rig.engine.statistics().threads > 0 {
        thread::sleep(SOON);
    }
}

#[test]
fn deadlines_nest_and_one_that_has_passed_runs_nothing() {
    let (rig, has_started) = rig(Config::trusted());
    let engine = &rig.engine;
    let limited = engine.function::<fn() -> String>("limited").unwrap();
    assert_eq!(engine.with_timeout(NEVER, || limited.call(engine)).unwrap(), "the deadline has passed");
    let late = engine.with_deadline(Instant::now(), || engine.with_timeout(NEVER, || rig.call("spin")));
    assert!(matches!(late, Err(Error::DeadlineExceeded)));
    assert!(has_started.try_recv().is_err());
    engine.with_timeout(Duration::MAX, || rig.call("raise_flag")).unwrap();
}

#[test]
fn a_halt_is_not_meant_for_later_calls() {
    let (rig, _) = rig(Config::trusted());
    rig.engine.interrupt();
    rig.call("raise_flag").unwrap();
    assert!(matches!(rig.engine.run("leave"), Err(Error::Exit(3))));
    rig.call("raise_flag").unwrap();
}

#[test]
fn an_interrupt_before_a_program_starts_is_not_lost() {
    let engine = Engine::new(crate::source("fn main() {}"), Config::default()).unwrap();
    engine.interrupt();
    assert!(matches!(engine.run_main(), Err(Error::Interrupted)));
    engine.run("main").unwrap();
}

#[test]
fn a_receiver_that_is_ended_passes_its_message_on() {
    let text = "fn open() -> Channel<int> { Channel::new(1) }
                fn receive(c: Channel<int>) -> int { c.recv()! }
                fn send_and_hold(c: Channel<int>, held: fn()) { lock c { c.send(9); held(); } }
                fn send(c: Channel<int>) { send_and_hold(c, || pause()); }";
    let (mut config, (resume, is_resumed)) = (Config::trusted(), channel::<()>());
    let is_resumed = std::sync::Mutex::new(is_resumed);
    config.host.blocking("pause", move || _ = is_resumed.lock().unwrap().recv());
    let engine = &load(text, config);
    let queue = &engine.function::<fn() -> Handle>("open").unwrap().call(engine).unwrap();
    let (receive, send) = (engine.function::<fn(Handle) -> i64>("receive"), engine.function::<fn(Handle)>("send"));
    let (receive, send) = (&receive.unwrap(), &send.unwrap());
    let await_waiters = |count: usize, unless: &dyn Fn() -> bool| {
        while engine.dump_threads().to_string().matches("waiting on").count() < count && !unless() {
            thread::yield_now();
        }
    };
    thread::scope(|scope| {
        let first = scope.spawn(|| engine.with_timeout(20 * SOON, || receive.call(engine, queue)));
        await_waiters(1, &|| first.is_finished());
        let second = scope.spawn(|| receive.call(engine, queue));
        await_waiters(2, &|| first.is_finished());
        scope.spawn(|| send.call(engine, queue).unwrap());
        assert!(matches!(first.join().unwrap(), Err(Error::DeadlineExceeded)));
        drop(resume);
        assert_eq!(second.join().unwrap().unwrap(), 9);
    });
}

#[test]
fn a_stalled_reader_keeps_the_host_from_neither_stopping_nor_dropping() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"never read").unwrap();
    let mut config = Config::default();
    config.stdout = Sink::new(writer);
    let engine = load(r#"fn main() { loop { println("line ".repeat(1000)); } }"#, config);
    assert!(matches!(engine.with_timeout(10 * SOON, || engine.run_main()), Err(Error::DeadlineExceeded)));
    drop(engine);
    drop(reader);
}
