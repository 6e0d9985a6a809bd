//! Long input works, and deep or explosive input is refused. All of it runs, lowering included, on a 2 MiB stack.

use stillpoint_lang::{Linker, Roots};

use crate::{check_text, ids};

const ITEMS: &str = "
    struct Pair<A, B> { a: A, b: B }
    struct Link { next: Link, n: int }
    enum Nat { Zero, Next(Nat) }
    fn id<T>(x: T) -> T { x }
";

/// The errors of a `main` with this body.
fn errors(items: &str, body: &str) -> Vec<&'static str> {
    let text = format!("{ITEMS}{items}\nfn main() {{ var n = 1; let o: int? = 1; let xs = [0]; {body}; }}\n");
    let compile = move || {
        let result = check_text(&text);
        match &result {
            Ok(program) => _ = Linker::new().load(program, Roots::All).unwrap(),
            Err(errors) => assert!(errors.to_string().len() < 2_000, "{errors}"),
        }
        ids(&result)
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(compile).unwrap().join().unwrap()
}

const NONE: [&str; 0] = [];

fn numbered(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

#[test]
fn flat_chains_have_no_limit() {
    let chains = [
        ("n", " + n * 2", ""),
        ("\"a\"", " + \"{n}\"", ""),
        ("true", " && n > 0", ""),
        ("", "o ?? ", "0"),
        ("n", ".abs()", ""),
        ("n", " as float as int", ""),
        ("let f = |l: Link| { l", ".next", ".n += 1; }"),
        ("if n == 0 { 0 }", " else if n == 1 { 1 }", " else { 2 }"),
        ("match n { 0", " | 1", " => 0, _ => 1 }"),
        ("[", "nil, 1, ", "]"),
        ("", "let n = n + 1; ", "n"),
    ];
    for (start, link, end) in chains {
        assert_eq!(errors("", &format!("{start}{}{end}", link.repeat(5_000))), NONE, "{link}");
    }
    let constants = numbered(5_000, |i| format!("const C{i}: int = C{} + 1;", i + 1)) + "const C5000: int = 0;";
    assert_eq!(errors(&constants, "C0"), NONE);
    let (variants, arms) =
        (numbered(3_000, |i| format!("V{i}(bool),")), numbered(3_000, |i| format!("E::V{i}(_) => {i},")));
    assert_eq!(errors(&format!("enum E {{ {variants} }}"), &format!("match E::V0(true) {{ {arms} }}")), NONE);
}

#[test]
fn nesting_works_up_to_the_limit_and_is_refused_past_it() {
    let shapes = [
        ("(", "n", ")", 250),
        ("{ ", "n", " }", 250),
        ("- ", "n", "", 250),
        ("id(", "n", ")", 250),
        ("xs[", "0", "]", 250),
        ("(", "n", " + 1)", 250),
        ("n + (", "n", ")", 125),
        ("Nat::Next(", "Nat::Zero", ")", 250),
        ("if n > 0 { ", "n", " } else { 0 }", 250),
        ("for i in 0..n { ", "n += 1", " }", 250),
        ("match n { 0 => 0, _ => ", "n", " }", 250),
        ("try { ", "n", " } catch e { 0 }", 250),
        ("lock xs { ", "n", " }", 250),
        ("(|| ", "n", ")()", 125),
        ("\"{", "n", "}\"", 1),
        ("(", "n", ").abs().abs().abs().abs().abs()", 125),
        ("(", "n", " * 1 + 1 << 1 & 1 ^ 1 | 1 == 1 && true || false) as int", 60),
    ];
    for (open, core, close, deepest) in shapes {
        let nest = |depth| format!("{}{core}{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(errors("", &nest(deepest)), NONE, "{open}{close}");
        if deepest > 1 {
            assert!(matches!(errors("", &nest(2 * deepest))[..], [] | ["nesting-limit"]), "{open}{close}");
            assert_eq!(errors("", &nest(20_000)), ["nesting-limit"], "{open}{close}");
        }
    }
    let pattern =
        |depth| format!("match Nat::Zero {{ {}_{} => 0, _ => 1 }}", "Nat::Next(".repeat(depth), ")".repeat(depth));
    assert_eq!(errors("", &pattern(250)), NONE);
    assert_eq!(errors("", &pattern(20_000)), ["nesting-limit"]);
    for unclosed in ["(", "[", "{", "|| ", "n = ", "return "] {
        assert_eq!(errors("", &unclosed.repeat(20_000)), ["nesting-limit"], "{unclosed}");
    }
}

#[test]
fn a_type_cannot_grow_without_bound() {
    let growing = ["let n = Pair { a: n, b: n };", "let n = [n];", "let n = || n;"];
    for statement in growing {
        assert_eq!(errors("", &statement.repeat(2_000)), ["type-limit"], "{statement}");
    }
    assert_eq!(errors("", &format!("let x: int{} = 1", "?".repeat(20_000))), ["type-limit"]);
    assert_eq!(errors("", &format!("let x: {}int = 1", "[".repeat(20_000))).len(), 1);

    // Each type is small when it is made, and grows only as later variables become known.
    let lists = numbered(60, |i| format!("let v{i} = List::new();"));
    let links = numbered(59, |i| format!("v{i}.push(Pair {{ a: v{0}, b: v{0} }});", i + 1));
    assert_eq!(errors("", &(lists + &links)), ["type-limit"]);
}

#[test]
fn constants_cannot_fill_memory() {
    let doubling = numbered(60, |i| format!("const S{}: str = S{i} + S{i};", i + 1));
    assert_eq!(errors(&format!("const S0: str = \"ab\"; {doubling}"), "S60"), ["size-limit"]);
}

#[test]
fn wide_declarations_are_refused() {
    let typed = |count| numbered(count, |i| format!("a{i}: int,"));
    assert_eq!(errors(&format!("struct S {{ {} }} fn f({}) {{}}", typed(2_000), typed(255)), "0"), NONE);
    assert_eq!(errors(&format!("struct S {{ {} }}", typed(2_001)), "0"), ["size-limit"]);
    assert_eq!(errors(&format!("fn f({}) {{}}", typed(256)), "0"), ["size-limit"]);
    assert_eq!(errors(&format!("fn f<{}>() {{}}", numbered(33, |i| format!("T{i},"))), "0"), ["size-limit"]);
}

#[test]
fn a_match_that_encodes_a_hard_problem_is_refused() {
    // Nine pigeons in eight holes: the arms cover everything, but only an exponential search can tell.
    let (pigeons, holes) = (9, 8);
    let arm = |cell: &dyn Fn(usize, usize) -> &'static str| {
        format!("W::V({}) => 0,", numbered(pigeons * holes, |i| format!("{},", cell(i / holes, i % holes))))
    };
    let homeless = numbered(pigeons, |a| arm(&|pigeon, _| if pigeon == a { "false" } else { "_" }));
    let crowded = numbered(pigeons * pigeons * holes, |i| {
        let (a, b, shared) = (i % pigeons, i / pigeons % pigeons, i / pigeons / pigeons);
        let cell = |pigeon, hole| if hole == shared && (pigeon == a || pigeon == b) { "true" } else { "_" };
        if a < b { arm(&cell) } else { String::new() }
    });
    let items = format!("enum W {{ V({}) }}", "bool,".repeat(pigeons * holes));
    assert_eq!(errors(&items, &format!("let f = |w: W| match w {{ {homeless}{crowded} }}")), ["match-limit"]);
}
