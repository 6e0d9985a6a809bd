//! Events, late threads and samples.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use cranelift_codegen::ir::SourceLoc;
use stillpoint_runtime::{
    CodeAddress, Config, Event, EventKind, LateReport, Observer, Outcome, PollMode, Position, Runtime, Thread,
    preserving_stub,
};
use stillpoint_stackmaps::PollStyle;

use crate::compile::Compiler;
use crate::{Finally, SPIN_SOURCE, runtime, spin_code, thread_named, wait_until, with_spinners_in};

#[derive(Default)]
pub struct Log {
    pub events: Mutex<Vec<Event>>,
    late: Mutex<Vec<LateReport>>,
}

impl Observer for Log {
    fn on_event(&self, event: &Event) {
        self.events.lock().unwrap().push(event.clone());
    }

    fn on_late(&self, report: &LateReport) {
        self.late.lock().unwrap().push(report.clone());
    }
}

pub fn observed<L: Send>(poll_mode: PollMode, late_after: Option<Duration>) -> (Runtime<L>, Arc<Log>) {
    let log = Arc::new(Log::default());
    (Runtime::new(Config { poll_mode, late_after, observer: Some(log.clone()), ..Config::default() }).unwrap(), log)
}

#[test]
fn an_event_accounts_for_the_stop_and_outlives_the_code_that_it_names() {
    let (runtime, log) = observed(PollMode::Page, None);
    let pause = Duration::from_millis(2);
    with_spinners_in(&runtime, &spin_code(Compiler::new(PollMode::Page)), 1, |spinners| {
        runtime.stop_the_world("gc", |world| {
            world.rename("gc-full");
            world.cleanup("sweep", |_| thread::sleep(pause));
            thread::sleep(pause);
        });
        spinners[0].wait_for_progress();
        runtime.handshake("stack", &thread_named(&runtime, "0"), |_| ()).unwrap();
    });
    let [stop, handshake] = &log.events.lock().unwrap()[..] else { panic!("expected two events") };
    assert_eq!((stop.operation, &stop.kind, stop.threads, stop.awaited), ("gc-full", &EventKind::Safepoint, 1, 1));
    let [("sweep", cleanup)] = stop.cleanup[..] else { panic!("{stop:?}") };
    assert!(cleanup >= pause && stop.operation_time >= pause);
    assert!(stop.stopped >= stop.time_to_safepoint + cleanup + stop.operation_time);
    assert_eq!(handshake.kind, EventKind::Handshake { id: 0, name: "0".into() });
    assert_eq!(handshake.start, stop.start + stop.stopped + handshake.running);
    for last in [&stop.last, &handshake.last].map(|last| last.as_ref().unwrap()) {
        let Position::Compiled(call) = &last.position else { panic!("{last:?}") };
        assert_eq!((&*last.name, &*call.function().name, call.source()), ("0", "spin", SourceLoc::new(SPIN_SOURCE)));
    }
}

#[test]
fn the_last_thread_may_say_where_it_is() {
    let (runtime, log) = observed(PollMode::Page, None);
    runtime.attach("interpreter", ()).unwrap().run(|thread| {
        thread::scope(|scope| {
            scope.spawn(|| runtime.stop_the_world("gc", |_| ()));
            wait_until(|| thread.is_armed());
            thread.publish(42);
            thread.poll();
        });
    });
    assert!(matches!(log.events.lock().unwrap()[0].last.as_ref().unwrap().position, Position::Published(42)));
}

#[test]
fn a_late_thread_is_named_with_its_instruction_while_it_is_late() {
    let limit = Duration::from_millis(5);
    let (runtime, log) = observed(PollMode::Page, Some(limit));
    let mut compiler = Compiler::new(PollMode::Page);
    compiler.style = PollStyle::None;
    with_spinners_in(&runtime, &spin_code(compiler), 1, |spinners| {
        thread::scope(|scope| {
            scope.spawn(|| runtime.stop_the_world("gc", |_| ()));
            wait_until(|| !log.late.lock().unwrap().is_empty());
            assert!(log.events.lock().unwrap().is_empty());
            spinners[0].is_done.store(true, Relaxed);
        });
    });
    let [report] = &log.late.lock().unwrap()[..] else { panic!("expected one report") };
    let [late] = &report.threads[..] else { panic!("{report:?}") };
    assert!(report.operation == "gc" && report.waited >= limit && &*late.name == "0");
    assert!(matches!(&late.position, Position::Compiled(at) if at.function().name == "spin"), "{late:?}");
    assert!(log.events.lock().unwrap()[0].time_to_safepoint >= limit);
}

const SAMPLE: u32 = 1;
static SAMPLED_OFF_A_POLL: AtomicBool = AtomicBool::new(false);

extern "C" fn record_sample(thread: &Thread<()>, _: usize, _: usize, _: usize) -> Outcome {
    thread.clear_requests(SAMPLE);
    // SAFETY: this is a stub's function.
    let frame = unsafe { thread.frames() }.next().unwrap();
    if let Some(sample) = thread.handle().take_sample()
        && let Some(at) = CodeAddress::find(sample.pc)
        && at.function().map.poll(at.offset()).is_none()
    {
        assert!(std::ptr::eq(at.function(), frame.function) && sample.stack_pointer <= frame.record() as usize);
        SAMPLED_OFF_A_POLL.store(true, Relaxed);
    }
    Outcome::RETURN
}

preserving_stub!(sampling_park = record_sample);

#[test]
fn a_sample_has_the_interrupted_instruction_and_not_the_next_poll() {
    let (runtime, mut compiler) = (runtime(PollMode::Page), Compiler::new(PollMode::Page));
    compiler.slow_path = sampling_park;
    with_spinners_in(&runtime, &spin_code(compiler), 1, |_| {
        let spinner = thread_named(&runtime, "0");
        wait_until(|| spinner.sample(SAMPLE) && SAMPLED_OFF_A_POLL.load(Relaxed));
    });
    assert!(!runtime.attach("away", ()).unwrap().handle().sample(SAMPLE));
}

#[test]
fn code_is_found_while_other_code_comes_and_goes() {
    let code = spin_code(Compiler::new(PollMode::Page));
    let range = code.registration.map().range();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let _end = Finally(|| is_done.store(true, Relaxed));
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                assert_eq!(CodeAddress::find(range.end - 1).unwrap().function().code, range);
            }
        });
        for _ in 0..20 {
            let start = spin_code(Compiler::new(PollMode::Page)).registration.map().range().start;
            assert!(CodeAddress::find(start).is_none());
        }
    });
    assert!(CodeAddress::find(range.end).is_none());
}
