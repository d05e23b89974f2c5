//! A member of the population: one solution, which is replaced whenever it has a better child.

use rand::RngExt;

use super::context::Context;
use super::index::Chunk;
use super::operators::{LocalSearch, LocalTrials, Mate, StopRule, crossover, mutate, seed_centres};
use super::state::KMeansSolution;
use crate::clustering::search::SearchEffort;
use crate::error::Result;
use crate::kernels::Float;
use crate::parallel;
use crate::random::{Rng, stream};

/// The convergence tolerance of the local search. See [`StopRule::tolerance`].
const TOLERANCE: f64 = 1e-3;
const CROSSOVER_PROBABILITY: f64 = 0.35;
/// Two solutions count as clones if their inertias differ by less than this fraction.
const CLONE_TOLERANCE: f64 = 1e-6;

pub struct Member<T: Float> {
    pub solution: KMeansSolution<T>,
    workspaces: Vec<ChildWorkspace<T>>, // One workspace for each child that is created in parallel.
    seed: u64,
    pub effort: SearchEffort, // The effort so far, not counting discarded speculative children.
}

/// The memory in which one child is created. Between children, `child` is a copy of the parent.
struct ChildWorkspace<T: Float> {
    child: KMeansSolution<T>,
    local_search: LocalSearch<T>,
    trials: LocalTrials<T>,
}

impl<T: Float> ChildWorkspace<T> {
    fn new(child: KMeansSolution<T>) -> Self {
        Self {
            child,
            local_search: LocalSearch::default(),
            trials: LocalTrials::default(),
        }
    }

    /// Returns an estimate of the CPU cycles used in this workspace so far.
    fn work(&self) -> usize {
        self.local_search.work() + self.trials.work
    }

    /// Creates a child by crossover or mutation, followed by local search. The child is accepted if
    /// it beats `parent` and its inertia differs from every mate's. Otherwise it is undone.
    /// Returns (estimated CPU cycles, whether the child was accepted).
    fn make_child(
        &mut self,
        context: Context<T>,
        parent: &KMeansSolution<T>,
        mates: &[&Mate<T>],
        rng: &mut Rng,
    ) -> Result<(usize, bool)> {
        let (work_before, child) = (self.work(), &mut self.child);
        let mut crossover_work = None;
        if !mates.is_empty() && rng.random::<f64>() < CROSSOVER_PROBABILITY {
            let mate = mates[rng.random_range(0..mates.len() as u32) as usize];
            crossover_work = crossover(context.points, child, mate, rng);
        }
        match crossover_work {
            Some(work) => self.local_search.add_work(work),
            None => mutate(context.points, child, &mut self.trials, rng),
        }
        let rule = StopRule {
            inertia_to_beat: parent.inertia * (1.0 - 1e-7), // A smaller gain is rounding error.
            tolerance: TOLERANCE,
        };
        let is_better = self.local_search.run(context, child, rule, rng)?;
        let is_clone = |inertia: f64| (inertia / child.inertia - 1.0).abs() < CLONE_TOLERANCE;
        let is_accepted = is_better && !mates.iter().any(|mate| is_clone(mate.inertia));
        if !is_accepted {
            child.revert_to(parent);
        }
        Ok((self.work() - work_before, is_accepted))
    }
}

impl<T: Float> Member<T> {
    /// Creates a member by local search from the centres `init`, completed to `k` by k-means++.
    pub fn new(
        context: Context<T>,
        k: usize,
        init: &[Vec<Chunk<T>>],
        mut rng: Rng,
    ) -> Result<Self> {
        let mut workspace = ChildWorkspace::new(KMeansSolution::new(context.points, k));
        let (child, local_search) = (&mut workspace.child, &mut workspace.local_search);
        for (cluster, centre) in init.iter().take(k).enumerate() {
            child.set_centre(cluster, centre);
        }
        if !init.is_empty() && init.len() < k {
            local_search.relabel(context, child)?;
        }
        if init.len() < k {
            seed_centres(context, child, init.len(), &mut workspace.trials, &mut rng)?;
        }
        let rule = StopRule {
            inertia_to_beat: f64::INFINITY, // Never give up early.
            tolerance: TOLERANCE,
        };
        local_search.run(context, child, rule, &mut rng)?;
        child.clear_changes();
        Ok(Self {
            solution: child.clone(),
            effort: SearchEffort {
                children: 0,
                work: workspace.work(),
            },
            workspaces: vec![workspace],
            seed: rng.random(),
        })
    }

    /// Creates children until about `budget` CPU cycles are used, and returns the effort.
    ///
    /// Most children are rejected, so `batch_size` of them are created speculatively in parallel.
    /// Those after the first accepted child are discarded and created again from the new parent.
    /// The result therefore does not depend on `batch_size`.
    pub fn breed(
        &mut self,
        context: Context<T>,
        mates: &[&Mate<T>],
        budget: usize,
        batch_size: usize,
    ) -> Result<SearchEffort> {
        let before = self.effort;
        let batch_size = batch_size.max(self.workspaces.len());
        self.workspaces
            .resize_with(batch_size, || ChildWorkspace::new(self.solution.clone()));
        while self.effort.work - before.work < budget && !context.stop.is_past_deadline() {
            let (parent, seed) = (&self.solution, self.seed);
            let child_ids = self.effort.children as u64..;
            let tasks = self.workspaces.iter_mut().zip(child_ids);
            let outcomes = parallel::try_map(tasks, context.stop.cancel, |(workspace, id)| {
                workspace.make_child(context, parent, mates, &mut stream(seed, &[id]))
            })?;
            let mut winner = None;
            for (index, (child_work, is_accepted)) in outcomes.into_iter().enumerate() {
                if winner.is_none() && self.effort.work - before.work < budget {
                    self.effort.children += 1;
                    self.effort.work += child_work;
                    winner = is_accepted.then_some(index);
                } else if is_accepted {
                    self.workspaces[index].child.revert_to(parent);
                }
            }
            if let Some(winner) = winner {
                self.replace_parent(winner);
            }
        }
        Ok(SearchEffort {
            children: self.effort.children - before.children,
            work: self.effort.work - before.work,
        })
    }

    /// Copies the child in workspace `winner` to the parent and to all the other workspaces.
    fn replace_parent(&mut self, winner: usize) {
        self.workspaces.swap(0, winner);
        if let [ChildWorkspace { child, .. }, others @ ..] = &mut self.workspaces[..] {
            let copies = others.iter_mut().map(|other| &mut other.child);
            parallel::map(copies.chain([&mut self.solution]), |copy| {
                copy.copy_changes_from(child)
            });
            child.clear_changes();
        }
    }

    /// Reassigns all points, and runs the local search until a round no longer lowers the inertia.
    pub fn polish(&mut self, context: Context<T>) -> Result<()> {
        let workspace = &mut self.workspaces[0];
        let (child, local_search) = (&mut workspace.child, &mut workspace.local_search);
        child.invalidate_labels();
        let rule = StopRule {
            inertia_to_beat: f64::INFINITY, // Never give up early.
            tolerance: 0.0,
        };
        local_search.run(context, child, rule, &mut stream(self.seed, &[]))?;
        self.replace_parent(/* winner */ 0);
        Ok(())
    }
}
