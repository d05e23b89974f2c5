//! The adaptive search for expensive objectives. Everything here works in the unit box.
//!
//! [`engine`] alternates two searches over one [`archive`] of true evaluations: [`local`] takes
//! trust-region steps, and [`population`] evolves a distribution. Both learn a [`frame`] and fit a
//! [`surrogate`] in it.

#[macro_export]
macro_rules! knob {
    ($name:literal, $default:expr) => {{
        static VALUE: std::sync::OnceLock<f64> = std::sync::OnceLock::new();
        *VALUE.get_or_init(|| {
            std::env::var(concat!("K_", $name)).map_or($default, |v| v.parse().unwrap())
        })
    }};
}

pub mod archive;
pub mod cholesky;
pub mod dense;
pub mod eigen;
pub mod engine;
pub mod frame;
pub mod grid;
pub mod inspect;
pub mod kernel;
pub mod limits;
pub mod local;
pub mod opening;
pub mod population;
pub mod problem;
pub mod region;
pub mod stop;
pub mod strategy;
pub mod surrogate;
pub mod survey;
pub mod warp;
