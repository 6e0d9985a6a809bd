//! The cost of allocation, of the write barrier and of pauses, through the Rust interface.

#[path = "../tests/mock/mod.rs"]
mod mock;

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use mock::{BYTES, MIB, PAIR, PAIR_BYTES, REFS, Vm, WORDS};
use stillpoint_heap::{Options, Request};

fn new_vm() -> Vm {
    Vm::new(Options::default())
}

fn allocation(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("allocation");
    group.bench_function("new heap and 100 objects", |bencher| bencher.iter(|| new_vm().push_list(100)));
    let cases = [("pair", PAIR, 0), ("32 words", WORDS, 32), ("64 KiB", BYTES, 64 << 10), ("8 MiB", BYTES, 8 * MIB)];
    for (name, layout, length) in cases {
        let mut vm = new_vm();
        group.bench_function(name, |bencher| {
            vm.reports.clear();
            bencher.iter(|| vm.allocate(layout, black_box(length)));
        });
    }
}

fn barrier(criterion: &mut Criterion) {
    const STORES: usize = 10_000;
    let mut group = criterion.benchmark_group("barrier");
    group.throughput(Throughput::Elements(STORES as u64));
    let mut vm = new_vm();
    (0..STORES).for_each(|_| vm.push_new(PAIR, 0).unwrap());
    vm.push_new(REFS, STORES).unwrap();
    vm.collect(Request::full());
    // SAFETY: in all three, the objects are roots that have these fields and elements.
    let bare = |vm: &mut Vm, index| unsafe { vm.root(index).field(0).store(0, Relaxed) };
    // SAFETY: as above.
    let field = |vm: &mut Vm, index| unsafe { vm.root(index).set_ref_field(0, None, vm.mutator()) };
    // SAFETY: as above.
    let element = |vm: &mut Vm, index| unsafe { vm.top().set_ref_element(index, None, vm.mutator()) };
    group.bench_function("none", |bencher| bencher.iter(|| (0..STORES).for_each(|index| bare(&mut vm, index))));
    group.bench_function("fast path", |bencher| bencher.iter(|| (0..STORES).for_each(|index| field(&mut vm, index))));
    group.bench_function("card", |bencher| bencher.iter(|| (0..STORES).for_each(|index| element(&mut vm, index))));
    group.bench_function("slow path and its collection", |bencher| {
        bencher.iter(|| {
            (0..STORES).for_each(|index| field(&mut vm, index));
            vm.collect(Request::young())
        });
    });
}

/// A heap with about `bytes` of old trees.
fn vm_with_old(bytes: usize, workers: Option<usize>) -> Vm {
    const DEPTH: u32 = 14;
    let mut vm = Vm::new(Options { workers, ..Options::default() });
    (0..bytes / (PAIR_BYTES << (DEPTH + 1))).for_each(|_| vm.push_tree(DEPTH));
    vm.collect(Request::full());
    vm
}

fn young_pauses(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("young pause");
    for (old_mib, depth) in [(0, 0), (0, 8), (1024, 8), (0, 16)] {
        let name = format!("{} survivors, {old_mib} MiB old", (2 << depth) - 1);
        let mut vm = None;
        group.bench_function(name, |bencher| {
            let options = Options { min_bytes: Some(64 * MIB), ..Options::default() };
            let vm = vm
                .get_or_insert_with(|| if old_mib == 0 { Vm::new(options) } else { vm_with_old(old_mib * MIB, None) });
            let mut pause = || {
                vm.push_tree(depth);
                let pause = vm.collect(Request::young()).pause;
                vm.pop();
                vm.reports.clear();
                pause
            };
            bencher.iter_custom(|pauses| (0..pauses).map(|_| pause()).sum());
        });
    }
}

fn full_pauses(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("full pause");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for (crew, workers) in [("one worker", Some(1)), ("all cores", None)] {
        for live_mib in [30, 300] {
            let mut vm = None;
            group.throughput(Throughput::Bytes((live_mib * MIB) as u64));
            group.bench_function(BenchmarkId::new(crew, format!("{live_mib} MiB")), |bencher| {
                let vm = vm.get_or_insert_with(|| vm_with_old(live_mib * MIB, workers));
                // Replacing the oldest tree makes the others move.
                let mut pause = || {
                    vm.world.stack.remove(0);
                    vm.push_tree(14);
                    vm.collect(Request::full()).pause
                };
                bencher.iter_custom(|pauses| (0..pauses).map(|_| pause()).sum());
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(2));
    targets = allocation, barrier, young_pauses, full_pauses
}
criterion_main!(benches);
