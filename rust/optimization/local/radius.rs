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
pub fn radius_factor(outcome: StepOutcome, length: f64, dimension: usize) -> f64 {
    let smallest = TUNED.short_step_contraction;
    match outcome {
        StepOutcome::VerySuccessful => (length * TUNED.expansion).max(smallest),
        StepOutcome::Successful => length.max(smallest),
        StepOutcome::Rejected => {
            let shrink = (-TUNED.rejection_contraction / (dimension as f64).sqrt()).exp();
            shrink * (2.0 * length).max(smallest).min(1.0)
        }
        StepOutcome::Tied => TUNED.expansion,
        StepOutcome::Failed => TUNED.failure_contraction,
    }
}
