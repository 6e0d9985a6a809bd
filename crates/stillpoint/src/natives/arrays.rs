//! Copying between arrays.

use stillpoint_lang::mir::{Element, LayoutId};

use super::{Args, Outcome, give};
use crate::vm::context::Cx;

/// References are copied with their barrier, and so between polls: about a microsecond's worth at a time.
pub const REFERENCES_BETWEEN_POLLS: usize = 1024;

pub fn copy(cx: &mut Cx, args: Args) -> Outcome {
    let (to, from, count) = (args.object(0), args.object(2), args.int(4));
    if count < 0 {
        return Err(cx.throw(&format!("negative length: {count}")));
    }
    for (array, first) in [(from, args.int(3)), (to, args.int(1))] {
        // SAFETY: it is a rooted array.
        let length = unsafe { cx.get(array).length() } as i64;
        if first < 0 || first > length - count {
            let range = format!("{first}..{}", i128::from(first) + i128::from(count));
            return Err(cx.throw(&format!("index out of bounds: the length is {length} but the range is {range}")));
        }
    }
    let (at, start, count) = (args.int(1) as usize, args.int(3) as usize, count as usize);
    // SAFETY: both are rooted arrays of one type, and the ranges are checked above.
    unsafe {
        match cx.program().element(LayoutId::from_raw(cx.get(to).layout())) {
            Some(Element::Ref) => {
                let chunks = count.div_ceil(REFERENCES_BETWEEN_POLLS);
                for chunk in 0..chunks {
                    // Backwards where a forward copy could overwrite what it has yet to read.
                    let done = if at > start { chunks - 1 - chunk } else { chunk } * REFERENCES_BETWEEN_POLLS;
                    let (to, from, count) = (cx.get(to), cx.get(from), REFERENCES_BETWEEN_POLLS.min(count - done));
                    to.copy_refs(at + done, from, start + done, count, &mut cx.local().data.mutator);
                    cx.poll()?;
                }
            }
            Some(Element::Bool) => cx.copy_bytes(to, at, from, start, count),
            _ => cx.copy_bytes(to, at * 8, from, start * 8, count * 8),
        }
    }
    give(())
}
