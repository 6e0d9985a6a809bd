//! Runs each script in `tests/programs` and `examples`, and each whole program in the docs, in both tiers and under stress.
//!
//! A script states its expectations in comments that start a line:
//!
//! | comment          | meaning                                                     |
//! |------------------|-------------------------------------------------------------|
//! | `// out: TEXT`   | the next line of standard output                            |
//! | `// err: TEXT`   | text that standard error contains, with no digit after it   |
//! | `// status: N`   | the exit status, where it is not 0                          |
//! | `// flags: …`    | options for `run`                                           |
//!
//! One whose name ends in `_big` allocates too much to collect at every allocation. One with no expectation is a module.

mod support;

use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Failed, Trial};

const MODES: [(&str, &[&str]); 9] = [
    ("jit", &["--tier", "jit"]),
    ("auto", &[]),
    ("interp", &["--tier", "interp"]),
    ("stress", &["--gc-stress", "--verify-heap"]),
    ("stress-random", &["--gc-stress=1", "--verify-heap"]),
    ("stress-interp", &["--gc-stress", "--verify-heap", "--tier", "interp"]),
    ("stress-unoptimised", &["--gc-stress", "--verify-heap", "--opt", "0", "--no-inline"]),
    ("global-page", &["--poll", "global-page", "--method-polls", "entry", "--counted-loops", "poll"]),
    ("flag", &["--poll", "flag", "--suspend", "preemptive"]),
];

#[derive(Clone, Default, PartialEq)]
struct Expected {
    out: String,
    err: Vec<String>,
    status: i32,
    flags: Vec<String>,
}

impl Expected {
    fn read(script: &str) -> Self {
        let mut expected = Self::default();
        for (key, text) in script.lines().filter_map(|line| line.strip_prefix("// ")?.split_once(':')) {
            let text = text.strip_prefix(' ').unwrap_or(text);
            match key {
                "out" => expected.out += &format!("{text}\n"),
                "err" => expected.err.push(text.into()),
                "status" => expected.status = text.parse().unwrap(),
                "flags" => expected.flags.extend(text.split_whitespace().map(String::from)),
                _ => {}
            }
        }
        expected
    }

    fn check(&self, path: &Path, mode: &[&str]) -> Result<(), Failed> {
        let args = ["run"].iter().chain(mode).copied().chain(self.flags.iter().map(String::as_str));
        let ran = support::run(args.chain(path.to_str()));
        let mentions = |text: &String| {
            let ends_in_digit = text.ends_with(|c: char| c.is_ascii_digit());
            let runs_on = |after: &str| ends_in_digit && after.starts_with(|c: char| c.is_ascii_digit());
            ran.err.match_indices(text).any(|(at, _)| !runs_on(&ran.err[at + text.len()..]))
        };
        if ran.status == Some(self.status) && ran.out == self.out && self.err.iter().all(mentions) {
            return Ok(());
        }
        let Self { status, out, err, .. } = self;
        let got = format!("got status {:?}, output\n{}and errors\n{}", ran.status, ran.out, ran.err);
        Err(format!("expected status {status}, output\n{out}and errors with {err:?}\n{got}").into())
    }
}

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(support::project_path(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect();
    paths.sort();
    paths
}

/// Writes out each fenced `still` block of the docs that has a `main`.
fn doc_examples(folder: &Path) -> Vec<PathBuf> {
    let mut examples = Vec::new();
    for page in files("docs", "md").into_iter().chain(files("", "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let blocks = text.split("```still\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        for (index, block) in blocks.enumerate().filter(|(_, block)| block.contains("fn main(")) {
            examples.push(folder.join(format!("doc_{}_{}.still", page.file_stem().unwrap().display(), index + 1)));
            std::fs::write(examples.last().unwrap(), block).unwrap();
        }
    }
    examples
}

fn main() -> std::process::ExitCode {
    let scratch = tempfile::tempdir().unwrap();
    let mut trials = Vec::new();
    for path in [files("tests/programs", "still"), files("examples", "still"), doc_examples(scratch.path())].concat() {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let script = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        let expected = Expected::read(&script);
        let has_threads = script.contains("spawn");
        for (mode, flags) in MODES {
            let applies = match mode {
                _ if expected == Expected::default() => false,
                "auto" => true,
                _ if expected.status == 2
                    || flags
                        .iter()
                        .any(|flag| flag.starts_with("--") && expected.flags.iter().any(|own| own == flag)) =>
                {
                    false
                }
                "global-page" | "flag" => has_threads,
                // The other modes run no more of one architecture's own code, and an emulator is slow.
                _ if support::is_emulated() && mode != "stress" => has_threads && mode == "stress-random",
                _ => !(mode.starts_with("stress") && name.ends_with("_big")),
            };
            if applies {
                let (path, expected) = (path.clone(), expected.clone());
                trials.push(Trial::test(format!("{mode}::{name}"), move || expected.check(&path, flags)));
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
