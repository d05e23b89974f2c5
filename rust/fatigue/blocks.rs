//! Helpers for processing a channel in fixed-size blocks, so that one channel can use all cores.

use crate::ensure;
use crate::error::Result;

/// The number of samples per task. It is small enough for the task's buffers to stay in cache.
pub const BLOCK: usize = 8192;

/// Checks that the segments `boundaries[i]..boundaries[i + 1]` are not empty and cover the record.
pub fn check_boundaries(boundaries: &[usize], n_samples: usize) -> Result<()> {
    ensure!(
        boundaries.len() >= 2
            && boundaries.first() == Some(&0)
            && boundaries.last() == Some(&n_samples)
            && boundaries.is_sorted_by(|a, b| a < b),
        "Segment boundaries must increase strictly from 0 to the number of samples, {n_samples}."
    );
    Ok(())
}

/// The first `N` of `samples`. If there are fewer, they are copied to `buffer` and padded by
/// repeating the last sample.
#[inline(always)]
pub fn first_padded<'a, const N: usize>(
    samples: &'a [f64],
    buffer: &'a mut Option<[f64; N]>,
) -> &'a [f64; N] {
    match samples.first_chunk() {
        Some(run) => run,
        None => buffer.insert(std::array::from_fn(|i| samples[i.min(samples.len() - 1)])),
    }
}

/// Splits `values` into consecutive slices of the given lengths, for parallel tasks to fill.
pub fn split_by_lengths<T>(
    mut values: &mut [T],
    lengths: impl IntoIterator<Item = usize>,
) -> Vec<&mut [T]> {
    let take_next = |length| values.split_off_mut(..length);
    lengths.into_iter().map_while(take_next).collect()
}
