//! The Still language: source text to typed SSA.
//!
//! [`check`] parses a script and its imports and gives a [`typed`] tree, which lowering turns into [`mir`]. This crate
//! knows nothing of Cranelift, the heap or threads.

mod check;
mod diagnostics;
mod lower;
pub mod mir;
mod options;
mod source;
mod stack;
mod syntax;
pub mod typed;

pub use check::{History, check};
pub use diagnostics::{Diagnostic, Diagnostics};
pub use lower::{Export, HostFunction, Linker, Loaded, MAX_INSTANCE_PARTS, Roots, ValueType};
pub use options::{Capability, Entry, Options};
pub use source::{
    FileLoader, Loader, MAX_FILE_BYTES, NoImports, ReadError, Source, SourceFile, SourceId, SourceKind, Sources, Span,
};
pub use syntax::is_unfinished;
pub use typed::Checked;
