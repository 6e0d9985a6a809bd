//! One module for each command.

pub mod check;
pub mod compile;
pub mod run;
