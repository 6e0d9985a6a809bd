//! A precise, moving, generational heap with thread-local allocation.

mod layout;
mod mutator;
mod object;

pub use layout::{Element, Layout, MAX_LAYOUTS, array_bytes, record_bytes};
pub use mutator::Mutator;
pub use object::{
    CARD_SHIFT, CARDED, CARDS_OFFSET, ELEMENTS_OFFSET, FIELDS_OFFSET, FLAGS_OFFSET, LARGE_OBJECT_BYTES, LAYOUT_SHIFT,
    LENGTH_OFFSET, ObjRef, SYNC_OFFSET, UNLOGGED, WORD, new_header,
};
