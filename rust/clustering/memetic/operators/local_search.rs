//! Local search: Lloyd iterations, alternating with Hartigan moves of the points near a border.
//!
//! A sweep of Hartigan moves costs a fraction of an assignment pass, and gains about as much. It
//! also escapes some local optima of Lloyd's method, which matters most for small clusters.

use fearless_simd::prelude::*;

use super::seeding::sample_by_cost;
use crate::clustering::memetic::assign::{Assigner, PointMove};
use crate::clustering::memetic::context::Context;
use crate::clustering::memetic::index::{Points, squared_distance};
use crate::clustering::memetic::state::KMeansSolution;
use crate::error::Result;
use crate::kernels::Float;
use crate::random::Rng;
use crate::with_simd;

const MAX_ROUNDS: usize = 300;
const MAX_HARTIGAN_SWEEPS_PER_ROUND: usize = 6;
/// A child is abandoned if this many rounds with its latest gain would not beat its parent.
const LOOKAHEAD_ROUNDS: f64 = 4.0;
/// The same limit after the first round, which gains far more than later rounds.
const FIRST_LOOKAHEAD_ROUNDS: f64 = 2.0;

#[derive(Clone, Copy)]
pub struct StopRule {
    /// The local search is abandoned as soon as it is unlikely to get below this inertia.
    pub inertia_to_beat: f64,
    /// The local search has converged if a round gains at most `tolerance * inertia / k`.
    pub tolerance: f64,
}

#[derive(Default)]
pub struct LocalSearch<T: Float> {
    assigner: Assigner<T>,
}

impl<T: Float> LocalSearch<T> {
    /// Returns an estimate of the CPU cycles used so far.
    pub fn work(&self) -> usize {
        self.assigner.scratch.output.work
    }

    pub fn add_work(&mut self, work: usize) {
        self.assigner.scratch.output.work += work;
    }

    /// Assigns each point to its nearest centre, without updating the clusters' sums or means.
    pub fn relabel(&mut self, context: Context<T>, solution: &mut KMeansSolution<T>) -> Result<()> {
        let border_ratio = 0.0; // Collect no border points for Hartigan moves.
        self.assigner.run(context, solution, border_ratio)
    }

    /// Improves `solution` by local search. Returns whether it beat `rule.inertia_to_beat`.
    pub fn run(
        &mut self,
        context: Context<T>,
        solution: &mut KMeansSolution<T>,
        rule: StopRule,
        rng: &mut Rng,
    ) -> Result<bool> {
        with_simd!(simd => self.iterate(simd, context, solution, rule, rng))
    }

    /// The loop of [`Self::run`]. Each round assigns the points, makes Hartigan moves, and moves
    /// the centres to their means.
    #[inline(always)]
    fn iterate<S: Simd>(
        &mut self,
        simd: S,
        context: Context<T>,
        solution: &mut KMeansSolution<T>,
        rule: StopRule,
        rng: &mut Rng,
    ) -> Result<bool> {
        let (points, k) = (context.points, solution.k() as f64);
        // A point is tried for a Hartigan move if its joining cost < border_ratio * removal gain.
        // Distances become more alike as the dimension grows, so the ratio is then nearer to 1.
        let border_ratio = 1.0 + (1.2 / (points.d as f64).sqrt()).min(0.5);
        let keep_ratio = 1.0 + 0.5 * (border_ratio - 1.0); // Later sweeps use half the border.
        let mut previous_inertia = f64::INFINITY;
        for round in 0.. {
            self.assigner.run(context, solution, border_ratio)?;
            let cost = self.apply_label_changes(simd, points, solution);
            let threshold = rule.tolerance * solution.inertia / k;
            let gain = previous_inertia - solution.inertia;
            let none_empty = solution.clusters.iter().all(|cluster| cluster.count > 0);
            if (none_empty && gain <= threshold)
                || cost == 0.0
                || round == MAX_ROUNDS
                || context.stop.is_past_deadline()
            {
                break;
            }
            if solution.inertia - LOOKAHEAD_ROUNDS * gain > rule.inertia_to_beat {
                return Ok(false);
            }
            previous_inertia = solution.inertia;
            let hartigan_gain = self.make_hartigan_moves(simd, context, solution, keep_ratio)?;
            let first_gain = cost - solution.inertia + hartigan_gain;
            let predicted = solution.inertia - hartigan_gain - FIRST_LOOKAHEAD_ROUNDS * first_gain;
            if round == 0 && predicted > rule.inertia_to_beat {
                // Give up, but mark the modified clusters as changed, so `revert_to` restores them.
                move_centres(simd, solution, /* min_gain */ f64::INFINITY);
                return Ok(false);
            }
            if !none_empty {
                refill_empty_clusters(simd, points, solution, rng);
            }
            let min_gain = 0.3 * threshold; // A smaller gain is not worth reassigning the points.
            move_centres(simd, solution, min_gain);
            if solution.moved_centres.list.is_empty() {
                break;
            }
        }
        Ok(solution.inertia < rule.inertia_to_beat)
    }

