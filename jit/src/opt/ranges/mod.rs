//! Range analysis: decides comparisons, bounds checks among them, from the branches and the arithmetic before them.
//!
//! Loops go by induction. A variable that seems only to rise is assumed to stay at or above its start, and the
//! assumption is then proved on the edge back, where overflow would break it. If a proof fails, the walk is done again
//! without that assumption. Iterating intervals to a fixed point instead would lose the symbolic bounds, such as
//! `i < a.len()`, that checks need.

mod divide;
mod facts;
mod interval;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{Binary, Block, Const, Function, LoopId, Op, Terminator, Ty, Unary, Value};

pub use self::divide::reciprocal;
use self::facts::Facts;
use self::interval::Interval;
use super::defs::Defs;
use super::edit::{self, Aliases, Emitter};
use super::loops::Nest;
use super::loops::counter::{Counter, Test};

/// After this many failed walks, one is made that assumes nothing.
const MAX_ATTEMPTS: usize = 4;

/// Each value's interval where it is defined.
#[derive(Default)]
pub struct Intervals(IndexVec<Value, Interval>);

impl Intervals {
    /// The most trips that a loop can make. It may use values that were made after the analysis.
    pub fn max_trips(&self, defs: &Defs, counter: &Counter) -> Option<u64> {
        let bounds = |value: Value| {
            let interval = self.0.get(value).unwrap_or(&Interval::FULL);
            defs.int(value).map_or((interval.low, interval.high), |int| (int, int))
        };
        counter.max_trips(bounds(counter.start), bounds(counter.bound))
    }
}

/// What an instruction's result can be had from more cheaply.
enum Rewrite {
    Constant(Const),
    Same(Value),
    DivideUnsigned { op: Binary, dividend: Value, greatest: i64, divisor: i64 },
}

/// Which way a header's parameter seems to move.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trend {
    Rises,
    Falls,
}

/// Division is rewritten only in the `last` run, since its expansion hides the range of a remainder.
pub fn run(function: &mut Function, last: bool) -> Intervals {
    let nest = Nest::new(function);
    let defs = Defs::new(function);
    let mut trends = guess_trends(function, &nest, &defs);
    let mut attempts = 0;
    let Walk { intervals, rewrites, branches, .. } = loop {
        let walk = Walk::run(function, &nest, &defs, &trends);
        if walk.refuted.is_empty() {
            break walk;
        }
        attempts += 1;
        for param in { walk }.refuted {
            trends.remove(&param);
        }
        if attempts == MAX_ATTEMPTS {
            trends.clear();
        }
    };

    for (block, holds) in branches {
        if let Terminator::Branch { then, otherwise, .. } = edit::take_terminator(&mut function.blocks[block]) {
            function.blocks[block].terminator = Terminator::Jump(if holds { then } else { otherwise });
        }
    }
    let mut aliases = Aliases::new(function);
    for &block in nest.flow.order() {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let mut emitter = Emitter { function, block };
            let value = match inst.results.first().and_then(|result| rewrites.get(result)) {
                Some(&Rewrite::Constant(constant)) => emitter.constant(constant),
                Some(&Rewrite::Same(value)) => value,
                Some(&Rewrite::DivideUnsigned { op, dividend, greatest, divisor }) if last => {
                    divide::emit(&mut emitter, op, dividend, greatest, divisor)
                }
                _ => {
                    function.blocks[block].insts.push(inst);
                    continue;
                }
            };
            aliases.set(inst.results[0], value);
        }
    }
    aliases.apply(function);
    Intervals(intervals)
}

/// Finds the parameters that come round again with something added or taken away.
fn guess_trends(function: &Function, nest: &Nest, defs: &Defs) -> FxHashMap<Value, Trend> {
    let mut trends = FxHashMap::default();
    for id in nest.loops.ids() {
        let nexts = edit::args_to(function, nest.latch(id), nest.header(id));
        for (&param, &next) in function.blocks[nest.header(id)].params.iter().zip(nexts) {
            if function.values[param] != Ty::Int {
                continue;
            }
            let step = |value: Value| match *defs.op(value)? {
                Op::Binary(Binary::Add, a, b) if a == param => {
                    Some(if defs.int(b)? < 0 { Trend::Falls } else { Trend::Rises })
                }
                _ => None,
            };
            trends.extend(step(next).map(|trend| (param, trend)));
        }
    }
    trends
}

struct Walk<'a> {
    function: &'a Function,
    nest: &'a Nest,
    defs: &'a Defs,
    facts: Facts,
    /// For a parameter, until its block is reached, the hull of the arguments so far.
    intervals: IndexVec<Value, Interval>,
    rewrites: FxHashMap<Value, Rewrite>,
    branches: Vec<(Block, bool)>,
    refuted: Vec<Value>,
}

impl<'a> Walk<'a> {
    fn run(function: &'a Function, nest: &'a Nest, defs: &'a Defs, trends: &FxHashMap<Value, Trend>) -> Self {
        let nothing = Interval::new(i64::MAX, i64::MIN);
        let mut walk = Self {
            function,
            nest,
            defs,
            facts: Facts::new(function.values.len()),
            intervals: index_vec![Interval::FULL; function.values.len()],
            rewrites: FxHashMap::default(),
            branches: Vec::new(),
            refuted: Vec::new(),
        };
        for data in &function.blocks.raw[1..] {
            data.params.iter().for_each(|&param| walk.intervals[param] = nothing);
        }
        let mut marks = Vec::new();
        for &block in nest.dominators.preorder() {
            if let Some(&mark) = marks.get(nest.dominators.depth(block) as usize) {
                walk.facts.rewind(mark);
            }
            marks.truncate(nest.dominators.depth(block) as usize);
            marks.push(walk.facts.mark());
            walk.enter(block, trends);
            walk.insts(block);
            walk.leave(block, trends);
        }
        walk
    }

