//! What `src/sync.rs` provides, in loom's terms.

use std::ops::Deref;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence};
use loom::sync::{Condvar, Mutex};

/// The kernel compares the word and queues the thread under one lock, which wakers take too.
#[derive(Default)]
pub struct Futex {
    word: AtomicU32,
    queue: Mutex<()>,
    sleepers: Condvar,
}

impl Deref for Futex {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        &self.word
    }
}

impl Futex {
    pub fn wait(&self, expected: u32, _: Option<Instant>) {
        let queue = self.queue.lock().unwrap();
        if self.word.load(Relaxed) == expected {
            drop(self.sleepers.wait(queue));
        }
    }

    pub fn wake_one(&self) {
        let _queue = self.queue.lock().unwrap();
        self.sleepers.notify_one();
    }

    pub fn wake_all(&self) {
        let _queue = self.queue.lock().unwrap();
        self.sleepers.notify_all();
    }
}

/// The pair orders as two full fences do. Nothing may rest on two light ones, which this would hide.
pub fn light_fence() {
    fence(SeqCst);
}

pub fn heavy_fence() {
    fence(SeqCst);
}

/// Which core a thread is on, and whether it yields, change only timing.
pub fn current_core() -> u64 {
    0
}

pub fn yield_now() {}

/// One look stands for any number, as loom may run the other threads first.
pub fn spin_until(_: Duration, done: impl Fn() -> bool) -> bool {
    done()
}
