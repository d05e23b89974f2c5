//! Distances and nearest centres, on SIMD chosen at run time.
//!
//! Dense distances are always sums of squared differences. The matrix-product form
//! `|x|^2 - 2 x.c + |c|^2` cancels on data far from the origin, so it only rules centres out.

#[cfg(test)]
mod tests;

mod dense;
mod fitness;
mod sparse;

mod passes;
mod screen;
mod statistics;

pub mod convert;
pub mod narrow;

pub mod tile;

mod float;
mod rows;

pub use dense::DenseDistances;
pub use fitness::population_inertia;
pub use float::{Float, Lanes};
pub use passes::{ClusterTotals, Distances, Means, NO_CLUSTER, Scaling, assign, label, transform};
pub use rows::{Weights, check_weights, pieces, weight_of};
pub use sparse::{SparseDistances, SparseRows};
pub use statistics::{ColumnStatistics, column_statistics};

/// Runs the body, which gets a SIMD token, compiled for the best instructions of this CPU.
/// Whatever the body calls must be `#[inline(always)]`, or it falls back to the baseline.
///
/// Unlike the library's `dispatch!`, this leaves each body in its own module's unit of
/// compilation and skips the SSE4.2 level, which keeps rebuilds short.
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
