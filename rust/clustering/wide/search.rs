//! One solution, which its better children replace, as a [`KMeansSearch`].

use rand::RngExt;

use super::criterion::Criterion;
use super::duplicates;
use super::partition::{Among, BATCHES, Partition};
use super::relocation::relocate;
use super::space::{Change, Space};
use crate::clustering::search::{KMeansSearch, SearchEffort, SearchSettings, StopConditions};
use crate::ensure;
use crate::error::Result;
use crate::kernels::{Weights, check_weights, weight_of};
use crate::parallel;
use crate::random::{Rng, stream};

// No figure is from a paper. They were set on the token embeddings of T5, BERT and E5.
/// A start draws one in so many of its centres at random, and gets the others by splits.
const DRAWN: usize = 4;
/// Each level of a start has this many times the clusters of the one before.
const GROWTH: f64 = 1.6;
const ROUNDS_A_LEVEL: usize = 2;
const ROUNDS_A_CHILD: usize = 3;
/// The lists are renewed once the rounds since the last time have cost this share of doing so.
const RENEWAL: f64 = 0.7;
const FIRST_BOLDNESS: f64 = 0.15;

struct WideSearch<P: Space> {
    partition: Partition<P>,
    /// The user's columns.
    d: usize,
    weight_unit: f64,
    rng: Rng,
    children: usize,
    /// The partition's work when the number of centres last changed, and when the lists were renewed.
    work_before: usize,
    renewed_at: usize,
    /// The share of the clusters that the next child may give up.
    boldness: f64,
}

/// Builds the first solution, from `init` or in levels.
pub fn start<P: Space>(
    space: P,
    criterion: Criterion,
    weights: Weights,
    settings: &SearchSettings,
    limits: StopConditions,
) -> Result<Box<dyn KMeansSearch>> {
    let (n, d) = (space.squares().len(), settings.factor.len());
    check_weights(weights, n)?;
    let weight_unit = (0..n)
        .map(|row| weight_of(weights, row))
        .fold(0.0, f64::max);
    ensure!(
        weight_unit > 0.0 && settings.k > 0,
        "a search needs centres, and rows with weight"
    );
    ensure!(n < u32::MAX as usize, "a search takes fewer than 2^32 rows");
    let mut weights: Vec<f32> = (0..n)
        .map(|row| (weight_of(weights, row) / weight_unit) as f32)
        .collect();
    duplicates::merge(&space, &mut weights, limits.cancel)?;
    let partition = Partition::new(space, criterion, weights.into_iter());
    let k = settings.k.min(partition.entries.len());
    let mut search = WideSearch {
        partition,
        d,
        weight_unit,
        rng: stream(settings.seed, &[]),
        children: 0,
        work_before: 0,
        renewed_at: 0,
        boldness: FIRST_BOLDNESS,
    };
    match settings.init {
        Some(init) => {
            ensure!(init.n_columns() == d, "init must have {d} columns");
            let place = |space: &P, sums: &mut P::Sums, squares: &mut [f64]| {
                for (cluster, (square, point)) in squares.iter_mut().zip(init.rows()).enumerate() {
                    *square = space.place(sums, cluster, point);
                }
            };
            search
                .partition
                .settle(k.min(init.n_rows()), place, limits.cancel)?;
        }
        None => search.seed(k.div_ceil(DRAWN), limits)?,
    }
    search.rounds(ROUNDS_A_LEVEL, limits)?;
    search.extend(k, limits)?;
    Ok(Box::new(search))
}

impl<P: Space> WideSearch<P> {
    /// Starts from `k` random rows.
    fn seed(&mut self, k: usize, limits: StopConditions) -> Result<()> {
        let entries = &self.partition.entries;
        let drawn = rand::seq::index::sample(&mut self.rng, entries.len(), k).into_iter();
        let change = |(cluster, at): (u32, usize)| Change {
            cluster,
            row: entries[at].row,
            weight: 1.0,
        };
        let seeds: Vec<Change> = (0..).zip(drawn).map(change).collect();
        self.partition.settle(
            k,
            |space, sums, squares| space.apply(sums, &seeds, squares),
            limits.cancel,
        )
    }

