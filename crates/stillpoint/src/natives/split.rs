//! Cutting a string into an array of strings.

use std::ops::Range;

use smallvec::SmallVec;
use stillpoint_heap::ObjRef;
use stillpoint_interp::Thrown;
use stillpoint_lang::mir::LayoutId;

use super::search::Searcher;
use super::strings::without_mark;
use super::{Args, Outcome, give};
use crate::vm::context::{Cx, Rooted};
use crate::vm::text::QUICK_COPY_BYTES;

/// How many short pieces are made between polls.
const PIECES_BETWEEN_POLLS: usize = 128;

/// Where each separator is. A typical line's need no allocation.
type Cuts = SmallVec<[usize; 64]>;

pub fn split(cx: &mut Cx, args: Args) -> Outcome {
    let (string, separator) = (args.object(0), args.object(1));
    let (mut cuts, most) = (Cuts::new(), most_strings(cx));
    let found = cx.with_texts([string, separator], |[text, separator]| find_cuts(text, separator, most, &mut cuts));
    found.ok_or_else(|| cx.throw_out_of_memory())?;
    let (gap, mut start, mut ends) = (cx.text(separator).len(), 0, cuts.iter());
    let strings = pieces(cx, string, cuts.len() + 1, |text| {
        let end = ends.next().map_or(text.len(), |&end| end);
        std::mem::replace(&mut start, end + gap)..end
    })?;
    give(discard(cx, &mut cuts, strings))
}

pub fn lines(cx: &mut Cx, args: Args) -> Outcome {
    let string = args.object(0);
    let (mut cuts, most) = (Cuts::new(), most_strings(cx));
    cx.with_texts([string], |[text]| find_cuts(text, "\n", most, &mut cuts)).ok_or_else(|| cx.throw_out_of_memory())?;
    let (text, lines) = (cx.text(string), without_mark(cx.text(string)));
    let count = cuts.len() + usize::from(!lines.is_empty() && !lines.ends_with('\n'));
    let (mut start, mut ends) = (text.len() - lines.len(), cuts.iter());
    let strings = pieces(cx, string, count, |text| match ends.next() {
        Some(&end) => std::mem::replace(&mut start, end + 1)..end - usize::from(text[..end].ends_with('\r')),
        None => start..text.len(),
    })?;
    give(discard(cx, &mut cuts, strings))
}

pub fn chars(cx: &mut Cx, args: Args) -> Outcome {
    let string = args.object(0);
    let (count, mut start) = (cx.with_texts([string], |[text]| text.chars().count()), 0);
    give(pieces(cx, string, count, |text| {
        let end = start + text.as_bytes()[start].leading_ones().max(1) as usize;
        std::mem::replace(&mut start, end)..end
    })?)
}

/// More strings than this cannot fit in the heap, so their places are not worth collecting.
fn most_strings(cx: &Cx) -> usize {
    cx.vm.heap.max_bytes() / 24
}

fn find_cuts(text: &str, separator: &str, most: usize, cuts: &mut Cuts) -> Option<()> {
    Searcher::new(separator).each(text, |at| {
        if cuts.len() == cuts.capacity() {
            cuts.try_reserve(1).ok().filter(|()| cuts.len() < most)?;
        }
        cuts.push(at);
        Some(())
    })
}

#[inline]
fn discard(cx: &mut Cx, cuts: &mut Cuts, kept: ObjRef) -> ObjRef {
    if cuts.spilled() { cx.discard(size_of_val(&**cuts), std::mem::take(cuts), kept) } else { kept }
}

/// A `[str]` of `count` parts of `string`. `next` says where each is, and is brief.
#[inline]
fn pieces(
    cx: &mut Cx,
    string: Rooted,
    count: usize,
    mut next: impl FnMut(&str) -> Range<usize>,
) -> Result<ObjRef, Thrown> {
    let array = cx.allocate(LayoutId::STRS, count)?;
    let (array, mut done) = (cx.root(array), 0);
    while done < count {
        let mut steady = cx.steady();
        let (text, strings) = (steady.text(string), steady.get(array));
        let (last, mut copied, mut left_over) = (count.min(done + PIECES_BETWEEN_POLLS), 0, None);
        while done < last && copied < QUICK_COPY_BYTES {
            let range = next(&text);
            copied += range.len();
            let Some(piece) = steady.part(text, range.clone()) else {
                left_over = Some(range);
                break;
            };
            // SAFETY: the index is inside the array, and there has been no safepoint.
            unsafe { strings.set_ref_element(done, Some(piece), steady.mutator()) };
            done += 1;
        }
        if let Some(range) = left_over {
            let piece = cx.substring(string, range)?;
            // SAFETY: the index is inside the rooted array, and there has been no safepoint since the piece was made.
            unsafe { cx.get(array).set_ref_element(done, Some(piece), &mut cx.local().data.mutator) };
            done += 1;
        }
        cx.poll()?;
    }
    Ok(cx.get(array))
}
