//! A basis and a model for a point that no search has prepared them for.

use crate::optimization::algebra::{Eigen, ascending, norm};
use crate::optimization::archive::Archive;
use crate::optimization::basis::Basis;
use crate::optimization::gp::fit::Fitter;
use crate::optimization::gp::model::Surrogate;
use crate::optimization::local::step::reshape;
use crate::optimization::window::Window;

/// The evaluations nearest to `centre`, of which no two are closer than `spacing`.
pub fn around(
    archive: &Archive,
    centre: usize,
    spacing: f64,
    count: usize,
    wanted: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let window = Window::around(&archive.grid, &archive[centre].x, 0.0);
    let distance = |a: usize, b: usize| window.distance(&archive[a].x, &archive[b].x);
    let all = 0..archive.evaluations.len();
    let distances: Vec<f64> = all.map(|index| distance(index, centre)).collect();
    let mut kept: Vec<usize> = Vec::new();
    for index in ascending(&distances) {
        let is_apart = |&other: &usize| distance(index, other) >= spacing;
        if kept.len() < count && wanted(index) && kept.iter().all(is_apart) {
            kept.push(index);
        }
    }
    kept
}

/// A basis at `centre` that fits the fitter's points in size and shape, and its model.
pub fn focus(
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
        // The basis reaches as far as this member.
        let rim = (size / 3).max(2 * dimension).min(size - 1);
        let factor = norm(&model.place(rim)).clamp(1e-13 / scale, 1.0 / scale);
        scale *= factor;
        basis.scale(factor);
        if (0.5..2.0).contains(&factor) {
            reshape(&mut basis, &model, &Eigen::new(&model.curvature()), 0.0);
        }
        model = fitter.fit(archive, &basis, &[])?;
    }
    Some(model)
}

/// The basis and fitter with which a local search takes up from `centre`.
pub fn resume(archive: &Archive, centre: usize, radius: f64, noisy: bool) -> (Basis, Fitter) {
    // A model of one plateau would see nothing to gain.
    let is_telling =
        |index: usize| index == centre || archive[index].value != archive[centre].value;
    let pool = around(
        archive,
        centre,
        0.0,
        3 * archive.model_size(noisy),
        is_telling,
    );
    let mut fitter = Fitter::among(pool).expecting_noise(noisy);
    let basis = focus(archive, centre, &mut fitter, radius).map(|model| model.basis);
    (
        basis.unwrap_or_else(|| widest_basis(archive, centre, radius)),
        fitter,
    )
}

fn widest_basis(archive: &Archive, centre: usize, radius: f64) -> Basis {
    let x = &archive[centre].x;
    Window::around(&archive.grid, x, 0.0).basis(x.clone(), radius)
}
