//! What the archive says around one point, whichever search filled it.

use super::archive::Archive;
use super::dense::{Dense, ascending, norm, squared_distance};
use super::eigen::Eigen;
use super::frame::Frame;
use super::grid::Grid;
use super::local::reshape;
use super::problem::model_size;
use super::region::Region;
use super::surrogate::{Learner, Surrogate};

/// The successes nearest to entry `centre`, of which no two are closer than `spacing`.
fn around(
    archive: &Archive,
    centre: usize,
    spacing: f64,
    count: usize,
    wanted: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let distance =
        |a: usize, b: usize| squared_distance(&archive.entries[a].x, &archive.entries[b].x);
    let distances: Vec<f64> = (0..archive.entries.len())
        .map(|index| distance(index, centre))
        .collect();
    let mut kept: Vec<usize> = Vec::new();
    for index in ascending(&distances)
        .into_iter()
        .filter(|&index| wanted(index))
    {
        if kept.len() == count {
            break;
        }
        if spacing == 0.0
            || kept
                .iter()
                .all(|&other| distance(index, other) >= spacing * spacing)
        {
            kept.push(index);
        }
    }
    kept
}

/// A frame at entry `centre` that fits the learner's points in size and shape, and its model.
fn focus(
    archive: &Archive,
    centre: usize,
    learner: &mut Learner,
    count: usize,
    mut radius: f64,
) -> Option<Surrogate> {
    let dimension = archive.entries[centre].x.len();
    let mut frame = Frame::ball(archive.entries[centre].x.clone(), radius);
    let mut model = learner.fit(archive, &frame, count, &[])?;
    for _ in 0..if model.members.len() > dimension + 2 {
        (8 + 2 * dimension).min(40)
    } else {
        0
    } {
        let typical = norm(
            &model.place(
                (2 * dimension)
                    .max(model.members.len() / 3)
                    .min(model.members.len() - 1),
            ),
        );
        frame.scale(
            typical
                .max(1e-13 / frame.radius())
                .min(radius / frame.radius()),
        );
        radius = radius.max(frame.radius());
        if (0.5..2.0).contains(&typical) || frame.radius() >= 0.99 * radius {
            reshape(
                &mut frame,
                &Eigen::new(&model.curvature()),
                0.0,
                model.has_residuals(),
            );
        }
        model = learner.fit(archive, &frame, count, &[])?;
    }
    Some(model)
}

/// The frame and learner with which a local search takes up from entry `centre`.
pub fn resume(archive: &Archive, centre: usize, radius: f64, noisy: bool) -> (Frame, Learner) {
    let x = &archive.entries[centre].x;
    let count = model_size(x.len(), noisy);
    let mut learner = Learner::knowing(around(archive, centre, 0.0, 3 * count, |_| true));
    let model = focus(archive, centre, &mut learner, count, radius);
    (
        model.map_or_else(|| Frame::ball(x.clone(), radius), |model| model.frame),
        learner,
    )
}

/// An evaluated point, with the model's mean for it and the standard error of that.
pub struct Estimate {
    pub index: usize,
    pub value: f64,
    pub error: f64,
    pub residuals: Vec<f64>,
}

/// Under noise, the point whose mean is lowest with most certainty, around any of `starts`.
pub fn best_mean(archive: &Archive, starts: &[usize]) -> Option<Estimate> {
    let estimate_around = |centre: usize| {
        let count = model_size(archive.entries[centre].x.len(), true);
        let members = around(archive, centre, 0.0, 2 * count, |_| true);
        // A warp would estimate something between the mean and the median.
        let mut model = focus(
            archive,
            centre,
            &mut Learner::knowing(members).unwarped(),
            count,
            1.0,
        )?;
        let intervals: Vec<(f64, f64)> = (0..model.members.len())
            .map(|member| model.interval(&model.place(member)))
            .collect();
        let highs: Vec<f64> = intervals
            .iter()
            .map(|(mean, deviation)| mean + deviation)
            .collect();
        let best = ascending(&highs)[0];
        let [value, high] =
            [intervals[best].0, highs[best]].map(|height| model.warped.backward(height));
        let residuals = model.expected_residuals(&model.place(best));
        Some(Estimate {
            index: model.members[best],
            value,
            error: high - value,
            residuals,
        })
    };
    let first = starts.iter().filter_map(|&start| estimate_around(start));
    let best = first.min_by(|a, b| (a.value + a.error).total_cmp(&(b.value + b.error)))?;
    estimate_around(best.index)
}

/// The most that the model's intervals allow to be gained near the best entry.
pub fn remaining_gain(archive: &Archive, quantile: f64, noisy: bool) -> Option<f64> {
    let (mut frame, mut learner) = resume(archive, archive.best?, 1.0, noisy);
    let dimension = frame.centre.len();
    // Look well past the nearest points, since a search can bunch up on a slope.
    frame.scale(3.0);
    let mut model = learner.fit(archive, &frame, model_size(dimension, noisy), &[])?;
    if model.members.len() < model_size(dimension, false) {
        return None;
    }
    let curvature = Eigen::new(&model.curvature());
    let (mut region, origin) = (Region::new(&frame), vec![0.0; dimension]);
    let lowest = region.descend(&mut model, &curvature, 0.0, origin.clone());
    let inside = norm(&lowest) < 0.9;
    let z = region.descend(&mut model, &curvature, quantile, lowest);
    let [here, low] = [model.mean(&origin), model.lower_bound(&z, quantile).height]
        .map(|height| model.warped.backward(height));
    inside.then_some(here - low)
}

/// The residuals' Jacobian in the unit box at entry `centre`, and the covariance of its errors
/// summed over the residuals, from evaluations at least `spacing` apart.
pub fn jacobian(
    archive: &Archive,
    grid: &Grid,
    centre: usize,
    spacing: f64,
    noisy: bool,
) -> Option<(Dense, Dense)> {
    let count = model_size(grid.dimension(), noisy);
    let alike = |index: usize| {
        archive.entries[index].value.is_finite()
            && grid.same_cell(&archive.entries[index].x, &archive.entries[centre].x)
    };
    let members = around(archive, centre, spacing, 2 * count, alike);
    let mut model = focus(archive, centre, &mut Learner::knowing(members), count, 1.0)?;
    let inverse = model.frame.inverse().clone();
    let mut jacobian = model.jacobian(&vec![0.0; grid.dimension()]).times(&inverse);
    let mut errors = inverse
        .transposed()
        .times(&model.gradient_covariance())
        .times(&inverse);
    jacobian.scale(model.warped.unit());
    errors.scale(model.warped.unit().powi(2));
    (model.has_residuals() && model.members.len() > grid.dimension() - grid.discrete_axes().count())
        .then_some((jacobian, errors))
}
