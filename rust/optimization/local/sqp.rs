//! The trust-region subproblem with modelled constraints, by sequential quadratic programming.
//!
//! Every model is divided by its slope, so that the constants here have no units.

use faer::Mat;

use crate::optimization::algebra::{Eigen, dot, norm, scaled, squared_distance};
use crate::optimization::constants::TUNED;
use crate::optimization::gp::model::Surrogate;
use crate::optimization::gp::outputs::OutputModels;
use crate::optimization::qp::HalfSpace;
use crate::optimization::trust_region::TrustRegion;

const MAX_ITERATIONS: usize = 12;
/// The penalty on a violation when iterates are compared, and the largest multiplier.
const MAX_PENALTY: f64 = 1e3;
/// The linearised constraints are soft, so that without a feasible point the step minimises the
/// violation. Steps aim `MIN_CLEARANCE` inside them, which outweighs the softness.
const SOFTNESS: f64 = 1e-7;
const MIN_CLEARANCE: f64 = 1e-6;

/// A model, shifted by `zero` and divided by `unit`.
struct Normalised<'a> {
    model: &'a Surrogate,
    zero: f64,
    unit: f64,
    curvature: Mat<f64>,
}

impl<'a> Normalised<'a> {
    fn new(model: &'a Surrogate, zero: f64) -> Self {
        let curvature = model.curvature();
        let gradient = model
            .lower_bound(&vec![0.0; curvature.nrows()], 0.0)
            .gradient;
        let unit = (norm(&gradient) + 0.1 * curvature.norm_l2()).max(1e-12);
        Self {
            model,
            zero,
            unit,
            curvature: curvature / unit,
        }
    }

    fn mean(&self, z: &[f64]) -> f64 {
        (self.model.mean(z) - self.zero) / self.unit
    }

    /// The mean at `z`, and its gradient.
    fn linearise(&self, z: &[f64]) -> (f64, Vec<f64>) {
        let bound = self.model.lower_bound(z, 0.0);
        (
            (bound.warped_value - self.zero) / self.unit,
            scaled(&bound.gradient, self.unit.recip()),
        )
    }

    /// The size of `unit` in the output's own units, at the centre.
    fn output_unit(&self) -> f64 {
        let warped_value = self.model.mean(&vec![0.0; self.curvature.nrows()]);
        let value = |warped_value| self.model.warped.unwarp(warped_value);
        1e3 * (value(warped_value + 1e-3 * self.unit) - value(warped_value))
    }
}

struct Solution {
    z: Vec<f64>,
    multipliers: Vec<f64>,
}

pub struct Sqp<'a> {
    objective: Normalised<'a>,
    violations: Vec<Normalised<'a>>,

    /// With noise, every step aims this many standard deviations inside the constraints.
    noisy_clearance: Option<f64>,
    /// Those of the last step.
    multipliers: Vec<f64>,
}

impl<'a> Sqp<'a> {
    pub fn new(models: &'a OutputModels, noisy_clearance: Option<f64>) -> Self {
        let violation =
            |model: &'a Surrogate| Normalised::new(model, model.warped.forward_extrapolated(0.0));
        Self {
            objective: Normalised::new(&models.objectives[0], 0.0),
            violations: models.violations.iter().map(violation).collect(),
            noisy_clearance,
            multipliers: vec![0.0; models.violations.len()],
        }
    }

    /// The best point of `region` that the models predict to be feasible.
    pub fn step(&mut self, region: &mut TrustRegion) -> Vec<f64> {
        let centre = vec![0.0; self.objective.curvature.nrows()];
        let exact = self.solve(region, &centre, 0.0);
        self.multipliers = exact.multipliers;
        // A step to the boundary of the trust region is not the last, so it need not be feasible.
        let clearance = if norm(&exact.z) > 0.98 {
            TUNED.boundary_step_clearance
        } else {
            TUNED.clearance
        };
        let safe = self.solve(region, &exact.z, self.noisy_clearance.unwrap_or(clearance));
        // If the clearance removes most of the predicted reduction, take the step without it.
        let reduction = |z: &[f64]| self.merit(&centre) - self.merit(z);
        if self.noisy_clearance.is_some()
            || reduction(&safe.z) > TUNED.min_cleared_reduction * reduction(&exact.z)
        {
            safe.z
        } else {
            exact.z
        }
    }

    /// Whether a constraint restricted the last step.
    pub fn is_active(&self) -> bool {
        self.multipliers.iter().any(|&multiplier| multiplier > 0.0)
    }

