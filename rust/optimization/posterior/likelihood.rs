//! The likelihood of a vector of residuals, with its noise parameters integrated out.
//!
//! The noise is normal. Each group of curves has its own standard deviation, with the prior 1 / sd,
//! unless that is known. If the noise is correlated, each group is also an AR(1) process whose
//! coefficient rho has the prior 1 / sqrt(1 - rho²).

use std::f64::consts::FRAC_PI_2;

use faer::{Mat, MatRef};
use rand::RngExt;
use rand_distr::{ChiSquared, Distribution};

use crate::ensure;
use crate::error::Result;
use crate::random::Rng;

/// The number of values of rho, from 0 to 1, in the sum that integrates it out.
const N_COEFFICIENTS: usize = 32;

/// Residuals that share one noise level.
pub struct Group {
    /// Each curve's positions in the vector of residuals, in order. No curve is empty.
    pub curves: Vec<Vec<usize>>,
    /// The smallest noise level, which keeps the likelihood of an exact fit finite.
    pub min_level: f64,
}

/// The sums of a group's residuals r on which its likelihood depends: `sum r[t]²`,
/// `sum r[t] r[t - 1]`, and `sum r[t]²` without the first and last of each curve.
pub type Sums = [f64; 3];

pub struct Likelihood {
    pub groups: Vec<Group>,
    /// Whether every residual is known to have the standard deviation 1.
    pub is_absolute: bool,
    /// The values of rho, each with `ln(1 - rho²)`. Independent noise has only 0.
    coefficients: Vec<(f64, f64)>,
}

impl Group {
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.curves.iter().flatten().copied()
    }

    pub fn size(&self) -> f64 {
        self.curves.iter().map(Vec::len).sum::<usize>() as f64
    }

    /// For residuals `vectors * c`, the matrices Q for which each of the [`Sums`] is `c' Q c`.
    pub fn quadratic_forms(&self, vectors: MatRef<f64>) -> [Mat<f64>; 3] {
        let width = vectors.ncols();
        let [mut squares, mut lagged, mut inner] = [(); 3].map(|()| Mat::zeros(width, width));
        for curve in &self.curves {
            let rows = Mat::from_fn(curve.len(), width, |t, j| vectors[(curve[t], j)]);
            let last = curve.len() - 1;
            let all = rows.transpose() * &rows;
            let square_of = |t: usize| rows.row(t).transpose() * rows.row(t);
            lagged += rows.subrows(1, last).transpose() * rows.subrows(0, last);
            inner += &all - square_of(0) - square_of(last);
            squares += all;
        }
        [squares, lagged, inner]
    }

    pub fn sums(&self, residuals: &[f64]) -> Sums {
        let column = MatRef::from_column_major_slice(residuals, residuals.len(), 1);
        self.quadratic_forms(column).map(|form| form[(0, 0)])
    }

    /// The sum of the squared innovations `r[t] - rho r[t - 1]`, with a stationary first term.
    fn innovations(&self, [squares, lagged, inner]: Sums, rho: f64) -> f64 {
        let floor = self.size() * self.min_level.powi(2) * (1.0 - rho * rho);
        (squares - 2.0 * rho * lagged + rho * rho * inner).max(0.0) + floor
    }
}

impl Likelihood {
    pub fn new(groups: Vec<Group>, is_absolute: bool, is_correlated: bool) -> Result<Self> {
        let mut curves = groups.iter().flat_map(|group| &group.curves);
        ensure!(
            !groups.is_empty() && !curves.any(Vec::is_empty),
            "Each curve needs a residual."
        );
        // Equal steps of arcsin(rho) have equal prior probability.
        let coefficient = |step: usize| {
            let rho = (FRAC_PI_2 * step as f64 / N_COEFFICIENTS as f64).sin();
            (rho, (1.0 - rho * rho).ln())
        };
        let count = if is_correlated { N_COEFFICIENTS } else { 1 };
        Ok(Self {
            groups,
            is_absolute,
            coefficients: (0..count).map(coefficient).collect(),
        })
    }

    /// How many of the [`Sums`] matter.
    pub fn n_sums(&self) -> usize {
        if self.coefficients.len() > 1 { 3 } else { 1 }
    }

    /// A group's log likelihood for each value of rho.
    fn by_coefficient(&self, group: &Group, sums: Sums) -> impl Iterator<Item = f64> {
        let (size, n_curves) = (group.size(), group.curves.len() as f64);
        self.coefficients.iter().map(move |&(rho, log_variance)| {
            let innovations = group.innovations(sums, rho);
            if self.is_absolute {
                -0.5 * (innovations / (1.0 - rho * rho) + (size - n_curves) * log_variance)
            } else {
                0.5 * (n_curves * log_variance - size * innovations.ln())
            }
        })
    }

    /// The log likelihood, up to a constant, given each group's sums.
    pub fn of_sums(&self, sums: &[Sums]) -> f64 {
        let mut total = 0.0;
        for (group, &sums) in self.groups.iter().zip(sums) {
            // The logarithm of a sum of exponentials, in one pass.
            let (mut largest, mut sum) = (f64::NEG_INFINITY, 0.0);
            for term in self.by_coefficient(group, sums) {
                if term > largest {
                    (largest, sum) = (term, sum * (largest - term).exp() + 1.0);
                } else if term > largest - 20.0 {
                    sum += (term - largest).exp();
                }
            }
            total += largest + sum.ln();
        }
        let is_finite = sums.iter().flatten().all(|sum| sum.is_finite());
        if is_finite { total } else { f64::NEG_INFINITY }
    }

    pub fn of_residuals(&self, residuals: &[f64]) -> f64 {
        let sums: Vec<Sums> = self.groups.iter().map(|g| g.sums(residuals)).collect();
        self.of_sums(&sums)
    }

    /// A group's noise level, if `sums` are those of the best fit.
    pub fn level(&self, group: &Group, sums: Sums) -> f64 {
        if self.is_absolute {
            1.0
        } else {
            (group.innovations(sums, 0.0) / group.size()).sqrt()
        }
    }

    /// A draw of a group's noise level and of its rho, from their posterior given its `sums`.
    pub fn draw_noise(&self, group: &Group, sums: Sums, rng: &mut Rng) -> (f64, f64) {
        // The Gumbel-max trick draws an index with a probability proportional to exp(term).
        let keys = self
            .by_coefficient(group, sums)
            .map(|term| term - (-rng.random::<f64>().ln()).ln());
        let chosen = keys.enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        let (rho, _) = self.coefficients[chosen.map_or(0, |(index, _)| index)];
        match ChiSquared::new(group.size()) {
            Ok(chi_squared) if !self.is_absolute => {
                let variance = group.innovations(sums, rho) / chi_squared.sample(rng);
                ((variance / (1.0 - rho * rho)).sqrt(), rho)
            }
            _ => (1.0, rho),
        }
    }
}
