//! Which references and frame-state values are live where.
//!
//! Each value is followed backwards from its uses, so the cost is the size of the answer.

use std::collections::BTreeSet;

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, Value, ValueDef};
use cranelift_codegen::isa::CallConv;
use smallvec::SmallVec;

use crate::flow::Flow;
use crate::references::{Pointers, constant_bits};
use crate::{Annotations, CallKind, Error};

/// What a safepoint does to registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    /// They survive, though references in them go stale.
    Preserves,
    Clobbers,
}

pub(crate) fn stop_at(func: &Function, annotations: &Annotations, inst: Inst) -> Option<Stop> {
    let opcode = func.dfg.insts[inst].opcode();
    if !opcode.is_safepoint() || annotations.kind_of(inst) == CallKind::Leaf {
        return None;
    }
    let convention = func.dfg.signatures[func.dfg.call_signature(inst)?].call_conv;
    Some(if convention == CallConv::PreserveAll && !opcode.is_terminator() { Stop::Preserves } else { Stop::Clobbers })
}

pub(crate) struct Liveness {
    /// The values that are live across some safepoint, and so need a slot. The rest of this is about them alone.
    pub kept: EntitySet<Value>,
    /// Sorted.
    pub live_in: SecondaryMap<Block, Vec<Value>>,
    /// Those of `live_in` that may be used before the next call that clobbers registers.
    pub needed_soon: SecondaryMap<Block, Vec<Value>>,
    /// The operands that an instruction is the last to use, and that are not in its frame state.
    pub last_uses: SecondaryMap<Inst, SmallVec<[Value; 2]>>,
    /// The values that a safepoint's frame state is the last to need.
    pub last_in_state: SecondaryMap<Inst, SmallVec<[Value; 2]>>,
}

impl Liveness {
    pub fn new(func: &Function, flow: &Flow, annotations: &Annotations, pointers: &Pointers) -> Result<Self, Error> {
        let mut followed = pointers.references.clone();
        followed.extend(pointers.derived.iter());
        followed.extend(annotations.states.values().flatten().copied().filter(|&v| constant_bits(func, v).is_none()));

        let mut uses = Vec::new();
        let mut early_uses = Vec::new();
        let mut clobbering = EntitySet::new();
        for &block in &flow.order {
            for inst in func.layout.block_insts(block) {
                for value in func.dfg.inst_values(inst).filter(|&value| followed.contains(value)) {
                    uses.push((value, block));
                    if !clobbering.contains(block) {
                        early_uses.push((value, block));
                    }
                }
                let state = annotations.states.get(&inst).into_iter().flatten();
                uses.extend(state.filter(|&&value| followed.contains(value)).map(|&value| (value, block)));
                if stop_at(func, annotations, inst) == Some(Stop::Clobbers) {
                    clobbering.insert(block);
                }
            }
        }
        let mut liveness = Self {
            kept: EntitySet::new(),
            live_in: reach_back(func, flow, uses, &EntitySet::new()),
            needed_soon: SecondaryMap::new(),
            last_uses: SecondaryMap::new(),
            last_in_state: SecondaryMap::new(),
        };
        for &block in &flow.order {
            liveness.scan(func, flow, annotations, &followed, block);
        }
        if let Some(value) = pointers.derived.iter().find(|&value| liveness.kept.contains(value)) {
            return Err(Error::DerivedPointer(value));
        }
        for values in liveness.live_in.values_mut() {
            values.retain(|&value| liveness.kept.contains(value));
        }
        early_uses.retain(|&(value, _)| liveness.kept.contains(value));
        liveness.needed_soon = reach_back(func, flow, early_uses, &clobbering);
        Ok(liveness)
    }

    fn scan(
        &mut self,
        func: &Function,
        flow: &Flow,
        annotations: &Annotations,
        followed: &EntitySet<Value>,
        block: Block,
    ) {
        let mut live: BTreeSet<Value> =
            flow.cfg.succ_iter(block).flat_map(|next| &self.live_in[next]).copied().collect();
        for inst in func.layout.block_insts(block).rev() {
            for result in func.dfg.inst_results(inst) {
                live.remove(result);
            }
            if stop_at(func, annotations, inst).is_some() {
                for &value in annotations.states.get(&inst).into_iter().flatten() {
                    if followed.contains(value) && live.insert(value) {
                        self.last_in_state[inst].push(value);
                    }
                }
                self.kept.extend(live.iter().copied());
            }
            for value in func.dfg.inst_values(inst) {
                if followed.contains(value) && live.insert(value) {
                    self.last_uses[inst].push(value);
                }
            }
        }
    }
}

/// For each block, the values with a use that can be reached from its start without passing through `barriers`.
fn reach_back(
    func: &Function,
    flow: &Flow,
    mut uses: Vec<(Value, Block)>,
    barriers: &EntitySet<Block>,
) -> SecondaryMap<Block, Vec<Value>> {
    let mut reached = SecondaryMap::<Block, Vec<Value>>::new();
    let mut pending = Vec::new();
    uses.sort_unstable();
    for (value, block) in uses {
        let home = match func.dfg.value_def(value) {
            ValueDef::Result(inst, _) => func.layout.inst_block(inst),
            definition => Some(definition.unwrap_block()),
        };
        pending.push(block);
        while let Some(block) = pending.pop() {
            if Some(block) != home && reached[block].last() != Some(&value) {
                reached[block].push(value);
                let predecessors = flow.cfg.pred_iter(block).map(|edge| edge.block);
                pending.extend(predecessors.filter(|&b| flow.dominators.is_reachable(b) && !barriers.contains(b)));
            }
        }
    }
    reached
}
