//! References that belong to no thread, and the Rust values that objects own.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use slab::Slab;
use stillpoint_heap::ObjRef;
use stillpoint_interp::Thrown;
use stillpoint_lang::mir::LayoutId;

use super::context::Cx;
use super::guests::Process;

/// The collector holds the lock for a whole collection.
#[derive(Default)]
pub struct RootTable(pub(super) Mutex<Slab<usize>>, Process);

/// Keeps an object alive. Any thread may drop it, also after the engine has gone.
pub struct GlobalRoot {
    table: Arc<RootTable>,
    key: usize,
}

impl GlobalRoot {
    pub fn new(cx: &Cx, object: ObjRef) -> Self {
        Self { table: cx.vm.roots.clone(), key: cx.vm.roots.0.lock().insert(object.address()) }
    }

    /// `None` where it belongs to another engine.
    pub fn get(&self, cx: &Cx) -> Option<ObjRef> {
        ObjRef::from_address(Arc::ptr_eq(&self.table, &cx.vm.roots).then(|| self.table.0.lock()[self.key])?)
    }
}

impl Drop for GlobalRoot {
    fn drop(&mut self) {
        if self.table.1.is_current() {
            self.table.0.lock().remove(self.key);
        }
    }
}

pub type Resource = Arc<dyn Any + Send + Sync>;

/// Each value, with a weak reference to the object whose one field is its key.
#[derive(Default)]
pub struct Resources(Mutex<Slab<(ObjRef, Resource)>>);

impl Resources {
    /// Follows the objects that moved, and takes the values of those that died, to be dropped after the stop.
    pub(super) fn sweep(&self, update: &mut dyn FnMut(ObjRef) -> Option<ObjRef>, dead: &mut Vec<Resource>) {
        self.0.lock().retain(|_, (object, value)| match update(*object) {
            Some(moved) => {
                *object = moved;
                true
            }
            None => {
                dead.push(value.clone());
                false
            }
        });
    }
}

impl Cx<'_> {
    /// An object that owns `value`. `layout` is a record of one `Int`.
    pub fn new_resource(&mut self, layout: LayoutId, value: Resource) -> Result<ObjRef, Thrown> {
        let object = self.allocate(layout, 0)?;
        let key = self.vm.resources.0.lock().insert((object, value));
        // SAFETY: it was just allocated, with one field.
        unsafe { object.field(0) }.store(key as u64, Relaxed);
        Ok(object)
    }

    /// # Safety
    /// `object` is not stale, and was made by [`Self::new_resource`].
    pub unsafe fn resource(&self, object: ObjRef) -> Resource {
        // SAFETY: the caller's contract.
        let key = unsafe { object.field(0) }.load(Relaxed);
        self.vm.resources.0.lock()[key as usize].1.clone()
    }
}
