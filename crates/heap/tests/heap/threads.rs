//! Real threads allocate at once. A reader-writer lock stands in for safepoints.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use stillpoint_heap::{Heap, Layout, Mutator, ObjRef, Options, Roots, Shortage, Stress};

use crate::mock::{BYTES, MIB, PAIR, REFS, World, define_layouts};

const THREADS: usize = 6;

struct Shared {
    heap: Heap,
    /// A running thread holds it for reading.
    running: RwLock<()>,
    worlds: [Mutex<World>; THREADS],
}

impl Roots for &Shared {
    fn mutators(&mut self, visit: &mut dyn FnMut(&mut Mutator)) {
        self.worlds.iter().for_each(|world| world.lock().mutators(visit));
    }

    fn strong(&mut self, visit: &mut dyn FnMut(*mut usize)) {
        self.worlds.iter().for_each(|world| world.lock().strong(visit));
    }
}

struct Thread<'a> {
    shared: &'a Shared,
    world: &'a Mutex<World>,
    running: RwLockReadGuard<'a, ()>,
}

impl Thread<'_> {
    fn allocate(&mut self, layout: u32, length: usize) -> ObjRef {
        let (mut shared, world) = (self.shared, self.world);
        let heap = &shared.heap;
        let mut result = heap.allocate(&mut world.lock().mutators[0], layout, length);
        loop {
            result = match result {
                Ok(object) => return object,
                Err(Shortage::OutOfMemory) => panic!("a false out-of-memory"),
                Err(Shortage::Large(order)) => {
                    let block = RwLockReadGuard::unlocked(&mut self.running, || order.prepare());
                    heap.adopt(&mut world.lock().mutators[0], block)
                }
                Err(Shortage::Collect(request)) => {
                    RwLockReadGuard::unlocked(&mut self.running, || {
                        let _stopped = shared.running.write();
                        // SAFETY: no thread runs, and each keeps its references in its world.
                        unsafe { heap.collect(request, &mut shared) };
                    });
                    heap.allocate(&mut world.lock().mutators[0], layout, length)
                }
            }
        }
    }

    /// Keeps replacing the strings in a table of its own, and checks each one that it replaces.
    fn work(&mut self, seed: u64, steps: usize) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let table = self.allocate(REFS, if seed.is_multiple_of(2) { 16 } else { 5_000 });
        self.world.lock().stack.push(table.address());
        let mut expected = [None; 16];
        for _ in 0..steps {
            let (index, letter) = (rng.usize(..16), rng.u8(..));
            let length = if rng.usize(..50) == 0 { 40_000 } else { rng.usize(..500) };
            let text = self.allocate(BYTES, length);
            let world = &mut *self.world.lock();
            let table = ObjRef::from_address(world.stack[0]).unwrap();
            // SAFETY: the text is new, the table is a root, and no collection runs while this thread does.
            unsafe {
                text.bytes_mut().fill(letter);
                let replaced = table.ref_element(index).map(|text| text.bytes().to_vec());
                assert_eq!(
                    replaced,
                    expected[index].replace((letter, length)).map(|(letter, length)| vec![letter; length])
                );
                table.set_ref_element(index, Some(text), &mut world.mutators[0]);
            }
        }
        // SAFETY: this thread is running, so no collection is.
        unsafe { self.shared.heap.retire(&mut self.world.lock().mutators[0]) };
    }
}

fn run(options: Options, steps: usize) {
    let heap = Heap::new(Options { verify: true, ..options }).unwrap();
    define_layouts(&heap);
    let worlds = [(); THREADS].map(|()| Mutex::new(World { mutators: vec![Mutator::default()], ..World::default() }));
    let shared = &Shared { heap, running: RwLock::new(()), worlds };
    std::thread::scope(|scope| {
        for (seed, world) in (0..).zip(&shared.worlds) {
            scope.spawn(move || Thread { shared, world, running: shared.running.read() }.work(seed, steps));
        }
        // These need no safepoint.
        for id in PAIR + 1..600 {
            shared.heap.define_layout(id, &Layout::Record(vec![false]));
            let object = shared.heap.immortal(id, &u64::from(id).to_le_bytes());
            // SAFETY: immortal objects are never stale.
            assert_eq!(unsafe { (object.layout(), object.field(0).load(Relaxed)) }, (id, id.into()));
        }
    });
    assert!(shared.heap.collections() > 10);
}

#[test]
fn threads_that_compete_for_a_small_heap_all_get_memory() {
    run(Options { max_bytes: Some(4 * MIB), ..Options::default() }, 5_000);
}

#[test]
fn threads_make_progress_when_each_allocation_collects() {
    run(Options { stress: Stress::Always, ..Options::default() }, 300);
}

#[test]
fn threads_survive_random_collections() {
    run(Options { stress: Stress::Random { seed: 3 }, ..Options::default() }, 3_000);
}
