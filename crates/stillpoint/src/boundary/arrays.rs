//! Arrays across the boundary. Numbers are copied in bulk, and anything else one element between polls.

use std::sync::atomic::Ordering::Relaxed;

use stillpoint_heap::{ObjRef, WORD};
use stillpoint_interp::Results;
use stillpoint_lang::ValueType;
use stillpoint_lang::mir::Element;

use super::types::{Repr, Type, inner};
use super::value::{Copied, object, reference, word};
use super::{Failure, IntoScript, Value};
use crate::vm::context::{Cx, Rooted};

impl<T: IntoScript> IntoScript for [T] {
    type As = Vec<T::As>;

    unsafe fn put(&self, cx: &mut Cx, ty: &ValueType) -> Result<Results, Failure> {
        let ValueType::Array(element, layout) = ty else { unreachable!("the type was checked") };
        cx.scope(|cx| {
            let array = cx.allocate(*layout, self.len())?;
            let array = cx.root(array);
            // SAFETY: the array is rooted, has this element type, and is as long as the slice.
            unsafe {
                if T::IS_WORD {
                    copy_words(cx, array, |elements| {
                        elements.copy_from_nonoverlapping(self.as_ptr().cast(), self.len())
                    });
                } else {
                    for (index, value) in self.iter().enumerate() {
                        cx.poll()?;
                        store(cx, array, index, element, value)?;
                    }
                }
            }
            Ok(reference(cx.get(array)))
        })
    }
}

impl<T: IntoScript, const N: usize> IntoScript for [T; N] {
    type As = Vec<T::As>;

    unsafe fn put(&self, cx: &mut Cx, ty: &ValueType) -> Result<Results, Failure> {
        // SAFETY: the caller's contract.
        unsafe { self[..].put(cx, ty) }
    }
}

impl<T: IntoScript> IntoScript for Vec<T> {
    type As = Vec<T::As>;

    unsafe fn put(&self, cx: &mut Cx, ty: &ValueType) -> Result<Results, Failure> {
        // SAFETY: the caller's contract.
        unsafe { self[..].put(cx, ty) }
    }
}

impl<T: Value> Value for Vec<T> {
    const REPR: Repr = Repr::OBJECT;

    fn describe() -> Type {
        Type::Array(T::describe().into())
    }

    unsafe fn take(cx: &mut Cx, ty: &ValueType, raw: Results, copied: &mut Copied) -> Result<Self, Failure> {
        // SAFETY: it is an array of `T`, which stays rooted. Any bits are a value of a type that `IS_WORD`.
        cx.scope(|cx| unsafe {
            let (array, length) = (cx.root(object(raw)), object(raw).length());
            copied.add(cx, length * if T::REPR.element() == Element::Bool { 1 } else { WORD })?;
            let mut values = Self::with_capacity(length);
            if T::IS_WORD {
                copy_words(cx, array, |elements| elements.copy_to_nonoverlapping(values.as_mut_ptr().cast(), length));
                values.set_len(length);
            } else {
                for index in 0..length {
                    cx.poll()?;
                    values.push(load(cx, array, index, inner(ty), copied)?);
                }
            }
            Ok(values)
        })
    }
}

/// Gives `copy` the elements of an array of numbers, in a safe region where the array is large.
fn copy_words(cx: &mut Cx, array: Rooted, copy: impl FnOnce(*mut u64)) {
    let array = cx.get(array);
    let copy = || copy(array.elements().cast());
    // SAFETY: it was read from its root just now.
    if unsafe { array.is_pinned() } { cx.safe_region(copy) } else { copy() }
}

/// The fields of an optional's box: the tag unless it must be 1, and the payload unless there is none.
fn box_fields(repr: Repr) -> (Option<usize>, Option<usize>) {
    let is_nested = repr.layers > 1;
    (is_nested.then_some(0), repr.word.map(|_| is_nested.into()))
}

/// # Safety
/// `array` has the element type `ty`, which `T` admits, and `index` is inside it.
pub unsafe fn load<T: Value>(
    cx: &mut Cx,
    array: Rooted,
    index: usize,
    ty: &ValueType,
    copied: &mut Copied,
) -> Result<T, Failure> {
    // SAFETY: the caller's contract, and nothing stops before `take` has the value.
    unsafe {
        let mut raw = word(match T::REPR.element() {
            Element::Bool => cx.get(array).byte(index).load(Relaxed).into(),
            _ => cx.get(array).element(index).load(Relaxed),
        });
        match ObjRef::from_address(raw.last as usize) {
            Some(boxed) if T::REPR.has_tag() => {
                let (tag, payload) = box_fields(T::REPR);
                let read = |field| boxed.field(field).load(Relaxed);
                raw = Results { tag: tag.map_or(1, read), last: payload.map_or(0, read) };
            }
            // A copy of a list that another thread was changing.
            None if T::REPR.is_reference() && T::REPR.layers == 0 => return Err(cx.throw("unwrapped nil").into()),
            _ => {}
        }
        T::take(cx, ty, raw, copied)
    }
}

/// # Safety
/// As for [`load`].
pub unsafe fn store<T: IntoScript>(
    cx: &mut Cx,
    array: Rooted,
    index: usize,
    ty: &ValueType,
    value: &T,
) -> Result<(), Failure> {
    // SAFETY: the caller's contract, and nothing stops between making the word and storing it.
    unsafe {
        let raw = value.put(cx, ty)?;
        let bits = if T::As::REPR.has_tag() { new_box(cx, T::As::REPR, ty, raw)? } else { raw.last };
        let (array, mutator) = (cx.get(array), &mut cx.local().data.mutator);
        match T::As::REPR.element() {
            Element::Ref => array.set_ref_element(index, ObjRef::from_address(bits as usize), mutator),
            Element::Bool => array.byte(index).store(bits as u8, Relaxed),
            _ => array.element(index).store(bits, Relaxed),
        }
    }
    Ok(())
}

/// # Safety
/// `raw` is a value of the optional `ty`, which has this `repr`, and is not stale.
unsafe fn new_box(cx: &mut Cx, repr: Repr, ty: &ValueType, raw: Results) -> Result<u64, Failure> {
    let ValueType::Optional(_, Some(layout)) = ty else { unreachable!("an optional with a tag has a box") };
    if raw.tag == 0 {
        return Ok(0);
    }
    cx.scope(|cx| {
        let root = repr.is_reference().then(|| cx.root_word(raw.last as usize));
        let (boxed, (tag, payload)) = (cx.allocate(*layout, 0)?, box_fields(repr));
        // SAFETY: it was just allocated, with these fields.
        unsafe {
            if let Some(field) = tag {
                boxed.field(field).store(raw.tag, Relaxed);
            }
            match (payload, root) {
                (Some(field), Some(root)) => {
                    boxed.set_ref_field(field, cx.get_optional(root), &mut cx.local().data.mutator)
                }
                (Some(field), None) => boxed.field(field).store(raw.last, Relaxed),
                (None, _) => {}
            }
        }
        Ok(boxed.address() as u64)
    })
}
