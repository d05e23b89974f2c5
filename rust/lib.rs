//! The compute core of speciate. Python owns configuration and the generation loops.
//!
//! Dependencies point one way:
//! `bindings` -> `clustering`, `optimization`, `similarity`, `fatigue` -> `genetic`, `kernels` -> the rest.

#[cfg(feature = "python")]
mod bindings;
pub mod clustering;
pub mod error;
pub mod fatigue;
pub mod genetic;
pub mod kernels;
pub mod matrix;
pub mod optimization;
pub mod parallel;
pub mod random;
pub mod similarity;
#[cfg(test)]
mod testing;
