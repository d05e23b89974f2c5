//! Fitting. Each fit starts from the previous fit's hyperparameters and warp, and takes one step
//! towards the maximum of the likelihood. So a fit costs only one factorisation.

use faer::Mat;

use super::hyperparameters::Hyperparameters;
use super::kernel::Kernel;
use super::model::{Repeats, Surrogate};
use super::training_set::TrainingSet;
use super::warp::{Warp, Warped};
use crate::optimization::algebra::{Cholesky, add_scaled, ascending, multiply, norm, scaled};
use crate::optimization::archive::Archive;
use crate::optimization::basis::Basis;
use crate::optimization::constants::TUNED;
use crate::optimization::evaluation::{Evaluation, Output, constant_margin};

/// The noise is measured from at most this many of the nearest repeats.
const MAX_REPEATS: usize = 12;

/// What a model is for.
#[derive(Default, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Predicting from the nearest points.
    #[default]
    Nearby,
    /// As `Nearby`, with [`Surrogate::map_gradient`] for a basis to follow.
    Steps,
    /// The same as `Nearby`, for one of several outputs. Its warp must be right from the start.
    Output,
    /// The same as `Nearby`, but infeasible points count as failures.
    Ranking,
    /// Predicting across a window, from the whole pool.
    Global,
    /// Averaging noise over the whole pool, on the values as they are.
    Averaging,
}

/// What a search carries from one model to the next.
#[derive(Default, Clone)]
pub struct Fitter {
    pub purpose: Purpose,
    /// Whether to expect noise, and to fit more points to average it out.
    pub is_noisy: bool,
    /// The evaluations that may be used. A model is fitted to the nearest of them.
    pub pool: Vec<usize>,
    pub output: Output,
    hyperparameters: Hyperparameters,
    warp: Warp,
    /// See [`Surrogate::scales`]. It is empty before the first fit.
    scales: Vec<f64>,
    fits: usize,
    warp_trials: usize,
}

impl Fitter {
    pub fn new(purpose: Purpose, pool: Vec<usize>) -> Self {
        Self {
            purpose,
            pool,
            ..Self::default()
        }
    }

    pub fn of_output(self, output: Output) -> Self {
        Self { output, ..self }
    }

    pub fn among(pool: impl IntoIterator<Item = usize>) -> Self {
        Self::new(Purpose::Nearby, pool.into_iter().collect())
    }

    pub fn expecting_noise(mut self, is_noisy: bool) -> Self {
        self.is_noisy = is_noisy;
        if is_noisy {
            self.hyperparameters.expect_noise();
        }
        self
    }

    /// Adds an evaluation to the pool, and returns whether it is new there.
    pub fn add(&mut self, index: usize) -> bool {
        let is_new = !self.pool.contains(&index);
        self.pool.extend(is_new.then_some(index));
        is_new
    }

    /// The same as [`Self::fit`], after some more fits if there are few points. Each new point then
    /// changes the most likely hyperparameters much, and a fit is cheap.
    pub fn fit_thoroughly(
        &mut self,
        archive: &Archive,
        basis: &Basis,
        pending: &[&[f64]],
    ) -> Option<Surrogate> {
        let n_points = self.pool.len();
        if n_points > basis.centre.len() + 1 {
            for _ in 0..(TUNED.early_refits / n_points as f64).min(TUNED.max_refits) as usize {
                self.fit(archive, basis, &[]);
            }
        }
        self.fit(archive, basis, pending)
    }

