//! Name resolution and type checking: syntax in, typed tree out.
//!
//! Invariant: each mistake is reported once. Whatever it spoils gets `Type::Error`, which fits everywhere.
//! Signatures are always written out, so bodies are checked one at a time and in any order.

mod calls;
mod checker;
mod coerce;
mod constants;
mod control;
mod declare;
mod exhaustive;
mod expr;
mod history;
mod infer;
mod limits;
mod load;
mod mismatch;
mod names;
mod operators;
mod patterns;
mod postfix;
mod resolve;
mod suggest;
mod unify;

use bumpalo::Bump;
use declare::Declarer;
pub use history::History;
use names::{Def, Namespace, View};
pub(crate) use names::{Names, find_method};

use crate::syntax::ast::{self, FunctionBody};
use crate::syntax::{Arena, parse_function_at};
use crate::typed::{Body, Checked, FnId, Signature, Type};
use crate::{Diagnostic, Diagnostics, Entry, Loader, Options, SourceFile, Span};

/// Holds the syntax of the prelude's outline and a short script.
const FIRST_CHUNK: usize = 64 << 10;

/// Parses and checks `root`, and the files that it imports through `loader`.
///
/// ```
/// use stillpoint_lang::{NoImports, Options, SourceFile, check};
///
/// let script = SourceFile::new("hello.still", "fn main() { sleep(1.5); }");
/// let diagnostics = check(script, &mut NoImports, Options::default()).unwrap_err();
/// assert_eq!(diagnostics.errors()[0].message, "`sleep` takes `int`, but this is `float`");
/// ```
pub fn check(root: SourceFile, loader: &mut dyn Loader, options: Options<'_>) -> Result<Checked, Diagnostics> {
    check_after(None, root, loader, options)
}

fn check_after(
    history: Option<&History>,
    root: SourceFile,
    loader: &mut dyn Loader,
    options: Options<'_>,
) -> Result<Checked, Diagnostics> {
    let (arena, texts, mut errors) = (Bump::with_capacity(FIRST_CHUNK), typed_arena::Arena::new(), Vec::new());
    let load::Files { sources, root, items, statements, modules } =
        load::load(history, root, loader, options, (Arena(&arena), &texts), &mut errors);
    let parsed_cleanly = errors.is_empty();
    // Either may have swallowed any number of items, whose uses would all be errors.
    if errors.iter().any(|error| matches!(error.id, "unclosed-string" | "unclosed-comment")) {
        return Err(Diagnostics::new(&sources, errors));
    }
    let (root_has_items, is_interactive) = (!items[root.index()].is_empty(), history.is_some());
    let names = Names { capabilities: options.capabilities.to_vec(), root_has_items, ..Names::default() };
    let mut program = Checked {
        sources,
        root,
        functions: Default::default(),
        adts: Default::default(),
        main: None,
        is_interactive,
        names,
    };

    let mut declarer =
        Declarer { program: &mut program, errors: &mut errors, bodies: Vec::new(), constants: Vec::new() };
    declarer.declare(items, &modules);
    let printing = statements.map(|statements| declarer.function(statements, &[], None));
    let Declarer { bodies, constants, .. } = declarer;
    constants::evaluate_all(&mut program, &constants, &mut errors);

    match find_main(&program, if is_interactive { Entry::Library } else { options.entry }) {
        Ok(main) => program.main = printing.or(main),
        Err(error) if parsed_cleanly => errors.push(*error),
        Err(_) => {}
    }
    let variables = history.map_or(Vec::new(), |history| history.variables_in(&program));
    for (id, syntax) in bodies {
        if let FunctionBody::Parsed(body) = &syntax.body {
            let body = infer::check_function(
                &program,
                id,
                (syntax, body),
                (printing == Some(id)).then_some(&variables[..]),
                &mut errors,
            );
            program.functions[id].body = Box::new(body).into();
        }
    }
    if errors.is_empty() { Ok(program) } else { Err(Diagnostics::new(&program.sources, errors)) }
}

fn find_main(program: &Checked, entry: Entry) -> Result<Option<FnId>, Box<Diagnostic>> {
    let root = program.root;
    let Some(Def::Function(id)) = (View { program, file: root }).lookup(Some(root), Namespace::Values, "main") else {
        let error = Diagnostic::new("missing-main", Span { file: root, start: 0, end: 0 }, "there is no `fn main()`");
        return if entry == Entry::Main {
            Err(error.help("a script starts at `fn main() { … }`").into())
        } else {
            Ok(None)
        };
    };
    let main = &program.functions[id];
    let plain = main.generics.is_empty()
        && program.signature(id).params.is_empty()
        && program.signature(id).result == Type::Unit;
    match entry {
        Entry::Expression => {
            Err(Diagnostic::new("bad-main", main.span, "code to evaluate cannot have its own `main`").into())
        }
        Entry::Main if !plain => {
            Err(Diagnostic::new("bad-main", main.span, "`main` takes nothing and returns nothing")
                .help("read the command line with `args()`, and set the status with `exit(n)`")
                .into())
        }
        _ => Ok(plain.then_some(id)),
    }
}

/// Parses a function of the prelude, and gives what `work` makes of it.
fn finish_deferred<T>(
    program: &Checked,
    id: FnId,
    work: impl FnOnce(&ast::Function<'_>, &mut Vec<Diagnostic>) -> Option<T>,
) -> T {
    let (span, arena, mut errors) = (program.functions[id].text, Bump::new(), Vec::new());
    let syntax = parse_function_at(Arena(&arena), span, &program.sources[span.file].file.text, &mut errors);
    match syntax.and_then(|syntax| work(syntax, &mut errors)) {
        Some(result) if errors.is_empty() => result,
        _ => panic!("`{}` does not compile\n{}", program.function_name(id), Diagnostics::new(&program.sources, errors)),
    }
}

pub(crate) fn prelude_signature(program: &Checked, id: FnId) -> Signature {
    finish_deferred(program, id, |syntax, errors| {
        let function = &program.functions[id];
        let mut checker =
            checker::Checker::new(program, function.span.file, &function.generics, function.owner.as_ref());
        let signature = declare::signature(&mut checker, syntax);
        errors.append(&mut checker.errors);
        Some(signature)
    })
}

pub(crate) fn prelude_body(program: &Checked, id: FnId) -> Body {
    finish_deferred(program, id, |syntax, errors| match syntax.body {
        FunctionBody::Parsed(body) => Some(infer::check_function(program, id, (syntax, body), None, errors)),
        _ => None,
    })
}
