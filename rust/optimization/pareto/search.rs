//! The search for a front. Most steps evolve a population on models around one point of the front,
//! and evaluate the candidate that is expected to add the most hypervolume. The other steps extend
//! the front at its ends, each of which has a scheduler for its own objective.
//!
//! Similar candidates share one evaluation: once a point is evaluated or pending, its neighbours
//! have no hypervolume left to add.

use std::collections::{BTreeMap, HashMap};

use rand::RngExt;

use super::evolution::{Candidate, Predictor};
use super::normaliser::{Normaliser, extremes};
use crate::optimization::algebra::{ascending, squared_distance};
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::dominance::{covers, dominates, improvement};
use crate::optimization::gp::outputs::OutputFitters;
use crate::optimization::initial_design::random_point;
use crate::optimization::local::radius::{StepOutcome, radius_factor};
use crate::optimization::scheduler::Options;
use crate::optimization::state::SearchState;
use crate::optimization::subproblem::Subproblem;
use crate::optimization::window::Window;

/// The most candidates whose hypervolume improvement is computed.
const MAX_SCORED: usize = 40;

pub struct FrontSearch {
    options: Options,
    /// The feasible evaluations that no other dominates or, without any, the least infeasible one.
    front: Vec<usize>,
    /// For each of them, the side of its trust region, which is a box.
    sides: HashMap<usize, f64>,
    /// The search for each objective's end of the front.
    pub ends: Vec<Subproblem>,
    fitters: OutputFitters,
    /// For each pending step, the point that it began at and the side of its trust region.
    pending: BTreeMap<u64, (usize, f64)>,
    /// Whether the last candidate failed to join the front. Only then may a step go to an end.
    was_rejected: bool,
    n_end_steps: usize,
    /// The number of results since one moved the front by more than the tolerance.
    n_idle: usize,
    pub meets_stop: bool,
}

