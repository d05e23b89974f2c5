//! The adaptive search behind ask and tell: the pending points, and the count of generations.

use std::collections::BTreeMap;

use super::archive::Archive;
use super::constraints::Constraints;
use super::pareto::FrontSearch;
pub use super::scheduler::{Options, Scheduler, Status};
use super::screening::Screening;
use super::state::SearchState;
use crate::ensure;
use crate::error::Result;
use crate::random::{Rng, stream};

/// The models take account of this many of the latest pending points.
const MAX_MODELLED_PENDING: usize = 64;

/// Every call must be given the same archive, to which the caller adds each result first.
pub struct Engine {
    options: Options,
    pub scheduler: Scheduler,
    /// While one of these exists, it proposes the points in place of the scheduler.
    screening: Option<Screening>,
    front: Option<FrontSearch>,
    rng: Rng,
    pending: BTreeMap<u64, Vec<f64>>,
    /// Each finished generation's numbers of candidates and evaluations, until the caller takes them.
    pub generations: Vec<(usize, usize)>,
    /// The number of evaluations since the last generation.
    n_uncounted: usize,
}

impl Engine {
    pub fn new(archive: &Archive, options: Options, seed: u64) -> Result<Self> {
        let (size, limit) = (options.population_size, options.population_limit);
        let is_inside = options
            .start
            .as_ref()
            .is_none_or(|x| archive.grid.contains(x));
        ensure!(is_inside, "The start point x0 is outside the search box.");
        ensure!(
            (2..=limit).contains(&size),
            "population_size must be from 2 to population_limit ({limit}), but got {size}."
        );
        Ok(Self {
            scheduler: Scheduler::new(options.clone()),
            screening: Screening::new(archive, &options),
            front: None,
            options,
            rng: stream(seed, &[]),
            pending: BTreeMap::new(),
            generations: Vec::new(),
            n_uncounted: 0,
        })
    }

    /// The next point, which never waits for a result. `z` is the Z-confidence.
    pub fn propose(
        &mut self,
        archive: &Archive,
        ticket: u64,
        z: f64,
        constraints: Constraints,
    ) -> Vec<f64> {
        let latest = self.pending.values().rev().take(MAX_MODELLED_PENDING);
        let state = &mut SearchState {
            archive,
            grid: &archive.grid,
            constraints,
            pending: latest.map(Vec::as_slice).collect(),
            rng: &mut self.rng,
            z,
            best_known: archive.best_value(),
        };
        let x = if let Some(front) = &mut self.front {
            front.propose(state, ticket)
        } else if let Some(x) = self
            .screening
            .as_mut()
            .and_then(|screening| screening.propose(state, ticket))
        {
            x
        } else {
            self.screening = None;
            self.scheduler.propose(state, ticket)
        };
        for (n_candidates, n_results) in std::mem::take(&mut self.scheduler.generations) {
            let n_evaluations = n_results.min(self.n_uncounted);
            self.n_uncounted -= n_evaluations;
            if n_evaluations > 0 {
                self.generations.push((n_candidates, n_evaluations));
            }
        }
        self.pending.insert(ticket, x.clone());
        x
    }

    /// Whether a pending proposal must be evaluated even if its point is known.
    pub fn needs_repeat(&self, archive: &Archive, ticket: u64) -> bool {
        let screened = self
            .screening
            .iter()
            .flat_map(|screening| &screening.subproblem);
        let mut subproblems = screened.chain(self.front.iter().flat_map(|front| &front.ends));
        archive.is_noisy
            || self.scheduler.is_repeat(ticket)
            || subproblems.any(|subproblem| subproblem.scheduler.is_repeat(ticket))
    }

    /// Takes the archive's evaluation `index`: the result of a ticket, or a point from elsewhere.
    /// `is_fresh` says whether it cost a run of the objective.
    pub fn observe(
        &mut self,
        archive: &Archive,
        index: usize,
        ticket: Option<u64>,
        is_fresh: bool,
    ) {
        if let Some(ticket) = ticket {
            self.pending.remove(&ticket);
        }
        if archive.has_objectives() {
            self.screening = None;
            let front = self
                .front
                .get_or_insert_with(|| FrontSearch::new(self.options.clone()));
            // Each point that was chosen from a population is a generation of its own.
            if front.observe(archive, index, ticket) && is_fresh {
                self.generations.push((self.options.population_size, 1));
            }
            return;
        }
        if let Some(screening) = &mut self.screening {
            screening.observe(archive, index, ticket);
        }
        let is_candidate = ticket.is_some_and(|ticket| self.scheduler.is_candidate(ticket));
        self.scheduler.observe(archive, index, ticket);
        // Outside CMA-ES, a fixed number of evaluations makes a generation.
        let size = self
            .options
            .population_size
            .min(archive.grid.dimension() + 1);
        self.n_uncounted += usize::from(is_fresh && ticket.is_some());
        if self.n_uncounted >= size && !is_candidate {
            self.n_uncounted -= size;
            self.generations.push((size, size));
        }
    }

    pub fn status(&self, archive: &Archive) -> Status {
        match &self.front {
            Some(front) => Status {
                meets_stop: front.meets_stop,
                ..Status::default()
            },
            None => self.scheduler.status(archive),
        }
    }
}
