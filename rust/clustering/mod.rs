//! The searches for k-means centres.

pub mod classic;
