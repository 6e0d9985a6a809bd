//! Numbers, strings and the expressions inside strings.

use super::ast::{Expr, ExprKind, Literal};
use super::habits::unclosed_string;
use super::lexer::Kind;
use super::parser::{Growing, Parsed, Parser};
use crate::diagnostics::Diagnostic;
use crate::source::Span;

/// The largest `N` in `:.N`. No float has more decimals that are not zero.
const MAX_DECIMALS: u32 = 1074;

impl<'s> Parser<'s, '_> {
    /// Takes a number. The sign is given here because `-9223372036854775808` has no positive twin.
    pub fn number(&mut self, negative: bool) -> Literal<'s> {
        let text = self.text_of(self.token);
        let span = self.bump();
        let digits = if text.contains('_') { &text.replace('_', "") } else { text };
        let (radix, digits) = match digits.split_at_checked(2) {
            Some(("0x", digits)) => (16, digits),
            Some(("0o", digits)) => (8, digits),
            Some(("0b", digits)) => (2, digits),
            _ => (10, digits),
        };
        let is_float = radix == 10 && digits.contains(['.', 'e', 'E']);
        let too_large = |ty| Diagnostic::new("literal-range", span, format!("this number is too large for {ty}"));
        let error = if is_float && let Ok(value) = digits.parse::<f64>() {
            if value.is_finite() {
                return Literal::Float(if negative { -value } else { value });
            }
            too_large("a `float`").help("for infinity, write `1.0 / 0.0`")
        } else if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
            Diagnostic::new("bad-number", span, format!("`{text}` is not a number"))
                .help("numbers have no suffix, and look like `42`, `1_000`, `0xff`, `0b101`, `1.5` or `2e-3`")
        } else {
            let largest = if radix == 10 { i64::MAX as u64 + u64::from(negative) } else { u64::MAX };
            match u64::from_str_radix(digits, radix) {
                Ok(bits) if bits <= largest => {
                    return Literal::Int(if negative { bits.wrapping_neg() } else { bits } as i64);
                }
                _ => too_large("an `int`")
                    .help(format!("the largest is {}; hex and binary literals may use all 64 bits", i64::MAX)),
            }
        };
        self.report(error);
        if is_float { Literal::Float(1.0) } else { Literal::Int(1) }
    }

    /// Takes `true` or `false`, or gives `None` for `nil`.
    pub fn word_literal(&mut self) -> Option<Literal<'s>> {
        self.bump();
        (self.previous.kind != Kind::Nil).then_some(Literal::Bool(self.previous.kind == Kind::True))
    }

    pub fn string(&mut self) -> Parsed<Expr<'s>> {
        let span = self.bump();
        let text = &self.lexer.text[..span.end as usize - 1];
        let mut at = span.start as usize + 1;
        if self.follows_no_value()
            && let Some(length) = text[at..].find('\n')
        {
            // Strings may span lines, so one that lacks its closing quote ends at the next string's opening one.
            self.lexer.at = at + length;
            self.previous.end = self.lexer.at as u32;
            self.token = self.lexer.next();
            return Err(self.report(unclosed_string(span)));
        }
        let arena = self.arena;
        let literal = |text: &str| Expr { kind: ExprKind::Literal(Literal::Str(arena.0.alloc_str(text))), span };
        let (mut parts, mut plain) = (Growing::new(), String::new());
        while let Some(length) = memchr::memchr2(b'\\', b'{', &text.as_bytes()[at..]) {
            plain.push_str(&text[at..at + length]);
            at += length;
            if text.as_bytes()[at] == b'\\' {
                at += self.escape(text, at, &mut plain);
                continue;
            }
            let Some(close) = matching_brace(text, at) else {
                let error = Diagnostic::new("interpolation", self.range(at, at + 1), "this `{` is never closed");
                self.report(error.help("in a string, `{` starts an expression; for a plain brace, write `\\{`"));
                return Ok(Expr { kind: ExprKind::Error, span });
            };
            if !plain.is_empty() {
                parts.push((literal(&plain), None));
                plain.clear();
            }
            parts.push(self.interpolation(at, close).unwrap_or((Expr { kind: ExprKind::Error, span }, None)));
            at = close + 1;
        }
        plain.push_str(&text[at..]);
        if parts.is_empty() {
            return Ok(literal(&plain));
        }
        parts.extend((!plain.is_empty()).then(|| (literal(&plain), None)));
        Ok(Expr { kind: ExprKind::Interpolated(arena.list(&parts)), span })
    }

    /// Whether the current token is on the same line as the value before it, and cannot follow one.
    fn follows_no_value(&self) -> bool {
        let wrong = match self.token.kind {
            Kind::OpenBrace => self.struct_literals,
            kind => matches!(kind, Kind::Name | Kind::Number | Kind::Str | Kind::UnclosedString | Kind::Unknown),
        };
        wrong && !self.starts_line()
    }

    fn range(&self, start: usize, end: usize) -> Span {
        Span { file: self.file, start: start as u32, end: end as u32 }
    }

    /// Decodes the escape at `at`, and gives its length.
    fn escape(&mut self, text: &str, at: usize, plain: &mut String) -> usize {
        let rest = &text[at + 1..];
        let first = rest.chars().next().unwrap_or_default();
        let mut length = 1 + first.len_utf8();
        let character = match first {
            'n' => Some('\n'),
            't' => Some('\t'),
            'r' => Some('\r'),
            '0' => Some('\0'),
            '"' | '\'' | '\\' | '{' | '}' => Some(first),
            // As in Rust, a backslash at the end of a line joins it to the next.
            '\n' => return 1 + rest.len() - rest.trim_ascii_start().len(),
            'u' if rest.starts_with("u{") => {
                let digits = &rest[2..2 + rest[2..].bytes().take_while(u8::is_ascii_alphanumeric).count()];
                let closed = rest[2 + digits.len()..].starts_with('}');
                length = 3 + digits.len() + usize::from(closed);
                u32::from_str_radix(digits, 16).ok().filter(|_| closed).and_then(char::from_u32)
            }
            _ => None,
        };
        match character {
            Some(character) => plain.push(character),
            None => {
                let error = Diagnostic::new("bad-escape", self.range(at, at + length), "this is not an escape");
                self.report(error.help(if first == 'u' {
                    "write a Unicode scalar value in hex, as in `\\u{e9}`"
                } else {
                    r#"the escapes are `\n \t \r \0 \" \\ \{ \} \u{e9}`"#
                }));
            }
        }
        length
    }

    /// Parses what lies between the braces at `open` and `close`, with a parser that cannot run past them.
    fn interpolation(&mut self, open: usize, close: usize) -> Parsed<(Expr<'s>, Option<u32>)> {
        let (whole, text) = (self.range(open, close + 1), &self.lexer.text[..close]);
        let mut inner = Parser::new(self.arena, self.file, text, whole.start + 1, self.errors);
        (inner.nesting, inner.in_interpolation, inner.unclosed) = (self.nesting, true, self.unclosed);
        if matches!(inner.token.kind, Kind::End | Kind::Colon) {
            let error = Diagnostic::new("interpolation", whole, "there is no expression between these braces");
            return Err(inner.report(error.help("put the value inside, as in \"{x}\"; for a plain brace, write `\\{`")));
        }
        let value = inner.expression()?;
        if inner.at(Kind::End) {
            return Ok((value, None));
        }
        let colon = inner.expect(Kind::Colon, "`}`")?;
        let format = &text[colon.end as usize..];
        match format.trim_end().strip_prefix('.').and_then(|digits| digits.parse().ok()) {
            Some(decimals @ ..=MAX_DECIMALS) => Ok((value, Some(decimals))),
            _ => {
                let error = Diagnostic::new("interpolation", Span { end: close as u32, ..colon }, "unknown format");
                let help = format!("the only format is `:.N`, for a float with up to {MAX_DECIMALS} decimals");
                Err(inner.report(error.help(help).help("for a plain brace, write `\\{`")))
            }
        }
    }
}

fn matching_brace(text: &str, open: usize) -> Option<usize> {
    let mut depth = 0;
    let length = text.as_bytes()[open..].iter().position(|&byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })?;
    Some(open + length)
}
