//! Lowering, judged by the MIR that it makes. What that MIR computes is tested by running `tests/programs`.

use std::fmt::Write;
use std::path::Path;

use stillpoint_lang::mir::{self, Author, FuncId, Op, Program, Terminator};
use stillpoint_lang::{
    Capability, Diagnostics, FileLoader, Linker, Loaded, Options, Roots, SourceFile, ValueType, check,
};

fn load_file(linker: &mut Linker, file: SourceFile, roots: Roots) -> Result<Loaded, Diagnostics> {
    let options = Options { capabilities: &Capability::ALL, ..Options::default() };
    let loaded = linker.load(&check(file, &mut FileLoader, options)?, roots)?;
    for function in &linker.program().functions {
        mir::verify_baseline(linker.program(), function).unwrap_or_else(|error| panic!("{error}"));
    }
    Ok(loaded)
}

fn load(linker: &mut Linker, text: &str) -> Result<Loaded, Diagnostics> {
    load_file(linker, SourceFile::new("test.still", text), Roots::Main)
}

fn linked(text: &str) -> Linker {
    let mut linker = Linker::new();
    load(&mut linker, text).unwrap();
    linker
}

fn ids_named(program: &Program, name: &str) -> Vec<FuncId> {
    program.functions.iter().filter(|function| &*function.name == name).map(|function| function.id).collect()
}

fn function<'p>(program: &'p Program, name: &str) -> &'p mir::Function {
    let [id] = ids_named(program, name)[..] else { panic!("there is not exactly one {name}") };
    &program.functions[id]
}

fn ops(function: &mir::Function) -> impl Iterator<Item = &Op> {
    function.blocks.iter().flat_map(|block| block.all_insts()).map(|inst| &inst.op)
}

fn has_int(function: &mir::Function, n: i64) -> bool {
    ops(function).any(|op| *op == Op::Const(mir::Const::Int(n)))
}

fn table_sizes(program: &Program) -> [usize; 5] {
    let Program { functions, layouts, natives, statics, files } = program;
    [functions.len(), layouts.len(), natives.len(), statics.len(), files.len()]
}

fn error_ids(result: Result<Loaded, Diagnostics>) -> Vec<&'static str> {
    result.unwrap_err().errors().iter().map(|error| error.id).collect()
}

#[test]
fn every_test_program_lowers_to_valid_mir() {
    let mut lowered = 0;
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/programs").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let Ok(file) = SourceFile::open(&path) else { continue };
        if file.text().contains("fn main()") && !file.text().contains("// status: 2") {
            load_file(&mut Linker::new(), file, Roots::All).unwrap();
            lowered += 1;
        }
    }
    assert!(lowered > 40);
}

#[test]
fn a_short_script_pulls_in_little() {
    let linker = linked("fn unused() {} fn main() { println(1 + 2); }");
    let names: Vec<&str> = linker.program().functions.iter().map(|function| &*function.name).collect();
    assert_eq!(names, ["main", "println<int>"]);
}

#[test]
fn matches_on_variants_and_ints_switch() {
    let linker = linked(
        "enum E { A, B(int), C(E, E), D, F }
        fn variant(e: E) -> int { match e { E::A => 1, E::B(0) => 2, E::C(_, _) | E::D => 3, E::B(n) => n, E::F => 4 } }
        fn number(n: int?) -> int { match n { 1 => 5, 2 | 3 => 6, nil => 0, 9 => 7, _ => 8 } }
        fn main() { number(variant(E::A)); }",
    );
    for name in ["variant", "number"] {
        let switches = function(linker.program(), name).blocks.iter().filter_map(|block| match &block.terminator {
            Terminator::Switch { cases, .. } => Some(cases.len()),
            _ => None,
        });
        assert_eq!(switches.collect::<Vec<_>>(), [4], "{name}");
    }
}

#[test]
fn references_are_named_and_throws_are_cold() {
    let linker = linked("fn main() { var rows = [[1]]; for row in rows { rows = [[row[0]]]; } println(rows.len()); }");
    let main = function(linker.program(), "main");
    for name in ["rows", "row"] {
        assert!(main.names.values().any(|known| &**known == name), "{name}");
    }
    for block in &main.blocks {
        assert_eq!(block.cold, block.all_insts().any(|inst| matches!(inst.op, Op::Throw(_))));
    }
}

#[test]
fn a_sort_calls_its_comparison_directly() {
    let linker = linked("fn main() { [2, 1].sort_by(|a, b| a > b); }");
    let calls_closure = |function| ops(function).any(|op| matches!(op, Op::CallClosure { .. }));
    assert!(!linker.program().functions.iter().any(|function| calls_closure(function)));
}

