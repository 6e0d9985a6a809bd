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

/// `op` is `Div` or `Rem`, and the divisor is above 1.
pub fn emit(emitter: &mut Emitter, op: Binary, dividend: Value, divisor: i64) -> Value {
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
    let (factor, shift) = reciprocal(divisor as u64);
    let high = with(Binary::MulHigh, dividend, factor as i64);
    let quotient = with(Binary::ShrUnsigned, high, shift.into());
    if op == Binary::Div {
        return quotient;
    }
    let multiple = with(Binary::Mul, quotient, divisor);
    emitter.binary(Binary::Sub, dividend, multiple)
}

#[cfg(test)]
mod tests {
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
