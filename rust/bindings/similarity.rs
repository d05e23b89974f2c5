//! The bindings of `speciate._core.similarity`.

use numpy::{PyArray1, PyReadonlyArray2, PyReadwriteArray1};
use pyo3::prelude::*;

use super::arrays::{Output, Vector, matrix, values};
use super::run::run;
use crate::error::Error;
use crate::matrix::Matrix;
use crate::similarity::{
    self, DropLimit, Geometry, Keep, Moments, PairMeasure, PopulationMoments, Rule,
};

/// The fields of Python's `operators.Interval`: count, mean, variance and half-width.
type Interval = (usize, f64, f64, f64);

/// Chooses Park et al.'s similarity rule as it is printed, or our unit-free correction of it.
fn rule_from_flag(as_printed: bool) -> Rule {
    if as_printed {
        Rule::AsPrinted
    } else {
        Rule::Corrected
    }
}

/// Estimates the operations to measure all pairs: d + 16 for each, divided by a SIMD speed-up of 4.
fn pass_cost(population: Matrix<f64>) -> PyResult<usize> {
    Ok(similarity::n_pairs(population.n_rows())? * (population.n_columns() + 16) / 4)
}

/// Returns n (n - 1) / 2, or raises an error if there are too many candidates.
#[pyfunction]
fn n_pairs(n_candidates: usize) -> PyResult<usize> {
    Ok(similarity::n_pairs(n_candidates)?)
}

/// Returns the distance from each candidate (a row of `population`) to `reference`.
#[pyfunction]
fn radii<'py>(population: PyReadonlyArray2<'py, f64>, reference: Vector) -> PyResult<Output<'py>> {
    let py = population.py();
    let (population, reference) = (matrix(&population)?, values(&reference)?);
    let radii = py.detach(|| similarity::radii(population, reference))?;
    Ok(PyArray1::from_vec(py, radii))
}

/// Fills `out` with the named measure for every pair, in the order of SciPy's `pdist`.
#[pyfunction]
fn pairwise(
    py: Python<'_>,
    population: PyReadonlyArray2<f64>,
    reference: Vector,
    measure: &str,
    mut out: PyReadwriteArray1<f64>,
    n_threads: Option<usize>,
) -> PyResult<()> {
    let (population, reference) = (matrix(&population)?, values(&reference)?);
    let measure = match measure {
        "distance" => PairMeasure::Distance,
        "angle" => PairMeasure::Angle,
        "sub_objective" => PairMeasure::SubObjective,
        _ => {
            let message = format!("Expected distance, angle or sub_objective, but got {measure}.");
            return Err(Error::InvalidInput(message).into());
        }
    };
    let out = out.as_slice_mut()?;
    run(py, n_threads, pass_cost(population)?, |cancel| {
        Geometry::new(population, reference, Rule::AsPrinted)?.pairwise(measure, out, cancel)
    })
}

/// Returns the confidence intervals, at the z-score `z`, of the candidates' mean radius, distance
/// and angle about `reference`, and the dissimilarity threshold: the width of the narrowest one.
#[pyfunction]
fn intervals(
    py: Python<'_>,
    population: PyReadonlyArray2<f64>,
    reference: Vector,
    z: f64,
    as_printed: bool,
    n_threads: Option<usize>,
) -> PyResult<([Interval; 3], f64)> {
    let (population, reference) = (matrix(&population)?, values(&reference)?);
    let cost = 2 * pass_cost(population)?; // One pass for distances, and one for angles.
    let moments = run(py, n_threads, cost, |cancel| {
        let geometry = Geometry::new(population, reference, rule_from_flag(as_printed))?;
        PopulationMoments::new(&geometry, cancel)
    })?;
    let interval = |m: Moments| (m.count, m.mean, m.variance(), m.half_width(z));
    let intervals = [moments.radius, moments.distance, moments.angle].map(interval);
    Ok((intervals, moments.threshold(z)))
}

/// Groups similar candidates. Returns the index of each one's surviving representative, and the
/// z-score that sets the merging threshold: `z`, or one that leaves `max_survivors` if that is set.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn drop_out<'py>(
    py: Python<'py>,
    population: PyReadonlyArray2<f64>,
    reference: Vector,
    z: f64,
    max_survivors: Option<usize>,
    keep_nearer: bool,
    as_printed: bool,
    n_threads: Option<usize>,
) -> PyResult<(Output<'py, i64>, f64)> {
    let (population, reference) = (matrix(&population)?, values(&reference)?);
    let keep = if keep_nearer {
        Keep::Nearer
    } else {
        Keep::Farther
    };
    let limit = max_survivors.map_or(DropLimit::Z(z), DropLimit::Survivors);
    let rule = rule_from_flag(as_printed);
    let cost = 3 * pass_cost(population)?; // Two passes for the threshold, and one to merge.
    let groups = run(py, n_threads, cost, |cancel| {
        similarity::drop_out(population, reference, rule, keep, limit, cancel)
    })?;
    let indices = groups.representatives.iter().map(|&index| index as i64);
    Ok((PyArray1::from_iter(py, indices), groups.z))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module: n_pairs, radii, pairwise, intervals, drop_out)
}
