//! The atomics and waits that the protocol is written in, so that a model checker can replace them.

pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, fence};
use std::time::{Duration, Instant};

pub use crate::os::Futex;

/// Spins until `done`, for at most about `limit`.
pub fn spin_until(limit: Duration, done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < limit {
        for _ in 0..8 {
            if done() {
                return true;
            }
            std::hint::spin_loop();
        }
    }
    done()
}
