//! Running totals for each kind of operation. They are kept always, after the release, so that a process can be asked
//! later without having had an observer.

use std::time::Duration;

use parking_lot::Mutex;

use crate::event::{Event, EventKind};

/// The sum and the greatest of some times.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    /// Their sum.
    pub total: Duration,
    /// The greatest.
    pub max: Duration,
}

impl Spent {
    fn add(&mut self, time: Duration) {
        *self = Self { total: self.total + time, max: self.max.max(time) };
    }
}

/// What all the operations of one name have cost. The times are those of [`Event`].
#[derive(Clone, Debug, Default)]
pub struct OperationTotals {
    /// The name that their requesters gave them.
    pub operation: &'static str,
    /// Whether each stopped only one thread.
    pub is_handshake: bool,
    /// How many have ended.
    pub count: u64,
    /// Waiting for the threads.
    pub time_to_safepoint: Spent,
    /// Housekeeping.
    pub cleanup: Spent,
    /// The operations themselves.
    pub operation_time: Spent,
    /// From request to release.
    pub stopped: Spent,
}

/// Has a lock of its own, so that it can be read while a stop waits for a late thread.
#[derive(Default)]
pub(crate) struct Totals(Mutex<Vec<OperationTotals>>);

impl Totals {
    pub fn add(&self, event: &Event) {
        let (operation, is_handshake) = (event.operation, event.kind != EventKind::Safepoint);
        let mut all = self.0.lock();
        let totals = match all.iter().position(|it| (it.operation, it.is_handshake) == (operation, is_handshake)) {
            Some(index) => &mut all[index],
            None => all.push_mut(OperationTotals { operation, is_handshake, ..Default::default() }),
        };
        totals.count += 1;
        totals.time_to_safepoint.add(event.time_to_safepoint);
        totals.cleanup.add(event.cleanup.iter().map(|(_, time)| *time).sum());
        totals.operation_time.add(event.operation_time);
        totals.stopped.add(event.stopped);
    }

    pub fn read(&self) -> Vec<OperationTotals> {
        self.0.lock().clone()
    }
}
