//! Surrogate-assisted CMA-ES: which candidates are evaluated, and when a population is finished.
//!
//! A generation evaluates its most promising candidates, one by one, until the intervals `mean +- Z
//! sd` decide the selection of half of the population. The model ranks the rest.

use super::cma::Distribution;
use crate::optimization::algebra::Eigen;
use crate::optimization::archive::Archive;
use crate::optimization::basis::Basis;
use crate::optimization::constants::TUNED;
use crate::optimization::gp::fit::{Fitter, Purpose};
use crate::optimization::gp::model::Surrogate;
use crate::optimization::local::search::{Aim, LocalSearch};
use crate::optimization::representatives::Representatives;
use crate::optimization::state::SearchState;
use crate::optimization::trust_region::TrustRegion;
use crate::optimization::window::Window;

pub struct Population {
    /// In window coordinates.
    distribution: Distribution,
    window: Window,
    basis: Basis,
    fitter: Fitter,
    size: usize,
    best: Option<usize>,
    candidates: Vec<Candidate>,
    /// The number of results that are not yet counted to a generation.
    n_results: usize,
    values: Vec<f64>,
    /// The distribution's width at the last local search.
    last_width: f64,
}

struct Candidate {
    /// The sample before rounding, which updates the distribution.
    sample: Vec<f64>,
    /// The sample after rounding, which is the point to evaluate.
    x: Vec<f64>,
    violation: f64,
    is_proposed: bool,
}

/// The model's prediction for a candidate. Candidates are ranked by `penalty` first.
struct Prediction {
    penalty: f64,
    mean: f64,
    half_width: f64,
}

#[derive(PartialEq, Eq)]
pub enum PopulationStatus {
    Continue,
    /// The distribution has narrowed enough to try a local search from its best point.
    Polish,
    Finished,
}

impl Population {
    pub fn new(summary: Representatives, best: &[f64], size: usize) -> Self {
        let Representatives {
            window, members, ..
        } = summary;

        let distribution = Distribution::new(window.to_unit(best), TUNED.cma_initial_sigma);
        Self {
            last_width: width(&distribution),
            basis: basis_of(&distribution, &window),
            fitter: Fitter::new(Purpose::Ranking, members),
            size,
            best: None,
            distribution,
            window,
            candidates: Vec::new(),
            n_results: 0,
            values: Vec::new(),
        }
    }

    pub fn review(&mut self, state: &SearchState) -> PopulationStatus {
        let n_recent = (TUNED.cma_history * state.dimension() as f64) as usize + 6;
        let Some(first) = self.values.len().checked_sub(n_recent) else {
            return PopulationStatus::Continue;
        };
        let mut recent = self.values[first..].to_vec();
        recent.sort_by(f64::total_cmp);
        let spread = recent[n_recent / 2] - recent[0];
        let is_far_behind = recent[0] - state.best_known > TUNED.cma_max_lag * spread;
        let is_flat = spread.is_nan() || spread <= 1e-13 * recent[0].abs();
        let is_too_long = self.values.len() > 100 * n_recent;
        if is_far_behind || is_flat || is_too_long || self.distribution.basis().radius() < 1e-12 {
            PopulationStatus::Finished
        } else if width(&self.distribution) < TUNED.cma_contraction * self.last_width {
            self.last_width = width(&self.distribution);
            PopulationStatus::Polish
        } else {
            PopulationStatus::Continue
        }
    }

    /// A local search from the best point.
    pub fn search(&self, archive: &Archive) -> Option<LocalSearch> {
        let basis = self.basis.clone();
        let (best, fitter) = (self.best?, self.fitter.clone());
        Some(LocalSearch::new(archive, best, basis, fitter, Aim::Best))
    }

    pub fn observe(&mut self, archive: &Archive, index: usize) {
        self.fitter.add(index);
        self.n_results += 1;
        self.values.push(archive[index].feasible_value());
        self.best = archive.better(self.best, index);
    }

