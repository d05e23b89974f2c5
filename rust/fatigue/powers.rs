//! `exp`, `ln` and a solver for sums of two powers. Their arithmetic has no branches or library
//! calls, so that loops over it compile to SIMD.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Adding this to a small number rounds it to an integer, which is left in the sum's low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

/// `e^x` to about 14 digits; zero below the range of normal numbers and infinite above.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    // x = k ln 2 + r with an integer k, so e^x = 2^k e^r. A Taylor series of order 12 gives e^r.
    let rounded = x * LOG2_E + ROUNDER;
    let remainder = x - (rounded - ROUNDER) * LN_2;
    let mut series = 0.0;
    let mut factorial = 479_001_600.0; // 12!
    for order in (0..=12).rev() {
        series = series * remainder + 1.0 / factorial;
        factorial /= f64::from(order);
    }
    let value = series * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52); // e^r 2^k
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
    // ln(mantissa) = 2 atanh(ratio) = 2 (ratio + ratio^3/3 + ratio^5/5 + ...)
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let mut series = 0.0;
    for order in (0..10).rev() {
        series = series * (ratio * ratio) + 2.0 / f64::from(2 * order + 1);
    }
    exponent * LN_2 + ratio * series
}

/// Solves `e^a x^p + e^b x^q = 1` for each `[a, b]` in `terms`, and writes `ln x` to `roots`. `p`
/// and `q` have the same sign. The cyclic stress-strain and strain-life curves have this form.
///
/// The logarithm of the left side is convex in `ln x`, so Newton's method cannot overshoot when it
/// starts from the root of the larger term alone.
#[inline(always)]
pub fn solve_power_sum(terms: impl Iterator<Item = [f64; 2]>, [p, q]: [f64; 2], roots: &mut [f64]) {
    let (mut a_values, mut b_values) = (vec![0.0; roots.len()], vec![0.0; roots.len()]);
    let slots = roots.iter_mut().zip(a_values.iter_mut().zip(&mut b_values));
    for ((root, (a_slot, b_slot)), [a, b]) in slots.zip(terms) {
        (*a_slot, *b_slot) = (a, b);
        let (root_a, root_b) = (a * (-1.0 / p), b * (-1.0 / q));
        let a_dominates = (root_a < root_b) == (p > 0.0);
        *root = if a_dominates { root_a } else { root_b };
    }
    let max_newton_steps = 50;
    for _ in 0..max_newton_steps {
        let mut n_unconverged = 0u64;
        for (root, (a, b)) in roots.iter_mut().zip(a_values.iter().zip(&b_values)) {
            // u and v are the logarithms of the two terms. The function to zero is ln(e^u + e^v).
            let (u, v) = (a + p * *root, b + q * *root);
            let (larger, larger_power, smaller_power) = if u > v { (u, p, q) } else { (v, q, p) };
            let ratio = exp(-(u - v).abs());
            let step =
                (larger + ln(1.0 + ratio)) * (1.0 + ratio) / (larger_power + smaller_power * ratio);
            *root -= step;
            // The remaining error is about the square of the last step.
            n_unconverged += u64::from(step.abs() > 1e-6);
        }
        if n_unconverged == 0 {
            break;
        }
    }
}
