//! The means of noisy outputs. The point with the best mean seldom has the best observed value.

use super::focus::{fit_around, nearest_evaluations};
use crate::optimization::algebra::{add_scaled, ascending, norm, squared_distance};
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::dominance::covers;
use crate::optimization::evaluation::{Evaluation, Output};
use crate::optimization::gp::fit::{Fitter, Purpose};
use crate::optimization::gp::model::Surrogate;

/// Student's t has a variance from this many samples on.
const MIN_REPEATS: usize = 4;

/// An evaluated point, with the estimated means of its outputs.
pub struct Estimate {
    pub index: usize,
    /// The mean and standard error of the value, or of each objective.
    pub means: Vec<f64>,
    pub errors: Vec<f64>,
    pub residuals: Vec<f64>,
    pub margins: Vec<f64>,
    /// The total violation of the constraints' upper confidence bounds. It is 0 if they all hold.
    pub violation: f64,
}

/// The feasible point whose mean is lowest with most certainty, around the best observed value or
/// one of `centres`. A constraint holds if its mean is `quantile` standard errors inside it.
pub fn best_mean(archive: &Archive, centres: &[usize], quantile: f64) -> Option<Estimate> {
    let is_success = |&i: &usize| {
        archive
            .evaluations
            .get(i)
            .is_some_and(|e| e.value.is_finite())
    };
    let centres = centres
        .iter()
        .copied()
        .filter(is_success)
        .chain(archive.best_by_rank());
    let key = |estimate: &Estimate| estimate.means[0] + estimate.errors[0];
    centres
        .filter_map(|centre| best_around(archive, centre, quantile))
        .map(|estimate| checked_by_repeats(archive, estimate))
        .min_by(|a, b| {
            a.violation
                .total_cmp(&b.violation)
                .then(key(a).total_cmp(&key(b)))
        })
}

/// Estimates for the points that may be on the Pareto front of the means.
pub fn front_means(archive: &Archive, quantile: f64) -> Option<Vec<Estimate>> {
    let mut members: Vec<usize> = archive
        .recent()
        .filter(|&i| archive[i].value.is_finite())
        .collect();
    let feasible: Vec<&Evaluation> = members
        .iter()
        .map(|&i| &archive[i])
        .filter(|e| e.is_feasible())
        .collect();
    members.sort_by_cached_key(|&i| {
        feasible
            .iter()
            .filter(|other| covers(&other.objectives, &archive[i].objectives))
            .count()
    });
    members.truncate(TUNED.max_training_points as usize);
    let models = MeanModels::new(archive, *members.first()?, &members, Purpose::Global)?;
    Some(
        members
            .into_iter()
            .map(|index| models.estimate(index, quantile))
            .collect(),
    )
}

fn best_around(archive: &Archive, centre: usize, quantile: f64) -> Option<Estimate> {
    let count = archive
        .model_size(true)
        .max(TUNED.max_training_points as usize);
    let members = nearest_evaluations(archive, centre, 0.0, count, |i| {
        archive[i].value.is_finite()
    });
    let models = MeanModels::new(archive, centre, &members, Purpose::Nearby)?;
    // A model is unreliable at its outermost points. But with constraints, they may be the feasible ones.
    let candidates = match &models.models[..] {
        [Some(only)] => {
            let members = &only.finest().members;
            &members[..members.len().div_ceil(2)]
        }
        [Some(objective), ..] => &objective.warped.members,
        _ => &members,
    };
    let estimates = candidates
        .iter()
        .map(|&index| models.estimate(index, quantile));
    let upper_bound = |estimate: &Estimate| {
        let (own, mean) = (archive[estimate.index].value, estimate.means[0]);
        // A value far above its estimate shows that the model is wrong there.
        let noise = models.models[0].as_ref().map_or(0.0, MeanModel::noise);
        let unexplained = if archive.has_residuals() {
            0.0
        } else {
            (own - mean - 2.0 * noise).max(0.0)
        };
        mean + estimate.errors[0] + unexplained
    };
    estimates.min_by(|a, b| {
        a.violation
            .total_cmp(&b.violation)
            .then(upper_bound(a).total_cmp(&upper_bound(b)))
    })
}

/// A model for each output, or `None` for one whose observed values can be trusted.
struct MeanModels<'a> {
    archive: &'a Archive,
    models: Vec<Option<MeanModel>>,
}

impl<'a> MeanModels<'a> {
    fn new(
        archive: &'a Archive,
        centre: usize,
        members: &[usize],
        purpose: Purpose,
    ) -> Option<Self> {
        // Each evaluation that was repeated later, with its last repeat.
        let pairs = members
            .iter()
            .filter_map(|&i| Some((i, archive.find(&archive[i].x)?)));
        let repeats: Vec<(usize, usize)> = pairs
            .filter(|&(a, b)| a != b && archive[b].value.is_finite())
            .collect();
        let mut models = Vec::new();
        for output in archive.outputs() {
            let value = |index: usize| archive[index].with_value_of(output).value;
            // Two noisy counts or Boolean values are often equal by chance.
            let is_exact = repeats.len() >= 3 && repeats.iter().all(|&(a, b)| value(a) == value(b));
            let is_constraint = matches!(output, Output::Violation(_));
            let always_holds =
                is_constraint && members.len() >= 30 && members.iter().all(|&i| value(i) <= 0.0);
            models.push(if is_exact || always_holds {
                None
            } else {
                Some(MeanModel::new(
                    archive,
                    centre,
                    members,
                    Fitter::new(purpose, members.to_vec()).of_output(output),
                )?)
            });
        }
        Some(Self { archive, models })
    }

