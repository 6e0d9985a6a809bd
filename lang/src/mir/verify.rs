//! Checks that a function is well formed: SSA, types, edges and a reducible flow graph.
//!
//! It cannot check that an unchecked access is behind its test; comparing the tiers does that.

use index_vec::{IndexVec, index_vec};

use super::{
    Atomic, Binary, Block, Compare, Dominators, Edge, Element, Fault, FlowGraph, Function, Inst, Op, PollKind, Program,
    Terminator, Ty, Unary, Value,
};

/// A broken rule, with the function's text.
#[derive(thiserror::Error, Debug)]
#[error("invalid MIR in {block}: {problem}\n{listing}")]
pub struct VerifyError {
    pub block: Block,
    pub problem: String,
    listing: String,
}

/// Checks the reachable blocks of any function.
pub fn verify(program: &Program, function: &Function) -> Result<(), VerifyError> {
    let verifier = Verifier::new(program, function);
    verifier.each_block(verifier.flow.order().iter().copied(), Verifier::block)
}

/// Checks a function as the front end must make it.
pub fn verify_baseline(program: &Program, function: &Function) -> Result<(), VerifyError> {
    let verifier = Verifier::new(program, function);
    verifier.each_block(function.blocks.indices(), Verifier::baseline_block)
}

type Check = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($problem:tt)*) => {
        if !$holds {
            return Err(format!($($problem)*));
        }
    };
}

struct Verifier<'a> {
    program: &'a Program,
    function: &'a Function,
    flow: FlowGraph,
    dominators: Dominators,
    /// Each value's block, and how many of its instructions come before the value exists.
    definitions: IndexVec<Value, Option<(Block, usize)>>,
}

impl<'a> Verifier<'a> {
    fn new(program: &'a Program, function: &'a Function) -> Self {
        let flow = FlowGraph::new(function);
        let mut definitions = index_vec![None; function.values.len()];
        for &block in flow.order() {
            for (value, place) in Self::defined_by(function, block) {
                definitions[value] = Some(place);
            }
        }
        Self { program, function, dominators: Dominators::new(&flow), flow, definitions }
    }

    fn defined_by(function: &Function, block: Block) -> impl Iterator<Item = (Value, (Block, usize))> {
        let data = &function.blocks[block];
        let results = data.all_insts().enumerate().flat_map(move |(index, inst)| {
            let place = match data.terminator {
                Terminator::Try { ok, .. } if index == data.insts.len() => (ok, 0),
                _ => (block, index + 1),
            };
            inst.results.iter().map(move |&value| (value, place))
        });
        data.params.iter().map(move |&value| (value, (block, 0))).chain(results)
    }

    fn each_block(
        &self,
        mut blocks: impl Iterator<Item = Block>,
        check: fn(&Self, Block) -> Check,
    ) -> Result<(), VerifyError> {
        blocks.try_for_each(|block| {
            let listing = || format!("{:#}", self.function.display(self.program));
            check(self, block).map_err(|problem| VerifyError { block, problem, listing: listing() })
        })
    }

    fn baseline_block(&self, block: Block) -> Check {
        require!(self.flow.is_reachable(block), "it is unreachable");
        let data = &self.function.blocks[block];
        let first = data.insts.first().map(|inst| &inst.op);
        if block == Function::ENTRY {
            require!(first == Some(&Op::Poll(PollKind::Entry)), "it does not start with the entry poll");
        } else if self.flow.predecessors(block).iter().any(|&from| self.flow.is_back_edge(from, block)) {
            let polls = matches!(first, Some(Op::Poll(PollKind::BackEdge | PollKind::Counted)));
            require!(polls, "it heads a loop but does not start with a poll");
        }
        require!(data.all_insts().all(|inst| inst.state.is_none()), "a baseline has no frame states");
        self.block(block)
    }

