//! The emulated posterior density. The prior is uniform on the feasible part of the box.

use super::emulator::Prediction;
use super::mode::Mode;
use super::problem::Problem;
use crate::optimization::algebra::{dot, squared_distance};
use crate::optimization::constants::TUNED;

/// Says whether a point satisfies the user's cheap constraints, if there are any.
pub type Feasibility<'a> = Option<&'a (dyn Fn(&[f64]) -> bool + Sync)>;

/// A point, with the mode whose emulator gave its log likelihood.
#[derive(Clone)]
pub struct Sample {
    /// Discrete coordinates are not rounded, so that small steps can add up.
    pub x: Vec<f64>,
    /// Minus infinity where the prior is 0.
    pub log_likelihood: f64,
    pub mode: usize,
}

pub struct Density<'a> {
    pub problem: &'a Problem,
    pub modes: &'a [Mode],
    feasibility: Feasibility<'a>,
    /// For each mode, the coordinates of the failures near it and of its training points.
    outcomes: Vec<[Vec<Vec<f64>>; 2]>,
}

impl<'a> Density<'a> {
    pub fn new(problem: &'a Problem, modes: &'a [Mode], feasibility: Feasibility<'a>) -> Self {
        let mut density = Self {
            problem,
            modes,
            feasibility,
            outcomes: Vec::new(),
        };
        let failures = (0..problem.evaluations.len())
            .filter(|&index| !problem.log_likelihoods[index].is_finite());
        // A poor fit that an emulator takes for a good one cannot be chance, so it counts twice.
        let misjudged = density.misjudged_evaluations();
        let failures: Vec<usize> = failures.chain(misjudged.repeat(2)).collect();
        for mode in modes {
            let local = |index: &usize| mode.shape.basis.to_local(&problem.evaluations[*index].x);
            let is_near = |z: &Vec<f64>| dot(z, z).sqrt() < 2.0 * (problem.typical_radius() + 2.0);
            let members = &mode.emulator.reduction.members;
            let successes = members.iter().filter(|index| !misjudged.contains(index));
            density.outcomes.push([
                failures.iter().map(local).filter(is_near).collect(),
                successes.map(local).collect(),
            ]);
        }
        density
    }

    /// The evaluations that are implausible, although their emulator says otherwise.
    fn misjudged_evaluations(&self) -> Vec<usize> {
        let (problem, depth) = (self.problem, self.problem.plausible_depth());
        let peak = problem.peak();
        let poor: Vec<usize> = problem
            .successes()
            .filter(|&index| problem.log_likelihoods[index] < peak - 3.0 * depth)
            .collect();
        let samples = self.evaluate(
            poor.iter()
                .map(|&index| problem.evaluations[index].x.clone())
                .collect(),
        );
        let pairs = poor.into_iter().zip(samples);
        pairs
            .filter(|(_, sample)| sample.log_likelihood > peak - 1.5 * depth)
            .map(|(index, _)| index)
            .collect()
    }

    /// The mode under whose normal approximation `x` is most likely.
    pub fn mode_of(&self, x: &[f64]) -> usize {
        if self.modes.len() == 1 {
            return 0;
        }
        let costs = self
            .modes
            .iter()
            .map(|mode| 0.5 * mode.shape.distance(x).powi(2) + mode.shape.log_volume);
        costs
            .enumerate()
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(0, |(mode, _)| mode)
    }

    /// Calls `task` once for each mode, with the rounded points of its `samples`. Returns its
    /// results in the order of the samples.
    pub fn by_mode<T>(
        &self,
        samples: &[Sample],
        mut task: impl FnMut(&Mode, &[Vec<f64>]) -> Vec<T>,
    ) -> Vec<T> {
        let mut results = Vec::new();
        for (index, mode) in self.modes.iter().enumerate() {
            let own = samples.iter().filter(|sample| sample.mode == index);
            let points: Vec<Vec<f64>> = own
                .map(|sample| self.problem.grid.snap(sample.x.clone()))
                .collect();
            results.push(
                if points.is_empty() {
                    Vec::new()
                } else {
                    task(mode, &points)
                }
                .into_iter(),
            );
        }
        samples
            .iter()
            .filter_map(|sample| results[sample.mode].next())
            .collect()
    }

