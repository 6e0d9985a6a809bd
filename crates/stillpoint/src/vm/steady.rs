//! Brief work on strings, with no safepoint in it.
//!
//! Invariant: a [`Steady`] has no way to stop, so while it lasts no object moves and nothing needs a root. A new string
//! is written straight into the thread's allocation buffer, and claimed once its length is known. Where that has no
//! room the answer is `None`, and the caller takes a path that may collect.

use std::ops::{Deref, Range};

use stillpoint_heap::{Mutator, ObjRef, WORD};
use stillpoint_lang::mir::{LayoutId, Program};

use super::Vm;
use super::context::{Cx, Local, Rooted};
use super::text::QUICK_COPY_BYTES;

/// The running thread, between two safepoints.
pub struct Steady<'a> {
    pub vm: &'a Vm,
    local: &'a mut Local,
}

/// A string that does not move during `'a`.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub object: ObjRef,
    text: &'a str,
}

impl<'a> Text<'a> {
    /// # Safety
    /// It is a string that is not stale, and there is no safepoint during `'a`.
    #[inline]
    pub unsafe fn new(object: ObjRef) -> Self {
        // SAFETY: the caller's contract, and a string is immutable UTF-8.
        Self { object, text: unsafe { str::from_utf8_unchecked(object.bytes()) } }
    }

    /// Its bytes, and the zeros that fill its last word.
    #[inline]
    pub fn words(self) -> &'a [[u8; WORD]] {
        // SAFETY: the padding is part of the object.
        unsafe { std::slice::from_raw_parts(self.object.elements().cast(), self.len().div_ceil(WORD)) }
    }
}

impl Deref for Text<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.text
    }
}

impl Cx<'_> {
    #[inline]
    pub fn steady(&mut self) -> Steady<'_> {
        Steady { vm: self.vm, local: self.local() }
    }
}

impl<'a> Steady<'a> {
    #[inline]
    pub fn mutator(&mut self) -> &mut Mutator {
        &mut self.local.data.mutator
    }

    #[inline]
    pub fn program(&self) -> &Program {
        // SAFETY: the version is replaced only in a stop.
        unsafe { &*self.vm.version.get() }.program()
    }

    #[inline]
    pub fn get(&self, rooted: Rooted) -> ObjRef {
        ObjRef::from_address(self.local.handles[rooted.to_word() as usize]).expect("the root is not null")
    }

