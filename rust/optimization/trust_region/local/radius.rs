//! The size of the trust region.

use super::{LocalSearch, Prediction, Scale};
use crate::optimization::algebra::norm;
use crate::optimization::grid::Grid;
use crate::optimization::trust_region::convergence::StepRecord;
use crate::optimization::trust_region::step::RIM;
use crate::optimization::tuning::TUNED;

impl LocalSearch {
    /// Records a step that came to `value`, and sets the radius by how it turned out. A tie is
    /// the same value as at another point.
    pub(super) fn adapt(&mut self, prediction: Prediction, value: f64, is_tie: bool, grid: &Grid) {
        let (record, length) = (prediction.record, prediction.length);
        let (actual, failed) = (record.before - value, !value.is_finite());
        let is_good = actual > (TUNED.good_ratio * record.expected).max(0.0);
        if is_good && length < 0.5 * RIM {
            self.scale = Scale::Settled;
        }
        let was_cut_short = is_good && length > RIM;
        self.steps.push(StepRecord {
            actual,
            was_cut_short,
            ..record
        });
        self.misses += 1;
        let is_on_plateau = is_tie && !failed && record.expected > 1e-10 * self.value.abs();
        self.ties += usize::from(is_on_plateau);
        self.retreat = match failed {
            true => {
                (TUNED.retreat_growth * self.retreat + TUNED.first_retreat).min(TUNED.most_retreat)
            }
            false => TUNED.retreat_decay * self.retreat,
        };
        let is_far_too_small = grid.is_generous()
            && self.steps.len() >= 3
            && self
                .steps
                .iter()
                .rev()
                .take(3)
                .all(|step| step.was_cut_short);
        let factor = match prediction.resize {
            Some(factor) => factor,
            None if is_far_too_small => TUNED.after_three_rims,
            None if is_good && self.is_fit => {
                (length * TUNED.fit_growth).max(TUNED.after_short_step)
            }
            None if is_good => (length * TUNED.after_good_step).max(TUNED.after_short_step),
            None if actual > 0.0 => (length * TUNED.after_poor_step).max(TUNED.after_short_step),
            None if failed => TUNED.after_failure,
            None if is_on_plateau => TUNED.after_tie,
            None => {
                // Many misses are meant to explore, and more of them in more dimensions.
                let shrink = (-TUNED.miss_shrink / (grid.dimension() as f64).sqrt()).exp();
                let shrink = shrink * (2.0 * length).clamp(TUNED.after_short_step, 1.0);
                // A small frame on a stepped objective sees one plateau.
                shrink.powf(if self.is_endgame() && self.ties == 0 {
                    TUNED.endgame_shrink
                } else if self.ties > 0 && self.is_mixed {
                    TUNED.stepped_shrink
                } else {
                    1.0
                })
            }
        };
        // Steps that were out together saw the same frame, so they share one say in its size.
        let factor = factor.powf((prediction.n_pending as f64).recip());
        self.frame.scale(factor.min(self.frame.radius().recip()));
    }

    /// Widens the frame for a jump to the better point `x`, which opens new ground.
    pub(super) fn widen_for(&mut self, x: &[f64], gained: f64, grid: &Grid) {
        let jump = norm(&self.frame.to_frame(x));
        let shares = self
            .frame
            .reaches()
            .zip(grid.spans(x))
            .map(|(reach, span)| reach / span);
        let most = TUNED.jump_radius / shares.fold(0.0, f64::max);
        if gained > TUNED.settled_gain * self.value.abs() && jump > TUNED.adoption_reach {
            (self.is_settled, self.quiet_steps) = (false, 0);
        }
        self.frame
            .scale((TUNED.jump_share * jump).min(most).max(1.0));
        self.predicted_gains.fill(f64::INFINITY);
    }
}
