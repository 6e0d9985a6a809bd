//! The poll pass on hand-written Cranelift IR, for both targets.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, FuncRef, Function, Inst, InstBuilder, Opcode, SourceLoc, UserExternalName, Value};
use cranelift_codegen::settings::{Configurable, Flags};
use cranelift_codegen::{Context, isa};
use stillpoint_stackmaps::{
    Annotations, CallKind, Error, Finished, Location, MethodPolls, Offer, Plan, PollKind, PollPass, PollStyle, Reason,
    import_slow_path, required_flags,
};

const TARGETS: [&str; 2] = ["x86_64", "aarch64"];

/// A function, with its annotations and pass, before the pass has run.
struct Case {
    func: Function,
    annotations: Annotations,
    pass: PollPass,
}

/// `body` may call `fn0`, which takes one word. The numbers are those of its references.
fn case(body: &str, references: &[u32]) -> Case {
    let text = format!("function u0:0(i64, i64) -> i64 tail {{\nfn0 = colocated u0:1(i64) tail\n{body}\n}}");
    let mut func = cranelift_reader::parse_functions(&text).unwrap().remove(0);
    let mut annotations = Annotations::default();
    references.iter().for_each(|&number| annotations.reference(Value::from_u32(number)));
    let pass = PollPass::new(import_slow_path(&mut func, UserExternalName::new(1, 0), 0));
    Case { func, annotations, pass }
}

impl Case {
    fn insts(&self, opcode: Opcode) -> Vec<Inst> {
        let all = self.func.layout.blocks().flat_map(|block| self.func.layout.block_insts(block));
        all.filter(|&inst| self.func.dfg.insts[inst].opcode() == opcode).collect()
    }

    fn run(&mut self) -> Result<Plan, Error> {
        self.pass.run(&mut self.func, self.annotations.clone())
    }

    fn compile(&self, plan: &Plan, target: &str) -> (Finished, Function) {
        let mut flags = required_flags();
        flags.set("opt_level", "speed").unwrap();
        let isa = isa::lookup_by_name(target).unwrap().finish(Flags::new(flags)).unwrap();
        let mut context = Context::for_function(self.func.clone());
        let finished = plan.finish(context.compile(&*isa, &mut Default::default()).unwrap(), &*isa).unwrap();
        (finished, context.func)
    }

    /// Each poll's kind and number of roots, which must be the same for both targets, and why others were left out.
    fn polls(mut self) -> (Vec<(PollKind, usize)>, Vec<Reason>) {
        let plan = self.run().unwrap();
        let [first, second] = TARGETS.map(|target| {
            let Finished { code, map, .. } = self.compile(&plan, target).0;
            let mut polls = map.polls.clone();
            polls.sort_by_key(|poll| poll.kind as u8);
            for poll in &polls {
                let is_load = is_load(target, &code[poll.offset.0 as usize..]);
                assert_eq!(is_load, self.pass.style == PollStyle::Load, "{target}: {poll:?} in {code:02x?}");
            }
            polls.iter().map(|poll| (poll.kind, map.safepoint(poll.safepoint).unwrap().roots.len())).collect::<Vec<_>>()
        });
        assert_eq!(first, second);
        (first, plan.omitted().iter().map(|omitted| omitted.reason).collect())
    }
}

/// `test [register], eax`, or `ldr wzr, [register]`.
fn is_load(target: &str, code: &[u8]) -> bool {
    if target == "aarch64" {
        return u32::from_le_bytes(code[..4].try_into().unwrap()) & !(31 << 5) == 0xb940_001f;
    }
    let prefixes = code.iter().take_while(|byte| matches!(byte, 0x3e | 0x41)).count();
    code[prefixes] == 0x85 && code[prefixes + 1] >> 6 != 3
}

const WALK: &str = "
block0(v0: i64, v1: i64):
    jump block1(v0)
block1(v2: i64):
    v3 = load.i64 notrap v2+8
    brif v3, block1(v3), block2
block2:
    return v1";

const CALLS_IN_A_LOOP: &str = "
block0(v0: i64, v1: i64):
    jump block1
block1:
    call fn0(v1)
    v2 = load.i64 notrap v0
    brif v2, block1, block2
block2:
    return v2";

#[test]
fn a_loop_and_an_exit_poll_with_what_is_live_there() {
    assert_eq!(case(WALK, &[0, 1, 3]).polls(), (vec![(PollKind::BackEdge, 2), (PollKind::Exit, 1)], vec![]));
}

#[test]
fn a_copy_of_a_reference_is_a_root() {
    let body = "block0(v0: i64, v1: i64):\n v2 = iconst.i64 0\n v3 = rotr v0, v2\n return v3";
    assert_eq!(case(body, &[0]).polls().0, [(PollKind::Exit, 1)]);
}

#[test]
fn flags_stay_branches_and_methods_can_poll_at_entry() {
    let mut case = case(WALK, &[0, 3]);
    (case.pass.style, case.pass.method_polls) = (PollStyle::Branch, MethodPolls::Entry);
    assert_eq!(case.polls().0, [(PollKind::BackEdge, 1), (PollKind::Entry, 1)]);
}

