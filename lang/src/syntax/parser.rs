//! The parser's cursor, and the steps that every rule uses.

use bumpalo::Bump;
use smallvec::SmallVec;

use super::ast::{Item, Name};
use super::habits;
use super::items::Mode;
use super::lexer::{Kind, Lexer, Token};
use crate::diagnostics::Diagnostic;
use crate::source::{SourceId, Span};
use crate::stack::deeper;

/// How deep expressions, blocks, types and patterns may nest. Every later stage recurses over them.
pub const MAX_NESTING: u32 = 256;

pub fn too_deep(span: Span) -> Diagnostic {
    Diagnostic::new("nesting-limit", span, format!("this is nested more than {MAX_NESTING} levels deep"))
        .help("move the inner part to a variable or a function")
}

/// An error has been reported, and the caller should skip ahead.
pub struct Failed;

pub type Parsed<T> = Result<T, Failed>;

/// Where syntax trees live. Nothing in one needs dropping, so they are freed all at once.
#[derive(Clone, Copy)]
pub struct Arena<'s>(pub &'s Bump);

/// A list of the tree, until its length is known.
pub type Growing<T> = SmallVec<[T; 3]>;

impl<'s> Arena<'s> {
    pub fn keep<T: Copy>(self, node: T) -> &'s T {
        self.0.alloc(node)
    }

    pub fn list<T: Copy>(self, nodes: &[T]) -> &'s [T] {
        self.0.alloc_slice_copy(nodes)
    }
}

pub struct Parser<'s, 'e> {
    pub arena: Arena<'s>,
    pub file: SourceId,
    pub lexer: Lexer<'s>,
    pub token: Token,
    pub previous: Token,
    /// The `{` that have been passed and not closed.
    pub open_braces: u32,
    pub nesting: u32,
    /// The size so far of the type that is being parsed.
    pub type_parts: usize,
    /// False in the head of `if` and its like, where `{` starts the body.
    pub struct_literals: bool,
    /// Where the latest block ended. A statement that ends there needs no `;`.
    pub block_end: u32,
    /// Set where a block was left open, so that the blocks around it end without a word.
    pub unclosed: bool,
    /// Where the current top-level item starts.
    pub item_start: u32,
    pub mode: Mode,
    pub in_interpolation: bool,
    pub items: Vec<Item<'s>>,
    pub errors: &'e mut Vec<Diagnostic>,
}

impl<'s, 'e> Parser<'s, 'e> {
    pub fn new(arena: Arena<'s>, file: SourceId, text: &'s str, start: u32, errors: &'e mut Vec<Diagnostic>) -> Self {
        let mut lexer = Lexer { text, at: start as usize };
        Self {
            arena,
            file,
            token: lexer.next(),
            lexer,
            previous: Token { kind: Kind::End, start, end: start },
            open_braces: 0,
            nesting: 0,
            type_parts: 0,
            struct_literals: true,
            block_end: u32::MAX,
            unclosed: false,
            item_start: start,
            mode: Mode::Items,
            in_interpolation: false,
            items: Vec::new(),
            errors,
        }
    }

    pub fn span_of(&self, token: Token) -> Span {
        Span { file: self.file, start: token.start, end: token.end }
    }

    pub fn span(&self) -> Span {
        self.span_of(self.token)
    }

    /// From `start` to the end of the last token that was taken.
    pub fn since(&self, start: Span) -> Span {
        start.to(self.span_of(self.previous))
    }

    pub fn text_of(&self, token: Token) -> &'s str {
        &self.lexer.text[token.start as usize..token.end as usize]
    }

    pub fn at(&self, kind: Kind) -> bool {
        self.token.kind == kind
    }

    pub fn at_word(&self, word: &str) -> bool {
        self.at(Kind::Name) && self.text_of(self.token) == word
    }

    /// The kinds of the tokens after the current one.
    pub fn peek<const N: usize>(&self) -> [Kind; N] {
        let mut lexer = self.lexer;
        std::array::from_fn(|_| lexer.next().kind)
    }

    pub fn starts_line(&self) -> bool {
        self.lexer.text[self.previous.end as usize..self.token.start as usize].contains('\n')
    }

    pub fn bump(&mut self) -> Span {
        match self.token.kind {
            Kind::OpenBrace => self.open_braces += 1,
            Kind::CloseBrace => self.open_braces = self.open_braces.saturating_sub(1),
            _ => {}
        }
        self.previous = std::mem::replace(&mut self.token, self.lexer.next());
        self.span_of(self.previous)
    }

    pub fn eat(&mut self, kind: Kind) -> bool {
        self.at(kind) && {
            self.bump();
            true
        }
    }

    /// Takes one character off the current token, as the first `>` of `List<List<int>>`.
    pub fn eat_character(&mut self, character: char) -> bool {
        self.lexer.text.as_bytes().get(self.token.start as usize) == Some(&(character as u8)) && {
            self.token.end = self.token.start + 1;
            self.lexer.at = self.token.end as usize;
            self.bump();
            true
        }
    }

    pub fn expect(&mut self, kind: Kind, wanted: &str) -> Parsed<Span> {
        if self.at(kind) { Ok(self.bump()) } else { Err(self.unexpected(wanted)) }
    }

    pub fn name(&mut self, wanted: &str) -> Parsed<Name<'s>> {
        let text = self.text_of(self.token);
        Ok(Name { text, span: self.expect(Kind::Name, wanted)? })
    }

    /// The name of a field or method, which may be a keyword, as in `account.lock`.
    pub fn member_name(&mut self, wanted: &str) -> Parsed<Name<'s>> {
        if self.at_keyword() && (!self.starts_line() || self.peek() == [Kind::Colon]) {
            self.token.kind = Kind::Name;
        }
        self.name(wanted)
    }

    pub fn at_keyword(&self) -> bool {
        !self.at(Kind::Name) && self.text_of(self.token).starts_with(|c: char| c.is_ascii_lowercase())
    }

    pub fn report(&mut self, error: Diagnostic) -> Failed {
        if !self.unclosed && self.errors.last().is_none_or(|last| last.span != error.span) {
            self.errors.push(error);
        }
        Failed
    }

    /// Reports that the current token is not `wanted`.
    #[cold]
    pub fn unexpected(&mut self, wanted: &str) -> Failed {
        let error = habits::unexpected(self, wanted);
        self.report(error)
    }

    /// Runs a rule that may recurse, unless that would pass the limit.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting >= MAX_NESTING {
            let failed = self.report(too_deep(self.span()));
            self.abandon_item();
            return Err(failed);
        }
        self.nesting += 1;
        let result = deeper(|| rule(self));
        self.nesting -= 1;
        result
    }

    pub fn with_struct_literals<T>(&mut self, allowed: bool, rule: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.struct_literals, allowed);
        let result = rule(self);
        self.struct_literals = outer;
        result
    }

    /// What follows an opening bracket: elements with commas, up to and including `close`.
    pub fn list<T: Copy>(&mut self, close: char, mut element: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<&'s [T]> {
        let open = self.span_of(self.previous);
        let mut elements = Growing::new();
        while !self.eat_character(close) {
            elements.push(self.with_struct_literals(true, &mut element)?);
            if !self.eat(Kind::Comma) && !self.text_of(self.token).starts_with(close) {
                self.missing_separator(open, close)?;
            }
        }
        Ok(self.arena.list(&elements))
    }
}
