//! A genetic algorithm on the models' predictions: differential crossover, and NSGA-II's selection
//! (Deb et al., 2002).

use rand::RngExt;

use super::hypervolume::covers;
use super::models::{Model, Models};
use super::yardstick::Yardstick;
use crate::optimization::state::SearchState;
use crate::optimization::tuning::TUNED;
use crate::optimization::window::Window;

pub type Judge<'a> = (&'a Models, &'a Yardstick);

pub struct Candidate {
    pub x: Vec<f64>,
    /// On the yardstick.
    pub objectives: Vec<f64>,
    /// Above zero if it is expected to break a constraint or to fail.
    pub violation: f64,
}

impl Candidate {
    pub fn predicted(x: Vec<f64>, (models, yardstick): Judge, state: &SearchState) -> Self {
        let first = &models.survey;
        let z = first.frame.to_frame(&x);
        let breach = |(model, ceiling): (&Model, &f64)| (model.mean(&z) - ceiling).max(0.0);
        let objectives = models
            .objectives
            .iter()
            .map(|model| model.value_of(model.mean(&z)));
        Self {
            objectives: yardstick.measure(objectives),
            violation: models
                .breaches
                .iter()
                .zip(&models.ceilings)
                .map(breach)
                .sum::<f64>()
                + first.failure_risk(&z)
                + 1e3 * state.constraints.violation(&x).min(1e9),
            x,
        }
    }

    fn beats(&self, other: &Self) -> bool {
        match self.violation.total_cmp(&other.violation) {
            std::cmp::Ordering::Equal => covers(&self.objectives, &other.objectives),
            order => order.is_lt(),
        }
    }
}

/// The last generation of `size`, which begins with the `founders` and stays within `window`.
pub fn breed(
    founders: Vec<Vec<f64>>,
    size: usize,
    window: &Window,
    judge: Judge,
    state: &mut SearchState,
) -> Vec<Candidate> {
    let (grid, d) = (state.grid, state.dimension());
    let draws: Vec<Vec<f64>> = (founders.len()..size)
        .map(|_| window.draw(grid, state.rng, 0.0))
        .collect();
    let mut population: Vec<Candidate> = founders
        .into_iter()
        .chain(draws)
        .map(|x| Candidate::predicted(x, judge, state))
        .collect();
    for _ in 0..TUNED.front_generations as usize {
        for own in 0..population.len().min(size) {
            let rng = &mut *state.rng;
            let [a, b, c] = [(); 3].map(|()| &population[rng.random_range(0..size)].x);
            let (weight, rate, forced) = (
                rng.random_range(0.2..1.0),
                rng.random::<f64>(),
                rng.random_range(0..d),
            );
            let gene = |axis: usize| {
                let (low, span) = (window.low[axis], window.spans[axis]);
                let crossed = match axis == forced || rng.random::<f64>() < rate {
                    true => a[axis] + weight * (b[axis] - c[axis]),
                    false => population[own].x[axis],
                };
                let jump = if rng.random::<f64>() < 0.3 / d as f64 {
                    rng.random_range(-1.0..1.0_f64).powi(3)
                } else {
                    0.0
                };
                (crossed + jump * span).clamp(low, low + span)
            };
            let child = Candidate::predicted(grid.snap((0..d).map(gene).collect()), judge, state);
            if child.beats(&population[own]) {
                population[own] = child;
            } else if !population[own].beats(&child) {
                population.push(child);
            }
        }
        population = fittest(population, size);
    }
    population
}

/// Those that the fewest others beat, and among equals those with the most room around them.
fn fittest(population: Vec<Candidate>, size: usize) -> Vec<Candidate> {
    let n = population.len();
    let beaten = |own: &Candidate| {
        population
            .iter()
            .filter(|other| other.beats(own) && !own.beats(other))
            .count()
    };
    let mut scores: Vec<(usize, f64)> = population.iter().map(|own| (beaten(own), 0.0)).collect();
    for objective in 0..population[0].objectives.len() {
        let value = |at: usize| population[at].objectives[objective];
        let mut order: Vec<usize> = (0..n).collect();
        order.sort_by(|&a, &b| {
            scores[a]
                .0
                .cmp(&scores[b].0)
                .then(value(a).total_cmp(&value(b)))
        });
        let ranks: Vec<usize> = scores.iter().map(|score| score.0).collect();
        for peers in order.chunk_by(|&a, &b| ranks[a] == ranks[b]) {
            let range = (value(peers[peers.len() - 1]) - value(peers[0])).max(1e-300);
            peers.windows(3).for_each(|three| {
                scores[three[1]].1 += (value(three[2]) - value(three[0])) / range
            });
            [peers[0], peers[peers.len() - 1]]
                .into_iter()
                .for_each(|end| scores[end].1 = f64::INFINITY);
        }
    }
    let mut ranked: Vec<_> = scores.into_iter().zip(population).collect();
    ranked.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    ranked.into_iter().take(size).map(|each| each.1).collect()
}

/// Mutates a candidate for as long as its `worth` grows: a (1+1) strategy with the one-fifth rule.
/// Selection alone leaves a population near the models' front, but not on it.
pub fn refine(
    mut best: Candidate,
    worth: impl Fn(&Candidate) -> f64,
    window: &Window,
    judge: Judge,
    state: &mut SearchState,
) -> Vec<f64> {
    let (mut highest, mut step) = (worth(&best), TUNED.first_mutation);
    for _ in 0..TUNED.mutations as usize {
        let (shares, direction) = (window.shares(&best.x), state.direction());
        let x = state
            .grid
            .snap(window.at(|axis| (shares[axis] + step * direction[axis]).clamp(0.0, 1.0)));
        let is_new = state.archive.find(&x).is_none() && !state.pending.contains(&&x[..]);
        let child = Candidate::predicted(x, judge, state);
        let own = worth(&child);
        if is_new && child.violation <= best.violation && own > highest {
            (best, highest, step) = (child, own, 1.5 * step);
        } else {
            step *= 0.9;
        }
    }
    best.x
}
