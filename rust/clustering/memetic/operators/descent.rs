//! Local search: Lloyd passes, and between them Hartigan's single moves among the border points.
//!
//! A sweep over the border costs a fraction of a pass and gains about as much. It also leaves
//! optima that stop Lloyd's method, which matters most when clusters have few points.

use fearless_simd::prelude::*;

use super::seeding::draw_by_cost;
use crate::clustering::memetic::assign::{Assigner, Move};
use crate::clustering::memetic::context::Context;
use crate::clustering::memetic::index::{Points, distance};
use crate::clustering::memetic::state::Solution;
use crate::error::Result;
use crate::kernels::Float;
use crate::random::Rng;
use crate::with_simd;

const MAX_ROUNDS: usize = 300;
const MAX_SWEEPS: usize = 6;
/// A child is abandoned when this many rounds like its last would not take it to the goal,
const PATIENCE: f64 = 4.0;
/// or this many like its first, which gains far more than later ones.
const FIRST_PATIENCE: f64 = 2.0;

#[derive(Clone, Copy)]
pub struct Goal {
    /// The descent is abandoned once it is unlikely to get below this inertia.
    pub to_beat: f64,
    /// It ends when a round gains less than this share of an average cluster's inertia.
    pub tolerance: f64,
}

#[derive(Default)]
pub struct Descent<T: Float> {
    assigner: Assigner<T>,
}

impl<T: Float> Descent<T> {
    pub fn work(&self) -> usize {
        self.assigner.scratch.output.work
    }

    pub fn add_work(&mut self, work: usize) {
        self.assigner.scratch.output.work += work;
    }

    /// Gives the points to the centres that have been placed, and no more.
    pub fn relabel(&mut self, context: Context<T>, solution: &mut Solution<T>) -> Result<()> {
        self.assigner.run(context, solution, 0.0)
    }

    /// Improves `solution` after its centres have been changed. Returns whether it reached the goal.
    pub fn run(
        &mut self,
        context: Context<T>,
        solution: &mut Solution<T>,
        goal: Goal,
        rng: &mut Rng,
    ) -> Result<bool> {
        with_simd!(simd => self.descend(simd, context, solution, goal, rng))
    }

    #[inline(always)]
    fn descend<S: Simd>(
        &mut self,
        simd: S,
        context: Context<T>,
        solution: &mut Solution<T>,
        goal: Goal,
        rng: &mut Rng,
    ) -> Result<bool> {
        let (points, k) = (context.points, solution.k() as f64);
        // Distances crowd together as the dimension grows, so the border narrows.
        let border_ratio = 1.0 + (1.2 / (points.d as f64).sqrt()).min(0.5);
        let mut previous = f64::INFINITY;
        for round in 0.. {
            self.assigner.run(context, solution, border_ratio)?;
            let cost = self.apply_moves(simd, points, solution);
            let threshold = goal.tolerance * solution.inertia / k;
            let gain = previous - solution.inertia;
            let complete = solution.clusters.iter().all(|cluster| cluster.count > 0);
            if (complete && gain <= threshold)
                || cost == 0.0
                || round == MAX_ROUNDS
                || context.is_past_deadline()
            {
                break;
            }
            if solution.inertia - PATIENCE * gain > goal.to_beat {
                return Ok(false);
            }
            previous = solution.inertia;
            let swept =
                self.sweep_border(simd, context, solution, 1.0 + 0.5 * (border_ratio - 1.0))?;
            let first_gain = cost - solution.inertia + swept;
            if round == 0 && solution.inertia - swept - FIRST_PATIENCE * first_gain > goal.to_beat {
                // Only so that the touched clusters count as changed, and are restored.
                self.move_centres(simd, solution, f64::INFINITY);
                return Ok(false);
            }
            if !complete {
                refill_empty(simd, points, solution, rng);
            }
            self.move_centres(simd, solution, 0.3 * threshold);
            if solution.moved.list.is_empty() {
                break;
            }
        }
        Ok(solution.inertia < goal.to_beat)
    }

