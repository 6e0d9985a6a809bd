//! The order of the passes. Each runs a bounded number of times, and debug builds verify the function after each.

use std::time::Duration;

use stillpoint_lang::mir::{self, Function, Program};

use super::inline::{self, Allowance};
use super::loops::{self, chain, hoist, recurrences, rotate, steps, strips, unroll, version, widen};
use super::ranges::{self, Intervals};
use super::{
    CountedLoops, Optimized, Optimizer, barriers, cleanup, cost, escape, gaps, masks, memory, selects, simplify,
    threading,
};

/// Inlining shows which closure is called, which allows more inlining.
const INLINE_ROUNDS: usize = 10;
/// Each round threads one more join, or frees one more level of nested records.
const SCALAR_ROUNDS: usize = 3;
/// How much code the loop passes may copy in one function.
const LOOP_GROWTH: usize = 1200;

pub struct Pipeline<'a> {
    optimizer: &'a Optimizer,
    function: Function,
}

impl<'a> Pipeline<'a> {
    pub fn new(optimizer: &'a Optimizer, function: Function) -> Self {
        Self { optimizer, function }
    }

    /// The passes that a function gets once, whether it is then compiled or inlined.
    pub fn prepare(mut self) -> Function {
        if self.optimizer.options.level == 0 {
            self.tidy();
        } else {
            self.simplify();
            if self.pass("threading", threading::run) {
                self.simplify();
            }
        }
        self.function
    }

    /// The rest. `repeats` tells whether the function may run many times.
    pub fn finish(mut self, repeats: bool) -> Optimized {
        let options = self.optimizer.options;
        let optimizing = options.level > 0;
        if optimizing {
            self.inline(repeats);
        }
        let has_loops = loops::has_loops(&self.function);
        let mut growth = LOOP_GROWTH;
        let mut intervals = Intervals::default();
        if has_loops && optimizing {
            intervals = self.optimize_loops(repeats, &mut growth);
        } else if has_loops {
            self.pass("rotation", rotate::run);
            self.tidy();
        } else if optimizing && repeats {
            self.ranges(true);
            self.selects();
        }

        let unpolled =
            self.pass("strips", |program, function| strips::run(program, function, options.counted_loops, &intervals));
        let enforce = options.counted_loops != CountedLoops::Omit;
        let mut longest = self.pass("gaps", |program, function| gaps::run(program, function, &unpolled, enforce));
        if has_loops && optimizing {
            self.simplify();
            self.pass("widening", |program, function| widen::run(program, function, &intervals, &mut growth));
            self.hoist();
            self.pass("steps", |_, function| steps::run(function));
            self.tidy();
        } else if has_loops {
            self.tidy();
        }
        if optimizing {
            if self.pass("masks", |_, function| masks::run(function)) {
                self.tidy();
            }
            if has_loops {
                let added = self.pass("chaining", |program, function| chain::run(program, function, &mut growth));
                longest = longest.saturating_add(added);
                self.pass("clean-up", cleanup::run_keeping_polls);
            }
            self.pass("barriers", barriers::run);
        }
        cleanup::renumber_values(&mut self.function);
        let longest_gap = (longest < u64::MAX).then(|| Duration::from_nanos(longest / (cost::MICROSECOND / 1000)));
        Optimized { function: self.function, longest_gap }
    }

    fn inline(&mut self, repeats: bool) {
        let optimizer = self.optimizer;
        let mut allowance = Allowance::new(cost::size(&self.function));
        let mut inline = |this: &mut Self, guess_closures: bool| {
            let run = |_: &Program, function: &mut Function| {
                inline::run(optimizer, function, &mut allowance, repeats, guess_closures)
            };
            let inlined = optimizer.options.inline && this.pass("inlining", run);
            if inlined {
                this.simplify()
            } else {
                this.tidy()
            }
            inlined
        };
        inline(self, false);
        self.scalars();
        for _ in 1..INLINE_ROUNDS {
            // Which closure is called is guessed only once nothing more can be found out.
            if !(inline(self, false) || inline(self, true)) {
                break;
            }
            self.scalars();
        }
    }

    /// The passes that take values out of memory and out of joins.
    fn scalars(&mut self) {
        for _ in 0..SCALAR_ROUNDS {
            self.pass("load elimination", memory::run);
            self.simplify();
            let threaded = self.pass("threading", threading::run);
            if threaded {
                self.simplify();
            }
            if self.pass("escape analysis", escape::run) {
                self.simplify();
            } else if !threaded {
                break;
            }
        }
    }

    fn optimize_loops(&mut self, repeats: bool, growth: &mut usize) -> Intervals {
        self.hoist();
        self.ranges(false);
        self.pass("rotation", rotate::run);
        self.simplify();
        // The second time round, the loops that held the first ones are innermost.
        for _ in 0..2 {
            if !self.pass("unrolling", |_, function| unroll::run(function, repeats, growth)) {
                break;
            }
            self.simplify();
            self.scalars();
        }
        self.hoist();
        if self.pass("versioning", |program, function| version::run(program, function, growth)) {
            self.simplify();
            self.hoist();
        }
        self.pass("load elimination", memory::run);
        self.simplify();
        let intervals = self.ranges(true);
        self.selects();
        self.pass("recurrences", recurrences::run);
        self.tidy();
        intervals
    }

    fn hoist(&mut self) {
        self.pass("hoisting", hoist::run);
        self.simplify();
    }

    fn ranges(&mut self, last: bool) -> Intervals {
        let intervals = self.pass("ranges", |_, function| ranges::run(function, last));
        self.simplify();
        intervals
    }

    fn selects(&mut self) {
        // The second time round takes a choice inside a choice.
        for _ in 0..2 {
            if !self.pass("selects", |_, function| selects::run(function)) {
                break;
            }
            self.simplify();
        }
    }

    fn simplify(&mut self) {
        self.pass("simplification", simplify::run);
        self.tidy();
    }

    fn tidy(&mut self) {
        self.pass("clean-up", cleanup::run);
    }

    fn pass<R>(&mut self, name: &str, pass: impl FnOnce(&Program, &mut Function) -> R) -> R {
        let result = pass(&self.optimizer.program, &mut self.function);
        if cfg!(debug_assertions)
            && let Err(error) = mir::verify(&self.optimizer.program, &self.function)
        {
            panic!("after {name}: {error}");
        }
        result
    }
}
