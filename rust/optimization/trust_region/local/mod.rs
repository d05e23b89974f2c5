//! The local search: trust-region steps to the lowest end of the model's intervals, in a frame
//! that follows the model's curvature.

mod confirmation;
mod noise;
mod progress;
mod radius;

use self::confirmation::Check;
use super::convergence::StepRecord;
use super::discrete::DiscreteMoves;
use super::step::{RIM, best_step, reshape};
use crate::optimization::algebra::{Eigen, norm, subtract};
use crate::optimization::archive::Archive;
use crate::optimization::frame::Frame;
use crate::optimization::gp::fit::{Fitter, Purpose};
use crate::optimization::gp::model::Surrogate;
use crate::optimization::state::SearchState;
use crate::optimization::tuning::TUNED;
use crate::optimization::window::Window;

/// A gain under this share of the value cannot be told from rounding.
const VALUE_RESOLUTION: f64 = 2e-12;
/// A step shorter than this, in the frame, had nowhere to go.
const BLOCKED_STEP: f64 = 1e-6;

pub struct LocalSearch {
    pub frame: Frame,
    /// The evaluation at the frame's centre.
    pub centre: usize,
    /// The value at the frame's centre: under noise, the model's estimate of it.
    pub value: f64,
    /// Whether the centre is a minimum for any practical purpose, though steps may refine it.
    pub is_settled: bool,
    aim: Aim,
    fitter: Fitter,
    first_reaches: Vec<f64>,
    /// The latest steps in a row that changed and promised next to nothing.
    quiet_steps: usize,
    /// The steps that have ended on a plateau.
    pub ties: usize,
    /// Some parameters are integers or categories.
    is_mixed: bool,
    /// There are residuals.
    is_fit: bool,
    /// The finished steps.
    steps: Vec<StepRecord>,
    /// The first of them that counts towards convergence.
    evidence_from: usize,
    scale: Scale,
    last_step: Mobility,
    failures: Failures,
    check: Check,
    has_constraints: bool,
    discrete: DiscreteMoves,
    proposals: usize,
    /// Steps since the last one that improved, and how many of them came before the last repeat.
    misses: usize,
    misses_at_repeat: usize,
    /// The most that the model predicted for each of the last steps.
    predicted_gains: [f64; 3],
    /// The value below which the search has left behind the noise that it measured.
    clear_of_noise: f64,
    /// How far steps keep back from failures. It grows until most of them succeed.
    retreat: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    /// To beat the best known value, and to give up once that is out of reach.
    Best,
    /// The same, from scales that have been checked, so that a lack of gain is no fault of theirs.
    Rescaled,
    /// To settle in its basin, however shallow.
    Bottom,
}

#[derive(PartialEq)]
enum Scale {
    /// The frame began at the probes' scale, and may not have grown to its own yet.
    Growing,
    Settled,
}

/// Whether a step had anywhere to go.
#[derive(PartialEq)]
enum Mobility {
    Free,
    /// Bounds and constraints held it, as they would at a true minimum.
    Blocked,
    /// It was blocked while hindered (see [`best_step`]), which shows nothing.
    Trapped,
}

#[derive(Clone, Copy, PartialEq)]
enum Failures {
    OutOfView,
    /// One restricts the last step's region.
    InView,
    /// One has lain near the centre at some time.
    Near,
}

#[derive(Clone, Copy)]
pub enum Step {
    Modelled(Prediction),
    Discrete,
    /// With its distance, if its result is awaited.
    Probe(Option<f64>),
    /// The centre again, since probes mean nothing under noise.
    NoiseCheck,
    /// The centre again, to see whether noise is why the steps miss.
    Repeat,
}

/// What the model expected of a step.
#[derive(Clone, Copy)]
pub struct Prediction {
    record: StepRecord,
    /// In the frame.
    length: f64,
    /// The points that were out, with this one.
    n_pending: usize,
    /// The factor for the radius, where the outcome will be too much a matter of luck to set it.
    resize: Option<f64>,
}

impl Step {
    /// Whether the model expects a fit to be far from done after this step.
    pub fn falls_short(&self) -> bool {
        matches!(self, Self::Modelled(each) if each.length > RIM && each.record.expected < TUNED.fair_start * each.record.before)
    }
}

