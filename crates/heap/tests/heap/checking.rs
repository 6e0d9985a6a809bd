//! Stress and verification catch the mistakes that they are for.

use std::sync::atomic::Ordering::Relaxed;

use stillpoint_heap::{Options, POISON, Request, Stress};

use crate::mock::{PAIR, REFS, Vm, WORDS};

fn verified() -> Vm {
    Vm::new(Options { verify: true, ..Options::default() })
}

#[test]
fn stress_moves_every_small_object_and_poisons_where_it_was() {
    let mut vm = Vm::new(Options { stress: Stress::Always, ..Options::default() });
    vm.push_list(300).unwrap();
    for round in 0..500 {
        vm.push_new(WORDS, round % 50).unwrap();
        let before = vm.world.stack.clone();
        let collections = vm.heap.collections();
        vm.allocate(PAIR, 0).unwrap();
        assert_eq!(vm.heap.collections(), collections + 1);
        for (&old, &new) in before.iter().zip(&vm.world.stack) {
            assert_ne!(old, new);
            // SAFETY: a heap this small keeps its mappings.
            assert_eq!(unsafe { *(old as *const [u8; 16]) }, [POISON; 16]);
        }
    }
    assert_eq!(vm.count_pairs(0), 300);
}

#[test]
#[should_panic(expected = "missed its barrier")]
fn a_store_without_its_barrier_is_found() {
    let mut vm = verified();
    vm.push_new(PAIR, 0).unwrap();
    vm.collect(Request::full());
    let young = vm.allocate(PAIR, 0).unwrap();
    // SAFETY: the field exists; the heap is meant to object.
    unsafe { vm.top().field(0) }.store(young.address() as u64, Relaxed);
    vm.collect(Request::young());
}

#[test]
#[should_panic(expected = "missed its barrier")]
fn a_store_without_its_card_is_found() {
    let mut vm = verified();
    vm.push_new(REFS, 10_000).unwrap();
    vm.collect(Request::full());
    let young = vm.allocate(PAIR, 0).unwrap();
    // SAFETY: both elements exist; the heap is meant to object.
    unsafe {
        vm.top().set_ref_element(0, Some(young), vm.mutator());
        vm.top().element(5_000).store(young.address() as u64, Relaxed);
    }
    vm.collect(Request::young());
}

#[test]
#[should_panic(expected = "which is no object")]
fn a_stale_root_is_found() {
    let mut vm = verified();
    let forgotten = vm.allocate(PAIR, 0).unwrap();
    vm.collect(Request::young());
    vm.world.stack.push(forgotten.address());
    vm.collect(Request::young());
}

#[test]
#[should_panic(expected = "which is no object")]
fn an_interior_pointer_is_found() {
    let mut vm = verified();
    vm.push_new(PAIR, 0).unwrap();
    vm.world.stack[0] += 8;
    vm.collect(Request::young());
}

#[test]
#[should_panic(expected = "logged but on no list")]
fn a_mutator_that_was_dropped_and_not_retired_is_found() {
    let mut vm = verified();
    vm.push_new(PAIR, 0).unwrap();
    vm.collect(Request::full());
    // SAFETY: the field exists; the heap is meant to object.
    unsafe { vm.top().set_ref_field(0, None, &mut Default::default()) };
    vm.collect(Request::young());
}

#[test]
#[should_panic(expected = "layout 9 was defined when the next id was 4")]
fn layout_ids_must_be_dense() {
    verified().heap.define_layout(9, &stillpoint_heap::Layout::Record(Vec::new()));
}

#[test]
#[should_panic(expected = "cannot hold references")]
fn immortal_objects_hold_no_references() {
    verified().heap.immortal(PAIR, &[]);
}
