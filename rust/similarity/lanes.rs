//! SIMD kernels that compare one candidate with several others. Each lane holds one pair.

use std::f64::consts::{FRAC_PI_2, PI};

use fearless_simd::prelude::*;

/// Buffers are padded to a multiple of this many values, or four of the widest SIMD vectors.
pub const BLOCK_LEN: usize = 32;

/// Points in column-major order, so that one SIMD load reads the same coordinate of several points.
pub struct PointColumns {
    values: Vec<f64>,
    stride: usize,
}

impl PointColumns {
    /// Stores the coordinates `value(point, column)` column by column, padded for SIMD loads.
    pub fn new(n_points: usize, n_columns: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        // An odd stride keeps the columns from competing for the same cache sets.
        let stride = (n_points + BLOCK_LEN) | 1;
        let mut values = vec![0.0; stride * n_columns];
        for point in 0..n_points {
            for column in 0..n_columns {
                values[column * stride + point] = value(point, column);
            }
        }
        Self { values, stride }
    }

    /// Writes the squared distances from `point` to the points with a higher index. The length of
    /// `out` must be a multiple of `BLOCK_LEN`.
    #[inline(always)]
    pub fn squared_distances<S: Simd>(&self, simd: S, point: usize, out: &mut [f64]) {
        let width = S::f64s::LEN;
        for (block, out) in out.chunks_exact_mut(4 * width).enumerate() {
            let first = point + 1 + block * 4 * width;
            let mut sums = [S::f64s::splat(simd, 0.0); 4];
            for column in self.values.chunks_exact(self.stride) {
                let coordinates = column[first..][..4 * width].chunks_exact(width);
                for (sum, lanes) in sums.iter_mut().zip(coordinates) {
                    let delta = S::f64s::from_slice(simd, lanes) - column[point];
                    *sum = delta.mul_add(delta, *sum);
                }
            }
            for (sum, out) in sums.iter().zip(out.chunks_exact_mut(width)) {
                sum.store_slice(out);
            }
        }
    }
}

/// One pair of candidates per SIMD lane. They have radii r₁ and r₂, and unit directions u₁ and u₂
/// at an angle θ. The chord ‖u₁ - u₂‖ stays precise at small angles, unlike the product u₁·u₂.
#[derive(Clone, Copy)]
pub struct PairLanes<S: Simd> {
    simd: S,
    chord_sq: S::f64s, // ‖u₁ - u₂‖² = 2 - 2 cos θ, from 0 to 4.
    radius_delta: S::f64s,
    radius_product: S::f64s,
}

impl<S: Simd> PairLanes<S> {
    /// Pairs a candidate with one partner per lane. A radius is a distance from the reference
    /// vector. `squared_chords` holds ‖u₁ - u₂‖², where u is a unit direction from that vector.
    #[inline(always)]
    pub fn new(simd: S, squared_chords: &[f64], radius: f64, partner_radii: &[f64]) -> Self {
        let partner_radius = S::f64s::from_slice(simd, partner_radii);
        let chord_sq = S::f64s::from_slice(simd, squared_chords).min(4.0); // 4 is 180°.
        // A candidate equal to the reference has no direction. Define its angle to others as 90°.
        let has_no_direction = partner_radius.min(radius).simd_eq(0.0) & chord_sq.simd_gt(0.0);
        Self {
            simd,
            chord_sq: has_no_direction.select(S::f64s::splat(simd, 2.0), chord_sq),
            radius_delta: partner_radius - radius,
            radius_product: partner_radius * radius,
        }
    }

    #[inline(always)]
    fn splat(self, value: f64) -> S::f64s {
        S::f64s::splat(self.simd, value)
    }

    /// The cosine of the angle between a pair's unit directions u: cos θ = 1 - ‖u₁ - u₂‖² / 2.
    #[inline(always)]
    fn cosine(self) -> S::f64s {
        self.chord_sq.mul_add(-0.5, 1.0)
    }

