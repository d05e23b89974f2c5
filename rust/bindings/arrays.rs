//! Checked views of NumPy arrays. Python converts arrays to C order; any other layout is an error.

use numpy::ndarray::Dimension;
use numpy::{
    Element, PyArray1, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::ensure;
use crate::kernels::{Float, SparseRows};
use crate::matrix::Matrix;

pub type Vector<'py> = PyReadonlyArray1<'py, f64>;
/// A one-dimensional array that is returned to Python.
pub type Output<'py, T = f64> = Bound<'py, PyArray1<T>>;

#[derive(FromPyObject)]
pub enum FloatMatrix<'py> {
    F64(PyReadonlyArray2<'py, f64>),
    F32(PyReadonlyArray2<'py, f32>),
}

#[derive(FromPyObject)]
pub enum FloatVector<'py> {
    F64(PyReadonlyArray1<'py, f64>),
    F32(PyReadonlyArray1<'py, f32>),
}

#[derive(FromPyObject)]
pub enum FloatVectorMut<'py> {
    F64(PyReadwriteArray1<'py, f64>),
    F32(PyReadwriteArray1<'py, f32>),
}

/// A dense matrix or a sparse matrix of rows.
#[derive(FromPyObject)]
pub enum RowsArray<'py> {
    Dense(FloatMatrix<'py>),
    /// The `data`, `indices` and `indptr` arrays of a SciPy CSR matrix.
    Sparse(
        FloatVector<'py>,
        PyReadonlyArray1<'py, i32>,
        PyReadonlyArray1<'py, i64>,
    ),
}

/// Evaluates `$body` with `$array` bound to the `f64` or `f32` array inside the enum `$value`.
macro_rules! either_precision {
    ($kind:ident, $value:expr, $array:pat => $body:expr) => {
        match $value {
            $kind::F64($array) => $body,
            $kind::F32($array) => $body,
        }
    };
}

pub(super) use either_precision;

/// Returns the array's values in C order. `as_slice` alone would also accept Fortran order.
pub fn values<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<'_, T, D>,
) -> PyResult<&'a [T]> {
    ensure!(array.is_c_contiguous(), "The array must be C-contiguous.");
    Ok(array.as_slice()?)
}

pub fn matrix<'a, T: Element>(array: &'a PyReadonlyArray2<'_, T>) -> PyResult<Matrix<'a, T>> {
    Ok(Matrix::new(values(array)?, array.shape()[1])?)
}

/// Views the three arrays of a SciPy CSR matrix as [`SparseRows`].
pub fn sparse_rows<'a, T: Element + Float>(
    data: &'a PyReadonlyArray1<'_, T>,
    indices: &'a PyReadonlyArray1<'_, i32>,
    indptr: &'a PyReadonlyArray1<'_, i64>,
    n_columns: usize,
) -> PyResult<SparseRows<'a, T>> {
    let (data, indices, indptr) = (values(data)?, values(indices)?, values(indptr)?);
    Ok(SparseRows::new(data, indices, indptr, n_columns)?)
}

pub fn optional_values<'a>(array: &'a Option<Vector<'_>>) -> PyResult<Option<&'a [f64]>> {
    array.as_ref().map(values).transpose()
}
