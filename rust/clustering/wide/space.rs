//! The operations on rows that the search needs, which dense and sparse storage both provide.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*};

use crate::kernels::Lanes;

/// The length of a row's candidate list: its current cluster and those that it may move to.
pub const N_CANDIDATES: usize = 8;

/// Adds `weight * row` to the sum of a cluster. A negative weight removes the row from it.
#[derive(Clone, Copy)]
pub struct SumUpdate {
    pub cluster: u32,
    pub row: u32,
    pub weight: f32,
}

/// Returns the updates that belong to `clusters`. `updates` must be sorted by cluster.
pub fn updates_for(updates: &[SumUpdate], clusters: Range<usize>) -> &[SumUpdate] {
    let start_of = |cluster| updates.partition_point(|update| (update.cluster as usize) < cluster);
    &updates[start_of(clusters.start)..start_of(clusters.end)]
}

/// Storage for the scaled rows. Every method that takes a SIMD token must be `#[inline(always)]`.
/// A direction is a dense `f32` vector with one value for each stored column.
pub trait Space: Send + Sync + 'static {
    /// The weighted sum of the rows of each cluster.
    type Sums: Default + Send + Sync;
    /// The sums in the layout that [`Self::dot_all`] reads, in panels of 16 clusters.
    type PackedSums: Send + Sync;

    fn squared_norms(&self) -> &[f32];
    /// Returns the number of [`Lanes`] in a direction.
    fn direction_len(&self) -> usize;
    /// Estimates the CPU cycles to multiply one row by the sums of its candidate clusters.
    fn work_per_row(&self) -> usize;
    /// Estimates the CPU cycles to multiply one row by a panel of 16 sums.
    fn work_per_panel(&self) -> usize;

    /// Appends zero sums until there are `k`.
    fn grow_sums(&self, sums: &mut Self::Sums, k: usize);
    /// Applies `updates`, sorted by cluster, to the sums and to their squared norms.
    fn update_sums(&self, sums: &mut Self::Sums, updates: &[SumUpdate], squared_norms: &mut [f64]);
    /// Writes the mean of a cluster of total `weight` to the zeroed `output`, in original units.
    fn write_mean(&self, sums: &Self::Sums, cluster: usize, weight: f64, output: &mut [f64]);
    /// Scales `centre` and stores it as the sum of a cluster. Returns the squared norm of that sum.
    fn set_sum(&self, sums: &mut Self::Sums, cluster: usize, centre: &[f64]) -> f64;

    fn pack_sums(&self, sums: &Self::Sums) -> Self::PackedSums;
    /// Returns the dot products of a row with the sums of its candidate clusters.
    fn dot_candidates<S: Simd>(
        &self,
        simd: S,
        sums: &Self::Sums,
        row: u32,
        candidates: &[u32; N_CANDIDATES],
    ) -> [f32; N_CANDIDATES];
    /// Calls `visit(index in rows, panel, 16 dot products)` for each row and each panel of sums.
    fn dot_all<S: Simd>(
        &self,
        simd: S,
        sums: &Self::Sums,
        packed: &Self::PackedSums,
        rows: &[u32],
        visit: impl FnMut(usize, usize, f32x16<S>),
    );
    /// Asks the CPU to load a row into its cache.
    fn prefetch(&self, _row: u32) {}

    /// Computes `direction += scale * row`.
    fn add_row<S: Simd>(&self, simd: S, row: u32, scale: f32, direction: &mut [Lanes<f32>]);
    fn dot_direction<S: Simd>(&self, simd: S, row: u32, direction: &[Lanes<f32>]) -> f32;
    /// Resets a direction to zero. Only `rows` may have been added to it.
    fn clear_direction(&self, rows: &[u32], direction: &mut [Lanes<f32>]);
}
