//! The rounds of simulations, the test of the emulators by each round, and the final samples.

use faer::Mat;
use rand::RngExt;

use super::chains::{Chains, N_CHAINS, Tempering};
use super::density::{Density, Feasibility, Sample};
use super::design;
use super::mode::Mode;
use super::problem::Problem;
use super::profile::{self, Target};
use crate::ensure;
use crate::error::Result;
use crate::optimization::algebra::{ascending, scaled, squared_distance};
use crate::optimization::constants::TUNED;
use crate::optimization::evaluation::Evaluation;
use crate::parallel::{self, Cancel};
use crate::random::stream;

const MAX_MODES: usize = 8;
/// The most samples among which a round's points are chosen.
const N_CANDIDATES: usize = 1500;
const MAX_DOUBLINGS: usize = 3;
const N_FINAL_SAMPLES: usize = 4000;
/// A round tests the emulators only if at least this many of its points are plausible.
const MIN_TESTS: usize = 3;
/// The probabilities of the quantiles that must have stopped moving.
const PROBABILITIES: [f64; 2] = [0.025, 0.975];

/// Every result is a function of the seed and of the evaluations in each call of [`Self::update`].
pub struct Sampler {
    problem: Problem,
    seed: u64,
    /// The falls of the log likelihood at which each round looks for the ends of the profile
    /// intervals: that of the usual level, and a deeper one that finds where a ridge leads.
    depths: [f64; 2],
    n_updates: u64,
    modes: Vec<Mode>,
    /// Whether every plausible evaluation belongs to a mode.
    has_all_modes: bool,
    /// The number of evaluations among which modes have been looked for.
    n_searched: usize,
    /// The chains' last points, and the samples of the tempered density.
    points: Vec<Vec<f64>>,
    samples: Vec<Sample>,
    /// The most likely point, and then the ends of each axis's profile interval at each depth.
    extremes: Vec<Sample>,
    quantiles: Vec<[f64; 2]>,
    /// Samples of the posterior itself, if they have been drawn since the last update.
    draws: Option<Vec<Vec<f64>>>,
    /// The root mean square error of the log likelihood in the last round, over its tolerance.
    error: f64,
    /// The largest move of a quantile in the last round, as a fraction of its interval.
    movement: f64,
}

impl Sampler {
    pub fn new(problem: Problem, depths: [f64; 2], seed: u64) -> Self {
        Self {
            problem,
            seed,
            depths,
            n_updates: 0,
            modes: Vec::new(),
            has_all_modes: true,
            n_searched: 0,
            points: Vec::new(),
            samples: Vec::new(),
            extremes: Vec::new(),
            quantiles: Vec::new(),
            draws: None,
            error: f64::INFINITY,
            movement: f64::INFINITY,
        }
    }

    pub fn is_confirmed(&self) -> bool {
        self.has_all_modes && self.error <= 1.0 && self.movement <= TUNED.max_quantile_movement
    }

    /// Takes new evaluations, of which the last `n_tests` are a round's, and samples again.
    pub fn update(
        &mut self,
        evaluations: Vec<Evaluation>,
        n_tests: usize,
        feasibility: Feasibility,
        cancel: &Cancel,
    ) -> Result<()> {
        let first_test = self.problem.evaluations.len() + evaluations.len().saturating_sub(n_tests);
        for evaluation in evaluations {
            self.problem.add(evaluation)?;
        }
        self.error = self.prediction_error(first_test);
        self.n_updates += 1;
        let rng = &mut stream(self.seed, &[self.n_updates]);
        self.follow_samples();
        self.add_modes(first_test);
        ensure!(
            !self.modes.is_empty(),
            "A posterior needs a feasible evaluation."
        );
        parallel::map(&mut self.modes, |mode| mode.refit(&self.problem));

        let density = Density::new(&self.problem, &self.modes, feasibility);
        let tempering = self.tempering();
        let mut chains = Chains::new(&density, tempering, std::mem::take(&mut self.points));
        let n_epochs = TUNED.round_epochs as usize;
        self.samples = chains.run(n_epochs / 2, n_epochs, rng, cancel)?;
        self.points = chains.states.into_iter().map(|state| state.x).collect();

        let quantiles = self.quantiles_of(&self.samples, tempering);
        self.movement = movement(&self.quantiles, &quantiles);
        self.quantiles = quantiles;
        self.draws = None;
        self.extremes = self.axis_ends(&density, TUNED.round_generations as usize, cancel)?;
        if self.is_confirmed() {
            self.extremes = self.axis_ends(&density, self.thorough_generations(), cancel)?;
            // Few samples lie at these ends, so the round's test may not have reached them.
            let largest = self
                .end_uncertainties(&density)
                .into_iter()
                .fold(0.0, f64::max);
            self.error = self.error.max(largest.sqrt());
        }
        if self.is_confirmed() {
            self.draw(feasibility, cancel)?;
        }
        Ok(())
    }

