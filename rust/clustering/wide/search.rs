//! The [`KMeansSearch`] for many columns. It has one solution, which each better child replaces.

use std::collections::HashMap;

use rand::RngExt;

use super::criterion::Criterion;
use super::partition::{N_BATCHES, Partition, Scan};
use super::relocation::relocate_centres;
use super::space::{Space, SumUpdate};
use crate::clustering::search::{KMeansSearch, SearchEffort, SearchSettings, StopConditions};
use crate::error::Result;
use crate::kernels::{Lanes, Weights, check_weights, range_chunks, weight_of};
use crate::parallel::{self, Cancel};
use crate::random::{Rng, stream};
use crate::{ensure, with_simd};

// These constants were tuned on the token embeddings of T5, BERT and E5. None is from a paper.
/// The first solution starts with k / SEED_DIVISOR random rows as centres. Splits add the others.
const SEED_DIVISOR: usize = 4;
/// Each level of splits multiplies the number of clusters by this factor, until there are k.
const GROWTH_PER_LEVEL: f64 = 1.6;
const PASSES_PER_LEVEL: usize = 2;
const PASSES_PER_CHILD: usize = 3;
/// A full scan is due when the work since the last one reaches this fraction of its cost.
const FULL_SCAN_INTERVAL: f64 = 0.7;
const INITIAL_RELOCATION_FRACTION: f64 = 0.15;

struct WideSearch<P: Space> {
    partition: Partition<P>,
    /// The number of columns in the input.
    d: usize,
    /// The largest row weight. The weights in the partition are divided by it.
    max_weight: f64,
    rng: Rng,
    children: usize,
    /// The value of `partition.work` when the number of centres last changed.
    work_at_last_extend: usize,
    work_at_last_full_scan: usize,
    /// The fraction of the centres that the next child may relocate.
    relocation_fraction: f64,
}

/// Creates the search and its first solution. That starts from `settings.init`, or else from a few
/// random rows, and clusters are then split until there are k.
pub fn start<P: Space>(
    space: P,
    criterion: Criterion,
    weights: Weights,
    settings: &SearchSettings,
    stop: StopConditions,
) -> Result<Box<dyn KMeansSearch>> {
    let (n, d) = (space.squared_norms().len(), settings.factor.len());
    check_weights(weights, n)?;
    let weights = (0..n).map(|row| weight_of(weights, row));
    let max_weight = weights.clone().fold(0.0, f64::max);
    ensure!(
        max_weight > 0.0 && settings.k > 0,
        "The search needs at least one cluster and at least one row with a positive weight."
    );
    let max_rows = u32::MAX as usize;
    ensure!(n < max_rows, "Expected under {max_rows} rows, but got {n}.");
    let mut weights: Vec<f32> = weights.map(|weight| (weight / max_weight) as f32).collect();
    merge_duplicates(&space, &mut weights, stop.cancel)?;
    let mut partition = Partition::new(space, criterion, weights.into_iter());
    let k = settings.k.min(partition.points.len());
    let mut rng = stream(settings.seed, &[]);
    if let Some(init) = settings.init {
        let init_fits = init.n_columns() == d;
        ensure!(init_fits, "init must have {d} columns, like the data.");
        let write_centres = |space: &P, sums: &mut P::Sums, squared_norms: &mut [f64]| {
            for (cluster, centre) in init.rows().enumerate().take(k) {
                squared_norms[cluster] = space.set_sum(sums, cluster, centre);
            }
        };
        partition.assign_to_nearest(k.min(init.n_rows()), write_centres, stop.cancel)?;
    } else {
        assign_to_random_centres(&mut partition, k.div_ceil(SEED_DIVISOR), &mut rng, stop)?;
    }
    let mut search = WideSearch {
        partition,
        d,
        max_weight,
        rng,
        children: 0,
        work_at_last_extend: 0,
        work_at_last_full_scan: 0,
        relocation_fraction: INITIAL_RELOCATION_FRACTION,
    };
    search.local_search(PASSES_PER_LEVEL, stop)?;
    search.extend(k, stop)?;
    Ok(Box::new(search))
}

