//! The state of checking one body: its typed nodes, its locals and what is known of its types.

use std::sync::Arc;

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::coerce::Why;
use super::infer::Lessons;
use super::names::{ConstId, View};
use super::unify::Table;
use crate::diagnostics::Diagnostic;
use crate::source::{SourceId, Span};
use crate::syntax::ast::Name;
use crate::typed::{AdtId, Checked, Expr, ExprId, ExprKind, Local, LocalId, Type, type_too_large};

/// How a local came to be, which decides whether it can be assigned and what to suggest if not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binder {
    Let,
    Var,
    Parameter,
    Loop,
    Pattern,
}

/// A typed expression, and the text to blame if its type is wrong.
#[derive(Clone, Copy)]
pub struct Value {
    pub id: ExprId,
    pub span: Span,
}

/// The function, or a closure in it.
#[derive(Default)]
pub struct Frame {
    /// `None` while it is being inferred from `returned`.
    pub result: Option<(Type, Why)>,
    pub returned: Vec<Value>,
    /// For each open loop, whether it has a `break`.
    pub loops: Vec<bool>,
    pub captures: Vec<LocalId>,
    captured: FxHashSet<LocalId>,
}

impl Frame {
    pub fn returning(result: Option<(Type, Why)>) -> Self {
        Self { result, ..Self::default() }
    }
}

pub struct Checker<'c, 's> {
    pub program: &'c Checked,
    pub view: View<'c>,
    pub generics: &'c [Arc<str>],
    /// What `Self` means.
    pub owner: Option<&'c Type>,
    pub errors: Vec<Diagnostic>,
    /// The errors of the program's other parts. Past a screenful, we stop searching for names to suggest.
    pub earlier_errors: usize,
    /// Whether a piece was skipped for an error reported elsewhere, so that types may be missing.
    pub incomplete: bool,

    pub table: Table,
    pub lessons: Lessons,
    pub exprs: IndexVec<ExprId, Expr>,
    pub locals: IndexVec<LocalId, Local>,
    /// Each local's binder, and the index of its frame.
    pub origins: IndexVec<LocalId, (Binder, usize)>,
    pub in_scope: FxHashMap<&'s str, LocalId>,
    /// What each declaration in an open scope hid.
    hidden: Vec<(&'s str, Option<LocalId>)>,
    /// Empty outside a body, where no type is inferred.
    pub frames: Vec<Frame>,
    pub depth: u32,
    /// Conversions to an optional from a type that is not known yet.
    pub postponed: Vec<(Value, Type, Why)>,
    /// Types to make equal if nothing else determines them.
    pub guesses: Vec<(Type, Type)>,
    /// Constants that were named before they had a value.
    pub awaited: Vec<(ConstId, Span)>,
}

impl<'c, 's> Checker<'c, 's> {
    pub fn new(program: &'c Checked, file: SourceId, generics: &'c [Arc<str>], owner: Option<&'c Type>) -> Self {
        Self {
            program,
            view: View { program, file },
            generics,
            owner,
            errors: Vec::new(),
            earlier_errors: 0,
            incomplete: false,
            table: Table::default(),
            lessons: Lessons::default(),
            exprs: IndexVec::new(),
            locals: IndexVec::new(),
            origins: IndexVec::new(),
            in_scope: FxHashMap::default(),
            hidden: Vec::new(),
            frames: Vec::new(),
            depth: 0,
            postponed: Vec::new(),
            guesses: Vec::new(),
            awaited: Vec::new(),
        }
    }

    pub fn push(&mut self, kind: ExprKind, mut ty: Type, span: Span) -> ExprId {
        if !self.table.all(&ty, |_| true) {
            self.report_once(type_too_large(span));
            ty = Type::Error;
        }
        self.incomplete |= matches!(ty, Type::Error);
        self.exprs.push(Expr { kind, ty, span })
    }

    pub fn report(&mut self, error: Diagnostic) {
        self.errors.push(error);
    }

    /// For a limit, which everything around the first place to pass it passes too.
    pub fn report_once(&mut self, error: Diagnostic) {
        if self.errors.last().is_none_or(|last| last.id != error.id) {
            self.report(error);
        }
    }

