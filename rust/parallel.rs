//! Thread pools and parallel loops. No other module imports rayon.
//!
//! rayon's global pool hangs in a forked child process, so it is never used. The loops here are
//! parallel inside a [`pool`] and serial elsewhere. Results are returned in task order, and callers
//! split work by its size alone, so results are identical for any number of threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::{ensure, span};

const MAX_THREADS: usize = 1024;

/// A cancellation flag, set on Ctrl-C. Long loops check it every few hundredths of a second.
#[derive(Debug, Default)]
pub struct Cancel(AtomicBool);

impl Cancel {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Returns [`Error::Cancelled`] if the flag is set.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }
}

/// The thread pools that one process has created, with one pool for each size.
struct ProcessPools {
    process_id: u32,
    /// The number of available cores. It is cached, because finding it reads cgroup files.
    cores: usize,
    pools: Vec<Arc<ThreadPool>>,
}

static POOLS: Mutex<Option<ProcessPools>> = Mutex::new(None);

/// Returns this process's pool of `n_threads` threads, and creates it on first use. The default is
/// the number of available cores, limited by `OMP_NUM_THREADS`, which joblib sets in its workers.
pub fn pool(n_threads: Option<usize>) -> Result<Arc<ThreadPool>> {
    let mut guard = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let process_id = std::process::id();
    // After a fork the parent's threads do not exist, so its pools must be leaked, not dropped.
    std::mem::forget(guard.take_if(|pools| pools.process_id != process_id));
    let ProcessPools { cores, pools, .. } = guard.get_or_insert_with(|| ProcessPools {
        process_id,
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        pools: Vec::new(),
    });
    let size = n_threads.unwrap_or_else(|| openmp_limit().unwrap_or(MAX_THREADS).min(*cores));
    ensure!(
        (1..=MAX_THREADS).contains(&size),
        "n_threads must be an integer from 1 to {MAX_THREADS}, but got {size}."
    );
    if let Some(pool) = pools.iter().find(|pool| pool.current_num_threads() == size) {
        return Ok(pool.clone());
    }
    let built = ThreadPoolBuilder::new()
        .num_threads(size)
        .thread_name(|index| format!("speciate-{index}"))
        .build();
    let pool = Arc::new(built.map_err(|error| Error::Threads(error.to_string()))?);
    pools.push(pool.clone());
    Ok(pool)
}

/// Returns the first number in the comma-separated `OMP_NUM_THREADS`, if it is a positive integer.
fn openmp_limit() -> Option<usize> {
    let setting = std::env::var("OMP_NUM_THREADS").ok()?;
    let first_entry = setting.split(',').next()?.trim();
    first_entry.parse().ok().filter(|&limit| limit > 0)
}

fn in_pool() -> bool {
    rayon::current_thread_index().is_some()
}

/// Returns how many threads a parallel loop would use here. Results must not depend on it.
pub fn available_threads() -> usize {
    match in_pool() {
        true if span::is_measuring() => MAX_THREADS,
        true => rayon::current_num_threads(),
        false => 1,
    }
}

/// Applies `task` to every item, in parallel if called inside a pool. Returns the results in order.
pub fn map<I: Send, R: Send>(
    items: impl IntoIterator<Item = I>,
    task: impl Fn(I) -> R + Sync + Send,
) -> Vec<R> {
    // Each slot holds (item, result). A task takes the item out and puts the result in.
    let new_slot = |item| Mutex::new((Some(item), None));
    let slots: Vec<_> = items.into_iter().map(new_slot).collect();
    for_each_index(slots.len(), &|index| {
        let mut slot = slots[index].lock().unwrap_or_else(PoisonError::into_inner);
        let (item, result) = &mut *slot;
        *result = item.take().map(&task);
    });
    let results = slots
        .into_iter()
        .map(|slot| slot.into_inner().unwrap_or_else(PoisonError::into_inner));
    results.filter_map(|(_, result)| result).collect()
}

/// Calls `task(i)` for every i below `count`. It is not generic, so rayon's code is compiled once.
fn for_each_index(count: usize, task: &(dyn Fn(usize) + Sync)) {
    if count < 2 || !in_pool() {
        (0..count).for_each(task);
    } else if span::is_measuring() {
        span::run_and_measure(count, task);
    } else {
        (0..count).into_par_iter().with_max_len(1).for_each(task);
    }
}

/// Like [`map`], but skips the tasks that start after cancellation, and returns the first error.
pub fn try_map<I: Send, R: Send>(
    items: impl IntoIterator<Item = I>,
    cancel: &Cancel,
    task: impl Fn(I) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    let results = map(items, |item| cancel.check().and_then(|()| task(item)));
    results.into_iter().collect()
}
