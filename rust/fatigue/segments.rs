//! Peak-Valley segmentation: a bottom-up piecewise linear fit (Keogh et al. 2001), cut at reversals.

use std::cmp::{Reverse, max_by_key};
use std::collections::BinaryHeap;
use std::ops::Range;

use super::bit_set::BitSet;
use super::reversals::find_reversals;
use super::statistics::{SegmentStatistics, segment_statistics};
use crate::ensure;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::Cancel;

const CELLS_PER_SEGMENT: usize = 8; // Merging starts from about this many equal cells per segment.
/// A channel needs this many reversals per segment for the boundaries to be placed on them.
const MIN_REVERSALS_PER_SEGMENT: usize = 4;

/// The boundaries of at most `n_segments` segments, none shorter than `min_length` unless the
/// record is. The inner boundaries are reversals of one channel: the first that has enough of them,
/// or else the one that has the most.
pub fn peak_valley(
    record: Matrix<f64>,
    n_segments: usize,
    min_length: usize,
    cancel: &Cancel,
) -> Result<Vec<usize>> {
    let (n_channels, n) = (record.n_rows(), record.n_columns());
    ensure!(n_channels > 0, "The record has no channels.");
    ensure!(n_segments > 0, "n_segments must be at least 1.");
    ensure!(min_length > 0, "min_length must be at least 1.");
    let n_cells = (n / min_length).clamp(1, n_segments.saturating_mul(CELLS_PER_SEGMENT));
    let cells: Vec<usize> = (0..=n_cells).map(|cell| cell * n / n_cells).collect();
    let cuts = merge_cells(record, &cells, n_segments, cancel)?;

    // A slow channel, such as a speed, has too few reversals (`rank(n)`) to place every boundary.
    let mut reversals = find_reversals(record.row(0), cancel)?;
    for channel in record.rows().skip(1) {
        if reversals.rank(n) < MIN_REVERSALS_PER_SEGMENT * cuts.len() {
            let alternative = find_reversals(channel, cancel)?;
            reversals = max_by_key(alternative, reversals, |set| set.rank(n));
        }
    }
    let mut boundaries = vec![0];
    for i in 1..cuts.len() - 1 {
        // Each cut stays between its neighbours, and leaves `min_length` samples on both sides.
        let start = (boundaries[boundaries.len() - 1] + min_length).max(cuts[i - 1]);
        let stop = cuts[i + 1].min((n + 1).saturating_sub(min_length));
        // Search within 64 samples of the cut first, which is faster.
        let nearest = [64, n].into_iter().find_map(|radius| {
            let allowed = start.max(cuts[i].saturating_sub(radius))..stop.min(cuts[i] + radius);
            nearest_reversal(&reversals, allowed, cuts[i])
        });
        boundaries.extend(nearest);
    }
    boundaries.push(n);
    Ok(boundaries)
}

/// The reversal in `allowed` that is closest to the sample `target`, if there is any.
fn nearest_reversal(reversals: &BitSet, allowed: Range<usize>, target: usize) -> Option<usize> {
    if allowed.is_empty() {
        return None;
    }
    let candidates = reversals.list(allowed).into_iter().map(|i| i as usize);
    candidates.min_by_key(|sample| sample.abs_diff(target))
}

/// The sums that determine the least-squares line through consecutive samples x(t).
#[derive(Clone, Copy)]
struct LineFit {
    length: f64,
    mean: f64,
    squares: f64, // sum((x - mean x)^2)
    trend: f64,   // sum((x - mean x) (t - mean t))
}

impl LineFit {
    /// The sums for a least-squares line through a segment of `length` samples.
    fn new(statistics: &SegmentStatistics, length: usize) -> Self {
        Self {
            length: length as f64,
            mean: statistics.mean,
            squares: statistics.variance * length as f64, // Σ (x - mean x)²
            trend: statistics.trend,                      // Σ (x - mean x) (t - mean t)
        }
    }

