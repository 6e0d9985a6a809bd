//! Builds one function in SSA form, from front to back.
//!
//! Whatever may not finish gives an `Option`, and `None` means that control has left: there is no current block until
//! a label is placed. So `?` skips dead code, and no unreachable block is ever made.

use std::rc::Rc;
use std::sync::Arc;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::layouts::Repr;
use super::load::{Load, empty_function};
use super::tidy::tidy;
use crate::Span;
use crate::mir::{
    Author, Binary, Block, BlockData, Compare, Const, Edge, Fault, FuncId, Function, Inst, Op, Origin, PollKind,
    Terminator, Ty, Unary, Value, Values, eval,
};
use crate::typed::{LocalId, Type};

/// The MIR values that make up one Still value.
pub(super) type Val = SmallVec<[Value; 2]>;

/// The variables whose values may differ between the paths that meet at a label.
pub(super) type Variables = Rc<[LocalId]>;

/// A place further on. Blocks that go there stay open until it is placed, so one with a single way in costs nothing.
#[derive(Default)]
pub(super) struct Label {
    variables: Variables,
    /// Each with the variables' values, then the value that it brings.
    arrivals: Vec<(Block, Values)>,
}

impl Label {
    pub fn new(variables: &Variables) -> Self {
        Self { variables: variables.clone(), arrivals: Vec::new() }
    }

    /// Another label for the same variables.
    pub fn sibling(&self) -> Self {
        Self::new(&self.variables)
    }
}

/// The start of a loop that is being built.
pub(super) struct Header {
    block: Block,
    variables: Variables,
    /// The values that go round the loop besides the variables.
    pub carried: Values,
}

/// A construct that matters to whatever leaves it.
pub(super) enum Scope {
    Loop {
        exit: Label,
        next: Label,
    },
    /// With the place that errors go to.
    Try(Label),
    Lock(Label),
    /// A loop over a map, and the function that must be told of its end.
    Entries(Value, FuncId),
}

struct Variable {
    value: Val,
    name: Option<Arc<str>>,
}

pub(super) struct Builder<'l, 'a> {
    pub load: &'l mut Load<'a>,
    pub function: Function,
    /// The source of what is emitted next.
    pub span: Span,
    pub scopes: Vec<Scope>,
    /// The values that are known to be closures of one function.
    pub closures: FxHashMap<Value, FuncId>,
    current: Block,
    variables: FxHashMap<LocalId, Variable>,
    constants: IndexVec<Value, Option<Const>>,
    last_origin: (Span, Origin),
}

impl<'l, 'a> Builder<'l, 'a> {
    pub fn new(load: &'l mut Load<'a>, id: FuncId, name: Arc<str>, author: Author, span: Span, result: &Type) -> Self {
        let pos = load.pos(span);
        let function = Function { results: Repr::of(result).registers(), ..empty_function(id, name, author, pos) };
        let mut builder = Self {
            load,
            function,
            span,
            scopes: Vec::new(),
            closures: FxHashMap::default(),
            current: Function::ENTRY,
            variables: FxHashMap::default(),
            constants: IndexVec::new(),
            last_origin: (span, Origin { pos, inlined: None }),
        };
        builder.new_block();
        builder.effect(Op::Poll(PollKind::Entry));
        builder
    }

    /// Adds a parameter to the function.
    pub fn parameter(&mut self, repr: Repr) -> Val {
        repr.registers().into_iter().map(|ty| self.block_parameter(Function::ENTRY, ty)).collect()
    }

    /// Returns `result`, if control gets that far.
    pub fn finish(mut self, result: Option<Val>) -> Function {
        if let Some(result) = result {
            self.terminate(Terminator::Return(result));
        }
        tidy(&mut self.function);
        self.function
    }

    fn origin(&mut self) -> Origin {
        if self.last_origin.0 != self.span {
            self.last_origin = (self.span, Origin { pos: self.load.pos(self.span), inlined: None });
        }
        self.last_origin.1
    }

    fn new_block(&mut self) -> Block {
        let (origin, terminator) = (self.origin(), Terminator::Unreachable);
        self.function.blocks.push(BlockData { params: Vec::new(), insts: Vec::new(), terminator, origin, cold: false })
    }

    fn new_value(&mut self, ty: Ty) -> Value {
        self.constants.push(None);
        self.function.values.push(ty)
    }

    fn block_parameter(&mut self, block: Block, ty: Ty) -> Value {
        let value = self.new_value(ty);
        self.function.blocks[block].params.push(value);
        value
    }

    pub fn terminate(&mut self, terminator: Terminator) {
        let origin = self.origin();
        let block = &mut self.function.blocks[self.current];
        (block.terminator, block.origin) = (terminator, origin);
    }

    pub fn mark_cold(&mut self) {
        self.function.blocks[self.current].cold = true;
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.function.values[value]
    }

    // Instructions

