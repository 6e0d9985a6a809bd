//! Sorting strings, a few bytes at a time.
//!
//! A comparison sort would follow two pointers for each comparison, and miss the cache on both. Here each string's next
//! bytes are copied into a key, the keys are sorted with no look at the heap, and so in a safe region, and each run of
//! equal keys is then sorted by the bytes after those.

use std::ops::Range;

use smallvec::SmallVec;
use stillpoint_heap::WORD;
use stillpoint_interp::Thrown;
use stillpoint_lang::mir::LayoutId;

use super::{Args, Outcome, give};
use crate::vm::context::{Cx, Rooted};
use crate::vm::steady::Text;

/// Each may miss the cache.
const STRINGS_BETWEEN_POLLS: usize = 64;
/// This many keys are sorted in less time than a safe region is worth.
const FEW: usize = 64;
/// How many words a round may pass over because all its strings share them.
const MOST_SHARED_WORDS: usize = 16;
/// `Key::rest` of a string that goes on past the key's word.
const GOES_ON: u64 = WORD as u64 + 1;
const INDEX_BITS: u32 = 56;

/// From the top: one word of a string, big-endian; a byte for how much is left from that word on, which tells a zero
/// byte from padding; and the string's index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(u128);

impl Key {
    #[inline]
    fn new(text: Text, word: usize, index: usize) -> Self {
        let bytes = text.words().get(word).map_or(0, |&bytes| u64::from_be_bytes(bytes));
        let rest = ((text.len() - word * WORD) as u64).min(GOES_ON);
        Self(u128::from(bytes) << 64 | u128::from(rest << INDEX_BITS | index as u64))
    }

    fn rank(self) -> u128 {
        self.0 >> INDEX_BITS
    }

    fn rest(self) -> u64 {
        self.0 as u64 >> INDEX_BITS
    }

    fn index(self) -> usize {
        (self.0 as u64 & ((1 << INDEX_BITS) - 1)) as usize
    }
}

/// Some keys whose strings agree before this word, and are all longer than that.
type Runs = SmallVec<[(Range<usize>, usize); 8]>;

pub fn strings(cx: &mut Cx, args: Args) -> Outcome {
    let array = args.object(0);
    // SAFETY: it is a rooted array.
    let count = (args.int(1).max(0) as usize).min(unsafe { cx.get(array).length() });
    // Another thread may write to the array, so its strings are read only once.
    let copy = cx.allocate(LayoutId::STRS, count)?;
    let copy = cx.root(copy);
    let mut keys = SmallVec::<[Key; FEW]>::new();
    keys.try_reserve_exact(count).map_err(|_| cx.throw_out_of_memory())?;
    if count > FEW {
        // The first touch of its pages takes long.
        cx.safe_region(|| keys.resize(count, Key(0)));
    } else {
        keys.resize(count, Key(0));
    }
    for batch in batches(0..count) {
        let mut steady = cx.steady();
        let (from, to) = (steady.get(array), steady.get(copy));
        // SAFETY: both are a `[str]` of at least `count` elements, and there is no safepoint.
        let all_set = unsafe {
            to.copy_refs(batch.start, from, batch.start, batch.len(), steady.mutator());
            let mut texts = steady.texts(to, batch.clone()).zip(batch);
            texts.try_for_each(|(text, index)| text.map(|text| keys[index] = Key::new(text, 0, index)))
        };
        all_set.ok_or_else(|| cx.throw("a collection was changed by another thread while in use"))?;
        cx.poll()?;
    }

    let mut runs = Runs::new();
    sort_run(cx, &mut keys, 0..count, 0, &mut runs)?;
    while let Some((run, word)) = runs.pop() {
        // SAFETY: each key's index is of an element of the copy, which is private and was seen to be set.
        let word = unsafe { renew_keys(cx, copy, &mut keys[run.clone()], word) }?;
        sort_run(cx, &mut keys, run, word, &mut runs)?;
    }

    for batch in batches(0..count) {
        let mut steady = cx.steady();
        let (from, to) = (steady.get(copy), steady.get(array));
        for index in batch {
            // SAFETY: both indexes are below `count`, and there is no safepoint.
            unsafe { to.set_ref_element(index, from.ref_element(keys[index].index()), steady.mutator()) };
        }
        cx.poll()?;
    }
    if count > FEW {
        cx.safe_region(|| drop((keys, runs)));
    }
    give(())
}

fn batches(all: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(STRINGS_BETWEEN_POLLS).map(move |first| first..all.end.min(first + STRINGS_BETWEEN_POLLS))
}

/// Sorts a run by its keys, which are of `word`, and lists the runs that this leaves undecided.
fn sort_run(cx: &mut Cx, keys: &mut [Key], run: Range<usize>, word: usize, runs: &mut Runs) -> Result<(), Thrown> {
    let (mut start, keys) = (run.start, &mut keys[run.clone()]);
    let mut sort = || {
        keys.sort_unstable_by_key(|key| key.rank());
        for equal in keys.chunk_by(|a, b| a.rank() == b.rank()) {
            if equal.len() > 1 && equal[0].rest() == GOES_ON {
                runs.try_reserve(1).ok()?;
                runs.push((start..start + equal.len(), word + 1));
            }
            start += equal.len();
        }
        Some(())
    };
    let sorted = if run.len() > FEW { cx.safe_region(sort) } else { sort() };
    sorted.ok_or_else(|| cx.throw_out_of_memory())?;
    cx.poll()
}

/// Makes the keys of `word`, or of a later one where the strings all share those before it, and says of which.
///
/// # Safety
/// Each key's index is of an element of `strings`, a `[str]`, that is set. Those strings go on into `word`.
unsafe fn renew_keys(cx: &mut Cx, strings: Rooted, keys: &mut [Key], word: usize) -> Result<usize, Thrown> {
    let (first, mut shared) = (keys[0].index(), MOST_SHARED_WORDS);
    for is_second_pass in [false, true] {
        for batch in keys.chunks_mut(STRINGS_BETWEEN_POLLS) {
            let strings = cx.get(strings);
            // SAFETY: the caller's contract, and no text is kept past the poll.
            let text = |index| unsafe { Text::new(strings.ref_element(index).expect("it is set")) };
            for key in batch {
                let own = text(key.index());
                if is_second_pass {
                    *key = Key::new(own, word + shared, key.index());
                } else {
                    *key = Key::new(own, word, key.index());
                    // The last word stays, as its padding may equal another string's zeros.
                    let before_last = &own.words()[word..own.words().len() - 1];
                    let pairs = before_last.iter().zip(&text(first).words()[word..]).take(shared);
                    shared = pairs.take_while(|(a, b)| a == b).count();
                }
            }
            cx.poll()?;
        }
        if shared == 0 {
            break;
        }
    }
    Ok(word + shared)
}