    /// The model on the nearest successes, or `None` if there are none. The `pending` points
    /// count as if they had returned the model's prediction.
    pub fn fit(
        &mut self,
        archive: &Archive,
        basis: &Basis,
        pending: &[&[f64]],
    ) -> Option<Surrogate> {
        let dimension = basis.centre.len();
        let averages = self.purpose == Purpose::Averaging;
        let count = match self.purpose {
            // The search for a front has already chosen the points.
            Purpose::Output if archive.has_objectives() => self.pool.len(),
            Purpose::Nearby | Purpose::Ranking | Purpose::Output | Purpose::Steps => {
                archive.model_size(self.is_noisy)
            }
            Purpose::Global | Purpose::Averaging => self.pool.len(),
        };
        self.scales.resize(dimension, 1.0);
        let scaled_basis = basis.with_coordinates_scaled(&self.scales);
        let needs_feasible = self.purpose == Purpose::Ranking;
        let set = TrainingSet::nearest(
            &mut self.pool,
            count,
            needs_feasible,
            archive,
            &scaled_basis,
            pending,
        );
        let size = Some(set.successes.len()).filter(|&size| size > 0)?;
        let mut members: Vec<_> = set
            .successes
            .iter()
            .map(|&i| archive[i].with_value_of(self.output))
            .collect();
        if let Output::Violation(at) = self.output
            && constant_margin(set.successes.iter().map(|&i| &archive[i]), at) == Some(0.0)
        {
            // A margin that is clipped at zero would put every feasible point on the boundary.
            let nearest = members
                .iter()
                .map(|each| each.value)
                .find(|&violation| violation > 0.0);
            for member in members.iter_mut().filter(|each| each.value == 0.0) {
                member.to_mut().value = -nearest.unwrap_or(1.0);
            }
        }
        let members: Vec<&Evaluation> = members.iter().map(AsRef::as_ref).collect();
        let is_new_fit =
            self.fits == 0 && self.purpose == Purpose::Steps && archive.has_residuals();
        if is_new_fit && !self.is_noisy && size <= dimension + 2 {
            self.hyperparameters.trust_differences();
            self.warp = Warp::nearly_linear();
        }
        let kernel = Kernel::new(self.hyperparameters.clone(), set.points, &scaled_basis);
        let (covariances, gram) = kernel.matrix();
        let factor = Cholesky::new(covariances);

        // One new point changes a large model little, so it learns at every second or third fit.
        let interval = size
            .div_ceil(TUNED.points_per_learning_interval as usize)
            .min(3);
        let learns = size > dimension + 2 && (averages || self.fits.is_multiple_of(interval));
        let can_fit_shape = size as f64 > TUNED.min_points_for_warp * dimension as f64;
        self.fits += 1;
        let warp = if averages { Warp::NONE } else { self.warp };
        let mut fit = Fit::new(warp.apply(&members), &factor);
        if learns && !averages && (can_fit_shape || !members[0].residuals.is_empty()) {
            fit = self.rewarped(fit, &members, &factor);
        }
        if self.purpose == Purpose::Output && size > dimension + 1 {
            for warp in Warp::PRESETS {
                let other = Fit::new(warp.apply(&members), &factor);
                if other.log_likelihood() > fit.log_likelihood() + TUNED.min_warp_improvement {
                    (self.warp, fit) = (warp, other);
                }
            }
        }
        let (warped, mut weights, variance) = (fit.warped, fit.whitened, fit.variance);
        factor.back_substitute(weights.as_mut());

        let mut map_gradient = None;
        if learns && variance.is_normal() {
            let observed = (&weights / variance) * weights.transpose();
            let inverse = factor.inverse(size);
            if archive.is_noisy {
                let outliers = outliers(&weights, &inverse);
                self.pool
                    .retain(|index| outliers.iter().all(|&i| set.successes[i] != *index));
            }
            let [explained, expected] =
                [&observed, &inverse].map(|each| kernel.traces(&gram, each));
            self.hyperparameters
                .learn(&explained, &expected, self.is_noisy);
            map_gradient = (self.purpose == Purpose::Steps && can_fit_shape)
                .then(|| kernel.map_gradient(&gram, &(observed - inverse)));
        }
        let repeats = repeats(&members, &warped.outputs).filter(|_| self.is_noisy);
        if let Some(repeats) = repeats.as_ref().filter(|_| variance.is_normal()) {
            // A few repeats can agree by chance. A search recovers from that, but a reported error does not.
            let ratio = if self.purpose == Purpose::Steps {
                TUNED.max_noise_ratio
            } else {
                repeats.max_variance_ratio()
            };
            self.hyperparameters
                .anchor_noise(repeats.variance / variance, ratio);
        }
        if self.is_noisy && self.purpose != Purpose::Steps {
            self.hyperparameters.share_far_noise();
        }
        let failures = set
            .failures
            .iter()
            .map(|z| basis.to_local(&scaled_basis.to_box(z)));
        let model = Surrogate {
            basis: basis.clone(),
            scales: self.scales.clone(),
            members: set.successes,
            failures: failures.collect(),
            residual_length: warped.residual_length(),
            warped,
            map_gradient,
            kernel,
            factor,
            weights,
            variance,
            repeats,
        };
        // Along a front, an axis with little slope is often one that has reached its best value.
        if self.purpose == Purpose::Output && size > dimension && !archive.has_objectives() {
            self.scales = scales_from_slopes(&model);
        }
        Some(model)
    }

