//! A Gaussian process on the evaluations nearest to a search, in that search's basis.
//!
//! It models the value or, in a least-squares problem, each residual. Its predictions are warped
//! values: they are on the scale of its [`Warp`](super::warp::Warp), not in the objective's units.

use faer::Mat;

use super::kernel::{Comparison, Kernel};
use super::warp::Warped;
use crate::optimization::algebra::{
    Cholesky, add_scaled, apply, as_column, dot, multiply, norm, row, scaled, squared_distance,
    subtract,
};
use crate::optimization::basis::Basis;
use crate::optimization::constants::TUNED;

pub struct Surrogate {
    pub basis: Basis,
    /// The training points, as indices into the archive, nearest first.
    pub members: Vec<usize>,
    /// The nearest failures, in the basis's coordinates.
    pub failures: Vec<Vec<f64>>,
    pub warped: Warped,
    /// The log likelihood's gradient with respect to a linear map of the basis, if it was computed.
    pub map_gradient: Option<Mat<f64>>,
    /// The kernel works on the coordinates times these factors (automatic relevance determination).
    pub(super) scales: Vec<f64>,
    pub(super) kernel: Kernel,
    pub(super) factor: Cholesky,
    /// `inverse(K) y`, with a column for each output.
    pub(super) weights: Mat<f64>,
    /// The signal variance, which multiplies the kernel, summed over the outputs.
    pub(super) variance: f64,
    pub(super) residual_length: Option<f64>,
    pub(super) repeats: Option<Repeats>,
}

/// The noise that repeated evaluations show.
pub(super) struct Repeats {
    /// The nearest member that was repeated.
    pub nearest: usize,
    pub count: usize,
    /// Summed over the outputs.
    pub variance: f64,
}

impl Repeats {
    /// How many times the true variance may exceed the measured one. This approximates the upper
    /// 99% confidence limit of a variance with `count` degrees of freedom.
    pub fn max_variance_ratio(&self) -> f64 {
        TUNED.max_noise_ratio * (8.0 / self.count as f64).exp()
    }
}

/// A warped value and its gradient.
pub struct ValueAndGradient {
    pub warped_value: f64,
    pub gradient: Vec<f64>,
}

impl Surrogate {
    /// The factor from the outputs' standard deviation to that of the warped value. For residuals
    /// it is small, since most of their error is orthogonal to them, and each step tests the rest.
    fn deviation_factor(&self) -> f64 {
        self.residual_length
            .map_or(1.0, |length| TUNED.residual_deviation_factor * length)
    }

    pub fn has_residuals(&self) -> bool {
        !self.warped.base.is_empty()
    }

    /// Whether all the training values are equal, so that the model has no information.
    pub fn is_flat(&self) -> bool {
        !self.variance.is_normal()
    }

    /// The standard deviation of the noise at the centre, on the model's scale.
    pub fn noise(&self) -> f64 {
        let learned = self.variance * self.kernel.hyperparameters.noise(0.0);
        let repeats = self.repeats.as_ref();
        let measured = repeats.map_or(learned, |repeats| repeats.variance);
        let variance = learned.min(TUNED.max_noise_ratio * measured);
        self.deviation_correction() * self.deviation_factor() * variance.sqrt()
    }

    /// Whether [`Self::noise`] is supported by a repeated evaluation near the centre.
    pub fn has_measured_noise(&self) -> bool {
        let is_near = |repeats: &Repeats| norm(&self.training_point(repeats.nearest)) < 0.5;
        self.repeats.as_ref().is_some_and(is_near)
    }

    /// The true standard deviation of a prediction, divided by the one from [`Self::predict`].
    pub fn deviation_correction(&self) -> f64 {
        if self.has_residuals() {
            (self.warped.base.len() as f64).sqrt().recip() / TUNED.residual_deviation_factor
        } else {
            1.0
        }
    }

    /// The posterior mean at each training point.
    pub fn member_means(&self) -> Vec<f64> {
        (0..self.members.len())
            .map(|i| self.mean(&self.training_point(i)))
            .collect()
    }