/// Moves the weight of each duplicate row to the first row that equals it. Hartigan's method moves
/// one row at a time, and a row rarely gains by leaving a cluster in which its copies remain.
///
/// Rows are compared by a fingerprint: their squared norm and two random projections. A collision
/// does little harm, because the final labels and inertia are computed in a separate pass.
fn merge_duplicates(space: &impl Space, weights: &mut [f32], cancel: &Cancel) -> Result<()> {
    let rng = &mut stream(0, &[]);
    let directions = [(); 2].map(|()| {
        let mut direction = vec![Lanes::<f32>::default(); space.direction_len()];
        for value in direction.iter_mut().flat_map(|lanes| lanes.iter_mut()) {
            *value = rng.random::<f32>() - 0.5;
        }
        direction
    });
    let fingerprints = parallel::try_map(range_chunks(0..weights.len(), 1024), cancel, |rows| {
        let mut fingerprints = Vec::with_capacity(rows.len());
        with_simd!(simd => for row in rows {
            let first = space.dot_direction(simd, row as u32, &directions[0]);
            let second = space.dot_direction(simd, row as u32, &directions[1]);
            fingerprints.push([space.squared_norms()[row], first, second].map(f32::to_bits));
        });
        Ok(fingerprints)
    })?;
    let mut first_rows = HashMap::with_capacity(weights.len());
    for (row, fingerprint) in fingerprints.into_iter().flatten().enumerate() {
        let weight = std::mem::take(&mut weights[row]);
        weights[*first_rows.entry(fingerprint).or_insert(row)] += weight;
    }
    Ok(())
}

/// Draws `k` different points as centres, and assigns every point to the nearest of them.
fn assign_to_random_centres<P: Space>(
    partition: &mut Partition<P>,
    k: usize,
    rng: &mut Rng,
    stop: StopConditions,
) -> Result<()> {
    let indices = rand::seq::index::sample(rng, partition.points.len(), k);
    let as_centre = |(cluster, index): (u32, usize)| SumUpdate {
        cluster,
        row: partition.points[index].row,
        weight: 1.0,
    };
    let centres: Vec<SumUpdate> = (0..).zip(indices).map(as_centre).collect();
    let write_centres = |space: &P, sums: &mut P::Sums, squared_norms: &mut [f64]| {
        space.update_sums(sums, &centres, squared_norms);
    };
    partition.assign_to_nearest(k, write_centres, stop.cancel)
}

impl<P: Space> WideSearch<P> {
    /// Runs up to `max_passes` passes of Hartigan moves. Stops early if the inertia is unchanged.
    fn local_search(&mut self, max_passes: usize, stop: StopConditions) -> Result<()> {
        let partition = &mut self.partition;
        partition.shuffle_batches(self.rng.random());
        for _ in 0..max_passes {
            let old_inertia = partition.inertia();
            let full_work = partition.work_per_pass(Scan::Full);
            let work_since_full_scan = partition.work - self.work_at_last_full_scan;
            let is_due = work_since_full_scan as f64 >= FULL_SCAN_INTERVAL * full_work as f64;
            // Always compare with all centres if that costs at most 1.5 times a scan of candidates.
            let is_cheap = 2 * full_work <= 3 * partition.work_per_pass(Scan::Candidates);
            let scan = if is_due || is_cheap {
                Scan::Full
            } else {
                Scan::Candidates
            };
            for batch in 0..N_BATCHES {
                if !stop.is_past_deadline() {
                    partition.move_batch(batch, scan, stop.cancel)?;
                }
            }
            if scan == Scan::Full {
                self.work_at_last_full_scan = partition.work;
            }
            if partition.inertia() == old_inertia {
                break;
            }
        }
        Ok(())
    }

