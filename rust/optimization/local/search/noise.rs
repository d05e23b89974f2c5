//! What a local search does differently with noise.
//!
//! A noisy objective is searched like any other until steps keep being rejected and a repeated
//! evaluation shows that noise is the cause. From then on, the models choose the centre.

use super::LocalSearch;
use crate::optimization::algebra::{Eigen, ascending, norm};
use crate::optimization::archive::Archive;
use crate::optimization::basis::Basis;
use crate::optimization::constants::TUNED;
use crate::optimization::evaluation::Output;
use crate::optimization::gp::fit::Fitter;
use crate::optimization::gp::model::Surrogate;
use crate::optimization::gp::outputs::OutputModels;
use crate::optimization::local::sqp::Sqp;
use crate::optimization::state::SearchState;
use crate::optimization::window::Window;

impl LocalSearch {
    /// Whether to evaluate the centre again, to see if noise is why steps are rejected.
    pub(super) fn suspects_noise(&self, archive: &Archive) -> bool {
        let n_rejected = self.n_rejected - self.n_rejected_at_repeat;
        let patience = TUNED.rejections_before_repeat as usize + self.basis.centre.len() / 2;
        if archive.is_noisy {
            !self.fitter.is_noisy && n_rejected >= patience
        } else {
            !archive.has_exact_repeat && n_rejected >= 2 && self.is_rough(archive)
        }
    }

    /// Whether some output differs from the centre's almost as much at the nearest points as at
    /// points many times farther away. A continuous function cannot do that on a small scale.
    fn is_rough(&self, archive: &Archive) -> bool {
        const COUNT: usize = 4;
        let centre = &archive[self.centre];
        let mut others: Vec<usize> = self.fitter.pool.clone();
        others.retain(|&i| {
            i != self.centre
                && archive[i].value.is_finite()
                && archive.grid.same_cell(&archive[i].x, &centre.x)
        });
        let distances: Vec<f64> = others
            .iter()
            .map(|&i| norm(&self.basis.to_local(&archive[i].x)))
            .collect();
        let order = ascending(&distances);
        let Some(near) = order.get(..COUNT) else {
            return false;
        };
        let first_far = order.partition_point(|&k| {
            distances[k] < TUNED.roughness_distance_ratio * distances[near[COUNT / 2]]
        });
        let Some(far) = order.get(first_far.max(COUNT)..first_far.max(COUNT) + COUNT) else {
            return false;
        };
        let window = Window::around(&archive.grid, &centre.x, 0.0);
        if window.distance(&archive[others[near[COUNT / 2]]].x, &centre.x)
            > TUNED.roughness_distance
        {
            return false;
        }
        // Constraints are ignored until one is violated.
        let outputs = if archive.has_violation {
            archive.outputs()
        } else {
            vec![Output::Value]
        };
        outputs.into_iter().any(|output| {
            let value = |index: usize| archive[index].with_value_of(output).value;
            let sorted_changes = |group: &[usize]| {
                let mut changes: Vec<f64> = group
                    .iter()
                    .map(|&k| (value(others[k]) - value(self.centre)).abs())
                    .collect();
                changes.sort_by(f64::total_cmp);
                changes
            };
            let (near, far) = (sorted_changes(near), sorted_changes(far));
            let rounding = 1e-8 * value(self.centre).abs().max(archive.spread);
            near[0] > 0.0 && near[1] > (TUNED.roughness_change_ratio * far[2]).max(rounding)
        })
    }

    /// Whether the centre is far below what its neighbours predict, as a lucky value is. This is the
    /// only sign of noise if all parameters are discrete, since no points are then close together.
    pub(super) fn is_isolated_low(&self, archive: &Archive) -> bool {
        let grid = &archive.grid;
        let are_all_integers =
            (0..grid.dimension()).all(|axis| !grid.is_real(axis) && !grid.is_category(axis));
        if !are_all_integers || archive.is_noisy || archive.has_exact_repeat {
            return false;
        }
        let others = self
            .fitter
            .pool
            .iter()
            .copied()
            .filter(|&index| index != self.centre);
        let (centre, count) = (&archive[self.centre], 2 * grid.dimension());
        let cells: Vec<f64> = (0..grid.dimension())
            .map(|axis| 2.0 * grid.cell_width(axis))
            .collect();
        let basis = Basis::axis_aligned(centre.x.clone(), &cells);
        let Some(model) = Fitter::among(others).fit_thoroughly(archive, &basis, &[]) else {
            return false;
        };
        let Some(nearest) = model.members.get(..count) else {
            return false;
        };
        let mean = nearest
            .iter()
            .map(|&index| archive[index].value)
            .sum::<f64>()
            / count as f64;
        let unexplained = model.value(&vec![0.0; grid.dimension()]) - centre.value;
        mean > centre.value && unexplained > TUNED.roughness_change_ratio * (mean - centre.value)
    }

