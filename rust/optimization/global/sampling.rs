//! One round of global sampling, which ends with a point in a new basin if it finds one.
//!
//! Half of the points fill the space whatever the models predict, and the others go where the models
//! predict that values may be low. Then the best cluster that no local search has seen is tested,
//! as in hill-valley clustering (Maree et al., 2018): if the midpoint of its link lies above the
//! straight line between the two ends, they do not share one convex basin.

use std::collections::HashSet;

use rand::RngExt;

use super::links::{Link, candidate};
use crate::optimization::algebra::{add_scaled, scaled};
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::gp::fit::{Fitter, Purpose};
use crate::optimization::gp::outputs::OutputFitters;
use crate::optimization::local::search::{Aim, LocalSearch};
use crate::optimization::representatives::Representatives;
use crate::optimization::state::SearchState;

/// What the models of one round pass on to those of the next.
#[derive(Clone)]
pub struct GlobalFitters {
    objective: Fitter,
    outputs: OutputFitters,
}

impl Default for GlobalFitters {
    fn default() -> Self {
        Self {
            objective: Fitter::new(Purpose::Global, Vec::new()),
            outputs: OutputFitters::default(),
        }
    }
}

pub struct GlobalSampling {
    summary: Representatives,
    pub fitters: GlobalFitters,
    /// The round's indices in the archive.
    results: Vec<usize>,
    phase: Phase,
    /// Whether a constrained search from this round is fitted to the round's own points only.
    is_independent: bool,
}

#[derive(Clone, Copy)]
enum Phase {
    Sampling,
    /// The midpoint of this link is being evaluated.
    Testing(Link),
    Done(Option<Link>),
}

pub enum Next {
    Sample(Vec<f64>),
    Midpoint(Vec<f64>),
    /// The round is over. If it has found a new basin, this is the link that leads out of it.
    Done(Option<Link>),
}

impl GlobalSampling {
    pub fn new(summary: Representatives, mut fitters: GlobalFitters, is_independent: bool) -> Self {
        fitters.objective.pool.clone_from(&summary.members);
        Self {
            summary,
            fitters,
            results: Vec::new(),
            phase: Phase::Sampling,
            is_independent,
        }
    }

    /// `assigned` are the evaluations whose basin is known.
    pub fn next(&mut self, state: &mut SearchState, assigned: &mut HashSet<usize>) -> Next {
        let is_sampled = self.results.len() >= state.dimension() + 2;
        match self.phase {
            Phase::Done(link) => Next::Done(link),
            Phase::Sampling if is_sampled => {
                let Some(link) = candidate(state.archive, &self.summary, assigned) else {
                    return Next::Done(None);
                };
                assigned.insert(link.root);
                let [root, better] = [link.root, link.better].map(|end| &state.archive[end]);
                // With residuals or constraints, a local search costs too little to need a test.
                if link.changes_choice(state.archive)
                    || state.archive.has_residuals()
                    || state.archive.has_violation
                {
                    return Next::Done(Some(link));
                }
                self.phase = Phase::Testing(link);
                let midpoint = scaled(&add_scaled(&root.x, 1.0, &better.x), 0.5);
                Next::Midpoint(state.grid.snap(midpoint))
            }
            _ => {
                let follows_model = state.rng.random::<bool>();
                let promising = follows_model.then(|| self.promising_point(state));
                Next::Sample(
                    promising
                        .flatten()
                        .unwrap_or_else(|| self.space_filling_point(state)),
                )
            }
        }
    }

    pub fn observe(&mut self, archive: &Archive, index: usize, is_midpoint: bool) {
        self.fitters.objective.add(index);
        self.summary.add(&archive.evaluations, index);
        self.results.push(index);
        if is_midpoint && let Phase::Testing(link) = self.phase {
            let chord = 0.5 * archive[link.root].value + 0.5 * archive[link.better].value;
            let is_hill = archive[index].feasible_value()
                > chord + archive.negligible(chord) + TUNED.hill_noise_margin * archive.noise;
            self.phase = Phase::Done(is_hill.then_some(link));
        }
    }

