//! MIR: monomorphic SSA with block parameters, shared by the interpreter and the compiler.
//!
//! Everything that can fail is explicit. A bounds check is a branch to a cold block that throws, so removing
//! checks is ordinary branch folding and both tiers get the language's rules from one place.
//!
//! A Still value is at most two MIR values:
//!
//! | Still type                      | in registers            | in a mutable field or an array           |
//! |---------------------------------|-------------------------|------------------------------------------|
//! | `()`                            | nothing                 | nothing in a field; a `Bool` in an array |
//! | `int`, `float`, `bool`          | one value               | the same                                 |
//! | any heap type `T`, and its `T?` | a `Ref`, null for `nil` | the same                                 |
//! | every other optional            | an `Int` tag, a payload | a `Ref` to an immutable box, or null     |
//!
//! The tag counts the layers that are present, so 0 is `nil` and nesting adds no value. The box keeps a racing
//! reader from seeing one write's tag with another's payload.

pub mod eval;
mod flow;
mod function;
mod inst;
mod liveness;
mod loops;
mod print;
mod program;
mod state;
mod verify;
mod visit;

pub use flow::*;
pub use function::*;
pub use inst::*;
pub use liveness::*;
pub use loops::*;
pub use program::*;
pub use state::*;
pub use verify::*;
