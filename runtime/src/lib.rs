//! Stops threads that run Cranelift code: trap handler, safepoints, handshakes and safe regions.

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("stillpoint-runtime supports Linux on x86-64 and aarch64 only");

mod arch;
mod code;
mod context;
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
