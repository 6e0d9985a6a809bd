//! Layouts in the form that allocation and tracing read, and walks over objects and their references.
//!
//! Invariant: a published table is never freed or changed below its length, so readers take no lock while another
//! thread defines layouts. A lock would be paid at each allocation by the interpreter.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use parking_lot::Mutex;

use crate::layout::{Element, Layout, MAX_LAYOUTS, array_bytes, record_bytes};
use crate::object::{LAYOUT_SHIFT, ObjRef, WORD, new_header};
use crate::space::Span;

/// The layout id of a gap between objects. Its size in bytes is where the sync word would be.
const FILLER: u32 = MAX_LAYOUTS;

/// The address of a word that holds a reference or null.
pub(crate) type Slot = *mut usize;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    /// Bit `i` of `refs` says that the `i`th word from the end is a reference.
    Record {
        bytes: u32,
        refs: u64,
    },
    /// A record with a reference too far from its end for the mask. The vector has an entry for each field.
    Wide {
        is_ref: *const Vec<bool>,
    },
    Array(Element),
}

impl Shape {
    /// The size of an object of this shape. Records ignore `length`.
    #[inline(always)]
    pub fn bytes_for(self, length: impl FnOnce() -> usize) -> usize {
        match self {
            Shape::Record { bytes, .. } => bytes as usize,
            // SAFETY: the table keeps the vector until the heap is dropped.
            Shape::Wide { is_ref } => record_bytes(unsafe { &*is_ref }.len()),
            Shape::Array(element) => array_bytes(element, length()),
        }
    }

    /// # Safety
    /// `object` has this shape.
    #[inline(always)]
    pub unsafe fn bytes_of(self, object: ObjRef) -> usize {
        // SAFETY: only arrays are asked for their length.
        self.bytes_for(|| unsafe { object.length() })
    }

    pub fn has_refs(self) -> bool {
        !matches!(self, Shape::Record { refs: 0, .. } | Shape::Array(Element::Byte | Element::Word))
    }

    /// Visits the reference slots from last to first, so that a stack gives them back in order.
    ///
    /// # Safety
    /// `object` has this shape.
    #[inline(always)]
    pub unsafe fn for_each_slot(self, object: ObjRef, mut visit: impl FnMut(Slot)) {
        match self {
            Shape::Record { bytes, mut refs } => {
                let last = object.address() + bytes as usize - WORD;
                while refs != 0 {
                    visit((last - refs.trailing_zeros() as usize * WORD) as Slot);
                    refs &= refs - 1;
                }
            }
            Shape::Wide { is_ref } => {
                // SAFETY: the table keeps the vector until the heap is dropped.
                for (field, _) in unsafe { &*is_ref }.iter().enumerate().rev().filter(|(_, is_ref)| **is_ref) {
                    visit((object.address() + record_bytes(field)) as Slot);
                }
            }
            // SAFETY: the caller's contract.
            Shape::Array(Element::Ref) => element_slots(object, 0..unsafe { object.length() }).for_each(visit),
            Shape::Array(_) => {}
        }
    }
}

/// The slots of some elements of an array of references, from last to first.
#[inline(always)]
pub(crate) fn element_slots(array: ObjRef, elements: Range<usize>) -> impl Iterator<Item = Slot> {
    elements.rev().map(move |index| array.elements().cast::<usize>().wrapping_add(index))
}

/// Makes `gap` something that a walk can step over.
///
/// # Safety
/// `gap` is unused memory of the heap, shorter than 4 GiB.
#[inline]
pub(crate) unsafe fn fill(gap: Span) {
    if !gap.is_empty() {
        // SAFETY: the caller's contract; gaps are whole words.
        unsafe { (gap.start as *mut u64).write(new_header(FILLER) | (gap.len() as u64) << 32) }
    }
}

/// The shapes that were defined when it was taken.
#[derive(Clone, Copy)]
pub(crate) struct Shapes<'a>(&'a [Shape]);

// SAFETY: the pointer in a wide shape leads to data that nobody changes.
unsafe impl Sync for Shapes<'_> {}

