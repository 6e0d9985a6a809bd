//! The sync word of an object's header: its lock and its identity hash.
//!
//! | low bits | the rest  | meaning                                           | who changes it                              |
//! |----------|-----------|---------------------------------------------------|---------------------------------------------|
//! | 00       | 0         | never locked or hashed                            | any thread, by compare-and-swap             |
//! | 01       | a token   | biased; held while on that thread's lock stack    | its thread, or a handshake with it          |
//! | 01       | a token   | that no thread has now: as good as never locked   | any thread, by compare-and-swap             |
//! | 10       | a hash    | hashed, and not held                              | any thread, by compare-and-swap             |
//! | 11       | an index  | see that [`Monitor`]                              | a stop, once the monitor is idle            |
//!
//! A revocation gives the owner a new token, which frees all its other idle biases too. So handing a million objects
//! to another thread costs one handshake, with no epochs in the header.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxHashMap, FxHashSet};
use stillpoint_heap::ObjRef;
use stillpoint_interp::Thrown;
use stillpoint_lang::mir::LayoutId;
use stillpoint_runtime::{ThreadHandle, World};

use super::context::{Cx, Local, Rooted, Waiting};
use super::monitor::Monitor;
use crate::Event;

const TAG_BITS: u32 = 2;
const TAG: u32 = (1 << TAG_BITS) - 1;
const BIASED: u32 = 1;
const HASHED: u32 = 2;
const INFLATED: u32 = 3;
/// A thread's bias until it first takes a lock, and once the tokens have run out. No object has this sync word.
pub const NO_BIAS: u32 = 1 << TAG_BITS;
/// After this many revocations, the locks of a type are no longer biased.
const REVOCATIONS_FOR_A_TYPE: u8 = 8;
/// Locking allocates nothing, so no collection need come to deflate monitors. This many idle ones cause a stop that does.
const SPARE_MONITORS: usize = 4096;

#[derive(Default)]
struct Biases {
    owners: FxHashMap<u32, ThreadHandle<Local>>,
    last_token: u32,
}

#[derive(Default)]
struct Pool {
    in_use: Vec<u32>,
    free: Vec<u32>,
    /// How many the last deflation left in use.
    busy: usize,
}

impl Pool {
    fn is_crowded(&self) -> bool {
        self.in_use.len() >= SPARE_MONITORS + 2 * self.busy
    }
}

#[derive(Default)]
pub struct Locks {
    biases: RwLock<Biases>,
    /// Read without a lock, and never shorter.
    monitors: boxcar::Vec<Monitor>,
    pool: Mutex<Pool>,
}

impl Locks {
    pub fn monitor(&self, index: u32) -> &Monitor {
        &self.monitors[index as usize]
    }

    /// Gives `thread` a new bias in place of `old`.
    fn renew_bias(&self, old: u32, thread: &ThreadHandle<Local>) -> u32 {
        let mut biases = self.biases.write();
        biases.owners.remove(&old);
        if biases.last_token == u32::MAX >> TAG_BITS {
            return NO_BIAS;
        }
        biases.last_token += 1;
        let bias = biases.last_token << TAG_BITS | BIASED;
        biases.owners.insert(bias, thread.clone());
        bias
    }

    /// Replaces the sync word `seen` with a monitor that `owner` holds `count` times, unless the word has changed.
    ///
    /// # Safety
    /// `object` is not stale.
    unsafe fn inflate(&self, object: ObjRef, seen: u32, owner: u64, count: usize) {
        let mut pool = self.pool.lock();
        let index = pool.free.pop().unwrap_or_else(|| self.monitors.push(Monitor::default()) as u32);
        self.monitor(index).reset(object.address(), if seen & TAG == HASHED { seen } else { 0 }, owner, count);
        // SAFETY: the caller's contract.
        let swapped =
            unsafe { object.sync_word() }.compare_exchange(seen, index << TAG_BITS | INFLATED, AcqRel, Relaxed);
        if swapped.is_ok() { pool.in_use.push(index) } else { pool.free.push(index) }
    }

    /// Takes their monitors from objects that nobody holds or awaits, so that those objects can die.
    pub fn deflate_idle(&self, world: &mut World<Local>) {
        let Pool { in_use, free, busy } = &mut *self.pool.lock();
        if in_use.is_empty() {
            return;
        }
        let awaited = world.threads().filter_map(|mut thread| match thread.local().waiting {
            Waiting::Lock(index) | Waiting::Condition(index) => Some(index),
            _ => None,
        });
        let awaited: FxHashSet<u32> = awaited.collect();
        for index in
            in_use.extract_if(.., |&mut index| self.monitor(index).owner().is_none() && !awaited.contains(&index))
        {
            let monitor = self.monitor(index);
            let object = ObjRef::from_address(monitor.object.load(Relaxed)).expect("a monitor in use has an object");
            // SAFETY: the monitor is the object's root, and the world is stopped.
            unsafe { object.sync_word() }.store(monitor.displaced.load(Relaxed), Relaxed);
            free.push(index);
        }
        *busy = in_use.len();
    }

