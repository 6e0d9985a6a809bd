//! Lowers optimised MIR to Cranelift IR, with the annotations that the poll pass needs.
//!
//! Invariant: an address inside an object is computed right where it is used, from the reference, so that none lives
//! across a safepoint. No load is marked `can_move`, since Cranelift would sink it past a call that moves its object.

mod allocation;
mod arithmetic;
mod branches;
mod calls;
mod constants;
mod locks;
mod memory;

use cranelift_codegen::ir::{self, BlockArg, FuncRef, InstBuilder, SourceLoc, StackSlot, TrapCode, UserFuncName};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{
    self, FlowGraph, FrameState, FuncId, Inst, Loops, Op, Origin, Program, Terminator, Ty, Value,
};
use stillpoint_stackmaps::{Annotations, Offer};

use crate::abi::{self, Helper, Statics};
use crate::compile::Compiler;
use crate::info::{FunctionInfo, Purpose, Site, SiteState};
use crate::opt::Defs;
use crate::target::{Architecture, machine_type};
pub(crate) use calls::{Callee, import_helper};
use constants::LoopConstants;
use memory::Region;

/// A function in Cranelift IR, before the poll pass.
pub(crate) struct Lowered {
    pub func: ir::Function,
    pub annotations: Annotations,
    pub info: FunctionInfo,
    /// The MIR value that each reference stands for.
    pub references: Vec<(ir::Value, Value)>,
    /// The functions that it calls, or makes closures of.
    pub needs: Vec<FuncId>,
}

/// Where an instruction's errors go, if the function catches them.
type Catch = Option<ir::Block>;

const UNREACHABLE: TrapCode = TrapCode::unwrap_user(1);

pub(crate) fn lower(program: &Program, mir: &mir::Function, statics: Statics, compiler: &Compiler) -> Lowered {
    let architecture = compiler.options.target.architecture();
    let signature = architecture.signature(mir.params().iter().map(|&param| mir.values[param]), &mir.results);
    let mut func = ir::Function::with_name_signature(UserFuncName::user(0, mir.id.raw()), signature);
    func.params.ensure_base_srcloc(SourceLoc::new(0));
    let mut scratch = FunctionBuilderContext::new();
    let (flow, defs) = (FlowGraph::new(mir), Defs::new(mir));
    let loops = Loops::new(mir, &flow);
    let mut uses = index_vec![0; mir.values.len()];
    mir.blocks.iter().for_each(|data| data.for_each_operand(|&value| uses[value] += 1));
    let mut lowering = Lowering {
        uses,
        is_trivial: mir.blocks.len() == 1 && mir.blocks[0].insts.iter().all(|inst| !inst.op.may_throw(program)),
        loop_constants: LoopConstants::new(program, mir, &flow, &loops, &defs),
        defs,
        loops,
        block: mir::Function::ENTRY,
        b: FunctionBuilder::new(&mut func, &mut scratch),
        program,
        mir,
        statics,
        architecture,
        annotations: Annotations::default(),
        values: index_vec![None; mir.values.len()],
        blocks: IndexVec::new(),
        sites: Vec::new(),
        shared_sites: FxHashMap::default(),
        catches: false,
        origin: Origin { pos: mir.start, inlined: None },
        imports: FxHashMap::default(),
        native_args: None,
        references: Vec::new(),
        needs: Vec::new(),
    };
    lowering.function(&flow);
    let Lowering { b, annotations, sites, references, needs, .. } = lowering;
    b.finalize(compiler.isa.frontend_config());
    let info = FunctionInfo { id: mir.id, name: mir.name.clone(), is_loop: false, sites, inlined: mir.inlined.clone() };
    Lowered { func, annotations, info, references, needs }
}

