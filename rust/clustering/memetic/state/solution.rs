//! A k-means solution that is updated incrementally, so that a small change is cheap.

use fearless_simd::{f64x8, prelude::*};

use super::parts::{BoxStats, CentreState, Centres, GroupState, IndexSet, UNASSIGNED};
use crate::clustering::memetic::index::{Chunk, Points, min_box_distances, squared_distance};
use crate::kernels::Float;
use crate::kernels::tile::{equal_index_mask, lanes_in_mask, splat};
use crate::parallel;

const GROUPS_PER_TASK: usize = 32;

/// Returns the `drift` that marks a centre as not having moved since the last assignment pass.
fn drift_if_unmoved<T: Float>() -> T {
    -T::INFINITY
}

#[derive(Clone, Copy, Default)]
pub struct Cluster {
    pub weight: f64,
    pub count: u32,
    /// The decrease in cost if the centre were moved to the mean: weight * |mean - centre|².
    pub update_gain: f64,
}

/// Totals over all passes, which show how well the bounding boxes rule out centres.
#[derive(Clone, Copy, Default)]
pub struct PruningStats {
    /// The number of tiles that were visited, and of candidate centres that remained for them.
    pub n_tiles: usize,
    pub n_candidates: usize,
    /// Whether passes use Hamerly's bounds. It stays set, as only those passes update the bounds.
    pub use_bounds: bool,
}

/// Points are assigned to the nearest of `centres`. These can differ from the clusters' `means`,
/// because a centre is moved to its mean only if the gain justifies another assignment pass.
#[derive(Clone)]
pub struct KMeansSolution<T: Float> {
    /// The weighted sum of the squared distances from the points to their clusters' means.
    pub inertia: f64,
    pub clusters: Vec<Cluster>,
    pub groups: Vec<GroupState<T>>,
    pub blocks: Vec<BoxStats<T>>,
    row_chunks: usize,
    /// The shape is (k + 1, row_chunks). The last centre is at infinity, and pads candidate lists.
    centres: Vec<Chunk<T>>,
    means: Vec<Chunk<T>>,
    sums: Vec<Chunk<f64>>,
    states: Vec<CentreState<T>>,
    /// The clusters whose centres have moved since the last assignment pass.
    pub moved_centres: IndexSet,
    /// The clusters whose mean and `update_gain` must be recomputed.
    pub stale_means: IndexSet,
    /// Whether removing a heavy point has cancelled most digits of a cluster's sums.
    pub sums_are_inaccurate: bool,
    pub pruning: PruningStats,
    /// The groups and clusters in which a child may differ from its parent.
    changed_groups: IndexSet,
    changed_clusters: IndexSet,
}

impl<T: Float> KMeansSolution<T> {
    /// Returns a solution in which all centres are at infinity and all points are unassigned.
    pub fn new(points: &Points<T>, k: usize) -> Self {
        let group = |group| GroupState::unassigned(points.n_tiles() - group * T::LANES);
        let block = |block| BoxStats::invalid(points.n_groups() - block * T::LANES);
        let unmoved = CentreState {
            drift: drift_if_unmoved(),
            join_factor: T::from_f64(1.0),
        };
        Self {
            inertia: f64::INFINITY,
            clusters: vec![Cluster::default(); k],
            groups: (0..points.n_groups()).map(group).collect(),
            blocks: (0..points.n_blocks()).map(block).collect(),
            row_chunks: points.row_chunks,
            centres: vec![[T::INFINITY; 8]; (k + 1) * points.row_chunks],
            means: vec![[T::ZERO; 8]; k * points.row_chunks],
            sums: vec![[0.0; 8]; k * points.row_chunks],
            states: vec![unmoved; k + 1], // The extra centre is a dummy that pads candidate lists.
            moved_centres: IndexSet::new(k),
            stale_means: IndexSet::new(k),
            sums_are_inaccurate: false,
            pruning: PruningStats::default(),
            changed_groups: IndexSet::new(points.n_groups()),
            changed_clusters: IndexSet::new(k),
        }
    }

    #[inline(always)]
    pub fn k(&self) -> usize {
        self.clusters.len()
    }

    /// Returns the position of a cluster's row in `centres`, `means` and `sums`.
    #[inline(always)]
    fn chunk_range(&self, cluster: usize) -> std::ops::Range<usize> {
        cluster * self.row_chunks..(cluster + 1) * self.row_chunks
    }

    #[inline(always)]
    pub fn centre(&self, cluster: usize) -> &[Chunk<T>] {
        &self.centres[self.chunk_range(cluster)]
    }

