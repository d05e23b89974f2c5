//! The statistical stopping rule: whether a local search is within a tolerance of its minimum.
//!
//! One step is weak evidence, since the intervals of a wrong model are too narrow. So they are
//! widened by the errors of the search's recent predictions, and the bound on the remaining
//! improvement must hold for several consecutive steps.

use crate::optimization::constants::TUNED;

/// One step's prediction and outcome, in the objective's units.
#[derive(Debug, Clone, Copy, Default)]
pub struct StepRecord {
    /// The improvement that the model expected, and its standard deviation.
    pub expected: f64,
    pub deviation: f64,
    /// The actual improvement, which is negative for a worse point.
    pub actual: f64,
    /// The value at the search's centre before the step.
    pub before: f64,
    /// Whether it was a very successful step to the trust-region boundary, limited only by the
    /// radius.
    pub was_limited_by_radius: bool,
    /// Whether a constraint that the objective returns restricted it.
    pub is_constrained: bool,
    /// The step's length in the search's window.
    pub distance: f64,
    /// The error of the predicted Lagrangian, divided by that length.
    pub slope_error: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct StoppingRule {
    pub absolute: f64,
    /// A fraction of the value, which is added to the absolute tolerance.
    pub relative: f64,
    /// The normal quantile of the confidence.
    pub quantile: f64,
    /// The number of steps for which the bound must hold.
    pub window: usize,
}

/// An objective counts as constant after this many windows of equal values across the box.
const FLAT_WINDOWS: usize = 10;

impl StoppingRule {
    pub fn tolerance(&self, value: f64) -> f64 {
        self.absolute + self.relative * value.abs()
    }

    /// Whether this number of equal values shows that the objective is constant.
    pub fn holds_for_constant(&self, successes: usize) -> bool {
        successes >= FLAT_WINDOWS * self.window
    }

    /// Whether the remaining improvement on `value` is at most the tolerance.
    pub fn holds(&self, steps: &[StepRecord], value: f64, dimension: usize, noisy: bool) -> bool {
        // A failed evaluation is no evidence.
        let evaluated = steps.iter().rev().filter(|step| step.actual.is_finite());
        let recent: Vec<&StepRecord> = evaluated.take(self.window).collect();
        let Some(oldest) = recent.get(self.window.saturating_sub(1)) else {
            return false;
        };
        let n_limited = recent
            .iter()
            .filter(|step| step.was_limited_by_radius)
            .count();
        if !noisy && 2 * n_limited >= self.window {
            return false;
        }
        let mut errors: Vec<f64> = recent
            .iter()
            .map(|step| (step.actual - step.expected).abs() / step.deviation)
            .filter(|error| error.is_finite())
            .collect();
        errors.sort_by(f64::total_cmp);
        // The median of |N(0, 1)| is 0.6745. Under noise, the errors do not show a wrong model.
        let median = errors.get(errors.len() / 2).filter(|_| !noisy);
        let widening = median.map_or(1.0, |median| (median / 0.6745).clamp(1.0, 10.0));
        let predicted = recent
            .iter()
            .map(|step| step.expected + self.quantile * widening * step.deviation)
            .fold(0.0, f64::max);
        let mut remaining = predicted.max(oldest.before - value);
        // A trust region covers only part of a long valley. With noise, it is kept wider.
        let factor = if noisy {
            TUNED.noisy_stop_safety_factor
        } else {
            TUNED.stop_safety_factor
        };
        remaining *= factor * dimension as f64;
        remaining <= self.tolerance(value)
    }
}
