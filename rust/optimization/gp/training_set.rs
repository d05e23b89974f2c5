//! The evaluations nearest to a basis's centre.

use faer::Mat;

use crate::optimization::algebra::{ascending, row, squared_row_norms};
use crate::optimization::archive::Archive;
use crate::optimization::basis::Basis;

/// Each list is sorted from the nearest to the farthest.
pub struct TrainingSet {
    pub successes: Vec<usize>,
    /// The successes and then the pending points, in the basis's coordinates, as rows.
    pub points: Mat<f64>,
    /// The failures in the basis's coordinates.
    pub failures: Vec<Vec<f64>>,
}

impl TrainingSet {
    /// The `count` nearest successes in `pool`, and at most as many failures. The farthest points
    /// are removed from the pool, so that a step's cost does not grow with the run.
    pub fn nearest(
        pool: &mut Vec<usize>,
        count: usize,
        needs_feasible: bool,
        archive: &Archive,
        basis: &Basis,
        pending: &[&[f64]],
    ) -> Self {
        let known = pool.iter().map(|&member| &archive[member].x[..]);
        let in_box: Vec<&[f64]> = known.chain(pending.iter().copied()).collect();
        let offset = |i: usize, axis: usize| in_box[i][axis] - basis.centre[axis];
        let points =
            Mat::from_fn(in_box.len(), basis.centre.len(), offset) * basis.inverse.transpose();
        let is_success = |&i: &usize| {
            let evaluation = &archive[pool[i]];
            if needs_feasible {
                evaluation.is_feasible()
            } else {
                evaluation.value.is_finite()
            }
        };
        let order = ascending(&squared_row_norms(&points)[..pool.len()]);
        let (mut successes, mut failures): (Vec<usize>, Vec<usize>) =
            order.into_iter().partition(is_success);
        successes.truncate(2 * count);
        failures.truncate(count);
        let used = &successes[..count.min(successes.len())];
        let pending_rows = pool.len()..in_box.len();
        let rows: Vec<usize> = used.iter().copied().chain(pending_rows).collect();
        let set = Self {
            successes: used.iter().map(|&i| pool[i]).collect(),
            points: Mat::from_fn(rows.len(), points.ncols(), |i, axis| {
                points[(rows[i], axis)]
            }),
            failures: failures.iter().map(|&i| row(&points, i)).collect(),
        };
        let kept = successes.iter().chain(&failures);
        *pool = kept.map(|&i| pool[i]).collect();
        set
    }
}
