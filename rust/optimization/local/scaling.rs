//! Estimating each parameter's scale at a point, where the bounds are too wide to give it.
//!
//! It takes one step along each axis, in proportion to the point's length scales. A step that
//! fails, or changes the objective far less or far more than the others do, is repeated at a better
//! length.

use super::search::{Aim, LocalSearch};
use crate::optimization::algebra::{norm, squared_distance};
use crate::optimization::archive::Archive;
use crate::optimization::basis::Basis;
use crate::optimization::constants::TUNED;
use crate::optimization::gp::fit::Fitter;
use crate::optimization::state::SearchState;

const MAX_ROUNDS: usize = 12;
/// A change below this fraction of the value may be rounding error.
const ROUNDING: f64 = 1e-10;

#[derive(Clone, Copy, PartialEq)]
pub enum ScalingMode {
    Quick,
    /// For use after a search has stalled. It also shortens a step that is worse in both
    /// directions.
    Thorough,
}

pub struct Scaling {
    centre: usize,
    mode: ScalingMode,
    steps: Vec<AxisStep>,
    /// The axes whose step is still to be proposed in this round.
    unproposed: Vec<usize>,
    n_pending: usize,
    n_rounds: usize,
}

#[derive(Default)]
struct AxisStep {
    /// Negative for a step backwards.
    length: f64,
    first_length: f64,
    /// The index of the latest evaluation, and how much it changed the value or the residuals.
    result: Option<(usize, f64)>,
    /// The number of consecutive steps that increased the value.
    n_increases: usize,
    /// Whether the step has been shortened, after which it must not grow.
    is_capped: bool,
}

impl AxisStep {
    /// Whether the latest step changed nothing, as for a decay rate whose amplitude is zero. Such a
    /// step gives no information on the parameter's scale.
    fn has_no_effect(&self) -> bool {
        self.result.is_some_and(|(_, change)| change == 0.0)
    }
}

impl Scaling {
    pub fn new(archive: &Archive, centre: usize, mode: ScalingMode) -> Self {
        let grid = &archive.grid;
        let fraction = if archive.has_residuals() {
            TUNED.fit_scaling_step
        } else {
            TUNED.scaling_step
        };
        let step = |(axis, scale): (usize, f64)| {
            let length = (fraction * scale).max(grid.cell_width(axis));
            AxisStep {
                length,
                first_length: length,
                ..AxisStep::default()
            }
        };
        let scales = grid.length_scales(&archive[centre].x);
        Self {
            steps: scales.into_iter().enumerate().map(step).collect(),
            unproposed: (0..grid.dimension()).collect(),
            centre,
            mode,
            n_pending: 0,
            n_rounds: 1,
        }
    }

    /// The next point and its axis, or `None` when finished. A point that only keeps a worker busy
    /// has no axis.
    pub fn next(&mut self, state: &mut SearchState) -> Option<(Vec<f64>, Option<usize>)> {
        let (archive, grid) = (state.archive, state.grid);
        if self.unproposed.is_empty() && self.n_pending == 0 && self.n_rounds < MAX_ROUNDS {
            self.plan_round(archive);
        }
        let Some(axis) = self.unproposed.pop() else {
            let filler = grid.snap(self.basis(archive).to_box(&state.direction()));
            return (self.n_pending > 0).then_some((filler, None));
        };
        let (centre, length) = (&archive[self.centre].x, self.steps[axis].length);
        let [ahead, behind] =
            [length, -length].map(|step| grid.after_move(centre, (axis, centre[axis] + step)));
        let has_room = (ahead[axis] - centre[axis]) / length > 0.49;
        self.n_pending += 1;
        let is_feasible = has_room && state.constraints.is_feasible(&ahead);
        Some((if is_feasible { ahead } else { behind }, Some(axis)))
    }

    pub fn observe(&mut self, archive: &Archive, index: usize, axis: usize) {
        let (centre, new) = (&archive[self.centre], &archive[index]);
        let step = &mut self.steps[axis];
        let increase = new.value - centre.value;
        let change = if new.residuals.is_empty() {
            let is_significant = increase.abs() > ROUNDING * centre.value.abs();
            increase.abs() * f64::from(is_significant)
        } else {
            squared_distance(&new.residuals, &centre.residuals).sqrt()
        };
        step.result = Some((index, change));
        step.n_increases = if increase > 0.0 && change > 0.0 {
            step.n_increases + 1
        } else {
            0
        };
        self.n_pending -= 1;
    }

