//! Makes polls stop their thread with no other thread asking, so that a test reaches each poll's map and frame state
//! in the same order on every run.

use super::context::{Cx, STRESS_POLLS};

/// What each thread does at its first polls. For testing the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PollStress {
    /// How many of them collect.
    pub polls: u32,
    /// The one, counted from 0, that also deoptimises.
    pub deoptimize_at: Option<u32>,
}

impl Cx<'_> {
    /// Serves [`STRESS_POLLS`].
    pub(super) fn stress_poll(&mut self) {
        let index = self.local().stressed_polls;
        let Some(stress) = self.vm.config.poll_stress.filter(|stress| index < stress.polls) else {
            self.thread.clear_requests(STRESS_POLLS);
            return;
        };
        self.local().stressed_polls += 1;
        if stress.deoptimize_at == Some(index) {
            self.vm.deoptimize();
        }
        self.vm.collect_all();
    }
}
