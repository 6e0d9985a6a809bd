//! What a host function can take.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use smallvec::SmallVec;
use stillpoint_interp::Results;
use stillpoint_lang::ValueType;

use super::types::{Repr, Type};
use super::value::{Copied, object};
use super::{Failure, Handle, HostType, Referent, Value};
use crate::Engine;
use crate::natives::Args;
use crate::vm::context::Cx;

/// A parameter of a host function: any [`Value`], a `&str`, a `&[T]`, a `&T` for a [`HostType`], or the `&Engine`
/// that is calling, which scripts do not see. Only this crate can implement it.
///
/// A borrowed argument is good for the whole call, whatever collections happen meanwhile. It cannot be kept for a later
/// one:
///
/// ```compile_fail,E0521
/// let kept = std::sync::Mutex::new(None::<&str>);
/// stillpoint::Host::default().function("keep", move |text: &str| *kept.lock().unwrap() = Some(text));
/// ```
///
/// Nor by asking for a longer life:
///
/// ```compile_fail
/// let kept = std::sync::Mutex::new(None);
/// stillpoint::Host::default().function("keep", move |text: &'static str| *kept.lock().unwrap() = Some(text));
/// ```
///
/// Nor can it, or the engine, go to a thread that may outlast the call:
///
/// ```compile_fail,E0521
/// stillpoint::Host::default().function("sum", |xs: &[i64]| drop(std::thread::spawn(move || xs.len())));
/// ```
///
/// ```compile_fail,E0521
/// stillpoint::Host::default()
///     .function("collect", |engine: &stillpoint::Engine| drop(std::thread::spawn(move || engine.collect_garbage())));
/// ```
///
/// A handle can be kept:
///
/// ```
/// use stillpoint::{Handle, Host};
///
/// let kept = std::sync::Mutex::new(None);
/// Host::default().function("keep", move |text: Handle<String>| *kept.lock().unwrap() = Some(text));
/// ```
pub trait Param {
    /// What keeps the argument through the call. It depends on no object that can move.
    #[doc(hidden)]
    type Held;

    /// `Self`, for as long as the call lasts.
    #[doc(hidden)]
    type Lent<'a>;

    /// `None` where the script passes nothing for it.
    #[doc(hidden)]
    fn declare() -> Option<Type>;

    /// # Safety
    /// The next argument has the declared type, and the result is dropped before the native returns.
    #[doc(hidden)]
    unsafe fn hold(cx: &mut Cx, arguments: &mut Arguments) -> Result<Self::Held, Failure>;

    /// Called once.
    #[doc(hidden)]
    fn lend(held: &mut Self::Held) -> Self::Lent<'_>;
}

/// The arguments of a host function that are yet to be read.
pub struct Arguments<'a> {
    args: Args<'a>,
    next_word: usize,
    types: std::slice::Iter<'a, ValueType>,
    copied: Copied,
}

impl<'a> Arguments<'a> {
    #[inline]
    pub fn new(args: Args<'a>, types: &'a [ValueType]) -> Self {
        Self { args, next_word: 0, types: types.iter(), copied: Copied::default() }
    }

    #[inline(always)]
    fn next(&mut self, cx: &Cx, repr: Repr) -> (&'a ValueType, Results) {
        let mut word = |is_there: bool| {
            self.next_word += usize::from(is_there);
            if is_there { self.args.int(self.next_word - 1) as u64 } else { 0 }
        };
        let (tag, last) = (word(repr.has_tag()), word(repr.word.is_some()));
        let last = if repr.is_reference() { cx.rooted_word(last) } else { last };
        (self.types.next().expect("the declaration was checked"), Results { tag, last })
    }

    /// # Safety
    /// The next argument has a type that `T` admits.
    #[inline(always)]
    unsafe fn take<T: Value>(&mut self, cx: &mut Cx) -> Result<T, Failure> {
        let (ty, raw) = self.next(cx, T::REPR);
        // SAFETY: the caller's contract, and it was read from its root just now.
        unsafe { T::take(cx, ty, raw, &mut self.copied) }
    }
}

/// A parameter that is made from a [`Value`].
macro_rules! param {
    ([$($generics:tt)*] $param:ty, $value:ty, $lent:ty, $lend:ident) => {
        impl<$($generics)*> Param for $param {
            type Held = Option<$value>;
            type Lent<'a> = $lent;

            fn declare() -> Option<Type> {
                Some(<$value>::describe())
            }

            #[inline]
            unsafe fn hold(cx: &mut Cx, arguments: &mut Arguments) -> Result<Self::Held, Failure> {
                // SAFETY: the caller's contract.
                unsafe { arguments.take(cx) }.map(Some)
            }

            #[inline]
            fn lend(held: &mut Self::Held) -> Self::Lent<'_> {
                Option::$lend(held).expect("it is lent once")
            }
        }
    };
    ([$($generics:tt)*] $value:ty) => {
        param!([$($generics)*] $value, $value, $value, take);
    };
}

param!([]());
param!([] i64);
param!([] f64);
param!([] bool);
param!([] String);
param!([T: Value] Vec<T>);
param!([T: Value] Option<T>);
param!([T: HostType] Arc<T>);
param!([T: Referent] Handle<T>);
param!([T: Value] &[T], Vec<T>, &'a [T], as_deref);
param!([T: HostType] &T, Arc<T>, &'a T, as_deref);

/// The bytes of a string argument.
pub struct Text(Bytes);

enum Bytes {
    Copy(SmallVec<[u8; 64]>),
    /// In a literal or a large string, which never moves, and which the native's arguments keep alive.
    Pinned(*const [u8]),
}

impl Param for &str {
    type Held = Text;
    type Lent<'a> = &'a str;

    fn declare() -> Option<Type> {
        Some(Type::Str)
    }

    #[inline]
    unsafe fn hold(cx: &mut Cx, arguments: &mut Arguments) -> Result<Text, Failure> {
        let string = object(arguments.next(cx, Repr::OBJECT).1);
        // SAFETY: it is a string, read from its root just now.
        let (is_pinned, bytes) = unsafe { (string.is_pinned(), string.bytes()) };
        Ok(Text(if is_pinned { Bytes::Pinned(bytes) } else { Bytes::Copy(SmallVec::from_slice(bytes)) }))
    }

    #[inline]
    fn lend(held: &mut Text) -> &str {
        // SAFETY: a script's strings are immutable UTF-8, and `hold` was promised that the native has not returned.
        unsafe {
            str::from_utf8_unchecked(match &held.0 {
                Bytes::Copy(bytes) => bytes,
                Bytes::Pinned(bytes) => &**bytes,
            })
        }
    }
}

/// An engine that is not dropped, because it is only a view of the one that is calling.
pub struct Caller(ManuallyDrop<Engine>);

impl Param for &Engine {
    type Held = Caller;
    type Lent<'a> = &'a Engine;

    fn declare() -> Option<Type> {
        None
    }

    #[inline]
    unsafe fn hold(cx: &mut Cx, _: &mut Arguments) -> Result<Caller, Failure> {
        // SAFETY: the thread that runs the native owns or borrows a count of this `Arc`, and this one is never dropped.
        let vm = ManuallyDrop::new(unsafe { Arc::from_raw(cx.vm.this.as_ptr()) });
        Ok(Caller(ManuallyDrop::new(Engine { vm })))
    }

    #[inline]
    fn lend(held: &mut Caller) -> &Engine {
        &held.0
    }
}
