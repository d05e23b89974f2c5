//! `speciate._core.clustering.Population`, which runs a k-means search on rows held in memory.

use std::time::{Duration, Instant};

use numpy::{IntoPyArray, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{
    FloatMatrix, FloatVector, Output, RowsArray, Vector, either_precision, matrix, optional_values,
    sparse_rows, values,
};
use super::run::{LONG_JOB, run};
use crate::clustering::memetic;
use crate::clustering::search::{KMeansSearch, SearchSettings, StopConditions};
use crate::clustering::sized;
use crate::clustering::wide::{self, Criterion, DenseSpace, SparseSpace};
use crate::error::Result;

/// A k-means search in progress. A method that takes `seconds` stops at about that time limit, and
/// keeps the best solution found so far.
#[pyclass(module = "speciate._core.clustering")]
pub struct Population {
    search: Box<dyn KMeansSearch>,
    /// The approximate number of arithmetic operations needed to create one member.
    member_cost: usize,
    n_threads: Option<usize>,
    /// Whether this is the search for data with many columns.
    #[pyo3(get)]
    is_wide: bool,
}

/// Returns the time `seconds` from now, or `None` if there is no limit or it is too large.
fn deadline_after(seconds: Option<f64>) -> Option<Instant> {
    Instant::now().checked_add(Duration::try_from_secs_f64(seconds?.max(0.0)).ok()?)
}

/// The Python tuple (rows, weights, column factors, size limits, is_spherical). The size limits
/// have shape (k, 2). If `is_spherical` is true, the centres are normalised to unit length.
#[derive(FromPyObject)]
pub struct SizedProblemArgs<'py>(
    FloatMatrix<'py>,
    Option<Vector<'py>>,
    Vector<'py>,
    PyReadonlyArray2<'py, f64>,
    bool,
);

impl SizedProblemArgs<'_> {
    /// Copies (rows, weights, column scale factors, ...) into a k-means problem with size limits.
    fn to_problem(&self) -> PyResult<sized::SizedProblem> {
        let Self(rows, weights, factor, size_limits, is_spherical) = self;
        let (weights, factor) = (optional_values(weights)?, values(factor)?);
        let size_limits = matrix(size_limits)?;
        either_precision!(FloatMatrix, rows, rows => {
            Ok(sized::SizedProblem::new(matrix(rows)?, weights, factor, size_limits, *is_spherical)?)
        })
    }
}

/// Runs the final iterations of k-means with size limits, starting from `centres`. `convergence` is
/// (relative tolerance, maximum iterations). Returns (labels, centres, inertia), or `None` if no
/// assignment of the rows was found that satisfies the limits.
#[pyfunction]
pub fn finish_with_size_limits<'py>(
    py: Python<'py>,
    problem: SizedProblemArgs<'py>,
    centres: PyReadonlyArray2<'py, f64>,
    convergence: (f64, usize),
    seconds: Option<f64>,
    n_threads: Option<usize>,
) -> PyResult<Option<(Output<'py, i32>, Output<'py>, f64)>> {
    let deadline = deadline_after(seconds);
    let (problem, centres) = (problem.to_problem()?, matrix(&centres)?);
    let fit = run(py, n_threads, LONG_JOB, |cancel| {
        let stop = StopConditions { cancel, deadline };
        sized::finish_fit(&problem, centres, convergence, stop)
    })?;
    Ok(fit.map(|fit| {
        let labels = fit.labels.into_pyarray(py);
        (labels, fit.centres.into_pyarray(py), fit.inertia)
    }))
}

/// The settings for a new population, read from a Python tuple. See [`SearchSettings`].
#[derive(FromPyObject)]
struct StartArgs<'py> {
    #[pyo3(item(0))]
    k: usize,
    #[pyo3(item(1))]
    population_size: usize,
    #[pyo3(item(2))]
    seed: u64,
    #[pyo3(item(3))]
    init: Option<PyReadonlyArray2<'py, f64>>,
    /// The time limit for creating the first generation.
    #[pyo3(item(4))]
    seconds: Option<f64>,
    #[pyo3(item(5))]
    n_threads: Option<usize>,
}

impl StartArgs<'_> {
    /// Calls `start_search` without the GIL to create the first generation of k-means solutions.
    /// `factor` scales the columns. `member_cost` estimates the operations to create one solution.
    fn create_population(
        &self,
        py: Python<'_>,
        factor: &[f64],
        member_cost: usize,
        start_search: impl FnOnce(&SearchSettings, StopConditions) -> Result<Box<dyn KMeansSearch>>
        + Send,
    ) -> PyResult<Population> {
        let settings = SearchSettings {
            factor,
            k: self.k,
            population_size: self.population_size,
            seed: self.seed,
            init: self.init.as_ref().map(matrix).transpose()?,
        };
        let deadline = deadline_after(self.seconds);
        let cost = member_cost.saturating_mul(self.population_size);
        let search = run(py, self.n_threads, cost, |cancel| {
            start_search(&settings, StopConditions { cancel, deadline })
        })?;
        Ok(Population {
            search,
            member_cost,
            n_threads: self.n_threads,
            is_wide: false,
        })
    }
}

impl Population {
    /// Runs `step` without the GIL, for at most `seconds`. `cost` estimates its operations.
    fn run_step(
        &mut self,
        py: Python<'_>,
        cost: usize,
        seconds: Option<f64>,
        step: impl FnOnce(&mut dyn KMeansSearch, StopConditions) -> Result<()> + Send,
    ) -> PyResult<()> {
        let deadline = deadline_after(seconds);
        run(py, self.n_threads, cost, |cancel| {
            step(&mut *self.search, StopConditions { cancel, deadline })
        })
    }
}

