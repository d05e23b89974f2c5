//! Selection and reproduction for the genetic clustering algorithm of Nopiah et al. A chromosome is
//! the concatenation of k centres. Python runs the main loop and sets the population sizes.

use crate::ensure;
use crate::error::Result;
use crate::genetic::{crossover, mutation, selection};
use crate::matrix::Matrix;
use crate::parallel::Cancel;
use crate::random::mix;

#[derive(Debug)]
pub struct Survivors {
    /// The selected chromosomes, with shape (n_survivors, n_genes). The first is the fittest.
    pub genes: Vec<f64>,
    pub best_inertia: f64,
}

/// Selects chromosomes by modified roulette-wheel selection, with fitness = 1 / inertia. If more
/// than `max_survivors` are selected, only the fittest of them are kept.
pub fn survive(
    population: Matrix<'_, f64>,
    inertia: &[f64],
    max_survivors: usize,
    seed: u64,
) -> Result<Survivors> {
    ensure!(
        population.n_rows().min(max_survivors) > 0,
        "The population size and the maximum number of survivors must both be at least 1."
    );
    ensure!(
        inertia.len() == population.n_rows(),
        "inertia must have one value for each chromosome (row of population)."
    );
    // Overflow can make an inertia NaN. `min` replaces NaN with infinity, the worst value.
    let inertia: Vec<f64> = inertia.iter().map(|sum| sum.min(f64::INFINITY)).collect();
    let fitness: Vec<f64> = inertia.iter().map(|sum| sum.recip()).collect();
    let mut selected = selection::modified_roulette(&fitness, seed)?;

    let by_inertia = |a: &usize, b: &usize| inertia[*a].total_cmp(&inertia[*b]).then(a.cmp(b));
    if selected.len() > max_survivors {
        // `select_nth_unstable` would be faster, but its output order may change between Rust
        // versions, which would change the result for a given seed.
        selected.sort_unstable_by(by_inertia);
        selected.truncate(max_survivors);
    } else {
        let fittest = (0..selected.len()).min_by(|&a, &b| by_inertia(&selected[a], &selected[b]));
        selected.swap(0, fittest.unwrap_or(0)); // The fittest survivor must come first.
    }
    let mut genes = Vec::with_capacity(selected.len() * population.n_columns());
    for &index in &selected {
        genes.extend_from_slice(population.row(index));
    }
    Ok(Survivors {
        genes,
        best_inertia: inertia[selected[0]],
    })
}

/// Writes the next generation to `next`: first the survivors, then `n_children` children from
/// two-point crossover. The remaining rows are filled with mutated survivors and children.
pub fn breed(
    survivors: Matrix<'_, f64>,
    n_children: usize,
    next: &mut [f64],
    seed: u64,
    cancel: &Cancel,
) -> Result<()> {
    let n_genes = survivors.n_columns();
    let n_parents = survivors.n_rows().saturating_add(n_children);
    ensure!(
        n_parents <= next.len() / n_genes,
        "The next generation is too small to hold the survivors and {n_children} children."
    );
    let (parents, mutants) = next.split_at_mut(n_parents * n_genes);
    let (survivor_rows, children) = parents.split_at_mut(survivors.values().len());
    survivor_rows.copy_from_slice(survivors.values());
    crossover::two_point(survivors, children, seed, cancel)?;
    mutation::proportional(Matrix::new(parents, n_genes)?, mutants, mix(seed), cancel)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn survivors_are_the_fittest_and_respect_the_maximum(
            genes in prop::collection::vec(-9.0..9.0_f64, 1..80),
            max_survivors in 1..40_usize,
            seed: u64,
        ) {
            let inertia: Vec<f64> = genes.iter().map(|gene| gene * gene).collect();
            let selected = survive(Matrix::new(&genes, 1)?, &inertia, max_survivors, seed)?;
            let by_magnitude = |values: &[f64]| {
                let mut sorted = values.to_vec();
                sorted.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
                sorted
            };
            let ranked = by_magnitude(&genes);
            prop_assert!(selected.genes.len() <= max_survivors);
            prop_assert_eq!(by_magnitude(&selected.genes), &ranked[..selected.genes.len()]);
            prop_assert_eq!((selected.genes[0], selected.best_inertia), (ranked[0], ranked[0] * ranked[0]));
        }

        #[test]
        fn children_conserve_genes_and_mutants_change_one(seed: u64) {
            let survivors = [1.0, 2.0, 3.0, 10.0, 20.0, 30.0];
            let mut next = [0.0; 15];
            breed(Matrix::new(&survivors, 3)?, 2, &mut next, seed, &Cancel::default())?;
            let rows = next.as_chunks::<3>().0;
            prop_assert_eq!(&next[..6], survivors);
            prop_assert_eq!([0, 1, 2].map(|gene| rows[2][gene] + rows[3][gene]), [11.0, 22.0, 33.0]);
            prop_assert_eq!(rows[4].iter().filter(|gene| !survivors.contains(gene)).count(), 1);
        }
    }
}
