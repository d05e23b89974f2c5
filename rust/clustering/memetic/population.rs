//! The population of the memetic search, which Python advances one generation at a time.

use super::context::Context;
use super::index::{Chunk, Points, distinct_rows};
use super::member::Member;
use super::operators::Mate;
use super::state::KMeansSolution;
use crate::clustering::search::{KMeansSearch, SearchEffort, SearchSettings, StopConditions};
use crate::ensure;
use crate::error::Result;
use crate::kernels::{Float, Weights, check_weights};
use crate::matrix::Matrix;
use crate::parallel;
use crate::random::stream;

/// The maximum number of children that one member creates in parallel.
const MAX_BATCH_SIZE: usize = 12;
/// Children are created in parallel only if they take more CPU cycles than this on average.
const MIN_PARALLEL_CHILD_WORK: usize = 30_000;

/// Validates the input and creates the first generation. The search uses float32, which is twice as
/// fast, unless the inertia is too small to be accurate in float32.
pub fn start<U: Float>(
    rows: Matrix<U>,
    weights: Weights,
    settings: &SearchSettings,
    stop: StopConditions,
) -> Result<Box<dyn KMeansSearch>> {
    let (n, d) = (rows.n_rows(), rows.n_columns());
    check_weights(weights, n)?;
    let (factor, max_rows) = (settings.factor, u32::MAX as usize);
    ensure!(n < max_rows, "Expected under {max_rows} rows, but got {n}.");
    ensure!(
        settings.k > 0 && settings.population_size > 0,
        "The number of clusters and the population size must be at least 1."
    );
    let factor_fits = factor.len() == d;
    ensure!(factor_fits, "factor must have {d} values, one per column.");
    let init_fits = settings.init.is_none_or(|init| init.n_columns() == d);
    ensure!(init_fits, "init must have {d} columns, like the data.");
    let distinct = distinct_rows(rows, weights, stop.cancel)?;
    ensure!(!distinct.is_empty(), "At least one row weight must be > 0.");
    let points = Points::<f32>::new(rows, &distinct, factor, stop.cancel)?;
    let f32_search = Population::new(points, settings, stop)?;
    if !f32_search.needs_more_precision() {
        return Ok(Box::new(f32_search));
    }
    drop(f32_search);
    let points = Points::<f64>::new(rows, &distinct, factor, stop.cancel)?;
    Ok(Box::new(Population::new(points, settings, stop)?))
}

struct Population<T: Float> {
    points: Points<T>,
    members: Vec<Member<T>>,
    k: usize,
    seed: u64,
    /// The number of members requested so far, which gives each member its own random stream.
    n_created: u64,
    effort: SearchEffort,
}

impl<T: Float> Population<T> {
    fn new(points: Points<T>, settings: &SearchSettings, stop: StopConditions) -> Result<Self> {
        let mut inits = vec![Vec::new(); settings.population_size]; // Empty means k-means++.
        let init = settings.init.iter().flat_map(Matrix::rows);
        inits[0].extend(init.map(|centre| points.to_scaled(centre)));
        let mut population = Self {
            k: settings.k.min(points.n),
            points,
            members: Vec::new(),
            seed: settings.seed,
            n_created: 0,
            effort: SearchEffort::default(),
        };
        population.add_members(inits, stop)?;
        Ok(population)
    }

    /// Adds a member for each list of initial centres in `inits`, completed to k by k-means++.
    fn add_members(&mut self, inits: Vec<Vec<Vec<Chunk<T>>>>, stop: StopConditions) -> Result<()> {
        let points = &self.points;
        let context = Context { points, stop };
        let tasks = inits.iter().zip(self.n_created..);
        let new_members = parallel::try_map(tasks, stop.cancel, |(init, index)| {
            // After the deadline, create only the first member and those with initial centres.
            if index > 0 && init.is_empty() && stop.is_past_deadline() {
                return Ok(None);
            }
            Member::new(context, self.k, init, stream(self.seed, &[index])).map(Some)
        })?;
        self.n_created += inits.len() as u64;
        for member in new_members.into_iter().flatten() {
            self.effort.work += member.effort.work;
            self.members.push(member);
        }
        Ok(())
    }

