//! The compute core of speciate.
//!
//! Here and in every `mod.rs`, modules are listed in layers that are separated by blank lines. A
//! module may use only the layers listed below its own. `tests/test_rust_layers.py` checks this.

#[cfg(feature = "python")]
mod bindings;

pub mod optimization;

pub mod cells;
pub mod clustering;
pub mod fatigue;
pub mod similarity;

pub mod genetic;
pub mod kernels;

pub mod matrix;
pub mod parallel;
pub mod random;

pub mod error;
pub mod span;

#[cfg(test)]
mod testing;
