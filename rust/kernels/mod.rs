//! Distances and nearest centres, on SIMD chosen at run time.
//!
//! Dense distances are always sums of squared differences. The matrix-product form
//! `|x|^2 - 2 x.c + |c|^2` cancels on data far from the origin, and is used for sparse rows alone.

mod dense;
mod fitness;
mod float;
mod passes;
mod sparse;
mod statistics;
pub mod tile;

pub use dense::DenseDistances;
pub use fitness::population_inertia;
pub use float::{Float, Lanes};
pub use passes::{ClusterTotals, Distances, Scaling, assign, transform};
pub use sparse::{SparseDistances, SparseRows};
pub use statistics::{ColumnStatistics, column_statistics};

/// Runs the body, which gets a SIMD token, compiled for the best instructions of this CPU.
/// Whatever the body calls must be `#[inline(always)]`, or it falls back to the baseline.
#[macro_export]
macro_rules! with_simd {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $body)
    };
}

/// The weights of rows; `None` stands for all ones.
pub type Weights<'a> = Option<&'a [f64]>;

#[inline(always)]
pub fn weight_of(weights: Weights, row: usize) -> f64 {
    weights.map_or(1.0, |weights| weights[row])
}

pub fn check_weights(weights: Weights, n_rows: usize) -> crate::error::Result<()> {
    let n_weights = weights.map_or(n_rows, <[f64]>::len);
    crate::ensure!(
        n_weights == n_rows,
        "there are {n_weights} weights for {n_rows} rows"
    );
    Ok(())
}

/// `rows` cut into consecutive ranges of `length`; the last may be shorter.
pub fn pieces(
    rows: std::ops::Range<usize>,
    length: usize,
) -> impl Iterator<Item = std::ops::Range<usize>> {
    let end = rows.end;
    rows.step_by(length.max(1))
        .map(move |start| start..end.min(start + length.max(1)))
}
