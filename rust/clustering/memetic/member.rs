//! A member of the population: a solution that its own better children replace.

use rand::RngExt;

use super::context::Context;
use super::index::Octet;
use super::operators::{Descent, Goal, LocalTrials, Mate, cross, mutate, seed};
use super::state::Solution;
use crate::clustering::search::Spent;
use crate::error::Result;
use crate::kernels::Float;
use crate::random::Rng;

/// A descent ends when a round gains less than this share of an average cluster's inertia.
const TOLERANCE: f64 = 1e-3;
const CROSSOVER_RATE: f64 = 0.35;
/// Solutions whose inertias are this close count as clones.
const CLONE_GAP: f64 = 1e-6;

pub struct Member<T: Float> {
    pub solution: Solution<T>,
    /// Equal to `solution` between children.
    child: Solution<T>,
    descent: Descent<T>,
    trials: LocalTrials<T>,
    rng: Rng,
}

impl<T: Float> Member<T> {
    /// A local optimum of `k` centres, from the `given` ones and as many seeded as are missing.
    pub fn new(
        context: Context<T>,
        k: usize,
        given: &[Vec<Octet<T>>],
        mut rng: Rng,
    ) -> Result<Self> {
        let (mut descent, mut trials) = (Descent::default(), LocalTrials::default());
        let mut solution = Solution::new(context.points, k);
        for (cluster, centre) in given.iter().take(k).enumerate() {
            solution.place(cluster, centre);
        }
        if !given.is_empty() && given.len() < k {
            descent.relabel(context, &mut solution)?;
        }
        if given.len() < k {
            seed(context, &mut solution, given.len(), &mut trials, &mut rng)?;
        }
        let goal = Goal {
            to_beat: f64::INFINITY,
            tolerance: TOLERANCE,
        };
        descent.run(context, &mut solution, goal, &mut rng)?;
        solution.forget_changes();
        Ok(Self {
            child: solution.clone(),
            solution,
            descent,
            trials,
            rng,
        })
    }

    pub fn work(&self) -> usize {
        self.descent.work() + self.trials.work
    }

    /// Makes children, by mutation or with one of `mates`, until about `work` is spent.
    pub fn breed(&mut self, context: Context<T>, mates: &[&Mate<T>], work: usize) -> Result<Spent> {
        let (before, mut children) = (self.work(), 0);
        while self.work() - before < work && !context.is_late() {
            let (child, rng) = (&mut self.child, &mut self.rng);
            let mut crossed = None;
            if !mates.is_empty() && rng.random::<f64>() < CROSSOVER_RATE {
                let mate = mates[rng.random_range(0..mates.len() as u32) as usize];
                crossed = cross(context.points, child, mate, rng);
            }
            match crossed {
                Some(work) => self.descent.add_work(work),
                None => mutate(context.points, child, &mut self.trials, rng),
            }
            let goal = Goal {
                to_beat: self.solution.inertia * (1.0 - 1e-7),
                tolerance: TOLERANCE,
            };
            let better = self.descent.run(context, child, goal, rng)?;
            let clone = mates
                .iter()
                .any(|mate| (mate.inertia / child.inertia - 1.0).abs() < CLONE_GAP);
            child.merge_changes(&mut self.solution, better && !clone);
            children += 1;
        }
        Ok(Spent {
            children,
            work: self.work() - before,
        })
    }

    /// Descends until no point moves.
    pub fn polish(&mut self, context: Context<T>) -> Result<()> {
        self.child.invalidate_labels();
        let goal = Goal {
            to_beat: f64::INFINITY,
            tolerance: 0.0,
        };
        self.descent
            .run(context, &mut self.child, goal, &mut self.rng)?;
        self.child.merge_changes(&mut self.solution, true);
        Ok(())
    }
}
