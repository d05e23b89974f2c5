//! A local search under simulated constraints: trust-region steps to the best point that the models
//! allow. Its centre may break a constraint, at a price that the multipliers set.

use super::models::{Fitters, Model, Models};
use super::sqp::{Problem, Solution};
use crate::optimization::algebra::{dot, norm, scaled, squared_distance};
use crate::optimization::archive::Archive;
use crate::optimization::evaluation::{Evaluation, flat_margin};
use crate::optimization::frame::Frame;
use crate::optimization::gp::model::Surrogate;
use crate::optimization::state::SearchState;
use crate::optimization::trust_region::convergence::StepRecord;
use crate::optimization::trust_region::subproblem::Region;
use crate::optimization::tuning::TUNED;

/// The radius, in spans, at which no step can be told from rounding.
const SMALLEST_RADIUS: f64 = 1e-9;

pub struct Descent {
    pub centre: usize,
    /// The best allowed evaluation of its own.
    pub best: Option<usize>,
    /// Half the trust region's side, in spans.
    pub radius: f64,
    pub steps: Vec<StepRecord>,
    /// The steps in a row that gained next to nothing.
    pub quiet_steps: usize,
    pub pool: Vec<usize>,
    /// Whether integers and categories stay as they are.
    pub keeps_cell: bool,
    /// Whether a constraint with a flat margin has been in its way. Then its end shows nothing.
    pub is_blind: bool,
    /// What a breach of each constraint is worth in the objective.
    prices: Vec<f64>,
    /// The steps that have missed since one was spent on the models alone.
    misses: usize,
}

/// What the models expected of a step.
#[derive(Clone, Copy)]
pub struct Expectation {
    record: StepRecord,
    /// As a share of the radius, or none if the step only informs the models.
    length: Option<f64>,
}

impl Descent {
    pub fn new(archive: &Archive, centre: usize, radius: f64, keeps_cell: bool) -> Self {
        let mut pool: Vec<usize> = archive.recent().collect();
        pool.extend((!archive.recent().contains(&centre)).then_some(centre));
        Self {
            centre,
            best: archive.better(None, centre),
            radius,
            steps: Vec::new(),
            quiet_steps: 0,
            pool,
            keeps_cell,
            is_blind: false,
            prices: Vec::new(),
            misses: 0,
        }
    }

    pub fn merit(&self, evaluation: &Evaluation) -> f64 {
        let breaches = evaluation.margins.iter().map(|margin| (-margin).max(0.0));
        evaluation.value
            + breaches
                .zip(&self.prices)
                .map(|(breach, price)| breach * price)
                .sum::<f64>()
    }

    /// The frame whose unit ball just holds the trust region.
    fn frame(&self, archive: &Archive) -> Frame {
        let (grid, centre) = (&archive.grid, archive[self.centre].x.clone());
        let corner = (grid.dimension() as f64).sqrt();
        let length =
            |(axis, span): (usize, f64)| corner * (self.radius * span).max(grid.cell(axis));
        let lengths: Vec<f64> = grid
            .spans(&centre)
            .into_iter()
            .enumerate()
            .map(length)
            .collect();
        Frame::upright(centre, &lengths)
    }

    /// The next point, or none once the region has shrunk to nothing.
    pub fn propose(
        &mut self,
        state: &mut SearchState,
        fitters: &mut Fitters,
    ) -> Option<(Vec<f64>, Expectation)> {
        let (archive, d) = (state.archive, state.dimension());
        while self.radius > SMALLEST_RADIUS {
            let frame = self.frame(archive);
            let models = fitters.fit(archive, &mut self.pool, &frame, &state.pending)?;
            let survey = &models.survey;
            let is_informed =
                survey.members.len() > d && self.misses < TUNED.misses_before_geometry as usize;
            let mut record = StepRecord {
                expected: 0.0,
                deviation: 0.0,
                actual: 0.0,
                before: 0.0,
                was_cut_short: false,
            };
            if is_informed {
                let x = self.step(&models, state);
                let z = frame.to_frame(&x);
                let length = z.iter().fold(0.0, |most, z| z.abs().max(most)) * (d as f64).sqrt();
                record = self.expect(&models, &z, archive);
                let is_taken = |other: &&[f64]| {
                    squared_distance(&frame.to_frame(other), &z).sqrt() < 0.3 * norm(&z)
                };
                let is_worth =
                    record.expected > 1e-14 * record.before.abs() && length > TUNED.shortest_step;
                if !state.pending.iter().any(is_taken) {
                    if is_worth && archive.find(&x).is_none() {
                        return Some((
                            x,
                            Expectation {
                                record,
                                length: Some(length),
                            },
                        ));
                    }
                    // The models see nothing to gain from here, so they need a closer look.
                    self.radius *= TUNED.closer_look;
                }
            }
            record.before = self.merit(&archive[self.centre]);
            self.misses = 0;
            if let Some(x) = self.least_known(survey, state) {
                return Some((
                    x,
                    Expectation {
                        record,
                        length: None,
                    },
                ));
            }
            self.radius *= TUNED.closer_look;
        }
        None
    }

