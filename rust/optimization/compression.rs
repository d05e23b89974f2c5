//! Compression of long residual vectors, so that a model's cost does not grow with their length.
//!
//! A vector becomes its coordinates in an orthonormal basis of the vectors seen so far. The last
//! coordinate is the norm of the part outside the basis, so the sum of squares is preserved.

use faer::{ColRef, Mat};

use super::algebra::{apply, norm, scaled, subtract};

/// Vectors up to this length are not compressed.
const MAX_UNCOMPRESSED: usize = 1000;
const MAX_RANK: usize = 100;
/// A vector extends the basis only if more than this fraction of its norm lies outside it.
const RANK_TOLERANCE: f64 = 1e-12;

#[derive(Default)]
pub struct Compression {
    basis: Option<Mat<f64>>,
}

impl Compression {
    pub fn compress(&mut self, residuals: Vec<f64>) -> Vec<f64> {
        if residuals.len() <= MAX_UNCOMPRESSED {
            return residuals;
        }
        let basis = self
            .basis
            .get_or_insert_with(|| Mat::zeros(residuals.len(), 0));
        let mut coordinates = apply(basis.transpose(), &residuals);
        let mut rest = subtract(&residuals, &apply(basis.as_ref(), &coordinates));
        if basis.ncols() < MAX_RANK && norm(&rest) > RANK_TOLERANCE * norm(&residuals) {
            // Orthogonalise a second time, to remove the rounding error of the first.
            let overlap = apply(basis.transpose(), &rest);
            rest = subtract(&rest, &apply(basis.as_ref(), &overlap));
            coordinates.push(norm(&rest));
            let direction = scaled(&rest, norm(&rest).recip());
            rest.clear();
            basis.reserve(direction.len(), MAX_RANK);
            basis.push_col(ColRef::from_slice(&direction));
        }
        coordinates.resize(MAX_RANK, 0.0);
        coordinates.push(norm(&rest));
        coordinates
    }

    /// The number of residuals before compression, given the number after it.
    pub fn length(&self, n_coordinates: usize) -> usize {
        self.basis.as_ref().map_or(n_coordinates, Mat::nrows)
    }

    /// [`Self::expand`] for each column.
    pub fn expand_columns(&self, columns: Mat<f64>) -> Mat<f64> {
        match &self.basis {
            Some(basis) => basis * columns.subrows(0, basis.ncols()),
            None => columns,
        }
    }

    /// The inverse of [`Self::compress`]. The part outside the basis is lost.
    pub fn expand(&self, coordinates: Vec<f64>) -> Vec<f64> {
        match &self.basis {
            Some(basis) => apply(basis.as_ref(), &coordinates[..basis.ncols()]),
            None => coordinates,
        }
    }
}
