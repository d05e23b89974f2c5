//! An assignment of rows to clusters, and the Hartigan moves that improve it.

use fearless_simd::prelude::*;

use super::criterion::{CostTerms, Criterion, CurrentCost, EMPTY_CLUSTER, RowTerms};
use super::sorting::sort_into;
use super::space::{N_CANDIDATES, Space, SumUpdate};
use crate::error::Result;
use crate::kernels::Lanes;
use crate::kernels::quantized::LANES;
use crate::kernels::tile::lanes_in_mask;
use crate::parallel::{self, Cancel};
use crate::random::mix;
use crate::with_simd;

/// A pass over the points has this many batches, and the means are updated after each batch.
/// If all points moved at once, many moves would cancel each other.
pub const N_BATCHES: usize = 4;
/// The number of rows in a task. They stay in the L2 cache while they are multiplied by all sums.
const CHUNK_SIZE: usize = 64;
const NO_CLUSTER: u32 = u32::MAX;

/// A distinct row with positive weight. Its costs are from the last time that it was evaluated.
#[derive(Clone, Copy)]
pub struct Point {
    pub row: u32,
    pub weight: f32,
    /// The current cluster, then the cheapest ones to join. Unused slots repeat the current one.
    pub candidates: [u32; N_CANDIDATES],
    /// The estimated increase in inertia if the point had to move to its second-best cluster:
    /// weight * (cost of joining that cluster - squared distance to the current centre).
    pub removal_cost: f32,
    /// The point's contribution to the inertia.
    pub inertia: f32,
}

/// The clusters that a point is compared with: those on its candidate list, or all of them.
/// A full scan also rebuilds the candidate list.
#[derive(Clone, Copy, PartialEq)]
pub enum Scan {
    Candidates,
    Full,
}

pub struct Partition<P: Space> {
    pub space: P,
    pub criterion: Criterion,
    /// Ordered by batch and then by cluster, as of the last [`Self::shuffle_batches`].
    pub points: Vec<Point>,
    sort_buffer: Vec<Point>,
    /// For each cluster: the weighted sum of its points, their total weight and their number.
    pub sums: P::Sums,
    pub weights: Vec<f64>,
    pub counts: Vec<u32>,
    /// The squared norm of each cluster's sum.
    pub squared_norms: Vec<f64>,
    /// Σ weight * ‖row‖² over all points.
    pub total_sum_of_squares: f64,
    /// An estimate of the CPU cycles used so far.
    pub work: usize,
}

/// The cost terms of all clusters, laid out for SIMD in panels of 16 clusters.
struct CostTable {
    criterion: Criterion,
    panels: Vec<[Lanes<f32>; 3]>,
}

impl CostTable {
    /// Packs the clusters' three cost coefficients into SIMD panels, padded with empty clusters.
    fn new(criterion: Criterion, clusters: impl ExactSizeIterator<Item = CostTerms>) -> Self {
        let mut panels = vec![EMPTY_CLUSTER.map(Lanes::filled); clusters.len().div_ceil(LANES)];
        for (cluster, terms) in clusters.enumerate() {
            for (lanes, term) in panels[cluster / LANES].iter_mut().zip(terms) {
                lanes[cluster % LANES] = term;
            }
        }
        Self { criterion, panels }
    }

    /// Returns one cluster's coefficients in the formulas for a row's joining and leaving costs.
    #[inline(always)]
    fn terms(&self, cluster: usize) -> CostTerms {
        let ([weights, scales, offsets], lane) = (&self.panels[cluster / LANES], cluster % LANES);
        [weights[lane], scales[lane], offsets[lane]]
    }
}

impl<P: Space> Partition<P> {
    /// Starts with no clusters, and with an unassigned point for each row of positive weight.
    pub fn new(space: P, criterion: Criterion, weights: impl Iterator<Item = f32>) -> Self {
        let mut points: Vec<_> = (0..)
            .zip(weights)
            .map(|(row, weight)| Point {
                row,
                weight,
                candidates: [NO_CLUSTER; N_CANDIDATES],
                removal_cost: 0.0,
                inertia: 0.0,
            })
            .filter(|point| point.weight > 0.0)
            .collect();
        points.shrink_to_fit();
        let square = |p: &Point| f64::from(p.weight) * f64::from(p.terms(&space).squared_norm);
        let total_sum_of_squares = points.iter().map(square).sum();
        Self {
            space,
            criterion,
            points,
            sort_buffer: Vec::new(),
            sums: P::Sums::default(),
            weights: Vec::new(),
            counts: Vec::new(),
            squared_norms: Vec::new(),
            total_sum_of_squares,
            work: 0,
        }
    }