/// Why a search has no more steps.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum End {
    /// No step can be told from rounding, and the model predicts no more gain than this.
    Converged(f64),
    /// It has stopped improving.
    Stalled,
    /// It will not reach the best known value.
    Outrun,
    /// Its frame may be of quite the wrong size along some axis.
    Misscaled,
    /// It is heading into a known minimum.
    Merged,
}

impl LocalSearch {
    pub fn new(
        archive: &Archive,
        centre: usize,
        mut frame: Frame,
        mut fitter: Fitter,
        aim: Aim,
    ) -> Self {
        fitter.purpose = Purpose::Steps;
        fitter.add(centre);
        frame.centre.clone_from(&archive[centre].x);
        Self {
            first_reaches: frame.reaches().collect(),
            frame,
            centre,
            value: archive[centre].value,
            is_settled: false,
            aim,
            quiet_steps: 0,
            ties: 0,
            is_mixed: archive.grid.discrete_axes().next().is_some(),
            is_fit: archive.has_residuals(),
            fitter,
            steps: Vec::new(),
            evidence_from: 0,
            scale: Scale::Settled,
            last_step: Mobility::Free,
            failures: Failures::OutOfView,
            check: Check::Idle,
            has_constraints: false,
            discrete: DiscreteMoves::default(),
            proposals: 0,
            misses: 0,
            misses_at_repeat: 0,
            predicted_gains: [f64::INFINITY; 3],
            clear_of_noise: f64::NEG_INFINITY,
            retreat: 0.0,
        }
    }

    /// The next point. `minima` are the known ones, with their values.
    pub fn propose(
        &mut self,
        state: &mut SearchState,
        minima: &[(&[f64], f64)],
    ) -> Result<(Vec<f64>, Step), End> {
        self.has_constraints = state.constraints.0.is_some();
        self.settle(state);
        if matches!(self.check, Check::Due)
            && let Some(proposal) = self.begin_probes(state)
        {
            return Ok(proposal);
        }
        if let Check::Running(probes) = &mut self.check {
            let (x, distance) = probes.next(state);
            return Ok((x, Step::Probe(distance)));
        }
        self.proposals += 1;
        if self.proposals.is_multiple_of(TUNED.discrete_every as usize)
            && let Some(x) = self.discrete.next(&self.frame, state, false)
        {
            return Ok((x, Step::Discrete));
        }
        let is_suspicious = self.misses >= self.misses_at_repeat + 3 + state.dimension() / 2;
        if state.archive.is_noisy && !self.fitter.is_noisy && is_suspicious {
            self.misses_at_repeat = self.misses;
            return Ok((self.frame.centre.clone(), Step::Repeat));
        }
        self.step(state, minima).or_else(|end| {
            let tries_moves = self.matters(state) && end != End::Misscaled;
            match tries_moves
                .then(|| self.discrete.next(&self.frame, state, true))
                .flatten()
            {
                Some(x) => Ok((x, Step::Discrete)),
                None => self.conclude(end, state),
            }
        })
    }

    fn step(
        &mut self,
        state: &mut SearchState,
        minima: &[(&[f64], f64)],
    ) -> Result<(Vec<f64>, Step), End> {
        self.check_progress(state)?;
        let model = self.fitter.fit(state.archive, &self.frame, &state.pending);
        let model = model.filter(|model| !model.is_flat()).ok_or(End::Stalled)?;
        let curvature = Eigen::new(&model.curvature());
        let here = model.lower_bound(&vec![0.0; state.dimension()], 0.0);
        let slope = norm(&here.gradient);
        let full_z = state.z;
        state.z *= self.z_factor(state.dimension());
        let (mut x, is_hindered) = best_step(&model, &curvature, self.retreat, state);
        state.z = full_z;
        let window = Window::around(state.grid, &self.frame.centre, 0.0);
        let heads_into = |&(minimum, value): &(&[f64], f64)| {
            let [from, to] = [&self.frame.centre, &x].map(|x| window.distance(x, minimum));
            value < self.value && to < (TUNED.merge_share * from).max(TUNED.same_minimum)
        };
        if minima.iter().any(heads_into) {
            return Err(End::Merged);
        }
        self.note_obstacles(&model, &window, &x, is_hindered);
        if self.misses >= 3 + state.dimension() / 2 {
            self.scale = Scale::Settled;
        }
        if is_hindered || self.scale == Scale::Growing {
            self.evidence_from = self.steps.len() + state.pending.len() + 1;
        }
        let mut resize = None;
        if self.fitter.is_noisy {
            if here.height - model.mean(&self.frame.to_frame(&x)) < model.noise() {
                resize = Some(noise::resize(&model, &curvature, slope));
                x = self.measurement(&model, state).unwrap_or(x);
            }
            self.recentre(&model, state.archive);
        } else if state
            .grid
            .is_tiny(subtract(&x, &self.frame.centre).into_iter(), &x, 1e-14)
        {
            return Err(End::Converged(0.0));
        } else if state.pending.contains(&&x[..]) {
            // Bounds leave the step no choice, so a point beside it says more.
            x = state.grid.snap(self.frame.to_box(&state.direction()));
        }

        let z = model.frame.to_frame(&x);
        let (mean, deviation) = model.interval(&z);
        let [from, to, low] =
            [here.height, mean, mean - deviation].map(|height| model.warped.backward(height));
        let record = StepRecord {
            expected: from - to,
            deviation: to - low,
            actual: 0.0,
            before: self.value,
            was_cut_short: false,
        };
        self.predicted_gains.rotate_left(1);
        self.predicted_gains[2] = record.expected.max(0.0) + state.z.max(1.0) * record.deviation;
        reshape(&mut self.frame, &model, &curvature, slope);
        let prediction = Prediction {
            record,
            length: norm(&z),
            n_pending: state.pending.len() + 1,
            resize,
        };
        Ok((x, Step::Modelled(prediction)))
    }

