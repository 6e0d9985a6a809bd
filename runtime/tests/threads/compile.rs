//! The least front end that can build, load and register functions.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, ExceptionTableData, ExceptionTableItem, FuncRef, Inst, InstBuilder, Signature, Type,
    Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Flags;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, ModuleReloc, default_libcall_names};
use stillpoint_runtime::{PollMode, Registration, Stub, Thread, Unwound, offsets, park, register};
use stillpoint_stackmaps::{
    Annotations, CallKind, CodeMap, FunctionMap, LoadedFunction, PollPass, PollStyle, StackCheck, required_flags,
};

pub struct Compiler {
    module: JITModule,
    pub style: PollStyle,
    /// The slow path of polls and of stack checks.
    pub slow_path: Stub,
    /// Changes each map before it is registered.
    pub edit_map: fn(&mut FunctionMap),
    defined: Vec<(FuncId, usize, FunctionMap)>,
}

/// Its memory is never freed.
pub struct Code {
    entry: usize,
    pub registration: Registration,
}

impl Code {
    pub fn call<L, T>(&self, thread: &Thread<L>, argument: *const T) -> Result<(), Unwound> {
        // SAFETY: `Compiler::entry` made and registered it, and each test passes what its function reads.
        unsafe { thread.enter(self.entry as *const u8, argument as usize) }
    }
}

fn signature(convention: CallConv, params: &[Type], results: &[Type]) -> Signature {
    let list = |types: &[Type]| types.iter().copied().map(AbiParam::new).collect();
    Signature { params: list(params), returns: list(results), call_conv: convention }
}

impl Compiler {
    pub fn new(mode: PollMode) -> Self {
        let mut flags = required_flags();
        cranelift_codegen::settings::Configurable::set(&mut flags, "opt_level", "speed").unwrap();
        let isa = cranelift_native::builder().unwrap().finish(Flags::new(flags)).unwrap();
        let mut builder = JITBuilder::with_isa(isa, default_libcall_names());
        // A stub's name is its address.
        builder.symbol_lookup_fn(Box::new(|name| name.parse::<usize>().ok().map(|address| address as *const u8)));
        let style = if mode == PollMode::Flag { PollStyle::Branch } else { PollStyle::Load };
        Self { module: JITModule::new(builder), style, slow_path: park, edit_map: |_| {}, defined: Vec::new() }
    }

