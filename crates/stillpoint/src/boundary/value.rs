//! The Rust types that cross the boundary, and their conversions.

use std::sync::Arc;

use stillpoint_heap::{LARGE_OBJECT_BYTES, ObjRef};
use stillpoint_interp::Results;
use stillpoint_lang::ValueType;
use stillpoint_lang::mir::{Element, LayoutId};

use super::Failure;
use super::types::{Repr, Type, inner};
use crate::Error;
use crate::vm::context::Cx;

/// A Rust type that stands for a Still type in a signature.
///
/// | Rust                           | Still              | crosses as |
/// |--------------------------------|--------------------|------------|
/// | `i64`, `f64`, `bool`, `()`     | `int`, `float`, `bool`, `()` | itself |
/// | `String`                       | `str`              | a copy     |
/// | `Vec<T>`                       | `[T]`              | a copy     |
/// | `Option<T>`                    | `T?`               | as `T`     |
/// | `Arc<T>`, for a [`HostType`]   | the type's name    | shared     |
/// | [`Handle<T>`](crate::Handle)   | any object's type  | shared     |
///
/// Only this crate can implement it.
pub trait Value: IntoScript<As = Self> + Sized + 'static {
    #[doc(hidden)]
    const REPR: Repr;

    #[doc(hidden)]
    fn describe() -> Type;

    /// # Safety
    /// `raw` is a value of `ty`, which is this engine's and which `describe` admits. It is not stale.
    #[doc(hidden)]
    unsafe fn take(cx: &mut Cx, ty: &ValueType, raw: Results, copied: &mut Copied) -> Result<Self, Failure>;
}

/// What can be passed for a [`Value`]: that type or a reference to it, a `&str` for a `String`, and a slice or an
/// array for a `Vec`.
///
/// Only this crate can implement it.
pub trait IntoScript {
    /// The type in the signature.
    type As: Value;

    /// Its own eight bytes are those of an array's element.
    #[doc(hidden)]
    const IS_WORD: bool = false;

    /// The result is stale after the next safepoint.
    ///
    /// # Safety
    /// `ty` is this engine's, and `As::describe` admits it.
    #[doc(hidden)]
    unsafe fn put(&self, cx: &mut Cx, ty: &ValueType) -> Result<Results, Failure>;
}

/// A Rust type whose values a script can hold and hand back, but not look into.
///
/// It crosses as an `Arc`, which the engine drops once a collection finds that the script has let go of it.
///
/// ```
/// struct Socket;
///
/// impl stillpoint::HostType for Socket {
///     const NAME: &str = "Socket";
/// }
/// ```
pub trait HostType: Send + Sync + 'static {
    /// What scripts call it.
    const NAME: &str;
}

/// The bytes that one crossing has copied out of the heap. An array may name one long string a million times, so a
/// small heap could otherwise exhaust the host's memory.
#[derive(Default)]
pub struct Copied(usize);

impl Copied {
    #[inline]
    pub fn add(&mut self, cx: &mut Cx, bytes: usize) -> Result<(), Failure> {
        let before = self.0;
        self.0 += bytes;
        // Asking for the limit takes a lock, so it is done only now and then.
        if before / LARGE_OBJECT_BYTES != self.0 / LARGE_OBJECT_BYTES && self.0 > cx.vm.heap.max_bytes() {
            return Err(cx.throw("out of memory: the host's copy of this value would be larger than the heap").into());
        }
        Ok(())
    }
}

#[inline]
pub fn word(last: u64) -> Results {
    Results { tag: 0, last }
}

#[inline]
pub fn reference(object: ObjRef) -> Results {
    word(object.address() as u64)
}

#[inline]
pub fn object(raw: Results) -> ObjRef {
    ObjRef::from_address(raw.last as usize).expect("only an optional is null")
}

macro_rules! scalar {
    ($rust:ty, $still:ident, $word:expr, $is_word:literal, |$value:pat_param| $put:expr, |$bits:pat_param| $take:expr) => {
        impl IntoScript for $rust {
            type As = Self;
            const IS_WORD: bool = $is_word;

            #[inline]
            unsafe fn put(&self, _: &mut Cx, _: &ValueType) -> Result<Results, Failure> {
                let $value = *self;
                Ok(word($put))
            }
        }

        impl Value for $rust {
            const REPR: Repr = Repr { word: $word, layers: 0 };

            fn describe() -> Type {
                Type::$still
            }

            #[inline]
            unsafe fn take(_: &mut Cx, _: &ValueType, raw: Results, _: &mut Copied) -> Result<Self, Failure> {
                let $bits = raw.last;
                Ok($take)
            }
        }
    };
}

