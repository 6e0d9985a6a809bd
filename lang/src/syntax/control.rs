//! Blocks, statements, and the expressions that end in a block.

use super::ast::{Condition, Expr, ExprKind, For, Name, Pattern, Statement};
use super::habits;
use super::items::Mode;
use super::lexer::Kind;
use super::parser::{Growing, Parsed, Parser};
use crate::diagnostics::Diagnostic;
use crate::source::Span;

impl<'s> Parser<'s, '_> {
    pub fn at_block_like(&self) -> bool {
        use Kind::*;
        matches!(self.token.kind, OpenBrace | If | Match | While | Loop | For | Try | Lock)
    }

    pub fn block_like(&mut self) -> Parsed<Expr<'s>> {
        if self.at(Kind::OpenBrace) {
            return self.block();
        }
        let start = self.bump();
        let kind = match self.previous.kind {
            Kind::If => self.if_chain(),
            Kind::Match => self.match_arms(),
            Kind::While => Ok(ExprKind::While(self.arena.keep(self.condition()?), self.arena.keep(self.block()?))),
            Kind::Loop => Ok(ExprKind::Loop(self.arena.keep(self.block()?))),
            Kind::For => self.for_loop(),
            Kind::Try => self.try_catch(),
            _ => Ok(ExprKind::Lock { object: self.arena.keep(self.head()?), body: self.arena.keep(self.block()?) }),
        }?;
        Ok(Expr { kind, span: self.since(start) })
    }

    pub fn block(&mut self) -> Parsed<Expr<'s>> {
        let open = self.expect(Kind::OpenBrace, "`{`")?;
        let kind = self.with_struct_literals(true, |parser| parser.statements(Some(open)))?;
        self.block_end = self.bump().end;
        Ok(Expr { kind, span: self.since(open) })
    }

    /// Up to the `}` that matches `open`, or without `open` to the end of the text.
    pub fn statements(&mut self, open: Option<Span>) -> Parsed<ExprKind<'s>> {
        let depth = self.open_braces;
        let end = if open.is_some() { Kind::CloseBrace } else { Kind::End };
        let mut statements = Growing::new();
        while !self.at(end) {
            let start = self.span();
            if let Some(open) = open.filter(|_| self.unclosed || self.at_top_level()) {
                return Err(self.unclosed_block(open));
            }
            if self.at_item() {
                self.item_among_statements(open.is_none());
            } else if !self.eat(Kind::Semicolon) {
                let mut declared = None;
                let statement = self.statement(end, &mut declared).unwrap_or_else(|_| {
                    self.skip_statement(start, depth);
                    if open.is_none() {
                        self.eat(Kind::CloseBrace);
                    }
                    let value = Expr { kind: ExprKind::Error, span: start };
                    match declared {
                        Some(name) => Statement::Let { mutable: true, name, ty: None, value },
                        None => Statement::Expr { value, semicolon: None },
                    }
                });
                statements.push(statement);
            }
        }
        Ok(match &statements[..] {
            [leading @ .., Statement::Expr { value, semicolon: None }] if self.previous.kind != Kind::Semicolon => {
                ExprKind::Block(self.arena.list(leading), Some(self.arena.keep(*value)))
            }
            all => ExprKind::Block(self.arena.list(all), None),
        })
    }

    /// `declared` receives the name of a `let`, which is to exist even if the rest does not parse.
    fn statement(&mut self, end: Kind, declared: &mut Option<Name<'s>>) -> Parsed<Statement<'s>> {
        if !matches!(self.token.kind, Kind::Let | Kind::Var) {
            if self.at(Kind::Name) && matches!(self.peek(), [Kind::Name, Kind::Assign]) {
                // Another language's `int x = 1;`.
                self.bump();
                let failed = self.unexpected("`;`");
                *declared = Some(self.name("a name")?);
                return Err(failed);
            }
            let value = self.statement_expression()?;
            let semicolon = if self.at(end) { None } else { self.end_of_statement()? };
            return Ok(Statement::Expr { value, semicolon });
        }
        let mut mutable = self.at(Kind::Var);
        let keyword = self.bump();
        if self.at_word("mut") && self.peek() == [Kind::Name] {
            let span = keyword.to(self.bump());
            self.report(Diagnostic::new("let-mut", span, "there is no `mut`").label("write `var` instead"));
            mutable = true;
        }
        if self.at(Kind::OpenParen) {
            let error = Diagnostic::new("syntax", self.span(), "`let` declares one name; there are no tuples");
            return Err(self.report(error));
        }
        let name = *declared.insert(self.name("a name")?);
        let ty = self.annotation()?.map(|ty| self.arena.keep(ty));
        if self.at(Kind::Semicolon) {
            let error = Diagnostic::new("syntax", name.span, format!("`{}` needs a value", name.text));
            return Err(self.report(error.help("every variable starts with one; an optional can start as `nil`")));
        }
        self.expect(Kind::Assign, "`=`")?;
        let value = self.expression()?;
        self.end_of_statement()?;
        Ok(Statement::Let { mutable, name, ty, value })
    }

    pub fn end_of_statement(&mut self) -> Parsed<Option<Span>> {
        if self.at(Kind::Semicolon) {
            return Ok(Some(self.bump()));
        }
        if self.previous.end == self.block_end || self.at(Kind::End) && self.mode == Mode::Statements {
            return Ok(None);
        }
        if !self.starts_line() && !self.at(Kind::CloseBrace) && !self.at(Kind::End) || self.at(Kind::Unknown) {
            let mut error = habits::unexpected(self, "`;`");
            if error.help.is_empty() && matches!(self.token.kind, Kind::Let | Kind::Var) {
                error = error.help("add `;` before this");
            }
            return Err(self.report(error));
        }
        let span = self.span_of(self.previous).after();
        self.report(Diagnostic::new("missing-semicolon", span, "expected `;` after this").label("add `;` here"));
        Ok(Some(span))
    }

    /// The expression between a keyword and its block.
    fn head(&mut self) -> Parsed<Expr<'s>> {
        self.with_struct_literals(false, Self::expression)
    }

    fn condition(&mut self) -> Parsed<Condition<'s>> {
        if !self.eat(Kind::Let) {
            return Ok(Condition { binding: None, value: self.head()? });
        }
        let mut name = self.name("a name")?;
        if name.text == "Some" && self.eat(Kind::OpenParen) {
            let start = name.span;
            name = self.name("a name")?;
            let span = start.to(self.expect(Kind::CloseParen, "`)`")?);
            self.report(Diagnostic::new("syntax", span, "there is no `Some`").label(format!("write `{}`", name.text)));
        } else if matches!(self.token.kind, Kind::PathSeparator | Kind::OpenParen) {
            let error = Diagnostic::new("syntax", name.span, "`let` here takes a name, not a pattern");
            return Err(self.report(error.help("it unwraps an optional; for a variant, use `match`")));
        }
        self.expect(Kind::Assign, "`=`")?;
        Ok(Condition { binding: Some(name), value: self.head()? })
    }

    fn if_chain(&mut self) -> Parsed<ExprKind<'s>> {
        let mut branches = Growing::new();
        loop {
            branches.push((self.condition()?, self.block()?));
            if !self.eat(Kind::Else) {
                return Ok(ExprKind::If(self.arena.list(&branches), None));
            }
            if !self.eat(Kind::If) {
                return Ok(ExprKind::If(self.arena.list(&branches), Some(self.arena.keep(self.block()?))));
            }
        }
    }

    fn match_arms(&mut self) -> Parsed<ExprKind<'s>> {
        let scrutinee = self.arena.keep(self.head()?);
        let open = self.expect(Kind::OpenBrace, "`{`")?;
        let mut arms = Growing::new();
        while !self.at(Kind::CloseBrace) {
            if self.at_top_level() {
                return Err(self.unclosed_block(open));
            }
            arms.push(self.with_struct_literals(true, Self::arm)?);
        }
        self.block_end = self.bump().end;
        Ok(ExprKind::Match(scrutinee, self.arena.list(&arms)))
    }

    fn arm(&mut self) -> Parsed<(Pattern<'s>, Expr<'s>)> {
        let pattern = self.pattern()?;
        let missing = match self.token.kind {
            Kind::If => Some(("a `match` arm cannot have a guard", "test the condition inside the arm")),
            Kind::Range | Kind::RangeInclusive => Some(("a pattern cannot be a range", "use `|`, or `if`")),
            Kind::OpenBrace => Some(("a pattern cannot take a struct apart", "bind it to a name, and read its fields")),
            _ => None,
        };
        if let Some((message, help)) = missing {
            return Err(self.report(Diagnostic::new("syntax", self.span(), message).help(help)));
        }
        self.expect(Kind::FatArrow, "`=>`")?;
        let value = self.statement_expression()?;
        if !self.eat(Kind::Comma) && !self.at(Kind::CloseBrace) && self.previous.end != self.block_end {
            let next_arm = self.starts_line() || self.at(Kind::Semicolon);
            let failed = self.unexpected("`,` or `}` after the arm");
            if !next_arm {
                return Err(failed);
            }
            self.eat(Kind::Semicolon);
        }
        Ok((pattern, value))
    }

    fn for_loop(&mut self) -> Parsed<ExprKind<'s>> {
        if self.at(Kind::OpenParen) {
            let error = Diagnostic::new("syntax", self.span(), "the head of a `for` has no parentheses");
            return Err(self.report(error.help("write `for i in 0..n`, `for x in xs` or `for i, x in xs`")));
        }
        let first = self.binding_name("a name")?;
        let (key, value) = if self.eat(Kind::Comma) { (Some(first), self.name("a name")?) } else { (None, first) };
        self.expect(Kind::In, "`in`")?;
        let source = self.head()?;
        let inclusive = self.eat(Kind::RangeInclusive);
        let end = if inclusive || self.eat(Kind::Range) { Some((self.head()?, inclusive)) } else { None };
        Ok(ExprKind::For(self.arena.keep(For { key, value, source, end, body: self.block()? })))
    }

    fn try_catch(&mut self) -> Parsed<ExprKind<'s>> {
        let body = self.arena.keep(self.block()?);
        self.expect(Kind::Catch, "`catch`")?;
        let error = self.name("a name for the error")?;
        Ok(ExprKind::Try { body, error, handler: self.arena.keep(self.block()?) })
    }
}
