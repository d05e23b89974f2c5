//! The evaluations nearest to a basis's centre.

use faer::Mat;

use crate::optimization::algebra::{ascending, row, squared_radii};
use crate::optimization::archive::Archive;
use crate::optimization::basis::Basis;

/// From the nearest to the farthest.
pub struct TrainingSet {
    pub successes: Vec<usize>,
    /// The successes and then the pending points, in the basis's coordinates, one a row.
    pub places: Mat<f64>,
    /// The failures in the basis's coordinates.
    pub failures: Vec<Vec<f64>>,
}

impl TrainingSet {
    /// The `count` nearest successes in `pool`, and as many failures at most. The farthest leave
    /// the pool, so a step's cost does not grow with the run.
    pub fn nearest(
        pool: &mut Vec<usize>,
        count: usize,
        needs_feasible: bool,
        archive: &Archive,
        basis: &Basis,
        pending: &[&[f64]],
    ) -> Self {
        let known = pool.iter().map(|&member| &archive[member].x[..]);
        let points: Vec<&[f64]> = known.chain(pending.iter().copied()).collect();
        let offset = |i: usize, axis: usize| points[i][axis] - basis.centre[axis];
        let places =
            Mat::from_fn(points.len(), basis.centre.len(), offset) * basis.inverse.transpose();
        let (mut successes, mut failures): (Vec<usize>, Vec<usize>) =
            ascending(&squared_radii(&places)[..pool.len()])
                .into_iter()
                .partition(|&i| {
                    if needs_feasible {
                        archive[pool[i]].is_feasible()
                    } else {
                        archive[pool[i]].value.is_finite()
                    }
                });
        successes.truncate(2 * count);
        failures.truncate(count);
        let used = &successes[..count.min(successes.len())];
        let rows: Vec<usize> = used
            .iter()
            .copied()
            .chain(pool.len()..points.len())
            .collect();
        let set = Self {
            successes: used.iter().map(|&i| pool[i]).collect(),
            places: Mat::from_fn(rows.len(), places.ncols(), |i, axis| {
                places[(rows[i], axis)]
            }),
            failures: failures.iter().map(|&i| row(&places, i)).collect(),
        };
        *pool = successes
            .iter()
            .chain(&failures)
            .map(|&i| pool[i])
            .collect();
        set
    }
}
