//! When a local search has settled, and when it should end.

use super::{Aim, End, LocalSearch, Prediction, VALUE_RESOLUTION};
use crate::optimization::algebra::subtract;
use crate::optimization::evaluation::Evaluation;
use crate::optimization::grid::Grid;
use crate::optimization::state::SearchState;
use crate::optimization::trust_region::step::RIM;
use crate::optimization::tuning::TUNED;

/// A frame under this share of its point can tell no step from rounding.
const SMALLEST_FRAME: f64 = 1e-10;

impl LocalSearch {
    /// What the latest so many steps have gained.
    pub fn recent_gain(&self, steps: usize) -> f64 {
        let first = self.steps.get(self.steps.len().saturating_sub(steps));
        first.map_or(0.0, |first| (first.before - self.value).max(0.0))
    }

    pub(super) fn predicted_gain(&self) -> f64 {
        self.predicted_gains.into_iter().fold(0.0, f64::max)
    }

    /// Whether little is left to gain, beside what the search has gained.
    pub(super) fn is_endgame(&self) -> bool {
        self.predicted_gain() < TUNED.endgame * self.recent_gain(usize::MAX)
    }

    /// The factor on Z. In few dimensions, the steps of the endgame span the space unaided.
    pub(super) fn z_factor(&self, dimension: usize) -> f64 {
        let share = (dimension as f64 / TUNED.exploring_dimension).min(1.0);
        let factor = if self.is_fit {
            TUNED.fit_z
        } else {
            TUNED.local_z
        };
        factor * if self.is_endgame() { share } else { 1.0 }
    }

    /// Whether it holds the best value, or must find its minimum for another reason.
    pub(super) fn matters(&self, state: &SearchState) -> bool {
        self.value <= state.best_known || self.aim == Aim::Bottom
    }

    /// Whether it began with steps far larger than the point that it has come to.
    pub(super) fn is_coarse(&self, grid: &Grid) -> bool {
        let mut sizes = self
            .first_reaches
            .iter()
            .zip(grid.spans(&self.frame.centre));
        sizes.any(|(&reach, span)| reach > 10.0 * span)
    }

    /// Counts a step as quiet if it gained and promised next to nothing, or hardly moved.
    pub(super) fn listen(&mut self, prediction: &Prediction, new: &Evaluation, grid: &Grid) {
        let (record, gained) = (prediction.record, self.value - new.value);
        // The value alone may hold a large constant, and the descent a bad start.
        let negligible = TUNED.settled_gain * self.value.abs().min(self.recent_gain(usize::MAX));
        let is_level = gained
            .abs()
            .max(record.expected.max(0.0) + record.deviation)
            <= negligible;
        let lengths = subtract(&new.x, &self.frame.centre).into_iter();
        let is_short = grid.is_tiny(lengths, &new.x, TUNED.settled_step);
        let is_quiet = is_level || is_short && (gained <= 0.0 || prediction.length < RIM);
        self.quiet_steps = (self.quiet_steps + 1) * usize::from(is_quiet && gained.is_finite());
        self.is_settled &= is_quiet || gained <= negligible || self.fitter.is_noisy;
    }

    /// Calls the search settled once enough steps were quiet, or asks for the probes that it needs.
    pub(super) fn settle(&mut self, state: &SearchState) {
        let evidence = self.steps.len().saturating_sub(self.evidence_from);
        if !self.is_settled && self.quiet_steps.min(evidence) >= 3 + state.dimension() / 3 {
            if self.matters(state) {
                self.ask_for_probes(state.grid);
            }
            self.is_settled = self.is_confirmed(state.grid) && self.discrete.are_all_tried();
        }
    }

    pub(super) fn check_progress(&mut self, state: &SearchState) -> Result<(), End> {
        let (grid, d, predicted) = (state.grid, state.dimension() as f64, self.predicted_gain());
        let is_tiny = grid.is_tiny(self.frame.reaches(), &self.frame.centre, SMALLEST_FRAME);
        let resolution = VALUE_RESOLUTION * self.value.abs();
        let is_level = self.steps.len() > 2
            && self
                .steps
                .iter()
                .rev()
                .take(2)
                .all(|s| s.actual.abs().max(s.expected.abs()) < TUNED.level_end * resolution);
        if predicted <= resolution || is_tiny || is_level && self.is_settled {
            return Err(End::Converged(predicted));
        }
        let (misses, patience) = (self.misses as f64, 10.0 + TUNED.patience * d);
        let is_vain = self.aim == Aim::Best && self.misses == self.steps.len();
        let is_lost = misses
            >= if grid.is_generous() {
                3.0 + d
            } else {
                patience
            };
        if is_lost
            && self.value <= state.best_known
            && (self.is_coarse(grid) || is_vain && !state.archive.is_noisy)
        {
            return Err(End::Misscaled);
        }
        let gained_in = |steps: f64| {
            (steps as usize <= self.steps.len()).then(|| self.recent_gain(steps as usize))
        };
        let reach = |gained: f64| TUNED.gain_reach * gained + TUNED.prediction_reach * predicted;
        let gained = gained_in(TUNED.first_steps + TUNED.steps_a_dimension * d);
        let is_outrun = gained.is_some_and(|gained| self.value - state.best_known > reach(gained));
        let is_stuck = match self.fitter.is_noisy {
            true => gained_in(2.0 * patience).is_some_and(|gained| gained < predicted),
            false if self.ties <= 1 => misses > patience,
            false if self.is_mixed => misses > TUNED.stepped_patience * (2.0 + d),
            false => misses > 10.0 + TUNED.terraced_patience * d,
        };
        if is_outrun && (self.aim != Aim::Bottom || self.is_settled) {
            Err(End::Outrun)
        } else if is_stuck {
            // Under noise, no more can be shown.
            self.is_settled |= self.fitter.is_noisy;
            Err(End::Stalled)
        } else {
            Ok(())
        }
    }
}
