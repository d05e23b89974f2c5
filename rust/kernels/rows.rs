//! Helpers for row weights, array lengths and ranges of row indices.

use std::ops::Range;

use crate::ensure;
use crate::error::Result;

/// One weight for each row. `None` means that every row has weight 1.
pub type Weights<'a> = Option<&'a [f64]>;

#[inline(always)]
pub fn weight_of(weights: Weights, row: usize) -> f64 {
    weights.map_or(1.0, |weights| weights[row])
}

/// Returns an error unless there is exactly one weight for each row.
pub fn check_weights(weights: Weights, n_rows: usize) -> Result<()> {
    let n_weights = weights.map_or(n_rows, <[f64]>::len);
    check_length("weights", n_weights, n_rows)
}

pub(super) fn check_length(name: &str, length: usize, expected: usize) -> Result<()> {
    ensure!(
        length == expected,
        "The {name} array has length {length}, but length {expected} was expected."
    );
    Ok(())
}

/// Splits `range` into consecutive ranges of `length` indices. The last one may be shorter.
pub fn range_chunks(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let (end, length) = (range.end, length.max(1));
    let starts = range.step_by(length);
    starts.map(move |start| start..end.min(start + length))
}
