//! Promotion without copying, for phases in which nearly everything survives.
//!
//! The policy then opens eden at the top of the old generation, and a young collection only has to declare its objects
//! old. Whatever was dead among them waits for a full collection. This gives what pretenuring by allocation site gives,
//! with no profile and no second version of the compiled code.
//!
//! Invariant: the survivor space is empty meanwhile, so afterwards nothing is young and nothing needs remembering.

use std::sync::atomic::Ordering::Relaxed;

use super::prefetch::prefetch_stream;
use crate::heap::State;
use crate::object::{MARKED, ObjRef, UNLOGGED};
use crate::shape::Shapes;

/// Makes every object old where it lies, and leaves the young large ones marked.
///
/// # Safety
/// The world is stopped, the buffers are retired, `state.remembered` has everything that mutators remembered, and
/// eden starts where the old generation's objects end.
pub(super) unsafe fn tenure(state: &mut State, shapes: Shapes<'_>) {
    let remembered = std::mem::take(&mut state.remembered);
    let eden = state.eden.used();
    state.old.extend_to(eden.end);
    // SAFETY: every object passed here is live or walkable, and its cards, if any, lie just below it.
    let set_flags = |object: ObjRef, added: u8| unsafe {
        object.flags().store(object.flags().load(Relaxed) | added, Relaxed);
    };
    let forget = |object: ObjRef| {
        set_flags(object, UNLOGGED);
        // SAFETY: as above.
        unsafe { object.cards().set_bytes(0) };
    };
    let walked = if remembered.is_incomplete { state.old.used() } else { eden };
    // SAFETY: the old generation, which now includes eden, is walkable.
    unsafe {
        shapes.walk(walked, |object, _| {
            prefetch_stream(object.address());
            set_flags(object, UNLOGGED);
        })
    };
    remembered.objects.into_iter().for_each(forget);
    if remembered.is_incomplete {
        state.large.old.iter().for_each(|large| forget(large.object));
    }
    for large in &state.large.young {
        forget(large.object);
        set_flags(large.object, MARKED);
    }
}
