//! Optimises Still's MIR and compiles it with Cranelift.
//!
//! A function goes through [`opt`], lowering, the poll pass and Cranelift, on any thread and for either target.
//! [`Compiler::load`] then makes a bundle of such functions executable. The engine provides what [`abi`] describes.

pub mod abi;
mod adapter;
mod code;
mod compile;
mod copies;
pub mod dump;
mod info;
mod lower;
pub mod opt;
mod planted;
mod target;

pub use adapter::Adapter;
pub use code::{Bundle, Imports, Loaded};
pub use compile::{COMPILER_STACK_BYTES, CompiledFunction, Compiler, Error, Job, Listings, MAX_FRAME_BYTES, Options};
pub use info::{FunctionInfo, Purpose, Site, SiteState};
#[doc(hidden)]
pub use planted::PlantedFault;
pub use target::{Architecture, Target};