struct Lowering<'a> {
    b: FunctionBuilder<'a>,
    program: &'a Program,
    mir: &'a mir::Function,
    defs: Defs,
    uses: IndexVec<Value, u32>,
    /// Whether the function is one block without calls, where no two values compete for a fixed register.
    is_trivial: bool,
    loops: Loops,
    loop_constants: LoopConstants,
    /// The block being lowered.
    block: mir::Block,
    statics: Statics<'a>,
    architecture: Architecture,
    annotations: Annotations,
    values: IndexVec<Value, Option<ir::Value>>,
    blocks: IndexVec<mir::Block, ir::Block>,
    sites: Vec<Site>,
    shared_sites: FxHashMap<(Origin, Purpose, bool), SourceLoc>,
    /// Whether the instruction being lowered is that of a `Try`.
    catches: bool,
    /// Of the instruction being lowered.
    origin: Origin,
    imports: FxHashMap<Callee, FuncRef>,
    native_args: Option<StackSlot>,
    references: Vec<(ir::Value, Value)>,
    needs: Vec<FuncId>,
}

impl Lowering<'_> {
    fn function(&mut self, flow: &FlowGraph) {
        let mir = self.mir;
        self.site(Purpose::Plain);
        self.blocks = mir.blocks.iter().map(|_| self.b.create_block()).collect();
        for &block in flow.order() {
            for &param in &mir.blocks[block].params {
                let value = self.b.append_block_param(self.blocks[block], machine_type(mir.values[param]));
                self.define(param, value);
            }
            if mir.blocks[block].cold && block != mir::Function::ENTRY {
                self.b.set_cold_block(self.blocks[block]);
            }
        }
        for &block in flow.order() {
            self.block = block;
            self.b.switch_to_block(self.blocks[block]);
            let mut rest = &mir.blocks[block].insts[..];
            while let [inst, ..] = rest {
                let taken = self.merge_allocations(rest).unwrap_or_else(|| {
                    self.inst(inst, None);
                    1
                });
                rest = &rest[taken..];
            }
            self.terminator(&mir.blocks[block]);
        }
        if self.sites.iter().any(|site| site.state.is_some()) && self.can_be_diverted() {
            self.resume_block();
        }
        for (id, call) in mir.inlined.iter_enumerated() {
            self.origin = Origin { pos: self.program.functions[call.callee].end, inlined: Some(id) };
            let exit = self.site(Purpose::Return);
            self.annotations.inlined_call(exit);
        }
        self.b.seal_all_blocks();
    }

    /// A function whose only state is its entry's, and that calls nothing, runs to its end without a stack check.
    fn can_be_diverted(&self) -> bool {
        let mut insts = self.mir.blocks.iter().flat_map(|block| block.all_insts());
        insts.any(|inst| inst.state.is_some() && inst.op != Op::Poll(mir::PollKind::Entry))
    }

    fn inst(&mut self, inst: &Inst, catch: Catch) {
        self.origin = inst.origin;
        self.enter_site(Purpose::Plain);
        inst.op.for_each_operand(|&operand| self.prepare(operand));
        let result_type = inst.results.first().map(|&result| self.mir.values[result]);
        let result = match inst.op {
            // This one serves frame states, which need its bits alone.
            Op::Const(_) => return self.prepare(inst.results[0]),
            Op::Unary(op, a) => self.unary(op, a),
            Op::Binary(op, a, b) => self.binary(op, a, b),
            Op::Compare(op, a, b) => self.compare(op, a, b, false),
            Op::Select { condition, then, otherwise } => {
                let [condition, then, otherwise] = [condition, then, otherwise].map(|value| self.value(value));
                self.b.ins().select(condition, then, otherwise)
            }
            Op::Splat(lane) => {
                let lane = self.value(lane);
                self.b.ins().splat(machine_type(result_type.expect("it has a result")), lane)
            }
            Op::Pair(low, high) => {
                let (low, high) = (self.value(low), self.value(high));
                let vector = self.b.ins().splat(machine_type(result_type.expect("it has a result")), low);
                self.b.ins().insertlane(vector, high, 1)
            }
            Op::Lane(vector, lane) => {
                let vector = self.value(vector);
                self.b.ins().extractlane(vector, lane)
            }
            Op::BlackBox(value) => self.black_box(value),
            Op::Narrow(object) => self.value(object),
            Op::LayoutOf(object) => self.layout_of(self.value(object)),
            Op::SyncWord(object) => self.sync_word_of(object),
            Op::New { layout, ref fields } => self.new_record(layout, fields, catch),
            Op::NewArray { layout, length } => self.new_array(layout, length, catch),
            Op::Load { field, object } => self.load_field(field, object),
            Op::Store { field, object, value, barrier } => return self.store_field(field, object, value, barrier),
            Op::Length(array) => self.length(array),
            Op::Get { layout, array, index } => self.get(layout, array, index, result_type.expect("it has a result")),
            Op::Set { layout, array, index, value, barrier } => return self.set(layout, array, index, value, barrier),
            Op::StringWord { string, index } => self.string_word(string, index),
            Op::Atomic { field, object, access } => match self.atomic(field, object, access) {
                Some(result) => result,
                None => return,
            },
            Op::Lock(object) => return self.lock(inst, object),
            Op::Unlock => return self.unlock(),
            Op::Call { callee, ref args } => return self.call(inst, callee, args, catch),
            Op::CallClosure { ref args } => return self.call_closure(inst, args, catch),
            Op::CallNative { native, ref args } => return self.call_native(inst, native, args, catch),
            Op::Throw(fault) => return self.throw(fault, catch),
            Op::Poll(kind) => return self.offer_poll(inst, kind),
            Op::Deoptimize => {
                self.with_state(inst, Purpose::OuterLoop, |this| this.call_helper(Helper::Deoptimize, &[]));
                return;
            }
        };
        self.define(inst.results[0], result);
    }

    fn terminator(&mut self, block: &mir::BlockData) {
        self.origin = block.origin;
        self.enter_site(Purpose::Plain);
        self.make_loop_constants();
        if !matches!(block.terminator, Terminator::Try { .. }) {
            block.terminator.for_each_operand(|&operand| self.prepare(operand));
        }
        match &block.terminator {
            Terminator::Jump(edge) => {
                let args = self.edge_args(edge);
                self.b.ins().jump(self.blocks[edge.target], &args);
            }
            Terminator::Branch { condition, then, otherwise } => self.branch(*condition, then, otherwise),
            Terminator::Switch { value, cases, default } => self.switch(*value, cases, *default),
            Terminator::Try { inst, ok, catch } => self.try_inst(inst, *ok, *catch),
            Terminator::Return(results) => {
                self.enter_site(Purpose::Return);
                if let [tag, _] = results[..] {
                    self.store_context(self.value(tag), abi::TAG);
                }
                let last = results.last().map(|&result| self.argument(result));
                self.b.ins().return_(last.as_slice());
            }
            Terminator::Unreachable => _ = self.b.ins().trap(UNREACHABLE),
        }
    }

    fn try_inst(&mut self, inst: &Inst, ok: mir::Block, catch: mir::Block) {
        let landing = self.cold_block();
        self.catches = true;
        self.inst(inst, Some(landing));
        self.catches = false;
        let next = if matches!(inst.op, Op::Throw(_)) { landing } else { self.blocks[ok] };
        self.b.ins().jump(next, &[]);

        self.b.switch_to_block(landing);
        let error = self.load_context(ir::types::I64, abi::ERROR);
        let null = self.int(0);
        self.store_context(null, abi::ERROR);
        self.b.ins().jump(self.blocks[catch], &[error.into()]);
    }

    fn offer_poll(&mut self, inst: &Inst, kind: mir::PollKind) {
        let (source, state) = self.state_site(inst, Purpose::Plain);
        let offer = match kind {
            mir::PollKind::Entry => {
                self.annotations.entry(source, state);
                for &param in if self.is_trivial { &[] } else { self.mir.params() } {
                    let copy = self.detach(self.value(param));
                    self.define(param, copy);
                }
                return;
            }
            mir::PollKind::BackEdge => Offer::BackEdge,
            mir::PollKind::Counted => Offer::Counted,
            mir::PollKind::Strip => Offer::Strip,
        };
        let current = self.current_block();
        let is_fresh = self.b.func.layout.first_inst(current).is_none() && !self.annotations.has_offer(current);
        if !is_fresh {
            let next = self.next_block();
            self.b.ins().jump(next, &[]);
            self.b.switch_to_block(next);
        }
        self.annotations.offer_poll(self.current_block(), offer, source, state);
    }

    /// Where the runtime sends a frame that was deoptimised while it waited in a call.
    fn resume_block(&mut self) {
        let block = self.cold_block();
        self.b.switch_to_block(block);
        self.annotations.resume_block(block);
        self.origin = Origin { pos: self.mir.end, inlined: None };
        self.enter_site(Purpose::Resumed);
        let call = self.call_helper(Helper::Resume, &[]);
        let bits = self.b.inst_results(call)[0];
        let result = self.mir.results.last().map(|&ty| self.word_as(bits, ty));
        self.b.ins().return_(result.as_slice());
    }

    fn black_box(&mut self, value: Value) -> ir::Value {
        // Cranelift forwards a store only to a load in the same region.
        let (ty, value) = (machine_type(self.mir.values[value]), self.value(value));
        let address = self.scratch_address(ty.bytes());
        let (written, read) = (self.flags(Region::Scratch), self.flags(Region::Opaque));
        self.b.ins().store(written, value, address, 0);
        self.b.ins().sequence_point();
        self.b.ins().load(ty, read, address, 0)
    }

    fn value(&self, value: Value) -> ir::Value {
        self.values[value].expect("a definition dominates its uses")
    }

    fn define(&mut self, value: Value, lowered: ir::Value) {
        self.values[value] = Some(lowered);
        if self.mir.values[value] == Ty::Ref {
            self.annotations.reference(lowered);
            self.references.push((lowered, value));
        }
    }

    fn edge_args(&self, edge: &mir::Edge) -> Vec<BlockArg> {
        edge.args.iter().map(|&arg| self.value(arg).into()).collect()
    }

    fn site(&mut self, purpose: Purpose) -> SourceLoc {
        *self.shared_sites.entry((self.origin, purpose, self.catches)).or_insert_with(|| {
            self.sites.push(Site { origin: self.origin, purpose, catches: self.catches, state: None });
            SourceLoc::new(self.sites.len() as u32 - 1)
        })
    }

    fn enter_site(&mut self, purpose: Purpose) {
        let source = self.site(purpose);
        self.b.set_srcloc(source);
    }

    /// A site of the instruction's own if it has a frame state, and that state's values.
    fn state_site(&mut self, inst: &Inst, purpose: Purpose) -> (SourceLoc, Vec<ir::Value>) {
        let Some(state) = &inst.state else { return (self.site(purpose), Vec::new()) };
        let mut values = Vec::new();
        state.for_each_operand(|&value| values.push((value, self.mir.values[value])));
        values.sort_unstable_by_key(|&(value, _)| value);
        values.dedup();
        let lowered = values.iter().map(|&(value, _)| self.value(value)).collect();
        let state = SiteState { frames: FrameState::clone(state), values };
        self.sites.push(Site { origin: inst.origin, purpose, catches: self.catches, state: Some(Box::new(state)) });
        (SourceLoc::new(self.sites.len() as u32 - 1), lowered)
    }

    /// Gives the instruction's frame state to the call that `emit` makes.
    fn with_state(&mut self, inst: &Inst, purpose: Purpose, emit: impl FnOnce(&mut Self) -> ir::Inst) -> ir::Inst {
        let call = emit(self);
        let (source, state) = self.state_site(inst, purpose);
        self.b.func.set_srcloc(call, source);
        self.annotations.state(call, state);
        call
    }

    fn current_block(&self) -> ir::Block {
        self.b.current_block().expect("a block has been started")
    }

    /// A block to go on in, as hot as the current one.
    fn next_block(&mut self) -> ir::Block {
        if self.b.func.layout.is_cold(self.current_block()) { self.cold_block() } else { self.b.create_block() }
    }

    fn cold_block(&mut self) -> ir::Block {
        let block = self.b.create_block();
        self.b.set_cold_block(block);
        block
    }

    /// Goes on in a new block if `condition` is not zero, and otherwise jumps to `slow`.
    fn require(&mut self, condition: ir::Value, slow: ir::Block) {
        let next = self.next_block();
        self.b.ins().brif(condition, next, &[], slow, &[]);
        self.b.switch_to_block(next);
    }

    /// Runs what `emit` makes, out of line, if `condition` is not zero.
    fn rarely(&mut self, condition: ir::Value, emit: impl FnOnce(&mut Self)) {
        let (next, slow) = (self.next_block(), self.cold_block());
        self.b.ins().brif(condition, slow, &[], next, &[]);
        self.b.switch_to_block(slow);
        emit(self);
        self.b.ins().jump(next, &[]);
        self.b.switch_to_block(next);
    }
}
