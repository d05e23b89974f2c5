//! Crossover operators, which make two children from two parents.

use rand::RngExt;

use super::bounds::GeneBounds;
use super::tasks::{checked_parent_shape, for_each_chunk};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::Cancel;

/// Nopiah et al.'s two-point crossover. Fills `offspring` with pairs of children. For each pair, two
/// different random parents swap the genes between two random points, both inclusive.
///
/// If the number of children is odd, the last pair has one child. A single parent is only copied.
pub fn two_point(
    parents: Matrix<'_, f64>,
    offspring: &mut [f64],
    seed: u64,
    cancel: &Cancel,
) -> Result<()> {
    let (n_parents, n_genes) = checked_parent_shape(parents, offspring)?;
    for_each_chunk(offspring, 2 * n_genes, seed, cancel, |siblings, rng| {
        let mother = rng.random_range(0..n_parents);
        let father = (mother + rng.random_range(1..n_parents.max(2))) % n_parents;
        let points = [rng.random_range(0..n_genes), rng.random_range(0..n_genes)];
        let swapped = points[0].min(points[1])..points[0].max(points[1]) + 1;
        let roles = [(mother, father), (father, mother)];
        for (child, (base, donor)) in siblings.chunks_exact_mut(n_genes).zip(roles) {
            child.copy_from_slice(parents.row(base));
            child[swapped.clone()].copy_from_slice(&parents.row(donor)[swapped.clone()]);
        }
    })
}

/// Applies Deb and Agrawal's bounded simulated binary crossover (SBX) in place. Rows 0 and 1 are a
/// pair, then 2 and 3, and so on. A pair is crossed with probability `rate`, and then each of its
/// genes with probability 1/2. A larger `eta` keeps the children closer to their parents.
pub fn simulated_binary(
    population: &mut [f64],
    bounds: GeneBounds<'_>,
    rate: f64,
    eta: f64,
    seed: u64,
    cancel: &Cancel,
) -> Result<()> {
    bounds.check_contains(population)?;
    let n_genes = bounds.n_genes();
    for_each_chunk(population, 2 * n_genes, seed, cancel, |pair, rng| {
        if rng.random::<f64>() >= rate {
            return;
        }
        let (first, second) = pair.split_at_mut(n_genes);
        for ((a, b), (low, high)) in first.iter_mut().zip(second).zip(bounds.intervals()) {
            // Always cross a chromosome's only gene, or half of the pairs would not change.
            if *a == *b || (n_genes > 1 && rng.random()) {
                continue;
            }
            let (lower, upper) = (a.min(*b), a.max(*b));
            let distance = upper - lower;
            let middle = lower + 0.5 * distance;
            let u = rng.random();
            let below = middle - 0.5 * distance * spread_factor((lower - low) / distance, eta, u);
            let above = middle + 0.5 * distance * spread_factor((high - upper) / distance, eta, u);
            *a = below.clamp(low, high);
            *b = above.clamp(low, high);
            if rng.random() {
                std::mem::swap(a, b);
            }
        }
    })
}

/// The `u` quantile of SBX's spread factor, β = |child₁ - child₂| / |parent₁ - parent₂|.
///
/// The distribution is truncated at β = 1 + 2 `margin`, where a child would cross its bound.
/// `margin` is the distance from the bound to the nearer parent, over |parent₁ - parent₂|.
fn spread_factor(margin: f64, eta: f64, u: f64) -> f64 {
    let alpha = 2.0 - (1.0 + 2.0 * margin).powf(-(eta + 1.0));
    let v = u * alpha;
    let base = if v <= 1.0 { v } else { 1.0 / (2.0 - v) };
    base.powf(1.0 / (eta + 1.0))
}
