//! The box, and the one place that rounds its points to integers and categories.
//!
//! Every side has length 1. An axis has its origin where the parameter is nearest to zero, so that
//! small values keep all their digits however wide the bounds are.

use std::ops::Range;

use super::algebra::dot;
use crate::ensure;
use crate::error::Result;

/// The one-hot coordinates of the chosen and the other choices: the centres of two cells.
const CHOSEN: f64 = 0.75;
const OTHER: f64 = 0.25;
const SUM_TOLERANCE: f64 = 1e-14;

#[derive(Clone, Copy)]
pub struct Axis {
    /// The lower bound, from -1 to 0.
    pub low: f64,
    /// The number of equal cells, or 0 for a real parameter.
    pub levels: u64,
    /// Whether the cells are unordered choices.
    pub is_nominal: bool,
    /// The expected magnitude of the coordinate. It is 1 unless the bounds are much wider than
    /// that.
    pub typical: f64,
}

/// The limits `low <= weights . x <= high`, which keep the last of a group of shares within its
/// bounds. The other shares of the group have axes from 0 to 1, and positive weights.
#[derive(Clone)]
pub struct SumLimits {
    pub weights: Vec<f64>,
    pub low: f64,
    pub high: f64,
}

impl SumLimits {
    pub fn axes(&self) -> impl Iterator<Item = usize> {
        (0..self.weights.len()).filter(|&axis| self.weights[axis] > 0.0)
    }

    /// Brings `x` within the limits, by moving all the group's shares towards their lower bounds or
    /// towards their upper bounds.
    fn enforce(&self, x: &mut [f64]) {
        let (sum, largest) = (dot(&self.weights, x), self.weights.iter().sum::<f64>());
        for axis in self.axes() {
            if sum > self.high + SUM_TOLERANCE {
                x[axis] *= self.high / sum;
            } else if sum < self.low - SUM_TOLERANCE {
                x[axis] = 1.0 - (1.0 - x[axis]) * (largest - self.low) / (largest - sum);
            }
        }
    }
}

#[derive(Clone)]
pub struct Grid {
    pub axes: Vec<Axis>,
    pub sums: Vec<SumLimits>,
    /// The axes of each one-hot encoded parameter. The largest coordinate gives the choice.
    groups: Vec<Range<usize>>,
}

impl Grid {
    pub fn new(axes: Vec<Axis>, groups: Vec<Range<usize>>, sums: Vec<SumLimits>) -> Result<Self> {
        let is_valid = |axis: &Axis| (-1.0..=0.0).contains(&axis.low) && axis.typical > 0.0;
        ensure!(
            !axes.is_empty() && axes.iter().all(is_valid),
            "The search box needs 1 or more axes, each with low in [-1, 0] and a typical size > 0."
        );
        let is_inside = |group: &Range<usize>| group.start < group.end && group.end <= axes.len();
        ensure!(
            groups.iter().all(is_inside),
            "A categorical parameter's one-hot axes must be a non-empty range of the search axes."
        );
        ensure!(
            sums.iter().all(|sum| sum.weights.len() == axes.len()),
            "A group of shares must have one weight for each search axis."
        );
        Ok(Self { axes, sums, groups })
    }

    /// The box of some `axes`, in ascending order. They must include all discrete axes.
    pub fn restricted_to(&self, axes: &[usize]) -> Self {
        let position = |axis: usize| axes.partition_point(|&other| other < axis);
        let groups = self
            .groups
            .iter()
            .map(|group| position(group.start)..position(group.end));
        let restrict = |sum: &SumLimits| SumLimits {
            weights: axes.iter().map(|&axis| sum.weights[axis]).collect(),
            ..*sum
        };
        Self {
            axes: axes.iter().map(|&axis| self.axes[axis]).collect(),
            sums: self.sums.iter().map(restrict).collect(),
            groups: groups.collect(),
        }
    }

    /// The box from 0 to 1, with the given number of cells along each axis.
    pub fn unit(levels: &[u64]) -> Self {
        let axis = |&levels: &u64| Axis {
            low: 0.0,
            levels,
            is_nominal: false,
            typical: 1.0,
        };
        Self {
            axes: levels.iter().map(axis).collect(),
            sums: Vec::new(),
            groups: Vec::new(),
        }
    }

    pub fn dimension(&self) -> usize {
        self.axes.len()
    }

    pub fn bounds(&self, axis: usize) -> (f64, f64) {
        (self.axes[axis].low, self.axes[axis].low + 1.0)
    }

    pub fn contains(&self, x: &[f64]) -> bool {
        x.len() == self.dimension() && self.clip(x.to_vec()) == x
    }

    /// Whether `x` is in the box, and its shares are within their limits.
    pub fn is_within_limits(&self, x: &[f64]) -> bool {
        let is_in_box = self
            .axes
            .iter()
            .zip(x)
            .all(|(axis, x)| (axis.low..=axis.low + 1.0).contains(x));
        is_in_box
            && self
                .sums
                .iter()
                .all(|sum| (sum.low..=sum.high).contains(&dot(&sum.weights, x)))
    }

