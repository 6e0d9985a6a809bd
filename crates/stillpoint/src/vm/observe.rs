//! Turns the runtime's events, which name addresses, into the engine's, which name the script's functions and lines.

use std::sync::{Arc, OnceLock, Weak};

use stillpoint_interp::Frame;
use stillpoint_jit::FunctionInfo;
use stillpoint_lang::mir::{Author, FuncId, Pos, Program};
use stillpoint_runtime::{self as runtime, EventKind, LateReport, Position};

use super::Vm;
use super::trace::{locate, locate_innermost};
use crate::{Event, Location, Sighting, Stop};

/// The runtime is made before the engine that holds it.
#[derive(Default)]
pub struct Forwarder(OnceLock<Weak<Vm>>);

impl Forwarder {
    pub fn serve(&self, vm: &Arc<Vm>) {
        self.0.get_or_init(|| Arc::downgrade(vm));
    }

    fn emit(&self, event: impl FnOnce(&Program) -> Event) {
        if let Some(vm) = self.0.get().and_then(Weak::upgrade) {
            vm.emit(|| event(vm.latest().program()));
        }
    }
}

impl runtime::Observer for Forwarder {
    fn on_event(&self, event: &runtime::Event) {
        self.emit(|program| {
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
        self.emit(|program| {
            let threads = report.threads.iter().map(|thread| sighting(program, thread)).collect();
            Event::Late { operation: report.operation, waited: report.waited, threads }
        });
    }
}

fn sighting(program: &Program, sighting: &runtime::Sighting) -> Sighting {
    Sighting { thread: sighting.name.clone(), at: location(program, &sighting.position) }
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
