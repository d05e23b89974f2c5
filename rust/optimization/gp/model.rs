//! A Gaussian process on the evaluations nearest to a search, in that search's basis.
//!
//! It models the value or, where there are residuals, each of them. Its predictions are heights:
//! values on the scale of its [`Warp`](super::warp::Warp).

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
    /// The archive's evaluations that it stands on, nearest first.
    pub members: Vec<usize>,
    /// The nearest failures, in the basis's coordinates.
    pub failures: Vec<Vec<f64>>,
    pub warped: Warped,
    /// The likelihood's gradient by a linear map of the basis, if it was computed.
    pub map_gradient: Option<Mat<f64>>,
    /// The kernel works on the coordinates times these factors (automatic relevance determination).
    pub(super) scales: Vec<f64>,
    pub(super) kernel: Kernel,
    pub(super) factor: Cholesky,
    /// `inverse(K) y`, one column an output.
    pub(super) weights: Mat<f64>,
    /// The factor of the kernel that fits the data, summed over the outputs.
    pub(super) variance: f64,
    pub(super) residual_length: Option<f64>,
    pub(super) repeats: Option<Repeats>,
}

/// The noise that repeated evaluations show.
pub(super) struct Repeats {
    /// The nearest member that was repeated.
    pub nearest: usize,
    /// Summed over the outputs.
    pub variance: f64,
}

/// A height and its gradient.
pub struct Slope {
    pub height: f64,
    pub gradient: Vec<f64>,
}

impl Surrogate {
    /// How far an error in the outputs moves the height's interval. Most of the residuals' error
    /// is at right angles to them, and each step tests the rest anyway.
    fn leverage(&self) -> f64 {
        self.residual_length
            .map_or(1.0, |length| TUNED.residual_leverage * length)
    }

    pub fn has_residuals(&self) -> bool {
        !self.warped.base.is_empty()
    }

    /// Whether all the values are equal, so that the model says nothing.
    pub fn is_flat(&self) -> bool {
        !self.variance.is_normal()
    }

    /// The standard deviation of the noise at the centre, as a height.
    pub fn noise(&self) -> f64 {
        let learned = self.variance * self.kernel.hyperparameters.noise(0.0);
        let measured = self.repeats.as_ref().map_or(learned, |each| each.variance);
        self.understatement() * self.leverage() * learned.min(TUNED.most_noise * measured).sqrt()
    }

    /// Whether a repeat near the centre vouches for [`Self::noise`].
    pub fn has_measured_noise(&self) -> bool {
        let is_near = |repeats: &Repeats| norm(&self.place(repeats.nearest)) < 0.5;
        self.repeats.as_ref().is_some_and(is_near)
    }

    /// The true standard deviation of a height, over the one that [`Self::interval`] gives.
    pub fn understatement(&self) -> f64 {
        if self.has_residuals() {
            (self.warped.base.len() as f64).sqrt().recip() / TUNED.residual_leverage
        } else {
            1.0
        }
    }

    /// The expected heights of the members.
    pub fn member_means(&self) -> Vec<f64> {
        (0..self.members.len())
            .map(|i| self.mean(&self.place(i)))
            .collect()
    }

    /// A member's coordinates in the basis.
    pub fn place(&self, member: usize) -> Vec<f64> {
        let scaled = row(&self.kernel.places, member).into_iter();
        scaled
            .zip(&self.scales)
            .map(|(z, scale)| z / scale)
            .collect()
    }

    /// Above 0 where `z` is nearer to a failure than to any success, and 1 at a failure.
    pub fn failure_risk(&self, z: &[f64]) -> f64 {
        let failures = self.failures.iter().map(|other| squared_distance(z, other));
        let successes = (0..self.members.len()).map(|i| squared_distance(z, &self.place(i)));
        failures.reduce(f64::min).map_or(0.0, |failure| {
            (1.0 - failure / successes.fold(f64::INFINITY, f64::min)).max(0.0)
        })
    }

    /// The residuals at `z`, in the objective's units.
    pub fn expected_residuals(&self, z: &[f64]) -> Vec<f64> {
        scaled(
            &self.residuals(&self.kernel.compare(&multiply(z, &self.scales))),
            self.warped.unit(),
        )
    }

    /// The covariance of the gradient at the centre, summed over the outputs.
    pub fn gradient_covariance(&self) -> Mat<f64> {
        let origin = vec![0.0; self.basis.centre.len()];
        let mut links = self
            .kernel
            .gradients(&origin, &self.kernel.compare(&origin));
        self.factor.whiten(links.as_mut());
        let prior = Mat::<f64>::identity(origin.len(), origin.len()) * self.kernel.slope_variance();
        (prior - links.transpose() * &links) * self.variance
    }

    fn outputs(&self, at: &Comparison) -> Vec<f64> {
        apply(
            self.weights.transpose(),
            &at.covariances[..self.members.len()],
        )
    }

    /// On the model's scale. The slope of each by its output is `hypot(1, residual)`.
    fn residuals(&self, at: &Comparison) -> Vec<f64> {
        let outputs = self.outputs(at).into_iter().zip(&self.warped.base);
        outputs
            .map(|(output, base)| (output + base).clamp(-100.0, 100.0).sinh())
            .collect()
    }

