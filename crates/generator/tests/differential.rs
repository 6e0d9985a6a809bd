//! A quick batch of generated programs, and proof that such a batch finds bugs.

use stillpoint_generator::{Failure, Fault, Judge, Verdict, generate};

fn judge(fault: Option<Fault>) -> Judge {
    Judge::new(env!("CARGO_BIN_EXE_stillpoint-generator"), fault)
}

fn first_failure(judge: &mut Judge, seeds: u64) -> Option<Failure> {
    (0..seeds).find_map(|seed| judge.try_seed(seed).unwrap())
}

#[test]
fn the_tiers_agree() {
    let mut judge = judge(None);
    if let Some(failure) = first_failure(&mut judge, 100) {
        panic!("{}", judge.shrink(failure));
    }
}

#[test]
fn a_planted_miscompile_is_found_and_shrunk() {
    let mut judge = judge(Some(Fault::Miscompile));
    let failure = first_failure(&mut judge, 300).expect("some program shows it");
    assert_eq!(failure.verdict, Verdict::Differed, "{failure}");
    let lines = |failure: &Failure| failure.program.source().lines().count();
    let before = lines(&failure);
    let shrunk = judge.shrink(failure);
    assert!(2 * lines(&shrunk) < before, "{shrunk}");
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
