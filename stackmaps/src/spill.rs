//! Puts references and frame states in stack slots for each safepoint, and reloads them afterwards.
//!
//! Invariant: at a safepoint each live reference is in its own slot, and no copy of it in a register is used again.
//!
//! A value is stored at most once on a path, as late as possible, and loaded where it is next used. Where paths meet,
//! the hot ones choose and the cold ones adapt, so a poll costs its loop no stores or loads. The spiller in
//! `cranelift-frontend` would load at every use once any call, however cold, is in the loop.

use std::collections::BTreeMap;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind,
    UserStackMapEntry, Value,
};
use cranelift_codegen::loop_analysis::Loop;

use crate::edges::Edge;
use crate::flow::Flow;
use crate::liveness::{Liveness, Stop, stop_at};
use crate::pass::{SPILL_REGION, flags_in_region};
use crate::plan::{Kept, Mark, Plan, PlannedCall};
use crate::references::{Pointers, constant_bits};
use crate::{Annotations, Error};

const SLOT_BYTES: u32 = 8;

/// Where a live value is. At least one of the two holds.
#[derive(Clone, Copy)]
struct Whereabouts {
    register: Option<Value>,
    in_slot: bool,
}

type Live = BTreeMap<Value, Whereabouts>;

/// What a block expects of each edge into it.
#[derive(Clone, Default)]
struct Expectation {
    in_slots: Vec<Value>,
    /// The values that its new parameters stand for.
    params: Vec<Value>,
}

/// The safepoints that a loop holds.
#[derive(Clone, Copy, Default)]
struct LoopStops {
    any: bool,
    clobbers: bool,
    clobbers_when_hot: bool,
}

pub(crate) fn keep_values_in_slots(
    func: &mut Function,
    annotations: &mut Annotations,
    plan: &mut Plan,
) -> Result<(), Error> {
    give_try_calls_landings(func, annotations);
    let flow = Flow::new(func);
    let pointers = Pointers::new(func, &flow.order, &annotations.references);
    let liveness = Liveness::new(func, &flow, annotations, &pointers)?;
    if let Some(value) = liveness.kept.iter().find(|&value| func.dfg.value_type(value).bytes() > SLOT_BYTES) {
        return Err(Error::WideStateValue(value));
    }
    let area = func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 3));
    plan.spill_area = Some(area);
    let mut spiller = Spiller {
        loop_stops: loop_stops(func, &flow, annotations),
        flags: flags_in_region(func, SPILL_REGION, "spill"),
        func,
        flow: &flow,
        annotations,
        references: &pointers.references,
        liveness: &liveness,
        plan,
        area,
        slots: SecondaryMap::new(),
        arrivals: SecondaryMap::new(),
        expectations: SecondaryMap::new(),
    };
    for &block in &flow.order {
        spiller.rewrite(block);
    }
    // Unreachable code has no maps, so it must not stay.
    let reachable = Flow::new(func).dominators;
    for block in func.layout.blocks().filter(|&block| !reachable.is_reachable(block)).collect::<Vec<_>>() {
        func.layout.remove_block_and_insts(block);
    }
    Ok(())
}

/// A reference on a `try_call`'s own edge would be read before the call, and so go stale.
fn give_try_calls_landings(func: &mut Function, annotations: &mut Annotations) {
    let mut declared = EntitySet::new();
    declared.extend(annotations.references.iter().copied());
    for block in func.layout.blocks().collect::<Vec<_>>() {
        for edge in Edge::all_from(func, block) {
            if func.dfg.insts[edge.branch].opcode().is_call()
                && edge.args(func).iter().any(|arg| arg.as_value().is_some())
            {
                edge.split(func, |param, fed| annotations.references.extend(declared.contains(fed).then_some(param)));
            }
        }
    }
}

fn loop_stops(func: &Function, flow: &Flow, annotations: &Annotations) -> SecondaryMap<Loop, LoopStops> {
    let mut stops = SecondaryMap::<Loop, LoopStops>::new();
    for &block in &flow.order {
        for stop in func.layout.block_insts(block).filter_map(|inst| stop_at(func, annotations, inst)) {
            for cycle in flow.loops_around(block) {
                stops[cycle].any = true;
                stops[cycle].clobbers |= stop == Stop::Clobbers;
                stops[cycle].clobbers_when_hot |= stop == Stop::Clobbers && !func.layout.is_cold(block);
            }
        }
    }
    stops
}