    /// The l1 penalty function of the models' means.
    pub fn merit(&self, z: &[f64]) -> f64 {
        let violations: Vec<f64> = self.violations.iter().map(|v| v.mean(z).max(0.0)).collect();
        self.objective.mean(z) + dot(&self.normalised_penalties(), &violations)
    }

    /// The penalty on each constraint's violation, in the outputs' own units.
    pub fn penalties(&self) -> Vec<f64> {
        self.in_output_units(&self.normalised_penalties())
    }

    /// The Lagrange multipliers of the last step, in the outputs' own units.
    pub fn multipliers(&self) -> Vec<f64> {
        self.in_output_units(&self.multipliers)
    }

    /// The standard deviation of the Lagrangian's noise.
    pub fn noise(&self) -> f64 {
        let noise = |output: &Normalised| output.model.noise() / output.unit;
        let noises: Vec<f64> = self.violations.iter().map(noise).collect();
        noise(&self.objective).hypot(dot(&noises, &self.multipliers))
    }

    /// The Hessian of the Lagrangian.
    fn curvature(&self, multipliers: &[f64]) -> Eigen {
        let mut sum = self.objective.curvature.clone();
        for (violation, &multiplier) in self.violations.iter().zip(multipliers) {
            if multiplier > 0.0 {
                sum += &violation.curvature * multiplier;
            }
        }
        Eigen::new(&sum)
    }

    /// The Hessian of the Lagrangian, with the last step's multipliers.
    pub fn lagrangian_curvature(&self) -> Eigen {
        self.curvature(&self.multipliers)
    }

    /// An exact penalty must exceed the multiplier (Nocedal and Wright, 2006, Theorem 17.3).
    fn normalised_penalties(&self) -> Vec<f64> {
        let penalty =
            |multiplier: &f64| TUNED.penalty_factor * multiplier.max(TUNED.min_multiplier);
        self.multipliers.iter().map(penalty).collect()
    }

    fn in_output_units(&self, weights: &[f64]) -> Vec<f64> {
        let objective_unit = self.objective.output_unit().max(1e-100);
        let convert = |(violation, weight): (&Normalised, &f64)| {
            weight * objective_unit / violation.output_unit().max(1e-100)
        };
        self.violations.iter().zip(weights).map(convert).collect()
    }

    /// A local solution that is `clearance` standard deviations inside each constraint.
    fn solve(&self, region: &mut TrustRegion, start: &[f64], clearance: f64) -> Solution {
        let offset = |violation: &Normalised| {
            clearance * violation.model.predict(start).1 / violation.unit + MIN_CLEARANCE
        };
        let offsets: Vec<f64> = self.violations.iter().map(offset).collect();
        let mut z = region.project(start);
        let mut multipliers = vec![0.0; self.violations.len()];
        let mut best = Solution {
            z: z.clone(),
            multipliers: multipliers.clone(),
        };
        let mut best_merit = f64::INFINITY;
        // Added to the curvature. It shortens the steps when they stop improving.
        let mut damping = 1e-3;
        let mut step_length = f64::INFINITY;
        for iteration in 0..MAX_ITERATIONS {
            let (mut merit, gradient) = self.objective.linearise(&z);
            let mut half_spaces = Vec::new();
            for (violation, offset) in self.violations.iter().zip(&offsets) {
                let (value, normal) = violation.linearise(&z);
                merit += MAX_PENALTY * (value + 0.9 * offset - 0.5 * MIN_CLEARANCE).max(0.0);
                let limit = dot(&normal, &z) - value - offset;
                half_spaces.push(HalfSpace {
                    normal,
                    limit,
                    softness: SOFTNESS,
                });
            }
            // The merit may rise for some iterations, as it must along a curved constraint.
            if merit < best_merit {
                best_merit = merit;
                best.z.clone_from(&z);
            } else if iteration > 2 {
                damping = f64::max(TUNED.damping_growth * damping, 0.05);
            }
            if step_length < 1e-7 {
                break;
            }
            let mut hessian = self.curvature(&multipliers);
            for value in &mut hessian.values {
                *value = value.max(-0.1 * *value) + damping;
            }
            let next = region.minimise_quadratic(&z, &gradient, &hessian, &half_spaces);
            let found = region.constraint_multipliers().iter();
            multipliers = found
                .map(|multiplier| multiplier.min(MAX_PENALTY))
                .collect();
            if best.z == z {
                best.multipliers.clone_from(&multipliers);
            }
            step_length = squared_distance(&next, &z).sqrt();
            z = next;
        }
        best
    }
}
