//! Parallel passes over all rows, dense or sparse: a Lloyd iteration, labels, and distances to all
//! centres. Rows are processed in batches, so little temporary memory is needed.

use std::ops::Range;

use super::rows::check_length;
use super::{Float, Weights, check_weights, range_chunks, weight_of};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// The label of a row in which every value is missing.
pub const NO_CLUSTER: i32 = -1;
/// The maximum number of tasks in [`assign`], each of which has its own [`ClusterTotals`].
const MAX_TASKS: usize = 64;

/// Whether and how [`assign`] computes the cluster means.
#[derive(Clone, Copy, PartialEq)]
pub enum MeanUpdate {
    Off,
    /// The rows have no missing values.
    CompleteRows,
    /// The mean of each column is taken over the values that are not missing.
    SkipMissing,
}

/// Rows and centres are mapped to `(x - origin) * factor` before distances are measured.
#[derive(Clone, Copy)]
pub struct ColumnScaling<'a> {
    pub origin: &'a [f64],
    pub factor: &'a [f64],
}

impl ColumnScaling<'_> {
    /// Checks that there is a centre, and that the centres and this scaling have `d` columns.
    pub(super) fn check_shapes(&self, d: usize, centres: Matrix<f64>) -> Result<()> {
        ensure!(centres.n_rows() > 0, "At least one centre is required.");
        ensure!(
            centres.n_columns() == d,
            "The data has {d} columns, but the cluster centres have {}. They must match.",
            centres.n_columns()
        );
        check_length("origin", self.origin.len(), d)?;
        check_length("factor", self.factor.len(), d)
    }
}

/// Computes distances between a set of rows and k centres. All distances are squared and measured
/// after [`ColumnScaling`]. Rows, centres and means are in the original units.
pub trait DistanceSource: Sync {
    fn n_rows(&self) -> usize;
    fn centres(&self) -> Matrix<'_, f64>;
    /// Returns the average number of values that are stored for a row.
    fn values_per_row(&self) -> usize;
    /// Writes each row's nearest centre and the distance to it. Ties go to the lowest index.
    fn nearest(&self, rows: Range<usize>, labels: &mut [i32], distances: &mut [f64]);
    /// Writes the distance from each row to every centre. `distances` has shape (rows.len(), k).
    fn distance_matrix(&self, rows: Range<usize>, distances: &mut [f64]);
    /// Adds each weighted row, or its offset from its centre, to `sums`, which has shape (k, d).
    fn accumulate(&self, rows: Range<usize>, labels: &[i32], weights: Weights, sums: &mut [f64]);
    /// Adds each row's non-missing values to its cluster's `sums`, and their weights to
    /// `present_weights`. The default does nothing, because only dense rows have missing values.
    fn accumulate_with_missing(
        &self,
        _rows: Range<usize>,
        _labels: &[i32],
        _weights: Weights,
        _sums: &mut [f64],
        _present_weights: &mut [f64],
    ) {
    }
    /// Returns one coordinate of a cluster's mean, given that coordinate of the old centre and
    /// `average` = accumulated sum / total weight.
    fn finish_mean(&self, centre: f64, average: f64) -> f64;

    /// Returns the approximate number of arithmetic operations to find one row's nearest centre.
    fn cost_per_row(&self) -> usize {
        // This is d * k, with allowances for the overhead per centre and per value.
        (self.values_per_row() + 4) * (self.centres().n_rows() + 16)
    }

    /// Returns the number of rows that take about 0.2 ms, rounded up to fill the SIMD vectors.
    fn rows_per_batch(&self) -> usize {
        let n_rows = (1 << 22) / self.cost_per_row(); // 2^22 operations take about 0.2 ms.
        n_rows.clamp(1, 4096).next_multiple_of(64)
    }
}

/// The statistics of each of the k clusters, which [`assign`] collects.
pub struct ClusterTotals {
    pub weights: Vec<f64>,
    /// A cluster's inertia is not finite if the distance of one of its rows is not finite.
    pub inertia: Vec<f64>,
    /// The (squared distance, row index) of each cluster's farthest row of positive weight.
    pub farthest: Vec<(f64, usize)>,
    /// Shape (k, d), or empty for [`MeanUpdate::Off`]. It holds sums until the pass ends.
    pub means: Vec<f64>,
    /// The total weight of the non-missing values, with shape (k, d). It is empty except for
    /// [`MeanUpdate::SkipMissing`].
    pub present_weights: Vec<f64>,
}

