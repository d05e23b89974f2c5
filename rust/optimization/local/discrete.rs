//! Moves of one integer or category, which a small trust region cannot make.

use rand::seq::SliceRandom;

use crate::optimization::basis::Basis;
use crate::optimization::constants::TUNED;
use crate::optimization::state::SearchState;
use crate::optimization::window::Window;

/// Before a search ends, all moves are tried again if its centre has moved farther than this.
const FINAL_RETRY_DISTANCE: f64 = 1e-4;

#[derive(Default)]
pub struct DiscreteMoves {
    untried: Vec<(usize, f64)>,
    /// The centre for which `untried` was listed.
    listed_at: Option<Vec<f64>>,
}

impl DiscreteMoves {
    pub fn are_all_tried(&self) -> bool {
        self.untried.is_empty()
    }

    /// The basis's centre after an untried, feasible move. Moves that lie within the trust region
    /// are skipped unless the search `is_ending`.
    pub fn next(
        &mut self,
        basis: &Basis,
        state: &mut SearchState,
        is_ending: bool,
    ) -> Option<Vec<f64>> {
        let (grid, centre) = (state.grid, &basis.centre);
        let retry_distance = if is_ending {
            FINAL_RETRY_DISTANCE
        } else {
            TUNED.discrete_retry_distance
        };
        let is_outdated = |old: &Vec<f64>| {
            !grid.same_cell(old, centre)
                || (self.are_all_tried()
                    && Window::around(grid, centre, 0.0).distance(old, centre) > retry_distance)
        };
        if self.listed_at.as_ref().is_none_or(is_outdated) {
            self.untried = grid.moves(centre);
            self.untried.shuffle(state.rng);
            self.listed_at = Some(centre.clone());
        }
        let is_eligible =
            |&(axis, _): &(usize, f64)| is_ending || basis.extent(axis) < grid.cell_width(axis);
        while let Some(next) = self.untried.iter().rposition(is_eligible) {
            let x = grid.after_move(centre, self.untried.remove(next));
            if state.archive.find(&x).is_none() && state.constraints.is_feasible(&x) {
                return Some(x);
            }
        }
        None
    }
}
