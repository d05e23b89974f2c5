//! The [`KMeansSearch`] with size limits. Each child competes only with its parent.

use rand::RngExt;

use super::lloyd::{LloydSettings, SizedSolution};
use super::problem::{PackedCentres, SizedProblem};
use crate::clustering::search::{KMeansSearch, SearchEffort, SearchSettings, StopConditions};
use crate::ensure;
use crate::error::{Error, Result};
use crate::parallel;
use crate::random::{Rng, stream};

const LLOYD_SETTINGS: LloydSettings = LloydSettings {
    tolerance: 2e-5,
    max_iterations: 60,
    inertia_to_beat: f64::INFINITY,
};

struct SizedSearch {
    problem: SizedProblem,
    members: Vec<SizedSolution>, // Sorted by inertia, lowest first.
    seed: u64,
    generation: u64,
    effort: SearchEffort,
}

/// Creates the search. One member starts from `settings.init`, and the others from mutated copies.
pub fn start(
    problem: SizedProblem,
    settings: &SearchSettings,
    stop: StopConditions,
) -> Result<Box<dyn KMeansSearch>> {
    let init = settings.init.ok_or_else(|| {
        Error::InvalidInput("A search with size limits needs init, the initial centres.".into())
    })?;
    let size = settings.population_size;
    ensure!(size > 0, "The population size must be at least 1.");
    let first_member = SizedSolution::new(&problem, problem.scale_centres(init)?, stop.cancel)?;
    let mut search = SizedSearch {
        problem,
        members: vec![first_member],
        seed: settings.seed,
        generation: 0,
        effort: SearchEffort::default(),
    };
    search.renew(/* keep */ 1, size, stop)?;
    Ok(Box::new(search))
}

/// Draws two clusters. If their size limits differ, swaps their centres with probability 0.7.
/// Otherwise moves the centre of the first to a random row.
fn mutate(problem: &SizedProblem, solution: &mut SizedSolution, rng: &mut Rng) {
    let (k, d) = (problem.k(), problem.d);
    let (a, b) = (rng.random_range(0..k), rng.random_range(0..k));
    if problem.limits[a] != problem.limits[b] && rng.random_bool(0.7) {
        (0..d).for_each(|column| solution.centres.swap(a * d + column, b * d + column));
        solution.duals.swap(a, b);
    } else {
        let row = problem.row(rng.random_range(0..problem.n()));
        // The moved centre copies the dual variable of the row's cluster. With its old value,
        // it might attract no rows at its new position, or nearly all of them.
        let centres = PackedCentres::new(&solution.centres, d);
        let cost = |cluster: usize| centres.distance(row, cluster) + solution.duals[cluster];
        let row_cluster = (0..k).min_by(|&i, &j| cost(i).total_cmp(&cost(j)));
        solution.duals[a] = solution.duals[row_cluster.unwrap_or(a)];
        solution.centres[a * d..][..d].copy_from_slice(row);
    }
}

impl SizedSearch {
    /// Runs `step(problem, index, member, rng)` on all members in parallel, each with its own
    /// random stream. Then adds up their effort, and sorts the members by inertia.
    fn run_generation(
        &mut self,
        stop: StopConditions,
        step: impl Fn(&SizedProblem, usize, &mut SizedSolution, &mut Rng) -> Result<SearchEffort> + Sync,
    ) -> Result<()> {
        self.generation += 1;
        let members = self.members.iter_mut().enumerate();
        let efforts = parallel::try_map(members, stop.cancel, |(index, member)| {
            let rng = &mut stream(self.seed, &[self.generation, index as u64]);
            step(&self.problem, index, member, rng)
        })?;
        for SearchEffort { children, work } in efforts {
            self.effort.children += children;
            self.effort.work += work;
        }
        self.members.sort_by(|a, b| a.inertia.total_cmp(&b.inertia));
        Ok(())
    }
}

impl KMeansSearch for SizedSearch {
    /// Each member tries mutated children for about `work` CPU cycles, and adopts any better one.
    fn breed(&mut self, work: usize, stop: StopConditions) -> Result<()> {
        self.run_generation(stop, |problem, _, member, rng| {
            let mut effort = SearchEffort::default();
            while effort.work <= work && !stop.is_past_deadline() {
                let mut child = member.clone();
                mutate(problem, &mut child, rng);
                let settings = LloydSettings {
                    inertia_to_beat: member.inertia,
                    ..LLOYD_SETTINGS
                };
                effort.work += child.run_lloyd(problem, settings, stop)?;
                effort.children += 1;
                if child.inertia < member.inertia {
                    *member = child;
                }
            }
            Ok(effort)
        })
    }

    /// Keeps the best `keep` members, and fills the population with mutated copies of the best one.
    fn renew(&mut self, keep: usize, size: usize, stop: StopConditions) -> Result<()> {
        self.members.truncate(keep.max(1));
        self.members.resize(size.max(1), self.members[0].clone());
        self.run_generation(stop, |problem, index, member, rng| {
            if index >= keep {
                let n_mutations = problem.k().div_ceil(3).min(8);
                (0..n_mutations).for_each(|_| mutate(problem, member, rng));
            }
            let work = member.run_lloyd(problem, LLOYD_SETTINGS, stop)?;
            Ok(SearchEffort { children: 0, work })
        })
    }

    fn extend(&mut self, _k: usize, _stop: StopConditions) -> Result<()> {
        Err(Error::InvalidInput(
            "The number of clusters cannot change in a search with size limits.".into(),
        ))
    }

    /// Does nothing, because [`super::finish_fit`] runs the final iterations on all rows.
    fn polish(&mut self, _stop: StopConditions) -> Result<()> {
        Ok(())
    }

    fn best_inertia(&self) -> f64 {
        self.members[0].inertia
    }

    fn best_centres(&self) -> Vec<f64> {
        self.problem.unscale_centres(&self.members[0].centres)
    }

    fn effort(&self) -> SearchEffort {
        self.effort
    }

    fn needs_more_precision(&self) -> bool {
        false
    }

    fn n_points(&self) -> usize {
        self.problem.n()
    }
}
