//! A Gaussian process with several outputs, in coordinates that it learns.

use faer::Mat;

use super::shape::Shape;
use super::warp::InputWarp;
use crate::optimization::algebra::{Cholesky, diagonal, squared_row_norms};
use crate::optimization::constants::TUNED;
use crate::optimization::gp::hyperparameters::Hyperparameters;
use crate::optimization::gp::kernel::{Gram, Kernel};

/// The Box-Cox powers that a parameter may have, and the step between them.
const POWERS: std::ops::RangeInclusive<f64> = -1.0..=1.0;
const POWER_STEP: f64 = 0.5;

pub struct TrainingData {
    pub points: Vec<Vec<f64>>,
    /// A row for each point.
    pub outputs: Mat<f64>,
    /// How far each point's residuals are from a good fit's. Remote points may be fitted loosely.
    pub remoteness: Vec<f64>,
}

/// What the kernel sees of a point: the point is warped, and then whitened.
#[derive(Clone)]
pub struct Coordinates {
    pub warp: InputWarp,
    pub shape: Shape,
}

impl Coordinates {
    /// The coordinates in which the warped `samples` have a typical length of 1. `shape` is about
    /// that of the samples themselves.
    pub fn around(warp: InputWarp, samples: &[Vec<f64>], shape: &Shape) -> Self {
        let warped: Vec<Vec<f64>> = samples.iter().map(|x| warp.forward(x)).collect();
        let mut shape = shape.clone();
        shape.follow(&warped, 1e-4);
        shape.basis.scale((shape.basis.centre.len() as f64).sqrt());
        Self { warp, shape }
    }

    /// The points' coordinates, as columns.
    pub fn of(&self, points: &[Vec<f64>]) -> Mat<f64> {
        let warped: Vec<Vec<f64>> = points.iter().map(|x| self.warp.forward(x)).collect();
        self.shape.to_local(&warped)
    }
}

pub struct Regression {
    pub coordinates: Coordinates,
    pub kernel: Kernel,
    factor: Cholesky,
    gram: Gram,
    /// `inverse(K) y`, with a column for each output.
    pub weights: Mat<f64>,
    /// The signal variance, which multiplies the kernel, summed over the outputs.
    variance: f64,
    log_likelihood: f64,
}

impl Regression {
    pub fn new(
        data: &TrainingData,
        coordinates: Coordinates,
        hyperparameters: Hyperparameters,
    ) -> Self {
        let points = coordinates.of(&data.points).transpose().to_owned();
        let mut kernel = Kernel::new(hyperparameters, points, &coordinates.shape.basis);
        for (own, &other) in kernel.remoteness.iter_mut().zip(&data.remoteness) {
            *own = own.max(other);
        }
        let (covariances, gram) = kernel.matrix();
        let factor = Cholesky::new(covariances);
        let (mut weights, count) = (data.outputs.clone(), data.points.len() as f64);
        factor.whiten(weights.as_mut());
        let variance = weights.squared_norm_l2() / count;
        factor.back_substitute(weights.as_mut());
        Self {
            log_likelihood: -0.5 * (count * variance.ln() + factor.log_determinant()),
            coordinates,
            kernel,
            factor,
            gram,
            weights,
            variance,
        }
    }

    /// The regression after steps towards the most likely hyperparameters. With a `map_rate` above
    /// 0, the steps also change the coordinates by a linear map.
    pub fn trained(mut self, data: &TrainingData, n_steps: usize, map_rate: f64) -> Self {
        for _ in 0..n_steps {
            if !self.variance.is_normal() {
                break;
            }
            let observed = (&self.weights / self.variance) * self.weights.transpose();
            let inverse = self.factor.inverse(data.points.len());
            let [explained, expected] =
                [&observed, &inverse].map(|matrix| self.kernel.traces(&self.gram, matrix));
            let mut hyperparameters = self.kernel.hyperparameters.clone();
            hyperparameters.learn(&explained, &expected, false);
            let mut coordinates = self.coordinates;
            if map_rate > 0.0 {
                // The length scale sets the size, so the map keeps the volume.
                let gradient = self.kernel.map_gradient(&self.gram, &(observed - inverse));
                let dimension = gradient.nrows();
                let mean = gradient.diagonal().column_vector().sum() / dimension as f64;
                let traceless = gradient - diagonal(&vec![mean; dimension]);
                coordinates.shape.stretch(&traceless, |slope| {
                    (-map_rate * slope).clamp(-0.4, 0.4).exp()
                });
            }
            self = Self::new(data, coordinates, hyperparameters);
        }
        self
    }

    /// The regression with the most likely powers, by one pass of a coordinate search.
    pub fn rewarped(mut self, data: &TrainingData, samples: &[Vec<f64>], shape: &Shape) -> Self {
        let axes = 0..shape.basis.centre.len();
        let warp = self.coordinates.warp.clone();
        let axes: Vec<usize> = axes.filter(|&axis| warp.has_power(axis)).collect();
        // A product of powers is linear only if all its factors get logarithms at once.
        let mut moves = vec![(&axes[..], None)];
        for axis in axes.chunks(1) {
            moves.extend([-1.0, 1.0, -2.0, 2.0].map(|steps| (axis, Some(steps * POWER_STEP))));
        }
        for (axes, change) in moves {
            let mut warp = self.coordinates.warp.clone();
            for &axis in axes {
                warp.powers[axis] = change.map_or(0.0, |change| warp.powers[axis] + change);
            }
            let is_new = warp.powers != self.coordinates.warp.powers;
            if is_new && warp.powers.iter().all(|power| POWERS.contains(power)) {
                let coordinates = Coordinates::around(warp, samples, shape);
                let other = Self::new(data, coordinates, self.kernel.hyperparameters.clone());
                if other.log_likelihood > self.log_likelihood + TUNED.min_power_improvement {
                    self = other;
                }
            }
        }
        self
    }

    /// The outputs' means, with a column for each point.
    pub fn predict(&self, points: &[Vec<f64>]) -> Mat<f64> {
        self.weights.transpose() * self.kernel.covariances(&self.coordinates.of(points))
    }

    /// The weight of each training point (row) in the prediction at each point (column).
    pub fn smoother(&self, points: &[Vec<f64>]) -> Mat<f64> {
        let mut weights = self.kernel.covariances(&self.coordinates.of(points));
        self.factor.solve(weights.as_mut());
        weights
    }

    /// The variance of each point's prediction, summed over the outputs.
    pub fn variances(&self, points: &[Vec<f64>]) -> Vec<f64> {
        let local = self.coordinates.of(points);
        let mut whitened = self.kernel.covariances(&local);
        self.factor.whiten(whitened.as_mut());
        let explained = squared_row_norms(&whitened.transpose().to_owned());
        let variance = |(j, explained): (usize, f64)| {
            let z = local.col_as_slice(j);
            self.variance * (self.kernel.variance_at(z) - explained).max(0.0)
        };
        explained.into_iter().enumerate().map(variance).collect()
    }

    /// The variance of the noise, summed over the outputs.
    pub fn noise_variance(&self) -> f64 {
        self.variance * self.kernel.hyperparameters.noise(1.0)
    }
}
