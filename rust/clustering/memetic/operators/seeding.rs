//! Where a new centre does most good: greedy k-means++ (Arthur and Vassilvitskii, 2007).

use fearless_simd::prelude::*;
use rand::RngExt;

use crate::clustering::memetic::context::Context;
use crate::clustering::memetic::index::{Points, box_gaps};
use crate::clustering::memetic::state::{Group, Node, Solution};
use crate::error::Result;
use crate::kernels::tile::{self, lanes_in_mask, splat};
use crate::kernels::{Float, Lanes};
use crate::parallel;
use crate::random::Rng;
use crate::with_simd;

pub const TRIALS: usize = 4;
/// Trials of more cycles than this are shared among threads.
const LARGE_TRIALS: usize = 150_000;

/// A point drawn in proportion to its weighted squared distance from the centres.
#[inline(always)]
pub fn draw_by_cost<T: Float>(points: &Points<T>, solution: &Solution<T>, rng: &mut Rng) -> usize {
    let sum = |costs: &Lanes<T>| costs.iter().map(|cost| cost.to_f64()).sum::<f64>();
    let pick_child =
        |node: &Node<T>, rng: &mut Rng| pick(node.cost.iter().map(|c| c.to_f64()), rng);
    let block = match solution.blocks.len() {
        1 => 0,
        _ => pick(solution.blocks.iter().map(|block| sum(&block.cost)), rng),
    };
    let group = block * T::LANES + pick_child(&solution.blocks[block], rng);
    let lane = pick_child(&solution.groups[group].tiles, rng);
    let tile = group * T::LANES + lane;
    let distances = &solution.groups[group].distances[lane];
    let costs = distances.iter().zip(points.weights[tile].iter());
    tile * T::LANES + pick(costs.map(|(&d, &weight)| (d * weight).to_f64()), rng)
}

/// An index in proportion to its share; the first if none has any.
#[inline(always)]
fn pick(shares: impl Iterator<Item = f64> + Clone, rng: &mut Rng) -> usize {
    let target = (1.0 - rng.random::<f64>()) * shares.clone().sum::<f64>();
    let mut passed = 0.0;
    shares
        .map(|share| {
            passed += share;
            usize::from(passed < target)
        })
        .sum()
}

/// The local trials of greedy k-means++: a few points, measured as places for one more centre.
#[derive(Default)]
pub struct LocalTrials<T: Float> {
    by_block: Vec<Visit<T>>,
    /// Whether the last trials reached so many tiles that each block is worth a task.
    is_large: bool,
    pub work: usize,
}

/// What the trials found in one block.
#[derive(Default)]
struct Visit<T: Float> {
    /// The tiles that any of the points may win from, with the distances to all of them.
    tiles: Vec<(usize, [Lanes<T>; TRIALS])>,
    n_groups: usize,
    gains: [f64; TRIALS],
}

impl<T: Float> Visit<T> {
    #[inline(always)]
    fn measure<S: Simd>(
        &mut self,
        simd: S,
        points: &Points<T>,
        solution: &Solution<T>,
        block: usize,
        rows: [&[T]; TRIALS],
    ) {
        let mut gains = [splat(simd, T::ZERO); TRIALS];
        self.tiles.clear();
        let [a, b, c, d] = box_gaps(simd, points.group_boxes(block), rows);
        let groups = solution.blocks[block].within_reach(simd, a.min(b).min(c.min(d)));
        for group in lanes_in_mask(groups) {
            let group = block * T::LANES + group;
            let state = &solution.groups[group];
            let [a, b, c, d] = box_gaps(simd, points.tile_boxes(group), rows);
            for lane in lanes_in_mask(state.tiles.within_reach(simd, a.min(b).min(c.min(d)))) {
                let tile = group * T::LANES + lane;
                let found = tile::squared_distances::<S, T, 1, TRIALS>(
                    simd,
                    points.d,
                    points.tile(tile),
                    rows,
                );
                let present = state.distances[lane].load(simd);
                let weights = points.weights[tile].load(simd);
                let mut kept = [Lanes::default(); TRIALS];
                for ((gain, kept), [distance]) in gains.iter_mut().zip(&mut kept).zip(found) {
                    *gain = (present - distance).max(T::ZERO).mul_add(weights, *gain);
                    kept.store::<S>(distance);
                }
                self.tiles.push((tile, kept));
            }
        }
        (self.n_groups, self.gains) = (groups.count_ones() as usize, [0.0; TRIALS]);
        for (sum, gain) in self.gains.iter_mut().zip(gains).filter(|_| groups != 0) {
            *sum = gain.reduce_sum().to_f64();
        }
    }

