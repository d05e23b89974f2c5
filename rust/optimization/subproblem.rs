//! A scheduler for a problem that is derived from the user's: one with fewer parameters, or with a
//! weighted sum of the objectives. It keeps its own archive of the derived evaluations.

use super::algebra::dot;
use super::archive::Archive;
use super::constraints::{Constraints, Margins};
use super::evaluation::Evaluation;
use super::scheduler::{Options, Scheduler};
use super::state::SearchState;

pub struct Subproblem {
    /// The axes that are searched, in ascending order. The others keep their values in `base`.
    axes: Vec<usize>,
    base: Vec<f64>,
    /// The weight of each objective, if there are several.
    weights: Vec<f64>,
    pub archive: Archive,
    pub scheduler: Scheduler,
}

impl Subproblem {
    /// The subproblem begins with the recent evaluations of `archive`.
    pub fn new(
        archive: &Archive,
        axes: Vec<usize>,
        base: Vec<f64>,
        weights: Vec<f64>,
        options: &Options,
    ) -> Self {
        let mut subproblem = Self {
            archive: Archive::new(archive.grid.restricted_to(&axes), archive.is_noisy),
            scheduler: Scheduler::new(Options {
                start: None,
                ..options.clone()
            }),
            axes,
            base,
            weights,
        };
        for index in archive.recent() {
            subproblem.observe(archive, index, None);
        }
        subproblem
    }

    pub fn propose(&mut self, state: &mut SearchState, ticket: u64) -> Vec<f64> {
        let pending: Vec<Vec<f64>> = state.pending.iter().map(|x| self.project(x)).collect();
        let (axes, base, constraints) = (&self.axes, &self.base, state.constraints);
        let embed = |coordinates: &[f64]| {
            let mut x = base.clone();
            for (&axis, &coordinate) in axes.iter().zip(coordinates) {
                x[axis] = coordinate;
            }
            x
        };
        let margins = |coordinates: &[f64]| constraints.margins(&embed(coordinates));
        let mut own_state = SearchState {
            archive: &self.archive,
            grid: &self.archive.grid,
            constraints: Constraints(constraints.0.map(|_| &margins as Margins)),
            pending: pending.iter().map(Vec::as_slice).collect(),
            rng: state.rng,
            ..*state
        };
        embed(&self.scheduler.propose(&mut own_state, ticket))
    }

    /// Takes evaluation `index` of the user's problem, whose evaluations are in `archive`.
    pub fn observe(&mut self, archive: &Archive, index: usize, ticket: Option<u64>) {
        let original = &archive[index];
        let mut derived = Evaluation {
            x: self.project(&original.x),
            value: original.value,
            margins: original.margins.clone(),
            ..Evaluation::default()
        };
        if !original.objectives.is_empty() {
            derived.value = dot(&self.weights, &original.objectives);
        }
        self.archive.is_noisy = archive.is_noisy;
        self.archive.noise = archive.noise;
        self.archive.has_exact_repeat = archive.has_exact_repeat;
        // Only a weighted sum that overflows can be refused. It then counts as a failure.
        let failure = Evaluation {
            x: derived.x.clone(),
            value: f64::INFINITY,
            ..Evaluation::default()
        };
        if let Ok(own_index) = self
            .archive
            .add(derived)
            .or_else(|_| self.archive.add(failure))
        {
            self.scheduler.observe(&self.archive, own_index, ticket);
        }
    }

    fn project(&self, x: &[f64]) -> Vec<f64> {
        self.axes.iter().map(|&axis| x[axis]).collect()
    }
}
