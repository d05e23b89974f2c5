//! A stable counting sort, on all threads.

use crate::kernels::range_chunks;
use crate::parallel;

const MOST_TASKS: usize = 48;

/// Fills `sorted` with the numbers below its length, in the order of their keys.
/// Returns where each key starts, and where the last one ends.
pub fn by_key(
    n_keys: usize,
    key: impl Fn(usize) -> usize + Sync,
    sorted: &mut [u32],
) -> Vec<usize> {
    let size = sorted.len().div_ceil(MOST_TASKS).max(2 * n_keys).max(4096);
    let runs = parallel::map(range_chunks(0..sorted.len(), size), |items| {
        let keys: Vec<usize> = items.clone().map(&key).collect();
        let (mut starts, mut run) = (vec![0u32; n_keys + 2], vec![0; keys.len()]);
        keys.iter().for_each(|key| starts[key + 2] += 1);
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        for (item, key) in items.zip(keys) {
            run[starts[key + 1] as usize] = item as u32;
            starts[key + 1] += 1;
        }
        (run, starts)
    });
    let mut starts = vec![0; n_keys + 1];
    for (_, own) in &runs {
        starts
            .iter_mut()
            .zip(own)
            .for_each(|(sum, &start)| *sum += start as usize);
    }
    let mut rest = sorted;
    let tasks = range_chunks(0..n_keys, n_keys.div_ceil(runs.len().max(1))).map(|keys| {
        let output = rest.split_off_mut(..starts[keys.end] - starts[keys.start]);
        (keys, output.unwrap_or_default())
    });
    parallel::map(tasks, |(keys, output)| {
        let parts = keys.flat_map(|key| {
            runs.iter()
                .map(move |(run, starts)| &run[starts[key] as usize..starts[key + 1] as usize])
        });
        output
            .iter_mut()
            .zip(parts.flatten())
            .for_each(|(to, item)| *to = *item);
    });
    starts
}

/// Puts `items` into `sorted`, which has their length, in the order of their keys.
pub fn sort_into<T: Copy + Send + Sync>(
    items: &[T],
    n_keys: usize,
    key: impl Fn(&T) -> usize + Sync,
    sorted: &mut [T],
) {
    let mut order = vec![0; items.len()];
    by_key(n_keys, |at| key(&items[at]), &mut order);
    parallel::map(
        sorted.chunks_mut(4096).zip(order.chunks(4096)),
        |(sorted, order)| {
            sorted
                .iter_mut()
                .zip(order)
                .for_each(|(to, &at)| *to = items[at as usize]);
        },
    );
}