    /// Brings the sums, means and inertia up to date with a pass. Returns the cost of the centres.
    #[inline(always)]
    fn apply_moves<S: Simd>(
        &mut self,
        simd: S,
        points: &Points<T>,
        solution: &mut Solution<T>,
    ) -> f64 {
        let output = &mut self.assigner.scratch.output;
        for &Move { point, from, to } in &output.moves {
            solution.transfer(simd, points, point as usize, from, to);
        }
        if solution.sums_are_spoilt {
            solution.recount(simd, points);
        }
        for place in 0..solution.stale.list.len() {
            let cluster = solution.stale.list[place] as usize;
            solution.update_mean(simd, cluster);
            solution.update_lag(simd, cluster);
        }
        output.work += (output.moves.len() + solution.stale.list.len()) * (20 + 6 * points.width);
        output.work += 4 * solution.k() + 16 * points.n_blocks() + 300;
        solution.stale.clear();
        solution.debug_check(points);
        let cost = solution.cost();
        let lag: f64 = solution.clusters.iter().map(|cluster| cluster.lag).sum();
        // When the lag is nearly all of the cost, their difference is only rounding.
        solution.inertia = (cost - lag).max(1e-3 * cost);
        cost
    }

    /// Makes each move of a border point to its second centre that lowers the inertia, means included.
    #[inline(always)]
    fn sweep_border<S: Simd>(
        &mut self,
        simd: S,
        context: Context<T>,
        solution: &mut Solution<T>,
        close_ratio: f64,
    ) -> Result<f64> {
        let (points, output) = (context.points, &mut self.assigner.scratch.output);
        let mut total = 0.0;
        for _ in 0..MAX_SWEEPS {
            context.limits.cancel.check()?;
            let (mut gain, mut n_moves, mut n_kept) = (0.0, 0, 0);
            for at in 0..output.border.len() {
                let mut step = output.border[at];
                let [point, from, to] = [step.point, step.from, step.to].map(|at| at as usize);
                let (row, weight) = (points.row(point), points.weight(point));
                let (own, other) = (solution.clusters[from].weight, solution.clusters[to].weight);
                // Leaving saves `own / (own - weight)` times the distance; joining costs less than it.
                let saved =
                    distance(simd, row, solution.mean(from)).to_f64() * own * (other + weight);
                let spent =
                    distance(simd, row, solution.mean(to)).to_f64() * other * (own - weight);
                if saved > spent * (1.0 + 1e-5) && own - weight > 1e-6 * own {
                    gain += weight * (saved - spent) / ((own - weight) * (other + weight));
                    n_moves += 1;
                    solution.transfer(simd, points, point, step.from, step.to);
                    *solution.label_mut(point) = T::from_index(step.to);
                    solution.update_mean(simd, from);
                    solution.update_mean(simd, to);
                    std::mem::swap(&mut step.from, &mut step.to);
                }
                // Later sweeps move the means little, and need only the points that nearly moved.
                output.border[n_kept] = step;
                n_kept += usize::from(saved * close_ratio > spent);
            }
            output.work +=
                output.border.len() * (12 + 3 * points.width) + n_moves * (60 + 12 * points.width);
            output.border.truncate(n_kept);
            total += gain;
            if gain <= 0.1 * total {
                break;
            }
        }
        Ok(total)
    }

    /// Moves to their means the centres that a sweep has touched or that lag by over `threshold`.
    #[inline(always)]
    fn move_centres<S: Simd>(&mut self, simd: S, solution: &mut Solution<T>, threshold: f64) {
        for place in 0..solution.stale.list.len() {
            let cluster = solution.stale.list[place] as usize;
            if solution.clusters[cluster].count > 0 {
                solution.follow_mean(simd, cluster);
            }
        }
        for cluster in 0..solution.k() {
            if solution.clusters[cluster].lag > threshold {
                solution.follow_mean(simd, cluster);
            }
        }
    }
}

#[inline(always)]
fn refill_empty<S: Simd, T: Float>(
    simd: S,
    points: &Points<T>,
    solution: &mut Solution<T>,
    rng: &mut Rng,
) {
    for cluster in 0..solution.k() {
        if solution.clusters[cluster].count == 0 {
            let point = draw_by_cost(points, solution, rng);
            solution.jump(simd, points, cluster, points.row(point));
        }
    }
}
