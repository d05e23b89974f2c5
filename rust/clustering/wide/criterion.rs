//! What a row costs in a cluster, from its product with the cluster's sum.
//!
//! Moving a row of weight `w` from a cluster of weight `A` to one of weight `B` gains
//! `w (A a / (A - w) - B b / (B + w))`, where `a` and `b` are its squared distances to the means. In
//! many columns a row pulls its own mean well towards it, so Lloyd's rule stops far sooner than this,
//! which is Hartigan's. With unit rows and centres, a move gains twice what the sums' lengths grow by.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Criterion {
    /// The centres are means.
    Euclidean,
    /// The rows have length 1, and the centres are the directions of their sums.
    Spherical,
}

/// A cluster's weight, and then minus twice its inverse and the mean's squared length, or on the
/// sphere the sum's length and zero. The last is infinite if the cluster is empty.
pub type Shape = [f32; 3];
pub const EMPTY: Shape = [1.0, 1.0, f32::INFINITY];

/// A row's weight and squared length.
#[derive(Clone, Copy)]
pub struct Row {
    pub weight: f32,
    pub square: f32,
}

/// A row's squared distance to its own centre, and what leaving would save for each unit of weight.
#[derive(Clone, Copy, Default)]
pub struct Stay {
    pub distance: f32,
    pub saved: f32,
}

impl Criterion {
    /// From a cluster's weight and the squared length of its sum.
    pub fn shape(self, weight: f64, square: f64) -> Shape {
        match self {
            Self::Euclidean => [weight, -2.0 / weight, square / (weight * weight)],
            Self::Spherical => [weight, square.max(1e-24).sqrt(), 0.0],
        }
        .map(|value| value as f32)
    }

    /// What such a cluster's inertia is below the weighted squared lengths of its rows.
    pub fn explained(self, weight: f64, square: f64) -> f64 {
        match self {
            Self::Euclidean => square / weight,
            Self::Spherical => 2.0 * square.max(0.0).sqrt() - weight,
        }
    }

    #[inline(always)]
    pub fn stay(self, [weight, second, third]: Shape, row: Row, product: f32) -> Stay {
        let (distance, saved) = match self {
            Self::Euclidean => {
                let distance = row.square + third + second * product;
                (distance, distance * weight / (weight - row.weight))
            }
            Self::Spherical => (
                2.0 - 2.0 * product / second,
                turning(second, -row.weight, product),
            ),
        };
        // The last row of a cluster stays.
        Stay {
            distance,
            saved: if weight > 1.001 * row.weight {
                saved
            } else {
                0.0
            },
        }
    }

    /// What joining would cost for each unit of the row's weight.
    #[inline(always)]
    pub fn joining(self, [weight, second, third]: Shape, row: Row, product: f32) -> f32 {
        match self {
            Self::Euclidean => {
                (row.square + third + second * product) * weight / (weight + row.weight)
            }
            Self::Spherical => turning(second, row.weight, product) + third,
        }
    }

    /// Which of sixteen clusters may cost less to join than `limit`, with no division or root.
    #[inline(always)]
    pub fn are_cheaper<S: Simd>(
        self,
        [weight, second, third]: [f32x16<S>; 3],
        row: Row,
        products: f32x16<S>,
        limit: f32,
    ) -> u64 {
        match self {
            Self::Euclidean => (products.mul_add(second, third + row.square) * weight)
                .simd_lt((weight + row.weight) * limit),
            // A sum grows by at most the growth of its square, over twice its length.
            Self::Spherical => {
                (second * (2.0 - limit.min(1e9)) + third).simd_lt(products * 2.0 + row.weight)
            }
        }
        .to_bitmask()
    }
}

/// Twice what a sum of this `length` grows by less than `weight` as it takes in a unit row, for
/// each unit of that weight. The weight of a row that leaves is negative.
#[inline(always)]
fn turning(length: f32, weight: f32, product: f32) -> f32 {
    let growth = 2.0 * product + weight;
    2.0 - 2.0 * growth / (length + (length * length + weight * growth).max(0.0).sqrt())
}
