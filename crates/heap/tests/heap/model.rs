//! Random programs run on the heap and on a plain graph, which must stay equal.
//!
//! Each object carries its node's number in its sync word, so a lost sync word fails too.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use stillpoint_heap::{Cause, Element, Kind, Layout, Mutator, ObjRef, Options, Request, Stress};

use crate::mock::{BYTES, MIB, PAIR, REFS, Vm, WORDS};

const ROOTS: usize = 24;
const THREADS: usize = 3;
/// References to nodes are their numbers, which start at 1.
const NULL: u64 = 0;

struct Node {
    layout: u32,
    /// Its fields or elements.
    values: Vec<u64>,
}

struct Model {
    vm: Vm,
    rng: Rng,
    layouts: Vec<Layout>,
    nodes: Vec<Node>,
    roots: [u64; ROOTS],
    weak: Vec<u64>,
    immortal: (u64, ObjRef),
}

// The unsafe blocks below use only objects reached from `vm.world.stack` since the last allocation, and only the
// fields and elements that their nodes have.
impl Model {
    fn new(seed: u64, options: Options) -> Self {
        let mut vm = Vm::new(options);
        vm.world.stack = vec![0; ROOTS];
        vm.world.mutators.resize_with(THREADS, Mutator::default);
        let mut layouts = [Element::Byte, Element::Word, Element::Ref].map(Layout::Array).to_vec();
        layouts.push(Layout::Record(vec![true, true]));
        let immortal = vm.heap.immortal(BYTES, b"for ever");
        // SAFETY: immortal objects are never stale.
        unsafe { immortal.sync_word() }.store(1, Relaxed);
        let text = Node { layout: BYTES, values: b"for ever".map(u64::from).to_vec() };
        let nodes = vec![Node { layout: PAIR, values: Vec::new() }, text];
        let rng = Rng::with_seed(seed);
        Self { vm, rng, layouts, nodes, roots: [NULL; ROOTS], weak: Vec::new(), immortal: (1, immortal) }
    }

    fn is_ref(&self, node: u64, index: usize) -> bool {
        match &self.layouts[self.nodes[node as usize].layout as usize] {
            Layout::Record(is_ref) => is_ref[index],
            Layout::Array(element) => *element == Element::Ref,
        }
    }

    fn read(&self, (node, object): (u64, ObjRef), index: usize) -> u64 {
        // SAFETY: see above.
        unsafe {
            match self.nodes[node as usize].layout {
                BYTES => object.byte(index).load(Relaxed).into(),
                WORDS | REFS => object.element(index).load(Relaxed),
                _ => object.field(index).load(Relaxed),
            }
        }
    }

    /// A random reachable object, a few steps from a root.
    fn pick(&mut self) -> Option<(u64, ObjRef)> {
        let root = self.rng.usize(..ROOTS);
        let mut at = (self.roots[root], ObjRef::from_address(self.vm.world.stack[root])?);
        for _ in 0..self.rng.usize(..6) {
            let values = &self.nodes[at.0 as usize].values;
            let Some(index) = self.rng.choice(0..values.len()) else { break };
            if self.is_ref(at.0, index) && values[index] != NULL {
                at = (values[index], ObjRef::from_address(self.read(at, index) as usize).unwrap());
            }
        }
        Some(at)
    }

    fn define_layout(&mut self) {
        let fields = match self.rng.usize(..16) {
            0 => 4090 + self.rng.usize(..10),
            1..4 => 60 + self.rng.usize(..10),
            _ => self.rng.usize(..10),
        };
        let layout = Layout::Record((0..fields).map(|_| self.rng.bool()).collect());
        self.vm.heap.define_layout(self.layouts.len() as u32, &layout);
        self.layouts.push(layout);
    }

