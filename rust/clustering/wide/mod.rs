//! K-means for dense or sparse rows with many columns, where distance bounds exclude few centres.
//!
//! Each row keeps a short list of candidate clusters, and makes Hartigan moves among them. A matrix
//! product with all centres rebuilds the lists periodically. A mutation relocates many centres.

#[cfg(test)]
mod tests;

mod search;

mod relocation;

mod split;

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
