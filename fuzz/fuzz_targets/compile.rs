//! Any text gets diagnostics that render, or becomes MIR that verifies.
//!
//! Run it from the repository's root with
//! `mkdir -p fuzz/corpus/compile && cargo fuzz run -s none compile fuzz/corpus/compile tests/programs`.
//!
//! Random bytes seldom get past the parser, so most mutations move whole words and lines around instead.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use stillpoint_lang::{Capability, Entry, Linker, NoImports, Options, Roots, SourceFile, check, mir};

fuzz_target!(|text: &str| {
    let entry = if text.contains("fn main") { Entry::Main } else { Entry::Expression };
    let options = Options { entry, capabilities: &Capability::ALL, ..Options::default() };
    let mut linker = Linker::new();
    let checked = check(SourceFile::new("fuzz.still", text), &mut NoImports, options);
    match checked.and_then(|checked| linker.load(&checked, Roots::All)) {
        Ok(_) => {
            for function in &linker.program().functions {
                mir::verify_baseline(linker.program(), function).unwrap();
            }
        }
        Err(errors) => assert!(errors.render(false).contains("fuzz.still")),
    }
});

/// What to put in place of a word `$`. Each tends to keep a program well typed while changing its shape.
const REWRITES: &[&str] = &[
    "nil",
    "()",
    "(return)",
    "(return $)",
    "(throw \"\")",
    "(break)",
    "(continue)",
    "(loop {})",
    "(exit(0))",
    "[$][0]",
    "[$; 1][0]",
    "[$, nil][0]!",
    "(|| $)()",
    "(|v| v)($)",
    "(nil ?? $)",
    "black_box($)",
    "({ $ })",
    "(if true { $ } else { return })",
    "(if $ == $ { $ } else { nil })!",
    "(match $ { v => v })",
    "(try { $ } catch e { throw e })",
    "(lock [0] { $ })",
    "({ var v = $; (|| { v = $; })(); v })",
    "({ println($); hash($); $ })",
    "spawn(|| $).join()",
    "$?",
    "$!",
    "[$]",
    "_",
];

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let changed = str::from_utf8(&data[..size]).ok().and_then(|text| rewrite(text, &mut random));
    match changed.filter(|text| text.len() <= max_size) {
        Some(text) => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        None => fuzzer_mutate(data, size, max_size),
    }
});

/// `None` leaves the change to libFuzzer.
fn rewrite(text: &str, random: &mut fastrand::Rng) -> Option<String> {
    let words: Vec<_> =
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    let lines: Vec<_> = text.lines().collect();
    let (word, line) = (*random.choice(&words)?, *random.choice(&lines)?);
    let (old, new) = match random.u8(..8) {
        0..=3 => (word, random.choice(REWRITES)?.replace('$', word)),
        4 => (word, random.choice(&words)?.to_string()),
        5 => (line, format!("{line}\n{}", random.choice(&lines)?)),
        6 => (line, String::new()),
        _ => return None,
    };
    let start = old.as_ptr().addr() - text.as_ptr().addr();
    Some([&text[..start], &new, &text[start + old.len()..]].concat())
}
