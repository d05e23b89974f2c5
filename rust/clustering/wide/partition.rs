//! Rows in clusters, and the rounds in which they move by Hartigan's rule.

use fearless_simd::prelude::*;

use super::criterion::{Criterion, EMPTY, Row, Shape, Stay};
use super::sorting::sort_into;
use super::space::{Change, LISTED, Space};
use crate::error::Result;
use crate::kernels::Lanes;
use crate::kernels::quantized::LANES;
use crate::kernels::tile::lanes_in_mask;
use crate::parallel::{self, Cancel};
use crate::random::mix;
use crate::with_simd;

/// The means follow after each of so many batches of a round. Rows that all moved at once would
/// pass each other.
pub const BATCHES: usize = 4;
/// Rows in one task, which stay in the second cache during a product with all sums.
const CHUNK: usize = 64;
const NOWHERE: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub struct Entry {
    pub row: u32,
    pub weight: f32,
    /// Its own cluster, and then the best others. The spare places repeat its own.
    pub list: [u32; LISTED],
    /// What it would add to the inertia in the second of them, less its distance in the first.
    pub regret: f32,
    /// What it added to the inertia when it was last measured.
    pub cost: f32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    Listed,
    All,
}

pub struct Partition<P: Space> {
    pub space: P,
    pub criterion: Criterion,
    /// In batches, and by cluster within each, as of the last [`Self::sort`].
    pub entries: Vec<Entry>,
    spare: Vec<Entry>,
    pub sums: P::Sums,
    pub weights: Vec<f64>,
    pub counts: Vec<u32>,
    /// The squared lengths of the sums.
    pub squares: Vec<f64>,
    /// The weighted squared lengths of all rows.
    pub magnitude: f64,
    /// Roughly the processor cycles so far.
    pub work: usize,
}

/// The clusters' shapes, sixteen to a panel.
struct Shapes {
    criterion: Criterion,
    panels: Vec<[Lanes<f32>; 3]>,
}

impl Shapes {
    fn new(criterion: Criterion, shapes: impl ExactSizeIterator<Item = Shape>) -> Self {
        let mut panels = vec![EMPTY.map(Lanes::filled); shapes.len().div_ceil(LANES)];
        for (cluster, shape) in shapes.enumerate() {
            for (lanes, value) in panels[cluster / LANES].iter_mut().zip(shape) {
                lanes[cluster % LANES] = value;
            }
        }
        Self { criterion, panels }
    }

    #[inline(always)]
    fn of(&self, cluster: usize) -> Shape {
        let ([first, second, third], lane) = (&self.panels[cluster / LANES], cluster % LANES);
        [first[lane], second[lane], third[lane]]
    }
}

impl<P: Space> Partition<P> {
    /// Rows of no weight take no part. The others are in no cluster yet.
    pub fn new(space: P, criterion: Criterion, weights: impl Iterator<Item = f32>) -> Self {
        let entry = |(row, weight)| Entry {
            row,
            weight,
            list: [NOWHERE; LISTED],
            regret: 0.0,
            cost: 0.0,
        };
        let mut entries: Vec<_> = (0..)
            .zip(weights)
            .map(entry)
            .filter(|each| each.weight > 0.0)
            .collect();
        let magnitude = entries
            .iter()
            .map(|each| f64::from(each.weight) * f64::from(space.squares()[each.row as usize]))
            .sum();
        entries.shrink_to_fit();
        Self {
            sums: space.resize(None, 0),
            space,
            criterion,
            entries,
            spare: Vec::new(),
            weights: Vec::new(),
            counts: Vec::new(),
            squares: Vec::new(),
            magnitude,
            work: 0,
        }
    }

    pub fn k(&self) -> usize {
        self.weights.len()
    }

    pub fn inertia(&self) -> f64 {
        let used = (0..self.k()).filter(|&cluster| self.counts[cluster] > 0);
        let explained: f64 = used
            .map(|cluster| {
                self.criterion
                    .explained(self.weights[cluster], self.squares[cluster])
            })
            .sum();
        (self.magnitude - explained).max(0.0)
    }

    /// Adds empty clusters up to `k`.
    pub fn resize(&mut self, k: usize) {
        let sums = std::mem::replace(&mut self.sums, self.space.resize(None, 0));
        self.sums = self.space.resize(Some(sums), k);
        self.weights.resize(k, 0.0);
        self.counts.resize(k, 0);
        self.squares.resize(k, 0.0);
    }

