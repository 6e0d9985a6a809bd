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

use declare::Declarer;
use names::{Def, Namespace, View};
pub(crate) use names::{Names, find_method};

use crate::syntax::ast::{FunctionBody, Item};
use crate::syntax::parse_function_at;
use crate::typed::{Body, Checked, FnId, Implementation, Type};
use crate::{Diagnostic, Diagnostics, Entry, Loader, Options, SourceFile, Span};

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
    let (texts, mut errors) = (typed_arena::Arena::new(), Vec::new());
    let load::Files { sources, root, mut items, modules } = load::load(root, loader, options, &texts, &mut errors);
    let parsed_cleanly = errors.is_empty();
    // Either may have swallowed any number of items, whose uses would all be errors.
    if errors.iter().any(|error| matches!(error.id, "unclosed-string" | "unclosed-comment")) {
        return Err(Diagnostics::new(&sources, errors));
    }
    let names = Names { capabilities: options.capabilities.to_vec(), ..Names::default() };
    let mut program =
        Checked { sources, root, functions: Default::default(), adts: Default::default(), main: None, names };

    let statements = items[root.index()].pop_if(|_| options.entry == Entry::Expression);
    let mut declarer =
        Declarer { program: &mut program, errors: &mut errors, bodies: Vec::new(), constants: Vec::new() };
    declarer.declare(items, &modules);
    let printing = match statements {
        Some(Item::Function(statements)) => Some(declarer.function(statements, &[], None)),
        _ => None,
    };
    let Declarer { bodies, constants, .. } = declarer;
    constants::evaluate_all(&mut program, &constants, &mut errors);

    match find_main(&program, options.entry) {
        Ok(main) => program.main = printing.or(main),
        Err(error) if parsed_cleanly => errors.push(error),
        Err(_) => {}
    }
    for (id, syntax) in bodies {
        if let FunctionBody::Parsed(body) = &syntax.body {
            program.functions[id].body =
                infer::check_function(&program, id, (&syntax, body), printing == Some(id), &mut errors).into();
        }
    }
    if errors.is_empty() { Ok(program) } else { Err(Diagnostics::new(&program.sources, errors)) }
}

fn find_main(program: &Checked, entry: Entry) -> Result<Option<FnId>, Diagnostic> {
    let root = program.root;
    let Some(Def::Function(id)) = (View { program, file: root }).lookup(Some(root), Namespace::Values, "main") else {
        let error = Diagnostic::new("missing-main", Span { file: root, start: 0, end: 0 }, "there is no `fn main()`");
        return if entry == Entry::Main { Err(error.help("a script starts at `fn main() { … }`")) } else { Ok(None) };
    };
    let main = &program.functions[id];
    let plain = main.generics.is_empty() && main.signature.params.is_empty() && main.signature.result == Type::Unit;
    match entry {
        Entry::Expression => Err(Diagnostic::new("bad-main", main.span, "code to evaluate cannot have its own `main`")),
        Entry::Main if !plain => {
            Err(Diagnostic::new("bad-main", main.span, "`main` takes nothing and returns nothing")
                .help("read the command line with `args()`, and set the status with `exit(n)`"))
        }
        _ => Ok(plain.then_some(id)),
    }
}

pub(crate) fn prelude_body(program: &Checked, id: FnId) -> Body {
    let mut errors = Vec::new();
    if let Implementation::Source(span) = program.functions[id].implementation
        && let Some(syntax) = parse_function_at(span, &program.sources[span.file].file.text, &mut errors)
        && let FunctionBody::Parsed(body) = &syntax.body
    {
        let body = infer::check_function(program, id, (&syntax, body), false, &mut errors);
        if errors.is_empty() {
            return body;
        }
    }
    panic!("`{}` has no valid body\n{}", program.function_name(id), Diagnostics::new(&program.sources, errors));
}
