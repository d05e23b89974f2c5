//! The trust region, which is the unit ball of a basis intersected with some half-spaces, and
//! minimisation within it. Points are in the coordinates of the basis.

use super::algebra::{Eigen, apply, dot, multiply, norm, row, scaled, subtract};
use super::basis::Basis;
use super::constants::TUNED;
use super::gp::model::Surrogate;
use super::grid::Grid;
use super::qp::{HalfSpace, nearest_point};

/// [`TrustRegion::descend`] ends after this many steps, or when two steps in a row add less than
/// `DESCENT_TOLERANCE` of its total reduction.
const MAX_DESCENT_STEPS: usize = 8;
const DESCENT_TOLERANCE: f64 = 0.001;
/// A step may miss the boundary of the ball by this much.
const BALL_TOLERANCE: f64 = 0.01;

#[derive(Clone, Default)]
pub struct TrustRegion {
    /// Their normals have length 1.
    half_spaces: Vec<HalfSpace>,
    /// Those of the last step, for the half-spaces and then for the linearised constraints.
    multipliers: Vec<f64>,
}

impl TrustRegion {
    /// The part of the unit ball of `basis` that lies in the search space.
    pub fn new(basis: &Basis, grid: &Grid) -> Self {
        let mut region = Self::default();
        for (axis, &centre) in basis.centre.iter().enumerate() {
            let (low, high) = grid.bounds(axis);
            region.confine(basis, axis, low - centre, high - centre);
        }
        for sum in &grid.sums {
            let normal = apply(basis.axes.transpose(), &sum.weights);
            let current = dot(&sum.weights, &basis.centre);
            region.restrict(&normal, sum.high - current);
            region.restrict(&scaled(&normal, -1.0), current - sum.low);
        }
        region
    }

    /// Keeps the move along one axis of the box between `low` and `high`.
    pub fn confine(&mut self, basis: &Basis, axis: usize, low: f64, high: f64) {
        self.restrict(&row(&basis.axes, axis), high);
        self.restrict(&scaled(&row(&basis.axes, axis), -1.0), -low);
    }

    /// Requires `normal . z <= limit`.
    pub fn restrict(&mut self, normal: &[f64], limit: f64) {
        let length = norm(normal);
        if length.is_normal() && limit < length {
            self.half_spaces.push(HalfSpace {
                normal: scaled(normal, length.recip()),
                limit: limit / length,
                softness: 0.0,
            });
        }
    }

    /// Excludes the model's nearby failures, and returns whether there are any.
    ///
    /// If a plane separates them from the nearby successes, steps stay `margin` behind it.
    /// Otherwise steps go at most halfway to each failure.
    pub fn avoid_failures(&mut self, model: &Surrogate, margin: f64) -> bool {
        let count = 4 * (model.basis.centre.len() + 1);
        let failures = &model.failures[..count.min(model.failures.len())];
        if failures
            .first()
            .is_none_or(|nearest| norm(nearest) > TUNED.ignored_failure_radii)
        {
            return false;
        }
        let successes: Vec<Vec<f64>> = (0..count.min(model.members.len()))
            .map(|member| model.training_point(member))
            .collect();
        if let Some((normal, offset)) = separating_plane(&successes, failures) {
            let limit =
                (-TUNED.failure_boundary_position - offset).max(0.0) - margin * norm(&normal);
            self.restrict(&normal, limit);
        } else {
            for failure in failures {
                self.restrict(failure, 0.5 * dot(failure, failure));
            }
        }
        true
    }

    /// A local minimum of the model's lower confidence bound, by Newton steps from `start`.
    pub fn descend(
        &mut self,
        model: &Surrogate,
        curvature: &Eigen,
        confidence: f64,
        start: Vec<f64>,
    ) -> Vec<f64> {
        let mut z = start;
        let mut here = model.lower_bound(&z, confidence);
        let first_height = here.warped_value;
        // The factor on the curvature, which adapts to the curvature that the steps meet.
        let mut stiffness = 1.0;
        let mut gauss_newton = None;
        let mut last_reduction = 0.0;
        for _ in 0..MAX_DESCENT_STEPS {
            let Eigen { values, vectors } = gauss_newton.as_ref().unwrap_or(curvature);
            let largest = values
                .iter()
                .fold(1e-3 * norm(&here.gradient), |a, b| a.max(b.abs()));
            let convex = |value: &f64| stiffness * (value.abs() + 1e-8 * largest + 1e-150);
            let hessian = Eigen {
                values: values.iter().map(convex).collect(),
                vectors: vectors.clone(),
            };
            let next = self.minimise_quadratic(&z, &here.gradient, &hessian, &[]);
            let step = subtract(&next, &z);
            let linear_change = dot(&step, &here.gradient);
            let there = model.lower_bound(&next, confidence);
            let change = there.warped_value - here.warped_value;
            if linear_change.is_nan() || change.is_nan() || linear_change >= 0.0 {
                break;
            }
            let curvature_ratio = 2.0 * (change - linear_change) / hessian.quadratic_form(&step);
            if change >= 0.0 {
                stiffness *= curvature_ratio.clamp(2.0, 1e3);
                continue;
            }
            stiffness *= curvature_ratio.clamp(0.25, 4.0);
            (z, here) = (next, there);
            if last_reduction - change < DESCENT_TOLERANCE * (first_height - here.warped_value) {
                break;
            }
            last_reduction = -change;
            if model.has_residuals() {
                gauss_newton = Some(Eigen::new(&model.gauss_newton(&z)));
            }
        }
        z
    }

