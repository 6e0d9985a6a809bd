//! The atomics and waits that the protocol is written in, so that a model checker can replace them.

pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence};
pub use std::thread::yield_now;
use std::time::{Duration, Instant};

pub use crate::os::{Futex, current_core, heavy_fence};

/// Free, and yet a full fence against another thread's [`heavy_fence`].
#[inline]
pub fn light_fence() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}

/// Spins until `done`, for at most about `limit`.
pub fn spin_until(limit: Duration, done: impl Fn() -> bool) -> bool {
    let mut start = None;
    while !done() {
        let now = Instant::now();
        if now - *start.get_or_insert(now) >= limit {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}
