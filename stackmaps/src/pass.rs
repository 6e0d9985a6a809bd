//! The poll pass: inserts polls and stack checks into Cranelift IR, and gives each safepoint its map.
//!
//! Cranelift attaches maps to calls only, so a poll is compiled as a branch to a cold block that calls `park`, and
//! [`Plan::finish`] then overwrites the branch with a load. A patchable call in the loop would be simpler, but would
//! keep every reference on the stack.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AliasRegionData, Block, FuncRef, Function, Inst, InstBuilder, MemFlagsData, Opcode, SourceLoc, Value,
};

use crate::annotations::Place;
use crate::placement::{self, Placement};
use crate::plan::{Mark, Plan, PlannedPoll};
use crate::{Annotations, CallKind, Error, spill};

/// The offset of the poll word in the context that the pinned register points at.
pub const POLL_WORD: i32 = 0;

/// What a poll is in machine code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PollStyle {
    /// A load through the poll word, which faults when the thread is to stop.
    #[default]
    Load,
    /// A branch that is taken when the poll word is null. It raises no signal.
    Branch,
    /// No polls at all. Calls still get maps.
    None,
}

/// Where a function polls, apart from its loops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MethodPolls {
    /// Before each return, as in HotSpot.
    #[default]
    Exit,
    /// At its start, as in Zing.
    Entry,
}

/// How functions that call others check their stack.
#[derive(Clone, Copy, Debug)]
pub struct StackCheck {
    /// The offset in the context of the lowest address that the stack pointer may have.
    pub limit_offset: i32,
    /// A `preserve_all` function without parameters, called when the stack pointer is below the limit.
    pub slow_path: FuncRef,
}

/// The poll pass, set up for one function.
#[derive(Clone, Copy, Debug)]
pub struct PollPass {
    /// A `preserve_all` function without parameters, called by a thread that is to stop.
    pub park: FuncRef,
    pub style: PollStyle,
    pub method_polls: MethodPolls,
    /// Required where there is a resume block.
    pub stack_check: Option<StackCheck>,
}

impl PollPass {
    /// Load polls at loops and exits, and no stack check.
    pub fn new(park: FuncRef) -> Self {
        Self { park, style: PollStyle::Load, method_polls: MethodPolls::Exit, stack_check: None }
    }

    /// Rewrites `func`, which is then compiled as usual, with `enable_pinned_reg` and `preserve_frame_pointers` set,
    /// and given to [`Plan::finish`].
    pub fn run(&self, func: &mut Function, mut annotations: Annotations) -> Result<Plan, Error> {
        func.params.ensure_base_srcloc(SourceLoc::new(0));
        resolve_aliases(func, &mut annotations);
        give_accesses_a_region(func);

        let placement = match self.style {
            PollStyle::None => Placement::default(),
            _ => placement::place(func, &annotations, self.method_polls),
        };
        let mut plan = Plan::new(self.style, placement.omitted, placement.counted);
        let context = flags_in_region(func, CONTEXT_REGION, "context");
        self.check_stack(func, &mut annotations, &mut plan, context)?;
        for wanted in placement.polls {
            let (branch, call) = insert_slow_call(func, wanted.before, wanted.place.source, self.park, |cursor| {
                let thread = cursor.ins().get_pinned_reg(I64);
                cursor.ins().load(I64, context, thread, POLL_WORD)
            });
            annotations.state(call, wanted.place.state);
            let mark = plan.mark(wanted.place.source, Mark::Poll(plan.polls.len()));
            let load = func.layout.prev_inst(branch).expect("the load precedes its branch");
            for inst in [func.layout.prev_inst(load).expect("the context precedes the load"), load, branch] {
                func.set_srcloc(inst, mark);
            }
            plan.polls.push(PlannedPoll { kind: wanted.kind, branch, call });
        }
        spill::keep_values_in_slots(func, &mut annotations, &mut plan)?;
        plan.polling_calls
            .extend(annotations.calls.iter().filter(|call| *call.1 == CallKind::Polls).map(|call| *call.0));
        plan.leaf_calls.extend(annotations.calls.iter().filter(|call| *call.1 == CallKind::Leaf).map(|call| *call.0));
        plan.verify(func)?;
        Ok(plan)
    }