    pub fn predict(&self, samples: &[Sample]) -> Vec<Prediction> {
        let n_sums = self.problem.likelihood.n_sums();
        self.by_mode(samples, |mode, points| {
            mode.emulator.predict(points, n_sums)
        })
    }

    /// A sample at `x`, whose likelihood is not yet known.
    pub fn locate(&self, x: Vec<f64>) -> Sample {
        Sample {
            mode: self.mode_of(&x),
            log_likelihood: f64::NEG_INFINITY,
            x,
        }
    }

    /// The samples at `points`. They must still pass [`Self::screen`], which is slower.
    pub fn evaluate(&self, points: Vec<Vec<f64>>) -> Vec<Sample> {
        let mut samples: Vec<Sample> = points.into_iter().map(|x| self.locate(x)).collect();
        let predictions = self.predict(&samples);
        for (sample, prediction) in samples.iter_mut().zip(predictions) {
            if prediction.is_feasible && self.problem.grid.is_within_limits(&sample.x) {
                sample.log_likelihood = self.problem.likelihood.of_sums(&prediction.sums);
            }
        }
        samples
    }

    /// Sets the likelihood to 0 where a sample violates a cheap constraint, lies among failures, or
    /// is so far from all evaluations that its emulator is only a guess.
    pub fn screen(&self, samples: &mut [Sample]) {
        let variances = self.variances(samples);
        for (sample, variance) in samples.iter_mut().zip(variances) {
            let is_feasible = || {
                self.feasibility.is_none_or(|is_feasible| {
                    is_feasible(&self.problem.grid.snap(sample.x.clone()))
                })
            };
            let is_allowed = sample.log_likelihood.is_finite()
                && variance <= TUNED.max_emulator_variance
                && !self.is_among_failures(sample)
                && is_feasible();
            if !is_allowed {
                sample.log_likelihood = f64::NEG_INFINITY;
            }
        }
    }

    /// The variance of each sample's emulated residuals, summed and in units of the noise.
    pub fn variances(&self, samples: &[Sample]) -> Vec<f64> {
        self.by_mode(samples, |mode, points| {
            mode.emulator.regression.variances(points)
        })
    }

    /// [`Self::evaluate`] and then [`Self::screen`].
    pub fn evaluate_fully(&self, points: Vec<Vec<f64>>) -> Vec<Sample> {
        let mut samples = self.evaluate(points);
        self.screen(&mut samples);
        samples
    }

    /// Replaces each of the `states` for which `candidates` has a sample that passes the screening.
    pub fn replace_screened(&self, states: &mut [Sample], candidates: Vec<(usize, Sample)>) {
        let (positions, mut samples): (Vec<usize>, Vec<Sample>) = candidates.into_iter().unzip();
        self.screen(&mut samples);
        for (position, sample) in positions.into_iter().zip(samples) {
            if sample.log_likelihood.is_finite() {
                states[position] = sample;
            }
        }
    }

    /// The squared distances to the nearest success and to the second nearest failure, if there is
    /// one. A single evaluation may have failed by chance.
    fn outcome_distances(&self, sample: &Sample) -> Option<(f64, f64)> {
        let [failures, successes] = &self.outcomes[sample.mode];
        if failures.len() < 2 {
            return None;
        }
        let z = self.modes[sample.mode].shape.basis.to_local(&sample.x);
        let to_success = successes
            .iter()
            .map(|other| squared_distance(&z, other))
            .fold(f64::INFINITY, f64::min);
        let mut to_failures: Vec<f64> = failures
            .iter()
            .map(|other| squared_distance(&z, other))
            .collect();
        Some((
            to_success,
            *to_failures.select_nth_unstable_by(1, f64::total_cmp).1,
        ))
    }

    fn is_among_failures(&self, sample: &Sample) -> bool {
        self.outcome_distances(sample)
            .is_some_and(|(to_success, to_failures)| to_failures < to_success)
    }

    /// How little is known of whether an evaluation at `sample` would fail.
    pub fn failure_uncertainty(&self, sample: &Sample) -> f64 {
        self.outcome_distances(sample)
            .map_or(0.0, |(to_success, to_failures)| {
                to_success * (to_success / to_failures).min(1.0)
            })
    }
}