    /// A local search from the round's best point, even though that may lie in a known basin.
    pub fn search_from_best(&mut self, archive: &Archive) -> Option<LocalSearch> {
        archive.sort_by_rank(&mut self.results);
        let root = *self.results.first()?;

        archive[root]
            .value
            .is_finite()
            .then(|| self.search(archive, root))
    }

    /// A local search from evaluation `root`, which keeps that point's categories.
    pub fn search(&self, archive: &Archive, root: usize) -> LocalSearch {
        let window = self
            .summary
            .window
            .clone()
            .with_fixed_categories(&archive.grid);
        let basis = window.basis(archive[root].x.clone(), TUNED.initial_radius);
        // The points of earlier searches show where the constraints are, but they also lead a new
        // search back to the known minimum.
        let fitter = if !archive.has_violation {
            Fitter::among(self.summary.members.clone())
        } else if self.is_independent {
            Fitter::among(self.results.clone())
        } else {
            Fitter::among(archive.recent())
        };
        LocalSearch::new(archive, root, basis, fitter, Aim::Best)
    }

    /// The feasible point that is farthest from all others, among some random ones.
    fn space_filling_point(&self, state: &mut SearchState) -> Vec<f64> {
        let window = &self.summary.window;
        let mut best = ((f64::INFINITY, 0.0), Vec::new());
        for _ in 0..TUNED.space_filling_draws as usize {
            let x = window.draw(state.grid, state.rng, TUNED.bound_margin);
            // Failures count as nearer, so that a failing region is sampled less densely.
            let known = self
                .summary
                .members
                .iter()
                .map(|&i| &state.archive[i])
                .map(|other| {
                    let weight = if other.value.is_finite() { 1.0 } else { 0.5 };
                    weight * window.distance(&x, &other.x)
                });
            let pending = state.pending.iter().map(|other| window.distance(&x, other));
            let distance = known.chain(pending).fold(1.0, f64::min);
            let score = (state.constraints.violation(&x), -distance);
            if score < best.0 || best.1.is_empty() {
                best = (score, x);
            }
        }
        best.1
    }

    /// The point with the lowest confidence bound, by random search.
    fn promising_point(&mut self, state: &mut SearchState) -> Option<Vec<f64>> {
        let (window, archive) = (&self.summary.window, state.archive);
        let basis = window.basis(window.point(|_| 0.5), TUNED.global_model_radius);
        let GlobalFitters { objective, outputs } = &mut self.fitters;
        let model = objective.fit(archive, &basis, &state.pending)?;
        let outputs = archive
            .has_violation
            .then(|| outputs.fit(archive, &objective.pool, &basis, &state.pending))
            .flatten();
        if model.is_flat() && outputs.is_none() {
            return None;
        }
        let confidence = TUNED.sampling_z_factor * state.z;
        let mut best = (
            (f64::INFINITY, 0.0),
            window.draw(state.grid, state.rng, 0.0),
        );
        let n_draws = TUNED.acquisition_draws as usize
            * if outputs.is_some() {
                TUNED.constrained_draws_factor as usize
            } else {
                1
            };
        for draw in 0..n_draws {
            let x = if draw < n_draws / 2 {
                window.draw(state.grid, state.rng, TUNED.bound_margin)
            } else {
                let around = window.basis(best.1.clone(), TUNED.acquisition_step);
                state.grid.snap(around.to_box(&state.direction()))
            };
            let z = basis.to_local(&x);
            let (mean, deviation) = model.predict(&z);

            let cheap_violation = state.constraints.violation(&x);
            let penalty = if cheap_violation > 0.0 {
                4.0 + cheap_violation
            } else {
                let violation = outputs
                    .as_ref()
                    .map_or(0.0, |outputs| outputs.violation(&z));
                f64::from(!state.is_new(&x))
                    + f64::from(model.failure_risk(&z) > 0.0)
                    + violation.tanh()
            };
            let score = (penalty, mean - confidence * deviation);
            if score < best.0 {
                best = (score, x);
            }
        }
        Some(best.1)
    }
}
