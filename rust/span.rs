//! A measure of parallelism that needs no more cores than one.
//!
//! On a pool of one thread, each task of a parallel loop is timed. With unlimited cores the loop
//! would take only as long as its longest task, and the rest of its time is off the span.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

static IS_MEASURED: AtomicBool = AtomicBool::new(false);
static NANOSECONDS_OFF: AtomicU64 = AtomicU64::new(0);

pub fn is_measured() -> bool {
    IS_MEASURED.load(Relaxed)
}

/// The time off the span since the last call.
pub fn take(keep_measuring: bool) -> Duration {
    IS_MEASURED.store(keep_measuring, Relaxed);
    Duration::from_nanos(NANOSECONDS_OFF.swap(0, Relaxed))
}

/// Runs the tasks of one loop in turn. They may hold loops of their own.
pub fn measure(count: usize, task: &dyn Fn(usize)) {
    let (before, mut work, mut span) = (NANOSECONDS_OFF.swap(0, Relaxed), 0, 0);
    for index in 0..count {
        let start = Instant::now();
        task(index);
        let own = start.elapsed().as_nanos() as u64;
        work += own;
        span = span.max(own.saturating_sub(NANOSECONDS_OFF.swap(0, Relaxed)));
    }
    NANOSECONDS_OFF.store(before + work - span, Relaxed);
}
