//! The adaptive search for expensive objectives. Everything here works in the unit box.
//!
//! An [`engine`] runs three searches in turn over one [`archive`] of true evaluations: a local one
//! by trust-region steps, a survey of the whole box, and a population. Each keeps a [`frame`] of
//! its own and fits a [`surrogate`] in it.

pub mod archive;
mod buffer;
pub mod cholesky;
pub mod dense;
pub mod eigen;
pub mod engine;
pub mod frame;
pub mod grid;
mod hops;
mod inspect;
pub mod kernel;
pub mod learner;
pub mod limits;
mod local;
mod opening;
mod population;
mod prior;
mod probes;
pub mod problem;
pub mod region;
mod step;
pub mod stop;
mod strategy;
pub mod surrogate;
mod survey;
#[cfg(test)]
mod tests;
pub mod warp;