    /// The point of the region that is nearest to `z`.
    pub fn project(&mut self, z: &[f64]) -> Vec<f64> {
        if norm(z) <= 1.0 && contains(&self.half_spaces, z) {
            return z.to_vec();
        }
        let identity = Eigen::of_diagonal(vec![1.0; z.len()]);
        self.minimise_quadratic(z, &vec![0.0; z.len()], &identity, &[])
    }

    /// The minimum, within the region and the `constraints`, of the quadratic that has this
    /// `gradient` at `z`. The `hessian` must be positive definite.
    pub fn minimise_quadratic(
        &mut self,
        z: &[f64],
        gradient: &[f64],
        hessian: &Eigen,
        constraints: &[HalfSpace],
    ) -> Vec<f64> {
        let (vectors, values) = (hessian.vectors.as_ref(), &hessian.values);
        let rotate = |vector: &[f64]| apply(vectors.transpose(), vector);
        // In the eigenvectors' coordinates, minimise `sum((value + damping) y² / 2 - linear y)`.
        // The damping is the multiplier of the ball.
        let (from, gradient) = (rotate(z), rotate(gradient));
        let linear: Vec<f64> = (0..z.len())
            .map(|i| values[i] * from[i] - gradient[i])
            .collect();
        let compliance = |damping: f64| -> Vec<f64> {
            values
                .iter()
                .map(|value| (value + damping).recip())
                .collect()
        };
        let unconstrained = |damping: f64| multiply(&linear, &compliance(damping));
        let next = apply(vectors, &within_ball(values, unconstrained));
        self.multipliers
            .resize(self.half_spaces.len() + constraints.len(), 0.0);
        if contains(&self.half_spaces, &next) && contains(constraints, &next) {
            self.multipliers.fill(0.0);
            return next;
        }
        let rotated: Vec<HalfSpace> = (self.half_spaces.iter().chain(constraints))
            .map(|half| HalfSpace {
                normal: rotate(&half.normal),
                ..*half
            })
            .collect();
        let constrained = |damping: f64| {
            let target = unconstrained(damping);
            nearest_point(
                &rotated,
                &compliance(damping),
                &target,
                &mut self.multipliers,
            )
        };
        apply(vectors, &within_ball(values, constrained))
    }

    /// The Lagrange multipliers of the `constraints` of the last [`Self::minimise_quadratic`].
    pub fn constraint_multipliers(&self) -> &[f64] {
        &self.multipliers[self.half_spaces.len()..]
    }
}

fn contains(half_spaces: &[HalfSpace], z: &[f64]) -> bool {
    half_spaces
        .iter()
        .all(|half| dot(&half.normal, z) <= half.limit + 1e-12)
}

/// The plane with the widest margin between two sets of points (a support vector machine), as a
/// normal and an offset: `normal . z + offset` is at most -1 on `below` and at least 1 on `above`.
fn separating_plane(below: &[Vec<f64>], above: &[Vec<f64>]) -> Option<(Vec<f64>, f64)> {
    // Each point gets this as a last coordinate. A large one makes the offset almost free.
    const OFFSET_UNIT: f64 = 3.0;
    let mut planes = TrustRegion::default();
    for (points, sign) in [(below, 1.0), (above, -1.0)] {
        for z in points {
            planes.restrict(&scaled(&[z, &[OFFSET_UNIT][..]].concat(), sign), -1.0);
        }
    }
    let (size, half_spaces) = (above.first()?.len() + 1, planes.half_spaces);
    let multipliers = &mut vec![0.0; half_spaces.len()];
    let mut plane = nearest_point(
        &half_spaces,
        &vec![1.0; size],
        &vec![0.0; size],
        multipliers,
    );
    let separates = half_spaces
        .iter()
        .all(|half| dot(&half.normal, &plane) <= 0.5 * half.limit);
    let offset = OFFSET_UNIT * plane.pop()?;
    separates.then_some((plane, offset))
}

/// Returns `solve(damping)` for about the smallest damping that keeps it in the unit ball.
///
/// The reciprocal of the solution's length is nearly linear in the damping (Moré and Sorensen,
/// 1983), so this finds where it is 1 by a safeguarded secant method.
fn within_ball(eigenvalues: &[f64], mut solve: impl FnMut(f64) -> Vec<f64>) -> Vec<f64> {
    let mut point = solve(0.0);
    if norm(&point) <= 1.0 {
        return point;
    }
    let smallest = eigenvalues.iter().fold(f64::INFINITY, |a, &b| a.min(b));
    // The latest (damping, reciprocal length) on each side of the solution.
    let mut outside = (0.0, norm(&point).recip());
    let mut inside = None;
    let mut damping = smallest * (norm(&point) - 1.0);
    for _ in 0..16 {
        point = solve(damping);
        let reciprocal = norm(&point).recip();
        if (reciprocal - 1.0).abs() < BALL_TOLERANCE {
            return point;
        }
        let previous = outside;
        if reciprocal < 1.0 {
            outside = (damping, reciprocal);
        } else {
            inside = Some((damping, reciprocal));
        }
        let (low, low_reciprocal) = outside;
        let (other, other_reciprocal) = inside.unwrap_or(previous);
        let secant =
            low + (1.0 - low_reciprocal) * (other - low) / (other_reciprocal - low_reciprocal);
        let largest = 100.0 * (damping + smallest);
        damping = if inside.is_some() {
            // Mix in a geometric bisection, so that the bracket always shrinks.
            let middle = (low.max(1e-3 * other) * other).sqrt();
            (secant.max(low).min(other) * middle).sqrt()
        } else if secant > damping {
            secant.min(largest).max(1.3 * damping)
        } else {
            largest
        };
    }
    scaled(&point, norm(&point).max(1.0).recip())
}
