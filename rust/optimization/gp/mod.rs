//! The surrogate: a Gaussian process on the evaluations nearest to a search.

pub mod outputs;

pub mod fit;

pub mod model;

mod kernel;
mod training_set;
mod warp;

mod hyperparameters;
