//! Checked views of NumPy arrays. Python normalises layout first; these refuse what slips past.

use numpy::ndarray::Dimension;
use numpy::{Element, PyReadonlyArray, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::ensure;
use crate::matrix::Matrix;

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