    pub fn k(&self) -> usize {
        self.weights.len()
    }

    pub fn nonempty_clusters(&self) -> impl Iterator<Item = usize> {
        (0..self.k()).filter(|&cluster| self.counts[cluster] > 0)
    }

    /// Returns the within-cluster sum of squares, as Σ weight * ‖row‖² minus the explained part.
    pub fn inertia(&self) -> f64 {
        let explained = self.nonempty_clusters().map(|cluster| {
            self.criterion
                .explained_sum_of_squares(self.weights[cluster], self.squared_norms[cluster])
        });
        (self.total_sum_of_squares - explained.sum::<f64>()).max(0.0)
    }

    /// Appends empty clusters until there are `k`.
    pub fn grow(&mut self, k: usize) {
        self.space.grow_sums(&mut self.sums, k);
        self.weights.resize(k, 0.0);
        self.counts.resize(k, 0);
        self.squared_norms.resize(k, 0.0);
    }

    /// Makes the first assignment: each point joins the nearest of `k` centres. `write_centres`
    /// must store the centres in the zeroed sums that it receives, and fill in their squared norms.
    pub fn assign_to_nearest(
        &mut self,
        k: usize,
        write_centres: impl FnOnce(&P, &mut P::Sums, &mut [f64]),
        cancel: &Cancel,
    ) -> Result<()> {
        let (mut centres, mut squared_norms) = (P::Sums::default(), vec![0.0; k]);
        self.space.grow_sums(&mut centres, k);
        write_centres(&self.space, &mut centres, &mut squared_norms);
        // With a huge cluster weight, the joining cost is the plain squared distance to the centre.
        let (weight, dot_scale) = (1e15, -2.0); // ‖x - c‖² = ‖x‖² - 2 x·c + ‖c‖²
        let fixed_centre = |&squared_norm: &f64| [weight, dot_scale, squared_norm as f32];
        let table = CostTable::new(Criterion::Euclidean, squared_norms.iter().map(fixed_centre));
        let (space, packed) = (&self.space, self.space.pack_sums(&centres));
        let updates = parallel::try_map(self.points.chunks_mut(CHUNK_SIZE), cancel, |points| {
            Ok(with_simd!(simd => move_among_all(simd, space, &centres, &packed, &table, points)))
        })?;
        drop(centres);
        self.grow(k);
        self.work += self.work_per_pass(Scan::Full);
        self.apply_updates(updates.concat());
        Ok(())
    }

    /// Estimates the CPU cycles of a pass over all points. A panel is 16 clusters in one vector.
    pub fn work_per_pass(&self, scan: Scan) -> usize {
        let n_panels = match scan {
            Scan::Candidates => 0,
            Scan::Full => self.k().div_ceil(LANES),
        };
        self.points.len() * (self.space.work_per_row() + n_panels * self.space.work_per_panel())
    }

    /// Moves each point of one batch to the cluster that lowers the inertia most (a Hartigan move),
    /// among its candidates or all clusters as `scan` says. Then updates the clusters' sums.
    pub fn move_batch(&mut self, batch: usize, scan: Scan, cancel: &Cancel) -> Result<()> {
        let (n, table) = (self.points.len(), self.cost_table());
        let (space, sums) = (&self.space, &self.sums);
        let points = &mut self.points[batch * n / N_BATCHES..(batch + 1) * n / N_BATCHES];
        let updates = if scan == Scan::Full {
            let packed = space.pack_sums(sums);
            parallel::try_map(points.chunks_mut(CHUNK_SIZE), cancel, |points| {
                Ok(with_simd!(simd => move_among_all(simd, space, sums, &packed, &table, points)))
            })
        } else {
            let chunk_size = CHUNK_SIZE.max(n / N_BATCHES / 128); // About 128 tasks at most.
            parallel::try_map(points.chunks_mut(chunk_size), cancel, |points| {
                Ok(with_simd!(simd => move_among_candidates(simd, space, sums, &table, points)))
            })
        }?;
        self.work += self.work_per_pass(scan) / N_BATCHES;
        self.apply_updates(updates.concat());
        Ok(())
    }

