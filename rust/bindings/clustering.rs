//! `speciate._core.clustering`. Arrays that have two dimensions are returned flattened, row-major.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::arrays::{
    FloatMatrix, FloatVector, FloatVectorMut, Output, RowsArray, Vector, either_precision, matrix,
    optional_values, sparse_rows, values,
};
use super::population::{Population, finish_with_size_limits};
use super::run::run;
use crate::clustering::sampling::{self, Importance, SampleSettings};
use crate::clustering::silhouette::{Partitions, SilhouetteRows};
use crate::kernels::{
    self, ColumnScaling, DenseDistances, DistanceSource, MeanUpdate, SparseDistances, convert,
};

/// The approximate speed-up of SIMD over scalar code, for estimating the cost of a job.
const SIMD_SPEEDUP: usize = 16;

/// The Python tuple (rows, centres, origin, factor). Distances use `(x - origin) * factor`.
#[derive(FromPyObject)]
struct RowsAndCentres<'py>(
    RowsArray<'py>,
    PyReadonlyArray2<'py, f64>,
    Vector<'py>,
    Vector<'py>,
);

impl RowsAndCentres<'_> {
    /// Returns the distance kernel that matches the rows: dense or sparse, and `f32` or `f64`.
    fn distance_source(&self) -> PyResult<Box<dyn DistanceSource + '_>> {
        let Self(rows, centres, origin, factor) = self;
        let centres = matrix(centres)?;
        let (origin, factor) = (values(origin)?, values(factor)?);
        let scaling = ColumnScaling { origin, factor };
        Ok(match rows {
            RowsArray::Dense(rows) => either_precision!(FloatMatrix, rows, rows => {
                Box::new(DenseDistances::new(matrix(rows)?, centres, scaling)?)
            }),
            RowsArray::Sparse(data, indices, indptr) => {
                either_precision!(FloatVector, data, data => {
                    let rows = sparse_rows(data, indices, indptr, centres.n_columns())?;
                    Box::new(SparseDistances::new(rows, centres, scaling)?)
                })
            }
        })
    }
}

/// Estimates the cost, in scalar operations, of finding the nearest centre of every row.
fn pass_cost(source: &dyn DistanceSource) -> usize {
    source.n_rows() * source.cost_per_row() / SIMD_SPEEDUP
}

/// Returns the k-means inertia of each chromosome. `population` has shape (n_chromosomes, k * d).
#[pyfunction]
fn population_inertia<'py>(
    py: Python<'py>,
    data: FloatMatrix<'py>,
    weights: Option<Vector<'py>>,
    population: FloatMatrix<'py>,
    n_threads: Option<usize>,
) -> PyResult<Output<'py>> {
    let weights = optional_values(&weights)?;
    macro_rules! evaluate {
        ($data:ident, $population:ident) => {{
            let (data, population) = (matrix($data)?, matrix($population)?);
            let cost = data.n_rows().saturating_mul(population.values().len()) / (SIMD_SPEEDUP / 4);
            run(py, n_threads, cost, |cancel| {
                kernels::population_inertia(data, weights, population, cancel)
            })
        }};
    }
    let inertia = match (&data, &population) {
        (FloatMatrix::F64(data), FloatMatrix::F64(population)) => evaluate!(data, population),
        (FloatMatrix::F32(data), FloatMatrix::F32(population)) => evaluate!(data, population),
        _ => Err(PyTypeError::new_err(
            "data and population must have the same dtype.",
        )),
    };
    Ok(inertia?.into_pyarray(py))
}

/// Returns (total weight, has missing values, [missing weight, min, max, mean, variance]).
/// Each of the five arrays has one entry for each column.
#[pyfunction]
fn column_statistics<'py>(
    py: Python<'py>,
    rows: FloatMatrix<'py>,
    weights: Option<Vector<'py>>,
    n_threads: Option<usize>,
) -> PyResult<(f64, bool, [Output<'py>; 5])> {
    let weights = optional_values(&weights)?;
    let stats = either_precision!(FloatMatrix, &rows, rows => {
        let rows = matrix(rows)?;
        let cost = rows.values().len();
        run(py, n_threads, cost, |cancel| kernels::column_statistics(rows, weights, cancel))?
    });
    let arrays = [
        stats.missing_weights,
        stats.min,
        stats.max,
        stats.mean,
        stats.variance,
    ];
    let arrays = arrays.map(|array| array.into_pyarray(py));
    Ok((stats.total_weight, stats.has_missing, arrays))
}

/// The statistics of the k clusters that [`assign`] returns. See [`kernels::ClusterTotals`].
type ClusterArrays<'py> = (
    Output<'py>,        // total weight
    Output<'py>,        // inertia
    Output<'py>,        // squared distance of the farthest row
    Output<'py, usize>, // index of that row
    Output<'py>,        // means, shape (k, d)
    Output<'py>,        // total weight of the non-missing values, shape (k, d)
);

