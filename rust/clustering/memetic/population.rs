//! The population, advanced one generation at a time by Python.

use super::context::Context;
use super::index::{Octet, Points, distinct_rows};
use super::member::Member;
use super::operators::Mate;
use super::state::Solution;
use crate::clustering::search::{KMeansSearch, SearchEffort, SearchSettings, StopConditions};
use crate::ensure;
use crate::error::Result;
use crate::kernels::{Float, Weights, check_weights};
use crate::matrix::Matrix;
use crate::parallel;
use crate::random::stream;

const MOST_ABREAST: usize = 12;
/// Cheaper children, in cycles, are not worth another thread.
const SMALL_CHILD: usize = 30_000;

/// Builds the first generation: in float32, which is twice as fast, wherever that is fine enough.
pub fn start<U: Float>(
    rows: Matrix<U>,
    weights: Weights,
    settings: &SearchSettings,
    limits: StopConditions,
) -> Result<Box<dyn KMeansSearch>> {
    let (n, d) = (rows.n_rows(), rows.n_columns());
    check_weights(weights, n)?;
    let (factor, most) = (settings.factor, u32::MAX as usize);
    ensure!(n < most, "a search takes fewer than {most} rows");
    ensure!(
        settings.k > 0 && settings.population_size > 0,
        "a search needs centres and members"
    );
    ensure!(
        factor.len() == d,
        "the scaling does not match the {d} columns"
    );
    let init_fits = settings.init.is_none_or(|init| init.n_columns() == d);
    ensure!(init_fits, "init must have {d} columns");
    let distinct = distinct_rows(rows, weights, limits.cancel)?;
    ensure!(!distinct.is_empty(), "no row has any weight");
    let points = Points::<f32>::new(rows, &distinct, factor, limits.cancel)?;
    let single = Population::new(points, settings, limits)?;
    if !single.needs_more_precision() {
        return Ok(Box::new(single));
    }
    drop(single);
    let points = Points::<f64>::new(rows, &distinct, factor, limits.cancel)?;
    Ok(Box::new(Population::new(points, settings, limits)?))
}

struct Population<T: Float> {
    points: Points<T>,
    members: Vec<Member<T>>,
    k: usize,
    seed: u64,
    /// Members made so far, which names each one's random stream.
    n_born: u64,
    spent: SearchEffort,
}

impl<T: Float> Population<T> {
    fn new(points: Points<T>, settings: &SearchSettings, limits: StopConditions) -> Result<Self> {
        let mut starts = vec![Vec::new(); settings.population_size];
        let init = settings.init.iter().flat_map(Matrix::rows);
        starts[0].extend(init.map(|centre| points.encode(centre)));
        let mut population = Self {
            k: settings.k.min(points.n),
            points,
            members: Vec::new(),
            seed: settings.seed,
            n_born: 0,
            spent: SearchEffort::default(),
        };
        population.add_members(starts, limits)?;
        Ok(population)
    }

    fn add_members(
        &mut self,
        starts: Vec<Vec<Vec<Octet<T>>>>,
        limits: StopConditions,
    ) -> Result<()> {
        let context = Context::new(&self.points, limits);
        let born = parallel::try_map(
            starts.iter().zip(self.n_born..),
            limits.cancel,
            |(given, index)| {
                // Past the deadline one member is enough.
                let wanted = index == 0 || !context.is_past_deadline() || !given.is_empty();
                wanted
                    .then(|| Member::new(context, self.k, given, stream(self.seed, &[index])))
                    .transpose()
            },
        )?;
        self.n_born += starts.len() as u64;
        self.spent.work += born
            .iter()
            .flatten()
            .map(|member| member.spent.work)
            .sum::<usize>();
        self.members.extend(born.into_iter().flatten());
        Ok(())
    }

    fn best_index(&self) -> usize {
        let inertia = |index: &usize| self.members[*index].solution.inertia;
        (0..self.members.len())
            .min_by(|a, b| inertia(a).total_cmp(&inertia(b)))
            .unwrap_or(0)
    }

    fn best(&self) -> &Solution<T> {
        &self.members[self.best_index()].solution
    }
}

impl<T: Float> KMeansSearch for Population<T> {
    fn breed(&mut self, work: usize, limits: StopConditions) -> Result<()> {
        let context = Context::new(&self.points, limits);
        let parents: Vec<_> = self
            .members
            .iter()
            .map(|member| Mate::of(&member.solution))
            .collect();
        // A child's passes can use a few threads themselves.
        let pays = self.spent.work > SMALL_CHILD * (self.spent.children + self.k);
        let abreast = (parallel::available_threads() / (2 * parents.len())).min(if pays {
            MOST_ABREAST
        } else {
            1
        });
        let broods = parallel::try_map(
            self.members.iter_mut().enumerate(),
            limits.cancel,
            |(index, member)| {
                let mates: Vec<_> = parents[..index]
                    .iter()
                    .chain(&parents[index + 1..])
                    .collect();
                member.breed(context, &mates, work, abreast)
            },
        )?;
        for brood in broods {
            self.spent.children += brood.children;
            self.spent.work += brood.work;
        }
        Ok(())
    }

    fn renew(&mut self, keep: usize, size: usize, limits: StopConditions) -> Result<()> {
        self.members
            .sort_by(|a, b| a.solution.inertia.total_cmp(&b.solution.inertia));
        self.members.truncate(keep.max(1));
        let n_new = size.saturating_sub(self.members.len());
        self.add_members(vec![Vec::new(); n_new], limits)
    }

    fn extend(&mut self, k: usize, limits: StopConditions) -> Result<()> {
        ensure!(
            (self.k..=self.points.n).contains(&k),
            "cannot go from {} centres to {k}",
            self.k
        );
        let means = |member: &Member<T>| {
            (0..self.k)
                .map(|cluster| member.solution.mean(cluster).to_vec())
                .collect()
        };
        let starts: Vec<_> = self.members.iter().map(means).collect();
        let n_old = starts.len();
        (self.k, self.spent) = (k, SearchEffort::default());
        self.add_members(starts, limits)?;
        self.members.drain(..n_old);
        Ok(())
    }

    fn polish(&mut self, limits: StopConditions) -> Result<()> {
        let best = self.best_index();
        self.members[best].polish(Context::new(&self.points, limits))
    }

    fn best_inertia(&self) -> f64 {
        self.best().inertia * self.points.weight_unit
    }

    fn best_centres(&self) -> Vec<f64> {
        let best = self.best();
        (0..best.k())
            .flat_map(|cluster| self.points.decode(best.mean(cluster)))
            .collect()
    }

    fn effort(&self) -> SearchEffort {
        self.spent
    }

    fn needs_more_precision(&self) -> bool {
        let single = size_of::<T>() < size_of::<f64>();
        single && self.best().inertia <= (1e-9 * self.points.magnitude).max(1e-25)
    }

    fn n_points(&self) -> usize {
        self.points.n
    }
}
