//! Files and their items.

use super::ast::{
    Adt, AdtKind, Attribute, Const, Expr, ExprKind, Function, FunctionBody, Impl, Item, Name, Type, TypeKind, Typed,
};
use super::habits;
use super::lexer::{Kind, Token};
use super::parser::{Arena, Failed, Growing, Parsed, Parser};
use crate::diagnostics::Diagnostic;
use crate::source::{SourceId, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Items,
    /// Skips the parameters, results and bodies of functions, for [`parse_function_at`] to parse when they are needed.
    Outline,
    /// Statements may stand among the items. They become the last item, a function without a name.
    Statements,
}

pub fn parse_file<'s>(
    arena: Arena<'s>,
    file: SourceId,
    text: &'s str,
    mode: Mode,
    errors: &mut Vec<Diagnostic>,
) -> Vec<Item<'s>> {
    let mut parser = Parser::new(arena, file, text, 0, errors);
    parser.mode = mode;
    if mode == Mode::Statements {
        let span = Span { file, start: 0, end: text.len() as u32 };
        let body = Expr { kind: parser.statements(None).unwrap_or(ExprKind::Error), span };
        let name = Name { text: "", span: Span { end: 0, ..span } };
        parser.items.push(Item::Function(arena.keep(Function {
            body: FunctionBody::Parsed(arena.keep(body)),
            span,
            ..bare(name)
        })));
    }
    while !parser.at(Kind::End) {
        (parser.item_start, parser.open_braces, parser.unclosed) = (parser.token.start, 0, false);
        if !parser.eat(Kind::Semicolon) {
            parser.item();
        }
    }
    parser.items
}

/// Parses the function that [`Mode::Outline`] found at `span`.
pub fn parse_function_at<'s>(
    arena: Arena<'s>,
    span: Span,
    text: &'s str,
    errors: &mut Vec<Diagnostic>,
) -> Option<&'s Function<'s>> {
    Parser::new(arena, span.file, text, span.start, errors).function(&[]).ok()
}

