//! Linearisation of the user's cheap constraints, as half-spaces of a trust region.

use crate::optimization::algebra::{add_scaled, apply, dot, norm, scaled, subtract};
use crate::optimization::basis::Basis;
use crate::optimization::constraints::Constraints;
use crate::optimization::grid::Grid;
use crate::optimization::trust_region::TrustRegion;

/// The half-space `normal . z <= limit` that approximates a constraint near a basis's centre.
pub struct Tangent {
    constraint: usize,
    pub normal: Vec<f64>,
    pub limit: f64,
}

const DIFFERENCE_STEP: f64 = 1e-7;
/// The finite-difference step, in a basis, for the normal of a Boolean constraint's boundary.
const BOOLEAN_STEP: f64 = 0.01;
/// The factor on a basis in which a nonsmooth constraint is linearised at a boundary point.
const CUT_SCALE: f64 = 1e-3;

impl Constraints<'_> {
    /// Restricts `region` by the tangent of each constraint. The basis's centre must be feasible.
    pub fn linearise(&self, region: &mut TrustRegion, basis: &Basis, grid: &Grid) -> Vec<Tangent> {
        let margins = self.margins(&basis.centre);
        if margins.is_empty() {
            return Vec::new();
        }
        let scales = grid.length_scales(&basis.centre);
        // The derivatives of all the violations along one axis, by a step into the box.
        let derivatives = |axis: usize| {
            let mut x = basis.centre.clone();
            let inwards = grid.bounds(axis).0 + 0.5 - x[axis];
            let length = grid.cell_width(axis).max(DIFFERENCE_STEP * scales[axis]);
            let step = length.copysign(inwards);
            x[axis] += step;
            scaled(&subtract(&margins, &self.margins(&x)), step.recip())
        };
        let slopes: Vec<Vec<f64>> = (0..grid.dimension()).map(derivatives).collect();
        let tangent = |(constraint, &margin): (usize, &f64)| {
            let gradient = slopes.iter().map(|slope| slope.get(constraint).copied());
            let is_flat_or_jump = |(slope, scale): (Option<f64>, &f64)| {
                slope.is_none_or(|s| s == 0.0 || s.abs() * scale * DIFFERENCE_STEP > 1.0)
            };
            let is_boolean = margin == 1.0 && gradient.clone().zip(&scales).all(is_flat_or_jump);
            let (normal, limit) = if is_boolean {
                let is_feasible = |z: &[f64]| {
                    let margins = self.margins(&grid.clip(basis.to_box(z)));
                    margins.get(constraint).is_some_and(|&margin| margin >= 0.0)
                };
                find_boundary(&is_feasible, grid.dimension())?
            } else {
                let gradient: Option<Vec<f64>> = gradient.collect();
                (apply(basis.axes.transpose(), &gradient?), margin)
            };
            let length = norm(&normal);
            length.is_normal().then(|| Tangent {
                constraint,
                normal: scaled(&normal, length.recip()),
                limit: limit.max(0.0) / length,
            })
        };
        let tangents: Vec<Tangent> = margins.iter().enumerate().filter_map(tangent).collect();
        for tangent in &tangents {
            region.restrict(&tangent.normal, tangent.limit);
        }
        tangents
    }

    /// Adds cutting planes where the segment from `inside` to `outside` leaves the feasible set. At
    /// a kink, a constraint has several tangents, and [`Self::linearise`] finds only a mixture of
    /// them.
    pub fn cut(
        &self,
        region: &mut TrustRegion,
        basis: &Basis,
        grid: &Grid,
        inside: &[f64],
        outside: &[f64],
    ) -> Vec<Tangent> {
        let segment = subtract(outside, inside);
        let point = |t: f64| add_scaled(inside, t, &segment);
        let is_feasible = |t: f64| self.is_feasible(&grid.clip(basis.to_box(&point(t))));
        let boundary = point(bisect(is_feasible, 0.0, 1.0, 24));
        let mut cut_basis = basis.clone();
        cut_basis.centre = grid.clip(basis.to_box(&boundary));
        cut_basis.scale(CUT_SCALE);
        let mut tangents =
            self.linearise(&mut TrustRegion::new(&cut_basis, grid), &cut_basis, grid);
        tangents.retain(|tangent| tangent.limit < 1.0);
        for tangent in &mut tangents {
            tangent.limit = (CUT_SCALE * tangent.limit + dot(&tangent.normal, &boundary)).max(0.0);
            region.restrict(&tangent.normal, tangent.limit);
        }
        tangents
    }

    /// Feasibility restoration: a feasible point near `z`, for a constraint that curves away from
    /// its tangent. `to_box` gives the point that would be evaluated.
    pub fn restore(
        &self,
        mut region: TrustRegion,
        tangents: &[Tangent],
        to_box: impl Fn(&[f64]) -> Vec<f64>,
        z: &[f64],
    ) -> Vec<f64> {
        let is_feasible = |z: &[f64]| self.is_feasible(&to_box(z));
        let mut outside = z.to_vec();
        let mut depth = 1e-7 * norm(z);
        while depth < norm(z) {
            let margins = self.margins(&to_box(&outside));
            let is_violated = |tangent: &&Tangent| margins.get(tangent.constraint) < Some(&0.0);
            for tangent in tangents.iter().filter(is_violated) {
                region.restrict(&tangent.normal, dot(&tangent.normal, &outside) - depth);
            }
            let next = region.project(&outside);
            if is_feasible(&next) {
                // The projection may overshoot, so go back towards the boundary.
                let back = subtract(&outside, &next);
                let point = |t: f64| add_scaled(&next, t, &back);
                return point(bisect(|t| is_feasible(&point(t)), 0.0, 0.99, 6));
            }
            (outside, depth) = (next, 10.0 * depth);
        }
        scaled(z, bisect(|t| is_feasible(&scaled(z, t)), 0.0, 1.0, 10))
    }
}

