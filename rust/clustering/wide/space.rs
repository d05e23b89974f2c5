//! What the search needs of its rows: products with the clusters' sums, and with one direction.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use crate::kernels::Lanes;

/// The centres on a row's list, its own included.
pub const LISTED: usize = 8;

/// A row joins a cluster, or with a negative weight leaves it.
#[derive(Clone, Copy)]
pub struct Change {
    pub cluster: u32,
    pub row: u32,
    pub weight: f32,
}

/// Scaled rows. Every method that takes a SIMD token is `#[inline(always)]`.
pub trait Space: Send + Sync + 'static {
    /// Each cluster's weighted sum of rows.
    type Sums: Send + Sync;
    /// Those sums as a product with all of them reads them.
    type Packed: Send + Sync;

    /// The rows' squared lengths.
    fn squares(&self) -> &[f32];
    /// The [`Lanes`] in a direction.
    fn n_lanes(&self) -> usize;
    /// Roughly the processor cycles for one row: against its list, and against sixteen of all sums.
    fn costs(&self) -> (usize, usize);

    /// Adds empty sums up to `k`.
    fn resize(&self, sums: Option<Self::Sums>, k: usize) -> Self::Sums;
    /// Makes `changes`, which are sorted by cluster, and keeps the sums' squared lengths true.
    fn apply(&self, sums: &mut Self::Sums, changes: &[Change], squares: &mut [f64]);
    /// A cluster's mean in the user's units.
    fn mean(&self, sums: &Self::Sums, cluster: usize, weight: f64, output: &mut [f64]);
    /// Makes a cluster's sum this point in the user's units. Returns its squared length.
    fn place(&self, sums: &mut Self::Sums, cluster: usize, point: &[f64]) -> f64;

    fn pack(&self, sums: &Self::Sums) -> Self::Packed;
    fn listed<S: Simd>(
        &self,
        simd: S,
        sums: &Self::Sums,
        row: u32,
        list: &[u32; LISTED],
    ) -> [f32; LISTED];
    /// Calls `visit(place in rows, sixteen clusters' number, products)`.
    fn with_all<S: Simd>(
        &self,
        simd: S,
        sums: &Self::Sums,
        packed: &Self::Packed,
        rows: &[u32],
        visit: impl FnMut(usize, usize, f32x16<S>),
    );
    /// A hint that this row is wanted soon.
    fn prefetch(&self, _row: u32) {}

    fn add_to<S: Simd>(&self, simd: S, row: u32, times: f32, direction: &mut [Lanes<f32>]);
    fn along<S: Simd>(&self, simd: S, row: u32, direction: &[Lanes<f32>]) -> f32;
    /// Zeroes a direction to which only `rows` were added.
    fn clear(&self, rows: &[u32], direction: &mut [Lanes<f32>]);
}
