//! Similarity between candidates, after Park, Kim and Lee, "Reinforced Genetic Algorithm using
//! Clustering based on Statistical Estimation". Equation numbers are the paper's.

mod drop_out;
mod geometry;
mod lanes;
mod statistics;

pub use drop_out::{Groups, Keep, Limit, drop_out};
pub use geometry::{Geometry, MAX_CANDIDATES, Measure, Rule, n_pairs, radii};
pub use statistics::{Moments, Statistics};

#[cfg(test)]
mod tests;