    /// The next point. Each generation that ends adds its size and number of results to `finished`.
    pub fn propose(
        &mut self,
        state: &mut SearchState,
        finished: &mut Vec<(usize, usize)>,
    ) -> Vec<f64> {
        let model = self.fitter.fit(state.archive, &self.basis, &state.pending);
        let Some(model) = model.filter(|model| !model.is_flat()) else {
            return self.draw(state).x;
        };
        let max_results =
            ((TUNED.cma_evaluated_fraction * self.size as f64).ceil() as usize).max(1);
        loop {
            if self.candidates.is_empty() {
                self.draw_generation(&model, state);
            }
            let confidence = TUNED.ranking_z_factor * state.z;
            let predictions: Vec<Prediction> = self
                .candidates
                .iter()
                .map(|candidate| candidate.predict(&model, confidence))
                .collect();
            let order = ranked(&predictions, |prediction| prediction.mean);
            let threshold = predictions[order[self.size / 2]].mean;
            let n_decided = predictions
                .iter()
                .filter(|prediction| (prediction.mean - threshold).abs() >= prediction.half_width)
                .count();
            let is_decided = self.n_results > 0 && n_decided as f64 >= 0.5 * self.size as f64;
            if self.n_results >= max_results || is_decided {
                // Extra results of a batch count for the next generations, up to a limit.
                let n_counted = self.n_results.min(max_results);
                self.n_results = (self.n_results - n_counted).min(2 * max_results);
                finished.push((self.size, n_counted));
                self.select(&order);
                continue;
            }
            let by_bound = ranked(&predictions, |prediction| {
                prediction.mean - prediction.half_width
            });
            let Some(next) = by_bound
                .into_iter()
                .find(|&i| !self.candidates[i].is_proposed)
            else {
                return self.draw(state).x;
            };
            self.candidates[next].is_proposed = true;
            return self.candidates[next].x.clone();
        }
    }

    fn draw(&self, state: &mut SearchState) -> Candidate {
        Candidate::new(self.basis.to_box(&state.direction()), state)
    }

    /// Draws a generation, of which one candidate is the model's own minimum.
    fn draw_generation(&mut self, model: &Surrogate, state: &mut SearchState) {
        self.candidates = (1..self.size).map(|_| self.draw(state)).collect();
        let curvature = Eigen::new(&model.curvature());
        let origin = vec![0.0; state.dimension()];
        let z = TrustRegion::new(&model.basis, state.grid).descend(model, &curvature, 0.0, origin);
        let minimum = Candidate::new(model.basis.to_box(&z), state);
        self.candidates.push(minimum);
    }

    /// Moves the distribution towards the better half of the candidates, and away from the rest.
    fn select(&mut self, order: &[usize]) {
        let in_window = |&i: &usize| self.window.to_unit(&self.candidates[i].sample);
        let ranked: Vec<Vec<f64>> = order.iter().map(in_window).collect();
        self.distribution.update(&ranked, TUNED.cma_max_sigma);
        self.basis = basis_of(&self.distribution, &self.window);
        self.candidates.clear();
    }
}

impl Candidate {
    fn new(sample: Vec<f64>, state: &SearchState) -> Self {
        let x = state.grid.snap(sample.clone());
        Self {
            sample: state.grid.clip(sample),
            violation: state.constraints.violation(&x),
            x,
            is_proposed: false,
        }
    }

    fn predict(&self, model: &Surrogate, confidence: f64) -> Prediction {
        let z = model.basis.to_local(&self.x);
        let (mean, deviation) = model.predict(&z);
        // The risk of failure is at most 1, so infeasible candidates rank last.
        let penalty = if self.violation > 0.0 {
            2.0 + self.violation
        } else {
            model.failure_risk(&z)
        };
        Prediction {
            penalty,
            mean,
            half_width: confidence * deviation,
        }
    }
}

fn ranked(predictions: &[Prediction], key: impl Fn(&Prediction) -> f64) -> Vec<usize> {
    let mut order: Vec<usize> = (0..predictions.len()).collect();
    order.sort_by(|&a, &b| {
        let (a, b) = (&predictions[a], &predictions[b]);
        a.penalty
            .total_cmp(&b.penalty)
            .then(key(a).total_cmp(&key(b)))
    });
    order
}

/// About the length of the distribution's shortest axes.
fn width(distribution: &Distribution) -> f64 {
    distribution.basis().inverse.norm_l2().recip()
}

/// The distribution's basis, converted from window coordinates to the box.
fn basis_of(distribution: &Distribution, window: &Window) -> Basis {
    let inner = distribution.basis();
    let outer = Basis::axis_aligned(window.point(|axis| inner.centre[axis]), &window.spans);
    Basis {
        axes: &outer.axes * inner.axes,
        inverse: inner.inverse * &outer.inverse,
        ..outer
    }
}
