//! A borrowed row-major matrix.

use std::ops::Range;

use crate::ensure;
use crate::error::Result;

#[derive(Debug, Clone, Copy)]
pub struct Matrix<'a, T> {
    values: &'a [T],
    n_rows: usize,
    n_columns: usize,
}

impl<'a, T> Matrix<'a, T> {
    #[inline(always)]
    pub fn new(values: &'a [T], n_columns: usize) -> Result<Self> {
        ensure!(n_columns > 0, "the array has no columns");
        ensure!(
            values.len().is_multiple_of(n_columns),
            "{} values do not fill rows of {n_columns}",
            values.len()
        );
        Ok(Self {
            values,
            n_rows: values.len() / n_columns,
            n_columns,
        })
    }

    #[inline(always)]
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    #[inline(always)]
    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    #[inline(always)]
    pub fn values(&self) -> &'a [T] {
        self.values
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [T] {
        &self.values[index * self.n_columns..][..self.n_columns]
    }

    #[inline(always)]
    pub fn rows(&self) -> std::slice::ChunksExact<'a, T> {
        self.values.chunks_exact(self.n_columns)
    }

    /// Other values of the same shape.
    #[inline(always)]
    pub fn with_values<'b, U>(&self, values: &'b [U]) -> Matrix<'b, U> {
        let (n_rows, n_columns) = (self.n_rows, self.n_columns);
        Matrix {
            values: &values[..self.values.len()],
            n_rows,
            n_columns,
        }
    }

    /// The rows in `range`, which is cut off at the last row.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let end = range.end.min(self.n_rows);
        let start = range.start.min(end);
        Self {
            values: &self.values[start * self.n_columns..end * self.n_columns],
            n_rows: end - start,
            n_columns: self.n_columns,
        }
    }
}
