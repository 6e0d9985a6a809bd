//! Quick paths for small inputs, which is what most are.
//!
//! Each runs with no safepoint, so it roots nothing, and its work is too little to need a poll. For anything larger, any
//! error, or a full allocation buffer it answers `None` having changed nothing, and the general native takes over.

use stillpoint_heap::{ObjRef, WORD};
use stillpoint_lang::mir::{Element, LayoutId, Ty};

use super::arrays::REFERENCES_BETWEEN_POLLS;
use super::concat::JOINED_BETWEEN_POLLS;
use super::search::{ONES, Searcher};
use super::strings::range_of;
use super::{Give, io, numbers};
use crate::vm::steady::{Steady, Text};
use crate::vm::text::{QUICK_BYTES, QUICK_COPY_BYTES};

/// A search gets through this many bytes of any text in about a microsecond.
const QUICK_SEARCH_BYTES: usize = 1024;

/// Gives the result's bits. An optional result is present.
pub type Path = fn(&mut Steady, &Args) -> Option<u64>;

pub fn path(native: &str) -> Option<Path> {
    Some(match native {
        "_concat" => concat,
        "_str_join" => join,
        "_str_slice" => |steady, args| give(steady.part(args.text(0), args.size(1)..args.size(2))?),
        "_str_find" => find,
        "_str_trim" => trim,
        "_str_replace" => replace,
        "_str_repeat" => repeat,
        "_str_upper" => convert::<true>,
        "_str_lower" => convert::<false>,
        "_str_to_float" => |_, args| give(args.short_text(0)?.parse::<f64>().ok()?),
        "_quote" => quote,
        "_float_fixed" => {
            |steady, args| give(steady.write(|pen| numbers::fixed(pen, f64::from_bits(args.words[0]), args.size(1)))?)
        }
        "_array_copy" => copy,
        "_hash_seed" => |steady, _| Some(steady.vm.hash_seed),
        "_print" => |steady, args| steady.vm.output.try_print(&args.text(0), args.words[1] != 0).then_some(0),
        "_read_line" => |steady, _| give(io::buffered_line(steady)?),
        _ => return None,
    })
}

/// A native's arguments, as its caller passed them.
pub struct Args<'a> {
    words: &'a [u64],
    types: &'a [Ty],
}

impl<'a> Args<'a> {
    /// # Safety
    /// They are of the types that the prelude declares for the path that gets them, and are not stale during `'a`.
    #[inline]
    pub unsafe fn new(words: &'a [u64], types: &'a [Ty]) -> Self {
        Self { words, types }
    }

    /// A negative one is too large for any use.
    #[inline]
    fn size(&self, index: usize) -> usize {
        self.words[index] as usize
    }

    #[inline]
    fn object(&self, index: usize) -> ObjRef {
        debug_assert_eq!(self.types[index], Ty::Ref);
        ObjRef::from_address(self.size(index)).expect("the argument is not optional")
    }

    #[inline]
    fn text(&self, index: usize) -> Text<'a> {
        // SAFETY: `new` was promised the declared types, and each path here asks only for its strings.
        unsafe { Text::new(self.object(index)) }
    }

    #[inline]
    fn short_text(&self, index: usize) -> Option<Text<'a>> {
        Some(self.text(index)).filter(|text| text.len() <= QUICK_BYTES)
    }
}

#[inline]
fn give(value: impl Give) -> Option<u64> {
    Some(value.bits())
}

fn concat(steady: &mut Steady, args: &Args) -> Option<u64> {
    give(steady.write(|pen| {
        args.words.iter().zip(args.types).enumerate().try_for_each(|(index, (&word, ty))| match ty {
            Ty::Ref => pen.push_text(args.text(index)),
            Ty::Int => pen.push(itoa::Buffer::new().format(word as i64)),
            Ty::Float => numbers::shortest(pen, f64::from_bits(word)),
            _ => pen.push(if word != 0 { "true" } else { "false" }),
        })
    })?)
}

fn join(steady: &mut Steady, args: &Args) -> Option<u64> {
    let (array, count, separator) = (args.object(0), args.size(1), args.text(2));
    // SAFETY: it is a `[str]`, and the range is checked to be inside it.
    let parts = unsafe { (count <= array.length().min(JOINED_BETWEEN_POLLS)).then(|| steady.texts(array, 0..count)) }?;
    give(steady.write(|pen| {
        parts.enumerate().try_for_each(|(index, part)| pen.push_joined((index > 0).then_some(separator), part?))
    })?)
}

