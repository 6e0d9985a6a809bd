//! One module for each command.

pub mod attach;
pub mod check;
pub mod compile;
pub mod profile;
pub mod repl;
pub mod run;
pub mod test;
pub mod ttsp;
