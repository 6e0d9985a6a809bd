//! A quick batch of generated programs, and proof that such a batch finds bugs.

use stillpoint::{Config, Engine, SourceFile};
use stillpoint_generator::{Failure, Fault, Judge, Program, Verdict, generate};

fn judge(fault: Option<Fault>) -> Judge {
    Judge::new(env!("CARGO_BIN_EXE_stillpoint-generator"), fault)
}

fn first_failure(judge: &mut Judge, seeds: u64) -> Option<Failure> {
    (0..seeds).find_map(|seed| judge.try_seed(seed).unwrap())
}

#[test]
fn the_tiers_agree() {
    let mut judge = judge(None);
    if let Some(failure) = first_failure(&mut judge, 50) {
        panic!("{}", judge.shrink(failure));
    }
}

#[test]
fn a_planted_miscompile_is_found() {
    let failure = first_failure(&mut judge(Some(Fault::Miscompile)), 300).expect("some program shows it");
    assert_eq!(failure.verdict, Verdict::Differed, "{failure}");
}

#[test]
fn a_planted_missing_root_is_found() {
    let failure = first_failure(&mut judge(Some(Fault::MissingRoot)), 300).expect("some program shows it");
    assert!(matches!(failure.verdict, Verdict::Differed | Verdict::Crashed), "{failure}");
}

#[test]
fn a_seed_decides_its_program() {
    assert_eq!(generate(7), generate(7));
    assert_ne!(generate(7), generate(8));
}

#[test]
fn shrinking_keeps_the_symptom_and_little_else() {
    let has_symptom = |program: &Program| {
        let source = program.source();
        source.contains("while ") && Engine::check(SourceFile::new("shrunk.still", source), &Config::trusted()).is_ok()
    };
    let program = (0..).map(generate).find(has_symptom).unwrap();
    let shrunk = program.clone().shrink(has_symptom);
    assert!(has_symptom(&shrunk));
    assert!(4 * shrunk.source().len() < program.source().len(), "{}", shrunk.source());
}
