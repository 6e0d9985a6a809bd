//! How compiled code calls Rust functions that may stop, walk the stack or unwind it.
//!
//! A stub pushes a frame record, publishes it, and calls the function with the thread. An unwind begins only when that
//! function has returned, so no Rust frame is ever skipped. The machine code is in `arch`.

use crate::thread::Thread;

/// The type of a stub. Only compiled code may call one, with up to three word arguments.
pub type Stub = unsafe extern "C" fn();

/// What a stub wraps. Arguments that the caller did not pass have any value. A panic aborts the process.
pub type StubFunction<L> = unsafe extern "C" fn(&Thread<L>, usize, usize, usize) -> Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
pub enum Action {
    Return = 0,
    Throw,
    Abandon,
}

/// What a stub does once its function has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[must_use]
pub struct Outcome {
    value: usize,
    action: Action,
}

impl Outcome {
    /// Returns to the caller.
    pub const RETURN: Self = Self::value(0);

    /// Unwinds to the nearest `try_call` of this activation, or else to its entry. The handler gets no payload, and the
    /// search is a safepoint, so keep the error where the collector finds it. Only callee-saved registers of the stub's
    /// own caller survive: a `try_call` of a compiled function must use a convention that keeps none, such as `tail`.
    pub const THROW: Self = Self { value: 0, action: Action::Throw };

    /// Unwinds to this activation's entry, past any handlers.
    pub const ABANDON: Self = Self { value: 0, action: Action::Abandon };

    /// Returns a word from a plain stub. A preserving stub drops it.
    #[inline]
    pub const fn value(value: usize) -> Self {
        Self { value, action: Action::Return }
    }
}

/// Defines a [`Stub`] for a call of Cranelift's `preserve_all` convention: every integer and 128-bit vector register
/// survives it. `preserving_stub!(pub park = my_park)` wraps the [`StubFunction`] `my_park`.
#[macro_export]
macro_rules! preserving_stub {
    ($(#[$attribute:meta])* $visibility:vis $name:ident = $function:path) => {
        $crate::__stub!($(#[$attribute])* $visibility $name = $function, __preserving_stub);
    };
}

/// Defines a [`Stub`] for a call of the System V convention, which may return one word.
/// `plain_stub!(pub print = my_print)` wraps the [`StubFunction`] `my_print`.
#[macro_export]
macro_rules! plain_stub {
    ($(#[$attribute:meta])* $visibility:vis $name:ident = $function:path) => {
        $crate::__stub!($(#[$attribute])* $visibility $name = $function, __plain_stub);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __stub {
    ($(#[$attribute:meta])* $visibility:vis $name:ident = $function:path, $body:ident) => {
        const _: () = {
            const fn check<L>(_: $crate::StubFunction<L>) {}
            check($function)
        };

        $(#[$attribute])*
        ///
        /// # Safety
        /// Only compiled code may call this, inside `Thread::enter` of a thread of the wrapped function's type.
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            $crate::$body!($function)
        }
    };
}

extern "C" fn answer_poll(thread: &Thread<()>, _: usize, _: usize, _: usize) -> Outcome {
    thread.context.answer_poll();
    Outcome::RETURN
}

preserving_stub! {
    /// A poll's slow path for a front end that needs only to stop. It suits threads of any type.
    pub park = answer_poll
}