    pub fn is_real(&self, axis: usize) -> bool {
        self.axes[axis].levels == 0
    }

    /// The width of a coordinate's cells, or 0 for a real one.
    pub fn cell_width(&self, axis: usize) -> f64 {
        match self.axes[axis].levels {
            0 => 0.0,
            levels => (levels as f64).recip(),
        }
    }

    pub fn discrete_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.dimension()).filter(|&axis| !self.is_real(axis))
    }

    /// The axes of the parameter to which `axis` belongs.
    pub fn parameter(&self, axis: usize) -> Range<usize> {
        let group = self.groups.iter().find(|group| group.contains(&axis));
        group.cloned().unwrap_or(axis..axis + 1)
    }

    pub fn is_category(&self, axis: usize) -> bool {
        self.axes[axis].is_nominal || self.parameter(axis).len() > 1
    }

    pub fn has_discrete(&self) -> bool {
        self.discrete_axes().next().is_some()
    }

    pub fn same_choices(&self, first: &[f64], second: &[f64]) -> bool {
        (0..self.dimension()).all(|axis| first[axis] == second[axis] || !self.is_category(axis))
    }

    /// Whether some bounds are far wider than their parameter's typical size.
    pub fn has_wide_bounds(&self) -> bool {
        self.axes.iter().any(|axis| axis.typical < 1.0)
    }

    /// A length scale for each axis near `x`. It is 1 unless the bounds are much wider than the
    /// values.
    pub fn length_scales(&self, x: &[f64]) -> Vec<f64> {
        let scale = |(axis, x): (&Axis, &f64)| (10.0 * x.abs().max(axis.typical)).min(1.0);
        self.axes.iter().zip(x).map(scale).collect()
    }

    /// Whether each length is at most a `fraction` of the magnitude of its coordinate in `x`. Near
    /// zero, a hundredth of the typical size replaces that magnitude.
    pub fn is_negligible_step(
        &self,
        lengths: impl Iterator<Item = f64>,
        x: &[f64],
        fraction: f64,
    ) -> bool {
        let magnitude = |(axis, x): (&Axis, &f64)| x.abs().max(0.01 * axis.typical);
        lengths
            .zip(self.axes.iter().zip(x).map(magnitude))
            .all(|(length, magnitude)| length.abs() <= fraction * magnitude)
    }

    /// Whether two points agree in every integer and category.
    pub fn same_cell(&self, first: &[f64], second: &[f64]) -> bool {
        self.discrete_axes()
            .all(|axis| (first[axis] - second[axis]).abs() < 0.5 * self.cell_width(axis))
    }

    pub fn clip(&self, mut x: Vec<f64>) -> Vec<f64> {
        for (value, &Axis { low, .. }) in x.iter_mut().zip(&self.axes) {
            let number = if value.is_nan() { low + 0.5 } else { *value };
            // Adding zero turns -0 into 0, so that equal points have equal bits.
            *value = number.clamp(low, low + 1.0) + 0.0;
        }
        x
    }

    /// The nearest point of the box that can be evaluated.
    pub fn snap(&self, mut x: Vec<f64>) -> Vec<f64> {
        for group in &self.groups {
            let chosen = group.clone().max_by(|&a, &b| x[a].total_cmp(&x[b]));
            for axis in group.clone() {
                x[axis] = if Some(axis) == chosen { CHOSEN } else { OTHER };
            }
        }
        x = self.clip(x);
        for sum in &self.sums {
            sum.enforce(&mut x);
        }
        for axis in self.discrete_axes() {
            let (low, levels) = (self.axes[axis].low, self.axes[axis].levels as f64);
            let level = ((x[axis] - low) * levels).floor().min(levels - 1.0);
            x[axis] = low + (level + 0.5) / levels;
        }
        x
    }

    /// The moves from `x` that change one category, or one integer by 1, each as (axis, new value).
    pub fn moves(&self, x: &[f64]) -> Vec<(usize, f64)> {
        let moves_of = |axis: usize| {
            let (low, high) = self.bounds(axis);
            let Axis {
                levels, is_nominal, ..
            } = self.axes[axis];
            let last = if is_nominal { levels as i64 } else { 1 };
            // A one-hot choice changes only by raising another choice's axis.
            let is_one_hot = self.parameter(axis).len() > 1;
            let first = if is_one_hot { 1 } else { -last };
            let offsets = (first..=last).filter(|&offset| offset != 0);
            offsets
                .map(move |offset| (axis, x[axis] + offset as f64 * self.cell_width(axis)))
                .filter(move |(_, to)| (low..high).contains(to))
        };
        self.discrete_axes().flat_map(moves_of).collect()
    }

    /// `x` after one of its [`Self::moves`].
    pub fn after_move(&self, x: &[f64], (axis, to): (usize, f64)) -> Vec<f64> {
        let mut x = x.to_vec();
        // Overshoot slightly, so that a new one-hot choice does not tie with the old one.
        x[axis] = to + 0.1 * self.cell_width(axis);
        self.snap(x)
    }
}