    /// A training point's coordinates in the basis.
    pub fn training_point(&self, member: usize) -> Vec<f64> {
        let scaled = row(&self.kernel.points, member).into_iter();
        scaled
            .zip(&self.scales)
            .map(|(z, scale)| z / scale)
            .collect()
    }

    /// Above 0 where `z` is nearer to a failure than to any success, and 1 at a failure.
    pub fn failure_risk(&self, z: &[f64]) -> f64 {
        let failures = self.failures.iter().map(|other| squared_distance(z, other));
        let successes =
            (0..self.members.len()).map(|i| squared_distance(z, &self.training_point(i)));
        failures.reduce(f64::min).map_or(0.0, |failure| {
            (1.0 - failure / successes.fold(f64::INFINITY, f64::min)).max(0.0)
        })
    }

    /// The predicted residuals at `z`, in the objective's units.
    pub fn expected_residuals(&self, z: &[f64]) -> Vec<f64> {
        let comparison = self.kernel.compare(&multiply(z, &self.scales));
        scaled(&self.residuals(&comparison), self.warped.unit())
    }

    /// The covariance of the gradient at the centre, summed over the outputs.
    pub fn gradient_covariance(&self) -> Mat<f64> {
        let origin = vec![0.0; self.basis.centre.len()];
        let comparison = self.kernel.compare(&origin);
        let mut whitened = self.kernel.gradients(&origin, &comparison);
        self.factor.whiten(whitened.as_mut());
        let prior = Mat::<f64>::identity(origin.len(), origin.len()) * self.kernel.slope_variance();
        (prior - whitened.transpose() * &whitened) * self.variance
    }

    fn outputs(&self, comparison: &Comparison) -> Vec<f64> {
        let covariances = &comparison.covariances[..self.members.len()];
        apply(self.weights.transpose(), covariances)
    }

    /// The predicted residuals on the model's scale. The derivative of a residual `r` with respect
    /// to its output is `sqrt(1 + r²)`.
    fn residuals(&self, comparison: &Comparison) -> Vec<f64> {
        let outputs = self.outputs(comparison).into_iter().zip(&self.warped.base);
        outputs
            .map(|(output, base)| (output + base).clamp(-100.0, 100.0).sinh())
            .collect()
    }

    /// The posterior mean, and its derivative with respect to each covariance.
    fn mean_and_weights(&self, comparison: &Comparison) -> (f64, Vec<f64>) {
        if !self.has_residuals() {
            return (
                self.outputs(comparison)[0],
                self.weights.col_as_slice(0).to_vec(),
            );
        }
        let residuals = self.residuals(comparison);
        let by_output: Vec<f64> = residuals.iter().map(|r| r * (1.0 + r * r).sqrt()).collect();
        let weights = apply(self.weights.as_ref(), &by_output);
        (0.5 * dot(&residuals, &residuals), weights)
    }

    pub fn mean(&self, z: &[f64]) -> f64 {
        let comparison = self.kernel.compare(&multiply(z, &self.scales));
        self.mean_and_weights(&comparison).0
    }

    /// The posterior mean at `z`, converted to the output's own units.
    pub fn value(&self, z: &[f64]) -> f64 {
        self.warped.unwarp(self.mean(z))
    }

    /// The posterior mean and standard deviation at `z`.
    pub fn predict(&self, z: &[f64]) -> (f64, f64) {
        let z = &multiply(z, &self.scales);
        let comparison = self.kernel.compare(z);
        let mean = self.mean_and_weights(&comparison).0;
        let variance = self.variance * self.posterior_variance(z, comparison);
        (mean, self.deviation_factor() * variance.sqrt())
    }

    /// The posterior variance at `z` for a signal variance of 1. It does not depend on the values.
    pub fn relative_variance(&self, z: &[f64]) -> f64 {
        let z = &multiply(z, &self.scales);
        self.posterior_variance(z, self.kernel.compare(z))
    }