    /// Applies the label changes of the last pass to the sums, means and inertia. Returns the cost,
    /// which is the weighted sum of squared distances to the centres (not to the means).
    #[inline(always)]
    fn apply_label_changes<S: Simd>(
        &mut self,
        simd: S,
        points: &Points<T>,
        solution: &mut KMeansSolution<T>,
    ) -> f64 {
        let output = &mut self.assigner.scratch.output;
        for &PointMove { point, from, to } in &output.moves {
            solution.transfer_point(simd, points, point as usize, from, to);
        }
        if solution.sums_are_inaccurate {
            solution.recompute_sums(simd, points);
        }
        for index in 0..solution.stale_means.list.len() {
            let cluster = solution.stale_means.list[index] as usize;
            solution.update_mean(simd, cluster);
            solution.refresh_update_gain(simd, cluster);
        }
        let n_updates = output.moves.len() + solution.stale_means.list.len();
        output.work += n_updates * (20 + 6 * points.row_chunks); // Estimated CPU cycles.
        output.work += 4 * solution.k() + 16 * points.n_blocks() + 300;
        solution.stale_means.clear();
        solution.debug_check_caches(points);
        let cost = solution.cost();
        let clusters = &solution.clusters;
        let total_gain: f64 = clusters.iter().map(|cluster| cluster.update_gain).sum();
        // If the gain is nearly the whole cost, then the difference is mostly rounding error.
        solution.inertia = (cost - total_gain).max(1e-3 * cost);
        cost
    }

    /// Moves each point that the last pass found near a cluster border to its second-best cluster,
    /// if that lowers the inertia, and updates both means after every move (Hartigan's method).
    /// Returns the total decrease in inertia.
    #[inline(always)]
    fn make_hartigan_moves<S: Simd>(
        &mut self,
        simd: S,
        context: Context<T>,
        solution: &mut KMeansSolution<T>,
        keep_ratio: f64,
    ) -> Result<f64> {
        let (points, output) = (context.points, &mut self.assigner.scratch.output);
        let mut total_gain = 0.0;
        for _ in 0..MAX_HARTIGAN_SWEEPS_PER_ROUND {
            context.stop.cancel.check()?;
            let (mut gain, mut n_moves, mut n_kept) = (0.0, 0, 0);
            for index in 0..output.border.len() {
                let mut candidate = output.border[index];
                let point = candidate.point as usize;
                let (from, to) = (candidate.from as usize, candidate.to as usize);
                let (row, w) = (points.row(point), points.weight(point));
                let (w_from, w_to) = (solution.clusters[from].weight, solution.clusters[to].weight);
                // Removal gains w·w_from / (w_from - w) · distance², and joining costs
                // w·w_to / (w_to + w) · distance². Both are scaled here to avoid the divisions.
                let removal_gain =
                    squared_distance(simd, row, solution.mean(from)).to_f64() * w_from * (w_to + w);
                let join_cost =
                    squared_distance(simd, row, solution.mean(to)).to_f64() * w_to * (w_from - w);
                // The margins rule out gains from rounding error, and emptying a cluster.
                if removal_gain > join_cost * (1.0 + 1e-5) && w_from - w > 1e-6 * w_from {
                    gain += w * (removal_gain - join_cost) / ((w_from - w) * (w_to + w));
                    n_moves += 1;
                    solution.transfer_point(simd, points, point, candidate.from, candidate.to);
                    *solution.label_mut(point) = T::from_index(candidate.to);
                    solution.update_mean(simd, from);
                    solution.update_mean(simd, to);
                    std::mem::swap(&mut candidate.from, &mut candidate.to);
                }
                // Revisit only points that moved, or came within a factor `keep_ratio` of it.
                output.border[n_kept] = candidate;
                n_kept += usize::from(removal_gain * keep_ratio > join_cost);
            }
            // Estimate the CPU cycles of this sweep.
            output.work += output.border.len() * (12 + 3 * points.row_chunks)
                + n_moves * (60 + 12 * points.row_chunks);
            output.border.truncate(n_kept);
            total_gain += gain;
            if gain <= 0.1 * total_gain {
                break; // Further sweeps would add little.
            }
        }
        Ok(total_gain)
    }
}

/// Moves a centre to its cluster's mean if the cluster has changed since the last assignment pass,
/// or if doing so lowers the cost by more than `min_gain`.
#[inline(always)]
fn move_centres<S: Simd, T: Float>(simd: S, solution: &mut KMeansSolution<T>, min_gain: f64) {
    for index in 0..solution.stale_means.list.len() {
        let cluster = solution.stale_means.list[index] as usize;
        if solution.clusters[cluster].count > 0 {
            solution.move_centre_to_mean(simd, cluster);
        }
    }
    for cluster in 0..solution.k() {
        if solution.clusters[cluster].update_gain > min_gain {
            solution.move_centre_to_mean(simd, cluster);
        }
    }
}

/// Relocates the centre of each empty cluster to a point that is drawn as in k-means++.
#[inline(always)]
fn refill_empty_clusters<S: Simd, T: Float>(
    simd: S,
    points: &Points<T>,
    solution: &mut KMeansSolution<T>,
    rng: &mut Rng,
) {
    for cluster in 0..solution.k() {
        if solution.clusters[cluster].count == 0 {
            let point = sample_by_cost(points, solution, rng);
            solution.relocate_centre(simd, points, cluster, points.row(point));
        }
    }
}
