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

/// The number of clusters, the population's size, the seed, the first member's centres, the seconds
/// that the first generation may take, and the number of threads.
#[derive(FromPyObject)]
struct Start<'py>(
    usize,
    usize,
    u64,
    Option<PyReadonlyArray2<'py, f64>>,
    Option<f64>,
    Option<usize>,
);

impl Start<'_> {
    /// The population whose first generation `begin` makes. `steps` are as in [`Population`].
    fn run(
        &self,
        py: Python<'_>,
        factor: &[f64],
        steps: usize,
        begin: impl FnOnce(&Settings, Limits) -> Result<Box<dyn Search>> + Send,
    ) -> PyResult<Population> {
        let &Self(k, population_size, seed, ref init, seconds, n_threads) = self;
        let (init, deadline) = (init.as_ref().map(matrix).transpose()?, deadline(seconds));
        let settings = Settings {
            factor,
            k,
            population_size,
            seed,
            init,
        };
        let search = run(
            py,
            n_threads,
            steps.saturating_mul(population_size),
            |cancel| begin(&settings, Limits { cancel, deadline }),
        )?;
        Ok(Population {
            search,
            steps,
            n_threads,
            is_wide: false,
        })
    }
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
    fn new(
        rows: Dense<'_>,
        weights: Option<Vector<'_>>,
        factor: Vector<'_>,
        start: Start<'_>,
    ) -> PyResult<Self> {
        let (py, weights, factor) = (factor.py(), optional(&weights)?, values(&factor)?);
        either_precision!(Dense, &rows, rows => {
            let rows = matrix(rows)?;
            let steps = rows.n_rows() * (rows.n_columns() + 16) * (start.0 + 32);
            start.run(py, factor, steps, |settings, limits| memetic::start(rows, weights, settings, limits))
        })
    }

    /// The search for wide rows, which come as an iterable of dense blocks or of one sparse one.
    /// `origin` is near their mean. Without it, the rows and the centres have length 1.
    #[staticmethod]
    fn wide(
        blocks: Bound<'_, PyAny>,
        weights: Option<Vector<'_>>,
        origin: Option<Vector<'_>>,
        factor: Vector<'_>,
        start: Start<'_>,
    ) -> PyResult<Self> {
        let (py, weights, factor) = (factor.py(), optional(&weights)?, values(&factor)?);
        let (mut space, criterion) = match optional(&origin)? {
            Some(origin) => (DenseSpace::new(origin, factor), Criterion::Euclidean),
            None => (
                DenseSpace::new(&vec![0.0; factor.len()], factor),
                Criterion::Spherical,
            ),
        };
        let is_wide = |population| Self {
            is_wide: true,
            ..population
        };
        for block in blocks.try_iter()? {
            match &block?.extract()? {
                Rows::Dense(rows) => either_precision!(Dense, rows, rows => {
                    let rows = matrix(rows)?;
                    run(py, start.5, usize::MAX, |cancel| space.extend(rows, cancel))?
                }),
                Rows::Sparse(stored, columns, starts) => {
                    either_precision!(Values, stored, stored => {
                        let rows = SparseRows::new(values(stored)?, values(columns)?, values(starts)?, factor.len())?;
                        return start.run(py, factor, usize::MAX, |settings, limits| {
                            wide::start(SparseSpace::new(rows, factor), criterion, weights, settings, limits)
                        }).map(is_wide);
                    })
                }
            }
        }
        start
            .run(py, factor, usize::MAX, |settings, limits| {
                wide::start(space, criterion, weights, settings, limits)
            })
            .map(is_wide)
    }

    /// The search under size limits.
    #[staticmethod]
    fn sized(py: Python<'_>, problem: SizedProblem<'_>, start: Start<'_>) -> PyResult<Self> {
        let problem = problem.read()?;
        start.run(py, &[], usize::MAX, |settings, limits| {
            sized::start(problem, settings, limits)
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
