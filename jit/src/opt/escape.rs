//! Escape analysis with scalar replacement: a record that no other code can see becomes one variable for each field.
//!
//! A frame state is no escape: it describes the record, and deoptimisation makes it. Nor is a block parameter, if all
//! that it receives are such records and each is dead once passed. Every record then has one name at a time, so
//! copying its fields along the edge keeps both mutation and identity. A record inside another escapes in this round
//! and is free in the next, once its container has gone.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stillpoint_lang::mir::{
    Block, Compare, Const, FrameState, Function, Inst, LayoutId, Liveness, Op, Program, Source, Terminator, Value,
    Values, VirtualObject,
};

use super::defs::Defs;
use super::edit::{self, Aliases};
use super::ssa::Variables;

/// A larger record would only move from the heap to spill slots.
const MAX_FIELDS: usize = 24;

/// The layout of each value that need not be allocated.
type Records = IndexVec<Value, Option<LayoutId>>;

/// Blocks must be in reverse postorder.
pub fn run(program: &Program, function: &mut Function) -> bool {
    if !function.blocks.iter().flat_map(|data| data.all_insts()).any(|inst| matches!(inst.op, Op::New { .. })) {
        return false;
    }
    let defs = Defs::new(function);
    let records = find_records(function, &defs);
    let mut fields = FxHashMap::default();
    for (record, layout) in records.iter_enumerated().filter_map(|(record, layout)| Some((record, (*layout)?))) {
        fields.insert(
            record,
            (layout, program.fields(layout).iter().map(|field| function.values.push(field.ty)).collect()),
        );
    }
    if fields.is_empty() {
        return false;
    }
    let mut pass =
        Replacer { variables: Variables::new(function), aliases: Aliases::new(function), function, defs, fields };
    for block in pass.variables.order() {
        pass.block(block);
    }
    pass.variables.finish(pass.function);
    pass.aliases.apply(function);
    true
}

fn find_records(function: &Function, defs: &Defs) -> Records {
    let mut records: Records = index_vec![None; function.values.len()];
    for data in &function.blocks {
        for inst in data.all_insts() {
            match &inst.op {
                Op::New { layout, fields } if fields.len() <= MAX_FIELDS => records[inst.results[0]] = Some(*layout),
                _ => {}
            }
        }
        for edge in data.terminator.edges() {
            for (&arg, &param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                records[param] = records[param].or(records[defs.root(arg)]);
            }
        }
    }

    let mut escaped = Vec::new();
    // The records that an edge joins share one fate.
    let mut joined: FxHashMap<Value, SmallVec<[Value; 2]>> = FxHashMap::default();
    let mut handovers = Vec::new();
    for data in &function.blocks {
        for inst in data.all_insts() {
            let fits = |object: Value, layout: LayoutId| records[defs.root(object)] == Some(layout);
            match inst.op {
                Op::Narrow(_) | Op::LayoutOf(_) | Op::Compare(..) => {}
                Op::Load { field, object } if fits(object, field.layout) => {}
                Op::Store { field, object, value, .. } if fits(object, field.layout) => escaped.push(value),
                _ => inst.op.for_each_operand(|&value| escaped.push(value)),
            }
        }
        if let Terminator::Return(values) = &data.terminator {
            escaped.extend(values);
        }
        for edge in data.terminator.edges() {
            for (&arg, &param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                let arg = defs.root(arg);
                if records[arg] != records[param] {
                    escaped.extend([arg, param]);
                } else if records[arg].is_some() {
                    joined.entry(arg).or_default().push(param);
                    joined.entry(param).or_default().push(arg);
                    handovers.push((arg, edge));
                }
            }
        }
    }
    let spread = |records: &mut Records, mut escaped: Vec<Value>| {
        while let Some(value) = escaped.pop() {
            if records[defs.root(value)].take().is_some() {
                escaped.extend(joined.get(&defs.root(value)).into_iter().flatten());
            }
        }
    };
    spread(&mut records, escaped);

    handovers.retain(|&(arg, _)| records[arg].is_some());
    if !handovers.is_empty() {
        let liveness = Liveness::new(function);
        handovers.retain(|&(arg, edge)| {
            edge.args.iter().chain(liveness.live_in(edge.target)).filter(|&&name| defs.root(name) == arg).count() > 1
        });
        spread(&mut records, handovers.into_iter().map(|(arg, _)| arg).collect());
    }
    records
}