    /// Emits `op`, with a way to the nearest handler if it may throw.
    pub fn emit(&mut self, op: Op, results: &[Ty]) -> Val {
        let results: Val = results.iter().map(|&ty| self.new_value(ty)).collect();
        let inst = Inst { op, results: results.clone(), origin: self.origin(), state: None };
        let handles = |scope: &Scope| matches!(scope, Scope::Try(_) | Scope::Lock(_));
        let throws = inst.op.may_throw(&self.load.linker.program);
        let Some(depth) = throws.then(|| self.scopes.iter().rposition(handles)).flatten() else {
            self.function.blocks[self.current].insts.push(inst);
            return results;
        };
        let (ok, catch) = (self.new_block(), self.new_block());
        self.terminate(Terminator::Try { inst: Box::new(inst), ok, catch });
        self.current = catch;
        self.mark_cold();
        let error = self.block_parameter(catch, Ty::Ref);
        self.goto_scope(depth, &[error], |scope| match scope {
            Scope::Try(handler) | Scope::Lock(handler) => handler,
            _ => unreachable!("it was chosen for its handler"),
        });
        self.current = ok;
        results
    }

    pub fn value(&mut self, op: Op, ty: Ty) -> Value {
        self.emit(op, &[ty])[0]
    }

    pub fn effect(&mut self, op: Op) {
        self.emit(op, &[]);
    }

    pub fn throw<T>(&mut self, fault: Fault) -> Option<T> {
        self.mark_cold();
        self.effect(Op::Throw(fault));
        None
    }

    pub fn constant(&mut self, constant: Const) -> Value {
        let value = self.value(Op::Const(constant), constant.ty());
        self.constants[value] = Some(constant);
        value
    }

    pub fn int(&mut self, n: i64) -> Value {
        self.constant(Const::Int(n))
    }

    pub fn bool(&mut self, b: bool) -> Value {
        self.constant(Const::Bool(b))
    }

    pub fn constant_of_bits(&mut self, ty: Ty, bits: u64) -> Value {
        self.constant(match ty {
            Ty::Float => Const::Float(bits),
            Ty::Bool => Const::Bool(bits != 0),
            Ty::Ref => Const::Null,
            _ => Const::Int(bits as i64),
        })
    }

    pub fn known(&self, value: Value) -> Option<Const> {
        self.constants[value]
    }

    pub fn known_bits(&self, value: Value) -> Option<u64> {
        match self.known(value)? {
            Const::Int(n) => Some(n as u64),
            Const::Float(bits) => Some(bits),
            Const::Bool(b) => Some(b.into()),
            Const::Null => Some(0),
            Const::Static(_) => None,
        }
    }

