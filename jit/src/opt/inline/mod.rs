//! Chooses the calls to inline.
//!
//! Top down, the most promising call first, until the function's allowance is spent. Inlining bottom up would spend
//! it inside callees, before knowing which of them sit in a loop. A call that may run only once gets only what is no
//! larger than the call, since compiling costs more than it could save.

mod census;
mod splice;
mod template;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use index_vec::IndexVec;
use rustc_hash::FxHashSet;
use stillpoint_lang::mir::{Block, FuncId, Function, InlineHint, Inst, Op, Origin, Value};

pub use self::census::Census;
pub use self::template::Template;
use super::Optimizer;
use super::defs::Defs;

/// No larger than a call.
const TINY: usize = 12;
/// The largest callee in a function that repeats, and in a loop. A reason to expect folding doubles each.
const IN_REPEATED_CODE: usize = 50;
const IN_LOOP: usize = 140;
/// How much code one function may take in.
const FUNCTION_GROWTH: usize = 900;
/// How much code a recursive function may take in by unrolling itself, and how many levels.
const RECURSION_SIZE: usize = 160;
const RECURSION_LEVELS: usize = 2;
/// Frame states grow with the depth.
const MAX_DEPTH: usize = 12;
/// How many closures a call is tested for.
const MAX_GUARDS: usize = 2;

/// What one function may still take in, over all rounds.
pub struct Allowance {
    /// For calls that the cost model chooses.
    chosen: usize,
    /// For tiny and `@inline` callees, which otherwise could double the code at each level.
    assumed: usize,
    recursion: usize,
    /// The calls that are left behind an early exit, which stay calls.
    settled: FxHashSet<(Origin, FuncId)>,
}

impl Allowance {
    pub fn new(size: usize) -> Self {
        Self {
            chosen: FUNCTION_GROWTH,
            assumed: 2000 + 4 * size,
            recursion: RECURSION_SIZE,
            settled: FxHashSet::default(),
        }
    }
}

/// One round. With `guess_closures`, a closure call that few functions fit is tested for those.
pub fn run(
    optimizer: &Optimizer,
    function: &mut Function,
    allowance: &mut Allowance,
    repeats: bool,
    guess_closures: bool,
) -> bool {
    let is_call = |inst: &Inst| matches!(inst.op, Op::Call { .. } | Op::CallClosure { .. });
    if !function.blocks.iter().flat_map(|data| data.all_insts()).any(is_call) {
        return false;
    }
    for block in function.blocks.indices() {
        splice::split(&optimizer.program, function, block, None);
    }
    let (depths, defs) = (template::depths(function), Defs::new(function));
    let mut inliner = Inliner { optimizer, function, allowance, repeats, depths, defs, queue: BinaryHeap::new() };
    let mut changed = false;
    for block in inliner.function.blocks.indices() {
        inliner.consider(block);
    }
    while let Some((_, Reverse(block))) = inliner.queue.pop() {
        changed |= match splice::call_at(inliner.function, block).map(|call| &call.op) {
            Some(&Op::Call { callee, .. }) => inliner.try_inline(block, callee),
            _ => guess_closures && inliner.try_guard(block),
        };
    }
    changed
}

struct Inliner<'a> {
    optimizer: &'a Optimizer,
    function: &'a mut Function,
    allowance: &'a mut Allowance,
    repeats: bool,
    /// Each block's loop depth.
    depths: IndexVec<Block, u32>,
    /// As the round began.
    defs: Defs,
    /// Blocks that end in a call, by promise and then oldest first, which unrolls recursion level by level.
    queue: BinaryHeap<(u64, Reverse<Block>)>,
}

impl<'a> Inliner<'a> {
    fn consider(&mut self, block: Block) {
        let Some(call) = splice::call_at(self.function, block) else { return };
        let size = match call.op {
            Op::Call { callee, .. } => self.optimizer.template(callee).size,
            _ => IN_REPEATED_CODE,
        };
        let weight = if self.function.blocks[block].cold { 0 } else { 1024 << (3 * self.depths[block].min(8)) };
        self.queue.push((weight / (size as u64 + 1), Reverse(block)));
    }

    fn is_hot(&self, block: Block) -> bool {
        !self.function.blocks[block].cold && (self.repeats || self.depths[block] > 0)
    }

