//! k-d tree filtering: finds the boxes that moved centres affect, and the centres that each needs.
//!
//! A moved centre affects only nearby boxes, and an affected box needs only nearby centres. The
//! same test runs first on the groups of a block, and then on the tiles of each group.

use fearless_simd::{prelude::*, u32x16};

use crate::clustering::memetic::index::{BoxBounds, max_box_distances, min_box_distances};
use crate::clustering::memetic::state::{BoxStats, Centres};
use crate::kernels::tile::splat;
use crate::kernels::{Float, Lanes};

/// The bounding boxes in one tree node: the groups of a block, or the tiles of a group.
#[derive(Clone, Copy)]
pub struct NodeBoxes<'a, T: Float> {
    pub boxes: &'a [BoxBounds<T>],
    pub stats: &'a BoxStats<T>,
    /// A factor just above 1 on the bounds, for rounding and to keep border points' second centres.
    pub slack: T,
}

/// Finds the candidate centres of each box. Lists of candidates are padded to a multiple of four.
#[derive(Default)]
pub struct BoxFilter<T: Float> {
    /// For each candidate, its squared distance to each box, times n / (n + 1) for its n points.
    box_costs: Vec<Lanes<T>>,
    /// For each candidate, a bit mask of the boxes that need it.
    needed_by: Vec<u32>,
}

impl<T: Float> BoxFilter<T> {
    /// Finds the boxes whose labels or distances may have changed, and fills `self`'s buffers.
    ///
    /// A candidate that has moved by `drift` affects the boxes within `max_distance + drift`, where
    /// `max_distance` bounds the distance from a box's points to their centres. Returns a bit mask
    /// of the affected boxes, and each box's `max_distance` enlarged by the drift.
    #[inline(always)]
    pub fn find_affected<S: Simd>(
        &mut self,
        simd: S,
        centres: Centres<T>,
        node: NodeBoxes<T>,
        candidates: &[u32],
        work: &mut usize,
    ) -> (u64, T::Vector<S>) {
        if self.box_costs.len() < candidates.len() {
            self.box_costs.resize(candidates.len(), Lanes::default());
            self.needed_by.resize(candidates.len(), 0);
        }
        *work += candidates.len() * (2 * node.boxes.len() + 6) + 30; // Estimated CPU cycles.
        let max_distance = node.stats.max_distance.load(simd) * node.slack;
        let mut affected = max_distance.simd_eq(T::INFINITY).to_bitmask();
        let mut max_drift = splat(simd, T::ZERO);
        let (cost_quads, _) = self.box_costs.as_chunks_mut::<4>();
        let (mask_quads, _) = self.needed_by.as_chunks_mut::<4>();
        let outputs = cost_quads.iter_mut().zip(mask_quads);
        for (quad, (box_costs, needed_by)) in candidates.as_chunks::<4>().0.iter().zip(outputs) {
            let distances = min_box_distances(simd, node.boxes, centres.rows(quad));
            for slot in 0..4 {
                let state = centres.states[quad[slot] as usize];
                let drift = splat(simd, state.drift);
                let box_cost = distances[slot] * state.join_factor;
                let limit = max_distance + drift;
                // An unmoved centre has drift -infinity, and x * |x| keeps its limit negative.
                let is_affected = box_cost.simd_le(limit * limit.abs());
                max_drift = is_affected.select(max_drift.max(drift), max_drift);
                box_costs[slot].store::<S>(box_cost);
                needed_by[slot] = is_affected.to_bitmask() as u32;
                affected |= is_affected.to_bitmask();
            }
        }
        (affected, max_distance + max_drift * node.slack)
    }

    /// Determines which `candidates` are near enough to each box to matter, for later calls of
    /// [`Self::append_needed`]. Returns a bit mask of the boxes that must be reassigned.
    #[inline(always)]
    pub fn filter_candidates<S: Simd>(
        &mut self,
        simd: S,
        centres: Centres<T>,
        node: NodeBoxes<T>,
        candidates: &[u32],
        work: &mut usize,
    ) -> u64 {
        let (affected, max_distance) = self.find_affected(simd, centres, node, candidates, work);
        let mut limit = max_distance * max_distance;
        let is_invalid = max_distance.simd_eq(T::INFINITY);
        if is_invalid.any_true() {
            // These boxes have no bound. Use the smallest distance from a centre to the box's
            // farthest corner, since every point in the box has a centre within that distance.
            let mut min_farthest = splat(simd, T::INFINITY);
            for &centre in candidates {
                min_farthest =
                    max_box_distances(simd, node.boxes, centres.row(centre)).min(min_farthest);
            }
            limit = is_invalid.select(min_farthest * node.slack * node.slack, limit);
            *work += candidates.len() * (2 * node.boxes.len() + 2); // Estimated CPU cycles.
        }
        let masks = &mut self.needed_by[..candidates.len()];
        for (needed_by, box_costs) in masks.iter_mut().zip(&self.box_costs) {
            *needed_by |= box_costs.load(simd).simd_le(limit).to_bitmask() as u32;
        }
        affected
    }

    /// Appends to `list` the `candidates` that the last filtering kept for the box in `lane`.
    #[inline(always)]
    pub fn append_needed<S: Simd>(
        &self,
        simd: S,
        lane: usize,
        candidates: &[u32],
        list: &mut Vec<u32>,
    ) {
        let (mut length, bit) = (list.len(), u32x16::splat(simd, 1 << lane));
        list.resize(length + candidates.len(), 0);
        let (full_chunks, rest) = candidates.as_chunks::<16>();
        for (centres, needed_by) in full_chunks.iter().zip(self.needed_by.as_chunks::<16>().0) {
            let needed = (u32x16::from_slice(simd, needed_by) & bit).simd_eq(bit);
            u32x16::from_slice(simd, centres)
                .compress(needed)
                .store_slice(&mut list[length..length + 16]);
            length += needed.to_bitmask().count_ones() as usize;
        }
        // To avoid a branch, write every centre but advance only past those that are needed.
        for (&centre, needed_by) in rest.iter().zip(&self.needed_by[full_chunks.len() * 16..]) {
            list[length] = centre;
            length += (needed_by >> lane & 1) as usize;
        }
        list.truncate(length);
    }
}
