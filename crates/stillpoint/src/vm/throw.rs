//! Making errors, and reading them.
//!
//! An error keeps its frames as numbers. Most are caught and dropped, so the text of a trace is made only on request.

use std::sync::atomic::Ordering::Relaxed;

use stillpoint_heap::ObjRef;
use stillpoint_interp::Thrown;
use stillpoint_jit::abi::FaultKind;
use stillpoint_lang::mir::LayoutId;

use super::Halt;
use super::context::{Cx, Rooted};
use super::roots::GlobalRoot;
use super::trace::{Spots, Walk};
use crate::{Error, ScriptError};

const MESSAGE: usize = 0;
const FRAMES: usize = 1;
/// A trace may end here once it has passed a handler, so a caught error costs little however deep the stack is.
const ENOUGH_FRAMES: usize = 64;
const OUT_OF_MEMORY: &str = "out of memory";

impl Cx<'_> {
    /// Raises a new error with this message.
    #[cold]
    pub fn throw(&mut self, message: &str) -> Thrown {
        // A message may quote any amount of a script's text, and is copied with no poll.
        let message = &message[..message.floor_char_boundary(super::text::QUICK_COPY_BYTES * 8)];
        let error = self.scope(|cx| {
            let string = cx.try_allocate(LayoutId::STR, message.len())?;
            // SAFETY: it was just allocated, with this length.
            unsafe { string.bytes_mut() }.copy_from_slice(message.as_bytes());
            let string = cx.root(string);
            cx.new_error(string)
        });
        self.throw_made(error)
    }

    #[cold]
    pub fn throw_out_of_memory(&mut self) -> Thrown {
        self.throw(OUT_OF_MEMORY)
    }

    #[cold]
    pub fn throw_stack_overflow(&mut self) -> Thrown {
        self.throw("stack overflow")
    }

    /// Raises what an instruction of either tier asks for.
    pub fn throw_fault(&mut self, kind: FaultKind, [a, b]: [u64; 2]) -> Thrown {
        match kind {
            FaultKind::IndexOutOfBounds => self.throw_index(a as i64, b as i64),
            FaultKind::DivisionByZero => self.throw("division by zero"),
            FaultKind::UnwrappedNil => self.throw("unwrapped nil"),
            FaultKind::NegativeLength => self.throw(&format!("negative length: {}", a as i64)),
            FaultKind::Message => {
                let error = self.scope(|cx| {
                    let message = cx.root_word(a as usize);
                    cx.new_error(message)
                });
                self.throw_made(error)
            }
            FaultKind::Error => self.throw_made(ObjRef::from_address(a as usize)),
        }
    }

    fn throw_index(&mut self, index: i64, length: i64) -> Thrown {
        self.throw(&format!("index out of bounds: the length is {length} but the index is {index}"))
    }

    /// Raises `error`, or else the one that stands in where there was no memory to make it. This is a throw's poll.
    pub fn throw_made(&mut self, error: Option<ObjRef>) -> Thrown {
        match error.or_else(|| self.vm.spare_error.get()?.get(self)) {
            Some(error) => self.local().data.error = error.address(),
            None => return self.abandon(Halt::Failed(OUT_OF_MEMORY.into())),
        }
        self.poll().err().unwrap_or(Thrown)
    }

    pub(super) fn make_spare_error(&mut self) {
        if self.vm.spare_error.get().is_none() {
            let message = self.vm.heap.immortal(LayoutId::STR.raw(), OUT_OF_MEMORY.as_bytes());
            let error = self.scope(|cx| {
                let message = cx.root(message);
                cx.new_error(message)
            });
            if let Some(error) = error {
                _ = self.vm.spare_error.set(GlobalRoot::new(self, error));
            }
        }
    }

    fn new_error(&mut self, message: Rooted) -> Option<ObjRef> {
        let mut spots = Spots::with_capacity(ENOUGH_FRAMES);
        self.gather_spots(&mut spots);
        let frames = self.try_allocate(LayoutId::INTS, 1 + 2 * spots.len())?;
        spots.write_words(|index, word| {
            // SAFETY: it was just allocated, with an element for each word.
            unsafe { frames.element(index) }.store(word, Relaxed);
        });
        let frames = self.root(frames);
        let error = self.try_allocate(LayoutId::ERROR, 0)?;
        let (message, frames, mutator) = (self.get(message), self.get(frames), &mut self.local().data.mutator);
        // SAFETY: it was just allocated, and both of its fields are references.
        unsafe {
            error.set_ref_field(MESSAGE, Some(message), mutator);
            error.set_ref_field(FRAMES, Some(frames), mutator);
        }
        Some(error)
    }

    /// As many of the thread's own frames as an error needs.
    fn gather_spots(&mut self, spots: &mut Spots) {
        let (thread, mut is_caught) = (self.thread, false);
        // SAFETY: the thread is running, and left compiled code by a stub whose function is still under way.
        let mut walk = Walk::new(unsafe { thread.frames() }, &self.local().stack);
        while !(is_caught && spots.len() >= ENOUGH_FRAMES)
            && let Some(catches) = walk.step(&self.local_ref().stack, self.program(), |spot| spots.push(spot))
        {
            is_caught |= catches;
            thread.poll();
        }
        spots.is_cut = walk.next(&self.local_ref().stack).is_some();
    }

    /// Where `error` was made.
    pub fn error_spots(&self, error: Rooted) -> Spots {
        // SAFETY: it is rooted, and an error's frames are an array of words that scripts cannot reach.
        let words: Vec<u64> = unsafe {
            let frames = self.get(error).ref_field(FRAMES).expect("an error has frames");
            (0..frames.length()).map(|index| frames.element(index).load(Relaxed)).collect()
        };
        Spots::from_words(&words)
    }

    pub fn describe_error(&mut self, error: Rooted) -> ScriptError {
        let (spots, version) = (self.error_spots(error), self.version().clone());
        self.scope(|cx| {
            // SAFETY: it is rooted, and an error's message is a string.
            let message = cx.root(unsafe { cx.get(error).ref_field(MESSAGE) }.expect("an error has a message"));
            cx.with_texts_blocking([message], |[message]| {
                let program = version.program();
                let line = |(_, pos): super::trace::Spot| program.files[pos.file].line(pos.line);
                let source_line = spots.innermost().and_then(line).map(str::to_owned);
                ScriptError { message: message.into(), trace: spots.trace(program), thread: None, source_line }
            })
        })
    }

    /// Takes the error that is on its way, or says why there is none to catch. No safepoint.
    pub fn take_thrown(&mut self) -> Result<ObjRef, Halt> {
        let local = self.local();
        let error = ObjRef::from_address(std::mem::take(&mut local.data.error));
        local.halting.take().map_or_else(|| Ok(error.expect("something was thrown")), Err)
    }

    /// Takes whatever is on its way, for the host.
    pub fn take_error(&mut self) -> Error {
        match self.take_thrown() {
            Ok(error) => self.scope(|cx| {
                let (object, error) = (GlobalRoot::new(cx, error), cx.root(error));
                let described = cx.describe_error(error);
                cx.local().escaped = Some((object, described.clone()).into());
                described.into()
            }),
            Err(halt) => halt.into(),
        }
    }

    /// Raises an error that a host function passes on. It keeps its trace if [`Self::take_error`] gave it last.
    pub fn throw_again(&mut self, error: &ScriptError) -> Thrown {
        match self.local().escaped.take().filter(|escaped| escaped.1 == *error) {
            Some(escaped) => self.throw_made(escaped.0.get(self)),
            None => self.throw(&error.message),
        }
    }
}
