//! The nearest and the second centre of each point in a group, in one of two ways.

use fearless_simd::prelude::*;

use super::filter::{BoxFilter, ChildBoxes};
use crate::clustering::memetic::index::Points;
use crate::clustering::memetic::state::{Centres, Group};
use crate::kernels::tile::{self, equal_index_mask, lanes_in_mask, select_by_mask, splat};
use crate::kernels::{Float, Lanes};
use crate::with_simd;

/// A point that has moved from one cluster to another, or is close to doing so.
#[derive(Clone, Copy)]
pub struct Move {
    pub point: u32,
    pub from: u32,
    pub to: u32,
}

#[derive(Default)]
pub struct PassOutput {
    pub moves: Vec<Move>,
    pub border: Vec<Move>,
    /// Roughly the processor cycles spent: a measure of effort that a seed fixes.
    pub work: usize,
    /// The tiles that boxes have let through, and their candidates.
    pub tiles: usize,
    pub candidates: usize,
}

/// What one thread writes to during a pass.
#[derive(Default)]
pub struct Scratch<T: Float> {
    pub output: PassOutput,
    pub filter: BoxFilter<T>,
    shortlist: Vec<u32>,
}

/// What all threads read during a pass.
#[derive(Clone, Copy)]
pub struct Pass<'a, T: Float> {
    pub points: &'a Points<T>,
    pub centres: Centres<'a, T>,
    /// See [`ChildBoxes::slack`].
    pub slack: T,
    /// A point is on the border when its second centre's join cost is under this many times its own.
    pub border_ratio: T,
}

/// For each point of a tile, the nearest centre so far, and the other one that is cheapest to join.
/// A join cost is a squared distance times the centre's discount, as in Hartigan's method.
struct NearestTwo<S: Simd, T: Float> {
    distance: T::Vector<S>,
    join_cost: T::Vector<S>,
    label: T::Vector<S>,
    second_cost: T::Vector<S>,
    second: T::Vector<S>,
}

impl<S: Simd, T: Float> NearestTwo<S, T> {
    #[inline(always)]
    fn new(simd: S, labels: &Lanes<T>) -> Self {
        let (far, label) = (splat(simd, T::INFINITY), labels.load(simd));
        Self {
            distance: far,
            join_cost: far,
            label,
            second_cost: far,
            second: label,
        }
    }

    #[inline(always)]
    fn measure(
        &mut self,
        simd: S,
        pass: Pass<T>,
        tile: usize,
        candidates: &[u32],
        work: &mut usize,
    ) {
        let (d, tile) = (pass.points.d, pass.points.tile(tile));
        *work += candidates.len() * (d + 4);
        for four in candidates.as_chunks::<4>().0 {
            let found =
                tile::squared_distances::<S, T, 1, 4>(simd, d, tile, pass.centres.rows(four));
            for (&centre, [distance]) in four.iter().zip(found) {
                let join_cost = distance * pass.centres.states[centre as usize].discount;
                self.insert(distance, join_cost, splat(simd, T::from_index(centre)));
            }
        }
    }

    #[inline(always)]
    fn insert(&mut self, distance: T::Vector<S>, join_cost: T::Vector<S>, centre: T::Vector<S>) {
        let wins = distance.simd_lt(self.distance);
        self.insert_second(
            wins.select(self.join_cost, join_cost),
            wins.select(self.label, centre),
        );
        self.label = wins.select(centre, self.label);
        self.join_cost = wins.select(join_cost, self.join_cost);
        self.distance = distance.min(self.distance);
    }

    #[inline(always)]
    fn insert_second(&mut self, join_cost: T::Vector<S>, centre: T::Vector<S>) {
        self.second = join_cost
            .simd_lt(self.second_cost)
            .select(centre, self.second);
        self.second_cost = join_cost.min(self.second_cost);
    }

