//! Safepoints and a moving collector for a Cranelift front end that is not Still. docs/own-front-end.md explains it.
//!
//! Three threads each walk a ring of nodes in compiled code. The main thread stops them, by making their polls fault,
//! and copies every node to a new place. Only the stack maps tell it where the threads hold their references.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{mem, ptr, thread};

use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, Signature};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Flags;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, ModuleReloc, default_libcall_names};
use stillpoint_runtime::{Config, Registration, Runtime, World, offsets, park, register};
use stillpoint_stackmaps::{Annotations, CodeMap, LoadedFunction, PollPass, required_flags};

const THREADS: usize = 3;
const NODES: usize = 10;
const COLLECTIONS: usize = 200;

static FINISH: AtomicBool = AtomicBool::new(false);

#[repr(C)]
struct Node {
    next: *mut Node,
    visits: u64,
    /// The node's copy, during a collection.
    forwarded: *mut Node,
}

/// Each thread's data. Compiled code finds it at `offsets::LOCAL` from the pinned register.
#[repr(C)]
struct Local {
    steps: u64,
    /// The space that the thread's nodes are in.
    nodes: Vec<Node>,
}

// SAFETY: the nodes point only at each other.
unsafe impl Send for Local {}

/// Builds `fn walk(node) { loop { node.visits += 1; local.steps += 1; node = node.next; if FINISH { return } } }`.
fn build_walk(func: &mut Function) -> Annotations {
    func.signature.params.push(AbiParam::new(I64));
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(func, &mut scratch);
    let [entry, step, done] = [(); 3].map(|()| builder.create_block());
    let [first, node] = [entry, step].map(|block| builder.append_block_param(block, I64));
    let flags = MemFlagsData::trusted();

    builder.switch_to_block(entry);
    builder.ins().jump(step, &[first.into()]);

    builder.switch_to_block(step);
    let (thread, one) = (builder.ins().get_pinned_reg(I64), builder.ins().iconst(I64, 1));
    let steps = offsets::LOCAL + mem::offset_of!(Local, steps);
    for (base, offset) in [(node, mem::offset_of!(Node, visits)), (thread, steps)] {
        let count = builder.ins().load(I64, flags, base, offset as i32);
        let count = builder.ins().iadd(count, one);
        builder.ins().store(flags, count, base, offset as i32);
    }
    let next = builder.ins().load(I64, flags, node, mem::offset_of!(Node, next) as i32);
    let finish = builder.ins().iconst(I64, FINISH.as_ptr() as i64);
    let finish = builder.ins().atomic_load(I8, flags, finish);
    builder.ins().brif(finish, done, &[], step, &[next.into()]);

    builder.switch_to_block(done);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();

    // The pass needs to be told only which values are references. It works out that `node` is one.
    let mut annotations = Annotations::default();
    annotations.reference(first);
    annotations.reference(next);
    annotations
}

/// Compiles `walk` with polls, and gives its address.
fn compile() -> Result<(usize, Registration), Box<dyn Error>> {
    let isa = cranelift_native::builder()?.finish(Flags::new(required_flags()))?;
    let mut builder = JITBuilder::with_isa(isa, default_libcall_names());
    builder.symbol("park", park as *const u8);
    let mut module = JITModule::new(builder);
    let mut context = module.make_context();
    let annotations = build_walk(&mut context.func);

    let park = module.declare_function("park", Linkage::Import, &Signature::new(CallConv::PreserveAll))?;
    let park = module.declare_func_in_func(park, &mut context.func);
    let plan = PollPass::new(park).run(&mut context.func, annotations)?;

    context.compile(module.isa(), &mut Default::default()).map_err(|error| error.inner)?;
    let compiled = context.compiled_code().ok_or("no code")?;
    let finished = plan.finish(compiled, module.isa())?;

    let id = module.declare_function("walk", Linkage::Local, &context.func.signature)?;
    let relocations = compiled.buffer.relocs().iter();
    let relocations: Vec<_> = relocations.map(|it| ModuleReloc::from_mach_reloc(it, &context.func, id)).collect();
    module.define_function_bytes(id, 16, &finished.code, &relocations)?;
    module.finalize_definitions()?;

    let start = module.get_finalized_function(id) as usize;
    let code = start..start + finished.code.len();
    let function = LoadedFunction { name: "walk".into(), code, map: finished.map, data: Box::new(()) };
    // SAFETY: the map is this code's own, a dropped module leaves its code mapped, and `main` outlives the threads.
    Ok((start, unsafe { register(Arc::new(CodeMap::new(vec![function]))) }))
}

