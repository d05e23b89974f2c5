//! The assignment pass, which finds each point's nearest centre after some centres have moved.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::filter::NodeBoxes;
use super::nearest::{Pass, PassScratch};
use crate::clustering::memetic::context::Context;
use crate::clustering::memetic::state::{BoxStats, GroupState, KMeansSolution};
use crate::error::Result;
use crate::kernels::Float;
use crate::kernels::tile::lanes_in_mask;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// The approximate number of CPU cycles in each parallel task of a large pass.
const TASK_WORK: usize = 300_000;
/// Passes switch to Hamerly's bounds if filtering leaves more than this fraction of the centres.
const MAX_CANDIDATE_FRACTION: f64 = 0.5;
/// Hamerly's bounds save more than they cost only if k * d is above this number.
const MIN_VALUES_FOR_BOUNDS: usize = 200;

/// Runs assignment passes, and reuses its buffers between them.
#[derive(Default)]
pub struct Assigner<T: Float> {
    pub scratch: PassScratch<T>,
    plan: PassPlan,
}

/// The work of one pass. Each list of centres is padded to a multiple of four.
#[derive(Default)]
struct PassPlan {
    use_bounds: bool,
    moved: Vec<u32>,
    all_centres: Vec<u32>,
    unmoved: Vec<u32>,
    /// The index of each group to visit, in increasing order, and its range in `candidates`.
    jobs: Vec<(usize, Range<usize>)>,
    candidates: Vec<u32>,
}

impl PassPlan {
    /// Reassigns the points of the k-d tree node `group`, which `self.jobs[job]` must refer to.
    fn run_job<T: Float>(
        &self,
        pass: &Pass<T>,
        job: usize,
        group: &mut GroupState<T>,
        scratch: &mut PassScratch<T>,
    ) {
        let (group_index, range) = self.jobs[job].clone();
        if self.use_bounds {
            let output = &mut scratch.output;
            pass.assign_by_bounds(group_index, group, &self.moved, &self.unmoved, output);
        } else {
            pass.assign_by_boxes(group_index, group, &self.candidates[range], scratch);
        }
    }
}

impl<T: Float> Assigner<T> {
    /// Runs one assignment pass, which updates the labels, distances and costs of `solution`. The
    /// caller must then apply the label changes in `self.scratch.output` to the clusters' sums.
    /// That output also lists the points whose second-best cluster costs less to join than
    /// `border_ratio` times the gain from leaving their own, as candidates for Hartigan moves.
    pub fn run(
        &mut self,
        context: Context<T>,
        solution: &mut KMeansSolution<T>,
        border_ratio: f64,
    ) -> Result<()> {
        let (points, cancel) = (context.points, context.stop.cancel);
        let (k, output) = (solution.k(), &mut self.scratch.output);
        output.moves.clear();
        output.border.clear();
        let pruning = &mut solution.pruning;
        // Switch to Hamerly's bounds once the boxes have proved to rule out few centres.
        pruning.use_bounds |= pruning.n_tiles > 2 * points.n_tiles()
            && pruning.n_candidates as f64 > MAX_CANDIDATE_FRACTION * (pruning.n_tiles * k) as f64
            && k * points.d > MIN_VALUES_FOR_BOUNDS;
        self.plan.use_bounds = pruning.use_bounds;
        self.plan.moved.clone_from(&solution.moved_centres.list);
        let (centres, blocks, groups) = solution.borrow_for_pass();
        centres.pad(&mut self.plan.moved, /* start */ 0);
        // Leaving a small cluster gains more, so a useful second centre may be farther away.
        let slack = T::from_f64(1.001 + k as f64 / points.n as f64);
        let pass = Pass {
            points,
            centres,
            slack,
            border_ratio: T::from_f64(border_ratio),
        };
        self.plan.jobs.clear();
        let n_pairs = if self.plan.use_bounds {
            self.plan_by_bounds(pass)
        } else {
            with_simd!(simd => self.plan_by_boxes(simd, pass, blocks, cancel))?
        };
        // A tile costs d + 4 cycles per centre. Assume that half of a group's tiles are visited.
        let n_tasks = n_pairs * T::LANES * (points.d + 4) / 2 / TASK_WORK;
        if n_tasks < 2 {
            for (job, (group_index, _)) in self.plan.jobs.iter().enumerate() {
                let group = &mut groups[*group_index];
                self.plan.run_job(&pass, job, group, &mut self.scratch);
            }
        } else {
            self.run_jobs_in_parallel(pass, groups, n_tasks, cancel)?;
        }
        with_simd!(simd => for &(group, _) in &self.plan.jobs {
            solution.propagate_to_block(simd, group);
        });
        solution.clear_drifts();
        solution.pruning.n_tiles += std::mem::take(&mut self.scratch.output.n_tiles);
        solution.pruning.n_candidates += std::mem::take(&mut self.scratch.output.n_candidates);
        Ok(())
    }

