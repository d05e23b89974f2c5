//! The local search: a trust-region method on Gaussian processes.
//!
//! A step minimises the objective's lower confidence bound, in a basis that follows its curvature.
//! If the objective returns constraints and they restrict the step, it comes from sequential
//! quadratic programming, and an l1 merit function decides whether it is accepted. A problem without
//! constraints is the case in which the merit is the value.

mod proposal;
mod update;

mod confirmation;
mod noise;
mod progress;

use self::confirmation::Check;
use super::discrete::DiscreteMoves;
use super::step::NEAR_BOUNDARY;
use super::stop::StepRecord;
use crate::optimization::algebra::Eigen;
use crate::optimization::archive::Archive;
use crate::optimization::basis::Basis;
use crate::optimization::constants::TUNED;
use crate::optimization::evaluation::Evaluation;
use crate::optimization::gp::fit::{Fitter, Purpose};
use crate::optimization::gp::outputs::OutputFitters;
use crate::optimization::state::SearchState;

/// A reduction below this fraction of the value cannot be told from rounding error.
const VALUE_RESOLUTION: f64 = 2e-12;

pub struct LocalSearch {
    pub basis: Basis,
    /// The evaluation at the centre of the trust region. It may be infeasible.
    pub centre: usize,
    /// The centre's merit. With noise, this is the model's estimate.
    pub merit: f64,
    /// The best feasible evaluation that this search has seen.
    best: Option<usize>,
    pub aim: Aim,
    /// Discrete axes that stay as they are, until this search has the best known value.
    pub fixed_axes: Vec<usize>,
    /// Whether the steps have become negligible. More steps may still refine the point.
    pub is_settled: bool,
    /// Whether the stopping rule for `tol` has been met.
    pub meets_stop: bool,
    /// The number of steps that have ended on a plateau.
    pub n_ties: usize,
    /// The search may pause once it has made this many proposals.
    pub may_pause_after: usize,
    pub n_proposals: usize,

    /// The last model's basis, and its curvature in the objective's units.
    curvature: Option<(Basis, Eigen)>,
    fitter: Fitter,
    /// A new search may take these from an earlier one, for their learned warps and scales.
    pub output_fitters: OutputFitters,
    /// The merit function's weight on each constraint's violation. The first step sets them.
    penalties: Vec<f64>,
    first_extents: Vec<f64>,
    discrete_moves: DiscreteMoves,
    /// The finished steps, and the first of them that counts as evidence of convergence.
    steps: Vec<StepRecord>,
    first_evidence: usize,
    /// The largest reduction that the confidence interval of each of the last steps allowed.
    predicted_reductions: [f64; 3],
    /// These two count the latest steps in a row.
    n_negligible: usize,
    n_rejected: usize,
    /// The values that `n_rejected` had at the last repeated evaluation and geometry step.
    n_rejected_at_repeat: usize,
    n_rejected_at_geometry: usize,
    /// Whether the trust region began at the scale of a probe, and may still be too small.
    is_growing: bool,
    last_step: Mobility,
    failures: Failures,
    /// The distance that steps keep from failures. It grows until most of them succeed.
    failure_margin: f64,
    check: Check,
    has_cheap_constraints: bool,
    /// Whether a step has violated a Boolean or clipped constraint, which no model can follow.
    met_flat_constraint: bool,
    /// Below this merit, the noise that was measured no longer applies.
    clear_of_noise: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    /// To beat the best known value, and to give up once that is out of reach.
    Best,
    /// The same, with step lengths that have just been measured and so are not measured again.
    Rescaled,
    /// The same as `Best`, but a claim of convergence depends on it, so it gives up much later.
    Refute,
    /// To reach the bottom of its basin, however shallow.
    Bottom,
    /// To reach a known minimum again, without using the evaluations around it.
    Confirm,
}

#[derive(PartialEq)]
enum Mobility {
    Free,
    /// Bounds or constraints left the step no room, as they would at a true minimum.
    Blocked,
    /// The step had no room and was obstructed (see `StepProblem::solve`), which shows nothing.
    Trapped,
}

#[derive(Clone, Copy, PartialEq)]
enum Failures {
    None,
    /// A failure restricted the last step's trust region.
    InRegion,
    /// A failure has been very near the centre at some time.
    NearCentre,
}

/// Why a point was proposed.
#[derive(Clone)]
pub enum Step {
    Modelled(Prediction),
    Discrete,
    /// A probe, with its distance. A point that only keeps a worker busy has none.
    Probe(Option<f64>),
    /// The centre again, before probes, which would mean nothing if there is noise.
    RepeatBeforeProbes,
    /// The centre again, to see whether noise is why steps are rejected.
    Repeat,
}

/// What the models expected of a step.
#[derive(Clone)]
pub struct Prediction {
    record: StepRecord,
    /// The step's length in radii.
    length: f64,
    /// The number of pending points, including this one.
    n_pending: usize,
    /// The factor on the radius, if the outcome is not to set it.
    resize: Option<f64>,
    /// The Lagrange multipliers, or none if no constraint restricted the step.
    multipliers: Vec<f64>,
    lagrangian: f64,
}