#[test]
fn instantiation_without_end_is_refused_in_the_script() {
    for text in [
        "fn f<T>(x: T) { f([x]); } fn main() { f(1); }",
        "struct B<T> { x: T } fn f<T>(x: T) { f([x]); f(B { x }); f(|| x); } fn main() { f(1); }",
        "struct Deep<T> { x: T, more: Deep<[T]>? } fn main() { println(Deep { x: 1, more: nil }); }",
        "enum N<T> { Z(T), S(N<[T]>) } fn main() { println(N::Z(1) == N::Z(2)); }",
    ] {
        let refusal = load(&mut Linker::new(), text).unwrap_err();
        let [error] = refusal.errors() else { panic!("{refusal}") };
        assert_eq!((error.id, &*refusal.sources()[error.span.file].file.name), ("endless-instantiation", "test.still"));
    }
}

#[test]
fn exponentially_many_instances_are_refused() {
    let mut text = "struct A<T> { x: T } struct B<T> { x: T } fn f30<T>(x: T) {} fn main() { f0(1); }".to_owned();
    (0..30).for_each(|n| _ = write!(text, "fn f{n}<T>(x: T) {{ f{0}(A {{ x }}); f{0}(B {{ x }}); }}", n + 1));
    assert_eq!(error_ids(load(&mut Linker::new(), &text)), ["too-many-instances"]);
}

/// Test threads have 2 MiB of stack.
#[test]
fn long_chains_make_mir_of_linear_size() {
    const LINKS: usize = 2000;
    let chain = |link: &dyn Fn(usize) -> String| (0..LINKS).map(link).collect::<String>();
    let declared = chain(&|n| format!("var v{n} = 0;"));
    let all = chain(&|n| format!("x += v{n};"));
    for body in [
        format!("{declared} if x < 0 {{}} {} {all}", chain(&|n| format!("else if x == {n} {{ v{n} = x; }}"))),
        format!("{declared} try {{ {} }} catch e {{}} {all}", chain(&|n| format!("v{n} = {n} / x;"))),
        format!("x = x{};", chain(&|n| format!(" + x * {n}"))),
        format!("if x < 0 {{}} {}", chain(&|n| format!("else if x == {n} {{ x = {n} * x; }}"))),
        format!(
            "{} if x < 0 {{}} {}",
            chain(&|n| format!("var v{n} = 0;")),
            chain(&|n| format!("if x == {n} {{ v{n} = x; }}"))
        ),
        format!("match x {{ {} _ => {{}} }}", chain(&|n| format!("{n} => {{ x += {n}; }}"))),
        format!("println(x > 0{});", chain(&|n| format!(" && x != {n}"))),
        format!("println(\"{}\");", chain(&|_| "{x}, ".into())),
        format!("println([{}]);", chain(&|n| format!("x + {n},"))),
        format!("x = x{};", chain(&|n| format!(".max({n})"))),
        format!("try {{ {} }} catch e {{}}", chain(&|n| format!("x += {n} / x;"))),
        format!("loop {{ {} }}", chain(&|n| format!("x += 1; if x == {n} {{ break; }}"))),
        chain(&|n| format!("let f{n} = || {n}; x += f{n}();")),
    ] {
        let linker = linked(&format!("fn main() {{ var x = black_box(1); {body} println(x); }}"));
        let mut operands = 0;
        function(linker.program(), "main").blocks.iter().for_each(|block| block.for_each_operand(|_| operands += 1));
        assert!(operands < 40 * LINKS, "{operands} operands for {}", &body[..60]);
    }
}

#[test]
fn roots_are_exported_with_their_signatures() {
    let text = "struct P {} fn f(a: [float], b: int?, c: str?) -> P { P {} } fn g<T>(x: T) {} fn main() {}";
    let mut linker = Linker::new();
    let loaded = load_file(&mut linker, SourceFile::new("test.still", text), Roots::All).unwrap();
    let [f, main] = &loaded.functions[..] else { panic!("{loaded:?}") };
    assert_eq!((&*f.name, Some(main.id)), ("f", loaded.main));
    assert!(matches!(&f.result, ValueType::Other(name, _) if &**name == "P"));
    let [ValueType::Array(_, array), ValueType::Optional(_, Some(boxed)), ValueType::Optional(_, None)] = f.params[..]
    else {
        panic!("{f:?}")
    };
    assert_eq!([array, boxed].map(|layout| &*linker.program().layouts[layout].name), ["[float]", "int?"]);
}

mod hot_swap {
    use super::*;