    fn block(&self, block: Block) -> Check {
        let data = &self.function.blocks[block];
        for (value, place) in Self::defined_by(self.function, block) {
            require!(self.definitions[value] == Some(place), "{value} is defined twice");
        }
        let mut undefined = None;
        let mut check_use = |value: Value, index: usize| match self.definitions[value] {
            Some((home, after)) if home == block && after <= index => {}
            Some((home, _)) if home != block && self.dominators.dominates(home, block) => {}
            _ => undefined = Some(value),
        };
        for (index, inst) in data.insts.iter().enumerate() {
            inst.for_each_operand(|&value| check_use(value, index));
        }
        data.terminator.for_each_operand(|&value| check_use(value, data.insts.len()));
        if let Some(value) = undefined {
            return Err(format!("{value} is used where its definition does not dominate"));
        }
        for inst in data.all_insts() {
            require!(self.is_well_typed(inst), "wrong types in `{}`", inst.display(self.program, self.function));
        }
        for (index, inst) in data.insts.iter().enumerate() {
            let ends = index + 1 == data.insts.len() && matches!(data.terminator, Terminator::Unreachable);
            require!(ends || !matches!(inst.op, Op::Throw(_) | Op::Deoptimize), "it goes on after leaving");
        }
        for next in data.terminator.successors() {
            require!(next != Function::ENTRY, "it jumps to the entry");
            let reducible = !self.flow.is_back_edge(block, next) || self.dominators.dominates(next, block);
            require!(reducible, "the loop through {next} has two entries");
        }
        self.terminator(&data.terminator)
    }

    fn have_types(&self, values: &[Value], types: impl IntoIterator<Item = Ty>) -> bool {
        values.iter().map(|&value| self.function.values[value]).eq(types)
    }

    fn terminator(&self, terminator: &Terminator) -> Check {
        let Function { blocks, values, results, .. } = self.function;
        for edge @ Edge { target, args } in terminator.edges() {
            let types = blocks[*target].params.iter().map(|&param| values[param]);
            require!(self.have_types(args, types), "the arguments of {edge} do not fit its parameters");
        }
        match terminator {
            Terminator::Branch { condition, .. } => require!(values[*condition] == Ty::Bool, "{condition} is no bool"),
            Terminator::Switch { value, cases, .. } => {
                require!(values[*value] == Ty::Int, "{value} is no int");
                let bare = terminator.successors().iter().all(|&target| blocks[target].params.is_empty());
                require!(bare, "a target of its switch has parameters");
                let distinct: rustc_hash::FxHashSet<i64> = cases.iter().map(|case| case.0).collect();
                require!(distinct.len() == cases.len(), "its switch repeats a case");
            }
            Terminator::Try { ok, catch, .. } => {
                let private = [ok, catch].iter().all(|&&target| self.flow.predecessors(target).len() == 1);
                require!(private, "a target of its try has another predecessor");
                require!(blocks[*ok].params.is_empty(), "{ok} has parameters");
                require!(self.have_types(&blocks[*catch].params, [Ty::Ref]), "{catch} does not take the error");
            }
            Terminator::Return(returned) => {
                require!(self.have_types(returned, results.iter().copied()), "it returns the wrong types");
            }
            Terminator::Jump(_) | Terminator::Unreachable => {}
        }
        Ok(())
    }

