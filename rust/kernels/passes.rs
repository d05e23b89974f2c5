//! Passes over all rows, dense or sparse. None holds more than a slab of distances at a time.

use std::ops::Range;

use super::{Float, Weights, check_weights, pieces, weight_of};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// The label of a row that has only gaps.
pub const NO_CLUSTER: i32 = -1;

/// Whether a pass finds the clusters' means.
#[derive(Clone, Copy, PartialEq)]
pub enum Means {
    Skipped,
    OfRows,
    /// Column by column, over the cells that are no gaps.
    OfCells,
}

/// Distances are measured between rows mapped to `(row - origin) * factor`.
#[derive(Clone, Copy)]
pub struct Scaling<'a> {
    pub origin: &'a [f64],
    pub factor: &'a [f64],
}

impl Scaling<'_> {
    pub(super) fn check(&self, d: usize, centres: Matrix<f64>) -> Result<()> {
        ensure!(centres.n_rows() > 0, "there are no centres");
        ensure!(
            [centres.n_columns(), self.origin.len(), self.factor.len()] == [d; 3],
            "the rows have {d} columns, but the centres have {}",
            centres.n_columns()
        );
        Ok(())
    }
}

/// Rows paired with centres. Distances are squared and scaled; rows and centres are not scaled.
pub trait Distances: Sync {
    fn n_rows(&self) -> usize;
    fn centres(&self) -> Matrix<'_, f64>;
    /// Stored values in an average row.
    fn row_size(&self) -> usize;
    /// The nearest centre of each row, the first among equals, and the distance to it.
    fn nearest(&self, rows: Range<usize>, labels: &mut [i32], distances: &mut [f64]);
    /// The distance from each row to every centre.
    fn to_every_centre(&self, rows: Range<usize>, distances: &mut [f64]);
    /// Adds the weighted rows to their clusters' `sums`, in a form that [`Self::mean`] reads.
    fn accumulate(&self, rows: Range<usize>, labels: &[i32], weights: Weights, sums: &mut [f64]);
    /// The same for rows with gaps, adding to `cell_weights` where a cell is there.
    fn accumulate_observed(
        &self,
        _rows: Range<usize>,
        _labels: &[i32],
        _weights: Weights,
        _sums: &mut [f64],
        _cell_weights: &mut [f64],
    ) {
    }
    /// One coordinate of a cluster's mean, from the centre's and the sum divided by the weight.
    fn mean(&self, centre: f64, average: f64) -> f64;

    /// Rows in one task: whole panels, about a fifth of a millisecond's work.
    fn slab_rows(&self) -> usize {
        let steps = (self.row_size() + 4) * (self.centres().n_rows() + 16);
        ((1 << 22) / steps).clamp(1, 4096).next_multiple_of(64)
    }
}

/// What one pass learns about each cluster.
pub struct ClusterTotals {
    pub weights: Vec<f64>,
    /// Not finite when a row's distance is not.
    pub inertia: Vec<f64>,
    /// The distance and index of the farthest row that has any weight.
    pub farthest: Vec<(f64, usize)>,
    /// Row-major; empty unless asked for. A cluster without weight keeps its centre.
    pub means: Vec<f64>,
    /// The weight behind each of the means; empty unless they are [`Means::OfCells`].
    pub cell_weights: Vec<f64>,
}

impl ClusterTotals {
    fn new(k: usize, n_means: usize, means: Means) -> Self {
        let zeros = vec![0.0; k];
        Self {
            weights: zeros.clone(),
            inertia: zeros,
            farthest: vec![(0.0, 0); k],
            means: vec![0.0; n_means],
            cell_weights: vec![0.0; n_means * usize::from(means == Means::OfCells)],
        }
    }

    fn add_rows(
        &mut self,
        rows: Range<usize>,
        labels: &[i32],
        distances: &[f64],
        weights: Weights,
    ) {
        for ((row, &label), &distance) in rows.zip(labels).zip(distances) {
            if label == NO_CLUSTER {
                continue;
            }
            let (cluster, weight) = (label as usize, weight_of(weights, row));
            self.weights[cluster] += weight;
            self.inertia[cluster] += weight * distance;
            if distance > self.farthest[cluster].0 && weight > 0.0 {
                self.farthest[cluster] = (distance, row);
            }
        }
    }

    fn merge(mut self, later: Self) -> Self {
        let pairs = [
            (&mut self.weights, later.weights),
            (&mut self.inertia, later.inertia),
            (&mut self.means, later.means),
            (&mut self.cell_weights, later.cell_weights),
        ];
        for (sums, more) in pairs {
            sums.iter_mut()
                .zip(more)
                .for_each(|(sum, more)| *sum += more);
        }
        for (farthest, other) in self.farthest.iter_mut().zip(later.farthest) {
            if other.0 > farthest.0 {
                *farthest = other;
            }
        }
        self
    }
}

const MAX_TASKS: usize = 64;

fn check_room(room: usize, needed: usize) -> Result<()> {
    ensure!(
        room == needed,
        "the output holds {room} values, not {needed}"
    );
    Ok(())
}

