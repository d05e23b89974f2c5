//! The true evaluations, whichever method asked for them.

use std::collections::HashMap;
use std::ops::{Index, Range};

use super::compression::Compression;
use super::evaluation::Evaluation;
use super::grid::Grid;
use super::representatives::Representatives;
use super::tuning::TUNED;
use super::window::Window;
use crate::ensure;
use crate::error::Result;

/// A search looks back over this many evaluations, so that its cost does not grow with the run.
const RECENT: usize = 2000;

pub struct Archive {
    pub grid: Grid,
    /// Whether one point can give different values. Its repeats are then new evaluations.
    pub is_noisy: bool,
    pub evaluations: Vec<Evaluation>,
    /// The lowest that breaks no simulated constraint.
    pub best: Option<usize>,
    /// The first success, whose outputs all others must match.
    pub example: Option<usize>,
    pub successes: usize,
    /// Whether any two successes differ in value.
    pub is_varied: bool,
    pub representatives: Representatives,
    pub compression: Compression,
    /// The latest evaluation at each point, by the coordinates' bits.
    known: HashMap<Vec<u64>, usize>,
}

impl Archive {
    pub fn new(grid: Grid, is_noisy: bool) -> Self {
        Self {
            representatives: Representatives::new(Window::whole(&grid), summary_size(&grid)),
            grid,
            is_noisy,
            evaluations: Vec::new(),
            best: None,
            example: None,
            successes: 0,
            is_varied: false,
            compression: Compression::default(),
            known: HashMap::new(),
        }
    }

    /// Stores an evaluation and returns its place. A known point keeps its place, and its outcome
    /// too unless the new one is better, as a failure's second try may be.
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
                    .all(|each| each.is_finite()),
            "An evaluation's value, residuals, objectives and constraints must all be finite. \
             Only the value may be +inf, which marks a failed evaluation."
        );
        let known = self.find(&new.x).filter(|_| !self.is_noisy);
        if let Some(index) = known.filter(|&index| self[index].value <= new.value) {
            return Ok(index);
        }
        if let Some(first) = self
            .example
            .filter(|_| new.value.is_finite())
            .map(|first| &self[first])
        {
            let due = [
                self.compression.length(first.residuals.len()),
                first.objectives.len(),
                first.margins.len(),
            ];
            ensure!(
                due == [&new.residuals, &new.objectives, &new.margins].map(Vec::len),
                "Evaluations must agree in their number of residuals, objectives and constraints."
            );
            self.is_varied |= new.value != first.value;
        }
        new.residuals = self.compression.compress(new.residuals);
        let index = known.unwrap_or(self.evaluations.len());
        self.known.insert(bits(&new.x), index);
        self.example = self.example.or(new.value.is_finite().then_some(index));
        self.successes += usize::from(new.value.is_finite());
        match self.evaluations.get_mut(index) {
            Some(old) => *old = new,
            None => self.evaluations.push(new),
        }
        self.best = self.better(self.best, index);
        self.representatives.add(&self.evaluations, index);
        Ok(index)
    }

    pub fn find(&self, x: &[f64]) -> Option<usize> {
        self.known.get(&bits(x)).copied()
    }

    pub fn recent(&self) -> Range<usize> {
        self.evaluations.len().saturating_sub(RECENT)..self.evaluations.len()
    }

    /// The representatives of what lies in `window`, or just outside it.
    pub fn summary(&self, window: Window) -> Representatives {
        if window.is_whole() {
            return self.representatives.clone();
        }
        let mut summary = Representatives::new(window, summary_size(&self.grid));
        for index in self
            .representatives
            .members
            .iter()
            .copied()
            .chain(self.recent())
        {
            let shares = summary.window.shares(&self[index].x);
            if shares.iter().all(|share| (-0.5..1.5).contains(share)) {
                summary.add(&self.evaluations, index);
            }
        }
        summary
    }

    pub fn model_size(&self, noisy: bool) -> usize {
        model_size(&self.grid, noisy)
    }

    pub fn has_residuals(&self) -> bool {
        self.example
            .is_some_and(|first| !self[first].residuals.is_empty())
    }

    pub fn has_objectives(&self) -> bool {
        self.example
            .is_some_and(|first| !self[first].objectives.is_empty())
    }

    pub fn best_value(&self) -> f64 {
        self.best.map_or(f64::INFINITY, |best| self[best].value)
    }

    /// The better of the best evaluation so far and another, which never wins if it failed or is not allowed.
    pub fn better(&self, best: Option<usize>, other: usize) -> Option<usize> {
        let to_beat = best.map_or(f64::INFINITY, |best| self[best].value);
        (self[other].value < to_beat && self[other].violation() == 0.0)
            .then_some(other)
            .or(best)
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

/// How many evaluations a model stands on: somewhat more than fix a quadratic, and more again to
/// average out noise.
fn model_size(grid: &Grid, noisy: bool) -> usize {
    let d = grid.dimension() as f64;
    let size = TUNED.model_points * (d + 1.0) * (d + 2.0) / 2.0 + 2.0 * d + 7.0;
    let size = size + if noisy { TUNED.noisy_points } else { 0.0 };
    size.min(TUNED.most_points.max(3.0 * d)) as usize
}

fn summary_size(grid: &Grid) -> usize {
    model_size(grid, false).max(TUNED.representatives as usize)
}
