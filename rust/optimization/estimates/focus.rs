//! Building a basis and a model around a point that has no local search.

use crate::optimization::algebra::{Eigen, ascending, norm};
use crate::optimization::archive::Archive;
use crate::optimization::basis::Basis;
use crate::optimization::gp::fit::Fitter;
use crate::optimization::gp::model::Surrogate;
use crate::optimization::local::step::reshape;
use crate::optimization::window::Window;

/// Up to `count` wanted evaluations nearest to `centre`, of which no two are closer than `spacing`.
pub fn nearest_evaluations(
    archive: &Archive,
    centre: usize,
    spacing: f64,
    count: usize,
    is_wanted: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let window = Window::around(&archive.grid, &archive[centre].x, 0.0);
    let distance = |a: usize, b: usize| window.distance(&archive[a].x, &archive[b].x);
    let all = 0..archive.evaluations.len();
    let distances: Vec<f64> = all.map(|index| distance(index, centre)).collect();
    let mut kept: Vec<usize> = Vec::new();
    for index in ascending(&distances) {
        let is_apart = |&other: &usize| distance(index, other) >= spacing;
        if kept.len() < count && is_wanted(index) && kept.iter().all(is_apart) {
            kept.push(index);
        }
    }
    kept
}

/// A model at `centre`, in a basis that is adapted to the size and shape of the fitter's points.
pub fn fit_around(
    archive: &Archive,
    centre: usize,
    fitter: &mut Fitter,
    radius: f64,
) -> Option<Surrogate> {
    let dimension = archive.grid.dimension();
    let mut basis = widest_basis(archive, centre, radius);
    let mut scale = 1.0;
    let mut model = fitter.fit(archive, &basis, &[])?;
    for _ in 0..(8 + 2 * dimension).min(40) {
        let size = model.members.len();
        if size <= dimension + 2 {
            break;
        }
        // Scale the basis so that this training point lies on the trust-region boundary.
        let outermost = (size / 3).max(2 * dimension).min(size - 1);
        let factor = norm(&model.training_point(outermost)).clamp(1e-13 / scale, 1.0 / scale);
        scale *= factor;
        basis.scale(factor);
        if (0.5..2.0).contains(&factor) {
            reshape(&mut basis, &model, &Eigen::new(&model.curvature()));
        }
        model = fitter.fit(archive, &basis, &[])?;
    }
    Some(model)
}

/// The basis and the fitter with which a local search can start from `centre`.
pub fn resume(archive: &Archive, centre: usize, radius: f64, noisy: bool) -> (Basis, Fitter) {
    // Skip points with the same value, since a model of a plateau predicts no improvement.
    let is_informative =
        |index: usize| index == centre || archive[index].value != archive[centre].value;
    let count = 3 * archive.model_size(noisy);
    let pool = nearest_evaluations(archive, centre, 0.0, count, is_informative);
    let mut fitter = Fitter::among(pool).expecting_noise(noisy);
    let basis = match fit_around(archive, centre, &mut fitter, radius) {
        Some(model) => model.basis,
        None => widest_basis(archive, centre, radius),
    };
    (basis, fitter)
}

fn widest_basis(archive: &Archive, centre: usize, radius: f64) -> Basis {
    let x = &archive[centre].x;
    Window::around(&archive.grid, x, 0.0).basis(x.clone(), radius)
}
