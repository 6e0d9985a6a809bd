//! Small programs that break one rule each, and must get exactly one error.

use crate::{check_text, ids};

const ITEMS: &str = "
    struct Point { x: int, y: int }
    struct Box<T> { value: T }
    enum Shape { Dot, Line(bool, bool) }
    const ONE: int = 1;
    fn same<T>(a: T, b: T) {}
";

fn rejects(id: &str, bodies: &[&str]) {
    for body in bodies {
        let result = check_text(&format!("{ITEMS} fn main() {{ {body} }}"));
        assert_eq!(ids(&result), [id], "{body}\n{:?}", result.err());
    }
}

#[test]
fn only_the_outside_of_a_type_converts() {
    rejects(
        "type-mismatch",
        &[
            "let a = [1]; let b: [int?] = a;",
            "let a = Box { value: 1 }; let b: Box<int?> = a;",
            "let f = || 1; let g: fn() -> int? = f;",
            "let a: int? = 1; let b: int = a;",
            "let a: int?? = 1; let b: int? = a;",
            "let a: int? = 1; let b: int = a ?? a;",
            "let xs = List::new(); xs.push(1); xs.push(\"a\");",
            "let f = |x| x; f(1); f(true);",
            "same(1, 1.0);",
            "let x = if true { 1 };",
            "let x = try { 1 } catch e { e };",
            "let f = || { if true { return 1; } \"a\" };",
            "let f = || { if true { return 1; } };",
            "let xs = List::new(); let y: int? = xs[0]; xs.push(true);",
            "var x = nil; x = x ?? [x];",
        ],
    );
}

#[test]
fn operators_take_only_their_types() {
    rejects("type-mismatch", &["1 == 1.0;", "1 < 2.0;", "1 && true;", "[1] == [true];", "var x = 1; x += 0.5;"]);
    rejects(
        "bad-operand",
        &[
            "1.0 & 2.0;",
            "1.0 << 2.0;",
            "true + true;",
            "true < false;",
            "\"a\" - \"b\";",
            "[1] + [2];",
            "-true;",
            "!1.5;",
            "let a: int? = 1; a < a;",
            "var a: int? = 1; a += a;",
            "let add = |a, b| a + b; add(true, false);",
        ],
    );
    rejects("bad-cast", &["1 as bool;", "true as float;", "Shape::Dot as int;"]);
    rejects("not-optional", &["1!;", "if let x = 1 {}", "while let x = true {}"]);
}

#[test]
fn only_a_var_field_or_element_is_assigned() {
    rejects(
        "assign-fixed",
        &[
            "let x = 1; let f = || { x = 2; };",
            "let f = |x: int| { x = 2; };",
            "ONE = 2;",
            "for x in [1] { x = 2; }",
            "match 1 { x => { x = 2; } }",
            "try {} catch e { e.message = \"\"; }",
            "var x = 1; let x = 2; x = 3;",
        ],
    );
    rejects("not-assignable", &["1 = 2;", "[1].len() = 2;", "var x: int? = 1; x! = 2;"]);
    rejects("not-indexable", &["\"a\"[0] = 1;"]);
}

#[test]
fn the_preludes_insides_are_hidden() {
    rejects("unknown-member", &["List::<int>::new().count;", "List::<int>::new()._get(0);", "[true].sort();"]);
    rejects("unknown-name", &["_cold();", "vm::_vm_gc();"]);
    rejects("unknown-type", &["let r: _Resource? = nil;"]);
    rejects("not-a-struct", &["List { items: [1], count: 9 };", "Error { message: \"\" };", "Shape { x: 1 };"]);
}

#[test]
fn a_match_covers_every_case() {
    rejects(
        "missing-cases",
        &[
            "match true { true => {} }",
            "match \"a\" { \"a\" => {} }",
            "match 1 { ONE => {} }",
            "match 1 {}",
            "let s: Shape? = nil; match s { Shape::Dot | Shape::Line(_, _) => {} }",
            "let b: bool?? = nil; match b { nil | true | false => {} }",
            "match Shape::Dot { Shape::Dot | Shape::Line(true, _) | Shape::Line(_, true) => {} }",
            "let f = |s| match s { Shape::Dot => 1 };",
        ],
    );
}

#[test]
fn names_end_with_their_scope() {
    rejects(
        "unknown-name",
        &[
            "for i in 0..1 {} i;",
            "let a: int? = 1; if let x = a {} else { x; }",
            "try { e; } catch e {}",
            "let f = || f();",
            "let _ = 1; _;",
        ],
    );
    rejects("outside-loop", &["loop { let f = || { break; }; }", "continue;"]);
}

#[test]
fn a_type_that_matters_must_be_known() {
    rejects("cannot-infer", &["let f = |x| x + x;", "List::new().sort();", "let xs = []; xs[0].len();"]);
}

#[test]
fn one_error_does_not_cause_others() {
    rejects(
        "unknown-name",
        &[
            "let x = oops; x.a.b(|y| y.c)[0] += x! + 1; for z in x { z(); } lock x { throw x; }",
            "let xs = List::new(); xs.push(oops); xs[0].len(); xs.sort();",
            "match oops { Shape::Dot => {} }",
            "let x = [oops, 1]; x[0] + \"a\";",
            "oops(|a| a.len(), [], nil);",
        ],
    );
    rejects("syntax", &["let x = ; x.len();", "let xs = List::new(); xs.push(1 2); xs[0].abs();"]);
    rejects("argument-count", &["let t = spawn(); t.join().len();"]);
}