    /// The factor on a step that would make its change the median of all the axes' changes. It
    /// assumes that residuals are linear in the step, and that a value is quadratic.
    fn correction(&self, archive: &Archive, axis: usize) -> f64 {
        let changes = self.steps.iter().filter_map(|step| Some(step.result?.1));
        let mut changes: Vec<f64> = changes.filter(|change| change.is_normal()).collect();
        changes.sort_by(f64::total_cmp);
        let power = if archive.has_residuals() { 1.0 } else { 0.5 };
        let factor = match self.steps[axis].result {
            Some((_, f64::INFINITY)) => TUNED.scaling_shrink,
            Some((_, change)) if change.is_normal() && self.lacks_scale(archive, axis) => {
                TUNED.change_from_zero * norm(&archive[self.centre].residuals) / change
            }
            Some((_, change)) if change.is_normal() => {
                (changes[changes.len() / 2] / change).powf(power)
            }
            Some(_) => f64::INFINITY,
            None => 1.0,
        };
        factor.clamp(1e-4, if self.steps[axis].is_capped { 1.0 } else { 1e4 })
    }

    /// A coordinate of zero has no scale. In a least-squares problem, the residuals give it one.
    fn lacks_scale(&self, archive: &Archive, axis: usize) -> bool {
        archive.has_residuals() && archive[self.centre].x[axis] == 0.0
    }

    fn plan_round(&mut self, archive: &Archive) {
        self.n_rounds += 1;
        for axis in (0..self.steps.len()).filter(|&axis| archive.grid.is_real(axis)) {
            let imbalance = if archive.has_residuals() && !self.lacks_scale(archive, axis) {
                TUNED.fit_scaling_tolerance
            } else {
                TUNED.scaling_tolerance
            };
            let correction = self.correction(archive, axis);
            let step = &mut self.steps[axis];
            let has_failed = step.result.is_some_and(|(_, change)| change.is_infinite());
            let factor = if has_failed || correction.max(correction.recip()) > imbalance {
                -correction
            } else if step.n_increases == 0 || self.mode == ScalingMode::Quick {
                continue;
            } else if step.n_increases % 2 == 1 {
                // Try the opposite direction before a shorter step.
                -1.0
            } else {
                TUNED.scaling_shrink
            };
            let length = (step.length * factor).clamp(-TUNED.design_step, TUNED.design_step);
            if factor == -1.0 || length.abs() != step.length.abs() {
                step.is_capped |= factor.abs() < 1.0;
                if factor != -1.0 {
                    step.n_increases = 0;
                }
                step.length = length;
                self.unproposed.push(axis);
            }
        }
    }

    /// A local search from the best point, whose first model is fitted to the latest steps only.
    pub fn search(&self, archive: &Archive) -> LocalSearch {
        let steps = self.steps.iter().filter(|step| !step.has_no_effect());
        let steps = steps.filter_map(|step| Some(step.result?.0));
        let best = archive.best.unwrap_or(self.centre);
        let aim = if self.mode == ScalingMode::Quick {
            Aim::Best
        } else {
            Aim::Rescaled
        };
        let fitter = Fitter::among(steps.chain([self.centre]));
        LocalSearch::new(archive, best, self.basis(archive), fitter, aim)
    }

    fn basis(&self, archive: &Archive) -> Basis {
        let per_axis = if archive.has_residuals() && self.mode == ScalingMode::Quick {
            TUNED.fit_initial_radius
        } else {
            1.0
        };
        let radius = per_axis * (self.steps.len() as f64).sqrt();
        let length = |(axis, step): (usize, &AxisStep)| {
            if step.has_no_effect() {
                return (step.first_length * radius).min(0.5);
            }
            let correction = self.correction(archive, axis);
            let factor = correction.clamp(
                TUNED.max_scaling_correction.recip(),
                TUNED.max_scaling_correction,
            );
            (step.length.abs() * factor * radius).min(0.5)
        };
        let lengths: Vec<f64> = self.steps.iter().enumerate().map(length).collect();
        Basis::axis_aligned(archive[self.centre].x.clone(), &lengths)
    }
}