/// Writes each row's nearest centre to `labels` and sums up the clusters: half a Lloyd step, or
/// with `means` a whole one.
pub fn assign(
    source: &dyn Distances,
    weights: Weights,
    labels: &mut [i32],
    means: Means,
    cancel: &Cancel,
) -> Result<ClusterTotals> {
    let (n, centres, slab) = (source.n_rows(), source.centres(), source.slab_rows());
    check_weights(weights, n)?;
    check_room(labels.len(), n)?;
    let k = centres.n_rows();
    let n_means = usize::from(means != Means::Skipped) * centres.values().len();
    // Each task has its own totals, which together must stay far smaller than the data.
    let n_tasks = (n * source.row_size() / (24 * (n_means + k))).clamp(1, MAX_TASKS);
    let task_rows = n.div_ceil(n_tasks).max(1).next_multiple_of(slab);
    // Few tasks cannot fill the threads, so theirs share out the distances of many slabs.
    let stride = if n_tasks >= 4 { slab } else { slab * MAX_TASKS };
    let tasks = pieces(0..n, task_rows).zip(labels.chunks_mut(task_rows));
    let parts = parallel::try_map(tasks, cancel, |(rows, labels)| {
        let mut totals = ClusterTotals::new(k, n_means, means);
        let mut distances = vec![0.0; stride.min(rows.len())];
        for (rows, labels) in pieces(rows, stride).zip(labels.chunks_mut(stride)) {
            let outputs = labels
                .chunks_mut(slab)
                .zip(distances[..rows.len()].chunks_mut(slab));
            parallel::try_map(
                pieces(rows.clone(), slab).zip(outputs),
                cancel,
                |(rows, output)| {
                    source.nearest(rows, output.0, output.1);
                    Ok(())
                },
            )?;
            totals.add_rows(rows.clone(), labels, &distances, weights);
            let (sums, cells) = (&mut totals.means, &mut totals.cell_weights);
            match means {
                Means::Skipped => {}
                Means::OfRows => source.accumulate(rows, labels, weights, sums),
                Means::OfCells => source.accumulate_observed(rows, labels, weights, sums, cells),
            }
        }
        Ok(totals)
    })?;
    let merged = parts.into_iter().reduce(ClusterTotals::merge);
    let mut totals = merged.unwrap_or_else(|| ClusterTotals::new(k, n_means, means));
    let sums = totals.means.chunks_exact_mut(centres.n_columns());
    let mut cell_weights = totals.cell_weights.iter();
    for ((sums, centre), weight) in sums.zip(centres.rows()).zip(&totals.weights) {
        for (sum, &centre) in sums.iter_mut().zip(centre) {
            let weight = *cell_weights.next().unwrap_or(weight);
            *sum = if weight > 0.0 {
                source.mean(centre, *sum / weight)
            } else {
                centre
            };
        }
    }
    Ok(totals)
}

pub(super) fn are_finite(distances: &[f64]) -> bool {
    with_simd!(_ => distances.iter().fold(true, |finite, &distance| finite & (distance < f64::INFINITY)))
}

/// Writes each row's nearest centre to `labels`, and the distance to `kept` unless that is empty.
/// Returns whether all distances are finite.
pub fn label(
    source: &dyn Distances,
    labels: &mut [i32],
    kept: &mut [f64],
    cancel: &Cancel,
) -> Result<bool> {
    let (n, slab) = (source.n_rows(), source.slab_rows());
    check_room(labels.len(), n)?;
    check_room(kept.len(), if kept.is_empty() { 0 } else { n })?;
    let mut kept = kept.chunks_mut(slab);
    let outputs = labels.chunks_mut(slab).map(|labels| (labels, kept.next()));
    let finite = parallel::try_map(
        pieces(0..n, slab).zip(outputs),
        cancel,
        |(rows, (labels, kept))| {
            let mut scratch = vec![0.0; if kept.is_some() { 0 } else { rows.len() }];
            let distances = kept.unwrap_or(&mut scratch);
            source.nearest(rows, labels, distances);
            Ok(are_finite(distances))
        },
    )?;
    Ok(finite.into_iter().all(|finite| finite))
}

/// Writes the Euclidean distance from each row to every centre, times `unit`.
/// Returns whether all are finite.
pub fn transform<T: Float>(
    source: &dyn Distances,
    unit: f64,
    output: &mut [T],
    cancel: &Cancel,
) -> Result<bool> {
    let (n, k) = (source.n_rows(), source.centres().n_rows());
    check_room(output.len(), n * k)?;
    let slab = source
        .slab_rows()
        .min(((1 << 14) / k + 1).next_multiple_of(64));
    let tasks = pieces(0..n, slab).zip(output.chunks_mut(slab * k));
    let finite = parallel::try_map(tasks, cancel, |(rows, output)| {
        let mut squares = vec![0.0; output.len()];
        source.to_every_centre(rows, &mut squares);
        Ok(with_simd!(_ => {
            let mut finite = true;
            for (distance, square) in output.iter_mut().zip(&squares) {
                *distance = T::from_f64(square.sqrt() * unit);
                finite &= *distance < T::INFINITY;
            }
            finite
        }))
    })?;
    Ok(finite.into_iter().all(|finite| finite))
}
