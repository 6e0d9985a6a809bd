//! Big graphs of awkward shapes come through young and full collections, with one worker and with several.

use std::sync::atomic::Ordering::Relaxed;

use stillpoint_heap::{Census, Options, Request};

use crate::mock::{BYTES, MIB, PAIR, PAIR_BYTES, REFS, Vm, WORDS};

fn each_crew(test: impl Fn(&mut Vm)) {
    for workers in [1, 4] {
        test(&mut Vm::new(Options { workers: Some(workers), verify: true, ..Options::default() }));
    }
}

#[test]
fn a_long_list_needs_no_deep_stack() {
    let run = || {
        each_crew(|vm| {
            vm.push_list(1_000_000).unwrap();
            assert_eq!(vm.collect(Request::full()).after_bytes, 1_000_000 * PAIR_BYTES);
            assert_eq!(vm.count_pairs(0), 1_000_000);
        })
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(run).unwrap().join().unwrap();
}

#[test]
fn objects_that_many_workers_reach_at_once_are_copied_once() {
    const SHARED: usize = 5_000;
    const LENGTH: usize = 200_000;
    each_crew(|vm| {
        vm.push_new(REFS, LENGTH).unwrap();
        for round in 0..4 {
            for id in 0..SHARED {
                let object = vm.allocate(WORDS, 1 + (id + round) % 200).unwrap();
                // SAFETY: the array is a root, and the object is new.
                unsafe {
                    object.element(0).store(id as u64, Relaxed);
                    (id..LENGTH)
                        .step_by(SHARED)
                        .for_each(|at| vm.top().set_ref_element(at, Some(object), vm.mutator()));
                }
            }
            vm.collect(if round % 2 == 0 { Request::young() } else { Request::full() });
            for at in 0..LENGTH {
                // SAFETY: the array is a root, and holds only arrays of words.
                unsafe {
                    let object = vm.top().ref_element(at);
                    assert_eq!(object, vm.top().ref_element(at % SHARED));
                    assert_eq!(object.unwrap().element(0).load(Relaxed), (at % SHARED) as u64);
                }
            }
        }
    });
}

#[test]
fn holes_of_every_size_are_closed() {
    each_crew(|vm| {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut depths = Vec::new();
        for _ in 0..6 {
            for _ in 0..60 {
                depths.push(rng.u32(..12));
                vm.push_tree(*depths.last().unwrap());
            }
            vm.collect(Request::full());
            for _ in 0..rng.usize(1..40) {
                let dropped = rng.usize(..depths.len());
                depths.remove(dropped);
                vm.world.stack.remove(dropped);
            }
            let sizes: Vec<usize> = depths.iter().map(|depth| (2 << depth) - 1).collect();
            assert_eq!(vm.collect(Request::full()).after_bytes, sizes.iter().sum::<usize>() * PAIR_BYTES);
            assert_eq!((0..sizes.len()).map(|root| vm.count_pairs(root)).collect::<Vec<_>>(), sizes);
        }
    });
}

#[test]
fn helpers_join_a_long_collection_and_not_a_short_one() {
    let mut vm = Vm::new(Options { workers: Some(2), ..Options::default() });
    vm.push_tree(8);
    assert_eq!(vm.collect(Request::full()).workers, 1);
    vm.push_tree(17);
    // Nobody waits for a helper, so on a busy machine it may miss any one collection.
    assert!((0..1_000).any(|_| vm.collect(Request::full()).workers == 2));
}

#[test]
fn the_census_counts_every_space() {
    let mut vm = Vm::new(Options::default());
    vm.push_list(10).unwrap();
    vm.collect(Request::full());
    vm.push_list(20).unwrap();
    vm.collect(Request::young());
    vm.push_list(30).unwrap();
    vm.push_new(BYTES, MIB / 4).unwrap();
    let expected = [
        Census { layout: BYTES, objects: 1, bytes: MIB / 4 + 16 },
        Census { layout: PAIR, objects: 60, bytes: 60 * PAIR_BYTES },
    ];
    // SAFETY: there is no other thread.
    assert_eq!(unsafe { vm.heap.census(&mut vm.world) }, expected);
}
