//! K-means with size limits: a minimum and a maximum for the total weight of each cluster.
//!
//! The assignment step is then a transportation problem with k sinks. Each cluster has a dual
//! variable, and each row goes to the cluster that minimises squared distance + dual variable.

#[cfg(test)]
mod tests;

mod rounding;
mod search;

mod lloyd;

mod transport;

mod assignment;

mod problem;

pub use problem::SizedProblem;
pub use rounding::{SizedFit, finish_fit};
pub use search::start;
