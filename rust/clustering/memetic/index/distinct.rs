//! Duplicate rows become weights.

use crate::error::Result;
use crate::kernels::{Float, Weights, range_chunks, weight_of};
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::random::mix;

/// One index for each distinct row that has weight, with the summed weight of its copies.
///
/// The order is that of a hash of the values. So it is a shuffle, and neither the order of the
/// input nor repeats in place of weights change what the search sees.
pub fn distinct_rows<T: Float>(
    rows: Matrix<T>,
    weights: Weights,
    cancel: &Cancel,
) -> Result<Vec<(u32, f64)>> {
    let tasks = range_chunks(0..rows.n_rows(), (1 << 16) / rows.n_columns());
    let hashed = parallel::try_map(tasks, cancel, |some| {
        let weighted = some.filter(|&row| weight_of(weights, row) > 0.0);
        Ok(weighted
            .map(|row| hash(rows.row(row)) << 32 | row as u64)
            .collect::<Vec<_>>())
    })?;
    let mut keys = hashed.concat();
    keys.sort_unstable();
    let mut distinct: Vec<(u32, f64)> = Vec::with_capacity(keys.len());
    for same_hash in keys.chunk_by(|a, b| a >> 32 == b >> 32) {
        let first = distinct.len();
        for &key in same_hash {
            let (row, weight) = (key as u32, weight_of(weights, key as u32 as usize));
            let values = |row: u32| rows.row(row as usize);
            match distinct[first..]
                .iter_mut()
                .find(|(known, _)| values(*known) == values(row))
            {
                Some((_, total)) => *total += weight,
                None => distinct.push((row, weight)),
            }
        }
    }
    Ok(distinct)
}

/// 32 bits that depend on every value and its column.
fn hash<T: Float>(row: &[T]) -> u64 {
    let terms = row.iter().zip(1u64..).map(|(value, column)| {
        // Adding zero turns -0.0 into 0.0.
        let bits = (value.to_f64() + 0.0).to_bits();
        let spread = (bits ^ bits >> 32 ^ column << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        spread ^ spread >> 29
    });
    mix(terms.fold(0, u64::wrapping_add)) >> 32
}