impl Shapes<'_> {
    #[inline]
    pub fn get(self, layout: u32) -> Option<Shape> {
        self.0.get(layout as usize).copied()
    }

    pub fn count(self) -> usize {
        self.0.len()
    }

    /// The shape that a header names. A bad root or a missed barrier usually shows up here first.
    #[inline(always)]
    fn of_header(self, header: u64) -> Shape {
        self.get(header as u32 >> LAYOUT_SHIFT).unwrap_or_else(|| corrupt_header(header))
    }

    /// # Safety
    /// `object` is readable.
    #[inline(always)]
    pub unsafe fn of(self, object: ObjRef) -> Shape {
        // SAFETY: the caller's contract.
        self.of_header(unsafe { object.header() }.load(Relaxed))
    }

    /// Visits the objects of `span` in order, and returns where the last one ends.
    ///
    /// # Safety
    /// Objects and fillers lie end to end from the start of `span` to at least its end.
    #[inline(always)]
    pub unsafe fn walk(self, span: Span, mut visit: impl FnMut(ObjRef, Shape)) -> usize {
        let (mut at, mut recent) = (span.start, Recent::new(self));
        while at < span.end {
            // SAFETY: `at` is the start of an object or a filler, by the caller's contract and the steps below.
            unsafe {
                let object = ObjRef::new_unchecked(at);
                let header = object.header().load(Relaxed);
                if let Some(shape) = recent.record(header) {
                    at += shape.bytes_of(object);
                    visit(object, shape);
                } else if header as u32 >> LAYOUT_SHIFT == FILLER {
                    at += (header >> 32) as usize;
                } else {
                    let shape = recent.look_up(header);
                    at += shape.bytes_of(object);
                    visit(object, shape);
                }
            }
        }
        at
    }
}

/// Shapes, and the last record among them that was looked up.
///
/// Neighbours tend to share a layout. Testing for that is a predicted branch, so the processor runs ahead to the
/// object's fields and to the next object, where a look-up makes it wait for the header and then for the table.
pub(crate) struct Recent<'a> {
    pub shapes: Shapes<'a>,
    header: u32,
    bytes: u32,
    refs: u64,
}

impl<'a> Recent<'a> {
    #[inline(always)]
    pub fn new(shapes: Shapes<'a>) -> Self {
        Self { shapes, header: u32::MAX, bytes: 0, refs: 0 }
    }

    /// The shape that a header names, if it is that record's.
    #[inline(always)]
    pub fn record(&self, header: u64) -> Option<Shape> {
        (header as u32 == self.header).then_some(Shape::Record { bytes: self.bytes, refs: self.refs })
    }

    #[inline(always)]
    pub fn look_up(&mut self, header: u64) -> Shape {
        let shape = self.shapes.of_header(header);
        if let Shape::Record { bytes, refs } = shape {
            (self.header, self.bytes, self.refs) = (header as u32, bytes, refs);
        }
        shape
    }
}

#[cold]
fn corrupt_header(header: u64) -> ! {
    panic!("the heap is corrupt: the header {header:#018x} names no layout")
}

/// A table of shapes that only grows.
#[derive(Default)]
pub(crate) struct ShapeTable {
    first: AtomicPtr<Shape>,
    count: AtomicUsize,
    storage: Mutex<Storage>,
}

#[derive(Default)]
struct Storage {
    current: Vec<Shape>,
    outgrown: Vec<Vec<Shape>>,
    #[expect(clippy::vec_box, reason = "shapes point at the boxed vectors")]
    wide: Vec<Box<Vec<bool>>>,
}

// SAFETY: the pointers in the shapes lead into `wide`, which travels with them.
unsafe impl Send for Storage {}

impl ShapeTable {
    #[inline]
    pub fn shapes(&self) -> Shapes<'_> {
        match self.count.load(Acquire) {
            0 => Shapes(&[]),
            // SAFETY: `first` was published before `count`, so it holds at least that many, and it is never freed.
            count => Shapes(unsafe { std::slice::from_raw_parts(self.first.load(Acquire), count) }),
        }
    }

    pub fn define(&self, id: u32, layout: &Layout) {
        let mut storage = self.storage.lock();
        let count = storage.current.len();
        if (id as usize) < count {
            return;
        }
        assert!(id as usize == count && id < MAX_LAYOUTS, "layout {id} was defined when the next id was {count}");
        let shape = storage.shape_of(layout);
        if count == storage.current.capacity() {
            let mut larger = Vec::with_capacity(64.max(2 * count));
            larger.extend_from_slice(&storage.current);
            let outgrown = std::mem::replace(&mut storage.current, larger);
            storage.outgrown.push(outgrown);
        }
        storage.current.push(shape);
        self.first.store(storage.current.as_mut_ptr(), Release);
        self.count.store(count + 1, Release);
    }
}

impl Storage {
    fn shape_of(&mut self, layout: &Layout) -> Shape {
        let is_ref = match layout {
            Layout::Array(element) => return Shape::Array(*element),
            Layout::Record(is_ref) => is_ref,
        };
        let (far, near) = is_ref.split_at(is_ref.len().saturating_sub(u64::BITS as usize));
        if let (false, Ok(bytes)) = (far.contains(&true), u32::try_from(record_bytes(is_ref.len()))) {
            return Shape::Record { bytes, refs: near.iter().fold(0, |refs, &is_ref| refs << 1 | u64::from(is_ref)) };
        }
        Shape::Wide { is_ref: &**self.wide.push_mut(Box::new(is_ref.clone())) }
    }
}
