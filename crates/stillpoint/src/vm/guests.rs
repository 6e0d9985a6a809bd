//! The host's threads, which stay attached between calls so that a call costs nanoseconds.
//!
//! Invariant: the engine owns each such attachment, and a thread keeps only its address, beside a weak reference to
//! the engine. Whichever of the two ends first frees it. A call borrows the engine, so none is under way then.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use stillpoint_interp::Thrown;

use super::Vm;
use super::context::{Attached, Cx};
use super::lease::Lease;
use crate::Error;
use crate::boundary::Failure;

/// An attachment's stack limit counts from where it was made. It is made again for a call that starts further from there
/// than the stack's size divided by this.
pub const STACK_DRIFT_DIVISOR: usize = 8;

thread_local! {
    /// The entry of `KNOWN` that was used last.
    static LAST: Cell<(*const Vm, *const Attached)> = const { Cell::new((ptr::null(), ptr::null())) };
    static KNOWN: Known = Known::default();
    static CALLBACK: Cell<*const Callback> = const { Cell::new(ptr::null()) };
}

/// An engine that is running the host's code in the middle of work of its own, and any further up the stack.
struct Callback {
    vm: *const Vm,
    outer: *const Callback,
}

/// The calling thread's attachments. The weak reference keeps an engine's address from becoming another's.
#[derive(Default)]
struct Known(RefCell<FxHashMap<*const Vm, (Weak<Vm>, *const Attached)>>);

impl Drop for Known {
    fn drop(&mut self) {
        forget_last();
        for (vm, attached) in self.0.get_mut().values() {
            if let Some(vm) = vm.upgrade().filter(|vm| vm.process.is_current()) {
                vm.guests.dismiss(*attached);
            }
        }
    }
}

fn forget_last() {
    LAST.set((ptr::null(), ptr::null()));
}

/// By address.
#[derive(Default)]
pub struct Guests(Mutex<FxHashMap<usize, Guest>>);

struct Guest(#[expect(dead_code, reason = "its thread uses it by address")] Rc<Attached>);

// SAFETY: the one count is here, and another thread only drops it, with the engine, when its own thread is in no call.
unsafe impl Send for Guest {}

impl Guests {
    fn dismiss(&self, attached: *const Attached) {
        // Detaching may wait for a stop, so the lock is released first.
        let guest = self.0.lock().remove(&(attached as usize));
        drop(guest);
    }
}

/// A call from the host, or a scope with a deadline, that is under way.
struct Visit<'a>(&'a Attached);

impl<'a> Visit<'a> {
    #[inline]
    fn begin(attached: &'a Attached) -> Self {
        attached.visits.set(attached.visits.get() + 1);
        Self(attached)
    }

    #[inline]
    fn is_outermost(&self) -> bool {
        self.0.visits.get() == 1
    }
}

impl Drop for Visit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.visits.set(self.0.visits.get() - 1);
    }
}

