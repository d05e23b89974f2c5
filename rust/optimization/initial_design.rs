//! The points that come before there is anything to model.

use rand::RngExt;

use super::algebra::{add_scaled, dot, norm, scaled, squared_distance, subtract};
use super::state::SearchState;
use super::constants::TUNED;
use super::window::Window;

/// The first points, last first: the start, and a step from it in each of some orthogonal
/// directions. Earlier results take their place.
pub fn orthogonal_design(start: Option<Vec<f64>>, state: &mut SearchState) -> Vec<Vec<f64>> {
    let archive = state.archive;
    let middle = Window::whole(state.grid).centre(state.grid);
    let known = archive.best_by_rank().map(|best| archive[best].x.clone()).or(start);
    let centre = known.clone().unwrap_or_else(|| middle.clone());
    let inwards = subtract(&middle, &centre);
    let mut directions: Vec<Vec<f64>> = Vec::new();
    for axis in if archive.has_violation && archive.successes == 2 && TUNED.x_axes > 0.0 { 0 } else {archive.successes.max(1) - 1}..state.dimension() {
        let mut first = state.direction();
        if TUNED.x_axes > f64::from(!archive.has_violation) {
            first = (0..first.len()).map(|i| f64::from(i == axis)).collect();
        }
        let direction = directions.iter().fold(first, |rest, other| {
            add_scaled(&rest, -dot(&rest, other), other)
        });
        let sign = dot(&direction, &inwards).signum();
        directions.push(scaled(&direction, sign / norm(&direction)));
    }
    let step = match archive.has_residuals() {
        true => TUNED.residual_step,
false if archive.has_violation => TUNED.x_cstep / (state.dimension() as f64).sqrt(),
        false => TUNED.value_step,
    };
    let basis = Window::whole(state.grid).basis(centre, step);
    let steps = directions.iter().map(|direction| basis.to_box(direction));
    let points = steps.chain(known.is_none().then_some(middle));
    points.map(|x| state.grid.snap(x)).collect()
}

/// A point near the best if others have failed, and otherwise far from all that are known.
pub fn random_point(state: &mut SearchState, window: &Window) -> Vec<f64> {
    let archive = state.archive;
    let is_scarce = archive.evaluations.len() > 2 * archive.successes;
    if let Some(best) = archive
        .best
        .filter(|_| is_scarce && archive.successes <= state.dimension())
    {
        let radius = TUNED.scarce_radius * state.rng.random::<f64>().powi(2) + 1e-9;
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