    /// Defines a function of the `tail` convention. `build` gives its results, and may call it as `Body::itself`.
    pub fn function(
        &mut self,
        name: &str,
        params: &[Type],
        results: &[Type],
        build: impl FnOnce(&mut Body<'_>, &[Value]) -> Vec<Value>,
    ) -> FuncId {
        self.define(name, signature(CallConv::Tail, params, results), build)
    }

    /// Defines the function that Rust calls, and loads everything.
    pub fn entry(mut self, name: &str, build: impl FnOnce(&mut Body<'_>, Value)) -> Code {
        let entry = self.define(name, signature(CallConv::SystemV, &[I64], &[]), |body, params| {
            build(body, params[0]);
            Vec::new()
        });
        self.module.finalize_definitions().unwrap();
        let load = |(id, size, map)| {
            let start = self.module.get_finalized_function(id) as usize;
            let name = self.module.declarations().get_function_decl(id).linkage_name(id).into_owned();
            LoadedFunction { name, code: start..start + size, map, data: Box::new(()) }
        };
        let map = CodeMap::new(self.defined.into_iter().map(load).collect());
        // SAFETY: the pass made the maps, and each test keeps its `Code` until its threads have ended.
        let registration = unsafe { register(Arc::new(map)) };
        Code { entry: self.module.get_finalized_function(entry) as usize, registration }
    }

    fn define(
        &mut self,
        name: &str,
        signature: Signature,
        build: impl FnOnce(&mut Body<'_>, &[Value]) -> Vec<Value>,
    ) -> FuncId {
        let id = self.module.declare_function(name, Linkage::Local, &signature).unwrap();
        let (mut context, mut scratch) = (self.module.make_context(), FunctionBuilderContext::new());
        context.func.signature = signature;
        let builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        let mut body = Body { builder, module: &mut self.module, notes: Annotations::default(), itself: id };
        let entry = body.create_block();
        body.append_block_params_for_function_params(entry);
        body.switch_to_block(entry);
        let params = body.block_params(entry).to_vec();
        let results = build(&mut body, &params);
        body.ins().return_(&results);
        body.seal_all_blocks();

        let slow_path = body.import(self.slow_path, &self::signature(CallConv::PreserveAll, &[], &[]));
        let stack_check = Some(StackCheck { limit_offset: offsets::STACK_LIMIT as i32, slow_path });
        let notes = body.notes;
        let pass = PollPass { style: self.style, stack_check, ..PollPass::new(slow_path) };
        let plan = pass.run(&mut context.func, notes).unwrap();
        context.compile(self.module.isa(), &mut Default::default()).unwrap();
        let compiled = context.compiled_code().unwrap();
        let mut finished = plan.finish(compiled, self.module.isa()).unwrap();
        let relocations = compiled.buffer.relocs().iter();
        let relocations: Vec<_> = relocations.map(|it| ModuleReloc::from_mach_reloc(it, &context.func, id)).collect();
        self.module.define_function_bytes(id, 16, &finished.code, &relocations).unwrap();
        (self.edit_map)(&mut finished.map);
        self.defined.push((id, finished.code.len(), finished.map));
        id
    }
}

pub struct Body<'a> {
    builder: FunctionBuilder<'a>,
    module: &'a mut JITModule,
    pub notes: Annotations,
    pub itself: FuncId,
}

impl<'a> Deref for Body<'a> {
    type Target = FunctionBuilder<'a>;

    fn deref(&self) -> &Self::Target {
        &self.builder
    }
}

impl DerefMut for Body<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

impl Body<'_> {
    pub fn add(&mut self, value: Value, constant: i64) -> Value {
        let constant = self.ins().iconst(I64, constant);
        self.ins().iadd(value, constant)
    }

    /// A loop whose `trip` says whether to leave, and gives the next values. Gives the last ones.
    pub fn repeat(
        &mut self,
        first: &[Value],
        trip: impl FnOnce(&mut Self, &[Value]) -> (Value, Vec<Value>),
    ) -> Vec<Value> {
        let args = |values: &[Value]| values.iter().copied().map(BlockArg::from).collect::<Vec<_>>();
        let (header, exit) = (self.create_block(), self.create_block());
        for &value in first {
            let ty = self.func.dfg.value_type(value);
            self.append_block_param(header, ty);
        }
        self.ins().jump(header, &args(first));
        self.switch_to_block(header);
        let current = self.block_params(header).to_vec();
        let (is_done, next) = trip(self, &current);
        self.ins().brif(is_done, exit, &[], header, &args(&next));
        self.switch_to_block(exit);
        next
    }

    pub fn call(&mut self, callee: FuncId, args: &[Value]) -> (Inst, Vec<Value>) {
        let callee = self.module.declare_func_in_func(callee, self.builder.func);
        let call = self.ins().call(callee, args);
        self.notes.call(call, CallKind::Polls);
        (call, self.inst_results(call).to_vec())
    }

    /// Calls a function with one integer result, and lands in `handler` if it throws.
    pub fn try_call(&mut self, callee: FuncId, args: &[Value], handler: Block) -> (Inst, Value) {
        let callee = self.module.declare_func_in_func(callee, self.builder.func);
        let next = self.create_block();
        let result = self.append_block_param(next, I64);
        let dfg = &mut self.func.dfg;
        let (returned, thrown) = (dfg.block_call(next, &[BlockArg::TryCallRet(0)]), dfg.block_call(handler, &[]));
        let table =
            ExceptionTableData::new(dfg.ext_funcs[callee].signature, returned, [ExceptionTableItem::Default(thrown)]);
        let table = dfg.exception_tables.push(table);
        let call = self.ins().try_call(callee, args, table);
        self.notes.call(call, CallKind::Polls);
        self.switch_to_block(next);
        (call, result)
    }

    pub fn call_plain(&mut self, stub: Stub, args: &[Value]) -> (Inst, Value) {
        let stub = self.import(stub, &signature(CallConv::SystemV, &vec![I64; args.len()], &[I64]));
        let call = self.ins().call(stub, args);
        (call, self.inst_results(call)[0])
    }

    /// Calls a preserving stub from a cold block if `condition` is zero. The thread must not stop in it.
    pub fn call_leaf_unless(&mut self, condition: Value, stub: Stub) {
        let (cold, next) = (self.create_block(), self.create_block());
        self.set_cold_block(cold);
        self.ins().brif(condition, next, &[], cold, &[]);
        self.switch_to_block(cold);
        let stub = self.import(stub, &signature(CallConv::PreserveAll, &[], &[]));
        let call = self.ins().call(stub, &[]);
        self.notes.call(call, CallKind::Leaf);
        self.ins().jump(next, &[]);
        self.switch_to_block(next);
    }

    fn import(&mut self, stub: Stub, signature: &Signature) -> FuncRef {
        let id = self.module.declare_function(&(stub as usize).to_string(), Linkage::Import, signature).unwrap();
        self.module.declare_func_in_func(id, self.builder.func)
    }
}
