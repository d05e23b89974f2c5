//! Which of a generation's candidates are evaluated, and when a population is done.
//!
//! A generation evaluates its most promising candidates, one by one, until the intervals
//! `mean +- Z sd` settle selection for half of the population. The rest keep their estimates.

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
    /// In shares of the window.
    distribution: Distribution,
    window: Window,
    basis: Basis,
    fitter: Fitter,
    size: usize,
    best: Option<usize>,
    candidates: Vec<Candidate>,
    /// The results that no generation has taken yet.
    results: usize,
    values: Vec<f64>,
    /// The distribution's width when it was last polished.
    polished_at: f64,
}

struct Candidate {
    /// As drawn, which is what selection learns from.
    drawn: Vec<f64>,
    /// As it would be evaluated.
    x: Vec<f64>,
    violation: f64,
    asked: bool,
}

/// What the model makes of a candidate. Any `penalty` ranks it behind those with less.
struct Forecast {
    penalty: f64,
    mean: f64,
    reach: f64,
}

#[derive(PartialEq, Eq)]
pub enum Verdict {
    Continue,
    /// It has narrowed enough for a local search from its best point to be worth a try.
    Polish,
    Finished,
}

impl Population {
    /// It starts part of the way from `best` to the middle, so as not to fall back into its basin.
    pub fn new(summary: Representatives, best: &[f64], spread: f64, size: usize) -> Self {
        let Representatives {
            window, members, ..
        } = summary;
        let mean = window
            .shares(best)
            .into_iter()
            .map(|share| 0.5 + TUNED.towards_best * (share - 0.5));
        let distribution = Distribution::new(mean.collect(), spread);
        Self {
            polished_at: width(&distribution),
            basis: basis_of(&distribution, &window),
            fitter: Fitter::new(Purpose::Ranking, members),
            size,
            best: None,
            distribution,
            window,
            candidates: Vec::new(),
            results: 0,
            values: Vec::new(),
        }
    }

    pub fn review(&mut self, state: &SearchState) -> Verdict {
        let window = (TUNED.review_window * state.dimension() as f64) as usize + 6;
        let Some(first) = self.values.len().checked_sub(window) else {
            return Verdict::Continue;
        };
        let mut recent = self.values[first..].to_vec();
        recent.sort_by(f64::total_cmp);
        let spread = recent[window / 2] - recent[0];
        let is_outrun = recent[0] - state.best_known > TUNED.spread_reach * spread;
        let level = spread.is_nan() || spread <= 1e-13 * recent[0].abs();
        let endless = self.values.len() > 100 * window;
        if is_outrun || level || endless || self.distribution.basis().radius() < 1e-12 {
            Verdict::Finished
        } else if width(&self.distribution) < TUNED.polish_at * self.polished_at {
            self.polished_at = width(&self.distribution);
            Verdict::Polish
        } else {
            Verdict::Continue
        }
    }

    /// The local search that polishes the best point.
    pub fn search(&self, archive: &Archive) -> Option<LocalSearch> {
        let mut basis = self.basis.clone();
        basis.scale(TUNED.polish_radius);
        Some(LocalSearch::new(
            archive,
            self.best?,
            basis,
            self.fitter.clone(),
            Aim::Best,
        ))
    }

    pub fn observe(&mut self, archive: &Archive, index: usize) {
        self.fitter.add(index);
        self.results += 1;
        self.values.push(archive[index].feasible_value());
        self.best = archive.better(self.best, index);
    }

