//! The conversions of `speciate._core.clustering`, which fill arrays that Python allocates.

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::arrays::{Dense, Output, ValuesOut, Vector, either_precision, matrix, values};
use super::run::run;
use crate::kernels::convert;

#[derive(FromPyObject)]
pub enum Narrow<'py> {
    Unsigned(PyReadonlyArray1<'py, u8>),
    Signed(PyReadonlyArray1<'py, i8>),
    /// The bits of float16.
    Half(PyReadonlyArray1<'py, u16>),
}

#[pyfunction]
pub fn widen(
    stored: Narrow<'_>,
    mut output: PyReadwriteArray1<'_, f32>,
    n_threads: Option<usize>,
) -> PyResult<()> {
    let (py, output) = (output.py(), output.as_slice_mut()?);
    macro_rules! by {
        ($stored:ident, $value_of:expr) => {{
            let stored = values($stored)?;
            run(py, n_threads, stored.len(), |cancel| {
                convert::widen(stored, $value_of, output, cancel)
            })
        }};
    }
    match &stored {
        Narrow::Unsigned(stored) => by!(stored, f32::from),
        Narrow::Signed(stored) => by!(stored, f32::from),
        Narrow::Half(stored) => by!(stored, convert::from_half),
    }
}

#[pyfunction]
pub fn lengths<'py>(
    py: Python<'py>,
    rows: Dense<'py>,
    n_threads: Option<usize>,
) -> PyResult<Output<'py>> {
    let lengths = either_precision!(Dense, &rows, rows => {
        let rows = matrix(rows)?;
        run(py, n_threads, rows.values().len(), |cancel| convert::lengths(rows, cancel))?
    });
    Ok(lengths.into_pyarray(py))
}

#[pyfunction]
pub fn divide(
    rows: Dense<'_>,
    divisors: Vector<'_>,
    mut output: ValuesOut<'_>,
    n_threads: Option<usize>,
) -> PyResult<()> {
    let (py, divisors) = (divisors.py(), values(&divisors)?);
    macro_rules! into {
        ($rows:ident, $output:ident) => {{
            let (rows, output) = (matrix($rows)?, $output.as_slice_mut()?);
            run(py, n_threads, output.len(), |cancel| {
                convert::divide(rows, divisors, output, cancel)
            })
        }};
    }
    match (&rows, &mut output) {
        (Dense::Double(rows), ValuesOut::Double(output)) => into!(rows, output),
        (Dense::Single(rows), ValuesOut::Single(output)) => into!(rows, output),
        _ => Err(PyTypeError::new_err(
            "the rows and the output differ in precision",
        )),
    }
}