    // Constants are folded here so that the paths that they rule out pull in no functions.

    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        let ty = match op {
            Unary::IntToFloat => Ty::Float,
            Unary::FloatToInt | Unary::BoolToInt | Unary::FloatBits => Ty::Int,
            _ => self.ty(a),
        };
        match self.known_bits(a) {
            Some(bits) => self.constant_of_bits(ty, eval::unary(op, self.ty(a), bits)),
            None => self.value(Op::Unary(op, a), ty),
        }
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        match self.known_bits(a).zip(self.known_bits(b)) {
            Some((a, b)) => self.constant_of_bits(ty, eval::binary(op, ty, a, b)),
            None => self.value(Op::Binary(op, a, b), ty),
        }
    }

    pub fn add(&mut self, a: Value, amount: i64) -> Value {
        let amount = self.int(amount);
        self.binary(Binary::Add, a, amount)
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        match self.known_bits(a).zip(self.known_bits(b)) {
            Some((x, y)) => self.bool(eval::compare(op, self.ty(a), x, y)),
            None => self.value(Op::Compare(op, a, b), Ty::Bool),
        }
    }

    /// Compares with an `Int` constant, or with null if `bits` is 0.
    pub fn compare_with(&mut self, op: Compare, a: Value, bits: i64) -> Value {
        let b = self.constant_of_bits(self.ty(a), bits as u64);
        self.compare(op, a, b)
    }

    // Variables

    pub fn declare(&mut self, local: LocalId, name: &str, value: Val) {
        let is_named = !name.is_empty() && value.iter().any(|&part| self.ty(part) == Ty::Ref);
        self.variables.insert(local, Variable { value: Val::new(), name: is_named.then(|| name.into()) });
        self.assign(local, value);
    }

    pub fn assign(&mut self, local: LocalId, value: Val) {
        let variable = self.variables.get_mut(&local).expect("a variable is declared before it is assigned");
        if let Some((name, &reference)) = variable.name.as_ref().zip(value.last()) {
            self.function.names.entry(reference).or_insert_with(|| name.clone());
        }
        variable.value = value;
    }

    pub fn variable(&self, local: LocalId) -> Val {
        self.variables[&local].value.clone()
    }

    pub fn is_declared(&self, local: LocalId) -> bool {
        self.variables.contains_key(&local)
    }

    fn capture(&self, variables: &[LocalId], extra: &[Value]) -> Values {
        variables.iter().flat_map(|local| &self.variables[local].value).chain(extra).copied().collect()
    }

    /// Undoes `capture`, and gives the extra values.
    fn restore<'v>(&mut self, variables: &[LocalId], mut values: &'v [Value]) -> &'v [Value] {
        for &local in variables {
            let own;
            (own, values) = values.split_at(self.variables[&local].value.len());
            self.assign(local, own.into());
        }
        values
    }

    // Control flow

    /// Leaves the current block for `label`, bringing `value`.
    pub fn goto(&mut self, label: &mut Label, value: &[Value]) {
        self.function.blocks[self.current].origin = self.origin();
        label.arrivals.push((self.current, self.capture(&label.variables, value)));
    }

    /// Goes to a label of the scope at `depth`.
    pub fn goto_scope(&mut self, depth: usize, value: &[Value], choose: impl FnOnce(&mut Scope) -> &mut Label) {
        let mut scopes = std::mem::take(&mut self.scopes);
        self.goto(choose(&mut scopes[depth]), value);
        self.scopes = scopes;
    }

    /// Goes to `label` with the outcome of some code, if that finished.
    pub fn arrive(&mut self, label: &mut Label, outcome: Option<Val>) {
        if let Some(value) = outcome {
            self.goto(label, &value);
        }
    }

    /// Goes on from `label`, with the value that was brought there.
    pub fn place(&mut self, label: Label) -> Option<Val> {
        let Label { variables, arrivals } = label;
        let (block, mut merged) = arrivals.first()?.clone();
        self.current = block;
        if arrivals.len() > 1 {
            self.current = self.new_block();
            let mut differs: SmallVec<[bool; 16]> = smallvec![false; merged.len()];
            for (index, value) in merged.iter_mut().enumerate() {
                differs[index] = arrivals.iter().any(|(_, values)| values[index] != *value);
                if differs[index] {
                    *value = self.block_parameter(self.current, self.ty(*value));
                }
            }
            for (from, values) in arrivals {
                let args =
                    values.into_iter().zip(&differs).filter_map(|(value, &kept)| kept.then_some(value)).collect();
                self.function.blocks[from].terminator = Terminator::Jump(Edge { target: self.current, args });
            }
        }
        Some(self.restore(&variables, &merged).into())
    }

    /// Goes on where `condition` is `wanted`, and otherwise to `label`.
    pub fn expect(&mut self, condition: Value, wanted: bool, label: &mut Label) -> Option<()> {
        self.unless(condition, wanted, |builder| builder.goto(label, &[]))
    }

    /// Goes on where `condition` is `wanted`. Otherwise runs the code of `leave`, which must not finish.
    pub fn unless(&mut self, condition: Value, wanted: bool, leave: impl FnOnce(&mut Self)) -> Option<()> {
        match self.known(condition) {
            Some(Const::Bool(known)) if known == wanted => return Some(()),
            Some(_) => {
                leave(self);
                return None;
            }
            None => {}
        }
        let (then, otherwise) = (self.new_block(), self.new_block());
        let edge = |target| Edge { target, args: Values::new() };
        self.terminate(Terminator::Branch { condition, then: edge(then), otherwise: edge(otherwise) });
        let (onward, away) = if wanted { (then, otherwise) } else { (otherwise, then) };
        self.current = away;
        leave(self);
        self.current = onward;
        Some(())
    }

    /// Throws unless `condition` holds.
    pub fn check(&mut self, condition: Value, fault: Fault) -> Option<()> {
        self.unless(condition, true, |builder| _ = builder.throw::<()>(fault))
    }

    /// Goes to the label of the case that equals `value`.
    pub fn switch(&mut self, value: Value, cases: &mut [(i64, Label)], default: &mut Label) {
        if let [] | [_] | [_, _] = cases {
            let unmatched = cases.iter_mut().try_for_each(|(case, label)| {
                let equal = self.compare_with(Compare::Eq, value, *case);
                self.expect(equal, false, label)
            });
            return self.arrive(default, unmatched.map(|()| Val::new()));
        }
        let from = self.current;
        let mut block_for = |label: &mut Label| {
            self.current = self.new_block();
            self.goto(label, &[]);
            self.current
        };
        let cases = cases.iter_mut().map(|(case, label)| (*case, block_for(label))).collect();
        let default = block_for(default);
        self.current = from;
        self.terminate(Terminator::Switch { value, cases, default });
    }

    /// Starts a loop that `variables` and `carried` go round.
    pub fn open_loop(&mut self, kind: PollKind, variables: &Variables, carried: &[Value]) -> Header {
        let (block, args) = (self.new_block(), self.capture(variables, carried));
        let params: Values = args.iter().map(|&arg| self.block_parameter(block, self.ty(arg))).collect();
        self.terminate(Terminator::Jump(Edge { target: block, args }));
        self.current = block;
        self.effect(Op::Poll(kind));
        Header { block, variables: variables.clone(), carried: self.restore(variables, &params).into() }
    }

    pub fn repeat(&mut self, header: &Header, carried: &[Value]) {
        let args = self.capture(&header.variables, carried);
        self.terminate(Terminator::Jump(Edge { target: header.block, args }));
    }
}
