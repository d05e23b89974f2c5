//! Rows, the limits on their clusters, and distances to centres.

use crate::ensure;
use crate::error::Result;
use crate::kernels::{Float, Weights, check_weights, weight_of};
use crate::matrix::Matrix;

/// Centres in one SIMD step.
const GROUP: usize = 8;

#[derive(Clone)]
pub struct Problem {
    pub d: usize,
    /// Row-major and scaled. NaN is a gap, which adds nothing to a distance.
    values: Vec<f64>,
    factor: Vec<f64>,
    pub weights: Vec<f64>,
    /// The least and the most weight of each cluster.
    pub limits: Vec<[f64; 2]>,
    /// Whether centres have length 1.
    pub is_spherical: bool,
}

impl Problem {
    /// `limits` has a row for each cluster.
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
            "the limits or the scaling have the wrong shape"
        );
        ensure!(
            (1..1 << 31).contains(&n),
            "size limits take from 1 to 2^31 rows"
        );
        let scaled = rows.rows().flat_map(|row| {
            row.iter()
                .zip(factor)
                .map(|(value, factor)| value.to_f64() * factor)
        });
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

    /// One row in about `stride`, under limits in proportion.
    pub fn thinned(&self, stride: u64) -> Self {
        let rows =
            (0..self.n()).filter(|&row| crate::random::mix(row as u64).is_multiple_of(stride));
        let weights: Vec<f64> = rows.clone().map(|row| self.weights[row]).collect();
        let share = weights.iter().sum::<f64>() / self.weights.iter().sum::<f64>();
        Self {
            values: rows.flat_map(|row| self.row(row)).copied().collect(),
            factor: self.factor.clone(),
            weights,
            limits: self
                .limits
                .iter()
                .map(|pair| pair.map(|limit| limit * share))
                .collect(),
            ..*self
        }
    }

    /// From centres in the user's units.
    pub fn scaled(&self, centres: Matrix<f64>) -> Result<Vec<f64>> {
        ensure!(
            (centres.n_rows(), centres.n_columns()) == (self.k(), self.d),
            "each limit needs a centre"
        );
        Ok(centres
            .values()
            .iter()
            .zip(self.factor.iter().cycle())
            .map(|(value, factor)| value * factor)
            .collect())
    }

    pub fn unscaled(&self, centres: &[f64]) -> Vec<f64> {
        centres
            .iter()
            .zip(self.factor.iter().cycle())
            .map(|(value, factor)| value / factor)
            .collect()
    }
}

/// Centres, with each group's columns side by side.
pub struct Centres {
    d: usize,
    k: usize,
    groups: Vec<[f64; GROUP]>,
}

impl Centres {
    pub fn new(points: &[f64], d: usize) -> Self {
        let mut groups = vec![[0.0; GROUP]; (points.len() / d).div_ceil(GROUP) * d];
        for (at, &value) in points.iter().enumerate() {
            groups[at / d / GROUP * d + at % d][at / d % GROUP] = value;
        }
        Self {
            d,
            k: points.len() / d,
            groups,
        }
    }

    /// The number of centres, rounded up to whole groups. The spare ones are infinitely far.
    pub fn width(&self) -> usize {
        self.groups.len() / self.d * GROUP
    }

    /// The squared distance to one centre, with the bits that [`Self::measure`] gives.
    pub fn distance(&self, row: &[f64], cluster: usize) -> f64 {
        let pairs = row.iter().zip(&self.groups[cluster / GROUP * self.d..]);
        pairs
            .filter(|pair| !pair.0.is_nan())
            .fold(0.0, |sum, (value, group)| {
                sum + (value - group[cluster % GROUP]).powi(2)
            })
    }

    #[inline(always)]
    pub fn measure(&self, row: &[f64], distances: &mut [f64]) {
        for (columns, output) in self
            .groups
            .chunks_exact(self.d)
            .zip(distances.as_chunks_mut::<GROUP>().0)
        {
            let mut sums = [0.0; GROUP];
            for (value, column) in row.iter().zip(columns).filter(|pair| !pair.0.is_nan()) {
                for lane in 0..GROUP {
                    sums[lane] += (value - column[lane]).powi(2);
                }
            }
            *output = sums;
        }
        distances[self.k..].fill(f64::INFINITY);
    }
}
