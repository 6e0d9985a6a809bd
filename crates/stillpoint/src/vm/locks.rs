//! The sync word of an object's header: its lock and its identity hash.
//!
//! | low bits | the rest  | meaning                                         | who changes it                          |
//! |----------|-----------|-------------------------------------------------|-----------------------------------------|
//! | 00       | 0         | never locked or hashed                          | any thread, by compare-and-swap         |
//! | 01       | a token   | biased; held while on that thread's lock stack  | its thread, or a handshake with it      |
//! | 01       | a token   | that no thread has now: as good as never locked | any thread, by compare-and-swap         |
//! | 010      | a hash    | shared, and free                                | any thread, to take it, with Acquire    |
//! | 011      | a hash    | shared, and held                                | its holder with Release; any to 111     |
//! | 111      | a hash    | held, and perhaps re-entered or awaited         | its holder with Release, in the engine  |
//!
//! The word names no holder and counts no entries: the lock stacks say both. So a shared lock is one compare-and-swap
//! each way, on the cache line of the data that it guards, and there are no monitors to allocate or take back.
//!
//! A revocation gives the owner a new token, which frees all its other idle biases too. So handing a million objects
//! to another thread costs one handshake, with no epochs in the header.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use stillpoint_heap::ObjRef;
use stillpoint_interp::Thrown;
use stillpoint_jit::abi::sync::{HELD, SHARED, SLOW, STATE};
use stillpoint_lang::mir::LayoutId;
use stillpoint_runtime::ThreadHandle;

use super::context::{Cx, Local, Rooted};
use crate::Event;

const TAG_BITS: u32 = 2;
const BIASED: u32 = 1;
const HASH_SHIFT: u32 = STATE.count_ones();
/// A thread's bias until it first takes a lock, and once the tokens have run out. No object has this sync word.
pub const NO_BIAS: u32 = 1 << TAG_BITS;
/// After this many revocations, the locks of a type are no longer biased.
const REVOCATIONS_FOR_A_TYPE: u8 = 8;

/// Which thread has each token.
#[derive(Default)]
pub struct Biases(RwLock<Tokens>);

#[derive(Default)]
struct Tokens {
    owners: FxHashMap<u32, ThreadHandle<Local>>,
    last: u32,
}

impl Biases {
    /// Gives `thread` a new bias in place of `old`.
    fn renew(&self, old: u32, thread: &ThreadHandle<Local>) -> u32 {
        let mut tokens = self.0.write();
        tokens.owners.remove(&old);
        if tokens.last == u32::MAX >> TAG_BITS {
            return NO_BIAS;
        }
        tokens.last += 1;
        let bias = tokens.last << TAG_BITS | BIASED;
        tokens.owners.insert(bias, thread.clone());
        bias
    }
}

/// The identity hash in a shared word. The prelude's `_hash_identity` reads it in the same way.
pub fn hash_in(word: u32) -> u32 {
    word >> HASH_SHIFT
}

/// Takes a shared lock if it is free, and leaves `held` in its low bits.
#[inline]
pub fn try_take(word: &AtomicU32, held: u32) -> bool {
    let seen = word.load(Relaxed);
    seen & STATE == SHARED && word.compare_exchange(seen, seen | held, Acquire, Relaxed).is_ok()
}

/// Makes the word shared, as held that many times, unless it is no longer `seen`.
fn share(word: &AtomicU32, seen: u32, times_held: usize) {
    let state = [SHARED, SHARED | HELD, SHARED | HELD | SLOW][times_held.min(2)];
    _ = word.compare_exchange(seen, fastrand::u32(..) << HASH_SHIFT | state, AcqRel, Relaxed);
}

/// An object's sync word, once it is no longer biased to another thread.
#[derive(Clone, Copy)]
enum Sync {
    /// Neither held nor hashed, with this word.
    Unused(u32),
    Ours,
    Shared(u32),
}

