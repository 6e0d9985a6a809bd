//! The boundary between the host and a script: typed functions, host functions, handles and the values that cross.
//!
//! Invariant: the host never holds the address of an object that can move. It gets a copy, a borrow of something that
//! is pinned and rooted, or a handle. Tying borrows to a `&mut` token would save some copies of short strings, but a
//! closure can reach a safepoint through anything that it has captured, so no such token would be sound.

mod arrays;
mod function;
mod handle;
mod host;
mod params;
mod types;
mod value;

pub use function::{Export, Function, Signature};
pub use handle::{Handle, Opaque, Referent};
pub use host::{Host, HostCall, HostFunction, Return};
pub use params::Param;
use stillpoint_interp::Thrown;
pub use value::{HostType, IntoScript, Value};

use crate::Error;

/// Why a value or a call did not cross. Two words, where an [`Error`] would burden the path that succeeds.
pub enum Failure {
    /// The thread holds what was thrown.
    Thrown,
    Refused(Box<Error>),
}

impl From<Thrown> for Failure {
    fn from(_: Thrown) -> Self {
        Self::Thrown
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        Self::Refused(error.into())
    }
}

/// Calls a macro for each number of parameters, with a type's name, a value's name and an index for each.
macro_rules! for_each_arity {
    ($each:ident) => {
        $each!();
        $each!(A a 0);
        $each!(A a 0, B b 1);
        $each!(A a 0, B b 1, C c 2);
        $each!(A a 0, B b 1, C c 2, D d 3);
        $each!(A a 0, B b 1, C c 2, D d 3, E e 4);
        $each!(A a 0, B b 1, C c 2, D d 3, E e 4, F f 5);
        $each!(A a 0, B b 1, C c 2, D d 3, E e 4, F f 5, G g 6);
        $each!(A a 0, B b 1, C c 2, D d 3, E e 4, F f 5, G g 6, H h 7);
    };
}
use for_each_arity;