    /// Gives `cluster` the points of a block's `groups` that are nearer to the measured `trial`.
    #[inline(always)]
    fn claim<S: Simd>(
        &self,
        simd: S,
        points: &Points<T>,
        groups: &mut [Group<T>],
        trial: usize,
        cluster: usize,
    ) {
        let label = splat(simd, T::from_index(cluster as u32));
        for (tile, found) in &self.tiles {
            let (state, lane) = (&mut groups[tile / T::LANES % T::LANES], tile % T::LANES);
            let (distance, present) = (found[trial].load(simd), state.distances[lane].load(simd));
            let wins = distance.simd_lt(present);
            if wins.any_true() {
                let labels = wins.select(label, state.labels[lane].load(simd));
                let weights = points.weights[*tile].load(simd);
                state.record::<S>(lane, labels, distance.min(present), weights);
            }
        }
    }
}

impl<T: Float> LocalTrials<T> {
    fn blocks_a_task(&self) -> usize {
        if self.is_large {
            1
        } else {
            self.by_block.len()
        }
    }

    /// Which of the `trials` would save most as a new centre.
    pub fn best_of(
        &mut self,
        points: &Points<T>,
        solution: &Solution<T>,
        trials: [usize; TRIALS],
    ) -> usize {
        let rows = trials.map(|point| points.row(point).as_flattened());
        self.by_block
            .resize_with(solution.blocks.len(), Visit::default);
        let size = self.blocks_a_task();
        parallel::map(
            self.by_block.chunks_mut(size).zip((0..).step_by(size)),
            |(visits, first)| {
                with_simd!(simd => for (visit, block) in visits.iter_mut().zip(first..) {
                    visit.measure(simd, points, solution, block, rows);
                })
            },
        );
        let visits = self.by_block.iter();
        let nodes: usize = visits
            .clone()
            .map(|visit| 2 + 2 * visit.n_groups + visit.tiles.len())
            .sum();
        let work = nodes * (TRIALS * points.d + 20) + 600;
        (self.work, self.is_large) = (self.work + work, work > LARGE_TRIALS);
        let gain = |trial: usize| visits.clone().map(|visit| visit.gains[trial]).sum::<f64>();
        let better =
            |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 { next } else { best };
        (0..TRIALS)
            .map(|trial| (trial, gain(trial)))
            .fold((0, 0.0), better)
            .0
    }

    /// Gives `cluster` the points that are nearer to the measured `trial` than to their centres.
    #[inline(always)]
    fn claim<S: Simd>(
        &self,
        simd: S,
        points: &Points<T>,
        solution: &mut Solution<T>,
        trial: usize,
        cluster: usize,
    ) {
        let size = self.blocks_a_task();
        parallel::map(
            self.by_block
                .chunks(size)
                .zip(solution.groups.chunks_mut(size * T::LANES)),
            |(visits, groups)| {
                with_simd!(simd => for (visit, groups) in visits.iter().zip(groups.chunks_mut(T::LANES)) {
                    visit.claim(simd, points, groups, trial, cluster);
                })
            },
        );
        for visit in &self.by_block {
            for tiles in visit
                .tiles
                .chunk_by(|a, b| a.0 / T::LANES == b.0 / T::LANES)
            {
                solution.refresh_group(simd, tiles[0].0 / T::LANES);
            }
        }
    }
}

/// Keeps a point from being drawn twice, without the cost of measuring it.
#[inline(always)]
fn exclude<S: Simd, T: Float>(
    simd: S,
    points: &Points<T>,
    solution: &mut Solution<T>,
    point: usize,
) {
    let (tile, group) = (point / T::LANES, point / T::LANES / T::LANES);
    let (state, lane) = (&mut solution.groups[group], tile % T::LANES);
    state.distances[lane][point % T::LANES] = T::ZERO;
    state.tiles.cost[lane] =
        (state.distances[lane].load(simd) * points.weights[tile].load(simd)).reduce_sum();
    solution.refresh_group(simd, group);
}

/// Places the centres from `first` on, and leaves the solution ready for a descent.
/// Earlier centres must have their points already.
pub fn seed<T: Float>(
    context: Context<T>,
    solution: &mut Solution<T>,
    first: usize,
    local_trials: &mut LocalTrials<T>,
    rng: &mut Rng,
) -> Result<()> {
    let points = context.points;
    with_simd!(simd => {
        for cluster in first..solution.k() {
            context.limits.cancel.check()?;
            let mut trials = [rng.random_range(0..points.n as u32) as usize; TRIALS];
            if cluster > 0 {
                for trial in &mut trials {
                    *trial = draw_by_cost(points, solution, rng);
                }
                if context.is_past_deadline() {
                    solution.place(cluster, points.row(trials[0]));
                    exclude(simd, points, solution, trials[0]);
                    continue;
                }
            }
            let best = local_trials.best_of(points, solution, trials);
            local_trials.claim(simd, points, solution, best, cluster);
            solution.place(cluster, points.row(trials[best]));
        }
        solution.recount(simd, points);
        for cluster in 0..solution.k() {
            solution.update_mean(simd, cluster);
            solution.follow_mean(simd, cluster);
        }
        Ok(())
    })
}
