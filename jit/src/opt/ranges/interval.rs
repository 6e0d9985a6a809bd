//! Intervals of integers, and what arithmetic does to them. Whatever may wrap gives the full interval.

use stillpoint_lang::mir::{Binary, Unary};

/// Both ends are included. In code that cannot run they may cross.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub low: i64,
    pub high: i64,
}

impl Interval {
    pub const FULL: Self = Self::new(i64::MIN, i64::MAX);
    pub const LENGTH: Self = Self::new(0, (1 << 48) - 1);

    pub const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    pub fn exact(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn intersection(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    /// The hull of an operation that has its extremes at the corners, or `None` if it overflows at one.
    fn corners(self, other: Self, op: impl Fn(i64, i64) -> Option<i64>) -> Option<Self> {
        let at = |a, b| op(a, b).map(|result| Self::new(result, result));
        Some(
            at(self.low, other.low)?
                .union(at(self.low, other.high)?)
                .union(at(self.high, other.low)?)
                .union(at(self.high, other.high)?),
        )
    }

    pub fn unary(self, op: Unary) -> Option<Self> {
        match op {
            Unary::Neg => Self::new(0, 0).binary(Binary::Sub, self),
            Unary::Not => Some(Self::new(!self.high, !self.low)),
            Unary::Abs => Some(Self::new(0, self.low.checked_abs()?.max(self.high))),
            Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros => Some(Self::new(0, 64)),
            Unary::BoolToInt => Some(Self::new(0, 1)),
            _ => None,
        }
    }

    /// `None` where nothing is known. For a sum or a difference, `Some` means that it does not wrap.
    pub fn binary(self, op: Binary, other: Self) -> Option<Self> {
        let counts = match other.exact() {
            Some(count) => Self::new(count & 63, count & 63),
            None if other.low >= 0 && other.high < 64 && other.low < other.high => other,
            None => Self::new(0, 63),
        };
        match op {
            Binary::Add => self.corners(other, i64::checked_add),
            Binary::Sub => self.corners(other, i64::checked_sub),
            Binary::Mul => self.corners(other, i64::checked_mul),
            Binary::Div if other.low > 0 => self.corners(other, i64::checked_div),
            Binary::Rem => {
                let largest = other.low.checked_abs().map_or(i64::MAX, |size| (size.max(other.high) - 1).max(0));
                Some(Self::new(self.low.clamp(-largest, 0), self.high.clamp(0, largest)))
            }
            Binary::And => [self, other]
                .iter()
                .filter(|mask| mask.low >= 0)
                .map(|mask| mask.high)
                .min()
                .map(|high| Self::new(0, high)),
            Binary::Or | Binary::Xor if self.low >= 0 && other.low >= 0 => {
                Some(Self::new(0, u64::MAX.unbounded_shr(self.high.max(other.high).leading_zeros()) as i64))
            }
            Binary::Shl => self.corners(counts, |a, count| i64::try_from(i128::from(a) << count).ok()),
            Binary::ShrUnsigned if self.low < 0 => {
                (counts.low > 0).then(|| Self::new(0, (u64::MAX >> counts.low) as i64))
            }
            Binary::Shr | Binary::ShrUnsigned => self.corners(counts, |a, count| Some(a >> count)),
            Binary::Min => self.corners(other, |a, b| Some(a.min(b))),
            Binary::Max => self.corners(other, |a, b| Some(a.max(b))),
            Binary::MulHigh | Binary::Div | Binary::Or | Binary::Xor => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use stillpoint_lang::mir::{Ty, eval};

    use super::*;

    #[test]
    fn every_result_lies_in_the_predicted_interval() {
        use Binary::*;
        let points = [i64::MIN, i64::MIN + 1, -(1 << 32), -65, -2, -1, 0, 1, 2, 5, 63, 64, 1 << 31, 1 << 62, i64::MAX];
        let members =
            |interval: Interval| points.into_iter().filter(move |x| (interval.low..=interval.high).contains(x));
        let intervals: Vec<Interval> = points
            .iter()
            .flat_map(|&low| members(Interval::new(low, i64::MAX)).map(move |high| Interval::new(low, high)))
            .collect();
        let holds = |interval: Option<Interval>, bits: u64| {
            interval.is_none_or(|it| (it.low..=it.high).contains(&(bits as i64)))
        };
        for &a in &intervals {
            for op in [Unary::Neg, Unary::Not, Unary::Abs, Unary::CountOnes] {
                assert!(members(a).all(|x| holds(a.unary(op), eval::unary(op, Ty::Int, x as u64))), "{op:?} {a:?}");
            }
            for &b in intervals.iter().step_by(3) {
                for op in [Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, ShrUnsigned, Min, Max] {
                    let predicted = a.binary(op, b);
                    for y in members(b).filter(|&y| y != 0 || !matches!(op, Div | Rem)) {
                        let result = |x| eval::binary(op, Ty::Int, x as u64, y as u64);
                        assert!(members(a).all(|x| holds(predicted, result(x))), "{op:?} {a:?} {b:?}");
                    }
                }
            }
        }
    }
}
