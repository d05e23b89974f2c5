//! The ellipsoid of a cloud of points.

use faer::Mat;

use crate::optimization::algebra::{Eigen, dot};
use crate::optimization::basis::Basis;

/// A normal distribution: in the coordinates of `basis`, it is the standard one.
#[derive(Clone)]
pub struct Shape {
    pub basis: Basis,
    /// The logarithm of the determinant of the basis's axes.
    pub log_volume: f64,
}

impl Shape {
    pub fn axis_aligned(centre: Vec<f64>, lengths: &[f64]) -> Self {
        Self {
            basis: Basis::axis_aligned(centre, lengths),
            log_volume: lengths.iter().map(|length| length.ln()).sum(),
        }
    }

    /// Stretches the shape along each eigenvector, by the `factor` of its eigenvalue.
    pub fn stretch(&mut self, symmetric: &Mat<f64>, factor: impl Fn(f64) -> f64) {
        let eigen = Eigen::new(symmetric);
        let factors: Vec<f64> = eigen.values.iter().map(|&value| factor(value)).collect();
        let reciprocals: Vec<f64> = factors.iter().map(|factor| factor.recip()).collect();
        self.basis.axes = &self.basis.axes * eigen.with_values(&factors);
        self.basis.inverse = eigen.with_values(&reciprocals) * &self.basis.inverse;
        self.log_volume += factors.iter().map(|factor| factor.ln()).sum::<f64>();
    }

    /// Takes the mean and covariance of `points`. No direction shrinks by more than `min_factor`.
    pub fn follow(&mut self, points: &[Vec<f64>], min_factor: f64) {
        let count = points.len() as f64;
        let mean = |axis: usize| points.iter().map(|x| x[axis]).sum::<f64>() / count;
        self.basis.centre = (0..self.basis.centre.len()).map(mean).collect();
        let local = self.to_local(points);
        let covariance = &local * local.transpose() / count;
        self.stretch(&covariance, |variance| variance.sqrt().max(min_factor));
    }

    /// The points' coordinates, as columns.
    pub fn to_local(&self, points: &[Vec<f64>]) -> Mat<f64> {
        let centre = &self.basis.centre;
        let offsets = Mat::from_fn(centre.len(), points.len(), |axis, j| {
            points[j][axis] - centre[axis]
        });
        &self.basis.inverse * offsets
    }

    /// The Mahalanobis distance from the centre.
    pub fn distance(&self, x: &[f64]) -> f64 {
        let z = self.basis.to_local(x);
        dot(&z, &z).sqrt()
    }
}
