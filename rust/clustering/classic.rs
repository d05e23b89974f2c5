//! The two halves of a generation of Nopiah et al.'s genetic clustering. A chromosome is k centres
//! end to end. Python runs the loop, has them scored, and decides how many survive and are born.

use crate::ensure;
use crate::error::Result;
use crate::genetic::{crossover, mutation, selection};
use crate::matrix::Matrix;
use crate::parallel::Cancel;
use crate::random::mix;

#[derive(Debug)]
pub struct Survivors {
    /// The chromosomes end to end, the fittest first.
    pub genes: Vec<f64>,
    pub best_inertia: f64,
}

/// Keeps the chromosomes whose `inertia` passes the modified roulette. If more than `room` pass,
/// the least fit are dropped.
pub fn survive(
    population: Matrix<'_, f64>,
    inertia: &[f64],
    room: usize,
    seed: u64,
) -> Result<Survivors> {
    ensure!(population.n_rows().min(room) > 0, "nobody can survive");
    ensure!(
        inertia.len() == population.n_rows(),
        "each chromosome needs one inertia"
    );
    // A mutant far enough out to overflow scores NaN, which `min` turns into the worst score.
    let inertia: Vec<f64> = inertia.iter().map(|sum| sum.min(f64::INFINITY)).collect();
    let fitness: Vec<f64> = inertia.iter().map(|sum| sum.recip()).collect();
    let mut kept = selection::modified_roulette(&fitness, seed)?;

    let fitter = |a: &usize, b: &usize| inertia[*a].total_cmp(&inertia[*b]).then(a.cmp(b));
    if kept.len() > room {
        // A full sort, since the order that `select_nth_unstable` leaves may change between
        // compilers, and a seed's result with it.
        kept.sort_unstable_by(fitter);
        kept.truncate(room);
    } else if let Some(best) = (0..kept.len()).min_by(|&a, &b| fitter(&kept[a], &kept[b])) {
        kept.swap(0, best);
    }
    let mut genes = Vec::with_capacity(kept.len() * population.n_columns());
    for &index in &kept {
        genes.extend_from_slice(population.row(index));
    }
    Ok(Survivors {
        genes,
        best_inertia: inertia[kept[0]],
    })
}

/// Fills `next` with the survivors, then `n_children` of their crossover, and in the rows that
/// remain, mutants of survivors and children alike.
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
        "there is no room for the children"
    );
    let (parents, mutants) = next.split_at_mut(n_parents * n_genes);
    let (elders, children) = parents.split_at_mut(survivors.values().len());
    elders.copy_from_slice(survivors.values());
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
        fn survivors_are_the_fittest_and_fit_the_room(
            genes in prop::collection::vec(-9.0..9.0_f64, 1..80),
            room in 1..40_usize,
            seed: u64,
        ) {
            let inertia: Vec<f64> = genes.iter().map(|gene| gene * gene).collect();
            let kept = survive(Matrix::new(&genes, 1)?, &inertia, room, seed)?;
            let by_size = |values: &[f64]| {
                let mut sorted = values.to_vec();
                sorted.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
                sorted
            };
            let ranked = by_size(&genes);
            prop_assert!(kept.genes.len() <= room);
            prop_assert_eq!(by_size(&kept.genes), &ranked[..kept.genes.len()]);
            prop_assert_eq!((kept.genes[0], kept.best_inertia), (ranked[0], ranked[0] * ranked[0]));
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
