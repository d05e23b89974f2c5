//! When a local search has settled, and when it should pause or end.

use super::{Aim, End, LocalSearch, Prediction, VALUE_RESOLUTION};
use faer::Mat;

use crate::optimization::algebra::{Eigen, apply, diagonal, dot, multiply, scaled, subtract};
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::evaluation::Evaluation;
use crate::optimization::grid::Grid;
use crate::optimization::local::step::NEAR_BOUNDARY;
use crate::optimization::local::stop::StepRecord;
use crate::optimization::state::SearchState;

/// In a trust region below this fraction of the coordinates, steps are mostly rounding error.
const SMALLEST_RADIUS: f64 = 1e-10;

impl LocalSearch {
    /// The reduction of the merit in the last `n_steps`.
    pub fn recent_reduction(&self, n_steps: usize) -> f64 {
        let recent = &self.steps[self.steps.len().saturating_sub(n_steps)..];
        if self.penalties.is_empty() || self.fitter.is_noisy {
            recent
                .first()
                .map_or(0.0, |first| (first.before - self.merit).max(0.0))
        } else {
            // The penalties change, so the merits of different steps cannot be compared.
            recent.iter().map(|step| step.actual.max(0.0)).sum()
        }
    }

    pub fn predicted_reduction(&self) -> f64 {
        self.predicted_reductions.into_iter().fold(0.0, f64::max)
    }

    /// Whether a constraint restricted any of the last few steps.
    pub fn has_active_constraint(&self) -> bool {
        self.steps
            .iter()
            .rev()
            .take(4 + self.basis.centre.len())
            .any(|step| step.is_constrained)
    }

    /// Whether the predicted reduction is small beside the reduction so far.
    pub(super) fn is_near_end(&self) -> bool {
        self.predicted_reduction() < TUNED.endgame * self.recent_reduction(usize::MAX)
    }

    /// The factor on Z. In few dimensions, the last steps span the space without exploring.
    pub(super) fn confidence_factor(&self, state: &SearchState) -> f64 {
        let mut factor = if state.archive.has_residuals() {
            TUNED.fit_z
        } else {
            TUNED.local_z
        };

        let period = state.dimension().max(2);
 if self.n_rejected % period == period - 1 && (state.dimension() as f64) < TUNED.exploring_dimension && !state.archive.has_residuals() && !self.fitter.is_noisy {
            factor *= TUNED.z_greedy;
        }
        if self.is_near_end() {
            factor * (state.dimension() as f64 / TUNED.exploring_dimension).min(1.0)
        } else {
            factor
        }
    }

    /// Whether this search has the best value, or must find its minimum for another reason.
    pub(super) fn matters(&self, state: &SearchState) -> bool {
        self.merit <= state.best_known + state.archive.negligible(self.merit)
            || matches!(self.aim, Aim::Bottom | Aim::Confirm)
    }

    /// Whether the search began with steps far larger than the coordinates that it has reached.
    pub(super) fn is_too_coarse(&self, grid: &Grid) -> bool {
        let mut sizes = self
            .first_extents
            .iter()
            .zip(grid.length_scales(&self.basis.centre));
        sizes.any(|(&extent, scale)| extent > 10.0 * scale)
    }

    /// Counts a step as negligible if its actual and predicted changes are tiny, or if it is short.
    pub(super) fn count_negligible(
        &mut self,
        prediction: &Prediction,
        new: &Evaluation,
        archive: &Archive,
    ) {
        let (record, reduction) = (prediction.record, self.merit - self.merit_of(new));
        let tolerance = archive.negligible(self.merit);
        let is_level = if !record.is_constrained {
            reduction
                .abs()
                .max(record.expected.max(0.0) + record.deviation)
                <= tolerance
        } else {
            // Beside an active constraint, the merit has a slope in every direction.
            reduction.max(record.expected) <= tolerance
        };
        let lengths = subtract(&new.x, &self.basis.centre).into_iter();
        let is_short = archive.grid.is_tiny(lengths, &new.x, TUNED.settled_step)
            && (reduction <= 0.0 || prediction.length < NEAR_BOUNDARY);
        if (is_level || is_short) && reduction.is_finite() {
            self.n_negligible += 1;
        } else {
            self.n_negligible = 0;
            if reduction > tolerance {
                self.is_settled = false;
            }
        }
    }

