//! Helpers for the tests of all modules.

use proptest::test_runner::{Config, RngSeed};

/// Returns a proptest configuration with a fixed seed, so that failures are reproducible.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
