//! Page-poll safepoints, stack maps and frame walking for Cranelift front ends.
//!
//! A front end builds a function as usual, and says in [`Annotations`] which values are references. [`PollPass`] adds
//! the polls and gives each safepoint its map. After compilation, [`Plan::finish`] turns each poll into a load that
//! faults, and gives the [`FunctionMap`] with which `stillpoint-runtime` stops threads and finds their references.
//!
//! This crate knows no language, heap or thread.
//!
//! ```
//! use cranelift_codegen::cursor::{Cursor, FuncCursor};
//! use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, UserExternalName, types::I64};
//! use cranelift_codegen::{Context, isa, settings};
//! use stillpoint_stackmaps::{Annotations, PollKind, PollPass, import_slow_path, required_flags};
//!
//! // fn last(node) { while node.next != null { node = node.next } }
//! let mut func = Function::new();
//! func.signature.params.push(AbiParam::new(I64));
//! let [entry, walk, done] = [(); 3].map(|()| func.dfg.make_block());
//! let [first, node] = [entry, walk].map(|block| func.dfg.append_block_param(block, I64));
//! let mut at = FuncCursor::new(&mut func);
//! at.insert_block(entry);
//! at.ins().jump(walk, &[first.into()]);
//! at.insert_block(walk);
//! let next = at.ins().load(I64, MemFlagsData::trusted(), node, 8);
//! at.ins().brif(next, walk, &[next.into()], done, &[]);
//! at.insert_block(done);
//! at.ins().return_(&[]);
//!
//! let mut annotations = Annotations::default();
//! annotations.reference(first);
//! annotations.reference(next);
//! let park = import_slow_path(&mut func, UserExternalName::new(0, 0), 0);
//! let plan = PollPass::new(park).run(&mut func, annotations)?;
//!
//! let isa = isa::lookup_by_name("aarch64")?.finish(settings::Flags::new(required_flags()))?;
//! let mut context = Context::for_function(func);
//! let compiled = context.compile(&*isa, &mut Default::default()).map_err(|error| error.inner)?;
//! let map = plan.finish(compiled, &*isa)?.map;
//!
//! assert_eq!([map.polls[0].kind, map.polls[1].kind], [PollKind::BackEdge, PollKind::Exit]);
//! assert_eq!(map.safepoint(map.polls[0].safepoint).unwrap().roots.len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod annotations;
mod arch;
mod edges;
mod flow;
mod frame;
mod liveness;
mod pass;
mod placement;
mod plan;
mod references;
mod spill;
mod table;

use cranelift_codegen::ir::{self, AbiParam, ExtFuncData, ExternalName, FuncRef, Signature, UserExternalName};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::{self, Configurable};

pub use annotations::{Annotations, CallKind, Offer};
pub use frame::{Frame, FrameRecord};
pub use pass::{MethodPolls, POLL_WORD, PollPass, PollStyle, StackCheck};
pub use placement::{Omitted, Reason};
pub use plan::{Finished, Plan};
pub use table::{CodeMap, CodeOffset, FunctionMap, LoadedFunction, Location, Poll, PollKind, Safepoint, SpOffset};

/// Why a function cannot be made safe to stop.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0} points into an object and is live across a safepoint; recompute it from the reference afterwards")]
    DerivedPointer(ir::Value),
    #[error("a cycle through {0} passes no poll")]
    CycleWithoutPoll(ir::Block),
    #[error("the thread may stop in {0}, whose stack map is missing or has changed")]
    UnmappedCall(ir::Inst),
    #[error("the machine code of the poll {0} has an unknown shape")]
    UnrecognisedPoll(ir::Inst),
    #[error("{0} is in a frame state but is wider than eight bytes")]
    WideStateValue(ir::Value),
    #[error("a function with a resume block needs a stack check")]
    ResumeWithoutStackCheck,
    #[error("the flags `enable_pinned_reg` and `preserve_frame_pointers` must be set")]
    MissingFlags,
    #[error("polls exist for x86-64 and aarch64, not for {0}")]
    UnsupportedTarget(target_lexicon::Architecture),
}

/// Cranelift's default settings, with those that polls and frame walking need.
pub fn required_flags() -> settings::Builder {
    let mut flags = settings::builder();
    for name in ["enable_pinned_reg", "preserve_frame_pointers"] {
        flags.enable(name).expect("Cranelift has this setting");
    }
    flags
}

/// Imports a nearby function that takes `params` words and preserves every register, as slow paths call.
pub fn import_slow_path(func: &mut ir::Function, name: UserExternalName, params: usize) -> FuncRef {
    let mut signature = Signature::new(CallConv::PreserveAll);
    signature.params = vec![AbiParam::new(ir::types::I64); params];
    let signature = func.import_signature(signature);
    let name = ExternalName::User(func.declare_imported_user_function(name));
    func.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
}