    #[inline]
    pub fn text(&self, string: Rooted) -> Text<'a> {
        let string = self.get(string);
        // SAFETY: it was read from its root just now, and `'a` has no safepoint.
        unsafe {
            assert!(string.layout() == LayoutId::STR.raw(), "the object is no string");
            Text::new(string)
        }
    }

    /// Some elements of an array. `None` is a slot that a race has left unset.
    ///
    /// # Safety
    /// It is a `[str]` that is not stale, and the range is inside it.
    #[inline]
    pub unsafe fn texts(&self, array: ObjRef, range: Range<usize>) -> impl Iterator<Item = Option<Text<'a>>> + use<'a> {
        // SAFETY: the caller's contract, and `'a` has no safepoint.
        range.map(move |index| unsafe { array.ref_element(index).map(|string| Text::new(string)) })
    }

    /// A new string of what `write` writes.
    #[inline]
    pub fn write(&mut self, write: impl FnOnce(&mut Pen) -> Option<()>) -> Option<ObjRef> {
        let spare = self.mutator().spare_bytes()?;
        let room = spare.len().checked_sub(WORD)?.min(QUICK_COPY_BYTES);
        let mut pen = Pen::new(&mut spare[..room]);
        write(&mut pen)?;
        let length = pen.len();
        spare[length..length + WORD].fill(0);
        // SAFETY: a pen writes UTF-8, of which there is too little for a large object, and it has just been padded.
        Some(unsafe { self.mutator().claim_bytes(LayoutId::STR.raw(), length) })
    }

    /// A new string of `length` bytes, given each of its words by index.
    ///
    /// # Safety
    /// They are UTF-8, padded with zeros.
    #[inline]
    pub unsafe fn write_words(&mut self, length: usize, word: impl Fn(usize) -> u64) -> Option<ObjRef> {
        let spare = self.mutator().spare_bytes().filter(|_| length <= QUICK_COPY_BYTES)?;
        for (index, slot) in spare.as_chunks_mut().0.get_mut(..length.div_ceil(WORD))?.iter_mut().enumerate() {
            *slot = word(index).to_le_bytes();
        }
        // SAFETY: the caller's contract, and it is too short for a large object.
        Some(unsafe { self.mutator().claim_bytes(LayoutId::STR.raw(), length) })
    }

    /// A string with these bytes of `text`. Also `None` unless they lie on its character boundaries.
    #[inline(always)]
    pub fn part(&mut self, text: Text, range: Range<usize>) -> Option<ObjRef> {
        let part = text.get(range.clone())?;
        match *part.as_bytes() {
            [byte] => return Some(self.character(byte)),
            _ if part.len() == text.len() => return Some(text.object),
            _ if part.len() > 2 * WORD => return self.write(|pen| pen.push(part)),
            _ => {}
        }
        // Whole words, since `memcpy`'s overlapping stores would stall the hash or comparison that usually comes next.
        // Both are written, to save a branch that is hard to predict; one that is past the end stays spare.
        let words = [WORD, 2 * WORD].map(|reach| {
            let end = range.end.min(range.start + reach);
            // SAFETY: these are the eight bytes before a place in the string, at worst some of its length field.
            let before = unsafe { text.object.elements().add(end).sub(WORD).cast::<u64>().read_unaligned() };
            u64::from_le(before).wrapping_shr(8 * (range.start + reach - end) as u32).to_le_bytes()
        });
        *self.mutator().spare_bytes()?.as_chunks_mut().0.first_chunk_mut()? = words;
        // SAFETY: the part is short and UTF-8, and the shift has brought in zeros after its end.
        Some(unsafe { self.mutator().claim_bytes(LayoutId::STR.raw(), part.len()) })
    }

    /// The string of one ASCII character.
    #[inline]
    pub fn character(&self, byte: u8) -> ObjRef {
        let make = |byte| self.vm.heap.immortal(LayoutId::STR.raw(), &[byte as u8]).address();
        let characters = self.vm.characters.get_or_init(|| std::array::from_fn(make));
        ObjRef::from_address(characters[usize::from(byte)]).expect("it is an object")
    }
}

/// Appends whole strings to some bytes, or answers `None` where one does not fit. It may write zeros past its end.
pub struct Pen<'a> {
    bytes: &'a mut [u8],
    length: usize,
}

impl<'a> Pen<'a> {
    #[inline]
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { bytes, length: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    #[inline]
    pub fn push(&mut self, text: &str) -> Option<()> {
        self.bytes.get_mut(self.length..self.length + text.len())?.copy_from_slice(text.as_bytes());
        self.length += text.len();
        Some(())
    }

    /// The same, but one or two words take no call and no branch on their length.
    #[inline]
    pub fn push_text(&mut self, text: Text) -> Option<()> {
        let words = text.words();
        match self.bytes.get_mut(self.length..).and_then(<[u8]>::first_chunk_mut::<{ 2 * WORD }>) {
            _ if words.is_empty() => {}
            Some(room) if words.len() <= 2 => {
                let (room, last) = (room.as_chunks_mut().0, words.len() - 1);
                (room[0], room[last]) = (words[0], words[last]);
                self.length += text.len();
            }
            _ => return self.push(&text),
        }
        Some(())
    }

    #[inline]
    pub fn push_joined(&mut self, separator: Option<Text>, text: Text) -> Option<()> {
        separator.map_or(Some(()), |separator| self.push_text(separator))?;
        self.push_text(text)
    }

    /// Appends a copy of all that has been written, or of its first `most` bytes.
    ///
    /// # Safety
    /// Such a copy ends on a character boundary.
    #[inline]
    pub unsafe fn push_again(&mut self, most: usize) -> Option<()> {
        let (written, rest) = self.bytes.split_at_mut(self.length);
        let count = written.len().min(most);
        rest.get_mut(..count)?.copy_from_slice(&written[..count]);
        self.length += count;
        Some(())
    }
}
