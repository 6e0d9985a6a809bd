//! The object model: headers, fields, elements, and stores with the write barrier inside.
//!
//! ```text
//! record   | header | field 0 | field 1 | …
//! array    | header | length  | elements of 8 bytes or of 1, padded to a word with zeros
//! header   byte 0: flags    bytes 1..4: layout id    bytes 4..8: sync word
//! ```
//!
//! Invariant: mutators touch fields only as single atomic words, and publish references with release stores, so a
//! racy script reads stale values but never a torn pointer or an object that is not initialised. Readers rely on the
//! address dependency, as compiled code does, and not on an acquire load.

use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, fence};

use crate::Mutator;
use crate::space::Span;

/// Bytes in a header, a field or a reference. Every object is aligned to it.
pub const WORD: usize = 8;
/// Where the byte of flags lies in an object.
pub const FLAGS_OFFSET: usize = 0;
/// The layout id is the header's low 32 bits, shifted right by this.
pub const LAYOUT_SHIFT: u32 = 8;
/// Where the 32-bit sync word lies in an object.
pub const SYNC_OFFSET: usize = 4;
/// Where a record's first field lies.
pub const FIELDS_OFFSET: usize = WORD;
/// Where an array's length lies.
pub const LENGTH_OFFSET: usize = WORD;
/// Where an array's first element lies.
pub const ELEMENTS_OFFSET: usize = 2 * WORD;
/// Objects of this many bytes or more, header included, never move. Generated code allocates only smaller ones.
pub const LARGE_OBJECT_BYTES: usize = 32 << 10;

pub(crate) const CACHE_LINE: usize = 64;

/// Flag: the object is old and not remembered, so a store of a reference must call [`Mutator::remember`].
pub const UNLOGGED: u8 = 1 << 1;
/// Flag: a large array of references, where a store must also set the element's card to 1.
pub const CARDED: u8 = 1 << 2;
/// Element `i` has its card at `object + CARDS_OFFSET - (i >> CARD_SHIFT)`: cards run down from the header.
pub const CARDS_OFFSET: isize = -1;
/// One card covers `1 << CARD_SHIFT` elements.
pub const CARD_SHIFT: u32 = 5;

/// Flag: the object has been copied, and the rest of its header is the new address.
pub(crate) const FORWARDED: u8 = 1 << 0;
/// Flag: the object is large or immortal. Only such objects use the three flags below; a small object's address
/// tells its age, and its mark is in a side table.
pub(crate) const PINNED: u8 = 1 << 3;
/// Flag: the collection under way has reached the object. Always set on an immortal one.
pub(crate) const MARKED: u8 = 1 << 4;
/// Flag: a young collection may free the object.
pub(crate) const YOUNG: u8 = 1 << 5;
/// Flag: the object is young and has survived one collection.
pub(crate) const AGED: u8 = 1 << 6;

/// The header of a new small object.
#[inline]
pub const fn new_header(layout: u32) -> u64 {
    (layout as u64) << LAYOUT_SHIFT
}

/// An object's address. Stale after the next safepoint, unless the object is pinned and stays reachable.
///
/// # Safety
/// Every unsafe method needs a reference that is not stale, and a field or index inside the object, of the kind
/// that the method names.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(transparent)]
pub struct ObjRef(NonNull<u8>);

// SAFETY: it is only an address; what may be done through it is each accessor's contract.
unsafe impl Send for ObjRef {}
// SAFETY: as for `Send`.
unsafe impl Sync for ObjRef {}

#[expect(clippy::missing_safety_doc, reason = "the type states the one contract that its accessors share")]
impl ObjRef {
    /// The object at `address`, or `None` for null.
    #[inline]
    pub fn from_address(address: usize) -> Option<Self> {
        NonNull::new(address as *mut u8).map(Self)
    }