struct Spiller<'a> {
    func: &'a mut Function,
    flow: &'a Flow,
    annotations: &'a Annotations,
    references: &'a EntitySet<Value>,
    liveness: &'a Liveness,
    loop_stops: SecondaryMap<Loop, LoopStops>,
    plan: &'a mut Plan,
    area: StackSlot,
    flags: MemFlagsData,
    slots: SecondaryMap<Value, u32>,
    /// The edges that have reached a block before its turn.
    arrivals: SecondaryMap<Block, Vec<(Edge, Live)>>,
    expectations: SecondaryMap<Block, Option<Expectation>>,
}

impl Spiller<'_> {
    fn rewrite(&mut self, block: Block) {
        let params = self.func.dfg.block_params(block).to_vec();
        let mut live = self.enter(block);
        self.define(&params, &mut live);
        for inst in self.func.layout.block_insts(block).collect::<Vec<_>>() {
            let operands: Vec<Value> = self.func.dfg.inst_values(inst).collect();
            if operands.iter().any(|operand| live.contains_key(operand)) {
                let current: Vec<Value> =
                    operands.iter().map(|&value| self.in_register(value, &mut live, inst)).collect();
                self.func.dfg.overwrite_inst_values(inst, current.into_iter());
            }
            for value in &self.liveness.last_uses[inst] {
                live.remove(value);
            }
            if let Some(stop) = stop_at(self.func, self.annotations, inst) {
                self.stop(inst, stop, &mut live);
            }
            let results = self.func.dfg.inst_results(inst).to_vec();
            self.define(&results, &mut live);
        }
        for edge in Edge::all_from(self.func, block) {
            let target = edge.target(self.func);
            let passed = self.liveness.live_in[target].iter().map(|value| (*value, live[value])).collect();
            match self.expectations[target].clone() {
                Some(expectation) => self.satisfy(edge, passed, &expectation),
                None => self.arrivals[target].push((edge, passed)),
            }
        }
    }

    /// In SSA, taking any free slot at each definition never gives two live values the same one.
    fn define(&mut self, values: &[Value], live: &mut Live) {
        for &value in values.iter().filter(|&&value| self.liveness.kept.contains(value)) {
            let mut taken = vec![false; live.len() + 1];
            for &other in live.keys() {
                if let Some(slot) = taken.get_mut((self.slots[other] / SLOT_BYTES) as usize) {
                    *slot = true;
                }
            }
            let offset = taken.iter().position(|taken| !taken).expect("one slot more than values") as u32 * SLOT_BYTES;
            self.slots[value] = offset;
            let area = &mut self.func.sized_stack_slots[self.area];
            area.size = area.size.max(offset + SLOT_BYTES);
            live.insert(value, Whereabouts { register: Some(value), in_slot: false });
        }
    }

    /// Chooses where each live value is at the start of `block`, and makes the edges that have arrived agree.
    fn enter(&mut self, block: Block) -> Live {
        let mut arrivals = std::mem::take(&mut self.arrivals[block]);
        let is_revisited = self.flow.cfg.pred_iter(block).any(|edge| {
            edge.block == block
                || self.flow.dominators.is_reachable(edge.block) && self.expectations[edge.block].is_none()
        });
        if arrivals.len() <= 1 && !is_revisited {
            self.expectations[block] = Some(Expectation::default());
            return arrivals.pop().map(|(_, live)| live).unwrap_or_default();
        }
        let stops = is_revisited.then(|| match self.flow.loops.is_loop_header(block) {
            Some(cycle) if self.has_only_back_edges_left(block) => self.loop_stops[cycle],
            _ => LoopStops { any: true, clobbers: true, clobbers_when_hot: true },
        });
        let is_hot =
            |edge: &Edge| self.func.layout.inst_block(edge.branch).is_some_and(|b| !self.func.layout.is_cold(b));
        let mut voters: Vec<&Live> = arrivals.iter().filter(|(edge, _)| is_hot(edge)).map(|(_, live)| live).collect();
        if voters.is_empty() {
            voters = arrivals.iter().map(|(_, live)| live).collect();
        }

        let mut expectation = Expectation::default();
        let mut live = Live::new();
        for &value in &self.liveness.live_in[block] {
            let needed_soon = self.liveness.needed_soon[block].binary_search(&value).is_ok();
            let mut slots = voters.iter().map(|live| live[&value].in_slot);
            let in_slot = match stops {
                Some(stops) if stops.clobbers_when_hot || stops.any && !needed_soon => true,
                _ if needed_soon => slots.all(|in_slot| in_slot),
                _ => slots.any(|in_slot| in_slot),
            };
            let in_register = voters.iter().any(|live| live[&value].register.is_some());
            let mut register = None;
            if !in_slot || needed_soon && (in_register || is_revisited) {
                let first = arrivals[0].1[&value].register;
                let goes_stale =
                    stops.is_some_and(|stops| stops.clobbers || stops.any && self.references.contains(value));
                register =
                    first.filter(|_| !goes_stale && arrivals.iter().all(|(_, live)| live[&value].register == first));
                if register.is_none() {
                    let ty = self.func.dfg.value_type(value);
                    register = Some(self.func.dfg.append_block_param(block, ty));
                    expectation.params.push(value);
                }
            }
            expectation.in_slots.extend(in_slot.then_some(value));
            live.insert(value, Whereabouts { register, in_slot });
        }
        for (edge, arriving) in arrivals {
            self.satisfy(edge, arriving, &expectation);
        }
        self.expectations[block] = Some(expectation);
        live
    }

    /// False where the header is also part of an irreducible cycle, whose safepoints its loop does not count.
    fn has_only_back_edges_left(&self, header: Block) -> bool {
        let dominators = &self.flow.dominators;
        self.flow.cfg.pred_iter(header).all(|edge| {
            !dominators.is_reachable(edge.block)
                || self.expectations[edge.block].is_some()
                || dominators.block_dominates(header, edge.block)
        })
    }

    fn satisfy(&mut self, mut edge: Edge, mut live: Live, expectation: &Expectation) {
        let needs_code = expectation.in_slots.iter().any(|value| !live[value].in_slot)
            || expectation.params.iter().any(|value| live[value].register.is_none());
        if needs_code && (!edge.is_only_one(self.func) || self.func.dfg.insts[edge.branch].opcode().is_call()) {
            edge = edge.split(self.func, |_, _| {});
        }
        for value in &expectation.in_slots {
            self.store(*value, live.get_mut(value).expect("it is live"), edge.branch);
        }
        if !expectation.params.is_empty() {
            let mut args = edge.args(self.func);
            args.extend(
                expectation.params.iter().map(|&v| BlockArg::Value(self.in_register(v, &mut live, edge.branch))),
            );
            let target = edge.target(self.func);
            edge.set(self.func, target, &args);
        }
    }

    fn stop(&mut self, call: Inst, stop: Stop, live: &mut Live) {
        let state = self.annotations.states.get(&call).map_or(&[][..], Vec::as_slice);
        for value in state {
            if let Some(whereabouts) = live.get_mut(value) {
                self.store(*value, whereabouts, call);
            }
        }
        let mut roots = Vec::new();
        for (&value, whereabouts) in live.iter_mut() {
            if self.references.contains(value) {
                self.store(value, whereabouts, call);
                whereabouts.register = None;
                let entry = UserStackMapEntry { ty: I64, slot: self.area, offset: self.slots[value] };
                self.func.dfg.append_user_stack_map_entry(call, entry);
                roots.push((value, self.slots[value]));
            } else if stop == Stop::Clobbers && whereabouts.in_slot {
                // Its slot is paid for, so the register allocator need not keep a second copy.
                whereabouts.register = None;
            }
        }
        let state =
            state.iter().map(|&v| constant_bits(self.func, v).map_or(Kept::Slot(self.slots[v]), Kept::Constant));
        let planned = PlannedCall { inst: call, roots, state: state.collect() };
        let mark = self.plan.mark(self.func.srcloc(call), Mark::Call(self.plan.calls.len()));
        self.plan.calls.push(planned);
        self.func.set_srcloc(call, mark);
        for value in &self.liveness.last_in_state[call] {
            live.remove(value);
        }
    }

    fn store(&mut self, value: Value, whereabouts: &mut Whereabouts, before: Inst) {
        if !std::mem::replace(&mut whereabouts.in_slot, true) {
            let (flags, register) = (self.flags, whereabouts.register.expect("a live value is somewhere"));
            let (mut cursor, address) = self.slot_address(value, before);
            cursor.ins().store(flags, register, address, 0);
        }
    }

    fn in_register(&mut self, value: Value, live: &mut Live, before: Inst) -> Value {
        let Some(whereabouts) = live.get_mut(&value) else { return value };
        *whereabouts.register.get_or_insert_with(|| {
            let (flags, ty) = (self.flags, self.func.dfg.value_type(value));
            let (mut cursor, address) = self.slot_address(value, before);
            cursor.ins().load(ty, flags, address, 0)
        })
    }

    fn slot_address(&mut self, value: Value, before: Inst) -> (FuncCursor<'_>, Value) {
        let source = self.plan.source_of(self.func.srcloc(before));
        let mut cursor = FuncCursor::new(self.func).with_srcloc(source).at_inst(before);
        let address = cursor.ins().stack_addr(I64, self.area, self.slots[value] as i32);
        (cursor, address)
    }
}
