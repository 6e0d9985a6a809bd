//! Joining strings: `+`, interpolation and `join`. Each measures its result and then fills it, so text is copied once.

use std::fmt::Write;
use std::ops::Range;

use smallvec::SmallVec;
use stillpoint_interp::Thrown;
use stillpoint_lang::mir::{LayoutId, Ty};

use super::{Args, Outcome, give};
use crate::vm::context::{Cx, Rooted};
use crate::vm::words;

/// How many short parts are handled between polls.
const PARTS_BETWEEN_POLLS: usize = 16;

enum Part {
    String(Rooted),
    /// A number or a boolean, printed into the thread's scratch text.
    Printed(Range<usize>),
}

/// Each argument is a string, or a value that prints plainly.
pub fn concat(cx: &mut Cx, args: Args) -> Outcome {
    let mut parts = SmallVec::<[Part; 8]>::new();
    let mut length = 0usize;
    // Taken, because host code that runs during a safepoint may call back in.
    let mut scratch = std::mem::take(&mut cx.local().scratch);
    scratch.clear();
    for (index, ty) in args.types.iter().enumerate() {
        if *ty == Ty::Ref {
            length += cx.text(args.object(index)).len();
            parts.push(Part::String(args.object(index)));
            continue;
        }
        let start = scratch.len();
        match ty {
            Ty::Int => scratch.push_str(itoa::Buffer::new().format(args.int(index))),
            Ty::Float => _ = write!(scratch, "{:?}", args.float(index)),
            _ => scratch.push_str(if args.bool(index) { "true" } else { "false" }),
        }
        length += scratch.len() - start;
        parts.push(Part::Printed(start..scratch.len()));
        if index % PARTS_BETWEEN_POLLS == PARTS_BETWEEN_POLLS - 1 {
            cx.poll()?;
        }
    }
    let result = cx.allocate(LayoutId::STR, length)?;
    let result = cx.root(result);
    let mut at = 0;
    for part in parts {
        at = match part {
            // SAFETY: the result is new, and as long as all the parts.
            Part::String(string) => unsafe { append(cx, result, at, string) }?,
            Part::Printed(range) => {
                let end = at + range.len();
                // SAFETY: the result is rooted, and no other thread has seen it.
                (unsafe { cx.get(result).bytes_mut() })[at..end].copy_from_slice(scratch[range].as_bytes());
                end
            }
        };
    }
    cx.local().scratch = scratch;
    give(cx.get(result))
}

pub fn join(cx: &mut Cx, args: Args) -> Outcome {
    let (parts, separator) = (args.object(0), args.object(2));
    // SAFETY: it is a rooted array.
    let count = (args.int(1).max(0) as usize).min(unsafe { cx.get(parts).length() });
    let mut length = count.saturating_sub(1).saturating_mul(cx.text(separator).len());
    for_each_part(cx, parts, count, |cx, _, part| {
        length = length.saturating_add(cx.text(part).len());
        Ok(())
    })?;
    let result = cx.allocate(LayoutId::STR, length)?;
    let result = cx.root(result);
    let mut at = 0;
    for_each_part(cx, parts, count, |cx, index, part| {
        for string in [separator, part].into_iter().skip(usize::from(index == 0)) {
            if cx.text(string).len() > length - at {
                return Err(changed(cx));
            }
            // SAFETY: the result is new, and has room, as checked just now.
            at = unsafe { append(cx, result, at, string) }?;
        }
        Ok(())
    })?;
    if at == length { give(cx.get(result)) } else { Err(changed(cx)) }
}

fn for_each_part(
    cx: &mut Cx,
    parts: Rooted,
    count: usize,
    mut visit: impl FnMut(&mut Cx, usize, Rooted) -> Result<(), Thrown>,
) -> Result<(), Thrown> {
    (0..count).try_for_each(|index| {
        cx.poll()?;
        // SAFETY: it is a rooted `[str]` of at least `count` elements.
        let Some(part) = (unsafe { cx.get(parts).ref_element(index) }) else { return Err(changed(cx)) };
        cx.scope(|cx| {
            let part = cx.root(part);
            visit(cx, index, part)
        })
    })
}

fn changed(cx: &mut Cx) -> Thrown {
    cx.throw("another thread changed the strings while they were being joined")
}

/// Copies `string` to byte `at` of `result`, and gives the byte after it.
///
/// # Safety
/// `result` is a string that no other thread has seen, with room.
#[inline]
unsafe fn append(cx: &mut Cx, result: Rooted, at: usize, string: Rooted) -> Result<usize, Thrown> {
    let length = cx.text(string).len();
    if length <= words::SHORT_BYTES {
        // SAFETY: the caller's contract, and there is no safepoint. The result is filled in order, so the rest is zero.
        unsafe { words::append(words::of_new(cx.get(result)), at, words::of(cx.get(string))) };
        return Ok(at + length);
    }
    // SAFETY: the caller's contract. Whole strings joined are UTF-8.
    unsafe { cx.copy_bytes(result, at, string, 0, length) };
    cx.poll().map(|()| at + length)
}
