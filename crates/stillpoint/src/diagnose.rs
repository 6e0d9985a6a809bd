//! What tools ask of an engine: its figures and its sources.

pub use stillpoint_runtime::{OperationTotals, Spent};

use crate::{Engine, SourceFile};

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
        let vm = &self.vm;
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

    /// The files that a [`Location`](crate::Location) may name, as they were last loaded. The names of those that are
    /// not on disk, such as the library's, start with `<`.
    pub fn sources(&self) -> Vec<SourceFile> {
        self.vm.latest().program().files.raw.clone()
    }
}
