//! What a local search takes from its models: the next point, and a better shape for its basis.

use super::linearise::Tangent;
use super::sqp::Sqp;
use crate::optimization::algebra::{Eigen, add_scaled, ascending, norm, scaled, squared_distance};
use crate::optimization::basis::Basis;
use crate::optimization::constants::TUNED;
use crate::optimization::gp::model::Surrogate;
use crate::optimization::state::SearchState;
use crate::optimization::trust_region::TrustRegion;

/// A step at least this long counts as having reached the boundary of the trust region.
pub const NEAR_BOUNDARY: f64 = 0.9;
/// The most half-spaces that one step adds for a cheap constraint with a kink.
const MAX_CUTS: usize = 4;

/// The trust-region subproblem.
pub(super) struct StepProblem<'a, 'b> {
    pub model: &'a Surrogate,
    pub curvature: &'a Eigen,
    /// The step minimises the mean less this many standard deviations.
    pub confidence: f64,
    /// If this is given, it replaces the three fields above as the function to minimise.
    pub sqp: Option<&'a mut Sqp<'b>>,
    /// Discrete axes that the step must not change.
    pub fixed_axes: &'a [usize],
    /// The distance that the step keeps from the plane that separates failures from successes.
    pub failure_margin: f64,
}

struct FeasibleStep {
    z: Vec<f64>,
    /// The step that the linearised cheap constraints gave, if it was clearly infeasible.
    infeasible: Option<Vec<f64>>,
}

impl StepProblem<'_, '_> {
    /// Returns the next point, and whether it was obstructed: by failures on a slope that
    /// continues, or by a poorly linearised constraint. Such a step is no evidence of convergence.
    pub fn solve(&mut self, state: &mut SearchState) -> (Vec<f64>, bool) {
        let (basis, grid) = (&self.model.basis, state.grid);
        let mut region = TrustRegion::new(basis, grid);
        for &axis in self.fixed_axes {
            fix_axis(&mut region, basis, axis, 0.0);
        }
        let mut is_obstructed = false;
        let mut without_failures = region.clone();
        if region.avoid_failures(self.model, self.failure_margin) {
            state
                .constraints
                .linearise(&mut without_failures, basis, grid);
            let centre = vec![0.0; grid.dimension()];
            let is_pushed_back = norm(&region.clone().project(&centre)) > TUNED.linearisation_error;
            is_obstructed = is_pushed_back
                || norm(&self.minimise_mean(&mut without_failures, &centre)) > NEAR_BOUNDARY;
        }
        let mut with_cuts = region.clone();
        let tangents = state.constraints.linearise(&mut region, basis, grid);
        let mut step = self.feasible_step(region, &tangents, state);
        // With integers, the cause of an infeasible step is rounding, which a cut cannot correct.
        if step.infeasible.is_some()
            && !grid.has_discrete()
            && let Some(inside) = well_inside(basis, state)
        {
            let mut cuts = Vec::new();
            for _ in 0..MAX_CUTS {
                let Some(z) = &step.infeasible else { break };
                cuts.extend(
                    state
                        .constraints
                        .cut(&mut with_cuts, basis, grid, &inside, z),
                );
                let next = self.feasible_step(with_cuts.clone(), &cuts, state);
                step.infeasible = next.infeasible;
                if self.merit(&next.z) < self.merit(&step.z) {
                    step.z = next.z;
                }
            }
        }
        (
            grid.snap(basis.to_box(&step.z)),
            is_obstructed || step.infeasible.is_some(),
        )
    }

    /// A step that satisfies the cheap constraints, whose `tangents` already restrict `region`.
    fn feasible_step(
        &mut self,
        mut region: TrustRegion,
        tangents: &[Tangent],
        state: &mut SearchState,
    ) -> FeasibleStep {
        let (basis, grid) = (&self.model.basis, state.grid);
        let to_point = |z: &[f64]| grid.snap(basis.to_box(z));
        let mut z = self.minimise(&mut region, state);
        if grid.has_discrete() {
            let rounded = to_point(&z);
            let in_cell_of = |x: &[f64]| {
                let mut cell = region.clone();
                for axis in grid.discrete_axes() {
                    fix_axis(&mut cell, basis, axis, x[axis] - basis.centre[axis]);
                }
                cell
            };
            // Rounding changes the step, so solve again for the real coordinates.
            if self.sqp.is_some() || grid.same_cell(&rounded, &basis.centre) {
                let (mut own_cell, mut other_cell) =
                    (in_cell_of(&basis.centre), in_cell_of(&rounded));
                let other = (!grid.same_cell(&rounded, &basis.centre))
                    .then(|| basis.to_local(&to_point(&self.minimise(&mut other_cell, state))));
                z = self.minimise(&mut own_cell, state);
                region = own_cell;
                if let Some(other) = other.filter(|other| self.merit(other) < self.merit(&z)) {
                    (z, region) = (other, other_cell);
                }
            }
        }
        if state.constraints.is_feasible(&to_point(&z)) {
            return FeasibleStep {
                z,
                infeasible: None,
            };
        }
        // The constraint curves away from its tangent, so a shorter step may end lower.
        let restored = [1.0, 0.5, 0.25, 0.1].map(|fraction| {
            state
                .constraints
                .restore(region.clone(), tangents, to_point, &scaled(&z, fraction))
        });
        let merits = restored.each_ref().map(|z| self.merit(z));
        let error = squared_distance(&restored[0], &z).sqrt();
        FeasibleStep {
            z: restored[ascending(&merits)[0]].clone(),
            infeasible: (error > TUNED.linearisation_error * norm(&z).max(0.1)).then_some(z),
        }
    }

