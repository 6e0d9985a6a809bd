//! `run --watch`.

use crate::live::Live;
use crate::support::run_script;
use crate::{Scratch, assert_mentions};

fn echo(imports: &str, answer: &str) -> String {
    let main = r#"fn main() { eprintln("ready"); var n = 0; while let _ = read_line() { n += 1; println("{n} {answer()}"); } }"#;
    format!("{imports}\nfn answer() -> str {{ {answer} }}\n{main}\n")
}

fn watch(path: &str) -> Live {
    let live = Live::start(&["run", "--watch", path]);
    live.err.until("ready");
    live
}

#[track_caller]
fn expect(live: &mut Live, notice: &str, line: &str) -> String {
    let said = live.err.until(notice);
    live.say("");
    assert_eq!(live.out.until("\n"), format!("{line}\n"));
    said
}

#[test]
fn it_follows_saves_in_place_and_by_renaming_and_outlives_broken_ones() {
    let scratch = Scratch::new();
    let path = scratch.write("script", &echo("", "\"one\""));
    let live = &mut watch(&path);
    scratch.write("script", &echo("", "\"two\""));
    expect(live, "reloaded", "1 two");

    for (count, word) in [(2, "three"), (3, "four")] {
        std::fs::rename(scratch.write("script.tmp", &echo("", &format!("{word:?}"))), &path).unwrap();
        expect(live, "reloaded", &format!("{count} {word}"));
    }

    let whole = echo("", "\"five\"");
    scratch.write("script", &whole[..whole.len() / 2]);
    assert_mentions(&expect(live, "the old code keeps running", "4 four"), &["error"]);
    scratch.write("script", "");
    assert_mentions(&expect(live, "the old code keeps running", "5 four"), &["main"]);
    scratch.write("script", &whole);
    expect(live, "reloaded", "6 five");
}

#[test]
fn it_follows_imports_and_waits_for_a_new_one() {
    let scratch = Scratch::new();
    scratch.write("old.still", "fn word() -> str { \"one\" }");
    let live = &mut watch(&scratch.write("a.still", &echo("import old;", "old::word()")));
    scratch.write("old.still", "fn word() -> str { \"two\" }");
    expect(live, "reloaded", "1 two");

    scratch.write("a.still", &echo("import new;", "new::word()"));
    assert_mentions(&expect(live, "the old code keeps running", "2 two"), &["new.still"]);
    scratch.write("new.still", "fn word() -> str { \"three\" }");
    expect(live, "reloaded", "3 three");
}

#[test]
fn it_follows_a_link_to_another_folder() {
    let (here, there) = (Scratch::new(), Scratch::new());
    std::os::unix::fs::symlink(there.write("real", &echo("", "\"one\"")), here.path("a.still")).unwrap();
    let live = &mut watch(&here.path("a.still"));
    there.write("real", &echo("", "\"two\""));
    expect(live, "reloaded", "1 two");
}

#[test]
fn standard_input_cannot_be_watched() {
    let ran = run_script(&["run", "--watch"], "fn main() { println(1); }");
    assert_eq!(ran.out, "");
    assert_mentions(&ran.err, &["did not come from a file"]);
}
