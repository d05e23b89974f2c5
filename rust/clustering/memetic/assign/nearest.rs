//! Finds the nearest and second centres of the points in a group, by boxes or by Hamerly's bounds.

use fearless_simd::prelude::*;

use super::filter::{BoxFilter, NodeBoxes};
use crate::clustering::memetic::index::Points;
use crate::clustering::memetic::state::{Centres, GroupState};
use crate::kernels::tile::{self, equal_index_mask, lanes_in_mask, select_by_mask, splat};
use crate::kernels::{Float, Lanes};
use crate::with_simd;

/// An actual or possible move of a point from one cluster to another.
#[derive(Clone, Copy)]
pub struct PointMove {
    pub point: u32,
    pub from: u32,
    pub to: u32,
}

#[derive(Default)]
pub struct PassOutput {
    /// The label changes that the pass has made.
    pub moves: Vec<PointMove>,
    /// The points near a cluster border, with their possible moves to their second centres.
    pub border: Vec<PointMove>,
    /// An estimate of the CPU cycles used, which is the same in every run of a seed.
    pub work: usize,
    /// The number of tiles that k-d tree filtering visited, and of their candidate centres.
    pub n_tiles: usize,
    pub n_candidates: usize,
}

/// The buffers that one thread writes during an assignment pass.
#[derive(Default)]
pub struct PassScratch<T: Float> {
    pub output: PassOutput,
    pub filter: BoxFilter<T>,
    shortlist: Vec<u32>,
}

/// The read-only inputs of an assignment pass, which all threads share.
#[derive(Clone, Copy)]
pub struct Pass<'a, T: Float> {
    pub points: &'a Points<T>,
    pub centres: Centres<'a, T>,
    /// See [`NodeBoxes::slack`].
    pub slack: T,
    /// A point is on a border if adding it to its second cluster would cost less than this
    /// multiple of the inertia saved by removing it from its own.
    pub border_ratio: T,
}

/// For each point of a tile, the nearest centre so far, and the other centre with the lowest join
/// cost: the increase in inertia from adding the point, squared distance * n / (n + 1).
struct NearestTwo<S: Simd, T: Float> {
    distance: T::Vector<S>,
    join_cost: T::Vector<S>,
    label: T::Vector<S>,
    second_cost: T::Vector<S>,
    second_label: T::Vector<S>,
}

impl<S: Simd, T: Float> NearestTwo<S, T> {
    /// Starts a search for each point's two best centres, with its current label as a placeholder.
    #[inline(always)]
    fn new(simd: S, labels: &Lanes<T>) -> Self {
        let (infinity, label) = (splat(simd, T::INFINITY), labels.load(simd));
        Self {
            distance: infinity,
            join_cost: infinity,
            label,
            second_cost: infinity,
            second_label: label,
        }
    }

    /// Updates the two best centres of each point in k-d tree leaf `tile` with the `candidates`.
    #[inline(always)]
    fn compare_with(
        &mut self,
        simd: S,
        pass: Pass<T>,
        tile: usize,
        candidates: &[u32],
        work: &mut usize,
    ) {
        let (d, tile) = (pass.points.d, pass.points.tile(tile));
        *work += candidates.len() * (d + 4); // Estimated CPU cycles.
        for quad in candidates.as_chunks::<4>().0 {
            let distances =
                tile::squared_distances::<S, T, 1, 4>(simd, d, tile, pass.centres.rows(quad));
            for (&centre, [distance]) in quad.iter().zip(distances) {
                let join_cost = distance * pass.centres.states[centre as usize].join_factor;
                self.insert(distance, join_cost, splat(simd, T::from_index(centre)));
            }
        }
    }

    /// Makes `centre` the nearest in the lanes where it is nearer. The loser may become the second.
    #[inline(always)]
    fn insert(&mut self, distance: T::Vector<S>, join_cost: T::Vector<S>, centre: T::Vector<S>) {
        let is_nearer = distance.simd_lt(self.distance);
        self.insert_second(
            is_nearer.select(self.join_cost, join_cost),
            is_nearer.select(self.label, centre),
        );
        self.label = is_nearer.select(centre, self.label);
        self.join_cost = is_nearer.select(join_cost, self.join_cost);
        self.distance = distance.min(self.distance);
    }

    /// Makes `centre` the runner-up for each point (lane) whose `join_cost` is the lowest so far.
    #[inline(always)]
    fn insert_second(&mut self, join_cost: T::Vector<S>, centre: T::Vector<S>) {
        let is_cheaper = join_cost.simd_lt(self.second_cost);
        self.second_label = is_cheaper.select(centre, self.second_label);
        self.second_cost = join_cost.min(self.second_cost);
    }