    fn axis_ends(
        &self,
        density: &Density,
        n_generations: usize,
        cancel: &Cancel,
    ) -> Result<Vec<Sample>> {
        let dimension = self.problem.dimension();
        let axis = |own: usize| {
            (0..dimension)
                .map(|other| f64::from(other == own))
                .collect()
        };
        let axes: Vec<Vec<f64>> = (0..dimension).map(axis).collect();
        self.profile_ends(density, &axes, &self.depths, n_generations, cancel)
    }

    /// The emulators' variance at each of the `extremes`, over its tolerance.
    fn end_uncertainties(&self, density: &Density) -> Vec<f64> {
        let mut variances = density.variances(&self.extremes);
        for (index, variance) in variances.iter_mut().enumerate() {
            let is_deep = index > 2 * self.problem.dimension();
            *variance /= if is_deep {
                TUNED.max_deep_end_variance
            } else {
                TUNED.max_end_variance
            };
        }
        variances
    }

    fn thorough_generations(&self) -> usize {
        30 + TUNED.final_generations_per_dimension as usize * self.problem.dimension()
    }

    /// Gives each mode the shape of its samples.
    fn follow_samples(&mut self) {
        for (index, mode) in self.modes.iter_mut().enumerate() {
            let own = self.samples.iter().filter(|sample| sample.mode == index);
            mode.follow(own.map(|sample| sample.x.clone()).collect());
        }
    }

    /// Adds a mode at each plausible evaluation that is far from all modes, and starts chains
    /// there.
    fn add_modes(&mut self, first_test: usize) {
        let problem = &self.problem;
        let rng = &mut stream(self.seed, &[self.n_updates, 1]);
        let ranked = problem.by_likelihood();
        let n_known = self.modes.len();
        let reach = TUNED.mode_distance * (problem.typical_radius() + 2.0);
        let mut slopes: Vec<Mode> = Vec::new();
        for (rank, &index) in ranked.iter().enumerate() {
            let depth = problem.log_likelihoods[ranked[0]] - problem.log_likelihoods[index];
            if depth > TUNED.mode_depth * problem.plausible_depth() {
                break;
            }
            let x = &problem.evaluations[index].x;
            let is_covered = |mode: &Mode| {
                mode.emulator.reduction.members.contains(&index) || mode.shape.distance(x) < reach
            };
            if !(self.n_searched..first_test).contains(&index)
                || self.modes.iter().chain(&slopes).any(is_covered)
            {
                continue;
            }
            if self.modes.len() == MAX_MODES {
                self.has_all_modes = false;
                break;
            }
            // A point on a search's way down a valley has a better point near it.
            let mode = Mode::new(problem, index, rng);
            let is_near =
                |&better: &usize| mode.shape.distance(&problem.evaluations[better].x) < reach;
            if !self.modes.is_empty() && ranked[..rank].iter().any(is_near) {
                slopes.push(mode);
            } else {
                self.modes.push(mode);
            }
        }
        self.n_searched = problem.evaluations.len();
        if self.modes.len() > n_known {
            let start = |chain: usize| {
                let samples = &self.modes[chain % self.modes.len()].samples;
                samples[rng.random_range(0..samples.len())].clone()
            };
            self.points = (0..N_CHAINS).map(start).collect();
            for (point, mode) in self.points.iter_mut().zip(&self.modes) {
                point.clone_from(&problem.evaluations[mode.anchor].x);
            }
        }
    }

