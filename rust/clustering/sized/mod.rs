//! K-means with limits on the clusters' weights.
//!
//! Sharing out the rows is then a transport problem with only k sinks. Each cluster has a price, and
//! a row goes to the least of squared distance plus price.

#[cfg(test)]
mod tests;

mod rounding;
mod search;

mod descent;

mod transport;

mod pricing;

mod problem;

pub use problem::Problem;
pub use rounding::{Fit, conclude};
pub use search::start;
