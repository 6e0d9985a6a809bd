//! Keeps dead old objects from holding young ones, where so little is alive that all of it can be traced first.
//!
//! A scavenge takes every remembered object to be alive. In a linked queue one promoted node then holds each that is
//! added after it, for ever: they are promoted in turn, and a full collection only promotes the next culprit.

use rustc_hash::FxHashSet;

use crate::Roots;
use crate::layout::Element;
use crate::object::ObjRef;
use crate::shape::{Shape, Shapes};

/// The references in an array that cost as much as one object.
const ELEMENTS_PER_OBJECT: usize = 16;

/// Clears the references in those of `remembered` that are dead. Gives the number of live objects, unless that is above
/// `budget` or none was dead.
///
/// # Safety
/// The world is stopped, `roots` are all of its roots, and `remembered` are objects.
pub(super) unsafe fn prune(
    remembered: &[ObjRef],
    shapes: Shapes<'_>,
    roots: &mut dyn Roots,
    budget: usize,
) -> Option<usize> {
    let mut trace = Trace { live: FxHashSet::default(), unscanned: Vec::new(), budget: Some(budget) };
    // SAFETY: `Roots` gives valid slots.
    roots.strong(&mut |slot| trace.reach(ObjRef::from_address(unsafe { *slot })));
    // Until a full collection has cleared it, a weak reference can bring an old object back.
    roots.weak(&mut |object| {
        trace.reach(Some(object));
        Some(object)
    });
    while let Some(object) = trace.unscanned.pop() {
        // SAFETY: the object is reachable, and nothing has moved yet.
        unsafe {
            let shape = shapes.of(object);
            if let Shape::Array(Element::Ref) = shape {
                trace.spend(object.length() / ELEMENTS_PER_OBJECT);
            }
            trace.budget?;
            shape.for_each_slot(object, |slot| trace.reach(ObjRef::from_address(*slot)));
        }
    }
    let spent = budget - trace.budget?;
    // Clearing a large array would cost far more than the scavenge's look at its dirty cards.
    // SAFETY: the caller's contract.
    let mut dead = remembered.iter().filter(|it| !trace.live.contains(it) && !unsafe { it.is_pinned() }).peekable();
    dead.peek()?;
    // SAFETY: nothing can reach these objects again, and null is a valid reference.
    dead.for_each(|&object| unsafe { shapes.of(object).for_each_slot(object, |slot| *slot = 0) });
    Some(spent)
}

struct Trace {
    live: FxHashSet<ObjRef>,
    unscanned: Vec<ObjRef>,
    /// `None` once it has run out, or memory has.
    budget: Option<usize>,
}

impl Trace {
    fn spend(&mut self, objects: usize) {
        self.budget = self.budget.and_then(|budget| budget.checked_sub(objects));
    }

    fn reach(&mut self, object: Option<ObjRef>) {
        let Some(object) = object.filter(|_| self.budget.is_some()) else { return };
        if self.live.try_reserve(1).is_err() || self.unscanned.try_reserve(1).is_err() {
            self.budget = None;
        } else if self.live.insert(object) {
            self.unscanned.push(object);
            self.spend(1);
        }
    }
}
