//! A program that is typed in one entry at a time.
//!
//! Each entry is checked as a new version of one script: the items of all entries so far, the latest of each name, and
//! a `main` made of this entry's statements alone. A top-level variable lives in an array of one element, which the
//! engine keeps in a numbered slot, so later entries and closures share it. Replaying old entries instead would repeat
//! their effects.

use std::sync::Arc;

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::checker::{Binder, Checker};
use crate::source::Sources;
use crate::syntax::Arena;
use crate::syntax::ast::{Item, Name};
use crate::typed::{AdtId, Body, Checked, Constant, Expr, ExprId, ExprKind, FnId, LocalId, Type};
use crate::{Diagnostic, Diagnostics, Entry, Loader, Options, SourceFile, SourceKind, Span};

/// What the entries so far have declared.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// Those that declare an item or a variable, and whether it is an item.
    entries: Vec<(SourceFile, bool)>,
    /// In order of declaration.
    variables: Vec<Variable>,
    /// What the ids in the variables' types stand for.
    adts: IndexVec<AdtId, (SourceKind, String)>,
    slots_used: i64,
}

#[derive(Clone, Debug)]
pub(super) struct Variable {
    name: Arc<str>,
    /// The name of its entry, as the file in `span` holds for one version only.
    entry: Arc<str>,
    span: Span,
    ty: Type,
    mutable: bool,
    slot: i64,
}

impl History {
    /// Checks one more entry, whose name must be new. Gives the program, and the history as it is once that is loaded.
    pub fn check(
        &self,
        entry: SourceFile,
        loader: &mut dyn Loader,
        options: Options<'_>,
    ) -> Result<(Checked, History), Diagnostics> {
        let options = Options { entry: Entry::Expression, ..options };
        let mut program = super::check_after(Some(self), entry.clone(), loader, options)?;
        let main = program.main.expect("statements make a function");
        let has_items = program.names.root_has_items;
        let mut next = History { variables: self.variables_in(&program), adts: adt_names(&program), ..self.clone() };
        next.entries.push((entry.clone(), has_items));

        let mut body = program.functions[main].body.take().expect("a script's bodies are checked");
        let mut slots: FxHashMap<_, _> = body.locals.indices().zip(next.variables.iter().map(|it| it.slot)).collect();
        for id in top_level_locals(&body.exprs, body.root) {
            let (local, slot) = (&body.locals[id], next.slots_used);
            let (name, span) = (program.sources.text(local.name), local.name);
            if name != "_" {
                let (entry, ty) = (entry.name.clone(), local.ty.clone());
                next.variables.push(Variable { name: name.into(), entry, span, ty, mutable: local.mutable, slot });
                slots.insert(id, slot);
                next.slots_used += 1;
            }
        }
        let native = |name| program.prelude_function(name).expect("the prelude has it");
        move_to_slots(&mut body, &slots, native("_keep_variable"), native("_kept_variable"));
        program.functions[main].body = body.into();
        Ok((program, next))
    }

    /// Call it after an entry has run. Forgets the variables that it never reached, and then those that are hidden.
    pub fn settle(&mut self, is_filled: impl Fn(i64) -> bool) {
        let mut names = FxHashSet::default();
        self.variables.reverse();
        self.variables.retain(|variable| is_filled(variable.slot) && names.insert(variable.name.clone()));
        self.variables.reverse();
        let declaring: FxHashSet<_> = self.variables.iter().map(|variable| &variable.entry).collect();
        self.entries.retain(|(entry, has_items)| *has_items || declaring.contains(&entry.name));
    }

    /// The slots that later entries may use.
    pub fn slots(&self) -> impl Iterator<Item = i64> {
        self.variables.iter().map(|variable| variable.slot)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &SourceFile> {
        self.entries.iter().map(|(entry, _)| entry)
    }

    /// The variables in terms of `program`'s ids, but for any whose type an imported file no longer declares.
    pub(super) fn variables_in(&self, program: &Checked) -> Vec<Variable> {
        let names = adt_names(program);
        let by_name: FxHashMap<_, _> = names.iter_enumerated().map(|(id, (kind, name))| ((*kind, name), id)).collect();
        let ids: IndexVec<AdtId, _> =
            self.adts.iter().map(|(kind, name)| by_name.get(&(*kind, name)).copied()).collect();
        let files: FxHashMap<_, _> = program.sources.iter().map(|(id, source)| (&source.file.name, id)).collect();
        let update = |variable: &Variable| {
            let (span, ty) = (Span { file: files[&variable.entry], ..variable.span }, renumbered(&variable.ty, &ids));
            (!ty.contains(&|part| *part == Type::Error)).then(|| Variable { span, ty, ..variable.clone() })
        };
        self.variables.iter().filter_map(update).collect()
    }
}

fn adt_names(program: &Checked) -> IndexVec<AdtId, (SourceKind, String)> {
    let name = |id| program.type_name(&Type::Adt(id, Arc::default()), &[]);
    program.adts.iter_enumerated().map(|(id, adt)| (program.sources[adt.span.file].kind, name(id))).collect()
}

fn renumbered(ty: &Type, ids: &IndexVec<AdtId, Option<AdtId>>) -> Type {
    match ty.map_children(|child| renumbered(child, ids)) {
        Type::Adt(id, args) => ids[id].map_or(Type::Error, |id| Type::Adt(id, args)),
        other => other,
    }
}

/// Drops the items that a later entry declares again. `entries` are in the order typed.
pub(super) fn drop_replaced<'s>(entries: &mut [Vec<Item<'s>>], sources: &Sources, arena: Arena<'s>) {
    let mut later = FxHashSet::default();
    for items in entries.iter_mut().rev() {
        let mut own = Vec::new();
        let mut is_latest = |owner: &str, name: Name<'s>| {
            let key = (owner.replace(char::is_whitespace, ""), name.text);
            let is_latest = !later.contains(&key);
            own.push(key);
            is_latest
        };
        items.retain_mut(|item| match item {
            Item::Function(function) => is_latest("fn", function.name),
            Item::Const(constant) => is_latest("fn", constant.name),
            Item::Adt(adt) => is_latest("struct", adt.name),
            Item::Impl(block) => {
                let owner = sources.text(block.owner.span);
                let kept: Vec<_> = block.functions.iter().copied().filter(|it| is_latest(owner, it.name)).collect();
                block.functions = arena.list(&kept);
                true
            }
            Item::Import(_) | Item::Broken(_) => true,
        });
        later.extend(own);
    }
}

