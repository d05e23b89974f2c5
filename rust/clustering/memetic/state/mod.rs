//! A k-means solution, with its cached labels, distances and bounds.

mod solution;

mod parts;

pub use parts::{BoxStats, Centres, GroupState};
pub use solution::KMeansSolution;
