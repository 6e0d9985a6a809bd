//! Replaces a small loop that makes a few trips, known here, by that many copies of its body.
//!
//! The copies go in front of the loop. The next simplification finds the counter constant in each, and with that the
//! loop itself unreachable.

use stillpoint_lang::mir::Function;

use super::Nest;
use super::counter::Counter;
use crate::opt::defs::Defs;
use crate::opt::{cost, edit, ssa};

const MAX_TRIPS: u64 = 16;
const MAX_UNROLLED_SIZE: usize = 240;

/// `repeats` tells whether the function may run many times. Otherwise only loops inside loops are worth the code.
pub fn run(function: &mut Function, repeats: bool, budget: &mut usize) -> bool {
    let nest = Nest::new(function);
    let defs = Defs::new(function);
    let mut plans = Vec::new();
    for id in nest.hot_innermost(function).into_iter().filter(|&id| repeats || nest.loops[id].depth > 1) {
        let exactly = |value| defs.int(value).map(|int| (int, int));
        if let Some(counter) = Counter::find(function, &nest, &defs, id)
            && let Some((start, bound)) = exactly(counter.start).zip(exactly(counter.bound))
            && let Some(trips) = counter.max_trips(start, bound).filter(|&trips| trips <= MAX_TRIPS)
            && let size = trips as usize * cost::size_of(function, nest.loops.blocks(id))
            && size <= MAX_UNROLLED_SIZE.min(*budget)
            && nest.can_copy(function, id)
        {
            *budget -= size;
            plans.push((id, trips));
        }
    }
    for &(id, trips) in &plans {
        let header = nest.header(id);
        let mut previous = nest.preheader(id);
        for _ in 0..trips {
            let copies = edit::copy_blocks(function, nest.loops.blocks(id));
            edit::retarget(function, previous, header, copies[&header]);
            previous = copies[&nest.latch(id)];
            edit::retarget(function, previous, copies[&header], header);
        }
    }
    if !plans.is_empty() {
        ssa::repair(function);
    }
    !plans.is_empty()
}
