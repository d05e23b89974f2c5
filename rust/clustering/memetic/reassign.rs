//! Gives every point its nearest centre again after some centres have moved.
//!
//! A moved centre disturbs only the boxes within its reach, and a disturbed box needs only the
//! centres near it. The same test runs on a block's groups and then on each group's tiles.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::points::{Bounds, Points, box_gaps, box_spans};
use super::solution::{Group, Node, Pull, Solution};
use super::tune;
use crate::error::Result;
use crate::kernels::tile::{self, set_lanes, splat};
use crate::kernels::{Float, Lanes};
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// A pass of more vector steps than this is shared out in tasks of about this size.
const TASK_WORK: usize = 300_000;

/// A point that has moved from one cluster to another, or is close to doing so.
#[derive(Clone, Copy)]
pub struct Crossing {
    pub point: u32,
    pub from: u32,
    pub to: u32,
}

#[derive(Default)]
pub struct Findings {
    pub moves: Vec<Crossing>,
    pub border: Vec<Crossing>,
    /// Roughly the processor cycles spent: a measure of effort that a seed fixes.
    pub work: usize,
}

/// Narrows a node's candidate centres down for each of its children.
#[derive(Default)]
struct Sieve<T: Float> {
    gaps: Vec<Lanes<T>>,
    /// For each candidate, the children that need it.
    needed_by: Vec<u32>,
}

/// The centres as a pass reads them.
#[derive(Clone, Copy)]
struct Pass<'a, T: Float> {
    points: &'a Points<T>,
    centres: &'a [T],
    pulls: &'a [Pull<T>],
    /// Reaches are stretched by this, to cover rounding and to find the rivals of border points.
    slack: T,
    /// A point is on the border when its second distance is under this many times its first.
    border_ratio: T,
}

/// The buffers of a pass, kept from one to the next.
#[derive(Default)]
pub struct Reassigner<T: Float> {
    pub findings: Findings,
    sieve: Sieve<T>,
    every_centre: Vec<u32>,
    /// The disturbed groups, each with its span of `candidates`.
    jobs: Vec<(usize, Range<usize>)>,
    candidates: Vec<u32>,
    shortlist: Vec<u32>,
}

impl<T: Float> Reassigner<T> {
    /// Updates the labels and costs. The clusters' sums are left to the caller, with `findings`.
    pub fn run(
        &mut self,
        points: &Points<T>,
        solution: &mut Solution<T>,
        border_ratio: f64,
        cancel: &Cancel,
    ) -> Result<()> {
        with_simd!(simd => self.reassign(simd, points, solution, border_ratio, cancel))
    }

    #[inline(always)]
    fn reassign<S: Simd>(
        &mut self,
        simd: S,
        points: &Points<T>,
        solution: &mut Solution<T>,
        border_ratio: f64,
        cancel: &Cancel,
    ) -> Result<()> {
        let k = solution.k();
        if self.every_centre.is_empty() {
            self.every_centre.extend(0..k as u32);
            pad(&mut self.every_centre, 0, k);
        }
        self.findings.moves.clear();
        self.findings.border.clear();
        let blocks = std::mem::take(&mut solution.blocks);
        self.shortlist.clone_from(&solution.moved.list);
        pad(&mut self.shortlist, 0, k);
        let (centres, pulls, groups) = solution.split();
        let slack = T::from_f64(1.001 + (tune(0, 1.0) * k as f64 / points.n as f64));
        let pass = Pass {
            points,
            centres,
            pulls,
            slack,
            border_ratio: T::from_f64(border_ratio),
        };
        self.list_jobs(simd, pass, &blocks, cancel)?;

        let most_work = self.candidates.len() * T::LANES * (points.d + 4) / 2;
        if most_work < 2 * TASK_WORK {
            for (group, span) in &self.jobs {
                let buffers = (&mut self.sieve, &mut self.shortlist, &mut self.findings);
                pass.visit(
                    *group,
                    &mut groups[*group],
                    &self.candidates[span.clone()],
                    buffers,
                );
            }
        } else {
            self.share_out(pass, groups, most_work / TASK_WORK, cancel)?;
        }
        solution.blocks = blocks;
        for &(group, _) in &self.jobs {
            solution.refresh_group(simd, group);
        }
        solution.forget_moves();
        Ok(())
    }

