//! The quadratic program of the search: the nearest point in an intersection of half-spaces.
//!
//! It minimises `sum((y - target)² / compliance) / 2` subject to `normal . y <= limit`. Any convex
//! quadratic has this form in the coordinates of its eigenvectors. The dual is a non-negative least
//! squares problem in the multipliers, which Lawson and Hanson's active-set method solves.

use faer::Mat;

use super::algebra::{Cholesky, add_scaled, as_column, dot};

/// A half-space that is violated by less than this counts as satisfied.
const TOLERANCE: f64 = 1e-10;
/// Added to the diagonal, as a fraction of it, since the active normals may be linearly dependent.
const JITTER: f64 = 1e-11;

/// The half-space `normal . y <= limit`.
#[derive(Clone)]
pub struct HalfSpace {
    pub normal: Vec<f64>,
    pub limit: f64,
    /// If this is above 0, a violation v is allowed, at the cost `v² / (2 softness)`.
    pub softness: f64,
}

/// Returns the solution. `multipliers` has one non-negative entry for each half-space. It gives the
/// starting point of the method, and receives the Lagrange multipliers.
pub fn nearest_point(
    half_spaces: &[HalfSpace],
    compliance: &[f64],
    target: &[f64],
    multipliers: &mut [f64],
) -> Vec<f64> {
    // How far a unit multiplier moves the point.
    let displacement = |index: usize| -> Vec<f64> {
        let normal = &half_spaces[index].normal;
        normal.iter().zip(compliance).map(|(n, c)| n * c).collect()
    };
    let violation =
        |index: usize, y: &[f64]| dot(&half_spaces[index].normal, y) - half_spaces[index].limit;
    let all = 0..half_spaces.len();
    let mut active: Vec<usize> = all.clone().filter(|&i| multipliers[i] > 0.0).collect();
    let mut point = target.to_vec();
    for _ in 0..4 * target.len() + 16 {
        // Find the multipliers with which the active half-spaces hold as equalities.
        let displacements: Vec<Vec<f64>> = active.iter().map(|&i| displacement(i)).collect();
        let mut gram = Mat::zeros(active.len(), active.len());
        for (k, displacement) in displacements.iter().enumerate() {
            for i in k..active.len() {
                gram[(i, k)] = dot(displacement, &half_spaces[active[i]].normal);
            }
            gram[(k, k)] = gram[(k, k)] * (1.0 + JITTER) + half_spaces[active[k]].softness;
        }
        let mut wanted: Vec<f64> = active.iter().map(|&i| violation(i, target)).collect();
        Cholesky::new(gram).solve(as_column(&mut wanted));

        // Move towards them, but only until the first multiplier reaches zero.
        let blocking = (0..active.len())
            .filter(|&k| wanted[k] < 0.0)
            .map(|k| {
                (
                    multipliers[active[k]] / (multipliers[active[k]] - wanted[k]),
                    k,
                )
            })
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let fraction = blocking.map_or(1.0, |(fraction, _)| fraction);
        for (&index, wanted) in active.iter().zip(&wanted) {
            multipliers[index] = (1.0 - fraction) * multipliers[index] + fraction * wanted;
        }
        if let Some((_, k)) = blocking {
            multipliers[active.remove(k)] = 0.0;
            continue;
        }

        point = target.to_vec();
        for (displacement, multiplier) in displacements.iter().zip(&wanted) {
            point = add_scaled(&point, -multiplier, displacement);
        }
        let inactive = all.clone().filter(|index| !active.contains(index));
        let most_violated = inactive
            .map(|index| (violation(index, &point), index))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        match most_violated {
            Some((violation, index)) if violation > TOLERANCE => active.push(index),
            _ => break,
        }
    }
    point
}
