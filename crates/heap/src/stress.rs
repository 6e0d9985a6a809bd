//! Forced collections, which turn a missing root or barrier into a failure at once.
//!
//! Invariant: stress changes when and how the real collectors run, and adds no collector of its own. Vacated memory
//! is poisoned and then left alone for a while, so that a stale reference does not find a valid object there.

use fastrand::Rng;

use crate::collect::Pace;
use crate::object::WORD;
use crate::space::Span;

/// Under stress, every byte that an object has left holds this. As an address it faults on both architectures.
pub const POISON: u8 = 0xdb;

/// How far eden and the old generation creep upwards before they start again at the bottom.
pub(crate) const RING_BYTES: usize = 256 << 10;

/// Collections that are forced, to find bugs in the embedder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stress {
    /// None.
    #[default]
    Off,
    /// Each allocation asks for a full collection, which moves every small object.
    Always,
    /// Collections of every kind come at random allocations, more rarely as the heap grows.
    Random {
        /// With one thread, the same seed gives the same kinds of collection at the same allocations.
        seed: u64,
    },
}

/// What stress wants of one collection, and of the time until the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trial {
    pub is_full: bool,
    pub moves_everything: bool,
    pub ages: bool,
    pub pace: Pace,
    /// Act as if there had been no memory to remember an object.
    pub loses_remembered: bool,
    /// What may be allocated beyond the wishes that are waiting.
    pub eden_bytes: usize,
    pub tenures: bool,
    pub pruning_budget: Option<usize>,
}

pub(crate) struct Stressor(Option<Rng>);

impl Stressor {
    pub fn new(stress: Stress) -> Option<Self> {
        match stress {
            Stress::Off => None,
            Stress::Always => Some(Self(None)),
            Stress::Random { seed } => Some(Self(Some(Rng::with_seed(seed)))),
        }
    }

    pub fn next_trial(&mut self, used_bytes: usize) -> Trial {
        let always = Trial {
            is_full: true,
            moves_everything: true,
            ages: false,
            pace: Pace::default(),
            loses_remembered: false,
            eden_bytes: 0,
            tenures: false,
            pruning_budget: None,
        };
        let Some(rng) = &mut self.0 else { return always };
        let eden_bytes = ((used_bytes + (8 << 10)) >> rng.u32(0..8)) & !(WORD - 1);
        let mut one_in = |n: u32| rng.u32(..n) == 0;
        let pace = Pace {
            solo_items: if one_in(4) { 0 } else { always.pace.solo_items },
            max_stack_items: if one_in(16) { 4 } else { always.pace.max_stack_items },
        };
        Trial {
            is_full: one_in(8),
            moves_everything: one_in(2),
            ages: !one_in(4),
            pace,
            loses_remembered: one_in(32),
            eden_bytes,
            tenures: one_in(4),
            pruning_budget: one_in(4).then(|| 1 << rng.u32(..14)),
        }
    }
}

/// # Safety
/// The memory is mapped, and holds nothing live.
pub(crate) unsafe fn poison(vacated: Span) {
    // SAFETY: the caller's contract.
    unsafe { vacated.set_bytes(POISON) }
}
