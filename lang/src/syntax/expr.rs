//! Operators and operands, by precedence climbing.

use super::ast::{Closure, Expr, ExprKind, Link, LinkKind, Name, Operation, Operator, Path};
use super::lexer::Kind;
use super::parser::{Growing, Parsed, Parser};
use crate::diagnostics::Diagnostic;
use crate::typed::ArithmeticOp;

/// A binary operator, and how tightly it binds.
fn operator(kind: Kind) -> Option<(Operator, u8)> {
    use ArithmeticOp::*;
    Some(match kind {
        Kind::OrOr => (Operator::Or, 1),
        Kind::AndAnd => (Operator::And, 2),
        Kind::Compare(op) => (Operator::Compare(op), 3),
        Kind::Coalesce => (Operator::Coalesce, 4),
        Kind::Arithmetic(op) => {
            let precedence = match op {
                Or => 5,
                Xor => 6,
                And => 7,
                Shl | Shr | UnsignedShr => 8,
                Add | Sub => 9,
                Mul | Div | Rem => 10,
            };
            (Operator::Arithmetic(op), precedence)
        }
        _ => return None,
    })
}

impl<'s> Parser<'s, '_> {
    pub fn expression(&mut self) -> Parsed<Expr<'s>> {
        self.nested(|parser| {
            let first = parser.prefix()?;
            parser.rest_of_expression(first)
        })
    }

    /// An expression that starts a statement or an arm. One that starts with a block ends with it, unless what comes
    /// next could not start anything.
    pub fn statement_expression(&mut self) -> Parsed<Expr<'s>> {
        if !self.at_block_like() {
            return self.expression();
        }
        self.nested(|parser| {
            let first = parser.block_like()?;
            match parser.token.kind {
                Kind::MINUS | Kind::PIPE | Kind::OrOr => Ok(first),
                kind if matches!(kind, Kind::Dot | Kind::As) || operator(kind).is_some() => {
                    let first = parser.postfix(first)?;
                    parser.rest_of_expression(first)
                }
                _ => Ok(first),
            }
        })
    }

    fn rest_of_expression(&mut self, first: Expr<'s>) -> Parsed<Expr<'s>> {
        let place = self.binary(first, 0)?;
        let op = match self.token.kind {
            Kind::Assign => None,
            Kind::Compound(op) => Some((op, self.span())),
            _ => return Ok(place),
        };
        self.bump();
        let value = self.arena.keep(self.expression()?);
        let span = self.since(place.span);
        Ok(Expr { kind: ExprKind::Assign { place: self.arena.keep(place), op, value }, span })
    }

    /// Applies casts, and the operators that bind tighter than `floor`, to `left`.
    fn binary(&mut self, left: Expr<'s>, floor: u8) -> Parsed<Expr<'s>> {
        let mut casts = Growing::new();
        while self.at(Kind::As) {
            let start = self.bump();
            casts.push(Link { kind: LinkKind::Cast(self.cast_type()?), span: self.since(start) });
        }
        let mut left = self.chain(left, &casts);
        while let Some((_, level)) = operator(self.token.kind).filter(|&(_, level)| level > floor) {
            let mut rest = Growing::new();
            while let Some((op, _)) = operator(self.token.kind).filter(|&(_, next)| next == level) {
                let span = self.bump();
                let operand = self.nested(|parser| {
                    let first = parser.prefix()?;
                    parser.binary(first, level)
                })?;
                rest.push(Operation { op, span, operand });
            }
            if let [Operation { op: Operator::Compare(_), span: first, .. }, second, ..] = &rest[..] {
                let error = Diagnostic::new("chained-comparison", second.span, "comparisons do not chain")
                    .related(*first, "the first comparison")
                    .help("write `a < b && b < c`; for type arguments, write `List::<int>::new()`");
                return Err(self.report(error));
            }
            left = Expr {
                span: self.since(left.span),
                kind: ExprKind::Binary(self.arena.keep(left), self.arena.list(&rest)),
            };
        }
        Ok(left)
    }

    fn prefix(&mut self) -> Parsed<Expr<'s>> {
        let start = self.span();
        let make = match self.token.kind {
            Kind::MINUS if matches!(self.peek(), [Kind::Number, after] if after != Kind::Dot) => {
                self.bump();
                return Ok(Expr { kind: ExprKind::Literal(self.number(true)), span: self.since(start) });
            }
            Kind::MINUS => ExprKind::Negate,
            Kind::Bang => ExprKind::Not,
            _ => {
                let base = self.primary()?;
                return self.postfix(base);
            }
        };
        self.bump();
        let operand = self.nested(Self::prefix)?;
        Ok(Expr { kind: make(self.arena.keep(operand)), span: self.since(start) })
    }

    fn postfix(&mut self, base: Expr<'s>) -> Parsed<Expr<'s>> {
        let mut links = Growing::new();
        loop {
            let mut start = self.span();
            let kind = if self.eat(Kind::OpenParen) {
                LinkKind::Call(self.list(')', Self::expression)?)
            } else if self.eat(Kind::OpenBracket) {
                let index = self.with_struct_literals(true, Self::expression)?;
                self.expect(Kind::CloseBracket, "`]`")?;
                LinkKind::Index(index)
            } else if self.eat(Kind::Bang) {
                LinkKind::Unwrap
            } else if self.eat(Kind::Dot) {
                start = self.span();
                self.member()?
            } else {
                return Ok(self.chain(base, &links));
            };
            links.push(Link { kind, span: self.since(start) });
        }
    }

    fn member(&mut self) -> Parsed<LinkKind<'s>> {
        let name = self.member_name("a field or method")?;
        let method = self.segment(name)?;
        if method.args.is_empty() && !self.at(Kind::OpenParen) {
            return Ok(LinkKind::Field(name));
        }
        self.expect(Kind::OpenParen, "`(`")?;
        Ok(LinkKind::Method(method, self.list(')', Self::expression)?))
    }

    fn chain(&self, base: Expr<'s>, links: &[Link<'s>]) -> Expr<'s> {
        if links.is_empty() {
            return base;
        }
        Expr { span: self.since(base.span), kind: ExprKind::Postfix(self.arena.keep(base), self.arena.list(links)) }
    }

    fn primary(&mut self) -> Parsed<Expr<'s>> {
        let start = self.span();
        let kind = match self.token.kind {
            Kind::Name => self.named()?,
            Kind::Number => ExprKind::Literal(self.number(false)),
            Kind::Str => return self.string(),
            Kind::OpenParen => self.parenthesised()?,
            Kind::OpenBracket => self.with_struct_literals(true, Self::array)?,
            Kind::PIPE | Kind::OrOr => self.closure()?,
            Kind::Return | Kind::Throw | Kind::Break | Kind::Continue => self.jump()?,
            _ if self.at_block_like() => return self.block_like(),
            Kind::True | Kind::False | Kind::Nil => self.word_literal().map_or(ExprKind::Nil, ExprKind::Literal),
            _ => return Err(self.unexpected("an expression")),
        };
        Ok(Expr { kind, span: self.since(start) })
    }

    fn parenthesised(&mut self) -> Parsed<ExprKind<'s>> {
        self.bump();
        if self.eat(Kind::CloseParen) {
            return Ok(ExprKind::Unit);
        }
        let inner = self.with_struct_literals(true, Self::expression)?;
        self.close_parenthesis()?;
        Ok(inner.kind)
    }

    fn named(&mut self) -> Parsed<ExprKind<'s>> {
        let name = self.name("a name")?;
        if !self.at(Kind::PathSeparator) && !self.at(Kind::OpenBrace) {
            return Ok(ExprKind::Name(name));
        }
        let path = self.path(name)?;
        if self.at(Kind::OpenBrace) {
            if self.struct_literals && self.at_fields() {
                return self.struct_literal(path);
            }
            if matches!(self.peek(), [Kind::Name, Kind::Colon | Kind::Comma]) {
                let literal = self.struct_literal(path)?;
                let error = Diagnostic::new("syntax", self.since(name.span), "a struct literal needs parentheses here");
                self.report(error.help("without them, its `{` would start the body"));
                return Ok(literal);
            }
        }
        Ok(if path.len() == 1 && path[0].args.is_empty() { ExprKind::Name(name) } else { ExprKind::Path(path) })
    }

    /// Whether the `{` here starts fields. If not, a forgotten keyword is a likelier mistake than a bad field.
    fn at_fields(&self) -> bool {
        matches!(
            self.peek(),
            [Kind::CloseBrace | Kind::Range, _]
                | [_, Kind::Colon]
                | [Kind::Name, Kind::Comma | Kind::CloseBrace | Kind::Assign]
        )
    }

    fn struct_literal(&mut self, path: Path<'s>) -> Parsed<ExprKind<'s>> {
        self.bump();
        let fields = self.list('}', |parser| {
            if parser.at(Kind::Range) {
                let error = Diagnostic::new("syntax", parser.span(), "a struct literal must name every field");
                return Err(parser.report(error));
            }
            let name = parser.member_name("a field's name")?;
            if parser.at(Kind::Assign) {
                parser.unexpected("`:`");
            }
            let given = parser.eat(Kind::Colon) || parser.eat(Kind::Assign);
            Ok((name, if given { parser.expression()? } else { Expr { kind: ExprKind::Name(name), span: name.span } }))
        })?;
        Ok(ExprKind::Struct(path, fields))
    }

    fn array(&mut self) -> Parsed<ExprKind<'s>> {
        self.bump();
        let mut first = true;
        let mut length = None;
        let elements = self.list(']', |parser| {
            let element = parser.expression()?;
            if std::mem::take(&mut first) && parser.eat(Kind::Semicolon) {
                length = Some(parser.arena.keep(parser.expression()?));
                if !parser.at(Kind::CloseBracket) {
                    return Err(parser.unexpected("`]`"));
                }
            }
            Ok(element)
        })?;
        Ok(match length {
            Some(length) => ExprKind::Repeat { element: &elements[0], length },
            None => ExprKind::Array(elements),
        })
    }

    fn closure(&mut self) -> Parsed<ExprKind<'s>> {
        self.bump();
        let param = |parser: &mut Self| Ok((parser.binding_name("a parameter")?, parser.annotation()?));
        let params = if self.previous.kind == Kind::PIPE { self.list('|', param)? } else { &[] };
        let result = self.result_type()?;
        let body = if result.is_some() { self.block()? } else { self.expression()? };
        Ok(ExprKind::Closure(self.arena.keep(Closure { params, result, body })))
    }

    /// The name of a parameter or a loop variable.
    pub fn binding_name(&mut self, wanted: &str) -> Parsed<Name<'s>> {
        if (self.at_word("mut") || self.at(Kind::Var)) && self.peek() == [Kind::Name] {
            let error = Diagnostic::new("syntax", self.span(), "parameters and loop variables are always fixed");
            return Err(self.report(error.help("to change one, copy it first: `var x = x;`")));
        }
        self.name(wanted)
    }

    fn jump(&mut self) -> Parsed<ExprKind<'s>> {
        let keyword = self.token.kind;
        self.bump();
        let ends = matches!(
            self.token.kind,
            Kind::Semicolon | Kind::CloseBrace | Kind::CloseParen | Kind::CloseBracket | Kind::Comma | Kind::End
        );
        Ok(match keyword {
            Kind::Throw => ExprKind::Throw(self.arena.keep(self.expression()?)),
            Kind::Return => ExprKind::Return(if ends { None } else { Some(self.arena.keep(self.expression()?)) }),
            _ if !ends && !self.starts_line() => {
                let error = Diagnostic::new("syntax", self.span(), "`break` and `continue` take no value or label");
                return Err(self.report(error.help("set a `var` first, or move the loop to a function and `return`")));
            }
            Kind::Break => ExprKind::Break,
            _ => ExprKind::Continue,
        })
    }
}
