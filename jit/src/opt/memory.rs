//! Removes loads of what is already known: values that were read, stored or given to a new object.
//!
//! A bounded table flows forward. Where paths disagree about a field it becomes a block parameter, also round a loop,
//! and a cold path that loses the value reads it again so that the hot one need not. Stores never move or go: the
//! interpreter may take over at any poll, and finds memory as the baseline would have left it.
//!
//! Under a race a reused value is stale, which the language allows. It is never unsafe, since each check and the
//! access that it protects use one SSA value.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{Block, Field, Function, Inst, LoopId, Op, Program, Value};

use super::defs::Defs;
use super::edit::{self, Aliases, Emitter};
use super::effects::{Class, Effect, Writes, effect};
use super::loops::Nest;

/// How many locations are tracked at once.
const MAX_KNOWN: usize = 32;
/// How many fields a loop keeps in registers.
const MAX_CARRIED: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Location {
    class: Class,
    root: Value,
    index: Option<Value>,
}

#[derive(Clone, Copy)]
struct Known {
    location: Location,
    /// The root, narrowed enough to be read.
    object: Value,
    value: Value,
}

type Table = Vec<Known>;

fn find(table: &Table, location: Location) -> Option<Value> {
    table.iter().find(|known| known.location == location).map(|known| known.value)
}

fn remember(table: &mut Table, known: Known) {
    if table.len() == MAX_KNOWN {
        table.remove(0);
    }
    table.push(known);
}

pub fn run(program: &Program, function: &mut Function) {
    edit::isolate_switch_targets(function);
    let nest = Nest::new(function);
    let mut pass = Pass {
        program,
        defs: Defs::new(function),
        aliases: Aliases::new(function),
        writes: nest.writes(program, function),
        tables: index_vec![Table::new(); function.blocks.len()],
        nest: &nest,
        function,
    };
    let mut carried = Vec::new();
    for &block in nest.loops.order() {
        let table = match nest.loops.headed_by(block) {
            Some(id) => pass.enter_loop(id, &mut carried),
            None => pass.merge(block),
        };
        pass.tables[block] = pass.block(block, table);
    }
    for (id, known) in carried {
        let value = pass.value_at_end(nest.latch(id), known);
        edit::append_arg(pass.function, nest.latch(id), nest.header(id), value);
    }
    pass.aliases.apply(function);
}

struct Pass<'a> {
    program: &'a Program,
    function: &'a mut Function,
    nest: &'a Nest,
    defs: Defs,
    aliases: Aliases,
    writes: IndexVec<LoopId, Writes>,
    /// What is known where each block ends.
    tables: IndexVec<Block, Table>,
}

