//! The half-spaces that stand for the user's constraints in a trust region.

use crate::optimization::algebra::{add_scaled, apply, dot, norm, scaled, subtract};
use crate::optimization::basis::Basis;
use crate::optimization::constraints::Constraints;
use crate::optimization::grid::Grid;
use crate::optimization::trust_region::TrustRegion;

/// The half-space `normal . z <= limit` that stands for a constraint near a basis's centre.
pub struct Tangent {
    constraint: usize,
    pub normal: Vec<f64>,
    pub limit: f64,
}

const DIFFERENCE_STEP: f64 = 1e-7;
/// The distance, in a basis, over which the edge of a true-or-false constraint counts as flat.
const PROBE: f64 = 0.01;
/// The share of a basis in which one face of a ridge is looked at.
const CLOSE_UP: f64 = 1e-3;

impl Constraints<'_> {
    /// Gives `region` a tangent for each constraint near the basis's centre, which must be allowed.
    pub fn linearise(&self, region: &mut TrustRegion, basis: &Basis, grid: &Grid) -> Vec<Tangent> {
        let here = self.margins(&basis.centre);
        if here.is_empty() {
            return Vec::new();
        }
        let spans = grid.length_scales(&basis.centre);
        let slopes: Vec<Vec<f64>> = (0..grid.dimension())
            .map(|axis| {
                let mut x = basis.centre.clone();
                let inwards = grid.ends(axis).0 + 0.5 - x[axis];
                let step = grid
                    .cell(axis)
                    .max(DIFFERENCE_STEP * spans[axis])
                    .copysign(inwards);
                x[axis] += step;
                scaled(&subtract(&here, &self.margins(&x)), step.recip())
            })
            .collect();
        let tangent = |(constraint, &margin): (usize, &f64)| {
            let (normal, limit) = if margin == 1.0
                && slopes.iter().zip(&spans).all(|(slope, span)| {
                    slope
                        .get(constraint)
                        .is_none_or(|&s| s == 0.0 || s.abs() * span * DIFFERENCE_STEP > 1.0)
                }) {
                let allowed = |z: &[f64]| {
                    self.margins(&grid.clip(basis.to_box(z)))
                        .get(constraint)
                        .is_some_and(|&margin| margin >= 0.0)
                };
                find_edge(&allowed, grid.dimension())?
            } else {
                let outwards: Option<Vec<f64>> = slopes
                    .iter()
                    .map(|slope| slope.get(constraint).copied())
                    .collect();
                (apply(basis.axes.transpose(), &outwards?), margin)
            };
            let length = norm(&normal);
            length.is_normal().then(|| Tangent {
                constraint,
                normal: scaled(&normal, length.recip()),
                limit: limit.max(0.0) / length,
            })
        };
        let tangents: Vec<Tangent> = here.iter().enumerate().filter_map(tangent).collect();
        tangents
            .iter()
            .for_each(|tangent| region.restrict(&tangent.normal, tangent.limit));
        tangents
    }

    /// Adds the tangents where the way from `inside` to `outside` leaves the allowed points. On a
    /// ridge, one constraint has several tangents, of which [`Self::linearise`] sees only a blend.
    pub fn cut(
        &self,
        region: &mut TrustRegion,
        basis: &Basis,
        grid: &Grid,
        inside: &[f64],
        outside: &[f64],
    ) -> Vec<Tangent> {
        let way = subtract(outside, inside);
        let allowed =
            |share| self.is_feasible(&grid.clip(basis.to_box(&add_scaled(inside, share, &way))));
        let edge = add_scaled(inside, last_allowed(allowed, 0.0, 1.0, 24), &way);
        let mut close_up = basis.clone();
        close_up.centre = grid.clip(basis.to_box(&edge));
        close_up.scale(CLOSE_UP);
        let mut tangents = self.linearise(&mut TrustRegion::new(&close_up, grid), &close_up, grid);
        tangents.retain(|tangent| tangent.limit < 1.0);
        for tangent in &mut tangents {
            tangent.limit = (CLOSE_UP * tangent.limit + dot(&tangent.normal, &edge)).max(0.0);
            region.restrict(&tangent.normal, tangent.limit);
        }
        tangents
    }

    /// An allowed point near `z`, for a constraint that curves away from its tangent.
    pub fn restore(
        &self,
        mut region: TrustRegion,
        tangents: &[Tangent],
        place: impl Fn(&[f64]) -> Vec<f64>,
        z: &[f64],
    ) -> Vec<f64> {
        let allowed = |z: &[f64]| self.is_feasible(&place(z));
        let mut outside = z.to_vec();
        let mut depth = 1e-7 * norm(z);
        while depth < norm(z) {
            let margins = self.margins(&place(&outside));
            for tangent in tangents
                .iter()
                .filter(|tangent| margins.get(tangent.constraint) < Some(&0.0))
            {
                region.restrict(&tangent.normal, dot(&tangent.normal, &outside) - depth);
            }
            let next = region.project(&outside);
            if allowed(&next) {
                let back = subtract(&outside, &next);
                return add_scaled(
                    &next,
                    last_allowed(
                        |share| allowed(&add_scaled(&next, share, &back)),
                        0.0,
                        0.99,
                        6,
                    ),
                    &back,
                );
            }
            (outside, depth) = (next, 10.0 * depth);
        }
        scaled(
            z,
            last_allowed(|share| allowed(&scaled(z, share)), 0.0, 1.0, 10),
        )
    }
}

/// Bisects between an allowed number and one that is not.
fn last_allowed(
    allowed: impl Fn(f64) -> bool,
    mut inside: f64,
    mut outside: f64,
    halvings: usize,
) -> f64 {
    for _ in 0..halvings {
        let middle = 0.5 * (inside + outside);
        if allowed(middle) {
            inside = middle
        } else {
            outside = middle
        }
    }
    inside
}

/// The outward normal and limit of the edge of `allowed`, if the unit ball's axes cross it.
fn find_edge(allowed: &dyn Fn(&[f64]) -> bool, dimension: usize) -> Option<(Vec<f64>, f64)> {
    let along = |axis: usize, length: f64| -> Vec<f64> {
        (0..dimension)
            .map(|i| if i == axis { length } else { 0.0 })
            .collect()
    };
    let outside = |z: &[f64]| f64::from(u8::from(!allowed(z)));
    let out: Vec<f64> = (0..dimension)
        .map(|axis| outside(&along(axis, 1.0)) - outside(&along(axis, -1.0)))
        .collect();
    if norm(&out) == 0.0 {
        return None;
    }
    let out = scaled(&out, norm(&out).recip());
    let reach = (dimension as f64).sqrt();
    let depth = last_allowed(|length| allowed(&scaled(&out, length)), 0.0, reach, 18);
    let edge = scaled(&out, depth);
    // The depth of the edge along `out` falls as its normal rises.
    let normal: Vec<f64> = (0..dimension)
        .map(|axis| {
            let beside = add_scaled(&edge, 1.0, &along(axis, PROBE));
            let span = 2.0 * PROBE * reach;
            -last_allowed(
                |length| allowed(&add_scaled(&beside, length, &out)),
                -span,
                span,
                14,
            ) / PROBE
        })
        .collect();
    let limit = dot(&normal, &edge);
    Some((normal, limit))
}
