//! The operators that change a solution: seeding, mutation, crossover and local search.

mod local_search;
mod variation;

mod seeding;

pub use local_search::{LocalSearch, StopRule};
pub use seeding::{LocalTrials, seed_centres};
pub use variation::{Mate, crossover, mutate};
