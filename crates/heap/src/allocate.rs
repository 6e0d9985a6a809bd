//! Allocation: bump a buffer, refill it from eden, or say what the caller must do first.
//!
//! Invariant: nothing here stops a thread or waits for long. The slow steps, collecting and zeroing a large block,
//! are handed back as a [`Shortage`], because only the embedder can stop threads or enter a safe region.

use std::sync::atomic::Ordering::Relaxed;

use crate::heap::State;
use crate::layout::Element;
use crate::mutator::{Answer, Wish};
use crate::object::{
    CACHE_LINE, CARD_SHIFT, CARDED, LARGE_OBJECT_BYTES, LENGTH_OFFSET, PINNED, WORD, YOUNG, new_header,
};
use crate::shape::Shape;
use crate::space::{Extents, LargeObject, Span};
use crate::{Cause, Heap, Kind, MIN_HEAP_BYTES, Mutator, ObjRef, Request, os};

/// A thread's first buffer is small, so that a thousand idle threads hold little.
const MIN_BUFFER_BYTES: usize = 1 << 10;
const MAX_BUFFER_BYTES: usize = 256 << 10;

/// Why an allocation has not happened yet.
pub enum Shortage<'heap> {
    /// Stop the world, pass this to [`Heap::collect`], and allocate again. The collection sets the memory aside.
    Collect(Request),
    /// Call [`LargeOrder::prepare`], which may take long, then [`Heap::adopt`].
    Large(LargeOrder<'heap>),
    /// A full collection left no room, or never could. A little remains for reporting that.
    OutOfMemory,
}

/// Permission to make one large object.
pub struct LargeOrder<'heap> {
    heap: &'heap Heap,
    layout: u32,
    length: usize,
    block_bytes: usize,
}

/// The memory for a large object, of which the collector knows nothing yet.
pub struct LargeBlock<'heap> {
    order: LargeOrder<'heap>,
    /// `None` if the system refused.
    block: Option<Span>,
}

impl<'heap> LargeOrder<'heap> {
    /// Gets the memory and zeroes it. It may run during a collection.
    pub fn prepare(self) -> LargeBlock<'heap> {
        LargeBlock { block: Extents::take_zeroed(&self.heap.extents, self.block_bytes), order: self }
    }
}

impl Drop for LargeOrder<'_> {
    fn drop(&mut self) {
        self.heap.ordered_bytes.fetch_sub(self.block_bytes, Relaxed);
    }
}

impl Drop for LargeBlock<'_> {
    fn drop(&mut self) {
        if let Some(block) = self.block {
            self.order.heap.extents.lock().give(block);
        }
    }
}

/// How far into its block a large object starts: past its cards, if it has any.
fn card_bytes(shape: Shape, length: usize) -> usize {
    match shape {
        Shape::Array(Element::Ref) => length.div_ceil(1 << CARD_SHIFT).next_multiple_of(CACHE_LINE),
        _ => 0,
    }
}

/// # Safety
/// `address` is the start of unused memory that is big enough.
#[inline]
unsafe fn write_header(address: usize, header: u64, shape: Shape, length: usize) -> ObjRef {
    // SAFETY: the caller's contract.
    unsafe {
        (address as *mut u64).write(header);
        if let Shape::Array(_) = shape {
            ((address + LENGTH_OFFSET) as *mut usize).write(length);
        }
        ObjRef::new_unchecked(address)
    }
}

