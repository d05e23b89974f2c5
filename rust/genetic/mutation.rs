//! Mutation operators, which make random changes to single genes.

use std::sync::OnceLock;

use rand::RngExt;

use super::bounds::GeneBounds;
use super::tasks::{checked_parent_shape, for_each_chunk};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::Cancel;

/// Nopiah et al.'s mutation (Eq. 3). Fills `offspring` with copies of random parents, each with one
/// random gene changed from `v` to `v ± (a + b) v`, where `a` and `b` are uniform in [0, 1).
///
/// Eq. 3 cannot change a gene that is zero. Such a gene moves by `a + b` times its largest absolute
/// value among the parents, or by `a + b` if it is zero in all parents.
pub fn proportional(
    parents: Matrix<'_, f64>,
    offspring: &mut [f64],
    seed: u64,
    cancel: &Cancel,
) -> Result<()> {
    let (n_parents, n_genes) = checked_parent_shape(parents, offspring)?;
    let magnitudes = OnceLock::new();
    for_each_chunk(offspring, n_genes, seed, cancel, |child, rng| {
        child.copy_from_slice(parents.row(rng.random_range(0..n_parents)));
        let gene = rng.random_range(0..n_genes);
        let value = child[gene];
        let scale = if value == 0.0 {
            magnitudes.get_or_init(|| gene_magnitudes(parents))[gene]
        } else {
            value
        };
        let step = (rng.random::<f64>() + rng.random::<f64>()) * scale;
        let mutated = value + if rng.random() { step } else { -step };
        // Clip an overflow, but pass on a parent's NaN or infinity so that the caller can report it.
        child[gene] = if scale.is_finite() {
            mutated.clamp(f64::MIN, f64::MAX)
        } else {
            scale
        };
    })
}

/// The largest absolute value of each gene among the parents, or 1 for a gene that is always zero.
fn gene_magnitudes(parents: Matrix<'_, f64>) -> Vec<f64> {
    let mut largest = vec![0.0; parents.n_columns()];
    for chromosome in parents.rows() {
        for (largest, value) in largest.iter_mut().zip(chromosome) {
            *largest = value.abs().max(*largest);
        }
    }
    let one_if_zero = |magnitude| if magnitude > 0.0 { magnitude } else { 1.0 };
    largest.into_iter().map(one_if_zero).collect()
}

/// Applies Deb's bounded polynomial mutation in place. Each gene changes with probability `rate`.
/// A larger `eta` gives smaller steps.
///
/// A gene moves towards one of its bounds, chosen at random. If d is the distance to that bound, the
/// step is 1 - (u + (1 - u)(1 - d)^(η+1))^(1/(η+1)). Both are fractions of `high - low`.
pub fn polynomial(
    population: &mut [f64],
    bounds: GeneBounds<'_>,
    rate: f64,
    eta: f64,
    seed: u64,
    cancel: &Cancel,
) -> Result<()> {
    bounds.check_contains(population)?;
    for_each_chunk(population, bounds.n_genes(), seed, cancel, |genes, rng| {
        for (value, (low, high)) in genes.iter_mut().zip(bounds.intervals()) {
            if rng.random::<f64>() >= rate || low == high {
                continue;
            }
            let width = high - low;
            let u = rng.random::<f64>();
            let bound = if rng.random() { low } else { high };
            let to_bound = bound - *value;
            let tail = (1.0 - to_bound.abs() / width).powf(eta + 1.0);
            let step = 1.0 - (u + (1.0 - u) * tail).powf(1.0 / (eta + 1.0));
            *value = (*value + (step * width).copysign(to_bound)).clamp(low, high);
        }
    })
}
