//! The drop-out policy: of two candidates whose sub-objective is at most K, one stands for both.
//!
//! No list of pairs is ever held, so memory grows with the population and not with its square.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::geometry::{Geometry, Measure, Rule, n_pairs, radii};
use super::statistics::Statistics;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};

/// Which of a similar pair survives. The paper keeps the one farther from the reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Farther,
    Nearer,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limit {
    /// The confidence Z, from which K follows.
    Z(f64),
    /// Z is raised until only this many survive, or no acute pair is left. Always the repaired rule.
    Survivors(usize),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Groups {
    /// For each candidate, the survivor that stands for it.
    pub representatives: Vec<usize>,
    /// The Z that was given or solved for.
    pub z: f64,
}

pub fn drop_out(
    population: Matrix<f64>,
    reference: &[f64],
    rule: Rule,
    keep: Keep,
    limit: Limit,
    cancel: &Cancel,
) -> Result<Groups> {
    n_pairs(population.n_rows())?;
    let order = weakest_first(population, &radii(population, reference)?, keep);
    let mut rank = vec![0; order.len()];
    for (place, &candidate) in order.iter().enumerate() {
        rank[candidate] = place;
    }
    if let (Rule::AsPrinted, Limit::Z(z)) = (rule, limit) {
        let geometry = Geometry::new(population, reference, rule)?;
        let threshold = Statistics::new(&geometry, cancel)?.threshold(z);
        let mut representatives = group_in_index_order(&geometry, &rank, threshold, cancel)?;
        follow_chains(&mut representatives, order.iter().rev().copied());
        return Ok(Groups { representatives, z });
    }

    // In this order the earlier candidate of any pair is the one to drop, and the result does not
    // depend on how the caller's population was ordered.
    let sorted: Vec<f64> = order
        .iter()
        .flat_map(|&row| population.row(row))
        .copied()
        .collect();
    let sorted = Matrix::new(&sorted, population.n_columns())?;
    let geometry = Geometry::new(sorted, reference, Rule::Repaired)?;
    let statistics = Statistics::new(&geometry, cancel)?;
    let (threshold, survivors) = match limit {
        Limit::Z(z) => (statistics.threshold(z).min(f64::MAX), 1),
        Limit::Survivors(count) => (f64::MAX, count),
    };
    let (mut links, largest) = group_closest_first(&geometry, threshold, survivors, cancel)?;
    follow_chains(&mut links, (0..order.len()).rev());
    Ok(Groups {
        representatives: rank.iter().map(|&place| order[links[place]]).collect(),
        z: match limit {
            Limit::Z(z) => z,
            Limit::Survivors(_) if largest == 0.0 => 0.0,
            // Rounded up, so that this Z joins the last pair too.
            Limit::Survivors(_) => {
                (largest / statistics.threshold(1.0) * (1.0 + 1e-12)).min(f64::MAX)
            }
        },
    })
}

/// The candidates, each before all that would stand for it. Of equal ones, the first survives.
fn weakest_first(population: Matrix<f64>, radii: &[f64], keep: Keep) -> Vec<usize> {
    let mut order: Vec<usize> = (0..radii.len()).collect();
    order.sort_unstable_by(|&a, &b| {
        let by_radius = match keep {
            Keep::Farther => radii[a].total_cmp(&radii[b]),
            Keep::Nearer => radii[b].total_cmp(&radii[a]),
        };
        let by_place = || population.row(a).partial_cmp(population.row(b));
        by_radius.then_with(|| by_place().filter(|it| it.is_ne()).unwrap_or(b.cmp(&a)))
    });
    order
}

/// Links each dropped candidate straight to a survivor.
fn follow_chains(links: &mut [usize], strongest_first: impl Iterator<Item = usize>) {
    for candidate in strongest_first {
        links[candidate] = links[links[candidate]];
    }
}

/// The paper gives no order for the pairs, so as printed they are taken as they come.
fn group_in_index_order(
    geometry: &Geometry,
    rank: &[usize],
    threshold: f64,
    cancel: &Cancel,
) -> Result<Vec<usize>> {
    let mut links: Vec<usize> = (0..rank.len()).collect();
    let mut scratch = Vec::new();
    for first in 0..rank.len() {
        cancel.check()?;
        if links[first] != first {
            continue;
        }
        let scores = geometry.row(first, Measure::SubObjective, &mut scratch);
        for (second, &score) in (first + 1..).zip(scores) {
            if score <= threshold && links[second] == second {
                if rank[first] < rank[second] {
                    links[first] = second;
                    break;
                }
                links[second] = first;
            }
        }
    }
    Ok(links)
}

/// Takes pairs of survivors by ascending sub-objective and drops the earlier of each, until
/// `survivors` are left. Returns the links and the largest sub-objective that joined a pair.
///
/// The heap holds each candidate's closest partner only. If that partner has been dropped by the
/// time the entry comes up, the candidate looks again.
fn group_closest_first(
    geometry: &Geometry,
    threshold: f64,
    survivors: usize,
    cancel: &Cancel,
) -> Result<(Vec<usize>, f64)> {
    let closest = |candidate: usize, links: &[usize], scratch: &mut Vec<f64>| {
        let scores = geometry.row(candidate, Measure::SubObjective, scratch);
        let (mut lowest, mut partner) = (threshold, None);
        for (other, &score) in (candidate + 1..).zip(scores) {
            if score <= lowest && links[other] == other {
                (lowest, partner) = (score, Some(other));
            }
        }
        // The bits of numbers that are not negative sort as the numbers do.
        partner.map(|partner| Reverse((lowest.abs().to_bits(), candidate, partner)))
    };
    let mut links: Vec<usize> = (0..geometry.radii().len()).collect();
    let entries = parallel::try_map(geometry.row_ranges(), cancel, |rows| {
        let mut scratch = Vec::new();
        let found = rows.filter_map(|row| closest(row, &links, &mut scratch));
        Ok(found.collect::<Vec<_>>())
    })?;
    let mut heap: BinaryHeap<_> = entries.into_iter().flatten().collect();
    let (mut left, mut largest, mut scratch) = (links.len(), 0.0, Vec::new());
    while left > survivors
        && let Some(Reverse((score, candidate, partner))) = heap.pop()
    {
        cancel.check()?;
        if links[partner] == partner {
            links[candidate] = partner;
            (left, largest) = (left - 1, f64::from_bits(score));
        } else {
            heap.extend(closest(candidate, &links, &mut scratch));
        }
    }
    Ok((links, largest))
}
