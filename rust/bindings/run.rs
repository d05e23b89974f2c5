//! Runs core work without the GIL, on this process's threads, and answers Ctrl-C meanwhile.

use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::Duration;

use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::parallel::{self, Cancel};
use crate::span;

/// Below about this many arithmetic steps, waking threads costs more than it saves.
const SMALL_JOB: usize = 400_000;
/// Below this many, Ctrl-C can wait for the end.
const BRIEF_JOB: usize = 20 * SMALL_JOB;
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::InvalidInput(message) => PyValueError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            Error::Threads(_) => PyRuntimeError::new_err(error.to_string()),
        }
    }
}

/// Runs `job`, whose size in arithmetic steps is roughly `steps`.
pub fn run<R: Send>(
    py: Python<'_>,
    n_threads: Option<usize>,
    steps: usize,
    job: impl FnOnce(&Cancel) -> Result<R> + Send,
) -> PyResult<R> {
    let cancel = &Cancel::default();
    if steps < SMALL_JOB {
        return Ok(py.detach(|| job(cancel))?);
    }
    // Taken while holding the GIL, so that no fork can copy the pools' lock in a held state.
    let pool = parallel::pool(n_threads)?;
    if pool.current_num_threads() == 1 && steps < BRIEF_JOB && !span::is_measured() {
        return Ok(py.detach(|| job(cancel))?);
    }
    py.detach(|| {
        pool.in_place_scope(|scope| {
            let (sender, receiver) = sync_channel(1);
            // The send fails only after an interrupt, when nobody wants the result.
            scope.spawn(move |_| drop(sender.send(job(cancel))));
            loop {
                match receiver.recv_timeout(SIGNAL_INTERVAL) {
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
