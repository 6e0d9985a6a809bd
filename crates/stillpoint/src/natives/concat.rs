//! Joining strings: `+`, interpolation and `join`. Each measures its result and then fills it, so text is copied once.

use std::fmt::Write;
use std::ops::Range;

use smallvec::SmallVec;
use stillpoint_interp::Thrown;
use stillpoint_lang::mir::{LayoutId, Ty};

use super::{Args, Outcome, give};
use crate::vm::context::{Cx, Rooted};
use crate::vm::steady::Pen;
use crate::vm::text::QUICK_COPY_BYTES;

/// How many short parts are handled between polls.
const PARTS_BETWEEN_POLLS: usize = 16;
/// The same for `join`, whose parts need no printing.
pub const JOINED_BETWEEN_POLLS: usize = 64;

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
    for first in (0..count).step_by(JOINED_BETWEEN_POLLS) {
        let steady = cx.steady();
        let batch = first..count.min(first + JOINED_BETWEEN_POLLS);
        // SAFETY: it is a `[str]` of at least `count` elements.
        let sum =
            unsafe { steady.texts(steady.get(parts), batch) }.map(|part| Some(part?.len())).sum::<Option<usize>>();
        length = length.saturating_add(sum.ok_or_else(|| changed(cx))?);
        cx.poll()?;
    }
    let result = cx.allocate(LayoutId::STR, length)?;
    let result = cx.root(result);
    let (mut done, mut at) = (0, 0);
    while done < count {
        let steady = cx.steady();
        let (between, first) = (steady.text(separator), done);
        // SAFETY: the result is new. Unless it is filled to its end with whole strings, it is dropped.
        let rest = &mut unsafe { steady.get(result).bytes_mut() }[at..];
        let room = rest.len().min(QUICK_COPY_BYTES);
        let mut pen = Pen::new(&mut rest[..room]);
        let mut written = 0;
        // SAFETY: as above.
        for part in unsafe { steady.texts(steady.get(parts), first..count.min(first + JOINED_BETWEEN_POLLS)) } {
            if part.and_then(|part| pen.push_joined((done > 0).then_some(between), part)).is_none() {
                break;
            }
            (done, written) = (done + 1, pen.len());
        }
        at += written;
        if done == first {
            // SAFETY: `done` is below `count`, the result is new, and `at` is inside it.
            at = cx.scope(|cx| unsafe {
                append_long_part(cx, result, at, (done > 0).then_some(separator), parts, done)
            })?;
            done += 1;
        }
        cx.poll()?;
    }
    if at == length { give(cx.get(result)) } else { Err(changed(cx)) }
}

/// As [`append`], for a separator and `parts[index]`, which another thread may have changed since it was measured.
///
/// # Safety
/// `result` is a string that no other thread has seen, `at` is inside it, and `index` is inside `parts`, a `[str]`.
unsafe fn append_long_part(
    cx: &mut Cx,
    result: Rooted,
    mut at: usize,
    separator: Option<Rooted>,
    parts: Rooted,
    index: usize,
) -> Result<usize, Thrown> {
    // SAFETY: the caller's contract, and each string is checked to fit.
    unsafe {
        let part = cx.get(parts).ref_element(index).ok_or_else(|| changed(cx))?;
        for string in separator.into_iter().chain([cx.root(part)]) {
            if cx.text(string).len() > cx.get(result).length() - at {
                return Err(changed(cx));
            }
            at = append(cx, result, at, string)?;
        }
    }
    Ok(at)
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
    // SAFETY: the caller's contract. Whole strings joined are UTF-8.
    unsafe { cx.copy_bytes(result, at, string, 0, length) };
    cx.poll().map(|()| at + length)
}
