//! Checks the shape of an operator's output, and divides the work among threads.

use crate::ensure;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::random::{self, Rng};

/// The approximate number of output values that one parallel task writes.
const VALUES_PER_TASK: usize = 1 << 14;

/// Returns `(n_parents, n_genes)`, after checking that there is at least one parent and that
/// `offspring` holds complete chromosomes.
pub fn checked_parent_shape(parents: Matrix<'_, f64>, offspring: &[f64]) -> Result<(usize, usize)> {
    ensure!(parents.n_rows() > 0, "There are no parents to breed from.");
    Matrix::new(offspring, parents.n_columns())?; // Rejects an incomplete chromosome.
    Ok((parents.n_rows(), parents.n_columns()))
}

/// Calls `operator` in parallel on each chunk of `chunk_len` values of `output`. Each task has a
/// fixed size and its own random stream, so the result does not depend on the number of threads.
pub fn for_each_chunk<T: Send>(
    output: &mut [T],
    chunk_len: usize,
    seed: u64,
    cancel: &Cancel,
    operator: impl Fn(&mut [T], &mut Rng) + Sync + Send,
) -> Result<()> {
    let tasks = output.chunks_mut(VALUES_PER_TASK.div_ceil(chunk_len) * chunk_len);
    parallel::try_map(tasks.zip(0..), cancel, |(values, task)| {
        let mut rng = random::stream(seed, &[task]);
        for chunk in values.chunks_mut(chunk_len) {
            operator(chunk, &mut rng);
        }
        Ok(())
    })
    .map(drop)
}