    /// The next point. The size and the results of each generation that ends go to `finished`.
    pub fn propose(
        &mut self,
        state: &mut SearchState,
        finished: &mut Vec<(usize, usize)>,
    ) -> Vec<f64> {
        let model = self.fitter.fit(state.archive, &self.basis, &state.pending);
        let Some(model) = model.filter(|model| !model.is_flat()) else {
            return self.draw(state).x;
        };
        let most = ((TUNED.evaluated_share * self.size as f64).ceil() as usize).max(1);
        loop {
            if self.candidates.is_empty() {
                self.refill(&model, state);
            }
            let confidence = TUNED.ranking_z * state.z;
            let forecasts: Vec<Forecast> = self
                .candidates
                .iter()
                .map(|candidate| candidate.forecast(&model, confidence))
                .collect();
            let order = ranked(&forecasts, |forecast| forecast.mean);
            let threshold = forecasts[order[self.size / 2]].mean;
            let settled = forecasts
                .iter()
                .filter(|forecast| (forecast.mean - threshold).abs() >= forecast.reach)
                .count();
            if self.results >= most
                || (self.results > 0 && settled as f64 >= 0.5 * self.size as f64)
            {
                // Results that came in a batch carry over, but not for many generations.
                let taken = self.results.min(most);
                self.results = (self.results - taken).min(2 * most);
                finished.push((self.size, taken));
                self.select(&order);
                continue;
            }
            let by_promise = ranked(&forecasts, |forecast| forecast.mean - forecast.reach);
            let Some(next) = by_promise.into_iter().find(|&i| !self.candidates[i].asked) else {
                return self.draw(state).x;
            };
            self.candidates[next].asked = true;
            return self.candidates[next].x.clone();
        }
    }

    fn draw(&self, state: &mut SearchState) -> Candidate {
        Candidate::new(self.basis.to_box(&state.direction()), state)
    }

    /// Draws a generation, of which one candidate is the model's own minimum.
    fn refill(&mut self, model: &Surrogate, state: &mut SearchState) {
        self.candidates = (1..self.size).map(|_| self.draw(state)).collect();
        let curvature = Eigen::new(&model.curvature());
        let z = TrustRegion::new(&model.basis, state.grid).descend(
            model,
            &curvature,
            0.0,
            vec![0.0; state.dimension()],
        );
        self.candidates
            .push(Candidate::new(model.basis.to_box(&z), state));
    }

    /// Moves the distribution towards the better half of the candidates, and away from the rest.
    fn select(&mut self, order: &[usize]) {
        let shares = |&i: &usize| self.window.shares(&self.candidates[i].drawn);
        let ranked: Vec<Vec<f64>> = order.iter().map(shares).collect();
        self.distribution
            .update(&ranked, TUNED.learning_boost, TUNED.widest_spread);
        self.basis = basis_of(&self.distribution, &self.window);
        self.candidates.clear();
    }
}

impl Candidate {
    fn new(drawn: Vec<f64>, state: &SearchState) -> Self {
        let x = state.grid.snap(drawn.clone());
        Self {
            drawn: state.grid.clip(drawn),
            violation: state.constraints.violation(&x),
            x,
            asked: false,
        }
    }

    fn forecast(&self, model: &Surrogate, confidence: f64) -> Forecast {
        let z = model.basis.to_local(&self.x);
        let (mean, deviation) = model.interval(&z);
        let penalty = if self.violation > 0.0 {
            2.0 + self.violation
        } else {
            model.failure_risk(&z)
        };
        Forecast {
            penalty,
            mean,
            reach: confidence * deviation,
        }
    }
}

fn ranked(forecasts: &[Forecast], key: impl Fn(&Forecast) -> f64) -> Vec<usize> {
    let mut order: Vec<usize> = (0..forecasts.len()).collect();
    order.sort_by(|&a, &b| {
        let (a, b) = (&forecasts[a], &forecasts[b]);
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

fn basis_of(distribution: &Distribution, window: &Window) -> Basis {
    let Basis {
        centre,
        axes,
        inverse,
    } = distribution.basis();
    let outer = Basis::axis_aligned(window.at(|axis| centre[axis]), &window.spans);
    Basis {
        axes: &outer.axes * axes,
        inverse: inverse * &outer.inverse,
        ..outer
    }
}
