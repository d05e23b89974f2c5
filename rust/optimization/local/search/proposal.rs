//! One iteration of the local search: fit the models, and choose a step on them.

use super::{End, Failures, LocalSearch, Mobility, Prediction, Step};
use crate::optimization::algebra::{
    Eigen, add_scaled, dot, norm, scaled, squared_distance, subtract,
};
use crate::optimization::constants::TUNED;
use crate::optimization::gp::model::Surrogate;
use crate::optimization::gp::outputs::OutputModels;
use crate::optimization::local::probes::has_room_around;
use crate::optimization::local::sqp::Sqp;
use crate::optimization::local::step::{StepProblem, reshape};
use crate::optimization::local::stop::StepRecord;
use crate::optimization::state::SearchState;
use crate::optimization::window::Window;

/// A step shorter than this, in radii, had no room.
const BLOCKED_STEP: f64 = 1e-6;

impl LocalSearch {
    pub(super) fn modelled_step(
        &mut self,
        state: &mut SearchState,
        minima: &[(&[f64], f64)],
    ) -> Result<(Vec<f64>, Step), End> {
        let (archive, centre) = (state.archive, vec![0.0; state.dimension()]);
        if archive.is_noisy && archive.has_violation && !self.fitter.is_noisy {
            self.expect_noise(f64::INFINITY);
        }
        let model = self
            .fitter
            .fit_thoroughly(archive, &self.basis, &state.pending)
            .ok_or(End::Stalled)?;
        let outputs = if archive.has_violation {
            self.output_fitters
                .fit(archive, &self.fitter.pool, &self.basis, &state.pending)
        } else {
            None
        };
        if model.is_flat() && (outputs.is_none() || archive[self.centre].is_feasible()) {
            return Err(End::Stalled);
        }
        let curvature = Eigen::new(&model.curvature());
        let noisy_clearance = archive.is_noisy.then_some(TUNED.noisy_clearance);

        let mut sqp = outputs
            .as_ref()
            .map(|outputs| Sqp::new(outputs, noisy_clearance));
        let mut problem = StepProblem {
            model: &model,
            curvature: &curvature,
            confidence: state.z * self.confidence_factor(state),
            sqp: sqp.as_mut(),
            fixed_axes: &self.fixed_axes,
            failure_margin: self.failure_margin,
        };
        let (mut x, mut is_obstructed) = problem.solve(state);
        let is_active = |sqp: &mut Sqp| sqp.is_active() || !archive[self.centre].is_feasible();
        let is_constrained = problem.sqp.take().is_some_and(is_active);
        if let Some(outputs) = outputs.as_ref().filter(|_| !is_constrained) {
            // No constraint is in the way, so prefer the step that also explores.
            let other = problem.solve(state);
            if outputs.violation(&self.basis.to_local(&other.0)) == 0.0 {
                (x, is_obstructed) = other;
            }
        }
        if let Some(sqp) = &sqp {
            self.penalties = sqp.penalties();
            if !self.fitter.is_noisy {
                self.merit = self.merit_of(&archive[self.centre]);
            }
        }
        let sqp = sqp.filter(|_| is_constrained);
        if let Some(position) = self.minimum_ahead(&x, minima, state) {
            return Err(End::Merged(position));
        }
        self.note_obstacles(&model, &x, is_obstructed, is_constrained, state);

        let z = self.basis.to_local(&x);
        let is_taken = |other: &&[f64]| {
            squared_distance(&self.basis.to_local(other), &z).sqrt() <= 0.3 * norm(&z)
        };
        let mut resize = None;
        if self.fitter.is_noisy {
            resize = match &sqp {
                Some(sqp) => super::noise::resize_constrained(sqp, &z),
                None => super::noise::resize(&model, &curvature, &z),
            };
            if resize.is_some() {
                x = self.measurement(&model, state).unwrap_or(x);
            }
            self.recentre(&model, outputs.as_ref(), archive);
        } else if let Some(sqp) = &sqp {
            let is_useless = norm(&z) < TUNED.min_constrained_step
                || sqp.merit(&z) >= sqp.merit(&centre)
                || archive.find(&x).is_some();
            let n_rejected = self.n_rejected - self.n_rejected_at_geometry;
            if is_useless
                || model.members.len() <= state.dimension()
                || n_rejected >= TUNED.rejections_before_geometry as usize
                || state.pending.iter().any(is_taken)
            {
                // The constraints' models do not explore as the lower confidence bound does.
                let factor = if is_useless {
                    TUNED.no_step_contraction
                } else {
                    1.0
                };
                let Some(point) = self.geometry_point(&model, factor, state) else {
                    self.predicted_reductions = [0.0; 3];
                    return Err(End::Converged);
                };
                x = point;
                self.n_rejected_at_geometry = self.n_rejected + 1;
                resize = Some(factor);
            }
        } else if state.grid.is_negligible_step(
            subtract(&x, &self.basis.centre).into_iter(),
            &x,
            1e-14,
        ) {
            self.predicted_reductions = [0.0; 3];
            return Err(End::Converged);
        } else if state.pending.contains(&&x[..]) {
            // The bounds leave the step no choice, so a point beside it says more.
            x = state.grid.snap(self.basis.to_box(&state.direction()));
        }

        let multipliers = sqp.as_ref().map(Sqp::multipliers).unwrap_or_default();
        let outputs = outputs.as_ref().filter(|_| is_constrained);
        let mut prediction = self.predict(&x, &model, outputs, multipliers, state);
        prediction.resize = resize;
        let StepRecord {
            expected,
            deviation,
            ..
        } = prediction.record;
        let confidence = if is_constrained {
            1.0
        } else {
            state.z.max(1.0)
        };
        self.predicted_reductions.rotate_left(1);
        self.predicted_reductions[2] = expected.max(0.0) + confidence * deviation;
        match &sqp {
            None => reshape(&mut self.basis, &model, &curvature),
            Some(sqp)
                if self.steps.len() as f64
                    > TUNED.constrained_reshape_delay * (state.dimension() + 1) as f64 =>
            {
                reshape(&mut self.basis, &model, &sqp.lagrangian_curvature())
            }
            _ => {}
        }
        let values = scaled(&curvature.values, model.warped.unit());
        self.curvature = Some((
            model.basis,
            Eigen {
                values,
                ..curvature
            },
        ));
        Ok((x, Step::Modelled(prediction)))
    }