    fn try_inline(&mut self, block: Block, callee: FuncId) -> bool {
        let Some(template) = self.choose(block, callee) else { return false };
        let mut made = Vec::new();
        splice::inline(&self.optimizer.program, self.function, block, &template.function, |new, source| {
            made.push((new, source))
        });
        self.depths.resize(self.function.blocks.len(), self.depths[block]);
        made.iter().for_each(|&(new, source)| self.depths[new] += template.depths[source]);
        made.iter().for_each(|&(new, _)| self.consider(new));
        true
    }

    /// Picks all of the callee, its early exit or nothing, and pays for it.
    fn choose(&mut self, block: Block, callee: FuncId) -> Option<&'a Template> {
        let call = splice::call_at(self.function, block)?;
        let template = self.optimizer.template(callee);
        let hint = template.function.hint;
        let frames = || self.function.frames_at(call.origin);
        if hint == InlineHint::Never
            || frames().count() > MAX_DEPTH
            || self.allowance.settled.contains(&(call.origin, callee))
        {
            return None;
        }
        // One closure's code inside itself is no recursion, where each level is another object that is made here.
        let is_new_closure =
            matches!(&call.op, Op::Call { args, .. } if args.first().is_some_and(|&arg| self.is_new_closure(arg)));
        let levels = if is_new_closure { 0 } else { frames().filter(|&(id, _)| id == callee).count() };
        let limit = self.limit(block, call, template);
        let is_hot = self.is_hot(block);
        let Allowance { chosen, assumed, recursion, settled } = self.allowance;
        let pay = |purse: &mut usize, size: usize| purse.checked_sub(size).map(|left| *purse = left).is_some();
        let size = template.size;
        let whole = match levels {
            0 if size <= TINY || hint == InlineHint::Always && !self.function.blocks[block].cold => pay(assumed, size),
            0 if !template.calls_itself => size <= limit && pay(chosen, size),
            0 => false,
            _ => is_hot && levels <= RECURSION_LEVELS && !template.has_loops && pay(recursion, size),
        };
        if whole {
            return Some(template);
        }
        let exit = self.optimizer.early_exit(callee).filter(|_| is_hot && (levels > 0 || self.depths[block] > 0))?;
        (pay(chosen, exit.size) && settled.insert((call.origin, callee))).then_some(exit)
    }

    fn is_new_closure(&self, value: Value) -> bool {
        matches!(self.defs.op(value), Some(&Op::New { layout, .. }) if self.optimizer.program.layouts[layout].function.is_some())
    }

    /// The largest callee that is worth inlining here.
    fn limit(&self, block: Block, call: &Inst, template: &Template) -> usize {
        let (mut passes_object, mut passes_closure) = (false, false);
        call.op.for_each_operand(|&arg| {
            let layout = self.defs.layout(&self.optimizer.program, arg);
            passes_object |= matches!(self.defs.op(arg), Some(Op::New { .. }));
            passes_closure |= layout.is_some_and(|layout| self.optimizer.program.layouts[layout].function.is_some());
        });
        let census = &self.optimizer.census;
        if passes_closure && template.calls_closure && template.has_loops && !self.function.blocks[block].cold {
            return 2 * IN_LOOP;
        }
        let base = match (self.is_hot(block), self.depths[block], template.has_loops) {
            (false, ..) | (true, 0, true) => return 0,
            (true, 0, false) | (true, _, true) => IN_REPEATED_CODE,
            (true, _, false) => IN_LOOP,
        };
        let base = if census.is_called_once(template.function.id) { 2 * base } else { base };
        if passes_object || passes_closure || template.allocates { 2 * base } else { base }
    }

    fn try_guard(&mut self, block: Block) -> bool {
        let Some(call @ Inst { op: Op::CallClosure { args }, .. }) = splice::call_at(self.function, block) else {
            return false;
        };
        let signature = (census::types(self.function, args), census::types(self.function, &call.results));
        let targets = self.optimizer.census.closures(&signature);
        if !self.is_hot(block) || !(1..=MAX_GUARDS).contains(&targets.len()) {
            return false;
        }
        let direct = splice::guard_closure(&self.optimizer.program, self.function, block, targets);
        self.depths.resize(self.function.blocks.len(), self.depths[block]);
        direct.into_iter().for_each(|block| self.consider(block));
        true
    }
}
