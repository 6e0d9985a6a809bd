//! A stand-in for an embedder: a heap, some mutators that take turns on one thread, and a stack of roots.

#![allow(dead_code, reason = "each test and benchmark uses a different part")]

use std::sync::atomic::Ordering::Relaxed;

use stillpoint_heap::{Element, Heap, Layout, Mutator, ObjRef, Options, OutOfMemory, Report, Request, Roots, Shortage};

pub const BYTES: u32 = 0;
pub const WORDS: u32 = 1;
pub const REFS: u32 = 2;
/// A record of two references.
pub const PAIR: u32 = 3;
pub const PAIR_BYTES: usize = 24;

pub const MIB: usize = 1 << 20;

#[derive(Default)]
pub struct World {
    pub mutators: Vec<Mutator>,
    pub stack: Vec<usize>,
    pub weak: Vec<Option<ObjRef>>,
}

impl Roots for World {
    fn mutators(&mut self, visit: &mut dyn FnMut(&mut Mutator)) {
        self.mutators.iter_mut().for_each(visit);
    }

    fn strong(&mut self, visit: &mut dyn FnMut(*mut usize)) {
        self.stack.iter_mut().for_each(|slot| visit(slot));
        // The contract allows a slot to come twice.
        self.stack.iter_mut().take(2).for_each(|slot| visit(slot));
    }

    fn weak(&mut self, update: &mut dyn FnMut(ObjRef) -> Option<ObjRef>) {
        self.weak.iter_mut().for_each(|weak| *weak = weak.and_then(&mut *update));
    }
}

pub fn define_layouts(heap: &Heap) {
    heap.define_layout(BYTES, &Layout::Array(Element::Byte));
    heap.define_layout(WORDS, &Layout::Array(Element::Word));
    heap.define_layout(REFS, &Layout::Array(Element::Ref));
    heap.define_layout(PAIR, &Layout::Record(vec![true, true]));
}

/// References are held only on `world.stack` across an allocation, which makes the unsafe blocks here sound.
pub struct Vm {
    pub heap: Heap,
    pub world: World,
    /// Which mutator acts.
    pub thread: usize,
    pub reports: Vec<Report>,
}

impl Vm {
    pub fn new(options: Options) -> Self {
        Self::try_new(options).unwrap()
    }

    pub fn try_new(options: Options) -> Result<Self, OutOfMemory> {
        let heap = Heap::new(options)?;
        define_layouts(&heap);
        let world = World { mutators: vec![Mutator::default()], ..World::default() };
        Ok(Self { heap, world, thread: 0, reports: Vec::new() })
    }

    pub fn with_max(bytes: usize) -> Self {
        Self::new(Options { max_bytes: Some(bytes), ..Options::default() })
    }

    pub fn mutator(&mut self) -> &mut Mutator {
        &mut self.world.mutators[self.thread]
    }

    #[inline]
    pub fn allocate(&mut self, layout: u32, length: usize) -> Result<ObjRef, OutOfMemory> {
        let mut result = self.heap.allocate(&mut self.world.mutators[self.thread], layout, length);
        loop {
            result = match result {
                Ok(object) => return Ok(object),
                Err(Shortage::OutOfMemory) => return Err(OutOfMemory),
                Err(Shortage::Large(order)) => self.heap.adopt(&mut self.world.mutators[self.thread], order.prepare()),
                Err(Shortage::Collect(request)) => {
                    // SAFETY: see `Vm`.
                    self.reports.extend(unsafe { self.heap.collect(request, &mut self.world) });
                    self.heap.allocate(&mut self.world.mutators[self.thread], layout, length)
                }
            }
        }
    }

    pub fn collect(&mut self, request: Request) -> Report {
        // SAFETY: see `Vm`.
        let report = unsafe { self.heap.collect(request, &mut self.world) }.expect("explicit requests always run");
        self.reports.push(report);
        report
    }

    pub fn push_new(&mut self, layout: u32, length: usize) -> Result<(), OutOfMemory> {
        let object = self.allocate(layout, length)?;
        self.world.stack.push(object.address());
        Ok(())
    }

    pub fn pop(&mut self) -> Option<ObjRef> {
        ObjRef::from_address(self.world.stack.pop().unwrap())
    }

    pub fn root(&self, index: usize) -> ObjRef {
        ObjRef::from_address(self.world.stack[index]).unwrap()
    }

    pub fn top(&self) -> ObjRef {
        self.root(self.world.stack.len() - 1)
    }

    /// Replaces the top two roots by a pair of them.
    #[inline]
    pub fn pair(&mut self) -> Result<(), OutOfMemory> {
        let pair = self.allocate(PAIR, 0)?;
        for field in [1, 0] {
            // SAFETY: the pair is new, so it needs no barrier.
            unsafe { pair.field(field) }.store(self.world.stack.pop().unwrap() as u64, Relaxed);
        }
        self.world.stack.push(pair.address());
        Ok(())
    }

    /// Adds nodes to the front of the list on top of the stack, which stays there if memory runs out.
    pub fn extend_list(&mut self, nodes: usize) -> Result<(), OutOfMemory> {
        (0..nodes).try_for_each(|_| {
            self.world.stack.push(0);
            self.pair().inspect_err(|_| _ = self.pop())
        })
    }

    pub fn push_list(&mut self, nodes: usize) -> Result<(), OutOfMemory> {
        self.world.stack.push(0);
        self.extend_list(nodes)
    }

    /// Pushes a full tree of `2^(depth + 1) - 1` pairs.
    pub fn push_tree(&mut self, depth: u32) {
        for _ in 0..2 {
            if depth == 0 { self.world.stack.push(0) } else { self.push_tree(depth - 1) }
        }
        self.pair().unwrap();
    }

    /// Allocates `bytes` of pairs that die at once.
    pub fn churn(&mut self, bytes: usize) {
        (0..bytes / PAIR_BYTES).for_each(|_| _ = self.allocate(PAIR, 0).unwrap());
    }

    /// How many pairs the list or tree at a root has.
    pub fn count_pairs(&self, root: usize) -> usize {
        let (mut pending, mut count) = (Vec::from_iter(ObjRef::from_address(self.world.stack[root])), 0);
        while let Some(pair) = pending.pop() {
            count += 1;
            // SAFETY: the pair is reachable, and nothing is allocated meanwhile.
            pending.extend((0..2).filter_map(|field| unsafe { pair.ref_field(field) }));
        }
        count
    }
}