#[pymethods]
impl Population {
    /// Starts the memetic search (a genetic algorithm with local search) on dense rows.
    #[new]
    fn new(
        rows: FloatMatrix<'_>,
        weights: Option<Vector<'_>>,
        factor: Vector<'_>,
        start: StartArgs<'_>,
    ) -> PyResult<Self> {
        let (py, weights, factor) = (factor.py(), optional_values(&weights)?, values(&factor)?);
        either_precision!(FloatMatrix, &rows, rows => {
            let rows = matrix(rows)?;
            // This is n * d * k, with allowances for the overhead per centre and per value.
            let member_cost = rows.n_rows() * (rows.n_columns() + 16) * (start.k + 32);
            start.create_population(py, factor, member_cost, |settings, stop| {
                memetic::start(rows, weights, settings, stop)
            })
        })
    }

    /// Starts the search for data with many columns. `blocks` yields dense blocks of rows, or one
    /// sparse matrix. `origin` is a point near the mean of the rows. `origin=None` selects
    /// spherical k-means, in which the rows and the centres have unit length.
    #[staticmethod]
    fn wide(
        blocks: Bound<'_, PyAny>,
        weights: Option<Vector<'_>>,
        origin: Option<Vector<'_>>,
        factor: Vector<'_>,
        start: StartArgs<'_>,
    ) -> PyResult<Self> {
        let (py, weights, factor) = (factor.py(), optional_values(&weights)?, values(&factor)?);
        let d = factor.len();
        let (mut space, criterion) = match optional_values(&origin)? {
            Some(origin) => (DenseSpace::new(origin, factor), Criterion::Euclidean),
            None => (DenseSpace::new(&vec![0.0; d], factor), Criterion::Spherical),
        };
        let mark_wide = |population| Self {
            is_wide: true,
            ..population
        };
        for block in blocks.try_iter()? {
            match &block?.extract()? {
                RowsArray::Dense(rows) => either_precision!(FloatMatrix, rows, rows => {
                    let rows = matrix(rows)?;
                    run(py, start.n_threads, LONG_JOB, |cancel| space.extend(rows, cancel))?
                }),
                RowsArray::Sparse(data, indices, indptr) => {
                    either_precision!(FloatVector, data, data => {
                        let rows = sparse_rows(data, indices, indptr, d)?;
                        return start.create_population(py, factor, LONG_JOB, |settings, stop| {
                            let space = SparseSpace::new(rows, factor);
                            wide::start(space, criterion, weights, settings, stop)
                        }).map(mark_wide);
                    })
                }
            }
        }
        let population = start.create_population(py, factor, LONG_JOB, |settings, stop| {
            wide::start(space, criterion, weights, settings, stop)
        });
        population.map(mark_wide)
    }

    /// Starts the search for k-means with limits on the cluster sizes.
    #[staticmethod]
    fn sized(
        py: Python<'_>,
        problem: SizedProblemArgs<'_>,
        start: StartArgs<'_>,
    ) -> PyResult<Self> {
        let problem = problem.to_problem()?;
        let factor = &[]; // The problem has its own column factors.
        start.create_population(py, factor, LONG_JOB, |settings, stop| {
            sized::start(problem, settings, stop)
        })
    }

    /// Runs one generation, with about `work` CPU cycles for the children of each k-means solution.
    fn breed(&mut self, py: Python<'_>, work: usize, seconds: Option<f64>) -> PyResult<()> {
        self.run_step(py, LONG_JOB, seconds, |search, stop| {
            search.breed(work, stop)
        })
    }

    /// Keeps the best `keep` k-means solutions, and adds new ones until there are `size` of them.
    fn renew(
        &mut self,
        py: Python<'_>,
        keep: usize,
        size: usize,
        seconds: Option<f64>,
    ) -> PyResult<()> {
        self.run_step(py, LONG_JOB, seconds, |search, stop| {
            search.renew(keep, size, stop)
        })
    }

    /// Adds centres to every k-means solution in the population until it has `k` of them.
    fn extend(&mut self, py: Python<'_>, k: usize) -> PyResult<()> {
        let seconds = None; // There is no time limit.
        self.run_step(py, LONG_JOB, seconds, |search, stop| search.extend(k, stop))
    }

    /// Refines the best solution for at most `seconds`. Under size limits, this does nothing.
    fn polish(&mut self, py: Python<'_>, seconds: Option<f64>) -> PyResult<()> {
        let operations = self.member_cost / 32; // An estimate. Short jobs skip the thread pool.
        self.run_step(py, operations, seconds, |search, stop| search.polish(stop))
    }

    fn best_inertia(&self) -> f64 {
        self.search.best_inertia()
    }

    /// Returns the centres of the best solution in the original units, flattened from shape (k, d).
    fn best_centres<'py>(&self, py: Python<'py>) -> PyResult<Output<'py>> {
        let cost = self.member_cost / 4096; // This is tiny compared with creating a member.
        let centres = run(py, self.n_threads, cost, |_| Ok(self.search.best_centres()))?;
        Ok(centres.into_pyarray(py))
    }

    /// Returns (children created, estimated CPU cycles) since the number of centres last changed.
    fn effort(&self) -> (usize, usize) {
        let effort = self.search.effort();
        (effort.children, effort.work)
    }

    /// Returns whether the inertia is too small to be accurate in the number type of this search.
    fn needs_more_precision(&self) -> bool {
        self.search.needs_more_precision()
    }

    /// Returns the number of points that are clustered. Duplicate rows may count as one point.
    fn n_points(&self) -> usize {
        self.search.n_points()
    }
}
