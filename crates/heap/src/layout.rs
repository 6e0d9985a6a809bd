//! Layouts: how big an object is and which of its words are references.

use crate::object::{ELEMENTS_OFFSET, FIELDS_OFFSET, WORD};

/// Layout ids are below this.
pub const MAX_LAYOUTS: u32 = (1 << 24) - 1;

/// What an array holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// One byte: strings and booleans.
    Byte,
    /// Eight bytes that the collector ignores.
    Word,
    /// A reference or null.
    Ref,
}

/// The form of the objects that share a layout id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One word for each entry, which says whether that field is a reference.
    Record(Vec<bool>),
    /// A length, then that many elements.
    Array(Element),
}

/// The size of a record, header included.
#[inline]
pub const fn record_bytes(fields: usize) -> usize {
    FIELDS_OFFSET + fields * WORD
}

/// The size of an array, header and padding included. It saturates, so an absurd length gives an absurd size.
#[inline]
pub const fn array_bytes(element: Element, length: usize) -> usize {
    let data = if matches!(element, Element::Byte) { length } else { length.saturating_mul(WORD) };
    data.saturating_add(ELEMENTS_OFFSET + WORD - 1) & !(WORD - 1)
}
