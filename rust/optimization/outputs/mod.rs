//! The searches for runs that return more than a value: constraints, or several objectives.
//!
//! Each output has a model of its own. One search steps to the best point that the models allow, and
//! the other breeds a front on their predictions.

#[cfg(test)]
mod tests;

mod constrained;
mod front;

mod breeding;
mod descent;

pub mod hypervolume;
mod sqp;

mod models;
mod quadratic;
mod yardstick;

pub use constrained::ConstrainedSearch;
pub use front::FrontSearch;
