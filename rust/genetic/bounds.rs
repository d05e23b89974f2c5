//! The lower and upper bound of each gene, for the bounded crossover and mutation.

use crate::ensure;
use crate::error::Result;

#[derive(Debug, Clone, Copy)]
pub struct GeneBounds<'a> {
    low: &'a [f64],
    high: &'a [f64],
}

impl<'a> GeneBounds<'a> {
    /// Checks that each gene has a finite interval with `low <= high`.
    pub fn new(low: &'a [f64], high: &'a [f64]) -> Result<Self> {
        ensure!(
            !low.is_empty() && low.len() == high.len(),
            "bounds must have a lower and an upper bound for each gene."
        );
        for (gene, (low, high)) in low.iter().zip(high).enumerate() {
            ensure!(
                low <= high && (high - low).is_finite(),
                "The bounds of gene {gene} must be finite with low <= high, but got ({low}, {high})."
            );
        }
        Ok(Self { low, high })
    }

    pub fn n_genes(&self) -> usize {
        self.low.len()
    }

    /// The `(low, high)` pair of each gene.
    pub fn intervals(&self) -> impl Iterator<Item = (f64, f64)> + 'a {
        self.low.iter().copied().zip(self.high.iter().copied())
    }

    /// Returns an error if any gene of `population`, shape (n_chromosomes, n_genes), is out of bounds.
    pub(super) fn check_contains(&self, population: &[f64]) -> Result<()> {
        ensure!(
            population.len().is_multiple_of(self.n_genes()),
            "bounds must have one (low, high) pair for each gene (column) of the population."
        );
        for (row, genes) in population.chunks_exact(self.n_genes()).enumerate() {
            for (gene, (value, (low, high))) in genes.iter().zip(self.intervals()).enumerate() {
                ensure!(
                    (low..=high).contains(value),
                    "Gene {gene} of chromosome {row} is {value}, outside its bounds ({low}, {high})."
                );
            }
        }
        Ok(())
    }
}
