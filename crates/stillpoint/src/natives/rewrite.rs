//! Natives that make a string from others, whose length is known only afterwards.
//!
//! A modest result is gathered outside the heap and copied in. A longer one is only measured, and then written again
//! straight into its string, so the heap's limit bounds it too.

use std::fmt::{self, Write};

use stillpoint_heap::LARGE_OBJECT_BYTES;
use stillpoint_lang::mir::LayoutId;

use super::search::Searcher;
use super::{Args, Outcome, give};
use crate::vm::context::{Cx, Rooted};

/// The most that is gathered. A string that is longer never moves, so it can be filled in a safe region.
const GATHERED_BYTES: usize = 32 * LARGE_OBJECT_BYTES;
/// Case is converted in pieces of about this size.
const PIECE_BYTES: usize = 16 << 10;

enum Sink<'a> {
    Gather(String),
    Measure(usize),
    /// What is still to be filled.
    Fill(&'a mut [u8]),
}

impl Write for Sink<'_> {
    #[inline]
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        match self {
            Self::Gather(text) if text.len() + piece.len() <= GATHERED_BYTES => text.push_str(piece),
            Self::Gather(text) => *self = Self::Measure(text.len() + piece.len()),
            Self::Measure(length) => *length = length.saturating_add(piece.len()),
            Self::Fill(rest) => rest.split_off_mut(..piece.len()).ok_or(fmt::Error)?.copy_from_slice(piece.as_bytes()),
        }
        Ok(())
    }
}

type Writer<const N: usize> = fn([&str; N], &mut Sink) -> fmt::Result;

/// `write` may run twice, and must write the same each time.
fn rewrite<const N: usize>(cx: &mut Cx, strings: [Rooted; N], write: Writer<N>) -> Outcome {
    let mut sink = Sink::Gather(String::new());
    cx.with_texts(strings, |texts| write(texts, &mut sink)).expect("only filling can fail");
    let length = match sink {
        Sink::Gather(text) => return give(cx.new_string_from(text)?),
        Sink::Measure(length) => length,
        Sink::Fill(_) => unreachable!("gathering turns only into measuring"),
    };
    fill(cx, strings, length, write)
}

/// A large string of the `length` bytes that `write` writes.
fn fill<const N: usize>(cx: &mut Cx, strings: [Rooted; N], length: usize, write: Writer<N>) -> Outcome {
    assert!(length >= LARGE_OBJECT_BYTES);
    let result = cx.allocate(LayoutId::STR, length)?;
    cx.root(result);
    // SAFETY: it is rooted and too large to move, no other thread has seen it, and it is filled with whole strings.
    let mut sink = Sink::Fill(unsafe { result.bytes_mut() });
    cx.with_texts_blocking(strings, |texts| write(texts, &mut sink)).expect("it was measured");
    give(result)
}

pub fn quote(cx: &mut Cx, args: Args) -> Outcome {
    rewrite(cx, [args.object(0)], |[text], sink| write!(sink, "{text:?}"))
}

pub fn replace(cx: &mut Cx, args: Args) -> Outcome {
    let strings = [0, 1, 2].map(|index| args.object(index));
    let mut count = 0usize;
    cx.with_texts([strings[0], strings[1]], |[text, from]| {
        Searcher::new(from).each(text, |_| {
            count += 1;
            Some(())
        })
    });
    if count == 0 {
        return give(cx.get(strings[0]));
    }
    let [text, from, to] = strings.map(|string| cx.text(string).len());
    let length = (text - count * from).saturating_add(count.saturating_mul(to));
    let write: Writer<3> = |[text, from, to], sink| {
        let mut done = 0;
        Searcher::new(from)
            .each(text, |at| {
                sink.write_str(&text[std::mem::replace(&mut done, at + from.len())..at]).ok()?;
                sink.write_str(to).ok()
            })
            .ok_or(fmt::Error)?;
        sink.write_str(&text[done..])
    };
    if length >= LARGE_OBJECT_BYTES { fill(cx, strings, length, write) } else { rewrite(cx, strings, write) }
}

pub fn upper(cx: &mut Cx, args: Args) -> Outcome {
    rewrite(cx, [args.object(0)], |[text], sink| convert(text, |_| true, str::to_uppercase, sink))
}

pub fn lower(cx: &mut Cx, args: Args) -> Outcome {
    rewrite(cx, [args.object(0)], |[text], sink| {
        // A sigma's small form depends on whether it ends a word.
        let may_cut: fn(char) -> bool = if text.contains('Σ') { char::is_whitespace } else { |_| true };
        convert(text, may_cut, str::to_lowercase, sink)
    })
}

fn convert(mut text: &str, may_cut: fn(char) -> bool, change: fn(&str) -> String, sink: &mut Sink) -> fmt::Result {
    while !text.is_empty() {
        let least = text.ceil_char_boundary(PIECE_BYTES);
        let piece;
        (piece, text) = text.split_at(text[least..].find(may_cut).map_or(text.len(), |more| least + more));
        sink.write_str(&change(piece))?;
    }
    Ok(())
}
