//! The k-means inertia of every chromosome in a population, for the classic genetic algorithm.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::tile::{self, TILES_PER_PANEL, splat};
use super::{Float, Lanes, Weights, check_weights, range_chunks, weight_of};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// Rows are transposed in batches of about this size. A batch stays in the L1 cache while all
/// chromosomes are evaluated on it.
const BATCH_BYTES: usize = 16 << 10;
/// A task should have at least this many arithmetic operations, to outweigh its overhead.
const MIN_TASK_COST: usize = 1 << 18;
/// The work is split into about this many tasks at most: first by rows, then by chromosomes.
const MAX_TASKS: usize = 32;

/// Returns the inertia of each chromosome: Σ weight * (squared distance to the nearest centre).
///
/// `data` has shape (n, d). `population` has shape (n_chromosomes, k * d), with the k centres of
/// one chromosome in each row. The inertia is not finite if `data` contains NaN or infinity.
pub fn population_inertia<T: Float>(
    data: Matrix<T>,
    weights: Weights,
    population: Matrix<T>,
    cancel: &Cancel,
) -> Result<Vec<f64>> {
    let (n, d) = (data.n_rows(), data.n_columns());
    let (n_chromosomes, n_genes) = (population.n_rows(), population.n_columns());
    ensure!(
        n_genes.is_multiple_of(d),
        "A chromosome has {n_genes} genes, which is not a multiple of the {d} columns of the data."
    );
    check_weights(weights, n)?;
    let rows_in_cache = (BATCH_BYTES / (d * size_of::<T>())).clamp(1, 1024);
    let batch_rows = rows_in_cache.next_multiple_of(TILES_PER_PANEL * T::LANES);
    // The row ranges do not depend on the population, so neither does the rounding of an inertia.
    let task_rows = n.div_ceil(MAX_TASKS).max(1).next_multiple_of(batch_rows);
    // Every group of chromosomes transposes the rows again, so the groups should be few and large.
    let max_groups = MAX_TASKS / n.div_ceil(task_rows).max(1);
    let min_group_size = (MIN_TASK_COST / (task_rows.min(n).max(1) * n_genes)).max(1);
    let group_size = n_chromosomes.div_ceil(max_groups).max(min_group_size);
    let tasks: Vec<_> = range_chunks(0..n_chromosomes, group_size)
        .flat_map(|group| range_chunks(0..n, task_rows).map(move |rows| (group.clone(), rows)))
        .collect();
    let task_sums = parallel::try_map(&tasks, cancel, |(group, rows)| {
        let (group, rows) = (population.slice(group.clone()), rows.clone());
        with_simd!(simd => partial_inertia(simd, data, weights, rows, batch_rows, group, cancel))
    })?;
    let mut inertia = vec![0.0; n_chromosomes];
    for ((group, _), sums) in tasks.into_iter().zip(task_sums) {
        for (total, sum) in inertia[group].iter_mut().zip(sums) {
            *total += sum;
        }
    }
    Ok(inertia)
}

/// Returns the k-means inertia of each chromosome (k centres, flattened) over `rows` of `data`.
#[inline(always)]
fn partial_inertia<S: Simd, T: Float>(
    simd: S,
    data: Matrix<T>,
    weights: Weights,
    rows: Range<usize>,
    batch_rows: usize,
    chromosomes: Matrix<T>,
    cancel: &Cancel,
) -> Result<Vec<f64>> {
    let d = data.n_columns();
    let mut sums = vec![0.0; chromosomes.n_rows()];
    let mut tiles = vec![Lanes::<T>::default(); batch_rows / T::LANES * d];
    let mut tile_weights = vec![Lanes::<T>::default(); batch_rows / T::LANES];
    for batch in range_chunks(rows, batch_rows) {
        tile::transpose(simd, data, batch.clone(), &mut tiles);
        // The batch is padded to whole panels with rows of weight zero.
        let n_tiles = batch.len().div_ceil(T::LANES);
        let tile_weights = &mut tile_weights[..n_tiles.next_multiple_of(TILES_PER_PANEL)];
        tile_weights.fill(Lanes::default());
        for (rows, lanes) in range_chunks(batch, T::LANES).zip(&mut *tile_weights) {
            if weights.is_none() && rows.len() == T::LANES {
                *lanes = Lanes::filled(T::from_f64(1.0));
            } else {
                for (row, weight) in rows.zip(&mut **lanes) {
                    *weight = T::from_f64(weight_of(weights, row));
                }
            }
        }
        for (sum, genes) in sums.iter_mut().zip(chromosomes.rows()) {
            cancel.check()?;
            *sum += if !tile::has_512_bit_vectors(simd) {
                batch_inertia::<S, T, 1>(simd, &tiles, tile_weights, Matrix::new(genes, d)?)
            } else if d == 2 {
                // With a constant d, the column loop is unrolled and the tiles stay in registers.
                let centres = Matrix::new(genes, 2)?;
                batch_inertia::<S, T, TILES_PER_PANEL>(simd, &tiles, tile_weights, centres)
            } else {
                let centres = Matrix::new(genes, d)?;
                batch_inertia::<S, T, TILES_PER_PANEL>(simd, &tiles, tile_weights, centres)
            };
        }
    }
    Ok(sums)
}

/// Returns Σ weight * (squared distance to the nearest centre) over `tiles`, `TILES` at a time. A
/// tile holds one row per SIMD lane, as one vector per column, and has one vector in `weights`.
#[inline(always)]
fn batch_inertia<S: Simd, T: Float, const TILES: usize>(
    simd: S,
    tiles: &[Lanes<T>],
    weights: &[Lanes<T>],
    centres: Matrix<T>,
) -> f64 {
    let mut sums = [splat(simd, T::ZERO); TILES];
    for (panel, weights) in weights.as_chunks::<TILES>().0.iter().enumerate() {
        let mut min_distances = [splat(simd, T::INFINITY); TILES];
        tile::for_each_centre::<S, T, TILES>(
            simd,
            &tiles[panel * TILES * centres.n_columns()..],
            centres,
            #[inline(always)]
            |_, distances| {
                for (min_distance, distance) in min_distances.iter_mut().zip(distances) {
                    *min_distance = distance.min(*min_distance);
                }
            },
        );
        for ((sum, min_distance), weight) in sums.iter_mut().zip(min_distances).zip(weights) {
            *sum = min_distance.mul_add(weight.load(simd), *sum);
        }
    }
    let mut total = sums[0];
    for &sum in &sums[1..] {
        total += sum;
    }
    total.reduce_sum().to_f64()
}
