//! `speciate._core.cells`.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use super::arrays::values;
use crate::cells::{self, Style};

/// A cell's value and its currency or percent sign, or None if it is no number.
#[pyfunction]
fn read_number(cell: &str, decimal: char) -> Option<(f64, Option<char>)> {
    cells::read_number(cell, decimal)
}

/// Fills `output` from Arrow's buffers of text, with NaN for each cell that is no number.
#[pyfunction]
fn read_numbers(
    text: PyReadonlyArray1<'_, u8>,
    offsets: PyReadonlyArray1<'_, i64>,
    decimal: char,
    symbol: Option<char>,
    mut output: PyReadwriteArray1<'_, f64>,
) -> PyResult<()> {
    let (py, style) = (text.py(), Style { decimal, symbol });
    let (text, offsets, output) = (values(&text)?, values(&offsets)?, output.as_slice_mut()?);
    Ok(py.detach(|| cells::read_numbers(text, offsets, style, output))?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_number, module)?)?;
    module.add_function(wrap_pyfunction!(read_numbers, module)?)
}
