//! What the pass did to a function, and the tables that follow from it once the function is compiled.
//!
//! The pass finds its instructions again by source location: each gets a *mark*, a location with the top bit set.

use std::ops::Range;

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, Inst, SourceLoc, StackSlot, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, FinalizedMachExceptionHandler};
use rustc_hash::FxHashMap;

use crate::flow::Flow;
use crate::{CodeOffset, Error, FunctionMap, Location, Omitted, Poll, PollKind, PollStyle, Safepoint, SpOffset, arch};

const MARK_BIT: u32 = 1 << 31;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Mark {
    Poll(usize),
    Call(usize),
    StackCheck,
    Resume,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kept {
    Slot(u32),
    Constant(u64),
}

#[derive(Debug)]
pub(crate) struct PlannedPoll {
    pub kind: PollKind,
    pub branch: Inst,
    pub call: Inst,
}

#[derive(Debug)]
pub(crate) struct PlannedCall {
    pub inst: Inst,
    /// Each live reference, with its offset in the spill area.
    pub roots: Vec<(Value, u32)>,
    pub state: Vec<Kept>,
}

/// The polls and safepoints of a function that has been through [`PollPass::run`](crate::PollPass::run).
#[derive(Debug)]
pub struct Plan {
    style: PollStyle,
    omitted: Vec<Omitted>,
    counted: EntitySet<Block>,
    marks: Vec<(SourceLoc, Mark)>,
    pub(crate) polls: Vec<PlannedPoll>,
    pub(crate) calls: Vec<PlannedCall>,
    pub(crate) polling_calls: EntitySet<Inst>,
    pub(crate) leaf_calls: EntitySet<Inst>,
    pub(crate) spill_area: Option<StackSlot>,
}

/// Machine code with its polls in their final form.
#[derive(Clone, Debug)]
pub struct Finished {
    /// The compiled code, perhaps with a few instructions after it. Its relocations are unchanged.
    pub code: Vec<u8>,
    pub map: FunctionMap,
    /// For each of `map.safepoints`, the front end's values that its roots hold.
    pub root_values: Vec<Vec<Value>>,
    /// The stack check's branch, with what computes its condition.
    pub stack_check: Option<Range<CodeOffset>>,
}

impl Plan {
    pub(crate) fn new(style: PollStyle, omitted: Vec<Omitted>, counted: EntitySet<Block>) -> Self {
        Self {
            style,
            omitted,
            counted,
            marks: Vec::new(),
            polls: Vec::new(),
            calls: Vec::new(),
            polling_calls: EntitySet::new(),
            leaf_calls: EntitySet::new(),
            spill_area: None,
        }
    }

    /// The polls that were left out, each with its reason.
    pub fn omitted(&self) -> &[Omitted] {
        &self.omitted
    }

    /// The front end's position for an instruction's location in the rewritten function.
    pub fn source_of(&self, location: SourceLoc) -> SourceLoc {
        self.marked(location).map_or(location, |(source, _)| source)
    }

    pub(crate) fn mark(&mut self, source: SourceLoc, mark: Mark) -> SourceLoc {
        self.marks.push((self.source_of(source), mark));
        SourceLoc::new(MARK_BIT | (self.marks.len() - 1) as u32)
    }

    fn marked(&self, location: SourceLoc) -> Option<(SourceLoc, Mark)> {
        self.marks.get(location.bits().checked_sub(MARK_BIT)? as usize).copied()
    }

    /// Checks that every cycle in `func` polls, and that every call that may stop has its entry. The pass does so
    /// itself; call it again after changing the function.
    pub fn verify(&self, func: &Function) -> Result<(), Error> {
        let flow = Flow::new(func);
        for inst in flow.order.iter().flat_map(|&block| func.layout.block_insts(block)) {
            if func.dfg.insts[inst].opcode().is_safepoint() && !self.leaf_calls.contains(inst) {
                let roots = func.dfg.user_stack_map_entries(inst).map_or(0, <[_]>::len);
                match self.marked(func.srcloc(inst)) {
                    Some((_, Mark::Call(call))) if self.calls[call].roots.len() == roots => {}
                    _ => return Err(Error::UnmappedCall(inst)),
                }
            }
        }
        let polls = self.polls.iter().map(|poll| poll.branch).chain(self.polling_calls.iter());
        let mut polled = EntitySet::new();
        polled.extend(polls.filter_map(|inst| func.layout.inst_block(inst)));
        match flow.unpolled_cycles(&polled, &self.counted).first() {
            Some(&block) if self.style != PollStyle::None => Err(Error::CycleWithoutPoll(block)),
            _ => Ok(()),
        }
    }

    /// Turns each poll's branch into its load, and builds the function's tables.
    pub fn finish(&self, compiled: &CompiledCode, isa: &dyn TargetIsa) -> Result<Finished, Error> {
        if !isa.flags().enable_pinned_reg() || !isa.flags().preserve_frame_pointers() {
            return Err(Error::MissingFlags);
        }
        let layout = compiled.buffer.frame_layout().expect("compiled code has a frame layout");
        let map = FunctionMap { frame_size: layout.frame_to_fp_offset, ..FunctionMap::default() };
        let mut finished =
            Finished { code: compiled.code_buffer().to_vec(), map, root_values: Vec::new(), stack_check: None };
        let mut branches = FxHashMap::<usize, Range<usize>>::default();
        for range in compiled.buffer.get_srclocs_sorted() {
            let (start, end) = (CodeOffset(range.start), CodeOffset(range.end));
            finished.map.sources.push((start, self.source_of(range.loc)));
            match self.marked(range.loc) {
                Some((_, Mark::Poll(poll))) => _ = branches.insert(poll, range.start as usize..range.end as usize),
                Some((_, Mark::StackCheck)) => finished.stack_check = Some(start..end),
                Some((_, Mark::Resume)) => finished.map.resume = Some(start),
                _ => {}
            }
        }
        let return_addresses = self.find_safepoints(compiled, &mut finished)?;

        let arch = arch::for_target(isa.triple().architecture)?;
        if let Some(check) = &finished.stack_check {
            (arch.shorten_stack_check)(&mut finished.code[check.start.0 as usize..check.end.0 as usize]);
        }
        for (index, poll) in self.polls.iter().enumerate() {
            let (branch, &(safepoint, source)) = match (branches.remove(&index), return_addresses.get(&poll.call)) {
                (Some(branch), Some(call)) => (branch, call),
                // Cranelift found it unreachable.
                (None, None) => continue,
                _ => return Err(Error::UnrecognisedPoll(poll.branch)),
            };
            let end = finished.code.len();
            let sites = arch::rewrite(arch, &mut finished.code, branch, self.style);
            let (offset, slow_path) = sites.ok_or(Error::UnrecognisedPoll(poll.branch))?;
            if finished.code.len() > end {
                finished.map.sources.push((CodeOffset(end as u32), source));
            }
            finished.map.polls.push(Poll { kind: poll.kind, offset, slow_path, safepoint, source });
        }
        finished.map.polls.sort_by_key(|poll| poll.offset);
        Ok(finished)
    }

    /// Fills in the table of calls from Cranelift's stack maps, and says where each call returns to.
    fn find_safepoints(
        &self,
        compiled: &CompiledCode,
        finished: &mut Finished,
    ) -> Result<FxHashMap<Inst, (CodeOffset, SourceLoc)>, Error> {
        let buffer = &compiled.buffer;
        let (ranges, stack_maps) = (buffer.get_srclocs_sorted(), buffer.user_stack_maps());
        let area =
            buffer.frame_layout().zip(self.spill_area).map_or(0, |(layout, area)| layout.stackslots[area].offset);
        let mut return_addresses = FxHashMap::default();
        for site in buffer.call_sites() {
            let range = ranges.get(ranges.partition_point(|range| range.end < site.ret_addr));
            let range = range.filter(|range| range.start < site.ret_addr);
            let Some((source, Mark::Call(call))) = range.and_then(|range| self.marked(range.loc)) else { continue };
            let call = &self.calls[call];

            let stack_map = stack_maps.binary_search_by_key(&site.ret_addr, |map| map.0).ok();
            let roots: Box<[SpOffset]> = stack_map
                .into_iter()
                .flat_map(|index| stack_maps[index].2.entries())
                .map(|root| SpOffset(root.1))
                .collect();
            let mut planned = call.roots.clone();
            planned.sort_unstable_by_key(|&(_, offset)| offset);
            if !roots.iter().map(|root| root.0).eq(planned.iter().map(|&(_, offset)| area + offset)) {
                return Err(Error::UnmappedCall(call.inst));
            }
            let handler = site.exception_handlers.iter().find_map(|handler| match *handler {
                FinalizedMachExceptionHandler::Default(offset) => Some(CodeOffset(offset)),
                _ => None,
            });
            let state = call.state.iter().map(|kept| match *kept {
                Kept::Slot(offset) => Location::Stack(SpOffset(area + offset)),
                Kept::Constant(bits) => Location::Constant(bits),
            });
            let return_address = CodeOffset(site.ret_addr);
            finished.map.safepoints.push(Safepoint { return_address, roots, handler, state: state.collect(), source });
            finished.root_values.push(planned.into_iter().map(|(value, _)| value).collect());
            return_addresses.insert(call.inst, (return_address, source));
        }
        Ok(return_addresses)
    }
}
