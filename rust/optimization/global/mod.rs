//! The searches for basins that no local search has seen.

pub mod axes;
pub mod plateaus;
pub mod population;
pub mod sampling;

pub mod cma;
mod line;
pub mod links;