impl Cx<'_> {
    /// Takes the object's lock, and pushes it on the lock stack.
    #[inline]
    pub fn lock(&mut self, object: ObjRef) -> Result<(), Thrown> {
        // SAFETY: the caller has just read the reference.
        let word = unsafe { object.sync_word() };
        let is_taken = word.load(Relaxed) == self.local().data.bias || try_take(word, HELD);
        let object = if is_taken { object } else { self.scope(|cx| cx.lock_slowly(object))? };
        self.push_lock(object);
        Ok(())
    }

    fn lock_slowly(&mut self, object: ObjRef) -> Result<ObjRef, Thrown> {
        let root = self.root(object);
        loop {
            match self.settle(root) {
                Sync::Ours => break,
                Sync::Unused(seen) if self.may_bias(root) => {
                    _ = self.sync_word(root).compare_exchange(seen, self.local_ref().data.bias, Acquire, Relaxed);
                }
                Sync::Unused(seen) => share(self.sync_word(root), seen, 0),
                Sync::Shared(_) if try_take(self.sync_word(root), HELD) => break,
                Sync::Shared(_) => {
                    if self.holds(self.get(root)) {
                        self.sync_word(root).fetch_or(SLOW, Relaxed);
                    } else {
                        self.take_contended(root, HELD)?;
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

    /// Looks from the top, where a recursion finds its own lock at once. No safepoint.
    fn holds(&mut self, object: ObjRef) -> bool {
        self.local().held_locks().iter().rev().any(|&held| held == object.address())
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
        let word = unsafe { object.sync_word() };
        let held = word.load(Relaxed) & !SLOW;
        if held & SHARED != 0
            && word.compare_exchange(held, held & !HELD, Release, Relaxed).is_err()
            && !self.holds(object)
        {
            // SAFETY: as above.
            unsafe { self.vm.queues.release(object) };
        }
    }

    /// A number that stays the same however the object moves or changes. From here on its lock is shared.
    pub fn identity_hash(&mut self, object: Rooted) -> u32 {
        loop {
            let (seen, times_held) = match self.settle(object) {
                Sync::Shared(word) => return hash_in(word),
                Sync::Unused(seen) => (seen, 0),
                Sync::Ours => {
                    let (address, local) = (self.get(object).address(), self.local());
                    (local.data.bias, local.held_locks().iter().filter(|&&held| held == address).count())
                }
            };
            share(self.sync_word(object), seen, times_held);
        }
    }

    pub(super) fn sync_word(&self, object: Rooted) -> &AtomicU32 {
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
            self.local().data.bias = self.vm.biases.renew(NO_BIAS, &self.thread.handle());
        }
        self.local().data.bias != NO_BIAS
    }

    /// For a thread that is about to detach, and holds no lock. No safepoint.
    pub(super) fn give_up_bias(&mut self) {
        let bias = std::mem::replace(&mut self.local().data.bias, NO_BIAS);
        if bias != NO_BIAS {
            self.vm.biases.0.write().owners.remove(&bias);
        }
    }

    /// Reads the sync word, first revoking another thread's bias. The answer holds until the next safepoint.
    fn settle(&mut self, object: Rooted) -> Sync {
        loop {
            let word = self.sync_word(object).load(Acquire);
            match word {
                0 => return Sync::Unused(word),
                _ if word & SHARED != 0 => return Sync::Shared(word),
                _ if word == self.local().data.bias => return Sync::Ours,
                _ => {}
            }
            // The lock on the table orders this thread after the token's last use.
            let owner = self.vm.biases.0.read().owners.get(&word).cloned();
            match owner {
                Some(owner) => self.revoke(object, word, &owner),
                None => return Sync::Unused(word),
            }
        }
    }

    fn revoke(&mut self, object: Rooted, bias: u32, owner: &ThreadHandle<Local>) {
        let biases = &self.vm.biases;
        let revoked = self.vm.runtime.handshake("revoke-bias", owner, |thread| {
            let handle = thread.handle();
            let local = thread.local();
            if local.data.bias != bias {
                return false;
            }
            // What it holds is shared before the token is given up, or another thread would take it for unused.
            let mut held = FxHashMap::<ObjRef, usize>::default();
            for object in local.held_locks().iter().filter_map(|&address| ObjRef::from_address(address)) {
                *held.entry(object).or_default() += 1;
            }
            // SAFETY: the lock stack is a root, and no collection runs during a handshake.
            held.into_iter().for_each(|(object, times)| share(unsafe { object.sync_word() }, bias, times));
            local.data.bias = biases.renew(bias, handle);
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
