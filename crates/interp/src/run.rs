//! The interpreter's loop.
//!
//! Invariant: no borrow of the stack, and no reference read from it, is kept across a call of the host that may stop.
//! Meanwhile a collector on another thread may rewrite the registers, and nested calls may reallocate them.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use smallvec::SmallVec;
use stillpoint_heap::ObjRef;
use stillpoint_lang::mir::{
    Atomic, Const, Edge, Element, Function, Inst, LayoutId, Op, Point, PollKind, Terminator, Ty, Value, eval,
};

use crate::{Called, Code, Host, Results, Thrown};

/// The host hears of a frame each time that its loops have gone round this often.
pub const TRIPS_BETWEEN_REPORTS: u32 = 50;

type Words = SmallVec<[u64; 8]>;

/// Runs until only `base` frames are left. `start` says how the call that is above them has gone so far.
pub fn run(host: &mut impl Host, base: usize, start: Result<Called, Thrown>) -> Result<Results, Thrown> {
    let mut outcome = start;
    loop {
        match outcome {
            Ok(Called::Pushed) => {}
            Ok(Called::Returned(results)) if host.stack().frames.len() == base => return Ok(results),
            Ok(Called::Returned(results)) => host.stack().finish_instruction(results),
            Err(Thrown) => unwind(host, base)?,
        }
        let code = host.stack().top().0.code.clone();
        outcome = run_frame(host, &code);
    }
}

/// Pops frames until one catches the error.
fn unwind(host: &mut impl Host, base: usize) -> Result<(), Thrown> {
    while host.stack().frames.len() > base {
        // A halt takes the error's place, and unwinds the same way.
        _ = host.poll();
        let frame = host.stack().top().0;
        let block = &frame.code.function.blocks[frame.at.block];
        if let Terminator::Try { catch, .. } = block.terminator
            && frame.at.index as usize == block.insts.len()
            && let Some(error) = host.catch()
        {
            let (frame, registers) = host.stack().top();
            registers[frame.code.function.blocks[catch].params[0].index()] = error.address() as u64;
            frame.at = Point { block: catch, index: 0 };
            return Ok(());
        }
        host.stack().pop();
    }
    Err(Thrown)
}

/// Runs the top frame until it returns, or makes a call that is more than a native's.
fn run_frame(host: &mut impl Host, code: &Arc<Code>) -> Result<Called, Thrown> {
    let function = &*code.function;
    let mut at = host.stack().top().0.at;
    loop {
        let block = &function.blocks[at.block];
        for inst in block.all_insts().skip(at.index as usize) {
            host.stack().top().0.at = at;
            host.poll()?;
            // SAFETY: the host vouches for the MIR, and has kept the registers that it reads up to date.
            if let Some(called) = unsafe { step(host, code, inst, at) }? {
                return Ok(called);
            }
            at.index += 1;
        }
        let registers = host.stack().top().1;
        let next = match &block.terminator {
            Terminator::Jump(edge) => take(function, edge, registers),
            Terminator::Branch { condition, then, otherwise } => {
                take(function, if registers[condition.index()] != 0 { then } else { otherwise }, registers)
            }
            Terminator::Switch { value, cases, default } => {
                cases.iter().find(|case| case.0 == registers[value.index()] as i64).map_or(*default, |case| case.1)
            }
            Terminator::Try { ok, .. } => *ok,
            Terminator::Return(values) => {
                let [tag, last] =
                    [values.first(), values.last()].map(|value| value.map_or(0, |v| registers[v.index()]));
                host.stack().pop();
                return Ok(Called::Returned(Results { tag, last }));
            }
            Terminator::Unreachable => unreachable!("{} reached {}", function.name, at.block),
        };
        at = Point { block: next, index: 0 };
    }
}

#[inline]
fn take(function: &Function, edge: &Edge, registers: &mut [u64]) -> stillpoint_lang::mir::Block {
    let args = words(&edge.args, registers);
    for (param, arg) in function.blocks[edge.target].params.iter().zip(args) {
        registers[param.index()] = arg;
    }
    edge.target
}

#[inline]
fn words(values: &[Value], registers: &[u64]) -> Words {
    values.iter().map(|value| registers[value.index()]).collect()
}

