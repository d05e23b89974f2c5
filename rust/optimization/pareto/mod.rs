//! The search for a Pareto front.

mod search;

mod evolution;

mod normaliser;

pub use search::FrontSearch;
