//! A precise, moving, generational heap with thread-local allocation.
//!
//! Small objects are bump-allocated in a copying young generation and end up in a mark-compact old one. Large
//! objects never move. The heap knows no language, and knows threads only as a source of [`Roots`]: the embedder
//! stops them, then calls [`Heap::collect`]. Any number of heaps may live in one process.
//!
//! ```
//! use stillpoint_heap::{Heap, Layout, Mutator, Options, Request, Roots, Shortage};
//!
//! struct Thread {
//!     mutator: Mutator,
//!     list: usize,
//! }
//!
//! impl Roots for Thread {
//!     fn mutators(&mut self, visit: &mut dyn FnMut(&mut Mutator)) {
//!         visit(&mut self.mutator);
//!     }
//!     fn strong(&mut self, visit: &mut dyn FnMut(*mut usize)) {
//!         visit(&mut self.list);
//!     }
//! }
//!
//! let heap = Heap::new(Options::default())?;
//! heap.define_layout(0, &Layout::Record(vec![true]));
//! let mut thread = Thread { mutator: Mutator::default(), list: 0 };
//! for _ in 0..100_000 {
//!     let node = loop {
//!         match heap.allocate(&mut thread.mutator, 0, 0) {
//!             Ok(node) => break node,
//!             // SAFETY: there is no other thread to stop, and `list` is the only reference held.
//!             Err(Shortage::Collect(request)) => unsafe { heap.collect(request, &mut thread) },
//!             Err(_) => panic!("a small object, in a heap with room"),
//!         };
//!     };
//!     // SAFETY: the node is new, so it is not stale and needs no barrier.
//!     unsafe { node.field(0) }.store(thread.list as u64, std::sync::atomic::Ordering::Relaxed);
//!     thread.list = node.address();
//! }
//! // SAFETY: as above.
//! let report = unsafe { heap.collect(Request::full(), &mut thread) }.unwrap();
//! assert_eq!(report.after_bytes, 100_000 * 16);
//! # Ok::<(), stillpoint_heap::OutOfMemory>(())
//! ```

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
compile_error!("stillpoint-heap needs 64-bit little-endian Linux");

mod allocate;
mod collect;
mod heap;
mod inspect;
mod layout;
mod mutator;
mod object;
mod os;
mod policy;
mod request;
mod shape;
mod space;
mod stress;

pub use allocate::{LargeBlock, LargeOrder, Shortage};
pub use heap::{Heap, MIN_HEAP_BYTES, Options, OutOfMemory};
pub use inspect::Census;
pub use layout::{Element, Layout, MAX_LAYOUTS, array_bytes, record_bytes};
pub use mutator::Mutator;
pub use object::{
    CARD_SHIFT, CARDED, CARDS_OFFSET, ELEMENTS_OFFSET, FIELDS_OFFSET, FLAGS_OFFSET, LARGE_OBJECT_BYTES, LAYOUT_SHIFT,
    LENGTH_OFFSET, ObjRef, SYNC_OFFSET, UNLOGGED, WORD, new_header,
};
pub use request::{Cause, Kind, Report, Request, Roots};
pub use stress::{POISON, Stress};