impl FrontSearch {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            front: Vec::new(),
            sides: HashMap::new(),
            ends: Vec::new(),
            fitters: OutputFitters::default(),
            pending: BTreeMap::new(),
            was_rejected: false,
            n_end_steps: 0,
            n_idle: 0,
            meets_stop: false,
        }
    }

    pub fn propose(&mut self, state: &mut SearchState, ticket: u64) -> Vec<f64> {
        let (archive, grid) = (state.archive, state.grid);
        let whole = Window::around(grid, &archive[self.front[0]].x, 0.0);
        let n_points = archive.n_successes + state.pending.len();
        if n_points <= state.dimension() {
            return random_point(state, &whole);
        }
        if std::mem::take(&mut self.was_rejected)
            && state.rng.random::<f64>() < TUNED.end_step_probability
        {
            return self.end_step(state, ticket);
        }
        let anchor = self.choose_anchor(state);
        let side = if state.rng.random::<f64>() < TUNED.global_step_probability {
            2.0
        } else {
            self.sides[&anchor]
        };
        let window = whole.narrowed(grid, &archive[anchor].x, side);
        let Some(predictor) = self.predictor(anchor, side, &whole, state) else {
            return random_point(state, &whole);
        };
        let size = self.options.population_size;
        let is_inside = |x: &&Vec<f64>| {
            window
                .to_unit(x)
                .iter()
                .all(|share| (0.0..=1.0).contains(share))
        };
        let latest = self.front.iter().rev().map(|&index| &archive[index].x);
        let seeds = latest.filter(is_inside).take(size / 2).cloned().collect();
        let population = predictor.evolve(seeds, size, &window, state);
        self.pending.insert(ticket, (anchor, side));
        let chosen = self.choose_candidate(population, &predictor, &window, state);
        chosen.unwrap_or_else(|| random_point(state, &window))
    }

    fn end_step(&mut self, state: &mut SearchState, ticket: u64) -> Vec<f64> {
        let archive = state.archive;
        if self.ends.is_empty() {
            let successes = archive
                .recent()
                .filter(|&index| archive[index].value.is_finite());
            let all = successes.chain(self.front.iter().copied());
            let ranges = Normaliser::of(all.map(|index| &archive[index].objectives)).range;
            for objective in 0..ranges.len() {
                // The other objectives break ties, so that the end is not dominated.
                let mut weights: Vec<f64> = ranges
                    .iter()
                    .map(|range| TUNED.end_tie_weight / range)
                    .collect();
                weights[objective] = ranges[objective].recip();
                let axes = (0..state.dimension()).collect();
                let base = vec![0.0; state.dimension()];
                let options = Options {
                    stop: None,
                    ..self.options.clone()
                };
                self.ends
                    .push(Subproblem::new(archive, axes, base, weights, &options));
            }
        }
        self.n_end_steps += 1;
        let objective = self.n_end_steps % self.ends.len();
        self.ends[objective].propose(state, ticket)
    }

    /// Models of the evaluations that are nearest to `anchor`.
    fn predictor(
        &mut self,
        anchor: usize,
        side: f64,
        whole: &Window,
        state: &SearchState,
    ) -> Option<Predictor> {
        let (archive, centre) = (state.archive, &state.archive[anchor].x);
        let older = self
            .front
            .iter()
            .copied()
            .filter(|&index| index < archive.recent().start);
        let known: Vec<usize> = archive.recent().chain(older).collect();
        let distances: Vec<f64> = known
            .iter()
            .map(|&index| whole.distance(&archive[index].x, centre))
            .collect();
        let order = ascending(&distances);
        let count = archive
            .model_size(archive.is_noisy)
            .max(TUNED.front_training_points as usize);
        let pool: Vec<usize> = order
            .iter()
            .take(count)
            .map(|&position| known[position])
            .collect();
        // A basis that follows the points' spacing keeps the hyperparameters valid from step to step.
        let spacing = distances[order[(2 * state.dimension()).min(order.len() - 1)]];
        let basis = whole.basis(centre.clone(), spacing.max(0.1 * side.min(1.0)));
        let models = self.fitters.fit(archive, &pool, &basis, &state.pending)?;

        // A front of very few points says nothing of an objective's range.
        let mut points = self.front.clone();
        if points.len() <= models.objectives.len() {
            points.extend(
                models.objectives[0]
                    .members
                    .iter()
                    .take(state.dimension() + 2),
            );
        }
        let normaliser = Normaliser::of(points.iter().map(|&index| &archive[index].objectives));
        let clearance = if archive.is_noisy {
            TUNED.noisy_clearance
        } else {
            TUNED.boundary_step_clearance
        };
        Some(Predictor::new(models, normaliser, clearance))
    }

    /// The winner of a tournament for the point of the front that has the most room beside it.
    fn choose_anchor(&self, state: &mut SearchState) -> usize {
        let objectives = self
            .front
            .iter()
            .map(|&index| &state.archive[index].objectives);
        let normaliser = Normaliser::of(objectives.clone());
        let points: Vec<Vec<f64>> = objectives
            .map(|point| normaliser.normalise(point.clone()))
            .collect();
        let score = |own: usize| {
            if points
                .iter()
                .any(|other| *other != points[own] && covers(other, &points[own]))
            {
                return 0.0;
            }
            let mut squares: Vec<f64> = points
                .iter()
                .map(|other| squared_distance(other, &points[own]))
                .collect();
            let nth = points[own].len().min(squares.len() - 1);
            *squares.select_nth_unstable_by(nth, f64::total_cmp).1
        };
        let entrants =
            (0..TUNED.anchor_tournament as usize).map(|_| state.rng.random_range(0..points.len()));
        let winner = entrants
            .map(|own| (score(own), own))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        self.front[winner.map_or(0, |(_, own)| own)]
    }

    /// The new candidate that may add the most hypervolume or, if none may add any, the most uncertain.
    fn choose_candidate(
        &self,
        mut population: Vec<Candidate>,
        predictor: &Predictor,
        window: &Window,
        state: &mut SearchState,
    ) -> Option<Vec<f64>> {
        let archive = state.archive;
        let (models, normaliser) = (&predictor.models, &predictor.normaliser);
        let least_violation = population.first()?.violation;
        population.retain(|candidate| {
            candidate.violation <= 1.001 * least_violation && state.is_new(&candidate.x)
        });
        population.truncate(MAX_SCORED);

        let predicted = |x: &[f64]| predictor.predict(x.to_vec(), state).objectives;
        let mut known: Vec<Vec<f64>> = state.pending.iter().map(|x| predicted(x)).collect();
        for point in self
            .front
            .iter()
            .map(|&index| &archive[index])
            .filter(|point| point.is_feasible())
        {
            // With noise, the front's own values are lucky ones.
            known.push(if archive.is_noisy {
                predicted(&point.x)
            } else {
                normaliser.normalise(point.objectives.clone())
            });
        }
        let candidates = population.iter().map(|candidate| &candidate.objectives);
        let undominated = candidates.filter(|own| !known.iter().any(|other| covers(other, own)));
        let [_, mut reference] = extremes(known.iter().chain(undominated));
        for value in &mut reference {
            *value = value.min(TUNED.max_reference) + TUNED.reference_margin;
        }

        let score = |candidate: &Candidate| {
            let z = models.objectives[0].basis.to_local(&candidate.x);
            let lower_bounds = models.objectives.iter().map(|model| {
                let (mean, deviation) = model.predict(&z);
                model
                    .warped
                    .unwarp(mean - TUNED.front_z_factor * state.z * deviation)
            });
            let added = improvement(&normaliser.normalise(lower_bounds), &known, &reference);
            (added, models.objectives[0].relative_variance(&z))
        };
        let scored = population
            .into_iter()
            .map(|candidate| (score(&candidate), candidate));
        let (_, best) =
            scored.max_by(|(a, _), (b, _)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
        let added = |candidate: &Candidate| improvement(&candidate.objectives, &known, &reference);
        Some(predictor.refine(best, added, window, state))
    }

    /// Returns whether the point was chosen from a population.
    pub fn observe(&mut self, archive: &Archive, index: usize, ticket: Option<u64>) -> bool {
        for end in &mut self.ends {
            end.observe(archive, index, ticket);
        }
        let point = |index: usize| (archive[index].violation(), &archive[index].objectives[..]);
        let joins = archive[index].value.is_finite()
            && !self.front.iter().any(|&old| {
                dominates(point(old), point(index))
                    || point(old).0 > 0.0 && point(old).0 == point(index).0
            });
        self.test_stop(archive, index, joins);

        let step = ticket.and_then(|ticket| self.pending.remove(&ticket));
        if joins {
            for old in self
                .front
                .extract_if(.., |old| dominates(point(index), point(*old)))
            {
                self.sides.remove(&old);
            }
            self.front.push(index);
            self.sides.insert(index, TUNED.front_initial_side);
        }
        let Some((anchor, side)) = step else {
            return false;
        };
        self.was_rejected = !joins;
        let window = Window::around(&archive.grid, &archive[anchor].x, 0.0);
        // The radius of a box is half of its side.
        let length = (2.0 * window.distance(&archive[anchor].x, &archive[index].x) / side).min(1.0);
        let outcome = if joins {
            StepOutcome::VerySuccessful
        } else {
            StepOutcome::Rejected
        };
        let next_side = (side * radius_factor(outcome, length, archive.grid.dimension())).min(1.0);
        if joins {
            self.sides.insert(index, next_side);
        } else if let Some(own) = self.sides.get_mut(&anchor).filter(|own| side <= **own) {
            // A region that has shrunk to nothing has found all that it can, and starts again.
            *own = if next_side < 1e-4 {
                TUNED.front_initial_side
            } else {
                next_side
            };
        }
        true
    }

    /// `joins` says whether evaluation `index` is about to join the front.
    fn test_stop(&mut self, archive: &Archive, index: usize, joins: bool) {
        let (Some(stop), new) = (self.options.stop, &archive[index]) else {
            return;
        };
        let is_within_tolerance = |&old: &usize| {
            let mut pairs = archive[old].objectives.iter().zip(&new.objectives);
            archive[old].is_feasible() && pairs.all(|(&old, new)| old - new <= stop.tolerance(old))
        };
        if joins && !self.front.iter().any(is_within_tolerance) {
            self.n_idle = 0;
        } else if new.value.is_finite() {
            self.n_idle += 1;
        }
        self.meets_stop = self.n_idle >= 2 * stop.window && archive.best.is_some();
    }
}
