//! NSGA-II (Deb et al., 2002) on the models' predictions.

use rand::RngExt;

use super::normaliser::Normaliser;
use crate::error::Result;
use crate::genetic::{GeneBounds, crossover, mutation, selection};
use crate::optimization::constants::TUNED;
use crate::optimization::dominance::dominates;
use crate::optimization::gp::outputs::OutputModels;
use crate::optimization::state::SearchState;
use crate::optimization::window::Window;
use crate::parallel::Cancel;

pub struct Candidate {
    pub x: Vec<f64>,
    /// Normalised.
    pub objectives: Vec<f64>,
    /// Above zero if the point is predicted to violate a constraint or to fail.
    pub violation: f64,
}

impl Candidate {
    fn dominates(&self, other: &Self) -> bool {
        dominates(
            (self.violation, &self.objectives),
            (other.violation, &other.objectives),
        )
    }
}

pub struct Predictor {
    pub models: OutputModels,
    pub normaliser: Normaliser,
    /// For each constraint, the largest warped prediction that counts as feasible.
    limits: Vec<f64>,
}

impl Predictor {
    /// Candidates must be `clearance` typical standard deviations inside each constraint.
    pub fn new(models: OutputModels, normaliser: Normaliser, clearance: f64) -> Self {
        let dimension = models.objectives[0].basis.centre.len();
        let nearby = vec![0.5 / (dimension as f64).sqrt(); dimension];
        let limits = (models.violations.iter())
            .map(|model| {
                model.warped.forward_extrapolated(0.0) - clearance * model.predict(&nearby).1
            })
            .collect();
        Self {
            models,
            normaliser,
            limits,
        }
    }

    pub fn predict(&self, x: Vec<f64>, state: &SearchState) -> Candidate {
        let OutputModels {
            objectives,
            violations,
        } = &self.models;
        let z = objectives[0].basis.to_local(&x);
        let modelled = violations
            .iter()
            .zip(&self.limits)
            .map(|(model, limit)| (model.mean(&z) - limit).max(0.0));
        let cheap = state.constraints.violation(&x).min(1e9);
        Candidate {
            objectives: self
                .normaliser
                .normalise(objectives.iter().map(|model| model.value(&z))),
            violation: modelled.sum::<f64>() + objectives[0].failure_risk(&z) + 1e3 * cheap,
            x,
        }
    }

    /// The last generation of a population of `size`, which includes `seeds` at first, and stays
    /// within `window`.
    pub fn evolve(
        &self,
        mut seeds: Vec<Vec<f64>>,
        size: usize,
        window: &Window,
        state: &mut SearchState,
    ) -> Vec<Candidate> {
        seeds.resize_with(size, || window.draw(state.grid, state.rng, 0.0));
        let mut population = select(
            seeds.into_iter().map(|x| self.predict(x, state)).collect(),
            size,
        );
        for _ in 0..TUNED.front_generations as usize {
            let children = offspring(&population, window, state).unwrap_or_default();
            population.extend(children.into_iter().map(|x| self.predict(x, state)));
            population = select(population, size);
        }
        population
    }

    /// Mutates a candidate while its `score` grows: a (1+1) strategy with the one-fifth rule.
    /// Selection alone leaves a population near the models' front, but not on it.
    pub fn refine(
        &self,
        mut best: Candidate,
        score: impl Fn(&Candidate) -> f64,
        window: &Window,
        state: &mut SearchState,
    ) -> Vec<f64> {
        let (mut best_score, mut step) = (score(&best), TUNED.refining_mutation_step);
        for _ in 0..TUNED.refining_mutations as usize {
            let (fractions, direction) = (window.to_unit(&best.x), state.direction());
            let x = window.point(|axis| (fractions[axis] + step * direction[axis]).clamp(0.0, 1.0));
            let child = self.predict(state.grid.snap(x), state);
            let child_score = score(&child);
            if state.is_new(&child.x)
                && child.violation <= best.violation
                && child_score > best_score
            {
                (best, best_score) = (child, child_score);
                step *= 1.5;
            } else {
                step *= 0.9;
            }
        }
        best.x
    }
}

/// The children of a `population` that is sorted best first.
fn offspring(
    population: &[Candidate],
    window: &Window,
    state: &mut SearchState,
) -> Result<Vec<Vec<f64>>> {
    let (d, cancel, rng) = (state.dimension(), &Cancel::default(), &mut *state.rng);
    let fitness: Vec<f64> = (0..population.len()).map(|rank| -(rank as f64)).collect();
    let mut parents = vec![0; population.len()];
    selection::tournament(&fitness, 2, &mut parents, rng.random(), cancel)?;
    let genes = parents
        .iter()
        .flat_map(|&parent| window.to_unit(&population[parent].x));
    let mut genes: Vec<f64> = genes.map(|gene| gene.clamp(0.0, 1.0)).collect();
    // The operators never reach their bounds, so these lie outside the window.
    let (low, high) = (
        vec![-TUNED.gene_overshoot; d],
        vec![1.0 + TUNED.gene_overshoot; d],
    );
    let bounds = GeneBounds::new(&low, &high)?;
    crossover::simulated_binary(
        &mut genes,
        bounds,
        0.9,
        TUNED.crossover_eta,
        rng.random(),
        cancel,
    )?;
    mutation::polynomial(
        &mut genes,
        bounds,
        1.0 / d as f64,
        TUNED.mutation_eta,
        rng.random(),
        cancel,
    )?;
    let child = |genes: &[f64]| {
        state
            .grid
            .snap(window.point(|axis| genes[axis].clamp(0.0, 1.0)))
    };
    Ok(genes.chunks(d).map(child).collect())
}

/// The best `size` candidates, best first: those that the fewest others dominate, and among equals
/// those with the largest crowding distance.
fn select(population: Vec<Candidate>, size: usize) -> Vec<Candidate> {
    let rank = |own: &Candidate| {
        let strictly_dominates = |other: &&Candidate| other.dominates(own) && !own.dominates(other);
        population.iter().filter(strictly_dominates).count()
    };
    let ranks: Vec<usize> = population.iter().map(rank).collect();
    let mut crowding = vec![0.0; population.len()];
    let mut order: Vec<usize> = (0..population.len()).collect();
    for objective in 0..population[0].objectives.len() {
        let value = |index: usize| population[index].objectives[objective];
        order.sort_by(|&a, &b| ranks[a].cmp(&ranks[b]).then(value(a).total_cmp(&value(b))));
        for equals in order.chunk_by(|&a, &b| ranks[a] == ranks[b]) {
            let (first, last) = (equals[0], equals[equals.len() - 1]);
            let range = (value(last) - value(first)).max(1e-300);
            for three in equals.windows(3) {
                crowding[three[1]] += (value(three[2]) - value(three[0])) / range;
            }
            crowding[first] = f64::INFINITY;
            crowding[last] = f64::INFINITY;
        }
    }
    let mut ranked: Vec<_> = ranks.into_iter().zip(crowding).zip(population).collect();
    ranked.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    ranked
        .into_iter()
        .take(size)
        .map(|(_, candidate)| candidate)
        .collect()
}