    /// The word that a field or a root holds to refer to this object.
    #[inline]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// The object at an address that is not null.
    #[inline]
    pub(crate) unsafe fn new_unchecked(address: usize) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { NonNull::new_unchecked(address as *mut u8) })
    }

    #[inline]
    unsafe fn at<'a, T>(self, offset: usize) -> &'a T {
        // SAFETY: callers name an aligned, atomic part of a live object.
        unsafe { self.0.add(offset).cast().as_ref() }
    }

    #[inline]
    pub(crate) unsafe fn flags<'a>(self) -> &'a AtomicU8 {
        // SAFETY: every object has a header.
        unsafe { self.at(FLAGS_OFFSET) }
    }

    /// The whole header as one word, for the collector.
    #[inline]
    pub(crate) unsafe fn header<'a>(self) -> &'a AtomicU64 {
        // SAFETY: every object has a header.
        unsafe { self.at(0) }
    }

    /// The layout id that the object was made with.
    #[inline]
    pub unsafe fn layout(self) -> u32 {
        // SAFETY: every object has a header.
        unsafe { self.at::<AtomicU32>(0) }.load(Relaxed) >> LAYOUT_SHIFT
    }

    /// The embedder's half of the header. It starts as 0 and moves with the object.
    #[inline]
    pub unsafe fn sync_word<'a>(self) -> &'a AtomicU32 {
        // SAFETY: every object has a header.
        unsafe { self.at(SYNC_OFFSET) }
    }

    /// Whether the object never moves, so that it may be used inside a safe region while a root keeps it alive.
    #[inline]
    pub unsafe fn is_pinned(self) -> bool {
        // SAFETY: the caller's contract.
        unsafe { self.flags() }.load(Relaxed) & PINNED != 0
    }

    /// A record's field. Store references with [`Self::set_ref_field`].
    #[inline]
    pub unsafe fn field<'a>(self, index: usize) -> &'a AtomicU64 {
        // SAFETY: the caller's contract.
        unsafe { self.at(FIELDS_OFFSET + index * WORD) }
    }

    /// The object that a reference field holds.
    #[inline]
    pub unsafe fn ref_field(self, index: usize) -> Option<ObjRef> {
        // SAFETY: the caller's contract.
        Self::from_address(unsafe { self.field(index) }.load(Relaxed) as usize)
    }

    /// Stores into a reference field, with the write barrier.
    #[inline]
    pub unsafe fn set_ref_field(self, index: usize, value: Option<ObjRef>, mutator: &mut Mutator) {
        // SAFETY: the caller's contract.
        unsafe {
            self.field(index).store(value.map_or(0, Self::address) as u64, Release);
            if self.flags().load(Relaxed) & UNLOGGED != 0 {
                mutator.remember(self);
            }
        }
    }

    /// An array's number of elements.
    #[inline]
    pub unsafe fn length(self) -> usize {
        // SAFETY: the caller's contract. The length never changes.
        unsafe { *self.at(LENGTH_OFFSET) }
    }

    /// An element of an array of words or references. Store references with [`Self::set_ref_element`].
    #[inline]
    pub unsafe fn element<'a>(self, index: usize) -> &'a AtomicU64 {
        // SAFETY: the caller's contract.
        unsafe { self.at(ELEMENTS_OFFSET + index * WORD) }
    }

    /// An element of an array of bytes.
    #[inline]
    pub unsafe fn byte<'a>(self, index: usize) -> &'a AtomicU8 {
        // SAFETY: the caller's contract.
        unsafe { self.at(ELEMENTS_OFFSET + index) }
    }

    /// The object that an element of an array of references holds.
    #[inline]
    pub unsafe fn ref_element(self, index: usize) -> Option<ObjRef> {
        // SAFETY: the caller's contract.
        Self::from_address(unsafe { self.element(index) }.load(Relaxed) as usize)
    }

    /// Stores into an array of references, with the write barrier.
    #[inline]
    pub unsafe fn set_ref_element(self, index: usize, value: Option<ObjRef>, mutator: &mut Mutator) {
        // SAFETY: the caller's contract.
        unsafe {
            self.element(index).store(value.map_or(0, Self::address) as u64, Release);
            self.elements_written(index, index, mutator);
        }
    }

    /// Where an array's elements start, for bulk work on those that are not references.
    #[inline]
    pub fn elements(self) -> *mut u8 {
        self.0.as_ptr().wrapping_add(ELEMENTS_OFFSET)
    }

    /// The contents of an array of bytes that nobody writes meanwhile, such as a string.
    #[inline]
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's contract.
        unsafe { std::slice::from_raw_parts(self.elements(), self.length()) }
    }

    /// The contents of an array of bytes that no other thread can see yet.
    #[inline]
    pub unsafe fn bytes_mut<'a>(self) -> &'a mut [u8] {
        // SAFETY: the caller's contract.
        unsafe { std::slice::from_raw_parts_mut(self.elements(), self.length()) }
    }

    /// Copies `count` references from `from[start..]` to `self[at..]`, with the write barrier. They may overlap.
    ///
    /// Not for a safe region, even on pinned arrays: the collector rewrites their elements.
    pub unsafe fn copy_refs(self, at: usize, from: ObjRef, start: usize, count: usize, mutator: &mut Mutator) {
        if count == 0 {
            return;
        }
        fence(Release);
        // `memmove` may copy a word in pieces, and a racing reader would see half a pointer.
        // SAFETY: the caller's contract covers both ranges.
        let copy = |i| unsafe { self.element(at + i).store(from.element(start + i).load(Relaxed), Relaxed) };
        if self == from && at > start {
            (0..count).rev().for_each(copy)
        } else {
            (0..count).for_each(copy)
        }
        // SAFETY: as above.
        unsafe { self.elements_written(at, at + count - 1, mutator) }
    }

    /// The write barrier for elements `first..=last`.
    #[inline]
    unsafe fn elements_written(self, first: usize, last: usize, mutator: &mut Mutator) {
        // SAFETY: the object is live, and one that is `CARDED` has a card for each element.
        unsafe {
            let flags = self.flags().load(Relaxed);
            if flags & CARDED != 0 {
                for card in first >> CARD_SHIFT..(last >> CARD_SHIFT) + 1 {
                    self.card(card).store(1, Relaxed);
                }
            }
            if flags & UNLOGGED != 0 {
                mutator.remember(self);
            }
        }
    }

    /// All the object's cards: none, unless it is carded.
    pub(crate) unsafe fn cards(self) -> Span {
        // SAFETY: the object is live, and a carded one is an array.
        let elements = unsafe { if self.flags().load(Relaxed) & CARDED != 0 { self.length() } else { 0 } };
        Span { start: self.address() - elements.div_ceil(1 << CARD_SHIFT), end: self.address() }
    }

    #[inline]
    pub(crate) unsafe fn card<'a>(self, card: usize) -> &'a AtomicU8 {
        // SAFETY: the cards of a `CARDED` array lie below its header, in the same block.
        unsafe { AtomicU8::from_ptr((self.address().wrapping_add_signed(CARDS_OFFSET) - card) as *mut u8) }
    }
}

impl fmt::Debug for ObjRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.address())
    }
}