    /// The models' prediction for a step to `x`. They need not pass through the centre, so the
    /// expected reduction is the difference of two predictions.
    fn predict(
        &self,
        x: &[f64],
        model: &Surrogate,
        outputs: Option<&OutputModels>,
        multipliers: Vec<f64>,
        state: &SearchState,
    ) -> Prediction {
        let (centre, z) = (vec![0.0; x.len()], model.basis.to_local(x));
        let objective = outputs.map_or(model, |outputs| &outputs.objectives[0]);
        let (mean, deviation) = objective.predict(&z);
        let [value, low] =
            [mean, mean - deviation].map(|warped_value| objective.warped.unwarp(warped_value));
        let reduction = objective.value(&centre) - value;
        let models = outputs.map_or(&[][..], |outputs| &outputs.violations);
        let [before, after] = [&centre, &z]
            .map(|z| -> Vec<f64> { models.iter().map(|model| model.value(z)).collect() });
        let penalty = |violations: &[f64]| -> f64 {
            violations
                .iter()
                .zip(&self.penalties)
                .map(|(v, penalty)| penalty * v.max(0.0))
                .sum()
        };
        let here = &state.archive[self.centre];
        let violations = add_scaled(&subtract(&after, &before), -1.0, &here.margins);
        Prediction {
            record: StepRecord {
                expected: reduction + penalty(&before) - penalty(&after),
                deviation: value - low,
                before: self.merit,
                is_constrained: outputs.is_some(),
                distance: Window::around(state.grid, x, 0.0).distance(x, &model.basis.centre),
                ..StepRecord::default()
            },
            length: norm(&z),
            n_pending: state.pending.len() + 1,
            resize: None,
            lagrangian: here.value - reduction + dot(&multipliers, &violations),
            multipliers,
        }
    }

