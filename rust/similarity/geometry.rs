//! A population seen from its reference vector: radius, distance, angle and sub-objective.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::lanes::{BLOCK, Columns, Pairs};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// The pairs of this many candidates fill 3.6 GB.
pub const MAX_CANDIDATES: usize = 30_000;
/// Squares of lengths stay finite below this.
const MAX_MAGNITUDE: f64 = 1e100;
/// Arithmetic steps in one parallel task.
const TASK_SIZE: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// Lengths in the caller's units, and Eq. 5 divided by the reference's squared norm.
    AsPrinted,
    /// Lengths in units of the root mean squared radius, and no obtuse pair is similar.
    Repaired,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Distance,
    Angle,
    SubObjective,
}

pub struct Geometry {
    rule: Rule,
    n_candidates: usize,
    n_columns: usize,
    /// Padded by a block.
    radii: Vec<f64>,
    /// In the rule's unit of length.
    points: Columns,
    directions: Columns,
    squared_reference: f64,
}

/// How many pairs `n_candidates` make.
pub fn n_pairs(n_candidates: usize) -> Result<usize> {
    ensure!(
        n_candidates <= MAX_CANDIDATES,
        "a population of {n_candidates} is past the limit of {MAX_CANDIDATES} for pairwise similarity"
    );
    Ok(n_candidates * n_candidates.saturating_sub(1) / 2)
}

/// The Euclidean norm, scaled so that tiny values do not vanish when squared.
fn norm(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = values.clone().map(f64::abs).fold(0.0, f64::max);
    if largest == 0.0 {
        return 0.0;
    }
    let squares: f64 = values.map(|value| (value / largest).powi(2)).sum();
    largest * squares.sqrt()
}

/// Eq. 2: each candidate's distance from the reference.
pub fn radii(population: Matrix<f64>, reference: &[f64]) -> Result<Vec<f64>> {
    ensure!(
        reference.len() == population.n_columns(),
        "reference has {} coordinates but the candidates have {}",
        reference.len(),
        population.n_columns()
    );
    let mut values = population.values().iter().chain(reference);
    ensure!(
        values.all(|value| value.abs() <= MAX_MAGNITUDE),
        "coordinates must be finite and no larger than {MAX_MAGNITUDE:e}"
    );
    let radius = |row: &[f64]| norm(row.iter().zip(reference).map(|(x, origin)| x - origin));
    Ok(population.rows().map(radius).collect())
}

impl Geometry {
    pub fn new(population: Matrix<f64>, reference: &[f64], rule: Rule) -> Result<Self> {
        let (n_candidates, n_columns) = (population.n_rows(), population.n_columns());
        n_pairs(n_candidates)?;
        let mut radii = radii(population, reference)?;
        let directions = Columns::new(n_candidates, n_columns, |candidate, column| {
            let offset = population.row(candidate)[column] - reference[column];
            if offset == 0.0 {
                0.0
            } else {
                offset / radii[candidate]
            }
        });
        let spread = norm(radii.iter().copied()) / (n_candidates as f64).sqrt();
        let repaired = rule == Rule::Repaired && spread > 0.0;
        let unit = if repaired { spread } else { 1.0 };
        radii.iter_mut().for_each(|radius| *radius /= unit);
        let points = Columns::new(n_candidates, n_columns, |candidate, column| {
            (population.row(candidate)[column] - reference[column]) / unit
        });
        radii.resize(n_candidates + BLOCK, 0.0);
        Ok(Self {
            rule,
            n_candidates,
            n_columns,
            radii,
            points,
            directions,
            squared_reference: reference.iter().map(|value| value * value).sum(),
        })
    }

    /// The radii, in the rule's unit of length.
    pub fn radii(&self) -> &[f64] {
        &self.radii[..self.n_candidates]
    }

    /// Writes `measure` for every pair, in the order of SciPy's `pdist`.
    pub fn pairwise(&self, measure: Measure, mut out: &mut [f64], cancel: &Cancel) -> Result<()> {
        ensure!(
            out.len() == n_pairs(self.n_candidates)?,
            "the output does not hold one value for each pair"
        );
        let tasks = self.row_ranges().into_iter().map(|rows| {
            let count: usize = rows.clone().map(|row| self.n_later(row)).sum();
            (rows, out.split_off_mut(..count).unwrap_or_default())
        });
        parallel::try_map(tasks, cancel, |(rows, out)| {
            let (mut scratch, mut start) = (Vec::new(), 0);
            for row in rows {
                let values = self.row(row, measure, &mut scratch);
                out[start..][..values.len()].copy_from_slice(values);
                start += values.len();
            }
            Ok(())
        })?;
        Ok(())
    }

    fn n_later(&self, candidate: usize) -> usize {
        self.n_candidates - candidate - 1
    }

    /// All rows of the triangle of pairs, cut into tasks of about equal work.
    pub(super) fn row_ranges(&self) -> Vec<Range<usize>> {
        let (mut ranges, mut start, mut steps) = (Vec::new(), 0, 0);
        for row in 0..self.n_candidates {
            steps += self.n_later(row) * (self.n_columns + 16);
            if steps >= TASK_SIZE || row + 1 == self.n_candidates {
                ranges.push(start..row + 1);
                (start, steps) = (row + 1, 0);
            }
        }
        ranges
    }

    /// `measure` between `candidate` and each later one.
    pub(super) fn row<'a>(
        &self,
        candidate: usize,
        measure: Measure,
        scratch: &'a mut Vec<f64>,
    ) -> &'a [f64] {
        let count = self.n_later(candidate);
        scratch.resize(count.next_multiple_of(BLOCK), 0.0);
        with_simd!(simd => self.fill_row(simd, candidate, measure, scratch));
        &scratch[..count]
    }

    #[inline(always)]
    fn fill_row<S: Simd>(&self, simd: S, candidate: usize, measure: Measure, row: &mut [f64]) {
        if measure == Measure::Distance {
            self.points.squared_distances(simd, candidate, row);
            return row.iter_mut().for_each(|value| *value = value.sqrt());
        }
        self.directions.squared_distances(simd, candidate, row);
        let others = self.radii[candidate + 1..].chunks_exact(S::f64s::LEN);
        for (values, others) in row.chunks_exact_mut(S::f64s::LEN).zip(others) {
            let pairs = Pairs::new(simd, values, self.radii[candidate], others);
            let measured = match (measure, self.rule) {
                (Measure::Angle, _) => pairs.angle(),
                (_, Rule::AsPrinted) => pairs.sub_objective(self.squared_reference),
                (_, Rule::Repaired) => pairs.acute_sub_objective(),
            };
            measured.store_slice(values);
        }
    }
}
