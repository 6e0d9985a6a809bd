//! Cuts text into tokens, one at a time.
//!
//! Invariant: the lexer has no state but its position and reports nothing, so looking ahead is a copy. Bad text
//! becomes a token that the parser rejects. A string is one token; the parser looks inside it.

use crate::typed::{ArithmeticOp, CompareOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Name,
    /// Digits and whatever letters follow them.
    Number,
    Str,

    As,
    Break,
    Catch,
    Const,
    Continue,
    Else,
    Enum,
    False,
    Fn,
    For,
    If,
    Impl,
    Import,
    In,
    Let,
    Lock,
    Loop,
    Match,
    Nil,
    Return,
    Struct,
    Throw,
    True,
    Try,
    Var,
    While,

    OpenParen,
    CloseParen,
    OpenBracket,
    CloseBracket,
    OpenBrace,
    CloseBrace,
    Comma,
    Semicolon,
    Colon,
    PathSeparator,
    Dot,
    Range,
    RangeInclusive,
    Arrow,
    FatArrow,
    At,
    Bang,
    Question,
    Coalesce,
    AndAnd,
    OrOr,
    Assign,
    Arithmetic(ArithmeticOp),
    /// `+=` and its like.
    Compound(ArithmeticOp),
    Compare(CompareOp),

    /// A character that starts no token, or text in single quotes.
    Unknown,
    UnclosedString,
    UnclosedComment,
    /// A string with a string literal between its braces.
    NestedString,
    End,
}

impl Kind {
    pub const LESS: Kind = Kind::Compare(CompareOp::Lt);
    pub const MINUS: Kind = Kind::Arithmetic(ArithmeticOp::Sub);
    pub const PIPE: Kind = Kind::Arithmetic(ArithmeticOp::Or);
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
}

/// How far past a stray quote we look for what its writer meant. Unbounded, a line of them would be quadratic.
const RECOVERY_REACH: usize = 400;

#[derive(Clone, Copy)]
pub struct Lexer<'s> {
    /// From the start of the file to where lexing ends, which may be the end of an interpolation.
    pub text: &'s str,
    pub at: usize,
}

