//! Local searches in the discrete cells next to the best point.
//!
//! A change of an integer or a category may pay only once the other parameters have followed. So
//! each change gets a short search of its own, during which it is kept fixed.

use super::basins::Basin;
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::grid::Grid;
use crate::optimization::state::SearchState;
use crate::optimization::window::Window;

pub struct Neighbour {
    pub start: Vec<f64>,
    pub fixed_axes: Vec<usize>,
}

#[derive(Default)]
pub struct Neighbours {
    /// A point in each cell that has had a search.
    tried: Vec<Vec<f64>>,
    /// The number of searches since the best basin last changed.
    count: usize,
    /// Whether a neighbour was still without a search when this was last checked.
    pub has_untried: bool,
}

impl Neighbours {
    /// The untried neighbour of the `best` basin in whose cell the lowest value has been seen.
    /// Categories come first. Integers follow only once the best search has ended. `repair` gives a
    /// feasible point in the cell of a start point, if it can.
    pub fn find(
        &self,
        archive: &Archive,
        best: &Basin,
        mut repair: impl FnMut(Vec<f64>) -> Option<Vec<f64>>,
    ) -> Option<Neighbour> {
        let (grid, x) = (&archive.grid, best.x(archive));
        let has_ended = best.is_finished || best.claims_convergence();
        let is_alone = grid.parameter(0).len() == x.len();
        let mut candidates = Vec::new();
        if !is_alone && self.count < TUNED.max_neighbour_searches as usize {
            for (axis, to) in grid.moves(x) {
                let start = grid.after_move(x, (axis, to));
                let fixed_axes = axes_to_fix(grid, axis);
                let is_in_cell = |x: &[f64]| fixed_axes.iter().all(|&axis| x[axis] == start[axis]);
                let is_due = has_ended || grid.is_category(axis);
                let in_cell = archive.recent().filter(|&i| is_in_cell(&archive[i].x));
                let lowest = in_cell.map(|i| archive[i].value).reduce(f64::min);
                // A start point may have failed by chance, so such a cell gets more attempts.
                let max_attempts = if lowest == Some(f64::INFINITY) { 3 } else { 1 };
                let n_attempts = self.tried.iter().filter(|x| is_in_cell(x)).count();
                if is_due
                    && n_attempts < max_attempts
                    && let Some(start) = repair(start.clone())
                {
                    candidates.push((lowest.unwrap_or(f64::MAX), Neighbour { start, fixed_axes }));
                }
            }
        }

        let best = candidates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        best.map(|(_, neighbour)| neighbour)
    }

    pub fn mark_tried(&mut self, neighbour: &Neighbour) {
        self.tried.push(neighbour.start.clone());
        self.count += 1;
    }

    /// Begins the count again, for a new best basin at `x`.
    pub fn recentre(&mut self, x: &[f64]) {
        self.tried.push(x.to_vec());
        self.count = 0;
    }
}

/// `x` or, if it is infeasible or has failed, a feasible point near it in the same cell. A change of
/// an integer at a constraint is often feasible only if the real parameters change too.
pub fn feasible_in_cell(x: Vec<f64>, state: &mut SearchState) -> Option<Vec<f64>> {
    const N_DRAWS: i32 = 200;

    let archive = state.archive;
    let has_failed = archive
        .find(&x)
        .is_some_and(|known| !archive[known].value.is_finite());
    if !has_failed && state.constraints.is_feasible(&x) {
        return Some(x);
    }
    let window = Window::around(state.grid, &x, 0.0);
    (0..N_DRAWS).find_map(|draw| {
        // The distance grows from 1% to 50% of the box.
        let radius = 0.01 * 50_f64.powf(f64::from(draw) / f64::from(N_DRAWS));
        let mut other = window.basis(x.clone(), radius).to_box(&state.direction());
        for axis in state.grid.discrete_axes() {
            other[axis] = x[axis];
        }
        Some(state.grid.snap(other)).filter(|other| state.constraints.is_feasible(other))
    })
}

/// The axes that stay fixed after `changed` has moved: it and all categories. After an integer has
/// moved, the other integers stay fixed too, unless there is no real parameter to search.
fn axes_to_fix(grid: &Grid, changed: usize) -> Vec<usize> {
    let has_reals = grid.discrete_axes().count() < grid.dimension();
    let fixes_all = has_reals && !grid.is_category(changed);
    grid.discrete_axes()
        .filter(|&axis| fixes_all || axis == changed || grid.is_category(axis))
        .collect()
}
