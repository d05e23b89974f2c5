//! The mutation: remove the clusters with the lowest removal cost, and reuse their centres to split
//! the clusters that gain most from a split. The same step fills empty clusters when k grows.

use super::partition::{Partition, Point};
use super::sorting::argsort_by_key;
use super::space::{N_CANDIDATES, Space};
use super::split::{Split, propose_splits};
use crate::error::Result;
use crate::kernels::{Lanes, range_chunks};
use crate::parallel::{self, Cancel};
use crate::random::stream;

/// A cluster is removed only for a split that gains more than this fraction of its removal cost.
const MIN_GAIN_FRACTION: f64 = 0.5;
const MAX_SPLITS_PER_CLUSTER: usize = 24;
const NOT_SPLIT: u32 = u32::MAX;

/// The effects of splitting or of removing one cluster.
struct ClusterOptions {
    splits: Vec<Split>,
    /// The increase in inertia if the cluster is removed. This is an overestimate, because it
    /// ignores that the receiving centres move towards their new points.
    removal_cost: f64,
    /// The receiving cluster: the second-best cluster of most of the points, if a majority agrees.
    receiver: u32,
}

/// Cluster `removed` is emptied, and then takes the points of `split` from cluster `parent`.
struct Relocation<'a> {
    removed: usize,
    parent: usize,
    split: &'a Split,
}

/// Splits clusters, taking the new centres first from the empty clusters and then from at most
/// `max_removed` others. Returns the number of splits.
pub fn relocate_centres<P: Space>(
    partition: &mut Partition<P>,
    max_removed: usize,
    seed: u64,
    cancel: &Cancel,
) -> Result<usize> {
    let (k, points) = (partition.k(), &partition.points);
    let mut order = vec![0; points.len()];
    let starts = argsort_by_key(k, |index| points[index].cluster() as usize, &mut order);
    let members = |cluster: usize| &order[starts[cluster]..starts[cluster + 1]];
    let points_in = |cluster| members(cluster).iter().map(|&i| &points[i as usize]);
    let inertias = parallel::map(range_chunks(0..k, k.div_ceil(64)), |clusters| {
        let inertia = |cluster| points_in(cluster).map(|p| f64::from(p.inertia)).sum();
        clusters.map(inertia).collect::<Vec<f64>>()
    })
    .concat();
    // Propose twice as many splits as can be used, in proportion to the inertia of each cluster.
    let n_empty = k - partition.nonempty_clusters().count();
    let splits_per_inertia = 2.0 * (n_empty + max_removed) as f64 / inertias.iter().sum::<f64>();
    let options = parallel::try_map(range_chunks(0..k, k.div_ceil(128)), cancel, |clusters| {
        let mut scratch = vec![Lanes::default(); partition.space.direction_len()];
        let evaluate = |cluster: usize| {
            let rng = &mut stream(seed, &[cluster as u64]);
            let n_splits = (splits_per_inertia * inertias[cluster]) as usize;
            let n_splits = n_splits.clamp(1, MAX_SPLITS_PER_CLUSTER);
            let removal_cost = |point: &Point| f64::from(point.removal_cost.max(0.0));
            let second_best_cluster = |point: &Point| point.candidates[1];
            let members = members(cluster);
            ClusterOptions {
                splits: propose_splits(partition, cluster, members, n_splits, &mut scratch, rng),
                removal_cost: points_in(cluster).map(removal_cost).sum(),
                receiver: majority_vote(points_in(cluster).map(second_best_cluster)),
            }
        };
        Ok(clusters.map(evaluate).collect::<Vec<_>>())
    })?;
    let options: Vec<ClusterOptions> = options.into_iter().flatten().collect();
    let relocations = choose_relocations(&options, &partition.counts, max_removed);

    let (mut is_removed, mut split_off) = (vec![false; k], vec![NOT_SPLIT; k]);
    for relocation in &relocations {
        is_removed[relocation.removed] = true;
        split_off[relocation.parent] = relocation.removed as u32;
    }
    let mut updates = Vec::new();
    for relocation in &relocations {
        // The points of the removed cluster move to their best remaining candidate.
        for &index in members(relocation.removed) {
            let point = &mut partition.points[index as usize];
            let receiver = point.candidates.iter().find(|&&c| !is_removed[c as usize]);
            let receiver = receiver.copied().unwrap_or(relocation.parent as u32);
            point.move_to(receiver, &mut updates);
        }
        for &index in &relocation.split.points {
            partition.points[index as usize].move_to(relocation.removed as u32, &mut updates);
        }
    }
    parallel::map(partition.points.chunks_mut(4096), |points| {
        for point in points {
            update_candidates(point, &is_removed, &split_off);
        }
    });
    // Proposing the splits takes about as many CPU cycles as two passes.
    partition.work += 2 * partition.points.len() * partition.space.work_per_row();
    partition.apply_updates(updates);
    Ok(relocations.len())
}

