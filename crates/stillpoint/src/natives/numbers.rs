//! Printing the usual floats exactly as Rust's formatter does, in a fraction of its time. The rest are left to it.

use crate::vm::steady::Pen;

/// A finite float's magnitude is `mantissa / 2^shift`.
fn parts(value: f64) -> (u64, i32) {
    let (fraction, exponent) = (value.to_bits() & ((1 << 52) - 1), (value.to_bits() >> 52 & 0x7ff) as i32);
    if exponent == 0 { (fraction, 1074) } else { (fraction | 1 << 52, 1075 - exponent) }
}

/// `{value:?}`, where that has no exponent.
pub fn shortest(pen: &mut Pen, value: f64) -> Option<()> {
    if value != 0.0 && !(1e-4..1e16).contains(&value.abs()) {
        return None;
    }
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(value);
    // A value that is halfway between two shortest texts has just one decimal more than they do. The two libraries
    // break that tie differently.
    let (mantissa, shift) = parts(value);
    let exact_decimals = (shift - mantissa.trailing_zeros() as i32).max(0) as usize;
    let is_tie = text.len().checked_sub(exact_decimals).is_some_and(|point| text.as_bytes().get(point) == Some(&b'.'));
    if is_tie { None } else { pen.push(text) }
}

/// `{value:.decimals$}`, where its digits fit in a `u64`.
pub fn fixed(pen: &mut Pen, value: f64, decimals: usize) -> Option<()> {
    const ZEROS: &str = "0000000000000000000";
    let (mantissa, shift) = parts(value);
    let scale = 10u64.checked_pow(decimals.try_into().ok()?).filter(|_| shift > 0)?;
    // The product is below 2^117, so any longer shift also gives zero.
    let (exact, shift) = (u128::from(mantissa) * u128::from(scale), shift.min(127));
    let to_nearest_even = (1 << (shift - 1)) - 1 + (exact >> shift & 1);
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(u64::try_from((exact + to_nearest_even) >> shift).ok()?);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals));
    if value.is_sign_negative() {
        pen.push("-")?;
    }
    pen.push(if whole.is_empty() { "0" } else { whole })?;
    if decimals > 0 {
        pen.push(".")?;
        pen.push(&ZEROS[fraction.len()..decimals])?;
        pen.push(fraction)?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(write: impl FnOnce(&mut Pen) -> Option<()>) -> Option<String> {
        let mut bytes = [0; 64];
        let mut pen = Pen::new(&mut bytes);
        write(&mut pen)?;
        let length = pen.len();
        Some(String::from_utf8_lossy(&bytes[..length]).into())
    }

    #[test]
    fn floats_print_as_the_formatter_prints_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = [0.0, 1e-4, 1e15, 1e16, 0.5, 2.5, 0.125, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN];
        let edges = edges.into_iter().chain((-20..60).map(|power| 2f64.powi(power)));
        let mut values: Vec<f64> = edges.flat_map(|x| [x, -x, x.next_up(), x.next_down()]).collect();
        for _ in 0..50_000 {
            // Few bits after the point make ties.
            let whole = (random.i64(..) >> random.u32(8..64)) as f64;
            let (binary, decimal) = (2f64.powi(random.i32(0..40)), 10f64.powi(random.i32(0..20)));
            values.extend([f64::from_bits(random.u64(..)), whole / binary, whole / decimal]);
        }
        let mut printed = 0;
        for &value in &values {
            if let Some(text) = written(|pen| shortest(pen, value)) {
                assert_eq!(text, format!("{value:?}"));
                printed += 1;
            }
            let decimals = random.usize(..22);
            if let Some(text) = written(|pen| fixed(pen, value, decimals)) {
                assert_eq!(text, format!("{value:.decimals$}"));
                printed += 1;
            }
        }
        assert!(printed > values.len() / 2);
    }
}
