//! Objects that live as long as the heap, such as string literals, whose addresses compiled code may hold.
//!
//! Invariant: they hold no references and are born marked, so no collection has anything to do with them.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::layout::Element;
use crate::object::{ELEMENTS_OFFSET, FIELDS_OFFSET, LENGTH_OFFSET, MARKED, ObjRef, PINNED, WORD, new_header};
use crate::shape::Shape;

/// The objects' memory, by address.
#[derive(Default)]
pub(crate) struct Immortals(Mutex<BTreeMap<usize, Vec<AtomicU64>>>);

impl Immortals {
    pub fn add(&self, layout: u32, shape: Shape, contents: &[u8]) -> ObjRef {
        assert!(!shape.has_refs(), "an immortal object cannot hold references, as layout {layout} does");
        let (offset, length) = match shape {
            Shape::Array(Element::Byte) => (ELEMENTS_OFFSET, Some(contents.len())),
            Shape::Array(_) => (ELEMENTS_OFFSET, Some(contents.len() / WORD)),
            _ => (FIELDS_OFFSET, None),
        };
        let bytes = shape.bytes_for(|| length.unwrap_or(0));
        assert!(offset + contents.len() <= bytes, "{} bytes do not fit layout {layout}", contents.len());
        let words: Vec<_> = (0..bytes / WORD).map(|_| AtomicU64::new(0)).collect();
        words[0].store(new_header(layout) | u64::from(PINNED | MARKED), Relaxed);
        if let Some(length) = length {
            words[LENGTH_OFFSET / WORD].store(length as u64, Relaxed);
        }
        let address = words.as_ptr() as usize;
        // SAFETY: the contents fit, as asserted, and nobody else has the words yet.
        unsafe { ((address + offset) as *mut u8).copy_from_nonoverlapping(contents.as_ptr(), contents.len()) };
        self.0.lock().insert(address, words);
        // SAFETY: an allocation is not at null.
        unsafe { ObjRef::new_unchecked(address) }
    }

    pub fn contains(&self, address: usize) -> bool {
        self.0.lock().contains_key(&address)
    }
}
