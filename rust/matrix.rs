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
    /// Views `values` as consecutive rows of `n_columns` values each.
    #[inline(always)]
    pub fn new(values: &'a [T], n_columns: usize) -> Result<Self> {
        ensure!(n_columns > 0, "The array has no columns.");
        ensure!(
            values.len().is_multiple_of(n_columns),
            "An array of {} values cannot be split into rows of {n_columns} columns.",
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

    /// Returns a matrix that has the shape of this one, but views `values`.
    #[inline(always)]
    pub fn with_values<'b, U>(&self, values: &'b [U]) -> Matrix<'b, U> {
        Matrix {
            values: &values[..self.values.len()],
            n_rows: self.n_rows,
            n_columns: self.n_columns,
        }
    }

    /// Returns the rows in `range`. Any part of the range after the last row is ignored.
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
