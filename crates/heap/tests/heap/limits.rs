//! A full heap fails promptly, and the program can go on.

use stillpoint_heap::{Kind, MIN_HEAP_BYTES, Options, OutOfMemory, Request, Shortage, Stress};

use crate::mock::{BYTES, MIB, PAIR_BYTES, REFS, Vm, WORDS};

fn full_collections(vm: &Vm) -> usize {
    vm.reports.iter().filter(|report| report.kind == Kind::Full).count()
}

#[test]
fn a_growing_list_fails_near_the_limit_after_few_collections() {
    for max in [MIN_HEAP_BYTES, 10 * MIB, 48 * MIB] {
        let mut vm = Vm::with_max(max);
        for _ in 0..3 {
            vm.reports.clear();
            assert_eq!(vm.push_list(usize::MAX), Err(OutOfMemory));
            let live = vm.count_pairs(0) * PAIR_BYTES;
            assert!(live > max / 10 * 9 && live < max, "{live} of {max}");
            assert_eq!(vm.reports.last().unwrap().kind, Kind::Full);
            assert!(full_collections(&vm) <= 4 && vm.reports.len() < 40, "{:#?}", vm.reports);
            assert!(vm.reports.iter().all(|report| report.before_bytes <= max && report.heap_bytes <= max));
            vm.pop();
        }
    }
}

#[test]
fn the_handler_has_room_to_run_while_the_heap_is_still_full() {
    let mut vm = Vm::with_max(10 * MIB);
    assert_eq!(vm.push_list(usize::MAX), Err(OutOfMemory));
    vm.reports.clear();
    vm.push_new(BYTES, 10_000).unwrap();
    vm.churn(20 * MIB);
    assert!(full_collections(&vm) <= 1);
}

#[test]
fn a_program_that_ignores_the_failure_never_passes_the_limit() {
    let mut vm = Vm::with_max(2 * MIB);
    vm.world.stack.push(0);
    for _ in 0..30 {
        assert_eq!(vm.extend_list(usize::MAX), Err(OutOfMemory));
        assert!(vm.heap.used_bytes() <= 2 * MIB);
    }
    vm.pop();
    vm.push_list(50_000).unwrap();
}

#[test]
fn the_handler_has_room_under_stress_too() {
    for stress in [Stress::Always, Stress::Random { seed: 1 }] {
        let mut vm = Vm::new(Options { max_bytes: Some(MIB), stress, verify: true, ..Options::default() });
        while vm.push_new(WORDS, 1_000).is_ok() {}
        assert!(vm.world.stack.len() > 110);
        vm.push_list(20).unwrap();
    }
}

#[test]
fn an_absurd_length_fails_without_a_collection() {
    let mut vm = Vm::new(Options::default());
    for layout in [BYTES, WORDS, REFS] {
        for length in [usize::MAX, usize::MAX / 8, usize::MAX / 8 + 1, 1 << 63, 1 << 50] {
            assert_eq!(vm.allocate(layout, length), Err(OutOfMemory));
        }
    }
    assert_eq!(vm.heap.collections(), 0);
}

#[test]
fn one_array_may_take_most_of_the_heap_again_and_again() {
    let mut vm = Vm::with_max(20 * MIB);
    for _ in 0..5 {
        vm.push_new(BYTES, 17 * MIB).unwrap();
        vm.churn(4 * MIB);
        assert_eq!(vm.allocate(BYTES, 4 * MIB), Err(OutOfMemory));
        vm.pop();
    }
}

#[test]
fn large_objects_that_are_being_prepared_count() {
    let mut vm = Vm::with_max(20 * MIB);
    let heap = &vm.heap;
    let mut order = || loop {
        match heap.allocate(&mut vm.world.mutators[0], BYTES, 12 * MIB) {
            // SAFETY: there is no other thread, and no reference.
            Err(Shortage::Collect(request)) => unsafe { heap.collect(request, &mut vm.world) },
            Err(Shortage::Large(order)) => return Some(order.prepare()),
            _ => return None,
        };
    };
    let first = order();
    assert!(first.is_some() && order().is_none());
    drop(first);
    assert!(order().is_some());
}

#[test]
fn a_heap_that_is_four_fifths_live_keeps_going() {
    let mut vm = Vm::with_max(10 * MIB);
    let nodes = 8 * MIB / 100 / PAIR_BYTES;
    (0..100).for_each(|_| vm.push_list(nodes).unwrap());
    for round in 0..500 {
        vm.push_list(nodes).unwrap();
        vm.world.stack.swap_remove(round % 100);
    }
    assert_eq!(vm.collect(Request::full()).after_bytes, 100 * nodes * PAIR_BYTES);
    assert!(full_collections(&vm) < 40, "{}", full_collections(&vm));
}
