//! Silhouette coefficients (Rousseeuw, 1987) for several partitions of the same rows. Each pairwise
//! distance is computed once and used for all partitions.

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::kernels::tile::{self, splat};
use crate::kernels::{Float, Lanes, SparseRows, range_chunks};
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// The distances from a tile to this many rows are stored at a time. They fit in the L1 cache.
const BATCH_ROWS: usize = 256;

pub enum SilhouetteRows<'a> {
    /// If values are missing, a squared distance is summed over the m columns that both rows have,
    /// and multiplied by d / m.
    Dense(Matrix<'a, f64>),
    Sparse(SparseRows<'a, f64>),
}

/// Several clusterings of the same n rows.
pub struct Partitions<'a> {
    pub rows: SilhouetteRows<'a>,
    /// A row of weight w counts as w identical rows.
    pub weights: &'a [f64],
    /// The cluster of every row in every partition, with shape (n_partitions, n).
    pub labels: Matrix<'a, u32>,
}

impl Partitions<'_> {
    /// Returns the silhouette coefficients of the rows whose indices are in `scored_rows`, with
    /// shape (scored_rows.len(), n_partitions).
    pub fn silhouettes(&self, scored_rows: &[usize], cancel: &Cancel) -> Result<Vec<f64>> {
        let (n, d, has_missing) = match &self.rows {
            SilhouetteRows::Dense(rows) => {
                let has_missing = rows.values().iter().any(|value| value.is_nan());
                (rows.n_rows(), rows.n_columns(), has_missing)
            }
            SilhouetteRows::Sparse(rows) => (rows.n_rows(), rows.n_columns(), false),
        };
        let lengths_match = self.weights.len() == n && self.labels.n_columns() == n;
        ensure!(
            lengths_match && scored_rows.iter().all(|&row| row < n),
            "Expected {n} weights, {n} labels per clustering, and scored row indices below {n}."
        );
        let sizes_of = |labels| self.cluster_sizes(labels);
        let sizes: Vec<_> = self.labels.rows().map(sizes_of).collect();
        let tile_scores = parallel::try_map(scored_rows.chunks(f64::LANES), cancel, |tile_rows| {
            let mut tile = vec![Lanes::default(); d];
            for (lane, &row) in tile_rows.iter().enumerate() {
                let store = |(column, value): (usize, f64)| tile[column][lane] = value;
                match &self.rows {
                    SilhouetteRows::Dense(rows) => {
                        rows.row(row).iter().copied().enumerate().for_each(store);
                    }
                    SilhouetteRows::Sparse(rows) => rows.row(row).for_each(store),
                }
            }
            let sums = with_simd!(simd => self.distance_sums(simd, &tile, &sizes, has_missing));
            let mut scores = Vec::new();
            for (lane, &row) in tile_rows.iter().enumerate() {
                for ((labels, sizes), sums) in self.labels.rows().zip(&sizes).zip(&sums) {
                    let (label, weight) = (labels[row] as usize, self.weights[row]);
                    let distance_sum = |cluster: usize| sums[cluster][lane];
                    scores.push(silhouette(label, weight, sizes, distance_sum));
                }
            }
            Ok(scores)
        })?;
        Ok(tile_scores.concat())
    }

    /// Returns the total weight of each cluster in the partition that has these `labels`.
    fn cluster_sizes(&self, labels: &[u32]) -> Vec<f64> {
        let mut sizes = vec![0.0; labels.iter().max().map_or(0, |&max| max as usize + 1)];
        for (&label, weight) in labels.iter().zip(self.weights) {
            sizes[label as usize] += weight;
        }
        sizes
    }

    /// Returns `sums[partition][cluster][lane]`: the weighted sum of the Euclidean distances from
    /// the row in that lane of `tile` to all rows of that cluster.
    #[inline(always)]
    fn distance_sums<S: Simd>(
        &self,
        simd: S,
        tile: &[Lanes<f64>],
        cluster_sizes: &[Vec<f64>],
        has_missing: bool,
    ) -> Vec<Vec<Lanes<f64>>> {
        let zeros = |sizes: &Vec<f64>| vec![Lanes::default(); sizes.len()];
        let mut sums: Vec<_> = cluster_sizes.iter().map(zeros).collect();
        let mut distances = vec![Lanes::<f64>::default(); BATCH_ROWS];
        let mut squared_norms = splat(simd, 0.0f64);
        for column in tile {
            squared_norms += column.load(simd) * column.load(simd);
        }
        for batch in range_chunks(0..self.weights.len(), BATCH_ROWS) {
            let weights = &self.weights[batch.clone()];
            match &self.rows {
                SilhouetteRows::Sparse(rows) => {
                    for (i, row) in batch.clone().enumerate() {
                        // ‖x - y‖² = ‖x‖² + Σ (y_j² - 2 x_j y_j), summed over the stored y_j.
                        let mut square = squared_norms;
                        for (column, value) in rows.row(row) {
                            square += tile[column].load(simd) * (-2.0 * value) + value * value;
                        }
                        let distance = square.max(splat(simd, 0.0f64)).sqrt();
                        distances[i].store::<S>(distance * weights[i]);
                    }
                }
                SilhouetteRows::Dense(rows) if has_missing => {
                    for (i, row) in rows.slice(batch.clone()).rows().enumerate() {
                        let (square, n_used) =
                            tile::nan_squared_distance::<S, f64>(simd, tile, row);
                        let rescaled = square * tile.len() as f64 / n_used.max(splat(simd, 1.0f64));
                        distances[i].store::<S>(rescaled.sqrt() * weights[i]);
                    }
                }
                SilhouetteRows::Dense(rows) => tile::for_each_centre::<S, f64, 1>(
                    simd,
                    tile,
                    rows.slice(batch.clone()),
                    #[inline(always)]
                    |i, [square]| distances[i].store::<S>(square.sqrt() * weights[i]),
                ),
            }
            for (sums, labels) in sums.iter_mut().zip(self.labels.rows()) {
                for (&label, distance) in labels[batch.clone()].iter().zip(&distances) {
                    let sum = &mut sums[label as usize];
                    sum.store::<S>(sum.load(simd) + distance.load(simd));
                }
            }
        }
        sums
    }
}

/// Returns one row's silhouette coefficient, (b - a) / max(a, b), or zero if that is undefined.
/// Here a is the row's mean distance to the rest of its cluster, `label`, and b is its lowest mean
/// distance to another cluster. `distance_sum(c)` is the sum of its distances to cluster c's rows.
fn silhouette(
    label: usize,
    weight: f64,
    sizes: &[f64],
    distance_sum: impl Fn(usize) -> f64,
) -> f64 {
    // A row of weight w counts as w identical rows, and only one of them is left out.
    let size_without_row = sizes[label] - weight.min(1.0);
    let a = distance_sum(label) / size_without_row;
    let b = (0..sizes.len())
        .filter(|&cluster| cluster != label && sizes[cluster] > 0.0)
        .map(|cluster| distance_sum(cluster) / sizes[cluster])
        .fold(f64::INFINITY, f64::min);
    let coefficient = (b - a) / b.max(a);
    if size_without_row > 1e-9 * sizes[label] && coefficient.is_finite() {
        coefficient
    } else {
        0.0
    }
}
