//! The change in inertia when a row x of weight w joins or leaves a cluster. It is computed from
//! the dot product x·s, where s is the weighted sum of the cluster's rows and W their total weight.
//!
//! A move from cluster A to cluster B, with means a and b, lowers the inertia by
//! w (‖x - a‖² W_A / (W_A - w) - ‖x - b‖² W_B / (W_B + w)). Hartigan's method moves the row if this
//! is positive. Lloyd's method ignores the shift of the means, so it stops at worse solutions.

use fearless_simd::{f32x16, prelude::*};

#[derive(Clone, Copy, PartialEq)]
pub enum Criterion {
    /// The centre of a cluster is its mean, s / W.
    Euclidean,
    /// The rows have unit length, and the centre of a cluster is s / ‖s‖.
    Spherical,
}

/// A cluster's terms in the cost formulas, named `[weight, scale, offset]`.
/// - Euclidean: [W, -2 / W, ‖s‖² / W²], so that ‖x - centre‖² = ‖x‖² + offset + scale * x·s.
/// - Spherical: [W, ‖s‖, 0].
pub type CostTerms = [f32; 3];
/// The infinite offset prevents any row from joining an empty cluster.
pub const EMPTY_CLUSTER: CostTerms = [1.0, 1.0, f32::INFINITY];

#[derive(Clone, Copy)]
pub struct RowTerms {
    pub weight: f32,
    pub squared_norm: f32,
}

/// The cost of a row in its current cluster.
#[derive(Clone, Copy, Default)]
pub struct CurrentCost {
    /// The squared distance to the centre.
    pub distance: f32,
    /// The decrease in the cluster's inertia if the row leaves, per unit of the row's weight.
    pub leaving_gain: f32,
}

impl Criterion {
    /// Returns `[weight, scale, offset]` for a cluster of total `weight` whose weighted sum of
    /// rows, s, has ‖s‖² = `squared_norm`. Euclidean: ‖x - mean‖² = ‖x‖² + scale * x·s + offset.
    /// Spherical: scale is ‖s‖, kept above zero, and offset is 0.
    pub fn cost_terms(self, weight: f64, squared_norm: f64) -> CostTerms {
        match self {
            Self::Euclidean => [weight, -2.0 / weight, squared_norm / (weight * weight)],
            Self::Spherical => [weight, squared_norm.max(1e-24).sqrt(), 0.0],
        }
        .map(|value| value as f32)
    }

    /// Returns Σ w‖x‖² - inertia for a cluster with Σ w = `weight` and ‖Σ w x‖² = `squared_norm`.
    pub fn explained_sum_of_squares(self, weight: f64, squared_norm: f64) -> f64 {
        match self {
            Self::Euclidean => squared_norm / weight,
            Self::Spherical => 2.0 * squared_norm.max(0.0).sqrt() - weight,
        }
    }

    /// Returns a row's squared distance to its own centre, and the inertia saved per unit weight if
    /// it leaves. `cluster` is from [`Self::cost_terms`], and `dot` is row · (the cluster's sum).
    #[inline(always)]
    pub fn current_cost(self, cluster: CostTerms, row: RowTerms, dot: f32) -> CurrentCost {
        let [weight, scale, offset] = cluster;
        let (distance, gain) = match self {
            Self::Euclidean => {
                let distance = row.squared_norm + offset + scale * dot;
                (distance, distance * weight / (weight - row.weight))
            }
            Self::Spherical => (
                2.0 - 2.0 * dot / scale,
                spherical_cost(scale, -row.weight, dot),
            ),
        };
        // The last row of a cluster gains nothing by leaving, so that the cluster is not emptied.
        let has_other_rows = weight > 1.001 * row.weight; // The factor allows for rounding.
        CurrentCost {
            distance,
            leaving_gain: if has_other_rows { gain } else { 0.0 },
        }
    }

    /// Returns the increase in a cluster's inertia if the row joins, per unit weight. The array is
    /// from [`Self::cost_terms`], and `dot` is row · (the weighted sum of the cluster's rows).
    #[inline(always)]
    pub fn joining_cost(self, [weight, scale, offset]: CostTerms, row: RowTerms, dot: f32) -> f32 {
        match self {
            Self::Euclidean => {
                (row.squared_norm + offset + scale * dot) * weight / (weight + row.weight)
            }
            Self::Spherical => spherical_cost(scale, row.weight, dot) + offset,
        }
    }

    /// Returns a bit mask of those of 16 clusters whose joining cost may be below `limit`.
    /// This is a fast filter for [`Self::joining_cost`], with no division or square root.
    #[inline(always)]
    pub fn cheaper_mask<S: Simd>(
        self,
        [weight, scale, offset]: [f32x16<S>; 3],
        row: RowTerms,
        dots: f32x16<S>,
        limit: f32,
    ) -> u64 {
        match self {
            Self::Euclidean => (dots.mul_add(scale, offset + row.squared_norm) * weight)
                .simd_lt((weight + row.weight) * limit),
            // For a row x of weight w and a cluster sum s: joining cost ≥ 2 - (2 x·s + w) / ‖s‖.
            Self::Spherical => {
                (scale * (2.0 - limit.min(1e9)) + offset).simd_lt(dots * 2.0 + row.weight)
            }
        }
        .to_bitmask()
    }
}

/// Returns the cost per unit weight of adding the unit row x to the sum s, which is
/// 2 - 2 (‖s + wx‖ - ‖s‖) / w. Here `norm` is ‖s‖, `dot` is x·s, and w < 0 if the row leaves.
#[inline(always)]
fn spherical_cost(norm: f32, weight: f32, dot: f32) -> f32 {
    let growth = 2.0 * dot + weight; // (‖s + wx‖² - ‖s‖²) / w
    2.0 - 2.0 * growth / (norm + (norm * norm + weight * growth).max(0.0).sqrt())
}
