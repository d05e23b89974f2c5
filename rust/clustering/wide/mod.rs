//! The search for wide rows, dense or sparse, where no box or bound rules a centre out.
//!
//! Each row keeps a short list of centres, and moves among them by Hartigan's rule. A matrix product
//! with all centres renews the lists now and then. A child relocates many centres at once.

#[cfg(test)]
mod tests;

mod search;

mod relocation;

mod split;

mod duplicates;
mod partition;

mod dense;
mod sparse;

mod criterion;
mod sorting;
mod space;

pub use criterion::Criterion;
pub use dense::DenseSpace;
pub use search::start;
pub use sparse::SparseSpace;
