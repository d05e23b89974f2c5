//! A population under the limits, as a [`KMeansSearch`]. A child competes only with its parent.

use rand::RngExt;

use super::descent::{Patience, Solution};
use super::problem::{Centres, Problem};
use crate::clustering::search::{KMeansSearch, SearchEffort, SearchSettings, StopConditions};
use crate::ensure;
use crate::error::{Error, Result};
use crate::parallel;
use crate::random::{Rng, stream};

const PATIENCE: Patience = Patience {
    tolerance: 2e-5,
    rounds: 60,
    rival: f64::INFINITY,
};

struct SizedSearch {
    problem: Problem,
    /// The best first.
    members: Vec<Solution>,
    seed: u64,
    generation: u64,
    spent: SearchEffort,
}

/// Every member starts from `init`, and all but the first with some centres moved.
pub fn start(
    problem: Problem,
    settings: &SearchSettings,
    limits: StopConditions,
) -> Result<Box<dyn KMeansSearch>> {
    let init = settings
        .init
        .ok_or_else(|| Error::InvalidInput("a search under size limits needs a start".into()))?;
    ensure!(settings.population_size > 0, "a search needs members");
    let members = vec![Solution::at(
        &problem,
        problem.scaled(init)?,
        limits.cancel,
    )?];
    let mut search = SizedSearch {
        problem,
        members,
        seed: settings.seed,
        generation: 0,
        spent: SearchEffort::default(),
    };
    search.renew(1, settings.population_size, limits)?;
    Ok(Box::new(search))
}

/// Puts a centre on a random row, or lets two clusters of unlike limits change places.
fn mutate(problem: &Problem, solution: &mut Solution, rng: &mut Rng) {
    let (d, [a, b]) = (
        problem.d,
        [(); 2].map(|()| rng.random_range(0..problem.k())),
    );
    if problem.limits[a] != problem.limits[b] && rng.random_bool(0.7) {
        (0..d).for_each(|column| solution.centres.swap(a * d + column, b * d + column));
        solution.prices.swap(a, b);
    } else {
        let row = problem.row(rng.random_range(0..problem.n()));
        // At its old price the centre might take no row there, or most of all rows.
        let centres = Centres::new(&solution.centres, d);
        let cost = |at: usize| centres.distance(row, at) + solution.prices[at];
        let owner = (0..problem.k())
            .min_by(|&a, &b| cost(a).total_cmp(&cost(b)))
            .unwrap_or(a);
        solution.prices[a] = solution.prices[owner];
        solution.centres[a * d..][..d].copy_from_slice(row);
    }
}

impl SizedSearch {
    /// Runs `step` on each member, with its own random stream, and puts the best first.
    fn each(
        &mut self,
        limits: StopConditions,
        step: impl Fn(&Problem, usize, &mut Solution, &mut Rng) -> Result<SearchEffort> + Sync,
    ) -> Result<()> {
        self.generation += 1;
        let spent = parallel::try_map(
            self.members.iter_mut().enumerate(),
            limits.cancel,
            |(at, member)| {
                step(
                    &self.problem,
                    at,
                    member,
                    &mut stream(self.seed, &[self.generation, at as u64]),
                )
            },
        )?;
        for SearchEffort { children, work } in spent {
            self.spent.children += children;
            self.spent.work += work;
        }
        self.members.sort_by(|a, b| a.inertia.total_cmp(&b.inertia));
        Ok(())
    }
}

impl KMeansSearch for SizedSearch {
    fn breed(&mut self, work: usize, limits: StopConditions) -> Result<()> {
        self.each(limits, |problem, _, member, rng| {
            let mut spent = SearchEffort::default();
            while spent.work <= work && !limits.is_past_deadline() {
                let mut child = member.clone();
                mutate(problem, &mut child, rng);
                spent.work += child.descend(
                    problem,
                    Patience {
                        rival: member.inertia,
                        ..PATIENCE
                    },
                    limits,
                )?;
                spent.children += 1;
                if child.inertia < member.inertia {
                    *member = child;
                }
            }
            Ok(spent)
        })
    }

    fn renew(&mut self, keep: usize, size: usize, limits: StopConditions) -> Result<()> {
        self.members.truncate(keep.max(1));
        self.members.resize(size.max(1), self.members[0].clone());
        self.each(limits, |problem, at, member, rng| {
            if at >= keep {
                (0..problem.k().div_ceil(3).min(8)).for_each(|_| mutate(problem, member, rng));
            }
            Ok(SearchEffort {
                children: 0,
                work: member.descend(problem, PATIENCE, limits)?,
            })
        })
    }

    fn extend(&mut self, _k: usize, _limits: StopConditions) -> Result<()> {
        Err(Error::InvalidInput(
            "size limits fix the number of clusters".into(),
        ))
    }

    /// [`super::conclude`] does that, on all rows.
    fn polish(&mut self, _limits: StopConditions) -> Result<()> {
        Ok(())
    }

    fn best_inertia(&self) -> f64 {
        self.members[0].inertia
    }

    fn best_centres(&self) -> Vec<f64> {
        self.problem.unscaled(&self.members[0].centres)
    }

    fn effort(&self) -> SearchEffort {
        self.spent
    }

    fn needs_more_precision(&self) -> bool {
        false
    }

    fn n_points(&self) -> usize {
        self.problem.n()
    }
}