/// Drops the removed clusters from a point's candidate list. After each candidate that was split,
/// inserts the new cluster `split_off[candidate]`, which is probably near the point too.
#[inline]
fn update_candidates(point: &mut Point, is_removed: &[bool], split_off: &[u32]) {
    let (old_list, list) = (point.candidates, &mut point.candidates);
    let mut len = 1; // The current cluster stays in the first slot.
    for candidate in old_list.into_iter().filter(|&c| !is_removed[c as usize]) {
        for cluster in [candidate, split_off[candidate as usize]] {
            if cluster != NOT_SPLIT && len < N_CANDIDATES && !list[..len].contains(&cluster) {
                list[len] = cluster;
                len += 1;
            }
        }
    }
    list[len..].fill(old_list[0]); // Unused slots repeat the current cluster.
}

/// Greedily pairs the splits of highest gain with the clusters of lowest removal cost, empty
/// clusters first. Stops when a split gains too little, or after `max_removed` non-empty clusters.
fn choose_relocations<'a>(
    options: &'a [ClusterOptions],
    counts: &[u32],
    max_removed: usize,
) -> Vec<Relocation<'a>> {
    let k = options.len();
    let sort_key = |cluster: usize| match counts[cluster] {
        0 => -1.0, // Below any removal cost, so that empty clusters come first.
        _ => options[cluster].removal_cost,
    };
    let mut removal_order: Vec<usize> = (0..k).collect();
    removal_order.sort_by(|&a, &b| sort_key(a).total_cmp(&sort_key(b)));
    let mut removal_order = removal_order.into_iter();
    let mut splits = Vec::new();
    for (parent, cluster) in options.iter().enumerate() {
        splits.extend(cluster.splits.iter().map(|split| (parent, split)));
    }
    splits.sort_by(|(_, a), (_, b)| b.gain.total_cmp(&a.gain));
    // Once a cluster is removed or receives points, it is locked against later removals and splits.
    let (mut is_locked, mut is_parent) = (vec![false; k], vec![false; k]);
    let (mut relocations, mut n_removed) = (Vec::new(), 0);
    for (parent, split) in splits {
        if is_locked[parent] {
            continue;
        }
        is_parent[parent] = true;
        let Some(removed) = removal_order.find(|&c| !is_locked[c] && !is_parent[c]) else {
            break;
        };
        is_locked[removed] = true;
        if counts[removed] > 0 {
            n_removed += 1;
            is_locked[options[removed].receiver as usize] = true;
        }
        let min_gain = MIN_GAIN_FRACTION * options[removed].removal_cost;
        if split.gain <= min_gain || n_removed > max_removed {
            break;
        }
        relocations.push(Relocation {
            removed,
            parent,
            split,
        });
    }
    relocations
}

/// The Boyer-Moore vote. Returns the majority value, or an arbitrary value if there is none.
fn majority_vote(values: impl Iterator<Item = u32>) -> u32 {
    let vote = |(leader, lead): (u32, i32), value| match lead {
        0 => (value, 1),
        _ => (leader, lead + if value == leader { 1 } else { -1 }),
    };
    let (leader, _) = values.fold((0, 0), vote);
    leader
}
