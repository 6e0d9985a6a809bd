//! Calls of functions, closures, natives and the engine's helpers, and throws.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    self, AbiParam, BlockArg, ExceptionTableData, ExceptionTableItem, ExtFuncData, ExternalName, FuncRef, InstBuilder,
    Opcode, SigRef, Signature, UserExternalName,
};
use cranelift_codegen::isa::CallConv;
use stillpoint_heap::WORD;
use stillpoint_lang::mir::{Effects, Fault, FuncId, Inst, NativeId, Op, Ty, Value};
use stillpoint_stackmaps::{CallKind, import_slow_path};

use super::{Catch, Lowering, Region};
use crate::abi::{self, FaultKind, Helper};
use crate::info::Purpose;
use crate::target::machine_type;

/// What a direct call leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Callee {
    Function(FuncId),
    Helper(Helper),
    /// A pure native on floats, as a C function.
    Native(NativeId),
}

impl Callee {
    fn name(self) -> UserExternalName {
        match self {
            Self::Function(id) => UserExternalName::new(0, id.raw()),
            Self::Helper(helper) => UserExternalName::new(1, helper as u32),
            Self::Native(id) => UserExternalName::new(2, id.raw()),
        }
    }

    pub fn named(name: &UserExternalName) -> Self {
        match name.namespace {
            0 => Self::Function(FuncId::from_raw(name.index)),
            1 => Self::Helper(Helper::ALL[name.index as usize]),
            _ => Self::Native(NativeId::from_raw(name.index)),
        }
    }
}

pub(crate) fn import_helper(func: &mut ir::Function, helper: Helper) -> FuncRef {
    if helper.preserves_registers() {
        return import_slow_path(func, Callee::Helper(helper).name(), helper.params());
    }
    let mut signature = Signature::new(CallConv::SystemV);
    signature.params = vec![AbiParam::new(I64); helper.params()];
    signature.returns.push(AbiParam::new(I64));
    import(func, Callee::Helper(helper), signature)
}

fn import(func: &mut ir::Function, callee: Callee, signature: Signature) -> FuncRef {
    let signature = func.import_signature(signature);
    let name = ExternalName::User(func.declare_imported_user_function(callee.name()));
    func.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
}

enum Code {
    Direct(FuncRef),
    Indirect(SigRef, ir::Value),
}

