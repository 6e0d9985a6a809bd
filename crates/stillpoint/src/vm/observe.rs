//! Turns the runtime's events, which name addresses, into the engine's, which name the script's functions and lines.

use std::sync::{Arc, OnceLock, Weak};

use stillpoint_interp::Frame;
use stillpoint_jit::FunctionInfo;
use stillpoint_lang::mir::{Author, FlowGraph, FuncId, Loops, Op, PollKind, Pos, Program};
use stillpoint_runtime::{self as runtime, EventKind, LateReport, Position};

use super::Vm;
use super::trace::{Spot, locate, locate_innermost};
use crate::{Event, Location, Poll, Sighting, Stop};

/// The runtime is made before the engine that holds it.
#[derive(Default)]
pub struct Forwarder(OnceLock<Weak<Vm>>);

impl Forwarder {
    pub fn serve(&self, vm: &Arc<Vm>) {
        self.0.get_or_init(|| Arc::downgrade(vm));
    }

    fn emit(&self, event: impl FnOnce(&Vm, &Program) -> Event) {
        if let Some(vm) = self.0.get().and_then(Weak::upgrade) {
            vm.emit(|| event(&vm, vm.latest().program()));
        }
    }
}

impl runtime::Observer for Forwarder {
    fn on_event(&self, event: &runtime::Event) {
        self.emit(|_, program| {
            Event::Stop(Stop {
                operation: event.operation,
                target: match &event.kind {
                    EventKind::Safepoint => None,
                    EventKind::Handshake { name, .. } => Some(name.clone()),
                },
                threads: event.threads,
                awaited: event.awaited,
                start: event.start,
                running: event.running,
                time_to_safepoint: event.time_to_safepoint,
                cleanup: event.cleanup.clone(),
                operation_time: event.operation_time,
                stopped: event.stopped,
                last: event.last.as_ref().map(|last| sighting(program, last)),
            })
        });
    }

    fn on_late(&self, report: &LateReport) {
        self.emit(|vm, program| {
            let late = |thread: &runtime::Sighting| Sighting {
                stalling_loop: stalling_loop(vm, program, &thread.position),
                ..sighting(program, thread)
            };
            let threads = report.threads.iter().map(late).collect();
            Event::Late { operation: report.operation, waited: report.waited, threads }
        });
    }
}

fn sighting(program: &Program, sighting: &runtime::Sighting) -> Sighting {
    Sighting { thread: sighting.name.clone(), at: location(program, &sighting.position), stalling_loop: None }
}

/// The innermost loop round `position`, if it has no poll. For a loop of the library's, that is the script's call.
fn stalling_loop(vm: &Vm, program: &Program, position: &Position) -> Option<Location> {
    let Position::Compiled(address) = position else { return None };
    let mut frames = FunctionInfo::of(address.function()).filter(|_| vm.may_stall())?.frames(address.source());
    let (kind, header) = frames.by_ref().find_map(|spot| innermost_loop(program, spot))?;
    let has_no_poll = kind == PollKind::Counted || vm.config.poll == Poll::None;
    locate_innermost(program, std::iter::once(header).chain(frames)).filter(|_| has_no_poll)
}

fn innermost_loop(program: &Program, (id, pos): Spot) -> Option<(PollKind, Spot)> {
    let function = &program.functions[id];
    let loops = Loops::new(function, &FlowGraph::new(function));
    let holding = function
        .blocks
        .iter_enumerated()
        .filter(|(_, block)| block.origin.pos == pos || block.all_insts().any(|inst| inst.origin.pos == pos));
    let (block, _) = holding.max_by_key(|&(block, _)| loops.depth(block))?;
    let poll = function.blocks[loops[loops.innermost(block)?].header].insts.first()?;
    let Op::Poll(kind) = poll.op else { return None };
    Some((kind, (id, poll.origin.pos)))
}

fn location(program: &Program, position: &Position) -> Option<Location> {
    match position {
        Position::Compiled(address) => {
            locate_innermost(program, FunctionInfo::of(address.function())?.frames(address.source()))
        }
        Position::Published(word) => {
            let function = FuncId::from_usize(word >> 32);
            Some(locate(
                program,
                (function, Pos { line: *word as u32, column: 1, ..program.functions[function].start }),
            ))
        }
        Position::Unknown => None,
    }
}

/// Where the interpreter is, in the script's own code if that is near: a function and a line, which is never zero.
pub fn published_word(program: &Program, frames: &[Frame]) -> usize {
    let mut near = frames.iter().rev().take(8);
    let frame = near.find(|frame| program.functions[frame.code.function.id].author == Author::Script).or(frames.last());
    frame.map_or(0, |frame| frame.code.function.id.index() << 32 | frame.pos().line as usize)
}
