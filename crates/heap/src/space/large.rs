//! The lists of large objects, which are marked in their headers and swept where they lie.
//!
//! Invariant: an object is on the young list exactly if it has `YOUNG` set, so a young collection sweeps that list only.

use std::sync::atomic::Ordering::Relaxed;

use super::Span;
use crate::ObjRef;
use crate::object::{AGED, MARKED, YOUNG};

#[derive(Clone, Copy, Debug)]
pub(crate) struct LargeObject {
    pub object: ObjRef,
    /// Its pages: any cards, then the object.
    pub block: Span,
}

#[derive(Debug, Default)]
pub(crate) struct LargeSpace {
    pub young: Vec<LargeObject>,
    pub old: Vec<LargeObject>,
    bytes: usize,
}

impl LargeSpace {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn objects(&self) -> impl Iterator<Item = &LargeObject> {
        self.old.iter().chain(&self.young)
    }

    pub fn add(&mut self, large: LargeObject) {
        self.bytes += large.block.len();
        self.young.push(large);
    }

    /// Frees the young objects that are not marked, and ages or promotes the rest. Returns the bytes promoted.
    pub fn sweep_young(&mut self, ageing: bool, mut free: impl FnMut(Span)) -> usize {
        let mut promoted = 0;
        self.young.retain(|large| {
            // SAFETY: a listed object's memory is in use until it is passed to `free`.
            let flags = unsafe { large.object.flags() };
            let before = flags.load(Relaxed);
            if before & MARKED == 0 {
                self.bytes -= large.block.len();
                free(large.block);
            } else if ageing && before & AGED == 0 {
                flags.store(before & !MARKED | AGED, Relaxed);
                return true;
            } else {
                flags.store(before & !(MARKED | YOUNG | AGED), Relaxed);
                promoted += large.block.len();
                self.old.push(*large);
            }
            false
        });
        promoted
    }

    /// Frees the old objects that are not marked, and unmarks the rest.
    pub fn sweep_old(&mut self, mut free: impl FnMut(Span)) {
        self.old.retain(|large| {
            // SAFETY: a listed object's memory is in use until it is passed to `free`.
            let is_live = unsafe { large.object.flags() }.fetch_and(!MARKED, Relaxed) & MARKED != 0;
            if !is_live {
                self.bytes -= large.block.len();
                free(large.block);
            }
            is_live
        });
    }
}