    #[inline(always)]
    pub fn mean(&self, cluster: usize) -> &[Chunk<T>] {
        &self.means[self.chunk_range(cluster)]
    }

    /// Borrows the centres, the k-d tree's top-level bounds, and its nodes' labels and distances.
    #[inline(always)]
    pub fn borrow_for_pass(&mut self) -> (Centres<'_, T>, &[BoxStats<T>], &mut [GroupState<T>]) {
        let centres = Centres {
            values: self.centres.as_flattened(),
            stride: 8 * self.row_chunks,
            states: &self.states,
        };
        (centres, &self.blocks, &mut self.groups)
    }

    /// Returns a point's cluster index, which is stored in a float so that it fits SIMD vectors.
    #[inline(always)]
    pub fn label_mut(&mut self, point: usize) -> &mut T {
        let tile = point / T::LANES;
        &mut self.groups[tile / T::LANES].labels[tile % T::LANES][point % T::LANES]
    }

    /// Returns a point's label and the squared distance to its centre, as of the last pass.
    #[inline(always)]
    pub fn label_and_distance(&self, point: usize) -> (u32, T) {
        let (tile, lane) = (point / T::LANES, point % T::LANES);
        let group = &self.groups[tile / T::LANES];
        let label = group.labels[tile % T::LANES][lane].to_index();
        (label, group.distances[tile % T::LANES][lane])
    }

    #[inline(always)]
    pub fn means(&self) -> &[Chunk<T>] {
        &self.means
    }

    #[inline(always)]
    pub fn total_weight(&self) -> f64 {
        self.clusters.iter().map(|cluster| cluster.weight).sum()
    }

    /// In debug builds, asserts that the incrementally updated counts, weights, costs and bounds
    /// agree with recomputed ones. Call it after a pass's label changes have been applied.
    pub fn debug_check_caches(&self, points: &Points<T>) {
        if !cfg!(debug_assertions) {
            return;
        }
        let (mut counts, mut weights, mut cost) = (vec![0; self.k()], vec![0.0; self.k()], 0.0);
        for point in 0..points.n {
            let (label, distance) = self.label_and_distance(point);
            counts[label as usize] += 1;
            weights[label as usize] += points.weight(point);
            cost += points.weight(point) * distance.to_f64();
            let (tile, group) = (point / T::LANES, point / T::LANES / T::LANES);
            let max_distance = self.groups[group].tiles.max_distance[tile % T::LANES];
            debug_assert!(T::from_f64(distance.to_f64().sqrt()) <= max_distance);
            let block = &self.blocks[group / T::LANES];
            debug_assert!(max_distance <= block.max_distance[group % T::LANES]);
        }
        debug_assert!((self.cost() - cost).abs() <= 1e-4 * cost + 1e-30);
        for ((cluster, count), weight) in self.clusters.iter().zip(counts).zip(weights) {
            debug_assert_eq!(cluster.count, count);
            debug_assert!((cluster.weight - weight).abs() <= 1e-9 * points.n as f64);
        }
    }

    /// Marks every centre as moved, by a distance of 0, so that the next pass visits every point.
    pub fn invalidate_labels(&mut self) {
        (0..self.k()).for_each(|cluster| self.record_drift(cluster, 0.0));
    }

    /// Returns the weighted sum of squared distances to the centres, as of the last pass.
    #[inline(always)]
    pub fn cost(&self) -> f64 {
        self.blocks.iter().map(BoxStats::total_cost).sum()
    }

    /// Copies k-d tree node `group`'s total cost and largest point-to-centre distance to its parent
    /// node (a block), and records that the group now differs from the parent solution's.
    #[inline(always)]
    pub fn propagate_to_block<S: Simd>(&mut self, simd: S, group: usize) {
        let tiles = &self.groups[group].tiles;
        let block = &mut self.blocks[group / T::LANES];
        block.max_distance[group % T::LANES] = tiles.max_distance.load(simd).reduce_max();
        block.cost[group % T::LANES] = tiles.cost.load(simd).reduce_sum();
        self.changed_groups.insert(group);
    }

    /// Moves a point from the sums of cluster `from` to those of `to`. The caller sets its label.
    #[inline(always)]
    pub fn transfer_point<S: Simd>(
        &mut self,
        simd: S,
        points: &Points<T>,
        point: usize,
        from: u32,
        to: u32,
    ) {
        let (row, weight) = (points.row(point), points.weight(point));
        self.add_to_sums(simd, to as usize, row, weight);
        self.clusters[to as usize].count += 1;
        if from != UNASSIGNED {
            self.add_to_sums(simd, from as usize, row, -weight);
            let range = self.chunk_range(from as usize);
            let source = &mut self.clusters[from as usize];
            source.count -= 1;
            if source.count == 0 {
                source.weight = 0.0;
                self.sums[range].fill([0.0; 8]);
            } else {
                // Removing nearly all of the weight cancels most digits of the sums.
                self.sums_are_inaccurate |= source.weight < 1e-7 * weight;
            }
        }
    }