/// Bisects between a feasible `inside` and an infeasible `outside`, and returns the feasible end.
fn bisect(
    is_feasible: impl Fn(f64) -> bool,
    mut inside: f64,
    mut outside: f64,
    halvings: usize,
) -> f64 {
    for _ in 0..halvings {
        let middle = 0.5 * (inside + outside);
        if is_feasible(middle) {
            inside = middle
        } else {
            outside = middle
        }
    }
    inside
}

/// The outward normal and the limit of a Boolean constraint's tangent, or `None` if no axis of the
/// unit ball crosses its boundary.
fn find_boundary(
    is_feasible: &dyn Fn(&[f64]) -> bool,
    dimension: usize,
) -> Option<(Vec<f64>, f64)> {
    let along = |axis: usize, length: f64| -> Vec<f64> {
        (0..dimension)
            .map(|i| if i == axis { length } else { 0.0 })
            .collect()
    };
    let outside = |z: &[f64]| f64::from(u8::from(!is_feasible(z)));
    let signs: Vec<f64> = (0..dimension)
        .map(|axis| outside(&along(axis, 1.0)) - outside(&along(axis, -1.0)))
        .collect();
    if norm(&signs) == 0.0 {
        return None;
    }
    let outwards = scaled(&signs, norm(&signs).recip());
    let max_depth = (dimension as f64).sqrt();
    let depth = bisect(|t| is_feasible(&scaled(&outwards, t)), 0.0, max_depth, 18);
    let boundary = scaled(&outwards, depth);
    // After a step along an axis, the boundary is nearer in proportion to the normal's component.
    let component = |axis: usize| {
        let start = add_scaled(&boundary, 1.0, &along(axis, BOOLEAN_STEP));
        let bracket = 2.0 * BOOLEAN_STEP * max_depth;
        let is_inside = |t: f64| is_feasible(&add_scaled(&start, t, &outwards));
        -bisect(is_inside, -bracket, bracket, 14) / BOOLEAN_STEP
    };
    let normal: Vec<f64> = (0..dimension).map(component).collect();
    let limit = dot(&normal, &boundary);
    Some((normal, limit))
}