    /// Stores the nearest centres of a tile (k-d tree leaf) in its parent `group`. Adds to `output`
    /// the changed labels, and the border points: those nearly worth moving to their second centre.
    #[inline(always)]
    fn store(
        &self,
        simd: S,
        pass: Pass<T>,
        tile: usize,
        group: &mut GroupState<T>,
        output: &mut PassOutput,
    ) {
        let old_labels = group.labels[tile % T::LANES];
        let weights = pass.points.weights[tile].load(simd);
        group.store_tile::<S>(tile % T::LANES, self.label, self.distance, weights);
        output.work += 80; // Estimated CPU cycles.
        let used_lanes = weights.simd_gt(T::ZERO).to_bitmask();
        let point_move = |lane: usize, from: T, to: T| PointMove {
            point: (tile * T::LANES + lane) as u32,
            from: from.to_index(),
            to: to.to_index(),
        };
        let is_same = equal_index_mask::<S, T>(self.label, old_labels.load(simd));
        for lane in lanes_in_mask(used_lanes & !is_same) {
            let (from, to) = (old_labels[lane], self.label[lane]);
            output.moves.push(point_move(lane, from, to));
        }
        // Removing a point from a cluster of n gains n / (n - 1) * distance. This is approximated
        // by (n + 1) / n * distance, which is distance / join_factor.
        let removal_gain = self.distance * (self.distance / self.join_cost);
        let is_close = self.second_cost.simd_lt(removal_gain * pass.border_ratio);
        let has_second = !equal_index_mask::<S, T>(self.label, self.second_label);
        for lane in lanes_in_mask(used_lanes & is_close.to_bitmask() & has_second) {
            let (from, to) = (self.label[lane], self.second_label[lane]);
            output.border.push(point_move(lane, from, to));
        }
    }
}

impl<T: Float> Pass<'_, T> {
    /// Reassigns the affected tiles (leaves) of a k-d tree node, each among the nearby candidates.
    #[inline(never)]
    pub fn assign_by_boxes(
        &self,
        group_index: usize,
        group: &mut GroupState<T>,
        candidates: &[u32],
        scratch: &mut PassScratch<T>,
    ) {
        let (pass, output) = (*self, &mut scratch.output);
        let (filter, shortlist) = (&mut scratch.filter, &mut scratch.shortlist);
        with_simd!(simd => {
            let boxes = pass.points.tile_boxes(group_index);
            let node = NodeBoxes { boxes, stats: &group.tiles, slack: pass.slack };
            let affected = filter.filter_candidates(simd, pass.centres, node, candidates, &mut output.work);
            for lane in lanes_in_mask(affected) {
                shortlist.clear();
                filter.append_needed(simd, lane, candidates, shortlist);
                output.n_tiles += 1;
                output.n_candidates += shortlist.len();
                pass.centres.pad(shortlist, 0);
                let tile = group_index * T::LANES + lane;
                let mut nearest = NearestTwo::new(simd, &group.labels[lane]);
                nearest.compare_with(simd, pass, tile, shortlist, &mut output.work);
                nearest.store(simd, pass, tile, group, output);
            }
        })
    }

    /// Reassigns the points of a k-d tree node by Hamerly's bounds. Each tile (leaf) is compared
    /// with the `moved` centres, and with `unmoved` only if a bound fails or is unset (negative).
    #[inline(never)]
    pub fn assign_by_bounds(
        &self,
        group_index: usize,
        group: &mut GroupState<T>,
        moved: &[u32],
        unmoved: &[u32],
        output: &mut PassOutput,
    ) {
        let pass = *self;
        let mean_size = pass.points.n as f64 / pass.centres.k() as f64;
        let mean_join_factor = T::from_f64(mean_size / (mean_size + 1.0));
        with_simd!(simd => {
            for (lane, tile) in (group_index * T::LANES..pass.points.n_tiles()).take(T::LANES).enumerate() {
                let mut nearest = NearestTwo::new(simd, &group.labels[lane]);
                // This is a bit mask of the points whose current centre has moved.
                let mut centre_moved = 0;
                for &centre in moved {
                    centre_moved |= equal_index_mask::<_, T>(nearest.label, splat(simd, T::from_index(centre)));
                }
                nearest.compare_with(simd, pass, tile, moved, &mut output.work);
                let old_distance = group.distances[lane].load(simd);
                let bound = group.second_costs[lane].load(simd);
                let unmoved_distance = select_by_mask::<_, T>(simd, centre_moved, splat(simd, T::INFINITY), old_distance);
                let exceeds_bound = centre_moved & nearest.distance.simd_gt(bound).to_bitmask();
                if exceeds_bound != 0 || bound.simd_lt(T::ZERO).any_true() {
                    nearest.compare_with(simd, pass, tile, unmoved, &mut output.work);
                } else if centre_moved == 0 && nearest.distance.simd_ge(bound.max(unmoved_distance)).all_true() {
                    continue; // No label, distance or bound in this tile has changed.
                } else {
                    // The stored distance and bound stand in for all the unmoved centres.
                    nearest.insert(unmoved_distance, unmoved_distance * mean_join_factor, group.labels[lane].load(simd));
                    nearest.insert_second(bound, group.second_labels[lane].load(simd));
                }
                group.second_labels[lane].store(nearest.second_label);
                group.second_costs[lane].store(nearest.second_cost);
                nearest.store(simd, pass, tile, group, output);
            }
        })
    }
}
