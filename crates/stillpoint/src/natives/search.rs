//! Finding one string in another, in linear time and with nothing to set up where the match is near.
//!
//! Most searches end within a few words, sooner than `memchr` could prepare a searcher. So each starts by testing eight
//! places at a time for the needle's first and last byte, and hands over once it has gone far or been misled often.

use memchr::memmem::Finder;

/// How far a search goes by itself. `memchr` has less to prepare for a needle of one byte.
const NEAR_BYTES: usize = 64;
const NEAR_FOR_A_BYTE: usize = 8;
/// Each may cost a comparison of the whole needle.
const MOST_FALSE_STARTS: usize = 4;

/// A one in each byte.
pub const ONES: u64 = u64::MAX / 0xff;

pub struct Searcher<'a> {
    needle: &'a [u8],
    finder: Option<Finder<'a>>,
}

impl<'a> Searcher<'a> {
    #[inline]
    pub fn new(needle: &'a str) -> Self {
        Self { needle: needle.as_bytes(), finder: None }
    }

    /// The first match that starts at `from` or later.
    #[inline(always)]
    pub fn find(&mut self, text: &str, from: usize) -> Option<usize> {
        let (text, needle) = (text.as_bytes(), self.needle);
        let (Some(&first), Some(&last)) = (needle.first(), needle.last()) else { return Some(from) };
        let starts = (text.len() + 1).checked_sub(needle.len())?;
        let reach = if needle.len() == 1 { NEAR_FOR_A_BYTE } else { NEAR_BYTES };
        // Handing over does not pay where the text ends soon after.
        let near = if starts > from + 3 * reach { from + reach } else { starts };
        let (mut at, mut false_starts) = (from, 0);
        while at < starts {
            if at >= near {
                return self.find_far(text, at);
            }
            let mut differences = word_at(text, at) ^ (ONES * u64::from(first));
            if needle.len() > 1 {
                differences |= word_at(text, at + needle.len() - 1) ^ (ONES * u64::from(last));
            }
            // Exact for the lowest zero byte, which is the only one that is used.
            let zeros = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
            if zeros == 0 {
                at += 8;
                continue;
            }
            at += zeros.trailing_zeros() as usize / 8;
            if at >= starts {
                break;
            }
            if needle.len() <= 2 || text[at..].starts_with(needle) {
                return Some(at);
            }
            (at, false_starts) = (at + 1, false_starts + 1);
            if false_starts == MOST_FALSE_STARTS {
                return self.find_far(text, at);
            }
        }
        None
    }

    #[inline(never)]
    fn find_far(&mut self, text: &[u8], from: usize) -> Option<usize> {
        let found = match *self.needle {
            [byte] => memchr::memchr(byte, &text[from..]),
            _ => self.finder.get_or_insert_with(|| Finder::new(self.needle)).find(&text[from..]),
        };
        Some(from + found?)
    }

    /// Visits what [`str::match_indices`] would give, until `visit` answers `None`.
    #[inline(always)]
    pub fn each(&mut self, text: &str, mut visit: impl FnMut(usize) -> Option<()>) -> Option<()> {
        if let [byte] = *self.needle {
            return each_byte(text.as_bytes(), byte, visit);
        }
        let mut from = 0;
        while let Some(at) = self.find(text, from) {
            visit(at)?;
            from = match self.needle.len() {
                0 if at == text.len() => break,
                0 => text.ceil_char_boundary(at + 1),
                length => at + length,
            };
        }
        Some(())
    }
}

/// Finds the matches in 64 bytes before it visits any, so that no branch depends on how far apart they are.
#[inline(always)]
fn each_byte(text: &[u8], byte: u8, mut visit: impl FnMut(usize) -> Option<()>) -> Option<()> {
    let mut at = 0;
    while at < text.len() {
        let mut matches = match text[at..].first_chunk::<64>() {
            Some(block) => {
                let words = block.as_chunks().0.iter().enumerate();
                words.fold(0, |all, (index, &word)| all | equal_bytes(u64::from_le_bytes(word), byte) << (8 * index))
            }
            None => {
                let (rest, mut all) = (text.len() - at, 0);
                for start in (0..rest).step_by(8) {
                    all |= equal_bytes(word_at(text, at + start), byte) << start;
                }
                all & ((1 << rest) - 1)
            }
        };
        if matches == 0 && at + 64 < text.len() {
            let Some(distance) = memchr::memchr(byte, &text[at + 64..]) else { break };
            at += distance;
        }
        while matches != 0 {
            visit(at + matches.trailing_zeros() as usize)?;
            matches &= matches - 1;
        }
        at += 64;
    }
    Some(())
}

/// A bit for each of a word's bytes that is `byte`.
#[inline(always)]
fn equal_bytes(word: u64, byte: u8) -> u64 {
    let differences = word ^ (ONES * u64::from(byte));
    let zeros = !(((differences & (ONES * 0x7f)) + ONES * 0x7f) | differences) & (ONES << 7);
    // The product gathers the top bit of each byte in the top byte.
    zeros.wrapping_mul(0x0002_0408_1020_4081) >> 56
}

/// Eight bytes from `at`, which is inside the text, little-endian and with zeros past the end.
#[inline(always)]
fn word_at(text: &[u8], at: usize) -> u64 {
    let length = text.len();
    if let Some(last) = length.checked_sub(8) {
        let start = at.min(last);
        let word = text[start..].first_chunk().expect("it is no later than the last word");
        return u64::from_le_bytes(*word) >> (8 * (at - start));
    }
    // Pieces that overlap cover each length with no loop.
    let whole = match (text.first_chunk(), text.last_chunk()) {
        (Some(&low), Some(&high)) => {
            u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << (8 * (length - 4))
        }
        _ => [0, length / 2, length - 1].iter().fold(0, |word, &index| word | u64::from(text[index]) << (8 * index)),
    };
    whole >> (8 * at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_are_those_of_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |most: usize| {
            let rarity = [2, 3, 200][random.usize(..3)];
            let length = random.usize(..=most);
            let letter = |_| if random.u8(..rarity) == 0 { ['\0', '\u{1}', '`', 'é'][random.usize(..4)] } else { 'a' };
            (0..length).map(letter).collect::<String>()
        };
        for round in 0..20_000 {
            let (text, needle) = (text([9, 40, 700][round % 3]), text([1, 2, 4, 12][round % 4]));
            let mut found = Vec::new();
            Searcher::new(&needle).each(&text, |at| {
                found.push(at);
                Some(())
            });
            assert_eq!(Searcher::new(&needle).find(&text, 0), text.find(&needle), "{needle:?} in {text:?}");
            let expected: Vec<_> = text.match_indices(&needle).map(|(at, _)| at).collect();
            assert_eq!(found, expected, "{needle:?} in {text:?}");
        }
    }
}
