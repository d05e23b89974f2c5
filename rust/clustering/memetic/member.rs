//! A member of the population: a solution that its own better children replace.

use rand::RngExt;

use super::context::Context;
use super::index::Octet;
use super::operators::{Descent, Goal, LocalTrials, Mate, cross, mutate, seed};
use super::state::Solution;
use crate::clustering::search::SearchEffort;
use crate::error::Result;
use crate::kernels::Float;
use crate::parallel;
use crate::random::{Rng, stream};

/// A descent ends when a round gains less than this share of an average cluster's inertia.
const TOLERANCE: f64 = 1e-3;
const CROSSOVER_RATE: f64 = 0.35;
/// Solutions whose inertias are this close count as clones.
const CLONE_GAP: f64 = 1e-6;

pub struct Member<T: Float> {
    pub solution: Solution<T>,
    /// One for each child that can be made at a time.
    nurseries: Vec<Nursery<T>>,
    seed: u64,
    /// What the first descent and all children that counted have cost.
    pub spent: SearchEffort,
}

/// Where a child is made. Between children, it holds a copy of the parent.
struct Nursery<T: Float> {
    child: Solution<T>,
    descent: Descent<T>,
    trials: LocalTrials<T>,
}

impl<T: Float> Nursery<T> {
    fn new(child: Solution<T>) -> Self {
        Self {
            child,
            descent: Descent::default(),
            trials: LocalTrials::default(),
        }
    }

    fn work(&self) -> usize {
        self.descent.work() + self.trials.work
    }

    /// Makes a child by mutation or with one of `mates`. Returns its work, and whether it is kept.
    fn raise(
        &mut self,
        context: Context<T>,
        parent: &Solution<T>,
        mates: &[&Mate<T>],
        rng: &mut Rng,
    ) -> Result<(usize, bool)> {
        let (before, child, mut crossed) = (self.work(), &mut self.child, None);
        if !mates.is_empty() && rng.random::<f64>() < CROSSOVER_RATE {
            let mate = mates[rng.random_range(0..mates.len() as u32) as usize];
            crossed = cross(context.points, child, mate, rng);
        }
        match crossed {
            Some(work) => self.descent.add_work(work),
            None => mutate(context.points, child, &mut self.trials, rng),
        }
        let goal = Goal {
            to_beat: parent.inertia * (1.0 - 1e-7),
            tolerance: TOLERANCE,
        };
        let is_better = self.descent.run(context, child, goal, rng)?;
        let is_clone = mates
            .iter()
            .any(|mate| (mate.inertia / child.inertia - 1.0).abs() < CLONE_GAP);
        if !is_better || is_clone {
            child.go_back_to(parent);
        }
        Ok((self.work() - before, is_better && !is_clone))
    }
}

impl<T: Float> Member<T> {
    /// A local optimum of `k` centres, from the `given` ones and as many seeded as are missing.
    pub fn new(
        context: Context<T>,
        k: usize,
        given: &[Vec<Octet<T>>],
        mut rng: Rng,
    ) -> Result<Self> {
        let mut nursery = Nursery::new(Solution::new(context.points, k));
        let Nursery {
            child,
            descent,
            trials,
        } = &mut nursery;
        for (cluster, centre) in given.iter().take(k).enumerate() {
            child.place(cluster, centre);
        }
        if !given.is_empty() && given.len() < k {
            descent.relabel(context, child)?;
        }
        if given.len() < k {
            seed(context, child, given.len(), trials, &mut rng)?;
        }
        let goal = Goal {
            to_beat: f64::INFINITY,
            tolerance: TOLERANCE,
        };
        descent.run(context, child, goal, &mut rng)?;
        child.forget_changes();
        Ok(Self {
            solution: child.clone(),
            spent: SearchEffort {
                children: 0,
                work: nursery.work(),
            },
            nurseries: vec![nursery],
            seed: rng.random(),
        })
    }

    /// Makes children until about `work` is spent, up to `abreast` at a time.
    ///
    /// Most children are no better than their parent, so the next ones are made beside them. Those
    /// after the first better one are made again from it, and `abreast` changes no result.
    pub fn breed(
        &mut self,
        context: Context<T>,
        mates: &[&Mate<T>],
        work: usize,
        abreast: usize,
    ) -> Result<SearchEffort> {
        let before = self.spent;
        let count = abreast.max(self.nurseries.len());
        self.nurseries
            .resize_with(count, || Nursery::new(self.solution.clone()));
        while self.spent.work - before.work < work && !context.is_past_deadline() {
            let (parent, seed) = (&self.solution, self.seed);
            let tasks = self.nurseries.iter_mut().zip(self.spent.children as u64..);
            let children = parallel::try_map(tasks, context.limits.cancel, |(nursery, number)| {
                nursery.raise(context, parent, mates, &mut stream(seed, &[number]))
            })?;
            let mut winner = None;
            for (at, (cost, is_kept)) in children.into_iter().enumerate() {
                if winner.is_none() && self.spent.work - before.work < work {
                    self.spent.children += 1;
                    self.spent.work += cost;
                    winner = is_kept.then_some(at);
                } else if is_kept {
                    self.nurseries[at].child.go_back_to(parent);
                }
            }
            winner.into_iter().for_each(|winner| self.adopt(winner));
        }
        Ok(SearchEffort {
            children: self.spent.children - before.children,
            work: self.spent.work - before.work,
        })
    }

    /// Makes the child of one nursery the parent.
    fn adopt(&mut self, winner: usize) {
        self.nurseries.swap(0, winner);
        if let [Nursery { child, .. }, others @ ..] = &mut self.nurseries[..] {
            let copies = others.iter_mut().map(|other| &mut other.child);
            parallel::map(copies.chain([&mut self.solution]), |copy| {
                copy.follow(child)
            });
            child.forget_changes();
        }
    }

    /// Descends until no point moves.
    pub fn polish(&mut self, context: Context<T>) -> Result<()> {
        let Nursery { child, descent, .. } = &mut self.nurseries[0];
        child.invalidate_labels();
        let goal = Goal {
            to_beat: f64::INFINITY,
            tolerance: 0.0,
        };
        descent.run(context, child, goal, &mut stream(self.seed, &[]))?;
        self.adopt(0);
        Ok(())
    }
}
