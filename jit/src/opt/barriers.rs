//! Removes write barriers that could tell the collector nothing.
//!
//! A constant is never young. A small object is young from its allocation, and a record is remembered from its first
//! barrier, until the collector next runs. This pass is the last, when every poll is in its place.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;
use stillpoint_lang::mir::{Block, Function, Op, Program, Terminator, Value};

use super::defs::Defs;
use super::effects::may_collect;

/// Well below the size from which objects start out old.
const MAX_SMALL_WORDS: usize = 256;
const MAX_TRACKED: usize = 8;

type Covered = SmallVec<[Value; MAX_TRACKED]>;

/// Blocks must be in reverse postorder.
pub fn run(program: &Program, function: &mut Function) {
    let defs = Defs::new(function);
    let mut on_entry: IndexVec<Block, Option<Covered>> = index_vec![None; function.blocks.len()];
    for (block, data) in function.blocks.iter_enumerated() {
        data.terminator.for_each_successor(|&next| {
            if next <= block {
                on_entry[next] = Some(Covered::new());
            }
        });
    }
    for (block, data) in function.blocks.iter_mut_enumerated() {
        let mut covered = on_entry[block].clone().unwrap_or_default();
        for inst in &mut data.insts {
            if may_collect(program, &inst.op) {
                covered.clear();
            }
            if let Op::Store { object, value, barrier, .. } | Op::Set { array: object, value, barrier, .. } =
                &mut inst.op
            {
                *barrier &= defs.constant(*value).is_none() && !covered.contains(&defs.root(*object));
            }
            let newly = match inst.op {
                Op::Store { object, barrier: true, .. } => Some(defs.root(object)),
                Op::New { ref fields, .. } if fields.len() <= MAX_SMALL_WORDS => Some(inst.results[0]),
                Op::NewArray { length, .. } if defs.int(length).is_some_and(|n| n <= MAX_SMALL_WORDS as i64) => {
                    Some(inst.results[0])
                }
                _ => None,
            };
            covered.extend(newly.filter(|_| covered.len() < MAX_TRACKED));
        }
        if matches!(data.terminator, Terminator::Try { .. }) {
            covered.clear();
        }
        data.terminator.for_each_successor(|&next| {
            on_entry[next].get_or_insert_with(|| covered.clone()).retain(|object| covered.contains(object));
        });
    }
}