    fn tempering(&self) -> Tempering {
        Tempering {
            peak: self.problem.peak(),
            fraction: TUNED.tempering_fraction / self.problem.typical_radius().max(1.0),
            max_gain: TUNED.max_tempering_gain,
        }
    }

    /// How wrong the emulators were at the evaluations from `first_test` on, over the tolerance.
    fn prediction_error(&self, first_test: usize) -> f64 {
        let problem = &self.problem;
        let tests: Vec<usize> = problem
            .successes()
            .filter(|&index| index >= first_test)
            .collect();
        // Failures show that the samples reach into a region where the model does not work.
        let n_failures = problem.evaluations.len() - first_test - tests.len();
        if self.modes.is_empty() || tests.len() < MIN_TESTS || 4 * n_failures > tests.len() {
            return f64::INFINITY;
        }
        let density = Density::new(problem, &self.modes, None);
        let samples: Vec<Sample> = tests
            .iter()
            .map(|&index| density.locate(problem.evaluations[index].x.clone()))
            .collect();
        let (peak, plausible) = (problem.peak(), problem.plausible_depth());
        let (mut errors, mut n_plausible) = (Vec::new(), 0);
        for (&index, prediction) in tests.iter().zip(density.predict(&samples)) {
            let (actual, predicted) = (
                problem.log_likelihoods[index],
                problem.likelihood.of_sums(&prediction.sums),
            );
            // Far out in a tail, an error moves little probability.
            let depth = peak - actual.max(predicted);
            let mut leniency = (depth / (0.5 * plausible)).max(1.0);
            // The same holds at the end of a profile interval, where a ridge is thinnest.
            let basis = &self.modes[0].shape.basis;
            let z = basis.to_local(&problem.evaluations[index].x);
            if self
                .extremes
                .iter()
                .any(|end| squared_distance(&basis.to_local(&end.x), &z) < 1e-6)
            {
                leniency *= TUNED.end_leniency;
            }
            errors.push((actual - predicted) / leniency);
            n_plausible += usize::from(depth < 2.0 * plausible);
        }
        if n_plausible < MIN_TESTS {
            return f64::INFINITY;
        }
        let mut tolerance = TUNED.max_likelihood_error;
        let mut bias = 0.0;
        if problem.is_noisy {
            // A simulation's noise lowers its likelihood, and no emulator can predict it.
            bias = errors[ascending(&errors)[errors.len() / 2]];
            let noise = self.modes[0].emulator.regression.noise_variance().sqrt();
            tolerance = tolerance.hypot(1.5 * noise);
        }
        let squares: f64 = errors.iter().map(|error| (error - bias).powi(2)).sum();
        (squares / errors.len() as f64).sqrt() / tolerance
    }

    /// Each axis's quantiles, with weights that undo the `tempering` of the samples.
    fn quantiles_of(&self, samples: &[Sample], tempering: Tempering) -> Vec<[f64; 2]> {
        let weights: Vec<f64> = samples
            .iter()
            .map(|sample| (-tempering.gain(sample.log_likelihood)).exp())
            .collect();
        let total: f64 = weights.iter().sum();
        let quantiles = |axis: usize| {
            let values: Vec<f64> = samples.iter().map(|sample| sample.x[axis]).collect();
            let order = ascending(&values);
            PROBABILITIES.map(|probability| {
                let mut sum = 0.0;
                let reached = order.iter().find(|&&index| {
                    sum += weights[index];
                    sum >= probability * total
                });
                reached.map_or(f64::NAN, |&index| values[index])
            })
        };
        (0..self.problem.dimension()).map(quantiles).collect()
    }

