//! Coordinates in which a cloud of samples is straight, so that a long step stays inside it.
//!
//! The samples are warped, and rotated to their principal axes. Each coordinate then loses a
//! polynomial of the one or two widest before it. That shear keeps volumes, and is easily undone.

use faer::Mat;

use super::shape::Shape;
use super::warp::InputWarp;
use crate::optimization::algebra::{Cholesky, Eigen, diagonal, dot};

/// The powers of the widest and the second widest coordinate in each term of the polynomials.
const TERMS: [(i32, i32); 11] = [
    (0, 0),
    (1, 0),
    (2, 0),
    (3, 0),
    (4, 0),
    (0, 1),
    (1, 1),
    (2, 1),
    (0, 2),
    (1, 2),
    (0, 3),
];
/// The number of those terms that have only the widest coordinate.
const N_WIDEST_TERMS: usize = 5;

pub struct Chart {
    warp: InputWarp,
    principal: Shape,
    /// The coefficients of each coordinate's polynomial.
    polynomials: Vec<Vec<f64>>,
    /// The samples, in these coordinates.
    pub samples: Vec<Vec<f64>>,
}

impl Chart {
    pub fn new(warp: InputWarp, points: &[Vec<f64>]) -> Self {
        let warped: Vec<Vec<f64>> = points.iter().map(|x| warp.forward(x)).collect();
        let principal = principal_axes(&warped);
        let local = principal.to_local(&warped);
        let columns = (0..points.len()).map(|j| local.col_as_slice(j));
        let all_terms: Vec<_> = columns.clone().map(terms).collect();
        let polynomial = |axis: usize| {
            let count = [0, N_WIDEST_TERMS]
                .get(axis)
                .copied()
                .unwrap_or(TERMS.len());
            let design = Mat::from_fn(points.len(), count, |j, term| all_terms[j][term]);
            let normal = design.transpose() * &design + diagonal(&vec![1e-9; count]);
            let mut solution = design.transpose() * local.subrows(axis, 1).transpose();
            Cholesky::new(normal).solve(solution.as_mut());
            solution.col(0).iter().copied().collect()
        };
        let mut chart = Self {
            polynomials: (0..local.nrows()).map(polynomial).collect(),
            warp,
            principal,
            samples: Vec::new(),
        };
        chart.samples = columns.map(|u| chart.sheared(u)).collect();
        chart
    }

    fn sheared(&self, u: &[f64]) -> Vec<f64> {
        let terms = terms(u);
        u.iter()
            .zip(&self.polynomials)
            .map(|(u, polynomial)| u - dot(polynomial, &terms))
            .collect()
    }

    pub fn forward(&self, x: &[f64]) -> Vec<f64> {
        self.sheared(&self.principal.basis.to_local(&self.warp.forward(x)))
    }

    pub fn backward(&self, mut coordinates: Vec<f64>) -> Vec<f64> {
        // A polynomial needs only the coordinates before its own, which are already restored.
        for (axis, polynomial) in self.polynomials.iter().enumerate() {
            coordinates[axis] += dot(polynomial, &terms(&coordinates));
        }
        self.warp
            .backward(&self.principal.basis.to_box(&coordinates))
    }

    /// The logarithm of the Jacobian determinant of [`Self::forward`], up to a constant.
    pub fn log_slope(&self, x: &[f64]) -> f64 {
        self.warp.log_slope(x)
    }
}

fn terms(u: &[f64]) -> [f64; TERMS.len()] {
    let second = u.get(1).copied().unwrap_or(0.0);
    TERMS.map(|(a, b)| u[0].powi(a) * second.powi(b))
}

/// The principal axes of the points' correlations, the widest first.
fn principal_axes(points: &[Vec<f64>]) -> Shape {
    let (count, dimension) = (points.len() as f64, points[0].len());
    let mean = |axis: usize| points.iter().map(|x| x[axis]).sum::<f64>() / count;
    let centre: Vec<f64> = (0..dimension).map(mean).collect();
    let deviation = |axis: usize| {
        let squares = points.iter().map(|x| (x[axis] - centre[axis]).powi(2));
        (squares.sum::<f64>() / count).sqrt().max(1e-150)
    };
    let deviations: Vec<f64> = (0..dimension).map(deviation).collect();
    let mut shape = Shape::axis_aligned(centre, &deviations);
    let standardised = shape.to_local(points);
    let eigen = Eigen::new(&(&standardised * standardised.transpose()));
    let rotation = eigen.vectors.as_ref().reverse_cols();
    shape.basis.axes = &shape.basis.axes * rotation;
    shape.basis.inverse = rotation.transpose() * &shape.basis.inverse;
    shape
}
