//! Copies short runs of a string a word at a time.
//!
//! A string is padded to a whole word with zeros. Most are a word or two long, and for those `memcpy` costs more than
//! the copy; its overlapping stores also stall the word loads of the hash or comparison that usually comes next.

use stillpoint_heap::ObjRef;

/// Past this many bytes, `memcpy` is quicker.
pub const SHORT_BYTES: usize = 64;

/// # Safety
/// It is a string, and does not move during the borrow.
#[inline]
pub unsafe fn of<'a>(string: ObjRef) -> &'a [u64] {
    // SAFETY: the caller's contract; elements are aligned, and the padding is part of the object.
    unsafe { std::slice::from_raw_parts(string.elements().cast(), string.length().div_ceil(8)) }
}

/// # Safety
/// As for [`of`], and nothing else refers to its text. What is written leaves it UTF-8, with its padding zero.
#[inline]
pub unsafe fn of_new<'a>(string: ObjRef) -> &'a mut [u64] {
    // SAFETY: as in `of`.
    unsafe { std::slice::from_raw_parts_mut(string.elements().cast(), string.length().div_ceil(8)) }
}

/// Puts the text `from` at byte `at` of `to`, which has room and is zero from there on.
#[inline]
pub fn append(to: &mut [u64], at: usize, from: &[u64]) {
    let (rest, shift) = (&mut to[at / 8..], at % 8 * 8);
    let Some(mut carry) = rest.first().copied() else { return };
    for (slot, word) in rest.iter_mut().zip(from) {
        *slot = carry | word << shift;
        carry = word >> 1 >> (63 - shift);
    }
    // Where there is no further word the carry is zero, so this needs no branch.
    rest[from.len().min(rest.len() - 1)] |= carry;
}

/// The words of a string that has `length` bytes of `from`, starting at byte `start`.
#[inline]
pub fn extract(from: &[u64], start: usize, length: usize) -> impl Iterator<Item = u64> {
    let (rest, shift) = (&from[start / 8..], start % 8 * 8);
    (0..length.div_ceil(8)).map(move |index| {
        let wanted = u64::MAX >> (64 - 8 * (length - 8 * index).min(8));
        (rest[index] >> shift | rest[(index + 1).min(rest.len() - 1)] << 1 << (63 - shift)) & wanted
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &[u8] = b"abcdefghijklmnopqrstuvwxyz";

    fn padded(bytes: &[u8]) -> Vec<u64> {
        bytes.chunks(8).map(|chunk| chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))).collect()
    }

    #[test]
    fn every_run_of_every_length_is_copied_exactly() {
        for length in 0..=TEXT.len() {
            for (start, end) in (0..=length).flat_map(|end| (0..=end).map(move |start| (start, end))) {
                let mut joined = vec![0; length.div_ceil(8)];
                for part in [0..start, start..end, end..length] {
                    append(&mut joined, part.start, &padded(&TEXT[part]));
                }
                assert_eq!(joined, padded(&TEXT[..length]));
                assert_eq!(extract(&joined, start, end - start).collect::<Vec<_>>(), padded(&TEXT[start..end]));
            }
        }
    }
}
