//! Files as editors and tools really write them, and imports.

use stillpoint_lang::typed::{Constant, ExprKind};
use stillpoint_lang::{Checked, Diagnostics, Loader, MAX_FILE_BYTES, SourceFile, check};

use crate::{check_text, ids, options};

#[test]
fn a_windows_file_reads_like_a_clean_one() {
    let program = check_text("\u{feff}#!/bin/still\r\nfn main() {\r\n\tprint(\"a\r\nb\\r\");\r\n} // end").unwrap();
    let mut exprs = program.body(program.main.unwrap()).exprs.iter();
    assert!(exprs.any(|expr| matches!(&expr.kind, ExprKind::Constant(Constant::Str(text)) if &**text == "a\nb\r")));

    let clean = "fn main() { x;\n\tlet größe = 1; y }";
    let shown = |text: &str| check_text(text).unwrap_err().to_string();
    assert_eq!(shown(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))), shown(clean));
    assert_eq!(shown(&clean.replace('\n', "\r")), shown(clean));
    assert!(shown(clean).contains("test.still:2:17"));
}

#[test]
fn an_empty_file_lacks_only_main() {
    for text in ["", "\u{feff}", "#!", "// nothing\n"] {
        let result = check_text(text);
        assert_eq!(ids(&result), ["missing-main"]);
        assert!(result.unwrap_err().to_string().contains("test.still"));
    }
}

#[test]
fn other_encodings_are_named() {
    let refusal = |bytes: &[u8]| SourceFile::read("a.still", bytes).unwrap_err().to_string();
    assert_eq!(refusal(b"//\n// caf\xe9\n"), "`a.still` is not UTF-8: invalid byte 0xe9 on line 2; save it as UTF-8");
    assert!(refusal(b"\xff\xfef\0n\0").contains("UTF-16"));
}

#[test]
fn a_file_past_the_limit_is_refused() {
    let endless = SourceFile::read("a.still", std::io::repeat(b' ')).unwrap_err();
    assert_eq!(endless.to_string(), "`a.still` is larger than 64 MiB, the limit for a source file");
    assert_eq!(ids(&check_text(&" ".repeat(MAX_FILE_BYTES + 1))), ["size-limit"]);
}

/// Gives each module once, so that a second request fails.
struct Modules(Vec<(&'static str, &'static str)>);

impl Loader for Modules {
    fn load(&mut self, _importer: &str, module: &str) -> Result<SourceFile, String> {
        let index = self.0.iter().position(|(name, _)| *name == module).ok_or("no such module")?;
        Ok(SourceFile::new(format!("{module}.still"), self.0.remove(index).1))
    }
}

fn check_modules(root: &str, modules: &[(&'static str, &'static str)]) -> Result<Checked, Diagnostics> {
    check(SourceFile::new("dir/root.still", root), &mut Modules(modules.to_vec()), options())
}

#[test]
fn imports_may_form_cycles_and_diamonds() {
    let root = "import a; import b; struct Top { n: int } const N: int = a::M; fn main() { a::f(b::g()).n; }";
    let a = "import b; import root; const M: int = 2; fn f(e: b::E) -> root::Top { root::Top { n: root::N } }";
    let b = "import a; import b; enum E { X } fn g() -> b::E { match E::X { b::E::X => E::X } }";
    check_modules(root, &[("a", a), ("b", b)]).unwrap();
}

#[test]
fn a_module_shows_only_its_own_items() {
    let modules = [("a", "fn f() { g(); }")];
    let errors = check_modules("import a; fn g() {} fn main() { f(); a::println(1); }", &modules).unwrap_err();
    let messages: Vec<_> = errors.errors().iter().map(|error| &error.message).collect();
    assert_eq!(messages, ["cannot find `f`", "cannot find `println` in `a`", "cannot find `g`"]);
    assert_eq!(errors.errors()[0].help, ["did you mean `a::f`?"]);
    assert!(errors.to_string().contains("--> a.still:1:10"));
}

#[test]
fn a_scripts_item_hides_the_preludes_only_from_that_script() {
    let text = "struct List { n: int } struct Error {} fn main() {
        List { n: 1 }.n; Map::<int, int>::new().keys(); try {} catch e { e.message; } }";
    check_text(text).unwrap();
    assert_eq!(ids(&check_text("struct List { n: int } fn main() { List { n: 1 }[0]; }")), ["not-indexable"]);
}
