//! Types, paths and patterns.

use super::ast::{ExprKind, Name, Path, Pattern, PatternKind, Segment, Type, TypeKind};
use super::lexer::Kind;
use super::parser::{Growing, Parsed, Parser};
use crate::diagnostics::Diagnostic;
use crate::source::Span;
use crate::typed::{MAX_TYPE_SIZE, type_too_large};

impl<'s> Parser<'s, '_> {
    pub fn ty(&mut self) -> Parsed<Type<'s>> {
        self.type_parts = 0;
        self.inner_type()
    }

    fn inner_type(&mut self) -> Parsed<Type<'s>> {
        let start = self.span();
        self.count_type_part(start)?;
        let mut ty = Type { kind: self.nested(Self::type_without_suffix)?, span: self.since(start) };
        while self.eat_character('?') {
            self.count_type_part(start)?;
            ty = Type { kind: TypeKind::Optional(self.arena.keep(ty)), span: self.since(start) };
        }
        Ok(ty)
    }

    fn count_type_part(&mut self, start: Span) -> Parsed<()> {
        self.type_parts += 1;
        if self.type_parts > MAX_TYPE_SIZE { Err(self.report(type_too_large(self.since(start)))) } else { Ok(()) }
    }

    fn type_without_suffix(&mut self) -> Parsed<TypeKind<'s>> {
        if self.eat(Kind::OpenBracket) {
            let element = self.inner_type()?;
            if self.at(Kind::Semicolon) {
                let error = Diagnostic::new("syntax", self.span(), "an array's length is not part of its type");
                return Err(self.report(error.help("write `[T]`")));
            }
            self.expect(Kind::CloseBracket, "`]`")?;
            Ok(TypeKind::Array(self.arena.keep(element)))
        } else if self.eat(Kind::OpenParen) {
            if self.eat(Kind::CloseParen) {
                return Ok(TypeKind::Unit);
            }
            let inner = self.inner_type()?;
            self.close_parenthesis()?;
            Ok(inner.kind)
        } else if self.eat(Kind::Fn) {
            self.expect(Kind::OpenParen, "`(`")?;
            let params = self.list(')', Self::inner_type)?;
            Ok(TypeKind::Fn(
                params,
                self.eat(Kind::Arrow).then(|| self.inner_type()).transpose()?.map(|ty| self.arena.keep(ty)),
            ))
        } else if self.eat(Kind::Bang) {
            Ok(TypeKind::Never)
        } else {
            let name = self.name("a type")?;
            if self.at(Kind::OpenBracket) && self.peek() == [Kind::CloseBracket] {
                let error = Diagnostic::new("syntax", self.span(), "the brackets of an array type go around it");
                return Err(self.report(error.help(format!("write `[{}]`", name.text))));
            }
            if !self.at(Kind::PathSeparator) && !self.at(Kind::LESS) {
                return Ok(TypeKind::Name(name.text));
            }
            let (mut path, mut name) = (Growing::new(), name);
            while self.eat(Kind::PathSeparator) {
                path.push(std::mem::replace(&mut name, self.name("a type")?).into());
            }
            let args = if self.eat(Kind::LESS) { self.list('>', Self::inner_type)? } else { &[] };
            path.push(Segment { name, args });
            Ok(TypeKind::Path(self.arena.list(&path)))
        }
    }

    pub fn result_type(&mut self) -> Parsed<Option<Type<'s>>> {
        self.eat(Kind::Arrow).then(|| self.ty()).transpose()
    }

    pub fn annotation(&mut self) -> Parsed<Option<Type<'s>>> {
        self.eat(Kind::Colon).then(|| self.ty()).transpose()
    }

    /// The type after `as`. It is one name, so that `x as int < y` and `x as int ?? y` are expressions.
    pub fn cast_type(&mut self) -> Parsed<Type<'s>> {
        let name = self.name("`int` or `float`")?;
        Ok(Type { kind: TypeKind::Name(name.text), span: name.span })
    }

    pub fn close_parenthesis(&mut self) -> Parsed<()> {
        if self.at(Kind::Comma) {
            let error = Diagnostic::new("syntax", self.span(), "there are no tuples").label("expected `)`");
            return Err(self.report(error.help("use a struct or an array")));
        }
        self.expect(Kind::CloseParen, "`)`").map(drop)
    }

    /// The rest of `a::b::<T>::c`.
    pub fn path(&mut self, first: Name<'s>) -> Parsed<Path<'s>> {
        let mut path = Growing::from_slice(&[self.segment(first)?]);
        while self.eat(Kind::PathSeparator) {
            let name = self.member_name("a name")?;
            path.push(self.segment(name)?);
        }
        Ok(self.arena.list(&path))
    }

    /// A name that has been taken, and its `::<T>` if it has one.
    pub fn segment(&mut self, name: Name<'s>) -> Parsed<Segment<'s>> {
        if !self.at(Kind::PathSeparator) || self.peek() != [Kind::LESS] {
            return Ok(name.into());
        }
        self.bump();
        self.bump();
        Ok(Segment { name, args: self.list('>', Self::ty)? })
    }

    pub fn pattern(&mut self) -> Parsed<Pattern<'s>> {
        self.eat(Kind::PIPE);
        let first = self.nested(Self::single_pattern)?;
        if !self.at(Kind::PIPE) {
            return Ok(first);
        }
        let start = first.span;
        let mut alternatives = vec![first];
        while self.eat(Kind::PIPE) {
            alternatives.push(self.nested(Self::single_pattern)?);
        }
        Ok(Pattern { kind: PatternKind::Or(self.arena.list(&alternatives)), span: self.since(start) })
    }

    fn single_pattern(&mut self) -> Parsed<Pattern<'s>> {
        let start = self.span();
        let kind = match self.token.kind {
            Kind::Number => PatternKind::Literal(self.number(false)),
            Kind::MINUS if self.peek() == [Kind::Number] => {
                self.bump();
                PatternKind::Literal(self.number(true))
            }
            Kind::Str => match self.string()?.kind {
                ExprKind::Literal(text) => PatternKind::Literal(text),
                _ => return Err(self.report(Diagnostic::new("syntax", start, "a pattern cannot interpolate values"))),
            },
            Kind::True | Kind::False | Kind::Nil => self.word_literal().map_or(PatternKind::Nil, PatternKind::Literal),
            Kind::OpenParen if self.peek() == [Kind::CloseParen] => {
                self.bump();
                self.bump();
                PatternKind::Unit
            }
            Kind::OpenParen => {
                self.bump();
                let inner = self.pattern()?;
                self.close_parenthesis()?;
                inner.kind
            }
            _ => match self.name("a pattern")? {
                Name { text: "_", .. } => PatternKind::Wildcard,
                name => {
                    let path = self.path(name)?;
                    let payload = self.eat(Kind::OpenParen).then(|| self.list(')', Self::pattern)).transpose()?;
                    PatternKind::Path(path, payload)
                }
            },
        };
        Ok(Pattern { kind, span: self.since(start) })
    }
}