/// Writes each row's nearest centre to `labels`. Returns each cluster's weight, inertia, farthest
/// squared distance and row, mean (if `with_means`) and weight per column (if also `skip_missing`).
#[pyfunction]
fn assign<'py>(
    py: Python<'py>,
    rows_and_centres: RowsAndCentres<'py>,
    weights: Option<Vector<'py>>,
    mut labels: PyReadwriteArray1<'py, i32>,
    with_means: bool,
    skip_missing: bool,
    n_threads: Option<usize>,
) -> PyResult<ClusterArrays<'py>> {
    let source = &*rows_and_centres.distance_source()?;
    let (weights, labels) = (optional_values(&weights)?, labels.as_slice_mut()?);
    let update = match (with_means, skip_missing) {
        (false, _) => MeanUpdate::Off,
        (true, false) => MeanUpdate::CompleteRows,
        (true, true) => MeanUpdate::SkipMissing,
    };
    let totals = run(py, n_threads, pass_cost(source), |cancel| {
        kernels::assign(source, weights, labels, update, cancel)
    })?;
    let (farthest_distances, farthest_rows): (Vec<_>, Vec<_>) = totals.farthest.into_iter().unzip();
    Ok((
        totals.weights.into_pyarray(py),
        totals.inertia.into_pyarray(py),
        farthest_distances.into_pyarray(py),
        farthest_rows.into_pyarray(py),
        totals.means.into_pyarray(py),
        totals.present_weights.into_pyarray(py),
    ))
}

/// Writes each row's nearest centre to `labels`, and its squared distance to `squares` unless that
/// array is empty. Returns whether all distances are finite.
#[pyfunction]
fn label(
    py: Python<'_>,
    rows_and_centres: RowsAndCentres<'_>,
    mut labels: PyReadwriteArray1<'_, i32>,
    mut squares: PyReadwriteArray1<'_, f64>,
    n_threads: Option<usize>,
) -> PyResult<bool> {
    let source = &*rows_and_centres.distance_source()?;
    let (labels, squares) = (labels.as_slice_mut()?, squares.as_slice_mut()?);
    run(py, n_threads, pass_cost(source), |cancel| {
        kernels::label(source, labels, squares, cancel)
    })
}

/// Fills `output`, of length n * k, with the Euclidean distance from each row to every centre,
/// times `unit` to convert it to the user's units. Returns whether all of these are finite.
#[pyfunction]
fn transform(
    py: Python<'_>,
    rows_and_centres: RowsAndCentres<'_>,
    unit: f64,
    mut output: FloatVectorMut<'_>,
    n_threads: Option<usize>,
) -> PyResult<bool> {
    let source = &*rows_and_centres.distance_source()?;
    either_precision!(FloatVectorMut, &mut output, output => {
        let output = output.as_slice_mut()?;
        let cost = pass_cost(source) + 4 * output.len(); // A square root costs about 4.
        run(py, n_threads, cost, |cancel| kernels::transform(source, unit, output, cancel))
    })
}

/// Samples the rows whose priority, importance / uniform(0, 1], exceeds the threshold, and returns
/// their indices, importances and priorities. A row's importance is its weight, multiplied (if
/// `importance` is given) by `base[nearest centre] + distance_factor * distance²`.
#[pyfunction]
fn draw_sample<'py>(
    py: Python<'py>,
    n_rows: usize,
    weights: Option<Vector<'py>>,
    importance: Option<(RowsAndCentres<'py>, Vector<'py>, f64)>,
    settings: (u64, u64, f64), // (seed, index of the first row in the whole data, threshold)
    n_threads: Option<usize>,
) -> PyResult<(Output<'py, usize>, Output<'py>, Output<'py>)> {
    let source;
    let (importance, cost) = match &importance {
        Some((rows_and_centres, base, distance_factor)) => {
            source = rows_and_centres.distance_source()?;
            let importance = Importance {
                source: &*source,
                base: values(base)?,
                distance_factor: *distance_factor,
            };
            (Some(importance), pass_cost(&*source))
        }
        None => (None, 4 * n_rows), // A random number costs about 4 operations.
    };
    let weights = optional_values(&weights)?;
    let (seed, first_row, threshold) = settings;
    let settings = SampleSettings {
        seed,
        first_row,
        threshold,
    };
    let sample = run(py, n_threads, cost, |cancel| {
        sampling::priority_sample(n_rows, weights, importance.as_ref(), &settings, cancel)
    })?;
    Ok((
        PyArray1::from_iter(py, sample.iter().map(|sampled| sampled.row)),
        PyArray1::from_iter(py, sample.iter().map(|sampled| sampled.importance)),
        PyArray1::from_iter(py, sample.iter().map(|sampled| sampled.priority)),
    ))
}