    fn check_stack(
        &self,
        func: &mut Function,
        annotations: &mut Annotations,
        plan: &mut Plan,
        context: MemFlagsData,
    ) -> Result<(), Error> {
        let Some(check) = self.stack_check else {
            return if annotations.resume.is_some() { Err(Error::ResumeWithoutStackCheck) } else { Ok(()) };
        };
        if annotations.resume.is_none() && !annotations.calls.values().any(|&kind| kind == CallKind::Polls) {
            return Ok(());
        }
        let Place { source, state } = annotations.entry.clone();
        let entry = func.layout.entry_block().expect("a function has an entry");
        let first = func.layout.first_inst(entry).expect("a block ends in a terminator");
        let (branch, call) = insert_slow_call(func, first, source, check.slow_path, |cursor| {
            let thread = cursor.ins().get_pinned_reg(I64);
            let limit = cursor.ins().load(I64, context, thread, check.limit_offset);
            let stack_pointer = cursor.ins().get_stack_pointer(I64);
            cursor.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, stack_pointer, limit)
        });
        annotations.state(call, state);
        let mark = plan.mark(source, Mark::StackCheck);
        for inst in std::iter::successors(Some(branch), |&inst| func.layout.prev_inst(inst)).collect::<Vec<_>>() {
            func.set_srcloc(inst, mark);
        }
        if let Some(resume) = annotations.resume {
            keep_reachable(func, call, resume, plan.mark(source, Mark::Resume));
        }
        Ok(())
    }
}

/// Splits the block at `before`, and calls `callee` from a cold block unless `proceed` holds.
fn insert_slow_call(
    func: &mut Function,
    before: Inst,
    source: SourceLoc,
    callee: FuncRef,
    proceed: impl FnOnce(&mut FuncCursor) -> Value,
) -> (Inst, Inst) {
    let block = func.layout.inst_block(before).expect("the instruction is in the function");
    let (next, slow) = (func.dfg.make_block(), func.dfg.make_block());
    func.layout.split_block(next, before);
    if func.layout.is_cold(block) {
        func.layout.set_cold(next);
    }
    func.layout.append_block(slow);
    func.layout.set_cold(slow);

    let mut cursor = FuncCursor::new(func).with_srcloc(source).at_bottom(block);
    let condition = proceed(&mut cursor);
    let branch = cursor.ins().brif(condition, next, &[], slow, &[]);
    cursor.goto_bottom(slow);
    let call = cursor.ins().call(callee, &[]);
    cursor.ins().jump(next, &[]);
    (branch, call)
}

/// Only the runtime enters the resume block, but Cranelift would drop it without an edge. This one is never taken.
fn keep_reachable(func: &mut Function, slow_call: Inst, resume: Block, mark: SourceLoc) {
    let slow = func.layout.inst_block(slow_call).expect("the call is in the function");
    let rest = func.dfg.make_block();
    let jump = func.layout.next_inst(slow_call).expect("a jump follows the call");
    func.layout.split_block(rest, jump);
    func.layout.set_cold(rest);
    func.layout.set_cold(resume);
    let source = func.srcloc(slow_call);
    let mut cursor = FuncCursor::new(func).with_srcloc(source).at_bottom(slow);
    let thread = cursor.ins().get_pinned_reg(I64);
    cursor.ins().brif(thread, rest, &[], resume, &[]);
    // An instruction that always comes out, and first, marks the block's start.
    cursor.set_srcloc(mark);
    cursor.goto_first_insertion_point(resume);
    cursor.ins().fence();
}

fn resolve_aliases(func: &mut Function, annotations: &mut Annotations) {
    let states = annotations.states.values_mut().chain(annotations.offers.values_mut().map(|offer| &mut offer.1.state));
    for value in states.chain([&mut annotations.entry.state, &mut annotations.references]).flatten() {
        *value = func.dfg.resolve_aliases(*value);
    }
    func.dfg.resolve_all_aliases();
}

const CONTEXT_REGION: u32 = u32::MAX - 1;
const OTHER_REGION: u32 = u32::MAX - 2;
pub(crate) const SPILL_REGION: u32 = u32::MAX - 3;

pub(crate) fn flags_in_region(func: &mut Function, user_id: u32, name: &'static str) -> MemFlagsData {
    let region = func.dfg.alias_regions.insert(AliasRegionData { user_id, description: name.into() });
    MemFlagsData::trusted().with_alias_region(Some(region))
}

/// Cranelift drops a store that has no region where only a call on a path that never returns would see it.
fn give_accesses_a_region(func: &mut Function) {
    let mut accesses = EntitySet::<Inst>::new();
    for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
        let data = &func.dfg.insts[inst];
        if data.opcode() != Opcode::Bitcast && data.memflags_data(&func.dfg).is_some_and(|f| f.alias_region().is_none())
        {
            accesses.insert(inst);
        }
    }
    for inst in accesses.iter() {
        let region = flags_in_region(func, OTHER_REGION, "other").alias_region();
        let old = func.dfg.insts[inst].memflags_data(&func.dfg).expect("it is an access");
        let new = func.dfg.mem_flags.insert_unchecked(old.with_alias_region(region));
        *func.dfg.insts[inst].memflags_mut().expect("it is an access") = new;
    }
}
