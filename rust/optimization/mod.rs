//! The adaptive search for expensive objectives. Everything here works in the box of [`grid`].
//!
//! The [`archive`] holds the true evaluations, and [`estimates`] reads it for any method. The
//! [`engine`] runs local and global searches over it in turn. Each keeps a [`frame`] of its own
//! and fits a Gaussian process in it.

pub mod engine;

pub mod outputs;
mod schedule;

pub mod cma;
pub mod estimates;
mod exploration;
mod initial_design;
mod scaling;

pub mod trust_region;

pub mod gp;
mod state;

pub mod archive;
pub mod constraints;

mod compression;
mod representatives;

pub mod window;

pub mod frame;

pub mod algebra;
pub mod evaluation;
pub mod grid;
mod tuning;

#[cfg(test)]
mod tests;