/// Returns the silhouette coefficients of the rows whose indices are in `scored`, with shape
/// (len(scored), n_partitions). `labels` has shape (n_partitions, n_rows).
#[pyfunction]
fn silhouettes<'py>(
    rows: RowsArray<'py>,
    n_columns: usize,
    weights: Vector<'py>,
    labels: PyReadonlyArray2<'py, u32>,
    scored: PyReadonlyArray1<'py, usize>,
    n_threads: Option<usize>,
) -> PyResult<Output<'py>> {
    let rows = match &rows {
        RowsArray::Dense(FloatMatrix::F64(rows)) => SilhouetteRows::Dense(matrix(rows)?),
        RowsArray::Sparse(FloatVector::F64(data), indices, indptr) => {
            SilhouetteRows::Sparse(sparse_rows(data, indices, indptr, n_columns)?)
        }
        _ => return Err(PyTypeError::new_err("rows must have dtype float64.")),
    };
    let partitions = Partitions {
        rows,
        weights: values(&weights)?,
        labels: matrix(&labels)?,
    };
    let scored = values(&scored)?;
    let cost_per_row = partitions.weights.len() * n_columns + partitions.labels.values().len();
    let cost = scored.len() * cost_per_row / 4; // SIMD is about 4 times as fast here.
    let scores = run(weights.py(), n_threads, cost, |cancel| {
        partitions.silhouettes(scored, cancel)
    })?;
    Ok(scores.into_pyarray(weights.py()))
}

/// An array of 8-bit integers or 16-bit floats.
#[derive(FromPyObject)]
enum CompactArray<'py> {
    U8(PyReadonlyArray1<'py, u8>),
    I8(PyReadonlyArray1<'py, i8>),
    /// A float16 array, viewed as uint16.
    F16(PyReadonlyArray1<'py, u16>),
}

/// Converts the uint8, int8 or float16 values in `stored` to float32, and writes them to `output`.
#[pyfunction]
fn to_float32(
    stored: CompactArray<'_>,
    mut output: PyReadwriteArray1<'_, f32>,
    n_threads: Option<usize>,
) -> PyResult<()> {
    let (py, output) = (output.py(), output.as_slice_mut()?);
    macro_rules! convert_with {
        ($stored:ident, $to_f32:expr) => {{
            let stored = values($stored)?;
            run(py, n_threads, stored.len(), |cancel| {
                convert::convert_to_f32(stored, $to_f32, output, cancel)
            })
        }};
    }
    match &stored {
        CompactArray::U8(stored) => convert_with!(stored, f32::from),
        CompactArray::I8(stored) => convert_with!(stored, f32::from),
        CompactArray::F16(stored) => convert_with!(stored, convert::f16_to_f32),
    }
}

/// Returns the Euclidean norm of every row.
#[pyfunction]
fn row_norms<'py>(
    py: Python<'py>,
    rows: FloatMatrix<'py>,
    n_threads: Option<usize>,
) -> PyResult<Output<'py>> {
    let norms = either_precision!(FloatMatrix, &rows, rows => {
        let rows = matrix(rows)?;
        run(py, n_threads, rows.values().len(), |cancel| convert::row_norms(rows, cancel))?
    });
    Ok(norms.into_pyarray(py))
}

/// Divides each row by its entry in `divisors`, and writes the flattened result to `output`.
#[pyfunction]
fn divide_rows(
    rows: FloatMatrix<'_>,
    divisors: Vector<'_>,
    mut output: FloatVectorMut<'_>,
    n_threads: Option<usize>,
) -> PyResult<()> {
    let (py, divisors) = (divisors.py(), values(&divisors)?);
    macro_rules! divide_into {
        ($rows:ident, $output:ident) => {{
            let (rows, output) = (matrix($rows)?, $output.as_slice_mut()?);
            run(py, n_threads, output.len(), |cancel| {
                convert::divide_rows(rows, divisors, output, cancel)
            })
        }};
    }
    match (&rows, &mut output) {
        (FloatMatrix::F64(rows), FloatVectorMut::F64(output)) => divide_into!(rows, output),
        (FloatMatrix::F32(rows), FloatVectorMut::F32(output)) => divide_into!(rows, output),
        _ => Err(PyTypeError::new_err(
            "rows and output must have the same dtype.",
        )),
    }
}

/// Returns the seconds that unlimited cores would have saved since the last call, and switches the
/// measurement on or off. This is for benchmarks; see [`crate::span`].
#[pyfunction]
fn time_off_span(keep_measuring: bool) -> f64 {
    crate::span::take_saved_time(keep_measuring).as_secs_f64()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Population>()?;
    add_functions!(module: finish_with_size_limits, to_float32, row_norms, divide_rows,
        time_off_span, draw_sample, population_inertia, column_statistics, silhouettes, label,
        assign, transform)
}
