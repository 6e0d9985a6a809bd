//! The small edits that passes share.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use stillpoint_lang::mir::{
    Binary, Block, BlockData, Compare, Const, Edge, FlowGraph, Function, Inst, Op, Origin, Terminator, Ty, Value,
    Values,
};

pub fn edge(target: Block, args: impl IntoIterator<Item = Value>) -> Edge {
    Edge { target, args: args.into_iter().collect() }
}

pub fn jump(target: Block, args: impl IntoIterator<Item = Value>) -> Terminator {
    Terminator::Jump(edge(target, args))
}

/// An instruction with one result and no state.
pub fn inst(op: Op, result: Value, origin: Origin) -> Inst {
    Inst { op, results: smallvec![result], origin, state: None }
}

/// Makes an instruction read each of `new` in place of its counterpart in `old`.
pub fn substitute(inst: &mut Inst, old: &[Value], new: &[Value]) {
    let replacements: FxHashMap<&Value, &Value> = old.iter().zip(new).collect();
    inst.for_each_operand_mut(|value| *value = replacements.get(value).map_or(*value, |&&new| new));
}

pub fn take_terminator(data: &mut BlockData) -> Terminator {
    std::mem::replace(&mut data.terminator, Terminator::Unreachable)
}

/// Adds an empty block with the origin and temperature of `like`.
pub fn add_block(function: &mut Function, like: Block, terminator: Terminator) -> Block {
    let BlockData { origin, cold, .. } = function.blocks[like];
    function.blocks.push(BlockData { params: Vec::new(), insts: Vec::new(), terminator, origin, cold })
}

/// A new value with the type and the name of `like`.
pub fn twin(function: &mut Function, like: Value) -> Value {
    let value = function.values.push(function.values[like]);
    if function.values[like] == Ty::Ref
        && let Some(name) = function.names.get(&like).cloned()
    {
        function.names.insert(value, name);
    }
    value
}

/// Adds a block that takes what `target` takes and passes it on.
pub fn add_forwarder(function: &mut Function, target: Block) -> Block {
    let params: Vec<Value> = function.blocks[target].params.clone().into_iter().map(|p| twin(function, p)).collect();
    let block = add_block(function, target, jump(target, params.iter().copied()));
    function.blocks[block].params = params;
    block
}

/// Sends the edges of `from` that lead to `old` to `new`.
pub fn retarget(function: &mut Function, from: Block, old: Block, new: Block) {
    function.blocks[from]
        .terminator
        .for_each_successor_mut(|target| *target = if *target == old { new } else { *target });
}

/// The arguments on the first edge from one block to another.
pub fn args_to(function: &Function, from: Block, to: Block) -> &[Value] {
    function.blocks[from].terminator.edges().find(|edge| edge.target == to).map_or(&[], |edge| &edge.args)
}

/// Passes one more argument on each edge from one block to another.
pub fn append_arg(function: &mut Function, from: Block, to: Block, value: Value) {
    function.blocks[from]
        .terminator
        .edges_mut()
        .filter(|edge| edge.target == to)
        .for_each(|edge| edge.args.push(value));
}

/// The blocks that lead to `block`, each once.
pub fn sources(flow: &FlowGraph, block: Block) -> SmallVec<[Block; 4]> {
    let mut blocks = SmallVec::from_slice(flow.predecessors(block));
    blocks.dedup();
    blocks
}

/// Gives each switch targets of its own, so that any join can be given parameters.
pub fn isolate_switch_targets(function: &mut Function) {
    for block in function.blocks.indices() {
        if matches!(function.blocks[block].terminator, Terminator::Switch { .. }) {
            let mut terminator = take_terminator(&mut function.blocks[block]);
            let mut own = FxHashMap::default();
            terminator.for_each_successor_mut(|target| {
                *target = *own.entry(*target).or_insert_with(|| add_forwarder(function, *target));
            });
            function.blocks[block].terminator = terminator;
        }
    }
}

/// Copies blocks, with the edges among them. The copies define the same values, until [`super::ssa::repair`].
pub fn copy_blocks(function: &mut Function, blocks: &[Block]) -> FxHashMap<Block, Block> {
    let copies: FxHashMap<Block, Block> =
        blocks.iter().copied().zip((function.blocks.len()..).map(Block::new)).collect();
    for &block in blocks {
        let mut data = function.blocks[block].clone();
        data.terminator.for_each_successor_mut(|target| *target = *copies.get(target).unwrap_or(target));
        function.blocks.push(data);
    }
    copies
}

/// Values that stand for others.
pub struct Aliases {
    targets: IndexVec<Value, Option<Value>>,
    any: bool,
}

impl Aliases {
    pub fn new(function: &Function) -> Self {
        Self { targets: index_vec![None; function.values.len()], any: false }
    }

    pub fn set(&mut self, value: Value, target: Value) {
        if self.targets.len() <= value.index() {
            self.targets.resize(value.index() + 1, None);
        }
        self.targets[value] = Some(self.resolve(target));
        self.any = true;
    }

    pub fn resolve(&mut self, value: Value) -> Value {
        let mut end = value;
        while let Some(&Some(next)) = self.targets.get(end) {
            end = next;
        }
        let mut step = value;
        while step != end {
            step = self.targets[step].replace(end).expect("the chain leads to its end");
        }
        end
    }

    /// Rewrites every use, hands names on, and tells whether there was any alias.
    pub fn apply(mut self, function: &mut Function) -> bool {
        if self.any {
            for data in &mut function.blocks {
                data.for_each_operand_mut(|value| *value = self.resolve(*value));
            }
            let mut named: Vec<Value> = function.names.keys().copied().filter(|&v| self.resolve(v) != v).collect();
            named.sort_unstable();
            for value in named {
                let name = function.names.remove(&value).expect("it was listed");
                function.names.entry(self.resolve(value)).or_insert(name);
            }
        }
        self.any
    }
}

/// Appends instructions to a block. It folds nothing: the next simplification does.
pub struct Emitter<'a> {
    pub function: &'a mut Function,
    pub block: Block,
}

impl Emitter<'_> {
    pub fn emit(&mut self, op: Op, ty: Ty) -> Value {
        let result = self.function.values.push(ty);
        let data = &mut self.function.blocks[self.block];
        data.insts.push(inst(op, result, data.origin));
        result
    }

    pub fn constant(&mut self, constant: Const) -> Value {
        self.emit(Op::Const(constant), constant.ty())
    }

    pub fn int(&mut self, int: i64) -> Value {
        self.constant(Const::Int(int))
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.emit(Op::Binary(op, a, b), self.function.values[a])
    }

    pub fn offset(&mut self, a: Value, by: i64) -> Value {
        let by = self.int(by);
        self.binary(Binary::Add, a, by)
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.emit(Op::Compare(op, a, b), Ty::Bool)
    }

    pub fn finish(&mut self, terminator: Terminator) {
        self.function.blocks[self.block].terminator = terminator;
    }

    /// Goes on in a new block where `condition` is `expected`, and takes `failure` where it is not.
    pub fn guard(&mut self, condition: Value, expected: bool, failure: &Edge) {
        let next = add_block(self.function, self.block, Terminator::Unreachable);
        let success = Edge { target: next, args: Values::new() };
        let (then, otherwise) = if expected { (success, failure.clone()) } else { (failure.clone(), success) };
        self.finish(Terminator::Branch { condition, then, otherwise });
        self.block = next;
    }

    pub fn guard_compare(&mut self, op: Compare, a: Value, b: Value, failure: &Edge) {
        let condition = self.compare(op, a, b);
        self.guard(condition, true, failure);
    }
}