    /// The position in `minima` of a better minimum, if the step to `x` covers most of the way to it.
    fn minimum_ahead(
        &self,
        x: &[f64],
        minima: &[(&[f64], f64)],
        state: &SearchState,
    ) -> Option<usize> {
        let window = Window::around(state.grid, &self.basis.centre, 0.0);
        let own = self.result(state.archive).1;
        minima.iter().position(|&(minimum, value)| {
            let [from, to] = [&self.basis.centre, x].map(|x| window.distance(x, minimum));
            value <= own && to < (TUNED.merge_fraction * from).max(TUNED.same_minimum)
        })
    }

    fn note_obstacles(
        &mut self,
        model: &Surrogate,
        x: &[f64],
        is_obstructed: bool,
        is_constrained: bool,
        state: &SearchState,
    ) {
        let window = Window::around(state.grid, &self.basis.centre, 0.0);
        let distance = |z| window.distance(&self.basis.to_box(z), &self.basis.centre);
        let is_near = model
            .failures
            .iter()
            .any(|z| distance(z) < TUNED.near_failure_distance);
        self.failures = match model.failures.first() {
            _ if is_near || self.failures == Failures::NearCentre => Failures::NearCentre,
            Some(nearest) if norm(nearest) < TUNED.ignored_failure_radii => Failures::InRegion,
            _ => Failures::None,
        };
        self.last_step = if norm(&self.basis.to_local(x)) >= BLOCKED_STEP {
            Mobility::Free
        } else if is_obstructed {
            Mobility::Trapped
        } else if is_constrained || has_room_around(&self.basis.centre, state) {
            // Geometry steps take the place of probes, or the centre is the model's minimum.
            Mobility::Free
        } else {
            Mobility::Blocked
        };
        if self.n_rejected >= 3 + state.dimension() / 2 {
            self.is_growing = false;
        }
        if is_obstructed || self.is_growing {
            self.first_evidence = self.steps.len() + state.pending.len() + 1;
        }
    }

    /// A new point at which the model is least certain, in the trust region shrunk by `factor`.
    fn geometry_point(
        &self,
        model: &Surrogate,
        factor: f64,
        state: &mut SearchState,
    ) -> Option<Vec<f64>> {
        let (grid, centre, d) = (state.grid, &self.basis.centre, state.dimension());
        let length = factor * TUNED.geometry_step / (d as f64).sqrt();
        let mut points = Vec::new();
        for axis in (0..d).filter(|axis| !self.fixed_axes.contains(axis)) {
            let step = (length * self.basis.extent(axis)).max(grid.cell_width(axis));
            points.extend(
                [step, -step].map(|step| grid.after_move(centre, (axis, centre[axis] + step))),
            );
        }
        // Cheap constraints may rule out the axes, and many workers use them up.
        if self.has_cheap_constraints || !state.pending.is_empty() {
            for _ in 0..2 * d + 4 {
                let z = add_scaled(
                    &vec![0.0; d],
                    factor * TUNED.geometry_step,
                    &state.direction(),
                );
                points.push(grid.snap(self.basis.to_box(&z)));
            }
        }
        points.retain(|x| state.is_new(x) && state.constraints.is_feasible(x));
        let uncertainty = |x: &Vec<f64>| {
            let z = self.basis.to_local(x);
            // Among equally uncertain points, the lowest wins.
            let preference = 1.0 - 1e-3 * model.mean(&z).tanh();
            model.relative_variance(&z) * (1.0 - model.failure_risk(&z)) * preference
        };
        let scored = points.into_iter().map(|x| (uncertainty(&x), x));
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, x)| x)
    }
}
