//! The rule by which every trust region changes its radius.

use crate::optimization::constants::TUNED;

/// How a step turned out.
#[derive(Clone, Copy, PartialEq)]
pub enum StepOutcome {
    /// The reduction was a good part of the predicted one.
    VerySuccessful,
    Successful,
    Rejected,
    /// The value was exactly that of another point, which shows a plateau.
    Tied,
    /// The evaluation failed.
    Failed,
}

/// The factor on the radius after a step whose `length` is given in radii.
///
/// A step that also explores is often rejected by design, and more often in more dimensions. So
/// rejections shrink the radius by less than in a textbook method.
pub fn radius_factor(
    outcome: StepOutcome,
    length: f64,
    dimension: usize,
    constrained: bool,
) -> f64 {
    let smallest = if constrained {
        TUNED.least_shrink
    } else {
        TUNED.after_short_step
    };
    match outcome {
        StepOutcome::VerySuccessful if constrained => {
            (length * TUNED.constrained_growth).max(smallest)
        }
        StepOutcome::Successful if constrained => (length * TUNED.poor_shrink).max(smallest),
        StepOutcome::Rejected if constrained => (length * TUNED.missed_shrink).max(smallest),
        StepOutcome::VerySuccessful => (length * TUNED.after_good_step).max(smallest),
        StepOutcome::Successful => (length * TUNED.after_poor_step).max(smallest),
        StepOutcome::Rejected => {
            let shrink = (-TUNED.miss_shrink / (dimension as f64).sqrt()).exp();
            shrink * (2.0 * length).max(smallest).min(1.0)
        }
        StepOutcome::Tied => TUNED.after_tie,
        StepOutcome::Failed => TUNED.after_failure,
    }
}