    /// Reports an error, and gives an expression to stand in its place.
    pub fn fail(&mut self, error: Diagnostic) -> ExprId {
        let span = error.span;
        self.report(error);
        self.poison(span)
    }

    /// An expression in place of one whose error has been reported.
    pub fn poison(&mut self, span: Span) -> ExprId {
        self.push(ExprKind::Unit, Type::Error, span)
    }

    /// The type of `id`, as far as its outermost part is known.
    pub fn type_of(&self, id: ExprId) -> Type {
        self.table.shallow(&self.exprs[id].ty).clone()
    }

    pub fn diverges(&self, id: ExprId) -> bool {
        matches!(self.exprs[id].ty, Type::Never)
    }

    /// The type of a variable that holds `id`. Any will do for an expression that never finishes.
    pub fn value_type(&mut self, id: ExprId) -> Type {
        if self.diverges(id) { self.table.fresh() } else { self.type_of(id) }
    }

    pub fn has_error(&self, ty: &Type) -> bool {
        !self.table.all(ty, |part| *part != Type::Error)
    }

    /// `ty` in backquotes.
    pub fn show(&self, ty: &Type) -> String {
        let ty = self.table.resolve(ty, &Type::Error).unwrap_or(Type::Error);
        format!("`{}`", self.program.type_name(&ty, self.generics))
    }

    pub fn text(&self, span: Span) -> &'c str {
        self.program.sources.text(span)
    }

    pub fn is_prelude_type(&self, adt: AdtId, name: &str) -> bool {
        let adt = &self.program.adts[adt];
        *adt.name == *name && self.view.is_prelude(adt.span.file)
    }

    pub fn error_type(&self) -> Type {
        self.program.prelude_adt("Error").map_or(Type::Error, |id| Type::Adt(id, Arc::default()))
    }

    pub fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("expressions are checked inside a frame")
    }

    /// A local that no name refers to yet.
    pub fn new_local(&mut self, name: Span, ty: Type, binder: Binder) -> LocalId {
        self.origins.push((binder, self.frames.len() - 1));
        self.locals.push(Local { name, ty, mutable: binder == Binder::Var, captured: false })
    }

    pub fn bring_into_scope(&mut self, name: &'s str, local: LocalId) {
        if name != "_" {
            self.hidden.push((name, self.in_scope.insert(name, local)));
        }
    }

    pub fn declare(&mut self, name: Name<'s>, ty: Type, binder: Binder) -> LocalId {
        let local = self.new_local(name.span, ty, binder);
        self.bring_into_scope(name.text, local);
        local
    }

    /// Runs `check`, and then forgets the names that it declared.
    pub fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.hidden.len();
        let result = check(self);
        for (name, earlier) in self.hidden.drain(outer..).rev() {
            match earlier {
                Some(local) => self.in_scope.insert(name, local),
                None => self.in_scope.remove(name),
            };
        }
        result
    }

    /// The local called `name`, which every closure between here and its declaration now captures.
    pub fn use_local(&mut self, name: &str) -> Option<LocalId> {
        let local = *self.in_scope.get(name)?;
        for frame in self.frames[self.origins[local].1 + 1..].iter_mut().rev() {
            if !frame.captured.insert(local) {
                break;
            }
            frame.captures.push(local);
            self.locals[local].captured = true;
        }
        Some(local)
    }

    pub fn read(&mut self, local: LocalId, span: Span) -> ExprId {
        self.push(ExprKind::Local(local), self.locals[local].ty.clone(), span)
    }

    /// Adds a statement that keeps `value` in a temporary.
    pub fn keep(&mut self, value: ExprId, statements: &mut Vec<ExprId>) -> LocalId {
        let (span, ty) = (self.exprs[value].span, self.value_type(value));
        let local = self.new_local(span.after(), ty, Binder::Let);
        statements.push(self.push(ExprKind::Let { local, value }, Type::Unit, span));
        local
    }

    /// `tail`, after `statements`.
    pub fn sequence(&mut self, statements: Vec<ExprId>, tail: ExprId, span: Span) -> ExprId {
        if statements.is_empty() {
            return tail;
        }
        self.push(ExprKind::Block { statements, tail: Some(tail) }, self.type_of(tail), span)
    }
}