/// In a long text, a match near its start.
fn find(_: &mut Steady, args: &Args) -> Option<u64> {
    let (text, needle) = (args.text(0), args.text(1));
    let start =
        if text.len() <= QUICK_SEARCH_BYTES { &text } else { &text[..text.floor_char_boundary(QUICK_SEARCH_BYTES)] };
    match Searcher::new(&needle).find(start, 0) {
        Some(at) => give(at as i64),
        None => give(-1).filter(|_| start.len() == text.len()),
    }
}

fn trim(steady: &mut Steady, args: &Args) -> Option<u64> {
    let text = Some(args.text(0)).filter(|text| text.len() <= QUICK_SEARCH_BYTES)?;
    give(steady.part(text, range_of(&text, text.trim()))?)
}

fn replace(steady: &mut Steady, args: &Args) -> Option<u64> {
    let (text, from, to) = (args.text(0), args.text(1), args.text(2));
    let mut searcher = Searcher::new(&from);
    if text.len() > QUICK_SEARCH_BYTES || from.is_empty() {
        return None;
    }
    let Some(first) = searcher.find(&text, 0) else { return give(text.object) };
    give(steady.write(|pen| {
        let (mut done, mut found, mut allowed) = (0, Some(first), QUICK_BYTES);
        while let Some(at) = found {
            allowed = allowed.checked_sub(1)?;
            pen.push(&text[done..at])?;
            pen.push_text(to)?;
            done = at + from.len();
            found = searcher.find(&text, done);
        }
        pen.push(&text[done..])
    })?)
}

fn repeat(steady: &mut Steady, args: &Args) -> Option<u64> {
    let text = args.text(0);
    let length = text.len().checked_mul(args.size(1)).filter(|length| (1..=QUICK_COPY_BYTES).contains(length))?;
    give(steady.write(|pen| {
        pen.push_text(text)?;
        while pen.len() < length {
            // SAFETY: what is written and what is missing are both whole repeats.
            unsafe { pen.push_again(length - pen.len()) }?;
        }
        Some(())
    })?)
}

fn convert<const TO_UPPER: bool>(steady: &mut Steady, args: &Args) -> Option<u64> {
    let text = Some(args.text(0)).filter(|text| text.len() <= QUICK_COPY_BYTES)?;
    let words = text.words();
    if words.iter().fold(0, |all, &word| all | u64::from_le_bytes(word)) & (ONES << 7) != 0 {
        let text = args.short_text(0)?;
        let converted = if TO_UPPER { text.to_uppercase() } else { text.to_lowercase() };
        return give(steady.write(|pen| pen.push(&converted))?);
    }
    let first = u64::from(if TO_UPPER { b'a' } else { b'A' });
    let converted = |index: usize| {
        // Each sum sets a byte's top bit from some letter on, and no byte carries.
        let word = u64::from_le_bytes(words[index]);
        let letters = (word + ONES * (0x80 - first)) & !(word + ONES * (0x80 - first - 26)) & (ONES << 7);
        word ^ letters >> 2
    };
    // SAFETY: only ASCII letters change, into others.
    give(unsafe { steady.write_words(text.len(), converted) }?)
}

fn quote(steady: &mut Steady, args: &Args) -> Option<u64> {
    let is_plain = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    let text = args.short_text(0).filter(|text| text.bytes().all(is_plain))?;
    give(steady.write(|pen| pen.push("\"").and(pen.push_text(text)).and(pen.push("\"")))?)
}

fn copy(steady: &mut Steady, args: &Args) -> Option<u64> {
    let (to, at, from, start, count) = (args.object(0), args.size(1), args.object(2), args.size(3), args.size(4));
    // SAFETY: both are arrays of one type, and the ranges are checked to be inside them.
    unsafe {
        if count > REFERENCES_BETWEEN_POLLS
            || at > to.length().checked_sub(count)?
            || start > from.length().checked_sub(count)?
        {
            return None;
        }
        match steady.program().element(LayoutId::from_raw(to.layout()))? {
            Element::Ref => to.copy_refs(at, from, start, count, steady.mutator()),
            element => {
                let size = if element == Element::Bool { 1 } else { WORD };
                from.elements().add(start * size).copy_to(to.elements().add(at * size), count * size);
            }
        }
    }
    give(())
}
