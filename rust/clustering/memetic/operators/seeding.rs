//! Chooses positions for new centres by greedy k-means++ (Arthur and Vassilvitskii, 2007).

use fearless_simd::prelude::*;
use rand::RngExt;

use crate::clustering::memetic::context::Context;
use crate::clustering::memetic::index::{Points, min_box_distances};
use crate::clustering::memetic::state::{BoxStats, GroupState, KMeansSolution};
use crate::error::Result;
use crate::kernels::tile::{self, lanes_in_mask, splat};
use crate::kernels::{Float, Lanes};
use crate::parallel;
use crate::random::Rng;
use crate::with_simd;

/// The number of trial points that are compared for each new centre.
pub const N_TRIALS: usize = 4;
/// Trials run in parallel if the previous ones took more than this many CPU cycles.
const MIN_PARALLEL_WORK: usize = 150_000;

/// Draws a point with probability proportional to its weighted squared distance to its centre (the
/// D² sampling of k-means++), by descending the k-d tree: block, group, tile and then point.
#[inline(always)]
pub fn sample_by_cost<T: Float>(
    points: &Points<T>,
    solution: &KMeansSolution<T>,
    rng: &mut Rng,
) -> usize {
    let sample_box = |stats: &BoxStats<T>, rng: &mut Rng| {
        sample_index(stats.cost.iter().map(|cost| cost.to_f64()), rng)
    };
    let block = match solution.blocks.len() {
        1 => 0,
        _ => sample_index(solution.blocks.iter().map(BoxStats::total_cost), rng),
    };
    let group = block * T::LANES + sample_box(&solution.blocks[block], rng);
    let lane = sample_box(&solution.groups[group].tiles, rng);
    let tile = group * T::LANES + lane;
    let distances = &solution.groups[group].distances[lane];
    let costs = distances.iter().zip(points.weights[tile].iter());
    tile * T::LANES + sample_index(costs.map(|(&d, &weight)| (d * weight).to_f64()), rng)
}

/// Draws an index with probability proportional to its weight. Returns 0 if all weights are zero.
#[inline(always)]
fn sample_index(weights: impl Iterator<Item = f64> + Clone, rng: &mut Rng) -> usize {
    let target = (1.0 - rng.random::<f64>()) * weights.clone().sum::<f64>();
    // The index is the number of cumulative sums below the target. Counting them needs no branch.
    let mut cumulative = 0.0;
    let count_if_below = |weight| {
        cumulative += weight;
        usize::from(cumulative < target)
    };
    weights.map(count_if_below).sum()
}

/// The local trials of greedy k-means++, which compare a few points as positions for a new centre.
#[derive(Default)]
pub struct LocalTrials<T: Float> {
    by_block: Vec<BlockTrials<T>>,
    is_parallel: bool,
    pub work: usize, // An estimate of the CPU cycles used so far.
}

/// The result of the trials in one block of the k-d tree.
#[derive(Default)]
struct BlockTrials<T: Float> {
    /// The tiles that may contain a point that is nearer to a trial point than to its centre.
    tiles: Vec<TileTrials<T>>,
    n_groups: usize,
    gains: [f64; N_TRIALS],
}

/// The squared distances from the points of one tile to each trial point.
struct TileTrials<T: Float> {
    tile: usize,
    distances: [Lanes<T>; N_TRIALS],
}

impl<T: Float> BlockTrials<T> {
    /// Computes how much each of the trial `rows`, as a new centre, would lower the cost of
    /// `block`. Boxes that are too far from all the trial rows are skipped.
    #[inline(always)]
    fn evaluate<S: Simd>(
        &mut self,
        simd: S,
        points: &Points<T>,
        solution: &KMeansSolution<T>,
        block: usize,
        rows: [&[T]; N_TRIALS],
    ) {
        let mut gains = [splat(simd, T::ZERO); N_TRIALS];
        self.tiles.clear();
        let [a, b, c, d] = min_box_distances(simd, points.group_boxes(block), rows);
        let groups = solution.blocks[block].within_max_distance(simd, a.min(b).min(c.min(d)));
        for group in lanes_in_mask(groups) {
            let group = block * T::LANES + group;
            let state = &solution.groups[group];
            let [a, b, c, d] = min_box_distances(simd, points.tile_boxes(group), rows);
            let tile_distances = a.min(b).min(c.min(d));
            for lane in lanes_in_mask(state.tiles.within_max_distance(simd, tile_distances)) {
                let tile = group * T::LANES + lane;
                let values = points.tile(tile);
                let to_trials =
                    tile::squared_distances::<S, T, 1, N_TRIALS>(simd, points.d, values, rows);
                let current = state.distances[lane].load(simd);
                let weights = points.weights[tile].load(simd);
                let mut distances = [Lanes::default(); N_TRIALS];
                let outputs = gains.iter_mut().zip(&mut distances);
                for ((gain, stored), [distance]) in outputs.zip(to_trials) {
                    *gain = (current - distance).max(T::ZERO).mul_add(weights, *gain);
                    stored.store::<S>(distance);
                }
                self.tiles.push(TileTrials { tile, distances });
            }
        }
        self.n_groups = groups.count_ones() as usize;
        self.gains = [0.0; N_TRIALS];
        for (sum, gain) in self.gains.iter_mut().zip(gains).filter(|_| groups != 0) {
            *sum = gain.reduce_sum().to_f64();
        }
    }

