//! The runtime with real threads, running functions that are built by hand and put through the poll pass.

mod compile;
mod frames;
mod host;
mod moving;
mod observing;
mod stops;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use compile::{Code, Compiler};
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, SourceLoc};
use stillpoint_runtime::{Config, PollMode, Runtime, ThreadHandle};

const POLL_MODES: [PollMode; 3] = [PollMode::Page, PollMode::GlobalPage, PollMode::Flag];
/// The position of the loop in `spin_code`.
const SPIN_SOURCE: u32 = 7;

fn runtime<L: Send>(poll_mode: PollMode) -> Runtime<L> {
    Runtime::new(Config { poll_mode, ..Config::default() }).unwrap()
}

fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        thread::sleep(std::time::Duration::from_micros(100));
    }
}

/// Calls a closure when dropped, so that a failed assertion ends the threads that a scope waits for.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// The argument of `spin_code`.
#[derive(Default)]
#[repr(C)]
struct Spinner {
    trips: AtomicU64,
    is_done: AtomicBool,
}

impl Spinner {
    fn trips(&self) -> u64 {
        self.trips.load(Relaxed)
    }

    fn wait_for_progress(&self) {
        let before = self.trips();
        wait_until(|| self.trips() != before);
    }

    fn spin<L: Send>(&self, runtime: &Runtime<L>, name: &str, local: L, code: &Code) {
        let attachment = runtime.attach(name, local).unwrap();
        attachment.run(|thread| code.call(thread, self)).unwrap();
    }
}

/// `fn spin(spinner) { loop { spinner.trips += 1; if spinner.is_done { return } } }`
fn spin_code(compiler: Compiler) -> Code {
    compiler.entry("spin", |body, spinner| {
        body.set_srcloc(SourceLoc::new(SPIN_SOURCE));
        body.repeat(&[], |body, _| {
            let flags = MemFlagsData::trusted();
            let trips = body.ins().load(I64, flags, spinner, 0);
            let trips = body.add(trips, 1);
            body.ins().store(flags, trips, spinner, 0);
            let is_done = body.add(spinner, 8);
            (body.ins().atomic_load(I8, flags, is_done), vec![])
        });
    })
}

/// Runs `test` while `count` threads, named by their index, spin in `code`.
fn with_spinners_in<R>(runtime: &Runtime<()>, code: &Code, count: usize, test: impl FnOnce(&[Spinner]) -> R) -> R {
    let spinners: Vec<_> = (0..count).map(|_| Spinner::default()).collect();
    thread::scope(|scope| {
        let _end = Finally(|| spinners.iter().for_each(|spinner| spinner.is_done.store(true, Relaxed)));
        for (index, spinner) in spinners.iter().enumerate() {
            scope.spawn(move || spinner.spin(runtime, &index.to_string(), (), code));
        }
        wait_until(|| spinners.iter().all(|spinner| spinner.trips() != 0));
        test(&spinners)
    })
}

fn with_spinners<R>(mode: PollMode, count: usize, test: impl FnOnce(&Runtime<()>, &[Spinner]) -> R) -> R {
    let runtime = runtime(mode);
    with_spinners_in(&runtime, &spin_code(Compiler::new(mode)), count, |spinners| test(&runtime, spinners))
}

fn thread_named<L: Send>(runtime: &Runtime<L>, name: &str) -> ThreadHandle<L> {
    runtime.threads().into_iter().find(|thread| thread.name() == name).unwrap()
}
