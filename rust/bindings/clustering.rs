//! `speciate._core.clustering`.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::arrays::{
    Dense, Output, Rows, Values, ValuesOut, Vector, either_precision, matrix, optional, values,
};
use super::run::run;
use crate::clustering::sampling::{self, Importance, Sampler};
use crate::clustering::silhouette::{self, Partitions, Points};
use crate::kernels::{
    self, DenseDistances, Distances, Means, Scaling, SparseDistances, SparseRows,
};
use crate::matrix::Matrix;

/// SIMD does this many of a kernel's multiplications in the time of one scalar step.
const SIMD_GAIN: usize = 16;

/// Rows, centres, and the origin and factor of the scaling.
#[derive(FromPyObject)]
struct Pairing<'py>(
    Rows<'py>,
    PyReadonlyArray2<'py, f64>,
    Vector<'py>,
    Vector<'py>,
);

impl Pairing<'_> {
    fn distances(&self) -> PyResult<Box<dyn Distances + '_>> {
        let centres = matrix(&self.1)?;
        let scaling = Scaling {
            origin: values(&self.2)?,
            factor: values(&self.3)?,
        };
        Ok(match &self.0 {
            Rows::Dense(rows) => either_precision!(Dense, rows, rows => {
                Box::new(DenseDistances::new(matrix(rows)?, centres, scaling)?)
            }),
            Rows::Sparse(stored, columns, starts) => {
                either_precision!(Values, stored, stored => {
                    let d = centres.n_columns();
                    let rows = SparseRows::new(values(stored)?, values(columns)?, values(starts)?, d)?;
                    Box::new(SparseDistances::new(rows, centres, scaling)?)
                })
            }
        })
    }
}

fn pass_steps(source: &dyn Distances) -> usize {
    source.n_rows() * (source.row_size() + 4) * (source.centres().n_rows() + 16) / SIMD_GAIN
}

/// The inertia of each row of `population`, a chromosome's centres end to end.
#[pyfunction]
fn population_inertia<'py>(
    py: Python<'py>,
    data: Dense<'py>,
    weights: Option<Vector<'py>>,
    population: Dense<'py>,
    n_threads: Option<usize>,
) -> PyResult<Output<'py>> {
    fn evaluate<T: kernels::Float>(
        py: Python<'_>,
        (data, population): (Matrix<T>, Matrix<T>),
        weights: kernels::Weights,
        n_threads: Option<usize>,
    ) -> PyResult<Vec<f64>> {
        let steps = data.n_rows().saturating_mul(population.values().len()) / (SIMD_GAIN / 4);
        run(py, n_threads, steps, |cancel| {
            kernels::population_inertia(data, weights, population, cancel)
        })
    }
    let weights = optional(&weights)?;
    let inertia = match (&data, &population) {
        (Dense::Double(a), Dense::Double(b)) => {
            evaluate(py, (matrix(a)?, matrix(b)?), weights, n_threads)
        }
        (Dense::Single(a), Dense::Single(b)) => {
            evaluate(py, (matrix(a)?, matrix(b)?), weights, n_threads)
        }
        _ => Err(PyTypeError::new_err(
            "the data and the population differ in precision",
        )),
    };
    Ok(inertia?.into_pyarray(py))
}

/// The total weight, whether there are gaps, and each column's weight of gaps, low, high, mean and
/// variance.
#[pyfunction]
fn column_statistics<'py>(
    py: Python<'py>,
    rows: Dense<'py>,
    weights: Option<Vector<'py>>,
    n_threads: Option<usize>,
) -> PyResult<(f64, bool, [Output<'py>; 5])> {
    let weights = optional(&weights)?;
    let found = either_precision!(Dense, &rows, rows => {
        let rows = matrix(rows)?;
        run(py, n_threads, rows.values().len(), |cancel| kernels::column_statistics(rows, weights, cancel))?
    });
    let columns = [
        found.gap_weights,
        found.low,
        found.high,
        found.mean,
        found.variance,
    ];
    Ok((
        found.weight,
        found.has_gaps,
        columns.map(|column| column.into_pyarray(py)),
    ))
}

type Totals<'py> = (
    Output<'py>,
    Output<'py>,
    Output<'py>,
    Output<'py, usize>,
    Output<'py>,
    Output<'py>,
);

/// Fills `labels`. Returns each cluster's weight, inertia, farthest distance and row, and mean,
/// and `with_gaps` the weight behind each cell of the means.
#[pyfunction]
fn assign<'py>(
    py: Python<'py>,
    pairing: Pairing<'py>,
    weights: Option<Vector<'py>>,
    mut labels: PyReadwriteArray1<'py, i32>,
    with_means: bool,
    with_gaps: bool,
    n_threads: Option<usize>,
) -> PyResult<Totals<'py>> {
    let source = &*pairing.distances()?;
    let (weights, labels) = (optional(&weights)?, labels.as_slice_mut()?);
    let means = match (with_means, with_gaps) {
        (false, _) => Means::Skipped,
        (true, false) => Means::OfRows,
        (true, true) => Means::OfCells,
    };
    let totals = run(py, n_threads, pass_steps(source), |cancel| {
        kernels::assign(source, weights, labels, means, cancel)
    })?;
    let (distances, rows): (Vec<f64>, Vec<usize>) = totals.farthest.into_iter().unzip();
    let [weights, inertia, distances, means, cells] = [
        totals.weights,
        totals.inertia,
        distances,
        totals.means,
        totals.cell_weights,
    ]
    .map(|array| array.into_pyarray(py));
    Ok((
        weights,
        inertia,
        distances,
        rows.into_pyarray(py),
        means,
        cells,
    ))
}

