//! The statistical stop: has a local search come within `tolerance` of its minimum?
//!
//! One good-looking step proves little, since a model's intervals are too narrow when it is wrong.
//! So the intervals are widened by the errors of the search's own recent predictions, and the
//! bound must hold for a whole window of steps, each of which tried to break it.

use crate::optimization::constants::TUNED;

/// One step's prediction and outcome, in the objective's units.
#[derive(Debug, Clone, Copy, Default)]
pub struct StepRecord {
    /// The improvement that the model expected, and its standard deviation.
    pub expected: f64,
    pub deviation: f64,
    /// The improvement that came, which is negative for a worse point.
    pub actual: f64,
    /// The value at the search's centre before the step.
    pub before: f64,
    /// Whether it gained as expected on the rim, so that only the basis's size held it back.
    pub was_cut_short: bool,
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
    /// As a share of the value, added to that.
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

    /// Whether so many equal values show that there is nothing to gain.
    pub fn holds_on_flat(&self, successes: usize) -> bool {
        successes >= FLAT_WINDOWS * self.window
    }

    /// Whether at most the tolerance is left to gain below `value`.
    pub fn holds(&self, steps: &[StepRecord], value: f64, dimension: usize, noisy: bool) -> bool {
        // A failed step has tested nothing.
        let tests = steps.iter().rev().filter(|step| step.actual.is_finite());
        let recent: Vec<&StepRecord> = tests.take(self.window).collect();
        let Some(first) = recent.get(self.window.saturating_sub(1)) else {
            return false;
        };
        let cut_short = recent.iter().filter(|step| step.was_cut_short).count();
        if !noisy && 2 * cut_short >= self.window {
            return false;
        }
        let mut errors: Vec<f64> = recent
            .iter()
            .map(|step| (step.actual - step.expected).abs() / step.deviation)
            .filter(|error| error.is_finite())
            .collect();
        errors.sort_by(f64::total_cmp);
        // The median of a standard normal's size is 0.6745. Noise is no error of the model.
        let median = errors.get(errors.len() / 2).filter(|_| !noisy);
        let widening = median.map_or(1.0, |median| (median / 0.6745).clamp(1.0, 10.0));
        let predicted = recent
            .iter()
            .map(|step| step.expected + self.quantile * widening * step.deviation)
            .fold(0.0, f64::max);
        let reach = TUNED.stop_reach * dimension as f64;
        predicted.max(first.before - value) * if noisy { 1.0 } else { reach }
            <= self.tolerance(value)
    }
}
