//! Puts variables into SSA form.
//!
//! Passes that copy code let the copy define the same values as the original, and call [`repair`] once at the end.
//! That keeps each of them a few edits, and lets one pass change every loop of a function for one analysis.
//! A read gives a parameter to each join on its way back; clean-up removes those that choose nothing.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stillpoint_lang::mir::{Block, FlowGraph, Function, Inst, Terminator, Value};

use super::edit;

/// Tracks variables, each named by a value of its type, while blocks are visited in [`Self::order`].
pub struct Variables {
    flow: FlowGraph,
    current: FxHashMap<(Value, Block), Value>,
    /// The parameters whose arguments are still to be found, in the order they were added.
    unfilled: Vec<(Value, Block)>,
}

impl Variables {
    pub fn new(function: &mut Function) -> Self {
        edit::isolate_switch_targets(function);
        Self { flow: FlowGraph::new(function), current: FxHashMap::default(), unfilled: Vec::new() }
    }

    pub fn order(&self) -> Vec<Block> {
        self.flow.order().to_vec()
    }

    pub fn write(&mut self, variable: Value, block: Block, value: Value) {
        self.current.insert((variable, block), value);
    }

    pub fn read(&mut self, function: &mut Function, variable: Value, mut block: Block) -> Value {
        let mut passed = SmallVec::<[Block; 8]>::new();
        let value = loop {
            if let Some(&value) = self.current.get(&(variable, block)) {
                break value;
            }
            passed.push(block);
            let sources = self.flow.predecessors(block);
            assert!(!sources.is_empty(), "{variable} is read before it is written in {}", function.name);
            if sources.first() != sources.last() {
                let param = edit::twin(function, variable);
                function.blocks[block].params.push(param);
                self.unfilled.push((variable, block));
                break param;
            }
            block = sources[0];
        };
        passed.into_iter().for_each(|block| self.write(variable, block, value));
        value
    }

    pub fn finish(mut self, function: &mut Function) {
        let mut next = 0;
        while let Some(&(variable, block)) = self.unfilled.get(next) {
            next += 1;
            for source in edit::sources(&self.flow, block) {
                let value = self.read(function, variable, source);
                edit::append_arg(function, source, block, value);
            }
        }
    }
}

/// Renames each value that has several definitions.
pub fn repair(function: &mut Function) {
    let mut definitions = index_vec![0u8; function.values.len()];
    for data in &function.blocks {
        for &value in data.params.iter().chain(data.all_insts().flat_map(|inst| &inst.results)) {
            definitions[value] = definitions[value].saturating_add(1);
        }
    }
    let mut renamer = Renamer { variables: Variables::new(function), function, definitions };
    for block in renamer.variables.order() {
        renamer.block(block);
    }
    renamer.variables.finish(renamer.function);
}

struct Renamer<'a> {
    function: &'a mut Function,
    variables: Variables,
    definitions: IndexVec<Value, u8>,
}

impl Renamer<'_> {
    fn block(&mut self, block: Block) {
        let mut params = std::mem::take(&mut self.function.blocks[block].params);
        params.iter_mut().for_each(|param| self.define(block, param));
        self.function.blocks[block].params = params;

        let mut insts = std::mem::take(&mut self.function.blocks[block].insts);
        insts.iter_mut().for_each(|inst| self.inst(block, inst));
        let mut terminator = edit::take_terminator(&mut self.function.blocks[block]);
        match &mut terminator {
            Terminator::Try { inst, .. } => self.inst(block, inst),
            other => other.for_each_operand_mut(|value| self.read(block, value)),
        }
        self.function.blocks[block].insts = insts;
        self.function.blocks[block].terminator = terminator;
    }

    fn inst(&mut self, block: Block, inst: &mut Inst) {
        inst.for_each_operand_mut(|value| self.read(block, value));
        inst.results.iter_mut().for_each(|result| self.define(block, result));
    }

    fn define(&mut self, block: Block, value: &mut Value) {
        if self.definitions[*value] > 1 {
            let fresh = edit::twin(self.function, *value);
            self.variables.write(std::mem::replace(value, fresh), block, fresh);
        }
    }

    fn read(&mut self, block: Block, value: &mut Value) {
        if self.definitions[*value] > 1 {
            *value = self.variables.read(self.function, *value, block);
        }
    }
}
