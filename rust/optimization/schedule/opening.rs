//! The points of a run before its first local search.

use super::{Origin, Role, Schedule, Stage, Turn};
use crate::optimization::initial_design::{orthogonal_design, random_point};
use crate::optimization::scaling::{Care, Scaling};
use crate::optimization::state::SearchState;
use crate::optimization::trust_region::local::Step;
use crate::optimization::window::Window;

impl Schedule {
    /// The next point, while there is too little to model.
    pub(super) fn open(&mut self, state: &mut SearchState) -> Option<(Vec<f64>, Origin)> {
        let archive = state.archive;
        // Then the start is all that says how large a step should be.
        let is_scaled = self.start.is_some() && state.grid.is_generous();
        // Near a fit's first point, short steps give a Jacobian that a wide design would only blur.
        let is_fit = archive.has_residuals() && !archive.is_noisy && state.pending.is_empty();
        let is_young_fit = is_fit && self.locals == 0 && archive.successes <= 2;
        let lacks_centre = archive.best.is_none() && (is_scaled || !archive.evaluations.is_empty());
        let planned = match &mut self.stage {
            // The design will surround the first success.
            _ if lacks_centre => {
                self.stage = Stage::AfterMiddle;
                None
            }
            Stage::Unplanned | Stage::AfterMiddle | Stage::Design(_)
                if is_scaled || is_young_fit =>
            {
                self.trusts_start = self.start.is_some() && !is_scaled;
                let scaling = Scaling::new(archive, archive.best?, Care::Quick);
                self.begin(Stage::Scaling(scaling), Turn::Other);
                return self.open(state);
            }
            Stage::Unplanned if self.start.is_some() && archive.evaluations.len() <= 1 => {
                self.stage = Stage::AfterMiddle;
                Some(state.grid.snap(Window::whole(state.grid).at(|_| 0.5)))
            }
            Stage::Unplanned | Stage::AfterMiddle => {
                self.stage = Stage::Design(orthogonal_design(self.start.clone(), state));
                return self.open(state);
            }
            Stage::Design(points) => points.pop(),
            Stage::Scaling(_) => {
                if let Some((x, role)) = self.continue_scaling(state) {
                    return Some((x, Origin::Stage(self.stages, role)));
                }
                None
            }
            _ => None,
        };
        let is_blind = archive.successes <= state.dimension() / 2 || !archive.is_varied;
        if planned.is_none() && is_blind {
            let window = self.next_window(state);
            return Some((random_point(state, &window), Origin::Outside));
        }
        Some((planned?, Origin::Outside))
    }

    /// The middle of the box, if a fit's first `step` shows that its start was no good guess.
    pub(super) fn rival(&mut self, step: Step, state: &SearchState) -> Option<(Vec<f64>, Origin)> {
        let is_due = std::mem::take(&mut self.trusts_start) && step.falls_short();
        let middle = is_due.then(|| state.grid.snap(Window::whole(state.grid).at(|_| 0.5)))?;
        let is_open = state.archive.find(&middle).is_none() && state.constraints.allow(&middle);
        is_open.then_some((middle, Origin::Rival))
    }

    /// The next step along an axis, or `None` once a local search has started with the scales.
    pub(super) fn continue_scaling(&mut self, state: &mut SearchState) -> Option<(Vec<f64>, Role)> {
        let Stage::Scaling(scaling) = &mut self.stage else {
            return None;
        };
        if let Some((x, axis)) = scaling.next(state) {
            return Some((x, axis.map_or(Role::Filler, Role::ScaleOf)));
        }
        let search = scaling.search(state.archive);
        self.start_local(state.archive, search);
        (self.stage, self.unclaimed) = (Stage::BetweenTurns, None);
        None
    }
}
