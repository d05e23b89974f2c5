//! The range, mean and variance of each column, in one pass.

use super::{Float, Weights, check_weights, pieces, weight_of};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// Gaps (NaN) and rows without weight count for nothing, but any infinity spoils the column's mean.
pub struct ColumnStatistics {
    /// Of all rows.
    pub weight: f64,
    /// Of the rows that have a gap in each column.
    pub gap_weights: Vec<f64>,
    /// Whether any row has a gap, with weight or without.
    pub has_gaps: bool,
    pub low: Vec<f64>,
    pub high: Vec<f64>,
    pub mean: Vec<f64>,
    pub variance: Vec<f64>,
}

/// Sums of offsets from one of the rows, which keeps the variance of data far from the origin.
struct Sums {
    weight: f64,
    gap_weights: Vec<f64>,
    has_gaps: bool,
    low: Vec<f64>,
    high: Vec<f64>,
    offsets: Vec<f64>,
    squares: Vec<f64>,
}

impl Sums {
    fn new(width: usize) -> Self {
        Self {
            weight: 0.0,
            gap_weights: vec![0.0; width],
            has_gaps: false,
            low: vec![f64::INFINITY; width],
            high: vec![f64::NEG_INFINITY; width],
            offsets: vec![0.0; width],
            squares: vec![0.0; width],
        }
    }

    #[inline(always)]
    fn add<T: Float>(&mut self, values: &[T], anchor: &[f64], weight: f64) {
        if self.has_gaps {
            for (value, gaps) in values.iter().zip(&mut self.gap_weights) {
                *gaps += if value.to_f64().is_nan() { weight } else { 0.0 };
            }
        }
        let has_gaps = self.has_gaps;
        let moments = self.offsets.iter_mut().zip(&mut self.squares);
        for ((value, anchor), (offsets, squares)) in values.iter().zip(anchor).zip(moments) {
            let offset = value.to_f64() - anchor;
            let offset = if has_gaps && offset.is_nan() {
                0.0
            } else {
                offset
            };
            *offsets += weight * offset;
            *squares += weight * offset * offset;
        }
        if weight > 0.0 {
            for ((value, low), high) in values.iter().zip(&mut self.low).zip(&mut self.high) {
                let value = value.to_f64();
                *low = if value < *low { value } else { *low };
                *high = if value > *high { value } else { *high };
            }
        }
    }

    /// Adds `other`, which may hold several rows' columns side by side.
    fn merge(mut self, other: Self) -> Self {
        self.weight += other.weight;
        self.has_gaps |= other.has_gaps;
        for (place, column) in (0..other.low.len()).zip((0..self.low.len()).cycle()) {
            self.low[column] = self.low[column].min(other.low[place]);
            self.high[column] = self.high[column].max(other.high[place]);
            self.gap_weights[column] += other.gap_weights[place];
            self.offsets[column] += other.offsets[place];
            self.squares[column] += other.squares[place];
        }
        self
    }
}

pub fn column_statistics<T: Float>(
    rows: Matrix<T>,
    weights: Weights,
    cancel: &Cancel,
) -> Result<ColumnStatistics> {
    let (n, d) = (rows.n_rows(), rows.n_columns());
    check_weights(weights, n)?;
    // Narrow rows of equal weight are read several at a time, to fill the vectors.
    let abreast = if weights.is_none() && d < 64 && n > 256 {
        32
    } else {
        1
    };
    let first = (0..n)
        .find(|&row| weight_of(weights, row) > 0.0)
        .unwrap_or(n);
    let first_value = |column: usize| {
        let counted = (first..n).filter(|&row| weight_of(weights, row) > 0.0);
        let mut values = counted.map(|row| rows.row(row)[column].to_f64());
        values.find(|value| value.is_finite()).unwrap_or(0.0)
    };
    let anchor = (0..d).map(first_value).collect::<Vec<_>>().repeat(abreast);
    let task_rows = ((1 << 17) / d).max(256);
    let parts = parallel::try_map(pieces(0..n, task_rows), cancel, |task| {
        let add_up = |has_gaps| {
            let mut sums = Sums {
                has_gaps,
                ..Sums::new(abreast * d)
            };
            with_simd!(_ => for some in pieces(task.clone(), abreast) {
                let weight = weight_of(weights, some.start);
                sums.weight += weight * some.len() as f64;
                sums.add(rows.slice(some).values(), &anchor, weight);
            });
            Sums::new(d).merge(sums)
        };
        let plain = add_up(false);
        Ok(if plain.offsets.iter().any(|sum| sum.is_nan()) {
            add_up(true)
        } else {
            plain
        })
    })?;
    let sums = parts.into_iter().fold(Sums::new(d), Sums::merge);
    let total = |column: usize| (sums.weight - sums.gap_weights[column]).max(f64::MIN_POSITIVE);
    let shift = |column: usize| sums.offsets[column] / total(column);
    let variance = |at: usize| (sums.squares[at] / total(at) - shift(at).powi(2)).abs();
    Ok(ColumnStatistics {
        weight: sums.weight,
        mean: (0..d).map(|at| anchor[at] + shift(at)).collect(),
        variance: (0..d).map(variance).collect(),
        has_gaps: sums.has_gaps,
        gap_weights: sums.gap_weights,
        low: sums.low,
        high: sums.high,
    })
}