    #[test]
    fn functions_keep_their_ids_wherever_they_move() {
        let mut linker = linked("struct P { x: int } fn f(p: P) -> int { 11 } fn main() { f(P { x: 0 }); }");
        let (before, sizes) = (function(linker.program(), "f").id, table_sizes(linker.program()));
        let moved =
            "struct New {} fn new() {} fn main() { f(P { x: 0 }); } fn f(p: P) -> int { 22 } struct P { x: int }";
        load(&mut linker, moved).unwrap();
        assert!(has_int(&linker.program().functions[before], 22));
        assert_eq!(table_sizes(linker.program()), sizes);
    }

    #[test]
    fn what_only_old_frames_can_reach_is_replaced_or_kept() {
        let mut linker = linked(
            "struct S {} fn g<T>(x: T) -> int { 11 } fn gone() -> int { 33 } fn main() { g(1); g([S {}]); gone(); }",
        );
        load(&mut linker, "struct First {} struct S {} fn g<T>(x: T) -> int { 22 } fn main() {}").unwrap();
        for (name, constant) in [("g<int>", 22), ("g<[S]>", 22), ("gone", 33)] {
            assert!(has_int(function(linker.program(), name), constant), "{name}");
        }
        load(&mut linker, "fn gone() -> int { 44 } fn g<T>(x: T) -> int { 55 } fn main() {}").unwrap();
        for (name, constant) in [("g<int>", 55), ("g<[S]>", 22), ("gone", 44)] {
            assert!(has_int(function(linker.program(), name), constant), "{name}");
        }
    }

    #[test]
    fn a_changed_type_or_signature_is_refused_and_changes_nothing() {
        let original = "struct P { x: int } enum E { A, B(P) } fn f(n: int) {} fn unused(e: E, l: List<int>) {}";
        let mut linker = linked(&format!("{original} fn main() {{ f(11); }}"));
        for (from, to, id) in [
            ("x: int", "x: float", "changed-type"),
            ("x: int", "y: int", "changed-type"),
            ("A, B(P)", "B(P), A", "changed-type"),
            ("B(P)", "B(P), C", "changed-type"),
            ("f(n: int)", "f(n: int?)", "changed-signature"),
            ("f(n: int)", "f<T>(n: T)", "changed-signature"),
            ("e: E", "e: P", "changed-signature"),
            ("fn unused", "struct List<T> {} fn unused", "changed-signature"),
        ] {
            let changed = format!("{} fn main() {{ f(22); }}", original.replace(from, to));
            assert_eq!(error_ids(load(&mut linker, &changed)), [id], "{to}");
            assert!(has_int(function(linker.program(), "main"), 11));
        }
        load(&mut linker, &format!("{} fn main() {{}}", original.replace("n: int", "renamed: int"))).unwrap();
    }

    #[test]
    fn a_type_cannot_change_by_way_of_a_version_without_it() {
        let mut linker = linked("struct P { x: int } fn main() { P { x: 1 }; }");
        load(&mut linker, "fn main() {}").unwrap();
        assert_eq!(error_ids(load(&mut linker, "struct P { x: str } fn main() {}")), ["changed-type"]);
    }

    #[test]
    fn existing_closures_keep_their_body_and_captures() {
        let version =
            |n: &str, body: &str| format!("fn main() {{ let n = {n}; black_box(|| {{ black_box(n); {body} }}); }}");
        let mut linker = linked(&version("1", "11"));
        load(&mut linker, &version("1", "22")).unwrap();
        load(&mut linker, &version("\"text\"", "22")).unwrap();
        let program = linker.program();
        let closures = program.layouts.iter_enumerated().filter_map(|(id, layout)| {
            Some((
                program.fields(layout.function.map(|_| id)?)[0].ty,
                has_int(&program.functions[layout.function?], 11),
            ))
        });
        assert_eq!(closures.collect::<Vec<_>>(), [(mir::Ty::Int, true), (mir::Ty::Int, false), (mir::Ty::Ref, false)]);
    }

    #[test]
    fn alternating_two_versions_adds_nothing() {
        let versions = ["a < b", "b < a"].map(|less| {
            format!(
                "struct S {{ x: int }} fn id<T>(x: T) -> T {{ x }}
                fn main() {{ var s = S {{ x: 1 }}; [1].sort_by(|a, b| {less}); let f = || id(s); let g = || id(s);
                    println(\"{less} {{f()}} {{g()}}\"); }}"
            )
        });
        let mut linker = linked(&versions[0]);
        load(&mut linker, &versions[1]).unwrap();
        let sizes = table_sizes(linker.program());
        for text in versions.iter().cycle().take(6) {
            load(&mut linker, text).unwrap();
        }
        assert_eq!(table_sizes(linker.program()), sizes);
        assert_eq!(ids_named(linker.program(), "main::{closure}").len(), 4);
        assert_eq!(function(linker.program(), "id<S>").author, Author::Script);
    }
}