    /// Expects the moved centres in `shortlist`.
    #[inline(always)]
    fn list_jobs<S: Simd>(
        &mut self,
        simd: S,
        pass: Pass<T>,
        blocks: &[Node<T>],
        cancel: &Cancel,
    ) -> Result<()> {
        self.jobs.clear();
        self.candidates.clear();
        let few_moved = blocks.len() > 2 && 4 * self.shortlist.len() < self.every_centre.len();
        for (index, block) in blocks.iter().enumerate() {
            cancel.check()?;
            let (boxes, work) = (pass.points.group_boxes(index), &mut self.findings.work);
            if few_moved
                && self
                    .sieve
                    .disturbed(simd, pass, boxes, block, &self.shortlist, work)
                    .0
                    == 0
            {
                continue;
            }
            for lane in
                set_lanes(
                    self.sieve
                        .sift(simd, pass, boxes, block, &self.every_centre, work),
                )
            {
                let start = self.candidates.len();
                self.sieve
                    .append_needed(simd, lane, &self.every_centre, &mut self.candidates);
                pad(&mut self.candidates, start, pass.pulls.len() - 1);
                self.jobs
                    .push((index * T::LANES + lane, start..self.candidates.len()));
            }
        }
        Ok(())
    }

    fn share_out(
        &mut self,
        pass: Pass<T>,
        groups: &mut [Group<T>],
        n_tasks: usize,
        cancel: &Cancel,
    ) -> Result<()> {
        let (mut rest, mut passed) = (groups.iter_mut(), 0);
        let mut jobs = Vec::with_capacity(self.jobs.len());
        for (index, span) in &self.jobs {
            jobs.extend(
                rest.nth(index - passed)
                    .map(|group| (*index, group, &self.candidates[span.clone()])),
            );
            passed = index + 1;
        }
        let per_task = jobs.len().div_ceil(n_tasks);
        let parts = parallel::try_map(jobs.chunks_mut(per_task), cancel, |jobs| {
            let (mut sieve, mut shortlist, mut findings) =
                (Sieve::default(), Vec::new(), Findings::default());
            for (index, group, candidates) in jobs {
                let buffers = (&mut sieve, &mut shortlist, &mut findings);
                pass.visit(*index, group, candidates, buffers);
            }
            Ok(findings)
        })?;
        for part in parts {
            self.findings.moves.extend(part.moves);
            self.findings.border.extend(part.border);
            self.findings.work += part.work;
        }
        Ok(())
    }
}

/// Fills the list that begins at `start` to whole fours with `k`, the centre at infinity.
#[inline(always)]
fn pad(list: &mut Vec<u32>, start: usize, k: usize) {
    let padded = start + (list.len() - start).next_multiple_of(4);
    list.extend_from_slice(&[k as u32; 3]);
    list.truncate(padded);
}

impl<T: Float> Sieve<T> {
    /// The children that a moved candidate may affect, and how far their own centres may be now.
    /// Leaves the gap to each candidate in `gaps`, and the children it affects in `needed_by`.
    #[inline(always)]
    fn disturbed<S: Simd>(
        &mut self,
        simd: S,
        pass: Pass<T>,
        boxes: &[Bounds<T>],
        node: &Node<T>,
        candidates: &[u32],
        work: &mut usize,
    ) -> (u64, T::Vector<S>) {
        if self.gaps.len() < candidates.len() {
            self.gaps.resize(candidates.len(), Lanes::default());
            self.needed_by.resize(candidates.len() + 16, 0);
        }
        *work += candidates.len() * (2 * boxes.len() + 6) + 30;
        let reach = node.reach.load(simd) * pass.slack;
        let mut disturbed = reach.simd_eq(T::INFINITY).to_bitmask();
        let mut growth = splat(simd, T::ZERO);
        let outputs = self
            .gaps
            .as_chunks_mut::<4>()
            .0
            .iter_mut()
            .zip(self.needed_by.as_chunks_mut::<4>().0);
        for (four, (gaps, affected)) in candidates.as_chunks::<4>().0.iter().zip(outputs) {
            let found = box_gaps(simd, boxes, pass.rows(four));
            for place in 0..4 {
                let pull = pass.pulls[four[place] as usize];
                let (drift, gap) = (splat(simd, pull.drift), found[place] * pull.discount);
                let limit = reach + drift;
                let within = gap.simd_le(limit * limit.abs());
                growth = within.select(growth.max(drift), growth);
                gaps[place].store::<S>(gap);
                affected[place] = within.to_bitmask() as u32;
                disturbed |= within.to_bitmask();
            }
        }
        (disturbed, reach + growth * pass.slack)
    }

    /// The disturbed children. Leaves the candidates that each one needs in `needed_by`.
    #[inline(always)]
    fn sift<S: Simd>(
        &mut self,
        simd: S,
        pass: Pass<T>,
        boxes: &[Bounds<T>],
        node: &Node<T>,
        candidates: &[u32],
        work: &mut usize,
    ) -> u64 {
        let (disturbed, reach) = self.disturbed(simd, pass, boxes, node, candidates, work);
        let mut limit = reach * reach;
        let unknown = reach.simd_eq(T::INFINITY);
        if unknown.any_true() {
            // No point is farther from its nearest centre than its box's far corner is from any.
            let mut least = splat(simd, T::INFINITY);
            for &centre in candidates {
                least = box_spans(simd, boxes, pass.row(centre)).min(least);
            }
            limit = unknown.select(least * pass.slack * pass.slack, limit);
            *work += candidates.len() * (2 * boxes.len() + 2);
        }
        for (needed_by, gaps) in self.needed_by[..candidates.len()]
            .iter_mut()
            .zip(&self.gaps)
        {
            *needed_by |= gaps.load(simd).simd_le(limit).to_bitmask() as u32;
        }
        disturbed
    }