    fn best_index(&self) -> usize {
        let inertia = |index: &usize| self.members[*index].solution.inertia;
        let best = (0..self.members.len()).min_by(|a, b| inertia(a).total_cmp(&inertia(b)));
        best.unwrap_or(0)
    }

    fn best(&self) -> &KMeansSolution<T> {
        &self.members[self.best_index()].solution
    }
}

impl<T: Float> KMeansSearch for Population<T> {
    /// Runs one generation: each member breeds for about `work` CPU cycles, with the rest as mates.
    fn breed(&mut self, work: usize, stop: StopConditions) -> Result<()> {
        let points = &self.points;
        let context = Context { points, stop };
        let snapshot = |member: &Member<T>| Mate::new(&member.solution);
        let snapshots: Vec<_> = self.members.iter().map(snapshot).collect();
        // The initial local searches count as k children in the average cost of a child.
        let n_children = self.effort.children + self.k;
        let is_costly = self.effort.work > MIN_PARALLEL_CHILD_WORK * n_children;
        let max_batch_size = if is_costly { MAX_BATCH_SIZE } else { 1 };
        // Allow two threads for each child, because its assignment passes run in parallel too.
        let batch_size =
            (parallel::available_threads() / (2 * snapshots.len())).min(max_batch_size);
        let tasks = self.members.iter_mut().enumerate();
        let efforts = parallel::try_map(tasks, stop.cancel, |(index, member)| {
            let mates = snapshots[..index].iter().chain(&snapshots[index + 1..]);
            member.breed(context, &mates.collect::<Vec<_>>(), work, batch_size)
        })?;
        for effort in efforts {
            self.effort.children += effort.children;
            self.effort.work += effort.work;
        }
        Ok(())
    }

    /// Keeps the best `keep` members (at least one), and adds new ones until there are `size`.
    fn renew(&mut self, keep: usize, size: usize, stop: StopConditions) -> Result<()> {
        self.members
            .sort_by(|a, b| a.solution.inertia.total_cmp(&b.solution.inertia));
        self.members.truncate(keep.max(1));
        let n_new = size.saturating_sub(self.members.len());
        self.add_members(vec![Vec::new(); n_new], stop) // No initial centres, so use k-means++.
    }

    /// Replaces each member by one with `k` centres: its current means, plus k-means++ seeds.
    fn extend(&mut self, k: usize, stop: StopConditions) -> Result<()> {
        let (min, max) = (self.k, self.points.n);
        ensure!(
            (min..=max).contains(&k),
            "The new number of centres must be from {min} to {max}, but is {k}."
        );
        let means = |member: &Member<T>| {
            let mean = |cluster| member.solution.mean(cluster).to_vec();
            (0..self.k).map(mean).collect()
        };
        let inits: Vec<_> = self.members.iter().map(means).collect();
        let n_old = inits.len();
        self.k = k;
        self.effort = SearchEffort::default();
        self.add_members(inits, stop)?;
        self.members.drain(..n_old);
        Ok(())
    }

    fn polish(&mut self, stop: StopConditions) -> Result<()> {
        let (best, points) = (self.best_index(), &self.points);
        self.members[best].polish(Context { points, stop })
    }

    fn best_inertia(&self) -> f64 {
        self.best().inertia * self.points.max_weight
    }

    fn best_centres(&self) -> Vec<f64> {
        let best = self.best();
        let centre = |cluster| self.points.to_original(best.mean(cluster));
        (0..best.k()).flat_map(centre).collect()
    }

    fn effort(&self) -> SearchEffort {
        self.effort
    }

    fn needs_more_precision(&self) -> bool {
        let is_f32 = size_of::<T>() < size_of::<f64>();
        // Below this limit, float32 rounding of the coordinates or underflow distorts the inertia.
        is_f32 && self.best().inertia <= (1e-9 * self.points.sum_of_squares).max(1e-25)
    }

    fn n_points(&self) -> usize {
        self.points.n
    }
}
