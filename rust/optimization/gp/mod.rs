//! The surrogate: a Gaussian process on the evaluations nearest to a search.

pub mod outputs;

pub mod fit;

pub mod model;

pub mod kernel;
mod training_set;
mod warp;

pub mod hyperparameters;
