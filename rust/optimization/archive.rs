//! All the evaluations of the objective, whichever method proposed them.

use std::collections::HashMap;
use std::ops::{Index, Range};

use super::compression::Compression;
use super::constants::TUNED;
use super::evaluation::{Evaluation, Output};
use super::grid::Grid;
use super::representatives::Representatives;
use super::window::Window;
use crate::ensure;
use crate::error::Result;

/// A search uses this many of the latest evaluations, so that its cost does not grow with the run.
const RECENT: usize = 2000;
/// Two results at one point show noise if they differ by more than this fraction. A smaller
/// difference may come from the order in which threads add up a sum.
const ROUNDING: f64 = 1e-9;

pub struct Archive {
    pub grid: Grid,
    /// Whether one point can give different values. Its repeats are then new evaluations.
    pub is_noisy: bool,
    /// The difference between two values at one point, averaged over the latest repeats.
    pub noise: f64,
    /// Whether a point has been evaluated twice with the same result.
    pub has_exact_repeat: bool,
    /// Whether any evaluation has violated a constraint that the objective returns. Until one has,
    /// the search ignores those constraints.
    pub has_violation: bool,
    pub evaluations: Vec<Evaluation>,
    /// The lowest evaluation that satisfies the constraints which the objective returns.
    pub best: Option<usize>,
    /// The first successful evaluation. All later ones must have the same number of outputs.
    pub first_success: Option<usize>,
    pub n_successes: usize,
    /// Whether any two successful evaluations differ in value or in violation.
    pub has_distinct_values: bool,
    /// How far typical values are from the best. This is the scale of all tolerances on values.
    pub spread: f64,
    pub representatives: Representatives,
    pub compression: Compression,
    /// The latest evaluation at each point, by the coordinates' bits.
    index_of_point: HashMap<Vec<u64>, usize>,
}

impl Archive {
    pub fn new(grid: Grid, is_noisy: bool) -> Self {
        Self {
            representatives: Representatives::new(Window::whole(&grid), max_representatives(&grid)),
            grid,
            is_noisy,
            noise: 0.0,
            has_exact_repeat: false,
            has_violation: false,
            evaluations: Vec::new(),
            best: None,
            first_success: None,
            n_successes: 0,
            has_distinct_values: false,
            spread: 0.0,
            compression: Compression::default(),
            index_of_point: HashMap::new(),
        }
    }

    /// Stores an evaluation and returns its index. Without noise, a known point keeps its index,
    /// and its result is replaced only by a better one, such as a successful retry after a failure.
    pub fn add(&mut self, mut new: Evaluation) -> Result<usize> {
        ensure!(
            self.grid.contains(&new.x),
            "An evaluated point must have one coordinate per axis, and lie inside the search box."
        );
        ensure!(
            new.value > f64::NEG_INFINITY
                && [&new.residuals, &new.objectives, &new.margins]
                    .into_iter()
                    .flatten()
                    .all(|number| number.is_finite()),
            "An evaluation's value, residuals, objectives and constraints must all be finite. \
             Only the value may be +inf, which marks a failed evaluation."
        );
        let existing = self.find(&new.x).filter(|_| !self.is_noisy);
        if let Some(index) = existing.filter(|&index| self[index].rank() <= new.rank()) {
            return Ok(index);
        }
        if let Some(first) = self.first_success
            && new.value.is_finite()
        {
            let first = &self[first];
            let lengths = [
                self.compression.length(first.residuals.len()),
                first.objectives.len(),
                first.margins.len(),
            ];
            ensure!(
                lengths == [&new.residuals, &new.objectives, &new.margins].map(Vec::len),
                "Evaluations must agree in their number of residuals, objectives and constraints."
            );
            self.has_distinct_values |=
                new.value != first.value || new.violation() != first.violation();
        }
        new.residuals = self.compression.compress(new.residuals);
        self.has_violation |= new.violation() > 0.0;
        let index = existing.unwrap_or(self.evaluations.len());
        self.index_of_point.insert(bits(&new.x), index);
        if new.value.is_finite() {
            self.first_success.get_or_insert(index);
            self.n_successes +=
                usize::from(existing.is_none_or(|old| !self[old].value.is_finite()));
        }
        match self.evaluations.get_mut(index) {
            Some(old) => *old = new,
            None => self.evaluations.push(new),
        }
        self.best = self.better(self.best, index);
        self.representatives.add(&self.evaluations, index);
        self.update_spread();
        Ok(index)
    }

    /// Evaluations from all over the box: the representatives and, since wide bounds may leave only
    /// one of those, the first evaluations.
    pub fn overview(&self) -> impl Iterator<Item = usize> {
        let first = 0..self.evaluations.len().min(self.grid.dimension() + 2);
        self.representatives.members.iter().copied().chain(first)
    }

    fn update_spread(&mut self) {
        let Some(best) = self.best.or(self.first_success) else {
            return;
        };
        let mut differences: Vec<f64> = self
            .overview()
            .map(|i| (self[i].value - self[best].value).abs())
            .collect();
        differences.retain(|difference| difference.is_normal());
        if !differences.is_empty() {
            // Values can be huge far from the best point, so take less than the median.
            let quartile = differences.len() / 4;
            differences.select_nth_unstable_by(quartile, f64::total_cmp);
            self.spread = differences[quartile];
        }
    }

