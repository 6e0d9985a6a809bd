//! The interpreter's frames, and the references in them.
//!
//! Each SSA value has a register. Only those that are live count as roots, as in compiled code, so both tiers free an
//! object at the same place. A dead register may hold a stale reference, and is never read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use stillpoint_lang::mir::{Function, Inst, Liveness, Point, Pos, Terminator, Ty, Value};

use crate::Results;

/// A baseline function, with what has been worked out about it. Threads share it.
#[derive(Debug)]
pub struct Code {
    pub function: Arc<Function>,
    liveness: OnceLock<Liveness>,
    roots: Mutex<HashMap<Point, Arc<[Value]>>>,
}

impl Code {
    pub fn new(function: Arc<Function>) -> Self {
        Self { function, liveness: OnceLock::new(), roots: Mutex::default() }
    }

    /// The instruction at `point`, or `None` at a terminator other than `Try`.
    #[inline]
    pub fn inst(&self, point: Point) -> Option<&Inst> {
        let block = &self.function.blocks[point.block];
        block.insts.get(point.index as usize).or(match &block.terminator {
            Terminator::Try { inst, .. } => Some(inst),
            _ => None,
        })
    }

    /// The references that are live before the instruction at `point`, and until it ends.
    fn roots_at(&self, point: Point) -> Arc<[Value]> {
        let mut roots = self.roots.lock().unwrap_or_else(PoisonError::into_inner);
        let roots = roots.entry(point).or_insert_with(|| {
            let mut live =
                self.liveness.get_or_init(|| Liveness::new(&self.function)).live_after(&self.function, point);
            self.inst(point).expect("a frame stops only at an instruction").for_each_operand(|&value| live.push(value));
            live.into_iter().filter(|&value| self.function.values[value] == Ty::Ref).collect()
        });
        roots.clone()
    }
}

/// One call.
#[derive(Debug)]
pub struct Frame {
    pub code: Arc<Code>,
    /// The instruction that it is about to run, or waits in.
    pub at: Point,
    /// How many runs of compiled code lie below it on the thread's stack.
    pub activations: u32,
    pub(crate) loop_trips: u32,
    registers: usize,
}

impl Frame {
    pub fn pos(&self) -> Pos {
        let function = &self.code.function;
        self.code.inst(self.at).map_or(function.blocks[self.at.block].origin, |inst| inst.origin).pos
    }
}

/// A thread's interpreted frames.
#[derive(Debug, Default)]
pub struct Stack {
    pub(crate) frames: Vec<Frame>,
    registers: Vec<u64>,
}

impl Stack {
    /// Outermost first.
    #[inline]
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// The memory that its frames take.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.frames) + size_of_val(&*self.registers)
    }

    /// Starts a call.
    #[inline]
    pub fn push_call(&mut self, code: Arc<Code>, args: &[u64], activations: u32) {
        let registers = self.push(code, Point { block: Function::ENTRY, index: 0 }, activations);
        let function = &self.frames[self.frames.len() - 1].code.function;
        for (param, &arg) in function.params().iter().zip(args) {
            self.registers[registers + param.index()] = arg;
        }
    }

    /// Adds a frame that waits in the instruction at `at`, with the values that are live after it.
    pub fn push_waiting(
        &mut self,
        code: Arc<Code>,
        at: Point,
        values: impl Iterator<Item = (Value, u64)>,
        activations: u32,
    ) {
        let registers = self.push(code, at, activations);
        for (value, bits) in values {
            self.registers[registers + value.index()] = bits;
        }
    }

    #[inline]
    fn push(&mut self, code: Arc<Code>, at: Point, activations: u32) -> usize {
        let registers = self.registers.len();
        self.registers.resize(registers + code.function.values.len(), 0);
        self.frames.push(Frame { code, at, activations, loop_trips: 0, registers });
        registers
    }

    #[inline]
    pub fn pop(&mut self) {
        let frame = self.frames.pop().expect("there is a frame");
        self.registers.truncate(frame.registers);
    }

    /// The top frame and its registers.
    #[inline]
    pub fn top(&mut self) -> (&mut Frame, &mut [u64]) {
        let frame = self.frames.last_mut().expect("there is a frame");
        let registers = &mut self.registers[frame.registers..];
        (frame, registers)
    }

    /// Ends the instruction that the top frame waits in.
    #[inline]
    pub fn finish_instruction(&mut self, results: Results) {
        let (frame, registers) = self.top();
        let block = &frame.code.function.blocks[frame.at.block];
        match frame.code.inst(frame.at).expect("a frame waits only in an instruction").results[..] {
            [last] => registers[last.index()] = results.last,
            [tag, last] => (registers[tag.index()], registers[last.index()]) = (results.tag, results.last),
            _ => {}
        }
        match block.terminator {
            Terminator::Try { ok, .. } if frame.at.index as usize == block.insts.len() => {
                frame.at = Point { block: ok, index: 0 }
            }
            _ => frame.at.index += 1,
        }
    }

    /// Has the top frame, which waits in a loop's poll, run it again and report itself as very hot there.
    pub fn repeat_hot_poll(&mut self) {
        self.top().0.loop_trips = (1 << 20) * crate::TRIPS_BETWEEN_REPORTS - 1;
    }

    /// Visits the registers that hold live references, each of which may be null.
    pub fn roots(&mut self, visit: &mut dyn FnMut(*mut usize)) {
        let registers = self.registers.as_mut_ptr();
        for frame in &self.frames {
            for value in frame.code.roots_at(frame.at).iter() {
                visit(registers.wrapping_add(frame.registers + value.index()).cast());
            }
        }
    }
}
