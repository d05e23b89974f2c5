//! Python bindings of the number parser for table cells: `speciate._core.cells`.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use super::arrays::values;
use crate::cells::{self, NumberFormat};

/// Returns a cell's value and its currency or percent symbol, or None if it is not a number.
#[pyfunction]
fn read_number(cell: &str, decimal: char) -> Option<(f64, Option<char>)> {
    cells::read_number(cell, decimal)
}

/// Parses the buffers of an Arrow string array into `output`, with NaN for cells that are not numbers.
#[pyfunction]
fn read_numbers(
    text: PyReadonlyArray1<'_, u8>,
    offsets: PyReadonlyArray1<'_, i64>,
    decimal: char,
    symbol: Option<char>,
    mut output: PyReadwriteArray1<'_, f64>,
) -> PyResult<()> {
    let py = text.py();
    let format = NumberFormat { decimal, symbol };
    let (text, offsets, output) = (values(&text)?, values(&offsets)?, output.as_slice_mut()?);
    Ok(py.detach(|| cells::read_numbers(text, offsets, format, output))?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module: read_number, read_numbers)
}
