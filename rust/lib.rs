//! The compute core of speciate.
//!
//! Here and in every `mod.rs`, the modules stand in layers, top first, with a blank line between
//! layers. A module uses only those of later layers, and `tests/test_rust_layers.py` checks that.

#[cfg(feature = "python")]
mod bindings;

pub mod cells;
pub mod clustering;
pub mod fatigue;
pub mod optimization;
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
