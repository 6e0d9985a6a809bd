//! What tools ask of an engine: its figures and sources, a profile, and a look at threads that may never stop.

use std::time::Duration;

pub use stillpoint_runtime::{OperationTotals, Spent};

use crate::{Engine, Profiler, SourceFile, ThreadDump};

/// An engine's figures so far.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Statistics {
    /// The threads that the engine has started, and that have not ended.
    pub threads: usize,
    /// As [`Engine::heap_used`].
    pub heap_used_bytes: usize,
    /// The most that objects may take.
    pub heap_max_bytes: usize,
    /// The functions in the code cache, of every version.
    pub compiled_functions: usize,
    /// The size of their machine code.
    pub code_bytes: usize,
    /// Each kind of stop and handshake, the one that has kept threads stopped longest first.
    pub operations: Vec<OperationTotals>,
}

impl Engine {
    /// Stops no thread.
    pub fn statistics(&self) -> Statistics {
        let vm = self.vm();
        let mut operations = vm.runtime.totals();
        operations.sort_by_key(|totals| std::cmp::Reverse(totals.stopped.total));
        let (compiled_functions, code_bytes) = vm.code.size();
        Statistics {
            threads: vm.threads.alive(),
            heap_used_bytes: self.heap_used(),
            heap_max_bytes: vm.heap.max_bytes(),
            compiled_functions,
            code_bytes,
            operations,
        }
    }

    /// As [`Self::dump_threads`], but it does not wait long for a thread that reaches no poll. Such a thread is
    /// [late](crate::ThreadState::Late), and the others stay stopped until it does.
    pub fn glance_at_threads(&self) -> ThreadDump {
        stillpoint_runtime::safe_region(|| self.vm().glance_at_threads())
    }

    /// Takes a sample for each `interval` of processor time that a thread uses, while a thread of the host's calls
    /// [`Profiler::round`] in a loop. It uses SIGURG.
    pub fn profiler(&self, interval: Duration) -> Profiler<'_> {
        Profiler::new(&self.vm, interval)
    }

    /// The files that a [`Location`](crate::Location) may name, as they were last loaded. The names of those that are
    /// not on disk, such as the library's, start with `<`.
    pub fn sources(&self) -> Vec<SourceFile> {
        self.vm.latest().program().files.raw.clone()
    }
}
