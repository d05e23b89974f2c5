//! What is known of a fit: its box, its likelihood and its evaluations.

use super::likelihood::{Group, Likelihood};
use super::warp::Scale;
use crate::ensure;
use crate::error::Result;
use crate::optimization::evaluation::Evaluation;
use crate::optimization::grid::Grid;

pub struct Problem {
    pub grid: Grid,
    /// One for each axis.
    pub scales: Vec<Scale>,
    pub likelihood: Likelihood,
    /// Whether one point can give different residuals.
    pub is_noisy: bool,
    pub evaluations: Vec<Evaluation>,
    /// Each evaluation's log likelihood. It is minus infinity for a failure.
    pub log_likelihoods: Vec<f64>,
}

impl Problem {
    pub fn new(grid: Grid, scales: Vec<Scale>, likelihood: Likelihood, is_noisy: bool) -> Self {
        Self {
            grid,
            scales,
            likelihood,
            is_noisy,
            evaluations: Vec::new(),
            log_likelihoods: Vec::new(),
        }
    }

    pub fn add(&mut self, evaluation: Evaluation) -> Result<()> {
        let mut positions = self.likelihood.groups.iter().flat_map(Group::positions);
        let has_residuals = positions.all(|position| position < evaluation.residuals.len());
        ensure!(
            self.grid.contains(&evaluation.x) && (has_residuals || !evaluation.value.is_finite()),
            "An evaluation must lie inside the search box, and have all the fit's residuals."
        );
        self.log_likelihoods.push(if evaluation.value.is_finite() {
            self.likelihood.of_residuals(&evaluation.residuals)
        } else {
            f64::NEG_INFINITY
        });
        self.evaluations.push(evaluation);
        Ok(())
    }

    pub fn dimension(&self) -> usize {
        self.grid.dimension()
    }

    pub fn successes(&self) -> impl Iterator<Item = usize> {
        (0..self.evaluations.len()).filter(|&index| self.log_likelihoods[index].is_finite())
    }

    /// The feasible evaluations, from the most likely to the least.
    pub fn by_likelihood(&self) -> Vec<usize> {
        let mut indices: Vec<usize> = self.successes().collect();
        indices.retain(|&index| self.evaluations[index].is_feasible());
        indices.sort_by(|&a, &b| self.log_likelihoods[b].total_cmp(&self.log_likelihoods[a]));
        indices
    }

    /// The highest log likelihood of a feasible evaluation.
    pub fn peak(&self) -> f64 {
        let feasible = self
            .successes()
            .filter(|&index| self.evaluations[index].is_feasible());
        feasible
            .map(|index| self.log_likelihoods[index])
            .fold(f64::NEG_INFINITY, f64::max)
    }

    /// The fall of the log likelihood that about 99.9% of a normal posterior stays within.
    pub fn plausible_depth(&self) -> f64 {
        0.5 * (self.typical_radius() + 2.5).powi(2)
    }

    /// The distance of a typical sample from the mean, in standard deviations.
    pub fn typical_radius(&self) -> f64 {
        (self.dimension() as f64).sqrt()
    }
}
