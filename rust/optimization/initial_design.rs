//! The points that are evaluated before a model can be fitted.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::algebra::squared_distance;
use super::constants::TUNED;
use super::state::SearchState;
use super::window::Window;

/// The first points, last first: a centre, and a step from it along each axis. Every earlier
/// result after the first takes the place of one step.
pub fn initial_design(start: Option<Vec<f64>>, state: &mut SearchState) -> Vec<Vec<f64>> {
    let (archive, grid) = (state.archive, state.grid);
    let middle = Window::whole(grid).centre(grid);
    let known = archive
        .best_by_rank()
        .map(|best| archive[best].x.clone())
        .or(start);
    let centre = known.as_ref().unwrap_or(&middle);
    let mut axes: Vec<usize> = (0..centre.len()).collect();
    axes.shuffle(state.rng);
    axes.truncate((centre.len() + 1).saturating_sub(archive.n_successes.max(1)));
    let length = if archive.has_violation {
        TUNED.constrained_design_step
    } else {
        TUNED.design_step * (centre.len() as f64).sqrt()
    };
    let length = length.min(TUNED.max_design_step);
    let mut points = Vec::new();
    for axis in axes {
        let inwards = middle[axis] - centre[axis];
        let sign = if inwards == 0.0 {
            state.rng.random_range(-1.0..1.0)
        } else {
            inwards
        };
        let mut step = length.max(grid.cell_width(axis)).copysign(sign);
        let mut x = grid.after_move(centre, (axis, centre[axis] + step));
        if x == *centre || !state.constraints.is_feasible(&x) {
            step = -step;
            x = grid.after_move(centre, (axis, centre[axis] + step));
        }
        // A cheap constraint may be near on both sides.
        for _ in 0..8 {
            if state.constraints.is_feasible(&x) {
                break;
            }
            step *= -0.5;
            x = grid.after_move(centre, (axis, centre[axis] + step));
        }
        points.push(x);
    }
    points.extend(known.is_none().then_some(middle));
    points
}

/// A random point: near the best one if most evaluations have failed, and otherwise far from all.
pub fn random_point(state: &mut SearchState, window: &Window) -> Vec<f64> {
    let archive = state.archive;
    let is_scarce = archive.evaluations.len() > 2 * archive.n_successes;
    if let Some(best) = archive
        .best
        .filter(|_| is_scarce && archive.n_successes <= state.dimension())
    {
        let radius = TUNED.initial_radius * state.rng.random::<f64>().powi(2) + 1e-9;
        let x = archive[best].x.clone();
        let basis = Window::around(state.grid, &x, 0.0).basis(x, radius);
        return state.grid.snap(basis.to_box(&state.direction()));
    }
    let clearance = |x: &[f64]| {
        let known = archive.representatives.members.iter();
        known
            .map(|&i| squared_distance(x, &archive[i].x))
            .fold(f64::INFINITY, f64::min)
    };
    let [first, second] = [(); 2].map(|()| window.draw(state.grid, state.rng, 0.0));
    if clearance(&first) >= clearance(&second) {
        first
    } else {
        second
    }
}
