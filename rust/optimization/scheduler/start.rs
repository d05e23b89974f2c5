//! The points of a run before its first local search.

use super::{Origin, Role, Scheduler, Stage, Turn};
use crate::optimization::initial_design::{initial_design, random_point};
use crate::optimization::local::scaling::{Scaling, ScalingMode};
use crate::optimization::local::search::Step;
use crate::optimization::state::SearchState;
use crate::optimization::window::Window;

impl Scheduler {
    /// The next point, while there are too few results to fit a model.
    pub(super) fn initial_point(&mut self, state: &mut SearchState) -> Option<(Vec<f64>, Origin)> {
        let (archive, start) = (state.archive, &self.options.start);
        // Within wide bounds, only the start point says how long a step should be.
        let needs_scales = start.is_some() && state.grid.has_wide_bounds();
        // Near a fit's first point, short steps give a Jacobian that a wide design would blur.
        let is_new_fit = archive.has_residuals()
            && !archive.is_noisy
            && state.pending.is_empty()
            && self.n_searches == 0
            && archive.n_successes <= 2;
        let lacks_success =
            archive.n_successes == 0 && (needs_scales || !archive.evaluations.is_empty());
        let planned = match &mut self.stage {
            _ if lacks_success => {
                self.stage = Stage::AfterCentre; // The design will surround the first success.
                None
            }
            Stage::Unplanned | Stage::AfterCentre | Stage::Design(_)
                if needs_scales || is_new_fit =>
            {
                self.trusts_start = start.is_some() && !needs_scales;
                let scaling = Scaling::new(archive, archive.best_by_rank()?, ScalingMode::Quick);
                self.begin(Stage::Scaling(scaling), Turn::Other);
                return self.initial_point(state);
            }
            Stage::Unplanned if start.is_some() && archive.evaluations.len() <= 1 => {
                self.stage = Stage::AfterCentre;
                Some(Window::whole(state.grid).centre(state.grid))
            }
            Stage::Unplanned | Stage::AfterCentre => {
                self.stage = Stage::Design(initial_design(start.clone(), state));
                return self.initial_point(state);
            }
            Stage::Design(points) => points.pop(),
            Stage::Scaling(_) => {
                if let Some((x, role)) = self.continue_scaling(state) {
                    return Some((x, Origin::Stage(self.stage_id, role)));
                }
                None
            }
            _ => None,
        };
        if planned.is_none()
            && (archive.n_successes <= state.dimension() / 2 || !archive.has_distinct_values)
        {
            let window = self.next_window(state);
            return Some((random_point(state, &window), Origin::None));
        }
        Some((planned?, Origin::None))
    }

    /// The centre of the box, if a fit's first `step` shows that its start point is a poor guess.
    pub(super) fn second_start(
        &mut self,
        step: &Step,
        state: &SearchState,
    ) -> Option<(Vec<f64>, Origin)> {
        if !(std::mem::take(&mut self.trusts_start) && step.is_far_from_solution()) {
            return None;
        }
        let centre = Window::whole(state.grid).centre(state.grid);
        let is_usable = state.is_new(&centre) && state.constraints.is_feasible(&centre);
        is_usable.then_some((centre, Origin::SecondStart))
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
        self.start_search(state.archive, search);
        self.stage = Stage::BetweenTurns;
        self.unclaimed = None;
        None
    }
}