    /// Stores the nearest centres, and lists the points that have moved or lie on a border.
    #[inline(always)]
    fn store(
        &self,
        simd: S,
        pass: Pass<T>,
        tile: usize,
        group: &mut Group<T>,
        output: &mut PassOutput,
    ) {
        let before = group.labels[tile % T::LANES];
        let weights = pass.points.weights[tile].load(simd);
        group.record::<S>(tile % T::LANES, self.label, self.distance, weights);
        output.work += 80;
        let real = weights.simd_gt(T::ZERO).to_bitmask();
        let step = |lane: usize, from: T, to: T| Move {
            point: (tile * T::LANES + lane) as u32,
            from: from.to_index(),
            to: to.to_index(),
        };
        for lane in lanes_in_mask(real & !equal_index_mask::<S, T>(self.label, before.load(simd))) {
            output
                .moves
                .push(step(lane, before[lane], self.label[lane]));
        }
        // Leaving a cluster saves about as much more than the distance as joining costs less.
        let saving = self.distance * (self.distance / self.join_cost);
        let close = self
            .second_cost
            .simd_lt(saving * pass.border_ratio)
            .to_bitmask();
        for lane in lanes_in_mask(real & close & !equal_index_mask::<S, T>(self.label, self.second))
        {
            output
                .border
                .push(step(lane, self.label[lane], self.second[lane]));
        }
    }
}

impl<T: Float> Pass<'_, T> {
    /// Measures the disturbed tiles against the `candidates` near their boxes.
    #[inline(never)]
    pub fn by_boxes(
        &self,
        index: usize,
        group: &mut Group<T>,
        candidates: &[u32],
        scratch: &mut Scratch<T>,
    ) {
        let (pass, output) = (*self, &mut scratch.output);
        let (filter, shortlist) = (&mut scratch.filter, &mut scratch.shortlist);
        with_simd!(simd => {
            let children = ChildBoxes { boxes: pass.points.tile_boxes(index), state: &group.tiles, slack: pass.slack };
            for lane in lanes_in_mask(filter.run(simd, pass.centres, children, candidates, &mut output.work)) {
                shortlist.clear();
                filter.append_needed(simd, lane, candidates, shortlist);
                output.tiles += 1;
                output.candidates += shortlist.len();
                pass.centres.pad(shortlist, 0);
                let (tile, mut nearest) = (index * T::LANES + lane, NearestTwo::new(simd, &group.labels[lane]));
                nearest.measure(simd, pass, tile, shortlist, &mut output.work);
                nearest.store(simd, pass, tile, group, output);
            }
        })
    }

    /// Measures every tile against the `moved` centres, for data in which boxes rule out little.
    /// A point's old second centre bounds the `unmoved` ones, so they are seldom measured.
    #[inline(never)]
    pub fn by_bounds(
        &self,
        index: usize,
        group: &mut Group<T>,
        moved: &[u32],
        unmoved: &[u32],
        output: &mut PassOutput,
    ) {
        let pass = *self;
        let size = pass.points.n as f64 / pass.centres.k() as f64;
        let typical_discount = T::from_f64(size / (size + 1.0));
        with_simd!(simd => {
            for (lane, tile) in (index * T::LANES..pass.points.n_tiles()).take(T::LANES).enumerate() {
                let mut nearest = NearestTwo::new(simd, &group.labels[lane]);
                let mut own_moved = 0;
                for &centre in moved {
                    own_moved |= equal_index_mask::<_, T>(nearest.label, splat(simd, T::from_index(centre)));
                }
                nearest.measure(simd, pass, tile, moved, &mut output.work);
                let (old_distance, bound) = (group.distances[lane].load(simd), group.second_costs[lane].load(simd));
                let kept = select_by_mask::<_, T>(simd, own_moved, splat(simd, T::INFINITY), old_distance);
                let may_lose = own_moved & nearest.distance.simd_gt(bound).to_bitmask();
                if may_lose != 0 || bound.simd_lt(T::ZERO).any_true() {
                    nearest.measure(simd, pass, tile, unmoved, &mut output.work);
                } else if own_moved == 0 && nearest.distance.simd_ge(bound.max(kept)).all_true() {
                    continue;
                } else {
                    nearest.insert(kept, kept * typical_discount, group.labels[lane].load(simd));
                    nearest.insert_second(bound, group.second_labels[lane].load(simd));
                }
                group.second_labels[lane].store(nearest.second);
                group.second_costs[lane].store(nearest.second_cost);
                nearest.store(simd, pass, tile, group, output);
            }
        })
    }
}
