//! Selection, crossover and mutation of real vectors. Each row of a population is a chromosome.

pub mod crossover;
pub mod mutation;
pub mod selection;

mod bounds;
mod tasks;

pub use bounds::GeneBounds;
