//! Calls of script functions from Rust, in either tier, and what the interpreter asks of its thread.
//!
//! Every such call is a run of the interpreter, whose first step may be to enter compiled code. So there is always an
//! interpreter for a deoptimised frame to hand its work to, and going back and forth does not deepen the stack.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use smallvec::SmallVec;
use stillpoint_heap::{Mutator, ObjRef};
use stillpoint_interp::{Called, Code, Host, Results, Stack, Thrown};
use stillpoint_jit::abi::FaultKind;
use stillpoint_lang::mir::{Block, Fault, FuncId, LayoutId, NativeId, Program, StaticId, Ty};

use super::code::on_compiler_stack;
use super::context::Cx;
use super::observe::published_word;
use super::version::Version;

/// An interpreted frame has a word for every value of its function, so it is allowed this much more than a native one.
const INTERPRETED_STACK_FACTOR: usize = 4;

/// What an adapter takes: the function's address, then its arguments.
type Words = SmallVec<[u64; 8]>;

impl Cx<'_> {
    /// Calls a function with the bits of its arguments, among which references are not stale.
    ///
    /// # Safety
    /// The arguments have the types of the function's parameters.
    pub unsafe fn call_function(&mut self, callee: FuncId, args: &[u64]) -> Result<Results, Thrown> {
        self.finish_call(|cx| cx.start_call(callee, args))
    }

    /// The same, without copying the arguments, which follow a spare word.
    ///
    /// # Safety
    /// As for [`Self::call_function`].
    #[inline(always)]
    pub unsafe fn call_in_place(&mut self, callee: FuncId, words: &mut [u64]) -> Result<Results, Thrown> {
        let entry = &self.version().compiled[callee];
        let adapter = entry.adapter.load(Acquire);
        if adapter == 0 || self.thread.is_out_of_stack() {
            std::hint::cold_path();
            // SAFETY: the caller's contract.
            return unsafe { self.call_function(callee, &words[1..]) };
        }
        words[0] = entry.code.load(Acquire) as u64;
        self.finish_call(|cx| cx.enter(adapter, words))
    }

    #[inline(always)]
    fn finish_call(&mut self, start: impl FnOnce(&mut Self) -> Result<Called, Thrown>) -> Result<Results, Thrown> {
        let local = self.local();
        let (base, locks) = (local.stack.frames().len(), local.held_locks().len());
        match start(self) {
            Ok(Called::Returned(results)) => Ok(results),
            start => self.interpret(base, locks, start),
        }
    }

    #[cold]
    fn interpret(&mut self, base: usize, locks: usize, start: Result<Called, Thrown>) -> Result<Results, Thrown> {
        stillpoint_interp::run(self, base, start).inspect_err(|Thrown| {
            // An error that cannot be caught runs none of the script's own releases.
            while self.local().held_locks().len() > locks {
                self.abandon_lock();
            }
        })
    }

    #[inline]
    fn start_call(&mut self, callee: FuncId, args: &[u64]) -> Result<Called, Thrown> {
        if self.thread.is_out_of_stack() {
            return Err(self.throw_stack_overflow());
        }
        let version = self.version();
        if !version.compiled[callee].has_adapter() && !version.tiering.compiles_call(callee) {
            return self.push_call(callee, args);
        }
        let mut words = Words::with_capacity(1 + args.len());
        words.push(0);
        words.extend_from_slice(args);
        loop {
            let entry = &self.version().compiled[callee];
            let adapter = entry.adapter.load(Acquire);
            if adapter != 0 {
                words[0] = entry.code.load(Acquire) as u64;
                return self.enter(adapter, &mut words);
            }
            if self.compile_for_call(callee, &mut words[1..]).is_err() {
                self.version().tiering.refuse(callee);
                return self.push_call(callee, &words[1..]);
            }
        }
    }

    #[cold]
    fn compile_for_call(&mut self, callee: FuncId, args: &mut [u64]) -> Result<(), stillpoint_jit::Error> {
        let function = self.program().functions[callee].clone();
        let types = function.params().iter().map(|&param| function.values[param]);
        self.keeping(args, types, |cx| cx.compile(callee, true))
    }

    /// Compiles `function` for the current version, which may have changed again by the time that this returns.
    pub fn compile(&mut self, function: FuncId, for_rust: bool) -> Result<(), stillpoint_jit::Error> {
        let (vm, version) = (self.vm, self.version().clone());
        self.safe_region(move || on_compiler_stack(|| vm.compile(&version, &[function], for_rust)))
    }

    /// Runs `work`, and updates those of `words` that are references.
    pub fn keeping<R>(
        &mut self,
        words: &mut [u64],
        types: impl Iterator<Item = Ty>,
        work: impl FnOnce(&mut Self) -> R,
    ) -> R {
        self.scope(|cx| {
            let references = words.iter_mut().zip(types).filter(|(_, ty)| *ty == Ty::Ref);
            let rooted: Vec<_> = references.map(|(word, _)| (cx.root_word(*word as usize), word)).collect();
            let result = work(cx);
            for (root, word) in rooted {
                *word = cx.get_optional(root).map_or(0, ObjRef::address) as u64;
            }
            result
        })
    }

    fn push_call(&mut self, callee: FuncId, args: &[u64]) -> Result<Called, Thrown> {
        if self.local().stack.bytes() / INTERPRETED_STACK_FACTOR > self.vm.config.stack_size {
            return Err(self.throw_stack_overflow());
        }
        let (code, activations) = (self.version().interpreted[callee].clone(), self.thread.depth() as u32);
        self.local().stack.push_call(code, args, activations);
        Ok(Called::Pushed)
    }

    #[inline]
    fn enter(&mut self, adapter: usize, words: &mut [u64]) -> Result<Called, Thrown> {
        // SAFETY: the adapter and the function are registered code of the current version, and suit these words.
        let returned = unsafe { self.thread.enter(adapter as *const u8, words.as_mut_ptr() as usize) };
        let local = self.local();
        let handed_over = std::mem::take(&mut local.handed_over);
        match returned {
            Err(_) => Err(Thrown),
            Ok(()) if handed_over => Ok(Called::Pushed),
            Ok(()) => Ok(Called::Returned(Results { tag: local.data.tag, last: words[0] })),
        }
    }

    /// On-stack replacement.
    fn enter_loop(&mut self, code: &Code, header: Block) -> Option<Result<Called, Thrown>> {
        let (vm, version) = (self.vm, self.version().clone());
        let generation = version.generation;
        let Ok(compiled) = self.safe_region(move || vm.compile_loop(&version, &code.function, header)) else {
            self.version().tiering.refuse(code.function.id);
            return None;
        };
        if self.version().generation != generation || self.thread.is_out_of_stack() {
            return None;
        }
        let stack = &mut self.local().stack;
        let registers = stack.top().1;
        let mut words = Words::from_elem(compiled.code as u64, 1);
        words.extend(compiled.params.iter().map(|param| registers[param.index()]));
        stack.pop();
        let adapter = compiled.adapter;
        drop(compiled);
        Some(self.enter(adapter, &mut words))
    }

    #[cold]
    fn answer_interpreted_poll(&mut self) -> Result<(), Thrown> {
        let frames = self.local_ref().stack.frames();
        self.thread.publish(published_word(self.program(), frames));
        let outcome = self.answer_poll();
        self.thread.publish(0);
        outcome
    }
}

