//! The adaptive search behind ask and tell: tickets, and the count of generations.

use std::collections::BTreeMap;

use super::archive::Archive;
use super::constraints::Constraints;
use super::outputs::{ConstrainedSearch, FrontSearch};
use super::schedule::{Origin, Role, Schedule};
use super::state::SearchState;
use super::trust_region::convergence::StoppingRule;
use crate::ensure;
use crate::error::Result;
use crate::random::{Rng, stream};

/// A model takes account of this many of the latest points that are out.
const MAX_AWAITED: usize = 64;

pub struct Options {
    pub seed: u64,
    /// A first point, which the caller evaluates and reports without a ticket.
    pub start: Option<Vec<f64>>,
    pub population_size: usize,
    /// P_max, up to which restarts enlarge the population.
    pub population_limit: usize,
    pub stop: Option<StoppingRule>,
}

/// What a run has shown so far. [`Schedule`] describes each.
pub struct Verdict {
    pub meets_stop: bool,
    pub is_settled: bool,
    pub finds_new_basins: bool,
}

/// The first success shows which one a run needs.
enum Strategy {
    Plain(Box<Schedule>),
    Constrained(Box<ConstrainedSearch>),
    Front(Box<FrontSearch>),
}

/// Every call must be given the same archive, to which the caller adds each outcome first.
pub struct Engine {
    strategy: Strategy,
    stop: Option<StoppingRule>,
    rng: Rng,
    pending: BTreeMap<u64, (Vec<f64>, Origin)>,
    /// Each finished generation's candidates and evaluations, until the caller takes them.
    pub generations: Vec<(usize, usize)>,
    /// Of the first population.
    size: usize,
    /// Outside CMA-ES, this many evaluations make a generation.
    batch: usize,
    /// The evaluations since the last generation.
    uncounted: usize,
}

impl Engine {
    pub fn new(archive: &Archive, options: Options) -> Result<Self> {
        let (size, limit, start) = (
            options.population_size,
            options.population_limit,
            options.start,
        );
        let is_inside = start.as_ref().is_none_or(|x| archive.grid.contains(x));
        ensure!(is_inside, "The start point x0 is outside the search box.");
        ensure!(
            (2..=limit).contains(&size),
            "population_size must be from 2 to population_limit ({limit}), but got {size}."
        );
        Ok(Self {
            strategy: Strategy::Plain(Box::new(Schedule::new(start, size, limit, options.stop))),
            stop: options.stop,
            size,
            rng: stream(options.seed, &[]),
            pending: BTreeMap::new(),
            generations: Vec::new(),
            batch: size.min(archive.grid.dimension() + 1),
            uncounted: 0,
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
        let best_known = self.schedule().map_or(archive.best_value(), |schedule| {
            schedule.best_known(archive)
        });
        let latest = self.pending.values().rev().take(MAX_AWAITED);
        let mut state = SearchState {
            archive,
            grid: &archive.grid,
            constraints,
            pending: latest.map(|(x, _)| &x[..]).collect(),
            rng: &mut self.rng,
            z,
            best_known,
        };
        let ((x, origin), finished) = match &mut self.strategy {
            Strategy::Plain(schedule) => (
                schedule.propose(&mut state),
                std::mem::take(&mut schedule.generations),
            ),
            Strategy::Constrained(search) => (
                (search.propose(&mut state, ticket), Origin::Outside),
                Vec::new(),
            ),
            Strategy::Front(search) => (
                (
                    search.propose(&mut state, ticket, self.size),
                    Origin::Outside,
                ),
                Vec::new(),
            ),
        };
        for (candidates, results) in finished {
            let evaluations = results.min(self.uncounted);
            self.uncounted -= evaluations;
            if evaluations > 0 {
                self.generations.push((candidates, evaluations));
            }
        }
        self.pending.insert(ticket, (x.clone(), origin));
        x
    }

    /// Hears of the archive's evaluation `index`: a ticket's, or without one from elsewhere.
    /// `spent` says whether it cost a run of the objective.
    pub fn observe(&mut self, archive: &Archive, index: usize, ticket: Option<u64>, spent: bool) {
        let asked = ticket.and_then(|ticket| self.pending.remove(&ticket));
        let origin = asked.map_or(Origin::Outside, |(_, origin)| origin);
        if self.schedule().is_some() && !archive[index].objectives.is_empty() {
            self.strategy = Strategy::Front(Box::default());
        } else if self.schedule().is_some() && !archive[index].margins.is_empty() {
            self.strategy = Strategy::Constrained(Box::default());
        }
        match &mut self.strategy {
            Strategy::Plain(schedule) => schedule.observe(archive, index, origin),
            Strategy::Constrained(search) => search.observe(archive, index, ticket, self.stop),
            Strategy::Front(search) => {
                // There, each bred point is a generation of its own.
                let was_bred = search.observe(archive, index, ticket, self.stop);
                return self
                    .generations
                    .extend((was_bred && spent).then_some((self.size, 1)));
            }
        }
        self.uncounted += usize::from(spent && ticket.is_some());
        if self.uncounted >= self.batch && !matches!(origin, Origin::Stage(_, Role::Candidate)) {
            self.uncounted -= self.batch;
            self.generations.push((self.batch, self.batch));
        }
    }

    /// The schedule of a run that has one value and no simulated constraint.
    pub fn schedule(&self) -> Option<&Schedule> {
        match &self.strategy {
            Strategy::Plain(schedule) => Some(schedule),
            _ => None,
        }
    }

    pub fn verdict(&self, archive: &Archive) -> Verdict {
        match &self.strategy {
            Strategy::Plain(schedule) => Verdict {
                meets_stop: schedule.meets_stop(archive),
                is_settled: schedule.is_settled(archive),
                finds_new_basins: schedule.finds_new_basins(),
            },
            Strategy::Constrained(search) => Verdict {
                meets_stop: search.meets_stop,
                is_settled: search.is_settled(archive),
                finds_new_basins: search.finds_new_basins(),
            },
            Strategy::Front(search) => Verdict {
                meets_stop: search.meets_stop,
                is_settled: false,
                finds_new_basins: true,
            },
        }
    }

    /// See [`Schedule::minima`].
    pub fn minima(&self, archive: &Archive) -> Vec<(usize, bool)> {
        match &self.strategy {
            Strategy::Plain(schedule) => schedule.minima(archive),
            Strategy::Constrained(search) => search.minima(archive),
            Strategy::Front(_) => Vec::new(),
        }
    }
}
