//! Keeps in a register the element that one trip stores and the next reads, as in prefix sums and dynamic programming.
//!
//! Otherwise each trip waits for the store before it to pass through memory. The store itself stays.

use stillpoint_lang::mir::{Function, Op, Program, Value};

use super::Nest;
use super::counter::Stride;
use super::simple::Simple;
use crate::opt::defs::Defs;
use crate::opt::edit::{self, Aliases, Emitter};
use crate::opt::effects::{Class, Effect, effect};

pub fn run(program: &Program, function: &mut Function) {
    let nest = Nest::new(function);
    let defs = Defs::new(function);
    let mut aliases = Aliases::new(function);
    for id in nest.hot_innermost(function) {
        let Some(simple) = Simple::find(program, function, &nest, &defs, id) else { continue };
        let is_invariant = |value| nest.is_invariant(id, &defs, value);
        for position in 0..simple.body.len() {
            let Some(stored) = stored_by_last_trip(program, &defs, &simple, position, is_invariant) else { continue };
            let read = &simple.body[position];
            // The first trip would make this read whatever happened, so it is safe just before the loop.
            let mut emitter = Emitter { function, block: nest.preheader(id) };
            let mut first = simple.first_trip(&mut emitter);
            first.copy(&mut emitter, read);
            let carried = edit::twin(function, read.results[0]);
            function.blocks[simple.header].params.push(carried);
            edit::append_arg(function, nest.preheader(id), simple.header, first.get(read.results[0]));
            edit::append_arg(function, simple.header, simple.header, stored);
            aliases.set(read.results[0], carried);
        }
    }
    aliases.apply(function);
}

/// The value that the trip before left in the element that an instruction reads.
fn stored_by_last_trip(
    program: &Program,
    defs: &Defs,
    simple: &Simple,
    position: usize,
    is_invariant: impl Fn(Value) -> bool,
) -> Option<Value> {
    let Op::Get { layout, array, index } = simple.body[position].op else { return None };
    let Stride::Known(stride) = simple.strides.get(index)? else { return None };
    let changes = |op: &Op| [Effect::Writes(Class::Elements(layout)), Effect::Clobbers].contains(&effect(program, op));
    if !is_invariant(array) || simple.body[..position].iter().any(|inst| changes(&inst.op)) {
        return None;
    }
    let Op::Set { array: written, index: at, value, .. } = simple.body.iter().rfind(|inst| changes(&inst.op))?.op
    else {
        return None;
    };
    let (base, offset) = defs.split_offset(index);
    (written == array && defs.split_offset(at) == (base, offset.wrapping_add(stride))).then_some(value)
}
