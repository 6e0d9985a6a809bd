//! When a function is worth compiling.
//!
//! A short script is compiled whole before it starts, which gives the best code. In a long one most functions run only
//! a few times, and interpreting those is quicker than compiling them, so each waits until it has shown itself hot.
//! So does a script that is only a `main` without a loop, as a one-liner often is.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use stillpoint_interp::TRIPS_BETWEEN_REPORTS;
use stillpoint_lang::mir::{Author, FuncId, Function, Op, PollKind};

use crate::config::{Config, Stress, Tier};
use crate::script::Script;

/// A program with more baseline values than this takes over about 20 ms to compile.
const MOST_VALUES_COMPILED_AT_ONCE: usize = 2500;
/// Compiling an instruction costs about as much as interpreting it this often.
const HOT: u32 = 1000;

enum Policy {
    Always,
    Never,
    /// For each function, its interpreted calls and loop trips. Racing updates may lose some.
    WhenHot(Box<[AtomicU32]>),
}

pub struct Tiering {
    policy: Policy,
    /// The functions that could not be compiled, and so stay interpreted.
    refused: Box<[AtomicBool]>,
}

fn runs_each_line_once(script: &Script) -> bool {
    let is_straight_main = |function: &Function| {
        let mut insts = function.blocks.iter().flat_map(|block| block.all_insts());
        Some(function.id) == script.loaded.main
            && !insts.any(|inst| matches!(inst.op, Op::Poll(PollKind::BackEdge | PollKind::Counted)))
    };
    script.program().functions.iter().all(|function| function.author != Author::Script || is_straight_main(function))
}

impl Tiering {
    pub fn new(config: &Config, script: &Script) -> Self {
        let program = script.program();
        let is_long = program.functions.iter().map(|it| it.values.len()).sum::<usize>() > MOST_VALUES_COMPILED_AT_ONCE;
        // Whoever watches the engine has asked to see the compiler at work.
        let is_trivial = config.observer.is_none() && runs_each_line_once(script);
        let policy = match config.tier {
            Tier::Interp => Policy::Never,
            // Stress is there to test stack maps.
            Tier::Auto if config.gc_stress == Stress::Off && (is_long || is_trivial) => {
                Policy::WhenHot(program.functions.iter().map(|_| AtomicU32::new(0)).collect())
            }
            Tier::Auto | Tier::Jit => Policy::Always,
        };
        Self { policy, refused: program.functions.iter().map(|_| AtomicBool::new(false)).collect() }
    }

    /// Notes that compiling `function` has failed, so that it is not tried again.
    pub fn refuse(&self, function: FuncId) {
        self.refused[function.index()].store(true, Relaxed);
    }

    fn may_compile(&self, function: FuncId) -> bool {
        !matches!(self.policy, Policy::Never) && !self.refused[function.index()].load(Relaxed)
    }

    pub fn compiles_everything(&self) -> bool {
        matches!(self.policy, Policy::Always)
    }

    /// Counts a call of a function that has no code, and says whether to compile it first.
    pub fn compiles_call(&self, function: FuncId) -> bool {
        self.warm(function, 1).is_none_or(|heat| heat >= HOT) && self.may_compile(function)
    }

    /// Counts the trips since the interpreter's last report, and says whether to compile the rest of that call.
    pub fn compiles_loop(&self, function: FuncId, trips_in_call: u32) -> bool {
        self.warm(function, TRIPS_BETWEEN_REPORTS);
        trips_in_call >= HOT && self.may_compile(function)
    }

    fn warm(&self, function: FuncId, by: u32) -> Option<u32> {
        let Policy::WhenHot(heat) = &self.policy else { return None };
        let warmer = heat[function.index()].load(Relaxed).saturating_add(by);
        heat[function.index()].store(warmer, Relaxed);
        Some(warmer)
    }
}