impl Lexer<'_> {
    pub fn next(&mut self) -> Token {
        loop {
            while matches!(self.byte(0), b' ' | b'\n' | b'\t' | b'\r') {
                self.at += 1;
            }
            let start = self.at as u32;
            if let Some(kind) = self.token() {
                return Token { kind, start, end: self.at as u32 };
            }
        }
    }

    /// Moves past the `}` that closes the block that we are in. Several times quicker than making its tokens.
    pub fn skip_block(&mut self) {
        let mut depth = 1;
        while depth > 0 {
            let rest = self.rest();
            let length = memchr::memchr3(b'{', b'}', b'"', rest).unwrap_or(rest.len());
            self.at += memchr::memchr(b'/', &rest[..length]).unwrap_or(length);
            match self.token() {
                Some(Kind::OpenBrace) => depth += 1,
                Some(Kind::CloseBrace) => depth -= 1,
                Some(Kind::End) => return,
                _ => {}
            }
        }
    }

    fn rest(&self) -> &[u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    /// `None` for a comment or an unusual space.
    fn token(&mut self) -> Option<Kind> {
        use ArithmeticOp::*;
        let (kind, length) = match self.rest() {
            [] => (Kind::End, 0),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => return Some(self.word()),
            [b'0'..=b'9', ..] => return Some(self.number()),
            [b'"', ..] => return Some(self.string()),
            [b'/', b'*', ..] => return self.block_comment(),
            [b'/', b'/', ..] => return self.line_comment(),
            [b'#', b'!', ..] if self.at == 0 => return self.line_comment(),
            [b'(', ..] => (Kind::OpenParen, 1),
            [b')', ..] => (Kind::CloseParen, 1),
            [b'[', ..] => (Kind::OpenBracket, 1),
            [b']', ..] => (Kind::CloseBracket, 1),
            [b'{', ..] => (Kind::OpenBrace, 1),
            [b'}', ..] => (Kind::CloseBrace, 1),
            [b',', ..] => (Kind::Comma, 1),
            [b';', ..] => (Kind::Semicolon, 1),
            [b'@', ..] => (Kind::At, 1),
            [b':', b':', ..] => (Kind::PathSeparator, 2),
            [b':', ..] => (Kind::Colon, 1),
            [b'.', b'.', b'=', ..] => (Kind::RangeInclusive, 3),
            [b'.', b'.', ..] => (Kind::Range, 2),
            [b'.', ..] => (Kind::Dot, 1),
            [b'?', b'?', ..] => (Kind::Coalesce, 2),
            [b'?', ..] => (Kind::Question, 1),
            [b'=', b'=', ..] => (Kind::Compare(CompareOp::Eq), 2),
            [b'=', b'>', ..] => (Kind::FatArrow, 2),
            [b'=', ..] => (Kind::Assign, 1),
            // `x!==y` unwraps; `x !== y` is another language's, and must not quietly mean the opposite.
            [b'!', b'=', b'=', ..] if !self.text[..self.at].ends_with(char::is_whitespace) => (Kind::Bang, 1),
            [b'!', b'=', ..] => (Kind::Compare(CompareOp::Ne), 2),
            [b'!', ..] => (Kind::Bang, 1),
            [b'-', b'>', ..] => (Kind::Arrow, 2),
            [b'&', b'&', ..] => (Kind::AndAnd, 2),
            [b'|', b'|', ..] => (Kind::OrOr, 2),
            [b'<', b'<', ..] => self.operator(Shl, 2),
            [b'<', b'=', ..] => (Kind::Compare(CompareOp::Le), 2),
            [b'<', ..] => (Kind::LESS, 1),
            [b'>', b'>', b'>', ..] => self.operator(UnsignedShr, 3),
            [b'>', b'>', ..] => self.operator(Shr, 2),
            [b'>', b'=', ..] => (Kind::Compare(CompareOp::Ge), 2),
            [b'>', ..] => (Kind::Compare(CompareOp::Gt), 1),
            [b'+', ..] => self.operator(Add, 1),
            [b'-', ..] => self.operator(Sub, 1),
            [b'*', ..] => self.operator(Mul, 1),
            [b'/', ..] => self.operator(Div, 1),
            [b'%', ..] => self.operator(Rem, 1),
            [b'&', ..] => self.operator(And, 1),
            [b'|', ..] => self.operator(Or, 1),
            [b'^', ..] => self.operator(Xor, 1),
            [b'\'', rest @ ..] => {
                let mut line = rest.iter().take(RECOVERY_REACH).take_while(|&&byte| byte != b'\n');
                (Kind::Unknown, line.position(|&byte| byte == b'\'').map_or(1, |inside| inside + 2))
            }
            _ => return self.other_character(),
        };
        self.at += length;
        Some(kind)
    }

    fn operator(&self, op: ArithmeticOp, length: usize) -> (Kind, usize) {
        if self.byte(length) == b'=' { (Kind::Compound(op), length + 1) } else { (Kind::Arithmetic(op), length) }
    }

    fn other_character(&mut self) -> Option<Kind> {
        let character = self.text[self.at..].chars().next()?;
        if unicode_ident::is_xid_start(character) {
            return Some(self.word());
        }
        self.at += character.len_utf8();
        (!character.is_whitespace()).then_some(Kind::Unknown)
    }

    fn skip_word(&mut self) {
        while matches!(self.byte(0), b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_') {
            self.at += 1;
        }
        if !self.byte(0).is_ascii() {
            let rest = &self.text[self.at..];
            self.at += rest.find(|c| !unicode_ident::is_xid_continue(c)).unwrap_or(rest.len());
        }
    }

    fn word(&mut self) -> Kind {
        let start = self.at;
        self.skip_word();
        match &self.text.as_bytes()[start..self.at] {
            b"as" => Kind::As,
            b"break" => Kind::Break,
            b"catch" => Kind::Catch,
            b"const" => Kind::Const,
            b"continue" => Kind::Continue,
            b"else" => Kind::Else,
            b"enum" => Kind::Enum,
            b"false" => Kind::False,
            b"fn" => Kind::Fn,
            b"for" => Kind::For,
            b"if" => Kind::If,
            b"impl" => Kind::Impl,
            b"import" => Kind::Import,
            b"in" => Kind::In,
            b"let" => Kind::Let,
            b"lock" => Kind::Lock,
            b"loop" => Kind::Loop,
            b"match" => Kind::Match,
            b"nil" => Kind::Nil,
            b"return" => Kind::Return,
            b"struct" => Kind::Struct,
            b"throw" => Kind::Throw,
            b"true" => Kind::True,
            b"try" => Kind::Try,
            b"var" => Kind::Var,
            b"while" => Kind::While,
            _ => Kind::Name,
        }
    }

    fn number(&mut self) -> Kind {
        let decimal = !matches!(self.rest(), [b'0', b'x' | b'b' | b'o', ..]);
        self.skip_word();
        if decimal {
            // As in Rust, `1.` is a float, but `1..2` and `1.max(2)` start with an int.
            let starts_other = |c: char| c == '.' || c == '_' || unicode_ident::is_xid_start(c);
            if self.byte(0) == b'.' && !self.text[self.at + 1..].starts_with(starts_other) {
                self.at += 1;
                self.skip_word();
            }
            if let [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = self.text.as_bytes()[self.at - 1..] {
                self.at += 1;
                self.skip_word();
            }
        }
        Kind::Number
    }

    fn string(&mut self) -> Kind {
        let inside = &self.rest()[1..];
        let (mut at, mut braces) = (0, 0_u32);
        while let Some(&byte) = inside.get(at) {
            at += 1;
            match byte {
                b'\\' => at += 1,
                b'{' => braces += 1,
                b'}' => braces = braces.saturating_sub(1),
                b'"' => {
                    let nested = if braces > 0 { end_of_nested_string(&inside[at..], braces) } else { None };
                    self.at += 1 + at + nested.unwrap_or(0);
                    return if nested.is_some() { Kind::NestedString } else { Kind::Str };
                }
                _ => {}
            }
        }
        self.at = self.text.len();
        Kind::UnclosedString
    }

    fn line_comment(&mut self) -> Option<Kind> {
        self.at += memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len());
        None
    }

    fn block_comment(&mut self) -> Option<Kind> {
        let mut depth = 0;
        loop {
            let (change, length) = match self.rest() {
                [] => return Some(Kind::UnclosedComment),
                [b'/', b'*', ..] => (1, 2),
                [b'*', b'/', ..] => (-1, 2),
                _ => (0, 1),
            };
            depth += change;
            self.at += length;
            if depth == 0 {
                return None;
            }
        }
    }
}

