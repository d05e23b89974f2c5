//! Random changes to single genes.

use std::sync::OnceLock;

use rand::RngExt;

use super::bounds::Bounds;
use super::tasks::{breeding_shape, for_each_group};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::Cancel;

/// Nopiah et al.'s mutation (Eq. 3). Fills `offspring` with copies of random parents, each with one
/// random gene changed from `v` to `v ± (a + b) v`, for uniform `a` and `b`.
///
/// Eq. 3 cannot move a zero, so there the step is `a + b` times that gene's largest magnitude among
/// the parents, or times 1 if they all hold zero.
pub fn proportional(
    parents: Matrix<'_, f64>,
    offspring: &mut [f64],
    seed: u64,
    cancel: &Cancel,
) -> Result<()> {
    let (n_parents, n_genes) = breeding_shape(parents, offspring)?;
    let magnitudes = OnceLock::new();
    for_each_group(offspring, n_genes, seed, cancel, |child, rng| {
        child.copy_from_slice(parents.row(rng.random_range(0..n_parents)));
        let gene = rng.random_range(0..n_genes);
        let value = child[gene];
        let unit = if value == 0.0 {
            magnitudes.get_or_init(|| gene_magnitudes(parents))[gene]
        } else {
            value
        };
        let step = (rng.random::<f64>() + rng.random::<f64>()) * unit;
        let moved = value + if rng.random() { step } else { -step };
        // An overflow is held back, but a parent's infinity is left for the caller to find.
        child[gene] = if unit.is_finite() {
            moved.clamp(f64::MIN, f64::MAX)
        } else {
            unit
        };
    })
}

fn gene_magnitudes(parents: Matrix<'_, f64>) -> Vec<f64> {
    let mut largest = vec![0.0; parents.n_columns()];
    for chromosome in parents.rows() {
        for (largest, value) in largest.iter_mut().zip(chromosome) {
            *largest = value.abs().max(*largest);
        }
    }
    let or_one = |magnitude| if magnitude > 0.0 { magnitude } else { 1.0 };
    largest.into_iter().map(or_one).collect()
}

/// Deb's polynomial mutation, in its bounded form and in place. Each gene changes with probability
/// `rate`; a larger `eta` makes smaller steps.
pub fn polynomial(
    population: &mut [f64],
    bounds: Bounds<'_>,
    rate: f64,
    eta: f64,
    seed: u64,
    cancel: &Cancel,
) -> Result<()> {
    bounds.check_contains(population)?;
    for_each_group(population, bounds.n_genes(), seed, cancel, |genes, rng| {
        for (value, (low, high)) in genes.iter_mut().zip(bounds.intervals()) {
            if rng.random::<f64>() >= rate || low == high {
                continue;
            }
            let (width, u) = (high - low, rng.random::<f64>());
            let bound = if rng.random() { low } else { high };
            let room = bound - *value;
            let cut_off = (1.0 - room.abs() / width).powf(eta + 1.0);
            let step = 1.0 - (u + (1.0 - u) * cut_off).powf(1.0 / (eta + 1.0));
            *value = (*value + (step * width).copysign(room)).clamp(low, high);
        }
    })
}
