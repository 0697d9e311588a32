//! An exponential that vectorises, which the library's does not. A Gaussian kernel takes one for each pair of points.

use std::f64::consts::LOG2_E;

/// Lower arguments count as this, so that a product of two results is no subnormal number, which would be slow.
const LEAST: f64 = -300.0;
/// Adding this leaves the nearest whole number in the low bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;
/// They add up to ln 2. The first has few bits, so that its multiples are exact.
const LN_2_PARTS: [f64; 2] = [355.0 / 512.0, -2.121_944_400_546_905_7e-4];
/// 11! down to 0!.
const FACTORIALS: [f64; 12] =
    [39_916_800.0, 3_628_800.0, 362_880.0, 40_320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0];

/// eˣ for x ≤ 0, as 2ⁿ·eʳ with a Taylor series for r.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let x = if x < LEAST { LEAST } else { x };
    let shifted = x * LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let r = x - n * LN_2_PARTS[0] - n * LN_2_PARTS[1];
    let mut series = FACTORIALS[0].recip();
    for factorial in &FACTORIALS[1..] {
        series = series * r + factorial.recip();
    }
    series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_librarys_to_thirteen_digits() {
        for x in (0..=100_000).map(|step| LEAST * (f64::from(step) / 1e5).powi(3)) {
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-13, "{x}");
        }
        assert_eq!([exp(0.0), exp(f64::NEG_INFINITY)], [1.0, exp(LEAST)]);
    }
}