    fn merit(&self, z: &[f64]) -> f64 {
        match &self.sqp {
            Some(sqp) => sqp.merit(z),
            None => self.model.lower_bound(z, self.confidence).warped_value,
        }
    }

    fn minimise_mean(&mut self, region: &mut TrustRegion, start: &[f64]) -> Vec<f64> {
        match &mut self.sqp {
            Some(sqp) => sqp.step(region),
            None => region.descend(self.model, self.curvature, 0.0, start.to_vec()),
        }
    }

    fn minimise(&mut self, region: &mut TrustRegion, state: &mut SearchState) -> Vec<f64> {
        let start = region.project(&vec![0.0; state.dimension()]);
        let of_mean = self.minimise_mean(region, &start);
        if self.sqp.is_some() {
            return of_mean;
        }
        // The standard deviation may have no slope at the mean's minimum, so start beside it.
        let offset = TUNED.start_perturbation * norm(&of_mean).max(0.1);
        let start = region.project(&add_scaled(&of_mean, offset, &state.direction()));
        let of_bound = region.descend(self.model, self.curvature, self.confidence, start);
        if self.merit(&of_bound) <= self.merit(&of_mean) {
            of_bound
        } else {
            of_mean
        }
    }
}

/// Requires a step to change one coordinate of the box by `change`.
fn fix_axis(region: &mut TrustRegion, basis: &Basis, axis: usize, change: f64) {
    let slack = 1e-7 * basis.extent(axis);
    region.confine(basis, axis, change - slack, change + slack);
}

/// The mean of some feasible points on the trust region's boundary, if that is feasible too.
fn well_inside(basis: &Basis, state: &mut SearchState) -> Option<Vec<f64>> {
    let constraints = state.constraints;
    let draws = (0..100).map(|_| state.grid.clip(basis.to_box(&state.direction())));
    let feasible: Vec<Vec<f64>> = draws
        .filter(|x| constraints.is_feasible(x))
        .take(4)
        .collect();
    let zero = vec![0.0; feasible.first()?.len()];
    let share = (feasible.len() as f64).recip();
    let mean = feasible
        .iter()
        .fold(zero, |sum, x| add_scaled(&sum, share, x));
    constraints
        .is_feasible(&mean)
        .then(|| basis.to_local(&mean))
}

/// Moves `basis` part of the way to the shape in which the model is equally curved in every
/// direction, and a little towards the one in which it would fit its points better.
pub fn reshape(basis: &mut Basis, model: &Surrogate, curvature: &Eigen) {
    let dimension = curvature.values.len();
    let largest = curvature
        .values
        .iter()
        .fold(0.0, |a: f64, b| a.max(b.abs()));
    let floor = TUNED.curvature_floor * largest;
    if model.members.len() > dimension + 2 && floor.is_normal() {
        let rate = if model.has_residuals() {
            TUNED.fit_shape_rate
        } else {
            TUNED.shape_rate
        };
        shorten(basis, curvature, |value| {
            0.5 * rate / dimension as f64 * (value.abs() + floor).ln()
        });
    }
    if let Some(gradient) = &model.map_gradient {
        shorten(basis, &Eigen::new(gradient), |value| {
            (TUNED.likelihood_rate * value).clamp(-0.3, 0.3)
        });
    }
}

/// Shortens the basis along each eigenvector by the factor `exp(by(eigenvalue))`, and then restores
/// its volume.
fn shorten(basis: &mut Basis, directions: &Eigen, by: impl Fn(f64) -> f64) {
    let logs: Vec<f64> = directions.values.iter().map(|&value| by(value)).collect();
    let mean = logs.iter().sum::<f64>() / logs.len() as f64;
    let factors: Vec<f64> = logs.iter().map(|log| (mean - log).exp()).collect();
    basis.stretch(directions, &factors);
}