    /// The most likely point and then, for each of the `depths` below it and each of the
    /// `directions`, the lowest and the highest point.
    fn profile_ends(
        &self,
        density: &Density,
        directions: &[Vec<f64>],
        depths: &[f64],
        n_generations: usize,
        cancel: &Cancel,
    ) -> Result<Vec<Sample>> {
        let anchors = self
            .modes
            .iter()
            .map(|mode| self.problem.evaluations[mode.anchor].x.clone());
        let known = self
            .extremes
            .iter()
            .map(|sample| sample.x.clone())
            .chain(anchors);
        let mut samples = density.evaluate_fully(known.collect());
        samples.extend(self.samples.iter().cloned());
        let seed = stream(self.seed, &[self.n_updates, 2]).random();
        let mut ends = profile::optimise(
            density,
            &[Target::peak()],
            &samples,
            2 * n_generations,
            seed,
            cancel,
        )?;
        samples.push(ends[0].clone());
        for depth in depths {
            let threshold = ends[0].log_likelihood - depth;
            let sides = directions
                .iter()
                .flat_map(|direction| [-1.0, 1.0].map(|sign| scaled(direction, sign)));
            let targets: Vec<Target> = sides
                .map(|direction| Target {
                    direction,
                    threshold,
                })
                .collect();
            let found =
                profile::optimise(density, &targets, &samples, n_generations, seed, cancel)?;
            samples.extend(found.iter().cloned());
            ends.extend(found);
        }
        Ok(ends)
    }

    /// The points of the next round. Up to half of them are uncertain ends of the profile
    /// intervals.
    pub fn propose(&self, count: usize, cancel: &Cancel) -> Result<Vec<Vec<f64>>> {
        let density = Density::new(&self.problem, &self.modes, None);
        let uncertainties = self.end_uncertainties(&density);
        let mut points: Vec<Vec<f64>> = Vec::new();
        for index in ascending(&uncertainties).into_iter().rev() {
            let end = &self.extremes[index];
            let (basis, x) = (
                &self.modes[end.mode].shape.basis,
                self.problem.grid.snap(end.x.clone()),
            );
            // A ridge ends at one point for several parameters.
            let is_apart = |other: &Vec<f64>| {
                squared_distance(&basis.to_local(other), &basis.to_local(&x)) > 1.0
            };
            if uncertainties[index] > 1.0
                && end.log_likelihood.is_finite()
                && points.len() < count / 2
                && points.iter().all(is_apart)
            {
                points.push(x);
            }
        }
        let stride = self.samples.len().div_ceil(N_CANDIDATES).max(1);
        let samples = self.samples.iter().step_by(stride).cloned().collect();
        let seed = stream(self.seed, &[self.n_updates, 3]).random();
        points.extend(design::choose(
            &density,
            samples,
            count - points.len(),
            seed,
            cancel,
        )?);
        Ok(points)
    }

    /// Samples the posterior itself, by a longer run of the chains. They test the round's
    /// quantiles.
    fn draw(&mut self, feasibility: Feasibility, cancel: &Cancel) -> Result<()> {
        let density = Density::new(&self.problem, &self.modes, feasibility);
        let mut chains = Chains::new(&density, Tempering::NONE, self.points.clone());
        let (n_epochs, rng) = (
            TUNED.final_epochs as usize,
            &mut stream(self.seed, &[self.n_updates, 4]),
        );
        let mut samples = chains.run(n_epochs / 4, n_epochs, rng, cancel)?;
        let mut drift = f64::INFINITY;
        // The run doubles in length until its second half agrees with its first.
        for doubling in 0..MAX_DOUBLINGS {
            let early = self.quantiles_of(&samples, Tempering::NONE);
            let late = chains.run(0, n_epochs << doubling, rng, cancel)?;
            drift = movement(&early, &self.quantiles_of(&late, Tempering::NONE));
            samples.extend(late);
            if drift <= 0.6 * TUNED.max_quantile_movement {
                break;
            }
        }
        self.points = chains.states.into_iter().map(|state| state.x).collect();
        let quantiles = self.quantiles_of(&samples, Tempering::NONE);
        self.movement = self
            .movement
            .max(drift)
            .max(movement(&self.quantiles, &quantiles));
        // An odd stride takes states from all the chains.
        let stride = (samples.len() / N_FINAL_SAMPLES) | 1;
        self.draws = Some(
            samples
                .into_iter()
                .step_by(stride)
                .map(|sample| sample.x)
                .collect(),
        );
        Ok(())
    }

