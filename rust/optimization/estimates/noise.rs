//! The best point of a noisy objective, which is seldom the best draw.

use super::focus::{around, focus};
use crate::optimization::algebra::{add_scaled, ascending, norm, squared_distance};
use crate::optimization::archive::Archive;
use crate::optimization::evaluation::Evaluation;
use crate::optimization::gp::fit::{Fitter, Purpose};
use crate::optimization::constants::TUNED;

/// Student's t has a variance from this many draws on.
const FEWEST_REPEATS: usize = 4;

/// An evaluated point, with the model's mean for it and the standard error of that.
pub struct Estimate {
    pub index: usize,
    pub value: f64,
    pub error: f64,
    pub residuals: Vec<f64>,
}

/// The point whose mean is lowest with most certainty, around the best draw or any of `centres`.
pub fn best_mean(archive: &Archive, centres: &[usize]) -> Option<Estimate> {
    let is_success = |&i: &usize| {
        archive
            .evaluations
            .get(i)
            .is_some_and(|each| each.value.is_finite())
    };
    let starts = centres
        .iter()
        .copied()
        .filter(is_success)
        .chain(archive.best);
    starts
        .filter_map(|start| estimate_around(archive, start))
        .map(|estimate| checked_by_repeats(archive, estimate))
        .min_by(|a, b| (a.value + a.error).total_cmp(&(b.value + b.error)))
}

/// `estimate`, or the mean of its point's repeats if they contradict it.
fn checked_by_repeats(archive: &Archive, mut estimate: Estimate) -> Estimate {
    let outputs = |value: f64, residuals: &[f64]| match archive.has_residuals() {
        true => residuals.to_vec(),
        false => vec![value],
    };
    let x = &archive[estimate.index].x;
    let is_repeat = |each: &&Evaluation| each.x == *x && each.value.is_finite();
    let repeats = archive.evaluations.iter().filter(is_repeat);
    let draws: Vec<Vec<f64>> = repeats
        .map(|each| outputs(each.value, &each.residuals))
        .collect();
    if draws.len() < FEWEST_REPEATS {
        return estimate;
    }
    let (count, zero) = (draws.len() as f64, vec![0.0; draws[0].len()]);
    let mean = draws
        .iter()
        .fold(zero, |sum, draw| add_scaled(&sum, count.recip(), draw));
    let squares: f64 = draws.iter().map(|draw| squared_distance(draw, &mean)).sum();
    // The variance of Student's t, since few draws may lie close together by chance.
    let error = (squares / (count * (count - 3.0))).sqrt();
    let apart = squared_distance(&mean, &outputs(estimate.value, &estimate.residuals)).sqrt();
    if apart <= TUNED.disagreement * error {
        return estimate;
    }
    if archive.has_residuals() {
        estimate.value = 0.5 * norm(&mean).powi(2);
        estimate.error = norm(&mean) * error / (mean.len() as f64).sqrt();
        estimate.residuals = mean;
    } else {
        (estimate.value, estimate.error) = (mean[0], error);
    }
    estimate
}

fn estimate_around(archive: &Archive, centre: usize) -> Option<Estimate> {
    let count = archive.model_size(true).max(TUNED.most_points as usize);
    let members = around(archive, centre, 0.0, count, |i| {
        archive[i].value.is_finite()
    });
    let mut fitter = Fitter::among(members.clone()).expecting_noise(true);
    let mut model = focus(archive, centre, &mut fitter, 0.5)?;
    // A warp estimates something between the mean and the median. So fit once more without one,
    // on all the points that are low enough to need none.
    let means = model.member_means(model.members.len());
    let lowest = ascending(&means)[0];
    let ceiling = means[lowest] + TUNED.unwarped_noise * model.noise();
    let is_low = |&i: &usize| {
        let mean = model.mean(&model.basis.to_local(&archive[i].x));
        mean.max(0.5 * model.warped.forward(archive[i].value)) <= ceiling
    };
    let low: Vec<usize> = members.into_iter().filter(is_low).collect();
    if low.len() > archive.model_size(false) {
        let mut fitter = Fitter::new(Purpose::Averaging, low).expecting_noise(true);
        model = focus(archive, model.members[lowest], &mut fitter, 0.5)?;
    }
    let pessimistic = |member: usize| {
        let (mean, deviation) = model.interval(&model.place(member));
        // A point whose own value is far above its estimate shows that the model is wrong there.
        let own = model.warped.forward(archive[model.members[member]].value);
        let unexplained = (own - mean - 2.0 * model.noise()).max(0.0);
        mean + deviation + unexplained * f64::from(!model.has_residuals())
    };
    // The outermost points are extrapolated.
    let highs: Vec<f64> = (0..model.members.len().div_ceil(2))
        .map(pessimistic)
        .collect();
    let best = ascending(&highs)[0];
    let (mean, deviation) = model.interval(&model.place(best));
    let [value, high] = [mean, mean + deviation * model.understatement()]
        .map(|height| model.warped.to_value(height));
    Some(Estimate {
        index: model.members[best],
        value,
        error: TUNED.selection_widening * (high - value),
        residuals: model.expected_residuals(&model.place(best)),
    })
}