/// Runs its closure when dropped, also by a panic.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Vm {
    /// Runs `work` on the calling thread, as a thread of the script.
    #[inline(always)]
    pub fn visit<R>(&self, work: impl FnOnce(&mut Cx) -> Result<R, Failure>) -> Result<R, Error> {
        let visit = Visit::begin(self.attachment()?);
        let outcome = visit.0.run(
            self,
            #[inline(always)]
            |cx| {
                let begun = if cx.thread.is_armed() { cx.begin_armed(visit.is_outermost()) } else { Ok(()) };
                let outcome = match begun {
                    Ok(()) => work(cx),
                    Err(Thrown) => Err(Failure::Thrown),
                };
                outcome.map_err(|failure| cx.explain(failure, visit.is_outermost()))
            },
        );
        outcome.map_err(|error| *error)
    }

    /// Runs an observer, a writer or a destructor of the host's. The engine may be halfway through an allocation or a
    /// stop, so `work` cannot use it. A panic has nowhere to go, and its hook has reported it.
    pub fn call_back<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        let callback = Callback { vm: self, outer: CALLBACK.get() };
        CALLBACK.set(&callback);
        forget_last();
        let result = catch_unwind(AssertUnwindSafe(work)).ok();
        CALLBACK.set(callback.outer);
        result
    }

    /// Whether the calling thread may use the engine now.
    pub fn check_caller(&self) -> Result<(), Error> {
        self.process.check()?;
        // SAFETY: each is on the stack of a `call_back` that is under way on this thread.
        let at = |callback: *const Callback| unsafe { callback.as_ref() };
        if std::iter::successors(at(CALLBACK.get()), |it| at(it.outer)).any(|it| ptr::eq(it.vm, self)) {
            return Err(Error::Host("an engine's observers, writers and destructors cannot use that engine".into()));
        }
        Ok(())
    }

    /// Runs `work`, and ends the calls that it makes on this thread at `deadline`.
    pub fn with_deadline<R>(&self, deadline: Instant, work: impl FnOnce() -> R) -> Result<R, Error> {
        let outer = self.callers_lease();
        let (visit, lease) = (Visit::begin(self.attachment()?), Lease::within(outer.clone()));
        let hold = |lease: &Arc<Lease>| visit.0.run(self, |cx| cx.hold_lease(lease.clone()));
        hold(&lease);
        let _restore = Finally(|| {
            hold(&outer);
            stillpoint_runtime::safe_region(|| self.release_deadline(deadline, &lease));
        });
        stillpoint_runtime::safe_region(|| self.set_deadline(deadline, &lease))?;
        Ok(work())
    }

    /// The lease of the call that this thread is in, or else a fresh one.
    pub fn callers_lease(&self) -> Arc<Lease> {
        match self.attachment_in_use() {
            Some(attached) => attached.run(self, |cx| cx.local().lease.clone()),
            None => self.fresh_lease(),
        }
    }

    /// The calling thread's attachment, if it is in a call or is one of the script's own.
    pub fn attachment_in_use(&self) -> Option<&Attached> {
        self.known_attachment().filter(|attached| attached.visits.get() > 0)
    }

    /// Runs the body of one of the script's own threads, whose host functions may call back in.
    pub fn as_own_thread<R>(&self, attached: &Attached, work: impl FnOnce() -> R) -> R {
        self.remember(attached).expect("the thread has just started");
        let _visit = Visit::begin(attached);
        let _forget = Finally(|| self.forget());
        work()
    }

    #[inline(always)]
    fn attachment(&self) -> Result<&Attached, Error> {
        let (vm, attached) = LAST.get();
        // SAFETY: an entry for a live engine leads to an attachment that only this thread can dismiss.
        match ptr::eq(vm, self).then(|| unsafe { &*attached }) {
            Some(attached) if Self::is_near(attached) => Ok(attached),
            _ => self.find_attachment().map_err(|error| *error),
        }
    }

    #[inline(always)]
    fn is_near(attached: &Attached) -> bool {
        stack_address().wrapping_sub(attached.lowest_start) <= attached.start_range
    }

    #[cold]
    fn find_attachment(&self) -> Result<&Attached, Box<Error>> {
        self.check_caller()?;
        if let Some(attached) = self.known_attachment() {
            if attached.visits.get() > 0 || Self::is_near(attached) {
                LAST.set((self, attached));
                return Ok(attached);
            }
            self.forget();
            self.guests.dismiss(attached);
        }
        let attached = self.attach(std::thread::current().name().unwrap_or("host"), self.fresh_lease())?;
        let attached = Rc::new(attached);
        let address = Rc::as_ptr(&attached);
        self.remember(address)?;
        self.guests.0.lock().insert(address as usize, Guest(attached));
        // SAFETY: the engine now owns it, and only this thread can dismiss it.
        Ok(unsafe { &*address })
    }

    fn known_attachment(&self) -> Option<&Attached> {
        let attached = KNOWN.try_with(|known| Some(known.0.borrow().get(&ptr::from_ref(self))?.1)).ok()??;
        // SAFETY: as in `attachment`.
        Some(unsafe { &*attached })
    }

    fn remember(&self, attached: *const Attached) -> Result<(), Error> {
        let remember = |known: &Known| {
            let mut known = known.0.borrow_mut();
            if known.len() == known.capacity() {
                known.retain(|_, (vm, _)| vm.strong_count() > 0);
            }
            known.insert(self, (self.this.clone(), attached));
            LAST.set((self, attached));
        };
        KNOWN.try_with(remember).map_err(|_| Error::System("cannot call a script from a thread that is ending".into()))
    }

    fn forget(&self) {
        forget_last();
        KNOWN.with(|known| known.0.borrow_mut().remove(&ptr::from_ref(self)));
    }
}

/// Close enough to the stack pointer.
#[inline(always)]
pub fn stack_address() -> usize {
    let marker = std::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr() as usize
}

impl Cx<'_> {
    /// A halt that came before the host's call is not meant for it.
    #[cold]
    fn begin_armed(&mut self, is_outermost: bool) -> Result<(), Thrown> {
        if is_outermost {
            self.hold_lease(self.vm.fresh_lease());
        }
        self.answer_poll()
    }

    #[cold]
    fn explain(&mut self, failure: Failure, is_outermost: bool) -> Box<Error> {
        let error = match failure {
            Failure::Thrown => self.take_error().into(),
            Failure::Refused(error) => error,
        };
        if is_outermost {
            self.local().escaped = None;
        }
        error
    }
}

/// Tells the process that made an engine from a forked child, where the engine's threads are gone and its locks may be
/// held for ever.
#[derive(Clone, Copy)]
pub struct Process(u32);

static FORKS: AtomicU32 = AtomicU32::new(0);

impl Default for Process {
    fn default() -> Self {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
            forget_last();
        }
        static WATCHING: Once = Once::new();
        // SAFETY: the handler only stores to a static and to a thread-local that needs no setting up.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        Self(FORKS.load(Relaxed))
    }
}

impl Process {
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    pub fn check(self) -> Result<(), Error> {
        if self.is_current() { Ok(()) } else { Err(Error::Forked) }
    }
}