/// Runs one instruction. `Some` where the frame is now waiting for a call, or has been replaced.
///
/// # Safety
/// `inst` is at `at` in the top frame's verified MIR, and the frame's live registers are up to date.
#[inline(always)]
unsafe fn step(host: &mut impl Host, code: &Arc<Code>, inst: &Inst, at: Point) -> Result<Option<Called>, Thrown> {
    let types = &code.function.values;
    let (frame, registers) = host.stack().top();
    let read = |value: Value| registers[value.index()];
    let object =
        |value: Value| ObjRef::from_address(read(value) as usize).expect("MIR narrows a reference before it uses it");
    // SAFETY: verified MIR names only fields that its objects have, and has checked each index against its array.
    let result = unsafe {
        match inst.op {
            Op::Const(Const::Int(value)) => value as u64,
            Op::Const(Const::Float(bits)) => bits,
            Op::Const(Const::Bool(value)) => value.into(),
            Op::Const(Const::Null) => 0,
            Op::Const(Const::Static(id)) => host.static_object(id).address() as u64,
            Op::Unary(op, a) => eval::unary(op, types[a], read(a)),
            Op::Binary(op, a, b) => eval::binary(op, types[a], read(a), read(b)),
            Op::Compare(op, a, b) => eval::compare(op, types[a], read(a), read(b)).into(),
            Op::Select { condition, then, otherwise } => read(if read(condition) != 0 { then } else { otherwise }),
            Op::BlackBox(value) | Op::Narrow(value) => read(value),
            Op::LayoutOf(value) => object(value).layout().into(),
            Op::SyncWord(value) => object(value).sync_word().load(Relaxed).into(),
            Op::New { layout, ref fields } => {
                let record = host.allocate(layout, 0)?;
                let registers = host.stack().top().1;
                for (index, field) in fields.iter().enumerate() {
                    record.field(index).store(registers[field.index()], Relaxed);
                }
                record.address() as u64
            }
            Op::NewArray { layout, length } => {
                let length = read(length) as usize;
                host.allocate(layout, length)?.address() as u64
            }
            Op::Load { field, object: record } => object(record).field(field.index as usize).load(Relaxed),
            Op::Store { field, object: record, value, .. } => {
                let (record, index, bits) = (object(record), field.index as usize, read(value));
                match types[value] {
                    Ty::Ref => record.set_ref_field(index, ObjRef::from_address(bits as usize), host.mutator()),
                    _ => record.field(index).store(bits, Relaxed),
                }
                return Ok(None);
            }
            Op::Length(array) => object(array).length() as u64,
            Op::Get { layout, array, index } => {
                let (array, index) = (object(array), read(index) as usize);
                match host.program().element(layout) {
                    Some(Element::Bool | Element::Byte) => array.byte(index).load(Relaxed).into(),
                    _ => array.element(index).load(Relaxed),
                }
            }
            Op::Set { layout, array, index, value, .. } => {
                let (array, index, bits) = (object(array), read(index) as usize, read(value));
                match types[value] {
                    Ty::Ref => array.set_ref_element(index, ObjRef::from_address(bits as usize), host.mutator()),
                    Ty::Bool => array.byte(index).store(bits as u8, Relaxed),
                    _ if layout == LayoutId::STR => array.element(index / 8).store(bits, Relaxed),
                    _ => array.element(index).store(bits, Relaxed),
                }
                return Ok(None);
            }
            Op::StringWord { string, index } => object(string).element(read(index) as usize).load(Relaxed),
            Op::Atomic { field, object: record, access } => {
                let word = object(record).field(field.index as usize);
                match access {
                    Atomic::Load => word.load(SeqCst),
                    Atomic::Add(value) => word.fetch_add(read(value), SeqCst),
                    Atomic::CompareSwap { old, new } => {
                        word.compare_exchange(read(old), read(new), SeqCst, SeqCst).is_ok().into()
                    }
                    Atomic::Store(value) => {
                        word.store(read(value), SeqCst);
                        return Ok(None);
                    }
                }
            }
            Op::Lock(value) => {
                let object = object(value);
                return host.lock(object).map(|()| None);
            }
            Op::Unlock => {
                host.unlock();
                return Ok(None);
            }
            Op::Call { callee, ref args } => {
                let args = words(args, registers);
                return host.call(callee, &args).map(Some);
            }
            Op::CallClosure { ref args } => {
                let (layout, args) = (LayoutId::from_raw(object(args[0]).layout()), words(args, registers));
                let callee = host.program().layouts[layout].function.expect("it is a closure");
                return host.call(callee, &args).map(Some);
            }
            Op::CallNative { native, ref args } => {
                let mut args = words(args, registers);
                let results = host.call_native(native, &mut args)?;
                if let [tag, _] = inst.results[..] {
                    host.stack().top().1[tag.index()] = results.tag;
                }
                results.last
            }
            Op::Throw(fault) => return Err(host.throw(fault)),
            Op::Poll(PollKind::Entry) => return Ok(None),
            Op::Poll(_) => {
                frame.loop_trips = frame.loop_trips.wrapping_add(1);
                return if frame.loop_trips % TRIPS_BETWEEN_REPORTS == 0 {
                    let trips = frame.loop_trips;
                    host.replace_loop(code, at.block, trips).transpose()
                } else {
                    Ok(None)
                };
            }
            Op::Splat(_) | Op::Pair(..) | Op::Lane(..) | Op::Deoptimize => {
                unreachable!("only the optimiser makes {:?}", inst.op)
            }
        }
    };
    if let Some(last) = inst.results.last() {
        host.stack().top().1[last.index()] = result;
    }
    Ok(None)
}