    fn estimate(&self, index: usize, quantile: f64) -> Estimate {
        let own = &self.archive[index];
        let mut estimate = Estimate {
            index,
            means: Vec::new(),
            errors: Vec::new(),
            residuals: own.residuals.clone(),
            margins: Vec::new(),
            violation: 0.0,
        };
        for (model, output) in self.models.iter().zip(self.archive.outputs()) {
            let (mut mean, mut error) = (own.with_value_of(output).value, 0.0);
            if let Some(model) = model.as_ref().map(|model| model.at(index)) {
                let z = model.basis.to_local(&own.x);
                let (warped_value, deviation) = model.predict(&z);
                mean = model.warped.unwarp(warped_value);
                let high = model
                    .warped
                    .unwarp(warped_value + deviation * model.deviation_correction());
                // The point is chosen for its good estimates, so they are biased.
                error = TUNED.selection_error_factor * (high - mean);
                if model.has_residuals() {
                    estimate.residuals = model.expected_residuals(&z);
                }
            }
            if matches!(output, Output::Violation(_)) {
                estimate.margins.push(-mean);
                estimate.violation += (mean + quantile * error).max(0.0);
            } else {
                estimate.means.push(mean);
                estimate.errors.push(error);
            }
        }
        estimate
    }
}

/// A model of warped values estimates something between the mean and the median. So a second model
/// has no warp, on the points whose values are close enough to the centre's to need none.
struct MeanModel {
    warped: Surrogate,
    unwarped: Option<Surrogate>,
}

impl MeanModel {
    fn new(
        archive: &Archive,
        mut centre: usize,
        members: &[usize],
        mut fitter: Fitter,
    ) -> Option<Self> {
        let output = fitter.output;
        fitter = fitter.expecting_noise(true);
        let warped = fit_around(archive, centre, &mut fitter, 0.5)?;
        if archive.outputs().len() == 1 {
            centre = warped.members[ascending(&warped.member_means())[0]];
        }
        let mean = |index: usize| warped.mean(&warped.basis.to_local(&archive[index].x));
        let (middle, range) = (mean(centre), TUNED.averaging_range * warped.noise());
        let is_close = |&index: &usize| {
            let own = warped
                .warped
                .forward(archive[index].with_value_of(output).value);
            (mean(index) - middle).abs() <= range && 0.5 * own <= middle + range
        };
        let close: Vec<usize> = members.iter().copied().filter(is_close).collect();
        let mut unwarped = None;
        if close.len() > archive.model_size(false) {
            let mut fitter = Fitter::new(Purpose::Averaging, close)
                .of_output(output)
                .expecting_noise(true);
            unwarped = fit_around(archive, centre, &mut fitter, 0.5);
        }
        Some(Self { warped, unwarped })
    }

    /// The better model near the centre.
    fn finest(&self) -> &Surrogate {
        self.unwarped.as_ref().unwrap_or(&self.warped)
    }

    /// The better model for evaluation `index`.
    fn at(&self, index: usize) -> &Surrogate {
        self.unwarped
            .as_ref()
            .filter(|model| model.members.contains(&index))
            .unwrap_or(&self.warped)
    }

    /// The standard deviation of the noise, in the output's units.
    fn noise(&self) -> f64 {
        let model = self.finest();
        model.noise() * model.warped.unit()
    }
}

/// `estimate`, or the mean of its point's repeated evaluations if they contradict it.
fn checked_by_repeats(archive: &Archive, mut estimate: Estimate) -> Estimate {
    let outputs = |value: f64, residuals: &[f64]| {
        if archive.has_residuals() {
            residuals.to_vec()
        } else {
            vec![value]
        }
    };
    let x = &archive[estimate.index].x;
    let repeats = archive
        .evaluations
        .iter()
        .filter(|other| other.x == *x && other.value.is_finite());
    let samples: Vec<Vec<f64>> = repeats
        .map(|repeat| outputs(repeat.value, &repeat.residuals))
        .collect();
    if samples.len() < MIN_REPEATS {
        return estimate;
    }
    let (count, zero) = (samples.len() as f64, vec![0.0; samples[0].len()]);
    let mean = samples
        .iter()
        .fold(zero, |sum, sample| add_scaled(&sum, count.recip(), sample));
    let squares: f64 = samples
        .iter()
        .map(|sample| squared_distance(sample, &mean))
        .sum();
    // The variance of Student's t, since a few samples may lie close together by chance.
    let error = (squares / (count * (count - 3.0))).sqrt();
    let difference =
        squared_distance(&mean, &outputs(estimate.means[0], &estimate.residuals)).sqrt();
    if difference <= TUNED.repeats_disagreement * error {
        return estimate;
    }
    if archive.has_residuals() {
        estimate.means[0] = 0.5 * norm(&mean).powi(2);
        estimate.errors[0] = norm(&mean) * error / (mean.len() as f64).sqrt();
        estimate.residuals = mean;
    } else {
        (estimate.means[0], estimate.errors[0]) = (mean[0], error);
    }
    estimate
}
