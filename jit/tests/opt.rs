//! The optimiser's file tests: each script in `opt/` is optimised and compared with the snapshot beside it.
//!
//! A script's comments say what matters, so that accepting a new snapshot cannot lose it:
//!
//! - `// show: NAME` picks a function, and the lines after it are about that one.
//! - `// has: TEXT` and `// lacks: TEXT` look in its blocks that are not cold; `// cold: TEXT` looks in the others,
//!   and `// nowhere: TEXT` in all.
//! - `// options: WORD…` takes `level-0`, `no-inline`, `omit`, `poll` and `states`, which prints frame states.
//!
//! `INSTA_UPDATE=always cargo test -p stillpoint-jit --test opt` refreshes the snapshots.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Trial};
use stillpoint_jit::opt::{CountedLoops, Optimized, Optimizer, Options};
use stillpoint_lang::mir::Program;
use stillpoint_lang::{Capability, Entry, Linker, NoImports, Roots, SourceFile};

fn directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/opt")
}

fn lower(name: &str, text: &str) -> Program {
    let options = stillpoint_lang::Options { entry: Entry::Library, host: "", capabilities: &Capability::ALL };
    let checked = stillpoint_lang::check(SourceFile::new(name, text), &mut NoImports, options);
    let mut linker = Linker::new();
    checked.and_then(|checked| linker.load(&checked, Roots::All)).unwrap_or_else(|errors| panic!("{errors}"));
    linker.program().clone()
}

/// The lines of the cold blocks, or of the others.
fn blocks(listing: &str, cold: bool) -> String {
    let mut in_cold = false;
    let wanted = |line: &&str| {
        in_cold = if line.starts_with('b') { line.ends_with("cold") } else { in_cold };
        in_cold == cold
    };
    listing.lines().skip(1).filter(wanted).collect::<Vec<_>>().join("\n")
}

fn check(name: &str, text: &str) {
    let directives = || text.lines().filter_map(|line| line.strip_prefix("// ")?.split_once(": "));
    let is_set =
        |word: &str| directives().any(|(key, words)| key == "options" && words.split(' ').any(|it| it == word));
    let counted_loops = match () {
        _ if is_set("omit") => CountedLoops::Omit,
        _ if is_set("poll") => CountedLoops::Poll,
        _ => CountedLoops::Strip,
    };
    let program = lower(name, text);
    let optimizer = Optimizer::new(
        &program,
        Options { level: (!is_set("level-0")).into(), inline: !is_set("no-inline"), counted_loops },
    );

    let (mut snapshot, mut listing) = (String::new(), String::new());
    for (key, argument) in directives() {
        let holds = match key {
            "show" => {
                let id = program.functions.position(|function| &*function.name == argument).expect("no such function");
                let Optimized { function, longest_gap } = optimizer.optimize(id);
                let shown = function.display(&program);
                listing = if is_set("states") { format!("{shown:#}") } else { shown.to_string() };
                writeln!(snapshot, "{listing}longest gap: {longest_gap:?}\n").unwrap();
                true
            }
            "has" => blocks(&listing, false).contains(argument),
            "lacks" => !blocks(&listing, false).contains(argument),
            "nowhere" => !listing.contains(argument),
            "cold" => blocks(&listing, true).contains(argument),
            _ => true,
        };
        assert!(holds, "`{key}: {argument}` does not hold of\n{listing}");
    }
    assert!(!snapshot.is_empty(), "the script shows no function");
    insta::with_settings!({ snapshot_path => directory(), prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, snapshot);
    });
}

fn main() {
    let paths = std::fs::read_dir(directory()).unwrap().map(|entry| entry.unwrap().path());
    let scripts = paths.filter(|path| path.extension().is_some_and(|extension| extension == "still"));
    let trials = scripts.map(|path| {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        Trial::test(name.clone(), move || {
            check(&name, &std::fs::read_to_string(path)?);
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