    /// Gives each row to the nearest of `k` centres, which `place` puts into empty sums.
    pub fn settle(
        &mut self,
        k: usize,
        place: impl FnOnce(&P, &mut P::Sums, &mut [f64]),
        cancel: &Cancel,
    ) -> Result<()> {
        let (mut sums, mut squares) = (self.space.resize(None, k), vec![0.0; k]);
        place(&self.space, &mut sums, &mut squares);
        // So heavy a mean does not move.
        let shapes = Shapes::new(
            Criterion::Euclidean,
            squares.iter().map(|&square| [1e15, -2.0, square as f32]),
        );
        let (space, packed) = (&self.space, self.space.pack(&sums));
        let changes = parallel::try_map(self.entries.chunks_mut(CHUNK), cancel, |entries| {
            Ok(with_simd!(simd => move_among_all(simd, space, (&sums, &packed), &shapes, entries)))
        })?;
        drop(sums);
        self.resize(k);
        self.work += self.cost(Among::All);
        self.apply(changes.concat());
        Ok(())
    }

    /// Roughly the processor cycles of a round.
    pub fn cost(&self, among: Among) -> usize {
        let (listed, panel) = self.space.costs();
        self.entries.len()
            * if among == Among::All {
                listed + panel * self.k().div_ceil(LANES)
            } else {
                listed
            }
    }

    /// Moves each row of one batch to its best cluster.
    pub fn move_batch(&mut self, batch: usize, among: Among, cancel: &Cancel) -> Result<()> {
        let (n, shapes) = (self.entries.len(), self.shapes());
        let (space, sums) = (&self.space, &self.sums);
        let entries = &mut self.entries[batch * n / BATCHES..(batch + 1) * n / BATCHES];
        let changes = if among == Among::All {
            let packed = space.pack(sums);
            parallel::try_map(entries.chunks_mut(CHUNK), cancel, |entries| {
                Ok(
                    with_simd!(simd => move_among_all(simd, space, (sums, &packed), &shapes, entries)),
                )
            })
        } else {
            parallel::try_map(
                entries.chunks_mut(CHUNK.max(n / BATCHES / 128)),
                cancel,
                |entries| {
                    Ok(with_simd!(simd => move_among_listed(simd, space, sums, &shapes, entries)))
                },
            )
        }?;
        self.work += self.cost(among) / BATCHES;
        self.apply(changes.concat());
        Ok(())
    }

    fn shapes(&self) -> Shapes {
        let shape = |cluster| match self.counts[cluster] {
            0 => EMPTY,
            _ => self
                .criterion
                .shape(self.weights[cluster], self.squares[cluster]),
        };
        Shapes::new(self.criterion, (0..self.k()).map(shape))
    }

    /// Brings the sums up to date with entries that have changed their first cluster.
    pub fn apply(&mut self, unsorted: Vec<Change>) {
        let mut changes = unsorted.clone();
        sort_into(
            &unsorted,
            self.k(),
            |change| change.cluster as usize,
            &mut changes,
        );
        for change in &changes {
            let cluster = change.cluster as usize;
            self.weights[cluster] += f64::from(change.weight);
            self.counts[cluster] =
                self.counts[cluster].wrapping_add_signed(if change.weight > 0.0 { 1 } else { -1 });
        }
        self.work += changes.len() * self.space.costs().0 / 2;
        self.space
            .apply(&mut self.sums, &changes, &mut self.squares);
    }

    /// Deals the entries into new batches, and orders each so that neighbours share their sums.
    pub fn sort(&mut self, seed: u64) {
        let k = self.k();
        let batch = |entry: &Entry| mix(seed ^ u64::from(entry.row)) as usize % BATCHES;
        if self.spare.is_empty() {
            self.spare.clone_from(&self.entries);
        }
        let key = |entry: &Entry| batch(entry) * k + entry.list[0] as usize;
        sort_into(&self.entries, BATCHES * k, key, &mut self.spare);
        std::mem::swap(&mut self.entries, &mut self.spare);
    }
}

impl Entry {
    /// Makes `cluster` its own, and notes that in `changes`.
    pub fn join(&mut self, cluster: u32, changes: &mut Vec<Change>) {
        let (row, weight, own) = (self.row, self.weight, self.list[0]);
        if cluster != own {
            changes.push(Change {
                cluster,
                row,
                weight,
            });
            changes.extend((own != NOWHERE).then_some(Change {
                cluster: own,
                row,
                weight: -weight,
            }));
            let place = self.list.iter().position(|&each| each == cluster);
            self.list[..=place.unwrap_or(LISTED - 1)].rotate_right(1);
            self.list[0] = cluster;
        }
    }

    #[inline(always)]
    fn in_space(&self, space: &impl Space) -> Row {
        Row {
            weight: self.weight,
            square: space.squares()[self.row as usize],
        }
    }