impl ClusterTotals {
    /// Returns zero totals for `k` clusters. `means_len` is k * d, or 0 if means are not computed.
    fn new(k: usize, means_len: usize, update: MeanUpdate) -> Self {
        let skips_missing = update == MeanUpdate::SkipMissing;
        Self {
            weights: vec![0.0; k],
            inertia: vec![0.0; k],
            farthest: vec![(0.0, 0); k], // (squared distance, index) of the farthest row
            means: vec![0.0; means_len],
            present_weights: vec![0.0; if skips_missing { means_len } else { 0 }],
        }
    }

    /// Updates the weight, the inertia and the farthest row of each cluster with assigned `rows`.
    fn add_rows(&mut self, rows: Range<usize>, labels: &[i32], squares: &[f64], weights: Weights) {
        for ((row, &label), &squared_distance) in rows.zip(labels).zip(squares) {
            if label == NO_CLUSTER {
                continue;
            }
            let (cluster, weight) = (label as usize, weight_of(weights, row));
            self.weights[cluster] += weight;
            self.inertia[cluster] += weight * squared_distance;
            let (max_distance, _) = self.farthest[cluster];
            if squared_distance > max_distance && weight > 0.0 {
                self.farthest[cluster] = (squared_distance, row);
            }
        }
    }

    /// Adds the totals of a later range of rows. Of two equally far rows, the earlier is kept.
    fn merge(mut self, later: Self) -> Self {
        for (sums, later_sums) in [
            (&mut self.weights, later.weights),
            (&mut self.inertia, later.inertia),
            (&mut self.means, later.means),
            (&mut self.present_weights, later.present_weights),
        ] {
            for (sum, later_sum) in sums.iter_mut().zip(later_sums) {
                *sum += later_sum;
            }
        }
        let pairs = self.farthest.iter_mut().zip(later.farthest);
        for ((max_distance, row), (distance, later_row)) in pairs {
            if distance > *max_distance {
                (*max_distance, *row) = (distance, later_row);
            }
        }
        self
    }

    /// Turns the sums in `self.means` into means. Where the weight is zero, the old centre is kept.
    fn finish_means(&mut self, source: &dyn DistanceSource) {
        let centres = source.centres();
        let means = self.means.chunks_exact_mut(centres.n_columns());
        let mut present_weights = self.present_weights.iter();
        for ((mean, centre), cluster_weight) in means.zip(centres.rows()).zip(&self.weights) {
            for (value, &coordinate) in mean.iter_mut().zip(centre) {
                let weight = *present_weights.next().unwrap_or(cluster_weight);
                *value = if weight > 0.0 {
                    source.finish_mean(coordinate, *value / weight)
                } else {
                    coordinate
                };
            }
        }
    }
}