    /// The point of the trust region that the models like best. It also sets the prices.
    fn step(&mut self, models: &Models, state: &SearchState) -> Vec<f64> {
        let (grid, d, frame) = (state.grid, state.dimension(), &models.survey.frame);
        let (mut problem, mut region) = (Problem::new(models), Region::new(frame, grid));
        let tangents = state.constraints.linearise(&mut region, frame, grid);
        problem.walls = tangents
            .iter()
            .map(|each| (each.normal.clone(), each.limit))
            .collect();
        let failures = models
            .survey
            .failures
            .iter()
            .take(2 * d)
            .filter(|z| norm(z) < 2.0);
        problem
            .walls
            .extend(failures.map(|z| (scaled(z, norm(z).recip()), 0.5 * norm(z))));
        problem.boldness = TUNED.constrained_z * state.z;
        let side = (d as f64).sqrt().recip();
        let ends_of = |axis: usize| {
            let (low, high) = grid.ends(axis);
            [low, high]
                .map(|end| ((end - frame.centre[axis]) / frame.reach(axis)).clamp(-side, side))
        };
        let (ends, centre): (Vec<_>, _) = ((0..d).map(ends_of).collect(), vec![0.0; d]);
        let in_cell_of = |z: &[f64]| {
            let mut ends = ends.clone();
            let rounded = frame.to_frame(&grid.snap(frame.to_box(z)));
            grid.discrete_axes()
                .for_each(|axis| ends[axis] = [rounded[axis]; 2]);
            ends
        };
        let solve = |ends: &[[f64; 2]]| {
            let bold = problem.solve(ends, &centre, &problem.clearances(&centre, 0.0));
            // On the way, a step need not be allowed. One that may be the last should be.
            let is_at_rim = bold.z.iter().any(|z| z.abs() > 0.99 * side);
            let caution = if is_at_rim {
                TUNED.rim_caution
            } else {
                TUNED.caution
            };
            let careful = problem.solve(ends, &bold.z, &problem.clearances(&bold.z, caution));
            (bold, careful)
        };
        let (mut bold, mut careful): (Solution, Solution) = solve(&in_cell_of(&centre));
        if grid.discrete_axes().next().is_some() && !self.keeps_cell {
            let other = solve(&in_cell_of(&solve(&ends).1.z));
            if other.0.merit < bold.merit {
                (bold, careful) = other;
            }
        }
        self.prices = scaled(
            &problem.prices(&bold, TUNED.least_multiplier),
            TUNED.price_factor,
        );
        // Where doubt would undo the step, it is better to learn by trying.
        let gain = |solution: &Solution| self.expect(models, &solution.z, state.archive).expected;
        let z = if gain(&careful) > TUNED.careful_share * gain(&bold) {
            careful.z
        } else {
            bold.z
        };
        let place = |z: &[f64]| grid.snap(frame.to_box(z));
        match state.constraints.allow(&place(&z)) {
            true => place(&z),
            false => place(&state.constraints.restore(region, &tangents, place, &z)),
        }
    }

    fn expect(&self, models: &Models, z: &[f64], archive: &Archive) -> StepRecord {
        let value = |model: &Model, z: &[f64]| model.value_of(model.mean(z));
        let merit = |z: &[f64]| {
            let breaches: Vec<f64> = models
                .breaches
                .iter()
                .map(|model| value(model, z).max(0.0))
                .collect();
            value(&models.objectives[0], z) + dot(&breaches, &self.prices)
        };
        let (objective, (mean, deviation)) =
            (&models.objectives[0], models.objectives[0].interval(z));
        let before = self.merit(&archive[self.centre]);
        // The models need not pass through the centre, so both ends are theirs.
        StepRecord {
            expected: merit(&vec![0.0; z.len()]) - merit(z),
            deviation: objective.value_of(mean) - objective.value_of(mean - deviation),
            actual: 0.0,
            before,
            was_cut_short: false,
        }
    }