    #[inline(always)]
    fn append_needed<S: Simd>(
        &self,
        simd: S,
        child: usize,
        candidates: &[u32],
        list: &mut Vec<u32>,
    ) {
        use fearless_simd::u32x16;
        let (mut length, bit) = (list.len(), u32x16::splat(simd, 1 << child));
        list.resize(length + candidates.len(), 0);
        let (whole, rest) = candidates.as_chunks::<16>();
        for (ids, needed_by) in whole.iter().zip(self.needed_by.as_chunks::<16>().0) {
            let needed = (u32x16::from_slice(simd, needed_by) & bit).simd_eq(bit);
            u32x16::from_slice(simd, ids)
                .compress(needed)
                .store_slice(&mut list[length..length + 16]);
            length += needed.to_bitmask().count_ones() as usize;
        }
        for (&id, needed_by) in rest.iter().zip(&self.needed_by[whole.len() * 16..]) {
            list[length] = id;
            length += (needed_by >> child & 1) as usize;
        }
        list.truncate(length);
    }
}

impl<'a, T: Float> Pass<'a, T> {
    #[inline(always)]
    fn row(&self, centre: u32) -> &'a [T] {
        &self.centres[centre as usize * self.points.width * 8..]
    }

    #[inline(always)]
    fn rows(&self, four: &[u32; 4]) -> [&'a [T]; 4] {
        [
            self.row(four[0]),
            self.row(four[1]),
            self.row(four[2]),
            self.row(four[3]),
        ]
    }

    #[inline(never)]
    fn visit(
        &self,
        index: usize,
        group: &mut Group<T>,
        candidates: &[u32],
        (sieve, shortlist, findings): (&mut Sieve<T>, &mut Vec<u32>, &mut Findings),
    ) {
        let (pass, boxes) = (*self, self.points.tile_boxes(index));
        with_simd!(simd => {
            for lane in set_lanes(sieve.sift(simd, pass, boxes, &group.tiles, candidates, &mut findings.work)) {
                shortlist.clear();
                sieve.append_needed(simd, lane, candidates, shortlist);
                pad(shortlist, 0, pass.pulls.len() - 1);
                pass.relabel(simd, index * T::LANES + lane, group, shortlist, findings);
            }
        })
    }

    #[inline(always)]
    fn relabel<S: Simd>(
        self,
        simd: S,
        index: usize,
        group: &mut Group<T>,
        shortlist: &[u32],
        findings: &mut Findings,
    ) {
        let (d, lane) = (self.points.d, index % T::LANES);
        let before = group.labels[lane];
        let (mut first, mut second) = (splat(simd, T::INFINITY), splat(simd, T::INFINITY));
        let mut first_price = first;
        let (mut labels, mut rivals) = (before.load(simd), before.load(simd));
        for four in shortlist.as_chunks::<4>().0 {
            let found =
                tile::distances::<S, T, 1, 4>(simd, d, self.points.tile(index), self.rows(four));
            for (&centre, [distance]) in four.iter().zip(found) {
                let price = distance * self.pulls[centre as usize].discount;
                let centre = splat(simd, T::from_index(centre));
                let wins = distance.simd_lt(first);
                let losing_price = wins.select(first_price, price);
                rivals = losing_price
                    .simd_lt(second)
                    .select(wins.select(labels, centre), rivals);
                second = losing_price.min(second);
                labels = wins.select(centre, labels);
                first_price = wins.select(price, first_price);
                first = distance.min(first);
            }
        }
        let weights = self.points.weights[index].load(simd);
        group.record::<S>(lane, labels, first, weights);
        findings.work += shortlist.len() * (d + 4) + 80;

        let real = weights.simd_gt(T::ZERO).to_bitmask();
        let point = |lane: usize| (index * T::LANES + lane) as u32;
        for lane in set_lanes(
            labels
                .to_bits()
                .simd_ne(before.load(simd).to_bits())
                .to_bitmask()
                & real,
        ) {
            let (from, to) = (before[lane].to_index(), labels[lane].to_index());
            findings.moves.push(Crossing {
                point: point(lane),
                from,
                to,
            });
        }
        for lane in set_lanes(
            second
                .simd_lt(first * (first / first_price) * self.border_ratio)
                .to_bitmask()
                & real,
        ) {
            let (from, to) = (labels[lane].to_index(), rivals[lane].to_index());
            findings.border.push(Crossing {
                point: point(lane),
                from,
                to,
            });
        }
    }
}
