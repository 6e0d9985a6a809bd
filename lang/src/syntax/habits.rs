//! Words for a token that does not belong, with help where it looks like a habit from another language.

use super::lexer::Kind;
use super::parser::Parser;
use crate::diagnostics::Diagnostic;
use crate::source::Span;
use crate::typed::{ArithmeticOp, CompareOp};

const NO_LET_ELSE: &str = "there is no `let … else`; write `let x = optional ?? { return; };`";

pub fn unexpected(parser: &Parser<'_, '_>, wanted: &str) -> Diagnostic {
    let (span, text) = (parser.span(), parser.text_of(parser.token));
    let found = match parser.token.kind {
        Kind::UnclosedString => return unclosed_string(span),
        Kind::UnclosedComment => {
            return Diagnostic::new(
                "unclosed-comment",
                Span { end: span.start + 2, ..span },
                "this comment is never closed",
            )
            .help("comments nest, so each `/*` needs its own `*/`");
        }
        Kind::NestedString => {
            return Diagnostic::new("interpolation", span, "an interpolation cannot hold a string literal")
                .help("put the inner string in a variable first; for a plain brace, write `\\{`");
        }
        Kind::Unknown => return unknown_character(parser, span, text),
        Kind::End if parser.in_interpolation => "the end of the interpolation".into(),
        Kind::End => {
            let span = parser.span_of(parser.previous).after();
            return Diagnostic::new("syntax", span, format!("expected {wanted}, found the end of the file"));
        }
        Kind::Str => "a string".into(),
        _ if parser.at_keyword() => format!("the keyword `{text}`"),
        _ => format!("`{text}`"),
    };
    Diagnostic::new("syntax", span, format!("expected {wanted}, found {found}"))
        .label(format!("expected {wanted}"))
        .maybe_help(help(parser))
}

pub fn unclosed_string(string: Span) -> Diagnostic {
    Diagnostic::new("unclosed-string", Span { end: string.start + 1, ..string }, "this string is never closed")
}

fn unknown_character(parser: &Parser<'_, '_>, span: Span, text: &str) -> Diagnostic {
    let character = text.chars().next().unwrap_or_default();
    let help = match character {
        '\'' | '`' => Some("strings, also of one character, go in double quotes: \"a\"; its code is `\"a\".byte(0)`"),
        '“' | '”' | '‘' | '’' => Some("this is a typographic quote; strings go in plain ones: \"a\""),
        '#' => Some("comments start with `//`, and attributes with `@`"),
        '\\' if parser.in_interpolation => Some("an interpolation cannot hold a string; put it in a variable first"),
        '~' => Some("`!` flips the bits of an `int`"),
        '−' | '–' | '—' => Some("this is a typographic dash; the minus sign is `-`"),
        '\u{1b}' => Some("this starts a terminal's colour code; save the text without colours"),
        '$' => Some("names need no `$`; in a string, write \"{name}\""),
        _ => None,
    };
    let shown = if character.is_ascii_graphic() { character.into() } else { format!("U+{:04X}", character as u32) };
    Diagnostic::new("unknown-character", span, format!("unexpected character `{shown}`")).maybe_help(help)
}

/// Help for the current token, judged by it and its neighbours.
pub fn help(parser: &Parser<'_, '_>) -> Option<&'static str> {
    use ArithmeticOp::{Add, And, Mul};
    let (before, word) = (parser.text_of(parser.previous), parser.text_of(parser.token));
    let [next] = parser.peek();
    Some(match (before, parser.token.kind, word) {
        ("+", Kind::Arithmetic(Add), _) | ("-", Kind::MINUS, _) => {
            "there is no `++` or `--`; write `x += 1` or `x -= 1`"
        }
        (_, Kind::Arithmetic(Add), _) if next == Kind::Arithmetic(Add) => "there is no `++`; write `x += 1`",
        ("-", Kind::Semicolon | Kind::CloseParen, _) => "there is no `--`; write `x -= 1`",
        ("*", Kind::Arithmetic(Mul), _) => "for a power, write `x.pow(n)`",
        ("==" | "!=", Kind::Assign, _) => "compare with `==` and `!=`",
        (_, Kind::Colon, _) if next == Kind::Assign => "declare a variable with `let x = …;` or `var x = …;`",
        (")", Kind::Colon, _) if parser.open_braces == 0 => "a result type follows `->`, and a body goes in braces",
        (_, Kind::Question, _) if next == Kind::Dot => "there is no `?.`; write `if let x = optional { … }`",
        (_, Kind::Question, _) if matches!(next, Kind::Semicolon | Kind::CloseParen) => {
            "errors are thrown, so calls need no `?`; to unwrap an optional, write `!`"
        }
        (_, Kind::Question, _) => "there is no `?:`; write `if c { a } else { b }`",
        (_, Kind::Arithmetic(And | Mul), _) => "there are no references or pointers; objects are always shared",
        (_, Kind::Range | Kind::RangeInclusive, _) => {
            "a range can only follow `for … in`, without parentheses; for other steps use `while`, and for part of an \
             array or string `x.slice(from, to)`"
        }
        (_, Kind::FatArrow | Kind::Arrow, _) => {
            "a closure is written `|x| x + 1`, and a `match` arm `pattern => value`"
        }
        (".", Kind::Number, _) => "there are no tuples; use a struct",
        (_, Kind::Dot, _) if next == Kind::Number => "a float needs a digit before its point: `0.5`",
        (_, Kind::Compare(CompareOp::Eq), _) if parser.previous.kind == Kind::Name => "assign with a single `=`",
        ("" | ";", _, "else") => "`else` comes straight after the `}` of its `if`; at a prompt, on the same line",
        (_, _, "else") if before != "}" => NO_LET_ELSE,
        ("Some", Kind::OpenParen, _) => NO_LET_ELSE,
        (_, _, "and") => "write `&&`",
        (_, _, "or") => "write `||`",
        ("not", ..) => "write `!`",
        (_, _, "in") => "to test for a member, call `contains`",
        (_, _, "is") => "compare with `==`",
        ("elif" | "elsif" | "elseif", ..) => "write `else if`",
        ("switch", ..) | (_, _, "switch") => "write `match value { pattern => result, _ => other }`",
        ("new", ..) => "write `Name { field: value }`, or call a function such as `List::new()`",
        ("mut", ..) | (_, _, "mut") => "there is no `mut`; an assignable local is declared with `var`",
        ("move", ..) => "closures need no `move`",
        ("raise", ..) => "write `throw`",
        ("int" | "float" | "bool" | "str" | "double" | "long" | "auto" | "val" | "String", Kind::Name, _) => {
            "a name comes before its type: `let x: int = 1;`, `fn f(x: int) -> int`"
        }
        (_, _, "function" | "def" | "func" | "fun" | "void") => "a function starts with `fn`",
        (_, _, "class" | "type" | "interface") => "declare a `struct` or an `enum`, and put its methods in an `impl`",
        (_, _, "trait" | "where") => "there are no traits; pass a function instead",
        (_, _, "use" | "mod" | "include" | "require") => {
            "`import name;` loads `name.still`; the library needs no import"
        }
        (_, _, "pub" | "public" | "export") => "every item and field is public; remove this",
        (_, Kind::Let | Kind::Var, _) | (_, _, "static") if parser.open_braces == 0 => {
            "there are no global variables; use a `const`, or pass a struct"
        }
        (_, _, "except" | "finally") => "errors are handled by `try { … } catch error { … }`",
        _ => return None,
    })
}
