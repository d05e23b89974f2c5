//! The only door to rayon.
//!
//! rayon's global pool hangs in a forked child, so it is never used: these loops are parallel
//! inside a [`pool`] and serial anywhere else. Results come back in task order. Callers cut work
//! into tasks by size alone, so one seed gives the same bits at any thread count.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::{ensure, span};

const MAX_THREADS: usize = 1024;

/// Set on Ctrl-C. Long loops check it at least every few hundredths of a second.
#[derive(Debug, Default)]
pub struct Cancel(AtomicBool);

impl Cancel {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }
}

struct ProcessPools {
    process: u32,
    /// Read once, because it opens the container's quota files.
    cores: usize,
    pools: Vec<Arc<ThreadPool>>,
}

static POOLS: Mutex<Option<ProcessPools>> = Mutex::new(None);

/// This process's pool of `n_threads`. By default that is `OMP_NUM_THREADS`, through which joblib
/// limits its workers, and at most the cores that affinity and container quotas allow.
pub fn pool(n_threads: Option<usize>) -> Result<Arc<ThreadPool>> {
    let mut guard = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    // The threads of a parent's pools do not exist after a fork, so those must not be dropped.
    std::mem::forget(guard.take_if(|pools| pools.process != process));
    let ProcessPools { cores, pools, .. } = guard.get_or_insert_with(|| ProcessPools {
        process,
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        pools: Vec::new(),
    });
    let wanted = n_threads.unwrap_or_else(|| openmp_limit().unwrap_or(MAX_THREADS).min(*cores));
    ensure!(
        (1..=MAX_THREADS).contains(&wanted),
        "n_threads must be between 1 and {MAX_THREADS}, not {wanted}"
    );
    if let Some(pool) = pools
        .iter()
        .find(|pool| pool.current_num_threads() == wanted)
    {
        return Ok(pool.clone());
    }
    let builder = ThreadPoolBuilder::new().num_threads(wanted);
    let built = builder
        .thread_name(|index| format!("speciate-{index}"))
        .build();
    let pool = Arc::new(built.map_err(|error| Error::Threads(error.to_string()))?);
    pools.push(pool.clone());
    Ok(pool)
}

fn openmp_limit() -> Option<usize> {
    let levels = std::env::var("OMP_NUM_THREADS").ok()?;
    levels
        .split(',')
        .next()?
        .trim()
        .parse()
        .ok()
        .filter(|&limit| limit > 0)
}

fn in_pool() -> bool {
    rayon::current_thread_index().is_some()
}

/// How many threads the tasks of a loop would have. No result may depend on it.
pub fn width() -> usize {
    match in_pool() {
        true if span::is_measured() => MAX_THREADS,
        true => rayon::current_num_threads(),
        false => 1,
    }
}

/// `task` applied to every item, such as a range of indices or the chunks of a mutable slice.
pub fn map<I: Send, R: Send>(
    items: impl IntoIterator<Item = I>,
    task: impl Fn(I) -> R + Sync + Send,
) -> Vec<R> {
    let slots: Vec<_> = items
        .into_iter()
        .map(|item| Mutex::new((Some(item), None)))
        .collect();
    for_each_index(slots.len(), &|index| {
        let mut slot = slots[index].lock().unwrap_or_else(PoisonError::into_inner);
        slot.1 = slot.0.take().map(&task);
    });
    let results = slots
        .into_iter()
        .map(|slot| slot.into_inner().unwrap_or_else(PoisonError::into_inner));
    results.filter_map(|(_, result)| result).collect()
}

/// Not generic, so that rayon's machinery and each task are compiled once.
fn for_each_index(count: usize, task: &(dyn Fn(usize) + Sync)) {
    if count < 2 || !in_pool() {
        (0..count).for_each(task);
    } else if span::is_measured() {
        span::measure(count, task);
    } else {
        (0..count).into_par_iter().with_max_len(1).for_each(task);
    }
}

/// [`map`] for tasks that can fail or be cancelled.
pub fn try_map<I: Send, R: Send>(
    items: impl IntoIterator<Item = I>,
    cancel: &Cancel,
    task: impl Fn(I) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    map(items, |item| cancel.check().and_then(|()| task(item)))
        .into_iter()
        .collect()
}