    fn note_obstacles(&mut self, model: &Surrogate, window: &Window, x: &[f64], is_hindered: bool) {
        let distance = |z| window.distance(&self.frame.to_box(z), &self.frame.centre);
        let is_near = model
            .failures
            .iter()
            .any(|z| distance(z) < TUNED.near_failure);
        self.failures = match model.failures.first() {
            _ if is_near || self.failures == Failures::Near => Failures::Near,
            Some(nearest) if norm(nearest) < TUNED.far_failure => Failures::InView,
            _ => Failures::OutOfView,
        };
        self.last_step = match (norm(&self.frame.to_frame(x)) < BLOCKED_STEP, is_hindered) {
            (false, _) => Mobility::Free,
            (true, false) => Mobility::Blocked,
            (true, true) => Mobility::Trapped,
        };
    }

    fn move_to(&mut self, archive: &Archive, index: usize) {
        self.frame.centre.clone_from(&archive[index].x);
        (self.centre, self.value) = (index, archive[index].value);
    }

    /// Takes the result of a step, or with `None` of a point from elsewhere.
    pub fn observe(&mut self, archive: &Archive, index: usize, step: Option<Step>) {
        let evaluation = &archive[index];
        // The same value at another point shows a plateau.
        let is_equal = |&other: &usize| {
            archive[other].value == evaluation.value && (self.is_mixed || other == self.centre)
        };
        let is_tie = self.fitter.pool.iter().any(is_equal);
        let is_tie = self.fitter.add(index) && is_tie;
        let gained = self.value - evaluation.value;
        if self.value.max(evaluation.value) < self.clear_of_noise {
            (self.fitter.is_noisy, self.misses, self.misses_at_repeat) = (false, 0, 0);
            self.clear_of_noise = f64::NEG_INFINITY;
        }
        match step {
            Some(Step::Repeat) => {
                if gained.is_finite() && gained.abs() > self.predicted_gain() {
                    self.expect_noise(gained);
                }
                return;
            }
            Some(Step::NoiseCheck) => {
                if gained.is_finite() && gained != 0.0 {
                    self.expect_noise(gained);
                    (self.check, self.predicted_gains) = (Check::Idle, [f64::INFINITY; 3]);
                    self.evidence_from = self.steps.len();
                }
                return;
            }
            Some(Step::Probe(Some(distance))) if self.check.awaits() => {
                return self.observe_probe(archive, index, distance);
            }
            Some(Step::Modelled(prediction)) => {
                self.listen(&prediction, evaluation, &archive.grid);
                self.adapt(prediction, evaluation.value, is_tie, &archive.grid);
                if self.fitter.is_noisy {
                    return;
                }
            }
            Some(Step::Discrete) | None if gained > 0.0 => {
                self.widen_for(&evaluation.x, gained, &archive.grid);
            }
            _ => {}
        }
        if gained > 0.0 {
            self.move_to(archive, index);
        }
        if gained > VALUE_RESOLUTION * self.value.abs() {
            (self.misses, self.misses_at_repeat) = (0, 0);
        }
    }
}
