//! A function's poll decisions, in the script's terms.

use std::sync::Arc;

use cranelift_codegen::ir::SourceLoc;
use stillpoint_lang::mir::{Author, FuncId, Pos, Program};
use stillpoint_stackmaps::{CodeOffset, PollKind, Reason};

use super::listings;
use crate::{CompiledFunction, Purpose};

/// A poll that is in the code.
#[derive(Clone, Debug)]
pub struct PlacedPoll {
    pub kind: PollKind,
    pub pos: Pos,
    pub offset: u32,
    /// Each live reference's variable, where it has one.
    pub live: Vec<Option<Arc<str>>>,
}

/// A poll that was left out.
#[derive(Clone, Debug)]
pub struct OmittedPoll {
    pub kind: PollKind,
    pub reason: Reason,
    pub pos: Pos,
    /// The function that the loop or exit is written in.
    pub function: FuncId,
    #[cfg_attr(not(feature = "disassembler"), expect(dead_code))]
    pub(super) source: SourceLoc,
}

/// Every decision for one function.
#[derive(Clone, Debug)]
pub struct Polls {
    /// In order of offset.
    pub placed: Vec<PlacedPoll>,
    /// In order of line. The inlined calls of library functions, such as `len`, are not listed.
    pub omitted: Vec<OmittedPoll>,
}

impl Polls {
    pub fn of(function: &CompiledFunction, program: &Program) -> Self {
        let placed = function.code.finished.map.polls.iter().map(|poll| PlacedPoll {
            kind: poll.kind,
            pos: script_pos(function, program, poll.source),
            offset: poll.offset.0,
            live: live_references(function, poll.safepoint).map(|(_, name)| name).collect(),
        });
        let omitted = listings(function).omitted.iter().filter_map(|omitted| {
            let (written_in, _) = function.info.frames(omitted.source).next()?;
            let is_library_call =
                omitted.reason == Reason::Inlined && program.functions[written_in].author != Author::Script;
            (!is_library_call && function.info.site(omitted.source).purpose != Purpose::Internal).then(|| OmittedPoll {
                kind: omitted.kind,
                reason: omitted.reason,
                pos: script_pos(function, program, omitted.source),
                function: written_in,
                source: omitted.source,
            })
        });
        let mut omitted: Vec<OmittedPoll> = omitted.collect();
        omitted.sort_by_key(|omitted| omitted.pos);
        Self { placed: placed.collect(), omitted }
    }
}

/// The innermost of the script's own frames at `source`, or else the function's own.
pub(super) fn script_frame(function: &CompiledFunction, program: &Program, source: SourceLoc) -> (FuncId, Pos) {
    let mut frames = function.info.frames(source);
    frames
        .find(|&(id, _)| program.functions[id].author == Author::Script)
        .unwrap_or_else(|| function.info.frames(source).last().expect("there is the function's own frame"))
}

fn script_pos(function: &CompiledFunction, program: &Program, source: SourceLoc) -> Pos {
    script_frame(function, program, source).1
}

/// The slots in the map of the call that returns to `offset`, with their variables.
pub(super) fn live_references(
    function: &CompiledFunction,
    offset: CodeOffset,
) -> impl Iterator<Item = (u32, Option<Arc<str>>)> {
    let finished = &function.code.finished;
    let index = finished.map.safepoints.partition_point(|safepoint| safepoint.return_address < offset);
    let roots = finished.map.safepoints[index].roots.iter().zip(&finished.root_values[index]);
    roots.map(|(slot, value)| (slot.0, listings(function).names.get(value).cloned()))
}

/// As dumps name it.
pub fn kind_name(kind: PollKind) -> &'static str {
    match kind {
        PollKind::BackEdge => "back-edge",
        PollKind::Strip => "strip",
        PollKind::Exit => "exit",
        PollKind::Entry => "entry",
    }
}

/// As dumps name it.
pub fn reason_name(reason: Reason) -> &'static str {
    match reason {
        Reason::Inlined => "inlined",
        Reason::Counted => "counted",
        Reason::Covered => "covered",
    }
}
