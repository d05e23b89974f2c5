//! `speciate._core.clustering.Population`: the memetic search on rows in memory.

use std::time::{Duration, Instant};

use numpy::{IntoPyArray, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{
    Dense, Output, Rows, Values, Vector, either_precision, matrix, optional, values,
};
use super::run::run;
use crate::clustering::memetic;
use crate::clustering::search::{Limits, Search, Settings};
use crate::clustering::sized;
use crate::clustering::wide::{self, Criterion, DenseSpace, SparseSpace};
use crate::error::Result;
use crate::kernels::SparseRows;

/// Methods that take `seconds` return with the best so far when those have passed.
#[pyclass(module = "speciate._core.clustering")]
pub struct Population {
    search: Box<dyn Search>,
    /// The size of a step that visits all the points a few times.
    steps: usize,
    n_threads: Option<usize>,
    #[pyo3(get)]
    is_wide: bool,
}

fn deadline(seconds: Option<f64>) -> Option<Instant> {
    Instant::now().checked_add(Duration::try_from_secs_f64(seconds?.max(0.0)).ok()?)
}

/// Rows, weights, the scaling's factors, a pair of limits a cluster, and whether centres have length 1.
#[derive(FromPyObject)]
pub struct SizedProblem<'py>(
    Dense<'py>,
    Option<Vector<'py>>,
    Vector<'py>,
    PyReadonlyArray2<'py, f64>,
    bool,
);

impl SizedProblem<'_> {
    fn read(&self) -> PyResult<sized::Problem> {
        let (weights, factor, limits) = (optional(&self.1)?, values(&self.2)?, matrix(&self.3)?);
        Ok(
            either_precision!(Dense, &self.0, rows => sized::Problem::new(matrix(rows)?, weights, factor, limits, self.4)?),
        )
    }
}

/// The labels, centres and inertia under the limits, if whole rows can be made to fit.
#[pyfunction]
pub fn conclude_sized<'py>(
    problem: SizedProblem<'py>,
    centres: PyReadonlyArray2<'py, f64>,
    patience: (f64, usize),
    seconds: Option<f64>,
    n_threads: Option<usize>,
) -> PyResult<Option<(Output<'py, i32>, Output<'py>, f64)>> {
    let (py, deadline, problem, centres) = (
        centres.py(),
        deadline(seconds),
        problem.read()?,
        matrix(&centres)?,
    );
    let fit = run(py, n_threads, usize::MAX, |cancel| {
        sized::conclude(&problem, centres, patience, Limits { cancel, deadline })
    })?;
    Ok(fit.map(|fit| {
        (
            fit.labels.into_pyarray(py),
            fit.centres.into_pyarray(py),
            fit.inertia,
        )
    }))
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
            Ok(Self { search, steps, n_threads, is_wide: false })
        })
    }

    /// The search for wide rows. `scaling` is an origin near their mean, and the factors.
    /// Without an origin, the rows and the centres have length 1.
    #[staticmethod]
    #[allow(
        clippy::too_many_arguments,
        reason = "Python passes plain arrays and numbers"
    )]
    fn wide(
        rows: Rows<'_>,
        weights: Option<Vector<'_>>,
        scaling: (Option<Vector<'_>>, Vector<'_>),
        k: usize,
        seed: u64,
        init: Option<PyReadonlyArray2<'_, f64>>,
        seconds: Option<f64>,
        n_threads: Option<usize>,
    ) -> PyResult<Self> {
        let (py, weights, factor) = (scaling.1.py(), optional(&weights)?, values(&scaling.1)?);
        let (init, deadline) = (init.as_ref().map(matrix).transpose()?, deadline(seconds));
        let settings = Settings {
            factor,
            k,
            population_size: 1,
            seed,
            init,
        };
        let zeros = vec![0.0; factor.len()];
        let (origin, criterion) = match optional(&scaling.0)? {
            Some(origin) => (origin, Criterion::Euclidean),
            None => (&zeros[..], Criterion::Spherical),
        };
        let search = match &rows {
            Rows::Dense(rows) => either_precision!(Dense, rows, rows => {
                let rows = matrix(rows)?;
                run(py, n_threads, usize::MAX, |cancel| {
                    let space = DenseSpace::new(rows, origin, factor, cancel)?;
                    wide::start(space, criterion, weights, &settings, Limits { cancel, deadline })
                })
            }),
            Rows::Sparse(stored, columns, starts) => either_precision!(Values, stored, stored => {
                let rows = SparseRows::new(values(stored)?, values(columns)?, values(starts)?, factor.len())?;
                run(py, n_threads, usize::MAX, |cancel| {
                    wide::start(SparseSpace::new(rows, factor), criterion, weights, &settings, Limits { cancel, deadline })
                })
            }),
        }?;
        Ok(Self {
            search,
            steps: usize::MAX,
            n_threads,
            is_wide: true,
        })
    }

    /// The search under size limits.
    #[staticmethod]
    fn sized(
        problem: SizedProblem<'_>,
        size: usize,
        seed: u64,
        init: PyReadonlyArray2<'_, f64>,
        seconds: Option<f64>,
        n_threads: Option<usize>,
    ) -> PyResult<Self> {
        let (deadline, problem) = (deadline(seconds), problem.read()?);
        let settings = Settings {
            factor: &[],
            k: problem.k(),
            population_size: size,
            seed,
            init: Some(matrix(&init)?),
        };
        let search = run(init.py(), n_threads, usize::MAX, |cancel| {
            sized::start(problem, &settings, Limits { cancel, deadline })
        })?;
        Ok(Self {
            search,
            steps: 0,
            n_threads,
            is_wide: false,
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

    fn best_centres<'py>(&self, py: Python<'py>) -> PyResult<Output<'py>> {
        let centres = run(py, self.n_threads, self.steps / 4096, |_| {
            Ok(self.search.best_centres())
        })?;
        Ok(centres.into_pyarray(py))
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