    fn assume(&mut self, condition: Value, holds: bool) {
        if let Some((op, a, b)) = self.defs.relation(self.function, condition, holds) {
            self.facts.assume(op, a, b);
        }
    }

    fn enter(&mut self, block: Block, trends: &FxHashMap<Value, Trend>) {
        if let &[from] = self.nest.flow.predecessors(block)
            && let Terminator::Branch { condition, then, .. } = &self.function.blocks[from].terminator
        {
            self.assume(*condition, then.target == block);
        }
        let params = &self.function.blocks[block].params;
        match self.nest.loops.headed_by(block) {
            Some(id) => self.enter_loop(id, trends),
            None => params.iter().for_each(|&param| self.facts.narrow(param, self.intervals[param])),
        }
        params.iter().for_each(|&param| self.intervals[param] = self.facts.interval(param));
    }

    fn enter_loop(&mut self, id: LoopId, trends: &FxHashMap<Value, Trend>) {
        let header = self.nest.header(id);
        // In a rotated loop the latch's test holds on each trip, if it holds of the start.
        if let Some(counter) = Counter::find(self.function, self.nest, self.defs, id) {
            let slack = -i64::from(counter.test == Test::Before);
            let (low, high) = counter.ordered(counter.start, counter.bound);
            if self.facts.is_at_most(low, high, slack) {
                let (low, high) = counter.ordered(counter.current, counter.bound);
                self.facts.assume_at_most(low, high, slack);
            }
        }
        let starts = edit::args_to(self.function, self.nest.preheader(id), header);
        for (&param, &start) in self.function.blocks[header].params.iter().zip(starts) {
            match trends.get(&param) {
                Some(Trend::Rises) => self.facts.assume_at_most(start, param, 0),
                Some(Trend::Falls) => self.facts.assume_at_most(param, start, 0),
                None => {}
            }
        }
    }

    fn insts(&mut self, block: Block) {
        for inst in &self.function.blocks[block].insts {
            let [result] = inst.results[..] else { continue };
            if self.function.values[result] == Ty::Int {
                self.facts.define(result, &inst.op);
                self.intervals[result] = self.facts.interval(result);
            } else if let Op::NewArray { length, .. } = inst.op {
                self.facts.narrow(length, Interval::LENGTH);
            }
            self.rewrites.extend(self.rewrite(&inst.op).map(|rewrite| (result, rewrite)));
        }
    }

    fn rewrite(&self, op: &Op) -> Option<Rewrite> {
        let facts = &self.facts;
        let is_natural = |value: Value| facts.interval(value).low >= 0;
        match *op {
            Op::Compare(op, a, b) if self.function.values[a] == Ty::Int => {
                facts.decide(op, a, b).map(|holds| Rewrite::Constant(Const::Bool(holds)))
            }
            Op::Unary(Unary::Abs, a) if is_natural(a) => Some(Rewrite::Same(a)),
            Op::Binary(op @ (Binary::Min | Binary::Max), a, b) => {
                let a_is_less =
                    facts.is_at_most(a, b, 0).then_some(true).or(facts.is_at_most(b, a, 0).then_some(false))?;
                Some(Rewrite::Same(if a_is_less == (op == Binary::Min) { a } else { b }))
            }
            Op::Binary(Binary::Rem, a, b) if is_natural(a) && facts.is_at_most(a, b, -1) => Some(Rewrite::Same(a)),
            Op::Binary(op @ (Binary::Div | Binary::Rem), a, b) if is_natural(a) => {
                let divisor = self.defs.int(b).filter(|&divisor| divisor > 1)?;
                Some(Rewrite::DivideUnsigned { op, dividend: a, greatest: facts.interval(a).high, divisor })
            }
            _ => None,
        }
    }

    fn leave(&mut self, block: Block, trends: &FxHashMap<Value, Trend>) {
        let terminator = &self.function.blocks[block].terminator;
        // The comparison may be an earlier one, made where less was known.
        if let Terminator::Branch { condition, .. } = *terminator
            && let Some((op, a, b)) = self.defs.relation(self.function, condition, true)
            && self.defs.block(condition) != block
        {
            self.branches.extend(self.facts.decide(op, a, b).map(|holds| (block, holds)));
        }
        for (index, edge) in terminator.edges().enumerate().filter(|(_, edge)| !edge.args.is_empty()) {
            let mark = self.facts.mark();
            if let Terminator::Branch { condition, .. } = *terminator {
                self.assume(condition, index == 0);
            }
            let is_back = self.nest.flow.is_back_edge(block, edge.target);
            for (&param, &arg) in self.function.blocks[edge.target].params.iter().zip(&edge.args) {
                if !is_back {
                    self.intervals[param] = self.intervals[param].union(self.facts.interval(arg));
                } else if let Some(&trend) = trends.get(&param) {
                    // The step may have been worked out before the test that keeps it from wrapping.
                    self.defs.op(arg).into_iter().for_each(|op| self.facts.define(arg, op));
                    let (low, high) = if trend == Trend::Rises { (param, arg) } else { (arg, param) };
                    if !self.facts.is_at_most(low, high, 0) {
                        self.refuted.push(param);
                    }
                }
            }
            self.facts.rewind(mark);
        }
    }
}
