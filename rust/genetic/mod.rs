//! Selection, crossover and mutation of real vectors. A population has one chromosome a row.

pub mod crossover;
pub mod mutation;
pub mod selection;

use crate::ensure;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::random::{self, Rng};

/// About how many values one task writes.
const TASK_VALUES: usize = 1 << 14;

/// The box that bounded operators stay in: one interval a gene.
#[derive(Debug, Clone, Copy)]
pub struct Bounds<'a> {
    low: &'a [f64],
    high: &'a [f64],
}

impl<'a> Bounds<'a> {
    pub fn new(low: &'a [f64], high: &'a [f64]) -> Result<Self> {
        ensure!(
            !low.is_empty() && low.len() == high.len(),
            "bounds need a low and a high end for each gene"
        );
        for (gene, (low, high)) in low.iter().zip(high).enumerate() {
            ensure!(
                low <= high && (high - low).is_finite(),
                "the bounds of gene {gene} must be finite with low <= high, not ({low}, {high})"
            );
        }
        Ok(Self { low, high })
    }

    pub fn n_genes(&self) -> usize {
        self.low.len()
    }

    pub fn intervals(&self) -> impl Iterator<Item = (f64, f64)> + 'a {
        self.low.iter().copied().zip(self.high.iter().copied())
    }

    fn check_contains(&self, genes: &[f64]) -> Result<()> {
        ensure!(
            genes.len().is_multiple_of(self.n_genes()),
            "the bounds and the chromosomes differ in length"
        );
        for (row, chromosome) in genes.chunks_exact(self.n_genes()).enumerate() {
            for (gene, (value, (low, high))) in chromosome.iter().zip(self.intervals()).enumerate()
            {
                ensure!(
                    (low..=high).contains(value),
                    "gene {gene} of chromosome {row} is {value}, outside its bounds ({low}, {high})"
                );
            }
        }
        Ok(())
    }
}

/// The numbers of parents and of genes, if `offspring` can be bred from `parents`.
fn breeding_shape(parents: Matrix<'_, f64>, offspring: &[f64]) -> Result<(usize, usize)> {
    ensure!(parents.n_rows() > 0, "the population is empty");
    Matrix::new(offspring, parents.n_columns())?;
    Ok((parents.n_rows(), parents.n_columns()))
}

/// Applies `operator` to every `width` values of `output`. Tasks and their random streams are cut
/// by size alone, so the result does not depend on the number of threads.
fn for_each_group<T: Send>(
    output: &mut [T],
    width: usize,
    seed: u64,
    cancel: &Cancel,
    operator: impl Fn(&mut [T], &mut Rng) + Sync + Send,
) -> Result<()> {
    let tasks = output.chunks_mut(TASK_VALUES.div_ceil(width) * width);
    parallel::try_map(tasks.zip(0..), cancel, |(values, task)| {
        let mut rng = random::stream(seed, &[task]);
        for group in values.chunks_mut(width) {
            operator(group, &mut rng);
        }
        Ok(())
    })
    .map(drop)
}
