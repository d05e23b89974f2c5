//! The functions of `speciate._core.clustering` that convert and normalise rows.

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::arrays::{
    FloatMatrix, FloatVectorMut, Output, Vector, either_precision, matrix, values,
};
use super::run::run;
use crate::kernels::convert;

/// An array of 8-bit integers or 16-bit floats.
#[derive(FromPyObject)]
pub enum CompactArray<'py> {
    U8(PyReadonlyArray1<'py, u8>),
    I8(PyReadonlyArray1<'py, i8>),
    /// A float16 array, viewed as uint16.
    F16(PyReadonlyArray1<'py, u16>),
}

/// Converts the uint8, int8 or float16 values in `stored` to float32, and writes them to `output`.
#[pyfunction]
pub fn to_float32(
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
pub fn row_norms<'py>(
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
pub fn divide_rows(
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
