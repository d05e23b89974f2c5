//! Radius, distance, angle and sub-objective of candidates, relative to the reference vector O.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::lanes::{BLOCK_LEN, PairLanes, PointColumns};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// At this population size, an array with one `f64` per pair takes 3.6 GB.
pub const MAX_CANDIDATES: usize = 30_000;
/// The largest absolute value of a coordinate. It keeps squared lengths from overflowing.
const MAX_MAGNITUDE: f64 = 1e100;
/// The approximate number of arithmetic steps in one parallel task.
const STEPS_PER_TASK: usize = 1 << 20;

/// Which version of the paper's similarity rule to use. See docs/methods/similarity.md.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// As in the paper: lengths are in the caller's units, and Eq. 5 divides by ‖O‖².
    AsPrinted,
    /// Lengths are divided by the RMS radius, and a pair at 90° or more is never similar.
    Corrected,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PairMeasure {
    Distance,
    Angle,
    SubObjective,
}

/// A population, stored for fast computation of a `PairMeasure` over all pairs of candidates.
pub struct Geometry {
    rule: Rule,
    n_candidates: usize,
    n_columns: usize,
    /// The distances from O in the rule's unit of length, followed by `BLOCK_LEN` zeros of padding.
    radii: Vec<f64>,
    /// The offsets x - O, in the rule's unit of length.
    points: PointColumns,
    /// The unit vectors (x - O) / ‖x - O‖, or zero where x = O.
    directions: PointColumns,
    reference_norm_sq: f64,
}

/// Returns the number of pairs, n (n - 1) / 2, or an error if there are too many candidates.
pub fn n_pairs(n_candidates: usize) -> Result<usize> {
    ensure!(
        n_candidates <= MAX_CANDIDATES,
        "Pairwise similarity supports at most {MAX_CANDIDATES} candidates, but got {n_candidates}."
    );
    Ok(n_candidates * n_candidates.saturating_sub(1) / 2)
}

/// The Euclidean norm, computed with scaling so that the squares of tiny values do not underflow.
fn norm(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = values.clone().map(f64::abs).fold(0.0, f64::max);
    if largest == 0.0 {
        return 0.0;
    }
    let squares: f64 = values.map(|value| (value / largest).powi(2)).sum();
    largest * squares.sqrt()
}

/// Each candidate's radius: its Euclidean distance from `reference` (Eq. 2 of Park et al.).
pub fn radii(population: Matrix<f64>, reference: &[f64]) -> Result<Vec<f64>> {
    ensure!(
        reference.len() == population.n_columns(),
        "The reference vector has {} coordinates, but each candidate has {}. They must match.",
        reference.len(),
        population.n_columns()
    );
    let mut values = population.values().iter().chain(reference);
    ensure!(
        values.all(|value| value.abs() <= MAX_MAGNITUDE),
        "Coordinates must be finite and no larger than {MAX_MAGNITUDE:e} in absolute value."
    );
    let radius = |row: &[f64]| norm(row.iter().zip(reference).map(|(x, origin)| x - origin));
    Ok(population.rows().map(radius).collect())
}

impl Geometry {
    /// Stores the offset, radius and unit direction from `reference` of each candidate (a row of
    /// `population`). `Rule::Corrected` divides lengths by the RMS radius, to make them unit-free.
    pub fn new(population: Matrix<f64>, reference: &[f64], rule: Rule) -> Result<Self> {
        let (n_candidates, n_columns) = (population.n_rows(), population.n_columns());
        n_pairs(n_candidates)?; // Rejects a population that is too large.
        let mut radii = radii(population, reference)?;
        let directions = PointColumns::new(n_candidates, n_columns, |candidate, column| {
            let offset = population.row(candidate)[column] - reference[column];
            let radius = radii[candidate];
            if offset == 0.0 { 0.0 } else { offset / radius }
        });
        let rms_radius = norm(radii.iter().copied()) / (n_candidates as f64).sqrt();
        let is_rescaled = rule == Rule::Corrected && rms_radius > 0.0;
        let unit = if is_rescaled { rms_radius } else { 1.0 };
        radii.iter_mut().for_each(|radius| *radius /= unit);
        let points = PointColumns::new(n_candidates, n_columns, |candidate, column| {
            (population.row(candidate)[column] - reference[column]) / unit
        });
        radii.resize(n_candidates + BLOCK_LEN, 0.0);
        Ok(Self {
            rule,
            n_candidates,
            n_columns,
            radii,
            points,
            directions,
            reference_norm_sq: reference.iter().map(|value| value * value).sum(),
        })
    }

