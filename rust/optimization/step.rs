//! What a local search takes from one model: its next point, and a better shape for its frame.

use super::dense::{ascending, moved, norm, scaled};
use super::eigen::Eigen;
use super::frame::Frame;
use super::problem::Context;
use super::region::Region;
use super::surrogate::Surrogate;

/// The descent of the lower bound starts this far from the mean's minimum, relative to the step,
/// since the deviation may have no slope there.
const NUDGE: f64 = 0.15;
/// The share of the way to the model's shape that a frame goes in as many steps as it has
/// dimensions: for values and for residuals.
const SHAPE_RATE: f64 = 0.42;
const RESIDUAL_SHAPE_RATE: f64 = 0.3;
/// Curvature below these shares of the largest and of the slope is not known well enough to follow.
const CURVATURE_FLOOR: f64 = 0.02;
const SLOPE_FLOOR: f64 = 0.06;
/// The step size of the frame along the likelihood's gradient.
const LIKELIHOOD_RATE: f64 = 0.15;

/// The allowed point of the trust region with the lowest bound. It keeps `retreat` back from
/// failures.
pub fn best_step(
    model: &mut Surrogate,
    curvature: &Eigen,
    retreat: f64,
    context: &mut Context,
) -> Vec<f64> {
    let (frame, grid) = (model.frame.clone(), context.grid);
    let mut region = Region::new(&frame);
    region.avoid_failures(model, retreat);
    let tangents = context.limits.fence(&mut region, &frame, grid);
    let place = |z: &[f64]| grid.snap(frame.to_box(z));
    let mut z = lowest_bound(model, curvature, &mut region, context);
    if grid.discrete_axes().next().is_some() && grid.same_cell(&place(&z), &frame.centre) {
        // Rounding would undo part of the step, so spend all of it on the real coordinates.
        for axis in grid.discrete_axes() {
            let slack = 1e-7 * norm(&frame.axes()[axis]);
            region.confine(&frame, axis, -slack, slack);
        }
        z = lowest_bound(model, curvature, &mut region, context);
    }
    if context.limits.violation(&place(&z)) == 0.0 {
        return place(&z);
    }
    // The constraint curves away from its wall, so a shorter step may end lower.
    let restore = |share: f64| {
        context
            .limits
            .restore(region.clone(), &tangents, place, &scaled(&z, share))
    };
    let restored = [1.0, 0.5, 0.25, 0.1].map(restore);
    let bounds = restored
        .each_ref()
        .map(|z| model.lower_bound(z, context.z).height);
    place(&restored[ascending(&bounds)[0]])
}

fn lowest_bound(
    model: &mut Surrogate,
    curvature: &Eigen,
    region: &mut Region,
    context: &mut Context,
) -> Vec<f64> {
    let start = region.project(&vec![0.0; context.dimension()]);
    let expected = region.descend(model, curvature, 0.0, start);
    let nudged = moved(
        &expected,
        NUDGE * norm(&expected).max(0.1),
        &context.direction(),
    );
    let start = region.project(&nudged);
    let hoped = region.descend(model, curvature, context.z, start);
    let [plain, bold] = [&expected, &hoped].map(|z| model.lower_bound(z, context.z).height);
    if bold <= plain { hoped } else { expected }
}

/// Moves `frame` part of the way to the shape in which the model is equally curved in every
/// direction, and a little towards the one in which it would fit its points better.
pub fn reshape(frame: &mut Frame, model: &Surrogate, curvature: &Eigen, slope: f64) {
    let dimension = curvature.values.len();
    let largest = curvature
        .values
        .iter()
        .fold(0.0, |a: f64, b| a.max(b.abs()));
    let floor = CURVATURE_FLOOR * largest + SLOPE_FLOOR * slope;
    if model.members.len() > dimension + 2 && floor.is_normal() {
        let rate = if model.has_residuals() {
            RESIDUAL_SHAPE_RATE
        } else {
            SHAPE_RATE
        };
        shorten(frame, curvature, |value| {
            0.5 * rate / dimension as f64 * (value.abs() + floor).ln()
        });
    }
    if let Some(gradient) = &model.map_gradient {
        shorten(frame, &Eigen::new(gradient), |value| {
            (LIKELIHOOD_RATE * value).clamp(-0.3, 0.3)
        });
    }
}

/// Shortens the frame along each eigenvector by a logarithm, and restores its volume.
fn shorten(frame: &mut Frame, directions: &Eigen, by: impl Fn(f64) -> f64) {
    let logs: Vec<f64> = directions.values.iter().map(|&value| by(value)).collect();
    let mean = logs.iter().sum::<f64>() / logs.len() as f64;
    let factors: Vec<f64> = logs.iter().map(|log| (mean - log).exp()).collect();
    frame.stretch(directions, &factors, 1.0);
}
