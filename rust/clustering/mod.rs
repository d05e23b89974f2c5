//! The k-means searches, with coreset sampling and silhouette coefficients.

pub mod classic;
pub mod memetic;
pub mod sampling;
pub mod silhouette;
pub mod sized;
pub mod wide;

pub mod search;
