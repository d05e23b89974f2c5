//! Global line searches along the axes, for objectives that are almost separable.
//!
//! Such an objective can have exponentially many basins, but each parameter can be searched alone.
//! A crossover tests for separability: the best point and another exchange half of their
//! coordinates. If the objective is separable, the children's values have the same sum as the
//! parents' values.

use rand::seq::SliceRandom;

use super::line::Line;
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::gp::fit::Fitter;
use crate::optimization::local::search::{Aim, LocalSearch};
use crate::optimization::state::SearchState;
use crate::optimization::window::Window;

const SMALLEST_SPACING: f64 = 1e-10;

pub struct Crossover {
    parent_values: [f64; 2],
    unproposed: Vec<Vec<f64>>,
    child_values: Vec<f64>,
}

impl Crossover {
    /// The parents are the best point and a representative that is far from it in every coordinate.
    pub fn new(state: &mut SearchState, window: Window) -> Option<Self> {
        let (archive, summary) = (state.archive, state.archive.summary(window));
        let best = &archive[archive.best?];
        let best_coordinates = summary.window.to_unit(&best.x);
        let dissimilarity = |&i: &usize| {
            let coordinates = summary.window.to_unit(&archive[i].x);
            let pairs = coordinates.iter().zip(&best_coordinates);
            pairs.map(|(a, b)| (a - b).abs().min(0.2)).sum::<f64>()
        };
        let successes = summary
            .members
            .iter()
            .filter(|&&i| archive[i].value.is_finite());
        let other =
            &archive[*successes.max_by(|a, b| dissimilarity(a).total_cmp(&dissimilarity(b)))?];
        let mut axes: Vec<usize> = (0..best.x.len()).collect();
        axes.shuffle(state.rng);
        let mut children = vec![best.x.clone(), other.x.clone()];
        let exchanged = &axes[..axes.len() / 2];
        for axis in exchanged.iter().flat_map(|&i| state.grid.parameter(i)) {
            (children[0][axis], children[1][axis]) = (other.x[axis], best.x[axis]);
        }
        Some(Self {
            parent_values: [best.value, other.value],
            unproposed: children,
            child_values: Vec::new(),
        })
    }

    pub fn next_child(&mut self) -> Option<Vec<f64>> {
        self.unproposed.pop()
    }

    pub fn observe(&mut self, value: f64) {
        self.child_values.push(value);
    }

    /// Whether the objective looks separable, or `None` until both children are evaluated.
    pub fn is_additive(&self) -> Option<bool> {
        let ([best, other], &[first, second]) = (self.parent_values, &self.child_values[..]) else {
            return None;
        };
        let effect = (first - best).abs().min((second - best).abs());
        Some((first + second - best - other).abs() < TUNED.max_interaction * effect)
    }
}

/// The line on which a point was proposed: its axis, and the base at that time.
#[derive(Clone, Copy)]
pub struct OnAxis {
    axis: usize,
    base: usize,
}

pub struct AxisSearch {
    window: Window,
    /// The evaluation through which the lines run.
    pub base: usize,
    /// Each line with its axis. Categorical axes have no line.
    lines: Vec<(usize, Line)>,
}

impl AxisSearch {
    pub fn new(archive: &Archive, base: usize) -> Self {
        let window = Window::around(&archive.grid, &archive[base].x, 0.0);
        let (grid, coordinates) = (&archive.grid, window.to_unit(&archive[base].x));
        let axes = (0..grid.dimension()).filter(|&axis| !grid.is_category(axis));
        let lines = axes
            .map(|axis| (axis, Line::through(coordinates[axis])))
            .collect();
        Self {
            window,
            base,
            lines,
        }
    }

    /// The next point of the line with the lowest difficulty, or `None` if all lines are finished.
    pub fn next(&self, state: &SearchState) -> Option<(Vec<f64>, OnAxis)> {
        let mut x = state.archive[self.base].x.clone();
        let proposal = |&(axis, ref line): &(usize, Line)| {
            let on_line = state.pending.iter().filter(|other| other[axis] != x[axis]);
            let pending: Vec<f64> = on_line.map(|x| self.window.to_unit(x)[axis]).collect();
            let cell = 0.99 * state.grid.cell_width(axis) / self.window.spans[axis];
            Some((axis, line.next(cell.max(SMALLEST_SPACING), &pending)?))
        };
        let proposals = self.lines.iter().filter_map(proposal);
        let (axis, (position, _)) = proposals.min_by(|(_, (_, a)), (_, (_, b))| a.total_cmp(b))?;
        x[axis] = self.window.point(|_| position)[axis];
        let base = self.base;
        Some((state.grid.snap(x), OnAxis { axis, base }))
    }

    /// A local search from the best point, which handles the interactions between the parameters.
    pub fn search(&self, archive: &Archive) -> LocalSearch {
        let centre = archive[self.base].x.clone();
        let basis = self.window.basis(centre, TUNED.radius_after_lines);
        let fitter = Fitter::among(archive.recent());
        LocalSearch::new(archive, self.base, basis, fitter, Aim::Best)
    }

    pub fn observe(&mut self, archive: &Archive, index: usize, OnAxis { axis, base }: OnAxis) {
        let Some((_, line)) = self.lines.iter_mut().find(|(other, _)| *other == axis) else {
            return;
        };
        let change = archive[index].feasible_value() - archive[base].value;
        let is_comparable = archive[base].x[axis] == archive[self.base].x[axis];
        // An improvement on an outdated base is ignored, so that the line proposes it again.
        if base == self.base || (is_comparable && change >= 0.0) {
            line.add(self.window.to_unit(&archive[index].x)[axis], change);
            if change < 0.0 {
                self.base = index;
            }
        }
    }
}