    /// Tabulates each cluster's current coefficients for the cost of a row joining or leaving it.
    fn cost_table(&self) -> CostTable {
        let terms = |cluster| match self.counts[cluster] {
            0 => EMPTY_CLUSTER,
            _ => (self.criterion).cost_terms(self.weights[cluster], self.squared_norms[cluster]),
        };
        CostTable::new(self.criterion, (0..self.k()).map(terms))
    }

    /// Applies the updates from [`Point::move_to`] to the clusters' sums, weights and counts.
    pub fn apply_updates(&mut self, updates: Vec<SumUpdate>) {
        let mut sorted = updates.clone();
        let by_cluster = |update: &SumUpdate| update.cluster as usize;
        sort_into(&updates, self.k(), by_cluster, &mut sorted);
        for update in &sorted {
            let cluster = update.cluster as usize;
            let count_change = if update.weight > 0.0 { 1 } else { -1 };
            self.weights[cluster] += f64::from(update.weight);
            self.counts[cluster] = self.counts[cluster].wrapping_add_signed(count_change);
        }
        self.work += sorted.len() * self.space.work_per_row() / 2; // Estimated CPU cycles.
        self.space
            .update_sums(&mut self.sums, &sorted, &mut self.squared_norms);
    }

    /// Divides the points into new random batches. Each batch is sorted by cluster, so that
    /// consecutive points read the same sums from the cache.
    pub fn shuffle_batches(&mut self, seed: u64) {
        let k = self.k();
        let batch = |point: &Point| mix(seed ^ u64::from(point.row)) as usize % N_BATCHES;
        if self.sort_buffer.is_empty() {
            self.sort_buffer.clone_from(&self.points);
        }
        let key = |point: &Point| batch(point) * k + point.cluster() as usize;
        sort_into(&self.points, N_BATCHES * k, key, &mut self.sort_buffer);
        std::mem::swap(&mut self.points, &mut self.sort_buffer);
    }
}

impl Point {
    #[inline(always)]
    pub fn cluster(&self) -> u32 {
        self.candidates[0]
    }

    /// Moves the point to `cluster`, and appends the resulting changes of the sums to `updates`.
    pub fn move_to(&mut self, cluster: u32, updates: &mut Vec<SumUpdate>) {
        if cluster == self.cluster() {
            return;
        }
        let update = |cluster, weight| SumUpdate {
            cluster,
            row: self.row,
            weight,
        };
        updates.push(update(cluster, self.weight));
        if self.cluster() != NO_CLUSTER {
            updates.push(update(self.cluster(), -self.weight));
        }
        // Put the cluster first in the list. If it was not listed, the last candidate is dropped.
        let slot = self.candidates.iter().position(|&other| other == cluster);
        self.candidates[..=slot.unwrap_or(N_CANDIDATES - 1)].rotate_right(1);
        self.candidates[0] = cluster; // The first candidate is the current cluster.
    }

    /// Returns the two values of this point that the joining and leaving costs depend on.
    #[inline(always)]
    fn terms(&self, space: &impl Space) -> RowTerms {
        RowTerms {
            weight: self.weight,
            squared_norm: space.squared_norms()[self.row as usize],
        }
    }

    /// Stores the `cheapest` other clusters as the candidate list, and moves to the first of them
    /// if that lowers the inertia (a Hartigan move). An unassigned point always moves.
    #[inline(always)]
    fn try_move(
        &mut self,
        current: CurrentCost,
        cheapest: &CheapestClusters,
        updates: &mut Vec<SumUpdate>,
    ) {
        let (best, best_cost) = (cheapest.clusters[0], cheapest.costs[0]);
        let is_unassigned = self.cluster() == NO_CLUSTER;
        let filler = if is_unassigned { best } else { self.cluster() };
        for (slot, &other) in self.candidates[1..].iter_mut().zip(&cheapest.clusters) {
            *slot = if other == NO_CLUSTER { filler } else { other };
        }
        // `relocate_centres` uses these two estimates to choose the clusters to split and remove.
        self.inertia = self.weight * current.distance.min(best_cost).max(0.0);
        self.removal_cost = self.weight * (best_cost - current.distance);
        if is_unassigned {
            let cluster = if best == NO_CLUSTER { 0 } else { best }; // 0 if no cost is finite.
            self.move_to(cluster, updates);
            for slot in &mut self.candidates {
                if *slot == NO_CLUSTER {
                    *slot = cluster;
                }
            }
        } else if best_cost < current.leaving_gain * (1.0 - 1e-5) && current.leaving_gain > 0.0 {
            // The margin of 1e-5 prevents moves that gain only through rounding error.
            self.move_to(best, updates);
            self.removal_cost = 0.0;
        }
    }
}

