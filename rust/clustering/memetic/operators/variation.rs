//! Mutation and crossover. Both change a few centres, and leave the rest to the local search.

use fearless_simd::prelude::*;
use rand::RngExt;

use super::seeding::{LocalTrials, N_TRIALS, sample_by_cost};
use crate::clustering::memetic::index::{Chunk, Points, squared_distance};
use crate::clustering::memetic::state::KMeansSolution;
use crate::kernels::Float;
use crate::random::Rng;
use crate::with_simd;

const MAX_TOURNAMENT_SIZE: f64 = 16.0;
/// The probability that a mutation compares several trial points instead of taking the first.
const GREEDY_PROBABILITY: f64 = 0.85;
/// The probability that a mutation moves the centre of the chosen point's own cluster instead.
const WITHIN_CLUSTER_PROBABILITY: f64 = 0.1;
const MAX_CROSSOVER_CENTRES: f64 = 60.0; // Crossover replaces at most about this many centres.

#[inline(always)]
fn random_index(length: usize, rng: &mut Rng) -> usize {
    rng.random_range(0..length as u32) as usize
}

/// Draws an integer from 1 to about `max` from a log-uniform distribution.
#[inline(always)]
fn log_uniform(max: f64, rng: &mut Rng) -> usize {
    (max + 1.0).powf(rng.random::<f64>()).max(1.0) as usize
}

/// Relocation (swap) mutation: removes a centre that is cheap to merge, chosen by tournament, and
/// puts it on a point that is drawn as in greedy k-means++.
pub fn mutate<T: Float>(
    points: &Points<T>,
    child: &mut KMeansSolution<T>,
    local_trials: &mut LocalTrials<T>,
    rng: &mut Rng,
) {
    with_simd!(simd => {
        let k = child.k();
        let (mut removed, mut min_cost) = (0, f64::INFINITY);
        let tournament_size = log_uniform((0.5 * k as f64).clamp(1.0, MAX_TOURNAMENT_SIZE), rng);
        for _ in 0..tournament_size {
            let cluster = random_index(k, rng);
            let cost = merge_cost(simd, child, cluster);
            if cost < min_cost {
                (removed, min_cost) = (cluster, cost);
            }
        }
        local_trials.work += tournament_size * k * (4 + 2 * points.row_chunks); // CPU cycles.
        let mut point = sample_by_cost(points, child, rng);
        if rng.random::<f64>() < GREEDY_PROBABILITY {
            let mut trials = [point; N_TRIALS];
            for trial in &mut trials[1..] {
                *trial = sample_by_cost(points, child, rng);
            }
            point = trials[local_trials.find_best(points, child, trials)];
        }
        if rng.random::<f64>() < WITHIN_CLUSTER_PROBABILITY {
            let (label, _) = child.label_and_distance(point);
            removed = label as usize;
        }
        child.relocate_centre(simd, points, removed, points.row(point));
    })
}

/// Returns the smallest increase in inertia from merging `cluster` with another (Ward's criterion).
#[inline(always)]
fn merge_cost<S: Simd, T: Float>(simd: S, solution: &KMeansSolution<T>, cluster: usize) -> f64 {
    let weight = solution.clusters[cluster].weight;
    let mut min_cost = f64::INFINITY;
    for (index, partner) in solution.clusters.iter().enumerate() {
        let distance =
            squared_distance(simd, solution.mean(cluster), solution.mean(index)).to_f64();
        let cost = distance * weight * partner.weight / (weight + partner.weight);
        let is_cheaper = cost < min_cost && index != cluster;
        min_cost = if is_cheaper { cost } else { min_cost };
    }
    min_cost
}

/// A snapshot of a member, which others use for crossover while that member keeps changing.
pub struct Mate<T> {
    pub inertia: f64,
    means: Vec<Chunk<T>>,
    row_chunks: usize,
}

impl<T: Float> Mate<T> {
    pub fn new(solution: &KMeansSolution<T>) -> Self {
        Self {
            inertia: solution.inertia,
            means: solution.means().to_vec(),
            row_chunks: solution.mean(0).len(),
        }
    }

    #[inline(always)]
    fn mean(&self, cluster: usize) -> &[Chunk<T>] {
        &self.means[cluster * self.row_chunks..][..self.row_chunks]
    }
}

/// Replaces the child's centres around one of the mate's (the anchor) by as many of the mate's.
/// Returns the estimated CPU cycles, or `None` (no change) if the child has a mean at the anchor.
pub fn crossover<T: Float>(
    points: &Points<T>,
    child: &mut KMeansSolution<T>,
    mate: &Mate<T>,
    rng: &mut Rng,
) -> Option<usize> {
    with_simd!(simd => {
        let k = child.k();
        let count = (1 + log_uniform((0.5 * k as f64).min(MAX_CROSSOVER_CENTRES), rng)).min(k);
        // The region surrounds the anchor. Of two random centres of the mate, the anchor is the one
        // that is farther from the child's nearest centre.
        let (mut anchor, mut max_mismatch) = (0, T::ZERO);
        for _ in 0..2 {
            let cluster = random_index(k, rng);
            let mut mismatch = T::INFINITY;
            for child_cluster in 0..k {
                let distance = squared_distance(simd, mate.mean(cluster), child.mean(child_cluster));
                mismatch = if distance < mismatch { distance } else { mismatch };
            }
            if mismatch >= max_mismatch {
                (anchor, max_mismatch) = (cluster, mismatch);
            }
        }
        let mean_cost = child.inertia / child.total_weight(); // The mean squared distance.
        if max_mismatch.to_f64() < 1e-3 * mean_cost {
            return None; // The child has a mean very near the anchor. No other centre is tested.
        }
        let incoming = nearest_clusters(simd, &mate.means, mate.mean(anchor), count);
        let mut outgoing = nearest_clusters(simd, child.means(), mate.mean(anchor), count);
        // Each incoming centre replaces the nearest outgoing one, which preserves most labels.
        for &(_, donor) in &incoming {
            let (mut nearest, mut min_distance) = (0, T::INFINITY);
            for (index, &(_, replaced)) in outgoing.iter().enumerate() {
                let distance = squared_distance(simd, mate.mean(donor), child.centre(replaced));
                if distance < min_distance {
                    (nearest, min_distance) = (index, distance);
                }
            }
            let (_, replaced) = outgoing.swap_remove(nearest);
            if min_distance.to_f64() > mean_cost {
                child.relocate_centre(simd, points, replaced, mate.mean(donor));
            } else if min_distance > T::ZERO {
                child.shift_centre(simd, replaced, mate.mean(donor));
            }
        }
        Some((8 * k + count * count / 2) * (4 + 2 * points.row_chunks))
    })
}

/// Returns the `count` means nearest to `target`, nearest first, as (sort key, cluster). The key is
/// the bit pattern of the squared distance, which has the same ordering as the distance.
#[inline(always)]
fn nearest_clusters<S: Simd, T: Float>(
    simd: S,
    means: &[Chunk<T>],
    target: &[Chunk<T>],
    count: usize,
) -> Vec<(u64, usize)> {
    let mut clusters = Vec::with_capacity(means.len() / target.len());
    for (cluster, mean) in means.chunks_exact(target.len()).enumerate() {
        let key = squared_distance(simd, target, mean).to_f64().to_bits();
        clusters.push((key, cluster));
    }
    clusters.select_nth_unstable(count - 1);
    clusters.truncate(count);
    clusters.sort_unstable();
    clusters
}