    /// Sets `is_settled` after enough negligible steps, or asks for the probes that this needs.
    pub(super) fn test_settled(&mut self, state: &SearchState) {
        let (d, n_evidence) = (
            state.dimension(),
            self.steps.len().saturating_sub(self.first_evidence),
        );
        let needed = 3 + if self.penalties.is_empty() { d / 3 } else { d };
        if !self.is_settled && self.n_negligible.min(n_evidence) >= needed {
            if self.matters(state) {
                self.ask_for_probes(state.archive);
            }
            let tolerance = 10.0 * state.archive.negligible(self.merit);
            self.is_settled =
                self.is_confirmed(state.archive, tolerance) && self.discrete_moves.are_all_tried();
        }
    }

    /// Returns the reason to end or pause before the next step, if there is one.
    pub(super) fn test_progress(&mut self, state: &SearchState) -> Result<(), End> {
        let (archive, grid, d) = (state.archive, state.grid, state.dimension() as f64);
        let predicted = self.predicted_reduction();
        let resolution = VALUE_RESOLUTION * self.merit.abs();
        let is_rounding = |step: &StepRecord| {
            step.actual.abs().max(step.expected.abs()) < TUNED.level_end * resolution
        };
        let is_improving_geometry = self.n_rejected_at_geometry > 0;
        if predicted <= resolution && self.penalties.is_empty()
            || grid.is_tiny(self.basis.extents(), &self.basis.centre, SMALLEST_RADIUS)
            || self.is_settled
                && (is_improving_geometry || self.steps.iter().rev().take(2).all(is_rounding))
        {
            return Err(End::Converged);
        }

        let (n_rejected, patience) = (self.n_rejected as f64, 10.0 + TUNED.patience * d);
        let never_improved = self.aim == Aim::Best && self.n_rejected == self.steps.len();
        if n_rejected
            >= if grid.has_wide_bounds() {
                3.0 + d
            } else {
                patience
            }
            && self.merit <= state.best_known
            && (self.is_too_coarse(grid)
                || never_improved && !archive.is_noisy && self.penalties.is_empty())
        {
            return Err(End::BadlyScaled);
        }
        if self.should_pause(state) {
            return Err(End::Paused);
        }
        let is_stuck = if self.fitter.is_noisy {
            let n_steps = 2 * patience as usize;
            self.steps.len() >= n_steps && self.recent_reduction(n_steps) < predicted
        } else if self.best.is_none() {
            self.n_negligible as f64 > d + 2.0 || n_rejected > patience
        } else if self.n_ties <= 1 {
            n_rejected > patience
        } else if grid.has_discrete() {
            n_rejected > TUNED.stepped_patience * (2.0 + d)
        } else {
            n_rejected > 10.0 + TUNED.terraced_patience * d
        };
        if is_stuck {
            self.is_settled |= self.fitter.is_noisy; // With noise, no more can be shown.
            return Err(End::Stalled);
        }
        Ok(())
    }

    /// Whether the search cannot reach the best known value, or has located its minimum well enough
    /// for other basins to come first.
    fn should_pause(&self, state: &SearchState) -> bool {
        let (archive, grid) = (state.archive, state.grid);
        let n_ordered = (0..grid.dimension())
            .filter(|&axis| !grid.is_category(axis))
            .count() as f64;
        let (n_steps, predicted) = (self.steps.len(), self.predicted_reduction());

        let window = (TUNED.first_steps + TUNED.steps_a_dimension * n_ordered) as usize;
        let mut reachable =
            TUNED.gain_reach * self.recent_reduction(window) + TUNED.prediction_reach * predicted;
        if !self.penalties.is_empty() {
            reachable *= TUNED.constrained_reach
        }
        if archive.has_residuals() {
            reachable *= TUNED.fit_reach
        }
        if self.aim == Aim::Refute {
            reachable = TUNED.refute_reach * (self.recent_reduction(2 * window) + predicted)
        }
        let may_give_up =
            self.is_settled || matches!(self.aim, Aim::Best | Aim::Rescaled | Aim::Refute);
        if may_give_up
            && n_steps >= window
            && self.merit - state.best_known > reachable
            && !self.matters_more(state)
        {
            return true;
        }

        let window = (TUNED.pause_steps + TUNED.pause_steps_d * n_ordered) as usize;
        let coarse = if archive.has_residuals() {
            TUNED.coarse_fit * self.merit
        } else {
            TUNED.coarse * archive.spread
        };
        let recent = &self.steps[n_steps.saturating_sub(window)..];
        let travel: f64 = recent
            .iter()
            .filter(|step| step.actual > 0.0)
            .map(|step| step.distance)
            .sum();
        self.n_proposals > self.may_pause_after
            && n_steps >= window
            && self
                .recent_reduction(window)
                .max(TUNED.pause_pred * predicted)
                < coarse
            && (archive.has_residuals() || travel < TUNED.coarse_travel)
            && self.result(archive).1 - self.merit < coarse
            && (archive.has_residuals()
                || archive.has_violation
                || grid.has_discrete()
                || self.is_concave_far_away(archive))
    }