// SAFETY: collections visit the stack's roots, layouts and statics come from the version's own program, and only a
// hand-over or a call adds frames.
unsafe impl Host for Cx<'_> {
    #[inline]
    fn stack(&mut self) -> &mut Stack {
        &mut self.local().stack
    }

    #[inline]
    fn mutator(&mut self) -> &mut Mutator {
        &mut self.local().data.mutator
    }

    #[inline]
    fn program(&self) -> &Program {
        Version::program(self.version())
    }

    #[inline]
    fn static_object(&self, id: StaticId) -> ObjRef {
        ObjRef::from_address(self.version().statics[id.index()]).expect("a static is an object")
    }

    #[inline]
    fn poll(&mut self) -> Result<(), Thrown> {
        if self.thread.is_armed() { self.answer_interpreted_poll() } else { Ok(()) }
    }

    #[inline]
    fn allocate(&mut self, layout: LayoutId, length: usize) -> Result<ObjRef, Thrown> {
        Cx::allocate(self, layout, length)
    }

    fn lock(&mut self, object: ObjRef) -> Result<(), Thrown> {
        Cx::lock(self, object)
    }

    fn unlock(&mut self) {
        Cx::unlock(self);
    }

    fn call(&mut self, callee: FuncId, args: &[u64]) -> Result<Called, Thrown> {
        self.start_call(callee, args)
    }

    fn call_native(&mut self, native: NativeId, args: &mut [u64]) -> Result<Results, Thrown> {
        // SAFETY: verified MIR passes a native the arguments that it declares.
        let results = unsafe { Cx::call_native(self, native, args.as_mut_ptr()) };
        self.complete_samples();
        results
    }

    fn replace_loop(&mut self, code: &Arc<Code>, header: Block, trips: u32) -> Option<Result<Called, Thrown>> {
        if self.version().tiering.compiles_loop(code.function.id, trips) { self.enter_loop(code, header) } else { None }
    }

    fn throw(&mut self, fault: Fault) -> Thrown {
        let (kind, operands) = FaultKind::of(fault);
        let registers = self.local().stack.top().1;
        let operands = operands.map(|operand| operand.map_or(0, |value| registers[value.index()]));
        self.throw_fault(kind, operands)
    }

    fn catch(&mut self) -> Option<ObjRef> {
        if self.local().halting.is_some() { None } else { self.take_thrown().ok() }
    }
}