    /// Assigns to `cluster` this block's points that are nearer to trial centre `trial` than to
    /// their own. `groups` hold the labels and distances of this block of the k-d tree.
    #[inline(always)]
    fn assign_nearer_points<S: Simd>(
        &self,
        simd: S,
        points: &Points<T>,
        groups: &mut [GroupState<T>],
        trial: usize,
        cluster: usize,
    ) {
        let label = splat(simd, T::from_index(cluster as u32));
        for TileTrials { tile, distances } in &self.tiles {
            let (state, lane) = (&mut groups[tile / T::LANES % T::LANES], tile % T::LANES);
            let distance = distances[trial].load(simd);
            let current = state.distances[lane].load(simd);
            let is_nearer = distance.simd_lt(current);
            if is_nearer.any_true() {
                let labels = is_nearer.select(label, state.labels[lane].load(simd));
                let weights = points.weights[*tile].load(simd);
                state.store_tile::<S>(lane, labels, distance.min(current), weights);
            }
        }
    }
}

impl<T: Float> LocalTrials<T> {
    fn blocks_per_task(&self) -> usize {
        let n_blocks = self.by_block.len();
        if self.is_parallel { 1 } else { n_blocks }
    }

    /// Returns the index in `trials` of the point that lowers the cost most as a new centre.
    pub fn find_best(
        &mut self,
        points: &Points<T>,
        solution: &KMeansSolution<T>,
        trials: [usize; N_TRIALS],
    ) -> usize {
        let rows = trials.map(|point| points.row(point).as_flattened());
        self.by_block
            .resize_with(solution.blocks.len(), BlockTrials::default);
        let per_task = self.blocks_per_task(); // A block is a top-level node of the k-d tree.
        let tasks = self.by_block.chunks_mut(per_task);
        parallel::map(tasks.zip((0..).step_by(per_task)), |(results, first)| {
            with_simd!(simd => for (result, block) in results.iter_mut().zip(first..) {
                result.evaluate(simd, points, solution, block, rows);
            })
        });
        let results = self.by_block.iter();
        // Estimate the CPU cycles. Testing a node's boxes costs about as much as two tiles.
        let n_visits = |result: &BlockTrials<T>| 2 + 2 * result.n_groups + result.tiles.len();
        let work = results.clone().map(n_visits).sum::<usize>() * (N_TRIALS * points.d + 20) + 600;
        self.work += work;
        self.is_parallel = work > MIN_PARALLEL_WORK;
        let (mut best, mut best_gain) = (0, 0.0);
        for trial in 0..N_TRIALS {
            let gain: f64 = results.clone().map(|result| result.gains[trial]).sum();
            if gain > best_gain {
                (best, best_gain) = (trial, gain);
            }
        }
        best
    }

    /// Assigns to `cluster` all points nearer to trial number `trial` than to their centres, by the
    /// distances from the last call of [`Self::find_best`].
    #[inline(always)]
    fn assign_nearer_points<S: Simd>(
        &self,
        simd: S,
        points: &Points<T>,
        solution: &mut KMeansSolution<T>,
        trial: usize,
        cluster: usize,
    ) {
        let per_task = self.blocks_per_task();
        let tasks = self.by_block.chunks(per_task);
        let task_groups = solution.groups.chunks_mut(per_task * T::LANES);
        parallel::map(tasks.zip(task_groups), |(results, groups)| {
            with_simd!(simd => for (result, groups) in results.iter().zip(groups.chunks_mut(T::LANES)) {
                result.assign_nearer_points(simd, points, groups, trial, cluster);
            })
        });
        for BlockTrials { tiles, .. } in &self.by_block {
            for same_group in tiles.chunk_by(|a, b| a.tile / T::LANES == b.tile / T::LANES) {
                solution.propagate_to_block(simd, same_group[0].tile / T::LANES);
            }
        }
    }
}

/// Sets a point's stored distance to zero, so that [`sample_by_cost`] does not draw it again.
#[inline(always)]
fn exclude_from_sampling<S: Simd, T: Float>(
    simd: S,
    points: &Points<T>,
    solution: &mut KMeansSolution<T>,
    point: usize,
) {
    let (tile, group) = (point / T::LANES, point / T::LANES / T::LANES);
    let (state, lane) = (&mut solution.groups[group], tile % T::LANES);
    state.distances[lane][point % T::LANES] = T::ZERO;
    state.tiles.cost[lane] =
        (state.distances[lane].load(simd) * points.weights[tile].load(simd)).reduce_sum();
    solution.propagate_to_block(simd, group);
}

/// Chooses the centres `n_existing..k` by greedy k-means++, and then moves all centres to their
/// means. The points must already be assigned to the existing centres.
pub fn seed_centres<T: Float>(
    context: Context<T>,
    solution: &mut KMeansSolution<T>,
    n_existing: usize,
    local_trials: &mut LocalTrials<T>,
    rng: &mut Rng,
) -> Result<()> {
    let points = context.points;
    with_simd!(simd => {
        for cluster in n_existing..solution.k() {
            context.stop.cancel.check()?;
            let mut trials = [rng.random_range(0..points.n as u32) as usize; N_TRIALS];
            if cluster > 0 {
                for trial in &mut trials {
                    *trial = sample_by_cost(points, solution, rng);
                }
                // After the deadline, take the first trial point without computing any distances.
                if context.stop.is_past_deadline() {
                    solution.set_centre(cluster, points.row(trials[0]));
                    exclude_from_sampling(simd, points, solution, trials[0]);
                    continue;
                }
            }
            let best = local_trials.find_best(points, solution, trials);
            local_trials.assign_nearer_points(simd, points, solution, best, cluster);
            solution.set_centre(cluster, points.row(trials[best]));
        }
        solution.recompute_sums(simd, points);
        for cluster in 0..solution.k() {
            solution.update_mean(simd, cluster);
            solution.move_centre_to_mean(simd, cluster);
        }
        Ok(())
    })
}