    /// The radii, in the rule's unit of length.
    pub fn radii(&self) -> &[f64] {
        &self.radii[..self.n_candidates]
    }

    /// Writes `measure` for every pair, in the order of SciPy's `pdist`.
    pub fn pairwise(
        &self,
        measure: PairMeasure,
        mut out: &mut [f64],
        cancel: &Cancel,
    ) -> Result<()> {
        ensure!(
            out.len() == n_pairs(self.n_candidates)?,
            "The output must have length n (n - 1) / 2: one value for each pair of candidates."
        );
        let tasks = self.task_ranges().into_iter().map(|rows| {
            let count: usize = rows.clone().map(|row| self.n_later_candidates(row)).sum();
            (rows, out.split_off_mut(..count).unwrap_or_default())
        });
        parallel::try_map(tasks, cancel, |(rows, out)| {
            let (mut scratch, mut start) = (Vec::new(), 0);
            for row in rows {
                let values = self.measure_row(row, measure, &mut scratch);
                out[start..][..values.len()].copy_from_slice(values);
                start += values.len();
            }
            Ok(())
        })
        .map(drop)
    }

    fn n_later_candidates(&self, candidate: usize) -> usize {
        self.n_candidates - candidate - 1
    }

    /// Splits the candidates into ranges of about equal work, one per parallel task. The work for a
    /// candidate is to compare it with all later candidates.
    pub(super) fn task_ranges(&self) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        let (mut start, mut steps) = (0, 0);
        for row in 0..self.n_candidates {
            steps += self.n_later_candidates(row) * (self.n_columns + 16); // 16 is overhead.
            if steps >= STEPS_PER_TASK || row + 1 == self.n_candidates {
                ranges.push(start..row + 1);
                (start, steps) = (row + 1, 0);
            }
        }
        ranges
    }

    /// Returns `measure` (distance, angle or dissimilarity) from `candidate` to each later one.
    pub(super) fn measure_row<'a>(
        &self,
        candidate: usize,
        measure: PairMeasure,
        scratch: &'a mut Vec<f64>,
    ) -> &'a [f64] {
        let count = self.n_later_candidates(candidate);
        scratch.resize(count.next_multiple_of(BLOCK_LEN), 0.0);
        with_simd!(simd => self.fill_row(simd, candidate, measure, scratch));
        &scratch[..count]
    }

    /// Fills `row`, padded to whole `BLOCK_LEN`s, with `measure` from `candidate` to later ones.
    #[inline(always)]
    fn fill_row<S: Simd>(&self, simd: S, candidate: usize, measure: PairMeasure, row: &mut [f64]) {
        if measure == PairMeasure::Distance {
            self.points.squared_distances(simd, candidate, row);
            row.iter_mut().for_each(|value| *value = value.sqrt());
            return;
        }
        // First store ‖u₁ - u₂‖² for the unit directions, then replace it with the measure.
        self.directions.squared_distances(simd, candidate, row);
        let later_radii = self.radii[candidate + 1..].chunks_exact(S::f64s::LEN);
        for (values, radii) in row.chunks_exact_mut(S::f64s::LEN).zip(later_radii) {
            let pairs = PairLanes::new(simd, values, self.radii[candidate], radii);
            let measured = match (measure, self.rule) {
                (PairMeasure::Angle, _) => pairs.angle(),
                (_, Rule::AsPrinted) => pairs.sub_objective(self.reference_norm_sq),
                (_, Rule::Corrected) => pairs.acute_sub_objective(),
            };
            measured.store_slice(values);
        }
    }
}
