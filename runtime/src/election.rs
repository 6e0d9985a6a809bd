//! Picks one of several threads that want the same stop, and lets the rest wait for it together.
//!
//! They could all queue for the turn and find the work done. But each would have to get a core before the next could
//! leave, and with more threads than cores that queue never empties: the first is back before the last has gone.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::context::{Context, safe_region};
use crate::os::Futex;
use crate::protocol::Rendezvous;
use crate::sync::spin_until;

// The word counts terms above these bits.
const HAS_LEADER: u32 = 1;
const HAS_SLEEPERS: u32 = 2;

/// How long a follower expects the leader to take to arm it.
const ARMING_SPIN: Duration = Duration::from_micros(5);

#[derive(Default)]
pub struct Election(Futex);

/// The others wait until this is dropped.
pub struct Leader<'a>(&'a Futex);

impl Election {
    /// Makes the caller the leader, or else waits for the leader or for a stop.
    pub fn lead_or_wait(&self, rendezvous: &Rendezvous) -> Option<Leader<'_>> {
        let word = self.0.fetch_or(HAS_LEADER, Acquire);
        if word & HAS_LEADER == 0 {
            return Some(Leader(&self.0));
        }
        let sleeping = word | HAS_SLEEPERS;
        let has_ended = || self.0.load(Acquire) | HAS_SLEEPERS != sleeping;
        // SAFETY: the context is used only in this call.
        if let Some(context) = unsafe { Context::running() }.filter(|it| std::ptr::eq(&*it.rendezvous, rendezvous)) {
            // A thread that parks in the stop goes on at the release, without waiting for the leader to get a core.
            spin_until(ARMING_SPIN, || context.member.is_awaited() || has_ended());
            if context.member.is_awaited() {
                context.answer_poll();
                return None;
            }
        }
        safe_region(|| {
            _ = self.0.compare_exchange(word, sleeping, Relaxed, Relaxed);
            while !has_ended() {
                self.0.wait(sleeping, None);
            }
        });
        None
    }
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        let next_term = (self.0.load(Relaxed) | HAS_SLEEPERS).wrapping_add(1);
        if self.0.swap(next_term, Release) & HAS_SLEEPERS != 0 {
            self.0.wake_all();
        }
    }
}
