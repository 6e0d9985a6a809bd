//! Times the boundary between Rust and a script. Each engine is a feature, to be built and run alone:
//!
//! ```text
//! cargo run --release
//! cargo run --release --no-default-features --features mlua
//! ```
//!
//! Each engine does the same work by its own fastest safe API. A figure is the median of many batches, in
//! processor time, so that a busy machine changes it little. The interrupt alone is in wall time.

#[cfg(feature = "mlua")]
mod mlua;
#[cfg(feature = "rhai")]
mod rhai;
#[cfg(feature = "roto")]
mod roto;
#[cfg(feature = "stillpoint")]
mod stillpoint;
#[cfg(feature = "wasmtime")]
mod wasmtime;

use std::fmt::Debug;
use std::hint::black_box;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

/// A script's loop calls the host this often for each call in.
const CALLS_OUT: i64 = 10_000;
const TEXT: &str = "a string of thirty-two bytes ...";
const ARRAY_LENGTH: i64 = 1_000_000;

const BATCH: Duration = Duration::from_micros(200);
const SAMPLES: usize = 201;

fn main() {
    #[cfg(feature = "stillpoint")]
    stillpoint::run(&Bench("stillpoint"));
    #[cfg(feature = "mlua")]
    mlua::run(&Bench("mlua"));
    #[cfg(feature = "rhai")]
    rhai::run(&Bench("rhai"));
    #[cfg(feature = "roto")]
    roto::run(&Bench("roto"));
    #[cfg(feature = "wasmtime")]
    wasmtime::run(&Bench("wasmtime"));
}

/// Of every thread of this process.
fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The workloads, for the engine that it names. Each checks the script's answer.
struct Bench(&'static str);

impl Bench {
    fn call_in(&self, mut add: impl FnMut(i64, i64) -> i64) {
        self.time("call in", 1, 42, || add(black_box(40), black_box(2)));
    }

    /// The script adds 1 to a sum, by a host function, that many times.
    fn call_out(&self, name: &str, mut count: impl FnMut(i64) -> i64) {
        self.time(name, CALLS_OUT, CALLS_OUT, || count(CALLS_OUT));
    }

    fn string(&self, mut length: impl FnMut(&str) -> i64) {
        self.time("pass a 32-byte string", 1, TEXT.len() as i64, || length(black_box(TEXT)));
    }

    fn array(&self, mut last: impl FnMut(&[i64]) -> i64) {
        let numbers: Vec<i64> = (1..=ARRAY_LENGTH).collect();
        self.time("pass a million ints", 1, ARRAY_LENGTH, || last(&numbers));
    }

    /// Makes an engine, compiles `add`, calls it with 40 and 2, and drops the engine.
    fn create(&self, create: impl FnMut() -> i64) {
        self.time("create, compile, call, drop", 1, 42, create);
    }

    /// From `interrupt` on another thread until `spin`, an endless loop that has sent to `started`, says that it failed.
    #[cfg_attr(feature = "roto", allow(dead_code))]
    fn interrupt(&self, started: Receiver<()>, interrupt: impl Fn() + Send, mut spin: impl FnMut() -> bool) {
        let (asked, asked_at) = channel();
        thread::scope(|scope| {
            scope.spawn(move || {
                for () in started.iter().take(SAMPLES) {
                    thread::sleep(BATCH);
                    let now = Instant::now();
                    interrupt();
                    asked.send(now).unwrap();
                }
            });
            self.report("interrupt", || {
                assert!(spin());
                let now = Instant::now();
                (now - asked_at.recv().unwrap()).as_secs_f64()
            });
        });
    }

    fn time<T: PartialEq + Debug>(&self, name: &str, operations: i64, expected: T, mut work: impl FnMut() -> T) {
        assert_eq!(work(), expected);
        let mut batch = |rounds: u32| {
            let start = processor_time();
            (0..rounds).for_each(|_| _ = black_box(work()));
            processor_time() - start
        };
        let rounds = (0..).map(|power| 1 << power).find(|&rounds| batch(rounds).min(batch(rounds)) >= BATCH).unwrap();
        self.report(name, || batch(rounds).as_secs_f64() / f64::from(rounds) / operations as f64);
    }

    fn report(&self, name: &str, sample: impl FnMut() -> f64) {
        let mut seconds: Vec<f64> = std::iter::repeat_with(sample).take(SAMPLES).collect();
        seconds.sort_by(f64::total_cmp);
        println!("{:<12}{name:<30}{:>14.1} ns", self.0, seconds[SAMPLES / 2] * 1e9);
    }
}