struct Replacer<'a> {
    function: &'a mut Function,
    defs: Defs,
    variables: Variables,
    aliases: Aliases,
    /// Each record's layout, and the variable of each field.
    fields: FxHashMap<Value, (LayoutId, Values)>,
}

impl Replacer<'_> {
    fn record(&self, value: Value) -> Option<(LayoutId, Values)> {
        self.fields.get(&self.defs.root(value)).cloned()
    }

    fn block(&mut self, block: Block) {
        for param in std::mem::take(&mut self.function.blocks[block].params) {
            let Some((_, fields)) = self.record(param) else {
                self.function.blocks[block].params.push(param);
                continue;
            };
            for field in fields {
                let value = edit::twin(self.function, field);
                self.function.blocks[block].params.push(value);
                self.variables.write(field, block, value);
            }
        }
        let mut insts = std::mem::take(&mut self.function.blocks[block].insts);
        insts.retain_mut(|inst| self.inst(block, inst));
        let mut terminator = edit::take_terminator(&mut self.function.blocks[block]);
        if let Terminator::Try { inst, ok, .. } = &mut terminator
            && !self.inst(block, inst)
        {
            // The handler's block stays in the flow graph that the variables use, and may still read the others.
            terminator = edit::jump(*ok, []);
        }
        for edge in terminator.edges_mut() {
            for arg in std::mem::take(&mut edge.args) {
                match self.record(arg) {
                    Some((_, fields)) => edge.args.extend(fields.iter().map(|&field| self.read(field, block))),
                    None => edge.args.push(arg),
                }
            }
        }
        self.function.blocks[block].insts = insts;
        self.function.blocks[block].terminator = terminator;
    }

    fn read(&mut self, field: Value, block: Block) -> Value {
        self.variables.read(self.function, field, block)
    }

    /// Tells whether the instruction stays.
    fn inst(&mut self, block: Block, inst: &mut Inst) -> bool {
        match inst.op {
            Op::New { fields: ref values, .. } if let Some((_, fields)) = self.record(inst.results[0]) => {
                fields.iter().zip(values).for_each(|(&field, &value)| self.variables.write(field, block, value));
                return false;
            }
            Op::Load { field, object } if let Some((_, fields)) = self.record(object) => {
                let value = self.read(fields[field.index as usize], block);
                self.aliases.set(inst.results[0], value);
                return false;
            }
            Op::Store { field, object, value, .. } if let Some((_, fields)) = self.record(object) => {
                self.variables.write(fields[field.index as usize], block, value);
                return false;
            }
            Op::Narrow(object) if self.record(object).is_some() => return false,
            Op::LayoutOf(object) if let Some((layout, _)) = self.record(object) => {
                inst.op = Op::Const(Const::Int(layout.index() as i64));
            }
            Op::Compare(op, a, b) if self.record(a).or(self.record(b)).is_some() => {
                inst.op = Op::Const(Const::Bool((self.defs.root(a) == self.defs.root(b)) == (op == Compare::Eq)));
            }
            _ => {}
        }
        if let Some(state) = &mut inst.state {
            self.describe(block, state);
        }
        true
    }

    fn describe(&mut self, block: Block, state: &mut FrameState) {
        let first = state.objects.len();
        let mut described: Vec<Value> = Vec::new();
        let locals = state.frames.iter_mut().flat_map(|frame| &mut frame.values).map(|(_, source)| source);
        for source in locals.chain(state.objects.iter_mut().flat_map(|object| &mut object.fields)) {
            if let Source::Value(value) = *source
                && let root = self.defs.root(value)
                && self.fields.contains_key(&root)
            {
                let index = described.iter().position(|&other| other == root).unwrap_or_else(|| {
                    described.push(root);
                    described.len() - 1
                });
                *source = Source::Object((first + index) as u32);
            }
        }
        for record in described {
            let (layout, fields) = self.fields[&record].clone();
            let fields = fields.iter().map(|&field| Source::Value(self.read(field, block))).collect();
            state.objects.push(VirtualObject { layout, fields });
        }
    }
}
