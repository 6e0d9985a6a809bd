//! The optimiser: baseline MIR in, faster MIR with frame states and settled polls out.
//!
//! Invariant: at each instruction with a state, memory and the state's values are what the baseline would have there,
//! so the interpreter can take over. Nothing is speculated: a test that fails leads to slower compiled code, never
//! to a deoptimisation, so no program can fall into the interpreter and stay. `docs/optimiser.md` lists the passes.

mod barriers;
mod cleanup;
mod cost;
mod dead;
mod defs;
mod edit;
mod effects;
mod escape;
mod fold;
mod gaps;
mod inline;
mod loops;
mod masks;
mod memory;
mod pipeline;
mod ranges;
mod selects;
mod simplify;
mod ssa;
mod states;
mod threading;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use index_vec::IndexVec;
use stillpoint_lang::mir::{Block, FuncId, Function, Program, Value};

pub(crate) use self::defs::Defs;
pub(crate) use self::effects::only_reads;
use self::inline::{Census, Template};
use self::pipeline::Pipeline;
pub(crate) use self::ranges::reciprocal;

/// How `for` loops poll.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CountedLoops {
    /// Between strips of about a microsecond.
    #[default]
    Strip,
    /// Never.
    Omit,
    /// On each trip, like other loops.
    Poll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// 0 only attaches frame states and applies the loop policy; 1 runs every pass.
    pub level: u8,
    /// Whether level 1 inlines.
    pub inline: bool,
    pub counted_loops: CountedLoops,
}

impl Default for Options {
    fn default() -> Self {
        Self { level: 1, inline: true, counted_loops: CountedLoops::default() }
    }
}

/// A function that is ready to be compiled.
pub struct Optimized {
    /// Its blocks are all reachable, and numbered in reverse postorder.
    pub function: Function,
    /// An estimate of the longest that it runs without a poll. `None` where [`CountedLoops::Omit`] leaves no bound.
    pub longest_gap: Option<Duration>,
}

/// Optimises the functions of one version of a program, on any number of threads.
pub struct Optimizer {
    program: Program,
    options: Options,
    census: Census,
    templates: IndexVec<FuncId, OnceLock<Template>>,
    early_exits: IndexVec<FuncId, OnceLock<Option<Template>>>,
}

impl Optimizer {
    pub fn new(program: &Program, options: Options) -> Self {
        Self {
            program: program.clone(),
            options,
            census: Census::new(program),
            templates: program.functions.iter().map(|_| OnceLock::new()).collect(),
            early_exits: program.functions.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn optimize(&self, id: FuncId) -> Optimized {
        Pipeline::new(self, self.template(id).function.clone()).finish(self.census.repeats(id))
    }

    /// Makes an entry at a loop's header, for on-stack replacement. `baseline` may be of an earlier version.
    ///
    /// The result's parameters are the listed baseline values, those that are live after the header's poll.
    pub fn optimize_loop(&self, baseline: &Arc<Function>, header: Block) -> (Optimized, Vec<Value>) {
        let mut function = states::attach(&self.program, baseline);
        let values = states::enter_at(&mut function, header);
        (Pipeline::new(self, Pipeline::new(self, function).prepare()).finish(false), values)
    }

    fn template(&self, id: FuncId) -> &Template {
        self.templates[id].get_or_init(|| {
            Template::new(Pipeline::new(self, states::attach(&self.program, &self.program.functions[id])).prepare())
        })
    }

    fn early_exit(&self, id: FuncId) -> Option<&Template> {
        self.early_exits[id].get_or_init(|| self.template(id).early_exit(&self.program)).as_ref()
    }
}
