//! Helpers for the Criterion benchmarks.
#![allow(
    dead_code,
    reason = "each benchmark is its own crate, and uses a part of this"
)]

use std::time::Duration;

use criterion::Criterion;
use rand::RngExt;

/// Returns settings for short measurements, so that `cargo bench` takes only a minute or two.
pub fn quick() -> Criterion {
    Criterion::default()
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(500))
        .sample_size(10)
}

/// Returns `count` reproducible random numbers in [0, 1).
pub fn uniform(count: usize) -> Vec<f64> {
    let mut rng = speciate::random::stream(count as u64, &[]);
    (0..count).map(|_| rng.random()).collect()
}
