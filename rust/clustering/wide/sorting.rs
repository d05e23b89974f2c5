//! A stable, parallel counting sort.

use crate::kernels::range_chunks;
use crate::parallel;

const MAX_TASKS: usize = 48;

/// Fills `order` with the indices `0..order.len()`, sorted by `key(index)` in `0..n_keys`.
/// Returns `starts`, such that `order[starts[key]..starts[key + 1]]` are the indices with that key.
pub fn argsort_by_key(
    n_keys: usize,
    key: impl Fn(usize) -> usize + Sync,
    order: &mut [u32],
) -> Vec<usize> {
    // Counting-sort each chunk of indices into a run.
    let chunk_size = order.len().div_ceil(MAX_TASKS).max(2 * n_keys).max(4096);
    let runs = parallel::map(range_chunks(0..order.len(), chunk_size), |indices| {
        let keys: Vec<usize> = indices.clone().map(&key).collect();
        let (mut offsets, mut run) = (vec![0u32; n_keys + 2], vec![0; keys.len()]);
        // Count each key two slots up, so that the prefix sums put its start in `offsets[key + 1]`.
        keys.iter().for_each(|key| offsets[key + 2] += 1);
        (2..offsets.len()).for_each(|slot| offsets[slot] += offsets[slot - 1]);
        // Writing advances that slot to the next key's start, so `offsets[key]` ends as this key's.
        for (index, key) in indices.zip(keys) {
            run[offsets[key + 1] as usize] = index as u32;
            offsets[key + 1] += 1;
        }
        (run, offsets)
    });
    let mut starts = vec![0; n_keys + 1];
    for (_, offsets) in &runs {
        for (start, &offset) in starts.iter_mut().zip(offsets) {
            *start += offset as usize;
        }
    }
    // Merge the runs. Each task copies one range of keys from all the runs.
    let mut remaining = order;
    let tasks = range_chunks(0..n_keys, n_keys.div_ceil(runs.len().max(1))).map(|keys| {
        let output = remaining.split_off_mut(..starts[keys.end] - starts[keys.start]);
        (keys, output.unwrap_or_default())
    });
    parallel::map(tasks, |(keys, output)| {
        let slices = keys.flat_map(|key| {
            runs.iter()
                .map(move |(run, offsets)| &run[offsets[key] as usize..offsets[key + 1] as usize])
        });
        for (slot, &index) in output.iter_mut().zip(slices.flatten()) {
            *slot = index;
        }
    });
    starts
}

/// Copies `items` into `sorted`, which has the same length, in the order of their keys.
pub fn sort_into<T: Copy + Send + Sync>(
    items: &[T],
    n_keys: usize,
    key: impl Fn(&T) -> usize + Sync,
    sorted: &mut [T],
) {
    let mut order = vec![0; items.len()];
    argsort_by_key(n_keys, |index| key(&items[index]), &mut order);
    let tasks = sorted.chunks_mut(4096).zip(order.chunks(4096));
    parallel::map(tasks, |(sorted, order)| {
        for (slot, &index) in sorted.iter_mut().zip(order) {
            *slot = items[index as usize];
        }
    });
}
