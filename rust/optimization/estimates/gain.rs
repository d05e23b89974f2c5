//! The remaining improvement, for the stopping rule of a method that has no model of its own.

use super::focus::resume;
use crate::optimization::algebra::{Eigen, norm};
use crate::optimization::archive::Archive;
use crate::optimization::local::step::NEAR_BOUNDARY;
use crate::optimization::trust_region::TrustRegion;

/// An upper confidence bound on the improvement near the best evaluation. Returns `None` if there
/// are too few points, or if the model's minimum is on the trust-region boundary.
pub fn remaining_gain(archive: &Archive, quantile: f64) -> Option<f64> {
    let (mut basis, mut fitter) = resume(archive, archive.best?, 0.5, archive.is_noisy);
    // Look well beyond the nearest points, since a search's points can cluster on a slope.
    basis.scale(3.0);
    let model = fitter.fit(archive, &basis, &[])?;
    if model.members.len() < archive.model_size(false) {
        return None;
    }
    let curvature = Eigen::new(&model.curvature());
    let mut region = TrustRegion::new(&basis, &archive.grid);
    let origin = vec![0.0; basis.centre.len()];
    let minimum = region.descend(&model, &curvature, 0.0, origin.clone());
    let is_interior = norm(&minimum) < NEAR_BOUNDARY;
    let z = region.descend(&model, &curvature, quantile, minimum);
    let bound = model.lower_bound(&z, quantile).warped_value;
    is_interior.then_some(model.value(&origin) - model.warped.unwarp(bound))
}