/// Fills `labels`, and `squares` unless it is empty. Returns whether all distances are finite.
#[pyfunction]
fn label(
    py: Python<'_>,
    pairing: Pairing<'_>,
    mut labels: PyReadwriteArray1<'_, i32>,
    mut squares: PyReadwriteArray1<'_, f64>,
    n_threads: Option<usize>,
) -> PyResult<bool> {
    let (source, labels) = (&*pairing.distances()?, labels.as_slice_mut()?);
    let squares = squares.as_slice_mut()?;
    run(py, n_threads, pass_steps(source), |cancel| {
        kernels::label(source, labels, squares, cancel)
    })
}

/// Fills `output` with the distances times `unit`. Returns whether all are finite.
#[pyfunction]
fn transform(
    py: Python<'_>,
    pairing: Pairing<'_>,
    unit: f64,
    mut output: ValuesOut<'_>,
    n_threads: Option<usize>,
) -> PyResult<bool> {
    let source = &*pairing.distances()?;
    either_precision!(ValuesOut, &mut output, output => {
        let output = output.as_slice_mut()?;
        let steps = pass_steps(source) + 4 * output.len();
        run(py, n_threads, steps, |cancel| kernels::transform(source, unit, output, cancel))
    })
}

type Sample<'py> = (Output<'py, usize>, Output<'py>, Output<'py>);

/// The rows, importances and priorities of a priority sample. `sampler` is the seed, the first
/// row's place and the floor; `importance` a pairing, the clusters' bases and the distance's share.
#[pyfunction]
fn draw_sample<'py>(
    py: Python<'py>,
    n_rows: usize,
    weights: Option<Vector<'py>>,
    importance: Option<(Pairing<'py>, Vector<'py>, f64)>,
    sampler: (u64, u64, f64),
    n_threads: Option<usize>,
) -> PyResult<Sample<'py>> {
    let source = importance
        .as_ref()
        .map(|parts| parts.0.distances())
        .transpose()?;
    let importance = match (&source, &importance) {
        (Some(source), Some((_, base, per_distance))) => Some(Importance {
            source: &**source,
            base: values(base)?,
            per_distance: *per_distance,
        }),
        _ => None,
    };
    let (weights, (seed, first_row, floor)) = (optional(&weights)?, sampler);
    let sampler = Sampler {
        seed,
        first_row,
        floor,
    };
    let steps = source.as_deref().map_or(4 * n_rows, pass_steps);
    let drawn = run(py, n_threads, steps, |cancel| {
        sampling::draw(n_rows, weights, importance.as_ref(), &sampler, cancel)
    })?;
    Ok((
        PyArray1::from_iter(py, drawn.iter().map(|drawn| drawn.row)),
        PyArray1::from_iter(py, drawn.iter().map(|drawn| drawn.importance)),
        PyArray1::from_iter(py, drawn.iter().map(|drawn| drawn.priority)),
    ))
}

/// The silhouette of each of the `scored` rows in each partition, a row of `labels`.
#[pyfunction]
fn silhouettes<'py>(
    rows: Rows<'py>,
    n_columns: usize,
    weights: Vector<'py>,
    labels: PyReadonlyArray2<'py, u32>,
    scored: PyReadonlyArray1<'py, usize>,
    n_threads: Option<usize>,
) -> PyResult<Output<'py>> {
    let rows = match &rows {
        Rows::Dense(Dense::Double(rows)) => Points::Dense(matrix(rows)?),
        Rows::Sparse(Values::Double(stored), columns, starts) => Points::Sparse(
            SparseRows::new(
                values(stored)?,
                values(columns)?,
                values(starts)?,
                n_columns,
            )?,
            n_columns,
        ),
        _ => return Err(PyTypeError::new_err("silhouettes take float64 rows")),
    };
    let partitions = Partitions {
        rows,
        weights: values(&weights)?,
        labels: matrix(&labels)?,
    };
    let scored = values(&scored)?;
    let steps =
        scored.len() * (partitions.weights.len() * n_columns + partitions.labels.values().len());
    let scores = run(weights.py(), n_threads, steps / 4, |cancel| {
        silhouette::silhouettes(&partitions, scored, cancel)
    })?;
    Ok(scores.into_pyarray(weights.py()))
}

/// The seconds that unlimited cores would have saved since the last call. See [`crate::span`].
#[pyfunction]
fn time_off_span(keep_measuring: bool) -> f64 {
    crate::span::take(keep_measuring).as_secs_f64()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<super::memetic::Population>()?;
    module.add_function(wrap_pyfunction!(super::memetic::conclude_sized, module)?)?;
    module.add_function(wrap_pyfunction!(super::convert::widen, module)?)?;
    module.add_function(wrap_pyfunction!(super::convert::lengths, module)?)?;
    module.add_function(wrap_pyfunction!(super::convert::divide, module)?)?;
    module.add_function(wrap_pyfunction!(time_off_span, module)?)?;
    module.add_function(wrap_pyfunction!(draw_sample, module)?)?;
    module.add_function(wrap_pyfunction!(population_inertia, module)?)?;
    module.add_function(wrap_pyfunction!(column_statistics, module)?)?;
    module.add_function(wrap_pyfunction!(silhouettes, module)?)?;
    module.add_function(wrap_pyfunction!(label, module)?)?;
    module.add_function(wrap_pyfunction!(assign, module)?)?;
    module.add_function(wrap_pyfunction!(transform, module)?)
}
