//! When a local search has settled, and when it should pause or end.

use faer::Mat;

use super::{Aim, End, LocalSearch, Mobility, Prediction, VALUE_RESOLUTION};

use crate::optimization::algebra::{
    Eigen, apply, diagonal, dot, multiply, scaled, squared_distance, subtract,
};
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

    /// Whether this search may still refute another's claim of convergence.
    pub fn is_testing_claim(&self) -> bool {
        !self.fixed_axes.is_empty()
            || self.aim == Aim::Refute && !self.is_settled && !self.meets_stop
    }

    /// Whether the predicted reduction is small beside the reduction so far.
    fn is_near_end(&self) -> bool {
        self.predicted_reduction() < TUNED.near_end_fraction * self.recent_reduction(usize::MAX)
    }

    /// The factor on Z, which sets how far a step explores.
    pub(super) fn confidence_factor(&self, state: &SearchState) -> f64 {
        let (d, is_fit) = (state.dimension(), state.archive.has_residuals());
        let mut factor = if is_fit { TUNED.fit_z_factor } else { 1.0 };
        // In few dimensions, a few steps span the space, and the mean can then be trusted.
        let relative_dimension = d as f64 / TUNED.exploring_dimension;
        if relative_dimension < 1.0 {
            let is_greedy = (self.n_rejected + 1).is_multiple_of(d.max(2));
            if is_greedy && !is_fit && !self.fitter.is_noisy {
                factor *= TUNED.greedy_z_factor;
            }
            if self.is_near_end() {
                factor *= relative_dimension;
            }
        }
        factor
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
        let is_short = archive
            .grid
            .is_negligible_step(lengths, &new.x, TUNED.negligible_step)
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
        let is_rounding =
            |step: &StepRecord| step.actual.abs().max(step.expected.abs()) < 3.0 * resolution;
        let is_improving_geometry = self.n_rejected_at_geometry > 0;
        if predicted <= resolution && self.penalties.is_empty()
            || grid.is_negligible_step(self.basis.extents(), &self.basis.centre, SMALLEST_RADIUS)
            || self.is_settled
                && (is_improving_geometry || self.steps.iter().rev().take(2).all(is_rounding))
        {
            return Err(End::Converged);
        }

        let (n_rejected, patience) = (
            self.n_rejected as f64,
            10.0 + TUNED.patience_per_dimension * d,
        );
        let never_improved = self.aim == Aim::Best && self.n_rejected == self.steps.len();
        let rescale_after = if grid.has_wide_bounds() {
            3.0 + d
        } else {
            patience
        };
        if n_rejected >= rescale_after
            && self.merit <= state.best_known
            && (self.is_too_coarse(grid)
                || never_improved && !archive.is_noisy && self.penalties.is_empty())
        {
            return Err(End::BadlyScaled);
        }
        if self.is_outpaced(state) || self.has_coarse_minimum(archive) {
            return Err(End::Paused);
        }
        let is_stuck = if self.fitter.is_noisy {
            let n_steps = 2 * patience as usize;
            self.steps.len() >= n_steps && self.recent_reduction(n_steps) < predicted
        } else if self.best.is_none() {
            self.n_negligible as f64 > d + 2.0 || n_rejected > patience
        } else if self.n_ties > 1 && grid.has_discrete() {
            n_rejected > 2.0 + d
        } else {
            n_rejected > patience
        };
        if is_stuck {
            // With noise, no more can be shown. But the result must stay inside a noisy constraint, and
            // more evaluations would bring it closer.
            let met_constraint = self.steps.iter().any(|step| step.is_constrained);
            self.is_settled |= self.fitter.is_noisy && !met_constraint;
            return Err(End::Stalled);
        }
        Ok(())
    }

    /// Whether the search, at its recent rate, will not reach the best known value.
    fn is_outpaced(&self, state: &SearchState) -> bool {
        let window = progress_window(state.grid);
        let predicted = self.predicted_reduction();
        let mut reachable = self.recent_reduction(window) + predicted;
        if self.aim == Aim::Refute {
            reachable =
                TUNED.refuting_progress_factor * (self.recent_reduction(2 * window) + predicted);
        } else if state.archive.has_residuals() {
            reachable *= TUNED.fit_progress_factor;
        }
        let may_give_up = self.is_settled || !matches!(self.aim, Aim::Bottom | Aim::Confirm);
        may_give_up
            && self.steps.len() >= window
            && self.merit - state.best_known > reachable
            && self.result(state.archive).1 > state.best_known
    }

    /// Whether the search has located its minimum well enough for other basins to come first.
    fn has_coarse_minimum(&self, archive: &Archive) -> bool {
        let window = progress_window(&archive.grid);
        if self.n_proposals <= self.may_pause_after || self.steps.len() < window {
            return false;
        }
        let infeasibility = self.result(archive).1 - self.merit;
        let remaining = self
            .recent_reduction(window)
            .max(self.predicted_reduction())
            .max(infeasibility);
        if archive.has_residuals() {
            return remaining < TUNED.fit_coarse_precision * self.merit;
        }
        // Within wide bounds, the spread may be far larger than any value that matters.
        !archive.grid.has_wide_bounds()
            && remaining < TUNED.coarse_precision * archive.spread
            && (archive.has_violation
                || archive.grid.has_discrete()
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
            squared_distance(&other.x, &basis.centre)
                > TUNED.far_distance.powi(2) * basis.centre.len() as f64
        };
        let (mut n_far, mut n_low) = (0, 0);
        for other in members.filter(is_far) {
            let quadratic = 0.5 * curvature.quadratic_form(&basis.to_local(&other.x));
            n_far += 1;
            n_low += usize::from(other.value - self.merit < TUNED.concave_ratio * quadratic);
        }
        2 * n_low >= n_far
    }

    /// Whether the models' errors have vanished faster than the steps have, as they do where the
    /// outputs are smooth. At a kink they do not, and the steps can shrink far from any minimum.
    pub fn is_smooth(&self, archive: &Archive) -> bool {
        if self.fitter.is_noisy || self.last_step == Mobility::Blocked {
            return true;
        }
        let window = 4 + self.basis.centre.len();
        // A step that changes an integer or a category says nothing about slopes.
        let is_short =
            |step: &StepRecord| !archive.grid.has_discrete() || step.distance < TUNED.far_distance;
        let recent = self
            .steps
            .iter()
            .rev()
            .filter(|step| step.actual.is_finite() && is_short(step));
        // A fixed penalty makes a jump, which only some of the steps meet.
        let is_jump = |step: &StepRecord| {
            let smooth_rise = TUNED.jump_slope * archive.spread * step.distance;
            !step.is_constrained && -step.actual > smooth_rise + archive.negligible(self.merit)
        };
        if recent.clone().take(5 * window).any(is_jump) {
            return false;
        }
        let relative_error = |step: &StepRecord| {
            // The models of active constraints are less precise than that of the objective.
            let is_tiny = step.distance < TUNED.negligible_step && !step.is_constrained;
            let tolerance = if is_tiny && !archive.has_residuals() {
                TUNED.tiny_step_smoothness_tolerance
            } else {
                TUNED.smoothness_tolerance
            };
            step.slope_error / tolerance
        };
        let mut errors: Vec<f64> = recent.take(window).map(relative_error).collect();
        errors.sort_by(f64::total_cmp);
        errors
            .get(errors.len() / 2)
            .is_none_or(|&median| median <= archive.spread)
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
        let tolerance = archive.plateau_tolerance(self.merit);
        let is_flat = |slope: f64, curvature: f64| {
            let high = model
                .warped
                .unwarp(here.warped_value + slope.abs() + 0.5 * curvature.abs());
            high - model.warped.unwarp(here.warped_value) <= tolerance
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

/// The number of steps over which a search's progress is measured.
fn progress_window(grid: &Grid) -> usize {
    let ordered_axes = (0..grid.dimension()).filter(|&axis| !grid.is_category(axis));
    (TUNED.progress_window + TUNED.progress_window_per_dimension * ordered_axes.count() as f64)
        as usize
}
