//! Global searches along the axes, for objectives whose parameters act almost separately.
//!
//! There the basins multiply with the dimension, yet each parameter can be searched on its own.
//! Crossover tests for that: the best point and another share out their coordinates between two
//! children, whose values then add up to their parents'.

use rand::seq::SliceRandom;

use super::line::Line;
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::gp::fit::Fitter;
use crate::optimization::local::search::{Aim, LocalSearch};
use crate::optimization::state::SearchState;
use crate::optimization::window::Window;

const SMALLEST_SPACING: f64 = 1e-10;

/// Two parents, and their children.
pub struct Crossover {
    parents: [f64; 2],
    unasked: Vec<Vec<f64>>,
    children: Vec<f64>,
}

impl Crossover {
    /// Between the best point and a representative that differs from it much in every coordinate.
    pub fn new(state: &mut SearchState, window: Window) -> Option<Self> {
        let (archive, summary) = (state.archive, state.archive.summary(window));
        let best = &archive[archive.best?];
        let own = summary.window.shares(&best.x);
        let unlikeness = |&i: &usize| {
            let shares = summary.window.shares(&archive[i].x);
            let gaps = shares.iter().zip(&own).map(|(a, b)| (a - b).abs().min(0.2));
            gaps.sum::<f64>()
        };
        let successes = summary
            .members
            .iter()
            .filter(|&&i| archive[i].value.is_finite());
        let other = &archive[*successes.max_by(|a, b| unlikeness(a).total_cmp(&unlikeness(b)))?];
        let mut axes: Vec<usize> = (0..best.x.len()).collect();
        axes.shuffle(state.rng);
        let mut children = vec![best.x.clone(), other.x.clone()];
        for axis in axes[..axes.len() / 2]
            .iter()
            .flat_map(|&axis| state.grid.parameter(axis))
        {
            (children[0][axis], children[1][axis]) = (other.x[axis], best.x[axis]);
        }
        Some(Self {
            parents: [best.value, other.value],
            unasked: children,
            children: Vec::new(),
        })
    }

    pub fn next(&mut self) -> Option<Vec<f64>> {
        self.unasked.pop()
    }

    pub fn observe(&mut self, value: f64) {
        self.children.push(value);
    }

    /// Whether the values add up, once both children are known.
    pub fn is_additive(&self) -> Option<bool> {
        let ([best, other], &[first, second]) = (self.parents, &self.children[..]) else {
            return None;
        };
        let effect = (first - best).abs().min((second - best).abs());
        Some((first + second - best - other).abs() < TUNED.interaction * effect)
    }
}

/// A point on an axis through the point that was then the best.
#[derive(Clone, Copy)]
pub struct OnAxis {
    axis: usize,
    base: usize,
}

pub struct AxisSearch {
    window: Window,
    /// The evaluation through which the lines run.
    pub base: usize,
    /// With their axes. A category has no line.
    lines: Vec<(usize, Line)>,
}

impl AxisSearch {
    pub fn new(archive: &Archive, base: usize) -> Self {
        let window = Window::around(&archive.grid, &archive[base].x, 0.0);
        let (grid, shares) = (&archive.grid, window.shares(&archive[base].x));
        let axes = (0..grid.dimension()).filter(|&axis| !grid.is_category(axis));
        let lines = axes
            .map(|axis| (axis, Line::through(shares[axis])))
            .collect();
        Self {
            window,
            base,
            lines,
        }
    }

    /// A point on the line where a gain looks easiest, until none is worth more tries.
    pub fn next(&self, state: &SearchState) -> Option<(Vec<f64>, OnAxis)> {
        let mut x = state.archive[self.base].x.clone();
        let offer = |&(axis, ref line): &(usize, Line)| {
            let out = state.pending.iter().filter(|other| other[axis] != x[axis]);
            let taken: Vec<f64> = out.map(|other| self.window.shares(other)[axis]).collect();
            let cell = 0.99 * state.grid.cell(axis) / self.window.spans[axis];
            Some((axis, line.next(cell.max(SMALLEST_SPACING), &taken)?))
        };
        let offers = self.lines.iter().filter_map(offer);
        let (axis, (share, _)) = offers.min_by(|(_, a), (_, b)| a.1.total_cmp(&b.1))?;
        x[axis] = self.window.at(|_| share)[axis];
        Some((
            state.grid.snap(x),
            OnAxis {
                axis,
                base: self.base,
            },
        ))
    }

    /// The local search from the best point, for what the parameters do not do separately.
    pub fn search(&self, archive: &Archive) -> LocalSearch {
        let basis = self
            .window
            .basis(archive[self.base].x.clone(), TUNED.axis_radius);
        LocalSearch::new(
            archive,
            self.base,
            basis,
            Fitter::among(archive.recent()),
            Aim::Best,
        )
    }

    pub fn observe(&mut self, archive: &Archive, index: usize, OnAxis { axis, base }: OnAxis) {
        let Some((_, line)) = self.lines.iter_mut().find(|(own, _)| *own == axis) else {
            return;
        };
        let rise = archive[index].feasible_value() - archive[base].value;
        let is_comparable = archive[base].x[axis] == archive[self.base].x[axis];
        // A gain on an outdated base is left out, so that the line asks for it again.
        if base == self.base || (is_comparable && rise >= 0.0) {
            line.add(self.window.shares(&archive[index].x)[axis], rise);
            self.base = if rise < 0.0 { index } else { self.base };
        }
    }
}