/// Writes each row's nearest centre to `labels`, and returns the statistics of the clusters. Unless
/// `update` is `Off`, those include the new means, which makes this a full Lloyd iteration.
pub fn assign(
    source: &dyn DistanceSource,
    weights: Weights,
    labels: &mut [i32],
    update: MeanUpdate,
    cancel: &Cancel,
) -> Result<ClusterTotals> {
    let (n, k) = (source.n_rows(), source.centres().n_rows());
    check_weights(weights, n)?;
    check_length("labels", labels.len(), n)?;
    let means_len = match update {
        MeanUpdate::Off => 0,
        _ => source.centres().values().len(),
    };
    // Every task has its own totals. Together they may hold about 1/24 as many values as the data.
    let n_tasks = (n * source.values_per_row() / (24 * (means_len + k))).clamp(1, MAX_TASKS);
    let batch_rows = source.rows_per_batch();
    let task_rows = n.div_ceil(n_tasks).max(1).next_multiple_of(batch_rows);
    // If there are too few tasks to keep the threads busy, a task labels many batches in parallel.
    let chunk_rows = batch_rows * if n_tasks >= 4 { 1 } else { MAX_TASKS };
    let tasks = range_chunks(0..n, task_rows).zip(labels.chunks_mut(task_rows));
    let task_totals = parallel::try_map(tasks, cancel, |(rows, labels)| {
        let mut totals = ClusterTotals::new(k, means_len, update);
        let mut distances = vec![0.0; chunk_rows.min(rows.len())];
        for (rows, labels) in range_chunks(rows, chunk_rows).zip(labels.chunks_mut(chunk_rows)) {
            let distances = &mut distances[..rows.len()];
            let outputs = (labels.chunks_mut(batch_rows)).zip(distances.chunks_mut(batch_rows));
            let batches = range_chunks(rows.clone(), batch_rows).zip(outputs);
            parallel::try_map(batches, cancel, |(rows, (labels, distances))| {
                source.nearest(rows, labels, distances);
                Ok(())
            })?;
            totals.add_rows(rows.clone(), labels, distances, weights);
            let (sums, present_weights) = (&mut totals.means, &mut totals.present_weights);
            match update {
                MeanUpdate::Off => {}
                MeanUpdate::CompleteRows => source.accumulate(rows, labels, weights, sums),
                MeanUpdate::SkipMissing => {
                    source.accumulate_with_missing(rows, labels, weights, sums, present_weights);
                }
            }
        }
        Ok(totals)
    })?;
    let merged = task_totals.into_iter().reduce(ClusterTotals::merge);
    let mut totals = merged.unwrap_or_else(|| ClusterTotals::new(k, means_len, update));
    totals.finish_means(source);
    Ok(totals)
}

/// Returns whether all of the non-negative `distances` are finite, in a loop without branches.
pub(super) fn are_finite(distances: &[f64]) -> bool {
    with_simd!(_ => distances.iter().fold(true, |finite, &x| finite & (x < f64::INFINITY)))
}

/// Writes each row's nearest centre to `labels`, and its squared distance to `distances`, which may
/// be empty if the distances are not needed. Returns whether all distances are finite.
pub fn label(
    source: &dyn DistanceSource,
    labels: &mut [i32],
    distances: &mut [f64],
    cancel: &Cancel,
) -> Result<bool> {
    let (n, batch_rows) = (source.n_rows(), source.rows_per_batch());
    check_length("labels", labels.len(), n)?;
    if !distances.is_empty() {
        check_length("distances", distances.len(), n)?;
    }
    let mut distance_batches = distances.chunks_mut(batch_rows);
    let batches = range_chunks(0..n, batch_rows).zip(labels.chunks_mut(batch_rows));
    let tasks = batches.map(|(rows, labels)| (rows, labels, distance_batches.next()));
    let batch_is_finite = parallel::try_map(tasks, cancel, |(rows, labels, output)| {
        let distances = match output {
            Some(output) => output,
            None => &mut vec![0.0; rows.len()],
        };
        source.nearest(rows, labels, distances);
        Ok(are_finite(distances))
    })?;
    Ok(!batch_is_finite.contains(&false))
}

/// Fills `output`, of shape (n, k), with each row's Euclidean (not squared) distance to every
/// centre, times `unit` to convert it to the user's units. Returns whether all of these are finite.
pub fn transform<T: Float>(
    source: &dyn DistanceSource,
    unit: f64,
    output: &mut [T],
    cancel: &Cancel,
) -> Result<bool> {
    let (n, k) = (source.n_rows(), source.centres().n_rows());
    check_length("output", output.len(), n * k)?;
    // This limits the temporary array of a batch to about 2^14 values, or 64 rows if k is large.
    let max_batch_rows = ((1 << 14) / k + 1).next_multiple_of(64);
    let batch_rows = source.rows_per_batch().min(max_batch_rows);
    let tasks = range_chunks(0..n, batch_rows).zip(output.chunks_mut(batch_rows * k));
    let batch_is_finite = parallel::try_map(tasks, cancel, |(rows, output)| {
        let mut squares = vec![0.0; output.len()];
        source.distance_matrix(rows, &mut squares);
        Ok(with_simd!(_ => {
            let mut is_finite = true;
            for (distance, square) in output.iter_mut().zip(&squares) {
                *distance = T::from_f64(square.sqrt() * unit);
                is_finite &= *distance < T::INFINITY;
            }
            is_finite
        }))
    })?;
    Ok(!batch_is_finite.contains(&false))
}
