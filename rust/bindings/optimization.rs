//! `speciate._core.optimization`.

use std::cell::OnceCell;

use faer::Mat;
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;

use super::arrays::{self, Output, Vector};
use crate::ensure;
use crate::optimization::archive;
use crate::optimization::constraints::{Constraints, Margins};
use crate::optimization::engine::{self, Options};
use crate::optimization::estimates::{gain, jacobian, noise};
use crate::optimization::evaluation::Evaluation;
use crate::optimization::global::cma::Distribution;
use crate::optimization::grid::{self, Axis, SumLimits};
use crate::optimization::local::stop::StoppingRule;

pub type Matrix<'py> = Bound<'py, PyArray2<f64>>;
/// The fields of [`noise::Estimate`].
type Estimate = (usize, Vec<f64>, Vec<f64>, Vec<f64>, Vec<f64>, f64);

/// The box in which the searches work.
#[pyclass(module = "speciate._core.optimization", frozen)]
pub struct Grid(pub grid::Grid);

#[pymethods]
impl Grid {
    #[new]
    fn new(
        axes: Vec<(f64, u64, bool)>,
        groups: Vec<(usize, usize)>,
        sums: Vec<(Vec<f64>, f64, f64)>,
    ) -> PyResult<Self> {
        let sums = sums
            .into_iter()
            .map(|(weights, low, high)| SumLimits { weights, low, high });
        let groups = groups.into_iter().map(|(start, end)| start..end);
        let axis = |(low, levels, is_nominal)| Axis {
            low,
            levels,
            is_nominal,
            typical: 1.0,
        };
        Ok(Self(grid::Grid::new(
            axes.into_iter().map(axis).collect(),
            groups.collect(),
            sums.collect(),
        )?))
    }

    fn snap<'py>(&self, py: Python<'py>, x: Vector) -> PyResult<Output<'py>> {
        let x = arrays::values(&x)?.to_vec();
        ensure!(
            x.len() == self.0.dimension(),
            "The point x must have exactly one coordinate for each axis of the search box."
        );
        Ok(PyArray1::from_vec(py, self.0.snap(x)))
    }
}

/// The evaluations, and the estimates that models make from them.
#[pyclass(module = "speciate._core.optimization")]
struct Archive(archive::Archive);

#[pymethods]
impl Archive {
    #[new]
    fn new(grid: &Grid, noisy: bool) -> Self {
        Self(archive::Archive::new(grid.0.clone(), noisy))
    }

    fn add(&mut self, x: Vector, outcome: &Bound<PyAny>, is_repeat: bool) -> PyResult<usize> {
        let evaluation = to_evaluation(&x, outcome)?;
        if is_repeat {
            self.0.compare_with_earlier(&evaluation);
        }
        Ok(self.0.add(evaluation)?)
    }

    fn is_noisy(&self) -> bool {
        self.0.is_noisy
    }

    fn expect_sizes(&mut self, typical: Vec<f64>) -> PyResult<()> {
        ensure!(
            typical.iter().all(|size| (1e-100..=1.0).contains(size)),
            "Each parameter's typical size must be from 1e-100 to 1 times the width of its bounds."
        );
        for (axis, size) in self.0.grid.axes.iter_mut().zip(typical) {
            axis.typical = size;
        }
        Ok(())
    }

    fn best(&self) -> Option<usize> {
        self.0.best
    }

    fn remaining_gain(&self, py: Python, quantile: f64) -> Option<f64> {
        py.detach(|| gain::remaining_gain(&self.0, quantile))
    }

    /// The point with the best mean or, with several objectives, those that may be on the front.
    fn estimate_means(&self, py: Python, centres: Vec<usize>, quantile: f64) -> Vec<Estimate> {
        let estimates = py.detach(|| {
            if self.0.has_objectives() {
                noise::front_means(&self.0, quantile).unwrap_or_default()
            } else {
                Vec::from_iter(noise::best_mean(&self.0, &centres, quantile))
            }
        });
        let to_tuple = |estimate: noise::Estimate| {
            let residuals = self.0.compression.expand(estimate.residuals);
            (
                estimate.index,
                estimate.means,
                estimate.errors,
                residuals,
                estimate.margins,
                estimate.violation,
            )
        };
        estimates.into_iter().map(to_tuple).collect()
    }

    fn jacobian<'py>(
        &self,
        py: Python<'py>,
        index: usize,
        spacing: f64,
    ) -> Option<(Matrix<'py>, Matrix<'py>)> {
        let (jacobian, covariance) = py.detach(|| jacobian::jacobian(&self.0, index, spacing))?;
        let jacobian = self.0.compression.expand_columns(jacobian);
        Some((to_numpy(py, &jacobian), to_numpy(py, &covariance)))
    }
}

/// The adaptive search. A step takes from microseconds to a fraction of a second, and calls the
/// user's constraints, so it runs on the caller's thread, without the GIL.
#[pyclass(module = "speciate._core.optimization")]
struct Engine(engine::Engine, Py<Archive>);

#[pymethods]
impl Engine {
    #[new]
    fn new(
        archive: Bound<Archive>,
        seed: u64,
        start: Option<Vec<f64>>,
        population_size: usize,
        population_limit: usize,
        stop: Option<(f64, f64, f64, usize)>,
    ) -> PyResult<Self> {
        let stop = stop.map(|(absolute, relative, quantile, window)| StoppingRule {
            absolute,
            relative,
            quantile,
            window,
        });
        let options = Options {
            start,
            population_size,
            population_limit,
            stop,
        };
        let engine = engine::Engine::new(&archive.try_borrow()?.0, options, seed)?;
        Ok(Self(engine, archive.unbind()))
    }

