//! The string library's work that is Rust's own, so that it behaves as Rust's does.

use std::ops::Range;

use super::{Args, Outcome, give};
use crate::vm::context::Cx;

pub fn float_fixed(cx: &mut Cx, args: Args) -> Outcome {
    let (value, decimals) = (args.float(0), usize::from(args.int(1) as u16));
    // Exact digits of a huge value, or many of them, take long.
    let text = cx.safe_region(|| format!("{value:.decimals$}"));
    give(cx.new_string_from(text)?)
}

pub fn error_trace(cx: &mut Cx, args: Args) -> Outcome {
    let (spots, version) = (cx.error_spots(args.object(0)), cx.version().clone());
    let text = cx.safe_region(move || spots.trace(version.program()).to_string());
    give(cx.new_string_from(text)?)
}

pub fn slice(cx: &mut Cx, args: Args) -> Outcome {
    let (string, from, to) = (args.object(0), args.int(1), args.int(2));
    let text = cx.text(string);
    let length = text.len();
    if from < 0 || from > to || to > length as i64 {
        return Err(cx.throw(&format!("index out of bounds: the length is {length} but the range is {from}..{to}")));
    }
    if let Some(inside) = [from, to].into_iter().find(|&index| !text.is_char_boundary(index as usize)) {
        return Err(cx.throw(&format!("index out of bounds: byte {inside} is inside a character")));
    }
    give(cx.substring(string, from as usize..to as usize)?)
}

pub fn find(cx: &mut Cx, args: Args) -> Outcome {
    let search = |[text, needle]: [&str; 2]| memchr::memmem::find(text.as_bytes(), needle.as_bytes());
    let found = cx.with_texts([args.object(0), args.object(1)], search);
    give(found.map_or(-1, |index| index as i64))
}

pub fn trim(cx: &mut Cx, args: Args) -> Outcome {
    let range = cx.with_texts([args.object(0)], |[text]| range_of(text, text.trim()));
    give(cx.substring(args.object(0), range)?)
}

pub fn repeat(cx: &mut Cx, args: Args) -> Outcome {
    let (string, count) = (args.object(0), args.int(1));
    let count = usize::try_from(count).map_err(|_| cx.throw(&format!("negative length: {count}")))?;
    let once = cx.text(string).len();
    let length = once.saturating_mul(count);
    let result = cx.allocate(stillpoint_lang::mir::LayoutId::STR, length)?;
    let result = cx.root(result);
    // SAFETY: the result is new, and each copy is of whole repeats that end inside it.
    unsafe {
        cx.copy_bytes(result, 0, string, 0, once.min(length));
        let mut done = once;
        while done < length {
            cx.copy_bytes(result, done, result, 0, done.min(length - done));
            done *= 2;
        }
    }
    give(cx.get(result))
}

/// A byte-order mark is no part of a text.
pub fn without_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

pub fn range_of(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr() as usize - text.as_ptr() as usize;
    start..start + part.len()
}
