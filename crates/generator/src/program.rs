//! A generated program, and how it shrinks.
//!
//! A program is its source text with invisible brackets round each statement and expression. Shrinking replaces a
//! bracketed part by the simplest of its kind, or by a part of its kind from inside it. Whatever makes a loop end is
//! outside all brackets, so a shrunk program terminates too; one that no longer compiles just does not fail the same way.

use std::ops::Range;

use crate::types::Ty;

const OPEN: u8 = 1;
const CLOSE: u8 = 2;
/// The byte after `OPEN` is this for a statement or an item, and counts on from it for an expression of each type.
const STATEMENT: u8 = b'A';

pub(crate) fn statement(text: &str) -> String {
    bracket(STATEMENT, text)
}

pub(crate) fn expression(ty: Ty, text: &str) -> String {
    bracket(STATEMENT + 1 + ty as u8, text)
}

fn bracket(kind: u8, text: &str) -> String {
    format!("{}{}{text}{}", char::from(OPEN), char::from(kind), char::from(CLOSE))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program(pub(crate) String);

impl Program {
    /// The text to run, indented.
    pub fn source(&self) -> String {
        let mut pieces = self.0.split(char::from(OPEN));
        let first = pieces.next().unwrap_or_default();
        let mut plain: String = [first].into_iter().chain(pieces.map(|piece| &piece[1..])).collect();
        plain.retain(|c| c != char::from(CLOSE));

        let (mut source, mut depth) = (String::new(), 0);
        for line in plain.lines().map(str::trim).filter(|line| !line.is_empty()) {
            source.extend(std::iter::repeat_n("    ", depth - usize::from(line.starts_with('}'))));
            source.extend([line, "\n"]);
            depth = depth + line.matches('{').count() - line.matches('}').count();
        }
        source
    }

    /// Each part with its brackets, in order of their starts.
    fn parts(&self) -> Vec<Range<usize>> {
        let (mut parts, mut open) = (Vec::<Range<usize>>::new(), Vec::new());
        for (at, byte) in self.0.bytes().enumerate() {
            match byte {
                OPEN => {
                    open.push(parts.len());
                    parts.push(at..at);
                }
                CLOSE => parts[open.pop().expect("brackets nest")].end = at + 1,
                _ => {}
            }
        }
        parts
    }

    /// Shorter programs in which the part at `index` is simpler, or `None` past the last part.
    fn simplifications(&self, index: usize) -> Option<Vec<Program>> {
        let parts = self.parts();
        let part = parts.get(index)?;
        let kind_of = |part: &Range<usize>| self.0.as_bytes()[part.start + 1];
        let simplest = match kind_of(part) - STATEMENT {
            0 => "",
            ty => Ty::ALL[usize::from(ty) - 1].simplest(),
        };
        let mut inside: Vec<&str> = Vec::new();
        let mut end = 0;
        for inner in parts[index + 1..].iter().take_while(|inner| inner.start < part.end) {
            if inner.start >= end && kind_of(inner) == kind_of(part) {
                inside.push(&self.0[inner.clone()]);
                end = inner.end;
            }
        }
        let all_statements = (simplest.is_empty() && inside.len() > 1).then(|| inside.concat());
        let replacements = [simplest].into_iter().chain(inside).chain(all_statements.as_deref());
        let replaced = |text: &str| Program([&self.0[..part.start], text, &self.0[part.end..]].concat());
        Some(replacements.filter(|text| text.len() < part.len()).map(replaced).collect())
    }

    /// A program for which `fails` still holds, and no single simplification of which does.
    pub fn shrink(mut self, mut fails: impl FnMut(&Program) -> bool) -> Program {
        loop {
            let (before, mut index) = (self.0.len(), 0);
            while let Some(candidates) = self.simplifications(index) {
                match candidates.into_iter().find(&mut fails) {
                    Some(simpler) => self = simpler,
                    None => index += 1,
                }
            }
            if self.0.len() == before {
                return self;
            }
        }
    }
}
