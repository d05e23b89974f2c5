//! The minimum, maximum, weighted mean and weighted variance of each column.

use super::{Float, Weights, check_weights, range_chunks, weight_of};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// Each vector has one entry for each column. Missing values (NaN) and rows of weight zero are
/// ignored, except that an infinity in any row makes the mean of its column non-finite.
pub struct ColumnStatistics {
    pub total_weight: f64,
    pub missing_weights: Vec<f64>, // The total weight of the rows in which the column is missing.
    pub has_missing: bool,         // Whether any value is missing, even in a row of weight zero.
    pub min: Vec<f64>,
    pub max: Vec<f64>,
    pub mean: Vec<f64>,
    pub variance: Vec<f64>,
}

/// Running sums for [`ColumnStatistics`]. They are sums of `offset = value - shift`, where `shift`
/// is a value from the same column. This keeps the variance accurate far from the origin.
struct ColumnSums {
    total_weight: f64,
    missing_weights: Vec<f64>,
    /// Whether NaN is skipped. Otherwise it propagates into the sums.
    has_missing: bool,
    min: Vec<f64>,
    max: Vec<f64>,
    /// Σ weight * offset.
    offsets: Vec<f64>,
    /// Σ weight * offset².
    squares: Vec<f64>,
}

impl ColumnSums {
    fn new(n_columns: usize) -> Self {
        Self {
            total_weight: 0.0,
            missing_weights: vec![0.0; n_columns], // Σ weight of the NaN values
            has_missing: false,
            min: vec![f64::INFINITY; n_columns],
            max: vec![f64::NEG_INFINITY; n_columns],
            offsets: vec![0.0; n_columns], // Σ weight * (value - the column's shift)
            squares: vec![0.0; n_columns], // Σ weight * (value - the column's shift)²
        }
    }

    /// Adds a row to the per-column extremes and weighted sums of `value - shift` and its square.
    /// `values` may be several concatenated rows of equal weight. The caller adds `total_weight`.
    #[inline(always)]
    fn add<T: Float>(&mut self, values: &[T], shifts: &[f64], weight: f64) {
        let skip_nan = self.has_missing;
        if skip_nan {
            for (value, missing_weight) in values.iter().zip(&mut self.missing_weights) {
                *missing_weight += if value.to_f64().is_nan() { weight } else { 0.0 };
            }
        }
        let moments = self.offsets.iter_mut().zip(&mut self.squares);
        for ((value, shift), (offsets, squares)) in values.iter().zip(shifts).zip(moments) {
            let mut offset = value.to_f64() - shift;
            if skip_nan && offset.is_nan() {
                offset = 0.0;
            }
            *offsets += weight * offset;
            *squares += weight * offset * offset;
        }
        if weight > 0.0 {
            for ((value, min), max) in values.iter().zip(&mut self.min).zip(&mut self.max) {
                let value = value.to_f64();
                *min = if value < *min { value } else { *min };
                *max = if value > *max { value } else { *max };
            }
        }
    }

    /// Adds `partial` to these sums. If `partial` holds sums over concatenated rows, its entry i is
    /// added to column i mod d.
    fn merge(mut self, partial: Self) -> Self {
        self.total_weight += partial.total_weight;
        self.has_missing |= partial.has_missing;
        for (index, column) in (0..partial.min.len()).zip((0..self.min.len()).cycle()) {
            self.min[column] = self.min[column].min(partial.min[index]);
            self.max[column] = self.max[column].max(partial.max[index]);
            self.missing_weights[column] += partial.missing_weights[index];
            self.offsets[column] += partial.offsets[index];
            self.squares[column] += partial.squares[index];
        }
        self
    }

    /// Turns sums of offset = value - shift into mean = shift + E(offset) and the variance.
    fn into_statistics(self, shifts: &[f64]) -> ColumnStatistics {
        let (mut mean, mut variance) = (Vec::new(), Vec::new());
        for (column, shift) in shifts.iter().enumerate() {
            let weight = (self.total_weight - self.missing_weights[column]).max(f64::MIN_POSITIVE);
            let mean_offset = self.offsets[column] / weight;
            mean.push(shift + mean_offset);
            variance.push((self.squares[column] / weight - mean_offset.powi(2)).abs());
        }
        ColumnStatistics {
            total_weight: self.total_weight,
            missing_weights: self.missing_weights,
            has_missing: self.has_missing,
            min: self.min,
            max: self.max,
            mean,
            variance,
        }
    }
}

/// Computes the weighted mean and variance, the extremes and the missing weight of each column.
pub fn column_statistics<T: Float>(
    rows: Matrix<T>,
    weights: Weights,
    cancel: &Cancel,
) -> Result<ColumnStatistics> {
    let (n, d) = (rows.n_rows(), rows.n_columns());
    check_weights(weights, n)?;
    // Short unweighted rows are concatenated and added as one long row, to fill the SIMD vectors.
    let concatenate = weights.is_none() && d < 64 && n > 256;
    let rows_per_group = if concatenate { 32 } else { 1 };
    let has_weight = |&row: &usize| weight_of(weights, row) > 0.0;
    let first_row = (0..n).find(has_weight).unwrap_or(n);
    let first_finite_value = |column: usize| {
        let weighted_rows = (first_row..n).filter(has_weight);
        let mut values = weighted_rows.map(|row| rows.row(row)[column].to_f64());
        values.find(|value| value.is_finite()).unwrap_or(0.0)
    };
    let shifts: Vec<f64> = (0..d).map(first_finite_value).collect();
    let group_shifts = shifts.repeat(rows_per_group);
    let rows_per_task = ((1 << 17) / d).max(256); // About 2^17 values.
    let task_sums = parallel::try_map(range_chunks(0..n, rows_per_task), cancel, |task_rows| {
        let sum_rows = |has_missing| {
            let mut sums = ColumnSums::new(rows_per_group * d);
            sums.has_missing = has_missing;
            with_simd!(_ => for group in range_chunks(task_rows.clone(), rows_per_group) {
                let weight = weight_of(weights, group.start);
                sums.total_weight += weight * group.len() as f64;
                sums.add(rows.slice(group).values(), &group_shifts, weight);
            });
            ColumnSums::new(d).merge(sums)
        };
        // First assume that no value is missing, which is faster.
        let sums = sum_rows(/* has_missing */ false);
        let has_nan = sums.offsets.iter().any(|sum| sum.is_nan());
        Ok(if has_nan { sum_rows(has_nan) } else { sums })
    })?;
    let empty = ColumnSums::new(d);
    let sums = task_sums.into_iter().fold(empty, ColumnSums::merge);
    Ok(sums.into_statistics(&shifts))
}