impl Lowering<'_> {
    pub(super) fn call_helper(&mut self, helper: Helper, args: &[ir::Value]) -> ir::Inst {
        let callee = *self.imports.entry(Callee::Helper(helper)).or_insert_with(|| import_helper(self.b.func, helper));
        let args: Vec<ir::Value> = args.iter().map(|&arg| self.detach(arg)).collect();
        self.b.ins().call(callee, &args)
    }

    /// A copy of a word that the register allocator cannot merge with it.
    ///
    /// An argument or a result must be in one particular register, and the allocator tries to keep the value there for
    /// all of its life. After two clashes with other such values it gives up and spills it at every use, so without
    /// this even the cold call that throws for a bounds check costs its loop loads and moves. Cranelift has no `mov`,
    /// and folds an addition of 0 into addresses; a rotation by 0 it leaves alone, and `copies` makes that a move.
    pub(super) fn detach(&mut self, value: ir::Value) -> ir::Value {
        let dfg = &self.b.func.dfg;
        let is_remade = dfg
            .value_def(value)
            .inst()
            .is_some_and(|inst| matches!(dfg.insts[inst].opcode(), Opcode::Iconst | Opcode::StackAddr));
        if is_remade || dfg.value_type(value) != I64 {
            return value;
        }
        let (copy, source) = (self.b.ins().rotr_imm_u(value, 0), self.site(Purpose::Copy));
        self.b.func.set_srcloc(self.b.func.dfg.value_def(copy).unwrap_inst(), source);
        copy
    }

    /// A value for a call or a return. One that was just loaded for that alone can go straight to its register.
    pub(super) fn argument(&mut self, arg: Value) -> ir::Value {
        let is_loaded = matches!(self.defs.op(arg), Some(Op::Load { .. } | Op::Get { .. }));
        let is_private = is_loaded && self.uses[arg] == 1 && self.defs.block(arg) == self.block;
        let value = if is_private || self.is_trivial { self.value(arg) } else { self.detach(self.value(arg)) };
        // A result is live across the exit poll, where dumps name it.
        self.references.extend((self.mir.values[arg] == Ty::Ref).then_some((value, arg)));
        value
    }

    pub(super) fn call_leaf(&mut self, helper: Helper, args: &[ir::Value]) {
        let call = self.call_helper(helper, args);
        self.annotations.call(call, CallKind::Leaf);
    }

    /// Follows a helper that may have left an error for this function to catch.
    pub(super) fn branch_on_error(&mut self, catch: Catch) {
        if let Some(landing) = catch {
            let (error, next) = (self.load_context(I64, abi::ERROR), self.next_block());
            self.b.ins().brif(error, landing, &[], next, &[]);
            self.b.switch_to_block(next);
        }
    }

    pub(super) fn call(&mut self, inst: &Inst, callee: FuncId, args: &[Value], catch: Catch) {
        let signature = self.signature_of(inst, args);
        let function = *self.imports.entry(Callee::Function(callee)).or_insert_with(|| {
            self.needs.push(callee);
            import(self.b.func, Callee::Function(callee), signature)
        });
        self.call_script(inst, Code::Direct(function), args, catch);
    }

    pub(super) fn call_closure(&mut self, inst: &Inst, args: &[Value], catch: Catch) {
        let layout = self.layout_of(self.value(args[0]));
        let (table, offset) = (self.load_context(I64, abi::CLOSURES), self.b.ins().ishl_imm_u(layout, 3));
        let entry = self.b.ins().iadd(table, offset);
        let known = self.load(Region::Context, I64, entry, 0);
        let (ready, slow) = (self.next_block(), self.cold_block());
        let code = self.b.append_block_param(ready, I64);
        self.b.ins().brif(known, ready, &[known.into()], slow, &[]);

        self.b.switch_to_block(slow);
        self.call_helper(if catch.is_some() { Helper::TryCompileClosure } else { Helper::CompileClosure }, &[layout]);
        self.branch_on_error(catch);
        let compiled = self.load_context(I64, abi::RESULT);
        self.b.ins().jump(ready, &[compiled.into()]);

        self.b.switch_to_block(ready);
        let signature = self.signature_of(inst, args);
        let signature = self.b.import_signature(signature);
        self.call_script(inst, Code::Indirect(signature, code), args, catch);
    }

    fn signature_of(&self, inst: &Inst, args: &[Value]) -> Signature {
        let results: Vec<Ty> = inst.results.iter().map(|&result| self.mir.values[result]).collect();
        self.architecture.signature(args.iter().map(|&arg| self.mir.values[arg]), &results)
    }

    fn call_script(&mut self, inst: &Inst, code: Code, args: &[Value], catch: Catch) {
        let args: Vec<ir::Value> = args.iter().map(|&arg| self.argument(arg)).collect();
        let mut result = None;
        let call = self.with_state(inst, Purpose::Plain, |this| match catch {
            None => {
                let call = match code {
                    Code::Direct(function) => this.b.ins().call(function, &args),
                    Code::Indirect(signature, address) => this.b.ins().call_indirect(signature, address, &args),
                };
                result = this.b.inst_results(call).first().copied();
                call
            }
            Some(landing) => {
                let returned = this.next_block();
                let ty = inst.results.last().map(|&result| machine_type(this.mir.values[result]));
                result = ty.map(|ty| this.b.append_block_param(returned, ty));
                let call = this.try_call(code, &args, returned, landing);
                this.b.switch_to_block(returned);
                call
            }
        });
        self.annotations.call(call, CallKind::Polls);
        self.define_results(inst, result);
    }

    fn try_call(&mut self, code: Code, args: &[ir::Value], returned: ir::Block, landing: ir::Block) -> ir::Inst {
        let dfg = &mut self.b.func.dfg;
        let signature = match code {
            Code::Direct(function) => dfg.ext_funcs[function].signature,
            Code::Indirect(signature, _) => signature,
        };
        let results = &[BlockArg::TryCallRet(0)][..dfg.num_block_params(returned)];
        let (normal, handler) = (dfg.block_call(returned, results), dfg.block_call(landing, &[]));
        let table = dfg.exception_tables.push(ExceptionTableData::new(
            signature,
            normal,
            [ExceptionTableItem::Default(handler)],
        ));
        match code {
            Code::Direct(function) => self.b.ins().try_call(function, args, table),
            Code::Indirect(_, address) => self.b.ins().try_call_indirect(address, args, table),
        }
    }

    pub(super) fn call_native(&mut self, inst: &Inst, native: NativeId, args: &[Value], catch: Catch) {
        let declared = &self.program.natives[native];
        if declared.effects == Effects::Pure
            && declared.results == [Ty::Float]
            && declared.params.iter().all(|&ty| ty == Ty::Float)
        {
            return self.call_float_native(inst, native, args);
        }
        let address = self.scratch_address((args.len() * WORD) as u32);
        for (index, &arg) in args.iter().enumerate() {
            let word = self.as_word(arg);
            self.store(Region::Scratch, word, address, index * WORD);
        }
        let (id, helper) =
            (self.int(native.raw().into()), if catch.is_some() { Helper::TryNative } else { Helper::Native });
        let call = self.with_state(inst, Purpose::Native(native), |this| this.call_helper(helper, &[id, address]));
        if self.program.natives[native].effects == Effects::Pure {
            self.annotations.call(call, CallKind::Leaf);
        }
        let word = self.b.inst_results(call)[0];
        self.branch_on_error(catch);
        let result = inst.results.last().map(|&result| self.word_as(word, self.mir.values[result]));
        self.define_results(inst, result);
    }

    fn call_float_native(&mut self, inst: &Inst, native: NativeId, args: &[Value]) {
        let signature = Signature { call_conv: CallConv::SystemV, ..self.signature_of(inst, args) };
        let callee = Callee::Native(native);
        let function = *self.imports.entry(callee).or_insert_with(|| import(self.b.func, callee, signature));
        let args: Vec<ir::Value> = args.iter().map(|&arg| self.value(arg)).collect();
        self.enter_site(Purpose::Native(native));
        let call = self.b.ins().call(function, &args);
        self.annotations.call(call, CallKind::Leaf);
        self.define(inst.results[0], self.b.inst_results(call)[0]);
    }

    fn define_results(&mut self, inst: &Inst, last: Option<ir::Value>) {
        if let [tag, _] = inst.results[..] {
            let value = self.load_context(I64, abi::TAG);
            self.define(tag, value);
        }
        if let Some((&result, value)) = inst.results.last().zip(last) {
            let value = self.detach(value);
            self.define(result, value);
        }
    }

    pub(super) fn throw(&mut self, fault: Fault, catch: Catch) {
        let (kind, operands) = FaultKind::of(fault);
        let kind = self.int(kind as i64);
        let [a, b] = operands.map(|operand| operand.map_or(kind, |operand| self.value(operand)));
        self.call_helper(if catch.is_some() { Helper::TryThrow } else { Helper::Throw }, &[kind, a, b]);
    }
}
