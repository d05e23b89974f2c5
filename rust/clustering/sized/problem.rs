//! The rows and size limits of a problem, and the squared distances from rows to centres.

use crate::ensure;
use crate::error::Result;
use crate::kernels::{Float, Weights, check_weights, weight_of};
use crate::matrix::Matrix;
use crate::random::mix;

const GROUP_SIZE: usize = 8; // The number of centres in one SIMD vector.

#[derive(Clone)]
pub struct SizedProblem {
    pub d: usize,
    /// The scaled rows, with shape (n, d). A missing value (NaN) adds nothing to a distance.
    values: Vec<f64>,
    factor: Vec<f64>,
    pub weights: Vec<f64>,
    /// The [minimum, maximum] total weight of each cluster.
    pub limits: Vec<[f64; 2]>,
    /// Whether the centres are normalised to unit length.
    pub is_spherical: bool,
}

impl SizedProblem {
    /// Copies `rows`, scaling each column by `factor`. `limits` are [min, max] cluster weights.
    pub fn new<T: Float>(
        rows: Matrix<T>,
        weights: Weights,
        factor: &[f64],
        limits: Matrix<f64>,
        is_spherical: bool,
    ) -> Result<Self> {
        let (n, d) = (rows.n_rows(), rows.n_columns());
        check_weights(weights, n)?;
        ensure!(
            factor.len() == d && limits.n_columns() == 2 && limits.n_rows() > 0,
            "The size limits must have shape (k, 2) with k > 0, and factor must have length {d}."
        );
        ensure!(
            (1..1 << 31).contains(&n),
            "Size limits need at least 1 and fewer than 2^31 rows, but there are {n}."
        );
        let pairs = rows.rows().flat_map(|row| row.iter().zip(factor));
        let scaled = pairs.map(|(value, factor)| value.to_f64() * factor);
        Ok(Self {
            d,
            values: scaled.collect(),
            factor: factor.to_vec(),
            weights: (0..n).map(|row| weight_of(weights, row)).collect(),
            limits: limits.rows().map(|pair| [pair[0], pair[1]]).collect(),
            is_spherical,
        })
    }

    pub fn k(&self) -> usize {
        self.limits.len()
    }

    pub fn n(&self) -> usize {
        self.weights.len()
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.d..][..self.d]
    }

    /// Keeps about 1 / `divisor` of the rows, and scales the size limits to their total weight.
    pub fn subsample(&self, divisor: u64) -> Self {
        let rows = (0..self.n()).filter(|&row| mix(row as u64).is_multiple_of(divisor));
        let weights: Vec<f64> = rows.clone().map(|row| self.weights[row]).collect();
        let fraction = weights.iter().sum::<f64>() / self.weights.iter().sum::<f64>();
        let scale_limits = |&[min, max]: &[f64; 2]| [min * fraction, max * fraction];
        Self {
            values: rows.flat_map(|row| self.row(row)).copied().collect(),
            factor: self.factor.clone(),
            weights,
            limits: self.limits.iter().map(scale_limits).collect(),
            ..*self
        }
    }

    /// Converts centres from the original units to the scaled units of the rows.
    pub fn scale_centres(&self, centres: Matrix<f64>) -> Result<Vec<f64>> {
        let (k, d) = (self.k(), self.d);
        ensure!(
            (centres.n_rows(), centres.n_columns()) == (k, d),
            "The centres must have shape ({k}, {d}), with one row for each pair of size limits."
        );
        let pairs = centres.values().iter().zip(self.factor.iter().cycle());
        Ok(pairs.map(|(value, factor)| value * factor).collect())
    }

    pub fn unscale_centres(&self, centres: &[f64]) -> Vec<f64> {
        let pairs = centres.iter().zip(self.factor.iter().cycle());
        pairs.map(|(value, factor)| value / factor).collect()
    }
}

/// Centres in a layout for SIMD, with shape (n_groups, d, GROUP_SIZE).
pub struct PackedCentres {
    d: usize,
    k: usize,
    groups: Vec<[f64; GROUP_SIZE]>,
}

impl PackedCentres {
    /// Stores `centres`, of shape (k, d), column by column for `GROUP_SIZE` at a time, for SIMD.
    pub fn new(centres: &[f64], d: usize) -> Self {
        let k = centres.len() / d;
        let mut groups = vec![[0.0; GROUP_SIZE]; k.div_ceil(GROUP_SIZE) * d];
        for (index, &value) in centres.iter().enumerate() {
            let (cluster, column) = (index / d, index % d);
            groups[cluster / GROUP_SIZE * d + column][cluster % GROUP_SIZE] = value;
        }
        Self { d, k, groups }
    }

    /// Returns k rounded up to a multiple of `GROUP_SIZE`.
    pub fn padded_k(&self) -> usize {
        self.groups.len() / self.d * GROUP_SIZE
    }

    /// Returns the squared distance to one centre, rounded exactly as in [`Self::all_distances`].
    pub fn distance(&self, row: &[f64], cluster: usize) -> f64 {
        row.iter()
            .zip(&self.groups[cluster / GROUP_SIZE * self.d..])
            .filter(|(value, _)| !value.is_nan())
            .fold(0.0, |sum, (value, column)| {
                sum + (value - column[cluster % GROUP_SIZE]).powi(2)
            })
    }

    /// Writes the squared distances to the k centres, skipping NaNs. Later slots get infinity.
    #[inline(always)]
    pub fn all_distances(&self, row: &[f64], distances: &mut [f64]) {
        let (outputs, _) = distances.as_chunks_mut::<GROUP_SIZE>();
        for (group, output) in self.groups.chunks_exact(self.d).zip(outputs) {
            let mut sums = [0.0; GROUP_SIZE];
            for (value, column) in row.iter().zip(group).filter(|(value, _)| !value.is_nan()) {
                for lane in 0..GROUP_SIZE {
                    sums[lane] += (value - column[lane]).powi(2);
                }
            }
            *output = sums;
        }
        distances[self.k..].fill(f64::INFINITY);
    }
}