    fn allocate(&mut self) -> (u64, ObjRef) {
        let layout = if self.rng.bool() { PAIR } else { self.rng.u32(..self.layouts.len() as u32) };
        let length = match (&self.layouts[layout as usize], self.rng.usize(..40)) {
            (Layout::Record(is_ref), _) => is_ref.len(),
            (Layout::Array(Element::Byte), 0) => 32_740 + self.rng.usize(..30),
            (Layout::Array(_), 0) => 4090 + self.rng.usize(..8),
            (Layout::Array(_), 1) => self.rng.usize(..9000),
            (Layout::Array(_), _) => self.rng.usize(..40),
        };
        let object = self.vm.allocate(layout, length).unwrap_or_else(|_| {
            let (used, max) = (self.vm.heap.used_bytes(), self.vm.heap.max_bytes());
            assert!(used > max / 8 * 7, "out of memory with {used} of {max} bytes in use");
            self.compare();
            self.roots.fill(NULL);
            self.vm.world.stack.fill(0);
            self.vm.allocate(layout, length).unwrap()
        });
        let node = self.nodes.len() as u64;
        self.nodes.push(Node { layout, values: vec![0; length] });
        // SAFETY: see above.
        assert_eq!(unsafe { object.sync_word() }.swap(node as u32, Relaxed), 0);
        (node, object)
    }

    /// Stores `value` at a random place in `target`, or a random number if that place is not for references.
    fn store(&mut self, (node, object): (u64, ObjRef), value: Option<(u64, ObjRef)>) {
        let Some(index) = self.rng.choice(0..self.nodes[node as usize].values.len()) else { return };
        let (layout, is_ref) = (self.nodes[node as usize].layout, self.is_ref(node, index));
        let (value_node, value) = value.map_or((NULL, None), |(node, object)| (node, Some(object)));
        // A number that looks like an address must be left alone.
        let number = if layout == BYTES { self.rng.u64(..256) } else { value.map_or(7, ObjRef::address) as u64 };
        // SAFETY: see above.
        unsafe {
            match layout {
                BYTES if node == self.immortal.0 => return,
                BYTES => object.byte(index).store(number as u8, Relaxed),
                WORDS => object.element(index).store(number, Relaxed),
                REFS => object.set_ref_element(index, value, self.vm.mutator()),
                _ if is_ref => object.set_ref_field(index, value, self.vm.mutator()),
                _ => object.field(index).store(number, Relaxed),
            }
        }
        self.nodes[node as usize].values[index] = if is_ref { value_node } else { number };
    }

    fn copy_range(&mut self) {
        let (Some(to), Some(from)) = (self.pick(), self.pick()) else { return };
        let is_array = |node: u64| self.nodes[node as usize].layout == REFS;
        let from = if is_array(from.0) { from } else { to };
        if !is_array(to.0) {
            return;
        }
        let (to_length, from_length) =
            (self.nodes[to.0 as usize].values.len(), self.nodes[from.0 as usize].values.len());
        let count = self.rng.usize(..=to_length.min(from_length));
        let (at, start) = (self.rng.usize(..=to_length - count), self.rng.usize(..=from_length - count));
        // SAFETY: see above.
        unsafe { to.1.copy_refs(at, from.1, start, count, self.vm.mutator()) };
        let values = self.nodes[from.0 as usize].values[start..start + count].to_vec();
        self.nodes[to.0 as usize].values[at..at + count].copy_from_slice(&values);
    }

    fn set_root(&mut self, value: Option<(u64, ObjRef)>) {
        let root = self.rng.usize(..ROOTS);
        (self.roots[root], self.vm.world.stack[root]) =
            value.map_or((NULL, 0), |(node, object)| (node, object.address()));
    }

    fn step(&mut self) {
        self.vm.thread = self.rng.usize(..THREADS);
        match self.rng.usize(..1000) {
            0..600 => {
                let new = self.allocate();
                for _ in 0..self.rng.usize(..4) {
                    let value = self.pick();
                    self.store(new, value);
                }
                match self.pick() {
                    Some(holder) if self.rng.usize(..30) > 0 => self.store(holder, Some(new)),
                    _ => self.set_root(Some(new)),
                }
            }
            600..900 => {
                let value = if self.rng.usize(..20) == 0 { Some(self.immortal) } else { self.pick() };
                self.pick().into_iter().for_each(|holder| self.store(holder, value));
            }
            900..970 => self.copy_range(),
            970..985 => {
                let (node, object) = self.pick().unwrap_or(self.immortal);
                self.weak.push(node);
                self.vm.world.weak.push(Some(object));
            }
            // SAFETY: every collection has been shown the mutator.
            985..990 => unsafe { self.vm.heap.retire(&mut self.vm.world.mutators[self.vm.thread]) },
            990..992 => self.define_layout(),
            992..994 => {
                let value = self.pick().filter(|_| self.rng.bool());
                self.set_root(value);
            }
            994..999 => self.vm.churn(self.rng.usize(..2000)),
            _ => _ = self.vm.collect(if self.rng.usize(..4) == 0 { Request::full() } else { Request::young() }),
        }
    }

