//! Mutation: the clusters that are cheapest to lose give their centres to those that gain most by
//! a split. The same splits fill empty clusters, which is how a start grows in levels.

use super::partition::Partition;
use super::sorting::by_key;
use super::space::{LISTED, Space};
use super::split::{Split, splits};
use crate::error::Result;
use crate::kernels::{Lanes, range_chunks};
use crate::parallel::{self, Cancel};
use crate::random::stream;

/// A split must gain this share of the regrets of the cluster that is given up for it.
const PRICE: f64 = 0.5;
const MOST_CUTS: usize = 24;
const UNCHANGED: u32 = u32::MAX;

/// Gives up at most `most` clusters, each for a split that gains enough.
/// Returns the number of splits.
pub fn relocate<P: Space>(
    partition: &mut Partition<P>,
    most: usize,
    seed: u64,
    cancel: &Cancel,
) -> Result<usize> {
    let (k, entries) = (partition.k(), &partition.entries);
    let mut places = vec![0; entries.len()];
    let starts = by_key(k, |at| entries[at].list[0] as usize, &mut places);
    let members = |cluster: usize| &places[starts[cluster]..starts[cluster + 1]];
    let n_empty = partition.counts.iter().filter(|&&count| count == 0).count();
    let cost = |cluster: usize| {
        members(cluster)
            .iter()
            .map(|&at| f64::from(entries[at as usize].cost))
            .sum()
    };
    let costs = parallel::map(range_chunks(0..k, k.div_ceil(64)), |some| {
        some.map(cost).collect::<Vec<f64>>()
    })
    .concat();
    // A cluster may offer twice its share of the splits that are wanted.
    let cuts_a_cost = 2.0 * (n_empty + most) as f64 / costs.iter().sum::<f64>();
    let surveys = parallel::try_map(range_chunks(0..k, k.div_ceil(128)), cancel, |clusters| {
        let mut direction = vec![Lanes::default(); partition.space.n_lanes()];
        let survey = |cluster: usize| {
            let own = || members(cluster).iter().map(|&at| &entries[at as usize]);
            let rng = &mut stream(seed, &[cluster as u64]);
            let cuts = ((cuts_a_cost * costs[cluster]) as usize).clamp(1, MOST_CUTS);
            let splits = splits(
                partition,
                cluster,
                members(cluster),
                cuts,
                &mut direction,
                rng,
            );
            let loss = own().map(|entry| f64::from(entry.regret.max(0.0))).sum();
            Survey {
                splits,
                loss,
                heir: commonest(own().map(|entry| entry.list[1])),
            }
        };
        Ok(clusters.map(survey).collect::<Vec<_>>())
    })?;
    let surveys: Vec<Survey> = surveys.into_iter().flatten().collect();
    let pairs = pair_up(&surveys, &partition.counts, most);

    let (mut is_lost, mut twins) = (vec![false; k], vec![UNCHANGED; k]);
    for &(lost, parent, _) in &pairs {
        (is_lost[lost], twins[parent]) = (true, lost as u32);
    }
    let mut changes = Vec::new();
    for &(lost, parent, cut) in &pairs {
        for &at in members(lost) {
            let entry = &mut partition.entries[at as usize];
            let heir = entry
                .list
                .iter()
                .find(|&&cluster| !is_lost[cluster as usize]);
            entry.join(*heir.unwrap_or(&(parent as u32)), &mut changes);
        }
        for &leaver in &surveys[parent].splits[cut].leavers {
            partition.entries[leaver as usize].join(lost as u32, &mut changes);
        }
    }
    // Whoever was near a cluster that has split may be near its twin.
    parallel::map(partition.entries.chunks_mut(4096), |entries| {
        for entry in entries {
            let (old, mut next) = (entry.list, 1);
            for cluster in old
                .into_iter()
                .filter(|&cluster| !is_lost[cluster as usize])
            {
                for each in [cluster, twins[cluster as usize]] {
                    if each != UNCHANGED && next < LISTED && !entry.list[..next].contains(&each) {
                        entry.list[next] = each;
                        next += 1;
                    }
                }
            }
            entry.list[next..].fill(old[0]);
        }
    });
    partition.work += 2 * partition.entries.len() * partition.space.costs().0;
    partition.apply(changes);
    Ok(pairs.len())
}

struct Survey {
    splits: Vec<Split>,
    /// More than losing the cluster would cost, since its rows would draw their new means to them.
    loss: f64,
    /// Where many of those rows would go.
    heir: u32,
}

/// The clusters to give up, each with the one to split and the number of its cut.
fn pair_up(surveys: &[Survey], counts: &[u32], most: usize) -> Vec<(usize, usize, usize)> {
    let loss = |at: usize| {
        if counts[at] == 0 {
            -1.0
        } else {
            surveys[at].loss
        }
    };
    let mut losers: Vec<usize> = (0..surveys.len()).collect();
    losers.sort_by(|&a, &b| loss(a).total_cmp(&loss(b)));
    let mut cuts = Vec::new();
    for (parent, survey) in surveys.iter().enumerate() {
        cuts.extend(
            survey
                .splits
                .iter()
                .enumerate()
                .map(|(cut, split)| (split.gain, parent, cut)),
        );
    }
    cuts.sort_by(|a, b| b.0.total_cmp(&a.0));
    // An heir takes in rows, so it is neither given up nor split.
    let [mut is_taken, mut is_parent] = [(); 2].map(|()| vec![false; surveys.len()]);
    let (mut losers, mut pairs, mut n_lost) = (losers.into_iter(), Vec::new(), 0);
    for (gain, parent, cut) in cuts {
        if is_taken[parent] {
            continue;
        }
        is_parent[parent] = true;
        let Some(lost) = losers.find(|&at| !is_taken[at] && !is_parent[at]) else {
            break;
        };
        n_lost += usize::from(counts[lost] > 0);
        if gain <= PRICE * surveys[lost].loss || n_lost > most {
            break;
        }
        is_taken[lost] = true;
        if counts[lost] > 0 {
            is_taken[surveys[lost].heir as usize] = true;
        }
        pairs.push((lost, parent, cut));
    }
    pairs
}

/// The majority, if there is one (Boyer and Moore).
fn commonest(values: impl Iterator<Item = u32>) -> u32 {
    let vote = |(leader, lead): (u32, i32), value| match lead {
        0 => (value, 1),
        _ => (leader, lead + if value == leader { 1 } else { -1 }),
    };
    values.fold((0, 0), vote).0
}
