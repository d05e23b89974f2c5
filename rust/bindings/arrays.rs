//! Checked views of NumPy arrays. Python normalises layout first; these refuse what slips past.

use numpy::ndarray::Dimension;
use numpy::{
    Element, PyArray1, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::ensure;
use crate::matrix::Matrix;

pub type Vector<'py> = PyReadonlyArray1<'py, f64>;
pub type Output<'py, T = f64> = Bound<'py, PyArray1<T>>;

#[derive(FromPyObject)]
pub enum Dense<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
}

#[derive(FromPyObject)]
pub enum Values<'py> {
    Double(PyReadonlyArray1<'py, f64>),
    Single(PyReadonlyArray1<'py, f32>),
}

#[derive(FromPyObject)]
pub enum ValuesOut<'py> {
    Double(PyReadwriteArray1<'py, f64>),
    Single(PyReadwriteArray1<'py, f32>),
}

#[derive(FromPyObject)]
pub enum Rows<'py> {
    Dense(Dense<'py>),
    /// CSR values, column indices and row starts.
    Sparse(
        Values<'py>,
        PyReadonlyArray1<'py, i32>,
        PyReadonlyArray1<'py, i64>,
    ),
}

/// Evaluates `$body` with `$array` bound to the array inside, whichever its precision.
macro_rules! either_precision {
    ($kind:ident, $value:expr, $array:pat => $body:expr) => {
        match $value {
            $kind::Double($array) => $body,
            $kind::Single($array) => $body,
        }
    };
}

pub(super) use either_precision;

/// The values in C order. `as_slice` alone would accept Fortran order and scramble the rows.
pub fn values<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<'_, T, D>,
) -> PyResult<&'a [T]> {
    ensure!(array.is_c_contiguous(), "the array must be C-contiguous");
    Ok(array.as_slice()?)
}

pub fn matrix<'a, T: Element>(array: &'a PyReadonlyArray2<'_, T>) -> PyResult<Matrix<'a, T>> {
    Ok(Matrix::new(values(array)?, array.shape()[1])?)
}

pub fn optional<'a>(weights: &'a Option<Vector<'_>>) -> PyResult<Option<&'a [f64]>> {
    weights.as_ref().map(values).transpose()
}