scalar!((), Unit, None, false, |()| 0, |_| ());
scalar!(i64, Int, Some(Element::Int), true, |value| value as u64, |bits| bits as i64);
scalar!(f64, Float, Some(Element::Float), true, |value| value.to_bits(), |bits| f64::from_bits(bits));
scalar!(bool, Bool, Some(Element::Bool), false, |value| value.into(), |bits| bits != 0);

impl<T: IntoScript + ?Sized> IntoScript for &T {
    type As = T::As;

    #[inline]
    unsafe fn put(&self, cx: &mut Cx, ty: &ValueType) -> Result<Results, Failure> {
        // SAFETY: the caller's contract.
        unsafe { T::put(self, cx, ty) }
    }
}

impl IntoScript for str {
    type As = String;

    #[inline]
    unsafe fn put(&self, cx: &mut Cx, _: &ValueType) -> Result<Results, Failure> {
        Ok(reference(cx.new_string(self)?))
    }
}

impl IntoScript for String {
    type As = Self;

    #[inline]
    unsafe fn put(&self, cx: &mut Cx, _: &ValueType) -> Result<Results, Failure> {
        Ok(reference(cx.new_string(self)?))
    }
}

impl Value for String {
    const REPR: Repr = Repr::OBJECT;

    fn describe() -> Type {
        Type::Str
    }

    #[inline]
    unsafe fn take(cx: &mut Cx, _: &ValueType, raw: Results, copied: &mut Copied) -> Result<Self, Failure> {
        cx.scope(|cx| {
            let string = cx.root(object(raw));
            let length = cx.text(string).len();
            copied.add(cx, length)?;
            if length < LARGE_OBJECT_BYTES {
                return Ok(cx.text(string).to_owned());
            }
            Ok(cx.with_texts_blocking([string], |[text]| text.to_owned()))
        })
    }
}

impl<T: IntoScript> IntoScript for Option<T> {
    type As = Option<T::As>;

    #[inline]
    unsafe fn put(&self, cx: &mut Cx, ty: &ValueType) -> Result<Results, Failure> {
        let Some(value) = self else { return Ok(Results::default()) };
        // SAFETY: the caller's contract.
        let raw = unsafe { value.put(cx, inner(ty)) }?;
        Ok(Results { tag: present_layers(T::As::REPR, raw) + 1, ..raw })
    }
}

impl<T: Value> Value for Option<T> {
    const REPR: Repr = Repr { layers: T::REPR.layers + 1, ..T::REPR };

    fn describe() -> Type {
        Type::Optional(T::describe().into())
    }

    #[inline]
    unsafe fn take(cx: &mut Cx, ty: &ValueType, raw: Results, copied: &mut Copied) -> Result<Self, Failure> {
        let Some(tag) = present_layers(Self::REPR, raw).checked_sub(1) else { return Ok(None) };
        // SAFETY: the caller's contract, and that is the value inside.
        unsafe { T::take(cx, inner(ty), Results { tag, ..raw }, copied) }.map(Some)
    }
}

#[inline]
fn present_layers(repr: Repr, raw: Results) -> u64 {
    if repr.has_tag() { raw.tag } else { (repr.layers > 0 && raw.last != 0).into() }
}

impl<T: HostType> IntoScript for Arc<T> {
    type As = Self;

    unsafe fn put(&self, cx: &mut Cx, _: &ValueType) -> Result<Results, Failure> {
        Ok(reference(cx.new_resource(LayoutId::RESOURCE, self.clone())?))
    }
}

impl<T: HostType> Value for Arc<T> {
    const REPR: Repr = Repr::OBJECT;

    fn describe() -> Type {
        Type::Host(T::NAME.into())
    }

    unsafe fn take(cx: &mut Cx, _: &ValueType, raw: Results, _: &mut Copied) -> Result<Self, Failure> {
        // SAFETY: only `put` makes objects of a host's type.
        let resource = unsafe { cx.resource(object(raw)) };
        resource.downcast().map_err(|_| Error::Host(format!("two Rust types are both named `{}`", T::NAME)).into())
    }
}