    /// Switches to the treatment of noise, after two values at the centre had this `difference`.
    pub(super) fn expect_noise(&mut self, difference: f64) {
        self.fitter = self.fitter.clone().expecting_noise(true);
        (self.n_negligible, self.is_settled) = (0, false);
        self.clear_of_noise = self.merit - TUNED.noise_remeasuring_reduction * difference.abs();
    }

    /// A point that serves the model, for when no step promises more than the noise. Repeats measure
    /// the noise, and points on the trust region's boundary say most about where the minimum is.
    pub(super) fn measurement(
        &self,
        model: &Surrogate,
        state: &mut SearchState,
    ) -> Option<Vec<f64>> {
        let centre = &self.basis.centre;
        let repeat_is_due = !model.has_measured_noise()
            || self
                .n_proposals
                .is_multiple_of(TUNED.repeat_interval as usize);
        if repeat_is_due && !state.pending.contains(&&centre[..]) {
            return Some(centre.clone());
        }
        let x = state.grid.snap(self.basis.to_box(&state.direction()));
        let is_safe = state.constraints.is_feasible(&x)
            && model.failure_risk(&self.basis.to_local(&x)) == 0.0;
        (is_safe && !self.n_proposals.is_multiple_of(2)).then_some(x)
    }

    /// Moves to the nearby point with the best estimated merit, which seldom has the best value.
    pub(super) fn recentre(
        &mut self,
        model: &Surrogate,
        outputs: Option<&OutputModels>,
        archive: &Archive,
    ) {
        let violations = outputs.map_or(&[][..], |outputs| &outputs.violations);
        let merit = |z: Vec<f64>| {
            let weighted = violations.iter().zip(&self.penalties);
            model.value(&z)
                + weighted
                    .map(|(v, penalty)| penalty * v.value(&z).max(0.0))
                    .sum::<f64>()
        };
        let is_near = |&member: &usize| member == 0 || norm(&model.training_point(member)) < 2.0;
        let near = (0..model.members.len()).take_while(is_near);
        let merits: Vec<f64> = near
            .map(|member| merit(model.training_point(member)))
            .collect();
        let best = ascending(&merits)[0];
        self.move_to(archive, model.members[best]);
        self.merit = merits[best];
    }
}

/// If the step to `z` promises less than the noise, its outcome will be luck. This then returns the
/// factor that keeps the trust region just wide enough to see the value rise above the noise.
pub(super) fn resize(model: &Surrogate, curvature: &Eigen, z: &[f64]) -> Option<f64> {
    let centre = vec![0.0; z.len()];
    let slope = norm(&model.lower_bound(&centre, 0.0).gradient);
    let total: f64 = curvature.values.iter().map(|value| value.abs()).sum();
    let rise = slope + 0.5 * total / z.len() as f64;
    let reduction = model.mean(&centre) - model.mean(z);
    (reduction < model.noise()).then(|| towards_signal(rise, model.noise()))
}

/// The same as [`resize`], for a step that constraints restrict.
pub(super) fn resize_constrained(sqp: &Sqp, z: &[f64]) -> Option<f64> {
    let noise = sqp.noise();
    let reduction = sqp.merit(&vec![0.0; z.len()]) - sqp.merit(z);
    // These models are normalised so that they rise by about 1.
    (reduction < noise).then(|| towards_signal(1.0, noise))
}

fn towards_signal(rise: f64, noise: f64) -> f64 {
    if rise < TUNED.signal_to_noise * noise {
        TUNED.noisy_radius_factor
    } else {
        TUNED.noisy_radius_factor.recip()
    }
}