impl Pass<'_> {
    fn access(&mut self, class: Class, object: Value, index: Option<Value>, value: Value) -> Known {
        let root = self.aliases.resolve(self.defs.root(object));
        let index = index.map(|index| self.aliases.resolve(index));
        Known { location: Location { class, root: self.defs.root(root), index }, object, value }
    }

    fn access_of(&mut self, inst: &Inst) -> Option<Known> {
        let (class, object, index, value) = match inst.op {
            Op::Load { field, object } => (Class::Field(field), object, None, inst.results[0]),
            Op::Store { field, object, value, .. } => (Class::Field(field), object, None, value),
            Op::Get { layout, array, index } => (Class::Elements(layout), array, Some(index), inst.results[0]),
            Op::Set { layout, array, index, value, .. } => (Class::Elements(layout), array, Some(index), value),
            _ => return None,
        };
        Some(self.access(class, object, index, value))
    }

    fn may_alias(&self, a: Location, b: Location) -> bool {
        let apart = |(i, j): (Value, Value)| match (self.defs.int(i), self.defs.int(j)) {
            (Some(i), Some(j)) => i != j,
            _ => {
                i != j
                    && self.defs.split_offset(i).0 == self.defs.split_offset(j).0
                    && self.defs.split_offset(i) != self.defs.split_offset(j)
            }
        };
        let two_objects = a.root != b.root && self.defs.is_allocation(a.root) && self.defs.is_allocation(b.root);
        a.class == b.class && !two_objects && !a.index.zip(b.index).is_some_and(apart)
    }

    fn block(&mut self, block: Block, mut table: Table) -> Table {
        let mut insts = std::mem::take(&mut self.function.blocks[block].insts);
        insts.retain(|inst| self.inst(inst, &mut table));
        // A `Try` may not finish, so it can only take knowledge away.
        if self.function.blocks[block].all_insts().any(|inst| effect(self.program, &inst.op) == Effect::Clobbers) {
            table.clear();
        }
        self.function.blocks[block].insts = insts;
        table
    }

    /// Tells whether the instruction stays.
    fn inst(&mut self, inst: &Inst, table: &mut Table) -> bool {
        match (effect(self.program, &inst.op), self.access_of(inst)) {
            (Effect::Reads(_), Some(read)) => match find(table, read.location) {
                Some(value) => {
                    self.aliases.set(read.value, value);
                    return false;
                }
                None => remember(table, read),
            },
            (Effect::Writes(_), Some(written)) => {
                table.retain(|known| !self.may_alias(known.location, written.location));
                remember(table, written);
            }
            (Effect::Clobbers, _) => table.clear(),
            _ => {}
        }
        if let Op::New { layout, ref fields } = inst.op {
            for (index, &value) in fields.iter().enumerate().take(MAX_KNOWN / 2) {
                let field = Field { layout, index: index as u32 };
                if self.program.field(field).mutable {
                    remember(table, self.access(Class::Field(field), inst.results[0], None, value));
                }
            }
        }
        true
    }

    /// A field's value where `block` ends, read there if it is not known.
    fn value_at_end(&mut self, block: Block, known: Known) -> Value {
        find(&self.tables[block], known.location).unwrap_or_else(|| {
            let Class::Field(field) = known.location.class else { unreachable!("only fields are read again") };
            let ty = self.program.field(field).ty;
            Emitter { function: self.function, block }.emit(Op::Load { field, object: known.object }, ty)
        })
    }

    fn add_param(&mut self, block: Block, known: Known) -> Known {
        let value = edit::twin(self.function, known.value);
        self.function.blocks[block].params.push(value);
        Known { value, ..known }
    }

    fn merge(&mut self, block: Block) -> Table {
        let sources = edit::sources(&self.nest.flow, block);
        let Some(&first) = sources.iter().min_by_key(|&&from| self.function.blocks[from].cold) else {
            return Table::new();
        };
        let mut table = self.tables[first].clone();
        if sources.len() == 1 {
            return table;
        }
        table.retain_mut(|known| {
            let at = |from: Block| find(&self.tables[from], known.location);
            if sources.iter().all(|&from| at(from) == Some(known.value)) {
                return self.nest.dominators.dominates(self.defs.block(known.object), block);
            }
            let worthwhile = known.location.index.is_none()
                && !self.function.blocks[block].cold
                && self.nest.dominators.dominates(self.defs.block(known.object), block)
                && sources.iter().all(|&from| at(from).is_some() || self.function.blocks[from].cold);
            if worthwhile {
                for &from in &sources {
                    let value = self.value_at_end(from, *known);
                    edit::append_arg(self.function, from, block, value);
                }
                *known = self.add_param(block, *known);
            }
            worthwhile
        });
        table
    }

    fn enter_loop(&mut self, id: LoopId, carried: &mut Vec<(LoopId, Known)>) -> Table {
        let (preheader, header) = (self.nest.preheader(id), self.nest.header(id));
        let mut table = self.tables[preheader].clone();
        table.retain(|known| !self.writes[id].includes(known.location.class));
        for known in self.worth_carrying(id) {
            let value = self.value_at_end(preheader, known);
            edit::append_arg(self.function, preheader, header, value);
            remember(&mut table, self.add_param(header, known));
            carried.push((id, known));
        }
        table
    }

    /// The fields of fixed objects that an innermost loop reads, and changes only by name or on cold paths.
    fn worth_carrying(&mut self, id: LoopId) -> Table {
        let mut reads = Table::new();
        if !self.nest.loops[id].is_innermost {
            return reads;
        }
        let mut written: FxHashMap<Class, Option<Value>> = FxHashMap::default();
        let blocks = self.nest.loops.blocks(id).iter().map(|&block| &self.function.blocks[block]);
        for inst in blocks.filter(|data| !data.cold).flat_map(|data| data.all_insts()) {
            match (effect(self.program, &inst.op), &inst.op) {
                (Effect::Clobbers, _) => return Table::new(),
                (Effect::Writes(class), &Op::Store { object, .. }) => {
                    let root = Some(self.defs.root(object));
                    written.entry(class).and_modify(|only| *only = only.filter(|_| *only == root)).or_insert(root);
                }
                (Effect::Reads(class), &Op::Load { object, .. }) if self.nest.is_invariant(id, &self.defs, object) => {
                    let root = self.defs.root(self.aliases.resolve(self.defs.root(object)));
                    let location = Location { class, root, index: None };
                    if reads.len() < MAX_KNOWN && self.writes[id].includes(class) && find(&reads, location).is_none() {
                        reads.push(Known { location, object, value: inst.results[0] });
                    }
                }
                _ => {}
            }
        }
        reads.retain(|read| {
            written.get(&read.location.class).is_none_or(|&only| only == Some(self.defs.root(read.object)))
        });
        reads.truncate(MAX_CARRIED);
        reads
    }
}
