//! What is left to gain, for the stop of a method that has no model of its own.

use super::focus::resume;
use crate::optimization::algebra::{Eigen, norm};
use crate::optimization::archive::Archive;
use crate::optimization::local::step::NEAR_BOUNDARY;
use crate::optimization::trust_region::TrustRegion;

/// The most that the model's intervals allow to be gained near the best evaluation.
pub fn remaining_gain(archive: &Archive, quantile: f64) -> Option<f64> {
    let (mut basis, mut fitter) = resume(archive, archive.best?, 0.5, archive.is_noisy);
    // Look well past the nearest points, since a search can bunch up on a slope.
    basis.scale(3.0);
    let model = fitter.fit(archive, &basis, &[])?;
    if model.members.len() < archive.model_size(false) {
        return None;
    }
    let curvature = Eigen::new(&model.curvature());
    let (mut region, origin) = (
        TrustRegion::new(&basis, &archive.grid),
        vec![0.0; basis.centre.len()],
    );
    let lowest = region.descend(&model, &curvature, 0.0, origin.clone());
    let inside = norm(&lowest) < NEAR_BOUNDARY;
    let z = region.descend(&model, &curvature, quantile, lowest);
    let [here, low] = [model.mean(&origin), model.lower_bound(&z, quantile).height]
        .map(|height| model.warped.to_value(height));
    inside.then_some(here - low)
}