    /// Plans an assignment pass by Hamerly's bounds: lists the unmoved centres (negative drift),
    /// and one job per group (k-d tree node). Returns the estimated (group, centre) comparisons.
    fn plan_by_bounds(&mut self, pass: Pass<T>) -> usize {
        let (plan, centres) = (&mut self.plan, pass.centres);
        plan.unmoved.clear();
        let unmoved = |&centre: &u32| centres.states[centre as usize].drift < T::ZERO;
        plan.unmoved.extend((0..centres.k() as u32).filter(unmoved));
        centres.pad(&mut plan.unmoved, /* start */ 0);
        let job = |group| (group, 0..0); // These jobs need no list of candidates.
        plan.jobs.extend((0..pass.points.n_groups()).map(job));
        plan.jobs.len() * (plan.moved.len() + plan.unmoved.len() / 8) // Assume 1 bound in 8 fails.
    }

    /// Plans a job for each group (k-d tree node) that a moved centre affects, with its candidate
    /// centres. `blocks` are the groups' parent nodes. Returns the number of (group, centre) pairs.
    #[inline(always)]
    fn plan_by_boxes<S: Simd>(
        &mut self,
        simd: S,
        pass: Pass<T>,
        blocks: &[BoxStats<T>],
        cancel: &Cancel,
    ) -> Result<usize> {
        let (plan, centres) = (&mut self.plan, pass.centres);
        let (filter, work) = (&mut self.scratch.filter, &mut self.scratch.output.work);
        if plan.all_centres.is_empty() {
            plan.all_centres.extend(0..centres.k() as u32);
            centres.pad(&mut plan.all_centres, /* start */ 0);
        }
        plan.candidates.clear();
        let few_moved = blocks.len() > 2 && 4 * plan.moved.len() < plan.all_centres.len();
        for (block, stats) in blocks.iter().enumerate() {
            cancel.check()?;
            let node = NodeBoxes {
                boxes: pass.points.group_boxes(block),
                stats,
                slack: pass.slack,
            };
            // Testing only the moved centres is a cheap way to skip most blocks.
            if few_moved {
                let (affected, _) = filter.find_affected(simd, centres, node, &plan.moved, work);
                if affected == 0 {
                    continue;
                }
            }
            let affected = filter.filter_candidates(simd, centres, node, &plan.all_centres, work);
            for lane in lanes_in_mask(affected) {
                let start = plan.candidates.len();
                filter.append_needed(simd, lane, &plan.all_centres, &mut plan.candidates);
                centres.pad(&mut plan.candidates, start);
                let group = block * T::LANES + lane;
                plan.jobs.push((group, start..plan.candidates.len()));
            }
        }
        Ok(plan.candidates.len())
    }

    /// Runs the planned jobs as `n_tasks` parallel tasks, and merges their outputs in order.
    fn run_jobs_in_parallel(
        &mut self,
        pass: Pass<T>,
        groups: &mut [GroupState<T>],
        n_tasks: usize,
        cancel: &Cancel,
    ) -> Result<()> {
        // Pair each job with a mutable reference to its group.
        let (plan, mut remaining, mut n_consumed) = (&self.plan, groups.iter_mut(), 0);
        let mut jobs = Vec::with_capacity(plan.jobs.len());
        for (job, (group_index, _)) in plan.jobs.iter().enumerate() {
            let group = remaining.nth(group_index - n_consumed);
            jobs.extend(group.map(|group| (job, group)));
            n_consumed = group_index + 1;
        }
        let per_task = jobs.len().div_ceil(n_tasks);
        let outputs = parallel::try_map(jobs.chunks_mut(per_task), cancel, |jobs| {
            let mut scratch = PassScratch::default();
            jobs.iter_mut()
                .for_each(|(job, group)| plan.run_job(&pass, *job, group, &mut scratch));
            Ok(scratch.output)
        })?;
        let total = &mut self.scratch.output;
        for output in outputs {
            total.moves.extend(output.moves);
            total.border.extend(output.border);
            total.work += output.work;
            total.n_tiles += output.n_tiles;
            total.n_candidates += output.n_candidates;
        }
        Ok(())
    }
}
