//! Distances from sparse rows to dense centres, in time proportional to the stored values.
//!
//! Centres are ranked by their *score*, ‖c‖² - 2 x·c, which equals ‖x - c‖² - ‖x‖². Where
//! cancellation could matter, the distance is computed again from differences.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::tile::{lanes_in_mask, splat};
use super::{ColumnScaling, DistanceSource, Float, Lanes, Weights, weight_of};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::{ensure, with_simd};

/// An origin is subtracted from a column if all scaled centres exceed this magnitude in it. A
/// scaled column has a range of about 1, so such a column had no zeros in the training data.
const SHIFT_THRESHOLD: f64 = 16.0;
const LANES: usize = <f64 as Float>::LANES;

/// A borrowed CSR matrix, with sorted column indices and no duplicate entries.
#[derive(Clone, Copy)]
pub struct SparseRows<'a, T> {
    values: &'a [T],
    columns: &'a [i32],
    starts: &'a [i64],
    n_columns: usize,
}

impl<'a, T: Float> SparseRows<'a, T> {
    /// Wraps SciPy's `data`, `indices` and `indptr`, and checks that every index is in bounds.
    pub fn new(
        values: &'a [T],
        columns: &'a [i32],
        starts: &'a [i64],
        n_columns: usize,
    ) -> Result<Self> {
        let valid_starts = 0..=values.len().min(columns.len()) as i64;
        let is_valid = |start: Option<&i64>| start.is_some_and(|i| valid_starts.contains(i));
        let starts_valid =
            starts.is_sorted() && is_valid(starts.first()) && is_valid(starts.last());
        // The cast makes a negative index very large, so that it fails the check too.
        let max_column = columns.iter().fold(0, |max, &j| max.max(j as u32));
        ensure!(
            starts_valid && (max_column as usize) < n_columns,
            "The sparse matrix is corrupt: its indices or indptr array has an invalid entry."
        );
        Ok(Self {
            values,
            columns,
            starts,
            n_columns,
        })
    }

    pub fn n_rows(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    #[inline(always)]
    fn entry_range(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    /// Iterates over the stored (column, value) entries of `row`.
    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + 'a {
        let range = self.entry_range(row);
        let entries = self.columns[range.clone()].iter().zip(&self.values[range]);
        entries.map(|(&column, value)| (column as usize, value.to_f64()))
    }
}

/// The [`DistanceSource`] for sparse rows. The centres are stored in groups of [`LANES`], with one
/// centre in each lane of a vector.
pub struct SparseDistances<'a, T> {
    rows: SparseRows<'a, T>,
    centres: Matrix<'a, f64>,
    factor: &'a [f64],
    /// Subtracted from rows and centres before scaling. It is zero except in `shifted_columns`.
    origin: Vec<f64>,
    /// The columns whose values are so far from zero that unshifted scores would lose precision.
    shifted_columns: Vec<usize>,
    /// The scaled centres, transposed to shape (d, n_groups, LANES).
    transposed_centres: Vec<Lanes<f64>>,
    /// ‖c‖² of the scaled centres, with shape (n_groups, LANES). Unused lanes are infinite.
    squared_norms: Vec<Lanes<f64>>,
}

impl<'a, T: Float> SparseDistances<'a, T> {
    /// Scales and transposes the centres. `scaling.origin` is ignored: it would change no distance
    /// and would make the rows dense. Only a column in which every centre is far from zero is
    /// shifted, by the first centre's value, to avoid cancellation in ‖c‖² - 2 x·c.
    pub fn new(
        rows: SparseRows<'a, T>,
        centres: Matrix<'a, f64>,
        scaling: ColumnScaling<'a>,
    ) -> Result<Self> {
        scaling.check_shapes(rows.n_columns, centres)?;
        let needs_shift = |&column: &usize| {
            let magnitude = |centre: &[f64]| (centre[column] * scaling.factor[column]).abs();
            centres.rows().all(|c| magnitude(c) > SHIFT_THRESHOLD)
        };
        let shifted_columns: Vec<_> = (0..rows.n_columns).filter(needs_shift).collect();
        let mut origin = vec![0.0; rows.n_columns];
        for &column in &shifted_columns {
            origin[column] = centres.row(0)[column];
        }
        let n_groups = centres.n_rows().div_ceil(LANES);
        let mut transposed_centres = vec![Lanes::default(); n_groups * rows.n_columns];
        let mut squared_norms = vec![Lanes::filled(f64::INFINITY); n_groups]; // Unused lanes lose.
        for (group, squared_norms) in squared_norms.iter_mut().enumerate() {
            let centres = centres.slice(group * LANES..(group + 1) * LANES);
            squared_norms[..centres.n_rows()].fill(0.0);
            for (column, factor) in scaling.factor.iter().enumerate() {
                for (lane, centre) in centres.rows().enumerate() {
                    let scaled = (centre[column] - origin[column]) * factor;
                    transposed_centres[column * n_groups + group][lane] = scaled;
                    squared_norms[lane] += scaled * scaled;
                }
            }
        }
        Ok(Self {
            rows,
            centres,
            factor: scaling.factor,
            origin,
            shifted_columns,
            transposed_centres,
            squared_norms,
        })
    }

