//! Work lists, and the loop that shares them among threads once a trace has proved long.
//!
//! Each worker has a private stack, and hands over half of it when another is idle. A work-stealing deque would
//! pay a fence for each object. Invariant: a stack that cannot grow drops the item and says so; the trace then finds
//! it again by scanning, so no shortage of memory can fail a collection.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::{Condvar, Mutex};

use super::crew::{Crew, MAX_WORKERS, wait_until};
use crate::ObjRef;
use crate::object::{CARD_SHIFT, CARDED};
use crate::shape::{Shapes, Slot, element_slots};

/// Items between two looks at whether anybody is idle.
const STRIDE: usize = 256;
/// A shorter stack is a list being followed, which a second thread would only slow.
const MIN_SHARED_ITEMS: usize = 4;
const FIRST_CAPACITY: usize = 256;

/// When a trace goes parallel, and how far its stacks may grow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    /// How many items to do before waking anybody.
    pub solo_items: usize,
    pub max_stack_items: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self { solo_items: 8 << 10, max_stack_items: usize::MAX }
    }
}

/// One word of work: an aligned address, or a [`Piece`].
pub(super) type Item = usize;

/// A share of an object's references. A long array has many, so that threads can divide it and stacks stay short.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub object: ObjRef,
    index: usize,
}

impl Piece {
    const TAG: usize = 1;
    /// Linux hands out higher addresses only on request.
    const ADDRESS_BITS: u32 = 48;
    const MAX_PER_ARRAY: usize = 1 << 14;
    /// Whole words of cards.
    const MIN_ELEMENTS: usize = 32 << CARD_SHIFT;

    fn elements_each(length: usize) -> usize {
        length.div_ceil(Self::MAX_PER_ARRAY).next_multiple_of(Self::MIN_ELEMENTS)
    }

    /// An object's pieces: just one, unless it is carded.
    ///
    /// # Safety
    /// `object` is live, and stays where it is while the pieces are in use.
    #[inline]
    pub unsafe fn all(object: ObjRef) -> impl DoubleEndedIterator<Item = Self> {
        let count = Self { object, index: 0 }.carded_length().map_or(1, |all| all.div_ceil(Self::elements_each(all)));
        (0..count).map(move |index| Self { object, index })
    }

    #[inline]
    fn carded_length(self) -> Option<usize> {
        // SAFETY: the object is live by the contract of `all`, and a carded one is an array.
        unsafe { (self.object.flags().load(Relaxed) & CARDED != 0).then(|| self.object.length()) }
    }

    /// The elements that it covers, if it is part of a carded array.
    #[inline]
    pub fn elements(self) -> Option<Range<usize>> {
        let length = self.carded_length()?;
        let each = Self::elements_each(length);
        Some(self.index * each..length.min((self.index + 1) * each))
    }

    #[inline(always)]
    pub fn for_each_slot(self, shapes: Shapes<'_>, visit: impl FnMut(Slot)) {
        match self.elements() {
            Some(elements) => element_slots(self.object, elements).for_each(visit),
            // SAFETY: the object is live by the contract of `all`.
            None => unsafe { shapes.of(self.object).for_each_slot(self.object, visit) },
        }
    }

    pub fn item(self) -> Item {
        self.index << Self::ADDRESS_BITS | self.object.address() | Self::TAG
    }

    #[inline(always)]
    pub fn from_item(item: Item) -> Option<Self> {
        if item & Self::TAG == 0 {
            return None;
        }
        let object = ObjRef::from_address(item & ((1 << Self::ADDRESS_BITS) - 1) & !Self::TAG)?;
        Some(Self { object, index: item >> Self::ADDRESS_BITS })
    }
}

pub(super) struct Stack {
    items: Vec<Item>,
    max_items: usize,
    /// An item was dropped.
    pub has_overflowed: bool,
}

impl Stack {
    pub fn new(pace: Pace) -> Self {
        let items = Vec::with_capacity(FIRST_CAPACITY.min(pace.max_stack_items));
        Self { items, max_items: pace.max_stack_items, has_overflowed: false }
    }

    #[inline(always)]
    pub fn push(&mut self, item: Item) {
        if self.items.len() == self.items.capacity() { self.grow_and_push(item) } else { self.items.push(item) }
    }