/// The clusters with the lowest joining costs for one point, in ascending order of cost.
#[derive(Clone, Copy)]
struct CheapestClusters {
    costs: [f32; N_CANDIDATES - 1],
    clusters: [u32; N_CANDIDATES - 1],
}

impl CheapestClusters {
    const EMPTY: Self = Self {
        costs: [f32::INFINITY; N_CANDIDATES - 1],
        clusters: [NO_CLUSTER; N_CANDIDATES - 1],
    };

    /// Inserts a cluster in sorted order and drops the most expensive one. Each slot keeps the
    /// cheaper entry and passes the other one on. A branch here would often be mispredicted.
    #[inline(always)]
    fn insert(&mut self, mut cost: f32, mut cluster: u32) {
        for (slot_cost, slot) in self.costs.iter_mut().zip(&mut self.clusters) {
            let is_cheaper = cost < *slot_cost;
            (*slot, cluster) =
                std::hint::select_unpredictable(is_cheaper, (cluster, *slot), (*slot, cluster));
            (*slot_cost, cost) = (cost.min(*slot_cost), cost.max(*slot_cost));
        }
    }
}

/// Makes each point's best Hartigan move among its candidates. Returns the updates to the sums.
#[inline(always)]
fn move_among_candidates<S: Simd, P: Space>(
    simd: S,
    space: &P,
    sums: &P::Sums,
    table: &CostTable,
    points: &mut [Point],
) -> Vec<SumUpdate> {
    let mut updates = Vec::new();
    for index in 0..points.len() {
        space.prefetch(points[(index + 2).min(points.len() - 1)].row); // Two points ahead.
        let point = &mut points[index];
        let row = point.terms(space);
        let dots = space.dot_candidates(simd, sums, point.row, &point.candidates);
        let (mut current, mut cheapest) = (CurrentCost::default(), CheapestClusters::EMPTY);
        for (&cluster, dot) in point.candidates.iter().zip(dots) {
            let terms = table.terms(cluster as usize);
            if cluster == point.cluster() {
                current = table.criterion.current_cost(terms, row, dot);
            } else {
                cheapest.insert(table.criterion.joining_cost(terms, row, dot), cluster);
            }
        }
        point.try_move(current, &cheapest, &mut updates);
    }
    updates
}

/// Makes each point's best Hartigan move among all clusters, and rebuilds its candidate list.
/// Takes at most `CHUNK_SIZE` points. Returns the updates to the sums. A panel is 16 clusters.
#[inline(always)]
fn move_among_all<S: Simd, P: Space>(
    simd: S,
    space: &P,
    sums: &P::Sums,
    packed: &P::PackedSums,
    table: &CostTable,
    points: &mut [Point],
) -> Vec<SumUpdate> {
    let rows: Vec<u32> = points.iter().map(|point| point.row).collect();
    let row_terms: Vec<RowTerms> = points.iter().map(|point| point.terms(space)).collect();
    let criterion = table.criterion;
    let mut costs = [(CurrentCost::default(), CheapestClusters::EMPTY); CHUNK_SIZE];
    space.dot_all(
        simd,
        sums,
        packed,
        &rows,
        #[inline(always)]
        |index, panel, dots| {
            let [weights, scales, offsets] = &table.panels[panel];
            let (current, cheapest) = &mut costs[index];
            let (cluster, row) = (points[index].cluster() as usize, row_terms[index]);
            let panel_terms = [weights.load(simd), scales.load(simd), offsets.load(simd)];
            // In most panels, no cluster is cheaper than the last one in the list.
            let limit = cheapest.costs[N_CANDIDATES - 2]; // The last of the other clusters.
            let mut mask = criterion.cheaper_mask(panel_terms, row, dots, limit);
            if cluster / LANES == panel {
                *current = criterion.current_cost(table.terms(cluster), row, dots[cluster % LANES]);
                mask &= !(1 << (cluster % LANES));
            }
            for lane in lanes_in_mask(mask) {
                let terms = [weights[lane], scales[lane], offsets[lane]];
                let cost = criterion.joining_cost(terms, row, dots[lane]);
                cheapest.insert(cost, (panel * LANES + lane) as u32);
            }
        },
    );
    let mut updates = Vec::new();
    for (point, (current, cheapest)) in points.iter_mut().zip(&costs) {
        point.try_move(*current, cheapest, &mut updates);
    }
    updates
}
