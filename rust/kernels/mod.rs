//! Distances, nearest centres and column statistics, with SIMD instructions chosen at run time.
//!
//! Shapes are written with n rows, d columns and k centres. [`tile`] explains the SIMD layout.
//!
//! Dense distances are always computed as Σ (x_j - c_j)². The faster form ‖x‖² - 2 x·c + ‖c‖²
//! suffers from cancellation far from the origin, so it is used only to rule centres out.

#[cfg(test)]
mod tests;

mod dense;
mod inertia;
mod sparse;

mod passes;
mod screen;
mod statistics;

pub mod convert;
pub mod quantized;

pub mod tile;

mod float;
mod rows;

pub use dense::DenseDistances;
pub use float::{Float, Lanes};
pub use inertia::population_inertia;
pub use passes::{
    ClusterTotals, ColumnScaling, DistanceSource, MeanUpdate, NO_CLUSTER, assign, label, transform,
};
pub use rows::{Weights, check_weights, range_chunks, weight_of};
pub use sparse::{SparseDistances, SparseRows};
pub use statistics::{ColumnStatistics, column_statistics};

/// `with_simd!(simd => body)` runs `body` with the widest SIMD instructions that this CPU has.
/// Functions that `body` calls must be `#[inline(always)]`, or they get baseline instructions.
///
/// Unlike `fearless_simd::dispatch!`, this macro keeps each body in the codegen unit of its own
/// module and skips the SSE4.2 level. Both make rebuilds faster.
#[macro_export]
macro_rules! with_simd {
    ($simd:pat => $body:expr) => {{
        #[fearless_simd_macros::simd]
        fn enter<S: fearless_simd::Simd, R>(simd: S, body: impl FnOnce(S) -> R) -> R {
            body(simd)
        }
        let level = fearless_simd::Level::new();
        #[cfg(target_arch = "x86_64")]
        let result = match (level.as_avx512(), level.as_avx2(), level.as_sse2()) {
            #[cfg(not(disable_dispatch_avx512))]
            (Some(token), ..) => enter(token, #[inline(always)] |$simd| $body),
            #[cfg(not(disable_dispatch_avx2))]
            (_, Some(token), _) => enter(token, #[inline(always)] |$simd| $body),
            (.., token) => enter(token.expect("x86-64 has SSE2"), #[inline(always)] |$simd| $body),
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!(level, token => enter(token, #[inline(always)] |$simd| $body));
        result
    }};
}
