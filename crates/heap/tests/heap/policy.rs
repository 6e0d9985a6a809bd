//! The heap sizes itself, and a collection's work follows what survives.

use stillpoint_heap::{Kind, Mutator, Options, Request};

use crate::mock::{BYTES, MIB, PAIR, PAIR_BYTES, REFS, Vm};

#[test]
fn short_lists_are_collected_young_and_long_before_the_heap_is_full() {
    let mut vm = Vm::with_max(10 * MIB);
    for _ in 0..2_000 {
        vm.push_list(1_000).unwrap();
        vm.pop();
    }
    assert!(vm.reports.len() > 10);
    for report in &vm.reports {
        assert!(
            report.kind == Kind::Young && report.before_bytes < 3 * MIB && report.promoted_bytes == 0,
            "{report:?}"
        );
    }
}

#[test]
fn a_young_collection_moves_only_what_old_objects_were_given() {
    let mut vm = Vm::new(Options::default());
    vm.push_tree(15);
    vm.push_new(REFS, 1_000_000).unwrap();
    vm.collect(Request::full());
    for index in [0, 31, 32, 500_000, 999_999] {
        let young = vm.allocate(PAIR, 0).unwrap();
        // SAFETY: the array is a root, and has that element.
        unsafe { vm.top().set_ref_element(index, Some(young), vm.mutator()) };
    }
    vm.churn(100_000);
    let [aged, promoted, idle] = [(); 3].map(|()| vm.collect(Request::young()));
    assert_eq!((aged.objects_moved, aged.promoted_bytes), (5, 0));
    assert_eq!((promoted.objects_moved, promoted.promoted_bytes), (5, 5 * PAIR_BYTES));
    assert_eq!((idle.objects_moved, idle.kind), (0, Kind::Young));
}

#[test]
fn dead_large_arrays_are_reused_without_a_full_collection() {
    let mut vm = Vm::new(Options::default());
    let mut addresses = std::collections::HashSet::new();
    for round in 0..20 {
        let array = vm.allocate(BYTES, 3 * MIB + round).unwrap();
        // SAFETY: the array is new.
        let (is_pinned, bytes) = unsafe { (array.is_pinned(), array.bytes_mut()) };
        assert!(is_pinned && bytes.iter().step_by(509).all(|&byte| byte == 0));
        bytes.fill(1);
        addresses.insert(array);
    }
    assert_eq!(addresses.len(), 1);
    assert!(vm.reports.iter().all(|report| report.kind == Kind::Young));
}

#[test]
fn data_that_all_survives_is_soon_promoted_without_being_copied() {
    let mut vm = Vm::with_max(32 * MIB);
    vm.push_list(1_100_000).unwrap();
    assert!(vm.reports.iter().any(|report| report.promoted_bytes > MIB && report.objects_moved == 0));
    assert_eq!(vm.count_pairs(0), 1_100_000);
}

#[test]
fn data_that_outlives_a_small_eden_gets_a_larger_one() {
    let mut vm = Vm::with_max(64 * MIB);
    // Each list lives while 4 MiB are allocated.
    for round in 0..600 {
        vm.push_list(MIB / 4 / PAIR_BYTES).unwrap();
        if round >= 16 {
            vm.world.stack.remove(0);
        }
    }
    let promoted: Vec<_> = vm.reports.iter().map(|report| report.promoted_bytes).collect();
    assert!(promoted.ends_with(&[0; 3]), "{promoted:?}");
}

#[test]
fn a_dead_old_node_does_not_get_a_whole_queue_promoted() {
    let mut vm = Vm::new(Options::default());
    vm.push_new(PAIR, 0).unwrap();
    vm.collect(Request::full());
    for _ in 0..40 * MIB / PAIR_BYTES {
        let next = vm.allocate(PAIR, 0).unwrap();
        // SAFETY: the last node is a root.
        unsafe { vm.top().set_ref_field(0, Some(next), vm.mutator()) };
        vm.world.stack[0] = next.address();
    }
    let promoted: usize = vm.reports.iter().map(|report| report.promoted_bytes).sum();
    assert!(promoted < 8 * MIB, "{:#?}", vm.reports);
}

#[test]
fn a_full_collection_leaves_a_dense_bottom_where_it_is() {
    let mut vm = Vm::new(Options::default());
    vm.push_tree(16);
    vm.collect(Request::full());
    vm.push_tree(10);
    vm.collect(Request::full());
    vm.push_tree(10);
    vm.world.stack.remove(1);
    vm.collect(Request::young());
    vm.collect(Request::young());
    let report = vm.collect(Request::full());
    assert!((2_047..10_000).contains(&report.objects_moved), "{report:?}");
    assert_eq!((vm.count_pairs(0), vm.count_pairs(1)), (131_071, 2_047));
}

#[test]
fn old_garbage_is_found_even_if_nothing_more_is_promoted() {
    let mut vm = Vm::new(Options::default());
    vm.push_new(BYTES, 33 * MIB).unwrap();
    vm.collect(Request::full());
    vm.pop();
    for _ in 0..2_300 {
        vm.allocate(BYTES, MIB).unwrap();
    }
    assert!(vm.heap.used_bytes() < 4 * MIB);
}

#[test]
fn a_heap_that_was_collected_while_small_still_grows() {
    let mut vm = Vm::new(Options::default());
    vm.push_list(10).unwrap();
    vm.collect(Request::full());
    vm.push_new(BYTES, 500 * MIB).unwrap();
    vm.collect(Request::full());
    vm.push_list(40 * MIB / PAIR_BYTES).unwrap();
    assert!(vm.reports.iter().filter(|report| report.kind == Kind::Full).count() <= 4, "{:#?}", vm.reports);
}

#[test]
fn the_minimum_puts_off_collections() {
    let mut vm = Vm::new(Options { min_bytes: Some(64 * MIB), ..Options::default() });
    vm.churn(15 * MIB);
    assert_eq!(vm.heap.collections(), 0);
}

#[test]
fn a_thousand_idle_threads_hold_little() {
    let mut vm = Vm::new(Options::default());
    vm.world.mutators.resize_with(1_000, Mutator::default);
    for thread in 0..1_000 {
        vm.thread = thread;
        vm.push_new(PAIR, 0).unwrap();
    }
    assert!(vm.heap.collections() == 0 && vm.heap.used_bytes() <= MIB);
    assert_eq!(vm.collect(Request::young()).after_bytes, 1_000 * PAIR_BYTES);
}
