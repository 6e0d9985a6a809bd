//! Walks over the whole heap that change nothing: the census and the verifier.
//!
//! The verifier shares no logic with the collectors beyond the walk. It trusts no reference until it has found an
//! object that starts there.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use crate::heap::State;
use crate::layout::Element;
use crate::object::{AGED, CARD_SHIFT, CARDED, ObjRef, PINNED, UNLOGGED, WORD, YOUNG};
use crate::shape::{Shape, Shapes, Slot};
use crate::space::Span;
use crate::{Heap, Roots};

/// The objects of one layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Census {
    /// The layout's id.
    pub layout: u32,
    /// How many there are.
    pub objects: usize,
    /// Their total size.
    pub bytes: usize,
}

impl State {
    /// The ranges of small objects, and whether each is old.
    fn small_spans(&self) -> [(Span, bool); 3] {
        [(self.old.used(), true), (self.young.survivors(), false), (self.eden.used(), false)]
    }
}

impl Heap {
    /// Counts the objects of each layout that has any, most bytes first. After a full collection they are all live.
    ///
    /// # Safety
    /// As for [`Self::collect`].
    pub unsafe fn census(&self, roots: &mut dyn Roots) -> Vec<Census> {
        let state = self.state.lock();
        let shapes = self.shapes.shapes();
        let mut rows: Vec<_> =
            (0..shapes.count() as u32).map(|layout| Census { layout, objects: 0, bytes: 0 }).collect();
        // SAFETY: the world is stopped, and with the rest of each buffer filled the spaces are walkable.
        unsafe {
            roots.mutators(&mut |mutator| crate::shape::fill(mutator.unused()));
            let mut count = |object: ObjRef, shape: Shape| {
                let row = &mut rows[object.layout() as usize];
                row.objects += 1;
                row.bytes += shape.bytes_of(object);
            };
            for (span, _) in state.small_spans() {
                shapes.walk(span, &mut count);
            }
            state.large.objects().for_each(|large| count(large.object, shapes.of(large.object)));
        }
        rows.retain(|row| row.objects > 0);
        rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
        rows
    }

    /// Checks every root and object, and describes the first fault.
    ///
    /// # Safety
    /// The world is stopped, the buffers are retired, and `state.remembered` has everything that mutators remembered.
    pub(crate) unsafe fn find_fault(&self, state: &State, roots: &mut dyn Roots) -> Result<(), String> {
        let shapes = self.shapes.shapes();
        let mut verifier = Verifier {
            heap: self,
            // SAFETY: the caller's contract.
            starts: state.small_spans().map(|(span, is_old)| unsafe { Starts::find(shapes, span, is_old) }),
            large: state.large.objects().map(|large| large.object).collect(),
            remembered: (!state.remembered.is_incomplete).then(|| state.remembered.objects.iter().copied().collect()),
            fault: None,
        };
        // SAFETY: `Roots` gives valid slots, the spaces are walkable, and listed large objects are in use.
        unsafe {
            roots.strong(&mut |slot| _ = verifier.check_reference(*slot, || format!("the root at {slot:p}")));
            roots.weak(&mut |object| {
                verifier.check_reference(object.address(), || "a weak reference".into());
                Some(object)
            });
            for (span, is_old) in state.small_spans() {
                let end = shapes.walk(span, |object, shape| verifier.check_object(object, shape, is_old, 0));
                verifier.require(end == span.end, || format!("the last object of {span:x?} ends at {end:#x}"));
            }
            for (list, is_old) in [(&state.large.old, true), (&state.large.young, false)] {
                for large in list {
                    let shape = shapes.of(large.object);
                    let carded = if matches!(shape, Shape::Array(Element::Ref)) { CARDED } else { 0 };
                    verifier.check_object(
                        large.object,
                        shape,
                        is_old,
                        PINNED | carded | if is_old { 0 } else { YOUNG },
                    );
                }
            }
        }
        verifier.fault.map_or(Ok(()), Err)
    }
}

