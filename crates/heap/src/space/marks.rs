//! The side tables of a full collection: which words of the old generation are live, and where they will go.
//!
//! Every word of a live object is marked, so an object's new place is its block's destination plus a count of the
//! bits before it. Both lie in one cache line, and headers need no forwarding pointer. Everything here is an offset
//! from the start of the old generation, and so survives that range being moved.
//!
//! Invariant: the tables are all zeros between collections.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::Span;
use crate::object::WORD;
use crate::os::{HUGE_PAGE, Mapping};

/// The bytes that one [`Block`] covers.
pub(crate) const BLOCK_BYTES: usize = u64::BITS as usize * WORD;
/// The bytes that one [`Region`] covers: a worker's unit of compaction, small enough to stay in its cache.
pub(crate) const REGION_BYTES: usize = 128 << 10;

#[repr(C)]
pub(crate) struct Block {
    pub live: AtomicU64,
    /// Where the block's first live word goes.
    pub destination: AtomicUsize,
}

#[repr(C)]
pub(crate) struct Region {
    /// The end of a live object that starts in an earlier region and reaches into this one, or 0.
    pub overhang_end: AtomicUsize,
    /// The last region that this one's objects refer to, if that is a later one.
    pub reach: AtomicUsize,
    /// Its objects have left, so their memory may be overwritten.
    pub is_vacated: AtomicBool,
}

#[derive(Debug)]
pub(crate) struct MarkTables {
    blocks: Mapping,
    regions: Mapping,
}

/// Bytes for a table of `T` that covers the regions of `capacity` bytes, and one more.
fn table_bytes<T>(capacity: usize, bytes_per_entry: usize) -> usize {
    (capacity.div_ceil(REGION_BYTES) + 1) * (REGION_BYTES / bytes_per_entry) * size_of::<T>()
}

/// # Safety
/// Zeros are a valid `T`, and the mapping is used as nothing else.
#[inline(always)]
unsafe fn table<T>(mapping: &Mapping) -> &[T] {
    // SAFETY: the caller's contract; mappings are aligned and start as zeros.
    unsafe { std::slice::from_raw_parts(mapping.span().start as *const T, mapping.span().len() / size_of::<T>()) }
}

/// `count` bits from bit `first`, for a count of 1 to 64.
#[inline(always)]
fn bits(first: usize, count: usize) -> u64 {
    (u64::MAX >> (u64::BITS as usize - count)) << first
}

#[inline(always)]
fn bit_of(offset: usize) -> usize {
    offset % BLOCK_BYTES / WORD
}

impl MarkTables {
    pub fn new(capacity: usize) -> Option<Self> {
        let blocks = Mapping::new(table_bytes::<Block>(capacity, BLOCK_BYTES))?;
        Some(Self { blocks, regions: Mapping::new(table_bytes::<Region>(capacity, REGION_BYTES))? })
    }

    pub fn resize(&mut self, capacity: usize) -> bool {
        self.blocks.resize(table_bytes::<Block>(capacity, BLOCK_BYTES))
            && self.regions.resize(table_bytes::<Region>(capacity, REGION_BYTES))
    }

    #[inline(always)]
    pub fn marks(&self) -> Marks<'_> {
        // SAFETY: both kinds of entry are atomic integers and flags.
        unsafe { Marks { blocks: table(&self.blocks), regions: table(&self.regions) } }
    }

    /// Gets ready to mark `bytes` of objects.
    pub fn prepare(&mut self, bytes: usize) {
        if table_bytes::<Block>(bytes, BLOCK_BYTES) >= HUGE_PAGE {
            self.blocks.use_huge_pages();
        }
    }

    /// Zeroes the entries for `offsets`.
    pub fn clear(&mut self, offsets: Span) {
        let entries = |mapping: &Mapping, entry_bytes: usize, covered: usize| {
            let first = mapping.span().start;
            Span {
                start: first + offsets.start / covered * entry_bytes,
                end: first + (offsets.end / covered + 1) * entry_bytes,
            }
        };
        let blocks = entries(&self.blocks, size_of::<Block>(), BLOCK_BYTES);
        // SAFETY: the entries lie inside the tables, `&mut self` shows that nobody reads them, and all others are zero.
        unsafe {
            if blocks.len() < HUGE_PAGE || !self.blocks.release(self.blocks.span()) {
                blocks.set_bytes(0);
            }
            entries(&self.regions, size_of::<Region>(), REGION_BYTES).set_bytes(0);
        }
    }
}

