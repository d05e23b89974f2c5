//! The sizes of the kernel's terms, and how they are learned from data.

use crate::optimization::constants::TUNED;

pub const CONSTANT: usize = 0;
pub const LINEAR: usize = 1;
pub const ISOTROPIC: usize = 2;
pub const QUADRATIC: usize = 3;
pub const REMAINDER: usize = 4;
/// Noise that grows as a quadratic does, so that far points count for less.
pub const FAR_NOISE: usize = 5;
pub const NOISE: usize = 6;
/// A quadratic without cross terms between the parameters.
pub const SEPARABLE: usize = 7;
pub const TERMS: usize = 8;

const SMALLEST_VARIANCE: f64 = 1e-22;

#[derive(Debug, Clone)]
pub struct Hyperparameters {
    /// The terms' variances, relative to the largest.
    pub variances: [f64; TERMS],
    /// The remainder's length scale.
    pub length: f64,
}

/// The sums of a matrix's entries, weighted by each term and then by the kernel's derivative by
/// the logarithm of the length scale.
pub type Traces = [f64; TERMS + 1];

impl Default for Hyperparameters {
    fn default() -> Self {
        let (isotropic, quadratic) = (
            TUNED.initial_isotropic_variance,
            TUNED.initial_quadratic_variance,
        );
        Self {
            variances: [
                1.0,
                1.0,
                isotropic,
                quadratic,
                TUNED.initial_remainder_variance,
                1e-6,
                1e-6,
                TUNED.initial_isotropic_variance,
            ],
            length: TUNED.prior_length_scale,
        }
    }
}

impl Hyperparameters {
    /// Lowers the noise, so that short steps determine the slopes as finite differences would.
    pub fn trust_differences(&mut self) {
        self.variances[FAR_NOISE..=NOISE].fill(TUNED.fit_noise_variance);
    }

    pub fn expect_noise(&mut self) {
        self.variances[NOISE] = TUNED.initial_noise_variance;
    }

    /// Keeps the noise near the variance that repeats show, so that a poor fit is not taken for noise.
    /// It may exceed that variance by the factor `max_ratio`.
    pub fn anchor_noise(&mut self, measured: f64, max_ratio: f64) {
        let anchored = self.variances[NOISE]
            .max(measured / TUNED.max_noise_ratio)
            .min(max_ratio * measured);
        self.variances[NOISE] = anchored.max(SMALLEST_VARIANCE);
    }

    /// Gives the centre some of the noise that is seen farther out. Otherwise a model can take a
    /// lucky value at its centre for an exact one.
    pub fn share_far_noise(&mut self) {
        self.variances[NOISE] = self.variances[NOISE].max(0.1 * self.variances[FAR_NOISE]);
    }

    pub fn noise(&self, squared: f64) -> f64 {
        self.variances[FAR_NOISE] * squared * squared + self.variances[NOISE]
    }

    /// One step towards the maximum of the likelihood, by MacKay's rule: a variance is multiplied
    /// by the part of the data that its term explains, over the part that it was expected to.
    pub fn learn(&mut self, explained: &Traces, expected: &Traces, noisy: bool) {
        let v = self.variances;
        // The priors let a term recover after it has shrunk.
        let mut priors = [TUNED.polynomial_prior; TERMS];
        priors[REMAINDER] = TUNED.remainder_prior;
        priors[FAR_NOISE..=NOISE].fill(TUNED.noise_prior);
        if noisy {
            priors[NOISE] = TUNED.expected_noise_prior;
        }
        let freedom = |term: usize| (v[term] * expected[term]).max(1e-9);
        let mut variances: [f64; TERMS] = std::array::from_fn(|term| {
            let ratio = (v[term] * explained[term].max(0.0) + priors[term]) / freedom(term);
            v[term] * ratio.clamp(0.25, 4.0)
        });

        // A scoring step for the length, under a weak normal prior. The remainder's variance
        // follows, since the data fix little more than a combination of the two.
        let coupling = expected[TERMS] / freedom(REMAINDER);
        let slope = |index: usize| 0.5 * (explained[index] - expected[index]);
        let pull = slope(TERMS)
            - coupling * v[REMAINDER] * slope(REMAINDER)
            - 2.0 * (self.length / TUNED.prior_length_scale).ln();
        let step = (pull / (4.0 + freedom(REMAINDER)))
            .clamp(-TUNED.max_length_scale_step, TUNED.max_length_scale_step);
        variances[REMAINDER] *= (-coupling * step).clamp(-2.0, 2.0).exp();

        let largest = variances.into_iter().fold(0.0, f64::max);
        self.variances = variances.map(|variance| (variance / largest).max(SMALLEST_VARIANCE));
        self.length = (self.length * step.exp()).clamp(0.05, 100.0);
        if !(variances.iter().sum::<f64>() + step).is_finite() {
            *self = Self::default();
        }
    }
}
