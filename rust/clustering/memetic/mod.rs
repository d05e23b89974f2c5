//! The default search: a genetic algorithm in which local search improves every child.
//!
//! A child starts as its parent and pays only for the part of the data that its change reaches.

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
