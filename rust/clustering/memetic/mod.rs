//! The default search: a genetic algorithm in which local search improves every child.
//!
//! A child starts as its parent and pays only for the part of the data that its change reaches.

mod descent;
mod distinct;
mod points;
mod population;
mod reassign;
mod seeding;
mod solution;
mod variation;

pub use population::{Search, Settings, start};

pub fn tune(slot: usize, default: f64) -> f64 {
    static T: std::sync::LazyLock<Vec<Option<f64>>> = std::sync::LazyLock::new(|| {
        (0..40)
            .map(|i| {
                std::env::var(format!("T{i}"))
                    .ok()
                    .map(|v| v.parse().unwrap())
            })
            .collect()
    });
    T[slot].unwrap_or(default)
}
