//! The search for a Pareto front.

#[cfg(test)]
mod tests;

mod search;

mod evolution;

mod hypervolume;
mod normaliser;

pub use search::FrontSearch;