impl Step {
    /// Whether the model expects a fit to be far from finished after this step.
    pub fn is_far_from_solution(&self) -> bool {
        let Self::Modelled(Prediction { record, length, .. }) = self else {
            return false;
        };
        *length > NEAR_BOUNDARY && record.expected < TUNED.good_start_reduction * record.before
    }

    pub fn is_repeat(&self) -> bool {
        matches!(self, Self::Repeat | Self::RepeatBeforeProbes)
    }
}

/// Why a search proposes no step.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum End {
    /// No step can be told from rounding error, or the stopping rule is met.
    Converged,
    /// It has stopped improving, without evidence of a minimum.
    Stalled,
    /// It has located its minimum roughly, or cannot reach the best known value. It can continue.
    Paused,
    /// Its steps may be far too long or too short along some axis.
    BadlyScaled,
    /// It is heading for the known minimum that has this position in the list.
    Merged(usize),
}

impl LocalSearch {
    pub fn new(
        archive: &Archive,
        centre: usize,
        mut basis: Basis,
        mut fitter: Fitter,
        aim: Aim,
    ) -> Self {
        fitter.purpose = Purpose::Steps;
        fitter.add(centre);
        basis.centre.clone_from(&archive[centre].x);
        Self {
            first_extents: basis.extents().collect(),
            basis,
            centre,
            merit: archive[centre].value,
            best: archive.better(None, centre),
            aim,
            fixed_axes: Vec::new(),
            is_settled: false,
            meets_stop: false,
            n_ties: 0,
            may_pause_after: 0,
            n_proposals: 0,
            curvature: None,
            fitter,
            output_fitters: OutputFitters::default(),
            penalties: Vec::new(),
            discrete_moves: DiscreteMoves::default(),
            steps: Vec::new(),
            first_evidence: 0,
            predicted_reductions: [f64::INFINITY; 3],
            n_negligible: 0,
            n_rejected: 0,
            n_rejected_at_repeat: 0,
            n_rejected_at_geometry: 0,
            is_growing: false,
            last_step: Mobility::Free,
            failures: Failures::None,
            failure_margin: 0.0,
            check: Check::Idle,
            has_cheap_constraints: false,
            met_flat_constraint: false,
            clear_of_noise: f64::NEG_INFINITY,
        }
    }

    /// The best point of this search and its value, which is infinite if no point was feasible.
    pub fn result(&self, archive: &Archive) -> (usize, f64) {
        match self.best {
            _ if self.fitter.is_noisy => (self.centre, self.merit),
            Some(best) => (best, archive[best].value),
            None => (self.centre, f64::INFINITY),
        }
    }

    /// The next point. `minima` are the points at which other searches have ended, and their values.
    pub fn propose(
        &mut self,
        state: &mut SearchState,
        minima: &[(&[f64], f64)],
    ) -> Result<(Vec<f64>, Step), End> {
        if self.meets_stop {
            return Err(End::Converged);
        }
        self.has_cheap_constraints = state.constraints.0.is_some();
        self.return_to_best(state.archive);
        self.test_settled(state);
        if let Some(probe) = self.next_probe(state) {
            return Ok(probe);
        }
        self.n_proposals += 1;
        if self.result(state.archive).1 <= state.best_known {
            self.fixed_axes.clear();
        }
        if self
            .n_proposals
            .is_multiple_of(TUNED.discrete_step_interval as usize)
            && self.fixed_axes.is_empty()
            && let Some(x) = self.discrete_moves.next(&self.basis, state, false)
        {
            return Ok((x, Step::Discrete));
        }
        if self.suspects_noise(state.archive) {
            self.n_rejected_at_repeat = self.n_rejected;
            return Ok((self.basis.centre.clone(), Step::Repeat));
        }
        let step = self
            .test_progress(state)
            .and_then(|()| self.modelled_step(state, minima));
        step.or_else(|end| {
            let is_final = matches!(end, End::Converged | End::Stalled);
            if is_final && self.return_to_best(state.archive) {
                return self.propose(state, minima);
            }
            if is_final
                && self.matters(state)
                && let Some(x) = self.discrete_moves.next(&self.basis, state, true)
            {
                return Ok((x, Step::Discrete));
            }
            self.conclude(end, state)
        })
    }

    /// The l1 merit function.
    fn merit_of(&self, evaluation: &Evaluation) -> f64 {
        if self.penalties.is_empty() && evaluation.violation() > 0.0 {
            // A violation cannot be weighed against a reduction yet, so it is never accepted.
            return evaluation.value.max(self.merit);
        }
        let weighted = evaluation.margins.iter().zip(&self.penalties);
        evaluation.value
            + weighted
                .map(|(margin, penalty)| penalty * (-margin).max(0.0))
                .sum::<f64>()
    }

    /// Higher penalties can make an infeasible centre worse than the best feasible point. This then
    /// moves to that point, and returns whether it did.
    fn return_to_best(&mut self, archive: &Archive) -> bool {
        let (best, value) = self.result(archive);
        let is_better = value < self.merit && !self.penalties.is_empty();
        if is_better {
            self.move_to(archive, best);
        }
        is_better
    }

    fn move_to(&mut self, archive: &Archive, index: usize) {
        self.basis.centre.clone_from(&archive[index].x);
        self.centre = index;
        self.merit = self.merit_of(&archive[index]);
    }
}
