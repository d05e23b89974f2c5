//! Prepares the rows for the k-d tree: merges duplicates, and sorts the distinct rows spatially.

use crate::error::Result;
use crate::kernels::{Float, Weights, range_chunks, weight_of};
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::random::mix;

/// The index of a row in the input, and the total weight of all rows that are equal to it.
pub struct DistinctRow {
    pub row: u32,
    pub weight: f64,
}

/// Merges duplicate rows by summing their weights, and drops the rows of zero weight.
///
/// The result is sorted by a hash of the values. This shuffles the rows, and makes the search
/// independent of the input order and of whether rows are repeated or weighted.
pub fn distinct_rows<T: Float>(
    rows: Matrix<T>,
    weights: Weights,
    cancel: &Cancel,
) -> Result<Vec<DistinctRow>> {
    let batches = range_chunks(0..rows.n_rows(), (1 << 16) / rows.n_columns());
    // Each key has a row's hash in its high 32 bits and the row's index in its low 32 bits.
    let hashed = parallel::try_map(batches, cancel, |batch| {
        let weighted = batch.filter(|&row| weight_of(weights, row) > 0.0);
        let keys = weighted.map(|row| hash_row(rows.row(row)) << 32 | row as u64);
        Ok(keys.collect::<Vec<_>>())
    })?;
    let mut keys = hashed.concat();
    keys.sort_unstable();
    let mut distinct: Vec<DistinctRow> = Vec::with_capacity(keys.len());
    for same_hash in keys.chunk_by(|a, b| a >> 32 == b >> 32) {
        let first = distinct.len();
        for &key in same_hash {
            let (row, weight) = (key as u32, weight_of(weights, key as u32 as usize));
            let values = |row: u32| rows.row(row as usize);
            let mut same_hash_rows = distinct[first..].iter_mut();
            match same_hash_rows.find(|seen| values(seen.row) == values(row)) {
                Some(seen) => seen.weight += weight,
                None => distinct.push(DistinctRow { row, weight }),
            }
        }
    }
    Ok(distinct)
}

/// Returns a 32-bit hash of the values in `row` and of their column positions.
fn hash_row<T: Float>(row: &[T]) -> u64 {
    let terms = row.iter().zip(1u64..).map(|(value, column)| {
        // Adding zero turns -0.0 into 0.0.
        let bits = (value.to_f64() + 0.0).to_bits();
        let mixed = (bits ^ bits >> 32 ^ column << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 29
    });
    mix(terms.fold(0, u64::wrapping_add)) >> 32
}

/// Sorts entries into the leaf order of a k-d tree, so that nearby rows share a tile.
pub struct KdSorter<'a, F> {
    pub row_of: F,
    pub origin: &'a [f64],
    pub factor: &'a [f64],
    pub lanes: usize,
    pub cancel: &'a Cancel,
}

impl<'a, U: Float, F: Fn(u64) -> &'a [U] + Sync> KdSorter<'_, F> {
    /// Sorts into k-d tree order: splits near the median of the widest column, and recurses. An
    /// entry has a row's index in its low 32 bits, and a temporary sort key in its high 32 bits.
    pub fn sort(&self, entries: &mut [u64]) -> Result<()> {
        let n = entries.len();
        if n <= self.lanes {
            return Ok(());
        }
        let column = self.widest_column(entries);
        for entry in entries.iter_mut() {
            let offset = ((self.row_of)(*entry)[column].to_f64() - self.origin[column])
                * self.factor[column];
            // Convert the coordinate to an unsigned integer that has the same ordering.
            let bits = (offset as f32).to_bits();
            let is_negative = bits >> 31 == 1;
            let key = if is_negative { !bits } else { bits | 1 << 31 };
            *entry = u64::from(key) << 32 | u64::from(*entry as u32);
        }
        // Split at a multiple of the largest node size below n, so that no tree node is divided.
        let sizes = [self.lanes.pow(3), self.lanes.pow(2)]; // Points per node, at two levels.
        let node_size = sizes.into_iter().find(|&s| s < n).unwrap_or(self.lanes);
        let split_index = n.div_ceil(node_size) / 2 * node_size;
        entries.select_nth_unstable(split_index);
        let (left, right) = entries.split_at_mut(split_index);
        if n < 1024 {
            // This is too small to be worth sorting in parallel.
            return self.sort(left).and_then(|()| self.sort(right));
        }
        parallel::try_map([left, right], self.cancel, |half| self.sort(half)).map(drop)
    }

    /// Returns the column with the largest scaled spread, estimated from up to 48 pairs of rows.
    fn widest_column(&self, entries: &[u64]) -> usize {
        let n = entries.len();
        let (mut widest, mut max_spread) = (0, 0.0);
        let n_pairs = (n / 8).clamp(6, 48).min(n / 2);
        let step = n / 2 / n_pairs;
        for (chunk, factors) in self.factor.chunks(64).enumerate() {
            let mut spreads = [0.0; 64];
            for pair in 0..n_pairs {
                let [a, b] = [pair * step, n / 2 + pair * step]
                    .map(|index| &(self.row_of)(entries[index])[chunk * 64..]);
                for ((spread, a), b) in spreads.iter_mut().zip(a).zip(b) {
                    *spread += (a.to_f64() - b.to_f64()).abs();
                }
            }
            for (column, (spread, factor)) in spreads.iter().zip(factors).enumerate() {
                if spread * factor > max_spread {
                    (widest, max_spread) = (chunk * 64 + column, spread * factor);
                }
            }
        }
        widest
    }
}
