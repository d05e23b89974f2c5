//! A population of Markov chains: differential evolution with an archive of past states (DE-MCz;
//! ter Braak and Vrugt, 2008). The archive is fixed during an epoch, so chains run in parallel.

use rand::RngExt;

use super::chart::Chart;
use super::density::{Density, Sample};
use super::mode::Mode;
use crate::error::Result;
use crate::optimization::algebra::{add_scaled, subtract};
use crate::optimization::constants::TUNED;
use crate::parallel::{self, Cancel};
use crate::random::{Rng, stream};

pub const N_CHAINS: usize = 256;
/// The chains of one task. Their proposals are evaluated together, by matrix products.
const CHAINS_PER_TASK: usize = 64;
/// A mode's archive keeps this many of its latest states.
const ARCHIVE_SIZE: usize = 3 * N_CHAINS;

/// Raises the tails of the density, so that samples also cover the region just outside it.
#[derive(Clone, Copy)]
pub struct Tempering {
    /// The highest log likelihood.
    pub peak: f64,
    /// The log density falls less by this fraction, until it has gained `max_gain`.
    pub fraction: f64,
    pub max_gain: f64,
}

impl Tempering {
    pub const NONE: Self = Self {
        peak: 0.0,
        fraction: 0.0,
        max_gain: 0.0,
    };

    /// What is added to a finite log likelihood.
    pub fn gain(&self, log_likelihood: f64) -> f64 {
        (self.fraction * (self.peak - log_likelihood)).clamp(0.0, self.max_gain)
    }
}

/// A mode's past states, and their straightened forms under several warps.
struct Archive {
    points: Vec<Vec<f64>>,
    charts: [Chart; 4],
}

impl Archive {
    fn new(mode: &Mode, points: Vec<Vec<f64>>) -> Self {
        let warp = &mode.emulator.regression.coordinates.warp;
        Self {
            charts: [
                warp.clone(),
                warp.with_power(1.0),
                warp.with_power(0.0),
                warp.with_power(-1.0),
            ]
            .map(|warp| Chart::new(warp, &points)),
            points,
        }
    }
}

pub struct Chains<'a> {
    density: &'a Density<'a>,
    tempering: Tempering,
    pub states: Vec<Sample>,
    /// One for each mode.
    archives: Vec<Archive>,
}

struct Proposal {
    x: Vec<f64>,
    /// The logarithm of the move's Jacobian determinant.
    log_jacobian: f64,
    /// The move can be reversed only if it ends in this mode.
    mode: Option<usize>,
}

impl<'a> Chains<'a> {
    pub fn new(density: &'a Density<'a>, tempering: Tempering, points: Vec<Vec<f64>>) -> Self {
        let archives = density
            .modes
            .iter()
            .map(|mode| Archive::new(mode, mode.samples.clone()));
        Self {
            density,
            tempering,
            states: density.evaluate_fully(points),
            archives: archives.collect(),
        }
    }

    /// Adds `states` to their modes' archives, in place of the oldest.
    fn remember(&mut self, states: &[Sample]) {
        for (index, archive) in self.archives.iter_mut().enumerate() {
            let mut points = std::mem::take(&mut archive.points);
            points.extend(
                states
                    .iter()
                    .filter(|state| state.mode == index)
                    .map(|state| state.x.clone()),
            );
            points.drain(..points.len().saturating_sub(ARCHIVE_SIZE));
            *archive = Archive::new(&self.density.modes[index], points);
        }
    }

    /// Runs some epochs, and returns the states at the end of each one that follows the burn-in.
    pub fn run(
        &mut self,
        n_burn_in: usize,
        n_kept: usize,
        rng: &mut Rng,
        cancel: &Cancel,
    ) -> Result<Vec<Sample>> {
        let mut samples = Vec::new();
        for epoch in 0..n_burn_in + n_kept {
            if epoch <= n_burn_in {
                self.replace_outliers(rng);
            }
            let seed = rng.random();
            let tasks = self.states.chunks(CHAINS_PER_TASK).zip(0..);
            let advance = |(states, task): (&[Sample], u64)| {
                Ok(self.advance(states.to_vec(), &mut stream(seed, &[task])))
            };
            self.states = parallel::try_map(tasks, cancel, advance)?.concat();
            let mut finite = self.states.clone();
            finite.retain(|state| state.log_likelihood.is_finite());
            self.remember(&finite);
            if epoch >= n_burn_in {
                samples.extend(finite);
            }
        }
        Ok(samples)
    }

