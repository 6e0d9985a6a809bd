//! Time to safepoint, and what polls and safe regions cost: `cargo bench --bench safepoints`.
//!
//! Criterion reports means, which one descheduled thread can dominate. `benches/ttsp` gives medians and tails.

use std::cell::LazyCell;
use std::hint::black_box;
use std::thread;
use std::time::Duration;

use criterion::{Bencher, Criterion, SamplingMode, criterion_group, criterion_main};
use stillpoint::{Config, CountedLoops, Engine, Poll, SourceFile, Suspend};
use stillpoint_runtime::Runtime;

const POLLS: [(&str, Poll); 3] = [("page", Poll::Page), ("global-page", Poll::GlobalPage), ("flag", Poll::Flag)];
const LOOP_POLICIES: [(&str, CountedLoops); 3] =
    [("strip", CountedLoops::Strip), ("poll", CountedLoops::Poll), ("omit", CountedLoops::Omit)];
const THREAD_COUNTS: [usize; 3] = [1, 2, 8];
/// Lets the threads get back on their cores between stops.
const INTERVAL: Duration = Duration::from_millis(1);

fn engine(configure: impl FnOnce(&mut Config)) -> Engine {
    let mut config = Config::trusted();
    configure(&mut config);
    Engine::load(SourceFile::new("safepoints.still", include_str!("safepoints.still")), config).unwrap()
}

/// Times stops of `threads` threads that `start` leaves running. They start only if the benchmark is selected.
fn stops(start: &str, threads: usize, configure: impl FnOnce(&mut Config)) -> impl FnMut(&mut Bencher<'_>) {
    let engine = LazyCell::new(move || {
        let engine = engine(configure);
        (0..threads).for_each(|_| engine.run(start).unwrap());
        engine
    });
    move |bencher| {
        let engine = &*engine;
        let stop = |_| {
            thread::sleep(INTERVAL);
            engine.safepoint()
        };
        bencher.iter_custom(|count| (0..count).map(stop).sum());
    }
}

fn time_to_safepoint(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("time-to-safepoint");
    group.sampling_mode(SamplingMode::Flat);
    for threads in THREAD_COUNTS {
        for (name, poll) in POLLS {
            let stops = stops("start_uncounted", threads, |config| config.poll = poll);
            group.bench_function(format!("poll={name}/threads={threads}"), stops);
        }
        let preempted = stops("start_uncounted", threads, |config| config.suspend = Suspend::Preemptive);
        group.bench_function(format!("suspend=preemptive/threads={threads}"), preempted);
        for (name, policy) in LOOP_POLICIES {
            let stops = stops("start_counted", threads, |config| config.counted_loops = policy);
            group.bench_function(format!("counted-loops={name}/threads={threads}"), stops);
        }
    }
}

fn runs(kernel: &str, configure: impl FnOnce(&mut Config)) -> impl FnMut(&mut Bencher<'_>) {
    let engine = engine(configure);
    move |bencher| bencher.iter(|| engine.run(kernel).unwrap())
}

fn poll_cost(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("poll-cost");
    group.sampling_mode(SamplingMode::Flat);
    for kernel in ["tiny", "uncounted", "calls"] {
        for (name, poll) in [("none", Poll::None), ("page", Poll::Page), ("flag", Poll::Flag)] {
            group.bench_function(format!("{kernel}/poll={name}"), runs(kernel, |config| config.poll = poll));
        }
    }
    for (name, policy) in LOOP_POLICIES {
        let runs = runs("counted", |config| config.counted_loops = policy);
        group.bench_function(format!("counted/counted-loops={name}"), runs);
    }
}

fn transitions(criterion: &mut Criterion) {
    let runtime = Runtime::new(stillpoint_runtime::Config::default()).unwrap();
    runtime.attach("bench", ()).unwrap().run(|thread| {
        criterion.bench_function("safe-region", |bencher| bencher.iter(|| thread.safe_region(|| black_box(()))));
        criterion.bench_function("poll-from-rust", |bencher| bencher.iter(|| black_box(thread).poll()));
        criterion.bench_function("stop-alone", |bencher| bencher.iter(|| runtime.stop_the_world("bench", |_| ())));
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(30)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    targets = time_to_safepoint, poll_cost, transitions
}
criterion_main!(benches);
