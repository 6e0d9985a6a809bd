//! Reading, making and copying strings and arrays of numbers, without holding up a stop.
//!
//! A large object never moves, so long work on it runs in a safe region. Any other is small enough to copy out first.

use std::borrow::Cow;

use stillpoint_heap::ObjRef;
use stillpoint_interp::Thrown;
use stillpoint_lang::mir::LayoutId;

use super::context::{Cx, Rooted};

/// Even the slowest string operation gets through this many bytes in about a microsecond.
pub const QUICK_BYTES: usize = 256;
/// A plain copy of this many takes less.
pub const QUICK_COPY_BYTES: usize = 8 << 10;

impl Cx<'_> {
    /// The text of a string.
    #[inline]
    pub fn text(&self, string: Rooted) -> &str {
        let string = self.get(string);
        // SAFETY: it is rooted and the thread is running.
        assert!(unsafe { string.layout() } == LayoutId::STR.raw(), "the object is no string");
        // SAFETY: a string is immutable UTF-8, and cannot move during this borrow.
        unsafe { str::from_utf8_unchecked(string.bytes()) }
    }

    /// Gives `work` the texts of some strings, in a safe region unless they are short.
    #[inline]
    pub fn with_texts<const N: usize, R>(&mut self, strings: [Rooted; N], work: impl FnOnce([&str; N]) -> R) -> R {
        if strings.iter().map(|&string| self.text(string).len()).sum::<usize>() <= QUICK_BYTES {
            work(strings.map(|string| self.text(string)))
        } else {
            self.with_texts_blocking(strings, work)
        }
    }

    /// Gives `work` the texts of some strings, in a safe region.
    pub fn with_texts_blocking<const N: usize, R>(
        &mut self,
        strings: [Rooted; N],
        work: impl FnOnce([&str; N]) -> R,
    ) -> R {
        let texts = strings.map(|string| {
            let text = self.text(string);
            // SAFETY: a pinned string stays where it is while its root lasts, which is past this call.
            unsafe {
                if self.get(string).is_pinned() {
                    Cow::Borrowed(&*std::ptr::from_ref(text))
                } else {
                    text.to_owned().into()
                }
            }
        });
        self.safe_region(move || work(texts.each_ref().map(|text| &**text)))
    }

    #[inline]
    pub fn new_string(&mut self, text: &str) -> Result<ObjRef, Thrown> {
        let string = self.allocate(LayoutId::STR, text.len())?;
        // SAFETY: no other thread has seen it. A pinned one does not move, and the root keeps it alive.
        unsafe {
            let fill = || string.bytes_mut().copy_from_slice(text.as_bytes());
            if text.len() > QUICK_COPY_BYTES && string.is_pinned() {
                self.scope(|cx| {
                    cx.root(string);
                    cx.safe_region(fill);
                });
            } else {
                fill();
            }
        }
        Ok(string)
    }

    /// The same, and frees `text`, which may mean a long call of the system.
    pub fn new_string_from(&mut self, text: String) -> Result<ObjRef, Thrown> {
        let string = self.new_string(&text)?;
        Ok(self.discard(text.len(), text, string))
    }

    /// Drops `garbage`, which holds about `bytes`, and gives `kept` as it is afterwards.
    pub fn discard(&mut self, bytes: usize, garbage: impl Sized, kept: ObjRef) -> ObjRef {
        if bytes <= QUICK_COPY_BYTES {
            return kept;
        }
        self.scope(|cx| {
            let kept = cx.root(kept);
            cx.safe_region(|| drop(garbage));
            cx.get(kept)
        })
    }

    /// A string with the bytes `range` of `string`, which lie on character boundaries.
    #[inline]
    pub fn substring(&mut self, string: Rooted, range: std::ops::Range<usize>) -> Result<ObjRef, Thrown> {
        let mut steady = self.steady();
        if let Some(part) = steady.part(steady.text(string), range.clone()) {
            return Ok(part);
        }
        assert!(self.text(string).get(range.clone()).is_some(), "the range is no part of the string");
        let part = self.allocate(LayoutId::STR, range.len())?;
        self.scope(|cx| {
            let part = cx.root(part);
            // SAFETY: the range was checked above, and `part` is as long.
            unsafe { cx.copy_bytes(part, 0, string, range.start, range.len()) };
            Ok(cx.get(part))
        })
    }

    /// Copies between the elements of two arrays, which may be the same one.
    ///
    /// # Safety
    /// Neither holds references, both ranges of bytes are inside them, and what results is valid for the array's type.
    #[inline]
    pub unsafe fn copy_bytes(&mut self, to: Rooted, at: usize, from: Rooted, start: usize, count: usize) {
        let (to, from) = (self.get(to), self.get(from));
        // SAFETY: the caller's contract. The roots keep pinned arrays in place, and a small one is copied at once.
        unsafe {
            let copy = || from.elements().add(start).copy_to(to.elements().add(at), count);
            if count > QUICK_COPY_BYTES && to.is_pinned() && from.is_pinned() { self.safe_region(copy) } else { copy() }
        }
    }

    /// A `[str]` of `count` strings, each from `make`.
    pub fn new_strings(
        &mut self,
        count: usize,
        mut make: impl FnMut(&mut Self, usize) -> Result<ObjRef, Thrown>,
    ) -> Result<ObjRef, Thrown> {
        self.scope(|cx| {
            let array = cx.allocate(LayoutId::STRS, count)?;
            let array = cx.root(array);
            for index in 0..count {
                cx.poll()?;
                let string = make(cx, index)?;
                // SAFETY: the index is inside the rooted array, and there has been no safepoint since `make`.
                unsafe { cx.get(array).set_ref_element(index, Some(string), &mut cx.local().data.mutator) };
            }
            Ok(cx.get(array))
        })
    }
}
