//! What the searches share, so that one loop in Python drives them all.

use std::time::Instant;

use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::Cancel;

pub struct Settings<'a> {
    /// Distances are measured after multiplying each column by its factor.
    pub factor: &'a [f64],
    /// Cut down to the number of distinct rows, if that is smaller.
    pub k: usize,
    pub population_size: usize,
    pub seed: u64,
    /// Centres, in the user's units, that the first member starts from.
    pub init: Option<Matrix<'a, f64>>,
}

/// When a step must end: with an error if cancelled, and with the best so far at the deadline.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub cancel: &'a Cancel,
    pub deadline: Option<Instant>,
}

impl Limits<'_> {
    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|at| Instant::now() >= at)
    }
}

/// What a search has spent.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub children: usize,
    /// Roughly the processor cycles.
    pub work: usize,
}

/// A running search, in whichever precision the data need.
pub trait Search: Send + Sync {
    /// Gives each member about `work` cycles' worth of children.
    fn breed(&mut self, work: usize, limits: Limits) -> Result<()>;
    /// Keeps the best `keep` members, and seeds new ones up to `size`.
    fn renew(&mut self, keep: usize, size: usize, limits: Limits) -> Result<()>;
    /// Adds centres to every member, up to `k`.
    fn extend(&mut self, k: usize, limits: Limits) -> Result<()>;
    /// Takes the best member down to its exact local optimum.
    fn polish(&mut self, limits: Limits) -> Result<()>;
    /// The lowest inertia in the population, in the scaled space.
    fn best_inertia(&self) -> f64;
    /// The best member's centres, row-major, in the user's units.
    fn best_centres(&self) -> Vec<f64>;
    /// By all members together, since the number of centres last changed.
    fn spent(&self) -> Spent;
    /// Whether the inertia is lost in the rounding of narrow numbers, or underflows.
    fn is_unresolved(&self) -> bool;
    /// The number of distinct rows.
    fn n_points(&self) -> usize;
}
