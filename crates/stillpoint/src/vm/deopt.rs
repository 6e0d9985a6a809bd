//! Deoptimisation: a compiled frame goes on as interpreter frames.
//!
//! It is lazy. An operation only diverts a frame's return address, and the frame's own thread does the rest when the
//! call returns, so a stop costs the same however much state there is to rebuild.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use stillpoint_heap::ObjRef;
use stillpoint_interp::{Called, Code, Results, Thrown};
use stillpoint_jit::{FunctionInfo, Purpose, SiteState};
use stillpoint_lang::mir::{Op, Source, StateFrame, Ty};
use stillpoint_runtime::{Frames, Resumed};

use super::context::{Cx, LEAVE_OLD_CODE, Rooted};
use super::trace::locate_innermost;
use super::{Halt, Vm};
use crate::Event;

/// Diverts each frame whose code `is_unwanted`, by its address. Says whether one would still run on in that code,
/// because it has stopped where it has no frame state, as in an allocation. Only the innermost can have.
pub fn divert(frames: Frames, is_unwanted: impl Fn(usize) -> bool) -> bool {
    let mut runs_on = false;
    for frame in frames.filter(|frame| is_unwanted(frame.function.code.start)) {
        let Some(info) = FunctionInfo::of(frame.function) else { continue };
        let site = info.site(frame.safepoint.source);
        // A function without a resume block makes no call and has no loop that polls.
        if site.state.is_some() && frame.function.map.resume.is_some() {
            frame.divert();
        } else {
            runs_on |= !matches!(site.purpose, Purpose::Return | Purpose::Resumed);
        }
    }
    runs_on
}

impl Vm {
    /// Sends every compiled frame of every thread to the interpreter. The code stays, and hot loops get back into it.
    pub fn deoptimize(&self) {
        self.runtime.stop_the_world("deoptimize", |world| {
            world.threads().for_each(|thread| _ = divert(thread.frames(), |_| true))
        });
    }
}