    /// Iterates over the (column, scaled value) entries of `row` that may be non-zero: the stored
    /// entries, followed by the implicit zeros of the columns from which an origin is subtracted.
    #[inline(always)]
    fn scaled_entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let is_implicit_zero = move |&&column: &&usize| {
            let stored_columns = &self.rows.columns[self.rows.entry_range(row)];
            stored_columns.binary_search(&(column as i32)).is_err()
        };
        let zero_columns = self.shifted_columns.iter().filter(is_implicit_zero);
        let zeros = zero_columns.map(|&column| (column, 0.0));
        let entries = self.rows.row(row).chain(zeros);
        entries.map(|(column, value)| (column, (value - self.origin[column]) * self.factor[column]))
    }

    /// Fills `scores` with ‖c‖² - 2 x·c for every centre c, and returns ‖x‖², where x is the row.
    #[inline(always)]
    fn fill_scores<S: Simd>(&self, simd: S, row: usize, scores: &mut [Lanes<f64>]) -> f64 {
        scores.copy_from_slice(&self.squared_norms);
        let mut squared_norm = 0.0;
        for (column, value) in self.scaled_entries(row) {
            squared_norm += value * value;
            let multiplier = splat(simd, -2.0 * value);
            let coordinates = &self.transposed_centres[column * scores.len()..];
            for (score, coordinate) in scores.iter_mut().zip(coordinates) {
                score.store::<S>(coordinate.load(simd).mul_add(multiplier, score.load(simd)));
            }
        }
        squared_norm
    }

    /// Returns ‖x - c‖² as Σ (x_j - c_j)² + (‖c‖² - Σ c_j²), with both sums over the non-zero
    /// columns of the row x. This suffers less from cancellation than ‖x‖² + ‖c‖² - 2 x·c.
    #[inline(always)]
    fn accurate_distance(&self, row: usize, centre: usize) -> f64 {
        let (group, lane) = (centre / LANES, centre % LANES);
        let n_groups = self.squared_norms.len();
        let (mut difference_squares, mut centre_squares) = (0.0, 0.0);
        for (column, value) in self.scaled_entries(row) {
            let coordinate = self.transposed_centres[column * n_groups + group][lane];
            difference_squares += (value - coordinate).powi(2);
            centre_squares += coordinate * coordinate;
        }
        difference_squares + (self.squared_norms[group][lane] - centre_squares).max(0.0)
    }

    /// Returns the nearest centre to `row` and its squared distance. `scores` is scratch space.
    #[inline(always)]
    fn nearest_to<S: Simd>(&self, simd: S, row: usize, scores: &mut [Lanes<f64>]) -> (i32, f64) {
        let squared_norm = self.fill_scores(simd, row, scores);
        let mut min_scores = splat(simd, f64::INFINITY);
        for score in &*scores {
            min_scores = score.load(simd).min(min_scores);
        }
        // Any centre whose score is within rounding error of the minimum may be the nearest.
        let threshold = splat(simd, min_scores.reduce_min() + 1e-13 * squared_norm);
        let (mut nearest, mut min_distance) = (0, f64::INFINITY);
        for (group, score) in scores.iter().enumerate() {
            for lane in lanes_in_mask(score.load(simd).simd_le(threshold).to_bitmask()) {
                let distance = self.accurate_distance(row, group * LANES + lane);
                if distance < min_distance {
                    (nearest, min_distance) = (group * LANES + lane, distance);
                }
            }
        }
        (nearest as i32, min_distance)
    }
}

impl<T: Float> DistanceSource for SparseDistances<'_, T> {
    fn n_rows(&self) -> usize {
        self.rows.n_rows()
    }

    fn centres(&self) -> Matrix<'_, f64> {
        self.centres
    }

    fn values_per_row(&self) -> usize {
        self.rows.values.len() / self.n_rows().max(1) + 1
    }

    fn nearest(&self, rows: Range<usize>, labels: &mut [i32], distances: &mut [f64]) {
        let mut scores = self.squared_norms.clone(); // Scratch space: one score per centre.
        with_simd!(simd => for ((row, label), distance) in rows.zip(labels).zip(distances) {
            (*label, *distance) = self.nearest_to(simd, row, &mut scores);
        });
    }

    /// Writes all squared distances as ‖x‖² + ‖c‖² - 2 x·c, and redoes those lost to cancellation.
    fn distance_matrix(&self, rows: Range<usize>, distances: &mut [f64]) {
        let mut scores = self.squared_norms.clone();
        let output_rows = distances.chunks_exact_mut(self.centres.n_rows());
        with_simd!(simd => for (row, output_row) in rows.zip(output_rows) {
            let squared_norm = self.fill_scores(simd, row, &mut scores);
            for (centre, distance) in output_row.iter_mut().enumerate() {
                *distance = squared_norm + scores[centre / LANES][centre % LANES];
                if *distance < 1e-6 * squared_norm {
                    *distance = self.accurate_distance(row, centre);
                }
            }
        });
    }

    /// Adds `weight * row` to the sum of each row's cluster. `sums` has shape (k, d).
    fn accumulate(&self, rows: Range<usize>, labels: &[i32], weights: Weights, sums: &mut [f64]) {
        for (row, &label) in rows.zip(labels) {
            let weight = weight_of(weights, row);
            let cluster_sum = &mut sums[label as usize * self.rows.n_columns..];
            for (column, value) in self.rows.row(row) {
                cluster_sum[column] += weight * value;
            }
        }
    }

    /// Sparse rows are summed directly, not as offsets, so the average is already the mean.
    fn finish_mean(&self, _centre: f64, average: f64) -> f64 {
        average
    }
}