    /// Replaces the chains that are far less likely than most, which would take long to return.
    fn replace_outliers(&mut self, rng: &mut Rng) {
        let mut values: Vec<f64> = self
            .states
            .iter()
            .map(|state| state.log_likelihood)
            .collect();
        values.retain(|value| value.is_finite());
        values.sort_by(f64::total_cmp);
        let Some(upper_quartile) = values.get(3 * values.len() / 4) else {
            return;
        };
        let lowest =
            upper_quartile - self.density.problem.plausible_depth() - self.tempering.max_gain - 3.0;
        let good: Vec<Sample> = self
            .states
            .iter()
            .filter(|state| state.log_likelihood >= lowest)
            .cloned()
            .collect();
        for state in self
            .states
            .iter_mut()
            .filter(|state| state.log_likelihood < lowest)
        {
            *state = good[rng.random_range(0..good.len())].clone();
        }
    }

    /// One epoch of Metropolis steps.
    fn advance(&self, mut states: Vec<Sample>, rng: &mut Rng) -> Vec<Sample> {
        let log_density = |sample: &Sample| match sample.log_likelihood {
            value if value.is_finite() => value + self.tempering.gain(value),
            _ => f64::NEG_INFINITY,
        };
        for _ in 0..TUNED.epoch_steps as usize + self.density.problem.dimension() {
            let proposals: Vec<Proposal> = states
                .iter()
                .map(|state| self.propose(state, rng))
                .collect();
            let candidates = self.density.evaluate(
                proposals
                    .iter()
                    .map(|proposal| proposal.x.clone())
                    .collect(),
            );
            let mut accepted = Vec::new();
            for (chain, (proposal, candidate)) in proposals.into_iter().zip(candidates).enumerate()
            {
                let log_ratio =
                    log_density(&candidate) - log_density(&states[chain]) + proposal.log_jacobian;
                if rng.random::<f64>().ln() < log_ratio
                    && proposal.mode.is_none_or(|mode| mode == candidate.mode)
                {
                    accepted.push((chain, candidate));
                }
            }
            self.density.replace_screened(&mut states, accepted);
        }
        states
    }

    fn propose(&self, state: &Sample, rng: &mut Rng) -> Proposal {
        let (modes, dimension) = (self.density.modes, state.x.len());
        let (other, choice) = (rng.random_range(0..modes.len()), rng.random::<f64>());
        if other != state.mode && choice < 0.2 {
            // Go to the same place in another mode's shape.
            let (from, to) = (&modes[state.mode].shape, &modes[other].shape);
            return Proposal {
                x: to.basis.to_box(&from.basis.to_local(&state.x)),
                log_jacobian: to.log_volume - from.log_volume,
                mode: Some(other),
            };
        }
        // Steps that do not depend on the chain's mode may cross into another.
        let may_cross = (0.2..0.4).contains(&choice);
        let source = if may_cross { other } else { state.mode };
        let archive = &self.archives[source];
        let chart = archive
            .charts
            .get(rng.random_range(0..=archive.charts.len()));
        let past = chart.map_or(&archive.points, |chart| &chart.samples);
        let [first, second] = [(); 2].map(|()| &past[rng.random_range(0..past.len())]);
        let mut step = subtract(first, second);
        // Short steps follow a curved valley, and steps along one axis cross a flat region.
        let mut length = 2.38 / (2.0 * dimension as f64).sqrt();
        match rng.random_range(0..10) {
            0 => length = 1.0,
            1..3 => {
                let kept = rng.random_range(0..dimension);
                (0..dimension)
                    .filter(|&axis| axis != kept)
                    .for_each(|axis| step[axis] = 0.0);
                length = rng.random_range(0.0..2.0);
            }
            3..6 => length *= TUNED.shortest_chain_step.powf(rng.random()),
            _ => {}
        }
        let mode = (!may_cross).then_some(state.mode);
        let Some(chart) = chart else {
            return Proposal {
                x: add_scaled(&state.x, length, &step),
                log_jacobian: 0.0,
                mode,
            };
        };
        let x = chart.backward(add_scaled(&chart.forward(&state.x), length, &step));
        Proposal {
            log_jacobian: chart.log_slope(&state.x) - chart.log_slope(&x),
            x,
            mode,
        }
    }
}
