//! One clustering of the points, with everything that lets a small change cost little.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::centres::{CentreState, Centres};
use super::index_set::IndexSet;
use super::nodes::{Group, Node, UNASSIGNED};
use crate::clustering::memetic::index::{Octet, Points, box_gaps, distance};
use crate::kernels::Float;
use crate::kernels::tile::{equal_index_mask, lanes_in_mask, splat};
use crate::parallel;

const GROUPS_A_TASK: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Cluster {
    pub weight: f64,
    pub count: u32,
    /// What moving the centre to the mean would gain.
    pub lag: f64,
}

/// How well boxes have ruled centres out.
#[derive(Clone, Copy, Default)]
pub struct Pruning {
    /// The tiles that they have let through, and those tiles' candidates.
    pub tiles: usize,
    pub candidates: usize,
    /// Once set it stays, since only passes by bounds keep the bounds up to date.
    pub by_bounds: bool,
}

/// Points are labelled by `centres`, which follow `means` only when the step is worth a pass.
#[derive(Clone)]
pub struct Solution<T: Float> {
    /// The sum of squares about the means.
    pub inertia: f64,
    pub clusters: Vec<Cluster>,
    pub groups: Vec<Group<T>>,
    pub blocks: Vec<Node<T>>,
    width: usize,
    /// After the last centre comes one at infinity, which pads lists of candidates.
    centres: Vec<Octet<T>>,
    means: Vec<Octet<T>>,
    sums: Vec<Octet<f64>>,
    states: Vec<CentreState<T>>,
    pub moved: IndexSet,
    /// Clusters that have gained or lost points since their mean was computed.
    pub stale: IndexSet,
    /// Set when a subtraction has cancelled most digits of a cluster's sum.
    pub sums_are_spoilt: bool,
    pub pruning: Pruning,
    changed_groups: IndexSet,
    changed_clusters: IndexSet,
}

impl<T: Float> Solution<T> {
    /// A solution whose centres are all still at infinity.
    pub fn new(points: &Points<T>, k: usize) -> Self {
        let group = |group| Group::unassigned(points.n_tiles() - group * T::LANES);
        let block = |block| Node::unknown(points.n_groups() - block * T::LANES);
        let at_rest = CentreState {
            drift: -T::INFINITY,
            discount: T::from_f64(1.0),
        };
        Self {
            inertia: f64::INFINITY,
            clusters: vec![Cluster::default(); k],
            groups: (0..points.n_groups()).map(group).collect(),
            blocks: (0..points.n_blocks()).map(block).collect(),
            width: points.width,
            centres: vec![[T::INFINITY; 8]; (k + 1) * points.width],
            means: vec![[T::ZERO; 8]; k * points.width],
            sums: vec![[0.0; 8]; k * points.width],
            states: vec![at_rest; k + 1],
            moved: IndexSet::new(k),
            stale: IndexSet::new(k),
            sums_are_spoilt: false,
            pruning: Pruning::default(),
            changed_groups: IndexSet::new(points.n_groups()),
            changed_clusters: IndexSet::new(k),
        }
    }

    #[inline(always)]
    pub fn k(&self) -> usize {
        self.clusters.len()
    }

    #[inline(always)]
    fn span(&self, cluster: usize) -> std::ops::Range<usize> {
        cluster * self.width..(cluster + 1) * self.width
    }

    #[inline(always)]
    pub fn centre(&self, cluster: usize) -> &[Octet<T>] {
        &self.centres[self.span(cluster)]
    }

    #[inline(always)]
    pub fn mean(&self, cluster: usize) -> &[Octet<T>] {
        &self.means[self.span(cluster)]
    }

    /// The centres and blocks to read, beside the groups to write.
    #[inline(always)]
    pub fn split(&mut self) -> (Centres<'_, T>, &[Node<T>], &mut [Group<T>]) {
        let centres = Centres {
            values: self.centres.as_flattened(),
            stride: 8 * self.width,
            states: &self.states,
        };
        (centres, &self.blocks, &mut self.groups)
    }

    #[inline(always)]
    pub fn label_mut(&mut self, point: usize) -> &mut T {
        let tile = point / T::LANES;
        &mut self.groups[tile / T::LANES].labels[tile % T::LANES][point % T::LANES]
    }

    /// A point's label and its squared distance, as of the last pass.
    #[inline(always)]
    pub fn nearest(&self, point: usize) -> (u32, T) {
        let (tile, lane) = (point / T::LANES, point % T::LANES);
        let group = &self.groups[tile / T::LANES];
        (
            group.labels[tile % T::LANES][lane].to_index(),
            group.distances[tile % T::LANES][lane],
        )
    }

    #[inline(always)]
    pub fn means(&self) -> &[Octet<T>] {
        &self.means
    }

    #[inline(always)]
    pub fn weight(&self) -> f64 {
        self.clusters.iter().map(|cluster| cluster.weight).sum()
    }

