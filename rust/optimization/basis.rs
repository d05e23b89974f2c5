//! The local coordinates of a search, in which a typical step has length 1 in every direction.

use faer::Mat;

use super::algebra::{Eigen, add_scaled, apply, diagonal, norm, row, squared_row_norms, subtract};

/// The limit on the ratio of the axes' lengths, which keeps the map and its inverse accurate. It
/// applies after each parameter is divided by its extent, since units do not affect accuracy.
const MAX_ELONGATION: f64 = 1e9;

/// The map `x = centre + axes * z` between the box and a search's coordinates.
#[derive(Debug, Clone)]
pub struct Basis {
    pub centre: Vec<f64>,
    pub axes: Mat<f64>,
    pub inverse: Mat<f64>,
}

impl Basis {
    /// A basis with these `lengths` along the box's axes.
    pub fn axis_aligned(centre: Vec<f64>, lengths: &[f64]) -> Self {
        let reciprocals: Vec<f64> = lengths.iter().map(|length| length.recip()).collect();
        Self {
            centre,
            axes: diagonal(lengths),
            inverse: diagonal(&reciprocals),
        }
    }

    pub fn to_box(&self, z: &[f64]) -> Vec<f64> {
        add_scaled(&self.centre, 1.0, &apply(self.axes.as_ref(), z))
    }

    pub fn to_local(&self, x: &[f64]) -> Vec<f64> {
        apply(self.inverse.as_ref(), &subtract(x, &self.centre))
    }

    /// The root mean square length of the axes, in the box.
    pub fn radius(&self) -> f64 {
        (self.axes.squared_norm_l2() / self.centre.len() as f64).sqrt()
    }

    /// The half-width of the unit ball along one axis of the box.
    pub fn extent(&self, axis: usize) -> f64 {
        norm(&row(&self.axes, axis))
    }

    pub fn extents(&self) -> impl Iterator<Item = f64> {
        squared_row_norms(&self.axes).into_iter().map(f64::sqrt)
    }

    pub fn scale(&mut self, factor: f64) {
        self.axes *= factor;
        self.inverse /= factor;
    }

    /// The basis whose coordinates are these coordinates times `scales`.
    pub fn with_coordinates_scaled(&self, scales: &[f64]) -> Self {
        let size = scales.len();
        Self {
            centre: self.centre.clone(),
            axes: Mat::from_fn(size, size, |i, j| self.axes[(i, j)] / scales[j]),
            inverse: Mat::from_fn(size, size, |i, j| self.inverse[(i, j)] * scales[i]),
        }
    }

    /// Stretches the basis by `factors` along the eigenvectors. The factors are limited so that no
    /// axis becomes longer than the box, and the basis stays well conditioned.
    pub fn stretch(&mut self, directions: &Eigen, factors: &[f64]) {
        let size = factors.len();
        let extents: Vec<f64> = self.extents().collect();
        let in_box = &self.axes * &directions.vectors;
        let limited = |(index, &factor): (usize, &f64)| {
            let direction = in_box.col_as_slice(index);
            let relative = direction.iter().zip(&extents).map(|(x, extent)| x / extent);
            let relative_length = relative.map(|x| x.powi(2)).sum::<f64>().sqrt();
            let smallest = (relative_length * MAX_ELONGATION).recip();
            factor.min(norm(direction).recip()).max(smallest.min(1.0))
        };
        let factors: Vec<f64> = factors.iter().enumerate().map(limited).collect();
        let reciprocals: Vec<f64> = factors.iter().map(|factor| factor.recip()).collect();
        let axes = &self.axes * directions.with_values(&factors);
        let inverse = directions.with_values(&reciprocals) * &self.inverse;
        let unitless = Mat::from_fn(size, size, |i, axis| inverse[(i, axis)] * extents[axis]);
        if unitless.squared_norm_l2().sqrt() < 1e3 * MAX_ELONGATION {
            (self.axes, self.inverse) = (axes, inverse);
        }
    }
}
