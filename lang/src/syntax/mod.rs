//! Text to syntax tree, plus errors.
//!
//! Invariant: parsing always gives a tree. A statement or item that does not parse is reported once and skipped, and
//! leaves a placeholder that the checker accepts silently, so one run finds the other errors and invents none.

pub mod ast;
mod control;
mod expr;
mod habits;
mod items;
mod lexer;
mod literals;
mod parser;
mod recovery;
mod types;

pub use items::{Mode, parse_file, parse_function_at};
pub use lexer::is_unfinished;
pub use parser::{Arena, MAX_NESTING, too_deep};
