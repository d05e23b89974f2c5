//! The local search, and the parts of its steps.

pub mod scaling;

pub mod search;

mod discrete;
mod probes;
pub mod step;
pub mod stop;

mod linearise;
pub mod radius;
mod sqp;