    /// The squared distance between a pair, by the law of cosines: (r₁ - r₂)² + r₁ r₂ ‖u₁ - u₂‖².
    /// A candidate lies at the radius r from the reference vector, in the unit direction u.
    #[inline(always)]
    fn squared_distance(self) -> S::f64s {
        let delta = self.radius_delta;
        delta.mul_add(delta, self.radius_product * self.chord_sq)
    }

    /// The angle θ between a pair's directions, in radians. The asin(x) series needs |x| ≤ 1/2, so:
    ///
    /// - below 60°, θ = 2 asin(sin(θ/2));
    /// - from 60° to 120°, θ = π/2 - asin(cos θ);
    /// - above 120°, θ = π - 2 asin(cos(θ/2)).
    #[inline(always)]
    pub fn angle(self) -> S::f64s {
        let cosine = self.cosine();
        // This is the smaller of sin(θ/2) and cos(θ/2).
        let half_angle_sine = (self.chord_sq.min(self.splat(4.0) - self.chord_sq) * 0.25).sqrt();
        let is_mid_range = cosine.abs().simd_le(0.5);
        let argument = is_mid_range.select(cosine, half_angle_sine);
        let square = argument * argument;
        let mut series = self.splat(0.0);
        for coefficient in ARCSINE_SERIES.iter().rev() {
            series = series.mul_add(square, *coefficient);
        }
        let arcsine = series * argument;
        let is_acute = cosine.simd_gt(0.0);
        let small_or_large = is_acute.select(arcsine * 2.0, arcsine.mul_add(-2.0, PI));
        is_mid_range.select(self.splat(FRAC_PI_2) - arcsine, small_or_large)
    }

    /// A pair's dissimilarity, which Park et al. call the sub-objective (their Eq. 5, with the
    /// divisor ‖O‖²): J = ((r₁ - r₂)² + d²) tan θ / `divisor`. The radii r and the angle θ are
    /// measured from the reference vector O, and d is the distance between the two candidates.
    #[inline(always)]
    pub fn sub_objective(self, divisor: f64) -> S::f64s {
        let sine = (self.chord_sq * self.chord_sq.mul_add(-0.25, 1.0)).sqrt(); // sin θ
        let delta = self.radius_delta;
        let numerator = delta.mul_add(delta, self.squared_distance()) * sine;
        // Equal candidates have J = 0, even if the divisor is zero.
        let is_zero = numerator.simd_eq(0.0);
        is_zero.select(numerator, numerator / (self.cosine() * divisor))
    }

    /// A pair's dissimilarity ([`Self::sub_objective`] with a divisor of 1), or infinity if the two
    /// are 90° or more apart as seen from the reference vector, so that they are never merged.
    #[inline(always)]
    pub fn acute_sub_objective(self) -> S::f64s {
        let is_acute = self.chord_sq.simd_lt(2.0); // Unit vectors at 90° are √2 apart.
        is_acute.select(self.sub_objective(1.0), self.splat(f64::INFINITY))
    }
}

/// The Taylor coefficients of asin(x) / x in x². They give full precision up to x = 1/2.
const ARCSINE_SERIES: [f64; 22] = {
    let mut terms = [1.0; 22];
    let mut n = 1;
    while n < terms.len() {
        let odd = (2 * n - 1) as f64;
        terms[n] = terms[n - 1] * odd * odd / ((odd + 1.0) * (odd + 2.0));
        n += 1;
    }
    terms
};

/// The sum of `term(value)` over `values`. Independent partial sums let the compiler vectorise it.
#[inline(always)]
pub fn vectorised_sum(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (blocks, tail) = values.as_chunks::<BLOCK_LEN>();
    let mut sums = [0.0; BLOCK_LEN];
    for block in blocks {
        for (sum, &value) in sums.iter_mut().zip(block) {
            *sum += term(value);
        }
    }
    sums.iter().sum::<f64>() + tail.iter().map(|&value| term(value)).sum::<f64>()
}