/// Copies a node to the end of `space` unless that has been done, and gives the copy.
///
/// # Safety
/// `node` is in the old space, and `space` has room.
unsafe fn evacuate(node: *mut Node, space: &mut Vec<Node>) -> *mut Node {
    // SAFETY: the old space is ours while its thread is stopped.
    let node = unsafe { &mut *node };
    if node.forwarded.is_null() {
        space.push(Node { next: node.next, visits: mem::take(&mut node.visits), forwarded: ptr::null_mut() });
        node.forwarded = space.as_mut_ptr().wrapping_add(space.len() - 1);
    }
    node.forwarded
}

/// Cheney's algorithm, for each thread. Gives the number of nodes moved.
fn collect(world: &mut World<'_, Local>) -> usize {
    let mut moved = 0;
    for mut thread in world.threads().filter(|thread| thread.depth() > 0) {
        let mut space = Vec::with_capacity(NODES);
        for slot in thread.frames().flat_map(|frame| frame.roots()).map(|slot| slot.cast::<*mut Node>()) {
            // SAFETY: the map says that this slot of a stopped frame holds a reference.
            unsafe { *slot = evacuate(*slot, &mut space) };
        }
        let mut scanned = 0;
        while scanned < space.len() {
            // SAFETY: a copy that has not been scanned still points into the old space.
            space[scanned].next = unsafe { evacuate(space[scanned].next, &mut space) };
            scanned += 1;
        }
        moved += space.len();
        thread.local().nodes = space;
    }
    moved
}

/// Walks a new ring until told to finish. Gives the steps taken, and the visits that the nodes recorded.
fn walker(runtime: &Runtime<Local>, walk: usize) -> (u64, u64) {
    let mut nodes = Vec::<Node>::with_capacity(NODES);
    let first = nodes.as_mut_ptr();
    let node = |index| Node { next: first.wrapping_add(index % NODES), visits: 0, forwarded: ptr::null_mut() };
    nodes.extend((1..=NODES).map(node));

    let attachment = runtime.attach("walker", Local { steps: 0, nodes }).expect("cannot attach");
    attachment.run(|thread| {
        // SAFETY: `walk` is registered, and `first` is good, as `collect` leaves a thread alone until it has entered.
        unsafe { thread.enter(walk as *const u8, first as usize) }.expect("nothing throws");
        // SAFETY: the thread is running, and passes no safepoint while it holds this.
        let local = unsafe { &*thread.local() };
        (local.steps, local.nodes.iter().map(|node| node.visits).sum())
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let (walk, _registration) = compile()?;
    let runtime = Runtime::new(Config::default())?;
    thread::scope(|scope| {
        let walkers: Vec<_> = (0..THREADS).map(|_| scope.spawn(|| walker(&runtime, walk))).collect();
        let mut times = Vec::new();
        while times.len() < COLLECTIONS {
            thread::sleep(Duration::from_millis(1));
            let (moved, time) = runtime.stop_the_world("collect", |world| {
                let moved = collect(world);
                // Set inside the stop, so that no collection finds a thread at its exit poll, with no root to its ring.
                FINISH.store(moved == THREADS * NODES && times.len() == COLLECTIONS - 1, Relaxed);
                (moved, world.time_to_safepoint())
            });
            times.extend((moved == THREADS * NODES).then_some(time));
        }
        times.sort();
        println!("moved every node {COLLECTIONS} times; median time to safepoint {:?}", times[COLLECTIONS / 2]);
        for (steps, visits) in walkers.into_iter().map(|walker| walker.join().expect("a walker panicked")) {
            println!("{steps} steps, {visits} visits");
            assert_eq!(steps, visits);
        }
    });
    Ok(())
}

#[test]
fn no_visit_is_lost() {
    main().unwrap();
}
