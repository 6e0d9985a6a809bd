//! Adapters, through which Rust calls script functions of one signature.

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, MemFlagsData};
use stillpoint_heap::WORD;
use stillpoint_lang::mir::Ty;
use stillpoint_stackmaps::{Annotations, PollPass, PollStyle};

use crate::abi::Helper;
use crate::compile::{Compiler, Error, MachineCode};
use crate::lower::import_helper;
use crate::target::machine_type;

/// A function of one pointer, to words: a script function's address, then its arguments. The adapter calls it, and
/// replaces the address with the bits of the last result.
#[derive(Debug)]
pub struct Adapter(pub(crate) MachineCode);

impl Compiler {
    pub fn adapter(&self, params: &[Ty], results: &[Ty]) -> Result<Adapter, Error> {
        let mut context = Context::new();
        let func = &mut context.func;
        func.signature = ir::Signature::new(self.options.target.architecture().adapter_convention());
        func.signature.params.push(AbiParam::new(I64));
        let signature =
            func.import_signature(self.options.target.architecture().signature(params.iter().copied(), results));
        let entry = func.dfg.make_block();
        let words = func.dfg.append_block_param(entry, I64);

        let mut at = FuncCursor::new(func);
        at.insert_block(entry);
        let flags = MemFlagsData::trusted();
        let mut load = |index: usize, ty| at.ins().load(machine_type(ty), flags, words, (index * WORD) as i32);
        let code = load(0, Ty::Int);
        let args: Vec<ir::Value> = params.iter().enumerate().map(|(index, &ty)| load(index + 1, ty)).collect();
        let call = at.ins().call_indirect(signature, code, &args);
        if let Some(&result) = at.func.dfg.inst_results(call).first() {
            let word = if at.func.dfg.value_type(result) == I8 { at.ins().uextend(I64, result) } else { result };
            at.ins().store(flags, word, words, 0);
        }
        at.ins().return_(&[]);

        // No reference is live across the call, but a walk must find the frame's entry.
        let pass = PollPass { style: PollStyle::None, ..PollPass::new(import_helper(func, Helper::Park)) };
        let plan = pass.run(func, Annotations::default()).expect("an adapter has no loop and no reference");
        self.generate(&"adapter".into(), &mut context, &plan).map(Adapter)
    }
}
