//! Each script in `diagnostics/` gives exactly the text in the snapshot beside it. `INSTA_UPDATE=always` rewrites them.

use std::path::Path;

use stillpoint_lang::SourceFile;
use stillpoint_lang::typed::Implementation;

use crate::{NoImports, check, check_text, options};

#[test]
fn scripts_match_their_snapshots() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/front/diagnostics");
    let mut scripts = 0;
    for entry in folder.read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let Some(stem) = name.strip_suffix(".still") else { continue };
        let text = std::fs::read_to_string(folder.join(&name)).unwrap();
        let errors = check(SourceFile::new(&*name, text), &mut NoImports, options()).unwrap_err();
        insta::with_settings!({snapshot_path => "diagnostics", prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(stem, errors);
        });
        scripts += 1;
    }
    assert!(scripts > 0);
}

#[test]
fn every_prelude_body_checks() {
    let program = check_text("fn main() {}").unwrap();
    for (id, function) in program.functions.iter_enumerated() {
        let params = program.signature(id).params.len();
        if let Implementation::Source(_) = function.implementation {
            assert_eq!(program.body(id).params.len(), params, "{}", function.name);
        }
    }
}

#[test]
fn colour_is_only_there_on_request() {
    let errors = check_text("fn main() { x }").unwrap_err();
    assert!(errors.render(true).contains('\x1b'));
    assert!(!errors.render(false).contains('\x1b'));
}

#[test]
fn source_text_cannot_drive_the_terminal() {
    let errors = check_text("fn main() { sleep(\"\x1b[2J\"); \x1b }").unwrap_err();
    assert!(!errors.render(false).contains('\x1b'));
}

#[test]
fn a_huge_line_is_cut_and_keeps_its_column() {
    let padding = "é + ".repeat(50_000);
    let text = format!("fn main() {{ let é = 1; let n = {padding}oops + {padding}1; }}");
    let shown = check_text(&text).unwrap_err().to_string();
    assert!(shown.contains("test.still:1:200032\n") && shown.contains("oops"), "{shown}");
    assert!(shown.len() < 1_000, "{shown}");
}

#[test]
fn thousands_of_errors_are_counted_and_not_drawn() {
    let lines: String = (0..5_000).map(|i| format!("let value{i} = valeu{i};\n")).collect();
    let errors = check_text(&format!("fn main() {{\n{lines}}}")).unwrap_err();
    assert_eq!(errors.errors().len(), 5_000);
    assert!(errors.to_string().ends_with("found 5000 errors, of which the first 100 are shown"));
    assert!(errors.to_string().lines().count() < 1_000);
}

#[test]
fn a_distant_declaration_does_not_take_the_errors_place() {
    let text = format!("fn far(n: int) {{}}{}fn main() {{ far(true); }}", "\n".repeat(2_000));
    let shown = check_text(&text).unwrap_err().to_string();
    assert!(shown.contains("--> test.still:2001:17") && shown.contains("::: test.still:1:4"), "{shown}");
}
