//! Shows what the compiler made of a function. All of it needs [`Options::keep_listings`](crate::Options).

#[cfg(feature = "disassembler")]
mod asm;
#[cfg(feature = "disassembler")]
mod disassemble;
mod polls;

#[cfg(feature = "disassembler")]
pub use asm::assembly;
pub use polls::{OmittedPoll, PlacedPoll, Polls, kind_name, reason_name};

use crate::{CompiledFunction, Listings};

/// # Panics
/// Where they were not kept.
pub fn listings(function: &CompiledFunction) -> &Listings {
    function.listings.as_ref().expect("dumps need `keep_listings`")
}
