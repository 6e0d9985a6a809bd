//! Guesses at the memory that a trace needs next. Tracing mostly waits for cache misses, and a wrong guess is cheap.

use crate::object::{CACHE_LINE, WORD};
use crate::space::Span;

/// A referent this far below its holder is taken to have been built as part of it.
const PART_BYTES: std::ops::RangeInclusive<usize> = 2 * CACHE_LINE..=8 << 10;

/// Starts to load the cache line at `address`, which need not be valid.
#[inline(always)]
pub(super) fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults and changes nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address as *const i8);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts to load a small object, which may straddle two cache lines.
#[inline(always)]
pub(super) fn prefetch_object(address: usize) {
    prefetch(address);
    prefetch(address + 3 * WORD);
}

/// Keeps ahead of work that moves up through memory, also just after it has jumped.
#[inline(always)]
pub(super) fn prefetch_stream(address: usize) {
    prefetch(address + 4 * CACHE_LINE);
    prefetch(address + 16 * CACHE_LINE);
}

/// Loads a whole structure on entering it at the top.
///
/// An object is allocated after its parts, so they lie just below it, and the way down to the first of them is a chain
/// of misses that no hardware predicts. The first part is assumed to be about as big as the others together.
#[derive(Default)]
pub(super) struct LookBehind {
    loaded: Span,
}

impl LookBehind {
    #[inline(always)]
    pub fn follow(&mut self, holder: usize, referent: usize) {
        let others = holder.wrapping_sub(referent);
        if !self.loaded.contains(referent) && PART_BYTES.contains(&others) {
            self.loaded = Span { start: referent.saturating_sub(others), end: holder };
            (self.loaded.start..holder).step_by(CACHE_LINE).for_each(prefetch);
        }
    }
}