    /// Adds `weight * row` to a cluster's sums. A negative weight removes the row.
    #[inline(always)]
    fn add_to_sums<S: Simd>(&mut self, simd: S, cluster: usize, row: &[Chunk<T>], weight: f64) {
        let range = self.chunk_range(cluster);
        for (sums, values) in self.sums[range].iter_mut().zip(row) {
            T::load_as_f64x8(simd, values)
                .mul_add(weight, f64x8::from_slice(simd, sums))
                .store_slice(sums);
        }
        self.clusters[cluster].weight += weight;
        self.stale_means.insert(cluster);
    }

    /// Recomputes every cluster's sums, weight and count from the labels.
    #[inline(always)]
    pub fn recompute_sums<S: Simd>(&mut self, simd: S, points: &Points<T>) {
        self.sums.fill([0.0; 8]);
        self.clusters.fill(Cluster::default());
        (0..self.k()).for_each(|cluster| self.stale_means.insert(cluster));
        for point in 0..points.n {
            let label = self.label_mut(point).to_index();
            self.transfer_point(simd, points, point, UNASSIGNED, label);
        }
        self.sums_are_inaccurate = false;
    }

    /// Recomputes a cluster's mean from its sums. An empty cluster uses its centre as the mean.
    #[inline(always)]
    pub fn update_mean<S: Simd>(&mut self, simd: S, cluster: usize) {
        let range = self.chunk_range(cluster);
        if self.clusters[cluster].count == 0 {
            return self.means[range.clone()].copy_from_slice(&self.centres[range]);
        }
        let inverse_weight = 1.0 / self.clusters[cluster].weight;
        for (mean, &sums) in self.means[range.clone()].iter_mut().zip(&self.sums[range]) {
            T::from_f64x8(f64x8::from_slice(simd, &sums) * inverse_weight).store_slice(mean);
        }
    }

    /// After a cluster's mean has changed, recomputes the gain from moving its centre to that mean,
    /// and its factor n / (n + 1) in Hartigan's cost of adding a point.
    #[inline(always)]
    pub fn refresh_update_gain<S: Simd>(&mut self, simd: S, cluster: usize) {
        let count = f64::from(self.clusters[cluster].count.max(1));
        self.states[cluster].join_factor = T::from_f64(count / (count + 1.0));
        let squared_shift = squared_distance(simd, self.mean(cluster), self.centre(cluster));
        self.clusters[cluster].update_gain = self.clusters[cluster].weight * squared_shift.to_f64();
        self.changed_clusters.insert(cluster);
    }

    #[inline(always)]
    pub fn move_centre_to_mean<S: Simd>(&mut self, simd: S, cluster: usize) {
        let squared_shift = squared_distance(simd, self.mean(cluster), self.centre(cluster));
        let range = self.chunk_range(cluster);
        let means = &self.means[range.clone()];
        for (centre, mean) in self.centres[range].iter_mut().zip(means) {
            *centre = *mean;
        }
        self.clusters[cluster].update_gain = 0.0;
        self.record_drift(cluster, squared_shift.to_f64().sqrt());
    }

    /// Moves a centre by a short distance. The next pass widens its distance bounds by that much.
    #[inline(always)]
    pub fn shift_centre<S: Simd>(&mut self, simd: S, cluster: usize, position: &[Chunk<T>]) {
        let squared_shift = squared_distance(simd, position, self.centre(cluster));
        self.record_drift(cluster, squared_shift.to_f64().sqrt());
        self.set_centre(cluster, position);
    }

    /// Moves a centre by a long distance. Widening the bounds by that much would make the next pass
    /// visit most boxes. Instead, this marks the k-d tree leaves with its points for reassignment.
    #[inline(always)]
    pub fn relocate_centre<S: Simd>(
        &mut self,
        simd: S,
        points: &Points<T>,
        cluster: usize,
        position: &[Chunk<T>],
    ) {
        let label = splat(simd, T::from_index(cluster as u32));
        for block in 0..self.blocks.len() {
            let old_centre = [self.centres[self.chunk_range(cluster)].as_flattened()];
            let [mut box_distances] =
                min_box_distances(simd, points.group_boxes(block), old_centre);
            // If the centre has moved since the last pass, the bounds do not hold. Check every box.
            if self.states[cluster].drift > T::ZERO {
                box_distances = splat(simd, T::ZERO);
            }
            for lane in lanes_in_mask(self.blocks[block].within_max_distance(simd, box_distances)) {
                let group = &mut self.groups[block * T::LANES + lane];
                let bounds = group.tiles.max_distance.iter_mut();
                for (labels, max_distance) in group.labels.iter().zip(bounds) {
                    if equal_index_mask::<S, T>(labels.load(simd), label) != 0 {
                        *max_distance = T::INFINITY; // Infinity forces a reassignment.
                        self.blocks[block].max_distance[lane] = T::INFINITY;
                    }
                }
            }
        }
        self.record_drift(cluster, 0.0); // Marks it as moved, without widening any bound.
        self.set_centre(cluster, position);
    }