    /// The fit under a neighbouring warp if that has a higher likelihood, and otherwise `fit`.
    fn rewarped(&mut self, fit: Fit, members: &[&Evaluation], factor: &Cholesky) -> Fit {
        self.warp_trials += 1;
        let has_residuals = !fit.warped.base.is_empty();
        for warp in self.warp.variants(self.warp_trials, has_residuals) {
            let other = Fit::new(warp.apply(members), factor);
            if other.log_likelihood() > fit.log_likelihood() + TUNED.min_warp_improvement {
                self.warp = warp;
                return other;
            }
        }
        fit
    }
}

/// Scales that shrink the axes along which `model` has little slope at its nearest points. A
/// simulation's output seldom depends much on every parameter, so it is then learned sooner.
fn scales_from_slopes(model: &Surrogate) -> Vec<f64> {
    let dimension = model.scales.len();
    let mut squares = vec![0.0; dimension];
    for member in 0..model.members.len().min(2 * dimension + 2) {
        let gradient = model
            .lower_bound(&model.training_point(member), 0.0)
            .gradient;
        squares = add_scaled(&squares, 1.0, &multiply(&gradient, &gradient));
    }
    let largest = squares.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let scale = |square: &f64| {
        (square / largest)
            .powf(0.5 * TUNED.relevance_power)
            .max(TUNED.min_relevance)
    };
    let scales: Vec<f64> = squares.iter().map(scale).collect();
    scaled(&scales, (dimension as f64).sqrt() / norm(&scales))
}

struct Fit {
    warped: Warped,
    whitened: Mat<f64>,
    variance: f64,
}

impl Fit {
    fn new(warped: Warped, factor: &Cholesky) -> Self {
        let mut whitened = warped.outputs.clone();
        factor.whiten(whitened.as_mut());
        Self {
            variance: whitened.squared_norm_l2() / whitened.nrows() as f64,
            warped,
            whitened,
        }
    }

    fn log_likelihood(&self) -> f64 {
        self.warped.log_jacobian - 0.5 * self.whitened.nrows() as f64 * self.variance.ln()
    }
}

/// The training points whose leave-one-out errors are far larger than usual.
fn outliers(weights: &Mat<f64>, inverse: &Mat<f64>) -> Vec<usize> {
    let size = weights.nrows();
    let mut errors = vec![0.0_f64; size];
    for output in weights.col_iter() {
        // The standardised errors of leaving one out (Rasmussen and Williams, 2006, Eq. 5.12).
        // Outliers shift all the others alike, so each is measured from the median.
        let own: Vec<f64> = (0..size)
            .map(|i| output[i] / inverse[(i, i)].sqrt())
            .collect();
        let median = own[ascending(&own)[size / 2]];
        for (error, own) in errors.iter_mut().zip(own) {
            *error = error.hypot(own - median);
        }
    }
    let order = ascending(&errors);
    let is_far = |&i: &usize| errors[i] > TUNED.outlier_ratio * errors[order[size / 2]];
    order
        .iter()
        .rev()
        .copied()
        .take(size / 5)
        .take_while(is_far)
        .collect()
}

/// The noise that repeated points show. `members` are sorted by distance, so repeats are adjacent.
fn repeats(members: &[&Evaluation], outputs: &Mat<f64>) -> Option<Repeats> {
    let pairs = (1..members.len()).filter(|&i| members[i].x == members[i - 1].x);
    let pairs: Vec<usize> = pairs.take(MAX_REPEATS).collect();
    let square = |&i: &usize| (outputs.row(i) - outputs.row(i - 1)).squared_norm_l2();
    Some(Repeats {
        nearest: *pairs.first()?,
        count: pairs.len(),
        variance: 0.5 * pairs.iter().map(square).sum::<f64>() / pairs.len() as f64,
    })
}
