//! Tests the compiler against the interpreter, on random programs.
//!
//! A seed gives a program and the options that it is compiled under. Both tiers run it with objects moving at every
//! safepoint and the heap verified, and must print the same. A program on which they differ is shrunk.

mod generate;
mod judge;
mod program;
mod trial;
mod types;

pub use generate::generate;
pub use judge::{Failure, Judge, serve};
pub use program::Program;
pub use trial::{Fault, Trial, Verdict};