    /// Makes `count` rounds, or fewer if one gains nothing.
    fn rounds(&mut self, count: usize, limits: StopConditions) -> Result<()> {
        self.partition.sort(self.rng.random());
        for _ in 0..count {
            let partition = &mut self.partition;
            let (before, since) = (partition.inertia(), partition.work - self.renewed_at);
            // With few centres, a product with all of them costs no more than gathering a list's.
            let all = partition.cost(Among::All);
            let is_due = since as f64 >= RENEWAL * all as f64
                || 2 * all <= 3 * partition.cost(Among::Listed);
            let among = if is_due { Among::All } else { Among::Listed };
            for batch in 0..BATCHES {
                if !limits.is_past_deadline() {
                    partition.move_batch(batch, among, limits.cancel)?;
                }
            }
            self.renewed_at = if is_due {
                partition.work
            } else {
                self.renewed_at
            };
            if partition.inertia() == before {
                break;
            }
        }
        Ok(())
    }

    fn labels(&self) -> Vec<u32> {
        let mut labels = vec![0; self.partition.space.squares().len()];
        self.partition
            .entries
            .iter()
            .for_each(|entry| labels[entry.row as usize] = entry.list[0]);
        labels
    }

    /// Makes one child, and goes back if it is worse.
    fn try_child(&mut self, limits: StopConditions) -> Result<()> {
        let (labels, before) = (self.labels(), self.partition.inertia());
        let most = (self.boldness * self.partition.k() as f64).ceil() as usize;
        let splits = relocate(&mut self.partition, most, self.rng.random(), limits.cancel)?;
        self.rounds(ROUNDS_A_CHILD, limits)?;
        if self.partition.inertia() > before {
            let mut changes = Vec::new();
            for entry in &mut self.partition.entries {
                entry.join(labels[entry.row as usize], &mut changes);
            }
            self.partition.apply(changes);
            self.boldness = 0.5 * splits as f64 / self.partition.k() as f64 + 1e-9;
            self.rounds(1, limits)?;
        }
        self.children += 1;
        Ok(())
    }
}

impl<P: Space> KMeansSearch for WideSearch<P> {
    /// One child, whatever the `work`: so a longer search passes through a shorter one's result.
    fn breed(&mut self, _work: usize, limits: StopConditions) -> Result<()> {
        self.try_child(limits)
    }

    fn renew(&mut self, _keep: usize, _size: usize, _limits: StopConditions) -> Result<()> {
        Ok(())
    }

    fn extend(&mut self, k: usize, limits: StopConditions) -> Result<()> {
        let mut splits = 1;
        // Rows that are all equal cannot be split.
        while splits > 0
            && self
                .partition
                .counts
                .iter()
                .filter(|&&count| count > 0)
                .count()
                < k
        {
            let level = (self.partition.k() as f64 * GROWTH).ceil() as usize;
            self.partition.resize(level.min(k).max(self.partition.k()));
            splits = relocate(&mut self.partition, 0, self.rng.random(), limits.cancel)?;
            self.rounds(ROUNDS_A_LEVEL, limits)?;
        }
        self.partition.resize(k.max(self.partition.k()));
        (self.children, self.work_before) = (0, self.partition.work);
        Ok(())
    }

    fn polish(&mut self, limits: StopConditions) -> Result<()> {
        self.rounds(1, limits)
    }

    fn best_inertia(&self) -> f64 {
        self.partition.inertia() * self.weight_unit
    }

    /// Those of the clusters that have rows.
    fn best_centres(&self) -> Vec<f64> {
        let Partition {
            space,
            sums,
            weights,
            counts,
            ..
        } = &self.partition;
        let used: Vec<usize> = (0..counts.len())
            .filter(|&cluster| counts[cluster] > 0)
            .collect();
        let mut centres = vec![0.0; used.len() * self.d];
        parallel::map(
            used.chunks(16).zip(centres.chunks_mut(16 * self.d)),
            |(used, centres)| {
                for (&cluster, centre) in used.iter().zip(centres.chunks_mut(self.d)) {
                    space.mean(sums, cluster, weights[cluster], centre);
                }
            },
        );
        centres
    }

    fn effort(&self) -> SearchEffort {
        SearchEffort {
            children: self.children,
            work: self.partition.work - self.work_before,
        }
    }

    /// Products cancel, so distances far below the rows' lengths are lost in their rounding.
    fn needs_more_precision(&self) -> bool {
        self.partition.inertia() <= 1e-2 * self.partition.magnitude
    }

    fn n_points(&self) -> usize {
        self.partition.entries.len()
    }
}
