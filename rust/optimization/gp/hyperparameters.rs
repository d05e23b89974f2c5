//! The sizes of the kernel's terms, and how they are learned from data.

use crate::optimization::constants::TUNED;

pub const CONSTANT: usize = 0;
pub const SLOPE: usize = 1;
pub const BOWL: usize = 2;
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
        let (bowl, quadratic) = (TUNED.first_bowl, TUNED.first_quadratic);
        Self {
            variances: [
                1.0,
                1.0,
                bowl,
                quadratic,
                TUNED.first_remainder,
                1e-6,
                1e-6,
                TUNED.first_separable,
            ],
            length: TUNED.usual_length,
        }
    }
}

impl Hyperparameters {
    /// Lets short steps fix the slopes, which the usual first noise would blur.
    pub fn trust_differences(&mut self) {
        self.variances[FAR_NOISE..=NOISE].fill(TUNED.fit_noise);
    }

    pub fn expect_noise(&mut self) {
        self.variances[NOISE] = TUNED.first_noise;
    }

    /// Keeps the noise near the variance that repeats show, so that misfit cannot pass for it.
    pub fn anchor_noise(&mut self, measured: f64) {
        let anchored = self.variances[NOISE]
            .max(TUNED.least_noise * measured)
            .min(TUNED.most_noise * measured);
        self.variances[NOISE] = anchored.max(SMALLEST_VARIANCE);
    }

    pub fn noise(&self, squared: f64) -> f64 {
        self.variances[FAR_NOISE] * squared * squared + self.variances[NOISE]
    }

    /// One step towards the maximum of the likelihood, by MacKay's rule: a variance is multiplied
    /// by the part of the data that its term explains, over the part that it was expected to.
    pub fn learn(&mut self, explained: &Traces, expected: &Traces, noisy: bool) {
        let v = self.variances;
        let mut reserves = [
            TUNED.constant_reserve,
            TUNED.slope_reserve,
            TUNED.bowl_reserve,
            TUNED.quadratic_reserve,
            TUNED.remainder_reserve,
            TUNED.far_noise_reserve,
            TUNED.noise_reserve,
            TUNED.separable_reserve,
        ];
        if noisy {
            reserves[NOISE] = TUNED.noisy_noise_reserve;
        }
        let freedom = |term: usize| (v[term] * expected[term]).max(1e-9);
        let mut variances: [f64; TERMS] = std::array::from_fn(|term| {
            let ratio = (v[term] * explained[term].max(0.0) + reserves[term]) / freedom(term);
            v[term] * ratio.clamp(0.25, 4.0)
        });

        // A scoring step for the length, under a weak normal prior. The remainder's variance
        // follows, since the data fix little more than a combination of the two.
        let coupling = expected[TERMS] / freedom(REMAINDER);
        let slope = |index: usize| 0.5 * (explained[index] - expected[index]);
        let pull = slope(TERMS)
            - coupling * v[REMAINDER] * slope(REMAINDER)
            - 2.0 * (self.length / TUNED.usual_length).ln();
        let step = (pull / (4.0 + freedom(REMAINDER))).clamp(-TUNED.length_step, TUNED.length_step);
        variances[REMAINDER] *= (-coupling * step).clamp(-2.0, 2.0).exp();

        let largest = variances.into_iter().fold(0.0, f64::max);
        self.variances = variances.map(|variance| (variance / largest).max(SMALLEST_VARIANCE));
        self.length = (self.length * step.exp()).clamp(0.05, 100.0);
        if !(variances.iter().sum::<f64>() + step).is_finite() {
            *self = Self::default();
        }
    }
}
