//! The SIMD arithmetic: one candidate against a run of others, with one pair in each lane.

use std::f64::consts::{FRAC_PI_2, PI};

use fearless_simd::prelude::*;

/// Rows are padded to a multiple of this many pairs: four of the widest vectors.
pub const BLOCK: usize = 32;

/// Points stored coordinate by coordinate, so that one load brings the same coordinate of several.
pub struct Columns {
    values: Vec<f64>,
    stride: usize,
}

impl Columns {
    pub fn new(n_points: usize, n_columns: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        // An odd stride keeps the columns from competing for the same cache sets.
        let stride = (n_points + BLOCK) | 1;
        let mut values = vec![0.0; stride * n_columns];
        for point in 0..n_points {
            for column in 0..n_columns {
                values[column * stride + point] = value(point, column);
            }
        }
        Self { values, stride }
    }

    /// The squared distances from `point` to the points after it. `out` holds whole blocks.
    #[inline(always)]
    pub fn squared_distances<S: Simd>(&self, simd: S, point: usize, out: &mut [f64]) {
        let width = S::f64s::LEN;
        for (block, out) in out.chunks_exact_mut(4 * width).enumerate() {
            let first = point + 1 + block * 4 * width;
            let mut sums = [S::f64s::splat(simd, 0.0); 4];
            for column in self.values.chunks_exact(self.stride) {
                let others = column[first..][..4 * width].chunks_exact(width);
                for (sum, others) in sums.iter_mut().zip(others) {
                    let gap = S::f64s::from_slice(simd, others) - column[point];
                    *sum = gap.mul_add(gap, *sum);
                }
            }
            for (sum, out) in sums.iter().zip(out.chunks_exact_mut(width)) {
                sum.store_slice(out);
            }
        }
    }
}

/// Pairs described by their two radii and the squared chord between their unit directions. The
/// chord keeps its precision at the small angles that matter here, which a dot product does not.
#[derive(Clone, Copy)]
pub struct Pairs<S: Simd> {
    simd: S,
    chord: S::f64s,
    radius_gap: S::f64s,
    radius_product: S::f64s,
}

impl<S: Simd> Pairs<S> {
    #[inline(always)]
    pub fn new(simd: S, squared_chords: &[f64], radius: f64, other_radii: &[f64]) -> Self {
        let others = S::f64s::from_slice(simd, other_radii);
        let chord = S::f64s::from_slice(simd, squared_chords).min(4.0);
        // A candidate on the reference has no direction: it is at a right angle to all others.
        let undirected = others.min(radius).simd_eq(0.0) & chord.simd_gt(0.0);
        Self {
            simd,
            chord: undirected.select(S::f64s::splat(simd, 2.0), chord),
            radius_gap: others - radius,
            radius_product: others * radius,
        }
    }

    #[inline(always)]
    fn all(self, value: f64) -> S::f64s {
        S::f64s::splat(self.simd, value)
    }

    #[inline(always)]
    fn cosine(self) -> S::f64s {
        self.chord.mul_add(-0.5, 1.0)
    }

    /// The square of Eq. 3, by the law of cosines.
    #[inline(always)]
    fn squared_distance(self) -> S::f64s {
        self.radius_gap
            .mul_add(self.radius_gap, self.radius_product * self.chord)
    }

    /// Eq. 4, reduced to the arcsine of a number no larger than a half.
    #[inline(always)]
    pub fn angle(self) -> S::f64s {
        let cosine = self.cosine();
        let half_sine = (self.chord.min(self.all(4.0) - self.chord) * 0.25).sqrt();
        let central = cosine.abs().simd_le(0.5);
        let argument = central.select(cosine, half_sine);
        let square = argument * argument;
        let mut series = self.all(0.0);
        for term in ARCSINE.iter().rev() {
            series = series.mul_add(square, *term);
        }
        let arcsine = series * argument;
        let outer = cosine
            .simd_gt(0.0)
            .select(arcsine * 2.0, arcsine.mul_add(-2.0, PI));
        central.select(self.all(FRAC_PI_2) - arcsine, outer)
    }

    /// Eq. 5, with `divisor` for the squared norm of the reference.
    #[inline(always)]
    pub fn sub_objective(self, divisor: f64) -> S::f64s {
        let sine = (self.chord * self.chord.mul_add(-0.25, 1.0)).sqrt();
        let spread = self
            .radius_gap
            .mul_add(self.radius_gap, self.squared_distance());
        let numerator = spread * sine;
        // Equal candidates score zero, even where the divisor is zero too.
        numerator
            .simd_eq(0.0)
            .select(numerator, numerator / (self.cosine() * divisor))
    }

    /// Eq. 5 for acute pairs, and infinity for those whose tangent would be negative.
    #[inline(always)]
    pub fn acute_sub_objective(self) -> S::f64s {
        self.chord
            .simd_lt(2.0)
            .select(self.sub_objective(1.0), self.all(f64::INFINITY))
    }
}

/// The Taylor coefficients of asin(x) / x in x^2: enough for full precision up to x = 1/2.
const ARCSINE: [f64; 22] = {
    let mut terms = [1.0; 22];
    let mut n = 1;
    while n < terms.len() {
        let odd = (2 * n - 1) as f64;
        terms[n] = terms[n - 1] * odd * odd / ((odd + 1.0) * (odd + 2.0));
        n += 1;
    }
    terms
};

/// The sum of `term` over `values`, in an order that vectorises.
#[inline(always)]
pub fn sum(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (blocks, rest) = values.as_chunks::<BLOCK>();
    let mut sums = [0.0; BLOCK];
    for block in blocks {
        for (sum, &value) in sums.iter_mut().zip(block) {
            *sum += term(value);
        }
    }
    sums.iter().sum::<f64>() + rest.iter().map(|&value| term(value)).sum::<f64>()
}
