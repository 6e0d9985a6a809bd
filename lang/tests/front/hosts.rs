//! What an embedding program can choose.

use stillpoint_lang::typed::ExprKind;
use stillpoint_lang::{Capability, Entry, Options};

use crate::{check_with, ids, options};

#[test]
fn a_function_needs_its_capability_even_as_a_value() {
    let text = "fn main() { let f = read_file; vm::gc(); println(env(\"A\")); }";
    let errors = check_with(text, Options { capabilities: &[Capability::Env], ..options() }).unwrap_err();
    let messages: Vec<_> = errors.errors().iter().map(|error| &error.message).collect();
    assert_eq!(messages, ["`read_file` needs the capability `files`", "`vm::gc` needs the capability `vm`"]);
}

#[test]
fn only_the_host_declares_natives() {
    let host = "@native struct Handle; @native fn open(name: str) -> Handle?;";
    let library = Options { host, entry: Entry::Library, ..options() };
    assert!(check_with("fn first() -> Handle { open(\"a\")! }", library).unwrap().main.is_none());
    assert_eq!(ids(&check_with("fn forge() -> Handle { Handle {} }", library)), ["not-a-struct"]);
    assert_eq!(ids(&check_with("@native fn _exit(status: int);", library)), ["bad-attribute"]);
    assert_eq!(ids(&check_with("@intrinsic fn _cold() {}", library)), ["bad-attribute"]);
    assert_eq!(ids(&check_with("@native struct Other;", library)), ["bad-attribute"]);
}

#[test]
fn an_expression_is_printed_unless_it_is_unit() {
    let prints = |text| {
        let program = check_with(text, Options { entry: Entry::Expression, ..options() }).unwrap();
        let body = program.body(program.main.unwrap());
        matches!(body.exprs[body.root].kind, ExprKind::Call { .. })
    };
    assert!(prints("1 + 2") && prints("fn twice(n: int) -> int { n * 2 } let x = 2; twice(x)"));
    assert!(!prints("println(1)") && !prints("1;") && !prints("") && !prints("throw \"x\""));
}

#[test]
fn an_expressions_errors_have_its_own_columns() {
    let eval = |text| check_with(text, Options { entry: Entry::Expression, ..options() });
    assert!(eval("1 + x").unwrap_err().to_string().contains("test.still:1:5"));
    assert_eq!(ids(&eval("1; } 2")), ["syntax"]);
    assert_eq!(ids(&eval("fn main() {}")), ["bad-main"]);
}