    /// Whether distant values are mostly far below what the curvature at the centre implies. If
    /// they are not, the objective looks like one bowl, and nothing is gained by leaving it early.
    fn is_concave_far_away(&self, archive: &Archive) -> bool {
        let Some((basis, curvature)) = &self.curvature else {
            return true;
        };
        let members = archive
            .representatives
            .members
            .iter()
            .map(|&index| &archive[index]);
        let is_far = |other: &&Evaluation| {
            crate::optimization::algebra::squared_distance(&other.x, &basis.centre)
                > TUNED.x_far.powi(2) * basis.centre.len() as f64
        };
        let (mut n_far, mut n_low) = (0, 0);
        for other in members.filter(is_far) {
            let quadratic = 0.5 * curvature.quadratic_form(&basis.to_local(&other.x));
            n_far += 1;
            n_low += usize::from(other.value - self.merit < TUNED.concave * quadratic);
        }
        n_low as f64 >= TUNED.concave_share * n_far as f64
    }

    fn matters_more(&self, state: &SearchState) -> bool {
        self.result(state.archive).1 <= state.best_known
    }

    /// Whether the models' errors have vanished faster than the steps have, as they do where the
    /// outputs are smooth. At a kink they do not, and the steps can shrink far from any minimum.
    pub fn is_smooth(&self, archive: &Archive) -> bool {
        let recent = self
            .steps
            .iter()
            .rev()
            .filter(|step| step.actual.is_finite());
        let mut errors: Vec<f64> = recent
            .take(4 + self.basis.centre.len())
            .map(|step| step.slope_error)
            .collect();
        errors.sort_by(f64::total_cmp);
        let typical = errors.get(errors.len() / 2).copied().unwrap_or(0.0);
        self.fitter.is_noisy
            || self.last_step == super::Mobility::Blocked
            || typical <= TUNED.smooth * archive.spread
    }

    /// The directions along which the model predicts almost no change over a tenth of the box: first
    /// those of single real axes, and then combinations of the other real axes.
    pub fn flat_directions(&self, archive: &Archive) -> (Vec<usize>, Vec<Vec<f64>>) {
        let Some(model) = self.fitter.clone().fit(archive, &self.basis, &[]) else {
            return Default::default();
        };
        let (grid, d) = (&archive.grid, self.basis.centre.len());
        let lengths = scaled(&grid.length_scales(&self.basis.centre), 0.1);
        // The slopes and curvatures for moves of those lengths.
        let to_local = &self.basis.inverse * diagonal(&lengths);
        let here = model.lower_bound(&vec![0.0; d], 0.0);
        let slopes = apply(to_local.transpose(), &here.gradient);
        let curvature = to_local.transpose() * model.curvature() * &to_local;
        let is_flat = |slope: f64, curvature: f64| {
            let high = model
                .warped
                .to_value(here.height + slope.abs() + 0.5 * curvature.abs());
            high - model.warped.to_value(here.height)
                <= TUNED.flat * self.merit.abs().min(archive.spread)
        };
        let (flat, others): (Vec<usize>, Vec<usize>) = (0..d)
            .filter(|&axis| grid.is_real(axis))
            .partition(|&axis| is_flat(slopes[axis], curvature[(axis, axis)]));
        if self.has_active_constraint() {
            // The objective is flat along its contours, but these lead out of the feasible region.
            return (flat, Vec::new());
        }
        let eigen = Eigen::new(&Mat::from_fn(others.len(), others.len(), |i, j| {
            curvature[(others[i], others[j])]
        }));
        let mut combinations = Vec::new();
        for (&value, vector) in eigen.values.iter().zip(eigen.vectors.col_iter()) {
            let mut direction = vec![0.0; d];
            for (&axis, component) in others.iter().zip(vector.iter()) {
                direction[axis] = *component;
            }
            if is_flat(dot(&slopes, &direction), value) {
                combinations.push(multiply(&direction, &lengths));
            }
        }
        (flat, combinations)
    }
}
