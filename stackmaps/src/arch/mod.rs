//! Overwrites a poll's branch with the load that faults.
//!
//! The load sits exactly where the branch was, so the registers are what the slow path expects. Where the branch has
//! no room for it, as when Cranelift inverts it to fall into the slow path, the load goes in a few instructions after
//! the function. No shape passes unwritten: such a poll would work until the poll page was protected, and then hang.

mod aarch64;
mod x86_64;

use std::ops::Range;

use target_lexicon::Architecture;

use crate::{CodeOffset, Error, PollStyle};

/// A poll's conditional branch.
pub(crate) struct Branch {
    at: usize,
    /// Where it leads when the poll word is not null.
    next: usize,
    slow_path: usize,
    /// Whether it is taken to go on, and falls into the slow path.
    inverted: bool,
}

pub(crate) struct Arch {
    decode: fn(code: &[u8], poll: &Range<usize>) -> Option<Branch>,
    /// Gives the load's offset, or `None` where it does not fit.
    load_in_place: fn(code: &mut [u8], poll: &Range<usize>, branch: &Branch) -> Option<usize>,
    /// Gives the offsets of the load and of its slow path.
    load_out_of_line: fn(code: &mut Vec<u8>, branch: &Branch) -> (usize, usize),
    /// Does the same in fewer instructions, if it can.
    pub shorten_stack_check: fn(check: &mut [u8]),
}

pub(crate) fn for_target(architecture: Architecture) -> Result<&'static Arch, Error> {
    match architecture {
        Architecture::X86_64 => Ok(&x86_64::ARCH),
        Architecture::Aarch64(_) => Ok(&aarch64::ARCH),
        other => Err(Error::UnsupportedTarget(other)),
    }
}

/// Gives the offsets of the poll and of its slow path.
pub(crate) fn rewrite(
    arch: &Arch,
    code: &mut Vec<u8>,
    poll: Range<usize>,
    style: PollStyle,
) -> Option<(CodeOffset, CodeOffset)> {
    let branch = (arch.decode)(code, &poll)?;
    let in_place = match style {
        PollStyle::Load if branch.inverted => None,
        PollStyle::Load => (arch.load_in_place)(code, &poll, &branch),
        _ => Some(branch.at),
    };
    let (load, slow_path) =
        in_place.map_or_else(|| (arch.load_out_of_line)(code, &branch), |at| (at, branch.slow_path));
    Some((CodeOffset(load as u32), CodeOffset(slow_path as u32)))
}

impl Branch {
    fn new(at: usize, end: usize, displacement: i32, inverted: bool) -> Option<Self> {
        let taken = end.checked_add_signed(displacement as isize)?;
        let (next, slow_path) = if inverted { (taken, end) } else { (end, taken) };
        Some(Self { at, next, slow_path, inverted })
    }
}
