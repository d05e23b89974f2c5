//! Long vectors of residuals as a few coordinates, so that a model's cost does not grow with them.
//!
//! The coordinates are taken in an orthonormal basis of the vectors seen so far, which keeps every
//! sum of squares. Once the basis is full, the last coordinate is the length of what it misses.

use faer::{ColRef, Mat};

use super::algebra::{apply, norm, scaled, subtract};

/// Vectors up to this length stay as they are.
const LONGEST: usize = 1000;
const RANK: usize = 100;
/// A vector that the basis misses by less than this share of its length adds nothing to it.
const NEGLIGIBLE: f64 = 1e-12;

#[derive(Default)]
pub struct Compression {
    basis: Option<Mat<f64>>,
}

impl Compression {
    pub fn compress(&mut self, residuals: Vec<f64>) -> Vec<f64> {
        if residuals.len() <= LONGEST {
            return residuals;
        }
        let basis = self
            .basis
            .get_or_insert_with(|| Mat::zeros(residuals.len(), 0));
        let mut coordinates = apply(basis.transpose(), &residuals);
        let mut rest = subtract(&residuals, &apply(basis.as_ref(), &coordinates));
        if basis.ncols() < RANK && norm(&rest) > NEGLIGIBLE * norm(&residuals) {
            // Rounding leaves a little of the basis in what is left.
            rest = subtract(
                &rest,
                &apply(basis.as_ref(), &apply(basis.transpose(), &rest)),
            );
            coordinates.push(norm(&rest));
            let direction = scaled(
                &std::mem::take(&mut rest),
                coordinates[basis.ncols()].recip(),
            );
            basis.reserve(direction.len(), RANK);
            basis.push_col(ColRef::from_slice(&direction));
        }
        coordinates.resize(RANK, 0.0);
        coordinates.push(norm(&rest));
        coordinates
    }

    /// The number of residuals for which so many coordinates stand.
    pub fn length(&self, coordinates: usize) -> usize {
        self.basis.as_ref().map_or(coordinates, Mat::nrows)
    }

    /// [`Self::expand`] for each column.
    pub fn expand_columns(&self, columns: Mat<f64>) -> Mat<f64> {
        match &self.basis {
            Some(basis) => basis * columns.subrows(0, basis.ncols()),
            None => columns,
        }
    }

    /// The residuals for which `coordinates` stand, less what the basis misses.
    pub fn expand(&self, coordinates: Vec<f64>) -> Vec<f64> {
        match &self.basis {
            Some(basis) => apply(basis.as_ref(), &coordinates[..basis.ncols()]),
            None => coordinates,
        }
    }
}
