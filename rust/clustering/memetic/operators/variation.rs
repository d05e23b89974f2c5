//! Mutation and crossover. Both change a few centres and leave the rest to local search.

use fearless_simd::prelude::*;
use rand::RngExt;

use super::seeding::{LocalTrials, TRIALS, draw_by_cost};
use crate::clustering::memetic::index::{Octet, Points, distance};
use crate::clustering::memetic::state::Solution;
use crate::kernels::Float;
use crate::random::Rng;
use crate::with_simd;

/// The centre to remove is the cheapest of up to this many.
const MAX_TOURNAMENT: f64 = 16.0;
/// How often the new place is the best of several, and not just any costly point.
const GREEDY_RATE: f64 = 0.85;
/// How often a centre jumps within its own cluster, which rearranges the neighbours.
const LOCAL_RATE: f64 = 0.1;
/// Crossover exchanges up to this many centres.
const MAX_REGION: f64 = 60.0;

#[inline(always)]
fn below(limit: usize, rng: &mut Rng) -> usize {
    rng.random_range(0..limit as u32) as usize
}

/// A count from 1 to `most` whose logarithm is uniform.
#[inline(always)]
fn log_uniform(most: f64, rng: &mut Rng) -> usize {
    (most + 1.0).powf(rng.random::<f64>()).max(1.0) as usize
}

/// Takes away a centre that is cheap to lose, and puts it where the error is large.
pub fn mutate<T: Float>(
    points: &Points<T>,
    child: &mut Solution<T>,
    local_trials: &mut LocalTrials<T>,
    rng: &mut Rng,
) {
    with_simd!(simd => {
        let k = child.k();
        let mut loser = (0, f64::INFINITY);
        let size = log_uniform((0.5 * k as f64).clamp(1.0, MAX_TOURNAMENT), rng);
        for _ in 0..size {
            let cluster = below(k, rng);
            let cost = merge_cost(simd, child, cluster);
            if cost < loser.1 {
                loser = (cluster, cost);
            }
        }
        local_trials.work += size * k * (4 + 2 * points.width);
        let mut point = draw_by_cost(points, child, rng);
        if rng.random::<f64>() < GREEDY_RATE {
            let mut trials = [point; TRIALS];
            for trial in &mut trials[1..] {
                *trial = draw_by_cost(points, child, rng);
            }
            point = trials[local_trials.best_of(points, child, trials)];
        }
        if rng.random::<f64>() < LOCAL_RATE {
            loser.0 = child.nearest(point).0 as usize;
        }
        child.jump(simd, points, loser.0, points.row(point));
    })
}

/// What joining a cluster to its best partner would add to the inertia (Ward's criterion).
#[inline(always)]
fn merge_cost<S: Simd, T: Float>(simd: S, solution: &Solution<T>, cluster: usize) -> f64 {
    let own = solution.clusters[cluster].weight;
    let mut least = f64::INFINITY;
    for (other, partner) in solution.clusters.iter().enumerate() {
        let gap = distance(simd, solution.mean(cluster), solution.mean(other)).to_f64();
        let cost = gap * own * partner.weight / (own + partner.weight);
        least = if cost < least && other != cluster {
            cost
        } else {
            least
        };
    }
    least
}

/// What crossover needs of another member, copied while that member goes on breeding.
pub struct Mate<T> {
    pub inertia: f64,
    means: Vec<Octet<T>>,
    width: usize,
}

impl<T: Float> Mate<T> {
    pub fn of(solution: &Solution<T>) -> Self {
        Self {
            inertia: solution.inertia,
            means: solution.means().to_vec(),
            width: solution.mean(0).len(),
        }
    }

    #[inline(always)]
    fn mean(&self, cluster: usize) -> &[Octet<T>] {
        &self.means[cluster * self.width..][..self.width]
    }
}

/// Replaces the child's centres around a spot with as many of the mate's. Returns the work done,
/// or nothing when the two agree there.
pub fn cross<T: Float>(
    points: &Points<T>,
    child: &mut Solution<T>,
    mate: &Mate<T>,
    rng: &mut Rng,
) -> Option<usize> {
    with_simd!(simd => {
        let k = child.k();
        let count = (1 + log_uniform((0.5 * k as f64).min(MAX_REGION), rng)).min(k);
        // The spot is a centre of the mate, by preference one that the child has no match for.
        let mut spot = (0, T::ZERO);
        for _ in 0..2 {
            let cluster = below(k, rng);
            let mut gap = T::INFINITY;
            for own in 0..k {
                let found = distance(simd, mate.mean(cluster), child.mean(own));
                gap = if found < gap { found } else { gap };
            }
            if gap >= spot.1 {
                spot = (cluster, gap);
            }
        }
        let typical = child.inertia / child.weight();
        if spot.1.to_f64() < 1e-3 * typical {
            return None;
        }
        let incoming = nearest_clusters(simd, &mate.means, mate.mean(spot.0), count);
        let mut outgoing = nearest_clusters(simd, child.means(), mate.mean(spot.0), count);
        // Pairing each newcomer with the nearest leaver keeps most labels as they are.
        for &(_, newcomer) in &incoming {
            let mut nearest = (0, T::INFINITY);
            for (place, &(_, leaver)) in outgoing.iter().enumerate() {
                let gap = distance(simd, mate.mean(newcomer), child.centre(leaver));
                if gap < nearest.1 {
                    nearest = (place, gap);
                }
            }
            let leaver = outgoing.swap_remove(nearest.0).1;
            if nearest.1.to_f64() > typical {
                child.jump(simd, points, leaver, mate.mean(newcomer));
            } else if nearest.1 > T::ZERO {
                child.shift(simd, leaver, mate.mean(newcomer));
            }
        }
        Some((8 * k + count * count / 2) * (4 + 2 * points.width))
    })
}

/// The `count` clusters nearest to `spot`, nearest first.
#[inline(always)]
fn nearest_clusters<S: Simd, T: Float>(
    simd: S,
    means: &[Octet<T>],
    spot: &[Octet<T>],
    count: usize,
) -> Vec<(u64, usize)> {
    let mut clusters = Vec::with_capacity(means.len() / spot.len());
    for (cluster, mean) in means.chunks_exact(spot.len()).enumerate() {
        clusters.push((distance(simd, spot, mean).to_f64().to_bits(), cluster));
    }
    clusters.select_nth_unstable(count - 1);
    clusters.truncate(count);
    clusters.sort_unstable();
    clusters
}
