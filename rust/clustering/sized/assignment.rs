//! The starting point of the transportation solver. Each row goes to the cluster with the lowest
//! adjusted cost (squared distance + dual variable), and the row's cheap moves are recorded.

use fearless_simd::{f64x8, prelude::*};

use super::problem::{PackedCentres, SizedProblem};
use crate::error::Result;
use crate::kernels::range_chunks;
use crate::kernels::tile::lanes_in_mask;
use crate::parallel::{self, Cancel};
use crate::with_simd;

pub const NO_INDEX: usize = usize::MAX;

/// The portion of a row's weight that is assigned to one cluster. It is usually the whole row.
#[derive(Clone, Copy, Default)]
pub struct RowPart {
    pub row: usize,
    pub cluster: usize,
    pub weight: f64,
    pub distance: f64, // The squared distance from the row to the cluster's centre.
}

/// A possible move of a row to the cluster `to`. The cost is the increase in its squared distance.
#[derive(Clone, Copy)]
pub struct BorderMove {
    pub row: u32,
    pub to: u32,
    pub cost: f64,
}

/// The cheapest move between each pair of clusters, indexed by `from * padded_k + to`.
pub struct CheapestMoves {
    /// The increase in squared distance. It is only a lower bound if the part has left `from`.
    pub costs: Vec<f64>,
    /// The index of the part that would move, or `NO_INDEX`.
    pub parts: Vec<usize>,
}

impl CheapestMoves {
    /// Creates a table for `size` (from, to) pairs of clusters, with no move of a row known yet.
    fn new(size: usize) -> Self {
        Self {
            costs: vec![f64::INFINITY; size],
            parts: vec![NO_INDEX; size],
        }
    }

    /// Updates the cheapest known move from cluster `from` to each other one with `part` (a row or
    /// a fraction of one). `distances` are its squared distances to all centres, padded for SIMD.
    #[inline(always)]
    pub fn record<S: Simd>(&mut self, simd: S, part: usize, from: usize, distances: &[f64]) {
        let current_distance = distances[from];
        let (groups, _) = distances.as_chunks::<8>();
        for (group, start) in groups.iter().zip((from * distances.len()..).step_by(8)) {
            let costs = f64x8::from_slice(simd, group) - current_distance;
            let known_costs = f64x8::from_slice(simd, &self.costs[start..start + 8]);
            for lane in lanes_in_mask(costs.simd_lt(known_costs).to_bitmask()) {
                self.costs[start + lane] = group[lane] - current_distance;
                self.parts[start + lane] = part;
            }
        }
    }
}

/// The rows of one chunk that were assigned to one cluster.
#[derive(Clone, Default)]
pub struct ClusterRows {
    pub rows: Vec<u32>,
    pub weight: f64,
    /// All moves of these rows that raise the adjusted cost by at most the border margin.
    pub border_moves: Vec<BorderMove>,
}

pub struct InitialAssignment {
    pub parts: Vec<RowPart>, // One part for each row, in row order.
    pub cheapest: CheapestMoves,
    pub chunks: Vec<Vec<ClusterRows>>, // Indexed by chunk of rows, and then by cluster.
    pub border_margin: f64,
}

/// Assigns each row to the cluster with the lowest squared distance + dual, ignoring size limits.
pub fn assign_rows(
    problem: &SizedProblem,
    centres: &PackedCentres,
    duals: &[f64],
    cancel: &Cancel,
) -> Result<InitialAssignment> {
    let (n, k, padded_k) = (problem.n(), problem.k(), centres.padded_k());
    let border_margin = estimate_border_margin(problem, centres, duals);
    let mut duals = duals.to_vec();
    duals.resize(padded_k, 0.0);
    let mut parts = vec![RowPart::default(); n];
    let chunk_size = n.div_ceil(64).max(32 * k).max(2048); // At most 64 tasks, none of them small.
    let tasks = range_chunks(0..n, chunk_size).zip(parts.chunks_mut(chunk_size));
    let results = parallel::try_map(tasks, cancel, |(rows, parts)| {
        let mut cheapest = CheapestMoves::new(k * padded_k);
        let mut clusters = vec![ClusterRows::default(); k];
        let (mut distances, mut nearby) = (vec![0.0; padded_k], Vec::new());
        with_simd!(simd => for (row, part) in rows.zip(parts) {
            centres.all_distances(problem.row(row), &mut distances);
            let groups = distances.as_chunks::<8>().0.iter().zip(duals.as_chunks::<8>().0);
            let mut minima = f64x8::splat(simd, f64::INFINITY);
            for (distances, duals) in groups.clone() {
                let costs = f64x8::from_slice(simd, distances) + f64x8::from_slice(simd, duals);
                minima = minima.min(costs);
            }
            let min_cost = minima.reduce_min();
            // List the clusters whose cost is within the margin of the minimum.
            nearby.clear();
            for ((distances, duals), start) in groups.zip((0..).step_by(8)) {
                let costs = f64x8::from_slice(simd, distances) + f64x8::from_slice(simd, duals);
                let mask = costs.simd_le(min_cost + border_margin).to_bitmask();
                nearby.extend(lanes_in_mask(mask).map(|lane| start + lane));
            }
            let is_best = |&cluster: &usize| distances[cluster] + duals[cluster] == min_cost;
            let cluster = nearby.iter().copied().find(is_best).unwrap_or(0);
            let (weight, distance) = (problem.weights[row], distances[cluster]);
            *part = RowPart { row, cluster, weight, distance };
            if weight > 0.0 {
                cheapest.record(simd, row, cluster, &distances);
                let (members, row) = (&mut clusters[cluster], row as u32);
                members.rows.push(row);
                members.weight += weight;
                for &to in nearby.iter().filter(|&&to| to != cluster) {
                    let cost = distances[to] - distance;
                    members.border_moves.push(BorderMove { row, to: to as u32, cost });
                }
            }
        });
        Ok((cheapest, clusters))
    })?;
    let (mut cheapest, mut chunks) = (CheapestMoves::new(k * padded_k), Vec::new());
    for (moves, clusters) in results {
        chunks.push(clusters);
        for (edge, (cost, part)) in moves.costs.into_iter().zip(moves.parts).enumerate() {
            if cost < cheapest.costs[edge] {
                (cheapest.costs[edge], cheapest.parts[edge]) = (cost, part);
            }
        }
    }
    Ok(InitialAssignment {
        parts,
        cheapest,
        chunks,
        border_margin,
    })
}

/// Returns the lower quartile, over at most 64 rows, of the gap between a row's two lowest values
/// of squared distance + dual. A row whose gap is within this margin is near a cluster border.
fn estimate_border_margin(problem: &SizedProblem, centres: &PackedCentres, duals: &[f64]) -> f64 {
    let mut distances = vec![0.0; centres.padded_k()];
    let row_margin = |row| {
        centres.all_distances(problem.row(row), &mut distances);
        let (mut lowest, mut second) = (f64::MAX, f64::MAX);
        for (distance, dual) in distances.iter().zip(duals) {
            let cost = distance + dual;
            second = second.min(cost.max(lowest));
            lowest = lowest.min(cost);
        }
        second - lowest
    };
    let stride = problem.n().div_ceil(64).max(1);
    let mut margins: Vec<f64> = (0..problem.n()).step_by(stride).map(row_margin).collect();
    margins.sort_unstable_by(f64::total_cmp);
    margins.get(margins.len() / 4).copied().unwrap_or(0.0)
}
