//! Runs computations on a thread pool without the GIL, and stops them on Ctrl-C.

use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::Duration;

use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::parallel::{self, Cancel};
use crate::span;

/// A job with fewer arithmetic operations than this is faster without a thread pool.
const MIN_PARALLEL_COST: usize = 400_000;
/// A job with fewer operations than this ends so soon that it need not check for Ctrl-C.
const MIN_INTERRUPTIBLE_COST: usize = 20 * MIN_PARALLEL_COST;
/// The cost to pass to [`run`] for a job that may take any length of time.
pub const LONG_JOB: usize = usize::MAX;
/// The thread count to pass to [`run`] for the default, which is one thread per available core.
pub const ALL_CORES: Option<usize> = None;
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::InvalidInput(message) => PyValueError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            Error::Threads(_) => PyRuntimeError::new_err(error.to_string()),
        }
    }
}

/// Runs `job` without the GIL. `cost` estimates its number of arithmetic operations. A short job
/// runs on the calling thread. A long one runs in a pool, while that thread polls for Ctrl-C.
pub fn run<R: Send>(
    py: Python<'_>,
    n_threads: Option<usize>,
    cost: usize,
    job: impl FnOnce(&Cancel) -> Result<R> + Send,
) -> PyResult<R> {
    let cancel = &Cancel::default();
    if cost < MIN_PARALLEL_COST {
        return Ok(py.detach(|| job(cancel))?);
    }
    // Get the pool while holding the GIL, so that no thread can fork while the pool list is locked.
    let pool = parallel::pool(n_threads)?;
    if pool.current_num_threads() == 1 && cost < MIN_INTERRUPTIBLE_COST && !span::is_measuring() {
        return Ok(py.detach(|| job(cancel))?);
    }
    py.detach(|| {
        pool.in_place_scope(|scope| {
            let (sender, receiver) = sync_channel(1);
            // Sending can fail only after an interrupt, when the result is no longer needed.
            scope.spawn(move |_| drop(sender.send(job(cancel))));
            loop {
                match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
                    Ok(result) => return Ok(result?),
                    Err(RecvTimeoutError::Disconnected) => return Err(Error::Cancelled.into()),
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(|py| py.check_signals()).inspect_err(|_| cancel.set())?
                    }
                }
            }
        })
    })
}
