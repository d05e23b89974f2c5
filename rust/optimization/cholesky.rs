//! The factorisation `K = L transpose(L)` of a covariance matrix.

use fearless_simd::{Level, dispatch, prelude::*};

use super::dense::{Dense, LANES};

/// No pivot falls below this share of its diagonal entry, so a singular matrix factorises too.
const SMALLEST_PIVOT: f64 = 1e-14;

/// Holds the inverse of `L`, so that each of a model's many solves is a plain product.
pub struct Cholesky {
    /// The inverse of `L`, which is lower triangular.
    whitener: Dense,
    /// Its transpose.
    transposed: Dense,
}

impl Cholesky {
    /// Factorises the symmetric matrix whose upper triangle is given.
    pub fn new(upper: Dense) -> Self {
        let size = upper.n_rows();
        let whitener = dispatch!(Level::new(), simd => inverse_factor(simd, upper));
        let mut transposed = Dense::zeros(size, size);
        for row in 0..size {
            for (column, &value) in whitener[row][..=row].iter().enumerate() {
                transposed[column][row] = value;
            }
        }
        Self {
            whitener,
            transposed,
        }
    }

    /// `inverse(L) * vector`. A short vector stands for a leading block of the matrix.
    pub fn whiten(&self, vector: &[f64]) -> Vec<f64> {
        let mut out = vec![0.0; vector.len().next_multiple_of(LANES)];
        dispatch!(Level::new(), simd => for start in (0..out.len()).step_by(BLOCK) {
            let end = out.len().min(start + BLOCK);
            self.transposed.combine(simd, &vector[..end.min(vector.len())], 0, start..end, &mut out);
        });
        out.truncate(vector.len());
        out
    }

    /// `transpose(inverse(L)) * whitened`, which completes a solve that [`Self::whiten`] began.
    pub fn finish(&self, whitened: &[f64]) -> Vec<f64> {
        let mut out = vec![0.0; whitened.len().next_multiple_of(LANES)];
        dispatch!(Level::new(), simd => lower_mix(simd, &self.whitener, whitened, 0, whitened.len(), &mut out));
        out.truncate(whitened.len());
        out
    }

    pub fn solve(&self, vector: &[f64]) -> Vec<f64> {
        self.finish(&self.whiten(vector))
    }

    /// The upper triangle of the inverse of the leading `size` rows and columns.
    pub fn inverse(&self, size: usize) -> Dense {
        let mut inverse = Dense::zeros(size, size);
        dispatch!(Level::new(), simd => for row in 0..size {
            let out = inverse.padded_mut(row);
            for start in (row / LANES * LANES..out.len()).step_by(BLOCK) {
                let (first, end) = (start.max(row), out.len().min(start + BLOCK));
                self.whitener.combine(simd, &self.transposed[row][first..size], first, start..end, out);
            }
        });
        inverse
    }
}

/// Triangular products skip their zeros in steps of this many columns.
const BLOCK: usize = 4 * LANES;

/// The first `width` columns of the weighted sum of a lower triangle's rows, from `first_row` on.
#[inline(always)]
fn lower_mix<S: Simd>(
    simd: S,
    lower: &Dense,
    weights: &[f64],
    first_row: usize,
    width: usize,
    out: &mut [f64],
) {
    let width = width.next_multiple_of(LANES);
    for start in (0..width).step_by(BLOCK) {
        let first = start.max(first_row).min(weights.len());
        lower.combine(
            simd,
            &weights[first..],
            first,
            start..width.min(start + BLOCK),
            out,
        );
    }
}

#[inline(always)]
fn inverse_factor<S: Simd>(simd: S, mut factor: Dense) -> Dense {
    let size = factor.n_rows();
    let width = size.next_multiple_of(LANES);
    // The rows of `factor` become, one by one, the columns of `L`.
    let mut whitener = Dense::zeros(size, size);
    let (mut weights, mut sum) = (vec![0.0; size], vec![0.0; width]);
    for row in 0..size {
        for (earlier, weight) in weights[..row].iter_mut().enumerate() {
            *weight = factor[earlier][row];
        }
        let start = row / LANES * LANES;
        factor.combine(simd, &weights[..row], 0, start..width, &mut sum);
        let diagonal = factor[row][row];
        let pivot = diagonal - sum[row];
        if pivot.is_nan() || pivot <= SMALLEST_PIVOT * diagonal {
            // The earlier rows imply this one: leave it out.
            factor[row].fill(0.0);
            continue;
        }
        let scale = pivot.sqrt().recip();
        for (value, known) in factor.padded_mut(row)[start..]
            .iter_mut()
            .zip(&sum[start..])
        {
            *value = (*value - known) * scale;
        }
        lower_mix(simd, &whitener, &weights[..row], 0, row + 1, &mut sum);
        for (value, known) in whitener.padded_mut(row)[..start + LANES]
            .iter_mut()
            .zip(&sum)
        {
            *value = -known * scale;
        }
        whitener[row][row] = scale;
    }
    whitener
}
