//! What the tests of every module share.

use proptest::test_runner::{Config, RngSeed};

/// The same `cases` on every run, so that a failure repeats and no file has to record it.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
