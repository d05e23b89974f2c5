//! The parts of a solution: the state of each tree node and centre, and sets that track changes.

use fearless_simd::prelude::*;

use crate::kernels::{Float, Lanes};

/// The label of a point that is not yet in any cluster.
pub const UNASSIGNED: u32 = u32::MAX;

/// Statistics of the tiles in a group, or of the groups in a block, with one box in each lane.
#[derive(Clone, Copy)]
pub struct BoxStats<T: Float> {
    /// An upper bound on the distance (not squared) from a point in the box to its centre. It is
    /// infinite if the box must be reassigned, and negative in unused lanes.
    pub max_distance: Lanes<T>,
    /// The weighted sum of the squared distances from the box's points to their centres.
    pub cost: Lanes<T>,
}

impl<T: Float> BoxStats<T> {
    /// Returns statistics that make the next pass reassign the points of all `n_boxes` tree nodes.
    pub fn invalid(n_boxes: usize) -> Self {
        let mut max_distance = Lanes::filled(-T::INFINITY); // Negative marks a lane with no node.
        max_distance[..n_boxes.min(T::LANES)].fill(T::INFINITY); // Infinity means no known bound.
        Self {
            max_distance,
            cost: Lanes::default(),
        }
    }

    #[inline(always)]
    pub fn total_cost(&self) -> f64 {
        self.cost.iter().map(|cost| cost.to_f64()).sum()
    }

    /// Returns a bit mask of the boxes in which some point may be as near to a given centre as to
    /// its current one. `box_distances` are the squared distances from that centre to the boxes.
    #[inline(always)]
    pub fn within_max_distance<S: Simd>(&self, simd: S, box_distances: T::Vector<S>) -> u64 {
        // x * |x| keeps unused lanes negative, and the factor 1.0001 allows for rounding.
        let max_distance = self.max_distance.load(simd);
        box_distances
            .simd_le(max_distance * max_distance.abs() * T::from_f64(1.0001))
            .to_bitmask()
    }
}

/// The assignment of the points in one group. The arrays are indexed by tile, then by lane.
#[derive(Clone, Copy)]
pub struct GroupState<T: Float> {
    pub tiles: BoxStats<T>,
    pub labels: [Lanes<T>; 16],
    /// The squared distance to the nearest centre.
    pub distances: [Lanes<T>; 16],
    /// The other centre with the lowest join cost (see [`CentreState`]), when last computed.
    pub second_labels: [Lanes<T>; 16],
    /// That join cost, which is Hamerly's lower bound for all centres except the nearest. It is
    /// negative until the first pass that uses these bounds.
    pub second_costs: [Lanes<T>; 16],
}

impl<T: Float> GroupState<T> {
    /// Returns the state of a k-d tree node with up to `n_tiles` leaves, and no point assigned.
    pub fn unassigned(n_tiles: usize) -> Self {
        Self {
            tiles: BoxStats::invalid(n_tiles),
            labels: [Lanes::filled(T::from_index(UNASSIGNED)); 16],
            distances: [Lanes::filled(T::INFINITY); 16],
            second_labels: [Lanes::default(); 16],
            second_costs: [Lanes::filled(-T::INFINITY); 16], // No Hamerly lower bound is known yet.
        }
    }

    /// Stores the labels and squared distances of a k-d tree leaf, and updates its cost and bound.
    #[inline(always)]
    pub fn store_tile<S: Simd>(
        &mut self,
        tile: usize,
        labels: T::Vector<S>,
        distances: T::Vector<S>,
        weights: T::Vector<S>,
    ) {
        self.labels[tile].store::<S>(labels);
        self.distances[tile].store::<S>(distances);
        self.tiles.max_distance[tile] = T::from_f64(distances.reduce_max().to_f64().sqrt());
        self.tiles.cost[tile] = (distances * weights).reduce_sum();
    }
}

#[derive(Clone, Copy)]
pub struct CentreState<T> {
    /// The distance moved since the last assignment pass, or -infinity if the centre has not moved.
    pub drift: T,
    /// n / (n + 1) for a cluster of n points. Adding a point of weight 1 raises the inertia by its
    /// *join cost*, which is `join_factor` times its squared distance, as in Hartigan's method.
    pub join_factor: T,
}

/// A read-only view of the k centres, which are followed by one dummy centre at infinity.
#[derive(Clone, Copy)]
pub struct Centres<'a, T> {
    pub values: &'a [T],
    pub stride: usize,
    pub states: &'a [CentreState<T>],
}

impl<'a, T> Centres<'a, T> {
    #[inline(always)]
    pub fn k(&self) -> usize {
        self.states.len() - 1
    }

    /// Returns a slice that starts with the coordinates of `centre`.
    #[inline(always)]
    pub fn row(&self, centre: u32) -> &'a [T] {
        &self.values[centre as usize * self.stride..]
    }

    #[inline(always)]
    pub fn rows(&self, centres: &[u32; 4]) -> [&'a [T]; 4] {
        let [a, b, c, d] = *centres;
        [self.row(a), self.row(b), self.row(c), self.row(d)]
    }

    /// Pads `list[start..]` with the dummy centre to a multiple of four, for the unrolled loops.
    #[inline(always)]
    pub fn pad(&self, list: &mut Vec<u32>, start: usize) {
        let padded_length = start + (list.len() - start).next_multiple_of(4);
        list.extend_from_slice(&[self.k() as u32; 3]); // Index k is the dummy, at infinity.
        list.truncate(padded_length);
    }
}

/// A set of indices that can be iterated and cleared in time proportional to its size.
#[derive(Clone, Default)]
pub struct IndexSet {
    pub list: Vec<u32>,
    is_member: Vec<bool>,
}

impl IndexSet {
    pub fn new(size: usize) -> Self {
        Self {
            list: Vec::new(),
            is_member: vec![false; size],
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, index: usize) {
        if !std::mem::replace(&mut self.is_member[index], true) {
            self.list.push(index as u32);
        }
    }

    pub fn contains(&self, index: usize) -> bool {
        self.is_member[index]
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        for index in self.list.drain(..) {
            self.is_member[index as usize] = false;
        }
    }
}
