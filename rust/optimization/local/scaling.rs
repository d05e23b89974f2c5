//! Finding each parameter's scale at a point, where the bounds say nothing of it.
//!
//! One step along each axis is a share of the point's own size. A step that fails, or changes the
//! objective far less or far more than the others do, is taken again at a better length.

use super::search::{Aim, LocalSearch};
use crate::optimization::algebra::{norm, squared_distance};
use crate::optimization::archive::Archive;
use crate::optimization::basis::Basis;
use crate::optimization::constants::TUNED;
use crate::optimization::gp::fit::Fitter;
use crate::optimization::state::SearchState;

const MOST_ROUNDS: usize = 12;
/// A change under this share of the value may be rounding.
const ROUNDING: f64 = 1e-10;

#[derive(Clone, Copy, PartialEq)]
pub enum Care {
    Quick,
    /// After a search could not improve: a step that is worse both ways is shortened as well.
    Thorough,
}

pub struct Scaling {
    centre: usize,
    care: Care,
    steps: Vec<AxisStep>,
    /// The axes whose step is still to be proposed in this round.
    unasked: Vec<usize>,
    awaited: usize,
    rounds: usize,
}

#[derive(Default)]
struct AxisStep {
    /// With its sign.
    length: f64,
    first_length: f64,
    /// The latest evaluation, and by how much it changed the value or the residuals.
    taken: Option<(usize, f64)>,
    /// How many steps in a row were worse.
    rises: usize,
    /// Whether it has been too long once, so that it may not grow.
    is_capped: bool,
}

impl AxisStep {
    /// Whether no length changed anything, as for a rate whose amplitude is zero. That says nothing
    /// of the parameter's scale.
    fn is_idle(&self) -> bool {
        self.taken.is_some_and(|(_, change)| change == 0.0)
    }
}

impl Scaling {
    pub fn new(archive: &Archive, centre: usize, care: Care) -> Self {
        let grid = &archive.grid;
        let share = match archive.has_residuals() {
            true => TUNED.first_residual_step,
            false => TUNED.first_step,
        };
        let step = |(axis, span): (usize, f64)| {
            let length = (share * span).max(grid.cell(axis));
            AxisStep {
                length,
                first_length: length,
                ..AxisStep::default()
            }
        };
        let spans = grid.length_scales(&archive[centre].x);
        Self {
            steps: spans.into_iter().enumerate().map(step).collect(),
            unasked: (0..grid.dimension()).collect(),
            centre,
            care,
            awaited: 0,
            rounds: 1,
        }
    }

    /// The next point and its axis, unless it only fills the time until the others are back.
    pub fn next(&mut self, state: &mut SearchState) -> Option<(Vec<f64>, Option<usize>)> {
        let (archive, grid) = (state.archive, state.grid);
        if self.unasked.is_empty() && self.awaited == 0 && self.rounds < MOST_ROUNDS {
            self.plan_round(archive);
        }
        let Some(axis) = self.unasked.pop() else {
            let filler = grid.snap(self.basis(archive).to_box(&state.direction()));
            return (self.awaited > 0).then_some((filler, None));
        };
        let (centre, length) = (&archive[self.centre].x, self.steps[axis].length);
        let [ahead, behind] =
            [length, -length].map(|step| grid.after_move(centre, (axis, centre[axis] + step)));
        let has_room = (ahead[axis] - centre[axis]) / length > 0.49;
        self.awaited += 1;
        let is_open = has_room && state.constraints.is_feasible(&ahead);
        Some((if is_open { ahead } else { behind }, Some(axis)))
    }

    pub fn observe(&mut self, archive: &Archive, index: usize, axis: usize) {
        let (here, there, step) = (
            &archive[self.centre],
            &archive[index],
            &mut self.steps[axis],
        );
        let rise = there.value - here.value;
        let change = match there.residuals.is_empty() {
            true => rise.abs() * f64::from(rise.abs() > ROUNDING * here.value.abs()),
            false => squared_distance(&there.residuals, &here.residuals).sqrt(),
        };
        step.taken = Some((index, change));
        step.rises = if rise > 0.0 && change > 0.0 {
            step.rises + 1
        } else {
            0
        };
        self.awaited -= 1;
    }