/// Where objects start in one space: a bit for each word.
struct Starts {
    span: Span,
    is_old: bool,
    bits: Vec<u64>,
}

impl Starts {
    /// # Safety
    /// `span` is walkable.
    unsafe fn find(shapes: Shapes<'_>, span: Span, is_old: bool) -> Self {
        let mut bits = vec![0; (span.len() / WORD).div_ceil(64)];
        let note = |object: ObjRef, _| {
            let word = (object.address() - span.start) / WORD;
            bits[word / 64] |= 1 << (word % 64);
        };
        // SAFETY: the caller's contract.
        unsafe { shapes.walk(span, note) };
        Self { span, is_old, bits }
    }

    fn contains(&self, address: usize) -> bool {
        let word = address.wrapping_sub(self.span.start) / WORD;
        self.span.contains(address) && address.is_multiple_of(WORD) && self.bits[word / 64] >> (word % 64) & 1 != 0
    }
}

struct Verifier<'a> {
    heap: &'a Heap,
    starts: [Starts; 3],
    large: HashSet<ObjRef>,
    /// `None` if the list is known to be incomplete.
    remembered: Option<HashSet<ObjRef>>,
    fault: Option<String>,
}

impl Verifier<'_> {
    #[inline]
    fn require(&mut self, holds: bool, describe: impl FnOnce() -> String) {
        if !holds && self.fault.is_none() {
            self.fault = Some(describe());
        }
    }

    /// Checks that `value` is null or an object, and returns whether it is a young one.
    #[inline]
    fn check_reference(&mut self, value: usize, holder: impl FnOnce() -> String) -> bool {
        let Some(object) = ObjRef::from_address(value) else { return false };
        if let Some(space) = self.starts.iter().find(|starts| starts.contains(value)) {
            return !space.is_old;
        }
        if self.large.contains(&object) {
            // SAFETY: listed objects are in use.
            return unsafe { object.flags() }.load(Relaxed) & YOUNG != 0;
        }
        self.require(self.heap.immortals.contains(value), || {
            format!("{} holds {value:#x}, which is no object", holder())
        });
        false
    }

    /// # Safety
    /// `object` has this shape.
    unsafe fn check_object(&mut self, object: ObjRef, shape: Shape, is_old: bool, expected_flags: u8) {
        // SAFETY: the caller's contract.
        let (flags, layout) = unsafe { (object.flags().load(Relaxed), object.layout()) };
        let name = || format!("{} object {object:?} of layout {layout}", if is_old { "the old" } else { "the young" });
        let optional = if is_old {
            UNLOGGED
        } else if flags & PINNED != 0 {
            AGED
        } else {
            0
        };
        self.require(flags & !optional == expected_flags, || format!("{} has the flags {flags:#010b}", name()));
        let is_logged = flags & UNLOGGED == 0;
        if is_old && is_logged {
            let is_listed = self.remembered.as_ref().is_none_or(|listed| listed.contains(&object));
            self.require(is_listed, || format!("{} is logged but on no list", name()));
        }
        let check = |slot: Slot| {
            let holder = || format!("offset {} of {}", slot as usize - object.address(), name());
            // SAFETY: the slot lies in the object.
            if self.check_reference(unsafe { *slot }, holder) {
                let has_card = flags & CARDED == 0 || {
                    let index = (slot as usize - object.elements() as usize) / WORD;
                    // SAFETY: the object is carded, and has that element.
                    unsafe { object.card(index >> CARD_SHIFT) }.load(Relaxed) == 1
                };
                let is_covered = has_card && (is_logged || !is_old);
                self.require(is_covered, || format!("{} refers to a young object, but missed its barrier", holder()));
            }
        };
        // SAFETY: the caller's contract.
        unsafe { shape.for_each_slot(object, check) };
    }
}