    fn is_well_typed(&self, inst: &Inst) -> bool {
        use Ty::{Bool, Float, Int, Ref};
        let program = self.program;
        let ty = |value: &Value| self.function.values[*value];
        let mut operands = Vec::new();
        inst.op.for_each_operand(|value| operands.push(ty(value)));
        let results: Vec<Ty> = inst.results.iter().map(ty).collect();
        let is = |takes: &[Ty], gives: &[Ty]| operands == takes && results == gives;
        let holds = |element: Element, ty: Ty| element.ty() == ty.lane() || (element, ty) == (Element::Bool, Int);
        let first_result = results.first().copied().unwrap_or(Int);
        match &inst.op {
            Op::Const(constant) => is(&[], &[constant.ty()]),
            Op::Unary(op, a) => match op {
                Unary::Neg | Unary::Abs => matches!(ty(a).lane(), Int | Float) && results == [ty(a)],
                Unary::Not => matches!(ty(a).lane(), Int | Bool) && results == [ty(a)],
                Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros | Unary::SwapBytes => is(&[Int], &[Int]),
                Unary::Sqrt | Unary::Floor | Unary::Ceil | Unary::Trunc => ty(a).lane() == Float && results == [ty(a)],
                Unary::IntToFloat => is(&[Int], &[Float]),
                Unary::FloatToInt | Unary::FloatBits => is(&[Float], &[Int]),
                Unary::BoolToInt => is(&[Bool], &[Int]),
            },
            Op::Binary(op, a, _) => {
                let (fits, second) = match op {
                    Binary::Add | Binary::Sub | Binary::Mul | Binary::Div => {
                        (matches!(ty(a).lane(), Int | Float), ty(a))
                    }
                    Binary::And | Binary::Or | Binary::Xor => (matches!(ty(a).lane(), Int | Bool), ty(a)),
                    Binary::Shl | Binary::Shr | Binary::ShrUnsigned => (ty(a).lane() == Int, Int),
                    Binary::MulHigh | Binary::Rem | Binary::Min | Binary::Max => (ty(a) == Int, Int),
                };
                fits && is(&[ty(a), second], &[ty(a)])
            }
            Op::Compare(op, a, _) => {
                let fits = match op {
                    Compare::Eq | Compare::Ne => true,
                    Compare::Lt | Compare::Le => matches!(ty(a), Int | Float),
                    Compare::Below => ty(a) == Int,
                };
                fits && is(&[ty(a), ty(a)], &[Bool])
            }
            Op::Select { then, .. } => is(&[Bool, ty(then), ty(then)], &[ty(then)]),
            Op::Splat(_) => is(&[Int], &[Ty::IntX2]) || is(&[Float], &[Ty::FloatX2]),
            Op::Pair(..) => is(&[Int, Int], &[Ty::IntX2]) || is(&[Float, Float], &[Ty::FloatX2]),
            Op::Lane(a, lane) => *lane < 2 && ty(a) != ty(a).lane() && results == [ty(a).lane()],
            Op::BlackBox(a) => results == [ty(a)],
            Op::Narrow(_) => is(&[Ref], &[Ref]),
            Op::LayoutOf(_) | Op::SyncWord(_) | Op::Length(_) => is(&[Ref], &[Int]),
            Op::New { layout, fields } => {
                self.have_types(fields, program.fields(*layout).iter().map(|field| field.ty)) && results == [Ref]
            }
            Op::NewArray { layout, .. } => program.element(*layout).is_some() && is(&[Int], &[Ref]),
            Op::Load { field, .. } => is(&[Ref], &[program.field(*field).ty]),
            Op::Store { field, .. } => program.field(*field).mutable && is(&[Ref, program.field(*field).ty], &[]),
            Op::Get { layout, .. } => {
                program.element(*layout).is_some_and(|element| holds(element, first_result))
                    && is(&[Ref, Int], &[first_result])
            }
            Op::Set { layout, value, .. } => {
                program.element(*layout).is_some_and(|element| holds(element, ty(value)))
                    && is(&[Ref, Int, ty(value)], &[])
            }
            Op::StringWord { .. } => is(&[Ref, Int], &[Int]),
            Op::Atomic { access: Atomic::Load, .. } => is(&[Ref], &[Int]),
            Op::Atomic { access: Atomic::Store(_), .. } => is(&[Ref, Int], &[]),
            Op::Atomic { access: Atomic::Add(_), .. } => is(&[Ref, Int], &[Int]),
            Op::Atomic { access: Atomic::CompareSwap { .. }, .. } => is(&[Ref, Int, Int], &[Bool]),
            Op::Call { callee, args } => {
                let callee = &program.functions[*callee];
                self.have_types(args, callee.params().iter().map(|&param| callee.values[param]))
                    && results == callee.results[..]
            }
            Op::CallClosure { .. } => operands.first() == Some(&Ref),
            Op::CallNative { native, .. } => is(&program.natives[*native].params, &program.natives[*native].results),
            Op::Lock(_) | Op::Throw(Fault::Message(_) | Fault::Error(_)) => is(&[Ref], &[]),
            Op::Throw(Fault::IndexOutOfBounds { .. }) => is(&[Int, Int], &[]),
            Op::Throw(Fault::NegativeLength(_)) => is(&[Int], &[]),
            Op::Throw(_) | Op::Unlock | Op::Poll(_) | Op::Deoptimize => is(&[], &[]),
        }
    }
}
