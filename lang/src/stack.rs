//! Lets recursion over deeply nested source run on any thread.
//!
//! Nesting is limited, but an unoptimised build needs some 10 KiB for each level, and a host may call from a small
//! stack. Shallow recursion leaves the stack alone, because finding its bounds costs as much as checking a short script.

use std::cell::Cell;

const SHALLOW: u32 = 24;
/// Enough for one level, with whatever it calls that does not come back here, such as a walk over a type.
const RED_ZONE: usize = 512 << 10;
const SEGMENT: usize = 4 << 20;

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// Runs one level of a recursion, on a new stack if this one is nearly full.
#[inline]
pub(crate) fn deeper<T>(level: impl FnOnce() -> T) -> T {
    let depth = DEPTH.replace(DEPTH.get() + 1);
    let result = if depth < SHALLOW { level() } else { with_room(level) };
    DEPTH.set(depth);
    result
}

#[cold]
#[inline(never)]
fn with_room<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(RED_ZONE, SEGMENT, level)
}
