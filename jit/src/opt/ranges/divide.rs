//! Divides a number that is not negative by a constant, without the corrections that a sign needs.

use stillpoint_lang::mir::{Binary, Value};

use crate::opt::edit::Emitter;

/// `(m, s)` such that `x / divisor` is the high word of `x * m`, shifted right by `s`, for each `x` below 2^63.
///
/// With `2^s < divisor < 2^(s+1)`, rounding `2^(64+s) / divisor` up errs by less than `2^(s+1) / divisor`. Times
/// `x / 2^(64+s)`, that stays below `1 / divisor`.
pub fn reciprocal(divisor: u64) -> (u64, u32) {
    let shift = divisor.ilog2();
    ((1u128 << (64 + shift)).div_ceil(divisor.into()) as u64, shift)
}

/// The same for each `x` up to `greatest`, with the whole product in place of its high word, if that fits in a word.
fn short_reciprocal(divisor: u64, greatest: u64) -> Option<(u64, u32)> {
    let bits = u64::BITS - greatest.leading_zeros();
    let shift = bits + divisor.ilog2() + 1;
    (bits < 32 && shift < 64).then(|| ((1u64 << shift).div_ceil(divisor), shift))
}

/// `op` is `Div` or `Rem`, the dividend is at most `greatest`, and the divisor is above 1.
pub fn emit(emitter: &mut Emitter, op: Binary, dividend: Value, greatest: i64, divisor: i64) -> Value {
    let mut with = |op: Binary, a: Value, b: i64| {
        let b = emitter.int(b);
        emitter.binary(op, a, b)
    };
    if divisor.count_ones() == 1 {
        return match op {
            Binary::Div => with(Binary::ShrUnsigned, dividend, divisor.ilog2().into()),
            _ => with(Binary::And, dividend, divisor - 1),
        };
    }
    let (multiply, (factor, shift)) = match short_reciprocal(divisor as u64, greatest as u64) {
        Some(short) => (Binary::Mul, short),
        None => (Binary::MulHigh, reciprocal(divisor as u64)),
    };
    let product = with(multiply, dividend, factor as i64);
    let quotient = with(Binary::ShrUnsigned, product, shift.into());
    if op == Binary::Div {
        return quotient;
    }
    let multiple = with(Binary::Mul, quotient, divisor);
    emitter.binary(Binary::Sub, dividend, multiple)
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_reciprocals_are_exact_up_to_the_greatest_dividend() {
        for greatest in (1..32).map(|bits| (1u64 << bits) - 1) {
            for divisor in (3..300).chain([65_521, 1_000_000_007, u32::MAX.into()]) {
                let (factor, shift) = super::short_reciprocal(divisor, greatest).unwrap();
                let top = greatest / divisor * divisor;
                for x in [0, (divisor - 1).min(greatest), top.saturating_sub(1), top, greatest] {
                    assert_eq!(x.checked_mul(factor).unwrap() >> shift, x / divisor, "{x} / {divisor}");
                }
            }
        }
    }

    #[test]
    fn reciprocals_are_exact_around_the_largest_multiples() {
        const MAX: u64 = i64::MAX as u64;
        let near_powers = (2..63).flat_map(|power| [(1u64 << power) - 1, (1 << power) + 1]);
        for divisor in (3..2000).chain(near_powers).chain([1_000_000_007, MAX]).filter(|d| !d.is_power_of_two()) {
            let (factor, shift) = super::reciprocal(divisor);
            let top = MAX / divisor * divisor;
            for x in [0, divisor - 1, divisor, top - 1, top, MAX] {
                assert_eq!(
                    (u128::from(x) * u128::from(factor)) >> (64 + shift),
                    (x / divisor).into(),
                    "{x} / {divisor}"
                );
            }
        }
    }
}
