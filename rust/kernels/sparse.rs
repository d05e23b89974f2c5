//! Distances from compressed sparse rows, in time proportional to their stored values.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::tile::splat;
use super::{Distances, Float, Lanes, Scaling, Weights, weight_of};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::{ensure, with_simd};

/// A CSR matrix with sorted indices and no repeated entries.
#[derive(Clone, Copy)]
pub struct SparseRows<'a, T> {
    values: &'a [T],
    columns: &'a [i32],
    starts: &'a [i64],
    n_columns: usize,
}

impl<'a, T: Float> SparseRows<'a, T> {
    pub fn new(
        values: &'a [T],
        columns: &'a [i32],
        starts: &'a [i64],
        n_columns: usize,
    ) -> Result<Self> {
        let stored = 0..=values.len().min(columns.len()) as i64;
        let highest = columns
            .iter()
            .fold(0, |highest, &column| highest.max(column as u32));
        let is_stored = |end: Option<&i64>| end.is_some_and(|end| stored.contains(end));
        let rows_fit = starts.is_sorted() && is_stored(starts.first()) && is_stored(starts.last());
        ensure!(
            rows_fit && (highest as usize) < n_columns,
            "the sparse matrix is corrupt: an index lies outside it"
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

    #[inline(always)]
    fn span(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + 'a {
        let span = self.span(row);
        let entries = self.columns[span.clone()].iter().zip(&self.values[span]);
        entries.map(|(&column, value)| (column as usize, value.to_f64()))
    }
}

pub struct SparseDistances<'a, T> {
    rows: SparseRows<'a, T>,
    centres: Matrix<'a, f64>,
    factor: &'a [f64],
    /// Zero but in `far_columns`, which lie so far from zero that their squares would cancel.
    origin: Vec<f64>,
    far_columns: Vec<usize>,
    /// For each column, that coordinate of all the scaled centres.
    by_column: Vec<Lanes<f64>>,
    /// The squared lengths of the scaled centres; infinite in spare lanes.
    norms: Vec<Lanes<f64>>,
}

/// Scaled columns span about one, so a column this far from zero was stored in every fitted row.
const FAR: f64 = 16.0;
const LANES: usize = <f64 as Float>::LANES;

impl<'a, T: Float> SparseDistances<'a, T> {
    /// The origin of `scaling` is ignored: it changes no distance, and would fill in the zeros.
    pub fn new(
        rows: SparseRows<'a, T>,
        centres: Matrix<'a, f64>,
        scaling: Scaling<'a>,
    ) -> Result<Self> {
        scaling.check(rows.n_columns, centres)?;
        let is_far = |&column: &usize| {
            centres
                .rows()
                .all(|centre| (centre[column] * scaling.factor[column]).abs() > FAR)
        };
        let far_columns: Vec<_> = (0..rows.n_columns).filter(is_far).collect();
        let mut origin = vec![0.0; rows.n_columns];
        far_columns
            .iter()
            .for_each(|&column| origin[column] = centres.row(0)[column]);
        let width = centres.n_rows().div_ceil(LANES);
        let mut by_column = vec![Lanes::default(); width * rows.n_columns];
        let mut norms = vec![Lanes::filled(f64::INFINITY); width];
        for (part, norms) in norms.iter_mut().enumerate() {
            let centres = centres.slice(part * LANES..(part + 1) * LANES);
            norms[..centres.n_rows()].fill(0.0);
            for (column, factor) in scaling.factor.iter().enumerate() {
                for (lane, centre) in centres.rows().enumerate() {
                    let scaled = (centre[column] - origin[column]) * factor;
                    by_column[column * width + part][lane] = scaled;
                    norms[lane] += scaled * scaled;
                }
            }
        }
        Ok(Self {
            rows,
            centres,
            factor: scaling.factor,
            origin,
            far_columns,
            by_column,
            norms,
        })
    }

    /// The row's scaled values that are not known to be zero.
    #[inline(always)]
    fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let is_missing = move |column: &&usize| {
            self.rows.columns[self.rows.span(row)]
                .binary_search(&(**column as i32))
                .is_err()
        };
        let zeros = self
            .far_columns
            .iter()
            .filter(is_missing)
            .map(|&column| (column, 0.0));
        self.rows
            .row(row)
            .chain(zeros)
            .map(|(column, value)| (column, (value - self.origin[column]) * self.factor[column]))
    }