fn bare(name: Name<'_>) -> Function<'_> {
    let (attributes, generics, params) = Default::default();
    Function {
        attributes,
        name,
        generics,
        has_self: false,
        diverges: false,
        params,
        result: None,
        body: FunctionBody::Broken,
        span: name.span,
    }
}

impl<'s> Parser<'s, '_> {
    /// An item in a block is an error, but is kept so that its uses are not.
    pub fn item_among_statements(&mut self, allowed: bool) {
        if !allowed {
            let error = Diagnostic::new("nested-item", self.span(), "items belong at the top level of a file");
            self.report(error.maybe_help(match self.token.kind {
                Kind::Fn => Some("move it out, or make it a closure: `let f = |x: int| x + 1;`"),
                Kind::Const => Some("move it out, or use `let`"),
                _ => None,
            }));
        }
        _ = self.nested(|parser| {
            parser.item();
            Ok(())
        });
    }

    fn item(&mut self) {
        let (start, depth) = (self.span(), self.open_braces);
        let mut ahead = self.lexer;
        match self.any_item() {
            Ok(item) => self.items.push(item),
            Err(Failed) => {
                let declared = ahead.next();
                self.broken(declared);
                self.skip_item(start, depth);
            }
        }
    }

    fn broken(&mut self, name: Token) {
        if name.kind == Kind::Name {
            self.items.push(Item::Broken(Name { text: self.text_of(name), span: self.span_of(name) }));
        }
    }

    fn any_item(&mut self) -> Parsed<Item<'s>> {
        let attributes = self.attributes()?;
        if self.at(Kind::Fn) {
            return self.function(attributes).map(Item::Function);
        }
        if let [Attribute { name: Name { text: "native", .. }, argument: None }] = attributes[..]
            && self.eat(Kind::Struct)
        {
            let name = self.name("a name")?;
            self.expect(Kind::Semicolon, "`;`")?;
            return Ok(Item::Adt(Adt { name, generics: &[], kind: AdtKind::Opaque }));
        }
        if let Some(first) = attributes.first() {
            self.report(Diagnostic::new("bad-attribute", first.name.span, "only a function can have an attribute"));
        }
        match self.token.kind {
            Kind::Struct | Kind::Enum => self.adt().map(Item::Adt),
            Kind::Impl => self.impl_block().map(Item::Impl),
            Kind::Const => self.constant().map(Item::Const),
            Kind::Import => self.import().map(Item::Import),
            _ => Err(self.not_an_item()),
        }
    }

    #[cold]
    fn not_an_item(&mut self) -> Failed {
        let mut error = habits::unexpected(self, "an item");
        if self.at(Kind::CloseBrace) {
            error = Diagnostic::new("syntax", self.span(), "this `}` closes nothing");
        } else if error.help.is_empty() {
            error = error
                .help("a file holds `fn`, `struct`, `enum`, `impl`, `const` and `import`; code goes in `fn main()`");
        }
        self.report(error)
    }

    fn attributes(&mut self) -> Parsed<&'s [Attribute<'s>]> {
        let mut attributes = Growing::new();
        while self.eat(Kind::At) {
            let name = self.name("an attribute, such as `inline`")?;
            let mut argument = None;
            if self.eat(Kind::OpenParen) {
                argument = Some(self.name("a name")?);
                self.expect(Kind::CloseParen, "`)`")?;
            }
            attributes.push(Attribute { name, argument });
        }
        Ok(self.arena.list(&attributes))
    }

    fn generics(&mut self) -> Parsed<&'s [Name<'s>]> {
        if !self.eat(Kind::LESS) {
            return Ok(&[]);
        }
        self.list('>', |parser| {
            let name = parser.name("a type parameter")?;
            if parser.at(Kind::Colon) {
                let error = Diagnostic::new("syntax", parser.span(), "a type parameter has no bounds");
                return Err(parser.report(error.help("every type can be compared with `==`, hashed and printed")));
            }
            Ok(name)
        })
    }

    /// A function whose head does not parse is kept, with an unknown result, so that its calls are not errors too.
    fn function(&mut self, attributes: &'s [Attribute<'s>]) -> Parsed<&'s Function<'s>> {
        let (start, depth) = (self.bump(), self.open_braces);
        let mut function = Function { attributes, ..bare(self.member_name("the function's name")?) };
        if self.rest_of_function(&mut function).is_err() {
            function.result = Some(self.arena.keep(Type { kind: TypeKind::Error, span: function.name.span }));
            self.skip_item(start, depth);
        }
        function.span = self.since(start);
        Ok(self.arena.keep(function))
    }

    fn rest_of_function(&mut self, function: &mut Function<'s>) -> Parsed<()> {
        function.generics = self.generics()?;
        self.expect(Kind::OpenParen, "`(`")?;
        if self.mode == Mode::Outline {
            self.defer(function);
            return Ok(());
        }
        function.params = self.list(')', Self::parameter)?;
        function.result = self.result_type()?.map(|ty| self.arena.keep(ty));
        function.has_self = function.params.first().is_some_and(|first| first.name.text == "self");
        function.diverges = matches!(function.result, Some(Type { kind: TypeKind::Never, .. }));
        if self.eat(Kind::Semicolon) {
            function.body = FunctionBody::Absent;
        } else if !self.at(Kind::OpenBrace) {
            let mut error = habits::unexpected(self, if function.result.is_some() { "`{`" } else { "`->` or `{`" });
            if error.help.is_empty() && function.result.is_none() {
                error = error.help("a result type follows `->`");
            }
            return Err(self.report(error));
        } else if let Ok(body) = self.block() {
            function.body = FunctionBody::Parsed(self.arena.keep(body));
        }
        Ok(())
    }

    /// Skips a function from its first parameter on, without making tokens.
    fn defer(&mut self, function: &mut Function<'s>) {
        let rest = &self.lexer.text[self.token.start as usize..];
        let (head, rest) = rest.split_at(memchr::memchr2(b'{', b';', rest.as_bytes()).unwrap_or(rest.len()));
        (function.has_self, function.diverges) = (self.at_word("self"), head.trim_ascii_end().ends_with('!'));
        function.body = FunctionBody::Deferred;
        self.lexer.at = self.token.start as usize + head.len() + rest.len().min(1);
        if rest.starts_with('{') {
            self.lexer.skip_block();
        }
        self.token = Token { kind: Kind::Semicolon, start: self.token.start, end: self.lexer.at as u32 };
        self.bump();
    }

    fn parameter(&mut self) -> Parsed<Typed<'s>> {
        if self.text_of(self.token) == "&" {
            let start = self.bump();
            if self.at_word("mut") {
                self.bump();
            }
            let error = Diagnostic::new("syntax", self.since(start), "there are no references").label("remove this");
            self.report(error.help("objects are always shared, and a method may change `self`"));
        }
        let name = self.binding_name("a parameter")?;
        if name.text == "self" && !self.at(Kind::Colon) {
            return Ok(Typed { name, ty: Type { kind: TypeKind::Name("Self"), span: name.span } });
        }
        self.typed(name)
    }

    fn typed(&mut self, name: Name<'s>) -> Parsed<Typed<'s>> {
        self.expect(Kind::Colon, "`:` and a type")?;
        Ok(Typed { name, ty: self.ty()? })
    }

    fn adt(&mut self) -> Parsed<Adt<'s>> {
        let is_struct = self.at(Kind::Struct);
        self.bump();
        let (name, generics) = (self.name("the type's name")?, self.generics()?);
        self.expect(Kind::OpenBrace, "`{`")?;
        let kind = if is_struct {
            AdtKind::Struct(self.list('}', |parser| {
                let name = parser.member_name("a field")?;
                parser.typed(name)
            })?)
        } else {
            AdtKind::Enum(self.list('}', |parser| {
                let name = parser.name("a variant")?;
                if parser.at(Kind::OpenBrace) || parser.at(Kind::Assign) {
                    let error = Diagnostic::new("syntax", parser.span(), "a variant has only a list of types");
                    return Err(parser.report(error.help(format!("write `{0}` or `{0}(int, str)`", name.text))));
                }
                Ok((name, if parser.eat(Kind::OpenParen) { parser.list(')', Self::ty)? } else { &[] }))
            })?)
        };
        Ok(Adt { name, generics, kind })
    }

    fn impl_block(&mut self) -> Parsed<Impl<'s>> {
        self.bump();
        let (generics, mut owner) = (self.generics()?, self.ty()?);
        if self.eat(Kind::For) {
            let span = self.since(owner.span);
            self.report(Diagnostic::new("syntax", span, "there are no traits").label("remove this"));
            owner = self.ty()?;
        }
        let open = self.expect(Kind::OpenBrace, "`{`")?;
        let (depth, mut functions) = (self.open_braces, Vec::new());
        while !self.eat(Kind::CloseBrace) {
            let start = self.span();
            if self.unclosed || self.at_top_level() && !matches!(self.token.kind, Kind::Fn | Kind::At) {
                self.unclosed_block(open);
                break;
            }
            let function = self.attributes().and_then(|attributes| {
                if self.at(Kind::Fn) { self.function(attributes) } else { Err(self.unexpected("`fn` or `}`")) }
            });
            match function {
                Ok(function) => functions.push(function),
                Err(Failed) => self.skip_item(start, depth),
            }
        }
        Ok(Impl { generics, owner, functions: self.arena.list(&functions) })
    }

    fn constant(&mut self) -> Parsed<&'s Const<'s>> {
        self.bump();
        let name = self.name("the constant's name")?;
        let Typed { ty, .. } = self.typed(name)?;
        self.expect(Kind::Assign, "`=`")?;
        let value = self.expression()?;
        self.end_of_statement()?;
        Ok(self.arena.keep(Const { name, ty, value }))
    }

    fn import(&mut self) -> Parsed<Name<'s>> {
        self.bump();
        let name = if self.at(Kind::Name) { Some(self.name("a name")?) } else { None };
        let Some(name) = name.filter(|_| self.at(Kind::Semicolon) || self.at(Kind::End) || self.starts_line()) else {
            let error = Diagnostic::new("syntax", self.span(), "`import` takes just a name");
            let help = "`import shapes;` loads `shapes.still` from this file's folder; its items are `shapes::area`";
            return Err(self.report(error.help(help)));
        };
        self.end_of_statement()?;
        Ok(name)
    }
}
