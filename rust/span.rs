//! Measures the *span* of a computation: the time that it would take with unlimited cores.
//!
//! The tasks of each parallel loop are run and timed one at a time, so one core is enough. With
//! unlimited cores a loop would last as long as its longest task. The rest of its time is *saved*.
//! `benches/measure_span.py` uses this to estimate the maximum speed-up.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

static IS_MEASURING: AtomicBool = AtomicBool::new(false);
static SAVED_NANOSECONDS: AtomicU64 = AtomicU64::new(0);

/// Returns whether parallel loops are being timed one task at a time.
pub fn is_measuring() -> bool {
    IS_MEASURING.load(Relaxed)
}

/// Returns the time that unlimited cores would have saved since the last call, and resets it.
pub fn take_saved_time(keep_measuring: bool) -> Duration {
    IS_MEASURING.store(keep_measuring, Relaxed);
    Duration::from_nanos(SAVED_NANOSECONDS.swap(0, Relaxed))
}

/// Runs the tasks of a parallel loop one at a time, and adds (total time - span) to the saved time.
/// A task's span is its duration minus the time saved in any parallel loops nested in it.
pub fn run_and_measure(n_tasks: usize, task: &dyn Fn(usize)) {
    let saved_before = SAVED_NANOSECONDS.swap(0, Relaxed);
    let (mut total, mut span) = (0, 0);
    for index in 0..n_tasks {
        let start = Instant::now();
        task(index);
        let duration = start.elapsed().as_nanos() as u64;
        total += duration;
        span = span.max(duration.saturating_sub(SAVED_NANOSECONDS.swap(0, Relaxed)));
    }
    SAVED_NANOSECONDS.store(saved_before + total - span, Relaxed);
}
