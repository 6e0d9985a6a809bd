//! Finds a place to go on parsing after an error, and the likely cause of a bracket that never closes.

use super::habits;
use super::lexer::{Kind, Lexer};
use super::parser::{Failed, Parsed, Parser};
use crate::diagnostics::Diagnostic;
use crate::source::Span;

impl Parser<'_, '_> {
    pub fn at_item(&self) -> bool {
        match self.token.kind {
            Kind::Fn => self.peek() == [Kind::Name],
            kind => matches!(kind, Kind::Struct | Kind::Enum | Kind::Impl | Kind::Const | Kind::Import | Kind::At),
        }
    }

    /// Whether an item starts here with no indentation, or the file ends: either way, no block should be open.
    pub fn at_top_level(&self) -> bool {
        self.at(Kind::End) || self.at_item() && self.lexer.text[..self.token.start as usize].ends_with('\n')
    }

    /// Skips the rest of a statement, in a block that has `depth` open braces.
    pub fn skip_statement(&mut self, start: Span, depth: u32) {
        let mut brackets = 0;
        while !self.at(Kind::End) {
            let moved = self.token.start > start.start;
            if moved && self.at_top_level() {
                return;
            }
            if self.open_braces <= depth {
                let starts_statement = matches!(
                    self.token.kind,
                    Kind::Let | Kind::Var | Kind::If | Kind::While | Kind::For | Kind::Return | Kind::Match | Kind::Try
                );
                let after_block = self.previous.kind == Kind::CloseBrace && self.at(Kind::Name);
                match self.token.kind {
                    Kind::CloseBrace => return,
                    _ if moved && (starts_statement || after_block) && self.starts_line() => return,
                    Kind::OpenParen | Kind::OpenBracket => brackets += 1,
                    Kind::CloseParen | Kind::CloseBracket => brackets -= 1,
                    Kind::Semicolon => {
                        self.bump();
                        // A `;` in the middle of a line may be part of `[x; n]` or of another language's `for`.
                        if brackets <= 0 && self.starts_line() {
                            return;
                        }
                        continue;
                    }
                    _ => {}
                }
            }
            self.skip_token();
        }
    }

    /// Skips to the next item that is inside `depth` braces, or to the brace that closes them.
    pub fn skip_item(&mut self, start: Span, depth: u32) {
        while !self.at(Kind::End) {
            let outside = self.open_braces <= depth;
            if self.token.start > start.start && (self.at_top_level() || outside && self.at_item())
                || outside && depth > 0 && self.at(Kind::CloseBrace)
            {
                return;
            }
            self.skip_token();
        }
    }

    /// Gives up on the whole of the current top-level item.
    pub fn abandon_item(&mut self) {
        self.unclosed = true;
        while !self.at_top_level() {
            self.bump();
        }
    }

    fn skip_token(&mut self) {
        // These swallow the rest of the file, closing braces included.
        if matches!(self.token.kind, Kind::UnclosedString | Kind::UnclosedComment) {
            self.unexpected("more");
            self.unclosed = true;
        }
        self.bump();
    }

    /// Reports an element that neither `,` nor `close` follows. Parsing goes on if the comma seems merely forgotten.
    #[cold]
    pub fn missing_separator(&mut self, open: Span, close: char) -> Parsed<()> {
        let next_element = matches!(self.token.kind, Kind::Name | Kind::Number | Kind::Str);
        let next_field = matches!(self.peek(), [Kind::Name, Kind::Colon] | [Kind::CloseBrace, _]);
        if close == '}' && self.at(Kind::Semicolon) && next_field {
            let span = self.bump();
            self.report(Diagnostic::new("syntax", span, "expected `,`, found `;`").label("write `,` here"));
            return Ok(());
        }
        if next_element && self.starts_line() && close != ')' {
            let span = self.span_of(self.previous).after();
            self.report(Diagnostic::new("syntax", span, "expected `,` between these").label("add `,` here"));
            return Ok(());
        }
        let mut error = habits::unexpected(self, &format!("`,` or `{close}`"));
        if error.help.is_empty() && error.id == "syntax" {
            error = error.related(open, "the list starts here");
        }
        Err(self.report(error))
    }

    /// Reports that the block that starts at `open` runs into the next item, or off the end of the file.
    #[cold]
    pub fn unclosed_block(&mut self, open: Span) -> Failed {
        if self.unclosed {
            return Failed;
        }
        let error = match self.misaligned_braces() {
            Some((open, close)) => Diagnostic::new("unclosed-brace", open, "this `{` is never closed")
                .related(close, "by its indentation, this `}` closes an outer block"),
            None => Diagnostic::new("unclosed-brace", open, "this `{` is never closed")
                .related(self.span_of(self.previous).after(), "expected `}` after this"),
        };
        let failed = self.report(error);
        self.unclosed = true;
        failed
    }

    /// The first `}` of the current item that starts a line indented less than the line of its `{`.
    fn misaligned_braces(&self) -> Option<(Span, Span)> {
        let text = self.lexer.text;
        let mut lexer = Lexer { text, at: self.item_start as usize };
        let (mut open, mut indent, mut end) = (Vec::new(), 0, self.item_start);
        while end < self.previous.end {
            let token = lexer.next();
            let gap = &text[end as usize..token.start as usize];
            let line_indent = gap.rsplit_once('\n').map(|(_, spaces)| spaces.len());
            indent = line_indent.unwrap_or(indent);
            end = token.end;
            match token.kind {
                Kind::OpenBrace => open.push((token, indent)),
                Kind::CloseBrace => {
                    let (opening, opening_indent) = open.pop()?;
                    if line_indent.is_some_and(|indent| indent < opening_indent) {
                        return Some((self.span_of(opening), self.span_of(token)));
                    }
                }
                _ => {}
            }
        }
        None
    }
}