    /// The expected height, and the weights of its gradient.
    fn height(&self, at: &Comparison) -> (f64, Vec<f64>) {
        if !self.has_residuals() {
            return (self.outputs(at)[0], self.weights.col_as_slice(0).to_vec());
        }
        let residuals = self.residuals(at);
        let pulls: Vec<f64> = residuals.iter().map(|r| r * (1.0 + r * r).sqrt()).collect();
        (
            0.5 * dot(&residuals, &residuals),
            apply(self.weights.as_ref(), &pulls),
        )
    }

    pub fn mean(&self, z: &[f64]) -> f64 {
        self.height(&self.kernel.compare(&multiply(z, &self.scales)))
            .0
    }

    /// The expected value at `z`, in the output's own units.
    pub fn value(&self, z: &[f64]) -> f64 {
        self.warped.to_value(self.mean(z))
    }

    /// The expected height at `z`, and its standard deviation.
    pub fn interval(&self, z: &[f64]) -> (f64, f64) {
        let z = &multiply(z, &self.scales);
        let at = self.kernel.compare(z);
        let mean = self.height(&at).0;
        (
            mean,
            self.leverage() * (self.variance * self.unexplained(z, at)).sqrt(),
        )
    }

    /// The variance at `z` that the points leave, in the kernel's units. Their values play no part.
    pub fn relative_variance(&self, z: &[f64]) -> f64 {
        let z = &multiply(z, &self.scales);
        self.unexplained(z, self.kernel.compare(z))
    }

    fn unexplained(&self, z: &[f64], at: Comparison) -> f64 {
        let variance = self.kernel.variance(z, &at);
        let mut whitened = at.covariances;
        self.factor.whiten(as_column(&mut whitened));
        (variance - dot(&whitened, &whitened)).max(0.0)
    }

    /// The lower end `mean - confidence * deviation` of the interval at `z`.
    pub fn lower_bound(&self, z: &[f64], confidence: f64) -> Slope {
        let z = &multiply(z, &self.scales);
        let at = self.kernel.compare(z);
        let (mut height, mut weights) = self.height(&at);
        let mut gradient = vec![0.0; z.len()];
        if confidence > 0.0 {
            let mut solved = at.covariances.clone();
            self.factor.whiten(as_column(&mut solved));
            let variance = self.kernel.variance(z, &at);
            let left = variance - dot(&solved, &solved);
            if left > 1e-14 * variance {
                let reach = confidence * self.leverage() * (self.variance * left).sqrt();
                // Error in residuals raises their expected squares, which shortens bold steps.
                let share = self.residual_length.map_or(0.0, |_| TUNED.residual_caution);
                let caution = share * 0.5 * self.variance * left;
                height += caution - reach;
                let reach = reach - 2.0 * caution;
                self.factor.finish(as_column(&mut solved));
                weights.resize(solved.len(), 0.0);
                weights = add_scaled(&weights, reach / left, &solved);
                gradient = scaled(&self.kernel.half_variance_gradient(z, &at), -reach / left);
            }
        }
        let gradient = add_scaled(&gradient, 1.0, &self.kernel.gradient(z, &at, &weights));
        Slope {
            height,
            gradient: multiply(&gradient, &self.scales),
        }
    }

    /// The residuals' Jacobian at `z`, on the model's scale: one row a residual.
    pub fn jacobian(&self, z: &[f64]) -> Mat<f64> {
        let z = &multiply(z, &self.scales);
        let at = self.kernel.compare(z);
        let slopes: Vec<f64> = self
            .residuals(&at)
            .iter()
            .map(|r| (1.0 + r * r).sqrt())
            .collect();
        let gradients = self.kernel.gradients(z, &at);
        let outputs = self.weights.transpose() * gradients.subrows(0, self.members.len());
        Mat::from_fn(slopes.len(), z.len(), |i, axis| {
            slopes[i] * outputs[(i, axis)] * self.scales[axis]
        })
    }

    /// The Gauss-Newton curvature of the residuals' height at `z`.
    pub fn gauss_newton(&self, z: &[f64]) -> Mat<f64> {
        let jacobian = self.jacobian(z);
        jacobian.transpose() * &jacobian
    }

    /// The height's second derivatives around the centre, averaged over the basis's scale.
    pub fn curvature(&self) -> Mat<f64> {
        let (dimension, reach) = (self.basis.centre.len(), TUNED.curvature_reach);
        if self.has_residuals() {
            return self.gauss_newton(&vec![0.0; dimension]);
        }
        let gradient = |axis: usize, step: f64| {
            let mut z = vec![0.0; dimension];
            z[axis] = step;
            self.lower_bound(&z, 0.0).gradient
        };
        let change = |axis: usize| subtract(&gradient(axis, reach), &gradient(axis, -reach));
        let changes: Vec<Vec<f64>> = (0..dimension).map(change).collect();
        Mat::from_fn(dimension, dimension, |i, j| {
            (changes[i][j] + changes[j][i]) / (4.0 * reach)
        })
    }
}