/// Takes `lines`, each with its line end, until they make a whole entry, and says whether they ran out first. An entry goes
/// on inside a bracket, string or comment, and where more must follow.
pub fn is_unfinished(lines: impl IntoIterator<Item = String>) -> bool {
    use Kind::*;
    let (mut depth, mut tries, mut last) = (0, 0, [End; 2]);
    // Only a string or a comment that is still open is scanned again, and only with a line that could close it.
    let mut open = String::new();
    'lines: for line in lines {
        let closer = if open.starts_with('"') { "\"" } else { "*/" };
        let stays_open = !open.is_empty() && !line.contains(closer);
        open += &line;
        if stays_open {
            continue;
        }
        let mut lexer = Lexer { text: &open, at: 0 };
        loop {
            let Token { kind, start, .. } = lexer.next();
            match kind {
                End => break,
                UnclosedString | UnclosedComment => {
                    open.drain(..start as usize);
                    continue 'lines;
                }
                OpenParen | OpenBracket | OpenBrace => depth += 1,
                CloseParen | CloseBracket | CloseBrace if depth == 0 => return false,
                CloseParen | CloseBracket | CloseBrace => depth -= 1,
                Try | Catch if depth == 0 => tries += if kind == Try { 1 } else { -1 },
                _ => {}
            }
            last = [last[1], kind];
        }
        open.clear();
        let operator =
            matches!(last[1], Arithmetic(_) | Compound(_) | Compare(_) | Assign | AndAnd | OrOr | Coalesce | Dot);
        if !(depth > 0 || tries > 0 || operator || matches!(last, [At, Name] | [_, Else])) {
            return false;
        }
    }
    true
}

/// Where a string would end on this line, if the quote before `rest` opened a literal inside `braces` open braces.
fn end_of_nested_string(rest: &[u8], mut braces: u32) -> Option<usize> {
    let mut in_literal = true;
    for (at, &byte) in rest.iter().enumerate().take(RECOVERY_REACH) {
        match byte {
            b'\n' => break,
            b'"' if braces == 0 => return Some(at + 1),
            b'"' => in_literal = !in_literal,
            b'{' if !in_literal => braces += 1,
            b'}' if !in_literal => braces = braces.saturating_sub(1),
            _ => {}
        }
    }
    None
}
