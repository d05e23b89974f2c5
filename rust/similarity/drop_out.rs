//! The paper's drop-out policy. If the sub-objective J of two candidates is at most the threshold K,
//! one of them is dropped and the other represents both.
//!
//! The pairs are never stored, so memory is linear in the size of the population.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::geometry::{Geometry, PairMeasure, Rule, n_pairs, radii};
use super::statistics::PopulationMoments;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};

/// Which candidate of a similar pair survives. The paper keeps the one farther from the reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Farther,
    Nearer,
}

/// When to stop dropping candidates.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DropLimit {
    /// Stop at the threshold K that follows from this confidence Z.
    Z(f64),
    /// Stop when this many survive, or no acute pair is left. This always uses `Rule::Corrected`.
    Survivors(usize),
}

#[derive(Debug, Clone, PartialEq)]
pub struct SimilarityGroups {
    /// For each candidate, the index of the survivor that represents it.
    pub representatives: Vec<usize>,
    /// The Z that was given, or the smallest Z that gives these groups.
    pub z: f64,
}

/// Groups similar candidates, and chooses one survivor to represent each group. A pair is merged if
/// its dissimilarity J is at most a threshold K. `limit` gives the z-score Z that sets K, or else
/// the number of survivors. `keep` says which of a pair survives, by distance from `reference`.
pub fn drop_out(
    population: Matrix<f64>,
    reference: &[f64],
    rule: Rule,
    keep: Keep,
    limit: DropLimit,
    cancel: &Cancel,
) -> Result<SimilarityGroups> {
    n_pairs(population.n_rows())?; // Rejects a population that is too large.
    let order = drop_order(population, &radii(population, reference)?, keep);
    let mut rank = vec![0; order.len()];
    for (position, &candidate) in order.iter().enumerate() {
        rank[candidate] = position;
    }
    if let (Rule::AsPrinted, DropLimit::Z(z)) = (rule, limit) {
        let geometry = Geometry::new(population, reference, rule)?;
        let threshold = PopulationMoments::new(&geometry, cancel)?.threshold(z);
        let mut representatives = merge_in_index_order(&geometry, &rank, threshold, cancel)?;
        compress_paths(&mut representatives, order.iter().rev().copied());
        return Ok(SimilarityGroups { representatives, z });
    }

    // After sorting, the earlier candidate of any pair is the one to drop, and the result does not
    // depend on the order of the caller's population.
    let sorted_rows = order.iter().flat_map(|&row| population.row(row));
    let sorted: Vec<f64> = sorted_rows.copied().collect();
    let sorted = Matrix::new(&sorted, population.n_columns())?;
    let geometry = Geometry::new(sorted, reference, Rule::Corrected)?;
    let moments = PopulationMoments::new(&geometry, cancel)?;
    let (threshold, min_survivors) = match limit {
        DropLimit::Z(z) => (moments.threshold(z).min(f64::MAX), 1), // Never merge an infinite J.
        DropLimit::Survivors(count) => (f64::MAX, count),
    };
    let (mut links, max_score) = merge_closest_first(&geometry, threshold, min_survivors, cancel)?;
    compress_paths(&mut links, (0..order.len()).rev());
    let z = match limit {
        DropLimit::Z(z) => z,
        DropLimit::Survivors(_) if max_score == 0.0 => 0.0,
        // K is proportional to Z. Round Z up, so that it also merges the last pair.
        DropLimit::Survivors(_) => {
            (max_score / moments.threshold(1.0) * (1.0 + 1e-12)).min(f64::MAX)
        }
    };
    let representatives = rank.iter().map(|&row| order[links[row]]).collect();
    Ok(SimilarityGroups { representatives, z })
}

/// Sorts the candidates' indices so that, in any similar pair, the one to drop comes first.
/// Coordinates break ties in radius. Among identical candidates, the lowest index survives.
fn drop_order(population: Matrix<f64>, radii: &[f64], keep: Keep) -> Vec<usize> {
    let mut order: Vec<usize> = (0..radii.len()).collect();
    order.sort_unstable_by(|&a, &b| {
        let by_radius = match keep {
            Keep::Farther => radii[a].total_cmp(&radii[b]),
            Keep::Nearer => radii[b].total_cmp(&radii[a]),
        };
        by_radius.then_with(|| {
            let by_coordinates = population.row(a).partial_cmp(population.row(b));
            by_coordinates.unwrap_or(Ordering::Equal).then(b.cmp(&a))
        })
    });
    order
}

/// Path compression: makes each dropped candidate link directly to its group's survivor.
/// `reverse_drop_order` must visit the target of each link before its source.
fn compress_paths(links: &mut [usize], reverse_drop_order: impl Iterator<Item = usize>) {
    for candidate in reverse_drop_order {
        links[candidate] = links[links[candidate]];
    }
}

/// Visits the pairs in index order, since Park et al. give no order. If both candidates survive so
/// far and their dissimilarity is at most `threshold`, the one with the lower `rank` is dropped.
///
/// Returns `links`, where `links[i]` is the candidate that replaced i, or i itself if it survives.
fn merge_in_index_order(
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
        let scores = geometry.measure_row(first, PairMeasure::SubObjective, &mut scratch);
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

/// A candidate and its most similar partner. Pairs sort by their sub-objective J.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ClosestPair {
    /// The bits of J. Non-negative floats sort in the same order as their bits.
    score_bits: u64,
    candidate: usize,
    partner: usize,
}

/// Merges pairs of survivors in ascending order of their dissimilarity J, dropping the lower index
/// of each pair. Stops when J exceeds `threshold` or only `min_survivors` are left.
///
/// Returns `links`, where `links[i]` is the candidate that replaced i (or i itself), and the largest
/// J that was merged. The heap holds only each candidate's closest partner. If that partner has been
/// dropped when the entry is popped, the search is repeated for that candidate.
fn merge_closest_first(
    geometry: &Geometry,
    threshold: f64,
    min_survivors: usize,
    cancel: &Cancel,
) -> Result<(Vec<usize>, f64)> {
    let closest_pair = |candidate: usize, links: &[usize], scratch: &mut Vec<f64>| {
        let scores = geometry.measure_row(candidate, PairMeasure::SubObjective, scratch);
        let (mut min_score, mut partner) = (threshold, None);
        for (later, &score) in (candidate + 1..).zip(scores) {
            if score <= min_score && links[later] == later {
                (min_score, partner) = (score, Some(later));
            }
        }
        Some(Reverse(ClosestPair {
            score_bits: min_score.abs().to_bits(),
            candidate,
            partner: partner?,
        }))
    };
    let mut links: Vec<usize> = (0..geometry.radii().len()).collect();
    let pairs_by_task = parallel::try_map(geometry.task_ranges(), cancel, |rows| {
        let mut scratch = Vec::new();
        let pairs = rows.filter_map(|row| closest_pair(row, &links, &mut scratch));
        Ok(pairs.collect::<Vec<_>>())
    })?;
    let mut heap: BinaryHeap<_> = pairs_by_task.into_iter().flatten().collect();
    let mut n_survivors = links.len();
    let mut max_score = 0.0;
    let mut scratch = Vec::new();
    while n_survivors > min_survivors
        && let Some(Reverse(pair)) = heap.pop()
    {
        cancel.check()?;
        if links[pair.partner] == pair.partner {
            links[pair.candidate] = pair.partner;
            n_survivors -= 1;
            max_score = f64::from_bits(pair.score_bits);
        } else {
            heap.extend(closest_pair(pair.candidate, &links, &mut scratch));
        }
    }
    Ok((links, max_score))
}