    /// Overwrites a centre, and marks the cluster's mean for recomputation. This does not tell the
    /// next pass that the centre has moved: the caller must do that, or assign the points itself.
    #[inline(always)]
    pub fn set_centre(&mut self, cluster: usize, position: &[Chunk<T>]) {
        let range = self.chunk_range(cluster);
        self.centres[range].copy_from_slice(position);
        self.stale_means.insert(cluster);
    }

    /// Records that a centre has moved a further distance `step` since the last pass.
    #[inline(always)]
    fn record_drift(&mut self, cluster: usize, step: f64) {
        let drift = &mut self.states[cluster].drift; // It is -infinity if not yet moved.
        *drift = T::from_f64(drift.to_f64().max(0.0) + step);
        self.moved_centres.insert(cluster);
        self.changed_clusters.insert(cluster);
    }

    /// Marks every centre as not having moved since the last pass.
    #[inline(always)]
    pub fn clear_drifts(&mut self) {
        for &cluster in &self.moved_centres.list {
            self.states[cluster as usize].drift = drift_if_unmoved();
        }
        self.moved_centres.clear();
    }

    /// Resets the record of how this solution differs from its parent. Call it when they are equal.
    pub fn clear_changes(&mut self) {
        self.changed_groups.clear();
        self.changed_clusters.clear();
        self.clear_drifts();
    }

    /// Undoes this child's changes, so that it equals `parent` again.
    pub fn revert_to(&mut self, parent: &Self) {
        let groups = std::mem::take(&mut self.changed_groups);
        let clusters = std::mem::take(&mut self.changed_clusters);
        self.copy_listed(parent, &groups, &clusters);
        (self.changed_groups, self.changed_clusters) = (groups, clusters);
        self.clear_changes();
    }

    /// Makes this solution equal to `child`. It must equal the child's parent before the call.
    pub fn copy_changes_from(&mut self, child: &Self) {
        self.copy_listed(child, &child.changed_groups, &child.changed_clusters);
    }

    /// Makes this solution equal to `from`, given that they differ only in the listed `groups`
    /// (k-d tree nodes, with their points' labels) and `clusters`. Copied centres count as unmoved.
    fn copy_listed(&mut self, from: &Self, groups: &IndexSet, clusters: &IndexSet) {
        if groups.list.len() < 4 * GROUPS_PER_TASK {
            for &group in &groups.list {
                self.groups[group as usize] = from.groups[group as usize];
            }
        } else {
            let batches = self.groups.chunks_mut(GROUPS_PER_TASK);
            let first_indices = (0..).step_by(GROUPS_PER_TASK);
            parallel::map(batches.zip(first_indices), |(batch, first)| {
                for (group, index) in batch.iter_mut().zip(first..) {
                    if groups.contains(index) {
                        *group = from.groups[index];
                    }
                }
            });
        }
        for &cluster in &clusters.list {
            let (cluster, range) = (cluster as usize, from.chunk_range(cluster as usize));
            self.clusters[cluster] = from.clusters[cluster];
            self.states[cluster] = CentreState {
                drift: drift_if_unmoved(),
                ..from.states[cluster]
            };
            self.centres[range.clone()].copy_from_slice(&from.centres[range.clone()]);
            self.means[range.clone()].copy_from_slice(&from.means[range.clone()]);
            self.sums[range.clone()].copy_from_slice(&from.sums[range]);
        }
        self.blocks.copy_from_slice(&from.blocks); // The top tree level is small, so copy it all.
        // The last Hartigan moves may have left some means to be recomputed.
        self.stale_means.clear();
        for &cluster in &from.stale_means.list {
            self.stale_means.insert(cluster as usize);
        }
        self.inertia = from.inertia;
        self.pruning = from.pruning;
        self.sums_are_inaccurate = from.sums_are_inaccurate;
        debug_assert!(self.centres == from.centres && self.sums == from.sums);
    }
}