/// The tables, in a form that a worker can keep in registers.
#[derive(Clone, Copy)]
pub(crate) struct Marks<'a> {
    blocks: &'a [Block],
    regions: &'a [Region],
}

impl<'a> Marks<'a> {
    #[inline(always)]
    pub fn block(&self, offset: usize) -> &'a Block {
        &self.blocks[offset / BLOCK_BYTES]
    }

    #[inline(always)]
    pub fn region(&self, index: usize) -> &'a Region {
        &self.regions[index]
    }

    #[inline(always)]
    pub fn is_marked(&self, offset: usize) -> bool {
        self.block(offset).live.load(Relaxed) >> bit_of(offset) & 1 != 0
    }

    /// Marks an object's words, and returns whether this call was the first to.
    #[inline(always)]
    pub fn mark<const SHARED: bool>(&self, offset: usize, bytes: usize) -> bool {
        let in_block = bytes.min(BLOCK_BYTES - offset % BLOCK_BYTES);
        let (live, mask) = (&self.block(offset).live, bits(bit_of(offset), in_block / WORD));
        let before = live.load(Relaxed);
        if before & mask != 0 {
            return false;
        }
        if !SHARED {
            live.store(before | mask, Relaxed);
        } else if live.fetch_or(mask, Relaxed) & mask != 0 {
            return false;
        }
        if in_block < bytes {
            self.mark_overhang::<SHARED>(Span { start: offset + in_block, end: offset + bytes });
        }
        true
    }

    #[inline(never)]
    fn mark_overhang<const SHARED: bool>(&self, rest: Span) {
        for offset in (rest.start..rest.end).step_by(BLOCK_BYTES) {
            let (live, mask) = (&self.block(offset).live, bits(0, (rest.end - offset).min(BLOCK_BYTES) / WORD));
            if SHARED {
                live.fetch_or(mask, Relaxed);
            } else {
                live.store(live.load(Relaxed) | mask, Relaxed);
            }
            if offset.is_multiple_of(REGION_BYTES) {
                self.region(offset / REGION_BYTES).overhang_end.store(rest.end, Relaxed);
            }
        }
    }

    /// Notes that the object at `offset` refers to the one at `target`, in a later region.
    #[inline(always)]
    pub fn note_reach(&self, offset: usize, target: usize) {
        let reach = &self.region(offset / REGION_BYTES).reach;
        if target / REGION_BYTES > reach.load(Relaxed) {
            reach.fetch_max(target / REGION_BYTES, Relaxed);
        }
    }

    /// Where the word at `offset` goes, once the blocks have their destinations.
    #[inline(always)]
    pub fn destination(&self, offset: usize) -> usize {
        let block = self.block(offset);
        let earlier = block.live.load(Relaxed) & !(u64::MAX << bit_of(offset));
        block.destination.load(Relaxed) + earlier.count_ones() as usize * WORD
    }

    /// The first word of `within` that is live, or that is dead; failing that, its end.
    #[inline(always)]
    pub fn find(&self, within: Span, live: bool) -> usize {
        let mut offset = within.start;
        while offset < within.end {
            let marks = self.block(offset).live.load(Relaxed);
            let ahead = if live { marks } else { !marks } >> bit_of(offset);
            if ahead != 0 {
                return within.end.min(offset + ahead.trailing_zeros() as usize * WORD);
            }
            offset = (offset + 1).next_multiple_of(BLOCK_BYTES);
        }
        within.end
    }

    /// Visits each stretch of live words in `within`, cut off at its ends.
    #[inline(always)]
    pub fn for_each_run(&self, mut within: Span, mut visit: impl FnMut(Span)) {
        while within.start < within.end {
            let start = self.find(within, true);
            within.start = self.find(Span { start, end: within.end }, false);
            if start < within.end {
                visit(Span { start, end: within.start });
            }
        }
    }
}
