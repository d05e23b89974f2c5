//! A pass: gives every point its nearest centre again after some centres have moved.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::filter::ChildBoxes;
use super::nearest::{Pass, Scratch};
use crate::clustering::memetic::context::Context;
use crate::clustering::memetic::state::{Group, Node, Solution};
use crate::error::Result;
use crate::kernels::Float;
use crate::kernels::tile::lanes_in_mask;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// A pass of more cycles than this is shared out in tasks of about this size.
const TASK_WORK: usize = 300_000;
/// Boxes are given up when they let through more than this share of the centres.
const USELESS_BOXES: f64 = 0.5;
/// With fewer centre coordinates than this, skipping centres saves less than it costs.
const CHEAP_TILE: usize = 200;

/// The buffers of a pass, kept from one to the next.
#[derive(Default)]
pub struct Assigner<T: Float> {
    pub scratch: Scratch<T>,
    plan: Plan,
}

#[derive(Default)]
struct Plan {
    by_bounds: bool,
    moved: Vec<u32>,
    all: Vec<u32>,
    unmoved: Vec<u32>,
    /// The groups to visit, each with its span of `candidates`.
    jobs: Vec<(usize, Range<usize>)>,
    candidates: Vec<u32>,
}

impl Plan {
    fn visit<T: Float>(
        &self,
        pass: &Pass<T>,
        job: usize,
        group: &mut Group<T>,
        scratch: &mut Scratch<T>,
    ) {
        let (index, span) = self.jobs[job].clone();
        if self.by_bounds {
            pass.by_bounds(
                index,
                group,
                &self.moved,
                &self.unmoved,
                &mut scratch.output,
            );
        } else {
            pass.by_boxes(index, group, &self.candidates[span], scratch);
        }
    }
}

impl<T: Float> Assigner<T> {
    /// Updates the labels and costs. The clusters' sums are left to the caller, with the moves.
    pub fn run(
        &mut self,
        context: Context<T>,
        solution: &mut Solution<T>,
        border_ratio: f64,
    ) -> Result<()> {
        let (points, cancel) = (context.points, context.limits.cancel);
        let (k, output) = (solution.k(), &mut self.scratch.output);
        output.moves.clear();
        output.border.clear();
        let pruning = &mut solution.pruning;
        pruning.by_bounds |= pruning.tiles > 2 * points.n_tiles()
            && pruning.candidates as f64 > USELESS_BOXES * (pruning.tiles * k) as f64
            && k * points.d > CHEAP_TILE;
        self.plan.by_bounds = pruning.by_bounds;
        self.plan.moved.clone_from(&solution.moved.list);
        let (centres, blocks, groups) = solution.split();
        centres.pad(&mut self.plan.moved, 0);
        // A point saves more by leaving a small cluster, so its second centre may be farther away.
        let slack = T::from_f64(1.001 + k as f64 / points.n as f64);
        let pass = Pass {
            points,
            centres,
            slack,
            border_ratio: T::from_f64(border_ratio),
        };
        self.plan.jobs.clear();
        let pairs = if self.plan.by_bounds {
            self.plan_by_bounds(pass)
        } else {
            with_simd!(simd => self.plan_by_boxes(simd, pass, blocks, cancel))?
        };
        let n_tasks = pairs * T::LANES * (points.d + 4) / 2 / TASK_WORK;
        if n_tasks < 2 {
            for (job, (index, _)) in self.plan.jobs.iter().enumerate() {
                self.plan
                    .visit(&pass, job, &mut groups[*index], &mut self.scratch);
            }
        } else {
            self.share_out(pass, groups, n_tasks, cancel)?;
        }
        with_simd!(simd => for &(group, _) in &self.plan.jobs {
            solution.refresh_group(simd, group);
        });
        solution.forget_moves();
        solution.pruning.tiles += std::mem::take(&mut self.scratch.output.tiles);
        solution.pruning.candidates += std::mem::take(&mut self.scratch.output.candidates);
        Ok(())
    }

    /// Both plans return about how many pairs of a group and a centre they will measure.
    fn plan_by_bounds(&mut self, pass: Pass<T>) -> usize {
        let (plan, centres) = (&mut self.plan, pass.centres);
        plan.unmoved.clear();
        let unmoved = |&centre: &u32| centres.states[centre as usize].drift < T::ZERO;
        plan.unmoved.extend((0..centres.k() as u32).filter(unmoved));
        centres.pad(&mut plan.unmoved, 0);
        plan.jobs
            .extend((0..pass.points.n_groups()).map(|group| (group, 0..0)));
        plan.jobs.len() * (plan.moved.len() + plan.unmoved.len() / 8)
    }

    #[inline(always)]
    fn plan_by_boxes<S: Simd>(
        &mut self,
        simd: S,
        pass: Pass<T>,
        blocks: &[Node<T>],
        cancel: &Cancel,
    ) -> Result<usize> {
        let (plan, centres) = (&mut self.plan, pass.centres);
        let (filter, work) = (&mut self.scratch.filter, &mut self.scratch.output.work);
        if plan.all.is_empty() {
            plan.all.extend(0..centres.k() as u32);
            centres.pad(&mut plan.all, 0);
        }
        plan.candidates.clear();
        let few_moved = blocks.len() > 2 && 4 * plan.moved.len() < plan.all.len();
        for (block, state) in blocks.iter().enumerate() {
            cancel.check()?;
            let children = ChildBoxes {
                boxes: pass.points.group_boxes(block),
                state,
                slack: pass.slack,
            };
            if few_moved {
                let (disturbed, _) = filter.disturbed(simd, centres, children, &plan.moved, work);
                if disturbed == 0 {
                    continue;
                }
            }
            for lane in lanes_in_mask(filter.run(simd, centres, children, &plan.all, work)) {
                let start = plan.candidates.len();
                filter.append_needed(simd, lane, &plan.all, &mut plan.candidates);
                centres.pad(&mut plan.candidates, start);
                plan.jobs
                    .push((block * T::LANES + lane, start..plan.candidates.len()));
            }
        }
        Ok(plan.candidates.len())
    }

    fn share_out(
        &mut self,
        pass: Pass<T>,
        groups: &mut [Group<T>],
        n_tasks: usize,
        cancel: &Cancel,
    ) -> Result<()> {
        let (plan, mut rest, mut passed) = (&self.plan, groups.iter_mut(), 0);
        let mut jobs = Vec::with_capacity(plan.jobs.len());
        for (job, (index, _)) in plan.jobs.iter().enumerate() {
            jobs.extend(rest.nth(index - passed).map(|group| (job, group)));
            passed = index + 1;
        }
        let per_task = jobs.len().div_ceil(n_tasks);
        let parts = parallel::try_map(jobs.chunks_mut(per_task), cancel, |jobs| {
            let mut scratch = Scratch::default();
            jobs.iter_mut()
                .for_each(|(job, group)| plan.visit(&pass, *job, group, &mut scratch));
            Ok(scratch.output)
        })?;
        let whole = &mut self.scratch.output;
        for part in parts {
            whole.moves.extend(part.moves);
            whole.border.extend(part.border);
            whole.work += part.work;
            whole.tiles += part.tiles;
            whole.candidates += part.candidates;
        }
        Ok(())
    }
}
