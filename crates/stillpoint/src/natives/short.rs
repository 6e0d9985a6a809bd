//! Quick paths for short strings, which is what most are.
//!
//! Each reads all that it needs onto the Rust stack before it allocates, so it roots nothing, and its work is too
//! little to need a poll. For anything longer, or any error, it answers `None` having done nothing, and the general
//! native takes over.

use stillpoint_heap::ObjRef;
use stillpoint_lang::mir::{LayoutId, Ty};

use super::{Outcome, give};
use crate::vm::context::Cx;
use crate::vm::words::{self, SHORT_BYTES};

/// # Safety
/// The words are the native's arguments, of these types, and there has been no safepoint since they were read.
pub type QuickPath = unsafe fn(&mut Cx, &[u64], &[Ty]) -> Option<Outcome>;

pub fn quick_path(native: &str) -> Option<QuickPath> {
    Some(match native {
        "_concat" => concat,
        "_str_slice" => slice,
        "_str_find" => find,
        "_str_upper" => convert::<true>,
        "_str_lower" => convert::<false>,
        _ => return None,
    })
}

/// A text under construction, with zeros after its end and room for a whole word there.
struct Short {
    bytes: [u8; SHORT_BYTES + 8],
    length: usize,
}

impl Short {
    const EMPTY: Self = Self { bytes: [0; _], length: 0 };

    /// Gives the byte where `count` more start, if they fit.
    #[inline]
    fn grow(&mut self, count: usize) -> Option<usize> {
        let start = self.length;
        self.length += count;
        (self.length <= SHORT_BYTES).then_some(start)
    }

    #[inline]
    fn push(&mut self, text: &str) -> Option<()> {
        let start = self.grow(text.len())?;
        self.bytes[start..self.length].copy_from_slice(text.as_bytes());
        Some(())
    }

    /// # Safety
    /// It is a string that is not stale.
    #[inline]
    unsafe fn push_string(&mut self, string: ObjRef) -> Option<()> {
        // SAFETY: the caller's contract.
        let (mut at, words) = unsafe { (self.grow(string.length())?, words::of(string)) };
        for word in words {
            *self.bytes.get_mut(at..)?.first_chunk_mut()? = word.to_le_bytes();
            at += 8;
        }
        Some(())
    }

    /// # Safety
    /// The text is UTF-8.
    #[inline]
    unsafe fn finish(&self, cx: &mut Cx) -> Outcome {
        let string = cx.allocate(LayoutId::STR, self.length)?;
        // SAFETY: the string is new, and gets the text with the zeros after it.
        for (word, bytes) in unsafe { words::of_new(string) }.iter_mut().zip(self.bytes.as_chunks().0) {
            *word = u64::from_le_bytes(*bytes);
        }
        give(string)
    }
}

#[inline]
fn string(word: u64) -> Option<ObjRef> {
    ObjRef::from_address(word as usize)
}

unsafe fn concat(cx: &mut Cx, args: &[u64], types: &[Ty]) -> Option<Outcome> {
    let mut text = Short::EMPTY;
    for (&word, ty) in args.iter().zip(types) {
        match ty {
            // SAFETY: every reference among the parts is a string.
            Ty::Ref => unsafe { text.push_string(string(word)?) }?,
            Ty::Int => text.push(itoa::Buffer::new().format(word as i64))?,
            _ => return None,
        }
    }
    // SAFETY: whole strings joined are UTF-8.
    Some(unsafe { text.finish(cx) })
}

unsafe fn slice(cx: &mut Cx, args: &[u64], _: &[Ty]) -> Option<Outcome> {
    let (string, from) = (string(args[0])?, args[1] as usize);
    // SAFETY: it is a string, and so UTF-8, and is not used after the allocation.
    let (whole, words) = unsafe { (str::from_utf8_unchecked(string.bytes()), words::of(string)) };
    let part = whole.get(from..args[2] as usize).filter(|part| part.len() <= SHORT_BYTES)?.as_bytes();
    if let [byte] = *part {
        return Some(give(cx.character(byte)));
    }
    let mut text = Short { length: part.len(), ..Short::EMPTY };
    for (bytes, word) in text.bytes.as_chunks_mut().0.iter_mut().zip(words::extract(words, from, part.len())) {
        *bytes = word.to_le_bytes();
    }
    // SAFETY: the range is on character boundaries.
    Some(unsafe { text.finish(cx) })
}

/// Setting up a cleverer search would take longer than this one.
unsafe fn find(_: &mut Cx, args: &[u64], _: &[Ty]) -> Option<Outcome> {
    // SAFETY: both are strings, and there is no safepoint.
    let (text, needle) = unsafe { (string(args[0])?.bytes(), string(args[1])?.bytes()) };
    let (first, rest) = needle.split_first().filter(|_| text.len() <= SHORT_BYTES)?;
    let found = text.windows(needle.len()).position(|window| window[0] == *first && window[1..].iter().eq(rest));
    Some(give(found.map_or(-1, |index| index as i64)))
}

unsafe fn convert<const TO_UPPER: bool>(cx: &mut Cx, args: &[u64], _: &[Ty]) -> Option<Outcome> {
    let mut text = Short::EMPTY;
    // SAFETY: it is a string.
    unsafe { text.push_string(string(args[0])?) }?;
    if !text.bytes.is_ascii() {
        return None;
    }
    text.bytes = text.bytes.map(|byte| if TO_UPPER { byte.to_ascii_uppercase() } else { byte.to_ascii_lowercase() });
    // SAFETY: ASCII is UTF-8.
    Some(unsafe { text.finish(cx) })
}