    /// Compares everything reachable, and returns where each such node is.
    fn compare(&self) -> HashMap<u64, ObjRef> {
        let mut found = HashMap::new();
        let mut pending: Vec<_> = self.roots.into_iter().zip(self.vm.world.stack.iter().copied()).collect();
        while let Some((node, address)) = pending.pop() {
            assert_eq!(node == NULL, address == 0);
            let Some(object) = ObjRef::from_address(address) else { continue };
            if let Some(earlier) = found.insert(node, object) {
                assert_eq!(earlier, object, "node {node} has two copies");
                continue;
            }
            let Node { layout, values } = &self.nodes[node as usize];
            // SAFETY: see above.
            unsafe {
                assert_eq!((object.layout(), u64::from(object.sync_word().load(Relaxed))), (*layout, node));
                assert!(*layout > REFS || object.length() == values.len());
            }
            for (index, &expected) in values.iter().enumerate() {
                let actual = self.read((node, object), index);
                if self.is_ref(node, index) {
                    pending.push((expected, actual as usize));
                } else {
                    assert_eq!(actual, expected, "word {index} of node {node}");
                }
            }
        }
        for (node, weak) in self.weak.iter().zip(&self.vm.world.weak) {
            assert!(found.get(node).is_none_or(|object| Some(*object) == *weak), "the weak reference to node {node}");
        }
        found
    }

    /// Runs, then checks that a full collection leaves exactly what is reachable.
    fn run(mut self, steps: usize) -> Vm {
        for _ in 0..4 {
            (0..steps / 4).for_each(|_| self.step());
            self.compare();
        }
        self.vm.collect(Request::full());
        let mut found = self.compare();
        found.insert(self.immortal.0, self.immortal.1);
        for (node, weak) in self.weak.iter().zip(&self.vm.world.weak) {
            assert_eq!(*weak, found.get(node).copied());
        }
        // SAFETY: there is no other thread.
        let census = unsafe { self.vm.heap.census(&mut self.vm.world) };
        assert_eq!(census.iter().map(|row| row.objects).sum::<usize>(), found.len() - 1);
        self.vm
    }
}

/// `HEAP_SEEDS=1000` makes a longer search.
fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("HEAP_SEEDS").map_or(default, |count| count.parse().unwrap())
}

fn options(stress: Stress) -> Options {
    Options { stress, verify: true, workers: Some(3), ..Options::default() }
}

#[test]
fn the_graph_survives_the_ordinary_policy() {
    for seed in seeds(3) {
        let vm = Model::new(seed, options(Stress::Off)).run(20_000);
        assert!(vm.reports.iter().any(|report| report.kind == Kind::Young && report.promoted_bytes > 0));
    }
}

#[test]
fn the_graph_survives_a_tight_limit() {
    for seed in seeds(2) {
        Model::new(seed, Options { max_bytes: Some(2 * MIB), ..options(Stress::Off) }).run(20_000);
    }
}

#[test]
fn the_graph_survives_random_collections() {
    let reports: Vec<_> =
        seeds(8).flat_map(|seed| Model::new(seed, options(Stress::Random { seed })).run(6_000).reports).collect();
    for kind in [Kind::Young, Kind::Full] {
        assert!(reports.iter().filter(|report| (report.kind, report.cause) == (kind, Cause::Stress)).count() > 20);
    }
}

#[test]
fn the_graph_survives_a_move_at_every_allocation() {
    for seed in seeds(2) {
        Model::new(seed, options(Stress::Always)).run(1_000);
    }
}
