//! The interface of the three k-means searches, which lets one loop in Python drive any of them.

use std::time::Instant;

use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::Cancel;

pub struct SearchSettings<'a> {
    /// Each column is multiplied by its factor before distances are measured.
    pub factor: &'a [f64],
    /// The number of clusters. It is reduced if there are fewer distinct rows.
    pub k: usize,
    pub population_size: usize,
    pub seed: u64,
    /// Initial centres for the first member of the population, in the original units.
    pub init: Option<Matrix<'a, f64>>,
}

/// What can end a step of a search early. Cancellation makes the step return an error. At the
/// deadline, the step returns normally and keeps the best solution found so far.
#[derive(Clone, Copy)]
pub struct StopConditions<'a> {
    pub cancel: &'a Cancel,
    pub deadline: Option<Instant>,
}

impl StopConditions<'_> {
    pub fn is_past_deadline(&self) -> bool {
        self.deadline.is_some_and(|time| Instant::now() >= time)
    }
}

/// How much computation a search has used.
#[derive(Clone, Copy, Default)]
pub struct SearchEffort {
    /// The number of child solutions that were created and evaluated.
    pub children: usize,
    /// An estimate of the CPU cycles. Unlike elapsed time, it is the same in every run of a seed.
    pub work: usize,
}

/// A k-means search in progress, with a population of one or more solutions (its members).
pub trait KMeansSearch: Send + Sync {
    /// Runs one generation, with about `work` CPU cycles for the children of each member.
    fn breed(&mut self, work: usize, stop: StopConditions) -> Result<()>;
    /// Keeps the best `keep` members, and adds new ones until the population has `size` members.
    fn renew(&mut self, keep: usize, size: usize, stop: StopConditions) -> Result<()>;
    /// Adds centres to every member until it has `k` of them.
    fn extend(&mut self, k: usize, stop: StopConditions) -> Result<()>;
    /// Runs a final local search on the best member.
    fn polish(&mut self, stop: StopConditions) -> Result<()>;
    /// Returns the lowest inertia in the population, measured on the scaled columns.
    fn best_inertia(&self) -> f64;
    /// Returns the centres of the best member, with shape (k, d), in the original units.
    fn best_centres(&self) -> Vec<f64>;
    /// Returns the total effort of all members since the number of centres last changed.
    fn effort(&self) -> SearchEffort;
    /// Returns whether the inertia is too small to be accurate in the number type of this search.
    fn needs_more_precision(&self) -> bool;
    /// Returns the number of points that are clustered. Duplicate rows may count as one point.
    fn n_points(&self) -> usize;
}
