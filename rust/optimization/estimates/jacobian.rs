//! The residuals' Jacobian, for the standard errors of a least-squares fit.

use faer::Mat;

use super::focus::{fit_around, nearest_evaluations};
use crate::optimization::archive::Archive;
use crate::optimization::gp::fit::Fitter;

/// The residuals' Jacobian in the box at `centre`, and the covariance of its errors summed over
/// the residuals, from evaluations at least `spacing` apart.
pub fn jacobian(archive: &Archive, centre: usize, spacing: f64) -> Option<(Mat<f64>, Mat<f64>)> {
    let (grid, x) = (&archive.grid, &archive.evaluations.get(centre)?.x);
    let is_usable = |i: usize| archive[i].value.is_finite() && grid.same_cell(&archive[i].x, x);
    let count = 2 * archive.model_size(archive.is_noisy);
    let members = nearest_evaluations(archive, centre, spacing, count, is_usable);
    let mut fitter = Fitter::among(members).expecting_noise(archive.is_noisy);
    let model = fit_around(archive, centre, &mut fitter, 0.5)?;
    let n_real_axes = grid.dimension() - grid.discrete_axes().count();
    (model.has_residuals() && model.members.len() > n_real_axes).then(|| {
        let to_box = &model.basis.inverse * model.warped.unit();
        let covariance = to_box.transpose() * model.gradient_covariance() * &to_box;
        let origin = vec![0.0; grid.dimension()];
        (model.jacobian(&origin) * to_box, covariance)
    })
}
