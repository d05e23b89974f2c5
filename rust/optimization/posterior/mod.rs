//! The posterior of a fit's parameters, from few simulations. See docs/methods/posterior.md.
//!
//! Each minimum that the data allow is a `mode`, with an `emulator` of the residuals around it.
//! Together with the `likelihood`, the modes give an approximate posterior `density`. A population
//! of `chains` samples it, and the `design` clusters the samples to choose the next simulations.
//! The `sampler` repeats this until new simulations confirm the emulators.

mod sampler;

mod chains;
mod design;
mod profile;

mod density;

mod mode;

mod emulator;

mod problem;

mod chart;
mod regression;

mod likelihood;
mod shape;
mod warp;

pub use density::Feasibility;
pub use likelihood::{Group, Likelihood};
pub use problem::Problem;
pub use sampler::Sampler;
pub use warp::Scale;