    /// In debug builds, checks what is kept up to date step by step against a fresh count.
    /// It holds once the moves of a pass have been applied.
    pub fn debug_check(&self, points: &Points<T>) {
        if !cfg!(debug_assertions) {
            return;
        }
        let (mut counts, mut weights, mut cost) = (vec![0; self.k()], vec![0.0; self.k()], 0.0);
        for point in 0..points.n {
            let (label, distance) = self.nearest(point);
            counts[label as usize] += 1;
            weights[label as usize] += points.weight(point);
            cost += points.weight(point) * distance.to_f64();
            let (tile, group) = (point / T::LANES, point / T::LANES / T::LANES);
            let reach = self.groups[group].tiles.reach[tile % T::LANES];
            debug_assert!(T::from_f64(distance.to_f64().sqrt()) <= reach);
            debug_assert!(reach <= self.blocks[group / T::LANES].reach[group % T::LANES]);
        }
        debug_assert!((self.cost() - cost).abs() <= 1e-4 * cost + 1e-30);
        for ((cluster, count), weight) in self.clusters.iter().zip(counts).zip(weights) {
            debug_assert_eq!(cluster.count, count);
            debug_assert!((cluster.weight - weight).abs() <= 1e-9 * points.n as f64);
        }
    }

    /// Makes the next pass look at every point.
    pub fn invalidate_labels(&mut self) {
        (0..self.k()).for_each(|cluster| self.note_move(cluster, 0.0));
    }

    /// The weighted squared distances to the centres, as of the last pass.
    #[inline(always)]
    pub fn cost(&self) -> f64 {
        self.blocks
            .iter()
            .map(|block| block.cost.iter().map(|cost| cost.to_f64()).sum::<f64>())
            .sum()
    }

    /// Passes the changes to a group's tiles up to its block.
    #[inline(always)]
    pub fn refresh_group<S: Simd>(&mut self, simd: S, group: usize) {
        let tiles = &self.groups[group].tiles;
        let block = &mut self.blocks[group / T::LANES];
        block.reach[group % T::LANES] = tiles.reach.load(simd).reduce_max();
        block.cost[group % T::LANES] = tiles.cost.load(simd).reduce_sum();
        self.changed_groups.insert(group);
    }

    /// Moves a point's weight from one cluster's sums to another's. Its label is the caller's.
    #[inline(always)]
    pub fn transfer<S: Simd>(
        &mut self,
        simd: S,
        points: &Points<T>,
        point: usize,
        from: u32,
        to: u32,
    ) {
        let (row, weight) = (points.row(point), points.weight(point));
        self.add(simd, to as usize, row, weight);
        self.clusters[to as usize].count += 1;
        if from != UNASSIGNED {
            self.add(simd, from as usize, row, -weight);
            let (span, left) = (self.span(from as usize), &mut self.clusters[from as usize]);
            left.count -= 1;
            if left.count == 0 {
                left.weight = 0.0;
                self.sums[span].fill([0.0; 8]);
            } else {
                self.sums_are_spoilt |= left.weight < 1e-7 * weight;
            }
        }
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, cluster: usize, row: &[Octet<T>], weight: f64) {
        let span = self.span(cluster);
        for (sums, values) in self.sums[span].iter_mut().zip(row) {
            T::load_as_f64x8(simd, values)
                .mul_add(weight, f64x8::from_slice(simd, sums))
                .store_slice(sums);
        }
        self.clusters[cluster].weight += weight;
        self.stale.insert(cluster);
    }

    /// Sums every cluster afresh from the labels.
    #[inline(always)]
    pub fn recount<S: Simd>(&mut self, simd: S, points: &Points<T>) {
        self.sums.fill([0.0; 8]);
        self.clusters.fill(Cluster::default());
        (0..self.k()).for_each(|cluster| self.stale.insert(cluster));
        for point in 0..points.n {
            let label = self.label_mut(point).to_index();
            self.transfer(simd, points, point, UNASSIGNED, label);
        }
        self.sums_are_spoilt = false;
    }

    /// An empty cluster's mean is its centre.
    #[inline(always)]
    pub fn update_mean<S: Simd>(&mut self, simd: S, cluster: usize) {
        let span = self.span(cluster);
        if self.clusters[cluster].count == 0 {
            return self.means[span.clone()].copy_from_slice(&self.centres[span]);
        }
        let share = 1.0 / self.clusters[cluster].weight;
        for (mean, &sums) in self.means[span.clone()].iter_mut().zip(&self.sums[span]) {
            T::from_f64x8(f64x8::from_slice(simd, &sums) * share).store_slice(mean);
        }
    }

    #[inline(always)]
    pub fn update_lag<S: Simd>(&mut self, simd: S, cluster: usize) {
        let count = f64::from(self.clusters[cluster].count.max(1));
        self.states[cluster].discount = T::from_f64(count / (count + 1.0));
        let gap = distance(simd, self.mean(cluster), self.centre(cluster)).to_f64();
        self.clusters[cluster].lag = self.clusters[cluster].weight * gap;
        self.changed_clusters.insert(cluster);
    }