    #[cold]
    fn grow_and_push(&mut self, item: Item) {
        if self.items.len() < self.max_items && self.items.try_reserve(1).is_ok() {
            self.items.push(item);
        } else {
            self.has_overflowed = true;
        }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Item> {
        self.items.pop()
    }

    /// Returns whether an item was dropped, and allows a longer stack for the scan that must follow.
    pub fn take_overflow(&mut self) -> bool {
        self.max_items = self.max_items.saturating_mul(2);
        std::mem::take(&mut self.has_overflowed)
    }

    /// Splits off half of the items. A short stack is a path down a tree, with most of the work in its oldest items, so
    /// those are dealt in turn.
    fn split(&mut self) -> Option<Vec<Item>> {
        let mut given = Vec::new();
        given.try_reserve((self.items.len() / 2).max(FIRST_CAPACITY.min(self.max_items))).ok()?;
        if self.items.len() < FIRST_CAPACITY {
            let mut position = 0;
            given.extend(self.items.extract_if(.., |_| {
                position += 1;
                position % 2 == 0
            }));
        } else {
            given.extend(self.items.drain(self.items.len().div_ceil(2)..));
        }
        Some(given)
    }
}

/// One worker's part in a trace.
pub(super) trait Tracer: Sized {
    fn stack(&mut self) -> &mut Stack;

    /// Does up to `items` items, and leaves the rest on the stack. `SHARED` says that other workers may be running.
    fn advance<const SHARED: bool>(&mut self, items: usize);
}

/// Empties `lead`'s stack. Helpers get their tracers from `start` and hand them to `finish`. Returns how many worked.
pub(super) fn trace<T: Tracer>(
    lead: &mut T,
    crew: &mut Crew,
    pace: Pace,
    start: impl Fn() -> T + Sync,
    finish: impl Fn(T) + Sync,
) -> usize {
    lead.advance::<false>(pace.solo_items);
    while lead.stack().items.len() < MIN_SHARED_ITEMS || crew.size() == 1 {
        if lead.stack().items.is_empty() {
            return 1;
        }
        lead.advance::<false>(STRIDE);
    }
    let exchange = Exchange::new();
    let help = || {
        let mut tracer = start();
        if let Some(items) = exchange.take(0) {
            tracer.stack().items = items;
            exchange.work(&mut tracer);
        }
        finish(tracer);
    };
    crew.run(|| exchange.work(lead), &help)
}

/// Where busy workers leave items for idle ones. The trace is over when nobody is busy and nothing is on offer.
struct Exchange {
    offers: Mutex<Offers>,
    changed: Condvar,
    is_wanted: AtomicBool,
    /// One worker is busy and nothing is on offer. Only that worker can change this, so it needs no atomic updates.
    is_solo: AtomicBool,
}

struct Offers {
    stacks: Vec<Vec<Item>>,
    busy: usize,
    idle: usize,
}

impl Exchange {
    fn new() -> Self {
        let offers = Offers { stacks: Vec::with_capacity(MAX_WORKERS), busy: 1, idle: 0 };
        Self {
            offers: Mutex::new(offers),
            changed: Condvar::new(),
            is_wanted: AtomicBool::new(false),
            is_solo: AtomicBool::new(true),
        }
    }

    fn work(&self, tracer: &mut impl Tracer) {
        loop {
            if self.is_solo.load(Acquire) {
                tracer.advance::<false>(STRIDE)
            } else {
                tracer.advance::<true>(STRIDE)
            }
            let stack = tracer.stack();
            if stack.items.is_empty() {
                let Some(items) = self.take(1) else { return };
                stack.items = items;
            } else if stack.items.len() >= MIN_SHARED_ITEMS && self.is_wanted.load(Relaxed) {
                self.offer(stack);
            }
        }
    }

    fn offer(&self, stack: &mut Stack) {
        let Some(items) = stack.split() else { return };
        let mut offers = self.offers.lock();
        offers.stacks.push(items);
        self.publish(&offers);
        self.changed.notify_one();
    }

    /// Waits for items, or for the end. `was_busy` is 1, or 0 for a helper that has just come.
    fn take(&self, was_busy: usize) -> Option<Vec<Item>> {
        let mut offers = self.offers.lock();
        offers.busy -= was_busy;
        offers.idle += 1;
        self.publish(&offers);
        wait_until(&mut offers, &self.changed, |offers| offers.busy == 0 || !offers.stacks.is_empty());
        offers.idle -= 1;
        let items = offers.stacks.pop();
        if items.is_some() {
            offers.busy += 1;
            self.publish(&offers);
        } else {
            self.changed.notify_all();
        }
        items
    }

    fn publish(&self, offers: &Offers) {
        self.is_wanted.store(offers.idle > offers.stacks.len(), Relaxed);
        self.is_solo.store(offers.busy == 1 && offers.stacks.is_empty(), Release);
    }
}