impl Heap {
    /// Makes an object whose fields or elements are all zero. Records ignore `length`.
    ///
    /// # Panics
    /// If the layout is not defined.
    #[inline]
    pub fn allocate(&self, mutator: &mut Mutator, layout: u32, length: usize) -> Result<ObjRef, Shortage<'_>> {
        let shape = self.shape(layout);
        let bytes = shape.bytes_for(|| length);
        if bytes >= LARGE_OBJECT_BYTES {
            return Err(self.order(mutator, layout, length));
        }
        if bytes > mutator.unused().len() {
            self.refill(mutator, bytes)?;
        }
        mutator.wish = None;
        let address = mutator.top;
        mutator.top += bytes;
        // SAFETY: those bytes have just been cut from the thread's own buffer.
        unsafe {
            ((address + WORD) as *mut u8).write_bytes(0, bytes - WORD);
            Ok(write_header(address, new_header(layout), shape, length))
        }
    }

    /// Turns a prepared block into an object. Like [`Self::allocate`], it must not run during a collection.
    pub fn adopt(&self, mutator: &mut Mutator, mut prepared: LargeBlock<'_>) -> Result<ObjRef, Shortage<'_>> {
        let LargeOrder { heap, layout, length, block_bytes } = prepared.order;
        assert!(std::ptr::eq(self, heap), "the block was ordered from another heap");
        let was_denied = std::mem::take(&mut mutator.was_denied);
        let Some(block) = prepared.block.take() else {
            if was_denied {
                return Err(Shortage::OutOfMemory);
            }
            mutator.was_denied = true;
            mutator.wish = Some(Wish { bytes: block_bytes, answer: Answer::Pending });
            return Err(Shortage::Collect(Request { kind: Kind::Full, cause: Cause::SystemLimit, collections: None }));
        };
        let shape = self.shape(layout);
        let cards = card_bytes(shape, length);
        let flags = PINNED | YOUNG | if cards > 0 { CARDED } else { 0 };
        // SAFETY: the block was sized for the cards and the object, and nobody else has it.
        let object = unsafe { write_header(block.start + cards, new_header(layout) | u64::from(flags), shape, length) };
        self.state.lock().large.add(LargeObject { object, block });
        Ok(object)
    }

    #[inline]
    pub(crate) fn shape(&self, layout: u32) -> Shape {
        self.shapes.shapes().get(layout).unwrap_or_else(|| panic!("layout {layout} is not defined"))
    }

    #[cold]
    fn refill(&self, mutator: &mut Mutator, bytes: usize) -> Result<(), Shortage<'_>> {
        if mutator.wish.take() == Some(Wish { bytes, answer: Answer::Refused }) {
            return Err(Shortage::OutOfMemory);
        }
        let mut state = self.state.lock();
        state.eden.take_back(mutator);
        let most = (state.eden.size() / 8).clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES);
        mutator.buffer_bytes = (2 * mutator.buffer_bytes).clamp(MIN_BUFFER_BYTES, most) & !(WORD - 1);
        let Some(buffer) = state.eden.take(bytes, mutator.buffer_bytes) else {
            return Err(self.wait_for_collection(&state, mutator, bytes));
        };
        mutator.set_buffer(buffer);
        Ok(())
    }

    #[cold]
    fn order(&self, mutator: &mut Mutator, layout: u32, length: usize) -> Shortage<'_> {
        let shape = self.shape(layout);
        let object_bytes = shape.bytes_for(|| length);
        let mut state = self.state.lock();
        // Finding the default limit reads files, which a short script should not pay for.
        if object_bytes > MIN_HEAP_BYTES && object_bytes > self.max_bytes() {
            return Shortage::OutOfMemory;
        }
        let block_bytes = (card_bytes(shape, length) + object_bytes).next_multiple_of(os::page_size());
        match mutator.wish.take().filter(|wish| wish.bytes == block_bytes).map(|wish| wish.answer) {
            Some(Answer::Granted) => {}
            Some(Answer::Refused) => {
                mutator.was_denied = false;
                return Shortage::OutOfMemory;
            }
            _ if state.eden.charge(block_bytes) => {}
            _ => return self.wait_for_collection(&state, mutator, block_bytes),
        }
        self.ordered_bytes.fetch_add(block_bytes, Relaxed);
        Shortage::Large(LargeOrder { heap: self, layout, length, block_bytes })
    }

    fn wait_for_collection(&self, state: &State, mutator: &mut Mutator, bytes: usize) -> Shortage<'_> {
        mutator.wish = Some(Wish { bytes, answer: Answer::Pending });
        let cause = if state.stressor.is_some() { Cause::Stress } else { Cause::Allocation };
        Shortage::Collect(Request { kind: Kind::Young, cause, collections: Some(self.collections()) })
    }
}
