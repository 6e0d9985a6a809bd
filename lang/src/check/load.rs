//! Gathers and parses a program's files: the prelude, the host's declarations, the root and all that it imports.
//!
//! Each module is loaded once, and all items are declared before any is checked, so imports may form cycles.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::history::{History, drop_replaced};
use super::names::Def;
use crate::diagnostics::Diagnostic;
use crate::source::{Loader, MAX_FILE_BYTES, ReadError, SourceFile, SourceId, SourceKind, Sources, Span};
use crate::syntax::ast::{Function, Item, Name};
use crate::syntax::{Arena, Mode, parse_file};
use crate::{Entry, Options};

macro_rules! prelude {
    ($($name:literal => $module:literal,)*) => {
        [$((concat!("<prelude>/", $name), $module, include_str!(concat!("../../prelude/", $name)))),*]
    };
}

/// Each file's name, module and text. Those without a module share one scope.
const PRELUDE: &[(&str, &str, &str)] = &prelude! {
    "core.still" => "",
    "string.still" => "",
    "array.still" => "",
    "sort.still" => "",
    "list.still" => "",
    "map.still" => "",
    "print.still" => "",
    "thread.still" => "",
    "vm.still" => "vm",
};

pub struct Files<'s> {
    pub sources: Sources,
    pub root: SourceId,
    /// The items of each of `sources`.
    pub items: Vec<Vec<Item<'s>>>,
    /// The function made of the root's loose statements, where it may have them.
    pub statements: Option<&'s Function<'s>>,
    /// What each imported name stands for.
    pub modules: FxHashMap<&'s str, Def>,
}

/// `texts` keeps the sources alive for the syntax trees, which borrow from them.
pub fn load<'s>(
    history: Option<&History>,
    root: SourceFile,
    loader: &mut dyn Loader,
    options: Options<'_>,
    (arena, texts): (Arena<'s>, &'s typed_arena::Arena<Arc<str>>),
    errors: &mut Vec<Diagnostic>,
) -> Files<'s> {
    let mut sources = Sources::default();
    for &(name, module, text) in PRELUDE {
        sources.add(SourceFile::new(name, text), SourceKind::Prelude, module);
    }
    if !options.host.is_empty() {
        sources.add(SourceFile::new("<host>", options.host), SourceKind::Host, "");
    }
    let root_name = root.name.clone();
    let root_module = Path::new(&*root_name).file_name().and_then(|name| name.to_str()?.strip_suffix(".still"));
    let first_entry = sources.iter().len();
    for entry in history.into_iter().flat_map(History::entries) {
        sources.add(entry.clone(), SourceKind::Script, "");
    }
    let root = sources.add(root, SourceKind::Script, "");
    let mut files = Files { sources, root, items: Vec::new(), statements: None, modules: FxHashMap::default() };
    while files.items.len() < files.sources.iter().len() {
        let file = SourceId::new(files.items.len());
        let source = &files.sources[file];
        let importer = source.file.name.clone();
        let mode = match source.kind {
            SourceKind::Prelude => Mode::Outline,
            SourceKind::Script if file <= root && options.entry == Entry::Expression => Mode::Statements,
            _ => Mode::Items,
        };
        if source.file.text.len() > MAX_FILE_BYTES {
            let message = ReadError::TooLarge { name: importer.to_string() }.to_string();
            errors.push(Diagnostic::new("size-limit", Span { file, start: 0, end: 0 }, message));
            files.items.push(Vec::new());
            continue;
        }
        let mut items = parse_file(arena, file, texts.alloc(source.file.text.clone()), mode, errors);
        if let Some(Item::Function(statements)) = items.pop_if(|_| mode == Mode::Statements).filter(|_| file == root) {
            // An entry may declare a `main` of its own.
            let name = Name { text: if history.is_some() { "<entry>" } else { "main" }, ..statements.name };
            files.statements = Some(arena.keep(Function { name, ..*statements }));
        }
        for item in &items {
            let Item::Import(name) = item else { continue };
            files.modules.entry(name.text).or_insert_with(|| {
                if Some(name.text) == root_module {
                    return Def::Module(root);
                }
                match loader.load(&importer, name.text) {
                    Ok(imported) => Def::Module(files.sources.add(imported, SourceKind::Script, name.text)),
                    Err(cause) => {
                        let error =
                            Diagnostic::new("import", name.span, format!("cannot import `{}`: {cause}", name.text));
                        errors.push(error.maybe_help((name.text == "vm").then_some("`vm::` needs no import")));
                        Def::Broken
                    }
                }
            });
        }
        files.items.push(items);
    }
    if history.is_some() {
        drop_replaced(&mut files.items[first_entry..=root.index()], &files.sources, arena);
    }
    files
}
