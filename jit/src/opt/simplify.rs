//! Global value numbering, with constant folding and the removal of branches whose outcome is known.
//!
//! One walk of the dominator tree in preorder. A table entry holds the block that it is true from, and counts only
//! where that block dominates; that spares undoing entries on the way back up. Constants move to the entry block,
//! which makes them invariant in every loop.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{
    Block, Compare, Const, Dominators, FlowGraph, Function, Inst, Op, PollKind, Program, Terminator, Ty, Unary, Value,
};

use super::cleanup::is_header;
use super::defs::{Defs, opposite};
use super::edit::{self, Aliases};
use super::effects::{Effect, effect};

pub fn run(program: &Program, function: &mut Function) {
    let flow = FlowGraph::new(function);
    let mut simplifier = Simplifier {
        program,
        defs: Defs::empty(function),
        aliases: Aliases::new(function),
        dominators: &Dominators::new(&flow),
        ways_in: index_vec![Ways::None; function.blocks.len()],
        function,
        block: Function::ENTRY,
        insts: Vec::new(),
        constants: FxHashMap::default(),
        constant_insts: Vec::new(),
        available: FxHashMap::default(),
        outcomes: FxHashMap::default(),
    };
    for &block in simplifier.dominators.preorder() {
        if block == Function::ENTRY || !matches!(simplifier.ways_in[block], Ways::None) {
            simplifier.visit(block, is_header(&flow, block));
        }
    }
    let Simplifier { aliases, constant_insts, .. } = simplifier;
    let entry = &mut function.blocks[Function::ENTRY].insts;
    let after_poll = usize::from(entry.first().is_some_and(|inst| inst.op == Op::Poll(PollKind::Entry)));
    entry.splice(after_poll..after_poll, constant_insts);
    aliases.apply(function);
}

/// The forward edges into a block that can still be taken.
#[derive(Clone, Copy)]
enum Ways {
    None,
    One(Block),
    Many,
}

pub struct Simplifier<'a> {
    pub program: &'a Program,
    pub function: &'a mut Function,
    pub defs: Defs,
    aliases: Aliases,
    dominators: &'a Dominators,
    ways_in: IndexVec<Block, Ways>,
    block: Block,
    /// What the current block has become so far.
    insts: Vec<Inst>,
    constants: FxHashMap<Const, Value>,
    constant_insts: Vec<Inst>,
    available: FxHashMap<Op, (Value, Block)>,
    outcomes: FxHashMap<Op, (bool, Block)>,
}

