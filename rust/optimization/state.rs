//! The inputs that every search needs to propose a point.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::algebra::scaled;
use super::archive::Archive;
use super::constraints::Constraints;
use super::grid::Grid;
use crate::random::Rng;

pub struct SearchState<'a> {
    pub archive: &'a Archive,
    pub grid: &'a Grid,
    pub constraints: Constraints<'a>,
    /// The points that are being evaluated.
    pub pending: Vec<&'a [f64]>,
    pub rng: &'a mut Rng,
    /// The Z-confidence: the half-width of a confidence interval, in standard deviations.
    pub z: f64,
    /// The value to beat.
    pub best_known: f64,
}

impl SearchState<'_> {
    pub fn dimension(&self) -> usize {
        self.grid.dimension()
    }

    /// Whether `x` is neither evaluated nor pending.
    pub fn is_new(&self, x: &[f64]) -> bool {
        self.archive.find(x).is_none() && !self.pending.contains(&x)
    }

    /// A Gaussian random vector with a mean squared length of 1.
    pub fn direction(&mut self) -> Vec<f64> {
        let dimension = self.dimension();
        let normal: Vec<f64> = (0..dimension)
            .map(|_| self.rng.sample(StandardNormal))
            .collect();
        scaled(&normal, (dimension as f64).sqrt().recip())
    }
}
