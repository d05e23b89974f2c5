//! The adaptive search for expensive objectives. Everything here works in the box of [`grid`].
//!
//! The [`archive`] holds the evaluations. A `scheduler` gives turns to [`global`] searches, which
//! find basins, and to [`local`] searches, which descend into them. Both fit Gaussian processes
//! ([`gp`]). `screening` and `pareto` run a scheduler on a `subproblem`, and the [`engine`] chooses
//! between them.

pub mod engine;
pub mod posterior;

mod pareto;
mod screening;

mod subproblem;

mod scheduler;

pub mod estimates;
pub mod global;
mod initial_design;

pub mod local;

pub mod trust_region;

pub mod gp;
mod qp;
mod state;

pub mod archive;
pub mod constraints;

mod compression;
mod representatives;

pub mod window;

pub mod basis;

pub mod grid;

pub mod algebra;
mod constants;
mod dominance;
pub mod evaluation;

#[cfg(test)]
mod tests;
