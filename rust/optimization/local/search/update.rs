//! What a result changes: the centre, the radius, and the record of steps.

use super::confirmation::Check;
use super::{LocalSearch, Prediction, Step, VALUE_RESOLUTION};
use crate::optimization::algebra::{dot, norm};
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::evaluation::{Evaluation, constant_margin};
use crate::optimization::local::radius::{StepOutcome, radius_factor};
use crate::optimization::local::step::NEAR_BOUNDARY;
use crate::optimization::local::stop::StepRecord;

impl LocalSearch {
    /// Takes the result of a `step`, or with `None` of a point that this search did not propose.
    pub fn observe(&mut self, archive: &Archive, index: usize, step: Option<Step>) {
        let new = &archive[index];
        // With real parameters alone, a symmetric objective has equal values without a plateau.
        let is_equal = |&other: &usize| {
            archive[other].value == new.value
                && (archive.grid.has_discrete() || other == self.centre)
        };
        let is_tie = self.fitter.pool.iter().any(is_equal);
        let is_tie = self.fitter.add(index) && is_tie;
        let merit = self.merit_of(new);
        let reduction = self.merit - merit;
        if self.merit.max(merit) < self.clear_of_noise {
            self.fitter.is_noisy = false;
            self.clear_of_noise = f64::NEG_INFINITY;
            self.reset_rejections();
        }
        if !step.as_ref().is_some_and(Step::is_repeat) {
            self.best = archive.better(self.best, index);
        }
        match step {
            Some(Step::Repeat) => {
                if archive.is_noisy
                    && reduction.is_finite()
                    && reduction.abs() > TUNED.min_relevant_noise * self.predicted_reduction()
                {
                    self.expect_noise(reduction);
                    // The rejections that noise caused have shrunk the trust region.
                    self.basis.scale(
                        (TUNED.initial_radius / self.basis.radius())
                            .clamp(1.0, TUNED.max_noisy_expansion),
                    );
                }
                return;
            }
            Some(Step::RepeatBeforeProbes) => {
                if reduction.is_finite() && reduction != 0.0 {
                    self.expect_noise(reduction);
                    self.check = Check::Idle;
                    self.predicted_reductions = [f64::INFINITY; 3];
                    self.first_evidence = self.steps.len();
                }
                return;
            }
            Some(Step::Probe(Some(distance))) if self.check.has_pending() => {
                return self.observe_probe(archive, index, distance);
            }
            Some(Step::Modelled(prediction)) => {
                if !self.fitter.is_noisy {
                    self.count_negligible(&prediction, new, archive);
                }
                self.record_step(&prediction, new, is_tie, archive);
                if self.fitter.is_noisy {
                    return; // The models choose the centre.
                }
            }
            Some(Step::Discrete) | None if reduction > 0.0 => {
                self.widen_for(new, reduction, archive)
            }
            _ => {}
        }
        if reduction > 0.0 {
            self.move_to(archive, index);
        }
        if reduction > VALUE_RESOLUTION * self.merit.abs() {
            self.reset_rejections();
        }
    }

    fn reset_rejections(&mut self) {
        self.n_rejected = 0;
        self.n_rejected_at_repeat = 0;
        self.n_rejected_at_geometry = 0;
    }

    /// Records a step, and changes the radius by how it turned out.
    fn record_step(
        &mut self,
        prediction: &Prediction,
        new: &Evaluation,
        is_tie: bool,
        archive: &Archive,
    ) {
        let (record, length) = (prediction.record, prediction.length);
        let is_constrained = record.is_constrained;
        let actual = record.before - self.merit_of(new);
        let outcome = if !new.value.is_finite() {
            StepOutcome::Failed
        } else if actual > (TUNED.very_successful_ratio * record.expected).max(0.0) {
            StepOutcome::VerySuccessful
        } else if actual > 0.0 {
            StepOutcome::Successful
        } else if is_tie && !is_constrained && record.expected > 1e-10 * self.merit.abs() {
            StepOutcome::Tied
        } else {
            StepOutcome::Rejected
        };
        let is_very_successful = outcome == StepOutcome::VerySuccessful;
        if is_very_successful && length < 0.5 * NEAR_BOUNDARY {
            self.is_growing = false;
        }
        let lagrangian = new.value - dot(&prediction.multipliers, &new.margins);
        let error = (lagrangian - prediction.lagrangian).abs() - VALUE_RESOLUTION * new.value.abs();
        self.steps.push(StepRecord {
            actual,
            was_limited_by_radius: is_very_successful && length > NEAR_BOUNDARY,
            slope_error: error.max(0.0) / record.distance.max(1e-300),
            ..record
        });
        self.n_rejected += 1; // `observe` resets this if the step is accepted.
        self.n_ties += usize::from(outcome == StepOutcome::Tied);
        self.failure_margin = if outcome == StepOutcome::Failed {
            (TUNED.failure_margin_growth * self.failure_margin + TUNED.failure_margin_step)
                .min(TUNED.max_failure_margin)
        } else {
            TUNED.failure_margin_decay * self.failure_margin
        };
        let successes = self
            .fitter
            .pool
            .iter()
            .map(|&i| &archive[i])
            .filter(|e| e.value.is_finite());
        let mut violated = (0..new.margins.len()).filter(|&i| new.margins[i] < 0.0);
        self.met_flat_constraint |=
            violated.any(|i| constant_margin(successes.clone(), i).is_some());

        let mut factor = radius_factor(outcome, length, new.x.len());
        let n_limited = self
            .steps
            .iter()
            .rev()
            .take_while(|step| step.was_limited_by_radius)
            .count();
        if archive.grid.has_wide_bounds() && n_limited >= 3 {
            factor = TUNED.wide_expansion;
        } else if outcome == StepOutcome::Rejected && self.n_ties > 0 && archive.grid.has_discrete()
        {
            // A small trust region would see only one plateau.
            factor = factor.powf(TUNED.plateau_contraction_power);
        }
        // Steps that were pending together had the same radius, so they share one update.
        let factor = prediction
            .resize
            .unwrap_or(factor)
            .powf((prediction.n_pending as f64).recip());
        let widest = if is_constrained {
            (new.x.len() as f64).sqrt()
        } else {
            1.0
        };
        self.basis.scale(factor.min(widest / self.basis.radius()));
    }

    /// Widens the trust region after a jump to the better point `new`.
    fn widen_for(&mut self, new: &Evaluation, reduction: f64, archive: &Archive) {
        let jump = norm(&self.basis.to_local(&new.x));
        if reduction > archive.negligible(self.merit) && jump > TUNED.adoption_radii {
            self.is_settled = false;
            self.meets_stop = false;
            self.n_negligible = 0;
        }
        let extents = self.basis.extents().zip(archive.grid.length_scales(&new.x));
        let widest = extents
            .map(|(extent, scale)| extent / scale)
            .fold(0.0, f64::max);
        self.basis.scale(
            (TUNED.jump_radius_fraction * jump)
                .min(TUNED.max_jump_radius / widest)
                .max(1.0),
        );
        self.predicted_reductions.fill(f64::INFINITY);
    }
}