    /// Fills `scores` with `|c|^2 - 2 x.c` for every centre, and returns `|x|^2`.
    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, row: usize, scores: &mut [Lanes<f64>]) -> f64 {
        scores.copy_from_slice(&self.norms);
        let mut norm = 0.0;
        for (column, scaled) in self.entries(row) {
            norm += scaled * scaled;
            let factor = splat(simd, -2.0 * scaled);
            let coordinates = &self.by_column[column * scores.len()..];
            for (score, coordinate) in scores.iter_mut().zip(coordinates) {
                score.store::<S>(coordinate.load(simd).mul_add(factor, score.load(simd)));
            }
        }
        norm
    }

    /// The distance from differences on the stored columns, which cancels less than a score.
    #[inline(always)]
    fn careful_distance(&self, row: usize, centre: usize) -> f64 {
        let (part, lane) = (centre / LANES, centre % LANES);
        let (mut stored, mut covered) = (0.0, 0.0);
        for (column, scaled) in self.entries(row) {
            let coordinate = self.by_column[column * self.norms.len() + part][lane];
            stored += (scaled - coordinate).powi(2);
            covered += coordinate * coordinate;
        }
        stored + (self.norms[part][lane] - covered).max(0.0)
    }

    #[inline(always)]
    fn nearest_to<S: Simd>(&self, simd: S, row: usize, scores: &mut [Lanes<f64>]) -> (usize, f64) {
        let norm = self.score(simd, row, scores);
        let mut least = splat(simd, f64::INFINITY);
        for score in &*scores {
            least = score.load(simd).min(least);
        }
        // Scores within rounding of the least are close calls, and are checked again.
        let close = splat(simd, least.reduce_min() + 1e-13 * norm);
        let mut best = (0, f64::INFINITY);
        for (part, score) in scores.iter().enumerate() {
            for lane in super::tile::set_lanes(score.load(simd).simd_le(close).to_bitmask()) {
                let distance = self.careful_distance(row, part * LANES + lane);
                if distance < best.1 {
                    best = (part * LANES + lane, distance);
                }
            }
        }
        best
    }
}

impl<T: Float> Distances for SparseDistances<'_, T> {
    fn n_rows(&self) -> usize {
        self.rows.n_rows()
    }

    fn centres(&self) -> Matrix<'_, f64> {
        self.centres
    }

    fn row_size(&self) -> usize {
        self.rows.values.len() / self.n_rows().max(1) + 1
    }

    fn nearest(&self, rows: Range<usize>, labels: &mut [i32], distances: &mut [f64]) {
        let mut scores = self.norms.clone();
        with_simd!(simd => for ((row, label), distance) in rows.zip(labels).zip(distances) {
            let (centre, found) = self.nearest_to(simd, row, &mut scores);
            (*label, *distance) = (centre as i32, found);
        });
    }

    fn to_every_centre(&self, rows: Range<usize>, distances: &mut [f64]) {
        let mut scores = self.norms.clone();
        let outputs = distances.chunks_exact_mut(self.centres.n_rows());
        with_simd!(simd => for (row, output) in rows.zip(outputs) {
            let norm = self.score(simd, row, &mut scores);
            for (centre, distance) in output.iter_mut().enumerate() {
                let quick = norm + scores[centre / LANES][centre % LANES];
                *distance = if quick < 1e-6 * norm { self.careful_distance(row, centre) } else { quick };
            }
        });
    }

    fn accumulate(&self, rows: Range<usize>, labels: &[i32], weights: Weights, sums: &mut [f64]) {
        for (row, &label) in rows.zip(labels) {
            let weight = weight_of(weights, row);
            let sums = &mut sums[label as usize * self.rows.n_columns..];
            self.rows
                .row(row)
                .for_each(|(column, value)| sums[column] += weight * value);
        }
    }

    fn mean(&self, _centre: f64, average: f64) -> f64 {
        average
    }
}