    /// The new, allowed point on the trust region's axes of which the models know least.
    fn least_known(&self, model: &Surrogate, state: &mut SearchState) -> Option<Vec<f64>> {
        let (archive, grid, d) = (state.archive, state.grid, state.dimension());
        let (centre, spans) = (&model.frame.centre, grid.spans(&model.frame.centre));
        let radius = self.radius * TUNED.geometry_share;
        let mut points = Vec::new();
        for axis in (0..d).filter(|&axis| grid.is_real(axis) || !self.keeps_cell) {
            let length = (radius * spans[axis]).max(grid.cell(axis));
            points.extend(
                [length, -length].map(|step| grid.after_move(centre, (axis, centre[axis] + step))),
            );
        }
        // Cheap constraints may bar the axes, and many workers use them up.
        for _ in 0..if state.constraints.0.is_some() || !state.pending.is_empty() {
            2 * d + 4
        } else {
            0
        } {
            let along = state.direction().into_iter().zip(centre).zip(&spans);
            points.push(
                grid.snap(
                    along
                        .map(|((step, x), span)| x + step * radius * span)
                        .collect(),
                ),
            );
        }
        points.retain(|x| archive.find(x).is_none() && !state.pending.contains(&&x[..]));
        let worth = |x: &Vec<f64>| {
            let z = model.frame.to_frame(x);
            model.ignorance(&z)
                * (1.0 - model.failure_risk(&z))
                * (1.0 - 1e-3 * model.mean(&z).tanh())
        };
        let mut ranked: Vec<(f64, Vec<f64>)> = points.into_iter().map(|x| (worth(&x), x)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked
            .into_iter()
            .map(|each| each.1)
            .find(|x| state.constraints.allow(x))
    }

    /// Takes the result of one of its steps, of which `n_out` were out together.
    pub fn observe(
        &mut self,
        archive: &Archive,
        index: usize,
        expectation: Expectation,
        n_out: usize,
    ) {
        let Expectation { record, length } = expectation;
        let (before, merit) = (
            self.merit(&archive[self.centre]),
            self.merit(&archive[index]),
        );
        // Until there are prices, a breach cannot be weighed against a gain.
        let actual = before - merit;
        let is_better = actual > 0.0
            && (!self.prices.is_empty()
                || archive[index].violation() <= archive[self.centre].violation());
        let is_good = actual > TUNED.good_ratio * record.expected;
        let factor = match length {
            _ if !merit.is_finite() => TUNED.after_failure,
            None => 1.0,
            Some(length) if is_good => (TUNED.constrained_growth * length).max(TUNED.least_shrink),
            Some(length) if is_better => {
                (TUNED.poor_shrink * length).clamp(TUNED.least_shrink, 1.0)
            }
            Some(length) => (TUNED.missed_shrink * length).max(TUNED.least_shrink),
        };
        self.radius = (self.radius * factor.powf((n_out as f64).recip())).min(1.0);
        self.misses = if is_better {
            0
        } else {
            self.misses + usize::from(length.is_some())
        };
        let was_cut_short = is_good && length.is_some_and(|length| length > 0.99);
        if !self.prices.is_empty() {
            self.steps.push(StepRecord {
                actual,
                was_cut_short,
                ..record
            });
            let descent = self.steps[0].before - merit.min(before);
            let negligible =
                TUNED.settled_gain * before.abs().min(descent.abs()).max(1e-6 * descent.abs());
            let is_quiet = actual.max(record.expected) <= negligible && merit.is_finite();
            self.quiet_steps = (self.quiet_steps + 1) * usize::from(is_quiet);
        }
        let successes = self
            .pool
            .iter()
            .map(|&i| &archive[i])
            .filter(|each| each.value.is_finite());
        let is_flat = |(at, &margin): (usize, &f64)| {
            margin < 0.0 && flat_margin(successes.clone(), at).is_some()
        };
        self.is_blind |= length.is_some() && archive[index].margins.iter().enumerate().any(is_flat);
        self.best = archive.better(self.best, index);
        if is_better {
            self.centre = index;
        }
    }
}