    fn propose<'py>(
        &mut self,
        py: Python<'py>,
        ticket: u64,
        z: f64,
        margins: Option<Py<PyAny>>,
    ) -> PyResult<Output<'py>> {
        let (engine, archive) = (&mut self.0, &self.1.try_borrow(py)?.0);
        let x = py.detach(|| {
            // After the first error, the step finishes without calling the constraints again.
            let error = OnceCell::new();
            let call = |x: &[f64]| match &margins {
                Some(margins) if error.get().is_none() => Python::attach(|py| {
                    margins
                        .call1(py, (PyArray1::from_slice(py, x),))?
                        .extract(py)
                })
                .unwrap_or_else(|raised: PyErr| {
                    error.get_or_init(|| raised);
                    Vec::new()
                }),
                _ => Vec::new(),
            };
            let constraints = Constraints(margins.is_some().then_some(&call as Margins));
            let x = engine.propose(archive, ticket, z, constraints);
            error.into_inner().map_or(Ok(x), Err)
        })?;
        Ok(PyArray1::from_vec(py, x))
    }

    fn observe(
        &mut self,
        py: Python,
        index: usize,
        ticket: Option<u64>,
        spent: bool,
    ) -> PyResult<()> {
        let archive = &self.1.try_borrow(py)?.0;
        check_index(archive, index)?;
        self.0.observe(archive, index, ticket, spent);
        Ok(())
    }

    fn take_generations(&mut self) -> Vec<(usize, usize)> {
        std::mem::take(&mut self.0.generations)
    }

    fn needs_repeat(&self, py: Python, ticket: u64) -> PyResult<bool> {
        Ok(self.0.needs_repeat(&self.1.try_borrow(py)?.0, ticket))
    }

    /// The fields of [`engine::Status`].
    fn status(&self, py: Python) -> PyResult<(bool, bool, bool, bool)> {
        let status = self.0.status(&self.1.try_borrow(py)?.0);
        Ok((
            status.has_converged,
            status.meets_stop,
            status.is_on_plateau,
            status.is_at_kink,
        ))
    }

    fn far_and_diverged_axes(
        &self,
        py: Python,
        index: usize,
    ) -> PyResult<(Vec<usize>, Vec<usize>)> {
        let archive = &self.1.try_borrow(py)?.0;
        check_index(archive, index)?;
        Ok(self.0.scheduler.far_and_diverged_axes(archive, index))
    }

    /// Each basin's best index, whether that is a confirmed minimum, and its number of descents.
    fn minima(&self, py: Python, best: usize) -> PyResult<Vec<(usize, bool, usize)>> {
        let archive = &self.1.try_borrow(py)?.0;
        check_index(archive, best)?;
        let minima = self.0.scheduler.minima(archive, best).into_iter();
        Ok(minima
            .map(|basin| (basin.index, basin.is_confirmed, basin.n_descents))
            .collect())
    }
}

/// CMA-ES's mean, step size and covariance after some generations, each ranked best first.
#[pyfunction]
fn cma_after<'py>(
    py: Python<'py>,
    mean: Vec<f64>,
    sigma: f64,
    generations: Vec<Vec<Vec<f64>>>,
) -> PyResult<(Vec<f64>, f64, Matrix<'py>)> {
    let mut distribution = Distribution::new(mean, sigma);
    for ranked in &generations {
        let is_valid =
            ranked.len() > 1 && ranked.iter().all(|x| x.len() == distribution.mean.len());
        ensure!(
            is_valid,
            "Each CMA-ES generation needs at least 2 points, with as many coordinates as the mean."
        );
        distribution.update(ranked, f64::INFINITY);
    }
    Ok((
        distribution.mean,
        distribution.sigma,
        to_numpy(py, &distribution.covariance),
    ))
}

/// Reads Python's `Observation` at the point `x`.
pub fn to_evaluation(x: &Vector, outcome: &Bound<PyAny>) -> PyResult<Evaluation> {
    let vector = |name| -> PyResult<_> {
        Ok(arrays::values(&outcome.getattr(name)?.extract::<Vector>()?)?.to_vec())
    };
    Ok(Evaluation {
        x: arrays::values(x)?.to_vec(),
        value: outcome.getattr("value")?.extract()?,
        residuals: vector("residuals")?,
        objectives: vector("objectives")?,
        margins: vector("constraints")?,
    })
}

fn check_index(archive: &archive::Archive, index: usize) -> PyResult<()> {
    ensure!(
        index < archive.evaluations.len(),
        "The archive has no evaluation with the index {index}."
    );
    Ok(())
}

pub fn to_numpy<'py>(py: Python<'py>, matrix: &Mat<f64>) -> Matrix<'py> {
    let array = numpy::ndarray::Array2::from_shape_fn(matrix.shape(), |index| matrix[index]);
    PyArray2::from_owned_array(py, array)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Grid>()?;
    module.add_class::<Archive>()?;
    module.add_class::<Engine>()?;
    module.add_function(wrap_pyfunction!(cma_after, module)?)
}