    /// The factor on a step that would make its change the middle one of all. Residuals are about
    /// linear in it, and a value may be quadratic.
    fn correction(&self, archive: &Archive, axis: usize) -> f64 {
        let changes = self.steps.iter().filter_map(|step| Some(step.taken?.1));
        let mut changes: Vec<f64> = changes.filter(|change| change.is_normal()).collect();
        changes.sort_by(f64::total_cmp);
        let power = if archive.has_residuals() { 1.0 } else { 0.5 };
        let factor = match self.steps[axis].taken {
            Some((_, f64::INFINITY)) => TUNED.shortening,
            Some((_, change)) if change.is_normal() && self.is_unsized(archive, axis) => {
                TUNED.unsized_change * norm(&archive[self.centre].residuals) / change
            }
            Some((_, change)) if change.is_normal() => {
                (changes[changes.len() / 2] / change).powf(power)
            }
            Some(_) => f64::INFINITY,
            None => 1.0,
        };
        factor.clamp(1e-4, if self.steps[axis].is_capped { 1.0 } else { 1e4 })
    }

    /// A zero states no size. In a fit, it gets one from the residuals that it has to remove.
    fn is_unsized(&self, archive: &Archive, axis: usize) -> bool {
        archive.has_residuals() && archive[self.centre].x[axis] == 0.0
    }

    fn plan_round(&mut self, archive: &Archive) {
        self.rounds += 1;
        for axis in (0..self.steps.len()).filter(|&axis| archive.grid.is_real(axis)) {
            let imbalance = match archive.has_residuals() && !self.is_unsized(archive, axis) {
                true => TUNED.residual_imbalance,
                false => TUNED.imbalance,
            };
            let correction = self.correction(archive, axis);
            let step = &mut self.steps[axis];
            let has_failed = step.taken.is_some_and(|(_, change)| change.is_infinite());
            let factor = match step.rises {
                _ if has_failed || correction.max(correction.recip()) > imbalance => -correction,
                0 => continue,
                _ if self.care == Care::Quick => continue,
                rises if rises % 2 == 1 => -1.0,
                _ => TUNED.shortening,
            };
            let length = (step.length * factor).clamp(-TUNED.value_step, TUNED.value_step);
            if factor == -1.0 || length.abs() != step.length.abs() {
                step.is_capped |= factor.abs() < 1.0;
                step.rises *= usize::from(factor == -1.0);
                step.length = length;
                self.unasked.push(axis);
            }
        }
    }

    /// The local search from the best point, whose first model stands on the latest steps alone.
    pub fn search(&self, archive: &Archive) -> LocalSearch {
        let steps = self.steps.iter().filter(|step| !step.is_idle());
        let steps = steps.filter_map(|step| Some(step.taken?.0));
        let best = archive.best.unwrap_or(self.centre);
        let aim = if self.care == Care::Quick {
            Aim::Best
        } else {
            Aim::Rescaled
        };
        let fitter = Fitter::among(steps.chain([self.centre]));
        LocalSearch::new(archive, best, self.basis(archive), fitter, aim)
    }

    fn basis(&self, archive: &Archive) -> Basis {
        let radius = match archive.has_residuals() && self.care == Care::Quick {
            true => TUNED.scaled_residual_radius,
            false => TUNED.scaled_radius,
        } * (self.steps.len() as f64).sqrt();
        let length = |(axis, step): (usize, &AxisStep)| {
            let factor = self
                .correction(archive, axis)
                .clamp(TUNED.rebalance.recip(), TUNED.rebalance);
            let length = match step.is_idle() {
                true => step.first_length,
                false => step.length.abs() * factor,
            };
            (length * radius).min(0.5)
        };
        let lengths: Vec<f64> = self.steps.iter().enumerate().map(length).collect();
        Basis::axis_aligned(archive[self.centre].x.clone(), &lengths)
    }
}