#[test]
fn a_poll_costs_its_loop_no_store() {
    let mut case = case(WALK, &[0, 1, 3]);
    case.run().unwrap();
    let is_cold = |store| case.func.layout.is_cold(case.func.layout.inst_block(store).unwrap());
    assert_eq!(case.insts(Opcode::Store).into_iter().map(is_cold).collect::<Vec<_>>(), [true; 3]);
}

#[test]
fn counted_loops_and_inlined_calls_go_without() {
    let mut case = case(WALK, &[]);
    case.annotations.offer_poll(Block::from_u32(1), Offer::Counted, SourceLoc::new(1), Vec::new());
    case.annotations.inlined_call(SourceLoc::new(2));
    assert_eq!(case.polls(), (vec![(PollKind::Exit, 0)], vec![Reason::Inlined, Reason::Counted]));
}

#[test]
fn a_loop_trusts_only_a_call_that_polls() {
    for (kind, omitted) in [(CallKind::Polls, 1), (CallKind::MayStop, 0), (CallKind::Leaf, 0)] {
        let mut case = case(CALLS_IN_A_LOOP, &[0]);
        case.annotations.call(case.insts(Opcode::Call)[0], kind);
        let (polls, reasons) = case.polls();
        assert_eq!((polls.len(), reasons), (2 - omitted, vec![Reason::Covered; omitted]), "{kind:?}");
    }
}

#[test]
fn every_shape_of_cycle_gets_a_load() {
    let empty = "block0(v0: i64, v1: i64):\n jump block1\nblock1:\n jump block1";
    let cold = "
        block0(v0: i64, v1: i64):
            brif v0, block1, block2
        block1 cold:
            v2 = load.i64 notrap v0
            brif v2, block1, block2
        block2:
            trap user1";
    let irreducible = "
        block0(v0: i64, v1: i64):
            brif v1, block1, block2
        block1:
            v2 = load.i64 notrap v0
            brif v2, block2, block3
        block2:
            store notrap v1, v0
            jump block1
        block3:
            trap user1";
    for (body, roots) in [(empty, 0), (cold, 1), (irreducible, 1)] {
        assert_eq!(case(body, &[0]).polls().0, [(PollKind::BackEdge, roots)], "{body}");
    }
}

#[test]
fn a_frame_state_gives_slots_and_constants() {
    let body = "block0(v0: i64, v1: i64):\n v2 = iconst.i64 7\n call fn0(v1)\n return v2";
    let mut case = case(body, &[0]);
    case.annotations.state(case.insts(Opcode::Call)[0], [0, 1, 2].map(Value::from_u32).into());
    let plan = case.run().unwrap();
    for target in TARGETS {
        let call = case.compile(&plan, target).0.map.safepoints.remove(0);
        assert_eq!([call.state[0], call.state[2]], [Location::Stack(call.roots[0]), Location::Constant(7)]);
        assert!(call.roots.len() == 1 && matches!(call.state[1], Location::Stack(slot) if slot != call.roots[0]));
    }
}

/// Cranelift drops such a store unless it has an alias region.
#[test]
fn a_store_that_only_an_endless_path_sees_is_kept() {
    let body = "
        block0(v0: i64, v1: i64):
            v2 = iconst.i64 1
            store notrap v2, v0
            brif v1, block1, block3
        block1:
            call fn0(v0)
            jump block2
        block2:
            jump block2
        block3:
            v3 = iconst.i64 2
            store notrap v3, v0
            return v3";
    let mut case = case(body, &[]);
    case.pass.style = PollStyle::None;
    let plan = case.run().unwrap();
    case.func = case.compile(&plan, "x86_64").1;
    assert_eq!(case.insts(Opcode::Store).len(), 2);
}

#[test]
fn a_derived_pointer_across_a_safepoint_is_rejected() {
    let body = "block0(v0: i64, v1: i64):\n v2 = iadd v0, v1\n call fn0(v1)\n v3 = load.i64 notrap v2\n return v3";
    assert_eq!(case(body, &[0]).run().unwrap_err(), Error::DerivedPointer(Value::from_u32(2)));
    assert!(case(body, &[]).run().is_ok());
}

#[test]
fn a_call_without_its_entry_is_rejected() {
    let mut case = case(WALK, &[0, 3]);
    let plan = case.run().unwrap();
    let exit = case.insts(Opcode::Return)[0];
    let call = FuncCursor::new(&mut case.func).at_inst(exit).ins().call(FuncRef::from_u32(0), &[Value::from_u32(1)]);
    assert_eq!(plan.verify(&case.func), Err(Error::UnmappedCall(call)));
}

#[test]
fn a_cycle_without_a_poll_is_rejected() {
    let mut case = case(CALLS_IN_A_LOOP, &[0]);
    let call = case.insts(Opcode::Call)[0];
    case.annotations.call(call, CallKind::Polls);
    let plan = case.run().unwrap();
    case.func.layout.remove_inst(call);
    assert_eq!(plan.verify(&case.func), Err(Error::CycleWithoutPoll(Block::from_u32(1))));
}
