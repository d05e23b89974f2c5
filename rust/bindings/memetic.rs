//! `speciate._core.clustering.Population`: the memetic search on rows in memory.

use std::time::{Duration, Instant};

use numpy::{IntoPyArray, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{Dense, Output, Vector, either_precision, matrix, optional, values};
use super::run::run;
use crate::clustering::memetic::{self, Limits, Search, Settings};
use crate::error::Result;

/// Methods that take `seconds` return with the best so far when those have passed.
#[pyclass(module = "speciate._core.clustering")]
pub struct Population {
    search: Box<dyn Search>,
    /// The size of a step that visits all the points a few times.
    steps: usize,
    n_threads: Option<usize>,
}

fn deadline(seconds: Option<f64>) -> Option<Instant> {
    Instant::now().checked_add(Duration::try_from_secs_f64(seconds?.max(0.0)).ok()?)
}

impl Population {
    fn step(
        &mut self,
        py: Python<'_>,
        steps: usize,
        seconds: Option<f64>,
        step: impl FnOnce(&mut dyn Search, Limits) -> Result<()> + Send,
    ) -> PyResult<()> {
        let deadline = deadline(seconds);
        run(py, self.n_threads, steps, |cancel| {
            step(&mut *self.search, Limits { cancel, deadline })
        })
    }
}

#[pymethods]
impl Population {
    #[new]
    #[allow(
        clippy::too_many_arguments,
        reason = "Python passes plain arrays and numbers"
    )]
    fn new(
        rows: Dense<'_>,
        weights: Option<Vector<'_>>,
        factor: Vector<'_>,
        k: usize,
        size: usize,
        seed: u64,
        init: Option<PyReadonlyArray2<'_, f64>>,
        seconds: Option<f64>,
        n_threads: Option<usize>,
    ) -> PyResult<Self> {
        let (py, weights, factor) = (factor.py(), optional(&weights)?, values(&factor)?);
        let (init, deadline) = (init.as_ref().map(matrix).transpose()?, deadline(seconds));
        let settings = Settings {
            factor,
            k,
            population_size: size,
            seed,
            init,
        };
        either_precision!(Dense, &rows, rows => {
            let rows = matrix(rows)?;
            let steps = rows.n_rows() * (rows.n_columns() + 16) * (k + 32);
            let search = run(py, n_threads, steps * size, |cancel| {
                memetic::start(rows, weights, &settings, Limits { cancel, deadline })
            })?;
            Ok(Self { search, steps, n_threads })
        })
    }

    fn breed(&mut self, py: Python<'_>, work: usize, seconds: Option<f64>) -> PyResult<()> {
        self.step(py, usize::MAX, seconds, |search, limits| {
            search.breed(work, limits)
        })
    }

    fn renew(
        &mut self,
        py: Python<'_>,
        keep: usize,
        size: usize,
        seconds: Option<f64>,
    ) -> PyResult<()> {
        self.step(py, usize::MAX, seconds, |search, limits| {
            search.renew(keep, size, limits)
        })
    }

    fn extend(&mut self, py: Python<'_>, k: usize) -> PyResult<()> {
        self.step(py, usize::MAX, None, |search, limits| {
            search.extend(k, limits)
        })
    }

    fn polish(&mut self, py: Python<'_>, seconds: Option<f64>) -> PyResult<()> {
        self.step(py, self.steps / 32, seconds, |search, limits| {
            search.polish(limits)
        })
    }

    fn best_inertia(&self) -> f64 {
        self.search.best_inertia()
    }

    fn best_centres<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.search.best_centres().into_pyarray(py)
    }

    /// The children made and the work done.
    fn spent(&self) -> (usize, usize) {
        (self.search.spent().children, self.search.spent().work)
    }

    fn is_unresolved(&self) -> bool {
        self.search.is_unresolved()
    }

    fn n_points(&self) -> usize {
        self.search.n_points()
    }
}
