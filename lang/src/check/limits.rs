//! How large a declaration may be.

use crate::diagnostics::Diagnostic;
use crate::source::Span;

/// For a struct, a variant or a closure's captures. At two words each, the object stays under the heap's 32 KiB bound.
pub const MAX_FIELDS: usize = 2_000;

/// Arguments go on the stack, and the check for overflow leaves only so much room.
pub const MAX_PARAMETERS: usize = 255;

/// They are searched in order, and each use of the item makes a variable for every one.
pub const MAX_GENERICS: usize = 32;

/// The `impl`s of one type, for different type arguments, that have a function of one name. Each use tries them all.
pub const MAX_OVERLOADS: usize = 64;

/// The strings that constants compute, in all. Each line can double one.
pub const MAX_CONSTANT_BYTES: usize = 64 << 20;

pub fn too_many(span: Span, what: &str, limit: usize) -> Diagnostic {
    Diagnostic::new("size-limit", span, format!("this has more than {limit} {what}, which is the limit"))
}