    /// Moves a centre to its cluster's mean.
    #[inline(always)]
    pub fn follow_mean<S: Simd>(&mut self, simd: S, cluster: usize) {
        let step = distance(simd, self.mean(cluster), self.centre(cluster))
            .to_f64()
            .sqrt();
        let span = self.span(cluster);
        for (centre, mean) in self.centres[span.clone()].iter_mut().zip(&self.means[span]) {
            *centre = *mean;
        }
        self.clusters[cluster].lag = 0.0;
        self.note_move(cluster, step);
    }

    /// Moves a centre a short way.
    #[inline(always)]
    pub fn shift<S: Simd>(&mut self, simd: S, cluster: usize, to: &[Octet<T>]) {
        let step = distance(simd, to, self.centre(cluster)).to_f64().sqrt();
        self.note_move(cluster, step);
        self.place(cluster, to);
    }

    /// Moves a centre a long way, without disturbing the points in between.
    #[inline(always)]
    pub fn jump<S: Simd>(&mut self, simd: S, points: &Points<T>, cluster: usize, to: &[Octet<T>]) {
        let label = splat(simd, T::from_index(cluster as u32));
        for block in 0..self.blocks.len() {
            let from = [self.centres[self.span(cluster)].as_flattened()];
            let [gaps] = box_gaps(simd, points.group_boxes(block), from);
            // A centre that has drifted since the last pass may own points beyond any reach.
            let drifted = self.states[cluster].drift > T::ZERO;
            let gaps = if drifted { splat(simd, T::ZERO) } else { gaps };
            for lane in lanes_in_mask(self.blocks[block].within_reach(simd, gaps)) {
                let group = &mut self.groups[block * T::LANES + lane];
                for (labels, reach) in group.labels.iter().zip(group.tiles.reach.iter_mut()) {
                    if equal_index_mask::<S, T>(labels.load(simd), label) != 0 {
                        *reach = T::INFINITY;
                        self.blocks[block].reach[lane] = T::INFINITY;
                    }
                }
            }
        }
        self.note_move(cluster, 0.0);
        self.place(cluster, to);
    }

    /// Sets a centre, leaving the labels to the caller.
    #[inline(always)]
    pub fn place(&mut self, cluster: usize, to: &[Octet<T>]) {
        let span = self.span(cluster);
        self.centres[span].copy_from_slice(to);
        self.stale.insert(cluster);
    }

    #[inline(always)]
    fn note_move(&mut self, cluster: usize, step: f64) {
        self.states[cluster].drift =
            T::from_f64(self.states[cluster].drift.to_f64().max(0.0) + step);
        self.moved.insert(cluster);
        self.changed_clusters.insert(cluster);
    }

    #[inline(always)]
    pub fn forget_moves(&mut self) {
        self.moved
            .list
            .iter()
            .for_each(|&cluster| self.states[cluster as usize].drift = -T::INFINITY);
        self.moved.clear();
    }

    /// Declares the present state the one that changes are counted from.
    pub fn forget_changes(&mut self) {
        self.changed_groups.clear();
        self.changed_clusters.clear();
        self.forget_moves();
    }

    /// Makes a child equal to its parent again.
    pub fn go_back_to(&mut self, parent: &Self) {
        let changed = [&mut self.changed_groups, &mut self.changed_clusters].map(std::mem::take);
        self.copy(parent, &changed[0], &changed[1]);
        [self.changed_groups, self.changed_clusters] = changed;
        self.forget_changes();
    }

    /// Makes a copy of the parent equal to its `child`.
    pub fn follow(&mut self, child: &Self) {
        self.copy(child, &child.changed_groups, &child.changed_clusters);
    }

    fn copy(&mut self, from: &Self, groups: &IndexSet, clusters: &IndexSet) {
        if groups.list.len() < 4 * GROUPS_A_TASK {
            groups
                .list
                .iter()
                .for_each(|&at| self.groups[at as usize] = from.groups[at as usize]);
        } else {
            let tasks = self
                .groups
                .chunks_mut(GROUPS_A_TASK)
                .zip((0..).step_by(GROUPS_A_TASK));
            parallel::map(tasks, |(own, first)| {
                let changed = own
                    .iter_mut()
                    .zip(first..)
                    .filter(|each| groups.contains(each.1));
                changed.for_each(|(group, at)| *group = from.groups[at]);
            });
        }
        for &cluster in &clusters.list {
            let (cluster, span) = (cluster as usize, from.span(cluster as usize));
            self.clusters[cluster] = from.clusters[cluster];
            self.states[cluster] = CentreState {
                drift: -T::INFINITY,
                ..from.states[cluster]
            };
            self.centres[span.clone()].copy_from_slice(&from.centres[span.clone()]);
            self.means[span.clone()].copy_from_slice(&from.means[span.clone()]);
            self.sums[span.clone()].copy_from_slice(&from.sums[span]);
        }
        self.blocks.copy_from_slice(&from.blocks);
        // A sweep's last moves may have left some clusters stale.
        self.stale.clear();
        from.stale
            .list
            .iter()
            .for_each(|&cluster| self.stale.insert(cluster as usize));
        (self.inertia, self.pruning, self.sums_are_spoilt) =
            (from.inertia, from.pruning, from.sums_are_spoilt);
        debug_assert!(self.centres == from.centres && self.sums == from.sums);
    }
}