    /// Returns the cluster of each row. Merged duplicates and rows of zero weight get 0.
    fn labels(&self) -> Vec<u32> {
        let mut labels = vec![0; self.partition.space.squared_norms().len()];
        for point in &self.partition.points {
            labels[point.row as usize] = point.cluster();
        }
        labels
    }
}

impl<P: Space> KMeansSearch for WideSearch<P> {
    /// Creates one child by relocation and local search, and undoes it if it is worse. `_work` is
    /// ignored, so that a longer search begins with the same children as a shorter one.
    fn breed(&mut self, _work: usize, stop: StopConditions) -> Result<()> {
        let (parent_labels, parent_inertia) = (self.labels(), self.partition.inertia());
        let k = self.partition.k() as f64;
        let max_removed = (self.relocation_fraction * k).ceil() as usize;
        let seed = self.rng.random();
        let n_splits = relocate_centres(&mut self.partition, max_removed, seed, stop.cancel)?;
        self.local_search(PASSES_PER_CHILD, stop)?;
        if self.partition.inertia() > parent_inertia {
            let mut updates = Vec::new();
            for point in &mut self.partition.points {
                point.move_to(parent_labels[point.row as usize], &mut updates);
            }
            self.partition.apply_updates(updates);
            // The next child may relocate half as many centres, but at least one.
            self.relocation_fraction = 0.5 * n_splits as f64 / k + 1e-9;
            self.local_search(/* max_passes */ 1, stop)?;
        }
        self.children += 1;
        Ok(())
    }

    /// Does nothing, because this search always has exactly one member.
    fn renew(&mut self, _keep: usize, _size: usize, _stop: StopConditions) -> Result<()> {
        Ok(())
    }

    /// Grows the partition to `k` clusters in stages, each of which bisects existing clusters.
    fn extend(&mut self, k: usize, stop: StopConditions) -> Result<()> {
        while self.partition.nonempty_clusters().count() < k {
            let next_k = (self.partition.k() as f64 * GROWTH_PER_LEVEL).ceil() as usize;
            self.partition.grow(next_k.min(k).max(self.partition.k()));
            let max_removed = 0; // The splits may only fill empty clusters.
            let seed = self.rng.random();
            let n_splits = relocate_centres(&mut self.partition, max_removed, seed, stop.cancel)?;
            self.local_search(PASSES_PER_LEVEL, stop)?;
            if n_splits == 0 {
                break; // No cluster can be split, for example because its rows are all equal.
            }
        }
        self.partition.grow(k.max(self.partition.k()));
        self.children = 0;
        self.work_at_last_extend = self.partition.work;
        Ok(())
    }

    fn polish(&mut self, stop: StopConditions) -> Result<()> {
        self.local_search(/* max_passes */ 1, stop)
    }

    fn best_inertia(&self) -> f64 {
        self.partition.inertia() * self.max_weight
    }

    /// Returns the means of the non-empty clusters only, so there may be fewer than k.
    fn best_centres(&self) -> Vec<f64> {
        let (space, sums) = (&self.partition.space, &self.partition.sums);
        let clusters: Vec<usize> = self.partition.nonempty_clusters().collect();
        let mut centres = vec![0.0; clusters.len() * self.d];
        let tasks = clusters.chunks(16).zip(centres.chunks_mut(16 * self.d));
        parallel::map(tasks, |(clusters, centres)| {
            for (&cluster, centre) in clusters.iter().zip(centres.chunks_mut(self.d)) {
                space.write_mean(sums, cluster, self.partition.weights[cluster], centre);
            }
        });
        centres
    }

    fn effort(&self) -> SearchEffort {
        SearchEffort {
            children: self.children,
            work: self.partition.work - self.work_at_last_extend, // CPU cycles since k last grew.
        }
    }

    /// A squared distance is ‖x‖² - 2 x·c + ‖c‖², which is inaccurate if it is far below ‖x‖².
    fn needs_more_precision(&self) -> bool {
        self.partition.inertia() <= 1e-2 * self.partition.total_sum_of_squares
    }

    fn n_points(&self) -> usize {
        self.partition.points.len()
    }
}