    pub fn roots(&self, visit: &mut dyn FnMut(*mut usize)) {
        self.pool.lock().in_use.iter().for_each(|&index| visit(self.monitor(index).object.as_ptr()));
    }
}

/// An object's sync word, once it is no longer biased to another thread.
#[derive(Clone, Copy)]
enum Sync {
    /// Neither held nor hashed, with this word.
    Unused(u32),
    Ours,
    Hashed(u32),
    Inflated(u32),
}

impl Cx<'_> {
    /// Takes the object's lock, and pushes it on the lock stack.
    #[inline]
    pub fn lock(&mut self, object: ObjRef) -> Result<(), Thrown> {
        // SAFETY: the caller has just read the reference.
        let word = unsafe { object.sync_word() }.load(Acquire);
        let is_taken = word == self.local().data.bias
            || word & TAG == INFLATED && self.vm.locks.monitor(word >> TAG_BITS).try_enter(self.thread.id());
        let object = if is_taken { object } else { self.scope(|cx| cx.lock_slowly(object))? };
        self.push_lock(object);
        Ok(())
    }

    fn lock_slowly(&mut self, object: ObjRef) -> Result<ObjRef, Thrown> {
        let (root, vm) = (self.root(object), self.vm);
        loop {
            match self.settle(root) {
                Sync::Ours => break,
                Sync::Unused(seen) if self.may_bias(root) => {
                    _ = self.sync_word(root).compare_exchange(seen, self.local_ref().data.bias, Acquire, Relaxed);
                }
                Sync::Unused(seen) | Sync::Hashed(seen) => self.inflate(root, seen, 0),
                Sync::Inflated(index) => {
                    let monitor = vm.locks.monitor(index);
                    if !monitor.try_enter(self.thread.id()) {
                        self.enter_contended(monitor, index)?;
                    }
                    break;
                }
            }
        }
        Ok(self.get(root))
    }

    fn push_lock(&mut self, object: ObjRef) {
        let local = self.local();
        if local.data.lock_top == local.data.lock_limit {
            let held = local.locks.len();
            local.locks = local.held_locks().iter().copied().chain(std::iter::repeat_n(0, held)).collect();
            let range = local.locks.as_mut_ptr_range();
            (local.data.lock_top, local.data.lock_limit) = (range.start.wrapping_add(held), range.end);
        }
        // SAFETY: `lock_top` is below `lock_limit`, inside `locks`.
        unsafe { local.data.lock_top.write(object.address()) };
        local.data.lock_top = local.data.lock_top.wrapping_add(1);
    }

    /// Releases the lock that was taken last. No safepoint.
    pub fn unlock(&mut self) {
        let local = self.local();
        let object = local.held_locks().last().copied().and_then(ObjRef::from_address).expect("a lock is held");
        local.data.lock_top = local.data.lock_top.wrapping_sub(1);
        self.release(object);
    }

    /// Releases the lock of an object that has just been popped. No safepoint.
    #[inline]
    pub fn release(&mut self, object: ObjRef) {
        // SAFETY: the lock stack is a root.
        let word = unsafe { object.sync_word() }.load(Acquire);
        if word & TAG == INFLATED {
            self.vm.locks.monitor(word >> TAG_BITS).exit(self.thread.id());
        }
    }

    /// Waits for a notification on an object whose lock this thread holds.
    pub fn wait(&mut self, object: Rooted, condition: usize) -> Result<(), Thrown> {
        let (index, vm) = (self.monitor_of(object), self.vm);
        self.wait_on(vm.locks.monitor(index), index, condition)
    }

    /// Notifies those that wait on an object whose lock this thread holds. Without a monitor there are none.
    pub fn notify(&mut self, object: Rooted, condition: usize, all: bool) {
        if let Sync::Inflated(index) = self.settle(object) {
            self.vm.locks.monitor(index).notify(condition, all);
        }
    }

    /// A number that stays the same however the object moves or changes.
    pub fn identity_hash(&mut self, object: Rooted) -> u32 {
        let new_hash = || fastrand::u32(..) << TAG_BITS | HASHED;
        loop {
            match self.settle(object) {
                Sync::Hashed(word) => return word >> TAG_BITS,
                Sync::Unused(seen) => _ = self.sync_word(object).compare_exchange(seen, new_hash(), Relaxed, Relaxed),
                Sync::Ours | Sync::Inflated(_) => {
                    let index = self.monitor_of(object);
                    let displaced = &self.vm.locks.monitor(index).displaced;
                    _ = displaced.compare_exchange(0, new_hash(), Relaxed, Relaxed);
                    return displaced.load(Relaxed) >> TAG_BITS;
                }
            }
        }
    }

    fn monitor_of(&mut self, object: Rooted) -> u32 {
        loop {
            let (seen, count) = match self.settle(object) {
                Sync::Inflated(index) => return index,
                Sync::Unused(seen) | Sync::Hashed(seen) => (seen, 0),
                Sync::Ours => (self.local().data.bias, times_held(self.get(object), self.local())),
            };
            self.inflate(object, seen, count);
        }
    }

    /// Tries to give the object a monitor that this thread holds `count` times. The caller then looks again.
    fn inflate(&mut self, object: Rooted, seen: u32, count: usize) {
        let locks = &self.vm.locks;
        let is_crowded = || locks.pool.lock().is_crowded();
        if is_crowded() {
            self.vm.runtime.stop_the_world_if("deflate-monitors", is_crowded, |world| locks.deflate_idle(world));
        } else {
            // SAFETY: it is rooted.
            unsafe { locks.inflate(self.get(object), seen, self.thread.id(), count) };
        }
    }

    fn sync_word(&self, object: Rooted) -> &AtomicU32 {
        // SAFETY: it is rooted, and cannot move during this borrow.
        unsafe { self.get(object).sync_word() }
    }

    fn layout_of(&self, object: Rooted) -> LayoutId {
        // SAFETY: it is rooted.
        LayoutId::from_raw(unsafe { self.get(object).layout() })
    }

    /// No safepoint.
    fn may_bias(&mut self, object: Rooted) -> bool {
        if self.version().revocations[self.layout_of(object)].load(Relaxed) >= REVOCATIONS_FOR_A_TYPE {
            return false;
        }
        if self.local().data.bias == NO_BIAS {
            self.local().data.bias = self.vm.locks.renew_bias(NO_BIAS, &self.thread.handle());
        }
        self.local().data.bias != NO_BIAS
    }

    /// For a thread that is about to detach, and holds no lock. No safepoint.
    pub(super) fn give_up_bias(&mut self) {
        let bias = std::mem::replace(&mut self.local().data.bias, NO_BIAS);
        if bias != NO_BIAS {
            self.vm.locks.biases.write().owners.remove(&bias);
        }
    }

    /// Reads the sync word, first revoking another thread's bias. The answer holds until the next safepoint.
    fn settle(&mut self, object: Rooted) -> Sync {
        loop {
            let word = self.sync_word(object).load(Acquire);
            match word & TAG {
                HASHED => return Sync::Hashed(word),
                INFLATED => return Sync::Inflated(word >> TAG_BITS),
                BIASED if word == self.local().data.bias => return Sync::Ours,
                BIASED => {}
                _ => return Sync::Unused(word),
            }
            // The lock on the table orders this thread after the token's last use.
            let owner = self.vm.locks.biases.read().owners.get(&word).cloned();
            match owner {
                Some(owner) => self.revoke(object, word, &owner),
                None => return Sync::Unused(word),
            }
        }
    }

    fn revoke(&mut self, object: Rooted, bias: u32, owner: &ThreadHandle<Local>) {
        let locks = &self.vm.locks;
        let revoked = self.vm.runtime.handshake("revoke-bias", owner, |thread| {
            let handle = thread.handle();
            let local = thread.local();
            if local.data.bias != bias {
                return false;
            }
            // What it holds gets a monitor before the token is given up, or another thread would take it for unused.
            let mut held = FxHashMap::<usize, usize>::default();
            local.held_locks().iter().for_each(|&address| *held.entry(address).or_default() += 1);
            for (object, count) in
                held.into_iter().filter_map(|(address, count)| Some((ObjRef::from_address(address)?, count)))
            {
                // SAFETY: the lock stack is a root, and no collection runs during a handshake.
                unsafe { locks.inflate(object, bias, handle.id(), count) };
            }
            local.data.bias = locks.renew_bias(bias, handle);
            true
        });
        if revoked == Ok(true) {
            let layout = self.layout_of(object);
            let before =
                self.version().revocations[layout].fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
            let type_name: Arc<str> = self.program().layouts[layout].name.clone();
            let type_unbiased = before == Ok(REVOCATIONS_FOR_A_TYPE - 1);
            self.emit(|| Event::BiasRevoked { type_name, from: owner.name().into(), type_unbiased });
        }
    }
}

fn times_held(object: ObjRef, local: &mut Local) -> usize {
    local.held_locks().iter().filter(|&&held| held == object.address()).count()
}
