//! Estimates around one point, from the evaluations of any method.

pub mod gain;
pub mod jacobian;
pub mod noise;

pub mod focus;
