//! Logarithms, exponentials and sums of two powers, without branches or library calls so that loops
//! over them compile to SIMD.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Adding this to a small number rounds it, and leaves the integer in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

/// `e^x` to about 14 digits; zero below the range of normal numbers and infinite above.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let rounded = x * LOG2_E + ROUNDER;
    let rest = x - (rounded - ROUNDER) * LN_2;
    let mut series = 0.0;
    let mut factorial = 479_001_600.0;
    for order in (0..=12).rev() {
        series = series * rest + 1.0 / factorial;
        factorial /= f64::from(order);
    }
    let value = series * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    let value = if x < -708.0 { 0.0 } else { value };
    if x > 709.0 { f64::INFINITY } else { value }
}

/// The natural logarithm of a positive number. Zero gives about -709.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    // x = 2^exponent * mantissa, with the mantissa between 0.707 and 1.414.
    let offset = 1f64.to_bits() - FRAC_1_SQRT_2.to_bits();
    let bits = x.to_bits().wrapping_add(offset);
    let exponent = f64::from_bits(ROUNDER.to_bits() + (bits >> 52)) - (ROUNDER + 1023.0);
    let mantissa = f64::from_bits((bits & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let mut series = 0.0;
    for order in (0..10).rev() {
        series = series * (ratio * ratio) + 2.0 / f64::from(2 * order + 1);
    }
    exponent * LN_2 + ratio * series
}

/// Solves `e^a x^p + e^b x^q = 1` for `ln x`, for each `[a, b]` that `terms` gives. The exponents
/// share a sign. The cyclic stress-strain curve and all three strain-life curves have this form.
///
/// The logarithm of the left side is convex in `ln x`, so Newton's method cannot overshoot when it
/// starts from the larger term's own root.
#[inline(always)]
pub fn solve(terms: impl Iterator<Item = [f64; 2]>, [p, q]: [f64; 2], roots: &mut [f64]) {
    let (mut firsts, mut seconds) = (vec![0.0; roots.len()], vec![0.0; roots.len()]);
    let places = roots.iter_mut().zip(firsts.iter_mut().zip(&mut seconds));
    for ((root, (first, second)), [a, b]) in places.zip(terms) {
        (*first, *second) = (a, b);
        let (one, other) = (a * (-1.0 / p), b * (-1.0 / q));
        *root = if (one < other) == (p > 0.0) {
            one
        } else {
            other
        };
    }
    for _ in 0..50 {
        let mut unsettled = 0u64;
        for (root, (a, b)) in roots.iter_mut().zip(firsts.iter().zip(&seconds)) {
            let (u, v) = (a + p * *root, b + q * *root);
            let (larger, its, other) = if u > v { (u, p, q) } else { (v, q, p) };
            let share = exp(-(u - v).abs());
            let step = (larger + ln(1.0 + share)) * (1.0 + share) / (its + other * share);
            *root -= step;
            // The error left is about the square of the last step.
            unsettled += u64::from(step.abs() > 1e-6);
        }
        if unsettled == 0 {
            break;
        }
    }
}