/// The locals that the outermost statements declare.
fn top_level_locals(exprs: &IndexVec<ExprId, Expr>, root: ExprId) -> Vec<LocalId> {
    let declared = |&id: &ExprId| if let ExprKind::Let { local, .. } = exprs[id].kind { Some(local) } else { None };
    match &exprs[root].kind {
        ExprKind::Call { args: printed, .. } => top_level_locals(exprs, printed[0]),
        ExprKind::Block { statements, .. } => statements.iter().filter_map(declared).collect(),
        _ => Vec::new(),
    }
}

impl<'s> Checker<'_, 's> {
    /// Makes the variables of earlier entries the first locals.
    pub(super) fn inherit(&mut self, variables: &'s [Variable]) {
        for Variable { name, span, ty, mutable, .. } in variables {
            self.declare(
                Name { text: name, span: *span },
                ty.clone(),
                if *mutable { Binder::Var } else { Binder::Let },
            );
        }
    }

    /// The later statement that would decide a variable's type has not been typed yet.
    pub fn require_known_variables(&mut self, root: ExprId) {
        for id in top_level_locals(&self.exprs, root) {
            let (local, name) = (&self.locals[id], self.text(self.locals[id].name));
            if name != "_" && !self.incomplete && !self.table.all(&local.ty, |part| !matches!(part, Type::Var(_))) {
                let ty = self.show(&local.ty);
                let error = Diagnostic::new("cannot-infer", local.name, format!("`{name}` needs a type to be kept"));
                self.report(
                    error
                        .label(ty.clone())
                        .help(format!("write `{name}: {}`, with a type for `_`", &ty[1..ty.len() - 1])),
                );
            }
        }
    }
}

/// Makes each local in `slots` hold the array that its value lives in. `keep` fills a slot, and `kept` reads one.
fn move_to_slots(body: &mut Body, slots: &FxHashMap<LocalId, i64>, keep: FnId, kept: FnId) {
    let Body { exprs, locals, root, .. } = body;
    let (mut undeclared, mut declared) = (Vec::new(), FxHashSet::default());
    for id in exprs.indices() {
        let (ExprKind::Local(local) | ExprKind::SetLocal { local, .. } | ExprKind::Let { local, .. }) = exprs[id].kind
        else {
            continue;
        };
        let Some(&slot) = slots.get(&local) else { continue };
        let (span, ty) = (exprs[id].span, &locals[local].ty);
        let (written, cell) = (std::mem::replace(&mut exprs[id].kind, ExprKind::Unit), Type::array(ty.clone()));
        let mut push = |kind, ty: &Type| exprs.push(Expr { kind, ty: ty.clone(), span });
        let int = |value| ExprKind::Constant(Constant::Int(value));
        let call = |function, args| ExprKind::Call { function, type_args: [ty.clone()].into(), args };
        // A `Let` comes before the uses of its local, so a use that comes first is of an earlier entry's.
        if declared.insert(local) && !matches!(written, ExprKind::Let { .. }) {
            let args = vec![push(int(slot), &Type::Int)];
            let value = push(call(kept, args), &cell);
            undeclared.push(push(ExprKind::Let { local, value }, &Type::Unit));
        }
        let kind = match written {
            ExprKind::Let { value, .. } => {
                let args = vec![push(int(slot), &Type::Int), push(ExprKind::Array(vec![value]), &cell)];
                ExprKind::Let { local, value: push(call(keep, args), &cell) }
            }
            ExprKind::SetLocal { value, .. } => ExprKind::SetIndex {
                array: push(ExprKind::Local(local), &cell),
                index: push(int(0), &Type::Int),
                value,
            },
            _ => ExprKind::Index { array: push(ExprKind::Local(local), &cell), index: push(int(0), &Type::Int) },
        };
        exprs[id].kind = kind;
    }
    for &local in slots.keys() {
        (locals[local].ty, locals[local].mutable) = (Type::array(locals[local].ty.clone()), false);
    }
    let (ty, span) = (exprs[*root].ty.clone(), exprs[*root].span);
    *root = exprs.push(Expr { kind: ExprKind::Block { statements: undeclared, tail: Some(*root) }, ty, span });
}
