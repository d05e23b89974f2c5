//! The searches for k-means centres.

pub mod classic;
pub mod memetic;
pub mod sampling;
pub mod silhouette;
pub mod sized;
pub mod wide;

pub mod search;
