//! Similarity between candidates, following Park, Kim and Lee, "Reinforced Genetic Algorithm using
//! Clustering based on Statistical Estimation". Equation numbers are the paper's.

#[cfg(test)]
mod tests;

mod drop_out;

mod statistics;

mod geometry;

mod lanes;

pub use drop_out::{DropLimit, Keep, SimilarityGroups, drop_out};
pub use geometry::{Geometry, MAX_CANDIDATES, PairMeasure, Rule, n_pairs, radii};
pub use statistics::{Moments, PopulationMoments};