    /// Takes the best of the other clusters if that gains. `others` are sorted by their `costs`.
    #[inline(always)]
    fn choose(
        &mut self,
        Stay { distance, saved }: Stay,
        others: &Shortlist,
        changes: &mut Vec<Change>,
    ) {
        let home = if self.list[0] == NOWHERE {
            others.clusters[0]
        } else {
            self.list[0]
        };
        for (to, &cluster) in self.list[1..].iter_mut().zip(&others.clusters) {
            *to = if cluster == NOWHERE { home } else { cluster };
        }
        self.cost = self.weight * distance.min(others.costs[0]).max(0.0);
        self.regret = self.weight * (others.costs[0] - distance);
        if self.list[0] == NOWHERE {
            self.join(if home == NOWHERE { 0 } else { home }, changes);
            let own = self.list[0];
            self.list
                .iter_mut()
                .filter(|each| **each == NOWHERE)
                .for_each(|each| *each = own);
        } else if others.costs[0] < saved * (1.0 - 1e-5) && saved > 0.0 {
            self.join(others.clusters[0], changes);
            self.regret = 0.0;
        }
    }
}

/// The cheapest clusters to join so far, cheapest first.
#[derive(Clone, Copy)]
struct Shortlist {
    costs: [f32; LISTED - 1],
    clusters: [u32; LISTED - 1],
}

impl Shortlist {
    const EMPTY: Self = Self {
        costs: [f32::INFINITY; LISTED - 1],
        clusters: [NOWHERE; LISTED - 1],
    };

    /// Without branches, which would be mispredicted.
    #[inline(always)]
    fn insert(&mut self, mut cost: f32, mut cluster: u32) {
        for (own_cost, own) in self.costs.iter_mut().zip(&mut self.clusters) {
            let is_lower = cost < *own_cost;
            let kept = std::hint::select_unpredictable(is_lower, (cluster, *own), (*own, cluster));
            ((*own, cluster), (*own_cost, cost)) =
                (kept, (cost.min(*own_cost), cost.max(*own_cost)));
        }
    }
}

#[inline(always)]
fn move_among_listed<S: Simd, P: Space>(
    simd: S,
    space: &P,
    sums: &P::Sums,
    shapes: &Shapes,
    entries: &mut [Entry],
) -> Vec<Change> {
    let mut changes = Vec::new();
    for at in 0..entries.len() {
        space.prefetch(entries[(at + 2).min(entries.len() - 1)].row);
        let (entry, mut own, mut others) = (&mut entries[at], Stay::default(), Shortlist::EMPTY);
        let (row, products) = (
            entry.in_space(space),
            space.listed(simd, sums, entry.row, &entry.list),
        );
        for (&cluster, product) in entry.list.iter().zip(products) {
            let shape = shapes.of(cluster as usize);
            if cluster == entry.list[0] {
                own = shapes.criterion.stay(shape, row, product);
            } else {
                others.insert(shapes.criterion.joining(shape, row, product), cluster);
            }
        }
        entry.choose(own, &others, &mut changes);
    }
    changes
}

#[inline(always)]
fn move_among_all<S: Simd, P: Space>(
    simd: S,
    space: &P,
    (sums, packed): (&P::Sums, &P::Packed),
    shapes: &Shapes,
    entries: &mut [Entry],
) -> Vec<Change> {
    let rows: Vec<u32> = entries.iter().map(|entry| entry.row).collect();
    let sizes: Vec<Row> = entries.iter().map(|entry| entry.in_space(space)).collect();
    let (criterion, mut found) = (
        shapes.criterion,
        [(Stay::default(), Shortlist::EMPTY); CHUNK],
    );
    space.with_all(
        simd,
        sums,
        packed,
        &rows,
        #[inline(always)]
        |at, panel, products| {
            let ([first, second, third], (own, others)) = (&shapes.panels[panel], &mut found[at]);
            let (home, row) = (entries[at].list[0] as usize, sizes[at]);
            let sixteen = [first.load(simd), second.load(simd), third.load(simd)];
            // Most panels have nothing for the list.
            let mut cheaper =
                criterion.are_cheaper(sixteen, row, products, others.costs[LISTED - 2]);
            if home / LANES == panel {
                *own = criterion.stay(shapes.of(home), row, products[home % LANES]);
                cheaper &= !(1 << (home % LANES));
            }
            for lane in lanes_in_mask(cheaper) {
                let cost = criterion.joining(
                    [first[lane], second[lane], third[lane]],
                    row,
                    products[lane],
                );
                others.insert(cost, (panel * LANES + lane) as u32);
            }
        },
    );
    let mut changes = Vec::new();
    for (entry, (own, others)) in entries.iter_mut().zip(&found) {
        entry.choose(*own, others, &mut changes);
    }
    changes
}
