//! The default k-means search: a memetic algorithm, in which local search improves every child.
//!
//! A child starts as a copy of its parent. A k-d tree over the rows limits the recomputation to the
//! points near the centres that have changed. See docs/methods/memetic.md.

#[cfg(test)]
mod tests;

mod population;

mod member;

mod operators;

mod assign;

mod context;
mod state;

mod index;

pub use population::start;