    fn posterior_variance(&self, z: &[f64], comparison: Comparison) -> f64 {
        let variance = self.kernel.variance(z, &comparison);
        let mut whitened = comparison.covariances;
        self.factor.whiten(as_column(&mut whitened));
        (variance - dot(&whitened, &whitened)).max(0.0)
    }

    /// The lower confidence bound `mean - confidence * deviation` at `z`.
    pub fn lower_bound(&self, z: &[f64], confidence: f64) -> ValueAndGradient {
        let z = &multiply(z, &self.scales);
        let comparison = self.kernel.compare(z);
        let (mut warped_value, mut weights) = self.mean_and_weights(&comparison);
        let mut gradient = vec![0.0; z.len()];
        if confidence > 0.0 {
            let mut solved = comparison.covariances.clone();
            self.factor.whiten(as_column(&mut solved));
            let prior = self.kernel.variance(z, &comparison);
            let posterior = prior - dot(&solved, &solved);
            if posterior > 1e-14 * prior {
                let margin =
                    confidence * self.deviation_factor() * (self.variance * posterior).sqrt();
                // Uncertain residuals have larger expected squares, which shortens long steps.
                let fraction = self
                    .residual_length
                    .map_or(0.0, |_| TUNED.residual_variance_weight);
                let bias = fraction * 0.5 * self.variance * posterior;
                warped_value += bias - margin;
                // This is -2 times the bound's derivative with respect to `posterior`.
                let factor = (margin - 2.0 * bias) / posterior;
                self.factor.back_substitute(as_column(&mut solved));
                weights.resize(solved.len(), 0.0);
                weights = add_scaled(&weights, factor, &solved);
                gradient = scaled(&self.kernel.half_variance_gradient(z, &comparison), -factor);
            }
        }
        let through_covariances = self.kernel.gradient(z, &comparison, &weights);
        let gradient = add_scaled(&gradient, 1.0, &through_covariances);
        ValueAndGradient {
            warped_value,
            gradient: multiply(&gradient, &self.scales),
        }
    }

    /// The residuals' Jacobian at `z`, on the model's scale, with a row for each residual.
    pub fn jacobian(&self, z: &[f64]) -> Mat<f64> {
        let z = &multiply(z, &self.scales);
        let comparison = self.kernel.compare(z);
        let residuals = self.residuals(&comparison);
        let slopes: Vec<f64> = residuals.iter().map(|r| (1.0 + r * r).sqrt()).collect();
        let gradients = self.kernel.gradients(z, &comparison);
        let outputs = self.weights.transpose() * gradients.subrows(0, self.members.len());
        Mat::from_fn(slopes.len(), z.len(), |i, axis| {
            slopes[i] * outputs[(i, axis)] * self.scales[axis]
        })
    }

    /// The Gauss-Newton approximation to the Hessian of the posterior mean at `z`.
    pub fn gauss_newton(&self, z: &[f64]) -> Mat<f64> {
        let jacobian = self.jacobian(z);
        jacobian.transpose() * &jacobian
    }

    /// The Hessian of the posterior mean at the centre. It is taken by central differences with a
    /// long step, so that it is an average over the trust region.
    pub fn curvature(&self) -> Mat<f64> {
        let (dimension, length) = (self.basis.centre.len(), TUNED.curvature_step);
        if self.has_residuals() {
            return self.gauss_newton(&vec![0.0; dimension]);
        }
        let gradient = |axis: usize, step: f64| {
            let mut z = vec![0.0; dimension];
            z[axis] = step;
            self.lower_bound(&z, 0.0).gradient
        };
        let change = |axis: usize| subtract(&gradient(axis, length), &gradient(axis, -length));
        let changes: Vec<Vec<f64>> = (0..dimension).map(change).collect();
        Mat::from_fn(dimension, dimension, |i, j| {
            (changes[i][j] + changes[j][i]) / (4.0 * length)
        })
    }
}