    /// The line-fit sums of this segment together with `next`, which directly follows it.
    fn merged_with(self, next: Self) -> Self {
        let (length, rise) = (self.length + next.length, next.mean - self.mean);
        let weight = self.length * next.length / length;
        Self {
            length,
            mean: self.mean + rise * next.length / length,
            squares: self.squares + next.squares + weight * rise * rise,
            trend: self.trend + next.trend + weight * rise * length / 2.0,
        }
    }

    /// The sum of squared residuals about the least-squares line: Sxx - Sxt² / Stt, for time t.
    fn error(self) -> f64 {
        let time_squares = self.length * (self.length * self.length - 1.0) / 12.0; // Stt
        (self.squares - self.trend * self.trend / time_squares).max(0.0)
    }
}

/// Bottom-up segmentation. Starts from short segments with the boundaries `cells`, and repeatedly
/// merges the two neighbours that one line fits best. Returns the boundaries of the `n_segments`
/// that remain. Each channel's error is divided by its total sum of squares.
fn merge_cells(
    record: Matrix<f64>,
    cells: &[usize],
    n_segments: usize,
    cancel: &Cancel,
) -> Result<Vec<usize>> {
    let n_cells = cells.len() - 1;
    let statistics = segment_statistics(record, cells, cancel)?;
    let lengths = cells.windows(2).map(|cell| cell[1] - cell[0]).cycle();
    let fit = |(statistics, length)| LineFit::new(statistics, length);
    let mut fits: Vec<LineFit> = statistics.iter().zip(lengths).map(fit).collect();
    let weight = |channel: &[LineFit]| {
        let whole = (channel[1..].iter()).fold(channel[0], |sum, &fit| sum.merged_with(fit));
        let squares = whole.squares;
        if squares > 0.0 { 1.0 / squares } else { 0.0 }
    };
    let weights: Vec<f64> = fits.chunks(n_cells).map(weight).collect();
    // A heap entry for merging the segments that start at cells `left` and `right`: (cost, number
    // of cells, left). The bits of a non-negative cost sort like the cost. Shorter merges win ties.
    let candidate = |fits: &[LineFit], left: usize, right: usize, stop: usize| {
        let errors = (fits.chunks(n_cells)).map(|fits| fits[left].merged_with(fits[right]).error());
        let terms = errors.zip(&weights).map(|(error, weight)| error * weight);
        let cost: f64 = terms.sum();
        Reverse((cost.abs().to_bits(), (stop - left) as u32, left as u32))
    };

    // The segments form a linked list, indexed by first cell. After a merge, next[right] == right.
    let mut next: Vec<usize> = (1..=n_cells).chain([n_cells]).collect();
    let mut previous: Vec<usize> = (0..=n_cells).map(|cell| cell.saturating_sub(1)).collect();
    let first_candidates = (1..n_cells).map(|right| candidate(&fits, right - 1, right, right + 1));
    let mut candidates: BinaryHeap<_> = first_candidates.collect();
    let mut remaining = n_cells;
    while remaining > n_segments
        && let Some(Reverse((_, span, left))) = candidates.pop()
    {
        cancel.check()?;
        let (left, stop) = (left as usize, (left + span) as usize);
        let right = next[left];
        if right == stop || next[right] != stop {
            continue; // One of the two segments has changed since this entry was made.
        }
        for fits in fits.chunks_mut(n_cells) {
            fits[left] = fits[left].merged_with(fits[right]);
        }
        (next[left], next[right], previous[stop]) = (stop, right, left);
        remaining -= 1;
        if left > 0 {
            candidates.push(candidate(&fits, previous[left], left, stop));
        }
        if stop < n_cells {
            candidates.push(candidate(&fits, left, stop, next[stop]));
        }
    }
    let starts = (0..n_cells).filter(|&cell| next[cell] != cell);
    Ok(starts.chain([n_cells]).map(|cell| cells[cell]).collect())
}