    /// Samples of the posterior. There are none if no point is predicted to be feasible.
    pub fn draws(&mut self, feasibility: Feasibility, cancel: &Cancel) -> Result<Vec<Vec<f64>>> {
        if self.draws.is_none() {
            self.draw(feasibility, cancel)?;
        }
        Ok(self.draws.clone().unwrap_or_default())
    }

    /// The points that [`Self::profile_ends`] describes, by a thorough search.
    pub fn profile(
        &self,
        directions: &[Vec<f64>],
        depths: &[f64],
        feasibility: Feasibility,
        cancel: &Cancel,
    ) -> Result<Vec<Vec<f64>>> {
        let density = Density::new(&self.problem, &self.modes, feasibility);
        let n_generations = self.thorough_generations();
        let ends = self.profile_ends(&density, directions, depths, n_generations, cancel)?;
        Ok(ends.into_iter().map(|sample| sample.x).collect())
    }

    /// The weight of each evaluation (column) in the emulated outputs at each point (row).
    pub fn smoother(&self, points: Vec<Vec<f64>>) -> Mat<f64> {
        let density = Density::new(&self.problem, &self.modes, None);
        let samples: Vec<Sample> = points.into_iter().map(|x| density.locate(x)).collect();
        let rows = density.by_mode(&samples, |mode, points| {
            let (members, weights) = (
                &mode.emulator.reduction.members,
                mode.emulator.regression.smoother(points),
            );
            let row = |j: usize| {
                let mut row = vec![0.0; self.problem.evaluations.len()];
                for (&member, &weight) in members.iter().zip(weights.col_as_slice(j)) {
                    row[member] = weight;
                }
                // The outputs are relative to the first member.
                row[members[0]] += 1.0 - weights.col(j).sum();
                row
            };
            (0..points.len()).map(row).collect()
        });
        Mat::from_fn(rows.len(), self.problem.evaluations.len(), |i, j| {
            rows[i][j]
        })
    }

    /// For each point, a draw of each group's noise level and AR(1) coefficient.
    pub fn draw_noise(&self, points: Vec<Vec<f64>>) -> Vec<Vec<(f64, f64)>> {
        let (density, likelihood) = (
            Density::new(&self.problem, &self.modes, None),
            &self.problem.likelihood,
        );
        let samples: Vec<Sample> = points.into_iter().map(|x| density.locate(x)).collect();
        let rng = &mut stream(self.seed, &[self.n_updates, 5]);
        let mut draws = Vec::new();
        for prediction in density.predict(&samples) {
            let groups = likelihood.groups.iter().zip(prediction.sums);
            draws.push(
                groups
                    .map(|(group, sums)| likelihood.draw_noise(group, sums, rng))
                    .collect(),
            );
        }
        draws
    }
}

/// The largest difference between two sets of quantiles, as a fraction of its interval's width.
fn movement(old: &[[f64; 2]], new: &[[f64; 2]]) -> f64 {
    if old.is_empty() || old.iter().chain(new).flatten().any(|value| value.is_nan()) {
        return f64::INFINITY;
    }
    let moves = old.iter().zip(new).flat_map(|(old, new)| {
        let width = (new[1] - new[0]).max(f64::MIN_POSITIVE);
        [0, 1].map(|end| (old[end] - new[end]).abs() / width)
    });
    moves.fold(0.0, f64::max)
}
