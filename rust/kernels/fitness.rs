//! The k-means error of every chromosome in a population.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::tile::{self, PANEL, splat};
use super::{Float, Lanes, Weights, check_weights, pieces, weight_of};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// Rows are transposed in slabs of about this size, which stay in the first-level cache while
/// every chromosome visits them.
const SLAB_BYTES: usize = 16 << 10;
const TASK_STEPS: usize = 1 << 18;
const MAX_ROW_TASKS: usize = 32;

/// The weighted sum of squared distances to the nearest centre, for each chromosome.
/// A row of `population` is one chromosome: its centres end to end.
///
/// The sum is NaN or infinite when `data` holds a NaN or an infinity.
pub fn population_inertia<T: Float>(
    data: Matrix<T>,
    weights: Weights,
    population: Matrix<T>,
    cancel: &Cancel,
) -> Result<Vec<f64>> {
    let (n, d, genes) = (data.n_rows(), data.n_columns(), population.n_columns());
    ensure!(
        genes.is_multiple_of(d),
        "{genes} genes are not whole centres of {d} columns"
    );
    check_weights(weights, n)?;
    let panel_rows = PANEL * T::LANES;
    let slab_rows = (SLAB_BYTES / (d * size_of::<T>()))
        .clamp(1, 1024)
        .next_multiple_of(panel_rows);
    // The row ranges do not depend on the population, so neither does a chromosome's sum.
    let task_rows = n.div_ceil(MAX_ROW_TASKS).max(1).next_multiple_of(slab_rows);
    let enough = (TASK_STEPS / (task_rows.min(n).max(1) * genes)).max(1);
    let few_transposes = population
        .n_rows()
        .div_ceil(MAX_ROW_TASKS / n.div_ceil(task_rows).max(1));
    let tasks: Vec<_> = pieces(0..population.n_rows(), enough.max(few_transposes))
        .flat_map(|members| pieces(0..n, task_rows).map(move |rows| (members.clone(), rows)))
        .collect();
    let parts = parallel::try_map(&tasks, cancel, |(members, rows)| {
        let task = Task {
            data,
            weights,
            members: population.slice(members.clone()),
            slab_rows,
        };
        with_simd!(simd => task.sums(simd, rows.clone(), cancel))
    })?;
    let mut inertia = vec![0.0; population.n_rows()];
    for ((members, _), part) in tasks.into_iter().zip(parts) {
        inertia[members]
            .iter_mut()
            .zip(part)
            .for_each(|(total, sum)| *total += sum);
    }
    Ok(inertia)
}

struct Task<'a, T> {
    data: Matrix<'a, T>,
    weights: Weights<'a>,
    members: Matrix<'a, T>,
    slab_rows: usize,
}

impl<T: Float> Task<'_, T> {
    #[inline(always)]
    fn sums<S: Simd>(&self, simd: S, rows: Range<usize>, cancel: &Cancel) -> Result<Vec<f64>> {
        let d = self.data.n_columns();
        let mut sums = vec![0.0; self.members.n_rows()];
        let mut tiles = vec![Lanes::<T>::default(); self.slab_rows / T::LANES * d];
        let mut shares = vec![Lanes::<T>::default(); self.slab_rows / T::LANES];
        for slab in pieces(rows, self.slab_rows) {
            tile::transpose(simd, self.data, slab.clone(), &mut tiles);
            let shares = &mut shares[..slab.len().div_ceil(T::LANES).next_multiple_of(PANEL)];
            shares.fill(Lanes::default());
            for (rows, shares) in pieces(slab, T::LANES).zip(&mut *shares) {
                match self.weights {
                    None if rows.len() == T::LANES => *shares = Lanes::filled(T::from_f64(1.0)),
                    weights => rows
                        .zip(&mut **shares)
                        .for_each(|(row, share)| *share = T::from_f64(weight_of(weights, row))),
                }
            }
            for (sum, chromosome) in sums.iter_mut().zip(self.members.rows()) {
                cancel.check()?;
                // With the width known, the loop over columns unrolls and the tiles stay in registers.
                *sum += match (tile::has_wide_registers(simd), d) {
                    (true, 2) => slab_inertia::<S, T, PANEL>(
                        simd,
                        &tiles,
                        shares,
                        Matrix::new(chromosome, 2)?,
                    ),
                    (true, _) => slab_inertia::<S, T, PANEL>(
                        simd,
                        &tiles,
                        shares,
                        Matrix::new(chromosome, d)?,
                    ),
                    (false, _) => {
                        slab_inertia::<S, T, 1>(simd, &tiles, shares, Matrix::new(chromosome, d)?)
                    }
                };
            }
        }
        Ok(sums)
    }
}

#[inline(always)]
fn slab_inertia<S: Simd, T: Float, const TILES: usize>(
    simd: S,
    tiles: &[Lanes<T>],
    weights: &[Lanes<T>],
    centres: Matrix<T>,
) -> f64 {
    let mut totals = [splat(simd, T::ZERO); TILES];
    for (panel, weights) in weights.as_chunks::<TILES>().0.iter().enumerate() {
        let mut nearest = [splat(simd, T::INFINITY); TILES];
        tile::for_each_centre::<S, T, TILES>(
            simd,
            &tiles[panel * TILES * centres.n_columns()..],
            centres,
            #[inline(always)]
            |_, distances| {
                for (nearest, distance) in nearest.iter_mut().zip(distances) {
                    *nearest = distance.min(*nearest);
                }
            },
        );
        for ((total, nearest), weight) in totals.iter_mut().zip(nearest).zip(weights) {
            *total = nearest.mul_add(weight.load(simd), *total);
        }
    }
    let mut total = totals[0];
    for &other in &totals[1..] {
        total += other;
    }
    total.reduce_sum().to_f64()
}