impl Simplifier<'_> {
    pub fn constant(&mut self, constant: Const) -> Value {
        *self.constants.entry(constant).or_insert_with(|| {
            let value = self.function.values.push(constant.ty());
            let origin = self.function.blocks[Function::ENTRY].origin;
            self.defs.record(value, Function::ENTRY, &Op::Const(constant));
            self.constant_insts.push(edit::inst(Op::Const(constant), value, origin));
            value
        })
    }

    /// Adds a pure operation, itself simplified, before the instruction that is being folded.
    pub fn emit(&mut self, op: Op, ty: Ty) -> Value {
        let result = self.function.values.push(ty);
        self.keep(edit::inst(op, result, self.function.blocks[self.block].origin));
        self.aliases.resolve(result)
    }

    /// What a condition is known to be here.
    pub fn outcome(&self, condition: Value) -> Option<bool> {
        if let Some(Const::Bool(known)) = self.defs.constant(condition) {
            return Some(known);
        }
        let (test, negated) = self.test(condition);
        let &(holds, from) = self.outcomes.get(&test)?;
        self.dominators.dominates(from, self.block).then_some(holds != negated)
    }

    /// One key for a condition and its opposite, and whether this is the opposite.
    fn test(&self, condition: Value) -> (Op, bool) {
        match self.defs.op(condition) {
            Some(&Op::Compare(op, a, b))
                if (op == Compare::Ne || op == Compare::Le && self.function.values[a] == Ty::Int)
                    && let Some((op, a, b)) = opposite(op, a, b) =>
            {
                (self.key(&Op::Compare(op, a, b)), true)
            }
            Some(op @ Op::Compare(..)) => (self.key(op), false),
            _ => (Op::Unary(Unary::Not, condition), true),
        }
    }

    /// Narrowing an operand changes no result. A select keeps it, as its result is only as narrow as its arms.
    fn key(&self, op: &Op) -> Op {
        let mut key = op.clone();
        if !matches!(op, Op::Select { .. }) {
            key.for_each_operand_mut(|value| *value = self.defs.root(*value));
        }
        key
    }

    fn visit(&mut self, block: Block, is_header: bool) {
        self.block = block;
        if let Ways::One(from) = self.ways_in[block] {
            self.learn_from_edge(from, is_header);
        }
        let insts = std::mem::take(&mut self.function.blocks[block].insts);
        self.insts.reserve(insts.len());
        for mut inst in insts {
            inst.op.for_each_operand_mut(|value| *value = self.aliases.resolve(*value));
            self.keep(inst);
        }
        let mut terminator = edit::take_terminator(&mut self.function.blocks[block]);
        terminator.for_each_operand_mut(|value| *value = self.aliases.resolve(*value));
        let terminator = self.fold_terminator(terminator);
        terminator.for_each_successor(|&next| {
            self.ways_in[next] = if matches!(self.ways_in[next], Ways::None) { Ways::One(block) } else { Ways::Many };
        });
        self.function.blocks[block].terminator = terminator;
        self.function.blocks[block].insts = std::mem::take(&mut self.insts);
    }

    fn learn_from_edge(&mut self, from: Block, is_header: bool) {
        if let Terminator::Branch { condition, ref then, .. } = self.function.blocks[from].terminator {
            let (test, negated) = self.test(condition);
            self.outcomes.insert(test, ((then.target == self.block) != negated, self.block));
        }
        if !is_header {
            let args = edit::args_to(self.function, from, self.block);
            for (&param, &arg) in self.function.blocks[self.block].params.iter().zip(args) {
                self.aliases.set(param, arg);
            }
        }
    }

    /// Adds the instruction to the block, unless its result exists already.
    fn keep(&mut self, mut inst: Inst) {
        if let Some(value) = self.fold(&mut inst.op) {
            return self.aliases.set(inst.results[0], value);
        }
        if let [result] = inst.results[..] {
            if effect(self.program, &inst.op) == Effect::Pure {
                let earlier = self.available.entry(self.key(&inst.op)).or_insert((result, self.block));
                if earlier.0 != result && self.dominators.dominates(earlier.1, self.block) {
                    return self.aliases.set(result, earlier.0);
                }
                *earlier = (result, self.block);
            }
            self.defs.record(result, self.block, &inst.op);
        }
        self.insts.push(inst);
    }

    fn fold_terminator(&mut self, mut terminator: Terminator) -> Terminator {
        match &mut terminator {
            Terminator::Branch { condition, then, otherwise } => {
                if let Some(&Op::Unary(Unary::Not, inner)) = self.defs.op(*condition) {
                    *condition = inner;
                    std::mem::swap(then, otherwise);
                }
                if let Some(holds) = self.outcome(*condition) {
                    return Terminator::Jump(if holds { then.clone() } else { otherwise.clone() });
                }
            }
            Terminator::Switch { value, cases, default } => {
                if let Some(known) = self.defs.int(*value) {
                    return edit::jump(cases.iter().find(|case| case.0 == known).map_or(*default, |case| case.1), []);
                }
            }
            Terminator::Try { inst, .. } => {
                self.fold_call(&mut inst.op);
                inst.results.iter().for_each(|&result| self.defs.record(result, self.block, &inst.op));
            }
            Terminator::Jump(_) | Terminator::Return(_) | Terminator::Unreachable => {}
        }
        terminator
    }
}