    /// The largest negligible change of `value`. A value may include a large constant, or be almost
    /// zero, so its magnitude is clamped to a range below the spread.
    pub fn negligible(&self, value: f64) -> f64 {
        let magnitude = value
            .abs()
            .min(self.spread)
            .max(TUNED.min_magnitude * self.spread);
        TUNED.negligible_reduction * magnitude
    }

    /// The largest difference from `value` on one plateau. A value may include a large constant, unless
    /// it is the cost of a fit.
    pub fn plateau_tolerance(&self, value: f64) -> f64 {
        let limit = if self.has_residuals() {
            f64::INFINITY
        } else {
            self.spread
        };
        TUNED.flatness_tolerance * value.abs().min(limit)
    }

    /// If the point of `new` has been evaluated before, notes whether the two results show noise.
    pub fn compare_with_earlier(&mut self, new: &Evaluation) {
        let Some(old) = self.find(&new.x).map(|index| &self[index]) else {
            return;
        };
        if !(old.value + new.value).is_finite() {
            return;
        }
        let difference = (old.value - new.value).abs();
        let [old, new] = [old, new].map(|e| [&[e.value][..], &e.objectives, &e.margins].concat());
        let differs =
            |(a, b): (&f64, &f64)| (a - b).abs() > ROUNDING * a.abs().max(1e-3 * self.spread);
        if old.iter().zip(&new).any(differs) {
            self.is_noisy = true;
            self.noise = if self.noise == 0.0 {
                difference
            } else {
                0.7 * self.noise + 0.3 * difference
            };
        } else {
            self.has_exact_repeat = true;
        }
    }

    /// The objectives, and then the constraints.
    pub fn outputs(&self) -> Vec<Output> {
        let Some(first) = self.first_success.map(|index| &self[index]) else {
            return Vec::new();
        };
        let mut outputs: Vec<Output> = (0..first.objectives.len()).map(Output::Objective).collect();
        if outputs.is_empty() {
            outputs.push(Output::Value);
        }
        outputs.extend((0..first.margins.len()).map(Output::Violation));
        outputs
    }

    pub fn find(&self, x: &[f64]) -> Option<usize> {
        self.index_of_point.get(&bits(x)).copied()
    }

    /// The best feasible evaluation or, without any, the least infeasible one.
    pub fn best_by_rank(&self) -> Option<usize> {
        let mut successes = self.representatives.members.clone();
        self.sort_by_rank(&mut successes);
        self.best
            .or(successes.first().copied().filter(|_| self.n_successes > 0))
    }

    /// Sorts `indices` by [`Evaluation::rank`].
    pub fn sort_by_rank(&self, indices: &mut [usize]) {
        indices.sort_by(|&a, &b| {
            let (a, b) = (self[a].rank(), self[b].rank());
            a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))
        });
    }

    pub fn recent(&self) -> Range<usize> {
        self.evaluations.len().saturating_sub(RECENT)..self.evaluations.len()
    }

    /// The representatives of the evaluations in `window`, or within half a span of it.
    pub fn summary(&self, window: Window) -> Representatives {
        if window.is_whole() {
            return self.representatives.clone();
        }
        let mut summary = Representatives::new(window, max_representatives(&self.grid));
        let members = self.representatives.members.iter().copied();
        for index in members.chain(self.recent()) {
            let coordinates = summary.window.to_unit(&self[index].x);
            if coordinates.iter().all(|x| (-0.5..1.5).contains(x)) {
                summary.add(&self.evaluations, index);
            }
        }
        summary
    }

    pub fn model_size(&self, noisy: bool) -> usize {
        model_size(&self.grid, noisy)
    }

    pub fn has_residuals(&self) -> bool {
        self.first_success
            .is_some_and(|first| !self[first].residuals.is_empty())
    }

    pub fn has_objectives(&self) -> bool {
        self.first_success
            .is_some_and(|first| !self[first].objectives.is_empty())
    }

    pub fn best_value(&self) -> f64 {
        self.best.map_or(f64::INFINITY, |best| self[best].value)
    }

    /// The better of `best` and `other`. If `other` failed or is infeasible, this is `best`.
    pub fn better(&self, best: Option<usize>, other: usize) -> Option<usize> {
        let to_beat = best.map_or(f64::INFINITY, |best| self[best].value);
        if self[other].feasible_value() < to_beat {
            Some(other)
        } else {
            best
        }
    }
}

impl Index<usize> for Archive {
    type Output = Evaluation;

    fn index(&self, index: usize) -> &Evaluation {
        &self.evaluations[index]
    }
}

fn bits(x: &[f64]) -> Vec<u64> {
    x.iter().map(|value| value.to_bits()).collect()
}

/// The size of a model's training set: somewhat more points than determine a quadratic, and more
/// again to average out noise.
fn model_size(grid: &Grid, noisy: bool) -> usize {
    let d = grid.dimension() as f64;
    let size = TUNED.points_per_coefficient * (d + 1.0) * (d + 2.0) / 2.0 + 2.0 * d + 7.0;
    let size = size + if noisy { TUNED.noisy_extra_points } else { 0.0 };
    size.min(TUNED.max_training_points.max(3.0 * d)) as usize
}

fn max_representatives(grid: &Grid) -> usize {
    model_size(grid, false).max(TUNED.max_representatives as usize)
}
