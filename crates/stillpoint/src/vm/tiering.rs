//! When a function is worth compiling.
//!
//! A short script is compiled whole before it starts, which gives the best code. In a long one most functions run only
//! a few times, and interpreting those is quicker than compiling them, so each waits until it has shown itself hot.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use stillpoint_interp::TRIPS_BETWEEN_REPORTS;
use stillpoint_lang::mir::{FuncId, Program};

use crate::config::{Config, Stress, Tier};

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

impl Tiering {
    pub fn new(config: &Config, program: &Program) -> Self {
        let values = || program.functions.iter().map(|function| function.values.len()).sum::<usize>();
        let policy = match config.tier {
            Tier::Interp => Policy::Never,
            // Stress is there to test stack maps.
            Tier::Auto if config.gc_stress == Stress::Off && values() > MOST_VALUES_COMPILED_AT_ONCE => {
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
