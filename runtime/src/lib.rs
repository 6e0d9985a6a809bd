//! Stops threads that run Cranelift code: trap handler, safepoints, handshakes and safe regions.
//!
//! A [`Runtime`] is a set of threads that stop together. A thread [attaches](Runtime::attach), and then
//! [runs](Attachment::run) Rust or [enters](Thread::enter) code that `stillpoint-stackmaps` has given polls and maps,
//! and that has been [registered](register). Any thread can [stop the world](Runtime::stop_the_world) or
//! [one thread](Runtime::handshake), and read or change the stopped threads' frames and data. A thread that may block
//! does so in a [safe region](safe_region), where it counts as stopped.
//!
//! Compiled code calls Rust through [`preserving_stub!`] and [`plain_stub!`], which let the callee stop, walk the
//! stack, [throw](Outcome::THROW), or [divert](StackFrame::divert) frames to deoptimise them.
//!
//! This crate knows no language and no object layout. The workspace's `examples/own_front_end.rs` uses it with compiled
//! code and a moving collector. Here a thread polls from Rust, as an interpreter would:
//!
//! ```
//! use stillpoint_runtime::{Config, Runtime};
//!
//! // Each thread's data is a flag that tells it to finish.
//! let runtime = Runtime::<bool>::new(Config::default())?;
//! let (started, has_started) = std::sync::mpsc::channel();
//! std::thread::scope(|scope| {
//!     scope.spawn(|| {
//!         runtime.attach("worker", false).unwrap().run(|thread| {
//!             started.send(()).unwrap();
//!             // SAFETY: operations write the flag only while this thread is stopped in `poll`.
//!             while !unsafe { *thread.local() } {
//!                 thread.poll();
//!             }
//!         })
//!     });
//!     has_started.recv().unwrap();
//!     let stopped = runtime.stop_the_world("finish", |world| {
//!         world.threads().for_each(|mut thread| *thread.local() = true);
//!         world.threads().len()
//!     });
//!     assert_eq!(stopped, 1);
//! });
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! # Signals
//!
//! Unless polls are [flags](PollMode::Flag), the crate handles SIGSEGV. It handles SIGURG once it has to sample a
//! thread, find a late one or [preempt](Suspend::Preemptive). Signals that are not its own go to the handler that it
//! displaced. If the host installs a handler later, the crate goes back in front of it before it next arms a poll.

#![warn(missing_docs)]

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("stillpoint-runtime supports Linux on x86-64 and aarch64 only");

mod arch;
mod code;
mod context;
mod election;
mod event;
mod operation;
mod os;
mod protocol;
mod runtime;
mod signals;
mod stack;
mod stub;
mod sync;
mod thread;
mod totals;

pub use code::{CodeAddress, Registration, register};
pub use context::{offsets, safe_region};
pub use event::{Event, EventKind, LateReport, Observer, Position, Sighting};
pub use operation::{Gone, Stopped, World};
pub use os::current_core;
pub use runtime::{Config, PollMode, Runtime, Suspend};
pub use stack::{Frames, Resumed, StackFrame, Unwound};
pub use stub::{Outcome, Stub, StubFunction, park};
pub use thread::{Attachment, Sample, Thread, ThreadHandle};
pub use totals::{OperationTotals, Spent};

/// What the stub macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use crate::arch::unwind;
    pub use crate::context::{EXIT, PUBLISHED};
}
