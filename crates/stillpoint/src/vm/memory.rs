//! Allocation's slow path, and collection as a safepoint operation.

use slab::Slab;
use stillpoint_heap::{Kind, Mutator, ObjRef, Request, Roots, Shortage};
use stillpoint_interp::Thrown;
use stillpoint_lang::mir::LayoutId;
use stillpoint_runtime::World;

use super::Vm;
use super::context::{Cx, Local};
use super::roots::Resource;
use crate::Event;

impl<'a> Cx<'a> {
    /// A zeroed object, or `out of memory`.
    #[inline]
    pub fn allocate(&mut self, layout: LayoutId, length: usize) -> Result<ObjRef, Thrown> {
        self.try_allocate(layout, length).ok_or_else(|| self.throw_out_of_memory())
    }

    #[inline]
    pub fn try_allocate(&mut self, layout: LayoutId, length: usize) -> Option<ObjRef> {
        let heap = &self.vm.heap;
        match heap.allocate(&mut self.local().data.mutator, layout.raw(), length) {
            Ok(object) => Some(object),
            Err(shortage) => self.relieve(shortage, layout, length),
        }
    }

    #[cold]
    fn relieve(&mut self, mut shortage: Shortage<'a>, layout: LayoutId, length: usize) -> Option<ObjRef> {
        let vm = self.vm;
        loop {
            let attempt = match shortage {
                Shortage::Collect(request) => {
                    vm.collect(request);
                    self.complete_samples();
                    vm.heap.allocate(&mut self.local().data.mutator, layout.raw(), length)
                }
                Shortage::Large(order) => {
                    let block = self.safe_region(|| order.prepare());
                    vm.heap.adopt(&mut self.local().data.mutator, block)
                }
                Shortage::OutOfMemory => return None,
            };
            match attempt {
                Ok(object) => return Some(object),
                Err(again) => shortage = again,
            }
        }
    }
}

impl Vm {
    /// A full collection, from any thread.
    pub fn collect_all(&self) {
        self.collect(Request::full());
    }

    fn collect(&self, request: Request) {
        let is_needed = || !self.heap.is_answered(&request);
        let outcome = self.runtime.stop_the_world_if("gc", is_needed, |world| {
            let (report, dead) = self.with_roots(world, |roots| {
                // SAFETY: the world is stopped, and these are all of its roots and mutators.
                self.sampling.as_collection(|| unsafe { self.heap.collect(request, roots) })
            });
            let is_full = report.as_ref().is_some_and(|report| report.kind == Kind::Full);
            world.rename(if is_full { "gc-full" } else { "gc-young" });
            let has_old_code = is_full && self.code.has_old_generations();
            (report, dead, has_old_code.then(|| world.cleanup("flush-code", |world| self.take_unreachable_code(world))))
        });
        // A host's destructor or observer may block.
        if let Some((report, dead, code)) = outcome
            && (self.config.observer.is_some() || !dead.is_empty() || code.is_some())
        {
            stillpoint_runtime::safe_region(|| {
                dead.into_iter().for_each(|resource| _ = self.call_back(|| drop(resource)));
                if let Some(report) = report {
                    self.emit(|| Event::Collection(report));
                }
                self.free_code(code.unwrap_or_default());
            });
        }
    }

    /// Gives `work` the roots of the stopped world, and also returns the resources whose objects it found dead.
    pub fn with_roots<R>(
        &self,
        world: &mut World<Local>,
        work: impl FnOnce(&mut dyn Roots) -> R,
    ) -> (R, Vec<Resource>) {
        let mut roots = WorldRoots { vm: self, world, globals: &mut self.roots.0.lock(), dead: Vec::new() };
        (work(&mut roots), roots.dead)
    }
}

struct WorldRoots<'a, 'w> {
    vm: &'a Vm,
    world: &'a mut World<'w, Local>,
    globals: &'a mut Slab<usize>,
    dead: Vec<Resource>,
}

impl Roots for WorldRoots<'_, '_> {
    fn mutators(&mut self, visit: &mut dyn FnMut(&mut Mutator)) {
        self.world.threads().for_each(|mut thread| visit(&mut thread.local().data.mutator));
    }

    fn strong(&mut self, visit: &mut dyn FnMut(*mut usize)) {
        for mut thread in self.world.threads() {
            // A compiled frame's references are those in its stack map, and no others.
            thread.frames().for_each(|frame| frame.roots().for_each(&mut *visit));
            let local = thread.local();
            local.stack.roots(visit);
            visit(&raw mut local.data.error);
            local.handles.iter_mut().for_each(|slot| visit(slot));
            local.held_locks().iter_mut().for_each(|slot| visit(slot));
        }
        self.globals.iter_mut().for_each(|(_, slot)| visit(slot));
        self.vm.queues.roots(visit);
    }

    fn weak(&mut self, update: &mut dyn FnMut(ObjRef) -> Option<ObjRef>) {
        self.vm.resources.sweep(update, &mut self.dead);
    }
}
