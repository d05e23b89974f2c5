//! The silhouette (Rousseeuw, 1987) of several partitions of the same rows, in one pass over pairs.

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::kernels::tile::{self, splat};
use crate::kernels::{Float, Lanes, SparseRows, pieces};
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// Rows whose distances to one tile are held at a time, so that they stay in the first cache.
const BATCH: usize = 256;

pub enum Points<'a> {
    /// With gaps, a distance is scaled up from the columns that both rows have.
    Dense(Matrix<'a, f64>),
    /// With the number of columns.
    Sparse(SparseRows<'a, f64>, usize),
}

/// Rows, each of which has a cluster in every partition.
pub struct Partitions<'a> {
    pub rows: Points<'a>,
    /// A row counts as this many copies of it.
    pub weights: &'a [f64],
    /// A row for each partition, and a column for each of `rows`.
    pub labels: Matrix<'a, u32>,
}

/// For each of the rows in `scored`, its silhouette in every partition.
pub fn silhouettes(of: &Partitions, scored: &[usize], cancel: &Cancel) -> Result<Vec<f64>> {
    let (n, d, has_gaps) = match &of.rows {
        Points::Dense(rows) => (
            rows.n_rows(),
            rows.n_columns(),
            rows.values().iter().any(|value| value.is_nan()),
        ),
        Points::Sparse(rows, d) => (rows.n_rows(), *d, false),
    };
    let fits = of.weights.len() == n && of.labels.n_columns() == n;
    ensure!(
        fits && scored.iter().all(|&row| row < n),
        "the weights and labels do not match the rows"
    );
    let sizes: Vec<Vec<f64>> = of.labels.rows().map(|each| of.sizes(each)).collect();
    let parts = parallel::try_map(scored.chunks(f64::LANES), cancel, |scored| {
        let mut tile = vec![Lanes::default(); d];
        for (lane, &row) in scored.iter().enumerate() {
            let set = |(column, value): (usize, f64)| tile[column][lane] = value;
            match &of.rows {
                Points::Dense(rows) => rows.row(row).iter().copied().enumerate().for_each(set),
                Points::Sparse(rows, _) => rows.row(row).for_each(set),
            }
        }
        let sums = with_simd!(simd => of.distance_sums(simd, &tile, &sizes, has_gaps));
        let mut scores = Vec::new();
        for (lane, &row) in scored.iter().enumerate() {
            for ((labels, sizes), sums) in of.labels.rows().zip(&sizes).zip(&sums) {
                let sums = |cluster: usize| sums[cluster][lane];
                scores.push(score(labels[row] as usize, of.weights[row], sizes, sums));
            }
        }
        Ok(scores)
    })?;
    Ok(parts.concat())
}

impl Partitions<'_> {
    fn sizes(&self, labels: &[u32]) -> Vec<f64> {
        let mut sizes = vec![0.0; labels.iter().max().map_or(0, |&last| last as usize + 1)];
        for (&label, weight) in labels.iter().zip(self.weights) {
            sizes[label as usize] += weight;
        }
        sizes
    }

    /// By partition and cluster, the summed distances from each row of `tile` to the members.
    #[inline(always)]
    fn distance_sums<S: Simd>(
        &self,
        simd: S,
        tile: &[Lanes<f64>],
        sizes: &[Vec<f64>],
        has_gaps: bool,
    ) -> Vec<Vec<Lanes<f64>>> {
        let empty = |sizes: &Vec<f64>| vec![Lanes::default(); sizes.len()];
        let mut sums: Vec<_> = sizes.iter().map(empty).collect();
        let mut distances = vec![Lanes::<f64>::default(); BATCH];
        let mut lengths = splat(simd, 0.0f64);
        for lanes in tile {
            lengths += lanes.load(simd) * lanes.load(simd);
        }
        for batch in pieces(0..self.weights.len(), BATCH) {
            let weights = &self.weights[batch.clone()];
            match &self.rows {
                Points::Sparse(rows, _) => {
                    for (at, other) in batch.clone().enumerate() {
                        let mut square = lengths;
                        for (column, value) in rows.row(other) {
                            square += tile[column].load(simd) * (-2.0 * value) + value * value;
                        }
                        distances[at]
                            .store::<S>(square.max(splat(simd, 0.0f64)).sqrt() * weights[at]);
                    }
                }
                Points::Dense(rows) if has_gaps => {
                    for (at, other) in rows.slice(batch.clone()).rows().enumerate() {
                        let (square, count) = tile::observed_distance::<S, f64>(simd, tile, other);
                        let whole = square * tile.len() as f64 / count.max(splat(simd, 1.0f64));
                        distances[at].store::<S>(whole.sqrt() * weights[at]);
                    }
                }
                Points::Dense(rows) => tile::for_each_centre::<S, f64, 1>(
                    simd,
                    tile,
                    rows.slice(batch.clone()),
                    #[inline(always)]
                    |at, [square]| distances[at].store::<S>(square.sqrt() * weights[at]),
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

/// A row is not its own neighbour, and one that is alone scores zero.
fn score(own: usize, weight: f64, sizes: &[f64], sums: impl Fn(usize) -> f64) -> f64 {
    let neighbours = sizes[own] - weight.min(1.0);
    let others = (0..sizes.len()).filter(|&cluster| cluster != own && sizes[cluster] > 0.0);
    let far = others.fold(f64::INFINITY, |least, cluster| {
        least.min(sums(cluster) / sizes[cluster])
    });
    let near = sums(own) / neighbours;
    let score = (far - near) / far.max(near);
    if neighbours > 1e-9 * sizes[own] && score.is_finite() {
        score
    } else {
        0.0
    }
}
