//! `speciate._core.posterior`.

use std::sync::OnceLock;

use numpy::PyArray1;
use pyo3::prelude::*;

use super::arrays::Vector;
use super::optimization::{Grid, Matrix, to_evaluation, to_numpy};
use super::run::{ALL_CORES, LONG_JOB, run};
use crate::ensure;
use crate::error::Result;
use crate::optimization::posterior::{self, Feasibility, Group, Likelihood, Problem, Scale};
use crate::parallel::Cancel;

type Points = Vec<Vec<f64>>;

/// The sampler of a fit's posterior. See [`posterior::Sampler`] for its methods.
#[pyclass(module = "speciate._core.posterior")]
struct Sampler {
    inner: posterior::Sampler,
    /// The user's cheap constraints, as a function that says whether a point satisfies them.
    is_feasible: Option<Py<PyAny>>,
}

#[pymethods]
impl Sampler {
    /// Each of `scales` is (sign, size). The sign is that of a linear parameter, whose size is the
    /// coordinate of its zero. With the sign 0, the size is the width of a logarithmic axis, or 0.
    #[new]
    fn new(
        grid: &Grid,
        scales: Vec<(f64, f64)>,
        groups: Vec<(Vec<Vec<usize>>, f64)>,
        noise: (bool, bool, bool),
        depths: [f64; 2],
        seed: u64,
        is_feasible: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        ensure!(
            scales.len() == grid.0.dimension(),
            "Each axis of the box needs one scale."
        );
        let scale = |(sign, size): (f64, f64)| match (sign, size) {
            (0.0, 0.0) => Scale::Unwarped,
            (0.0, width) => Scale::Logarithmic { width },
            (sign, zero) => Scale::Linear { zero, sign },
        };
        let (is_absolute, is_correlated, is_noisy) = noise;
        let groups = groups
            .into_iter()
            .map(|(curves, min_level)| Group { curves, min_level });
        let likelihood = Likelihood::new(groups.collect(), is_absolute, is_correlated)?;
        let problem = Problem::new(
            grid.0.clone(),
            scales.into_iter().map(scale).collect(),
            likelihood,
            is_noisy,
        );
        Ok(Self {
            inner: posterior::Sampler::new(problem, depths, seed),
            is_feasible,
        })
    }

    fn update(
        &mut self,
        py: Python,
        results: Vec<(Vector, Bound<PyAny>)>,
        n_tests: usize,
    ) -> PyResult<()> {
        let evaluations = results.iter().map(|(x, outcome)| to_evaluation(x, outcome));
        let (evaluations, inner) = (evaluations.collect::<PyResult<_>>()?, &mut self.inner);
        run_constrained(py, &self.is_feasible, |feasibility, cancel| {
            inner.update(evaluations, n_tests, feasibility, cancel)
        })
    }

    fn is_confirmed(&self) -> bool {
        self.inner.is_confirmed()
    }

    fn propose(&self, py: Python, count: usize) -> PyResult<Points> {
        run(py, ALL_CORES, LONG_JOB, |cancel| {
            self.inner.propose(count, cancel)
        })
    }

    fn draws(&mut self, py: Python) -> PyResult<Points> {
        let inner = &mut self.inner;
        run_constrained(py, &self.is_feasible, |feasibility, cancel| {
            inner.draws(feasibility, cancel)
        })
    }

    fn profile(&self, py: Python, directions: Points, depths: Vec<f64>) -> PyResult<Points> {
        run_constrained(py, &self.is_feasible, |feasibility, cancel| {
            self.inner
                .profile(&directions, &depths, feasibility, cancel)
        })
    }

    fn smoother<'py>(&self, py: Python<'py>, points: Points) -> Matrix<'py> {
        to_numpy(py, &py.detach(|| self.inner.smoother(points)))
    }

    fn draw_noise(&self, py: Python, points: Points) -> Vec<Vec<(f64, f64)>> {
        py.detach(|| self.inner.draw_noise(points))
    }
}

/// Runs `job` with the user's constraints. They need not be thread-safe, so the job then runs on
/// the caller's thread. After their first error, every point counts as infeasible.
fn run_constrained<R: Send>(
    py: Python,
    is_feasible: &Option<Py<PyAny>>,
    job: impl FnOnce(Feasibility, &Cancel) -> Result<R> + Send,
) -> PyResult<R> {
    let Some(is_feasible) = is_feasible else {
        return run(py, ALL_CORES, LONG_JOB, |cancel| job(None, cancel));
    };
    let (error, cancel) = (OnceLock::new(), Cancel::default());
    let call = |x: &[f64]| {
        let answer = |py: Python| {
            is_feasible
                .call1(py, (PyArray1::from_slice(py, x),))?
                .extract(py)
        };
        error.get().is_none()
            && Python::attach(answer).unwrap_or_else(|raised: PyErr| {
                error.get_or_init(|| raised);
                cancel.set();
                false
            })
    };
    let result = py.detach(|| job(Some(&call), &cancel));
    error.into_inner().map_or_else(|| Ok(result?), Err)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Sampler>()
}