impl Cx<'_> {
    /// Serves [`LEAVE_OLD_CODE`]. The request stands until it is done.
    pub(super) fn leave_old_code(&mut self) {
        let (generation_at, current) = (self.vm.code.generations(), self.version().generation);
        // SAFETY: the thread is running, and left compiled code by a stub whose function is still under way.
        if !divert(unsafe { self.thread.frames() }, |address| generation_at(address) != current) {
            self.thread.clear_requests(LEAVE_OLD_CODE);
        }
    }

    /// Finishes the call of the frame that has just been diverted, and gives its results.
    ///
    /// # Safety
    /// That frame's resume block has called this, with no safepoint on the way.
    pub(super) unsafe fn resume_in_interpreter(&mut self) -> Result<Results, Thrown> {
        let thread = self.thread;
        // SAFETY: the caller's contract.
        let (resumed, mut frames) = unsafe { (thread.take_resumed().expect("a frame was diverted"), thread.frames()) };
        let info = FunctionInfo::of(resumed.frame.function).expect("only script functions are diverted");
        let source = resumed.frame.safepoint.source;
        let state = info.site(source).state.as_deref().expect("a diverted frame has a state");
        // Where Rust made the call, its own run of the interpreter takes over, and the compiled frame can go.
        let hands_over = frames.nth(1).is_some_and(|caller| FunctionInfo::of(caller.function).is_none());

        let base = self.local().stack.frames().len();
        let activations = (thread.depth() - usize::from(hands_over)) as u32;
        let start = self.scope(|cx| {
            cx.rebuild(&resumed, state, activations, |cx| {
                let version = cx.version().clone();
                cx.emit(|| Event::Deoptimized {
                    thread: thread.name().into(),
                    at: locate_innermost(version.program(), info.frames(source)),
                    frames: state.frames.frames.len(),
                    objects: state.frames.objects.len(),
                });
            })
        });
        let start = start.map(|results| {
            let stack = &mut self.local().stack;
            match info.site(source).purpose {
                Purpose::OuterLoop => stack.repeat_hot_poll(),
                _ => stack.finish_instruction(results),
            }
            Called::Pushed
        });
        if !hands_over {
            return stillpoint_interp::run(self, base, start);
        }
        self.local().handed_over = true;
        start.map(|_| Results::default())
    }

    /// Pushes the interpreter's frames, and says how the instruction that the innermost waits in has ended. `while_rooted` may stop.
    fn rebuild(
        &mut self,
        resumed: &Resumed,
        state: &SiteState,
        activations: u32,
        while_rooted: impl FnOnce(&mut Self),
    ) -> Result<Results, Thrown> {
        let frames = &state.frames.frames;
        let codes: Vec<Arc<Code>> = frames.iter().map(|frame| self.code_of(frame)).collect();
        let (innermost, code) = frames.last().zip(codes.last()).expect("a state has a frame");
        let inst = code.inst(innermost.at).expect("a frame waits in an instruction");
        let result_type = inst.results.last().map_or(Ty::Int, |&result| code.function.values[result]);
        let is_in_float_register = result_type == Ty::Float && !matches!(inst.op, Op::CallNative { .. });
        let thrown = resumed.thrown || self.local().data.error != 0;
        let result = if thrown {
            0
        } else if is_in_float_register {
            resumed.float
        } else {
            resumed.integer
        };
        let tag = self.local().data.tag;

        let types = || state.values.iter().map(|&(_, ty)| ty).chain([result_type]);
        let bits = resumed.frame.state().chain([result]).zip(types());
        let mut words: Vec<u64> = bits.map(|(bits, ty)| if ty == Ty::Bool { bits & 1 } else { bits }).collect();
        let objects = self.keeping(&mut words, types(), |cx| {
            while_rooted(cx);
            let allocate = |object: &stillpoint_lang::mir::VirtualObject| {
                cx.try_allocate(object.layout, 0).map(|new| cx.root(new))
            };
            let objects: Vec<Rooted> = state.frames.objects.iter().map(allocate).collect::<Option<_>>()?;
            Some(objects.into_iter().map(|object| cx.get(object)).collect::<Vec<ObjRef>>())
        });
        // Without its objects the frame cannot even run its handlers.
        let objects = objects.ok_or_else(|| self.abandon(Halt::Failed("out of memory while deoptimising".into())))?;

        let read = |source: Source| match source {
            Source::Value(value) => words[state.values.partition_point(|&(known, _)| known < value)],
            Source::Object(index) => objects[index as usize].address() as u64,
        };
        for (&object, described) in objects.iter().zip(&state.frames.objects) {
            for (index, &source) in described.fields.iter().enumerate() {
                let is_reference = self.program().fields(described.layout)[index].ty == Ty::Ref;
                // SAFETY: the object has this layout, and nothing has stopped since the roots were read.
                unsafe {
                    if is_reference {
                        object.set_ref_field(
                            index,
                            ObjRef::from_address(read(source) as usize),
                            &mut self.local().data.mutator,
                        );
                    } else {
                        object.field(index).store(read(source), Relaxed);
                    }
                }
            }
        }
        let stack = &mut self.local().stack;
        for (frame, code) in frames.iter().zip(codes) {
            stack.push_waiting(
                code,
                frame.at,
                frame.values.iter().map(|&(value, source)| (value, read(source))),
                activations,
            );
        }
        if thrown {
            return Err(Thrown);
        }
        Ok(Results { tag, last: words[words.len() - 1] })
    }

    /// A call finishes as it began, also where its function has been replaced since.
    fn code_of(&self, frame: &StateFrame) -> Arc<Code> {
        let current = &self.version().interpreted[frame.function.id];
        if Arc::ptr_eq(&current.function, &frame.function) {
            current.clone()
        } else {
            Arc::new(Code::new(frame.function.clone()))
        }
    }
}
