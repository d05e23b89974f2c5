//! Changes of one integer or category, which a local search's basis soon becomes too small to make.

use rand::seq::SliceRandom;

use crate::optimization::basis::Basis;
use crate::optimization::constants::TUNED;
use crate::optimization::state::SearchState;
use crate::optimization::window::Window;

/// Before a search ends, all moves are tried again if its centre has gone even this far.
const MOVED_AT_ALL: f64 = 1e-4;

#[derive(Default)]
pub struct DiscreteMoves {
    untried: Vec<(usize, f64)>,
    /// The centre when they were listed.
    from: Option<Vec<f64>>,
}

impl DiscreteMoves {
    pub fn are_all_tried(&self) -> bool {
        self.untried.is_empty()
    }

    /// The basis's centre after an untried move that the constraints allow.
    pub fn next(
        &mut self,
        basis: &Basis,
        state: &mut SearchState,
        last_chance: bool,
    ) -> Option<Vec<f64>> {
        let (grid, centre) = (state.grid, &basis.centre);
        let far = if last_chance {
            MOVED_AT_ALL
        } else {
            TUNED.moved_far
        };
        let outdated = |from: &Vec<f64>| {
            !grid.same_cell(from, centre)
                || (self.are_all_tried()
                    && Window::around(grid, centre, 0.0).distance(from, centre) > far)
        };
        if self.from.as_ref().is_none_or(outdated) {
            self.untried = grid.moves(centre);
            self.untried.shuffle(state.rng);
            self.from = Some(centre.clone());
        }
        let out_of_reach = |axis: usize| last_chance || basis.extent(axis) < grid.cell(axis);
        while let Some(next) = self
            .untried
            .iter()
            .rposition(|&(axis, _)| out_of_reach(axis))
        {
            let x = grid.after_move(centre, self.untried.remove(next));
            if state.archive.find(&x).is_none() && state.constraints.is_feasible(&x) {
                return Some(x);
            }
        }
        None
    }
}
